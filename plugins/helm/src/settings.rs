//! The options and the extra data of a request.

use std::collections::BTreeMap;

use belay_gotemplate::time::Time;
use belay_sdk::Failure;
use belay_sdk::template::{Cluster, RenderRequest, Setting};

pub struct Settings {
    /// Whether the output is going to be planned, rather than shown.
    pub is_deploying: bool,
    pub now: Time,
    /// The true time; `now` may be that of an earlier deploy.
    pub clock: Time,
    pub api_versions: Vec<String>,
    pub includes_crds: bool,
    pub validates_schema: bool,
    /// The request's, with any assumed version.
    pub cluster: Cluster,
    /// For each input after the chart, its alias as a subchart, which may be empty.
    pub subcharts: Vec<String>,
    /// The URL that each `@name` stands for.
    pub repositories: BTreeMap<String, String>,
    /// There is no chart, and the previous step's output is taken for what one has rendered.
    pub is_rendered: bool,
}

impl Settings {
    pub fn of(request: &RenderRequest) -> Result<Self, Failure> {
        let extra: serde_json::Value = serde_json::from_str(&request.extra)?;
        let time = |millis: u64| {
            Time::from_millis(millis.try_into().unwrap_or(i64::MAX)).map_err(Failure::new)
        };
        let mut settings = Self {
            is_deploying: extra["deploying"] == true,
            now: time(request.now)?,
            clock: time(extra["clock"].as_u64().unwrap_or(request.now))?,
            api_versions: Vec::new(),
            includes_crds: true,
            validates_schema: true,
            cluster: request.cluster.clone(),
            subcharts: Vec::new(),
            repositories: BTreeMap::new(),
            is_rendered: false,
        };
        for option in &request.options {
            match option.key.as_str() {
                "assume-api-versions" if settings.is_deploying => {}
                "api-versions" | "assume-api-versions" => settings
                    .api_versions
                    .extend(option.value.split(',').map(String::from)),
                "assume-kube-version" => {
                    let version = format!("v{}", option.value.trim_start_matches('v'));
                    settings.cluster.version.get_or_insert(version);
                }
                "rendered" => settings.is_rendered = switch(option)?,
                "repository" => {
                    let (name, url) = (option.value.split_once('='))
                        .ok_or_else(|| Failure::new("the option `repository` takes NAME=URL"))?;
                    settings.repositories.insert(name.into(), url.into());
                }
                "subchart" => settings.subcharts.push(option.value.clone()),
                "skip-crds" => settings.includes_crds = !switch(option)?,
                "skip-schema-validation" => settings.validates_schema = !switch(option)?,
                other => {
                    return Err(Failure::new(format!(
                        "unknown option `{other}`: helm has api-versions, assume-api-versions, assume-kube-version, rendered, repository, subchart, skip-crds and skip-schema-validation"
                    )));
                }
            }
        }
        Ok(settings)
    }
}

fn switch(option: &Setting) -> Result<bool, Failure> {
    (option.value.parse())
        .map_err(|_| Failure::new(format!("the option `{}` takes true or false", option.key)))
}

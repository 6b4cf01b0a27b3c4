//! Turns the releases of one state into apps.

mod arguments;
mod chart;
mod expand;
mod hooks;
mod layers;
mod repositories;
mod select;
mod settings;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use belay_gotemplate::value::Map;
use belay_sdk::Failure;
use serde_json::{Value as Json, json};

pub use repositories::Repositories;

use crate::Result;
use crate::files::Files;
use crate::node::{Node, described};
use crate::options::Options;
use crate::state::State;
use arguments::Arguments;
use chart::Lock;

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Deployed,
    Skipped,
    Absent,
}

pub struct App {
    pub id: String,
    pub presence: Presence,
    /// Ids.
    pub needs: BTreeSet<String>,
    /// It needs no release of its own state.
    pub is_first: bool,
    /// It stands for a hook, which several releases may share.
    pub is_hook: bool,
    pub is_before_its_release: bool,
    member: Json,
}

impl App {
    fn new(id: String, presence: Presence, member: Json) -> Self {
        Self {
            id,
            presence,
            needs: BTreeSet::new(),
            is_first: true,
            is_hook: false,
            is_before_its_release: false,
            member,
        }
    }

    pub fn into_json(mut self) -> Json {
        self.member["presence"] = json!(match self.presence {
            Presence::Deployed => "deployed",
            Presence::Skipped => "skipped",
            Presence::Absent => "absent",
        });
        self.member["id"] = json!(self.id);
        self.member["spec"]["dependsOn"] = json!(self.needs);
        self.member
    }
}

/// One release on its way to an app.
struct Release<'a, 'h> {
    fields: Node,
    state: &'a State,
    arguments: &'a Arguments,
    repositories: &'a Repositories,
    lock: &'a Lock,
    files: &'a mut Files<'h>,
    /// Its own copies of `.Values` and `.Environment.Values`, once a template may change them.
    own_values: Option<(Map, Map)>,
    /// Secret texts that are in no secret layer.
    hidden: Vec<String>,
    logins: Vec<Json>,
    /// Why it may be rendered, but not deployed.
    incomplete: Vec<String>,
}

impl Release<'_, '_> {
    /// Its own, or else that of `helmDefaults`. A raw argument comes before both.
    fn setting(&self, key: &str) -> &Node {
        let default = self.state.fields.get("helmDefaults").get(key);
        self.arguments
            .settings
            .get(key)
            .or(self.fields.get(key).or(default))
    }
}

/// A release as far as other releases and selectors see it.
struct Named {
    /// Before the state's overrides, which the paths of its values do not see.
    written: Node,
    fields: Node,
    context: String,
    presence: Presence,
    is_selected: bool,
}

fn id(context: &str, namespace: &str, name: &str) -> String {
    format!("{context}:{namespace}:{name}")
}

pub fn apps(
    state: &State,
    selectors: &[Node],
    repositories: &Repositories,
    options: &Options,
    files: &mut Files,
) -> Result<Vec<App>> {
    let written = state.fields.get("releases").items();
    if written.is_empty() {
        return Ok(Vec::new());
    }
    let (arguments, lock) = (Arguments::of(state)?, Lock::of(state, files)?);
    let named = written
        .iter()
        .map(|it| Named::of(it, state, selectors, &arguments, files));
    let named = named.collect::<Result<Vec<_>>>()?;
    let mut is_deployed = BTreeMap::new();
    for it in &named {
        *is_deployed.entry(it.id()).or_default() |=
            it.is_selected && it.presence == Presence::Deployed;
    }
    let mut apps = Vec::new();
    for it in named.iter().filter(|it| it.is_selected) {
        let mut app = App::new(it.id(), it.presence, it.member(options));
        let mut release = Release {
            fields: it.written.clone(),
            state,
            arguments: &arguments,
            repositories,
            lock: &lock,
            files,
            own_values: None,
            hidden: Vec::new(),
            logins: Vec::new(),
            incomplete: Vec::new(),
        };
        let mut fill = || {
            if it.presence == Presence::Deployed {
                app.needs = it.needs(state, &is_deployed)?;
                app.is_first = app.needs.is_empty();
                expand::complete(&mut release.fields, state, release.files)?;
            }
            for key in ["namespace", "kubeContext", "labels", "chart"] {
                release.fields.set(key, it.fields.get(key).clone());
            }
            if it.presence != Presence::Skipped {
                app.member["spec"]["options"] = release.options();
                apps.extend(release.hooks(&mut app, options)?);
            }
            if it.presence == Presence::Deployed {
                release.check_settings()?;
                release.add_steps(&mut app.member["spec"])?;
                app.member["logins"] = json!(release.logins);
                app.member["incomplete"] = json!(release.incomplete);
            }
            Ok(())
        };
        if let Err(failure) = fill() {
            let failure: Failure = failure;
            let placed = if failure.trace.is_empty() {
                it.fields.blame(failure)
            } else {
                failure
            };
            app.member["error"] = json!(described(&placed));
        }
        apps.push(app);
    }
    Ok(apps)
}

impl Named {
    fn of(
        written: &Node,
        state: &State,
        selectors: &[Node],
        arguments: &Arguments,
        files: &mut Files,
    ) -> Result<Self> {
        let written = expand::identify(&expand::inherited(written, state)?, state, files)?;
        let mut fields = written.clone();
        for key in ["namespace", "kubeContext", "chart"] {
            let overriding = arguments.settings.get(key).or(state.fields.get(key));
            fields.set(key, overriding.or(written.get(key)).clone());
        }
        fields.set(
            "chart",
            fields.get("chart").or(written.get("directory")).clone(),
        );
        if let Some(key) = ["name", "chart"]
            .iter()
            .find(|it| fields.get(it).text().is_empty())
        {
            return Err(fields.error(format!("a release needs a `{key}`")));
        }
        let mut labels = fields.take("labels");
        for key in ["name", "namespace", "chart"] {
            let last = fields.get(key).text().rsplit('/').next();
            labels.set(key, fields.with_text(last.unwrap_or_default()));
        }
        let is_selected = select::is_selected(&labels, selectors)?;
        fields.set("labels", labels);
        let presence = match fields.get("installed").truth() {
            _ if !select::is_enabled(fields.get("condition"), &state.values)? => Presence::Skipped,
            Some(false) => Presence::Absent,
            _ => Presence::Deployed,
        };
        let environment = state
            .fields
            .get("environments")
            .get(&state.environment.name);
        Ok(Self {
            context: fields
                .get("kubeContext")
                .or(environment.get("kubeContext"))
                .text()
                .into(),
            written,
            fields,
            presence,
            is_selected,
        })
    }

    fn id(&self) -> String {
        id(
            &self.context,
            self.fields.get("namespace").text(),
            self.fields.get("name").text(),
        )
    }

    fn member(&self, options: &Options) -> Json {
        let given = |text: &str| json!(Some(text).filter(|it| !it.is_empty()));
        let labels = self.fields.get("labels").entries();
        let labels = labels.filter(|(key, _)| !["name", "namespace"].contains(&key.as_str()));
        // A chart's address may end in a query with a token.
        let labels = labels.map(|(key, value)| match key == "chart" {
            true => (key, value.text().split('?').next().unwrap_or_default()),
            false => (key, value.text()),
        });
        json!({
            "spec": {
                "name": self.fields.get("name").text(),
                "target": {"namespace": given(self.fields.get("namespace").text())},
            },
            "cluster": {"context": given(if options.context.is_empty() { &self.context } else { "" })},
            "labels": BTreeMap::from_iter(labels),
            "declared": {"file": &*self.fields.file, "line": self.fields.line},
        })
    }

    /// A release that is not deployed is not waited for.
    fn needs(
        &self,
        state: &State,
        is_deployed: &BTreeMap<String, bool>,
    ) -> Result<BTreeSet<String>> {
        let mut needs = BTreeSet::new();
        for need in self.fields.get("needs").items() {
            let mut parts = need.text().rsplitn(3, '/');
            let name = parts.next().unwrap_or_default();
            let [namespace, context] = [
                ("namespace", self.fields.get("namespace").text()),
                ("kubeContext", &self.context),
            ]
            .map(|(key, own)| {
                parts
                    .next()
                    .filter(|_| state.fields.get(key).text().is_empty())
                    .unwrap_or(own)
            });
            let id = id(context, namespace, name);
            let is_deployed = is_deployed.get(&id).ok_or_else(|| {
                need.error(format!(
                    "`needs` names `{}`, which is no release of this state; write it as [[CONTEXT/]NAMESPACE/]NAME",
                    need.text()
                ))
            })?;
            needs.extend(is_deployed.then_some(id));
        }
        Ok(needs)
    }
}

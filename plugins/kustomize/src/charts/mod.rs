//! `helmCharts`: has the host's `helm` templater render a chart, and takes its objects as resources.

mod fields;
mod values;

use std::collections::BTreeMap;
use std::rc::Rc;

use belay_sdk::template::{RenderRequest, TextFile};
use belay_sdk::{Value, json};

use crate::Result;
use crate::chain::Previous;
use crate::files::{Directory, Files, join};
use crate::provenance::Origin;
use crate::resource::Resource;
use crate::resources::Resources;
use crate::setting::{Document, Rigour, Setting};
use crate::source::Source;
pub use fields::Chart;

const DEFAULT_HOME: &str = "charts";
const DEFAULT_RELEASE: &str = "release-name";
const VALUES_FILE: &str = "values.yaml";
/// What Helm's `--devel` stands for.
const ANY_VERSION: &str = ">0.0.0-0";

#[derive(Clone, Copy, PartialEq)]
enum Merge {
    InlineWins,
    FileWins,
    InlineAlone,
}

/// The charts of one render.
pub struct Releases {
    namespace: String,
    /// How many there have been of each name, as each needs generated values of its own.
    counts: BTreeMap<String, usize>,
}

/// One chart, where it is to be rendered.
pub struct Inflation<'a> {
    pub chart: Chart<'a>,
    pub from: &'a Directory,
    /// Of the nearest kustomization that has one.
    pub namespace: &'a str,
    pub origin: Rc<Origin>,
}

/// Where a chart is.
struct Located {
    directory: Directory,
    /// Where Kustomize has it or would put it.
    in_home: String,
}

impl Releases {
    pub fn new(request: &RenderRequest) -> Self {
        Self {
            namespace: request.namespace.clone(),
            counts: BTreeMap::new(),
        }
    }

    fn scope(&mut self, namespace: &str, release: &str) -> String {
        let name = format!("{namespace}/{release}");
        let count = self.counts.entry(name.clone()).or_default();
        *count += 1;
        match count {
            1 => name,
            _ => format!("{name}#{count}"),
        }
    }
}

impl Inflation<'_> {
    pub fn run(
        &self,
        releases: &mut Releases,
        files: &mut Files,
        resources: &mut Resources,
    ) -> Result<()> {
        let (chart, entry) = (&self.chart, self.chart.entry);
        let text = |name| chart.get(name).text();
        let (name, template) = (chart.get("name").required()?, text("nameTemplate")?);
        let release = match (text("releaseName")?, template) {
            ("", "") => DEFAULT_RELEASE,
            ("", _) => name,
            (release, "") => release,
            _ => return Err(entry.error("`releaseName` and `nameTemplate` exclude each other")),
        };
        let default = releases.namespace.clone();
        let namespaces = [text("namespace")?, self.namespace];
        let namespace = namespaces
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or(&default);
        let skips_crds = (!chart.get("includeCRDs").flag()?).to_string();
        let mut options = vec![("skip-crds", skips_crds.as_str())];
        options.extend(
            chart
                .get("apiVersions")
                .texts()?
                .into_iter()
                .map(|it| ("api-versions", it)),
        );
        options.extend((!template.is_empty()).then_some(("name-template", template)));

        let located = self.locate(files)?;
        let values = self.values(&located, files)?.into_iter();
        let kube_version =
            Some(text("kubeVersion")?.trim_start_matches('v')).filter(|it| !it.is_empty());
        let request = json!({
            "templater": "helm",
            "input": {"path": located.directory.path, "name": located.directory.name},
            "values": Value::from_iter(values.map(|it| json!({"name": it.name, "text": it.text}))),
            "options": options,
            "app": release,
            "namespace": namespace,
            "kubeVersion": kube_version.map(|it| format!("v{it}")),
            "scope": releases.scope(namespace, release),
        });
        let answer = files
            .call("render", &request)
            .map_err(|problem| entry.place().discreet_error(problem))?;
        self.add(&answer, resources)
            .map_err(|it| entry.place().led_to(it))
    }

    /// A chart that is in the home directory is never fetched.
    fn locate(&self, files: &mut Files) -> Result<Located> {
        let chart = &self.chart;
        let [name, version, repository] =
            ["name", "version", "repo"].map(|it| chart.get(it).text());
        let (name, version, repository) = (name?, version?, repository?);
        let home = Some(chart.home)
            .filter(|it| !it.is_empty())
            .unwrap_or(DEFAULT_HOME);
        let entry = match version.is_empty() || repository.is_empty() {
            true => format!("{home}/{name}"),
            false => format!("{home}/{name}-{version}/{name}"),
        };
        let in_home = join(&self.from.path, &entry);
        let directory = match files.directory(self.from, &entry) {
            Ok(directory) => Ok(directory),
            Err(problem) if repository.is_empty() => {
                Err(format!("{problem}, and the chart has no `repo`"))
            }
            Err(_) if version.is_empty() && chart.get("devel").flag()? => {
                files.chart(repository, name, ANY_VERSION)
            }
            Err(_) => files.chart(repository, name, version),
        };
        let directory = directory.map_err(|problem| chart.entry.place().discreet_error(problem))?;
        Ok(Located { directory, in_home })
    }

    fn values(&self, located: &Located, files: &mut Files) -> Result<Vec<TextFile>> {
        let chart = &self.chart;
        let merge = chart.get("valuesMerge").choice(&[
            ("override", Merge::InlineWins),
            ("merge", Merge::FileWins),
            ("replace", Merge::InlineAlone),
        ])?;
        let inline = chart.get("valuesInline");
        let own = (!inline.entries()?.is_empty())
            .then(|| inline.node().map(values::inline))
            .flatten();
        let named = chart.get("valuesFile");
        let file = match named.text()? {
            _ if own.is_some() && merge == Merge::InlineAlone => None,
            "" if files.has(&located.directory, VALUES_FILE) => Some(
                files
                    .text(&located.directory, VALUES_FILE)
                    .map_err(|it| named.error(it))?,
            ),
            "" => None,
            _ => Some(self.values_file(named, located, files)?),
        };
        let as_given = |source: Rc<Source>| TextFile::new(source.place(1).file(), source.text());
        let mut layers = match own {
            None => Vec::from_iter(file.map(as_given)),
            Some(own) => {
                let file = file.map(Document::parse).transpose()?;
                let file = file.as_ref().and_then(|it| it.root(Rigour::Lenient).node());
                let file = file.filter(|it| !it.is_null());
                let joined = match merge {
                    Merge::InlineWins => values::merged(file, Some(&own)),
                    Merge::FileWins => values::merged(Some(&own), file),
                    Merge::InlineAlone => Some(own),
                };
                let joined = joined
                    .unwrap_or_default()
                    .to_json()
                    .map_err(|it| inline.error(it))?;
                vec![TextFile::new("valuesInline", joined.to_string())]
            }
        };
        for entry in chart.get("additionalValuesFiles").items()? {
            layers.push(as_given(self.values_file(entry, located, files)?));
        }
        Ok(layers)
    }

    /// It may be one of the chart's own, which Kustomize would have unpacked into the home directory.
    fn values_file(
        &self,
        entry: Setting,
        located: &Located,
        files: &mut Files,
    ) -> Result<Rc<Source>> {
        let path = join(&self.from.path, entry.required()?);
        match path.strip_prefix(&format!("{}/", located.in_home)) {
            Some(own) => files
                .text(&located.directory, own)
                .map_err(|it| entry.error(it)),
            None => files.source(self.from, entry),
        }
    }

    fn add(&self, answer: &Value, resources: &mut Resources) -> Result<()> {
        let (skips_hooks, skips_tests) = (
            self.chart.get("skipHooks").flag()?,
            self.chart.get("skipTests").flag()?,
        );
        let is_skipped = |resource: &Resource| {
            let events = resource
                .body
                .text(&["metadata", "annotations", "helm.sh/hook"])
                .to_lowercase();
            let is_test = events
                .split(',')
                .any(|it| matches!(it.trim(), "test" | "test-success"));
            (skips_hooks && !events.is_empty()) || (skips_tests && is_test)
        };
        for file in answer["files"].as_array().into_iter().flatten() {
            let [name, text] = ["name", "text"].map(|it| file[it].as_str().unwrap_or_default());
            let line = file["line"]
                .as_u64()
                .and_then(|it| u32::try_from(it).ok())
                .unwrap_or(1);
            let (source, mut read) = (
                Source::new(name, "").embedded(text, line.saturating_sub(1)),
                Previous::default(),
            );
            read.add(&source, &self.origin, &resources.schema())?;
            if !read.others.is_empty() {
                return Err(source
                    .place(1)
                    .discreet_error("this object has no kind or no name"));
            }
            for mut resource in read.resources.into_iter().filter(|it| !is_skipped(it)) {
                resource.history.is_from_chart = true;
                resources.add(resource)?;
            }
        }
        Ok(())
    }
}

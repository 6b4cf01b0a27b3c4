//! What a stack file may say.

use std::collections::BTreeMap;

use belay_spec::{Options, Source, Step, Target};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// Apps, with an order among them, in one or more environments.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "Belay stack", extend("required" = ["apps"]))]
pub struct StackFile {
    /// Tells it from the other stacks of a cluster. By default, its repository and path do.
    pub name: Option<String>,
    /// What each app starts from.
    pub defaults: Entry,
    /// By name.
    pub apps: BTreeMap<String, Option<Entry>>,
    /// By name. If there are any, -e must choose one, unless one is called `default`.
    pub environments: BTreeMap<String, Option<Environment>>,
}

/// One place that the stack is deployed to.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Environment {
    /// A context of the kubeconfig.
    pub context: Option<String>,
    /// The API server's URL. Deploying to another one is an error.
    pub server: Option<String>,
    /// Over the stack's defaults.
    pub defaults: Entry,
    /// Over the stack's apps of the same names.
    pub apps: BTreeMap<String, Option<Entry>>,
}

/// An app, or a layer of one.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Entry {
    /// By default, its key.
    pub name: Option<String>,
    /// Of its records, and of objects that name none.
    pub namespace: Option<String>,
    /// For an app that is in another cluster than its environment.
    pub context: Option<String>,
    /// The API server's URL. Deploying to another one is an error.
    pub server: Option<String>,
    /// With `false`, the stack does not have it.
    pub enabled: Option<bool>,
    /// What `-f` takes: files, directories, URLs, oci:// references and git repositories.
    pub from: Option<OneOrMore>,
    /// A chart of the repository `repo`, or an oci:// reference.
    pub chart: Option<String>,
    /// The URL of the chart's repository.
    pub repo: Option<String>,
    /// The version, or range of versions, of the chart or oci:// source, or a git ref.
    pub version: Option<String>,
    /// Sources in full, in place of `from` and `chart`.
    pub sources: Option<Vec<Source>>,
    /// The templaters. By default, marker files choose one.
    pub steps: Option<Vec<NameOrStep>>,
    /// The later wins. Those of the defaults go to each app that takes values.
    pub values: Vec<GivenValues>,
    /// Each is `TEMPLATER.KEY=VALUE`.
    pub step_options: Vec<String>,
    pub options: Options,
    pub target: Option<Target>,
    /// Apps that must be up first, each by its key or as `[[CONTEXT/]NAMESPACE/]NAME`.
    pub depends_on: Option<Vec<String>>,
    /// For `-l`.
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a text or a list of texts")]
pub enum OneOrMore {
    One(String),
    More(Vec<String>),
}

/// A step is parsed later, for a better message than an untagged enum gives.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a templater's name, or a step")]
pub enum NameOrStep {
    Name(String),
    Step(#[schemars(with = "Step")] Map<String, Value>),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a file's path, or a map of values")]
pub enum GivenValues {
    /// A path or a URL. SOPS may have encrypted the file.
    File(String),
    Inline(Map<String, Value>),
}

impl Entry {
    /// Values, step options and labels add up. Anything else takes the place of what is `below`.
    pub fn over(self, mut below: Self) -> Self {
        if self.from.is_some() || self.chart.is_some() || self.sources.is_some() {
            let has_source =
                below.from.is_some() || below.chart.is_some() || below.sources.is_some();
            below.version.take_if(|_| has_source);
            (below.from, below.chart, below.sources) = (None, None, None);
        }
        // A context and a server name one cluster together.
        if self.context.is_some() || self.server.is_some() {
            (below.context, below.server) = (self.context, self.server);
        }
        below.labels.extend(self.labels);
        below.values.extend(self.values);
        below.step_options.extend(self.step_options);
        Self {
            name: self.name.or(below.name),
            namespace: self.namespace.or(below.namespace),
            enabled: self.enabled.or(below.enabled),
            from: self.from.or(below.from),
            chart: self.chart.or(below.chart),
            repo: self.repo.or(below.repo),
            version: self.version.or(below.version),
            sources: self.sources.or(below.sources),
            steps: self.steps.or(below.steps),
            options: self.options.over(below.options),
            target: self.target.or(below.target),
            depends_on: self.depends_on.or(below.depends_on),
            ..below
        }
    }
}

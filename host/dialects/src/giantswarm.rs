//! Giant Swarm's App, Catalog and AppCatalogEntry.

use std::collections::BTreeMap;

use anyhow::Result;
use belay_manifest::Object;
use belay_spec::schema::{Time, parse};
use belay_spec::{AppSpec, Options, Span};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::recipe::{FetchStep, PluginStep, Recipe, TemplateStep, ValuesSource};

pub const VERSION_LABEL: &str = "app-operator.giantswarm.io/version";
pub const CLUSTER_LABEL: &str = "giantswarm.io/cluster";
/// The version label of Apps that the management cluster's own operator serves.
pub const UNIQUE_VERSION: &str = "0.0.0";
pub const DEFAULT_PRIORITY: u8 = 25;
const DEPENDS_ON: &str = "app-operator.giantswarm.io/depends-on";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["catalog", "name", "version", "namespace", "kubeConfig"]))]
pub struct CatalogApp {
    pub catalog: String,
    /// By default `default`, and then `giantswarm`.
    pub catalog_namespace: String,
    /// The chart's name.
    pub name: String,
    /// The chart's exact version.
    pub version: String,
    /// The release's, in the target cluster.
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "a release cannot move to another namespace"},
]))]
    pub namespace: String,
    pub namespace_config: NamespaceConfig,
    /// The cluster's values, at priority 50.
    pub config: Config,
    /// The user's values, at priority 100.
    pub user_config: Config,
    pub extra_configs: Vec<ExtraConfig>,
    pub kube_config: KubeConfig,
    pub install: Install,
    pub upgrade: Action,
    pub rollback: Action,
    pub uninstall: Action,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("anyOf" = [{"required": ["storage"]}, {"required": ["repositories"]}]))]
pub struct CatalogSpec {
    pub title: String,
    pub description: String,
    #[serde(rename = "logoURL")]
    pub logo_url: String,
    /// Values for every App of the catalog, at priority 0.
    pub config: Config,
    /// The repository, if `repositories` is empty.
    storage: Repository,
    /// Mirrors of one another, tried in order.
    repositories: Vec<Repository>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["URL"]))]
pub struct Repository {
    pub r#type: String,
    /// An HTTP address with an index.yaml, or an `oci://` one.
    #[serde(rename = "URL")]
    url: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NamespaceConfig {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub config_map: Name,
    pub secret: Name,
}

// Unset if the name is empty, which is how Go's clients write it.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["name", "namespace"]))]
pub struct Name {
    pub name: String,
    pub namespace: String,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Store {
    #[default]
    #[serde(alias = "")]
    ConfigMap,
    Secret,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExtraConfig {
    #[schemars(extend("serverDefault" = Store::ConfigMap))]
    pub kind: Store,
    #[serde(flatten)]
    pub name: Name,
    #[schemars(range(min = 1, max = 150), extend("serverDefault" = DEFAULT_PRIORITY))]
    pub priority: u8,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["inCluster"]))]
pub struct KubeConfig {
    pub in_cluster: bool,
    pub secret: Name,
    pub context: KubeContext,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct KubeContext {
    pub name: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Install {
    #[serde(default, rename = "skipCRDs")]
    skip_crds: bool,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Action {
    #[schemars(with = "Option<String>", extend("pattern" = Span::PATTERN))]
    timeout: Option<Span>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct EntrySpec {
    pub app_name: String,
    pub app_version: String,
    pub version: String,
    pub catalog: EntryCatalog,
    pub chart: EntryChart,
    pub date_created: Option<Time>,
    pub date_updated: Option<Time>,
    pub restrictions: Option<Restrictions>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(default)]
pub struct EntryCatalog {
    pub name: String,
    pub namespace: String,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EntryChart {
    pub api_version: Option<String>,
    pub description: Option<String>,
    pub home: Option<String>,
    pub icon: Option<String>,
    pub keywords: Option<Vec<String>>,
    pub upstream_chart_version: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Restrictions {
    pub cluster_singleton: bool,
    pub namespace_singleton: bool,
    pub fixed_namespace: String,
    pub compatible_providers: Vec<String>,
    pub gpu_instances: bool,
}

pub fn spec_of<T: DeserializeOwned>(object: &Object) -> Result<T> {
    parse("spec", object.at(&["spec"]))
}

/// The Helm release's name. In its own cluster, the cluster's id in an App's name says nothing.
pub fn release_name(app: &Object) -> &str {
    let (name, version) = (app.name(), app.label(VERSION_LABEL));
    let is_managed_centrally = is_in_cluster(app) || version == Some(UNIQUE_VERSION);
    let Some(id) = app.label(CLUSTER_LABEL).filter(|_| !is_managed_centrally) else {
        return name;
    };
    let name = name.strip_prefix(&format!("{id}-")).unwrap_or(name);
    name.strip_suffix(&format!("-{id}")).unwrap_or(name)
}

pub fn is_in_cluster(app: &Object) -> bool {
    *app.at(&["spec", "kubeConfig", "inCluster"]) == true
}

pub fn depends_on(app: &Object) -> Vec<String> {
    let names = app.annotation(DEPENDS_ON).unwrap_or_default().split(',');
    let is_another = |name: &&str| !name.is_empty() && *name != app.name();
    Vec::from_iter(names.map(str::trim).filter(is_another).map(Into::into))
}

impl CatalogApp {
    /// For `app`, whose spec this is, once its chart has been found in `directory` of `source`.
    pub fn to_spec(
        &self,
        app: &Object,
        source: FetchStep,
        directory: String,
        values_from: Vec<ValuesSource>,
    ) -> Result<AppSpec> {
        let helm = PluginStep {
            name: "helm".into(),
            paths: vec![directory],
            values_from,
            options: Vec::from_iter(self.install.skip_crds.then(|| "skip-crds=true".into())),
            ..PluginStep::default()
        };
        let recipe = Recipe {
            fetch: vec![source],
            template: vec![TemplateStep::Plugin(helm)],
        };
        let mut spec = recipe.into_spec(json!({"name": release_name(app)}))?;
        spec.name = release_name(app).into();
        spec.target.namespace = Some(self.namespace.clone());
        spec.depends_on = depends_on(app);
        Ok(spec)
    }

    /// Where the Catalog is looked for, in order.
    pub fn catalog_namespaces(&self) -> Vec<&str> {
        match self.catalog_namespace.as_str() {
            "" => vec!["default", "giantswarm"],
            given => vec![given],
        }
    }

    /// Image automation writes tags, which often start with a `v` that the chart's version lacks.
    pub fn bare_version(&self) -> &str {
        self.version.strip_prefix('v').unwrap_or(&self.version)
    }
}

impl Action {
    pub fn options(&self) -> Options {
        Options {
            wait_timeout: self.timeout,
            apply_timeout: self.timeout,
            ..Options::default()
        }
    }
}

impl CatalogSpec {
    /// Those that have an index.
    pub fn index_urls(&self) -> Vec<&str> {
        let mut urls = self.urls();
        if !urls.contains(&self.storage.url.as_str()) {
            urls.push(&self.storage.url);
        }
        urls.retain(|url| !url.is_empty() && !url.starts_with("oci://"));
        urls
    }

    /// In the order in which they are tried.
    pub fn urls(&self) -> Vec<&str> {
        match self.repositories.as_slice() {
            [] => vec![&self.storage.url],
            listed => listed.iter().map(|it| it.url.as_str()).collect(),
        }
    }
}

impl Config {
    pub fn set(&mut self, store: Store, name: String, namespace: String) {
        match store {
            Store::ConfigMap => self.config_map = Name { name, namespace },
            Store::Secret => self.secret = Name { name, namespace },
        }
    }

    pub fn of(&self, store: Store) -> Option<&Name> {
        let name = match store {
            Store::ConfigMap => &self.config_map,
            Store::Secret => &self.secret,
        };
        (!name.name.is_empty()).then_some(name)
    }
}

impl Store {
    pub const BOTH: [Self; 2] = [Self::ConfigMap, Self::Secret];

    /// As app-operator's messages spell it.
    pub fn word(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmap",
            Self::Secret => "secret",
        }
    }

    /// The conventional name of an App's user config.
    pub fn user_config_of(self, app: &str) -> String {
        match self {
            Self::ConfigMap => format!("{app}-user-values"),
            Self::Secret => format!("{app}-user-secrets"),
        }
    }
}

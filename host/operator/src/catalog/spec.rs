//! Giant Swarm's resources, as far as Belay reads them.

use std::collections::BTreeMap;

use anyhow::Result;
use belay_manifest::Object;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::kind::Kind;
use belay_spec::Span;

pub const VERSION_LABEL: &str = "app-operator.giantswarm.io/version";
pub const CLUSTER_LABEL: &str = "giantswarm.io/cluster";
/// The version label of Apps that the management cluster's own operator serves.
pub const UNIQUE_VERSION: &str = "0.0.0";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AppSpec {
    pub catalog: String,
    pub catalog_namespace: String,
    pub name: String,
    pub version: String,
    pub namespace: String,
    pub namespace_config: NamespaceConfig,
    pub config: Config,
    pub user_config: Config,
    pub extra_configs: Vec<ExtraConfig>,
    pub kube_config: KubeConfig,
    pub install: Action,
    pub upgrade: Action,
    pub rollback: Action,
    pub uninstall: Action,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CatalogSpec {
    pub config: Config,
    storage: Repository,
    repositories: Vec<Repository>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Repository {
    #[serde(rename = "URL")]
    url: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NamespaceConfig {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub config_map: Name,
    pub secret: Name,
}

/// Unset if the name is empty, which is how Go's clients write it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Name {
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Store {
    #[default]
    #[serde(alias = "")]
    ConfigMap,
    Secret,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ExtraConfig {
    pub kind: Store,
    #[serde(flatten)]
    pub name: Name,
    pub priority: u8,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeConfig {
    pub in_cluster: bool,
    pub secret: Name,
    pub context: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Action {
    #[serde(rename = "skipCRDs")]
    pub skip_crds: bool,
    pub timeout: Option<Span>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Restrictions {
    pub cluster_singleton: bool,
    pub namespace_singleton: bool,
    pub fixed_namespace: String,
    pub compatible_providers: Vec<String>,
    pub gpu_instances: bool,
}

pub fn spec_of<T: DeserializeOwned>(object: &Object) -> Result<T> {
    crate::schema::parse("spec", object.at(&["spec"]))
}

/// The Helm release's name. In its own cluster, the cluster's id in an App's name says nothing.
pub fn release_name(app: &Object) -> &str {
    let is_managed_centrally =
        is_in_cluster(app) || app.label(VERSION_LABEL) == Some(UNIQUE_VERSION);
    let Some(id) = app.label(CLUSTER_LABEL).filter(|_| !is_managed_centrally) else {
        return app.name();
    };
    let name = app
        .name()
        .strip_prefix(&format!("{id}-"))
        .unwrap_or(app.name());
    name.strip_suffix(&format!("-{id}")).unwrap_or(name)
}

pub fn is_in_cluster(app: &Object) -> bool {
    *app.at(&["spec", "kubeConfig", "inCluster"]) == true
}

impl AppSpec {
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
        let repositories = match self.repositories.as_slice() {
            [] => std::slice::from_ref(&self.storage),
            listed => listed,
        };
        repositories.iter().map(|it| it.url.as_str()).collect()
    }
}

impl Config {
    pub fn set(&mut self, store: Store, name: Name) {
        match store {
            Store::ConfigMap => self.config_map = name,
            Store::Secret => self.secret = name,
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

    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::ConfigMap => Kind::CONFIG_MAP,
            Self::Secret => Kind::SECRET,
        }
    }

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

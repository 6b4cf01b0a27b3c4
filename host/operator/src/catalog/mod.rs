//! Giant Swarm's catalogs and Apps. An App becomes a Helm chart for the one reconciler to deploy.

mod adapter;
mod chart;
mod controller;
mod definitions;
mod entries;
mod gather;
mod index;
mod mirror;
mod reach;
mod rules;
mod status;
mod target;
mod values;

use std::sync::Arc;
use std::time::Duration;

use belay_dialects::giantswarm::{CLUSTER_LABEL, UNIQUE_VERSION, VERSION_LABEL};
use belay_manifest::Object;
use belay_spec::Span;
use serde::Deserialize;

pub(crate) use adapter::{CatalogApps, HALTING};
pub use gather::Gathered;
pub(crate) use status::describe;
pub use values::Leaf;

use crate::app::Reconciler;
use crate::family::{Family, rule, rules_to_serve};
use crate::kind::Kind;

const GROUP: &str = "application.giantswarm.io";
const APP: Kind = Kind::new(GROUP, "v1alpha1", "App", "apps");
const CATALOG: Kind = Kind::new(GROUP, "v1alpha1", "Catalog", "catalogs");
const ENTRY: Kind = Kind::new(GROUP, "v1alpha1", "AppCatalogEntry", "appcatalogentries");
const CHART: Kind = Kind::new(GROUP, "v1alpha1", "Chart", "charts");
const HELM_RELEASE: Kind = Kind::new(
    "helm.toolkit.fluxcd.io",
    "v2",
    "HelmRelease",
    "helmreleases",
);

pub const DEFAULT_CHART_NAMESPACE: &str = "giantswarm";

/// `giantswarm` in the operator's configuration.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Settings {
    version: Option<String>,
    cluster: Option<String>,
    provider: String,
    chart_namespace: String,
    service_account: Option<String>,
    shared_namespaces: Vec<String>,
    sync_period: Span,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            version: None,
            cluster: None,
            provider: String::new(),
            chart_namespace: DEFAULT_CHART_NAMESPACE.into(),
            service_account: None,
            shared_namespaces: Vec::new(),
            sync_period: Span(Duration::from_mins(3)),
        }
    }
}

impl Settings {
    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.version.is_none() || self.cluster.is_none(),
            "giantswarm: give version or cluster, not both"
        );
        let mut namespaces = self.shared_namespaces.iter().chain([&self.chart_namespace]);
        anyhow::ensure!(
            namespaces.all(|it| crate::packaging::is_legal_name(it)),
            "giantswarm: a namespace's name is not legal"
        );
        Ok(())
    }

    fn selects(&self, app: &Object) -> bool {
        let version = app.label(VERSION_LABEL);
        match (&self.version, &self.cluster) {
            (Some(wanted), _) => version == Some(wanted),
            (_, Some(wanted)) => {
                app.label(CLUSTER_LABEL) == Some(wanted) && version != Some(UNIQUE_VERSION)
            }
            (None, None) => true,
        }
    }

    /// Of several operators, only the management cluster's own writes entries.
    fn mirrors(&self) -> bool {
        self.cluster.is_none() && matches!(self.version.as_deref(), None | Some(UNIQUE_VERSION))
    }
}

pub(crate) fn family(settings: &Settings) -> Family {
    let library = Arc::<index::Library>::default();
    let adapter = adapter::CatalogApps {
        settings: settings.clone(),
        library: library.clone(),
    };
    let more = vec![
        rule(GROUP, ENTRY.plural, "get list watch create update delete"),
        rule(HELM_RELEASE.group, HELM_RELEASE.plural, "get list watch"),
    ];
    let shared = vec![
        rule("", "configmaps secrets", "get list watch"),
        rule(GROUP, "catalogs appcatalogentries", "get list watch"),
    ];
    Family {
        definitions: vec![
            definitions::catalog(),
            definitions::app(),
            definitions::entry(),
        ],
        rules: [rules_to_serve(APP), rules_to_serve(CATALOG), more].concat(),
        shared: (!settings.shared_namespaces.is_empty())
            .then(|| (settings.shared_namespaces.clone(), shared)),
        cluster_rules: vec![rule("", "namespaces", "get list watch")],
        controllers: vec![
            Arc::new(controller::Apps(Reconciler::serving(adapter))),
            Arc::new(mirror::Mirror {
                is_on: settings.mirrors(),
                library,
            }),
        ],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::typed;

    #[test]
    fn an_operator_selects_apps_by_version_or_by_cluster() {
        let apps = [("0.0.0", "c"), ("7.5.2", "c"), ("7.5.2", "d")].map(|(version, cluster)| {
            Object(
                json!({"metadata": {"labels": {VERSION_LABEL: version, CLUSTER_LABEL: cluster}}}),
            )
        });
        for (text, selected, mirrors) in [
            ("{}", [true, true, true], true),
            ("version: 0.0.0", [true, false, false], true),
            ("version: 7.5.2", [false, true, true], false),
            ("cluster: c", [false, true, false], false),
        ] {
            let settings: Settings = typed(text);
            let got = apps.each_ref().map(|it| settings.selects(it));
            assert_eq!((got, settings.mirrors()), (selected, mirrors), "{text}");
        }
    }
}

//! Readies the target cluster for a deploy, with the App's own rights.

use anyhow::{Result, ensure};
use belay_cluster::records::{App, State};
use belay_cluster::{Cluster, Mode};
use belay_dialects::giantswarm::NamespaceConfig;
use belay_manifest::Object;
use belay_takeover::helm::ReleaseRef;
use serde_json::json;

use super::CHART;
use crate::kind::Kind;

pub const CHART_PAUSED: &str = "chart-operator.giantswarm.io/paused";

/// Only ever adds, since other Apps share the namespace.
pub async fn ensure_namespace(
    cluster: &Cluster,
    name: &str,
    config: &NamespaceConfig,
) -> Result<()> {
    let (labels, annotations) = (&config.labels, &config.annotations);
    let fields = json!({"metadata": {"labels": labels, "annotations": annotations}});
    let wanted = Kind::NAMESPACE.object("", name, fields);
    let scope = Kind::NAMESPACE.scope("");
    let live = match cluster.get(&scope, name).await {
        // Rights inside a namespace do not cover looking at it.
        Err(error) if error.has_code(403) && labels.is_empty() && annotations.is_empty() => {
            return Ok(());
        }
        live => live?,
    };
    let is_complete = |live: &Object| {
        let has_label = |(key, value): (&String, &String)| live.label(key) == Some(value);
        let has_note = |(key, value): (&String, &String)| live.annotation(key) == Some(value);
        labels.iter().all(has_label) && annotations.iter().all(has_note)
    };
    match live {
        Some(live) if is_complete(&live) => return Ok(()),
        Some(_) => {}
        None => match cluster.create(&scope, &wanted, Mode::Write).await {
            Err(error) if error.has_code(409) => {}
            created => return Ok(created.map(drop)?),
        },
    }
    cluster.merge_patch(&scope, name, &wanted.0).await?;
    Ok(())
}

/// Stops chart-operator from working on `release`. Returns whether it had to.
pub async fn pause_chart(cluster: &Cluster, chart_namespace: &str, release: App) -> Result<bool> {
    let (scope, name) = (CHART.scope(chart_namespace), &release.name.clone());
    let chart = match cluster.get(&scope, name).await {
        Err(error) if error.has_code(403) => {
            let discovery = cluster.discover().await?;
            let wanted = ReleaseRef::new(&release, &State::default(), None, None);
            let has_charts = discovery.preferred(CHART.group, CHART.kind).is_some();
            ensure!(
                !has_charts || wanted.find(cluster, &discovery).await?.is_none(),
                "the release is not taken over, as chart-operator may still be working on it: {error}"
            );
            return Ok(false);
        }
        chart => chart?,
    };
    let is_rival = |it: &Object| {
        it.text(&["spec", "namespace"]) == release.namespace
            && it.annotation(CHART_PAUSED) != Some("true")
    };
    if !chart.as_ref().is_some_and(is_rival) {
        return Ok(false);
    }
    let pause = json!({"metadata": {"annotations": {CHART_PAUSED: "true"}}});
    cluster.merge_patch(&scope, name, &pause).await?;
    Ok(true)
}

//! Which of Argo CD's objects become the app's, and so may be pruned.

use std::collections::{BTreeSet, HashSet};

use belay_cluster::records::{APP_LABEL, Predecessor};
use belay_directives::{ARGO_TRACKING, argo_title, argo_tracker};
use belay_engine::Baseline;
use belay_manifest::{Object, ObjectId};
use futures::{StreamExt, TryStreamExt, stream};

use super::Argo;
use super::application::GROUP;
use crate::search::{CONCURRENCY, inherited};
use crate::{Found, Result, Search};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn listed(application: &Object) -> Vec<ObjectId> {
    let entries = application.items(&["status", "resources"]).iter();
    let id = |entry: &serde_json::Value| {
        let [group, kind, namespace, name] = ["group", "kind", "namespace", "name"]
            .map(|key| entry[key].as_str().unwrap_or_default());
        ObjectId::new(group, kind, namespace, name)
    };
    entries.map(id).collect()
}

/// What Argo CD would not prune, and what would take apps along: its installation, CRDs and
/// Applications. The app adopts any of these that it still renders.
fn is_left_alone(live: &Object) -> bool {
    let is_hook = live.annotation("argocd.argoproj.io/hook").is_some()
        || live
            .annotation("helm.sh/hook")
            .is_some_and(|it| it != "crd-install");
    let comparison = live.annotation("argocd.argoproj.io/compare-options");
    is_hook
        || comparison.is_some_and(|it| it.contains("IgnoreExtraneous"))
        || live.is_definition()
        || (live.group() == GROUP
            && ["Application", "ApplicationSet", "AppProject", "ArgoCD"].contains(&live.kind()))
        || live.label("app.kubernetes.io/part-of") == Some("argocd")
        || (live.kind(), live.name()) == ("Namespace", "argocd")
}

/// As in Argo CD, an object counts only while it is marked, with one of `names`.
pub async fn inherit(
    search: &Search<'_>,
    baseline: &mut Baseline,
    names: &[String],
    listed: Option<&[ObjectId]>,
) -> Result<Option<Found>> {
    let all = listed.unwrap_or_default();
    let kinds = listed
        .map(|_| HashSet::from_iter(all.iter().map(|it| (it.group.as_str(), it.kind.as_str()))));
    let namespaces = BTreeSet::from_iter(all.iter().map(|it| it.namespace.as_str()));
    let mut members = search
        .find_by(
            &format!("!{APP_LABEL}"),
            baseline,
            kinds.as_ref(),
            namespaces,
        )
        .await?;
    let listed = listed.map(|_| HashSet::<_>::from_iter(all));
    members.retain(|live| {
        argo_tracker(live).is_some_and(|name| names.iter().any(|it| it == name))
            && listed.as_ref().is_none_or(|it| it.contains(&live.id()))
            && !is_left_alone(live)
    });
    let Some(name) = members.first().and_then(argo_tracker) else {
        return Ok(None);
    };
    baseline.head.state.predecessor = Some(Predecessor {
        uids: members.iter().map(|it| it.uid().into()).collect(),
        ..crate::labelled(ARGO_TRACKING, name)
    });
    let entries = &mut baseline.inventory.entries;
    let known = HashSet::<_>::from_iter(entries.iter().map(|it| it.id.clone()));
    entries.extend(
        members
            .iter()
            .filter(|it| !known.contains(&it.id()))
            .map(inherited),
    );

    let manifests = Vec::from_iter(members.iter().map(|it| manifest_of(it, search)));
    let manifests: Vec<_> = stream::iter(manifests)
        .buffered(CONCURRENCY)
        .try_collect()
        .await?;
    let objects = Vec::from_iter(manifests.into_iter().flatten());
    baseline.earlier_manifests = objects.as_slice().into();
    Ok(Some(Found {
        tool: &Argo,
        title: argo_title(Some(name)),
        objects,
        values: None,
        record: Object(Default::default()),
    }))
}

/// What Argo CD last applied. A server-side apply keeps no copy, and then the object itself is nearest.
async fn manifest_of(metadata: &Object, search: &Search<'_>) -> Result<Option<Object>> {
    let (id, copy) = (metadata.id(), metadata.annotation(LAST_APPLIED));
    let copy = copy
        .and_then(|it| serde_json::from_str(it).ok())
        .map(Object);
    match (
        copy.filter(|it| it.id() == id),
        search.discovery.scope_of(&id),
    ) {
        (None, Some(scope)) => Ok(search.store.cluster.get(&scope, &id.name).await?),
        (copy, _) => Ok(copy),
    }
}

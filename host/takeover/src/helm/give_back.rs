//! Records an app as a release that Helm can upgrade, roll back and uninstall.

use belay_cluster::Discovery;
use belay_cluster::records::{Revision, RevisionInfo, Store, Values};
use belay_directives::{annotations, is_for_belay};
use belay_engine::{Baseline, NewOwner};
use belay_manifest::{Document, Object, to_yaml};
use serde_json::{Value, json};

use super::records::{self, HIDDEN, SEEN};
use super::{MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE, ReleaseRef, TEMPLATER};
use crate::Error;

/// The field manager of a binary that is called `helm`.
const MANAGER: &str = "helm";
const HOOK: &str = "helm.sh/hook";

/// Brings Helm's records up to date, and says how the objects are to be marked. Running it again
/// adds nothing. `revisions` are the last good one and, if that is not it, the newest.
pub async fn give_back(
    store: &Store,
    discovery: &Discovery,
    baseline: &Baseline,
    revisions: &[(RevisionInfo, Revision)],
) -> Result<NewOwner, Error> {
    let cluster = &store.cluster;
    let mut wanted = ReleaseRef::new(&store.app, &baseline.head.state, None, None);
    let refusal = |problem: &str| Err(Error::GiveBack(problem.into()));
    if !records::is_release_name(&wanted.name) {
        return refusal("a release's name has at most 53 characters; set one with --release-name");
    }
    let current = wanted.find(cluster, discovery).await?;
    if (current.as_ref()).is_some_and(|it| it.objection_to_deleting(baseline).is_none()) {
        return refusal("Helm has another release of that name");
    }
    if !baseline.predecessor().is_some_and(super::is_release) {
        wanted.storage.clone_from(&wanted.namespace);
    }
    let list = |owner| records::list(cluster, &wanted.storage, &wanted.name, owner);
    let (seen, hidden) = futures::try_join!(list(SEEN), list(HIDDEN))?;
    let all: Vec<_> = seen.iter().chain(&hidden).collect();
    let deployed = all.iter().filter(|it| it.status() == "deployed");

    let earlier = baseline.vault.renders.earlier_revisions;
    let is_up_to_date = current.is_some_and(|it| it.revision > earlier);
    let is_known =
        |info: &RevisionInfo| is_up_to_date || (info.imported && deployed.clone().count() > 0);
    let mut version = all.iter().map(|it| it.revision()).max().unwrap_or_default();
    let mut new = Vec::new();
    for (info, revision) in revisions.iter().filter(|(info, _)| !is_known(info)) {
        match revision.values.iter().find(|it| it.templater == TEMPLATER) {
            Some(values) => {
                // Charts make names of the revision, so Helm counts on from the app's.
                let number = u32::try_from(info.number).unwrap_or(0);
                let counted = number.saturating_add(earlier);
                version = counted.max(version.saturating_add(1));
                new.push(content(&wanted, version, info, revision, values));
            }
            None if info.outcome.is_good() || (all.is_empty() && new.is_empty()) => {
                return refusal(
                    "its revision records no chart and no values; deploy the chart once with -f and its values",
                );
            }
            None => {}
        }
    }
    for record in &hidden {
        record.reveal(cluster).await?;
    }
    for content in &new {
        records::create(cluster, &wanted.storage, all.first().copied(), content).await?;
    }
    if new.iter().any(|it| it["info"]["status"] == "deployed") {
        for record in deployed {
            record.supersede(cluster).await?;
        }
    }
    let documents = revisions.iter().flat_map(|(_, it)| &it.documents);
    let definitions = documents.filter(|it| is_bundled_definition(it));
    Ok(NewOwner {
        manager: MANAGER,
        marks: json!({
            "labels": {MANAGED_BY: "Helm"},
            "annotations": {RELEASE_NAME: wanted.name, RELEASE_NAMESPACE: wanted.namespace},
        }),
        passed_over: definitions.map(|it| it.object.id()).collect(),
    })
}

fn is_bundled_definition(document: &Document) -> bool {
    document.object.is_definition()
        && !is_template(document)
        && document.origin.file.contains("crds/")
}

fn is_template(document: &Document) -> bool {
    document.origin.file.contains("templates/")
}

/// Helm's next upgrade deletes what the manifest has and the templates do not give.
fn is_in_manifest(document: &Document) -> bool {
    let object = &document.object;
    let outlives =
        object.is_definition() || annotations::get(object, "delete-strategy") == Some("orphan");
    let is_spared_by_helm = object.annotation("helm.sh/resource-policy").is_some();
    let may_be_listed = !outlives
        || is_spared_by_helm
        || (is_template(document) && !annotations::has(object, "delete-strategy"));
    may_be_listed && !is_for_belay(object) && object.annotation(HOOK).is_none()
}

fn content(
    wanted: &ReleaseRef,
    version: u32,
    info: &RevisionInfo,
    revision: &Revision,
    values: &Values,
) -> Value {
    let documents = || revision.documents.iter();
    let manifest = documents().filter(|it| is_in_manifest(it));
    let manifest =
        manifest.map(|it| format!("---\n# Source: {}\n{}", source(it), to_yaml(&it.object.0)));
    let mut metadata = json!(revision.lineage.chart.clone().unwrap_or_default());
    metadata["apiVersion"] = "v2".into();
    json!({
        "name": wanted.name,
        "namespace": wanted.namespace,
        "version": version,
        "info": {
            "first_deployed": info.when,
            "last_deployed": info.when,
            "status": if info.outcome.is_good() { "deployed" } else { "failed" },
            "description": format!("Belay's revision {}", info.number),
            "notes": revision.notes.join("\n"),
        },
        // `--reuse-values` takes these in place of the next chart's defaults.
        "chart": {"metadata": metadata, "values": values.with_defaults.as_ref().or(values.merged.as_ref())},
        "config": values.merged,
        "manifest": String::from_iter(manifest),
        "hooks": Vec::from_iter(documents().filter_map(hook)),
        "apply_method": "ssa",
    })
}

fn source(document: &Document) -> String {
    belay_manifest::printable(&document.origin.file).into_owned()
}

fn hook(document: &Document) -> Option<Value> {
    let object: &Object = &document.object;
    let words = |key: &str| {
        let words = object.annotation(key)?.split(',');
        Some(Vec::from_iter(words.map(|word| word.trim().to_lowercase())))
    };
    let weight = object.annotation("helm.sh/hook-weight");
    Some(json!({
        "events": words(HOOK)?,
        "name": object.name(),
        "kind": object.kind(),
        "path": source(document),
        "manifest": to_yaml(&object.0),
        "weight": weight.and_then(|it| it.parse::<i32>().ok()).unwrap_or_default(),
        "delete_policies": words("helm.sh/hook-delete-policy"),
    }))
}

#[cfg(test)]
mod tests {
    use belay_manifest::Origin;

    use super::*;

    #[test]
    fn the_manifest_lists_nothing_that_an_upgrade_would_wrongly_delete() {
        let definition = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        let (map, orphan) = (
            ("v1", "ConfigMap"),
            json!({"belay.dev/delete-strategy": "orphan"}),
        );
        let kept =
            json!({"belay.dev/delete-strategy": "orphan", "helm.sh/resource-policy": "keep"});
        let cases = [
            (
                "an ordinary object",
                map,
                "db/templates/a.yaml",
                json!({}),
                true,
            ),
            (
                "after a post-renderer",
                map,
                "kustomization.yaml",
                json!({}),
                true,
            ),
            (
                "a hook",
                map,
                "db/templates/a.yaml",
                json!({HOOK: "pre-install"}),
                false,
            ),
            (
                "kept in Helm's words",
                map,
                "db/templates/a.yaml",
                kept,
                true,
            ),
            (
                "kept in Belay's alone",
                map,
                "db/templates/a.yaml",
                orphan.clone(),
                false,
            ),
            (
                "a CRD of crds/",
                definition,
                "db/crds/a.yaml",
                orphan,
                false,
            ),
            (
                "a CRD of templates/",
                definition,
                "db/templates/crds/a.yaml",
                json!({}),
                true,
            ),
            (
                "a CRD of unknown origin",
                definition,
                "kustomization.yaml",
                json!({}),
                false,
            ),
        ];
        for (name, (api_version, kind), file, annotations, want) in cases {
            let document = Document {
                origin: Origin::new(file, 1),
                object: Object(
                    json!({"apiVersion": api_version, "kind": kind, "metadata": {"annotations": annotations}}),
                ),
            };
            assert_eq!(is_in_manifest(&document), want, "{name}");
        }
    }
}

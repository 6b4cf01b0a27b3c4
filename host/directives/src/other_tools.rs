//! The marks that Helm, Flux and Argo CD put on objects, or heed on them.

use belay_cluster::MANAGER;
use belay_manifest::{FieldSet, Object};
use serde_json::Value;

use crate::helm::{RELEASE_NAME, RELEASE_NAMESPACE};

pub const HELM_POLICY: &str = "helm.sh/resource-policy";
pub const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub const ARGO_TRACKING: &str = "argocd.argoproj.io/tracking-id";
const ARGO_INSTANCE: &str = "argocd.argoproj.io/instance";
const ARGO_MANAGERS: [&str; 2] = ["argocd-controller", "argocd-application-controller"];
/// The kind of each of Flux's owners, and the labels that give its namespace and name.
pub const FLUX_OWNERS: [(&str, [&str; 2]); 2] = [
    (
        "Kustomization",
        [
            "kustomize.toolkit.fluxcd.io/namespace",
            "kustomize.toolkit.fluxcd.io/name",
        ],
    ),
    (
        "HelmRelease",
        [
            "helm.toolkit.fluxcd.io/namespace",
            "helm.toolkit.fluxcd.io/name",
        ],
    ),
];
/// Each key, as a label or an annotation, with the entries of its list that forbid deleting.
pub const KEEP_MARKS: [(&str, &[&str]); 5] = [
    (HELM_POLICY, &["keep"]),
    (
        ARGO_OPTIONS,
        &[
            "Prune=false",
            "Prune=confirm",
            "Delete=false",
            "Delete=confirm",
        ],
    ),
    ("kustomize.toolkit.fluxcd.io/prune", &["disabled"]),
    ("kustomize.toolkit.fluxcd.io/reconcile", &["disabled"]),
    ("kustomize.toolkit.fluxcd.io/ssa", &["ignore"]),
];

/// Whether one of these tools would leave `object` in the cluster.
pub fn is_kept(object: &Object) -> bool {
    (KEEP_MARKS.iter()).any(|(key, words)| has_mark(object, key, words))
}

/// Removes the labels and annotations in which these tools name an object's owner.
pub fn unmark(object: &mut Object) {
    let of_flux = FLUX_OWNERS.iter().flat_map(|it| it.1);
    let keys =
        Vec::from_iter(of_flux.chain([ARGO_TRACKING, ARGO_INSTANCE, "app.kubernetes.io/instance"]));
    for section in ["labels", "annotations"] {
        let mut rest = object.remove(&["metadata", section]).unwrap_or_default();
        if let Some(entries) = rest.as_object_mut() {
            entries.retain(|key, _| !keys.contains(&key.as_str()));
            if !entries.is_empty() {
                object.set(&["metadata", section], rest);
            }
        }
    }
}

pub fn has_mark(object: &Object, key: &str, words: &[&str]) -> bool {
    let values = object.annotation(key).into_iter().chain(object.label(key));
    let mut entries = values.flat_map(|value| value.split(',')).map(str::trim);
    entries.any(|entry| words.iter().any(|word| entry.eq_ignore_ascii_case(word)))
}

/// A mark that came with a manifest of Belay's, as with an exported object, is no one's claim.
fn mark<'a>(live: &'a Object, section: &str, key: &str) -> Option<&'a str> {
    let path = ["metadata", section, key];
    let is_ours = || FieldSet::owned_by(live, |manager| manager == MANAGER).contains(&path);
    live.at(&path).as_str().filter(|_| !is_ours())
}

/// The release of Helm's that `live` is a part or a record of. The app's `own` has
/// become the app, or has left the object to its successor.
pub fn other_release(live: &Object, own: &(String, String)) -> Option<String> {
    let is_record =
        live.label("owner") == Some("helm") && live.name().starts_with("sh.helm.release.v1.");
    let (namespace, name) = match is_record {
        true => (live.namespace(), live.label("name")?),
        false => mark(live, "annotations", RELEASE_NAMESPACE)
            .zip(mark(live, "annotations", RELEASE_NAME))
            .filter(|release| *release != (&own.0, &own.1))?,
    };
    Some(format!("Helm's release `{name}` of namespace {namespace}"))
}

/// The resource of Flux or Argo CD that keeps applying `live`.
pub fn reconciler(live: &Object) -> Option<String> {
    let flux = FLUX_OWNERS.iter().find_map(|(kind, keys)| {
        let [namespace, name] = keys.map(|key| mark(live, "labels", key));
        Some(flux_title(kind, namespace?, name?))
    });
    flux.or_else(|| argo_application(live))
}

pub fn flux_title(kind: &str, namespace: &str, name: &str) -> String {
    format!("Flux's {kind} `{name}` of namespace {namespace}")
}

/// Of the Application with this mark, or else of Argo CD as a whole.
pub fn argo_title(application: Option<&str>) -> String {
    application.map_or("Argo CD".into(), |name| {
        format!("Argo CD's Application `{name}`")
    })
}

fn argo_application(live: &Object) -> Option<String> {
    let name = argo_tracker(live);
    // It marks no CRD.
    (name.is_some() || (live.is_definition() && is_written_by_argo(live))).then(|| argo_title(name))
}

fn is_written_by_argo(live: &Object) -> bool {
    !FieldSet::owned_by(live, |manager| ARGO_MANAGERS.contains(&manager)).is_empty()
}

/// The Application that has marked `live`: `NAME`, or `NAMESPACE_NAME`.
pub fn argo_tracker(live: &Object) -> Option<&str> {
    (mark(live, "annotations", ARGO_TRACKING).and_then(|id| tracked_by(id, live)))
        .or_else(|| mark(live, "labels", ARGO_INSTANCE))
        // Charts set this label too.
        .or_else(|| {
            mark(live, "labels", "app.kubernetes.io/instance").filter(|_| is_written_by_argo(live))
        })
}

/// The Application of `APP:GROUP/KIND:NAMESPACE/NAME`, unless that was copied from another object.
fn tracked_by<'a>(id: &'a str, live: &Object) -> Option<&'a str> {
    let (application, rest) = id.split_once(':')?;
    let (kind, place) = rest.split_once(':')?;
    let (namespace, name) = place.split_once('/')?;
    let is_itself = kind.split_once('/')? == live.group_kind()
        && name == live.name()
        && ["", namespace].contains(&live.namespace());
    is_itself.then_some(application)
}

/// The marks by which these tools would still prune an object that has been taken from them.
pub fn claims_on(live: &Object) -> FieldSet {
    let labels = FLUX_OWNERS
        .iter()
        .flat_map(|it| it.1)
        .chain([ARGO_INSTANCE]);
    let annotations =
        [ARGO_TRACKING, RELEASE_NAME, RELEASE_NAMESPACE].map(|key| ("annotations", key));
    let mut fields = FieldSet::default();
    for (section, key) in labels.map(|key| ("labels", key)).chain(annotations) {
        if mark(live, section, key).is_some() {
            let path = ["metadata", section, key];
            fields.add(FieldSet::covering(&path, &Value::Null));
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn live(section: &str, marks: &[(&str, &str)], manager: &str) -> Object {
        let fields = FieldSet::covering(&["metadata", section], &Value::from_iter(marks.to_vec()));
        let metadata = json!({
            "name": "a",
            "namespace": "ns",
            section: Value::from_iter(marks.to_vec()),
            "managedFields": [{"manager": manager, "fieldsV1": fields}],
        });
        Object(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}))
    }

    #[test]
    fn a_keep_mark_counts_in_any_tools_words() {
        let cases = [
            ("annotations", HELM_POLICY, " Keep ", true),
            ("annotations", HELM_POLICY, "delete", false),
            (
                "annotations",
                ARGO_OPTIONS,
                "Validate=false, Prune=false",
                true,
            ),
            ("annotations", ARGO_OPTIONS, "Delete=confirm", true),
            ("annotations", ARGO_OPTIONS, "PruneLast=false", false),
            (
                "labels",
                "kustomize.toolkit.fluxcd.io/prune",
                "disabled",
                true,
            ),
            (
                "annotations",
                "kustomize.toolkit.fluxcd.io/prune",
                "enabled",
                false,
            ),
        ];
        for (section, key, value, want) in cases {
            assert_eq!(
                is_kept(&live(section, &[(key, value)], "")),
                want,
                "{value}"
            );
        }
    }

    #[test]
    fn an_owner_needs_proof() {
        let instance = [("app.kubernetes.io/instance", "web")];
        let release = |name| [(RELEASE_NAMESPACE, "ns"), (RELEASE_NAME, name)];
        let flux = FLUX_OWNERS[1].1.map(|key| (key, "web"));
        let tracked = |id| [(ARGO_TRACKING, id)];
        let cases: [(_, _, &[_], _, _); 8] = [
            (
                "another release",
                "annotations",
                &release("db"),
                "helm",
                "`db`",
            ),
            (
                "the app's own release",
                "annotations",
                &release("shop"),
                "helm",
                "",
            ),
            (
                "an exported manifest",
                "annotations",
                &release("db"),
                MANAGER,
                "",
            ),
            (
                "a HelmRelease",
                "labels",
                &flux,
                "helm-controller",
                "HelmRelease `web`",
            ),
            (
                "tracked",
                "annotations",
                &tracked("web:/Secret:ns/a"),
                "",
                "`web`",
            ),
            (
                "a copied mark",
                "annotations",
                &tracked("web:/Secret:ns/b"),
                "",
                "",
            ),
            ("a chart's label", "labels", &instance, "kubectl", ""),
            (
                "Argo CD's label",
                "labels",
                &instance,
                "argocd-controller",
                "`web`",
            ),
        ];
        let app = ("ns".into(), "shop".into());
        for (name, section, marks, manager, want) in cases {
            let live = live(section, marks, manager);
            let got = reconciler(&live).or(other_release(&live, &app));
            assert_eq!(got.is_some(), !want.is_empty(), "{name}");
            assert!(got.unwrap_or_default().contains(want), "{name}");
        }
    }
}

//! What Flux and Argo CD delete when one of their own resources is deleted.

use belay_engine::{Installed, Uninstall};
use belay_manifest::{Object, ObjectId};
use serde_json::Value;

use crate::other_tools::{ARGO_OPTIONS, FLUX_OWNERS, HELM_POLICY, KEEP_MARKS, has_mark};

/// It may end in `/background` or `/foreground`.
const ARGO_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
const ELSEWHERE: &str = "it deploys to another cluster";

pub fn uninstall(live: &Object) -> Option<Uninstall> {
    let is_suspended = *live.at(&["spec", "suspend"]) == true;
    let in_this_cluster = |installed| match live.at(&["spec", "kubeConfig"]) {
        Value::Null => installed,
        _ => Installed::Unknown(ELSEWHERE),
    };
    let (installed, spares): (_, fn(&Object) -> bool) = match live.group_kind() {
        ("kustomize.toolkit.fluxcd.io", "Kustomization") if !is_suspended && prunes(live) => {
            let unread = Installed::Unknown("its inventory cannot be read");
            let installed = flux_inventory(live).map_or(unread, Installed::Listed);
            (in_this_cluster(installed), flux_spares)
        }
        ("helm.toolkit.fluxcd.io", "HelmRelease") if !is_suspended => {
            let [namespace, name] = FLUX_OWNERS[1].1;
            let selector = format!("{namespace}={},{name}={}", live.namespace(), live.name());
            (in_this_cluster(Installed::Labelled(selector)), helm_spares)
        }
        ("argoproj.io", "Application")
            if live.finalizers().any(|it| it.starts_with(ARGO_FINALIZER)) =>
        {
            (of_application(live), argo_spares)
        }
        // It owns its Applications, whose finalizers say the rest.
        ("argoproj.io", "ApplicationSet") => (resources(live), |_| false),
        _ => return None,
    };
    Some(Uninstall { installed, spares })
}

fn prunes(kustomization: &Object) -> bool {
    match kustomization.text(&["spec", "deletionPolicy"]) {
        "" | "MirrorPrune" => *kustomization.at(&["spec", "prune"]) == true,
        policy => policy != "Orphan",
    }
}

/// Each entry is `NAMESPACE_NAME_GROUP_KIND`, with `__` for a colon in the name.
pub fn flux_inventory(kustomization: &Object) -> Option<Vec<ObjectId>> {
    let entries = kustomization.items(&["status", "inventory", "entries"]);
    let ids = entries.iter().map(|entry| {
        let (namespace, rest) = entry["id"].as_str()?.split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        Some(ObjectId::new(
            group,
            kind,
            namespace,
            &name.replace("__", ":"),
        ))
    });
    ids.collect()
}

fn of_application(application: &Object) -> Installed {
    let destination = |key| application.text(&["spec", "destination", key]);
    let is_here = destination("name") == "in-cluster"
        || destination("server").trim_end_matches('/') == "https://kubernetes.default.svc";
    match is_here {
        true => resources(application),
        false => Installed::Unknown(ELSEWHERE),
    }
}

/// Argo CD deletes by its marks, so a list that it has failed to make proves nothing.
fn resources(live: &Object) -> Installed {
    let listed = live.items(&["status", "resources"]);
    if listed.is_empty() {
        return Installed::Unknown("its status lists no resources");
    }
    let id = |entry: &Value| {
        let text = |key: &str| entry[key].as_str().unwrap_or_default();
        ObjectId::new(text("group"), text("kind"), text("namespace"), text("name"))
    };
    Installed::Listed(listed.iter().map(id).collect())
}

fn helm_spares(object: &Object) -> bool {
    object.annotation(HELM_POLICY) == Some("keep")
}

fn argo_spares(object: &Object) -> bool {
    let options = object.annotation(ARGO_OPTIONS).unwrap_or_default();
    helm_spares(object) || options.split(',').any(|it| it.trim() == "Delete=false")
}

fn flux_spares(object: &Object) -> bool {
    let mut marks = KEEP_MARKS.iter().filter(|it| it.0.contains("fluxcd.io/"));
    marks.any(|(key, words)| has_mark(object, key, words))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_its_controller_would_uninstall_counts() {
        let kustomization = ("kustomize.toolkit.fluxcd.io/v1", "Kustomization");
        let release = ("helm.toolkit.fluxcd.io/v2", "HelmRelease");
        let application = ("argoproj.io/v1alpha1", "Application");
        let here = json!({"destination": {"name": "in-cluster"}});
        let cascading = format!("{ARGO_FINALIZER}/background");
        #[rustfmt::skip]
        let cases = [
            (kustomization, json!({"prune": true}), "", "a:b"),
            (kustomization, json!({"prune": false}), "", "nothing"),
            (kustomization, json!({"prune": false, "deletionPolicy": "Delete"}), "", "a:b"),
            (kustomization, json!({"prune": true, "deletionPolicy": "Orphan"}), "", "nothing"),
            (kustomization, json!({"prune": true, "suspend": true}), "", "nothing"),
            (release, json!({}), "", "helm.toolkit.fluxcd.io/name=db"),
            (release, json!({"suspend": true}), "", "nothing"),
            (release, json!({"kubeConfig": {}}), "", ELSEWHERE),
            (application, here.clone(), "", "nothing"),
            (application, here, &cascading, "data"),
            (application, json!({"destination": {"name": "edge"}}), ARGO_FINALIZER, ELSEWHERE),
        ];
        for ((version, kind), spec, finalizer, want) in cases {
            let live = Object(json!({
                "apiVersion": version,
                "kind": kind,
                "metadata": {"name": "db", "namespace": "ns", "finalizers": [finalizer]},
                "spec": spec,
                "status": {
                    "inventory": {"entries": [{"id": "_a__b_rbac.authorization.k8s.io_ClusterRole"}]},
                    "resources": [{"kind": "PersistentVolumeClaim", "namespace": "ns", "name": "data"}],
                },
            }));
            let got = match uninstall(&live).map(|it| it.installed) {
                None => "nothing".into(),
                Some(Installed::Listed(ids)) => ids[0].name.clone(),
                Some(Installed::Labelled(selector)) => selector,
                Some(Installed::Unknown(cause)) => cause.into(),
            };
            assert!(got.ends_with(want), "{kind} {spec}: {got}");
        }
    }
}

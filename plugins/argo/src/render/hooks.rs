//! Says in Belay's annotations what Argo CD makes of its own hooks and of Helm's.

use belay_sdk::log;
use belay_sdk::template::Host;
use serde_json::Value;

use super::finish::Manifest;
use super::sync::wave;
use crate::Result;
use crate::data::{group_kind, items, lookup, name, namespace, or, text};

const HOOK: &str = "argocd.argoproj.io/hook";
const HELM_HOOK: &str = "helm.sh/hook";
const RETRY: &str = "argo.belay.dev/retry";
const BEFORE: &str = "before-install,before-upgrade,before-rollback";
const AFTER: &str = "after-install,after-upgrade,after-rollback";
const CLEANUPS: [(&str, &str, &str); 3] = [
    ("BeforeHookCreation", "before-hook-creation", "before-run"),
    ("HookSucceeded", "hook-succeeded", "succeeded"),
    ("HookFailed", "hook-failed", "failed"),
];
/// Hooks run one at a time, so in a wave these come before what may need them.
const FIRST_KINDS: &str = "Namespace NetworkPolicy ResourceQuota LimitRange ServiceAccount Secret \
    ConfigMap StorageClass PersistentVolume PersistentVolumeClaim CustomResourceDefinition \
    ClusterRole ClusterRoleBinding Role RoleBinding Service";

/// The entries of an annotation that is a list.
pub fn words<'a>(object: &'a Value, key: &str) -> Vec<&'a str> {
    let list = object["metadata"]["annotations"][key]
        .as_str()
        .unwrap_or_default();
    list.split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .collect()
}

pub fn is_test(object: &Value) -> bool {
    words(object, HELM_HOOK)
        .iter()
        .any(|it| it.starts_with("test"))
}

/// Whether it runs to its end among the other objects, in each sync.
pub fn runs_in_sync(it: &Manifest) -> bool {
    it.rank.is_none() && runs(&it.object) && words(&it.object, HOOK).contains(&"Sync")
}

/// Marks a `Sync` hook with the UID of its last failed run, so that it is replaced once for each.
pub fn retry(host: &mut dyn Host, it: &mut Manifest, default_namespace: &str) -> Result<()> {
    let object = &it.object;
    if !runs_in_sync(it) || name(object).is_empty() {
        return Ok(());
    }
    let kind = (text(object, "/apiVersion"), group_kind(object).1);
    let home = or(namespace(object), default_namespace);
    for live in lookup(host, kind, home, name(object))? {
        let mut conditions = items(&live["status"]["conditions"]).iter();
        let has_failed = matches!(text(&live, "/status/phase"), "Failed" | "Error")
            || conditions.any(|it| it["type"] == "Failed" && it["status"] == "True");
        let mark = match has_failed {
            true => &live["metadata"]["uid"],
            false => &live["metadata"]["annotations"][RETRY],
        };
        if let Some(mark) = mark.as_str() {
            it.annotate(RETRY, mark);
        }
    }
    Ok(())
}

fn runs(object: &Value) -> bool {
    matches!(group_kind(object).1, "Job" | "Pod" | "Workflow")
}

fn unsupported(object: &Value, phase: &str) -> String {
    let name = or(name(object), text(object, "/metadata/generateName"));
    format!(
        "the hook `{phase}` of {} `{name}` is not supported",
        group_kind(object).1
    )
}

/// For a preview, which shows the object all the same.
pub fn warn(it: &Manifest) {
    if words(&it.object, HOOK).contains(&"SyncFail") {
        log::warn(&format!(
            "{}, so a deploy is refused",
            unsupported(&it.object, "SyncFail")
        ));
    }
}

pub fn translate(it: &mut Manifest) -> Result<()> {
    let (own, helms) = (words(&it.object, HOOK), words(&it.object, HELM_HOOK));
    if own.is_empty() && (helms.is_empty() || helms == ["crd-install"]) {
        return Ok(());
    }
    let mut moments = Vec::new();
    for phase in if own.is_empty() { &helms } else { &own } {
        moments.push(match *phase {
            "PreSync" | "pre-install" | "pre-upgrade" => BEFORE,
            "PostSync" | "post-install" | "post-upgrade" => AFTER,
            "PreDelete" | "pre-delete" => "before-delete",
            "PostDelete" | "post-delete" => "after-delete",
            "Sync" | "Skip" => continue,
            // Tests and hooks for a rollback.
            _ if own.is_empty() => continue,
            other => return Err(unsupported(&it.object, other)),
        });
    }
    moments.sort_unstable();
    moments.dedup();
    it.is_dropped = moments.is_empty() && !own.contains(&"Sync");
    if !moments.is_empty() {
        let mut policies = words(&it.object, "argocd.argoproj.io/hook-delete-policy");
        policies.extend(words(&it.object, "helm.sh/hook-delete-policy"));
        let cleanups = CLEANUPS
            .iter()
            .filter(|it| policies.contains(&it.0) || policies.contains(&it.1));
        let cleanups = Vec::from_iter(cleanups.map(|it| it.2)).join(",");
        let mut kinds = FIRST_KINDS.split(' ');
        let rank = kinds.position(|kind| kind == group_kind(&it.object).1);
        it.rank = rank.or(Some(usize::MAX - usize::from(!runs(&it.object))));
        it.annotate("belay.dev/hook", &moments.join(","));
        it.annotate("belay.dev/hook-weight", &wave(&it.object).to_string());
        it.annotate("belay.dev/hook-cleanup", or(&cleanups, CLEANUPS[0].2));
    }
    // With this, Belay would start a post hook before the app is up.
    if let Some(annotations) = it.object["metadata"]["annotations"].as_object_mut() {
        annotations.remove(HELM_HOOK);
    }
    it.is_changed = true;
    Ok(())
}

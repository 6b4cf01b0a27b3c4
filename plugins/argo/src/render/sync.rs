//! Says in Belay's annotations what waves and sync options say.

use std::collections::BTreeSet;

use data_encoding::HEXLOWER;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::finish::Manifest;
use super::hooks::{runs_in_sync, words};
use super::scope::DEFINITION;
use crate::application::SyncOptions;
use crate::data::group_kind;

pub const DELETE_STRATEGY: &str = "belay.dev/delete-strategy";
const UPDATE_STRATEGY: &str = "belay.dev/update-strategy";

/// As in Argo CD, what is no number counts as 0.
pub fn wave(object: &Value) -> i64 {
    let annotations = &object["metadata"]["annotations"];
    let keys = ["argocd.argoproj.io/sync-wave", "helm.sh/hook-weight"];
    let mut given = keys
        .iter()
        .filter_map(|it| annotations[it].as_str()?.trim().parse().ok());
    given.next().unwrap_or(0)
}

/// `options` are the Application's.
pub fn translate(manifests: &mut [&mut Manifest], options: &SyncOptions) {
    let is_ordered = |it: &Manifest| {
        ["belay.dev/hook", "belay.dev/phase"]
            .iter()
            .all(|key| it.annotation(key).is_none())
    };
    let waves = BTreeSet::from_iter(
        manifests
            .iter()
            .filter(|it| is_ordered(it))
            .map(|it| wave(&it.object)),
    );
    let digest = manifests
        .iter()
        .any(|it| runs_in_sync(it))
        .then(|| digest(manifests));
    for it in manifests {
        if waves.len() > 1 && is_ordered(it) {
            let own = wave(&it.object);
            it.annotate("belay.dev/change-group.wave", &format!("wave{own}"));
            if let Some(earlier) = waves.range(..own).next_back() {
                it.annotate(
                    "belay.dev/change-rule.wave",
                    &format!("upsert after upserting wave{earlier}"),
                );
                it.annotate(
                    "belay.dev/change-rule.prune",
                    &format!("delete before deleting wave{earlier}"),
                );
            }
        }
        if let Some(digest) = digest.as_ref().filter(|_| runs_in_sync(it)) {
            it.annotate("argo.belay.dev/sync", digest);
            it.annotate(UPDATE_STRATEGY, "always-replace");
        }
        let own = words(&it.object, "argocd.argoproj.io/sync-options")
            .into_iter()
            .map(Into::into);
        let options = SyncOptions(own.chain(options.0.iter().cloned()).collect());
        if options.is_on("Force") {
            it.annotate(UPDATE_STRATEGY, "fallback-on-replace");
        }
        // Argo CD never prunes a CRD, and its own installation may still run others' apps.
        let is_argos = it.object["metadata"]["labels"]["app.kubernetes.io/part-of"] == "argocd";
        let is_kept = is_argos || group_kind(&it.object) == DEFINITION || options.forbids("Delete");
        if is_kept && it.rank.is_none() {
            it.annotate(DELETE_STRATEGY, "orphan");
        }
        if it.annotation("argocd.argoproj.io/ignore-healthcheck") == Some("true") {
            it.annotate("belay.dev/disable-wait", "");
        }
    }
}

/// Changes with any manifest, so that a `Sync` hook runs when other hooks do. A digest of a
/// Secret would help to guess it.
fn digest(manifests: &[&mut Manifest]) -> String {
    let mut hasher = Sha256::new();
    for it in manifests
        .iter()
        .filter(|it| group_kind(&it.object) != ("", "Secret"))
    {
        hasher.update(it.object.to_string());
    }
    HEXLOWER.encode(&hasher.finalize()[..8])
}

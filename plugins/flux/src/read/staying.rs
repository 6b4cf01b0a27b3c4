//! When Flux would leave an app's objects in place, though its resource has left the repository.

use super::tree::Node;
use crate::steps::has_mark;

pub fn reason(node: &Node, parent: Option<&Node>, is_suspended: bool) -> Option<&'static str> {
    let (object, spec) = (&node.resource.object, node.resource.spec());
    let is_kustomization = node.resource.kind() == "Kustomization";
    let is_ignored = has_mark(object, "reconcile", "disabled") || has_mark(object, "ssa", "Ignore");
    Some(match spec["deletionPolicy"].as_str() {
        _ if has_mark(object, "prune", "disabled") => "it is marked `prune: disabled`",
        _ if is_ignored => "it is marked for its Kustomization to ignore",
        _ if parent.is_some_and(|it| it.resource.spec()["prune"] != true) => {
            "the Kustomization above it has `prune: false`"
        }
        Some("Orphan") => "it has `deletionPolicy: Orphan`",
        None | Some("MirrorPrune") if is_kustomization && spec["prune"] != true => {
            "it has `prune: false`"
        }
        _ if is_suspended => "it is suspended",
        _ => return None,
    })
}

//! Decides what happens to the objects that an app no longer renders.
//!
//! An object is deleted only while it still belongs to the app: the inventory
//! alone is no proof, since another app may have taken it. What holds data, what that data
//! needs, and what would take others' objects along are then spared in turn.

use std::collections::HashSet;

use belay_cluster::records::{APP_LABEL, Entry, Provenance};
use belay_manifest::Object;

use super::data::Data;
use super::{Owner, Plan, PlanOptions, ownership};
use crate::{Engine, Error, Op};

const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// What to do with a recorded object that has left the input; none if it is no longer the app's.
fn decide(owner: &Owner, entry: &Entry, live: &Object, orphan: bool) -> Option<Op> {
    // A controller's child may have inherited the label, and taken the name since.
    let is_child = live
        .items(&["metadata", "ownerReferences"])
        .iter()
        .any(|reference| reference["controller"] == true);
    if !owner.has(live)
        || (is_child
            && entry.uid != live.uid()
            && !ownership::ours(live).contains(&["metadata", "labels", APP_LABEL]))
    {
        return None;
    }
    let is_system =
        live.group_kind() == ("", "Namespace") && SYSTEM_NAMESPACES.contains(&live.name());
    Some(if orphan || is_system {
        Op::Orphan
    } else {
        Op::Delete
    })
}

impl Plan {
    /// After a takeover or a repair every object counts as adopted, which would tell nothing.
    fn note_adopted(&mut self) {
        let state = &self.baseline.head.state;
        if state.predecessor.is_some() || state.repaired {
            return;
        }
        for member in self.members.iter_mut().filter(|it| it.op == Op::Delete) {
            if member.entry.as_ref().and_then(|it| it.provenance) == Some(Provenance::Adopted) {
                member.notes.push("the app has only adopted it".into());
            }
        }
    }

    /// Leaves a member in the app or, if no record will be left to keep it in, in the cluster.
    pub(super) fn spare(&mut self, index: usize, reason: &str) {
        let member = &mut self.members[index];
        member.op = if self.deletes_app {
            Op::Orphan
        } else {
            Op::Keep
        };
        member.entry.iter_mut().for_each(|entry| entry.kept = true);
        member.notes.push(format!("it is kept: {reason}"));
    }
}

impl Engine {
    pub(super) async fn plan_removals(
        &self,
        plan: &mut Plan,
        options: &PlanOptions,
    ) -> Result<(), Error> {
        plan.data = Data::new(plan, options);
        // One object can be served under two groups.
        let wanted_uids: HashSet<String> = plan
            .members
            .iter()
            .filter(|member| member.wanted.is_some())
            .filter_map(|member| Some(member.live.as_ref()?.uid().into()))
            .collect();
        let external: HashSet<_> = (plan.members.iter())
            .filter(|member| member.wanted.is_some() && member.directives.external)
            .map(|member| member.id.clone())
            .collect();
        plan.members.retain_mut(|member| {
            if member.wanted.is_some() || matches!(member.op, Op::Unknown | Op::Skip) {
                return true;
            }
            if !plan.deletes_app && plan.hooks.spares(member) {
                member.rest();
                return true;
            }
            let live = member
                .live
                .as_ref()
                .filter(|live| !wanted_uids.contains(live.uid()));
            let op = live.zip(member.entry.as_ref()).and_then(|(live, entry)| {
                let stays = member.directives.orphan
                    || external.contains(&member.id)
                    || (entry.hook && member.is_container());
                decide(&plan.owner, entry, live, stays)
            });
            let admitted = |op: Op| {
                if plan.owner.policy.admits(op, None, member.live.as_deref()) {
                    op
                } else {
                    Op::Skip
                }
            };
            op.map(admitted).map(|op| member.op = op).is_some()
        });

        // What is left alone still needs its record.
        plan.deletes_app &= plan.members.iter().all(|member| member.op != Op::Skip);
        plan.leave_to_siblings();
        self.spare_data(plan).await?;
        self.spare_containers(plan, options.allow_cascade).await?;
        self.spare_passwords(plan).await?;
        plan.note_adopted();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{object, owner};

    #[test]
    fn deletes_only_what_is_still_ours() {
        let live = |header, label: Option<&str>, uid, child: bool| {
            object(
                header,
                json!({"metadata": {"uid": uid, "labels": {APP_LABEL: label}, "ownerReferences": [{"controller": child}]}}),
            )
        };
        let config = "v1 ConfigMap ns/a";
        let cases = [
            (
                "dropped from the render",
                live(config, Some("shop.ns"), "1", false),
                false,
                Some(Op::Delete),
            ),
            (
                "marked to keep",
                live(config, Some("shop.ns"), "1", false),
                true,
                Some(Op::Orphan),
            ),
            (
                "taken by another app",
                live(config, Some("billing.ns"), "1", false),
                false,
                None,
            ),
            (
                "recreated by hand",
                live(config, None, "2", false),
                false,
                None,
            ),
            (
                "restored from a backup",
                live(config, Some("shop.ns"), "2", false),
                false,
                Some(Op::Delete),
            ),
            (
                "a controller's child of the same name",
                live(config, Some("shop.ns"), "2", true),
                false,
                None,
            ),
            (
                "a system namespace",
                live("v1 Namespace default", Some("shop.ns"), "1", false),
                false,
                Some(Op::Orphan),
            ),
        ];
        for (name, live, orphan, want) in cases {
            let entry = Entry {
                uid: "1".into(),
                ..Entry::intended(live.id(), "v1")
            };
            assert_eq!(decide(&owner(), &entry, &live, orphan), want, "{name}");
        }
    }
}

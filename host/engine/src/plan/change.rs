//! A plan as people and programs see it.

use std::collections::BTreeMap;

use belay_cluster::Resource;
use belay_manifest::{Earlier, Object, ObjectId, Origin, mask_pair};
use serde::{Deserialize, Serialize};

use super::{Fate, Member, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Create,
    /// Update an object that the app did not own.
    Adopt,
    Update,
    /// Delete, then create.
    Replace,
    /// Apply a hook, before or after the rest.
    Run,
    Delete,
    /// Leave in the cluster, no longer the app's.
    Orphan,
    /// Leave in the app, though it has left the input.
    Keep,
    /// The user may not read it.
    Unknown,
    /// Outside this run: neither written, deleted nor waited for.
    Skip,
    Unchanged,
}

impl Op {
    pub fn is_write(self) -> bool {
        matches!(
            self,
            Self::Create | Self::Adopt | Self::Update | Self::Replace | Self::Run
        )
    }

    pub fn is_removal(self) -> bool {
        matches!(self, Self::Delete | Self::Orphan)
    }

    pub fn is_change(self) -> bool {
        !matches!(self, Self::Keep | Self::Skip | Self::Unchanged)
    }

    /// Whether a plan has a line for it.
    pub fn is_listed(self) -> bool {
        !matches!(self, Self::Skip | Self::Unchanged)
    }

    pub fn done(self) -> String {
        match self {
            Self::Create | Self::Update | Self::Replace | Self::Delete => format!("{self}d"),
            Self::Adopt | Self::Orphan => format!("{self}ed"),
            Self::Keep => "kept".into(),
            Self::Skip => "left alone".into(),
            Self::Run | Self::Unknown | Self::Unchanged => self.to_string(),
        }
    }

    pub(super) fn planned(self) -> String {
        if matches!(self, Self::Unknown | Self::Skip | Self::Unchanged) {
            self.done()
        } else {
            format!("to {self}")
        }
    }
}

impl std::fmt::Display for Op {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub fn tally(ops: impl Iterator<Item = Op>, word: fn(Op) -> String) -> String {
    let mut counts: BTreeMap<Op, usize> = BTreeMap::new();
    ops.for_each(|op| *counts.entry(op).or_default() += 1);
    let parts: Vec<_> = counts
        .into_iter()
        .map(|(op, count)| format!("{count} {}", word(op)))
        .collect();
    if parts.is_empty() {
        "no objects".into()
    } else {
        parts.join(", ")
    }
}

/// Holds no Secret value.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub id: ObjectId,
    pub op: Op,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchecked: Option<String>,
    /// Set if it holds stored data, or a password of such data, that is at stake.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Fate>,
    #[serde(skip)]
    states: Option<(Option<std::sync::Arc<Object>>, Object)>,
}

impl Change {
    /// Of stored data that no step of the plan touches itself.
    pub(super) fn of_bystander(id: &ObjectId, fate: Fate, note: &str) -> Self {
        Self {
            id: id.clone(),
            op: match fate {
                Fate::Destroyed => Op::Delete,
                Fate::Kept => Op::Keep,
            },
            origin: None,
            notes: Vec::from_iter((!note.is_empty()).then(|| note.into())),
            unchecked: None,
            data: Some(fate),
            states: None,
        }
    }

    pub(super) fn of(member: &Member, plan: &Plan) -> Self {
        let redactor = &plan.redactor;
        let doubt = (redactor.is_partial && member.op == Op::Update)
            .then(|| "it may differ only by what the app lacks".into());
        Self {
            data: plan.data.fates.get(&member.id).map(|(fate, _)| *fate),
            id: member.id.clone(),
            op: member.op,
            origin: member.origin.clone(),
            notes: member
                .notes
                .iter()
                .map(|note| redactor.own_text(note))
                .chain(doubt)
                .collect(),
            unchecked: member
                .unchecked
                .as_ref()
                .map(|reason| redactor.own_text(reason)),
            states: member.after.clone().map(|after| {
                (
                    member.live.clone().filter(|_| !member.is_made_anew()),
                    after,
                )
            }),
        }
    }
}

impl Plan {
    /// The object before and after, null where there is none, if the plan kept them.
    pub fn states(&self, change: &Change) -> Option<[Object; 2]> {
        let (before, after) = change.states.as_ref()?;
        let (mut before, mut after) = (
            before.as_deref().map(content).unwrap_or_default(),
            content(after),
        );
        [&mut before, &mut after]
            .into_iter()
            .for_each(|state| self.owner.policy.exclude(state, false));
        Some(self.masked(before, after))
    }

    pub(super) fn masked(&self, mut before: Object, mut after: Object) -> [Object; 2] {
        self.owner.policy.mask(&mut before, &mut after);
        mask_pair([&mut before, &mut after], Earlier::Live, &self.redactor);
        [before, after]
    }
}

/// One write or delete of a plan.
pub struct Write<'a> {
    pub op: Op,
    pub id: &'a ObjectId,
    pub origin: Option<&'a Origin>,
    pub resource: &'a Resource,
    pub wanted: Option<&'a Object>,
    pub live: Option<&'a Object>,
    /// Whether the server has accepted it in a dry run.
    pub checked: bool,
}

impl<'a> Write<'a> {
    pub(super) fn of(member: &'a Member) -> Self {
        Self {
            op: member.op,
            id: &member.id,
            origin: member.origin.as_ref(),
            resource: &member.scope.resource,
            wanted: member.wanted.as_deref(),
            live: member.live.as_deref(),
            checked: member.unchecked.is_none() && member.op != Op::Orphan,
        }
    }
}

/// An object without what the server and its controllers keep up to date by themselves.
pub fn content(object: &Object) -> Object {
    let mut content = object.clone();
    for field in [
        "managedFields",
        "resourceVersion",
        "generation",
        "uid",
        "creationTimestamp",
    ] {
        content.remove(&["metadata", field]);
    }
    // A custom resource's status is ours only if its CRD has no subresource for it.
    if !super::ownership::ours(object).contains(&["status"]) {
        content.remove(&["status"]);
    }
    content
}

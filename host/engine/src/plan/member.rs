//! One object of a plan: what is wanted, what is recorded, what is live, and what to do.

use std::sync::Arc;

use belay_cluster::records::{Entry, Provenance};
use belay_cluster::{MANAGER, Resource, Scope};
use belay_manifest::{DEFINITION, FieldSet, Object, ObjectId, Origin, digest, keyed_digest};
use serde_json::Value;

use super::writers::by_people;
use crate::{Directives, Op, Phase, Problem};

#[derive(Clone)]
pub struct Member {
    pub id: ObjectId,
    pub scope: Scope,
    pub directives: Directives,
    pub origin: Option<Origin>,
    /// The manifest, as it is to be applied; none if the object has left the input.
    pub wanted: Option<Arc<Object>>,
    /// The manifest's digest.
    pub input: String,
    pub entry: Option<Entry>,
    pub live: Option<Arc<Object>>,
    /// Of the object that exists, or that the plan writes.
    pub provenance: Option<Provenance>,

    pub op: Op,
    /// For a hook, the phases in which this plan runs it.
    pub runs: Vec<Phase>,
    /// The update changes only labels and annotations that admission takes no notice of.
    pub is_cosmetic: bool,
    /// Fields that have to become ours before the apply can remove them.
    pub blockers: FieldSet,
    /// The server would refuse to have a person's edits undone.
    pub keeps_edits: bool,
    /// JSON pointers to the fields whose live values win.
    pub left_fields: Vec<String>,
    /// It is unchanged, but a hook may change or delete it first.
    pub is_reread: bool,
    /// It is pruned before the other changes.
    pub goes_first: bool,
    /// The server's refusal, which an earlier step may clear.
    pub obstacle: Option<String>,
    /// What the write would leave, if the plan is to show it.
    pub after: Option<Object>,
    pub notes: Vec<String>,
    /// Why the server could not check the write beforehand.
    pub unchecked: Option<String>,
}

impl Member {
    pub fn new(id: ObjectId, scope: Scope, directives: Directives) -> Self {
        Self {
            id,
            scope,
            directives,
            origin: None,
            wanted: None,
            input: String::new(),
            entry: None,
            live: None,
            provenance: None,
            op: Op::Unchanged,
            runs: Vec::new(),
            is_cosmetic: false,
            blockers: FieldSet::default(),
            keeps_edits: false,
            left_fields: Vec::new(),
            is_reread: false,
            goes_first: false,
            obstacle: None,
            after: None,
            notes: Vec::new(),
            unchecked: None,
        }
    }

    pub fn recorded(entry: &Entry, resource: Arc<Resource>) -> Self {
        let scope = Scope::new(resource, &entry.id.namespace);
        Self {
            entry: Some(entry.clone()),
            ..Self::new(entry.id.clone(), scope, Directives::default())
        }
    }

    /// The manifest or, failing that, the live object.
    pub fn object(&self) -> &Object {
        static NONE: Object = Object(Value::Null);
        self.wanted
            .as_deref()
            .or(self.live.as_deref())
            .unwrap_or(&NONE)
    }

    pub fn problem(&self, message: String) -> Problem {
        Problem {
            origin: self.origin.clone(),
            id: self.id.clone(),
            message,
            hint: None,
        }
    }

    /// A Job that has completed and removed itself.
    pub fn is_finished(&self) -> bool {
        let same =
            |entry: &Entry| entry.finished && (self.wanted.is_none() || entry.input == self.input);
        self.op != Op::Run
            && self.entry.as_ref().is_some_and(same)
            && self
                .live
                .as_ref()
                .is_none_or(|live| live.is_being_deleted())
    }

    /// An earlier run has pruned it, without seeing it go.
    pub fn is_leaving(&self) -> bool {
        self.wanted.is_none() && self.entry.as_ref().is_some_and(|entry| entry.leaving)
    }

    /// Its manifest is new, and this run leaves it alone.
    pub fn is_withheld(&self) -> bool {
        self.op == Op::Skip
            && self.wanted.is_some()
            && self
                .entry
                .as_ref()
                .is_none_or(|entry| entry.input != self.input)
    }

    /// Whether the record alone shows that an apply would change nothing.
    pub fn is_as_recorded(&self, key: &[u8; 64]) -> bool {
        let (Some(entry), Some(live)) = (&self.entry, &self.live) else {
            return false;
        };
        !self.directives.recheck
            && entry.input == self.input
            && entry.uid == live.uid()
            && !live.is_being_deleted()
            && (entry.resource_version == live.resource_version()
                || entry.applied == applied_digest(live, key))
    }

    /// Whether `now` still has all that the plan found in place.
    pub fn is_untouched(&self, now: &Object, key: &[u8; 64]) -> bool {
        self.live.as_ref().is_some_and(|then| {
            then.resource_version() == now.resource_version()
                || (then.uid() == now.uid()
                    && !now.is_being_deleted()
                    && applied_digest(then, key) == applied_digest(now, key))
        })
    }

    /// The record of this manifest having led to `result`.
    pub fn entry_for(&self, result: &Object, key: &[u8; 64]) -> Entry {
        Entry {
            uid: result.uid().into(),
            resource_version: result.resource_version().into(),
            input: self.input.clone(),
            applied: applied_digest(result, key),
            ..self.intended_entry()
        }
    }

    pub fn intended_entry(&self) -> Entry {
        Entry {
            tag: self.directives.tag.clone(),
            hook: self.directives.hook.is_some(),
            provenance: self.provenance,
            ..Entry::intended(self.id.clone(), &self.scope.resource.version)
        }
    }

    /// The entry that stands for it until it has been written.
    pub fn pending_entry(&self) -> Option<Entry> {
        self.entry
            .clone()
            .or_else(|| self.op.is_write().then(|| self.intended_entry()))
    }

    pub fn is_definition(&self) -> bool {
        self.id.group_kind() == DEFINITION
    }

    /// The group and kind that a CRD defines.
    pub fn defined_kind(&self) -> Option<(&str, &str)> {
        let object = self.object();
        self.is_definition().then(|| {
            (
                object.text(&["spec", "group"]),
                object.text(&["spec", "names", "kind"]),
            )
        })
    }

    /// Whether deleting it deletes all the objects that are in it, or of it.
    pub fn is_container(&self) -> bool {
        crate::is_container(&self.id)
    }

    /// Whether this is the Namespace or the CRD of `other`.
    pub fn contains(&self, other: &Self) -> bool {
        match self.defined_kind() {
            Some(kind) => other.id.group_kind() == kind,
            None => self.is_namespace() && other.id.namespace == self.id.name,
        }
    }

    pub fn is_namespace(&self) -> bool {
        self.id.group_kind() == ("", "Namespace")
    }
}

/// A digest of `value`, a part of `object`. A Secret's is keyed, since the inventory is no Secret.
pub fn digest_of(object: &Object, value: &Value, key: &[u8; 64]) -> String {
    if object.is_secret() {
        keyed_digest(key, value)
    } else {
        digest(value)
    }
}

/// Changes when a value of ours changes, moves in its list, or passes to another writer, and when a
/// person writes one.
pub fn applied_digest(object: &Object, key: &[u8; 64]) -> String {
    let mut fields = FieldSet::owned_by(object, |manager| manager == MANAGER);
    fields.add(by_people(object));
    digest_of(object, &fields.select(&object.0), key)
}

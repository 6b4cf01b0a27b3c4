//! Whose an object is.

use std::collections::HashMap;
use std::sync::Arc;

use belay_cluster::records::{APP_LABEL, App, Predecessor, RECORD_LABEL};
use belay_manifest::{FieldSet, Object, ObjectId};
use serde_json::Value;

use super::ownership;
use crate::{Policy, Siblings};

/// An app, as the owner of objects.
#[derive(Clone)]
pub struct Owner {
    pub label: String,
    /// Its label marks the members that have not been written since they were taken over.
    pub predecessor: Option<Predecessor>,
    pub may_take: bool,
    pub siblings: Siblings,
    /// The objects on which what looks like a person's patch may be the app's own work, each with a
    /// Job, CronJob or Pod that has the right.
    pub scripted: Arc<HashMap<ObjectId, ObjectId>>,
    pub policy: Arc<dyn Policy>,
}

impl Owner {
    pub fn has_labelled(&self, live: &Object) -> bool {
        live.label(APP_LABEL) == Some(&self.label)
    }

    pub fn has(&self, live: &Object) -> bool {
        let by_predecessor = |earlier: &Predecessor| earlier.has_marked(live);
        self.has_labelled(live)
            || (live.label(APP_LABEL).is_none()
                && self.predecessor.as_ref().is_some_and(by_predecessor))
    }

    /// The other app that `live` is a member or a record of, described for a message.
    pub fn rival(&self, live: &Object) -> Option<String> {
        match App::label_on(live) {
            Some(label) => (label != self.label).then(|| describe(label)),
            None if self.has(live) => self.policy.reconciler(live),
            None => (self.policy.reconciler(live)).or_else(|| self.policy.foreign_owner(live)),
        }
    }

    /// Why the app may not write `live`, if so.
    pub fn objection(&self, live: &Object) -> Option<String> {
        if live.label(RECORD_LABEL).is_some() {
            return Some("it is one of Belay's own records".into());
        }
        let is_given = |label| self.siblings.gives(label, &live.id());
        self.rival(live)
            .filter(|_| !live.label(APP_LABEL).is_some_and(is_given))
            .filter(|_| !self.is_of_absent_release(live))
            .filter(|_| !(self.may_take && self.policy.may_take(live)))
            .map(|rival| format!("it belongs to {rival}"))
    }

    fn is_of_absent_release(&self, live: &Object) -> bool {
        let release = self.policy.release(live);
        release.is_some_and(|it| self.siblings.absent_release(it).is_some())
            && App::label_on(live).is_none()
            && self.policy.reconciler(live).is_none()
    }

    /// The fields that pass to us if `live` is adopted, so that dropping them from a manifest removes them.
    pub fn inherits(&self, live: &Object) -> FieldSet {
        let mut fields = FieldSet::default();
        if !self.has_labelled(live) {
            fields.add(ownership::of_deployers(live));
            fields.add(self.policy.leftovers(live));
            if live.is_secret() {
                fields = fields.without(&self.lasting_keys(live));
                // Makes sure of the patch in which these are given up.
                if !self.abandoned_keys(live).is_empty() {
                    fields.add(FieldSet::covering(&["type"], &Value::Null));
                }
            }
        }
        fields
    }

    /// A predecessor's keys are ours too before the label is, but have not been abandoned.
    pub fn abandoned_keys(&self, live: &Object) -> FieldSet {
        match self.has(live) {
            true => FieldSet::default(),
            false => ownership::abandoned_keys(live),
        }
    }

    /// The keys of an adopted Secret may be the only copies. A predecessor's own are the app's.
    fn lasting_keys(&self, secret: &Object) -> FieldSet {
        match self.has(secret) {
            true => {
                let by_hand = FieldSet::owned_by(secret, |it| it.starts_with("kubectl"));
                by_hand.without(&by_hand.without(&ownership::keys(secret)))
            }
            false => ownership::keys(secret),
        }
    }

    /// The fields that are ours by the time of an apply.
    pub fn fields(&self, live: &Object) -> FieldSet {
        let mut fields = ownership::ours(live).without(&self.abandoned_keys(live));
        fields.add(self.inherits(live));
        fields
    }
}

fn describe(label: &str) -> String {
    match label.rsplit_once('.').filter(|_| !label.contains('_')) {
        Some((name, namespace)) => format!("app `{name}` of namespace {namespace}"),
        None => format!("app `{label}`"),
    }
}

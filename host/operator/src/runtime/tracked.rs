//! One object of a served kind, and why it is due for a reconcile.

use std::sync::{Arc, Mutex};

use belay_cluster::Scope;
use belay_manifest::Object;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Controller;
use crate::kind::Kind;
use crate::lock;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn scope(&self) -> Scope {
        self.kind.scope(&self.namespace)
    }
}

#[derive(Clone, Copy)]
pub enum Cause {
    /// The object has changed, or something that it follows.
    Change,
    /// It may have been missed, as by a replica that has just begun to serve it.
    Resync,
    /// Something that it has deployed has changed.
    Drift,
}

/// None is set in a reconcile that came on time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Causes {
    pub change: bool,
    pub resync: bool,
    pub drift: bool,
}

pub struct Tracked {
    pub key: Key,
    pub(super) controller: Arc<dyn Controller>,
    pub(super) state: Mutex<State>,
    pub(super) wake: Notify,
}

#[derive(Default)]
pub(super) struct State {
    /// As JSON, which takes a tenth of the room of a tree.
    pub text: Box<str>,
    /// The version of a write of ours that the watch has not come to yet.
    pub awaited: Option<String>,
    pub is_gone: bool,
    pub is_ours: bool,
    /// What was kept between reconciles is about another object, or may be out of date.
    pub starts_afresh: bool,
    pub causes: Causes,
    pub running: Option<CancellationToken>,
    /// The reconcile that is running is for a change.
    pub is_changing: bool,
}

impl State {
    pub fn object(&self) -> Object {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    pub fn add(&mut self, cause: Cause) {
        match cause {
            Cause::Change => self.causes.change = true,
            Cause::Resync => self.causes.resync = true,
            Cause::Drift => self.causes.drift = true,
        }
    }

    pub fn interrupt(&self) {
        self.running.iter().for_each(CancellationToken::cancel);
    }

    pub fn disown(&mut self) {
        (self.is_ours, self.starts_afresh) = (false, true);
        self.interrupt();
    }
}

impl Tracked {
    pub fn object(&self) -> Object {
        lock(&self.state).object()
    }

    pub(super) fn is_gone(&self) -> bool {
        lock(&self.state).is_gone
    }

    /// Asks for a reconcile.
    pub fn enqueue(&self, cause: Cause) {
        lock(&self.state).add(cause);
        self.wake.notify_one();
    }

    /// For the running reconcile: whether a change has asked for another.
    pub fn has_changed(&self) -> bool {
        lock(&self.state).causes.change
    }

    /// For the running reconcile: resolves each time that a change has asked for another.
    pub async fn changed(&self) {
        loop {
            self.wake.notified().await;
            if self.has_changed() {
                return;
            }
        }
    }
}

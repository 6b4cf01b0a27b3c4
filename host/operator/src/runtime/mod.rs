//! Watches the served kinds, and reconciles each object that is this replica's.

mod context;
mod controller;
mod log;
mod objects;
mod process;
mod queue;
mod references;
mod replicas;
mod thread;
mod tracked;
mod worker;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use belay_cluster::Cluster;
use belay_manifest::Object;
use belay_pipeline::input::Sources;
use belay_spec::Selector;
use tokio_util::sync::CancellationToken;

pub use context::{ReconcileContext, owner_reference, with_finalizers};
pub use controller::{Controller, Requeue, Wake};
pub use process::{RunOptions, run};
pub use thread::on_own_thread;
pub use tracked::{Cause, Key, Tracked};

use crate::app::{Drift, Identities};
use crate::kind::Kind;
use crate::metrics::Metrics;
use crate::{OperatorScope, lock};

/// What all reconciles of one process share.
pub struct Runtime {
    /// With the operator's own rights.
    pub cluster: Cluster,
    pub scope: OperatorScope,
    pub sources: Sources,
    pub identities: Identities,
    pub drift: Drift,
    pub metrics: Arc<Metrics>,
    /// This replica, as locks and histories name it.
    pub who: String,
    budget: belay_budget::Budget,
    selector: Option<Selector>,
    references: references::References,
    queue: queue::WorkQueue,
    replicas: replicas::Replicas,
    objects: Mutex<HashMap<Key, Arc<Tracked>>>,
    /// Set once every served kind has been listed.
    is_serving: AtomicBool,
    stop: CancellationToken,
    /// Each reconcile holds it for reading, so that a shutdown can wait for them all.
    reconciles: tokio::sync::RwLock<()>,
}

/// A task that ends when this is dropped.
pub struct Background(tokio::task::AbortHandle);

impl Background {
    pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(task).abort_handle())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Runtime {
    /// Those of a served kind whose key is `wanted`, as in [`Self::known`].
    pub fn all_known(&self, kind: Kind, wanted: impl Fn(&Key) -> bool) -> Vec<Object> {
        let is_wanted = |it: &&Arc<Tracked>| it.key.kind == kind && wanted(&it.key);
        let all = Vec::from_iter(lock(&self.objects).values().filter(is_wanted).cloned());
        let present = all.iter().filter(|it| !it.is_gone());
        present.map(|it| it.object()).collect()
    }

    /// A served kind's object as its watch last saw it, whichever replica it belongs to.
    pub fn known(&self, kind: Kind, namespace: &str, name: &str) -> Option<Object> {
        self.tracked(kind, namespace, name).map(|it| it.object())
    }

    /// Whether this replica has yet to finish with a change to that object, or to what it follows.
    pub fn is_changing(&self, kind: Kind, namespace: &str, name: &str) -> bool {
        self.tracked(kind, namespace, name).is_some_and(|it| {
            let state = lock(&it.state);
            state.is_ours && (state.causes.change || state.is_changing)
        })
    }

    /// Enqueues that object, if it is this replica's and is not being reconciled.
    pub fn enqueue_if_idle(&self, kind: Kind, namespace: &str, name: &str) {
        let is_idle = |it: &Arc<Tracked>| lock(&it.state).running.is_none();
        if let Some(tracked) = self.tracked(kind, namespace, name).filter(is_idle) {
            tracked.enqueue(Cause::Resync);
        }
    }

    fn tracked(&self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<Tracked>> {
        let key = Key::new(kind, namespace, name);
        let tracked = lock(&self.objects).get(&key).cloned();
        tracked.filter(|it| !it.is_gone())
    }
}

/// Whether a resource version comes after another. Where that cannot be told, any other one does.
pub fn is_newer(version: &str, than: &str) -> bool {
    match (version.parse::<u64>(), than.parse::<u64>()) {
        (Ok(version), Ok(than)) => version > than,
        _ => version != than,
    }
}

//! Runs the pipeline for the App resources of a cluster.
//!
//! The `runtime` reconciles each object of a served kind: on a change, on a change to what
//! it has read, and on time. `app` is the one reconciler of Apps, and `native` and `carvel` are
//! the thin adapters through which it sees their kinds. A `family` says what a flag adds.
//! `stack` makes Apps of a stack and `packaging` of Carvel's packages, and `catalog` adapts Giant Swarm's Apps.

// Proving a reconciliation `Send` goes through every future of a fetch.
#![recursion_limit = "256"]

mod app;
mod carvel;
pub mod catalog;
mod config;
mod family;
pub mod install;
mod kind;
mod metrics;
mod native;
pub mod packaging;
mod runtime;
mod schema;
mod server;
mod stack;
pub mod steer;
#[cfg(test)]
mod testing;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

pub use config::Config;
pub use family::OperatorScope;
pub use kind::Kind;
pub use runtime::{RunOptions, run};

/// A panic in one object's reconcile must not stop the others'.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The value of `key` while anyone holds it, or else a new one.
fn share<K: Eq + Hash, V>(
    map: &mut HashMap<K, Weak<V>>,
    key: K,
    make: impl FnOnce() -> V,
) -> Arc<V> {
    map.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
        if map.len() == map.capacity() {
            map.retain(|_, it| it.strong_count() > 0);
        }
        let value = Arc::new(make());
        map.insert(key, Arc::downgrade(&value));
        value
    })
}

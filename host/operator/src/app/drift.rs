//! Enqueues an App when one of its objects changes.
//!
//! Apps with the same identity share one watch for each namespace and kind, of metadata only.
//! A watch outlives its user's rights, so what it sees only ever starts a run.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use belay_cluster::records::APP_LABEL;
use belay_cluster::{Cluster, Detail, Follower, News, Scope};
use belay_engine::{LastSeen, Summary};
use belay_manifest::{Object, digest, items};
use serde_json::json;

use super::identity::Connection;
use super::relatives::Relatives;
use crate::lock;
use crate::runtime::{Background, Cause, Tracked, is_newer};

/// For more, a run's lists are cheaper.
const MOST_READ: usize = 8;
const LONGEST_PAUSE: Duration = Duration::from_mins(10);
/// Trouble that has not come back within this time is over.
const TROUBLE_LASTS: Duration = Duration::from_mins(12);
/// How long a deletion is remembered, for a run that has not ended yet.
const MOURNING: Duration = Duration::from_mins(30);

#[derive(Default)]
pub struct Drift {
    /// By the address of a connection, which its watch keeps from being reused.
    watches: Mutex<HashMap<(usize, Scope), Weak<Watch>>>,
}

struct Watch {
    scope: Scope,
    collection: Arc<Mutex<Collection>>,
    _connection: Arc<Connection>,
    _task: Background,
}

/// Both maps are by the object's name.
#[derive(Default)]
struct Collection {
    /// The version of its last change and, if that was its deletion, when.
    seen: HashMap<String, (String, Option<Instant>)>,
    /// Its App, and the version that the App's last run left.
    guarded: HashMap<String, (Arc<Tracked>, String)>,
    last_trouble: Option<Instant>,
    last_refusal: Option<Instant>,
}

fn is_recent(trouble: Option<Instant>) -> bool {
    trouble.is_some_and(|when| when.elapsed() < TROUBLE_LASTS)
}

impl Collection {
    fn take(&mut self, news: News) {
        match news {
            News::Present(it) => self.see(it.name(), it.resource_version(), None),
            News::Deleted(it) => self.see(it.name(), it.resource_version(), Some(Instant::now())),
            News::Listed(listed) => {
                let names: HashSet<_> = listed.iter().map(|it| &it.1).collect();
                self.seen.retain(|name, _| names.contains(name));
                let missing = self.guarded.keys().filter(|name| !names.contains(name));
                for name in Vec::from_iter(missing.cloned()) {
                    self.see(&name, "", Some(Instant::now()));
                }
            }
            // A run finds out what is wrong and says so, or falls back on syncing.
            News::Unreadable(error) => {
                let is_refusal = error.has_code(403) || error.has_code(405);
                let last = if is_refusal {
                    &mut self.last_refusal
                } else {
                    &mut self.last_trouble
                };
                if !is_recent(last.replace(Instant::now())) {
                    tracing::warn!(%error, "cannot watch for drift");
                    self.guarded
                        .values()
                        .for_each(|it| it.0.enqueue(Cause::Drift));
                }
            }
        }
    }

    fn see(&mut self, name: &str, version: &str, deleted: Option<Instant>) {
        if self.seen.len() == self.seen.capacity() {
            (self.seen).retain(|_, seen| seen.1.is_none_or(|when| when.elapsed() < MOURNING));
        }
        self.seen.insert(name.into(), (version.into(), deleted));
        self.compare(name);
    }

    fn has_moved(&self, name: &str) -> bool {
        let both = self.guarded.get(name).zip(self.seen.get(name));
        both.is_some_and(|((_, left), (version, _))| is_newer(version, left))
    }

    fn compare(&self, name: &str) {
        if let Some((app, _)) = self.guarded.get(name).filter(|_| self.has_moved(name)) {
            app.enqueue(Cause::Drift);
        }
    }
}

/// A digest of an object that has a status, but for the dates and words of its conditions,
/// which controllers go on polishing after it is up.
fn essence(object: &Object) -> Option<String> {
    object.at(&["status"]).as_object()?;
    let mut object = object.clone();
    object.remove(&["metadata", "resourceVersion"]);
    object.remove(&["metadata", "managedFields"]);
    let conditions = object.remove(&["status", "conditions"]).unwrap_or_default();
    let mut conditions = Vec::from_iter(
        items(&conditions)
            .iter()
            .map(|it| json!([it["type"], it["status"], it["observedGeneration"]]).to_string()),
    );
    conditions.sort();
    Some(digest(&json!([object, conditions])))
}

/// Watches one App's objects until it is dropped.
pub struct Guard {
    app: Arc<Tracked>,
    objects: Vec<Guarded>,
    relatives: Relatives,
    /// When a rule wants to be asked again, as its verdict may change with time alone.
    expiry: Option<Instant>,
}

struct Guarded {
    watch: Arc<Watch>,
    name: String,
    essence: Option<String>,
}

impl Guarded {
    fn has_moved(&self) -> bool {
        lock(&self.watch.collection).has_moved(&self.name)
    }
}

impl Guard {
    /// Stops starting runs, but keeps the watches for the guard that follows.
    pub fn stand_down(&self) {
        self.relatives.stand_down();
        for Guarded { watch, name, .. } in &self.objects {
            let guarded = &mut lock(&watch.collection).guarded;
            if (guarded.get(name)).is_some_and(|(app, _)| Arc::ptr_eq(app, &self.app)) {
                guarded.remove(name);
            }
        }
    }

    /// Whether the App's identity may not watch some of its objects.
    pub fn is_blind(&self) -> bool {
        let mut watches = self.objects.iter().map(|it| &it.watch);
        self.relatives.is_blind() || watches.any(|it| is_recent(lock(&it.collection).last_refusal))
    }

    /// Whether it may come to need a run without a watch that says so.
    pub fn needs_syncs(&self) -> bool {
        self.is_blind() || self.expiry.is_some() || !self.relatives.is_empty()
    }

    pub fn has_moved(&self) -> bool {
        self.is_verdict_stale() || self.objects.iter().any(Guarded::has_moved)
    }

    fn is_verdict_stale(&self) -> bool {
        self.relatives.has_moved() || self.expiry.is_some_and(|it| it <= Instant::now())
    }

    /// Whether a few objects have changed, and reading them shows that no run is needed.
    pub async fn is_false_alarm(&self, cluster: &Cluster) -> bool {
        let moved: Vec<_> = self.objects.iter().filter(|it| it.has_moved()).collect();
        if moved.is_empty()
            || self.is_verdict_stale()
            || moved.len() > MOST_READ
            || moved.iter().any(|it| it.essence.is_none())
        {
            return false;
        }
        for it in moved {
            match cluster.get(&it.watch.scope, &it.name).await {
                Ok(Some(live)) if essence(&live) == it.essence => self.expect(it, &live),
                _ => return false,
            }
        }
        true
    }

    /// Any later state than `object` starts a run, and at once if it has come already.
    fn expect(&self, guarded: &Guarded, object: &Object) {
        let mut collection = lock(&guarded.watch.collection);
        // That a list lacked it says nothing about an object that has been seen since.
        if collection
            .seen
            .get(&guarded.name)
            .is_some_and(|it| it.0.is_empty())
        {
            collection.seen.remove(&guarded.name);
        }
        let left = (self.app.clone(), object.resource_version().into());
        collection.guarded.insert(guarded.name.clone(), left);
        collection.compare(&guarded.name);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.stand_down();
    }
}

impl Drift {
    /// Replaces `guard`.
    pub fn guard(
        &self,
        guard: &mut Option<Guard>,
        app: &Arc<Tracked>,
        connection: &Arc<Connection>,
        summary: &Summary,
    ) {
        let seen = &summary.last_seen;
        let guarded = |LastSeen { scope, object }: &LastSeen| {
            let key = (Arc::as_ptr(connection).addr(), scope.clone());
            let start = || Watch::start(connection, scope);
            Guarded {
                watch: crate::share(&mut lock(&self.watches), key, start),
                name: object.name().into(),
                essence: essence(object),
            }
        };
        let rechecks = summary
            .objects
            .iter()
            .filter_map(|it| it.verdict.recheck_after);
        let guard = &*guard.insert(Guard {
            app: app.clone(),
            objects: seen.iter().map(guarded).collect(),
            relatives: Relatives::watch(app, connection, &summary.relations),
            expiry: rechecks.min().and_then(|it| Instant::now().checked_add(it)),
        });
        for (guarded, seen) in guard.objects.iter().zip(seen) {
            guard.expect(guarded, &seen.object);
        }
    }
}

impl Watch {
    fn start(connection: &Arc<Connection>, scope: &Scope) -> Self {
        let follower = Follower {
            scope: scope.labelled(APP_LABEL.into()),
            detail: Detail::Metadata,
            longest_pause: LONGEST_PAUSE,
        };
        let collection = Arc::<Mutex<Collection>>::default();
        let shared = collection.clone();
        let task = follower.run(connection.cluster(), move |news| lock(&shared).take(news));
        Self {
            scope: scope.clone(),
            collection,
            _connection: connection.clone(),
            _task: Background::spawn(task),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_polish_of_conditions_is_no_change() {
        let up = Object(json!({
            "metadata": {"resourceVersion": "1", "labels": {"a": "b"}},
            "spec": {"args": [1, 2]},
            "status": {"ready": 1, "conditions": [{"type": "Up", "status": "True", "reason": "New"}]},
        }));
        let cases = [
            ("/metadata/resourceVersion", json!("2"), true),
            ("/status/conditions/0/reason", json!("Available"), true),
            ("/status/conditions/0/status", json!("False"), false),
            ("/status/ready", json!(0), false),
            ("/spec/args", json!([2, 1]), false),
            ("/metadata/labels/a", json!("c"), false),
        ];
        for (pointer, value, is_same) in cases {
            let mut changed = up.clone();
            *changed.0.pointer_mut(pointer).unwrap() = value;
            assert_eq!(essence(&changed) == essence(&up), is_same, "{pointer}");
        }
    }
}

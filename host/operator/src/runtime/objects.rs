//! Keeps the objects of the served kinds up to date, and decides which are this replica's.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use belay_cluster::{Detail, Follower, News};
use belay_manifest::{LAST_APPLIED, Object};
use tokio::sync::oneshot;

use super::tracked::State;
use super::{Cause, Controller, Key, Runtime, Tracked, Wake, is_newer};
use crate::kind::Kind;
use crate::lock;

impl Runtime {
    /// Follows a kind in `namespace`, or in all if it is empty. The answer comes once it is listed.
    pub(super) fn serve(
        self: &Arc<Self>,
        controller: &Arc<dyn Controller>,
        namespace: &str,
    ) -> oneshot::Receiver<()> {
        let (runtime, controller, kind) = (self.clone(), controller.clone(), controller.kind());
        let follower = Follower {
            scope: kind.scope(namespace),
            detail: Detail::Whole,
            longest_pause: Duration::from_secs(15),
        };
        self.references.is_fed(kind, namespace);
        let (listed, answer) = oneshot::channel();
        let (mut listed, namespace) = (Some(listed), namespace.to_owned());
        tokio::spawn(follower.run(self.cluster.clone(), move |news| match news {
            News::Present(object) => runtime.observe(&controller, object),
            News::Deleted(it) => runtime.observe_gone(&Key::new(kind, it.namespace(), it.name())),
            News::Listed(names) => {
                runtime.keep_only(kind, &namespace, &names);
                let _ = listed.take().map(|listed| listed.send(()));
            }
            News::Unreadable(error) => tracing::error!(%error, "cannot follow a served kind"),
        }));
        answer
    }

    fn observe(self: &Arc<Self>, controller: &Arc<dyn Controller>, object: Object) {
        let key = Key::new(controller.kind(), object.namespace(), object.name());
        // Held throughout, or the worker of an object that has gone could end in between.
        let mut objects = lock(&self.objects);
        let tracked = objects.entry(key.clone()).or_insert_with(|| {
            let tracked = Arc::new(Tracked {
                key: key.clone(),
                controller: controller.clone(),
                state: Default::default(),
                wake: Default::default(),
            });
            tokio::spawn(self.clone().work_on(tracked.clone()));
            tracked
        });
        let mut state = lock(&tracked.state);
        let version = object.resource_version();
        if (state.awaited.as_ref()).is_none_or(|it| !is_newer(it, version)) {
            state.awaited = None;
            self.update(tracked, &mut state, object);
        }
        drop(state);
        drop(objects);
        self.references.touch(key.kind, &key.namespace, &key.name);
    }

    pub(super) fn observe_write(&self, tracked: &Tracked, object: Object) {
        let mut state = lock(&tracked.state);
        let (old, version) = (state.object(), object.resource_version());
        if !state.is_gone && old.uid() == object.uid() && is_newer(version, old.resource_version())
        {
            state.awaited = Some(version.into());
            self.update(tracked, &mut state, object);
        }
    }

    fn update(&self, tracked: &Tracked, state: &mut State, mut object: Object) {
        object.remove(&["metadata", "managedFields"]);
        object.remove(&["metadata", "annotations", LAST_APPLIED]);
        let old = state.object();
        (state.text, state.is_gone) = (object.0.to_string().into(), false);
        if old.uid() == object.uid() {
            let wake = tracked.controller.wake(&old, &object);
            if wake == Wake::Interrupt {
                state.interrupt();
            }
            if wake != Wake::No {
                state.add(Cause::Change);
                tracked.wake.notify_one();
            }
        } else {
            state.disown();
        }
        self.assign(tracked, state, &object);
    }

    fn assign(&self, tracked: &Tracked, state: &mut State, object: &Object) {
        let is_ours = self.is_serving.load(Ordering::SeqCst)
            && !state.is_gone
            && (self.selector.as_ref()).is_none_or(|selector| selector.selects(object))
            && self.replicas.owns(&tracked.key)
            && tracked.controller.serves(object);
        if is_ours == state.is_ours {
            return;
        }
        if is_ours {
            state.is_ours = true;
            match object.is_observed() {
                true => state.add(Cause::Resync),
                false => state.add(Cause::Change),
            }
        } else {
            state.disown();
        }
        tracked.wake.notify_one();
    }

    /// Asks anew of every object whether it is this replica's to serve.
    pub fn reconsider(&self) {
        let all: Vec<_> = lock(&self.objects).values().cloned().collect();
        for tracked in all {
            let mut state = lock(&tracked.state);
            let object = state.object();
            self.assign(&tracked, &mut state, &object);
        }
    }

    fn observe_gone(&self, key: &Key) {
        if let Some(tracked) = lock(&self.objects).get(key) {
            let mut state = lock(&tracked.state);
            (state.is_gone, state.awaited) = (true, None);
            state.disown();
            tracked.wake.notify_one();
        }
        self.references.touch(key.kind, &key.namespace, &key.name);
    }

    fn keep_only(&self, kind: Kind, namespace: &str, names: &HashSet<(String, String)>) {
        let is_missing = |key: &&Key| {
            key.kind == kind
                && (namespace.is_empty() || key.namespace == namespace)
                && !names.contains(&(key.namespace.clone(), key.name.clone()))
        };
        let missing: Vec<_> = (lock(&self.objects).keys().filter(is_missing).cloned()).collect();
        missing.iter().for_each(|key| self.observe_gone(key));
    }

    /// Stops tracking an object, unless another of its name has come since it went.
    pub(super) fn forget(&self, tracked: &Tracked) -> bool {
        let mut objects = lock(&self.objects);
        tracked.is_gone() && objects.remove(&tracked.key).is_some()
    }
}

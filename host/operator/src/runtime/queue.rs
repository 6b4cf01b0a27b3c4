//! The work queue: limits how many reconciles run at once, fairly between namespaces.
//!
//! One namespace may use half of the workers, so it can neither fill the operator nor put its
//! whole backlog before another's. Routine reconciles may use half of either limit, which leaves
//! room for the urgent ones that follow a change.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::pending;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use crate::lock;

/// After this long a reconcile moves to a slow worker, as soon as one is free.
const SLOW: Duration = Duration::from_secs(3);
/// After this long it counts against no limit.
const STUCK: Duration = Duration::from_secs(30);

pub struct WorkQueue {
    workers: usize,
    global: Limit,
    by_namespace: Mutex<HashMap<String, Weak<Limit>>>,
    /// These are limited too, or a slow API server would be answered with ever more reconciles.
    slow_workers: Arc<Semaphore>,
    depth: Gauge,
}

impl WorkQueue {
    pub fn new(workers: usize, depth: Gauge) -> Self {
        Self {
            workers,
            global: Limit::new(workers),
            by_namespace: Mutex::default(),
            slow_workers: Arc::new(Semaphore::new(workers)),
            depth,
        }
    }

    /// The limit that a namespace's objects share, for as long as one of them holds it.
    pub fn limit_of(&self, namespace: &str) -> Arc<Limit> {
        let half = || Limit::new(self.workers.div_ceil(2));
        crate::share(&mut lock(&self.by_namespace), namespace.into(), half)
    }

    /// Waits until a reconcile may start. The namespace's permit comes first, so that its backlog
    /// waits there and not in front of other namespaces.
    pub async fn admit(&self, namespace: &Limit, is_urgent: bool) -> Slot {
        let _waiting = Waiting::count_in(&self.depth);
        let mut permits = Permits::default();
        if !is_urgent {
            permits.namespace.extend(acquire(&namespace.routine).await);
            permits.global.extend(acquire(&self.global.routine).await);
        }
        permits.namespace.extend(acquire(&namespace.total).await);
        permits.global.extend(acquire(&self.global.total).await);
        Slot {
            permits: Mutex::new(Some(permits)),
            slow_workers: self.slow_workers.clone(),
        }
    }
}

/// How many reconciles may run at once, and how many of those may be routine.
pub struct Limit {
    total: Arc<Semaphore>,
    routine: Arc<Semaphore>,
}

impl Limit {
    fn new(workers: usize) -> Self {
        Self {
            total: Arc::new(Semaphore::new(workers)),
            routine: Arc::new(Semaphore::new(workers.div_ceil(2))),
        }
    }
}

/// What a running reconcile holds of the limits.
pub struct Slot {
    /// `None` once released.
    permits: Mutex<Option<Permits>>,
    slow_workers: Arc<Semaphore>,
}

#[derive(Default)]
struct Permits {
    namespace: Vec<OwnedSemaphorePermit>,
    global: Vec<OwnedSemaphorePermit>,
}

impl Slot {
    pub fn release(&self) {
        *lock(&self.permits) = None;
    }

    /// Runs beside the reconcile, and keeps a long one from holding up the others.
    pub async fn age(&self) -> Infallible {
        let _ = timeout(STUCK, self.move_when_slow()).await;
        self.release();
        pending().await
    }

    async fn move_when_slow(&self) -> Infallible {
        sleep(SLOW).await;
        let slow_worker = Vec::from_iter(acquire(&self.slow_workers).await);
        match &mut *lock(&self.permits) {
            Some(permits) => permits.global = slow_worker,
            None => drop(slow_worker),
        }
        pending().await
    }
}

/// Always `Some`, as no semaphore here is ever closed.
async fn acquire(semaphore: &Arc<Semaphore>) -> Option<OwnedSemaphorePermit> {
    semaphore.clone().acquire_owned().await.ok()
}

/// Counts towards the queue's depth until it is dropped, since a wait may be cancelled.
struct Waiting<'a>(&'a Gauge);

impl<'a> Waiting<'a> {
    fn count_in(depth: &'a Gauge) -> Self {
        depth.inc();
        Self(depth)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn no_namespace_and_no_routine_work_can_fill_the_queue() {
        let queue = WorkQueue::new(8, Gauge::default());
        let take = |namespace, is_urgent| -> Vec<_> {
            let limit = queue.limit_of(namespace);
            let slots = std::iter::from_fn(|| queue.admit(&limit, is_urgent).now_or_never());
            slots.map(|slot| (slot, limit.clone())).collect()
        };
        let (busy, other) = (take("busy", true), take("other", true));
        assert_eq!(
            [busy.len(), other.len(), take("third", true).len()],
            [4, 4, 0]
        );
        busy[0].0.release();
        assert_eq!(take("third", true).len(), 1);

        drop((busy, other));
        let routine = ["a", "b", "c"].map(|namespace| take(namespace, false));
        assert_eq!(routine.each_ref().map(Vec::len), [2, 2, 0]);
        assert_eq!(take("a", true).len(), 2);
        assert_eq!(queue.depth.get(), 0);
    }
}

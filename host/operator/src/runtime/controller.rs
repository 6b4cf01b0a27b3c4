//! What the runtime asks of whoever serves a kind.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use belay_manifest::Object;

use super::{ReconcileContext, Runtime};
use crate::kind::Kind;

#[async_trait]
pub trait Controller: Send + Sync {
    fn kind(&self) -> Kind;

    /// Runs once, before any object is served.
    async fn start(&self, _runtime: &Arc<Runtime>) {}

    /// Asked on each change to the object, and on [`Runtime::reconsider`].
    fn serves(&self, _object: &Object) -> bool {
        true
    }

    /// What a change to the object calls for. A controller's own writes must call for nothing.
    fn wake(&self, old: &Object, new: &Object) -> Wake {
        let differs = |field| old.at(&["metadata", field]) != new.at(&["metadata", field]);
        let fields = ["generation", "deletionTimestamp", "labels", "annotations"];
        if fields.into_iter().any(differs) {
            Wake::Afterwards
        } else {
            Wake::No
        }
    }

    /// One object has one reconcile at a time. An error is logged and backed off from.
    async fn reconcile(&self, ctx: Arc<ReconcileContext>) -> anyhow::Result<Requeue>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wake {
    No,
    /// A reconcile, once any that is running has ended.
    Afterwards,
    /// Likewise, and the one that is running is cancelled.
    Interrupt,
}

/// When the object gets its next reconcile, unless it or something that it follows changes sooner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Requeue {
    OnChange,
    After(Duration),
}

impl Requeue {
    /// Up to a tenth later than `period`, so that objects made together drift apart.
    pub fn sync(period: Duration) -> Self {
        Self::After(period.mul_f64(1.0 + fastrand::f64() / 10.0))
    }

    /// After this many failures in a row: doubling from 2 s up to `period`, or at most 5 minutes.
    pub fn backoff(failures: u32, period: Duration) -> Self {
        let doubled = Duration::from_secs(1 << failures.min(16));
        let delay = doubled.min(period).min(Duration::from_mins(5));
        Self::After(delay.mul_f64(0.75 + fastrand::f64() / 4.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backing_off_doubles_up_to_a_cap_and_never_in_step() {
        let cases = [
            ("the first failure", 1, 30, 2),
            ("the fourth", 4, 30, 16),
            ("capped by the sync period", 5, 30, 30),
            ("capped whatever the period", u32::MAX, 86_400, 300),
        ];
        for (name, failures, period, most) in cases {
            let delays = [(); 20].map(|()| Requeue::backoff(failures, Duration::from_secs(period)));
            let most = Duration::from_secs(most);
            let fits = |next: &Requeue| matches!(next, Requeue::After(it) if (most * 3 / 4..=most).contains(it));
            assert!(delays.iter().all(fits), "{name}: {delays:?}");
            assert!(delays.iter().any(|it| *it != delays[0]), "{name}");
        }
    }
}

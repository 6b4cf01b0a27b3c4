//! The task of one object: it waits for a cause and for a slot in the work queue, then reconciles.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures::FutureExt;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::context::Retained;
use super::queue::Slot;
use super::tracked::Causes;
use super::{ReconcileContext, Requeue, Runtime, Tracked};
use crate::lock;

const SHORTEST_DRIFT_GAP: Duration = Duration::from_millis(250);
const LONGEST_DRIFT_GAP: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Schedule {
    due: Option<Instant>,
    /// When the last reconcile for drift ended, and how long the next must wait.
    drift: Option<(Instant, Duration)>,
    errors: u32,
}

impl Schedule {
    fn next(&self, causes: Causes, now: Instant) -> Option<Instant> {
        let for_change = (causes.change || causes.resync).then_some(now);
        let for_drift = (causes.drift).then(|| self.drift.map_or(now, |(last, gap)| last + gap));
        [for_change, for_drift, self.due]
            .into_iter()
            .flatten()
            .min()
    }

    /// An object that never rests, or a rival that keeps changing it back, gets ever fewer
    /// reconciles.
    fn drifted(&mut self, began: Instant, ended: Instant) {
        let is_restless = |(last, gap): &_| began < *last + *gap * 2 + Duration::from_secs(5);
        let gap = (self.drift.filter(is_restless)).map_or(SHORTEST_DRIFT_GAP, |(_, gap)| gap * 2);
        self.drift = Some((ended, gap.min(LONGEST_DRIFT_GAP)));
    }
}

impl Runtime {
    pub(super) async fn work_on(self: Arc<Self>, tracked: Arc<Tracked>) {
        let limit = self.queue.limit_of(&tracked.key.namespace);
        let (mut retained, mut schedule) = (Retained::default(), Schedule::default());
        while !self.stop.is_cancelled() {
            let (is_ours, causes, starts_afresh) = {
                let mut state = lock(&tracked.state);
                let starts_afresh = std::mem::take(&mut state.starts_afresh);
                (state.is_ours, state.causes, starts_afresh)
            };
            if starts_afresh {
                (retained, schedule) = Default::default();
            }
            if !is_ours && self.forget(&tracked) {
                return;
            }
            let Some(when) = schedule.next(causes, Instant::now()).filter(|_| is_ours) else {
                tracked.wake.notified().await;
                continue;
            };
            let slot = tokio::select! {
                slot = async {
                    sleep_until(when).await;
                    Box::pin(self.queue.admit(&limit, causes.change)).await
                } => slot,
                () = overtaken(&tracked, causes) => continue,
            };
            Box::pin(self.reconcile(&tracked, slot, &mut retained, &mut schedule)).await;
        }
    }

    async fn reconcile(
        self: &Arc<Self>,
        tracked: &Arc<Tracked>,
        slot: Slot,
        retained: &mut Retained,
        schedule: &mut Schedule,
    ) {
        let (_running, began) = (self.reconciles.read().await, Instant::now());
        let ctx = {
            let mut state = lock(&tracked.state);
            if state.starts_afresh || self.stop.is_cancelled() {
                return;
            }
            state.is_changing = state.causes.change;
            Arc::new(ReconcileContext {
                object: state.object(),
                causes: std::mem::take(&mut state.causes),
                cancel: state.running.insert(self.stop.child_token()).clone(),
                runtime: self.clone(),
                tracked: tracked.clone(),
                account: self.budget.account(),
                slot,
                retained: Retained {
                    memory: std::mem::take(&mut retained.memory),
                    ..Retained::default()
                }
                .into(),
                redactor: Default::default(),
            })
        };
        let key = &tracked.key;
        let (kind, namespace, name) = (key.kind.full_name(), &key.namespace, &key.name);
        let span = tracing::info_span!("reconcile", kind, namespace, object = name);
        let work = (ctx.account).pay_for(tracked.controller.reconcile(ctx.clone()));
        let work = AssertUnwindSafe(work).catch_unwind();
        let result = tokio::select! {
            result = work.instrument(span.clone()) => result,
            never = ctx.slot.age() => match never {},
        };
        let result = result.unwrap_or_else(|_| Err(anyhow!("this is a bug in Belay")));
        ctx.slot.release();
        {
            let mut state = lock(&tracked.state);
            (state.running, state.is_changing) = (None, false);
        }
        *retained = std::mem::take(&mut *lock(&ctx.retained));

        schedule.errors = result.as_ref().map_or(schedule.errors + 1, |_| 0);
        let next = result.unwrap_or_else(|error| {
            if !ctx.cancel.is_cancelled() {
                let error = ctx.redact(&format!("{error:#}"));
                tracing::error!(parent: &span, error, "the reconciliation has failed");
            }
            Requeue::backoff(schedule.errors, Duration::MAX)
        });
        schedule.due = match next {
            Requeue::OnChange => None,
            Requeue::After(delay) => Instant::now().checked_add(delay),
        };
        if ctx.causes.drift {
            schedule.drifted(began, Instant::now());
        }
    }
}

/// Resolves when the wait that `causes` called for is no longer the right one.
async fn overtaken(tracked: &Tracked, causes: Causes) {
    loop {
        tracked.wake.notified().await;
        let state = lock(&tracked.state);
        if state.starts_afresh || (!causes.change && state.causes != causes) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_drift_slows_down_but_holds_back_no_change() {
        let drift = Causes {
            drift: true,
            ..Causes::default()
        };
        let change = Causes {
            change: true,
            ..drift
        };
        let (mut schedule, start) = (Schedule::default(), Instant::now());
        let (mut now, mut reconciles) = (start, 0);
        assert_eq!(schedule.next(Causes::default(), now), None);
        while now < start + Duration::from_mins(10) {
            now = schedule.next(drift, now).unwrap();
            schedule.drifted(now, now);
            reconciles += 1;
        }
        assert_eq!(reconciles, 27);
        assert_eq!(schedule.next(change, now), Some(now));

        now += Duration::from_mins(2);
        schedule.drifted(now, now);
        assert_eq!(schedule.next(drift, now), Some(now + SHORTEST_DRIFT_GAP));
    }
}

//! One reconcile of an App: decides what it calls for, and when the next one is.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use belay_budget::Refusal;
use belay_manifest::Object;
use belay_spec::Options;

use super::dependencies::Obstacles;
use super::gate::Gate;
use super::identity::Connection;
use super::marks::{self, Hold, REQUEST, Request};
use super::progress::Progress;
use super::proposal::Proposal;
use super::waiting::Wait;
use super::{Adapter, Phase, Recalled, Rejection, Report, Steering, drift, input};
use crate::kind::Kind;
use crate::metrics::AppSeries;
use crate::runtime::{Controller, ReconcileContext, Requeue, Runtime, Wake, on_own_thread};

/// How often in a row a run makes way for others' memory before its status says so.
const QUIET_RETRIES: u32 = 4;

pub struct Reconciler(Arc<dyn Adapter>);

impl Reconciler {
    pub fn serving(adapter: impl Adapter + 'static) -> Arc<dyn Controller> {
        Arc::new(Self(Arc::new(adapter)))
    }
}

/// What this replica knows of an App. Without it, the first reconcile looks at everything.
#[derive(Default)]
pub(super) struct Memory {
    pub connection: Option<Arc<Connection>>,
    pub guard: Option<drift::Guard>,
    /// The input of the last run that went through.
    pub input: Option<String>,
    /// The plan that waits for approval, or has it and waits for a window.
    pub proposal: Option<Proposal>,
    /// Nothing has gone wrong since that run.
    pub is_settled: bool,
    /// Those of the last reconcile.
    settings: Option<String>,
    /// Reconciles in a row that have failed, or have had to wait.
    pub failures: u32,
    series: Option<AppSeries>,
}

pub(super) enum Ended {
    /// A sync has found nothing new.
    Unchanged,
    Interrupted,
    Blocked(Obstacles),
    Waiting(Wait),
    Deployed,
    /// With why its input cannot be had, if so.
    Held(Hold, Option<String>),
    Deleted,
}

pub(super) struct Run<'a> {
    pub adapter: &'a Arc<dyn Adapter>,
    pub ctx: &'a Arc<ReconcileContext>,
    pub progress: &'a Arc<Progress>,
    pub memory: &'a mut Memory,
    pub steering: Steering,
    pub gate: Gate,
    pub recalled: Recalled,
    /// What an error now would be put down to.
    pub reason: &'static str,
    pub sync_period: Duration,
    /// Whether a source can change without any watch seeing it.
    pub polls: bool,
    /// Unless it has been refused, or is an approval.
    pub request: Option<Request>,
    /// The App's own, once they are known.
    pub options: Option<Options>,
    /// A plan has been carried out.
    pub has_run: bool,
    /// Held during a repair, which must get to release the app's lock.
    pub writing: Arc<tokio::sync::Mutex<()>>,
}

#[async_trait]
impl Controller for Reconciler {
    fn kind(&self) -> Kind {
        self.0.kind()
    }

    async fn start(&self, runtime: &Arc<Runtime>) {
        self.0.start(runtime).await;
    }

    fn serves(&self, object: &Object) -> bool {
        self.0.serves(object)
    }

    fn wake(&self, old: &Object, new: &Object) -> Wake {
        let (before, now) = (self.0.steering(old), self.0.steering(new));
        let is_asked =
            (new.annotation(REQUEST)).is_some_and(|it| Some(it) != old.annotation(REQUEST));
        let is_outdated = is_asked || old.generation() != new.generation();
        // A pause lets the running deploy finish, and neither it nor a cancel stops a deletion.
        let interrupts = match new.is_being_deleted() {
            true => !old.is_being_deleted() || is_outdated,
            // Whether other sources make a difference, the running reconcile finds out by itself.
            false => {
                let is_overtaken = is_asked || input::settings(old) != input::settings(new);
                (now.canceled && !before.canceled) || (is_overtaken && !now.paused)
            }
        };
        if interrupts {
            Wake::Interrupt
        } else if is_outdated || marks::chosen_metadata(old) != marks::chosen_metadata(new) {
            Wake::Afterwards
        } else {
            Wake::No
        }
    }

    async fn reconcile(&self, ctx: Arc<ReconcileContext>) -> Result<Requeue> {
        let adapter = self.0.clone();
        on_own_thread(move || reconcile(adapter, ctx)).await
    }
}

async fn reconcile(adapter: Arc<dyn Adapter>, ctx: Arc<ReconcileContext>) -> Result<Requeue> {
    let (adapter, object) = (&adapter, &ctx.object);
    let (steering, recalled) = (adapter.steering(object), adapter.recall(object));
    let is_deleting = object.is_being_deleted();
    let report = Report {
        phase: Phase::under_way(object),
        message: if is_deleting { "deleting" } else { "deploying" }.into(),
        generation: object.generation().unwrap_or_default(),
        failures: recalled.failures,
        is_degraded: recalled.is_degraded && !is_deleting,
        ..Report::default()
    };
    // A retry of the same is not, until it gets somewhere.
    let is_news = recalled.is_suspended
        || (!recalled.is_ready && recalled.failure.is_none() && recalled.waiting.is_none())
        || (is_deleting && ctx.causes.change);
    let memory = ctx.memory::<tokio::sync::Mutex<Memory>>();
    let mut memory = memory.lock().await;
    let (is_first, settings) = (memory.settings.is_none(), input::settings(object));
    let is_same_spec =
        memory.settings.replace(settings.clone()) == Some(settings) || recalled.failure.is_some();
    let standing = (recalled.deploy_failure.clone()).filter(|_| is_same_spec && !is_deleting);
    let gauges = memory.series(&ctx).gauges.clone();
    let progress = Progress::new(
        adapter.clone(),
        ctx.clone(),
        gauges.clone(),
        report,
        standing,
        is_news,
    );
    let progress = Arc::new(progress);
    let mut run = Run {
        adapter,
        ctx: &ctx,
        progress: &progress,
        memory: &mut memory,
        steering,
        gate: Gate::default(),
        recalled,
        reason: "InvalidSpec",
        sync_period: ctx.config().sync_period(None),
        polls: false,
        request: None,
        options: None,
        has_run: false,
        writing: Arc::default(),
    };
    let next = run.reconcile().await;
    // The status may not say what happened, so the next reconcile must look again.
    run.memory.is_settled &= next.is_ok();
    let now = adapter.recall(&ctx.latest());
    // Nobody looks at a paused App, so its last verdict stands, as in its status.
    if !(now.is_suspended && run.recalled.is_suspended) || is_first {
        let was_ready = now.is_suspended && run.recalled.was_ready;
        gauges.ready.set((now.is_ready || was_ready).into());
    }
    gauges.waiting.set(now.waiting.is_some().into());
    let has_drifted = !ctx.latest().items(&["status", "drift"]).is_empty();
    gauges.drifted.set(has_drifted.into());
    gauges.paused.set(now.is_suspended.into());
    gauges.degraded.set(now.is_degraded.into());
    next
}

impl Memory {
    fn series(&mut self, ctx: &ReconcileContext) -> &AppSeries {
        let series = || ctx.runtime.metrics.of_app(&ctx.tracked.key);
        self.series.get_or_insert_with(series)
    }
}

impl Run<'_> {
    pub(super) fn series(&mut self) -> &AppSeries {
        self.memory.series(self.ctx)
    }

    async fn reconcile(&mut self) -> Result<Requeue> {
        let (ctx, progress) = (self.ctx, self.progress);
        if ctx.causes.change {
            self.memory.failures = 0;
        }
        // The large futures are boxed, or each frame above them would hold a copy on this thread's stack.
        let ended = if ctx.object.is_being_deleted() {
            progress.showing(Box::pin(self.delete())).await
        } else if self.steering.paused || self.steering.canceled {
            return self.suspend().await;
        } else {
            match ctx.object.annotation(REQUEST).map(Request::parse) {
                Some(Err(error)) => self.refuse(&error).await?,
                Some(Ok(Request::Approve(id))) => self.approve(&id).await?,
                request => self.request = request.transpose()?,
            }
            let deploy = belay_budget::apart(Box::pin(self.deploy()));
            progress.showing(deploy).await
        };
        let is_settled = matches!(
            ended,
            Ok(Ended::Unchanged | Ended::Deployed | Ended::Held(..))
        );
        let keeps_up = self.is_left_running(&ended);
        if !keeps_up {
            self.memory.is_settled = is_settled;
        }
        if !self.memory.is_settled {
            self.memory.guard.iter().for_each(drift::Guard::stand_down);
        }
        let lacks_room = ctx.account.refusal() == Some(Refusal::Busy);
        let next = match ended {
            Ok(Ended::Unchanged) => return Ok(self.next_sync()),
            Ok(Ended::Deleted | Ended::Interrupted) => return Ok(Requeue::OnChange),
            Err(_) if ctx.cancel.is_cancelled() => return Ok(Requeue::OnChange),
            Err(_) if lacks_room && self.memory.failures < QUIET_RETRIES => return Ok(self.retry()),
            Ok(Ended::Blocked(obstacles)) => self.block(obstacles).await?,
            Ok(Ended::Waiting(wait)) => self.wait(wait).await?,
            Ok(Ended::Deployed) => self.succeed().await?,
            Ok(Ended::Held(hold, trouble)) => self.hold(&hold, trouble).await?,
            Err(error) => self.fail(&error).await?,
        };
        marks::answer(ctx).await?;
        if keeps_up {
            self.keep_up().await;
        }
        Ok(next)
    }

    /// Whether the input has got nowhere, so that what was deployed before has to be looked after.
    fn is_left_running(&self, ended: &Result<Ended>) -> bool {
        let is_stuck = match ended {
            Ok(Ended::Waiting(wait)) => wait.plan.is_some(),
            Ok(ended) => matches!(ended, Ended::Blocked(_)),
            Err(error) => (error.downcast_ref::<Rejection>()).is_none_or(|it| !it.is_lasting),
        };
        is_stuck
            && self.recalled.has_deployed
            && !(self.has_run
                || self.ctx.cancel.is_cancelled()
                || self.ctx.object.is_being_deleted())
    }

    pub(super) fn next_sync(&self) -> Requeue {
        if self.polls || (self.memory.guard.as_ref()).is_none_or(drift::Guard::needs_syncs) {
            Requeue::sync(self.sync_period)
        } else {
            Requeue::OnChange
        }
    }

    pub(super) fn retry(&mut self) -> Requeue {
        self.memory.failures = self.memory.failures.saturating_add(1);
        Requeue::backoff(self.memory.failures, self.sync_period)
    }
}

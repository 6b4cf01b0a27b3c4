//! Repairs what an App runs while its input cannot be deployed.
//!
//! A source may be down, a commit broken or a dependency late. The newest revision is in the
//! records, so repairing it needs none of them. The status is left to say what is wrong.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use belay_engine::{Events, Plan};
use belay_pipeline::{Deployed, Deployer, Review, Wanted};

use super::gate::Purpose;
use super::progress::ensure_good;
use super::reconcile::Run;
use super::waiting::{Stopped, Wait};
use super::{drift, repair};

/// How long drift waits for a server that does not answer.
const PATIENCE: Duration = Duration::from_secs(3);

impl Run<'_> {
    /// Awaits `work`, which asks servers, and repairs drift in the meantime.
    pub(super) async fn keeping_up<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = Box::pin(work);
        loop {
            if let Ok(done) = tokio::time::timeout(PATIENCE, &mut work).await {
                return done;
            }
            let guard = self.memory.guard.as_ref();
            if self.memory.is_settled && guard.is_some_and(drift::Guard::has_moved) {
                self.keep_up().await;
            }
        }
    }

    pub(super) async fn keep_up(&mut self) {
        let writing = self.writing.clone();
        let _writing = writing.lock().await;
        self.memory.input = None;
        let kept = belay_budget::apart(Box::pin(self.repair_newest())).await;
        self.memory.is_settled = kept.as_ref().is_ok_and(|is_guarded| *is_guarded);
        if !self.memory.is_settled {
            self.memory.guard.iter().for_each(drift::Guard::stand_down);
        }
        if let Err(error) = kept {
            let error = self.progress.presentable(&format!("{error:#}"));
            tracing::debug!(error, "cannot repair the running revision");
        }
    }

    /// Whether there is a revision to keep up.
    async fn repair_newest(&mut self) -> Result<bool> {
        let destination = self.adapter.destination(self.ctx).await?;
        let given = (self.options.clone()).unwrap_or_else(|| destination.delete.clone());
        let cancel = self.ctx.cancel.child_token();
        let (store, mut options) = self
            .connect(&destination, Default::default(), given)
            .await?;
        if self.is_at_rest(&store.cluster).await {
            return Ok(true);
        }
        let newest = store.head().await?.state.history.pop();
        let engine = &mut options.planning.engine;
        let Some(newest) = newest.filter(|it| it.outcome.is_good() && !engine.preview) else {
            return Ok(false);
        };
        (engine.is_upkeep, engine.diffs, engine.skip_hooks) = (true, true, true);
        // The input may come back at any moment, and the App is not ready in any case.
        options.run.wait.enabled = false;
        let gate = self.adapter.gate(&self.ctx.object)?;
        let review: Review = Arc::new(move |plan: &Plan| {
            ensure!(!plan.makes_revision(), "it would be more than a repair");
            let barrier = gate.barrier(Purpose::Repair, false, jiff::Timestamp::now());
            let Some((barrier, opening)) = barrier.filter(|_| plan.has_changes()) else {
                return Ok(());
            };
            let (drift, plan) = (repair::describe(plan), None);
            Err(Stopped(Wait {
                barrier,
                opening,
                plan,
                drift,
            })
            .into())
        });
        self.memory.guard.iter().for_each(drift::Guard::stand_down);
        let plugins = self.ctx.runtime.sources.plugins().clone();
        let deployer = Deployer::new(store.cluster, store.app, plugins, Events::new(drop), cancel);
        let wanted = Wanted::Revision(Some(newest.number));
        let deployed = Box::pin(deployer.deploy(&wanted, &options, &review)).await;
        match deployed.as_ref().map_err(|it| it.downcast_ref()) {
            Ok(_) => self.note_drift(&[]).await?,
            Err(Some(Stopped(wait))) => self.note_drift(&wait.drift).await?,
            Err(None) => {}
        }
        let deployed = deployed?;
        self.tell_of_repair(&deployed).await;
        ensure_good(&deployed.summary)?;
        self.guard(&deployed.summary);
        Ok(true)
    }

    /// Records an Event if the run has put a good revision back as it was.
    pub(super) async fn tell_of_repair(&mut self, deployed: &Deployed) {
        let (summary, newest) = (&deployed.summary, deployed.plan.baseline().newest());
        let is_repair = summary.revision.is_none() && summary.written > 0;
        if !is_repair || !newest.is_some_and(|it| it.outcome.is_good()) {
            return;
        }
        let lines = repair::describe(&deployed.plan);
        for line in &lines {
            self.progress.say(&format!("repaired {line}"));
        }
        let detail = self.progress.presentable(&lines.join("; "));
        tracing::info!(detail, "the App is repaired");
        self.series().repairs.inc();
        self.ctx.event(false, "Repaired", &detail).await;
    }
}

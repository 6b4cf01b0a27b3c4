//! Takes an App's job through the pipeline, as the App's own identity.
//!
//! Newer input interrupts the job. A deploy that fails is rolled back if the App asks for that, and
//! the App is then held on the earlier revision until it renders something else.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use belay_cluster::records::{APP_LABEL, Outcome, RevisionInfo};
use belay_engine::{Change, Plan, Summary};
use belay_manifest::Object;
use belay_pipeline::{Deployed, Review, Wanted};
use jiff::Timestamp;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::home::RecordLocation;
use super::job::Job;
use super::marks::{self, APPROVED, HOME, Hold, NAMESPACES};
use super::member::MemberSpec;
use super::overtaking::{overtaken, sources_changed};
use super::progress::{Progress, ensure_good};
use super::reconcile::{Ended, Run};
use super::rollback::{self, not_undone};
use super::waiting::Stopped;
use super::{Footprint, Report, drift};
use crate::lock;
use crate::runtime::{Cause, with_finalizers};

impl Run<'_> {
    pub(super) async fn deploy(&mut self) -> Result<Ended> {
        let (ctx, adapter, writing) = (self.ctx, self.adapter, self.writing.clone());
        let cancel = ctx.cancel.child_token();
        let superseded = async {
            cancel.run_until_cancelled(sources_changed(ctx)).await;
            // A repair that is under way has to release the app's lock first.
            drop(writing.lock().await);
        };
        let prepared = tokio::select! {
            prepared = Box::pin(self.prepare(&cancel)) => prepared,
            () = superseded => return Ok(Ended::Interrupted),
        };
        if !matches!(prepared, Ok(Err(_))) {
            self.series().attempts.inc();
        }
        let job = match prepared? {
            Ok(job) => job,
            Err(ended) => return Ok(ended),
        };
        // It never ends, so that a cancelled run still gets to record how far it came.
        let cancel_if_overtaken = async {
            Box::pin(overtaken(&**adapter, ctx, &job)).await;
            ctx.tracked.enqueue(Cause::Change);
            cancel.cancel();
            std::future::pending::<std::convert::Infallible>().await
        };
        let started = Instant::now();
        let ended = tokio::select! {
            ended = Box::pin(self.carry_out(&job, &cancel)) => ended,
            never = cancel_if_overtaken => match never {},
        };
        ctx.runtime.metrics.step_took("deploy", started.elapsed());
        match ended {
            Err(_) if cancel.is_cancelled() => Ok(Ended::Interrupted),
            Err(ref error) if let Some(Stopped(wait)) = error.downcast_ref() => {
                Ok(Ended::Waiting(wait.clone()))
            }
            // The cluster no longer fits the plan that was kept, so it takes a new one.
            Err(_) if matches!(job.wanted, Wanted::Saved(_)) && !self.has_run => {
                ctx.tracked.enqueue(Cause::Resync);
                Ok(Ended::Interrupted)
            }
            ended => ended,
        }
    }

    async fn carry_out(&mut self, job: &Job, cancel: &CancellationToken) -> Result<Ended> {
        if job.options.planning.engine.preview {
            return Box::pin(self.preview(job)).await;
        }
        let mut hold = job.hold.clone();
        let mut deployed = self.pipeline(job, &job.wanted, hold.as_ref()).await?;
        if hold.is_none() && job.options.rollback_on_failure && !cancel.is_cancelled() {
            hold = self.hold_after(&deployed, &job.deployer.store).await?;
            if let Some(hold) = &mut hold {
                deployed = self.roll_back(job, deployed, hold).await?;
            }
        }
        if let Some(hold) = &mut hold {
            hold.copy = deployed.summary.revision.unwrap_or(hold.copy);
            self.note(Some(hold)).await?;
            ensure_good(&deployed.summary).with_context(|| not_undone(hold))?;
        }
        if has_gone_down(&deployed) {
            self.reason = "Degraded";
            self.progress.degrade();
        }
        ensure_good(&deployed.summary)?;
        self.guard(&deployed.summary);
        self.memory.input = job.input.clone().ok();
        Ok(match hold {
            Some(hold) => Ended::Held(hold, job.input.clone().err()),
            None => Ended::Deployed,
        })
    }

    /// The hold is noted first, so that no restart deploys the failed input again.
    async fn roll_back(
        &mut self,
        job: &Job,
        failed: Deployed,
        hold: &mut Hold,
    ) -> Result<Deployed> {
        self.series().failures.inc();
        hold.input = job.input.clone().unwrap_or_default();
        let render = lock(&job.imprint).clone();
        if let Some(render) = render {
            hold.renders = rollback::sealed(&render, &job.deployer.store).await?;
        }
        self.note(Some(hold)).await?;
        let earlier = Wanted::Undone(failed.failed_revision().unwrap_or_default());
        // Its plan is not needed any more, and may be large.
        drop(failed);
        let undone = self.pipeline(job, &earlier, Some(hold)).await;
        undone.with_context(|| not_undone(hold))
    }

    /// Has a change to the objects, from the state that a run has left, bring another reconcile.
    pub(super) fn guard(&mut self, summary: &Summary) {
        let (memory, ctx) = (&mut *self.memory, self.ctx);
        if let Some(connection) = &memory.connection {
            (ctx.runtime.drift).guard(&mut memory.guard, &ctx.tracked, connection, summary);
        }
    }

    /// Plans and runs once, and puts the result into the report.
    async fn pipeline(
        &mut self,
        job: &Job,
        wanted: &Wanted,
        hold: Option<&Hold>,
    ) -> Result<Deployed> {
        self.memory.guard.iter().for_each(drift::Guard::stand_down);
        self.memory.is_settled = false;
        let proposed = Arc::default();
        let review = self.review(job, self.gatekeeper(job, hold, &proposed));
        let deployed = Box::pin(job.deployer.deploy(wanted, &job.options, &review)).await;
        self.memory.proposal = lock(&proposed).take();
        let deployed = deployed.inspect_err(|_| self.blame_step())?;
        self.has_run = true;
        self.tell_of_repair(&deployed).await;
        self.note_drift(&[]).await?;
        let summary = &deployed.summary;
        let mut history = deployed.plan.baseline().head.state.history.clone();
        let was_final = history.last().is_some_and(|it| it.outcome.is_good());
        if (summary.revision.is_some() || !was_final) && summary.outcome != Outcome::Interrupted {
            history = job.deployer.store.head().await?.state.history;
        }
        self.progress
            .edit(|report| report_run(report, summary, &history, hold));
        if deployed.plan.deletes_app() {
            (self.progress).edit(|report| report.message = "its objects are deleted".into());
        }
        if let Some(revisions) = self.progress.report().revisions() {
            self.progress.say(&revisions);
        }
        Ok(deployed)
    }

    async fn preview(&mut self, job: &Job) -> Result<Ended> {
        let plan = job.deployer.preview(&job.wanted, &job.options.planning);
        let plan = plan.await.inspect_err(|_| self.blame_step())?;
        for Change { op, id, .. } in plan.changes().iter().filter(|it| it.op.is_listed()) {
            self.progress.say(&format!("would {op} {id}"));
        }
        let message = format!("only planned: {}", plan.summary());
        self.progress.say(&message);
        self.progress.edit(|report| report.message = message);
        self.progress.make_news();
        (self.memory.guard, self.memory.input) = (None, job.input.clone().ok());
        Ok(Ended::Deployed)
    }

    /// Templaters run inside the pipeline's planning.
    fn blame_step(&mut self) {
        if self.progress.report().deploy.is_none() {
            self.reason = "TemplateFailed";
        }
    }

    /// Before the first write, gives the resource its finalizers and notes where the objects go.
    fn review(&self, job: &Job, gatekeeper: Review) -> Review {
        let (ctx, progress) = (self.ctx.clone(), self.progress.clone());
        let (store, identity) = (job.deployer.store.clone(), job.identity.clone());
        let finalizers = self.adapter.finalizers(&ctx.object);
        let who = job.options.run.who.clone();
        let runtime = tokio::runtime::Handle::current();
        Arc::new(move |plan: &Plan| {
            // Whatever was refused memory may have been passed over, and be missing from the plan.
            if let Some(refusal) = ctx.account.refusal() {
                return Err(refusal.into());
            }
            (MemberSpec::of(&ctx.object).iter()).try_for_each(|it| it.check(plan))?;
            gatekeeper(plan)?;
            let footprint = Footprint::of(plan, format!("{APP_LABEL}={}", store.app.label()));
            let mut namespaces = footprint.namespaces.clone();
            namespaces.insert(store.app.namespace.clone());
            let namespaces = Vec::from_iter(namespaces).join(",");
            let home = RecordLocation::new(&ctx.object, &identity, &store, &plan.baseline().vault);
            let home = json!(home).to_string();
            report_plan(&progress, plan, footprint, &who);
            runtime.block_on(ctx.edit_metadata(|object: &Object| {
                let notes = [
                    (NAMESPACES, Some(&*namespaces)),
                    (HOME, Some(&*home)),
                    (APPROVED, None),
                ];
                let mut edit = marks::annotate(object, &notes);
                if let Some(all) = with_finalizers(object, &finalizers) {
                    edit.get_or_insert_default()["finalizers"] = all.into();
                }
                edit
            }))
        })
    }
}

fn report_plan(progress: &Progress, plan: &Plan, footprint: Footprint, who: &str) {
    progress.say(&format!("plan: {}", plan.summary()));
    for Change { op, id, notes, .. } in plan.data() {
        let notes = String::from_iter(notes.iter().map(|note| format!(" ({note})")));
        progress.say(&format!("stored data: {op} {id}{notes}"));
    }
    progress.edit(|report| report.footprint = Some(footprint));
    if plan.makes_revision() {
        progress.start_afresh();
        progress.edit(|report| {
            report.running = plan.baseline().head.state.last_good().cloned();
            report.attempted = Some(next_revision(plan, who));
        });
    } else if plan.has_changes() {
        progress.make_news();
        progress.edit(|report| report.message = "repairing".into());
    }
}

fn report_run(
    report: &mut Report,
    summary: &Summary,
    history: &[RevisionInfo],
    hold: Option<&Hold>,
) {
    report.made_revision |= summary.revision.is_some();
    report.revision = history.last().map(|it| it.number);
    report.running = history.iter().rfind(|it| it.outcome.is_good()).cloned();
    let attempted = hold.map_or(history.last(), |hold| rollback::left(hold, history));
    report.attempted = attempted.cloned();
    report.message = match report.revision {
        Some(number) => format!("revision {number} is deployed"),
        None => "deployed".into(),
    };
    let objects = summary.objects.iter();
    report.objects = Vec::from_iter(objects.map(|it| (it.id.clone(), it.verdict.clone())));
}

/// The revision that `plan` is about to make.
fn next_revision(plan: &Plan, who: &str) -> RevisionInfo {
    let newest = plan.baseline().newest();
    RevisionInfo {
        number: newest.map_or(1, |it| it.number.saturating_add(1)),
        who: who.into(),
        when: Timestamp::now(),
        lineage: (plan.revision().map(|it| it.lineage.clone())).unwrap_or_default(),
        ..RevisionInfo::default()
    }
}

/// Whether a revision that was up is down, though all of it is in place.
fn has_gone_down(deployed: &Deployed) -> bool {
    let (summary, newest) = (&deployed.summary, deployed.plan.baseline().newest());
    let was_up = newest.is_some_and(|it| it.outcome == Outcome::Succeeded);
    let is_in_place = summary.revision.is_none() && summary.not_done == 0;
    was_up && is_in_place && summary.outcome == Outcome::Failed
}

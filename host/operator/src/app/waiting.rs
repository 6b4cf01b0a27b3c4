//! Stops a plan at the App's gate, and says in the status what it waits for.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use belay_engine::Plan;
use belay_manifest::{Object, digest};
use belay_pipeline::{Review, Wanted};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::gate::{Barrier, Purpose};
use super::job::Job;
use super::marks::{self, APPROVED, Approval, Hold, Request};
use super::proposal::{Proposal, ShownPlan};
use super::reconcile::Run;
use super::{App, Phase, Report, input, repair};
use crate::lock;
use crate::runtime::{ReconcileContext, Requeue};

#[derive(Clone, Debug)]
pub struct Wait {
    pub barrier: Barrier,
    /// When a window opens, if none is open.
    pub opening: Option<Timestamp>,
    pub plan: Option<ShownPlan>,
    /// What a repair would put right.
    pub drift: Vec<String>,
}

/// How a review ends that has stopped a plan.
#[derive(Debug, thiserror::Error)]
#[error("the plan has to wait")]
pub struct Stopped(pub Wait);

impl Wait {
    pub fn message(&self) -> String {
        let window = match self.opening {
            Some(time) => format!("the next window opens at {time:.0}"),
            None => "no window is due to open".into(),
        };
        let drift = self.drift.join("; ");
        match (self.barrier, &self.plan) {
            (Barrier::Approval, Some(ShownPlan { id, summary, .. })) => {
                let window = self.opening.map(|_| format!("; {window}"));
                let window = window.unwrap_or_default();
                format!("plan {id} waits for approval: {summary}{window}")
            }
            (Barrier::Drift, _) => format!("drift is not repaired: {drift}"),
            (_, Some(plan)) => format!("{window}; waiting with {}", plan.summary),
            (_, None) => format!("{window}; waiting to repair {drift}"),
        }
    }
}

/// Of all that shapes a plan beside its render.
pub fn settings(object: &Object, app: &App) -> String {
    let annotated = belay_dialects::DATA_ANNOTATIONS.map(|it| object.annotation(it));
    let siblings = ["siblings", "unknownSibling"].map(|it| object.at(&["spec", "member", it]));
    digest(&json!([
        siblings,
        input::settings(object),
        app.spec.options,
        annotated
    ]))
}

impl Run<'_> {
    /// Notes the approval, which outlasts the request as the plan may have to wait for a window.
    pub(super) async fn approve(&mut self, id: &str) -> Result<()> {
        let object = &self.ctx.object;
        match object.text(&["status", "plan", "id"]) {
            // An interrupted run has noted it already.
            _ if Approval::of(object).is_some_and(|it| it.plan == id) => Ok(()),
            "" => self.refuse(&anyhow!("no plan waits for approval")).await,
            waiting if waiting != id => {
                let error = anyhow!("plan {id} does not wait for approval; plan {waiting} does");
                self.refuse(&error).await
            }
            _ => {
                let (plan, by) = (id.into(), marks::asker(object));
                let note = json!(Approval { plan, by }).to_string();
                let edit = |it: &Object| marks::annotate(it, &[(APPROVED, Some(&note))]);
                self.ctx.edit_metadata(edit).await
            }
        }
    }

    /// Fails with [`Stopped`] on a plan that has to wait, and then leaves it in `proposed`.
    pub(super) fn gatekeeper(
        &self,
        job: &Job,
        hold: Option<&Hold>,
        proposed: &Arc<Mutex<Option<Proposal>>>,
    ) -> Review {
        let (gate, ctx, proposed) = (self.gate.clone(), self.ctx.clone(), proposed.clone());
        let (store, planning) = (job.deployer.store.clone(), job.options.planning.clone());
        let (input, settings) = (job.input.clone().unwrap_or_default(), job.settings.clone());
        let (imprint, approval) = (job.imprint.clone(), Approval::of(&ctx.latest()));
        let is_saved = matches!(job.wanted, Wanted::Saved(_));
        let kept = self.memory.proposal.clone().filter(|_| is_saved);
        let is_kicked = matches!(self.request, Some(Request::Kick | Request::LeaveBehind));
        let going_back = hold.map(|it| match it.cause {
            Some(_) => Purpose::Undo,
            None => Purpose::Rollback,
        });
        Arc::new(move |plan: &Plan| {
            if !gate.may_hold() || !plan.has_changes() {
                return Ok(());
            }
            let is_new = plan.makes_revision() || plan.revision().is_none();
            let is_good = (plan.baseline().newest()).is_some_and(|it| it.outcome.is_good());
            let mut purpose = match going_back {
                Some(purpose) if is_new || !is_good => purpose,
                _ if is_new => Purpose::Change,
                _ if is_good => Purpose::Repair,
                _ => Purpose::Retry,
            };
            let now = Timestamp::now();
            if gate.barrier(purpose, is_kicked, now).is_none() {
                return Ok(());
            }
            let from = [ctx.object.uid(), &input, &settings];
            let proposal = match kept.clone() {
                _ if purpose == Purpose::Repair => None,
                None => {
                    let imprint = lock(&imprint).clone();
                    Some(Proposal::new(plan, &store, &planning, from, imprint)?)
                }
                kept => kept,
            };
            let shown = proposal.as_ref().map(|it| it.shown.clone());
            if (shown.as_ref().zip(approval.as_ref())).is_some_and(|it| it.0.id == it.1.plan) {
                purpose = Purpose::Approved;
            }
            let Some((barrier, opening)) = gate.barrier(purpose, is_kicked, now) else {
                return Ok(());
            };
            let needs_keeping = matches!(purpose, Purpose::Change | Purpose::Approved);
            *lock(&proposed) = proposal.filter(|_| gate.requires_approval && needs_keeping);
            Err(Stopped(Wait {
                barrier,
                opening,
                drift: shown
                    .as_ref()
                    .map_or_else(|| repair::describe(plan), |_| vec![]),
                plan: shown,
            })
            .into())
        })
    }

    pub(super) async fn wait(&mut self, mut wait: Wait) -> Result<Requeue> {
        let (ctx, message) = (self.ctx, self.progress.presentable(&wait.message()));
        let lines = wait.plan.iter_mut().flat_map(|it| &mut it.changes);
        lines.for_each(|line| *line = ctx.redact(line));
        let id = wait.plan.as_ref().map(|it| it.id.clone());
        if Approval::of(&ctx.latest()).is_some_and(|it| Some(&it.plan) != id.as_ref()) {
            withdraw_approval(ctx).await?;
        }
        let is_same = self.recalled.waiting.as_ref() == Some(&message)
            && ctx.object.text(&["status", "plan", "id"]) == id.unwrap_or_default();
        if !is_same || self.has_more_to_say() {
            let report = Report {
                message,
                failures: 0,
                wait: Some(wait.clone()),
                deploy: None,
                ..self.progress.conclude(Phase::Blocked, None)
            };
            let is_news = !is_same && wait.barrier != Barrier::Drift;
            let event = is_news.then_some(wait.barrier.reason());
            self.announce(&report, event).await?;
        }
        if wait.plan.is_none() {
            self.note_drift(&wait.drift).await?;
        }
        self.memory.failures = 0;
        // No watch tells when what stands in the cluster comes to match, or no longer fits the plan.
        let left = wait.opening.map(|it| it.duration_since(Timestamp::now()));
        let left = left.map(|it| Duration::try_from(it).unwrap_or_default());
        Ok(match left.filter(|it| *it < self.sync_period) {
            Some(left) => Requeue::After(left),
            None => Requeue::sync(self.sync_period),
        })
    }

    /// It has a field of its own, as the conditions may be about input that cannot be deployed.
    pub(super) async fn note_drift(&mut self, lines: &[String]) -> Result<()> {
        let lines = Vec::from_iter(lines.iter().map(|it| self.progress.presentable(it)));
        let mut status = Object(self.ctx.latest().at(&["status"]).clone());
        if status.items(&["drift"]) == lines {
            return Ok(());
        }
        status.remove(&["drift"]);
        if !lines.is_empty() {
            let detail = lines.join("; ");
            tracing::warn!(detail, "the App has drifted");
            self.ctx.event(true, "Drifted", &detail).await;
            status.set(&["drift"], Value::from(lines));
        }
        self.ctx.set_status(status.0).await
    }
}

/// An approval serves once.
pub async fn withdraw_approval(ctx: &ReconcileContext) -> Result<()> {
    let edit = |it: &Object| marks::annotate(it, &[(APPROVED, None)]);
    ctx.edit_metadata(edit).await
}

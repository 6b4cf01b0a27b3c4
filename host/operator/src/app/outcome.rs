//! Turns the end of an App's reconcile into status, Events, metrics and the time of the next.

use std::time::Duration;

use anyhow::Result;
use belay_cluster::records::{Lineage, Outcome, RevisionInfo};
use belay_manifest::clipped;
use jiff::Timestamp;

use super::dependencies::Obstacles;
use super::marks::{self, Hold};
use super::reconcile::Run;
use super::troubles::is_same_cause;
use super::{DEGRADED, Failure, Phase, Rejection, Report};
use crate::runtime::Requeue;

/// Leaves room in an Event for the revisions.
const MAX_CAUSE_BYTES: usize = 600;

impl Run<'_> {
    /// Writes the status. If that changes it and `event` gives a reason, also an Event and a log line.
    pub(super) async fn announce(&self, report: &Report, event: Option<&str>) -> Result<()> {
        let before = self.ctx.latest();
        self.progress.write(report).await?;
        let has_changed = self.ctx.latest().at(&["status"]) != before.at(&["status"]);
        if let Some(reason) = event.filter(|_| has_changed) {
            let detail = (report.failure.as_ref()).map_or(&report.message, |it| &it.message);
            let revisions = report.revisions();
            match report.failure {
                Some(_) => tracing::warn!(reason, detail, revisions, "the App has failed"),
                None => tracing::info!(reason, detail, revisions, "the App's state has changed"),
            }
            let message = revisions.map_or(detail.clone(), |revisions| {
                format!("{}; {revisions}", clipped(detail, MAX_CAUSE_BYTES))
            });
            (self.ctx.event(report.failure.is_some(), reason, &message)).await;
        }
        Ok(())
    }

    /// The reconcile goes on as if nothing had been asked.
    pub(super) async fn refuse(&mut self, error: &anyhow::Error) -> Result<()> {
        let cause = self.progress.presentable(&format!("{error:#}"));
        self.request = None;
        self.ctx.event(true, "RequestRefused", &cause).await;
        marks::answer_with(self.ctx, Some(&cause)).await
    }

    pub(super) async fn suspend(&mut self) -> Result<Requeue> {
        (self.memory.guard, self.memory.is_settled) = (None, false);
        self.memory.proposal = None;
        let word = if self.steering.canceled {
            "Canceled"
        } else {
            "Paused"
        };
        let report = Report {
            message: word.to_lowercase(),
            ..self.progress.conclude(Phase::Suspended, None)
        };
        let is_new = !self.recalled.is_suspended;
        self.announce(&report, is_new.then_some(word)).await?;
        let left = (self.steering.paused_until).map(|until| until.duration_since(Timestamp::now()));
        Ok(left.map_or(Requeue::OnChange, |left| {
            Requeue::After(left.try_into().unwrap_or(Duration::ZERO) + Duration::from_secs(1))
        }))
    }

    pub(super) async fn block(&mut self, obstacles: Obstacles) -> Result<Requeue> {
        let report = Report {
            message: obstacles.message,
            fetch: None,
            ..self.progress.conclude(Phase::Blocked, None)
        };
        self.announce(&report, Some("DependencyNotReady")).await?;
        Ok(match self.recalled.has_deployed {
            _ if obstacles.is_passing => self.retry(),
            true => self.next_sync(),
            false => Requeue::OnChange,
        })
    }

    /// Whether a run that has ended as the last one did has anything to add to the status.
    pub(super) fn has_more_to_say(&self) -> bool {
        let (recalled, source) = (&self.recalled, self.progress.report().source);
        let is_other_source =
            recalled.source.is_some() && source.is_some() && recalled.source != source;
        self.progress.is_news() || is_other_source || recalled.is_degraded || recalled.is_incomplete
    }

    pub(super) async fn succeed(&mut self) -> Result<Requeue> {
        self.memory.failures = 0;
        self.series().successes.inc();
        self.progress.recover();
        let report = Report {
            failures: 0,
            ..self.progress.conclude(Phase::Succeeded, None)
        };
        let recalled = &self.recalled;
        let event = if report.made_revision || self.request.is_some() || !recalled.has_deployed {
            Some("Deployed")
        } else {
            (recalled.failure.is_some() || self.progress.was_ever_degraded()).then_some("Recovered")
        };
        if self.has_more_to_say() || !recalled.is_ready {
            self.announce(&report, event).await?;
        }
        Ok(self.next_sync())
    }

    pub(super) async fn hold(&mut self, hold: &Hold, trouble: Option<String>) -> Result<Requeue> {
        self.progress.recover();
        let lines = [Some(hold.describe()), trouble.clone()]
            .into_iter()
            .flatten();
        let message = self.progress.presentable(&Vec::from_iter(lines).join("\n"));
        if self.has_more_to_say() || self.recalled.failure.as_ref() != Some(&message) {
            self.announce_failure("RolledBack", message).await?;
        }
        if trouble.is_some() {
            return Ok(self.retry());
        }
        self.memory.failures = 0;
        Ok(self.next_sync())
    }

    pub(super) async fn fail(&mut self, error: &anyhow::Error) -> Result<Requeue> {
        if !self.ctx.object.is_being_deleted() {
            self.series().failures.inc();
        }
        let rejection = error.downcast_ref::<Rejection>();
        let reason = rejection.map_or(self.reason, |it| it.reason);
        // The other hints speak of flags.
        let hint = belay_pipeline::hint(error).filter(|_| reason == "FetchFailed");
        let hint = hint.map(|it| format!("; {it}")).unwrap_or_default();
        let message = self.progress.presentable(&format!("{error:#}{hint}"));
        let who = &self.ctx.runtime.who;
        self.progress.edit(|report| {
            if let Some(source) = report.source.as_ref().filter(|_| !self.has_run) {
                report.attempted = Some(RevisionInfo {
                    who: who.clone(),
                    when: Timestamp::now(),
                    outcome: Outcome::Failed,
                    cause: Some(clipped(&message, MAX_CAUSE_BYTES)),
                    lineage: Lineage::of_sources(source.split(", ")),
                    ..RevisionInfo::default()
                });
            }
        });
        self.announce_failure(reason, message).await?;
        let usual = self.retry();
        let retry = super::fetch_retry::after(error, self.memory.failures, self.sync_period)
            .unwrap_or(usual);
        Ok(match rejection {
            Some(rejection) if rejection.is_lasting => Requeue::OnChange,
            _ => retry,
        })
    }

    async fn announce_failure(&self, reason: &'static str, message: String) -> Result<()> {
        let phase = match self.ctx.object.is_being_deleted() {
            true => Phase::DeleteFailed,
            false => Phase::Failed,
        };
        let concluded = self.progress.conclude(phase, Some(&message));
        let standing = self.progress.standing_failure();
        let before = (self.recalled.failure.as_ref()).or(standing.as_ref().map(|it| &it.message));
        // A crash loop is one fault, whichever part of it a run has ended in.
        let is_same = (standing.is_some() && concluded.is_degraded && self.recalled.is_degraded)
            || before.is_some_and(|it| is_same_cause(it, &message));
        let is_new = !is_same || concluded.made_revision;
        let message = match concluded.is_degraded && reason != "RolledBack" && self.has_run {
            true => format!("{DEGRADED}{message}"),
            false => message,
        };
        let failure = Failure { reason, message };
        let report = Report {
            message: failure.headline(),
            failures: self.recalled.failures.saturating_add(1),
            failure: Some(failure),
            ..concluded
        };
        self.announce(&report, is_new.then_some(reason)).await
    }
}

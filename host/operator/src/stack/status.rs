//! The status of a Stack, which adds up those of its Apps. No I/O.

use belay_manifest::{Object, at_most, clipped, count};
use belay_spec::schema::{sparse, stored};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decide::{Own, Reading};
use crate::app::gate::Barrier;
use crate::app::member::Standing;
use crate::app::{Failure, Phase, Report, Wait};
use crate::native::status::{Condition, conditions};
use crate::steer::Overview;

const MOST_LISTED: usize = 500;
const MOST_NAMED: usize = 5;
const MAX_MESSAGE_BYTES: usize = 300;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("serverDefault" = {"observedGeneration": -1}))]
pub struct Status {
    observed_generation: i64,
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    conditions: Vec<Condition>,
    /// The Stack's state, in one line.
    summary: Option<String>,
    /// The revision of the source that the Apps are at.
    source_revision: Option<String>,
    /// Up to 500 apps. Those that need attention come first.
    apps: Vec<Line>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Line {
    /// `NAMESPACE/NAME` of its records.
    app: String,
    /// Its App, if it has one.
    name: Option<String>,
    /// As in `belay app list`, or `refused`, `skipped`, `left`, `absent` or `on-request`.
    state: String,
    message: Option<String>,
    #[serde(skip)]
    barrier: Option<Barrier>,
}

impl Line {
    /// `is_to_go` is for an app that is to be deleted, now or once nothing is in the way.
    pub fn of(app: &Object, own: &Own, is_to_go: bool) -> Self {
        let overview = Overview::of_own(app);
        let conditions = app.items(&["status", "conditions"]);
        let has_reason = |it: &Barrier| conditions.iter().any(|one| one["reason"] == it.reason());
        let barrier = Barrier::ALL.into_iter().find(has_reason);
        let is_on_request = own.member.on_request == Some(true) && barrier.is_some();
        let (state, message) = match (own.member.standing, overview.state) {
            (Some(Standing::Skipped), _) => ("skipped", None),
            (Some(Standing::Left), _) if let Some(reason) = &own.member.stays => {
                let message = format!("it has left the stack, and is not pruned, as {reason}");
                ("left", Some(message))
            }
            (Some(Standing::Left), _) if is_to_go => {
                ("deleting", Some("it is not deleted yet".into()))
            }
            (Some(Standing::Left), _) => (
                "left",
                Some("it has left the stack, and spec.prune is not set".into()),
            ),
            (Some(Standing::Absent), "ready") => ("absent", None),
            (Some(Standing::Absent), "progressing") => ("deleting", None),
            (None, "waiting") if is_on_request => ("on-request", Some(overview.message)),
            (_, "ready") => ("ready", None),
            // Its words are of an earlier spec, or change every few seconds.
            (_, "progressing") => ("progressing", None),
            (_, state) => (state, Some(overview.message)),
        };
        Self {
            app: own.title(),
            name: Some(app.name().into()),
            state: state.into(),
            message: message.map(|it| clipped(&it, MAX_MESSAGE_BYTES)),
            barrier: barrier.filter(|_| matches!(state, "waiting" | "drifted")),
        }
    }

    pub fn without_app(app: &str, state: &str, message: Option<&str>) -> Self {
        Self {
            app: app.into(),
            state: state.into(),
            message: message.map(|it| clipped(it, MAX_MESSAGE_BYTES)),
            ..Self::default()
        }
    }

    /// The lower, the more it needs attention.
    fn rank(&self) -> u8 {
        match &*self.state {
            "failed" | "rolled-back" | "refused" => 0,
            "degraded" => 1,
            "waiting" | "drifted" => 2,
            "progressing" | "deleting" | "paused" => 3,
            "ready" => 5,
            _ => 4,
        }
    }
}

/// Sorts `lines` too.
pub fn add_up(lines: &mut [Line], reading: Option<&Reading>) -> Report {
    lines.sort_by(|a, b| (a.rank(), &a.app).cmp(&(b.rank(), &b.app)));
    let ready = lines.iter().filter(|it| it.state == "ready").count();
    let others = lines.iter().filter(|it| it.state != "ready");
    let others = others.map(|it| format!("{} is {}", it.app, it.state));
    let mut parts = vec![format!("{ready} of {} ready", count(lines.len(), "app"))];
    parts.extend(at_most(MOST_NAMED, others.collect()));
    let doubt = reading.and_then(|it| it.doubts.first());
    parts.extend(doubt.map(|it| format!("nothing is pruned until {} can be rendered", it.title)));
    let mut report = Report {
        message: parts.join("; "),
        is_degraded: lines.iter().any(|it| it.state == "degraded"),
        source: reading.map(|it| it.revision.clone()),
        ..Report::default()
    };
    report.phase = match lines.first().map(|it| (it, it.rank())) {
        Some((first, 0)) => {
            let cause = first.message.as_deref().unwrap_or_default();
            report.failure = Some(Failure {
                reason: "AppFailed",
                message: format!("{}\n{}: {cause}", report.message, first.app),
            });
            Phase::Failed
        }
        Some((
            Line {
                barrier: Some(barrier),
                ..
            },
            _,
        )) => {
            report.wait = Some(Wait {
                barrier: *barrier,
                opening: None,
                plan: None,
                drift: Vec::new(),
            });
            Phase::Blocked
        }
        Some((_, 1..=3)) => Phase::Reconciling,
        _ => Phase::Succeeded,
    };
    report
}

pub fn write(stack: &Object, report: &Report, mut apps: Vec<Line>, now: Timestamp) -> Value {
    let before: Status = stored(stack, "status");
    apps.truncate(MOST_LISTED);
    sparse(Status {
        observed_generation: report.generation,
        conditions: conditions(&before.conditions, report, now),
        summary: Some(report.message.clone()),
        source_revision: report.source.clone().or(before.source_revision),
        apps,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_as_well_as_its_worst_app() {
        let cases = [
            ("ready ready", Phase::Succeeded),
            ("ready skipped left absent on-request", Phase::Succeeded),
            ("ready progressing", Phase::Reconciling),
            ("ready paused", Phase::Reconciling),
            ("ready deleting", Phase::Reconciling),
            ("progressing refused", Phase::Failed),
            ("ready rolled-back", Phase::Failed),
        ];
        for (states, want) in cases {
            let lines = states.split(' ').map(|it| Line::without_app("a", it, None));
            assert_eq!(
                add_up(&mut Vec::from_iter(lines), None).phase,
                want,
                "{states}"
            );
        }
    }
}

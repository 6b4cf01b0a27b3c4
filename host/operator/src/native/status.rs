//! The status of Belay's App. No I/O.

use belay_cluster::records::{Outcome, RevisionInfo};
use belay_manifest::Object;
use belay_spec::schema::{Time, sparse, stored};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::app::gate::Barrier;
use crate::app::{Failure, Phase, Recalled, Report, ShownPlan, StepReport};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
// Or tools would take an App that no one has looked at for ready.
#[schemars(extend("serverDefault" = {"observedGeneration": -1}))]
pub struct Status {
    observed_generation: i64,
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    conditions: Vec<Condition>,
    /// The App's state, in one line.
    pub summary: Option<String>,
    /// The revision of each source, as last fetched.
    source_revision: Option<String>,
    /// The app's newest revision.
    revision: Option<i64>,
    /// The newest good revision.
    running: Option<Revision>,
    /// The last attempt to deploy the sources.
    attempted: Option<Revision>,
    pub plan: Option<ShownPlan>,
    /// When the next window opens, while something waits for it.
    next_window: Option<Time>,
    /// What others have changed, and has not been repaired.
    pub drift: Option<Vec<String>>,
    /// The steps that the last reconciliation reached.
    steps: Option<Steps>,
    /// The last lines of output from the last reconciliation.
    pub output: Option<Vec<String>>,
    /// How many reconciliations in a row have failed.
    failures: i64,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["type"]))]
pub struct Condition {
    r#type: String,
    #[schemars(extend("enum" = ["True", "False", "Unknown"]))]
    status: String,
    reason: String,
    message: String,
    observed_generation: Option<i64>,
    last_transition_time: Option<Time>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Steps {
    fetch: Option<Step>,
    template: Option<Step>,
    deploy: Option<Step>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Step {
    #[schemars(extend("enum" = ["Running", "Succeeded", "Failed"]))]
    result: String,
    started_at: Option<Time>,
    finished_at: Option<Time>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Revision {
    revision: Option<i64>,
    chart: Option<String>,
    chart_version: Option<String>,
    app_version: Option<String>,
    commit: Option<String>,
    source_revision: Option<String>,
    who: Option<String>,
    started_at: Option<Time>,
    #[schemars(with = "Option<String>")]
    outcome: Option<Outcome>,
    cause: Option<String>,
}

impl Status {
    fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.r#type == name)
    }
}

fn step(report: &StepReport) -> Step {
    let result = match report {
        StepReport { finished: None, .. } => "Running",
        StepReport { error: None, .. } => "Succeeded",
        _ => "Failed",
    };
    Step {
        result: result.into(),
        started_at: Some(report.started.into()),
        finished_at: report.finished.map(Into::into),
    }
}

fn revision(info: &RevisionInfo) -> Revision {
    let chart = info.lineage.chart.as_ref();
    let app_version = chart.map(|it| it.app_version.clone());
    Revision {
        revision: (info.number > 0).then_some(info.number.cast_signed()),
        chart: chart.map(|it| it.name.clone()),
        chart_version: chart.map(|it| it.version.clone()),
        app_version: app_version.filter(|it| !it.is_empty()),
        commit: info.lineage.commit.clone(),
        source_revision: info.lineage.source.clone(),
        who: Some(info.who.clone()),
        started_at: Some(info.when.into()),
        outcome: Some(info.outcome),
        cause: info.cause.clone(),
    }
}

pub fn conditions(before: &[Condition], report: &Report, now: Timestamp) -> Vec<Condition> {
    let barrier = report.wait.as_ref().map(|it| it.barrier);
    let (reason, message) = match (&report.failure, report.phase) {
        (Some(failure), _) => (failure.reason, &failure.message),
        (None, Phase::Succeeded) => ("Deployed", &report.message),
        (None, Phase::Blocked) if let Some(it) = barrier => (it.reason(), &report.message),
        (None, Phase::Blocked) => ("DependencyNotReady", &report.message),
        (None, Phase::Suspended) => ("Suspended", &report.message),
        (None, Phase::Deleting) => ("Deleting", &report.message),
        (None, _) if report.is_degraded => ("Degraded", &report.message),
        (None, _) => ("Progressing", &report.message),
    };
    // The verdict of a run that has ended stands during a pause, for the generation that it was about.
    let earlier = |name: &str| before.iter().find(|it| it.r#type == name);
    let reconciling = earlier("Reconciling");
    let stands =
        report.phase == Phase::Suspended && reconciling.is_some_and(|it| it.status == "False");
    let set = |name: &str, holds: bool| {
        let (old, status) = (earlier(name), if holds { "True" } else { "False" });
        if let Some(old) = old.filter(|_| stands && name != "Reconciling") {
            return old.clone();
        }
        let unchanged = old.filter(|it| it.status == status);
        let tells = holds || name == "Ready";
        Condition {
            r#type: name.into(),
            status: status.into(),
            reason: reason.into(),
            message: if tells { message } else { "" }.into(),
            observed_generation: Some(report.generation),
            last_transition_time: unchanged
                .map_or(Some(now.into()), |it| it.last_transition_time.clone()),
        }
    };
    let busy = [Phase::Reconciling, Phase::Blocked, Phase::Deleting];
    let is_busy = busy.contains(&report.phase) && barrier != Some(Barrier::Drift);
    vec![
        set("Ready", report.phase == Phase::Succeeded),
        set("Reconciling", is_busy),
        set("Stalled", report.failure.is_some()),
        set("Degraded", report.is_degraded),
    ]
}

/// What `report` does not say stays as it is.
pub fn write(object: &Object, report: &Report, now: Timestamp) -> Value {
    let mut status: Status = stored(object, "status");
    if report.phase != Phase::Suspended {
        status.output = Some(report.output.clone());
        status.steps = Some(Steps {
            fetch: report.fetch.as_ref().map(step),
            template: report.template.as_ref().map(step),
            deploy: report.deploy.as_ref().map(step),
        });
    }
    let wait = report.wait.as_ref();
    sparse(Status {
        plan: wait.and_then(|it| it.plan.clone()),
        next_window: wait.and_then(|it| it.opening).map(Into::into),
        observed_generation: report.generation,
        conditions: conditions(&status.conditions, report, now),
        summary: Some(report.message.clone()),
        failures: report.failures.into(),
        source_revision: report.source.clone().or(status.source_revision),
        revision: report.revision.map(u64::cast_signed).or(status.revision),
        running: report.running.as_ref().map(revision).or(status.running),
        attempted: report.attempted.as_ref().map(revision).or(status.attempted),
        ..status
    })
}

pub fn recall(object: &Object) -> Recalled {
    let status: Status = stored(object, "status");
    let holding = |name| status.condition(name).filter(|it| it.status == "True");
    let current = |name| holding(name).filter(|it| it.observed_generation == object.generation());
    let (has_deployed, reconciling) = (status.revision.is_some(), status.condition("Reconciling"));
    let waiting = status.condition("Ready").filter(|it| {
        it.observed_generation == object.generation()
            && (Barrier::ALL.iter()).any(|barrier| barrier.reason() == it.reason)
    });
    Recalled {
        waiting: waiting.map(|it| it.message.clone()),
        is_ready: current("Ready").is_some(),
        was_ready: holding("Ready").is_some(),
        has_deployed,
        is_degraded: holding("Degraded").is_some(),
        is_incomplete: has_deployed && status.condition("Degraded").is_none(),
        deploy_failure: holding("Stalled")
            .and_then(|it| Failure::in_deploying(&it.reason, &it.message)),
        is_suspended: reconciling.is_some_and(|it| it.reason == "Suspended"),
        source: status.source_revision.clone(),
        failures: status.failures.try_into().unwrap_or_default(),
        failure: current("Stalled").map(|it| it.message.clone()),
        namespaces: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_follow_the_runs_and_date_only_their_own_changes() {
        use Phase::{Blocked, Failed, Reconciling, Succeeded, Suspended};
        // Ready, Reconciling and Stalled, each with the step that it last changed in.
        let steps = [
            (1, Blocked, "F0 T0 F0", false),
            (1, Reconciling, "F0 T0 F0", false),
            (1, Succeeded, "T2 F2 F0", true),
            (2, Suspended, "T2 F2 F0", false),
            (3, Failed, "F4 F2 T4", false),
            (4, Reconciling, "F4 T5 F5", false),
            (5, Suspended, "F4 F6 F5", false),
        ];
        let mut object = Object::default();
        for (second, (generation, phase, want, is_ready)) in (0..).zip(steps) {
            let failure = (phase == Failed).then(|| Failure {
                reason: "FetchFailed",
                message: "why".into(),
            });
            let report = Report {
                phase,
                generation,
                failure,
                ..Report::default()
            };
            object.set(&["metadata", "generation"], generation);
            let status = write(&object, &report, Timestamp::constant(second, 0));
            object.set(&["status"], status);
            let got = ["Ready", "Reconciling", "Stalled"].map(|name| {
                let status: Status = stored(&object, "status");
                let condition = status.condition(name).unwrap();
                let since = sparse(&condition.last_transition_time);
                format!(
                    "{:.1}{}",
                    condition.status,
                    &since.as_str().unwrap()[18..19]
                )
            });
            let recalled = recall(&object);
            assert_eq!(
                (&*got.join(" "), recalled.is_ready),
                (want, is_ready),
                "{phase:?}"
            );
            assert_eq!(recalled.is_suspended, phase == Suspended);
            assert_eq!(recalled.failure.is_some(), phase == Failed);
        }
    }
}

//! The status of kapp-controller's App, in its shape and words. No I/O.

use belay_manifest::Object;
use belay_spec::schema::{Time, sparse, stored};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::app::{DEGRADED, Failure, Footprint, Phase, Recalled, Report, StepReport};

const SUSPENDED: &str = "Canceled/paused";
const MOST_INSPECTED: usize = 500;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(flatten)]
    summary: Summary,
    managed_app_name: Option<String>,
    consecutive_reconcile_successes: Option<i64>,
    consecutive_reconcile_failures: Option<i64>,
    fetch: Option<Step>,
    template: Option<Step>,
    pub deploy: Option<Deploy>,
    inspect: Option<Step>,
}

// The part that a PackageInstall has too.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub observed_generation: Option<i64>,
    conditions: Option<Vec<Condition>>,
    friendly_description: Option<String>,
    pub useful_error_message: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: Option<String>,
    message: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Step {
    exit_code: i64,
    error: Option<String>,
    pub stdout: Option<String>,
    stderr: Option<String>,
    pub started_at: Option<Time>,
    updated_at: Option<Time>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Deploy {
    #[serde(flatten)]
    pub step: Step,
    pub finished: Option<bool>,
    pub kapp: Option<Kapp>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Kapp {
    pub associated_resources: Associated,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Associated {
    label: String,
    namespaces: Option<Vec<String>>,
    pub group_kinds: Vec<GroupKind>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl Summary {
    /// Leaves the error as it is.
    pub fn enter(&mut self, phase: Phase, message: Option<&str>) {
        let failed = |step| format!("{step} failed: {}", message.unwrap_or_default());
        let (condition, description) = match phase {
            Phase::Suspended => return self.friendly_description = Some(SUSPENDED.into()),
            Phase::Reconciling | Phase::Blocked => ("Reconciling", "Reconciling".into()),
            Phase::Succeeded => ("ReconcileSucceeded", "Reconcile succeeded".into()),
            Phase::Failed => ("ReconcileFailed", failed("Reconcile")),
            Phase::Deleting => ("Deleting", "Deleting".into()),
            Phase::DeleteFailed => ("DeleteFailed", failed("Delete")),
        };
        self.friendly_description = Some(description);
        self.conditions = Some(vec![Condition {
            r#type: condition.into(),
            status: "True".into(),
            reason: None,
            message: message
                .filter(|_| phase != Phase::Succeeded)
                .map(Into::into),
        }]);
    }
}

fn step(report: &StepReport, doing: &str, stdout: Option<String>) -> Step {
    let headline = |it: &String| format!("{doing}: {}", it.lines().next().unwrap_or_default());
    Step {
        exit_code: report.error.is_some().into(),
        error: report.error.as_ref().map(headline),
        stdout,
        stderr: report.error.clone(),
        started_at: Some(report.started.into()),
        updated_at: Some(report.finished.unwrap_or_else(Timestamp::now).into()),
    }
}

fn associated(footprint: &Footprint) -> Kapp {
    let kinds = footprint.kinds.iter().cloned();
    let associated_resources = Associated {
        label: footprint.label.clone(),
        namespaces: Some(footprint.namespaces.iter().cloned().collect()),
        group_kinds: Vec::from_iter(kinds.map(|(group, kind)| GroupKind { group, kind })),
    };
    Kapp {
        associated_resources,
    }
}

fn inspection(report: &Report, finished: Timestamp) -> Step {
    let shown = report.objects.iter().take(MOST_INSPECTED);
    let lines = String::from_iter(shown.map(|(id, it)| format!("{id}: {}\n", it.state)));
    Step {
        stdout: Some(lines + &belay_manifest::count(report.objects.len(), "object")),
        updated_at: Some(finished.into()),
        ..Step::default()
    }
}

pub fn write(object: &Object, report: &Report) -> Value {
    let mut status: Status = stored(object, "status");
    status.summary.observed_generation = Some(report.generation);
    status.summary.enter(report.phase, Some(&report.message));
    if report.phase == Phase::Suspended {
        return sparse(status);
    }
    let failure = report.failure.as_ref().map(|it| it.message.clone());
    if report.phase == Phase::Succeeded || failure.is_some() {
        let successes = status.consecutive_reconcile_successes.unwrap_or(0);
        status.consecutive_reconcile_successes =
            failure.is_none().then(|| successes.saturating_add(1));
        status.consecutive_reconcile_failures = failure.is_some().then_some(report.failures.into());
        status.summary.useful_error_message = failure;
    }
    if let Some(fetch) = &report.fetch {
        status.fetch = Some(step(fetch, "Fetching resources", report.source.clone()));
    }
    if let Some(template) = &report.template {
        let step = status.template.insert(step(template, "Templating", None));
        step.started_at = None;
    }
    if let Some(deploy) = &report.deploy {
        let is_deleting = matches!(report.phase, Phase::Deleting | Phase::DeleteFailed);
        let doing = if is_deleting { "Deleting" } else { "Deploying" };
        let earlier = status.deploy.and_then(|it| it.kapp);
        status.deploy = Some(Deploy {
            step: step(deploy, doing, Some(report.output.join("\n"))),
            finished: Some(deploy.finished.is_some()),
            kapp: report.footprint.as_ref().map(associated).or(earlier),
        });
        if let Some(finished) = deploy.finished {
            let is_asked = object.at(&["spec", "deploy"])[0]["kapp"]["inspect"].is_object();
            status.inspect = is_asked.then(|| inspection(report, finished));
        }
    }
    sparse(status)
}

pub fn recall(object: &Object) -> Recalled {
    let status: Status = stored(object, "status");
    let (summary, kapp) = (status.summary, status.deploy.and_then(|it| it.kapp));
    let condition = summary.conditions.iter().flatten().next();
    let Condition {
        r#type, message, ..
    } = condition.cloned().unwrap_or_default();
    let holds = |name: &str| object.is_observed() && r#type == name;
    let error = summary.useful_error_message.unwrap_or_default();
    let failures = status.consecutive_reconcile_failures.unwrap_or_default();
    let mut early_steps = status.fetch.iter().chain(&status.template);
    let has_failed_late = r#type == "ReconcileFailed" && early_steps.all(|it| it.exit_code == 0);
    Recalled {
        is_ready: holds("ReconcileSucceeded"),
        was_ready: r#type == "ReconcileSucceeded",
        has_deployed: kapp.is_some(),
        is_degraded: message.is_some_and(|it| it.starts_with(DEGRADED)),
        is_incomplete: false,
        waiting: None,
        deploy_failure: Failure::in_deploying("DeployFailed", &error).filter(|_| has_failed_late),
        is_suspended: summary.friendly_description.as_deref() == Some(SUSPENDED),
        source: status.fetch.and_then(|it| it.stdout),
        failures: failures.try_into().unwrap_or_default(),
        failure: (holds("ReconcileFailed") || holds("DeleteFailed")).then_some(error),
        namespaces: kapp.and_then(|it| it.associated_resources.namespaces),
    }
}

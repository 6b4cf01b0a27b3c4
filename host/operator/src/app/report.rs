//! How a run stands, in terms that each adapter turns into its own status.

use std::collections::BTreeSet;
use std::fmt::Display;

use belay_cluster::records::RevisionInfo;
use belay_engine::Plan;
use belay_manifest::{Object, ObjectId};
use belay_readiness::Verdict;
use jiff::Timestamp;
use serde_json::Value;

use super::waiting::Wait;

/// Stands among namespaces for the objects that have none, as in kapp's records.
pub const CLUSTER_SCOPE: &str = "(cluster)";

/// Starts the message of a run in which something is degraded.
pub const DEGRADED: &str = "degraded: ";

/// Holds no Secret value and no pod's log.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub phase: Phase,
    /// Of the spec that the run is about.
    pub generation: i64,
    /// One line on what is going on, or what was done.
    pub message: String,
    /// In the phases `Failed` and `DeleteFailed`.
    pub failure: Option<Failure>,
    /// In the phase `Blocked`, unless that is for other Apps.
    pub wait: Option<Wait>,
    /// Failed runs in a row, this one included.
    pub failures: u32,
    /// The steps that this run has come to.
    pub fetch: Option<StepReport>,
    pub template: Option<StepReport>,
    pub deploy: Option<StepReport>,
    /// The revisions of the sources.
    pub source: Option<String>,
    /// The app's newest revision.
    pub revision: Option<u64>,
    pub made_revision: bool,
    /// The newest good revision.
    pub running: Option<RevisionInfo>,
    /// What the input has led to. Its number is 0 if that did not get as far as a revision.
    pub attempted: Option<RevisionInfo>,
    /// An object is in trouble, or was when it was last judged.
    pub is_degraded: bool,
    /// The last lines of what the deploy has done.
    pub output: Vec<String>,
    pub footprint: Option<Footprint>,
    /// The last verdict on each object.
    pub objects: Vec<(ObjectId, Verdict)>,
    /// [`super::App::facts`]; null until the App has been made.
    pub facts: Value,
}

impl Report {
    /// Ends the steps that are under way.
    pub fn end_steps(&mut self, error: Option<&str>) {
        let steps = [&mut self.fetch, &mut self.template, &mut self.deploy];
        for step in steps.into_iter().flatten() {
            if step.finished.is_none() {
                (step.finished, step.error) = (Some(Timestamp::now()), error.map(Into::into));
            }
        }
    }

    /// What is running and, if that is something else, what was attempted.
    pub fn revisions(&self) -> Option<String> {
        let running = self.running.as_ref().map(|it| it.number);
        let attempted = (self.attempted.as_ref()).filter(|it| Some(it.number) != running);
        let both = [("running", self.running.as_ref()), ("attempted", attempted)];
        let parts =
            (both.into_iter()).filter_map(|(word, it)| Some(format!("{word} {}", name(it?))));
        Some(Vec::from_iter(parts).join("; ")).filter(|it| !it.is_empty())
    }
}

fn name(revision: &RevisionInfo) -> String {
    let origin = &revision.lineage;
    let commit = origin.commit.as_ref().map(|it| format!("commit {it}"));
    let parts = [
        (revision.number > 0).then(|| format!("revision {}", revision.number)),
        origin.chart.as_ref().map(|it| format!("chart {it}")),
        commit.or_else(|| origin.source.clone()),
        Some(format!("by {}", revision.who)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Reconciling,
    /// Waiting for the Apps that it depends on, or at its gate.
    Blocked,
    Succeeded,
    Failed,
    /// Paused or canceled. The rest of the report is empty.
    Suspended,
    Deleting,
    DeleteFailed,
}

impl Phase {
    pub fn under_way(object: &Object) -> Self {
        match object.is_being_deleted() {
            true => Self::Deleting,
            false => Self::Reconciling,
        }
    }

    pub fn failed(object: &Object) -> Self {
        match object.is_being_deleted() {
            true => Self::DeleteFailed,
            false => Self::Failed,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// A [`Rejection`]'s, or else `InvalidSpec`, `IdentityFailed`, `FetchFailed`, `TemplateFailed`,
    /// `DeployFailed`, `Degraded`, `RolledBack` or `DeleteFailed`.
    pub reason: &'static str,
    /// The root cause; may have several lines.
    pub message: String,
}

impl Failure {
    /// `None` unless `reason` is one that comes in deploying.
    pub fn in_deploying(reason: &str, message: &str) -> Option<Self> {
        let reasons = ["DeployFailed", "Degraded", "RolledBack"];
        Some(Self {
            reason: reasons.into_iter().find(|it| *it == reason)?,
            message: message.into(),
        })
    }

    pub fn headline(&self) -> String {
        self.message.lines().next().unwrap_or_default().into()
    }
}

/// An error with its own word for [`Failure::reason`].
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Rejection {
    pub reason: &'static str,
    pub message: String,
    /// Only a change to the resource or to what it follows can mend it, so it is not retried.
    pub is_lasting: bool,
}

impl Rejection {
    fn error(reason: &'static str, cause: impl Display, is_lasting: bool) -> anyhow::Error {
        anyhow::Error::new(Self {
            reason,
            message: format!("{cause:#}"),
            is_lasting,
        })
    }

    pub fn lasting(reason: &'static str, cause: impl Display) -> anyhow::Error {
        Self::error(reason, cause, true)
    }

    pub fn passing(reason: &'static str, cause: impl Display) -> anyhow::Error {
        Self::error(reason, cause, false)
    }

    pub fn reason_of(error: &anyhow::Error) -> Option<&'static str> {
        error.downcast_ref::<Self>().map(|it| it.reason)
    }

    pub fn invalid_spec(cause: anyhow::Error) -> anyhow::Error {
        Self::lasting("InvalidSpec", cause)
    }
}

#[derive(Clone, Debug)]
pub struct StepReport {
    pub started: Timestamp,
    pub finished: Option<Timestamp>,
    pub error: Option<String>,
}

/// Where an app's objects are.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// `KEY=VALUE`.
    pub label: String,
    /// With [`CLUSTER_SCOPE`].
    pub namespaces: BTreeSet<String>,
    /// Groups and kinds.
    pub kinds: BTreeSet<(String, String)>,
}

impl Footprint {
    /// Of what is there before or after the plan has run.
    pub fn of(plan: &Plan, label: String) -> Self {
        let ids = Vec::from_iter(plan.changes().into_iter().map(|change| change.id));
        let namespace = |id: &ObjectId| match id.namespace.as_str() {
            "" => CLUSTER_SCOPE.into(),
            name => name.into(),
        };
        Self {
            label,
            namespaces: ids.iter().map(namespace).collect(),
            kinds: ids.into_iter().map(|id| (id.group, id.kind)).collect(),
        }
    }
}

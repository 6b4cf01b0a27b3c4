//! The verdict on an object and its children, with the causes behind it.

use std::time::Duration;

use belay_manifest::ObjectId;
use serde::Serialize;

use crate::Verdict;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub id: ObjectId,
    pub verdict: Verdict,
    pub children: Vec<Report>,
    /// Of this object and its current rollout, deduplicated, the most telling first.
    pub causes: Vec<Cause>,
    /// What could not be read here or below, and why.
    pub unreadable: Vec<String>,
    /// Container restarts in the current rollout's pods.
    #[serde(skip)]
    pub restarts: u64,
    /// How long the youngest of their containers without a probe has run, if any was read.
    #[serde(skip)]
    pub unprobed_age: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    /// Has no pod name or changing counter, so fifty pods with one cause are equal.
    pub message: String,
    pub objects: Vec<ObjectId>,
    #[serde(skip)]
    pub log: Option<LogSource>,
}

impl Cause {
    /// The message without a termination message or a probe's output, which may hold anything.
    /// A cause has a log just where a container has run and could write one of those.
    pub fn without_output(&self) -> &str {
        let parts = self.message.split_once(": ");
        (parts.filter(|_| self.log.is_some())).map_or(&self.message, |(own, _)| own)
    }
}

/// The log that is likely to explain a cause.
#[derive(Clone, Debug, PartialEq)]
pub struct LogSource {
    pub pod: ObjectId,
    pub container: String,
    /// Whether the failing run is the container's previous one, or will be after its restart.
    pub previous: bool,
}

impl Report {
    /// With nothing to explain the verdict.
    pub fn new(id: ObjectId, verdict: Verdict) -> Self {
        Self {
            id,
            verdict,
            children: Vec::new(),
            causes: Vec::new(),
            unreadable: Vec::new(),
            restarts: 0,
            unprobed_age: None,
        }
    }
}

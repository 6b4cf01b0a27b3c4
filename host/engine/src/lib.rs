//! Plans a deploy and carries it out. It emits [`Event`]s and never prints.
//!
//! [`Engine::plan`] reads and dry-runs, and writes nothing. [`Engine::run`]
//! walks the plan's graph of steps. Deleting an app is a plan with no manifests.

mod departures;
mod directives;
mod error;
mod event;
mod hand_over;
mod inspect;
mod logs;
mod observe;
mod order;
mod plan;
mod run;
#[cfg(test)]
mod testing;

use std::sync::Arc;

use belay_cluster::Discovery;
use belay_cluster::records::Store;
use tokio_util::sync::CancellationToken;

pub use departures::Departures;
pub use directives::{
    Cleanup, Directives, Hook, Installed, Occasion, OrderRule, Phase, Policy, Uninstall,
    UpdateStrategy, Verb,
};
pub use error::{Error, Problem};
pub use event::{Diagnosis, Event, Events, Failure, LastSeen, Relation, Summary};
pub use hand_over::NewOwner;
pub use logs::{LogChoice, LogLine, LogOptions};
pub use plan::siblings::{AbsentRelease, Claim, Forecast, Sibling, Siblings, is_container};
pub use plan::{Baseline, Change, Fate, Goal, Op, Plan, PlanOptions, Sighting, Write};
pub use run::{ApplyOptions, RunOptions, WaitOptions, release, trim_history};

/// Requests in flight at once.
const CONCURRENCY: usize = 48;
/// How often a write starts over; enough for an object that a controller is busy with.
const MOST_CONFLICTS: usize = 50;

/// One app on one cluster.
#[derive(Clone)]
pub struct Engine {
    pub store: Store,
    pub discovery: Arc<Discovery>,
    pub events: Events,
    /// Stops a run at its next step.
    pub cancel: CancellationToken,
}

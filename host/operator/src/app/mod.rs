//! The operator's own idea of an App, and the one reconciler that deploys it.
//!
//! An [`Adapter`] turns a resource into a [`Destination`] and an [`App`], and a [`Report`] into
//! its status. Only an [`Identity`] leads to a cluster, so no App acts as the operator.

mod adapter;
mod cloud_account;
pub mod common;
mod delete;
mod dependencies;
mod deploy;
mod drift;
mod fetch_retry;
pub mod gate;
mod home;
mod identity;
mod input;
mod job;
pub mod marks;
pub mod member;
mod outcome;
mod overtaking;
mod progress;
mod proposal;
mod reconcile;
mod relatives;
mod repair;
mod report;
mod rollback;
mod shared_sources;
mod troubles;
mod upkeep;
mod waiting;
mod windows;

use std::sync::Arc;
use std::time::Duration;

use belay_pipeline::Renderer;
use belay_spec::{AppSpec, Options, Span};
use belay_stack::hosted::Parcel;
use serde_json::Value;

pub use adapter::{Adapter, Recalled, Steering};
pub use drift::Drift;
pub use identity::{Connection, Identities, Identity};
pub use input::sources_for;
pub use proposal::ShownPlan;
pub use reconcile::Reconciler;
pub use report::{
    CLUSTER_SCOPE, DEGRADED, Failure, Footprint, Phase, Rejection, Report, StepReport,
};
pub use waiting::Wait;

use crate::Config;

/// Where an app is recorded, and who gets there.
#[derive(Clone)]
pub struct Destination {
    pub identity: Identity,
    /// The app's name in its records.
    pub record: String,
    /// Of the records. By default the ServiceAccount's namespace, or the kubeconfig's.
    pub namespace: Option<String>,
    /// For deleting, from [`Config::options`].
    pub delete: Options,
}

/// What to deploy there.
#[derive(Clone)]
pub struct App {
    pub spec: AppSpec,
    /// How often sources are polled.
    pub sync_period: Duration,
    /// Whatever the adapter wants to find again in [`Report::facts`].
    pub facts: Value,
    pub role: Role,
}

#[derive(Clone)]
pub enum Role {
    Alone,
    /// Of a Stack.
    Member(Arc<Parcel>),
    /// A member whose objects are to be deleted.
    Absent,
}

impl App {
    /// With the operator's defaults for what is not said.
    pub fn new(mut spec: AppSpec, sync_period: Option<Span>, config: &Config) -> Self {
        spec.options = config.options(spec.options);
        Self {
            spec,
            sync_period: config.sync_period(sync_period),
            facts: Value::Null,
            role: Role::Alone,
        }
    }

    /// Tells a renderer of its spec what a Stack's reader knows.
    fn complete(&self, renderer: Renderer) -> Renderer {
        match &self.role {
            Role::Member(parcel) => parcel.complete(renderer),
            _ => renderer,
        }
    }
}

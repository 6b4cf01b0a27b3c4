//! How the one reconciler sees a kind of App resource.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use belay_cluster::Cluster;
use belay_manifest::Object;
use serde_json::Value;

use super::gate::Gate;
use super::{App, Destination, Failure, Report};
use crate::kind::Kind;
use crate::runtime::{ReconcileContext, Runtime};

/// Serve one with [`super::Reconciler::serving`].
///
/// What it reads through the [`ReconcileContext`] is followed, so a change to that starts a run. It
/// fails with a [`super::Rejection`] where it has a word of its own for the reason.
#[async_trait]
pub trait Adapter: Send + Sync {
    fn kind(&self) -> Kind;

    /// As in [`crate::runtime::Controller`].
    async fn start(&self, _runtime: &Arc<Runtime>) {}

    /// As in [`crate::runtime::Controller`].
    fn serves(&self, _object: &Object) -> bool {
        true
    }

    /// These are added before the first write, and removed once the app is gone.
    fn finalizers(&self, object: &Object) -> Vec<&'static str>;

    /// Completes "to let the App go and leave its objects, ...".
    fn how_to_abandon(&self) -> &'static str {
        "set spec.noopDelete"
    }

    /// Must make do with any object, however wrong its spec.
    fn steering(&self, object: &Object) -> Steering;

    /// What its plans have to wait for.
    fn gate(&self, _object: &Object) -> Result<Gate> {
        Ok(Gate::default())
    }

    /// Whether the App need not wait for one of [`Steering::depends_on`], however that stands.
    async fn waives(&self, _ctx: &ReconcileContext, _dependency: &str) -> Result<bool> {
        Ok(false)
    }

    /// What deleting needs too, so it should ask for no more than it must.
    async fn destination(&self, ctx: &ReconcileContext) -> Result<Destination>;

    /// Also called during a long deploy, to see whether there is something newer.
    async fn app(&self, ctx: &ReconcileContext) -> Result<App>;

    /// Runs before each deploy. `cluster` is the target, with the App's own rights.
    async fn prepare(&self, _ctx: &ReconcileContext, _cluster: &Cluster) -> Result<()> {
        Ok(())
    }

    /// The whole of the new status. `object` has the one before.
    fn status(&self, object: &Object, report: &Report) -> Value;

    /// Reads back what [`Self::status`] wrote, in this process or another.
    fn recall(&self, object: &Object) -> Recalled;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steering {
    /// No reconciliation starts. Deleting still works.
    pub paused: bool,
    /// When to look again, for a pause that ends by itself.
    pub paused_until: Option<jiff::Timestamp>,
    /// Paused, and a run is interrupted.
    pub canceled: bool,
    /// Deleting the resource leaves the app's objects.
    pub noop_delete: bool,
    /// Names of resources of the same kind and namespace.
    pub depends_on: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recalled {
    /// The last run succeeded, and was of the spec as it is now.
    pub is_ready: bool,
    /// The last run that ended had succeeded, whatever its spec.
    pub was_ready: bool,
    pub has_deployed: bool,
    pub is_degraded: bool,
    /// The status lacks what this release would say of the same.
    pub is_incomplete: bool,
    /// The status says that it is paused or canceled.
    pub is_suspended: bool,
    /// [`Report::source`], if the status has a place for it.
    pub source: Option<String>,
    /// What a plan of the spec as it is now waits for at the [`Gate`].
    pub waiting: Option<String>,
    /// In a row.
    pub failures: u32,
    /// Why the last run failed, if it did and was of the spec as it is now.
    pub failure: Option<String>,
    /// The last run's failure, whatever its spec, if that came in deploying.
    pub deploy_failure: Option<Failure>,
    /// [`super::Footprint::namespaces`], where another controller has left it.
    pub namespaces: Option<Vec<String>>,
}

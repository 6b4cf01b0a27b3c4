//! The steps of a catalog App's reconcile that come before the reconciler's.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use belay_manifest::Object;

use super::status::{WAITING, reason_of};
use crate::kind::Kind;
use crate::runtime::{Controller, ReconcileContext, Requeue, Wake};

pub const FINALIZER: &str = "operatorkit.giantswarm.io/app-operator-app";
const LEGACY_FINALIZERS: [&str; 2] = [
    "operatorkit.giantswarm.io/app",
    "operatorkit.giantswarm.io/app-operator",
];

pub struct Apps(pub Arc<dyn Controller>);

#[async_trait]
impl Controller for Apps {
    fn kind(&self) -> Kind {
        self.0.kind()
    }

    fn serves(&self, object: &Object) -> bool {
        self.0.serves(object)
    }

    fn wake(&self, old: &Object, new: &Object) -> Wake {
        self.0.wake(old, new)
    }

    async fn reconcile(&self, ctx: Arc<ReconcileContext>) -> Result<Requeue> {
        ctx.remove_finalizers(&LEGACY_FINALIZERS).await?;
        // The namespace of a cluster's Apps goes when the cluster does, and so may its credentials.
        let namespace = ctx.read(Kind::NAMESPACE, "", ctx.object.namespace());
        if namespace.await?.is_none_or(|it| it.is_being_deleted()) {
            return ctx.let_go(FINALIZER).await;
        }
        let next = self.0.reconcile(ctx.clone()).await?;
        // Waiting ends by itself, too.
        if next == Requeue::OnChange && reason_of(&ctx.latest()).starts_with(WAITING) {
            return Ok(Requeue::sync(Duration::from_mins(1)));
        }
        Ok(next)
    }
}

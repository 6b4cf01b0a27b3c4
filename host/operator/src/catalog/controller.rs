//! The steps of a catalog App's reconcile that come before the reconciler's.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use belay_manifest::Object;
use futures::future::BoxFuture;

use super::status::{WAITING, reason_of};
use crate::kind::Kind;
use crate::runtime::{Controller, ReconcileContext, Requeue, Wake};

pub const FINALIZER: &str = "operatorkit.giantswarm.io/app-operator-app";
const LEGACY_FINALIZERS: [&str; 2] = [
    "operatorkit.giantswarm.io/app",
    "operatorkit.giantswarm.io/app-operator",
];

pub struct Apps(pub Arc<dyn Controller>);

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

    fn reconcile(&self, ctx: Arc<ReconcileContext>) -> BoxFuture<'_, Result<Requeue>> {
        Box::pin(async move {
            ctx.remove_finalizers(&LEGACY_FINALIZERS).await?;
            // The namespace of a cluster's Apps goes when the cluster does, and so may its credentials.
            let namespace = ctx
                .read(Kind::NAMESPACE, "", ctx.object.namespace())
                .await?;
            if namespace.is_none_or(|it| it.is_being_deleted()) {
                ctx.remove_finalizers(&[FINALIZER]).await?;
                return Ok(Requeue::OnChange);
            }
            let next = self.0.reconcile(ctx.clone()).await?;
            // Waiting ends by itself, too.
            let is_waiting =
                next == Requeue::OnChange && reason_of(&ctx.latest()).starts_with(WAITING);
            Ok(if is_waiting {
                Requeue::sync(Duration::from_mins(1))
            } else {
                next
            })
        })
    }
}

//! Deletes an App's objects as its own identity, and then lets the resource go.
//!
//! When that identity is gone, the resource is let go only if its objects are going anyway.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use belay_engine::Fate;
use belay_pipeline::{Review, Wanted};

use super::home::RecordLocation;
use super::marks::NAMESPACES;
use super::progress::ensure_good;
use super::reconcile::{Ended, Run};
use super::{CLUSTER_SCOPE, Identity, StepReport};
use crate::kind::Kind;
use crate::runtime::ReconcileContext;

/// The App's namespace may begin to go, and take its rights along, while it is being deleted.
const LOOK_AT_NAMESPACES_EVERY: Duration = Duration::from_secs(5);
const GOING: &str = "its objects go with their namespaces";

/// Whether there are `namespaces`, and each is known to be terminating or gone.
async fn are_going(ctx: &ReconcileContext, namespaces: &[String]) -> bool {
    for name in namespaces {
        let namespace = match name.as_str() {
            CLUSTER_SCOPE => return false,
            name => ctx.cluster().get(&Kind::NAMESPACE.scope(""), name).await,
        };
        if !namespace.is_ok_and(|it| it.is_none_or(|it| it.is_being_deleted())) {
            return false;
        }
    }
    !namespaces.is_empty()
}

impl Run<'_> {
    pub(super) async fn delete(&mut self) -> Result<Ended> {
        let (ctx, finalizers) = (self.ctx, self.adapter.finalizers(&self.ctx.object));
        if !ctx.object.finalizers().any(|it| finalizers.contains(&it)) {
            return Ok(Ended::Deleted);
        }
        (self.reason, self.memory.guard) = ("DeleteFailed", None);
        let (metrics, started) = (&ctx.runtime.metrics, Instant::now());
        let result = match self.steering.noop_delete {
            true => Ok("its objects are left in the cluster"),
            false => self.remove_objects().await,
        };
        if !ctx.cancel.is_cancelled() {
            metrics.deleted(&ctx.tracked.key, result.is_ok());
            metrics.step_took("delete", started.elapsed());
        }
        let how = self.adapter.how_to_abandon();
        let advice = format!("to let the App go and leave its objects, {how}");
        let detail = result.map_err(|error| anyhow!("{error:#}\n{advice}"))?;
        ctx.event(false, "Deleted", detail).await;
        ctx.remove_finalizers(&finalizers).await?;
        tracing::info!(detail, "the App is deleted");
        Ok(Ended::Deleted)
    }

    async fn remove_objects(&mut self) -> Result<&'static str> {
        let ctx = self.ctx;
        self.progress
            .edit(|report| report.deploy = StepReport::begun());
        let mut destination = self.adapter.destination(ctx).await?;
        let mut is_here = !matches!(destination.identity, Identity::Kubeconfig { .. });
        if let Some(home) = RecordLocation::of(&ctx.object) {
            is_here = home.is_in_own_cluster();
            if let Some((there, _)) = home.reach(&destination, ctx).await {
                destination = there;
            }
        }
        let noted = ctx.object.annotation(NAMESPACES);
        let noted = noted.map(|it| it.split(',').map(Into::into).collect());
        let own = vec![ctx.object.namespace().to_owned()];
        let namespaces = noted
            .or(self.recalled.namespaces.clone())
            .filter(|_| is_here);
        let namespaces = namespaces.map(|others| [own.clone(), others].concat());
        let namespaces = namespaces.unwrap_or_default();
        let are_all_going = || are_going(ctx, &namespaces);
        if are_all_going().await {
            return Ok(GOING);
        }

        let (cancel, given) = (ctx.cancel.child_token(), destination.delete.clone());
        let remove = async {
            let (store, options) = self
                .connect(&destination, Default::default(), given)
                .await?;
            let (deployer, _) = self.deployer(store, &cancel);
            let accept: Review = Arc::new(|_| Ok(()));
            let deployed = Box::pin(deployer.deploy(&Wanted::Deleted, &options, &accept)).await?;
            ensure_good(&deployed.summary)?;
            // The App and its status are about to go.
            let kept = deployed.plan.data().into_iter();
            let kept = kept.filter(|it| it.data == Some(Fate::Kept));
            let kept = Vec::from_iter(kept.map(|it| it.id.to_string()));
            if !kept.is_empty() {
                ctx.event(false, "DataKept", &kept.join(", ")).await;
            }
            let had_records = deployed.plan.baseline().has_app();
            ensure!(
                had_records || namespaces.is_empty() || !are_going(ctx, &own).await,
                "the app's records have gone with its namespace, and it has objects outside that"
            );
            Ok("its objects are deleted")
        };
        let give_up = async {
            loop {
                tokio::time::sleep(LOOK_AT_NAMESPACES_EVERY).await;
                if are_all_going().await {
                    return Ok(GOING);
                }
            }
        };
        tokio::select! {
            removed = remove => removed,
            going = give_up => going,
        }
    }
}

//! Ends a running deploy once the App renders something else.
//!
//! In a busy repository most commits are about other apps. If each began the wait anew, a bad
//! deploy would never time out.

use std::sync::Arc;

use anyhow::Result;
use belay_dialects::recipe::Recipe;
use belay_engine::Events;
use belay_manifest::Object;
use belay_pipeline::input::Resolved;

use super::job::Job;
use super::{Adapter, App, Role, input, rollback};
use crate::lock;
use crate::runtime::ReconcileContext;

/// Resolves once the spec names other sources than when the reconcile began.
pub async fn sources_changed(ctx: &ReconcileContext) {
    while !has_other_sources(ctx, &ctx.latest()) {
        ctx.tracked.changed().await;
    }
}

fn has_other_sources(ctx: &ReconcileContext, latest: &Object) -> bool {
    let fields = ["/spec/fetch", "/spec/member/revisions"];
    (fields.iter()).any(|it| latest.0.pointer(it) != ctx.object.0.pointer(it))
}

/// Resolves once the App renders something other than `job` is about.
pub async fn overtaken(adapter: &dyn Adapter, ctx: &Arc<ReconcileContext>, job: &Job) {
    let (mut judged, mut is_due) = (job.input.clone().ok(), ctx.tracked.has_changed());
    loop {
        let is_periodic = !std::mem::take(&mut is_due)
            && (tokio::time::timeout(job.sync_period, ctx.tracked.changed()).await).is_err();
        let latest = ctx.latest();
        if adapter.steering(&latest).paused {
            continue;
        }
        let is_overtaken = async {
            let mut app = adapter.app(ctx).await?;
            if matches!(app.role, Role::Absent) {
                return Ok(false);
            }
            if has_other_sources(ctx, &latest) {
                let recipe = Recipe::read(latest.at(&["spec"]))?;
                app.spec = recipe.into_spec(latest.at(&["metadata"]).clone())?;
            }
            let (resolved, input) = input::resolve(ctx, &latest, &app, is_periodic).await?;
            let is_other = judged.as_ref() != Some(&input) && !is_same(job, &app, resolved).await?;
            judged = Some(input);
            anyhow::Ok(is_other)
        };
        // A server that is down is no reason to stop, but an edit that does not work has to be reported.
        let is_overtaken = belay_budget::apart(is_overtaken).await;
        if is_overtaken.unwrap_or_else(|_| has_other_sources(ctx, &latest)) {
            return;
        }
    }
}

/// Input that cannot be rendered is nothing to deploy, so the run may as well come to its end.
async fn is_same(job: &Job, app: &App, resolved: Resolved) -> Result<bool> {
    let renderer = (resolved.download().await?.renderer(&Events::new(drop))).await?;
    let renderer = app.complete(renderer);
    let imprint = (job.deployer.imprint(&renderer, &job.options.planning)).await?;
    let running = lock(&job.imprint).clone();
    match (&job.hold, running) {
        (Some(hold), _) => rollback::is_against(hold, &imprint, &job.deployer.store).await,
        (None, running) => Ok(running.is_some_and(|it| it.is_like(&imprint))),
    }
}

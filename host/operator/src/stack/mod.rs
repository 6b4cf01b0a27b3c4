//! Belay's Stack, which keeps an App for each member of a stack.
//!
//! The Stack reads and renders, with its own identity, and writes only Apps and their Secrets in its
//! own namespace. The one reconciler of Apps does all the rest.

mod apps;
mod decide;
mod definition;
mod follow;
mod parcels;
mod read;
mod siblings;
mod status;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use belay_manifest::Object;
use belay_spec::schema::stored;
use jiff::Timestamp;

use crate::app::member::Standing;
use crate::app::{Phase, Report};
use crate::family::{Family, rule, rules_to_serve};
use crate::kind::Kind;
use crate::metrics::AppSeries;
use crate::native::{APP, FINALIZER};
use crate::runtime::{Controller, ReconcileContext, Requeue, on_own_thread};
use apps::Apps;
use decide::{Course, Own, decide};
use definition::Spec;
use follow::Follower;
use status::Line;

pub const STACK: Kind = Kind::new(APP.group, "v1alpha1", "Stack", "stacks");
/// On its Apps and their Secrets, with its name.
const LABEL: &str = "belay.dev/stack-name";

pub fn family() -> Family {
    let for_its_apps = vec![
        rule(APP.group, APP.plural, "create delete"),
        rule("", "secrets", "create delete"),
    ];
    Family {
        definitions: vec![definition::definition()],
        rules: [rules_to_serve(STACK), for_its_apps].concat(),
        controllers: vec![Arc::new(Stacks)],
        ..Family::default()
    }
}

fn is_owned(object: &Object, stack: &Object) -> bool {
    let owners = object.items(&["metadata", "ownerReferences"]);
    owners.iter().any(|it| it["uid"] == stack.uid())
}

struct Stacks;

#[derive(Default)]
struct Memory {
    follower: Follower,
    series: Option<AppSeries>,
}

#[async_trait]
impl Controller for Stacks {
    fn kind(&self) -> Kind {
        STACK
    }

    async fn reconcile(&self, ctx: Arc<ReconcileContext>) -> Result<Requeue> {
        on_own_thread(move || reconcile(ctx)).await
    }
}

async fn reconcile(ctx: Arc<ReconcileContext>) -> Result<Requeue> {
    let (stack, memory) = (&ctx.object, ctx.memory::<tokio::sync::Mutex<Memory>>());
    let Memory { follower, series } = &mut *memory.lock().await;
    let series = series.get_or_insert_with(|| ctx.runtime.metrics.of_app(&ctx.tracked.key));
    let (spec, is_deleting): (Spec, _) = (stored(stack, "spec"), stack.is_being_deleted());
    match (spec.delete_apps, is_deleting) {
        (false, true) => return ctx.let_go(FINALIZER).await,
        (false, false) => ctx.remove_finalizers(&[FINALIZER]).await?,
        (true, false) => ctx.add_finalizers(&[FINALIZER]).await?,
        (true, true) => {}
    }
    let mut next = Requeue::OnChange;
    if spec.paused || is_deleting {
        *follower = Follower::default();
    } else {
        let existing = Apps::follow(&ctx).await?.existing();
        let follow = Box::pin(follower.follow(&ctx, &spec, &existing, series));
        let Some(due) = ctx.cancel.run_until_cancelled(follow).await else {
            return Ok(Requeue::OnChange);
        };
        next = due;
    }
    // A read takes time, in which the Stack may have been told not to prune, and Apps move on.
    if ctx.latest().generation() != stack.generation() {
        return Ok(next);
    }
    let apps = Apps::follow(&ctx).await?;
    let existing = apps.existing();
    (follower.reading.iter_mut()).for_each(|it| it.settle_doubts(&existing));
    let course = match &follower.reading {
        _ if is_deleting => Course::DeleteAll,
        Some(reading) => Course::Follow {
            reading,
            prunes: spec.prune,
        },
        None => Course::Stay,
    };
    let steps = decide(course, &existing);
    if is_deleting && steps.is_empty() {
        ctx.runtime.metrics.deleted(&ctx.tracked.key, true);
        return ctx.let_go(FINALIZER).await;
    }
    let (mut lines, is_whole) = carry_out(&ctx, &apps, &steps, course).await?;
    if let Some(reading) = follower.reading.as_ref().filter(|_| is_whole) {
        let wanted = reading.members.iter().map(|it| &it.1);
        let all = wanted.chain(steps.iter().flat_map(|it| &it.1));
        let used = BTreeSet::from_iter(all.filter_map(|it| it.member.secret_name.clone()));
        parcels::sweep(&ctx, &mut follower.secrets, &used).await?;
    }
    let mut report = status::add_up(&mut lines, follower.reading.as_ref());
    report.generation = stack.generation().unwrap_or_default();
    if let Some(failure) = &follower.failure {
        (report.phase, report.message) = (Phase::Failed, failure.headline());
        report.failure = Some(failure.clone());
    } else if is_deleting && report.failure.is_none() {
        report.phase = Phase::Deleting;
    } else if spec.paused && !is_deleting {
        (report.phase, report.failure, report.message) = (Phase::Suspended, None, "paused".into());
    }
    announce(&ctx, &report, lines, series).await?;
    Ok(match is_whole {
        true => next,
        false => Requeue::backoff(3, ctx.config().sync_period(spec.sync_period)),
    })
}

/// Returns a line for each app, and whether each App could be written.
async fn carry_out(
    ctx: &ReconcileContext,
    apps: &Apps,
    steps: &[(String, Option<Own>)],
    course: Course<'_>,
) -> Result<(Vec<Line>, bool)> {
    let (mut lines, mut is_whole, mut members) = (Vec::new(), true, HashSet::new());
    if let Course::Follow { reading, .. } = course {
        members.extend(reading.members.iter().map(|it| &it.0));
        let refused = reading.refused.iter();
        lines.extend(refused.map(|(app, why)| Line::without_app(app, "refused", Some(why))));
        let skipped = reading.members.iter().filter(|(name, own)| {
            own.member.standing == Some(Standing::Skipped) && !apps.0.contains_key(name)
        });
        lines.extend(skipped.map(|it| Line::without_app(&it.1.title(), "skipped", None)));
    }
    let prunes = matches!(
        course,
        Course::DeleteAll | Course::Follow { prunes: true, .. }
    );
    for (name, own) in steps {
        let Some(own) = own else {
            apps.delete(ctx, name).await?;
            ctx.event(false, "AppDeleted", name).await;
            continue;
        };
        lines.push(match apps.write(ctx, name, own).await {
            Ok(app) => Line::of(&app, own, prunes || members.contains(name)),
            Err(error) => {
                is_whole = false;
                let why = ctx.redact(&format!("{error:#}"));
                Line::without_app(&own.title(), "failed", Some(&why))
            }
        });
    }
    Ok((lines, is_whole))
}

/// Writes the status, and records an Event if the Stack has come to rest in another state.
async fn announce(
    ctx: &ReconcileContext,
    report: &Report,
    lines: Vec<Line>,
    series: &AppSeries,
) -> Result<()> {
    let before = ctx.latest();
    let status = status::write(&before, report, lines, Timestamp::now());
    ctx.set_status(status).await?;
    let gauges = &series.gauges;
    if report.phase != Phase::Suspended {
        gauges.ready.set((report.phase == Phase::Succeeded).into());
    }
    gauges.paused.set((report.phase == Phase::Suspended).into());
    gauges.degraded.set(report.is_degraded.into());
    gauges.waiting.set(report.wait.is_some().into());
    let state = |stack: &Object| {
        let conditions = stack.items(&["status", "conditions"]);
        let reconciling = conditions.iter().find(|it| it["type"] == "Reconciling");
        let reason = reconciling.and_then(|it| it["reason"].as_str());
        [
            reason.unwrap_or_default(),
            stack.text(&["status", "sourceRevision"]),
        ]
        .map(String::from)
    };
    let now = state(&ctx.latest());
    if now != state(&before) && report.phase != Phase::Reconciling {
        let [reason, revision] = &now;
        let detail = (report.failure.as_ref()).map_or(&report.message, |it| &it.message);
        tracing::info!(reason, detail, revision, "the Stack's state has changed");
        let message = format!("{revision}: {detail}");
        let message = message.trim_start_matches(": ");
        ctx.event(report.failure.is_some(), reason, message).await;
    }
    Ok(())
}

//! Keeps a namespace's Packages in step with a PackageRepository.
//!
//! This is the one thing that is deployed with the operator's own rights. It does not go through
//! the pipeline, and its [`client`] is private to this module, so no App can come by those rights.

mod client;
mod contents;
mod documents;
mod overlap;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use belay_cluster::Mode;
use belay_dialects::recipe::Recipe;
use belay_manifest::{Object, count};
use belay_spec::Span;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::REPOSITORY;
use super::app::add_placeholder;
use super::owned::ensure_placeholder;
use super::selection::name_of;
use crate::app::marks::{self, REQUEST};
use crate::app::{Failure, Phase, Report, StepReport, common};
use crate::carvel::kapp_controller::KappController;
use crate::carvel::status;
use crate::kind::Kind;
use crate::lock;
use crate::runtime::{Controller, ReconcileContext, Requeue};
use client::{PackageClient, PackageKind};
use contents::Contents;
use overlap::{Decision, REPOSITORY_REF, decide};

const FINALIZER: &str = "finalizers.packagerepository.packaging.carvel.dev/delete";
const AT_ONCE: usize = 16;
const MOST_LINES: usize = 50;

pub struct Repositories(pub KappController);

/// What the source held last time, with its fingerprint.
#[derive(Default)]
struct Last(Mutex<Option<(String, Arc<Contents>)>>);

#[async_trait]
impl Controller for Repositories {
    fn kind(&self) -> Kind {
        REPOSITORY
    }

    fn serves(&self, _object: &Object) -> bool {
        !self.0.has_packaging()
    }

    async fn reconcile(&self, ctx: Arc<ReconcileContext>) -> Result<Requeue> {
        let mut report = Report {
            generation: ctx.object.generation().unwrap_or_default(),
            ..Report::default()
        };
        let is_deleting = ctx.object.is_being_deleted();
        if !is_deleting && common::steering(&ctx.object).paused {
            report.phase = Phase::Suspended;
            ctx.set_status(status::write(&ctx.object, &report)).await?;
            return Ok(Requeue::OnChange);
        }
        let mut run = Run {
            ctx: &ctx,
            report,
            has_written: false,
        };
        let result = match is_deleting {
            true => run.sync_packages(&[]).await,
            false => run.sync().await,
        };
        match result {
            Ok(()) if is_deleting => ctx.let_go(FINALIZER).await,
            result => run.conclude(result).await,
        }
    }
}

struct Run<'a> {
    ctx: &'a Arc<ReconcileContext>,
    report: Report,
    has_written: bool,
}

struct Write<'a> {
    kind: PackageKind,
    wanted: &'a Object,
    live: Option<Object>,
}

impl Run<'_> {
    fn reference(&self) -> String {
        format!("{}/{}", self.ctx.object.namespace(), self.ctx.object.name())
    }

    fn period(&self) -> Result<Duration> {
        let (config, wanted) = (self.ctx.config(), Span::at(&self.ctx.object, "syncPeriod")?);
        Ok(config.sync_period(wanted.or(Some(config.packaging.default_sync_period))))
    }

    async fn sync(&mut self) -> Result<()> {
        self.period()?;
        let contents = self.fetch().await?;
        let warning = |it| format!("warning: left out {it}");
        self.report.output = contents.omissions.iter().map(warning).collect();
        self.ctx.add_finalizers(&[FINALIZER]).await?;
        // That repairs drift, and fills in for a repository that provided the same and has gone.
        let namespace = self.ctx.object.namespace();
        for kind in PackageKind::ALL {
            self.ctx.follow(kind.gvk(), namespace, None).await?;
        }
        self.sync_packages(&contents.objects).await
    }

    async fn fetch(&mut self) -> Result<Arc<Contents>> {
        let (ctx, started) = (self.ctx, Instant::now());
        self.report.fetch = StepReport::begun();
        let mut fetch = ctx.object.at(&["spec", "fetch"]).clone();
        if let Some(name) = add_placeholder(&mut fetch, ctx.object.name(), 0) {
            ensure_placeholder(ctx, &name).await?;
        }
        let recipe = Recipe::read(&json!({"fetch": [fetch]}))?;
        let spec = recipe.into_spec(marks::chosen_metadata(&ctx.object))?;
        let resolved = ctx.runtime.sources.resolve(&spec, ctx.clone()).await?;
        self.report.source = Some(resolved.revisions.join(", "));
        let memory = ctx.memory::<Last>();
        let last = lock(&memory.0)
            .clone()
            .filter(|(it, _)| *it == resolved.fingerprint);
        let fetched = match &last {
            Some(_) => None,
            None => Some(resolved.download().await?),
        };
        ctx.runtime.metrics.step_took("fetch", started.elapsed());
        self.report.end_steps(None);
        self.report.template = StepReport::begun();
        let mut contents = last.map(|it| it.1).unwrap_or_default();
        if let Some(fetched) = fetched {
            let documents = documents::of(&fetched).await?;
            contents = Arc::new(Contents::of(documents, &self.reference())?);
        }
        *lock(&memory.0) = Some((resolved.fingerprint, contents.clone()));
        self.report.end_steps(None);
        Ok(contents)
    }

    /// Makes `wanted` all that this repository provides. A conflict or a refusal changes nothing.
    async fn sync_packages(&mut self, wanted: &[Object]) -> Result<()> {
        self.report.deploy = StepReport::begun();
        let (client, mut live) = (PackageClient::of(self.ctx), BTreeMap::new());
        for kind in PackageKind::ALL {
            let listed = client.list(kind).await?.into_iter();
            live.extend(listed.map(|it| ((kind, it.name().to_owned()), it)));
        }
        let (mut writes, mut conflicts, mut yielded) = (Vec::new(), Vec::new(), 0);
        let with_kind = |it| Some((PackageKind::of(it)?, it));
        for (kind, wanted) in wanted.iter().filter_map(with_kind) {
            let live = live.remove(&(kind, wanted.name().to_owned()));
            match decide(wanted, live.as_ref()) {
                Decision::Write => writes.push(Write { kind, wanted, live }),
                Decision::Unchanged => {}
                Decision::Yield => yielded += 1,
                Decision::Conflict(conflict) => conflicts.push(conflict),
            }
        }
        ensure!(conflicts.is_empty(), "{}", conflicts.join("\n"));
        let ours = self.reference();
        live.retain(|_, it| it.annotation(REPOSITORY_REF) == Some(&ours) && !it.is_being_deleted());

        for mode in [Mode::DryRun, Mode::Write] {
            let packages = writes.chunk_by(|a, b| {
                a.kind == PackageKind::Package && name_of(a.wanted) == name_of(b.wanted)
            });
            let puts = packages.map(|versions| put_in_order(&client, versions, mode).boxed());
            all(puts.collect()).await?;
        }
        let removals = (live.iter()).map(|((kind, _), it)| client.remove(*kind, it).boxed());
        all(removals.collect()).await?;
        self.has_written = !writes.is_empty() || !live.is_empty();
        let written = writes.iter().map(|it| match it.live {
            Some(_) => ("updated", it.wanted),
            None => ("created", it.wanted),
        });
        let done = written.chain(live.values().map(|it| ("deleted", it)));
        let namespace = self.ctx.object.namespace();
        let lines =
            done.map(|(verb, it)| format!("{verb} {} {namespace}/{}", it.kind(), it.name()));
        self.report.output.extend(lines.take(MOST_LINES));
        let objects = count(wanted.len(), "object");
        let total = format!("{objects}, of which other repositories provide {yielded}");
        self.report.output.push(total);
        self.report.footprint = Some(crate::app::Footprint {
            label: String::new(),
            namespaces: [namespace.into()].into(),
            kinds: PackageKind::ALL
                .map(|it| (it.gvk().group.into(), it.gvk().kind.into()))
                .into(),
        });
        Ok(())
    }

    /// A sync that finds nothing new writes no status.
    async fn conclude(mut self, result: Result<()>) -> Result<Requeue> {
        let (ctx, recalled) = (self.ctx, status::recall(&self.ctx.object));
        if result.as_ref().is_err_and(super::is_race) {
            return Ok(Requeue::After(Duration::from_millis(200)));
        }
        let failure = super::failure_of(ctx, &result);
        self.report.end_steps(failure.as_deref());
        let period = self.period().unwrap_or(Duration::MAX);
        let mut next = Requeue::sync(period.min(Duration::from_hours(24 * 365)));
        self.report.phase = Phase::Succeeded;
        if let Some(message) = failure.clone() {
            let report = &mut self.report;
            report.phase = Phase::failed(&ctx.object);
            report.message = message.lines().next().unwrap_or_default().into();
            report.failures = recalled.failures.saturating_add(1);
            next = Requeue::backoff(report.failures, period);
            if recalled.failure != failure {
                ctx.event(true, "ReconcileFailed", &message).await;
            }
            report.failure = Some(Failure {
                reason: "ReconcileFailed",
                message,
            });
        }
        let is_settled =
            recalled.is_ready && !recalled.is_suspended && recalled.source == self.report.source;
        let is_asked = ctx.object.annotation(REQUEST).is_some();
        if failure.is_some() || self.has_written || !is_settled || is_asked {
            let status = status::write(&ctx.object, &self.report);
            ctx.set_status(status).await?;
        }
        marks::answer(ctx).await.map(|()| next)
    }
}

async fn put_in_order(client: &PackageClient<'_>, writes: &[Write<'_>], mode: Mode) -> Result<()> {
    for Write { kind, wanted, live } in writes {
        client.put(*kind, wanted, live.as_ref(), mode).await?;
    }
    Ok(())
}

async fn all(work: Vec<BoxFuture<'_, Result<()>>>) -> Result<()> {
    stream::iter(work)
        .buffer_unordered(AT_ONCE)
        .try_collect()
        .await
}

//! Takes an app from what it is to what is wanted: plan, review, lock, run.
//!
//! The first plan is made without the lock, so that bad input, a refusal or a
//! "no" leaves nothing behind, and a run with nothing to do writes nothing. The
//! lock is then taken on the condition that the record is still the one planned
//! from. If it is not, everything is planned and reviewed again, under the lock.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use belay_cluster::records::{App, Head, Lock, LockOptions, Outcome, Store};
use belay_cluster::{Cluster, Discovery};
use belay_directives::{deploy_logs, preflight};
use belay_engine::{Engine, Event, Events, Failure, LogOptions, Plan, Summary};
use belay_manifest::is_built_in_group;
use belay_readiness::{GENERIC_RULE, State};
use tokio_util::sync::CancellationToken;

use crate::apps::Unrecorded;
use crate::planning::Planned;
use crate::{Ahead, Findings, Imprint, Interrupted, Logs, Options, Planning, Plugins, Wanted};

/// For the last lines of a pod that has just finished.
const LOG_GRACE: Duration = Duration::from_millis(700);
const EARLIER_LOG_LINES: u32 = 10;

/// Shows a plan, and fails if it is not to be run. May block.
pub type Review = Arc<dyn Fn(&Plan) -> Result<()> + Send + Sync>;

/// Told how long a render took and, if it succeeded, what it was.
type OnRender = Arc<dyn Fn(Duration, Option<Imprint>) + Send + Sync>;

pub struct Deployed {
    pub summary: Summary,
    pub plan: Arc<Plan>,
    /// What the templaters have to say after a deploy.
    pub notes: Vec<String>,
}

/// One app on one cluster.
#[derive(Clone)]
pub struct Deployer {
    pub store: Store,
    pub(crate) events: Events,
    pub(crate) cancel: CancellationToken,
    pub(crate) plugins: Plugins,
    pub on_render: Option<OnRender>,
    /// Told when the run has to wait for another's lock.
    pub on_locked: Arc<dyn Fn() + Send + Sync>,
    pub on_findings: Arc<dyn Fn(Findings) + Send + Sync>,
    /// The cluster's kinds, if the caller knows that they are as it has read them.
    pub discovery: Option<Arc<Discovery>>,
}

impl Deployer {
    pub fn new(
        cluster: Cluster,
        app: App,
        plugins: Plugins,
        events: Events,
        cancel: CancellationToken,
    ) -> Self {
        Self {
            store: Store { cluster, app },
            events,
            cancel,
            plugins,
            on_render: None,
            on_locked: Arc::new(|| {}),
            on_findings: Arc::new(drop),
            discovery: None,
        }
    }

    /// The same, for a run that has to follow one that was interrupted.
    pub fn uninterrupted(&self) -> Self {
        Self {
            cancel: CancellationToken::new(),
            ..self.clone()
        }
    }

    /// A plan to look at. It takes no lock and stores nothing.
    pub async fn preview(&self, wanted: &Wanted, planning: &Planning) -> Result<Arc<Plan>> {
        self.unless_cancelled(async {
            let head = self.store.head().await?;
            if let Some(holder) = head.holder() {
                self.events.warn(format!(
                    "the app is locked by {holder}, so this plan may soon be out of date"
                ));
            }
            let mut planning = planning.clone();
            (planning.engine.preview, planning.engine.webhook_patience) = (true, Duration::ZERO);
            Ok(self.plan(head, wanted, &planning).await?.plan)
        })
        .await
    }

    pub async fn deploy(
        &self,
        wanted: &Wanted,
        options: &Options,
        review: &Review,
    ) -> Result<Deployed> {
        self.deploy_from(None, wanted, options, review).await
    }

    /// Goes back to the last good revision, if the run has failed or a signal has stopped it.
    /// The first cause is what the user has to act on, so a failed rollback must not replace it.
    pub async fn undo(
        &self,
        deployed: &Deployed,
        mut options: Options,
        review: &Review,
    ) -> Option<Result<Summary, String>> {
        // A run that was stopped for its lock leaves the app to the one that took it.
        let is_signalled = self.cancel.is_cancelled();
        let cancelled = deployed.interrupted_revision().filter(|_| is_signalled);
        let wanted = Wanted::Undone(deployed.failed_revision().or(cancelled)?);
        let mut deployer = self.clone();
        if is_signalled {
            let note = "undoing the deploy; a second signal ends Belay at once";
            self.events.note(note.into());
            deployer = deployer.uninterrupted();
        }
        options.lock.take = false;
        let undone = deployer.deploy(&wanted, &options, review).await;
        let summary = undone.map(|it| it.summary);
        Some(summary.map_err(|error| format!("{error:#}")))
    }

    /// Runs the plan that was made `ahead`, unless another run has had the app since.
    pub async fn deploy_from(
        &self,
        ahead: Option<Ahead>,
        wanted: &Wanted,
        options: &Options,
        review: &Review,
    ) -> Result<Deployed> {
        let mut lock = None;
        let prepare = Box::pin(self.prepare(ahead, wanted, options, review, &mut lock));
        let planned = match self.unless_cancelled(prepare).await {
            Ok(planned) => planned,
            Err(error) => {
                if let Some(lock) = lock {
                    belay_engine::release(lock, &self.events, &self.cancel).await;
                }
                return Err(error);
            }
        };
        let departures = self.departures(&planned, options).await;
        let wrote_records = lock.is_some();
        let summary = Box::pin(self.run(&planned, lock, options)).await?;
        self.name_unknown_kinds(&summary);
        let Planned { plan, restores, .. } = planned;
        self.explain_held_hooks(&plan, &summary);
        if summary.outcome.is_good() && restores.is_none() {
            self.retire_predecessor(&plan, wrote_records, options).await;
        }
        if summary.outcome.is_good() {
            self.await_departures(departures, options).await?;
        }
        let notes = (plan.revision().into_iter())
            .filter(|_| summary.outcome.is_good() && restores.is_none())
            .flat_map(|revision| crate::apps::masked_notes(revision, &plan.redactor))
            .collect();
        Ok(Deployed {
            summary,
            plan,
            notes,
        })
    }

    /// Some apps come up only after a hook, which waits for them in turn.
    fn explain_held_hooks(&self, plan: &Plan, summary: &Summary) {
        let may_come_up = |it: &&Failure| matches!(it.state, State::Progressing | State::Degraded);
        let stuck = summary.failures.iter().find(may_come_up);
        if summary.outcome == Outcome::Failed
            && !summary.started_hooks_early
            && stuck.is_some_and(|it| plan.has_hooks_after(&it.id))
        {
            self.events.note(
                "the `after-` hooks have not run; if the app needs them to come up, \
                 deploy with --wait=false and then use `belay wait`"
                    .into(),
            );
        }
    }

    /// The generic rule takes an object that reports in its own way for ready, so say where it decided.
    fn name_unknown_kinds(&self, summary: &Summary) {
        let kinds: BTreeSet<_> = (summary.objects.iter())
            .filter(|it| it.verdict.rule == GENERIC_RULE && !is_built_in_group(&it.id.group))
            .map(|it| format!("{}/{}", it.id.group, it.id.kind))
            .collect();
        if !kinds.is_empty() {
            self.events.note(format!(
                "only the generic rule judged {}; a WaitRules document can say when they are up",
                Vec::from_iter(kinds).join(", ")
            ));
        }
    }

    pub(crate) async fn reviewed(
        &self,
        head: Head,
        wanted: &Wanted,
        options: &Options,
        review: &Review,
    ) -> Result<Planned> {
        let planned = Box::pin(self.plan(head, wanted, &options.planning)).await?;
        preflight(&planned.checks, &planned.plan, &self.store.cluster).await?;
        let (review, plan) = (review.clone(), planned.plan.clone());
        let chain = options.run.wait.enabled.then(|| planned.chain.clone());
        tokio::task::spawn_blocking(move || {
            chain.map_or(Ok(()), |chain| plan.rehearse(&chain))?;
            review(&plan)
        })
        .await??;
        Ok(planned)
    }

    async fn prepare(
        &self,
        ahead: Option<Ahead>,
        wanted: &Wanted,
        options: &Options,
        review: &Review,
        lock: &mut Option<Lock>,
    ) -> Result<Planned> {
        let (store, on_wait) = (&self.store, self.on_lock_wait(&options.lock));
        let reviewed = |head| self.reviewed(head, wanted, options, review);
        let (head, planned) = match ahead.filter(|it| it.head.holder().is_none()) {
            Some(Ahead { head, planned }) => (head, planned),
            None => loop {
                let head = match options.lock.take {
                    true => store.head().await?,
                    false => store.wait_until_free(&options.lock, &on_wait).await?,
                };
                let was_new = !head.exists();
                match reviewed(head.clone()).await {
                    // Another run has made the app meanwhile, so those objects are not lost ones.
                    Err(error)
                        if was_new && error.is::<Unrecorded>() && store.head().await?.exists() => {}
                    planned => break (head, planned?),
                }
            },
        };
        if !planned.plan.needs_lock(&options.run.wait) {
            return Ok(planned);
        }
        planned.engine.make_namespace(&planned.plan).await?;
        let lock = lock.insert(store.lock(&head, &options.lock, &on_wait).await?);
        if lock.undisturbed {
            return Ok(planned);
        }
        self.events
            .note("another run has had the app in the meantime; planning again".into());
        reviewed(lock.head().await).await
    }

    async fn run(
        &self,
        planned: &Planned,
        lock: Option<Lock>,
        options: &Options,
    ) -> Result<Summary> {
        let (engine, plan) = (&planned.engine, &planned.plan);
        let mut run_options = options.run.clone();
        run_options.restores.clone_from(&planned.restores);
        let run = Box::pin(engine.run(plan, lock, &planned.chain, &run_options));
        let Some(choice) =
            deploy_logs(plan, options.logs == Logs::All).filter(|_| options.logs != Logs::Off)
        else {
            return Ok(run.await?);
        };
        // Listed before the first write, to tell new pods from old.
        let pods = engine.list_pods(plan).await;
        let mut logs = std::pin::pin!(async {
            let log_options = LogOptions {
                follow: true,
                lines: Some(EARLIER_LOG_LINES),
                since: None,
                previous: false,
                choice,
            };
            let show = |line| self.events.emit(Event::Log(line));
            let shown = async { engine.logs(plan, pods?, &log_options, &show).await };
            if let Err(error) = shown.await {
                self.events.warn(format!("cannot show logs: {error}"));
            }
            std::future::pending::<std::convert::Infallible>().await
        });
        let summary = tokio::select! {
            summary = run => summary?,
            never = &mut logs => match never {},
        };
        let _ = tokio::time::timeout(LOG_GRACE, logs).await;
        Ok(summary)
    }

    pub(crate) fn on_lock_wait(&self, options: &LockOptions) -> impl Fn(&str) + Sync + use<> {
        let (verb, advice) = match options.take {
            true => ("taking the lock from", ""),
            false => (
                "waiting for the lock, held by",
                "; --take-lock stops that run",
            ),
        };
        // An App's author has no flags.
        let has_flags = !self.plugins.has_tenants();
        let advice = if has_flags { advice } else { "" };
        let events = self.events.clone();
        let on_locked = self.on_locked.clone();
        move |holder| {
            on_locked();
            events.note(format!("{verb} {holder}{advice}"));
        }
    }

    /// Discovered anew for each plan, as the run before it may have defined kinds.
    pub(crate) async fn engine(&self) -> Result<Engine> {
        let discovery = match &self.discovery {
            Some(known) => known.clone(),
            None => Arc::new(self.store.cluster.discover().await?),
        };
        Ok(Engine {
            store: self.store.clone(),
            discovery,
            events: self.events.clone(),
            cancel: self.cancel.clone(),
        })
    }

    pub(crate) async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let result = self.cancel.run_until_cancelled(work).await;
        result.ok_or(Interrupted)?
    }
}

impl Deployed {
    /// The revision to undo, if the run was stopped before that had gone through.
    pub fn interrupted_revision(&self) -> Option<u64> {
        let last = self.plan.baseline().newest();
        let unfinished = last.filter(|last| !last.outcome.is_good());
        (self.summary.revision.or(unfinished.map(|last| last.number)))
            .filter(|_| self.summary.outcome == Outcome::Interrupted)
    }

    /// The revision to undo, if the run failed and left the app on one that never was good.
    pub fn failed_revision(&self) -> Option<u64> {
        let last = self.plan.baseline().newest();
        let never_good = last.filter(|last| last.outcome != Outcome::Succeeded);
        (self.summary.revision.or(never_good.map(|last| last.number)))
            .filter(|_| self.summary.outcome == Outcome::Failed)
    }
}

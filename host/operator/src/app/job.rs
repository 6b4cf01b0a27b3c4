//! Works out what an App's reconcile is to deploy, if anything.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use belay_cluster::Cluster;
use belay_cluster::records::{self, Store};
use belay_dialects::with_data_annotations;
use belay_pipeline::input::Resolved;
use belay_pipeline::{Deployer, Imprint, Options, Planning, Renderer, Wanted};
use belay_spec::{AppSpec, Step, Target};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::marks::{self, Approval, Hold, Request};
use super::member::MemberSpec;
use super::reconcile::{Ended, Run};
use super::{
    App, Destination, Identity, Rejection, Role, StepReport, home, input, rollback, waiting,
};
use crate::lock;

/// All that is settled before the pipeline starts.
pub struct Job {
    pub options: Options,
    pub sync_period: Duration,
    pub identity: Identity,
    pub deployer: Deployer,
    /// Without it, there is a hold.
    pub input: Result<String, String>,
    /// What else shapes its plan.
    pub settings: String,
    pub wanted: Wanted,
    pub hold: Option<Hold>,
    /// Of the run's render, once that is made.
    pub imprint: Arc<Mutex<Option<Imprint>>>,
}

enum Found {
    Nothing(Ended),
    /// The input, and what to make of it.
    Input(String, Wanted),
}

/// A templater that resolves image tags counts too, as they may move.
fn has_remote_input(spec: &AppSpec) -> bool {
    let may_resolve = |it: &Step| it.offline.is_none() && !["sops", "ytt"].contains(&&*it.name);
    spec.sources.iter().any(|it| it.origin.url().is_some()) || spec.steps.iter().any(may_resolve)
}

impl Run<'_> {
    /// The job, or how the reconcile ends without one.
    pub(super) async fn prepare(
        &mut self,
        cancel: &CancellationToken,
    ) -> Result<Result<Job, Ended>> {
        let (ctx, adapter, progress) = (self.ctx, self.adapter, self.progress);
        self.gate = (adapter.gate(&ctx.object)).map_err(Rejection::invalid_spec)?;
        let app = self.keeping_up(adapter.app(ctx)).await?;
        progress.edit(|report| report.facts = app.facts.clone());
        let destination = adapter.destination(ctx).await?;
        (self.sync_period, self.polls) = (app.sync_period, has_remote_input(&app.spec));
        self.options = Some(app.spec.options.clone());

        // What it depends on may be what makes its ServiceAccount or its Secrets.
        // A Stack edits its Apps for each commit, most of which are nothing new to them.
        let is_up = self.recalled.is_ready
            || (self.recalled.was_ready && matches!(app.role, Role::Member(_)))
            || progress.standing_failure().is_some()
            || Hold::of(&ctx.object).is_some()
            || matches!(self.request, Some(Request::Rollback(_)));
        if !is_up && let Some(obstacles) = self.obstacles(None).await? {
            return Ok(Err(Ended::Blocked(obstacles)));
        }
        self.reason = "IdentityFailed";
        let (target, given) = (app.spec.target.clone(), app.spec.options.clone());
        let (mut store, mut options) = self.connect(&destination, target, given).await?;
        store.cluster = store.cluster.paced(app.spec.options.rate);
        let (deployer, imprint) = self.deployer(store, cancel);

        self.reason = "DeployFailed";
        let mut hold = match app.role {
            Role::Absent => None,
            _ => self.hold_for(&deployer.store).await?,
        };
        if self.request.is_some() {
            progress.start_afresh();
        }
        let settings = waiting::settings(&ctx.object, &app);
        let stands = self.request.is_none() && hold.is_none() && self.gate.requires_approval;
        (self.memory.proposal).take_if(|it| !stands || it.settings != settings);
        let found = Box::pin(self.find_input(&app, &options.planning, &deployer, &mut hold)).await;
        self.note(hold.as_ref()).await?;
        let (input, wanted) = match (found, &hold) {
            (Ok(Found::Nothing(ended)), _) => return Ok(Err(ended)),
            (Ok(Found::Input(input, wanted)), _) => (Ok(input), wanted),
            (Err(error), None) => return Err(error),
            // What it runs is in its records, and the hold stands until new input is known to differ.
            (Err(error), Some(hold)) => {
                let trouble = progress.presentable(&format!("{error:#}"));
                progress.fail_step(&trouble);
                self.memory.input = None;
                if self.is_at_rest(&deployer.store.cluster).await {
                    return Ok(Err(Ended::Held(hold.clone(), Some(trouble))));
                }
                (Err(trouble), Wanted::Revision(Some(hold.copy)))
            }
        };
        self.reason = "DeployFailed";
        progress.edit(|report| report.deploy = StepReport::begun());
        adapter.prepare(ctx, &deployer.store.cluster).await?;
        let engine = &mut options.planning.engine;
        // A kick would make a revision of a repair, which would then need approval.
        engine.is_upkeep = self.request.is_none()
            || (self.gate.requires_approval && self.request == Some(Request::Kick));
        // To name the fields of a repair, and to show a plan that waits.
        engine.diffs = (engine.is_upkeep && self.recalled.has_deployed) || self.gate.may_hold();
        if let (Wanted::Saved(_), Some(proposal)) = (&wanted, &self.memory.proposal) {
            lock(&imprint).clone_from(&proposal.imprint);
        }
        Ok(Ok(Job {
            options,
            sync_period: app.sync_period,
            identity: destination.identity,
            deployer,
            input,
            settings,
            wanted,
            hold,
            imprint,
        }))
    }

    /// Lifts `hold` if the App has come to render something else.
    async fn find_input(
        &mut self,
        app: &App,
        planning: &Planning,
        deployer: &Deployer,
        hold: &mut Option<Hold>,
    ) -> Result<Found> {
        let (ctx, progress, store) = (self.ctx, self.progress, &deployer.store);
        if matches!(app.role, Role::Absent) {
            let input = input::settings(&ctx.object);
            let is_done =
                self.memory.input.as_ref() == Some(&input) && self.is_at_rest(&store.cluster).await;
            return Ok(match is_done {
                true => Found::Nothing(Ended::Unchanged),
                false => Found::Input(input, Wanted::Deleted),
            });
        }
        self.reason = "FetchFailed";
        let started = Instant::now();
        progress.edit(|report| report.fetch = StepReport::begun());
        // Whoever asks for a sync, or edits the App, may just have pushed.
        let is_on_time = !(ctx.causes.change || ctx.causes.resync) && self.request.is_none();
        let resolving = input::resolve(ctx, &ctx.object, app, is_on_time && self.memory.is_settled);
        let (resolved, input) = self.keeping_up(resolving).await?;
        let is_known = self.memory.input.as_ref() == Some(&input);
        if is_known && self.is_at_rest(&store.cluster).await {
            return Ok(Found::Nothing(Ended::Unchanged));
        }
        if let Some(hold) = hold.as_mut().filter(|it| it.input == input) {
            hold.settings = Some(hold.remedies(&ctx.object));
            self.has_fetched(&resolved, started);
            return Ok(Found::Input(input, Wanted::Revision(Some(hold.copy))));
        }
        // A request is about the input as it is now, even if that cannot be rendered.
        let is_asked = |it: &&mut Hold| it.input.is_empty() && self.request.is_some();
        let asked = hold.as_mut().filter(is_asked);
        let is_asked = asked.map(|it| it.input.clone_from(&input)).is_some();

        let proposal = self.memory.proposal.as_ref();
        if let Some(saved) = proposal
            .filter(|it| it.input == input)
            .and_then(|it| it.wanted())
        {
            self.has_fetched(&resolved, started);
            return Ok(match self.obstacles(Some(&resolved.revisions)).await? {
                Some(obstacles) => Found::Nothing(Ended::Blocked(obstacles)),
                None => Found::Input(input, saved),
            });
        }
        let fetched = self.keeping_up(resolved.download()).await?;
        self.has_fetched(&resolved, started);
        self.reason = "TemplateFailed";
        progress.edit(|report| report.template = StepReport::begun());
        let renderer = app.complete(fetched.renderer(&progress.events()).await?);
        // The first release noted no settings, but a status is of one spec.
        hold.take_if(|it| it.settings.is_none() && self.recalled.failure.is_none());
        if let Some(held) = hold {
            let imprint = deployer.imprint(&renderer, planning).await?;
            if is_asked || rollback::is_against(held, &imprint, store).await? {
                held.renders = rollback::sealed(&imprint, store).await?;
                held.settings = Some(held.remedies(&ctx.object));
                held.input.clone_from(&input);
                progress.edit(|report| report.template = None);
                return Ok(Found::Input(input, Wanted::Revision(Some(held.copy))));
            }
            *hold = None;
        }
        progress.edit(|report| report.template = None);
        if !is_known
            && let Some(obstacles) = self.obstacles(Some(&resolved.revisions)).await?
            && !is_deployed(deployer, &renderer, planning)
                .await
                .unwrap_or(false)
        {
            return Ok(Found::Nothing(Ended::Blocked(obstacles)));
        }
        // A commit for another app leaves a plan, and its approval, as they are.
        if let Some(mut proposal) = self.memory.proposal.take()
            && let Some((saved, then)) = proposal.wanted().zip(proposal.imprint.as_ref())
            && (deployer.imprint(&renderer, planning).await).is_ok_and(|it| it.is_like(then))
        {
            proposal.input.clone_from(&input);
            self.memory.proposal = Some(proposal);
            return Ok(Found::Input(input, saved));
        }
        Ok(Found::Input(input, Wanted::Rendered(renderer)))
    }

    fn has_fetched(&self, resolved: &Resolved, started: Instant) {
        (self.ctx.runtime.metrics).step_took("fetch", started.elapsed());
        self.progress.edit(|report| {
            report.source = Some(resolved.revisions.join(", "));
            (report.fetch.iter_mut()).for_each(|step| step.finished = Some(Timestamp::now()));
        });
    }

    /// Whether the objects are known to be as the last run left them.
    pub(super) async fn is_at_rest(&self, cluster: &Cluster) -> bool {
        let (causes, guard) = (self.ctx.causes, self.memory.guard.as_ref());
        let is_sure = self.memory.is_settled && !causes.change && !causes.resync;
        match guard.filter(|guard| is_sure && !guard.is_blind()) {
            Some(guard) if causes.drift || guard.has_moved() => guard.is_false_alarm(cluster).await,
            guard => guard.is_some(),
        }
    }

    /// The app's records, as the App's identity, and the options to run with.
    pub(super) async fn connect(
        &mut self,
        destination: &Destination,
        mut target: Target,
        given: belay_spec::Options,
    ) -> Result<(Store, Options)> {
        let (ctx, runtime) = (self.ctx, &self.ctx.runtime);
        let connection = (runtime.identities.connect(&destination.identity, ctx)).await?;
        let cluster = self.memory.connection.insert(connection).cluster();
        let namespace = (destination.namespace.as_deref()).unwrap_or(cluster.default_namespace());
        let app = records::App::new(&destination.record, namespace)?;
        (target.default_namespace).get_or_insert_with(|| namespace.into());
        let mut options = Options::of(target, with_data_annotations(&ctx.object, given));
        (MemberSpec::of(&ctx.object).iter()).for_each(|it| it.inform(&mut options.planning));
        options.lock.who.clone_from(&runtime.who);
        let asker = marks::asker(&ctx.object).filter(|_| self.request.is_some());
        options.run.who = match asker.or_else(|| Approval::of(&ctx.latest())?.by) {
            Some(asker) => format!("{asker} through {}", runtime.who),
            None => runtime.who.clone(),
        };
        options.run.resource = Some(records::AppResource {
            group: self.adapter.kind().group.into(),
            namespace: ctx.object.namespace().into(),
            name: ctx.object.name().into(),
            is_remote: matches!(destination.identity, Identity::Kubeconfig { .. }),
        });
        let store = Store { cluster, app };
        if self.request != Some(Request::LeaveBehind) {
            home::ensure_not_moved(ctx, destination, &store, self.recalled.has_deployed).await?;
        }
        Ok((store, options))
    }

    /// One that reports to this run, and where it puts the imprint of its render.
    pub(super) fn deployer(
        &self,
        store: Store,
        cancel: &CancellationToken,
    ) -> (Deployer, Arc<Mutex<Option<Imprint>>>) {
        let runtime = &self.ctx.runtime;
        let (plugins, events) = (runtime.sources.plugins().clone(), self.progress.events());
        let mut deployer = Deployer::new(store.cluster, store.app, plugins, events, cancel.clone());
        let ctx = self.ctx.clone();
        deployer.on_locked = Arc::new(move || ctx.release_slot());
        let (progress, metrics) = (self.progress.clone(), runtime.metrics.clone());
        let rendered = Arc::<Mutex<_>>::default();
        let shared = rendered.clone();
        deployer.on_render = Some(Arc::new(move |took, imprint| {
            metrics.step_took("template", took);
            let (now, succeeded) = (Timestamp::now(), imprint.is_some());
            *lock(&shared) = imprint;
            progress.edit(|report| {
                report.template = Some(StepReport {
                    started: now.checked_sub(took).unwrap_or(now),
                    finished: succeeded.then_some(now),
                    error: None,
                });
                report.deploy = StepReport::begun().filter(|_| succeeded);
            });
        }));
        (deployer, rendered)
    }
}

/// Whether the App renders its newest revision, so that it has nothing to wait with.
async fn is_deployed(
    deployer: &Deployer,
    renderer: &Renderer,
    planning: &Planning,
) -> Result<bool> {
    let Some(newest) = deployer.store.head().await?.state.history.pop() else {
        return Ok(false);
    };
    let imprint = deployer.imprint(renderer, planning).await?;
    Ok(imprint.is_like(&Imprint::of_revision(&deployer.store, &newest).await?))
}

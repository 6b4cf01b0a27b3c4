//! The work on one app, which has a thread of its own while it lasts.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context as _, Result, bail, ensure};
use belay_cluster::Destination;
use belay_cluster::records::{App, STACK_LABEL, State, Store};
use belay_engine::{Claim, Event, Events, Fate, Forecast, Op, Plan, Siblings};
use belay_manifest::ObjectId;
use belay_pipeline::{Ahead, Deployer, Findings, Interrupted, Options, Review, SavedPlan, Wanted};
use belay_spec::Member;
use tokio::sync::{OnceCell, OwnedMutexGuard, OwnedSemaphorePermit};

use super::{Action, Context, Entry, Identity, Input, Row, Run, Shown};

/// Its records and its rules.
const BYTES_OF_ANY_PLAN: usize = 64 << 10;
pub const FOREIGN: &str = "it belongs to another stack; `belay delete` deletes it all the same";

/// An app's server, namespace and name.
pub type Key = (String, String, String);

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Where an app's records are.
#[derive(Clone)]
pub struct Site {
    pub destination: Destination,
    /// As the stack names it.
    pub context: Option<String>,
    pub app: App,
    /// The stack's labels, first the one that the app is to have.
    pub labels: Vec<String>,
}

impl Site {
    pub fn new(entry: &Entry, destination: Destination, stack: Option<&Identity>) -> Result<Self> {
        let member = &entry.member;
        let named =
            crate::order::namespace(member).or(stack.and_then(|it| it.namespace.as_deref()));
        let own = named.filter(|_| entry.is_in_default_namespace);
        let both = |it: &Identity| {
            [
                it.label(),
                it.label_within(own.unwrap_or(&destination.namespace)),
            ]
        };
        let mut labels = Vec::from_iter(stack.into_iter().flat_map(both));
        if named.is_none() || own.is_some() {
            labels.reverse();
        }
        Ok(Self {
            app: App::new(&member.spec.name, named.unwrap_or(&destination.namespace))?,
            context: member.cluster.context.clone(),
            destination,
            labels,
        })
    }

    pub fn key(&self) -> Key {
        let App { name, namespace } = self.app.clone();
        (self.destination.server.clone(), namespace, name)
    }

    pub fn title(&self) -> String {
        let context = self.context.as_ref().map(|it| format!("{it}/"));
        let App { name, namespace } = &self.app;
        format!("{}{namespace}/{name}", context.unwrap_or_default())
    }

    pub fn is_foreign(&self, state: &State) -> bool {
        let label = state.labels.get(STACK_LABEL);
        !self.labels.is_empty() && label.is_some_and(|it| !self.labels.contains(it))
    }
}

/// What an app holds that others may be waiting for.
#[derive(Default)]
pub struct Holdings {
    /// Given up once it only waits.
    pub slot: Option<OwnedSemaphorePermit>,
    /// The right to make each Namespace or CRD that others would make too, and whether it has been made.
    pub containers: HashMap<ObjectId, OwnedMutexGuard<bool>>,
}

pub struct Task {
    pub member: Arc<Member>,
    pub title: String,
    /// As the stack has them.
    pub needs: Vec<usize>,
    /// None if its cluster or its name is of no use.
    pub site: Option<Site>,
    pub has_left: bool,
    pub deletes: bool,
    pub context: Context,
    pub holdings: Arc<Mutex<Holdings>>,
    /// Of its last render.
    pub findings: Arc<Mutex<Findings>>,
    input: Input,
    /// What is left for the plans of the whole run.
    room: Arc<AtomicUsize>,
    deployer: OnceCell<Deployer>,
    /// Fetched once, so that a later plan is of the same input.
    wanted: OnceCell<Arc<Wanted>>,
}

/// What is kept of a plan.
pub struct Draft {
    /// The plan itself, if it can be run and there is room for it.
    pub ahead: Option<Ahead>,
    pub shown: Shown,
    pub summary: String,
    pub has_changes: bool,
    /// What has left its input, and is spared.
    pub kept: Vec<ObjectId>,
    pub claims: Vec<Claim>,
    pub held_by_others: Vec<(ObjectId, String, bool)>,
    pub writes: Vec<(ObjectId, Op)>,
    pub losses: BTreeSet<ObjectId>,
    pub forecast: Option<Arc<Forecast>>,
    pub was_foreign: bool,
    pub saved: Option<SavedPlan>,
}

impl Draft {
    /// What has left the app's input, whether or not it is deleted.
    pub fn dropped(&self) -> impl Iterator<Item = &ObjectId> {
        let removed = self.writes.iter().filter(|it| it.1.is_removal());
        removed.map(|it| &it.0).chain(&self.kept)
    }
}

pub enum Found {
    Plan(Box<Draft>),
    /// These two are for an app that is to be deleted.
    Nothing,
    Foreign,
}

/// What a plan deletes or replaces, with the data that goes with that.
pub fn losses(plan: &Plan) -> BTreeSet<ObjectId> {
    let lost = plan
        .writes()
        .filter(|it| matches!(it.op, Op::Delete | Op::Replace));
    let destroyed = plan
        .data()
        .into_iter()
        .filter(|it| it.data == Some(Fate::Destroyed));
    (lost.map(|it| it.id.clone()))
        .chain(destroyed.map(|it| it.id))
        .collect()
}

impl Task {
    pub fn new(entry: Entry, site: Option<Site>, row: &Row, run: &Run) -> Self {
        Self {
            member: entry.member,
            title: row.title.clone(),
            needs: entry.needs,
            site,
            has_left: entry.has_left,
            deletes: row.action == Action::Delete,
            context: run.context.clone(),
            room: run.room.clone(),
            holdings: Arc::default(),
            findings: Arc::default(),
            input: entry.input,
            deployer: OnceCell::new(),
            wanted: OnceCell::new(),
        }
    }

    pub fn site(&self) -> Result<&Site> {
        self.site.as_ref().context("its cluster is unknown")
    }

    pub fn action(&self) -> Action {
        match self.deletes {
            true => Action::Delete,
            false => Action::Deploy,
        }
    }

    /// Its objects may need the apps that were made of its output, so those start once it is applied.
    pub fn is_unwatched_parent(&self) -> bool {
        let member = &self.member;
        !self.deletes && member.spec.options.wait == Some(false) && !member.consumed.is_empty()
    }

    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let result = self.context.cancel.run_until_cancelled(work).await;
        result.ok_or(Interrupted)?
    }

    /// It discovers the cluster's kinds for each plan.
    pub async fn deployer(&self) -> Result<&Deployer> {
        let make = async || {
            let (site, context) = (self.site()?, &self.context);
            let account = self.member.service_account.as_deref();
            let connect = context.clusters.connect(&site.destination, account);
            // Its own, so that the server's warnings come under this app's name.
            let cluster = self.unless_cancelled(connect).await?.anew();
            let (plugins, cancel) = (context.plugins.clone(), context.cancel.clone());
            let mut deployer =
                Deployer::new(cluster, site.app.clone(), plugins, self.events(), cancel);
            let (holdings, findings) = (self.holdings.clone(), self.findings.clone());
            deployer.on_locked = Arc::new(move || locked(&holdings).slot = None);
            deployer.on_findings = Arc::new(move |found| *locked(&findings) = found);
            Ok(deployer)
        };
        self.deployer.get_or_try_init(make).await
    }

    /// For as long as nothing has been written.
    pub async fn early_deployer(&self) -> Result<Deployer> {
        let mut deployer = self.deployer().await?.clone();
        let kinds = self.context.clusters.kinds(&self.site()?.destination);
        deployer.discovery = Some(self.unless_cancelled(kinds).await?);
        Ok(deployer)
    }

    fn events(&self) -> Events {
        let (events, holdings) = (
            self.context.front.events(&self.title),
            self.holdings.clone(),
        );
        Events::new(move |event| {
            match &event {
                Event::Judged(report) if !report.verdict.state.is_done() => {
                    locked(&holdings).slot = None
                }
                // A container without a probe is watched after it is ready.
                Event::Judged(report) if report.unprobed_age.is_some() => {
                    locked(&holdings).slot = None
                }
                Event::Wrote { id, .. } => {
                    let held = locked(&holdings).containers.remove(id);
                    held.into_iter().for_each(|mut it| *it = true);
                }
                _ => {}
            }
            events.emit(event);
        })
    }

    pub async fn wanted(&self) -> Result<Arc<Wanted>> {
        let fetch = async || match &self.input {
            _ if self.deletes => Ok(Arc::new(Wanted::Deleted)),
            Input::None => bail!("its input is not known"),
            Input::Ready(wanted) => Ok(wanted.clone()),
            Input::Of(stack, at) => {
                // Each app would say where it was fetched from and what renders it.
                let (all, is_fetched) = (self.events(), Arc::new(AtomicBool::new(false)));
                let has_ended = is_fetched.clone();
                let events = Events::new(move |event| {
                    if has_ended.load(Ordering::Relaxed) || !matches!(event, Event::Note { .. }) {
                        all.emit(event);
                    }
                });
                let renderer = Box::pin(stack.renderer(&stack.apps[*at], &events));
                let renderer = self.unless_cancelled(renderer).await?;
                is_fetched.store(true, Ordering::Relaxed);
                Ok(Arc::new(Wanted::Rendered(renderer)))
            }
        };
        self.wanted.get_or_try_init(fetch).await.cloned()
    }

    pub fn options(&self, siblings: Siblings) -> Result<Options> {
        let (site, spec) = (self.site()?, &self.member.spec);
        let (mut target, mut given) = (spec.target.clone(), spec.options.clone());
        (target.default_namespace).get_or_insert_with(|| site.app.namespace.clone());
        given.earlier_name = self.member.earlier_name.clone().or(given.earlier_name);
        // The app's own `wait` is about its being up.
        given.wait = given.wait.filter(|_| !self.deletes);
        let mut options = self.context.front.options(target, given, self.action());
        let planning = &mut options.planning;
        planning.engine.siblings = siblings;
        planning.stack = site.labels.first().filter(|_| !self.deletes).cloned();
        planning.uninstalls = self.deletes && !site.labels.is_empty();
        let is_pruned = self.has_left || !self.context.settings.deletes;
        planning.engine.keep_data |= self.deletes && is_pruned;
        Ok(options)
    }

    /// What must hold of every plan that is run.
    pub fn check(&self, store: &Store, plan: &Plan) -> Result<()> {
        let baseline = plan.baseline();
        ensure!(
            !(self.deletes && self.site()?.is_foreign(&baseline.head.state)),
            FOREIGN
        );
        if plan.has_changes() && baseline.has_app() {
            self.context.front.guard(store)?;
        }
        Ok(())
    }

    /// Without `is_patient`, an unreachable webhook is refused at once, as an earlier app may mend it.
    pub async fn draft(self: Arc<Self>, siblings: Siblings, is_patient: bool) -> Result<Found> {
        let (deployer, wanted) = (self.early_deployer().await?, self.wanted().await?);
        let (mut options, site) = (self.options(siblings)?, self.site()?);
        if !is_patient {
            options.planning.engine.webhook_patience = Default::default();
        }
        if self.deletes {
            match deployer.existing(&options.planning).await? {
                None => return Ok(Found::Nothing),
                Some(head) if site.is_foreign(&head.state) => return Ok(Found::Foreign),
                Some(_) => {}
            }
        }
        let (settings, store) = (self.context.settings, &deployer.store);
        let (plan, ahead) = if settings.is_preview {
            (deployer.preview(&wanted, &options.planning).await?, None)
        } else {
            let (task, store) = (self.clone(), store.clone());
            let review: Review = Arc::new(move |plan| task.check(&store, plan));
            let ahead = deployer.plan_ahead(&wanted, &options, &review).await?;
            (ahead.plan().clone(), Some(ahead))
        };
        let saves = settings.saves && !self.deletes;
        let saved = saves.then(|| SavedPlan::of(&plan, store, &options.planning));
        // An app without objects still has records to lose.
        let has_changes = plan.has_changes() || plan.deletes_app();
        let forecast = (has_changes && !self.deletes).then(|| plan.forecast(&site.app.namespace));
        Ok(Found::Plan(Box::new(Draft {
            shown: self.context.front.describe_plan(store, &plan),
            summary: plan.summary(),
            has_changes,
            kept: plan.kept_ids(),
            claims: plan.claims(),
            held_by_others: plan.held_by_others(),
            writes: plan.writes().map(|it| (it.id.clone(), it.op)).collect(),
            losses: losses(&plan),
            forecast: forecast.map(Arc::new),
            was_foreign: site.is_foreign(plan.baseline().stored_state()),
            saved: saved.transpose()?,
            ahead: ahead.filter(|it| self.has_room_for(it.bytes())),
        })))
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        let take = |room: usize| room.checked_sub(bytes + BYTES_OF_ANY_PLAN);
        (self
            .room
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take))
        .is_ok()
    }

    /// For an app that has no plan.
    pub async fn claims(self: Arc<Self>, siblings: Siblings) -> Result<Vec<Claim>> {
        let (deployer, wanted) = (self.early_deployer().await?, self.wanted().await?);
        let ids = match &*wanted {
            Wanted::Rendered(renderer) => {
                let planning = self.options(siblings)?.planning;
                deployer.rendered_ids(renderer, &planning).await?
            }
            _ => bail!("it is not rendered"),
        };
        Ok(Vec::from_iter(
            ids.into_iter().map(|id| Claim { id, content: None }),
        ))
    }

    /// For an app that may not read the cluster yet.
    pub async fn render_blindly(self: Arc<Self>) -> Result<()> {
        let Input::Of(stack, at) = &self.input else {
            return Ok(());
        };
        match &stack.render(&stack.apps[*at]).await.error {
            Some(error) => bail!("{error}"),
            None => Ok(()),
        }
    }
}

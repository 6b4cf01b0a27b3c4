//! Takes the apps of a stack through one plan and then through their runs. It never prints.
//!
//! ```text
//! Roster ── Run::new ──▶ plan ──▶ (the caller asks) ──▶ execute ──▶ rows
//! ```
//!
//! Nothing is written before [`Run::execute`]. Each app goes through the pipeline as it would
//! alone, but knows of its [`belay_engine::Siblings`].

pub(crate) mod claims;
mod clusters;
mod execute;
mod foresight;
mod graph;
mod ownership;
mod planning;
mod record;
mod roster;
mod row;
mod saved;
mod status;
mod task;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use anyhow::{Result, anyhow};
use belay_cluster::records::Store;
use belay_engine::{Claim, Events, Plan, Siblings, Summary};
use belay_manifest::ObjectId;
use belay_pipeline::{Deployed, Options, Plugins};
use belay_spec::{Member, Presence, Target};
use futures::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

pub use clusters::Clusters;
pub use roster::{Entry, Identity, Input, Roster};
pub use row::{Action, Row, Shown, State};
pub use saved::SavedStack;

use graph::Graph;
use record::Record;
use task::{Draft, Site, Task};

/// Of apps that have started and not ended, unless [`Settings::concurrency`] says otherwise.
pub const MOST_AT_ONCE: usize = 256;
const MOST_NAMED: usize = 5;
/// Past this, an app's first plan is dropped, and made again at its turn.
const ROOM_FOR_PLANS: usize = 160 << 20;

/// What the caller decides and shows. Calls come from many threads, and may block.
pub trait Front: Send + Sync {
    /// The caller's own options over an app's.
    fn options(&self, target: Target, given: belay_spec::Options, action: Action) -> Options;

    /// Where the events of the app with this title go.
    fn events(&self, title: &str) -> Events;

    /// The app's turn has come.
    fn started(&self, title: &str);

    fn ended(&self, row: &Row);

    fn describe_plan(&self, store: &Store, plan: &Plan) -> Shown;

    fn describe_end(&self, store: &Store, end: End) -> Shown;

    /// Fails if an app that exists may not be changed.
    fn guard(&self, store: &Store) -> Result<()>;

    /// Shows a plan that was made at the app's turn. `losses` are what it deletes or replaces
    /// beyond what was confirmed. Fails if it is not to be run.
    fn review_again(&self, title: &str, plan: &Shown, losses: &[ObjectId]) -> Result<()>;
}

/// How an app's run has ended.
pub struct End<'a> {
    pub action: Action,
    pub deployed: &'a Deployed,
    pub rollback: Option<Result<Summary, String>>,
    pub took: Duration,
}

#[derive(Clone, Copy, Default)]
pub struct Settings {
    /// Delete the apps, in place of deploying them.
    pub deletes: bool,
    /// The plans are only to be shown.
    pub is_preview: bool,
    /// They are to be saved.
    pub saves: bool,
    /// Delete the apps that have left the stack.
    pub prunes: bool,
    pub concurrency: Option<usize>,
}

/// What all apps of a run have in common.
#[derive(Clone)]
pub struct Context {
    pub clusters: Arc<Clusters>,
    pub front: Arc<dyn Front>,
    pub plugins: Plugins,
    /// For what is about no one app.
    pub events: Events,
    pub cancel: CancellationToken,
    pub settings: Settings,
}

/// One environment of a stack.
pub struct Run {
    context: Context,
    /// Without its entries, which have become the jobs.
    roster: Roster,
    jobs: Vec<Job>,
    graph: Graph,
    record: Option<Record>,
    room: Arc<AtomicUsize>,
}

/// An app, and what is known of it so far.
struct Job {
    task: Arc<Task>,
    row: Row,
    is_selected: bool,
    draft: Option<Draft>,
    /// What it renders, if that is known.
    claims: Option<Vec<Claim>>,
    siblings: Siblings,
    /// Its first plan is not the one to run.
    is_deferred: bool,
    /// Its records are gone, even if its objects were not waited for.
    is_erased: bool,
    /// What its plan may delete or replace, if a saved plan has settled that.
    allowed: Option<BTreeSet<ObjectId>>,
}

impl Job {
    fn server(&self) -> Option<&str> {
        (self.task.site.as_ref()).map(|it| it.destination.server.as_str())
    }

    /// Whether it is still to be run.
    fn is_due(&self) -> bool {
        self.row.state == State::Planned
    }

    fn deploys(&self) -> bool {
        self.is_due() && self.row.action == Action::Deploy
    }

    fn has_changes(&self) -> bool {
        match &self.draft {
            Some(draft) => draft.has_changes,
            None => self.is_deferred,
        }
    }
}

impl Run {
    /// Finds each app's cluster, and makes no request. Fails if a selected app's is not the one that it names.
    pub fn new(mut roster: Roster, context: Context) -> Result<Self> {
        let entries = std::mem::take(&mut roster.entries);
        let mut graph = Graph::new(entries.iter().map(|it| it.needs.clone()).collect());
        if context.settings.deletes {
            graph = graph.reversed();
        }
        let mut run = Self {
            context,
            roster,
            jobs: Vec::new(),
            graph,
            record: None,
            room: Arc::new(ROOM_FOR_PLANS.into()),
        };
        let mut taken = HashSet::new();
        for entry in entries {
            let job = run.job(entry)?;
            if let Some(site) = (job.task.site.as_ref()).filter(|_| job.row.state != State::Skipped)
            {
                anyhow::ensure!(
                    taken.insert(site.key()),
                    "{}the stack has app `{}` twice in namespace {} of {}",
                    crate::order::place(&job.task.member),
                    site.app.name,
                    site.app.namespace,
                    site.destination.server
                );
            }
            run.jobs.push(job);
        }
        if !run.context.settings.deletes {
            run.order_absent_apps();
        }
        Ok(run)
    }

    fn job(&self, entry: Entry) -> Result<Job> {
        let (member, settings) = (&entry.member, self.context.settings);
        let (action, state) = match member.presence {
            Presence::Skipped => (Action::None, State::Skipped),
            _ if !entry.is_selected => (Action::None, State::Unselected),
            _ if entry.has_left && !settings.prunes => (Action::None, State::Left),
            _ if settings.deletes => (Action::Delete, State::Planned),
            Presence::Absent => (Action::Delete, State::Planned),
            Presence::OnRequest if !entry.is_named => (Action::None, State::OnRequest),
            Presence::OnRequest | Presence::Deployed => (Action::Deploy, State::Planned),
        };
        let title = crate::order::title(member);
        let destination = match self.context.clusters.resolve(&member.cluster) {
            Err(error) if action != Action::None => {
                return Err(error.context(format!("app {title}")));
            }
            found => found,
        };
        let site = destination.and_then(|it| Site::new(&entry, it, self.roster.identity.as_ref()));
        let mut row = Row::new(title, member, site.as_ref().ok(), action, state);
        row.environment = (self.roster.identity.as_ref()).and_then(|it| it.environment.clone());
        let is_deployed =
            action == Action::Deploy || (state == State::OnRequest && settings.is_preview);
        let site = match site {
            Err(error) if action != Action::None => {
                row.fail(error);
                None
            }
            site => site.ok(),
        };
        let lacks = entry.lacks.join("; ");
        match &entry.error {
            Some(error) if is_deployed => row.fail(anyhow!("{error}")),
            _ if !is_deployed || lacks.is_empty() => {}
            _ if settings.is_preview && !settings.saves => row.incomplete.clone_from(&entry.lacks),
            _ if action == Action::Deploy => row.fail(anyhow!("it is incomplete: {lacks}")),
            _ => {}
        }
        Ok(Job {
            is_selected: entry.is_selected,
            claims: entry.claims.clone(),
            allowed: entry.allowed.clone(),
            task: Arc::new(Task::new(entry, site, &row, self)),
            row,
            draft: None,
            siblings: Siblings::default(),
            is_deferred: false,
            is_erased: false,
        })
    }

    /// Nothing waits for an app that is to be absent, and it goes after the absent ones that needed it.
    fn order_absent_apps(&mut self) {
        let is_absent = |at: usize| {
            let task = &self.jobs[at].task;
            task.member.presence == Presence::Absent && !task.has_left
        };
        self.graph = self.graph.reversed_among(is_absent);
    }

    /// Of the apps that are asked for, and of those that have left the stack.
    pub fn rows(&self) -> Vec<&Row> {
        let listed = self.jobs.iter().filter(|it| it.is_selected);
        listed.map(|it| &it.row).collect()
    }

    pub fn identity(&self) -> Option<&Identity> {
        self.roster.identity.as_ref()
    }

    /// Whether the plan writes or deletes any object, or may.
    pub fn has_changes(&self) -> bool {
        (self.jobs.iter()).any(|it| it.is_due() && it.has_changes())
    }

    fn places(&self, is_chosen: impl Fn(&Job) -> bool) -> Vec<usize> {
        Vec::from_iter((0..self.jobs.len()).filter(|it| is_chosen(&self.jobs[*it])))
    }

    /// Does `work` for each of these jobs, a few at a time and each on a thread of its own.
    async fn each<T: Send + 'static, F: Future<Output = Result<T>>>(
        &self,
        places: Vec<usize>,
        work: impl Fn(Arc<Task>, Siblings) -> F + Copy + Send + 'static,
    ) -> Vec<(usize, Result<T>)> {
        let one = |at: usize| {
            let (task, siblings) = (self.jobs[at].task.clone(), self.jobs[at].siblings.clone());
            async move {
                (
                    at,
                    belay_pipeline::on_own_thread(move || work(task, siblings)).await,
                )
            }
        };
        let all = stream::iter(places).map(one);
        all.buffer_unordered(busy_at_once()).collect().await
    }

    /// Adds the apps that the records name and the stack no longer has.
    async fn find_left_apps(&mut self) -> Result<()> {
        let Some(identity) = self.roster.identity.clone() else {
            return Ok(());
        };
        let read = Record::read(&identity, self);
        let record = self.context.cancel.run_until_cancelled(read).await;
        let mut record = record.ok_or(belay_pipeline::Interrupted)?;
        let sites = self.jobs.iter().filter_map(|it| it.task.site.as_ref());
        let known = HashSet::<_>::from_iter(sites.map(Site::key));
        // An app whose cluster is not in the kubeconfig may be in any.
        let lost = self.jobs.iter().filter(|it| it.task.site.is_none());
        let lost = HashSet::<_>::from_iter(lost.map(|it| it.task.member.spec.name.clone()));
        let mut left = Vec::from_iter(
            record
                .apps
                .values()
                .filter(|it| !known.contains(&it.site.key()) && !lost.contains(&it.site.app.name)),
        );
        let own = record
            .apps
            .values()
            .filter(|it| known.contains(&it.site.key()));
        let mut seen = HashSet::<_>::from_iter(own.map(|it| &it.uid));
        left.retain(|it| seen.insert(&it.uid));
        let keys = Vec::from_iter(left.iter().map(|it| it.site.key()));
        record.settle_stays(&keys, self);
        let mut left = Vec::from_iter(keys.iter().filter_map(|it| record.apps.get(it)));
        left.sort_by_key(|it| std::cmp::Reverse(it.listed.depth));
        // Dependents go first, as in deleting the stack.
        let mut before = self.places(|it| it.row.action != Action::None);
        for level in left.chunk_by(|a, b| a.listed.depth == b.listed.depth) {
            let first = self.jobs.len();
            for found in level {
                let mut member = Member::default();
                member.spec.name.clone_from(&found.site.app.name);
                member.spec.target.namespace = Some(found.site.app.namespace.clone());
                member
                    .service_account
                    .clone_from(&found.listed.service_account);
                member.stays.clone_from(&found.listed.stays);
                let entry = Entry::left(member);
                let job = self.left_job(entry, found.site.clone());
                self.jobs.push(job);
                self.graph.push(before.clone());
            }
            before = (first..self.jobs.len()).collect();
        }
        self.record = Some(record);
        Ok(())
    }

    fn left_job(&self, entry: Entry, site: Site) -> Job {
        let (action, state) = match self.context.settings.prunes && entry.member.stays.is_none() {
            true => (Action::Delete, State::Planned),
            false => (Action::None, State::Left),
        };
        let title = site.title();
        let mut row = Row::new(title, &entry.member, Some(&site), action, state);
        row.environment = self.identity().and_then(|it| it.environment.clone());
        row.remarks.push("it has left the stack".into());
        let allowed = (self.roster.pruned.as_ref()).map(|all| {
            let saved = all.iter().find(|it| it.0 == site.key());
            saved.map(|it| it.1.clone())
        });
        if let Some(reason) = &entry.member.stays {
            let (name, namespace) = (&site.app.name, &site.app.namespace);
            let way = format!("`belay delete -a {name} -n {namespace}` deletes it");
            row.leave(State::Left, format!("it is not pruned, as {reason}; {way}"));
        } else if allowed == Some(None) {
            row.leave(State::Left, "the saved plan does not delete it");
        }
        Job {
            task: Arc::new(Task::new(entry, Some(site), &row, self)),
            row,
            is_selected: true,
            draft: None,
            claims: None,
            siblings: Siblings::default(),
            is_deferred: false,
            is_erased: false,
            allowed: allowed.flatten(),
        }
    }
}

/// How many apps are rendered, planned or written at once. Much of that is waiting for answers.
fn busy_at_once() -> usize {
    (2 * crate::renders_at_once()).min(32)
}

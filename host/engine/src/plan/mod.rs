//! Works out what a deploy would do, and has the server check it, without writing.

mod baseline;
mod cascade;
mod change;
pub(crate) mod data;
mod defaults;
mod deferral;
mod examine;
mod hooks;
mod install_only;
mod member;
mod nulls;
pub(crate) mod obstacles;
mod owner;
pub(crate) mod ownership;
mod project;
pub(crate) mod rebase;
mod removal;
mod resolve;
mod schema;
mod scripts;
pub(crate) mod siblings;
mod sighting;
mod survey;
mod writers;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use belay_cluster::records::Revision;
use belay_cluster::{Discovery, Resource, Scope};
use belay_manifest::{Document, Object, ObjectId, Redactor, keyed_digest};

pub use baseline::Baseline;
pub use change::{Change, Op, Write};
pub use data::Fate;
pub(crate) use member::Member;
pub(crate) use owner::Owner;
pub use sighting::Sighting;
pub(crate) use survey::broken_api;

use crate::order::Graph;
use crate::{Engine, Error, Policy, Problem, Siblings};

/// What the app is to become.
pub enum Goal {
    /// `documents` are deployed, and `revision`, which they were made from, is stored.
    Manifests {
        documents: Vec<Document>,
        revision: Box<Revision>,
    },
    /// `hooks` are those of the stored revision that run now.
    Deleted { hooks: Vec<Document> },
}

#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    /// The plan is only to be shown, so what the user may not check is marked rather than refused.
    pub preview: bool,
    /// Keep each object's state before and after.
    pub diffs: bool,
    pub recheck: bool,
    /// The manifests are an earlier revision's.
    pub is_rollback: bool,
    /// Putting the newest revision's objects back is a repair: it makes no revision and runs no hook.
    pub is_upkeep: bool,
    pub skip_hooks: bool,
    /// Prune what may hold a port, a volume or room that its successor needs, before writing.
    pub prune_first: bool,
    pub create_namespace: bool,
    pub allow_empty: bool,
    /// Take objects that belong to other apps.
    pub take_ownership: bool,
    /// Delete Namespaces and CRDs whatever goes with them.
    pub allow_cascade: bool,
    /// Destroy stored data where a prune, a replacement or a deletion calls for it.
    pub allow_data_loss: bool,
    /// In deleting the app, keep its data as a prune does.
    pub keep_data: bool,
    /// Pass over recorded objects whose API does not answer.
    pub ignore_broken_apis: bool,
    /// How long an unreachable webhook is tried again.
    pub webhook_patience: Duration,
    /// The manifests are a stored revision's, which may have shared a Namespace or CRD with another app.
    pub shares_containers: bool,
    pub siblings: Siblings,
}

pub struct Plan {
    pub(crate) members: Vec<Member>,
    pub(crate) graph: Graph,
    pub(crate) baseline: Baseline,
    pub(crate) owner: Owner,
    pub(crate) discovery: Arc<Discovery>,
    /// Where a watch of each listed scope can start without missing anything since.
    pub(crate) versions: HashMap<Scope, String>,
    /// When the live objects were read.
    pub(crate) read_at: Instant,
    /// None when objects are only deleted or waited for.
    pub(crate) revision: Option<Revision>,
    pub(crate) deletes_app: bool,
    is_upkeep: bool,
    /// The app's namespace has to be made before the records can be.
    pub(crate) lacks_namespace: bool,
    pub(crate) hooks: hooks::Hooks,
    pub(crate) guard: cascade::Guard,
    pub(crate) data: data::Data,
    pub redactor: Arc<Redactor>,
}

impl Plan {
    /// In the order of the input, then the removals.
    pub fn changes(&self) -> Vec<Change> {
        self.members
            .iter()
            .map(|member| Change::of(member, self))
            .collect()
    }

    /// The stored data that is destroyed, then that which is kept, with the Secrets that it needs.
    /// Unlike [`Self::changes`], it has objects that are not the app's own.
    pub fn data(&self) -> Vec<Change> {
        let members: HashMap<_, _> = self.members.iter().map(|it| (&it.id, it)).collect();
        let change = |(id, (fate, note)): (&ObjectId, &(Fate, String))| match members.get(id) {
            Some(member) if member.op.is_listed() => Change::of(member, self),
            _ => Change::of_bystander(id, *fate, note),
        };
        let mut changes = Vec::from_iter(self.data.fates.iter().map(change));
        changes.sort_by_key(|change| change.data == Some(Fate::Kept));
        changes
    }

    /// The writes and deletes, unredacted, for checks of their own.
    pub fn writes(&self) -> impl Iterator<Item = Write<'_>> {
        self.members
            .iter()
            .filter(|member| member.op.is_write() || member.op.is_removal())
            .map(Write::of)
    }

    /// The live objects, with what is secret masked.
    pub fn live_objects(&self) -> impl Iterator<Item = Object> {
        let live = self
            .members
            .iter()
            .filter_map(|member| member.live.as_deref().cloned());
        live.map(|object| {
            let [_, masked] = self.masked(Object::default(), object);
            masked
        })
    }

    /// Whether an object would be written or deleted.
    pub fn has_changes(&self) -> bool {
        self.members.iter().any(|member| member.op.is_change())
    }

    /// Whether its changes are no news, provided that its manifests are the newest revision's.
    pub(crate) fn only_repairs(&self) -> bool {
        let is_pruned = |it: &Member| it.op.is_removal() && !self.hooks.is_earlier_run(it);
        self.is_upkeep && !self.members.iter().any(is_pruned)
    }

    fn give_reasons(&mut self) {
        let mut reasons: HashMap<_, BTreeSet<_>> = HashMap::new();
        for (id, reason) in &self.baseline.reasons {
            reasons.entry(id).or_default().insert(reason.clone());
        }
        for member in self.members.iter_mut().filter(|it| it.op.is_change()) {
            member
                .notes
                .extend(reasons.remove(&member.id).into_iter().flatten());
        }
    }

    /// The state of each object that the plan was made against.
    pub fn sightings(&self) -> Vec<Sighting> {
        let members = self.members.iter();
        members.map(|it| Sighting::of(it, &self.owner)).collect()
    }

    /// Whether the app is up only if this object is.
    pub fn awaits(&self, id: &ObjectId) -> bool {
        (self.members.iter()).any(|it| it.id == *id && !it.directives.skip_wait)
    }

    /// Why some of the objects could not be read, if so.
    pub fn unreadable(&self) -> Option<&str> {
        self.members
            .iter()
            .filter(|member| member.live.is_none() && !member.op.is_write())
            .find_map(|member| member.unchecked.as_deref())
    }

    pub fn baseline(&self) -> &Baseline {
        &self.baseline
    }

    pub fn revision(&self) -> Option<&Revision> {
        self.revision.as_ref()
    }

    /// Whether the app's records go too.
    pub fn deletes_app(&self) -> bool {
        self.deletes_app
    }

    /// Whether a run makes the app's namespace without it being one of the app's objects.
    pub fn creates_namespace(&self, name: &str) -> bool {
        self.lacks_namespace
            && self
                .members
                .iter()
                .all(|member| member.id != ObjectId::of_namespace(name))
    }

    /// As in "2 to create, 1 unchanged".
    pub fn summary(&self) -> String {
        change::tally(self.members.iter().map(|member| member.op), Op::planned)
    }

    pub fn history_summary(&self) -> String {
        change::tally(self.members.iter().map(|member| member.op), Op::done)
    }

    /// The same for the same manifests and policy, in any order and from any files.
    pub(crate) fn digest(&self) -> String {
        let wanted = self.members.iter().filter(|member| member.wanted.is_some());
        let deployed = wanted.filter(|member| !member.is_withheld());
        let mut inputs: Vec<_> = deployed.map(|member| member.input.as_str()).collect();
        inputs.extend(self.hooks.inputs.iter().map(String::as_str));
        inputs.sort_unstable();
        inputs.dedup();
        keyed_digest(&self.baseline.vault.key, &inputs.into())
    }

    /// Fails with `problems`, if there are any. What they quote of servers and plugins is redacted already.
    pub(crate) fn refuse_any(&self, problems: Vec<Problem>) -> Result<(), Error> {
        let redacted = |problem: Problem| Problem {
            message: self.redactor.own_text(&problem.message),
            ..problem
        };
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Error::Refused(problems.into_iter().map(redacted).collect()))
        }
    }

    /// The label selector that finds `member`.
    pub(crate) fn selector(&self, member: &Member) -> String {
        match self
            .owner
            .predecessor
            .as_ref()
            .filter(|_| member.entry.as_ref().is_some_and(|entry| entry.inherited))
        {
            Some(predecessor) => predecessor.selector(),
            None => format!("{}={}", belay_cluster::records::APP_LABEL, self.owner.label),
        }
    }
}

impl Engine {
    pub async fn plan(
        &self,
        baseline: Baseline,
        goal: Goal,
        policy: Arc<dyn Policy>,
        options: &PlanOptions,
    ) -> Result<Plan, Error> {
        let mut plan = self.blank_plan(baseline, policy, options);
        plan.deletes_app = matches!(goal, Goal::Deleted { .. });
        plan.hooks = hooks::Hooks::new(plan.deletes_app, &plan.baseline, options);
        let mut scripts = scripts::Scripts::default();
        if let Goal::Manifests { documents, .. } = &goal {
            (documents.iter()).for_each(|it| scripts.learn(&it.object, &self.store.app.namespace));
        }
        match goal {
            Goal::Manifests { documents, .. } if documents.is_empty() && !options.allow_empty => {
                return Err(Error::Empty);
            }
            Goal::Manifests {
                documents,
                revision,
            } => {
                plan.discovery = Arc::new(match options.siblings.earlier.is_empty() {
                    true => self.discovery.with_kinds_of(&documents),
                    false => (options.siblings.foreseen(&self.discovery)).with_kinds_of(&documents),
                });
                plan.members = resolve::resolve(documents, &self.store.app, &mut plan)?;
                plan.revision = Some(*revision);
                plan.lacks_namespace = self.lacks_namespace(&plan, options).await?;
            }
            Goal::Deleted { .. } if options.skip_hooks => {}
            Goal::Deleted { hooks } => {
                plan.members = resolve::resolve(hooks, &self.store.app, &mut plan)?
            }
        }
        self.survey(&mut plan, options).await?;
        if plan.deletes_app {
            plan.drop_needless_delete_hooks();
        }
        plan.owner.scripted = Arc::new(scripts.reach(&plan.members));
        plan.recall_provenance();
        self.plan_removals(&mut plan, options).await?;
        plan.spare_hooks();
        plan.leave_install_only();
        if options.prune_first {
            plan.put_prunes_first();
        }
        let examined = self.examine(&mut plan, options).await;
        for warning in self.store.cluster.take_warnings() {
            self.events.warn(plan.redactor.text(&warning));
        }
        examined?;
        let policy = &plan.owner.policy;
        for member in plan
            .members
            .iter_mut()
            .filter(|member| member.op.is_write())
        {
            if !policy.admits(member.op, member.wanted.as_deref(), member.live.as_deref()) {
                member.op = Op::Skip;
            }
        }
        self.guard_writes(&mut plan).await?;
        plan.mark_for_rereading();
        plan.give_reasons();
        self.settle_provenance(&mut plan).await?;
        if let Some(revision) = plan.revision.as_mut().filter(|revision| revision.partial) {
            let withheld = plan.members.iter().filter(|member| member.is_withheld());
            revision.withheld = withheld.map(|member| member.id.clone()).collect();
        }
        plan.graph = Graph::build(&plan.members, &self.store.app.namespace, plan.deletes_app)?;
        Ok(plan)
    }

    /// A plan that writes nothing and waits for the recorded objects.
    pub async fn plan_wait(
        &self,
        baseline: Baseline,
        policy: Arc<dyn Policy>,
        ignore_broken_apis: bool,
    ) -> Result<Plan, Error> {
        if !baseline.has_app() {
            return Err(Error::no_app(&self.store.app));
        }
        let options = PlanOptions {
            preview: true,
            ignore_broken_apis,
            ..PlanOptions::default()
        };
        let mut plan = self.blank_plan(baseline, policy, &options);
        self.survey(&mut plan, &options).await?;
        let mut kept = Vec::new();
        for mut member in plan.members.into_iter().filter(|member| {
            member.op != Op::Skip && !(member.is_leaving() && member.live.is_none())
        }) {
            if member.entry.as_ref().is_some_and(|entry| entry.kept) {
                if member.live.is_none() && member.op != Op::Unknown {
                    continue;
                }
                member.directives.skip_wait = true;
            }
            if member.entry.as_ref().is_some_and(|entry| entry.hook) {
                if member.live.is_none() && member.op != Op::Unknown {
                    continue;
                }
                // One that failed counts only until a deploy has gone through.
                member.directives.skip_wait |=
                    !plan.baseline.head.state.hooks_pending || !member.runs_to_completion();
            }
            if member.live.is_none() && member.op != Op::Unknown && !member.is_finished() {
                member.live = self
                    .store
                    .cluster
                    .get(&member.scope, &member.id.name)
                    .await?
                    .map(Arc::new);
            }
            // What another app has taken is that app's to wait for.
            if member.live.as_ref().is_none_or(|live| {
                member.entry.as_ref().is_some_and(|entry| entry.inherited)
                    || plan.owner.rival(live).is_none()
            }) {
                member.op = Op::Unchanged;
                kept.push(member);
            }
        }
        plan.members = kept;
        plan.graph = Graph::waits_only(&plan.members);
        Ok(plan)
    }

    fn blank_plan(
        &self,
        baseline: Baseline,
        policy: Arc<dyn Policy>,
        options: &PlanOptions,
    ) -> Plan {
        Plan {
            members: Vec::new(),
            graph: Graph::default(),
            owner: Owner {
                label: self.store.app.label(),
                predecessor: baseline.head.state.predecessor.clone(),
                may_take: options.take_ownership,
                siblings: options.siblings.clone(),
                scripted: Arc::default(),
                policy,
            },
            redactor: Arc::new(baseline.redactor.clone()),
            baseline,
            discovery: self.discovery.clone(),
            versions: HashMap::new(),
            read_at: Instant::now(),
            revision: None,
            deletes_app: false,
            is_upkeep: options.is_upkeep,
            lacks_namespace: false,
            hooks: hooks::Hooks::default(),
            guard: cascade::Guard::default(),
            data: data::Data::default(),
        }
    }

    async fn lacks_namespace(&self, plan: &Plan, options: &PlanOptions) -> Result<bool, Error> {
        if plan.baseline.has_app() {
            return Ok(false);
        }
        let name = &self.store.app.namespace;
        let is_in_input = || {
            plan.members.iter().any(|member| {
                member.id == ObjectId::of_namespace(name) && !member.directives.external
            })
        };
        match self
            .store
            .cluster
            .get(&Scope::new(Resource::namespaces(), ""), name)
            .await
        {
            Ok(None) if options.create_namespace || is_in_input() => Ok(true),
            Ok(None) if options.siblings.make_namespace(name) => Ok(true),
            Ok(None) => Err(Error::NoNamespace(name.clone())),
            Ok(Some(_)) => Ok(false),
            // Whoever has rights in one namespace only was given them in one that exists.
            Err(error) if error.has_code(403) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

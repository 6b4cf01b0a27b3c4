//! Keeps track of the objects that are being waited for, and of whatever their verdicts depend on.
//!
//! Nothing is watched until it is needed: a member's kind when one is found not
//! ready, and other objects when a rule first asks for them.

mod collection;
mod related;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use belay_cluster::{Change, Cluster, Feed, Scope};
use belay_manifest::{Object, ObjectId, strip_secret};
use belay_readiness::{
    Chain, Depth, Intent, Lookup, Query, Report, RuleError, State, Subject, UNREADABLE, Verdict,
    View, dead_ends,
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::event::Relation;
use crate::plan::Plan;
use crate::{CONCURRENCY, Op};
use related::{Asker, Related};

const RULE: &str = "belay";

/// A change, and the feed that it came from.
pub struct Update(Source, Change);

#[derive(Clone)]
enum Source {
    Members(Scope),
    Related(usize),
}

/// Starts feeds, which stop when it is dropped.
struct Feeds {
    cluster: Cluster,
    sender: mpsc::UnboundedSender<Update>,
    tasks: JoinSet<()>,
}

impl Feeds {
    fn start(&mut self, source: Source, feed: Feed) {
        let sender = self.sender.clone();
        let send = move |change| drop(sender.send(Update(source.clone(), change)));
        self.tasks.spawn(feed.run(self.cluster.clone(), send));
    }
}

/// The newest known state of a member.
#[derive(Clone, Default)]
struct Seen {
    object: Option<Arc<Object>>,
    gone: bool,
}

impl Seen {
    fn version(&self) -> Option<u128> {
        version(self.object.as_ref()?.resource_version())
    }
}

#[derive(Default)]
struct Group {
    members: Vec<usize>,
    unreadable: Option<String>,
}

pub struct Judgement {
    pub report: Report,
    /// Some of what the verdict or its explanation depends on has not been read yet.
    pub incomplete: bool,
    /// The pods that its controller is stuck on.
    pub dead_ends: Vec<Arc<Object>>,
}

pub struct Observer<'a> {
    plan: &'a Plan,
    chain: &'a Chain,
    positions: HashMap<&'a ObjectId, usize>,
    seen: Vec<Seen>,
    /// For each member, the labelled scope that it is watched in.
    scopes: Vec<Scope>,
    groups: HashMap<Scope, Group>,
    watched: HashSet<Scope>,
    related: RefCell<Related>,
    updates: mpsc::UnboundedReceiver<Update>,
    /// The members to judge again.
    pub stale: BTreeSet<usize>,
}

impl<'a> Observer<'a> {
    pub fn new(plan: &'a Plan, chain: &'a Chain, cluster: Cluster) -> Self {
        let (sender, updates) = mpsc::unbounded_channel();
        let mut groups: HashMap<_, Group> = HashMap::new();
        let (mut scopes, mut positions, mut seen) = (Vec::new(), HashMap::new(), Vec::new());
        for (index, member) in plan.members.iter().enumerate() {
            let scope = member.scope.labelled(plan.selector(member));
            groups.entry(scope.clone()).or_default().members.push(index);
            scopes.push(scope);
            positions.insert(&member.id, index);
            let (object, gone) = (member.live.clone(), member.live.is_none());
            seen.push(Seen { object, gone });
        }
        let feeds = Feeds {
            cluster,
            sender,
            tasks: JoinSet::new(),
        };
        Self {
            plan,
            chain,
            scopes,
            positions,
            seen,
            groups,
            watched: HashSet::new(),
            related: RefCell::new(Related::new(plan, feeds)),
            updates,
            stale: BTreeSet::new(),
        }
    }

    pub fn object(&self, index: usize) -> Option<&Arc<Object>> {
        let seen = &self.seen[index];
        seen.object.as_ref().filter(|_| !seen.gone)
    }

    /// Whether the member, once up, may go down by itself.
    pub fn can_change(&self, index: usize) -> bool {
        let member = &self.plan.members[index];
        let has_status = self.object(index).is_some_and(|object| {
            object.generation().is_some() || !object.at(&["status"]).is_null()
        });
        has_status
            && member.directives.hook.is_none()
            && !member.is_definition()
            && !member.is_namespace()
    }

    fn names(&self, group: &Group) -> Vec<String> {
        let members = group.members.iter();
        members
            .map(|index| self.plan.members[*index].id.name.clone())
            .collect()
    }

    /// Reads again what the plan leaves as it is, and would judge by an old state.
    pub async fn refresh(&mut self, cluster: &Cluster) {
        let is_at_risk = |index: &usize| {
            self.plan.members[*index].op == Op::Unchanged && self.can_change(*index)
        };
        let groups = (self.groups.iter()).filter(|(_, group)| group.members.iter().any(is_at_risk));
        let lists = groups.map(async |(scope, group)| {
            let listing = cluster.list_or_get(scope, &self.names(group)).await;
            (scope.clone(), listing)
        });
        let lists = stream::iter(Vec::from_iter(lists)).buffer_unordered(CONCURRENCY);
        for (scope, listing) in lists.collect::<Vec<_>>().await {
            let change = listing.map_or_else(Change::Unreadable, Change::Listed);
            self.update_members(&scope, change);
        }
    }

    /// Keeps the member up to date from here on.
    pub fn watch(&mut self, index: usize) {
        let (scope, member) = (&self.scopes[index], &self.plan.members[index]);
        let is_needed = !member.directives.external && !self.watched.contains(scope);
        let Some(group) = self.groups.get(scope).filter(|_| is_needed) else {
            return;
        };
        let names = self.names(group);
        self.watched.insert(scope.clone());
        let feed = Feed {
            scope: scope.clone(),
            from: self.plan.versions.get(scope).cloned(),
            names,
        };
        let feeds = &mut self.related.get_mut().feeds;
        feeds.start(Source::Members(scope.clone()), feed);
    }

    /// Takes note of a state, unless a newer one is known: a watch replays what came before our write.
    pub fn record(&mut self, index: usize, object: Object, gone: bool) {
        let seen = &mut self.seen[index];
        let versions = seen.version().zip(version(object.resource_version()));
        if versions.is_some_and(|(known, new)| new < known || (new == known && seen.gone)) {
            return;
        }

        *seen = Seen {
            object: Some(Arc::new(object)),
            gone,
        };
        self.stale.insert(index);
    }

    pub fn record_gone(&mut self, index: usize) {
        self.seen[index].gone = true;
        self.stale.insert(index);
    }

    /// Waits for a change, then takes in all that have arrived.
    pub async fn advance(&mut self) {
        let mut next = self.updates.recv().await;
        while let Some(Update(source, change)) = next {
            match source {
                Source::Members(scope) => self.update_members(&scope, change),
                Source::Related(feed) => self
                    .stale
                    .extend(self.related.get_mut().update(feed, change)),
            }
            next = self.updates.try_recv().ok();
        }
    }

    fn update_members(&mut self, scope: &Scope, change: Change) {
        let Some(group) = self.groups.get_mut(scope) else {
            return;
        };
        let unreadable = match &change {
            Change::Unreadable(error) => Some(error.to_string()),
            _ => None,
        };
        if std::mem::replace(&mut group.unreadable, unreadable) != group.unreadable {
            self.stale.extend(&group.members);
        }
        let (objects, gone) = match change {
            Change::Changed(object) => (vec![object], false),
            Change::Deleted(object) => (vec![object], true),
            Change::Unreadable(_) => return,
            Change::Listed(listing) => {
                let present: BTreeSet<_> = listing.objects.iter().map(Object::name).collect();
                let listed_at = listing.version.as_deref().and_then(version);
                for index in group.members.clone() {
                    let seen = &self.seen[index];
                    let is_news = match listed_at.zip(seen.version()) {
                        Some((listed, known)) => listed >= known,
                        // Without a version, an absence may be from before our write.
                        None => seen.object.as_deref().is_some_and(Object::is_being_deleted),
                    };
                    if is_news && !present.contains(self.plan.members[index].id.name.as_str()) {
                        self.record_gone(index);
                    }
                }
                (listing.objects, false)
            }
        };
        for object in objects {
            if let Some(&index) = self.positions.get(&object.id()) {
                self.record(index, object, gone);
            }
        }
    }

    /// What the verdicts on the objects that stay rest on.
    pub fn relations(&mut self) -> Vec<Relation> {
        let members = &self.plan.members;
        let stays = |index: usize| {
            members[index].wanted.is_some() && members[index].directives.hook.is_none()
        };
        self.related.get_mut().relations(stays)
    }

    /// Whether the object that was live when the plan was made has gone.
    pub fn has_gone(&self, index: usize) -> bool {
        let planned = self.plan.members[index].live.as_deref().map(Object::uid);
        (self.object(index)).is_none_or(|now| Some(now.uid()) != planned)
    }

    pub fn judge(
        &mut self,
        index: usize,
        intent: Intent,
        depth: Depth,
    ) -> Result<Judgement, RuleError> {
        let (member, seen) = (&self.plan.members[index], self.seen[index].clone());
        let asker = Asker::new(&self.related, index, &self.plan.redactor);
        let decided = |state, message: &str| {
            Ok(Judgement {
                report: Report::new(member.id.clone(), Verdict::new(state, RULE, message)),
                incomplete: asker.met_pending(),
                dead_ends: Vec::new(),
            })
        };
        let group = self.groups.get(&self.scopes[index]);
        let unreadable = group.and_then(|group| group.unreadable.as_ref());
        let is_unseen = member.op == Op::Unchanged && member.live.is_none();
        if let Some(reason) = unreadable.or(member.unchecked.as_ref().filter(|_| is_unseen)) {
            return decided(State::Degraded, &format!("{UNREADABLE}: {reason}"));
        }
        if member.is_finished() && intent == Intent::Reconcile {
            return decided(State::Ready, "it completed in an earlier deploy");
        }
        if member.is_leaving() && seen.gone {
            return decided(State::Ready, "it was pruned, and has gone");
        }
        let external = member.directives.external.then(|| {
            let query = Query::Named(member.id.clone());
            asker.relate(&query);
            asker.lookup(&query)
        });
        let seen = match external {
            None => seen,
            Some(Lookup::Found(found)) if !found.is_empty() => Seen {
                object: found.into_iter().next(),
                gone: false,
            },
            Some(Lookup::Unreadable(reason)) => {
                return decided(State::Degraded, &format!("{UNREADABLE}: {reason}"));
            }
            Some(_) => return decided(State::Progressing, "waiting for someone else to create it"),
        };
        let Some(mut object) = seen.object else {
            return decided(State::Failed, "it does not exist");
        };
        // A Job with a time to live is deleted as it ends, and its last state says how it ended.
        let leaving_job = intent == Intent::Reconcile
            && object.group_kind() == ("batch", "Job")
            && (seen.gone || object.is_being_deleted());
        if leaving_job {
            Arc::make_mut(&mut object).remove(&["metadata", "deletionTimestamp"]);
        }
        if object.is_secret() {
            strip_secret(Arc::make_mut(&mut object));
        }
        let subject = Subject {
            object: &object,
            view: &asker,
            intent,
            now: Timestamp::now(),
        };
        let report = self.chain.judge(&subject, depth)?;
        let has_ended = leaving_job && matches!(report.verdict.state, State::Ready | State::Failed);
        if (seen.gone || leaving_job) && !has_ended {
            let message = "it was deleted, or taken from the app, while it was waited for";
            return decided(State::Failed, message);
        }
        let has_pods = !report.verdict.state.is_done() && !report.children.is_empty();
        Ok(Judgement {
            dead_ends: match has_pods {
                true => dead_ends(&subject),
                false => Vec::new(),
            },
            report,
            incomplete: asker.met_pending(),
        })
    }
}

/// Versions of one kind rise with time.
fn version(text: &str) -> Option<u128> {
    text.parse().ok()
}

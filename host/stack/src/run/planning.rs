//! Plans every app before anything is written.
//!
//! Most apps are planned once. One is planned again if it failed for lack of what an earlier app
//! creates, or if the objects of the others turn out to matter to it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use belay_engine::{Sibling, Siblings, is_container};
use belay_manifest::{ObjectId, at_most};
use belay_pipeline::{Interrupted, Lacking, Lookup};
use belay_spec::Presence;

use super::claims::{conflicts, holds};
use super::task::{FOREIGN, Found, Task, locked};
use super::{Action, Job, Run, State};

const MOST_NAMED: usize = 5;

/// The apps whose last plan has failed.
type Setbacks = BTreeMap<usize, Error>;

impl Run {
    /// An app that cannot be planned is failed in its row.
    pub async fn plan(&mut self) -> Result<()> {
        self.find_left_apps().await?;
        self.hold_prunes();
        // A saved plan knows what each app renders.
        self.introduce(self.roster.pruned.is_none());
        let is_preview = self.context.settings.is_preview;
        let is_shown =
            |it: &Job| is_preview && it.row.state == State::OnRequest && it.task.site.is_some();
        let due = self.places(|it| it.is_due() || is_shown(it));
        let (free, bound) = (due.iter()).partition(|it| self.graph.needs(**it).is_empty());
        let mut setbacks = Setbacks::new();
        self.draft(free, true, &mut setbacks).await;
        self.draft(bound, false, &mut setbacks).await;
        self.foresee(&mut setbacks).await;
        self.defer_or_fail(setbacks).await;
        if !self.context.settings.deletes {
            self.settle_ownership().await;
        }
        self.hold_prunes();
        self.order_deletions();
        self.mark();
        match self.context.cancel.is_cancelled() {
            true => Err(Interrupted.into()),
            false => Ok(()),
        }
    }

    async fn draft(&mut self, places: Vec<usize>, is_patient: bool, setbacks: &mut Setbacks) {
        let work = move |task: Arc<Task>, siblings| task.draft(siblings, is_patient);
        for (at, found) in self.each(places, work).await {
            let job = &mut self.jobs[at];
            setbacks.remove(&at);
            (job.draft, job.row.plan) = (None, None);
            let (mut lacks, is_cause) = found.as_ref().err().map(Lacking::of).unwrap_or_default();
            lacks.append(&mut locked(&job.task.findings).lacks);
            lacks.retain(|it| !job.row.incomplete.contains(it));
            job.row.incomplete.extend(BTreeSet::from_iter(lacks));
            let settings = self.context.settings;
            match found {
                Ok(Found::Plan(mut draft)) => {
                    (job.row.changes, job.row.has_changes) =
                        (draft.summary.clone(), draft.has_changes);
                    job.row.keeps = draft.keeps;
                    job.row.plan = Some(std::mem::take(&mut draft.shown));
                    job.claims = (!job.task.deletes).then(|| std::mem::take(&mut draft.claims));
                    job.draft = Some(*draft);
                }
                Ok(Found::Nothing) => job.row.state = State::Absent,
                Ok(Found::Foreign) => job.row.leave(State::Skipped, FOREIGN),
                Err(_) if is_cause && settings.is_preview && !settings.saves => {
                    (job.row).leave(
                        State::Skipped,
                        "it cannot be compared without what it lacks",
                    );
                }
                Err(error) => drop(setbacks.insert(at, error)),
            }
        }
    }

    /// Renders these apps, to learn their objects. Those that fail stay unknown.
    async fn learn_claims(&mut self, mut places: Vec<usize>) {
        places.retain(|it| self.jobs[*it].claims.is_none() && !self.jobs[*it].task.deletes);
        for (at, claims) in self.each(places, Task::claims).await {
            self.jobs[at].claims = claims.ok();
        }
    }

    /// Tells each app of the others in its cluster.
    fn introduce(&mut self, is_tentative: bool) {
        let mut clusters = HashMap::<String, (BTreeMap<_, _>, Option<String>)>::new();
        for job in &self.jobs {
            let Some(site) = &job.task.site else { continue };
            let (apps, unknown) = clusters.entry(site.destination.server.clone()).or_default();
            let goes = job.task.deletes || job.task.member.presence == Presence::Absent;
            let objects = match &job.claims {
                _ if job.row.state == State::Skipped => None,
                _ if job.task.has_left && self.roster.doubt.is_some() => None,
                _ if goes => Some(HashSet::new()),
                Some(claims) => Some(claims.iter().map(|it| it.id.clone()).collect()),
                None => {
                    unknown.get_or_insert_with(|| job.row.title.clone());
                    None
                }
            };
            let (title, objects) = (job.row.title.clone(), objects.map(Arc::new));
            apps.insert(site.app.label(), Sibling { title, objects });
        }
        let shared = clusters.into_iter().map(|(server, (apps, unknown))| {
            let siblings = Siblings {
                apps: Arc::new(apps),
                is_tentative,
                unknown: unknown.filter(|_| !is_tentative),
                earlier: Vec::new(),
            };
            (server, siblings)
        });
        let shared = HashMap::<_, _>::from_iter(shared);
        for job in &mut self.jobs {
            if let Some(siblings) = job.server().and_then(|it| shared.get(it)).cloned() {
                let earlier = std::mem::take(&mut job.siblings.earlier);
                job.siblings = Siblings {
                    earlier,
                    ..siblings
                };
            }
        }
    }

    /// The apps that are deployed before `at` in its cluster, and change something.
    fn forerunners(&self, at: usize) -> impl Iterator<Item = &Job> {
        let ancestors = self
            .graph
            .ancestors(at)
            .into_iter()
            .map(|it| &self.jobs[it]);
        ancestors.filter(move |it| {
            it.deploys() && it.has_changes() && it.server() == self.jobs[at].server()
        })
    }

    /// Plans the apps that have failed again, as if the earlier ones had been deployed.
    async fn foresee(&mut self, setbacks: &mut Setbacks) {
        let is_refusal = |it: &Error| it.downcast_ref::<belay_engine::Error>().is_some();
        let refused = setbacks.iter().filter(|it| is_refusal(it.1));
        self.learn_claims(refused.map(|it| *it.0).collect()).await;
        // These have not been patient with a webhook yet.
        let bound = setbacks
            .iter()
            .filter(|it| is_refusal(it.1) && !self.graph.needs(*it.0).is_empty());
        let mut hasty = BTreeSet::from_iter(bound.map(|it| *it.0));
        loop {
            let mut due = Vec::new();
            for at in setbacks.keys().copied() {
                if self.jobs[at].task.deletes {
                    continue;
                }
                self.wait_for_containers(at);
                let forecasts = self
                    .forerunners(at)
                    .filter_map(|it| it.draft.as_ref()?.forecast.clone());
                let forecasts = Vec::from_iter(forecasts);
                if forecasts.len() > self.jobs[at].siblings.earlier.len() {
                    self.jobs[at].siblings.earlier = forecasts;
                    due.push(at);
                }
            }
            let is_last = due.is_empty();
            if is_last {
                due.extend(
                    std::mem::take(&mut hasty)
                        .into_iter()
                        .filter(|it| setbacks.contains_key(it)),
                );
            }
            if due.is_empty() || self.context.cancel.is_cancelled() {
                return;
            }
            self.draft(due, is_last, setbacks).await;
        }
    }

    /// Has an app wait for one that creates its namespace or its kinds, even if the stack does not say so.
    fn wait_for_containers(&mut self, at: usize) {
        let job = &self.jobs[at];
        let (Some(site), Some(claims)) = (&job.task.site, &job.claims) else {
            return;
        };
        let home = ObjectId::new("", "ConfigMap", &site.app.namespace, "");
        let ids = Vec::from_iter(claims.iter().map(|it| &it.id).chain([&home]));
        let made_by = |job: &Job| {
            let forecast = job.draft.as_ref().and_then(|it| it.forecast.as_ref());
            Vec::from_iter(forecast.into_iter().flat_map(|it| it.containers().cloned()))
        };
        let mut covered = HashSet::<_>::from_iter(self.forerunners(at).flat_map(made_by));
        covered.extend(
            ids.iter()
                .filter(|it| is_container(it))
                .map(|it| (*it).clone()),
        );
        for (other, maker) in self.jobs.iter().enumerate() {
            if !maker.deploys() || maker.server() != job.server() {
                continue;
            }
            let made = made_by(maker);
            let is_wanted =
                |it: &ObjectId| !covered.contains(it) && ids.iter().any(|id| holds(it, id));
            if made.iter().any(is_wanted) && self.graph.add(at, other) {
                covered.extend(made);
            }
        }
    }

    /// An app that has no plan may still get one at its turn, if what it lacks can come from an earlier app.
    async fn defer_or_fail(&mut self, mut setbacks: Setbacks) {
        let is_shut_out = |at: usize, error: &Error| {
            let forbids = |it: &(dyn std::error::Error + 'static)| {
                let engines = match it.downcast_ref() {
                    Some(belay_engine::Error::Cluster(error)) => Some(error),
                    _ => None,
                };
                (engines.or(it.downcast_ref())).is_some_and(|it| it.has_code(403))
            };
            self.jobs[at].task.member.service_account.is_some() && error.chain().any(forbids)
        };
        let shut_out = setbacks.iter().filter(|it| is_shut_out(*it.0, it.1));
        let mut shut_out = BTreeSet::from_iter(shut_out.map(|it| *it.0));
        let render = |task: Arc<Task>, _| task.render_blindly();
        for (at, rendered) in self.each(shut_out.iter().copied().collect(), render).await {
            if let Err(error) = rendered {
                shut_out.remove(&at);
                setbacks.insert(at, error);
            }
        }
        for at in self.graph.order() {
            let Some(error) = setbacks.remove(&at) else {
                continue;
            };
            let job = &self.jobs[at];
            let has_rendered = error.downcast_ref::<belay_engine::Error>().is_some();
            let lacks_lookup = locked(&job.task.findings)
                .lookups
                .iter()
                .any(|it| !it.has_found);
            // What an app without a plan will create is not known.
            let is_blind = self.forerunners(at).any(|it| it.draft.is_none());
            let may_heal = shut_out.contains(&at)
                || match has_rendered {
                    true => is_blind,
                    false => lacks_lookup || self.awaits_lookup(at),
                };
            let heals = may_heal && job.deploys() && self.forerunners(at).next().is_some();
            let job = &mut self.jobs[at];
            if heals && !self.context.settings.saves {
                (job.is_deferred, job.row.has_changes) = (true, true);
                job.row.changes = "not known yet".into();
                (job.row.remarks).push(format!("it cannot be planned yet: {error:#}"));
            } else if heals {
                job.row.fail(error.context(UNSAVABLE));
            } else {
                job.row.fail(error);
            }
        }
    }

    /// Whether it has looked up an object that an earlier app writes.
    fn awaits_lookup(&self, at: usize) -> bool {
        let lookups = locked(&self.jobs[at].task.findings).lookups.clone();
        let finds = |Lookup { id: asked, .. }: &Lookup, id: &ObjectId| {
            asked.group_kind() == id.group_kind()
                && (asked.namespace.is_empty()
                    || id.namespace.is_empty()
                    || asked.namespace == id.namespace)
                && (asked.name.is_empty() || asked.name == id.name)
        };
        let writes = || {
            self.forerunners(at)
                .flat_map(|it| &it.draft)
                .flat_map(|it| &it.writes)
        };
        !lookups.is_empty() && writes().any(|(id, _)| lookups.iter().any(|it| finds(it, id)))
    }

    /// Refuses what two apps claim, and has what moves between apps handed over.
    async fn settle_ownership(&mut self) {
        let mut places = BTreeSet::new();
        let mut pruning = HashSet::new();
        let mut givers = HashSet::new();
        for job in self.jobs.iter().filter(|it| it.is_due()) {
            let Some((draft, server)) = job.draft.as_ref().zip(job.server()) else {
                continue;
            };
            let removes = job.task.deletes || draft.writes.iter().any(|it| it.1.is_removal());
            pruning.extend(removes.then_some(server));
            let taken = draft.held_by_others.iter().filter(|it| it.2);
            givers.extend(taken.map(|it| (server, it.1.clone())));
        }
        for (at, job) in self.jobs.iter().enumerate() {
            let Some(site) = &job.task.site else { continue };
            let server = site.destination.server.as_str();
            let matters = pruning.contains(server) || givers.contains(&(server, site.app.label()));
            let has_objects = crate::inputs::has_objects(&job.task.member);
            places.extend((matters && has_objects).then_some(at));
        }
        self.learn_claims(places.into_iter().collect()).await;
        self.refuse_conflicts();
        self.introduce(false);

        for job in self
            .jobs
            .iter_mut()
            .filter(|it| it.is_due() && it.task.deletes)
        {
            if let Some(app) = job.siblings.unknown.clone() {
                let state = if job.task.has_left {
                    State::Left
                } else {
                    State::NotStarted
                };
                let cause =
                    format!("its objects may have moved to app {app}, which is not rendered");
                job.row.leave(state, cause);
            }
        }
        let mut setbacks = Setbacks::new();
        let due =
            self.places(|it| !it.row.state.is_bad() && it.row.plan.is_some() && is_mistaken(it));
        for at in due.iter().copied().filter(|it| self.jobs[*it].task.deletes) {
            let removed = self.jobs[at].draft.iter().flat_map(|it| &it.writes);
            let removed = HashSet::<_>::from_iter(removed.map(|it| &it.0));
            let takes = |it: &Job| {
                it.claims
                    .iter()
                    .flatten()
                    .any(|claim| removed.contains(&claim.id))
            };
            let server = self.jobs[at].server();
            for taker in self.places(|it| it.deploys() && it.server() == server && takes(it)) {
                self.graph.add(at, taker);
            }
        }
        self.draft(due, true, &mut setbacks).await;
        for (at, error) in setbacks {
            self.jobs[at].row.fail(error);
        }
    }

    fn refuse_conflicts(&mut self) {
        let mut clusters = BTreeMap::<_, Vec<_>>::new();
        for (at, job) in self.jobs.iter().enumerate() {
            if let Some((server, claims)) = job.server().zip(job.claims.as_deref()) {
                clusters.entry(server).or_default().push((at, claims));
            }
        }
        let mut found = BTreeMap::<usize, Vec<String>>::new();
        for (id, pair) in clusters.into_values().flat_map(conflicts) {
            let [first, second] = pair.map(|it| &self.jobs[it].row.title);
            let how = if is_container(id) {
                ", with different content"
            } else {
                ""
            };
            let line = format!("{id} is in both app {first} and app {second}{how}");
            for at in pair.into_iter().filter(|it| self.jobs[*it].is_due()) {
                found.entry(at).or_default().push(line.clone());
            }
        }
        for (at, lines) in found {
            self.jobs[at]
                .row
                .fail(anyhow!(at_most(MOST_NAMED, lines).join("\n")));
        }
    }

    /// An app that seems to have left may only be missing from a broken answer.
    fn hold_prunes(&mut self) {
        let has_failed = |it: &&Job| it.row.action == Action::Deploy && it.row.state.is_bad();
        let failed = self.jobs.iter().find(has_failed);
        let reason = (self
            .roster
            .has_selector
            .then(|| "a selector is given".into()))
        .or(self.roster.doubt.clone())
        .or(failed.map(|it| format!("app {} has failed", it.row.title)));
        let Some(reason) = reason else { return };
        for job in self
            .jobs
            .iter_mut()
            .filter(|it| it.is_due() && it.task.has_left)
        {
            (job.row).leave(State::Left, format!("it is not pruned, as {reason}"));
        }
    }

    /// A Namespace or CRD can go only after what other apps have in it.
    fn order_deletions(&mut self) {
        let deleted = self.places(|it| it.is_due() && it.task.deletes);
        let ids = |at: usize| {
            self.jobs[at]
                .draft
                .iter()
                .flat_map(|it| &it.writes)
                .map(|it| &it.0)
        };
        for at in deleted.iter().copied() {
            let containers = Vec::from_iter(ids(at).filter(|it| is_container(it)));
            for other in deleted.iter().copied().filter(|_| !containers.is_empty()) {
                let is_inside = ids(other).any(|id| containers.iter().any(|it| holds(it, id)));
                if is_inside && self.jobs[at].server() == self.jobs[other].server() {
                    self.graph.add(at, other);
                }
            }
        }
    }

    /// Says which plans are provisional, and holds them to a saved plan.
    fn mark(&mut self) {
        for at in self.places(Job::is_due) {
            let awaits_lookup = self.awaits_lookup(at);
            let job = &self.jobs[at];
            let is_deferred = job.is_deferred || awaits_lookup || !job.siblings.earlier.is_empty();
            let titles = is_deferred.then(|| {
                self.forerunners(at)
                    .map(|it| it.row.title.clone())
                    .collect()
            });
            let job = &mut self.jobs[at];
            job.is_deferred = is_deferred;
            job.row.remarks.extend(titles.map(|titles| {
                let titles = at_most(MOST_NAMED, titles).join(", ");
                format!("it needs what an earlier app creates ({titles}), and is planned again when its turn comes")
            }));
            let Some(draft) = &job.draft else { continue };
            if draft.was_foreign {
                (job.row.remarks).push("it passes from another stack to this one".into());
            }
            let beyond = job
                .allowed
                .iter()
                .flat_map(|it| draft.losses.difference(it));
            if let Some(id) = beyond.into_iter().next() {
                let error = anyhow!(
                    "the cluster has changed since the plan was made: {id} would be deleted too"
                );
                job.row.fail(error);
            } else if awaits_lookup && self.context.settings.saves {
                job.row.fail(anyhow!(UNSAVABLE));
            }
        }
    }
}

const UNSAVABLE: &str = "its manifests depend on what an earlier app creates, so its plan cannot be saved; deploy that app first";

/// Whether its plan supposed something of the other apps that has turned out wrong.
fn is_mistaken(job: &Job) -> bool {
    let (Some(draft), Some(site), siblings) = (&job.draft, &job.task.site, &job.siblings) else {
        return false;
    };
    let own = site.app.label();
    let mut held = (draft.held_by_others.iter()).filter(|it| siblings.apps.contains_key(&it.1));
    let mut removed = draft.writes.iter().filter(|it| it.1.is_removal());
    held.any(|(id, label, is_taken)| *is_taken != siblings.gives(label, id))
        || removed.any(|it| siblings.unknown.is_some() || siblings.heir(&own, &it.0).is_some())
}

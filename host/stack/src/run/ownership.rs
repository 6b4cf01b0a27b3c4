//! Settles which app has each object: what moves is handed over, and what two claim is refused.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::anyhow;
use belay_engine::{AbsentRelease, Sibling, Siblings};
use belay_manifest::at_most;
use belay_spec::Presence;

use super::claims::{conflicts, describe};
use super::planning::Setbacks;
use super::task::Task;
use super::{Job, MOST_NAMED, Run, State};

impl Run {
    /// Renders these apps, to learn their objects. Those that fail stay unknown.
    pub(super) async fn learn_claims(&mut self, mut places: Vec<usize>) {
        places.retain(|it| self.jobs[*it].claims.is_none() && !self.jobs[*it].task.deletes);
        for (at, claims) in self.each(places, Task::claims).await {
            self.jobs[at].claims = claims.ok();
        }
    }

    /// Tells each app of the others in its cluster.
    pub(super) fn introduce(&mut self, is_tentative: bool) {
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
                releases: self.absent_releases(&server).into(),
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

    /// Refuses what two apps claim, and has what moves between apps handed over.
    pub(super) async fn settle_ownership(&mut self) {
        let mut places = BTreeSet::new();
        let mut pruning = HashSet::new();
        let mut givers = HashSet::new();
        for job in self.jobs.iter().filter(|it| it.is_due()) {
            let Some((draft, server)) = job.draft.as_ref().zip(job.server()) else {
                continue;
            };
            let removes = job.task.deletes || draft.dropped().next().is_some();
            pruning.extend(removes.then_some(server));
            let taken = draft.held_by_others.iter().filter(|it| it.2);
            givers.extend(taken.map(|it| (server, it.1.clone())));
        }
        for (at, job) in self.jobs.iter().enumerate() {
            let Some(site) = &job.task.site else { continue };
            let server = site.destination.server.as_str();
            let matters = pruning.contains(server) || givers.contains(&(server, site.app.label()));
            let has_objects = crate::inputs::has_objects(&job.task.member);
            // A delete destroys data, so a part of an app's objects is not enough to go by.
            let is_unsure = self.context.settings.deletes && !job.task.member.incomplete.is_empty();
            places.extend((matters && has_objects && !is_unsure).then_some(at));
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
                let cause = format!(
                    "its objects may have moved to app {app}, which is not rendered; `belay delete` deletes it all the same"
                );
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
        for job in self.jobs.iter_mut().filter(|it| it.is_due()) {
            if let Some(error) = takes_along(job) {
                job.row.fail(error);
            }
        }
    }

    /// Helm's releases that the stack says are not to be in this cluster.
    fn absent_releases(&self, server: &str) -> Vec<AbsentRelease> {
        let absent = self.jobs.iter().filter(|it| {
            let is_absent = it.task.member.presence == Presence::Absent && !it.task.has_left;
            is_absent && it.server() == Some(server)
        });
        let release = |job: &Job| {
            let (app, target) = (&job.task.site.as_ref()?.app, &job.task.member.spec.target);
            let namespace =
                (target.release_namespace.as_ref()).or(target.default_namespace.as_ref());
            Some(AbsentRelease {
                namespace: namespace.unwrap_or(&app.namespace).clone(),
                name: target.release_name.as_ref().unwrap_or(&app.name).clone(),
                goes_now: job.task.deletes,
            })
        };
        absent.filter_map(release).collect()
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
            let line = describe(id, pair.map(|it| self.jobs[it].row.title.as_str()));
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
}

/// Data that another app renders may go with an object of this one, as a claim goes with its owner.
fn takes_along(job: &Job) -> Option<anyhow::Error> {
    let (draft, own) = (job.draft.as_ref()?, job.task.site.as_ref()?.app.label());
    let written = HashSet::<_>::from_iter(draft.writes.iter().map(|it| &it.0));
    let mut indirect = draft.losses.iter().filter(|it| !written.contains(it));
    let (id, heir) = indirect.find_map(|id| Some((id, job.siblings.heir(&own, id)?)))?;
    Some(anyhow!("it would destroy {id}, which app {heir} renders"))
}

/// Whether its plan supposed something of the other apps that has turned out wrong.
fn is_mistaken(job: &Job) -> bool {
    let (Some(draft), Some(site), siblings) = (&job.draft, &job.task.site, &job.siblings) else {
        return false;
    };
    let own = site.app.label();
    let mut held = (draft.held_by_others.iter()).filter(|it| siblings.apps.contains_key(&it.1));
    let mut dropped = draft.dropped();
    held.any(|(id, label, is_taken)| *is_taken != siblings.gives(label, id))
        || dropped.any(|it| siblings.unknown.is_some() || siblings.heir(&own, it).is_some())
}

//! Tells an app that is wrong from one that lacks what an earlier app creates.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::Error;
use belay_engine::is_container;
use belay_manifest::{ObjectId, is_built_in_group};
use belay_pipeline::Lookup;

use super::claims::holds;
use super::planning::Setbacks;
use super::task::{Task, locked};
use super::{Job, Run};

pub const UNSAVABLE: &str = "it can be planned in full only after an earlier app, so its plan cannot be saved; deploy that app first";

impl Run {
    /// The apps that are deployed before `at` in its cluster, and change something.
    pub(super) fn forerunners(&self, at: usize) -> impl Iterator<Item = &Job> {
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
    pub(super) async fn foresee(&mut self, setbacks: &mut Setbacks) {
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
    pub(super) async fn defer_or_fail(&mut self, mut setbacks: Setbacks) {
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
            let refusal = error.downcast_ref::<belay_engine::Error>();
            let lacks_lookup = locked(&job.task.findings)
                .lookups
                .iter()
                .any(|it| !it.has_found);
            // What an app without a plan will create is not known.
            let is_blind = self.forerunners(at).any(|it| it.draft.is_none());
            let may_heal = shut_out.contains(&at)
                || match refusal {
                    Some(it) => {
                        is_blind || (it.lacks_only_definitions() && self.awaits_operator(at))
                    }
                    None => lacks_lookup || self.awaits_lookup(at),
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

    /// Whether an earlier app may have CRDs made that are not among its objects.
    fn awaits_operator(&self, at: usize) -> bool {
        self.forerunners(at).flat_map(|it| &it.draft).any(|draft| {
            draft
                .writes
                .iter()
                .any(|it| !is_built_in_group(&it.0.group))
                || draft
                    .forecast
                    .as_ref()
                    .is_some_and(|it| it.may_define_kinds())
        })
    }

    /// Whether it has looked up an object that an earlier app writes.
    pub(super) fn awaits_lookup(&self, at: usize) -> bool {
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
}

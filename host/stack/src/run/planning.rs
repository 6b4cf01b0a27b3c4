//! Plans every app before anything is written.
//!
//! Most apps are planned once. One is planned again if it failed for lack of what an earlier app
//! creates, or if the objects of the others turn out to matter to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use belay_engine::is_container;
use belay_manifest::at_most;
use belay_pipeline::{Interrupted, Lacking};

use super::claims::holds;
use super::foresight::UNSAVABLE;
use super::task::{FOREIGN, Found, Task, locked};
use super::{Action, Job, MOST_NAMED, Run, State};

/// The apps whose last plan has failed.
pub type Setbacks = BTreeMap<usize, Error>;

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
        self.settle_ownership().await;
        self.hold_prunes();
        self.order_deletions();
        self.mark();
        match self.context.cancel.is_cancelled() {
            true => Err(Interrupted.into()),
            false => Ok(()),
        }
    }

    pub(super) async fn draft(
        &mut self,
        places: Vec<usize>,
        is_patient: bool,
        setbacks: &mut Setbacks,
    ) {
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
                    job.row.keeps = !draft.kept.is_empty();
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

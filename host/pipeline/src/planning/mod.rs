//! Gathers what the engine plans from: the app's records, and the documents that are wanted.

mod render;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use belay_cluster::records::{Head, Revision, RevisionInfo, STACK_LABEL};
use belay_directives::{Check, Placement, Translation, delete_hooks};
use belay_engine::{Baseline, Engine, Goal, Plan, PlanOptions};
use belay_manifest::Document;
use belay_readiness::Chain;
use belay_takeover::{Found, Purpose, Search, TOOLS};

use crate::history::{as_deployed, find_revision, last_good_before, undo_target};
use crate::release::{self, Naming};
use crate::render::memory_bytes;
use crate::{Deployer, Renderer, Renewal, SavedPlan, takeover};

/// Of each object: as rendered, as wanted, live and as written, the last two with their managed fields.
const COPIES_IN_A_PLAN: usize = 6;

pub enum Wanted {
    Rendered(Renderer),
    /// A stored revision; without a number, the last good one before the current.
    Revision(Option<u64>),
    Saved(Box<SavedPlan>),
    /// The last good revision, provided that this failed one is still the newest.
    Undone(u64),
    /// The newest revision, for seeing how the cluster differs from it.
    Current,
    Deleted,
}

#[derive(Clone, Debug, Default)]
pub struct Planning {
    pub engine: PlanOptions,
    pub directives: belay_directives::Options,
    pub placement: Placement,
    /// For the app's record.
    pub labels: BTreeMap<String, String>,
    /// The name under which another tool may have recorded the app, if not under its own.
    pub earlier_name: Option<String>,
    /// A delete also removes what has the predecessor's label from a template and no owner, such as claims.
    pub delete_unowned: bool,
    /// Patterns of the remembered keys whose values are to be made anew.
    pub rotate: Vec<String>,
    pub release: Naming,
    /// A chart that is given no values takes none from the last revision.
    pub reset_values: bool,
    pub renewal: Renewal,
    /// A chart's hooks in rendered manifests are plain objects.
    pub applies_chart_hooks: bool,
    /// The stack that the app is to be part of, from now on.
    pub stack: Option<String>,
    /// A delete also takes a release of the app's name that has not been taken over.
    pub uninstalls: bool,
}

pub(crate) struct Planned {
    pub engine: Engine,
    pub plan: Arc<Plan>,
    pub chain: Chain,
    pub checks: Vec<Check>,
    /// The revision that it rolls back to.
    pub restores: Option<RevisionInfo>,
    pub bytes: usize,
    _memory: belay_budget::Taken,
}

/// An app's objects as they are now, for waiting on or looking at.
pub struct Survey {
    pub engine: Engine,
    pub plan: Plan,
    pub chain: Chain,
}

impl Deployer {
    pub(crate) async fn plan(
        &self,
        head: Head,
        wanted: &Wanted,
        planning: &Planning,
    ) -> Result<Planned> {
        let (engine, baseline) = tokio::join!(self.engine(), Baseline::read(&self.store, head));
        let (engine, mut baseline) = (engine?, baseline?);
        self.store.cluster.check_version().await?;
        let deletes = matches!(wanted, Wanted::Deleted);
        let needs_vault = !planning.engine.preview && !deletes;
        if let Some(refusal) = baseline.vault_refusal.clone().filter(|_| needs_vault) {
            return Err(refusal).context(
                "deploying needs permissions for the Secrets that hold the app's records",
            );
        }
        let search = self.search(&engine, &[], planning);
        let purpose = takeover::purpose(wanted, planning);
        let earlier = match purpose {
            Some(purpose) => takeover::find(&search, &mut baseline, purpose, planning).await?,
            None => None,
        };
        let is_new = !baseline.has_state() && earlier.is_none();
        let blank = is_new.then(|| baseline.clone());
        let plan_from = |baseline, earlier| {
            Box::pin(self.plan_from(&engine, baseline, earlier, wanted, planning.clone()))
        };
        let mut planned = plan_from(baseline, earlier).await;
        // The objects of an app that seemed new may tell otherwise.
        if let Some(mut baseline) = blank {
            let met = planned.as_ref().map(|it| &*it.plan);
            let purpose = purpose.unwrap_or(Purpose::Inspect);
            let traced = Box::pin(takeover::trace(&search, &mut baseline, purpose, met)).await?;
            if let (Ok(plan), None) = (met, &traced) {
                baseline.inventory.entries = Box::pin(self.survivors(&engine, plan)).await?;
            }
            if traced.is_some() || !baseline.inventory.entries.is_empty() {
                planned = plan_from(baseline, traced).await;
            }
        }
        let planned = planned?;
        let warnings = TOOLS.map(|tool| tool.warnings(&self.store.app, &planned.plan));
        (warnings.concat().into_iter()).for_each(|it| self.events.warn(it));
        if let Wanted::Rendered(renderer) = wanted {
            self.check_unknown_values(renderer, &planned.plan, planning)?;
        }
        if let Wanted::Saved(saved) = wanted {
            saved.check_plan(&planned.plan, planning.stack.is_some())?;
        }
        Ok(planned)
    }

    async fn plan_from(
        &self,
        engine: &Engine,
        mut baseline: Baseline,
        earlier: Option<Found>,
        wanted: &Wanted,
        mut planning: Planning,
    ) -> Result<Planned> {
        let (deletes, mut restores) = (matches!(wanted, Wanted::Deleted), None);
        let mut revision = match wanted {
            Wanted::Deleted => {
                // An app that never prunes can still be deleted.
                planning.directives.never_delete = false;
                self.stored_rules(&baseline).await?
            }
            Wanted::Rendered(renderer) => {
                let render =
                    self.render(engine, renderer, earlier.as_ref(), &mut baseline, &planning);
                Box::pin(render).await?
            }
            Wanted::Saved(saved) => saved.restore(&self.store, &mut baseline, &mut planning)?,
            Wanted::Current => {
                let history = &baseline.head.state.history;
                let newest = history
                    .last()
                    .ok_or_else(|| belay_engine::Error::no_app(&self.store.app))?;
                if !newest.outcome.is_good() {
                    let number = newest.number;
                    (self.events).note(format!(
                        "comparing with revision {number}, which has not succeeded"
                    ));
                }
                let revision = as_deployed(&self.store, history, newest).await?;
                (planning.engine.skip_hooks, planning.engine.allow_empty) = (true, true);
                planning.directives.never_delete = revision.partial;
                planning.directives.keeps_nonces = true;
                revision
            }
            Wanted::Revision(_) | Wanted::Undone(_) => {
                let (info, revision) = self.earlier_revision(wanted, &baseline).await?;
                (restores, baseline.is_restored) = (Some(info), true);
                let stored = &mut baseline.head.state.release;
                if let Some(restored) = &revision.release {
                    *stored = Some(release::rolled_back(stored.as_ref(), restored));
                }
                planning.engine.is_rollback = true;
                // The consent was for the plan that failed.
                planning.engine.allow_data_loss &= !matches!(wanted, Wanted::Undone(_));
                // A failed run's filters and its `--patch` say nothing about the revision before it.
                planning.directives.filter = None;
                planning.directives.change_filter = None;
                planning.directives.never_delete = revision.partial;
                planning.engine.allow_empty = true;
                revision
            }
        };
        planning.engine.shares_containers = restores.is_some() || matches!(wanted, Wanted::Current);
        revision.teach(&mut baseline.redactor);
        planning.directives.runs_chart_hooks = revision.runs_chart_hooks;
        let donors = &planning.directives.settings.donor_apps;
        planning.directives.donors = belay_takeover::labels_of(&self.store, donors).await?;
        let search = self.search(engine, &revision.documents, &planning);
        if let Some(found) = &earlier {
            (found.tool.import(found, &search, &mut baseline, !deletes)).await?;
        }
        if deletes {
            (search.add_for_deletion(&mut baseline, planning.delete_unowned)).await?;
        }
        for (key, value) in &planning.labels {
            let labels = &mut baseline.head.state.labels;
            let stored = labels.entry(key.clone()).or_insert_with(|| value.clone());
            ensure!(
                stored == value,
                "the app's label `{key}` is `{stored}`, and cannot change"
            );
        }

        if let Some(stack) = planning.stack.clone() {
            (baseline.head.state.labels).insert(STACK_LABEL.into(), stack);
        }

        let bytes = memory_bytes(&revision.documents) * COPIES_IN_A_PLAN;
        let memory = belay_budget::take(bytes)?;
        let translation = self
            .translate(engine, &revision.documents, !deletes, &baseline, &planning)
            .await?;
        let plugins = match self.plugins.for_app(&revision.documents).await {
            // A plugin that has been lost must not make an app impossible to remove.
            Err(error) if deletes => {
                self.events.warn(format!(
                    "deleting without the app's plugin rules: {error:#}"
                ));
                self.plugins.clone()
            }
            plugins => plugins?,
        };
        let chain = tokio::task::block_in_place(|| plugins.chain(translation.rules))?;
        if let Wanted::Rendered(_) = wanted {
            let judging = tokio::task::block_in_place(|| plugins.judging(&revision.documents))?;
            revision.plugins.extend(judging);
        }
        let goal = if deletes {
            // With a filter, the app itself is not what is being deleted.
            let hooks = delete_hooks(&revision.documents, revision.runs_chart_hooks)
                .filter(|_| planning.directives.filter.is_none());
            Goal::Deleted {
                hooks: hooks.cloned().collect(),
            }
        } else {
            Goal::Manifests {
                documents: translation.documents,
                revision: Box::new(revision),
            }
        };
        let plan = engine.plan(baseline, goal, translation.policy, &planning.engine);
        let plan = Arc::new(plan.await?);
        Ok(Planned {
            bytes,
            _memory: memory,
            engine: engine.clone(),
            plan,
            chain,
            checks: translation.checks,
            restores,
        })
    }

    /// With `label`, of whatever carries it rather than of the app.
    pub async fn survey(&self, label: Option<(&str, &str)>, planning: &Planning) -> Result<Survey> {
        self.unless_cancelled(async {
            let mut baseline = if label.is_some() {
                Baseline::empty()?
            } else {
                Baseline::read(&self.store, self.store.head().await?).await?
            };
            let engine = self.engine().await?;
            let rules = self.stored_rules(&baseline).await?.documents;
            let search = self.search(&engine, &[], planning);
            match label {
                Some((key, value)) => search.by_label(key, value, &mut baseline).await?,
                None => {
                    let found = belay_takeover::find(&search, &mut baseline, Purpose::Inspect);
                    if let Some(found) = found.await? {
                        let import = found.tool.import(&found, &search, &mut baseline, false);
                        import.await?;
                    }
                }
            }
            let translation = self
                .translate(&engine, &rules, false, &baseline, planning)
                .await?;
            let plugins = self.plugins.for_app(&rules).await?;
            let chain = tokio::task::block_in_place(|| plugins.chain(translation.rules))?;
            let ignores = planning.engine.ignore_broken_apis;
            let plan = engine.plan_wait(baseline, translation.policy, ignores);
            Ok(Survey {
                plan: plan.await?,
                engine,
                chain,
            })
        })
        .await
    }

    async fn translate(
        &self,
        engine: &Engine,
        documents: &[Document],
        deploys: bool,
        baseline: &Baseline,
        planning: &Planning,
    ) -> Result<Translation, belay_directives::Error> {
        belay_directives::translate(
            documents,
            deploys,
            &self.store,
            &engine.discovery,
            baseline,
            &planning.directives,
            self.plugins.starlark(),
        )
        .await
    }

    pub(crate) fn search<'a>(
        &'a self,
        engine: &'a Engine,
        documents: &'a [Document],
        planning: &'a Planning,
    ) -> Search<'a> {
        Search {
            store: &self.store,
            discovery: &engine.discovery,
            events: &self.events,
            documents,
            ignore_broken_apis: planning.engine.ignore_broken_apis,
            earlier_name: planning.earlier_name.as_deref(),
            is_preview: planning.engine.preview,
            takes_ownership: planning.engine.take_ownership,
        }
    }

    /// The newest revision, if it holds rules for waiting or deleting.
    async fn stored_rules(&self, baseline: &Baseline) -> Result<Revision> {
        let Some(last) = baseline.newest().filter(|last| last.has_rules) else {
            return Ok(Revision::default());
        };
        let revision = self.store.revision(&last.content).await;
        revision.context("cannot read the app's stored rules")
    }

    async fn earlier_revision(
        &self,
        wanted: &Wanted,
        baseline: &Baseline,
    ) -> Result<(RevisionInfo, Revision)> {
        let (app, history) = (&self.store.app, &baseline.head.state.history);
        ensure!(baseline.head.exists(), belay_engine::Error::no_app(app));
        let info = match wanted {
            Wanted::Revision(Some(number)) => find_revision(app, history, *number)?,
            Wanted::Undone(failed) => undo_target(app, history, *failed)?,
            _ => last_good_before(app, history)?,
        };
        self.events
            .note(format!("rolling back to revision {}", info.number));
        Ok((info.clone(), as_deployed(&self.store, history, info).await?))
    }
}

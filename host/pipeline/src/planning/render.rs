//! Renders an app's input with what its records remember, and makes a revision of the result.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use belay_cluster::records::{self, APP_LABEL, Revision, Values};
use belay_cluster::{Discovery, Scope};
use belay_directives::{delete_hooks, has_rules, place};
use belay_engine::{Baseline, Engine, Op, Plan};
use belay_manifest::{Object, Redactor};
use belay_sandbox::ValueLayer;
use belay_takeover::{Found, habits_of};
use futures::future::join_all;

use crate::apps::secret_values;
use crate::release::Naming;
use crate::render::{AppRender, Draft};
use crate::{Deployer, Findings, Imprint, Lookups, Planning, Renderer, Target};

/// The values that a deploy takes for lack of its own.
#[derive(Default)]
struct Reused {
    /// For each step.
    layers: Vec<Vec<ValueLayer>>,
    secrets: Vec<String>,
}

impl Deployer {
    pub(crate) async fn render(
        &self,
        engine: &Engine,
        renderer: &Renderer,
        earlier: Option<&Found>,
        baseline: &mut Baseline,
        planning: &Planning,
    ) -> Result<Revision> {
        let release = self.settle_release(renderer, baseline, planning);
        let reused = self
            .reused_values(renderer, earlier, baseline, planning)
            .await?;
        let lookups = Lookups::new(self.store.cluster.clone(), engine.discovery.clone());
        let lookups = Arc::new(lookups.tolerant(planning.engine.preview));
        let siblings = &planning.engine.siblings;
        let foreseen = (!siblings.earlier.is_empty()).then(|| siblings.foreseen(&engine.discovery));
        let kinds = foreseen.as_ref().unwrap_or(&engine.discovery);
        let lacks_vault = baseline.vault_refusal.is_some() && baseline.has_app();
        let newest = baseline.newest();
        let predecessor = baseline.predecessor();
        let habits = earlier.map_or(habits_of(predecessor), |it| it.tool.habits());
        let runs_chart_hooks = !planning.applies_chart_hooks && !habits.applies_chart_hooks;
        let inherited = earlier.map_or(&[][..], |it| &it.objects);
        let entries = baseline.inventory.entries.iter();
        let recorded = entries.map(|it| (it.id.clone(), !it.uid.is_empty()));
        let recorded = inherited.iter().map(|it| (it.id(), true)).chain(recorded);
        let mut job = AppRender {
            app: self.store.app.label(),
            renewal: planning.renewal,
            has_failed: newest.is_some_and(|it| !it.outcome.is_good()),
            is_rolled_back: newest.is_some_and(|it| it.restores.is_some()),
            runs_chart_hooks,
            renderer: renderer.hiding(&reused.secrets),
            target: Target {
                lookups: Some(lookups.clone()),
                reused: reused.layers,
                ..target(engine, kinds, renderer, baseline, &release).await?
            },
            lookups: lookups.clone(),
            placement: planning.placement.clone(),
            memory: baseline.vault.renders.clone(),
            rotate: planning.rotate.clone(),
            renews_time: false,
            recorded: recorded.collect(),
            inherited: match lacks_vault && renderer.has_templaters() {
                true => readable_objects(engine, baseline).await,
                false => inherited.to_vec(),
            },
        };
        // Otherwise their objects would be pruned.
        if habits.reads_hidden_files {
            job.renderer = tokio::task::block_in_place(|| job.renderer.with_hidden_files())?;
        }
        job.placement.default_namespace = release.namespace.clone();
        let started = Instant::now();
        let render = move || {
            let mut draft = job.run();
            // Many charts refuse to upgrade without the password that they look up.
            if draft.is_err() && job.target.is_upgrade && !job.lookups.forbidden().is_empty() {
                job.target.is_upgrade = false;
                draft = job.run();
            }
            let draft = draft.map(|it| (job.renderer.lineage(&it.rendering), it));
            (draft, job)
        };
        let render = async { tokio::task::spawn_blocking(belay_budget::carry(render)).await };
        // Of its drafts only one is left by the end, and the plan accounts for that.
        let (draft, job) = belay_budget::apart(render).await?;
        if let Some(on_render) = &self.on_render {
            let imprint = |(_, it): &(_, Draft)| Imprint::new(it.rendering.seen(), &it.documents);
            on_render(started.elapsed(), draft.as_ref().ok().map(imprint));
        }
        let lacks = draft.iter().flat_map(|(_, it)| it.rendering.lacks());
        (self.on_findings)(Findings {
            lookups: lookups.asked(),
            lacks: lacks.cloned().collect(),
        });
        let (forbidden, is_installed) = (lookups.forbidden().join(", "), baseline.is_installed());
        let unseen = &mut baseline.unseen;
        if !forbidden.is_empty() {
            let remark = match is_installed && !job.target.is_upgrade {
                true => " (rendered as an install instead)",
                false => "",
            };
            unseen.push(format!("what lookups would find of {forbidden}{remark}"));
        }
        let (lineage, draft) = match unseen.join(", and without ") {
            lacking if lacking.is_empty() => draft?,
            lacking => draft.with_context(|| format!("cannot render without {lacking}"))?,
        };
        let (rendering, mut documents) = (draft.rendering, draft.documents);
        // The render could not tell whether the kinds that earlier apps define have namespaces.
        if let Some(foreseen) = &foreseen {
            let placed = engine.discovery.with_kinds_of(&documents);
            for document in &mut documents {
                let (group, kind) = document.object.group_kind();
                if placed.preferred(group, kind).is_none() {
                    place(std::slice::from_mut(document), &job.placement, foreseen)?;
                }
            }
        }
        // A plan with anything unseen cannot be saved.
        for lack in rendering.lacks() {
            ensure!(
                planning.engine.preview,
                "placeholders are never deployed, and it lacks {lack}"
            );
            unseen.push(lack.clone());
        }
        if lacks_vault && !rendering.remembered.is_empty() {
            unseen.push(
                "the generated values (those that live objects show are taken from there)".into(),
            );
        }
        if documents.is_empty() && !planning.engine.allow_empty {
            let empty = anyhow::Error::new(belay_engine::Error::Empty);
            return Err(empty.context(renderer.describe_empty()));
        }
        // Only the render shows whether a templater takes values.
        if baseline.vault.renders.has_lost_values
            && rendering.values.iter().any(|it| it.merged.is_some())
            && renderer.lacks_values()
            && !planning.reset_values
            && newer_values(earlier, baseline).is_none()
        {
            do_without_lost_values(baseline, planning)?;
        }
        let mut hidden = Redactor::default();
        rendering.hide_secrets(&mut hidden);
        baseline.redactor = lookups.redactor();
        rendering.hide_secrets(&mut baseline.redactor);
        (baseline.vault.remembered, baseline.vault.renders) = (rendering.remembered, job.memory);
        baseline.vault.renders.has_lost_values = false;
        baseline.reasons = draft.reasons;
        let directives = &planning.directives;
        Ok(Revision {
            has_rules: has_rules(&documents)
                || delete_hooks(&documents, runs_chart_hooks).next().is_some(),
            documents,
            install_only: draft.install_only,
            runs_chart_hooks,
            plugins: rendering.plugins,
            partial: directives.never_delete
                || directives.filter.is_some()
                || directives.change_filter.is_some(),
            withheld: Vec::new(),
            lineage,
            release: Some(release),
            secrets: secret_values(&rendering.values, &hidden),
            values: rendering.values,
            notes: rendering.notes,
        })
    }

    /// Format 1 has no values, so only an unchanged app shows that its chart had none to lose.
    pub(super) fn check_unknown_values(
        &self,
        renderer: &Renderer,
        plan: &Plan,
        planning: &Planning,
    ) -> Result<()> {
        let last = plan.baseline().newest();
        let mut values = plan.revision().into_iter().flat_map(|it| &it.values);
        if let Some(last) = last.filter(|it| it.content.format == 1)
            && values.any(|it| it.merged.is_some() && it.layers.is_empty())
            && renderer.lacks_values()
            && !planning.reset_values
            && plan.writes().any(|it| it.op != Op::Run)
        {
            let problem = format!(
                "no values are given, and the Belay that made revision {} stored none to reuse; \
                 give them, or pass --reset-values",
                last.number
            );
            if !planning.engine.preview {
                bail!(problem);
            }
            self.events.warn(problem);
        }
        Ok(())
    }

    fn settle_release(
        &self,
        renderer: &Renderer,
        baseline: &mut Baseline,
        planning: &Planning,
    ) -> records::Release {
        let name = match renderer.has_templaters() {
            true => renderer.app_name().unwrap_or(&self.store.app.name),
            false => "",
        };
        let stored = &mut baseline.head.state.release;
        let release =
            (planning.release).choose(stored.as_ref(), name, &planning.placement.default_namespace);
        // Otherwise it is stored with the next revision, so that a deploy with no change writes nothing.
        if stored.is_some() || planning.release != Naming::default() {
            *stored = Some(release.clone());
        }
        release
    }

    /// A chart's defaults may switch its storage off, so a deploy that gives no values means the last ones.
    async fn reused_values(
        &self,
        renderer: &Renderer,
        earlier: Option<&Found>,
        baseline: &mut Baseline,
        planning: &Planning,
    ) -> Result<Reused> {
        let theirs = newer_values(earlier, baseline);
        if let Some((whose, Some(values))) = &theirs
            && values.iter().any(|it| !it.layers.is_empty())
            && renderer.app_name().is_some()
            && !renderer.has_values()
        {
            (self.events).warn(format!(
                "{whose} has values of its own, and the App gives none"
            ));
        }
        if planning.reset_values || !renderer.lacks_values() {
            return Ok(Reused::default());
        }
        let (whose, stored) = match (theirs, baseline.head.state.holder_of_values()) {
            (Some((whose, values)), _) => {
                let holding = |values: &[_]| Revision {
                    values: values.to_vec(),
                    ..Revision::default()
                };
                (whose, values.map(holding))
            }
            (None, Some(holder)) => {
                let whose = format!("revision {}", holder.number);
                match self.store.revision(&holder.content).await {
                    Err(error) if error.has_code(403) => (whose, None),
                    stored => {
                        let context =
                            || format!("no values are given, and those of {whose} cannot be read");
                        let stored = stored.with_context(context)?;
                        (whose, Some(stored))
                    }
                }
            }
            (None, None) => return Ok(Reused::default()),
        };
        let Some(Revision {
            values, secrets, ..
        }) = stored
        else {
            if !planning.engine.preview {
                bail!(
                    "no values are given, and those of {whose} cannot be read; give them, or pass --reset-values"
                );
            }
            (baseline.unseen).push(format!(
                "the values of {whose} (a deploy that gives none needs them)"
            ));
            return Ok(Reused::default());
        };
        let layers = renderer.reusable(&values);
        if layers.iter().all(Vec::is_empty) {
            return Ok(Reused::default());
        }
        self.events.note(format!(
            "reusing the values of {whose}, as none are given; --reset-values drops them"
        ));
        Ok(Reused { layers, secrets })
    }
}

/// If the predecessor's values are newer than any of the app's own: whose they are, and they,
/// unless they are unknown.
fn newer_values<'a>(
    earlier: Option<&'a Found>,
    baseline: &Baseline,
) -> Option<(String, Option<&'a [Values]>)> {
    let is_newer = baseline.imported.is_some() || !baseline.head.state.has_own_success();
    let earlier = earlier.filter(|_| is_newer)?;
    Some((earlier.title.clone(), earlier.values.as_ref()?.as_deref()))
}

/// Only a preview can.
fn do_without_lost_values(baseline: &mut Baseline, planning: &Planning) -> Result<()> {
    if !planning.engine.preview {
        bail!(
            "no values are given, and those of the app's last deploy have gone with its records; \
             give them, or pass --reset-values"
        );
    }
    let values = "the values of the last deploy (a deploy that gives none needs them)";
    baseline.unseen.push(values.into());
    Ok(())
}

/// They show some of the generated values to someone who may not read the vault.
async fn readable_objects(engine: &Engine, baseline: &Baseline) -> Vec<Object> {
    let selector = format!("{APP_LABEL}={}", engine.store.app.label());
    let scopes = baseline.inventory.entries.iter().filter_map(|entry| {
        let resource = engine
            .discovery
            .exact(&entry.id.group, &entry.id.kind, &entry.version)?;
        Some(Scope::new(resource.clone(), &entry.id.namespace).labelled(selector.clone()))
    });
    let scopes = BTreeSet::from_iter(scopes);
    let lists = Vec::from_iter(scopes.iter().map(|it| engine.store.cluster.list(it)));
    // The plan names each object that cannot be read.
    let listings = join_all(lists).await.into_iter().flatten();
    listings.flat_map(|it| it.objects).collect()
}

async fn target(
    engine: &Engine,
    kinds: &Discovery,
    renderer: &Renderer,
    baseline: &Baseline,
    release: &records::Release,
) -> Result<Target> {
    let last = baseline.newest();
    let made = last.map_or(0, |last| u32::try_from(last.number).unwrap_or(u32::MAX));
    let mut target = Target {
        app: release.name.clone(),
        namespace: release.namespace.clone(),
        is_upgrade: baseline.is_installed(),
        revision: made
            .saturating_add(baseline.vault.renders.earlier_revisions)
            .saturating_add(1),
        remembered: baseline.vault.remembered.clone(),
        now: Some(jiff::Timestamp::now()),
        ..Target::default()
    };
    if renderer.has_templaters() {
        target.kube_version = Some(engine.store.cluster.version().await?);
        let apis = kinds.all().flat_map(|resource| {
            let version = resource.api_version();
            [format!("{version}/{}", resource.kind), version]
        });
        target.apis = Vec::from_iter(BTreeSet::from_iter(apis));
    }
    Ok(target)
}

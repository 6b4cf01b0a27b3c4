//! Has the server dry-run every write and delete, and sorts out its refusals.

mod additions;
mod allocations;
mod definition;
mod hook;
mod immutable;
mod object;
mod strays;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use belay_cluster::Mode;
use belay_manifest::{ObjectId, count, is_built_in_group};
use futures::{StreamExt, stream};
use serde_json::Value;

use super::deferral::Cures;
use super::obstacles::PRUNE_FIRST_HINT;
use super::{Member, Plan, PlanOptions, nulls};
use crate::{CONCURRENCY, Engine, Error, Op, Problem};
use object::{Examiner, Setback};

const RETRY_EVERY: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) async fn examine(
        &self,
        plan: &mut Plan,
        options: &PlanOptions,
    ) -> Result<(), Error> {
        let key = plan.baseline.vault.key;
        let is_open = |member: &Member| match member.op {
            Op::Unchanged => {
                member.wanted.is_some()
                    && !member.is_finished()
                    && !member.directives.external
                    && (options.recheck || !member.is_as_recorded(&key))
            }
            op => op == Op::Delete,
        };
        self.examine_chosen(plan, options, is_open).await?;
        self.name_shared_definitions(plan);
        if options.recheck || options.preview {
            self.name_additions(plan);
        }
        plan.drop_needless_hooks();
        self.examine_chosen(plan, options, |member| member.op == Op::Run)
            .await
    }

    fn name_shared_definitions(&self, plan: &Plan) {
        let skipped = (plan.members.iter()).filter(|it| it.op == Op::Skip && it.is_definition());
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for rival in skipped.filter_map(|it| plan.owner.rival(it.live.as_ref()?)) {
            *counts.entry(rival).or_default() += 1;
        }
        for (rival, number) in counts {
            let definitions = count(number, "CRD");
            self.events
                .note(format!("using {definitions} of {rival}, without a change"));
        }
    }

    async fn examine_chosen(
        &self,
        plan: &mut Plan,
        options: &PlanOptions,
        is_chosen: impl Fn(&Member) -> bool,
    ) -> Result<(), Error> {
        let mut open: Vec<bool> = plan.members.iter().map(is_chosen).collect();
        self.drop_forbidden_nulls(&mut plan.members, &open).await?;

        let examiner = Examiner {
            engine: self,
            options,
            key: plan.baseline.vault.key,
            owner: plan.owner.clone(),
            custom_members: (plan.members.iter())
                .filter(|it| !is_built_in_group(&it.id.group) && !it.directives.external)
                .filter(|it| it.op == Op::Delete || (it.wanted.is_some() && it.op != Op::Skip))
                .map(|member| member.id.clone())
                .collect(),
        };
        let deadline = Instant::now() + options.webhook_patience;
        let mut warned = false;
        loop {
            let work: Vec<_> = plan
                .members
                .iter_mut()
                .enumerate()
                .filter(|(index, _)| open[*index])
                .map(async |(index, member)| Some((index, examiner.examine(member).await.err()?)))
                .collect();
            let mut setbacks: Vec<_> = stream::iter(work)
                .buffer_unordered(CONCURRENCY)
                .filter_map(std::future::ready)
                .collect()
                .await;
            setbacks.sort_by_key(|(index, _)| *index);
            let examined = plan.members.iter().zip(&open).filter(|(_, open)| **open);
            examined
                .filter_map(|(member, _)| member.live.as_ref())
                .for_each(|live| Arc::make_mut(&mut plan.redactor).learn(live));

            let mut standing = self.defer(plan, setbacks).await;
            self.leave_to_forerunners(plan, &mut standing).await;
            open.fill(false);
            standing.iter().for_each(|(index, _)| open[*index] = true);
            if self.drop_strays(plan, &standing).await {
                continue;
            }
            let unreachable =
                |it: &Setback| it.refusal().is_some_and(|it| it.is_unreachable_webhook());
            let retry = !standing.is_empty()
                && standing.iter().all(|(_, setback)| unreachable(setback))
                && Instant::now() < deadline;
            let problems: Vec<Problem> = standing
                .iter()
                .map(|(index, setback)| {
                    let mut problem = setback.problem(&plan.members[*index], &plan.redactor);
                    if (setback.refusal()).is_some_and(|it| plan.prunes_too_late_for(it)) {
                        problem.hint = Some(PRUNE_FIRST_HINT);
                    }
                    problem
                })
                .collect();
            if !retry {
                return plan.refuse_any(problems);
            }
            if let (false, Some(first)) = (std::mem::replace(&mut warned, true), problems.first()) {
                self.events.warn(format!(
                    "trying again: {}",
                    plan.redactor.own_text(&first.to_string())
                ));
            }
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    /// Marks the refusals that the plan cures as unchecked, and returns the others.
    async fn defer(
        &self,
        plan: &mut Plan,
        setbacks: Vec<(usize, Setback)>,
    ) -> Vec<(usize, Setback)> {
        if setbacks.is_empty() {
            return setbacks;
        }
        let own_namespace = ObjectId::of_namespace(&self.store.app.namespace);
        let cures = Cures::new(&plan.members);
        let earlier = plan.owner.siblings.earlier.iter();
        let earlier = Vec::from_iter(earlier.map(|it| Cures::new(&it.0)));
        let home = own_namespace.name.as_str();
        let stand_in = if plan.lacks_namespace {
            "default"
        } else {
            home
        };
        let verdicts = setbacks.into_iter().map(async |(index, setback)| {
            let member = &plan.members[index];
            let no_namespace = setback.refusal().is_some_and(|refusal| {
                refusal.code == 404 && refusal.message.starts_with("namespaces ")
            });
            if (setback.refusal()).is_some_and(|it| plan.can_make_room(member, it, home)) {
                return (index, Ok(super::deferral::NEEDS_ROOM.into()));
            }
            let lacks_home = no_namespace && plan.lacks_namespace && member.id.namespace == home;
            let cure = match setback.refusal() {
                Some(_) if lacks_home => Some(&own_namespace),
                refusal => refusal.and_then(|refusal| cures.of(member, refusal)),
            };
            let foreseen = (setback.refusal())
                .and_then(|refusal| earlier.iter().find_map(|it| it.of(member, refusal)));
            let by_earlier = foreseen.map(|it| (it, "an earlier app"));
            let Some((cure, whose)) = by_earlier.or(cure.map(|it| (it, "this plan"))) else {
                return (index, Err(setback));
            };
            if no_namespace
                && let Some(invalid) = self.invalid_elsewhere(member, stand_in, &cures).await
            {
                return (index, Err(invalid));
            }
            let reason = format!("it depends on {cure}, which {whose} changes");
            (index, Ok(reason))
        });
        let verdicts: Vec<_> = stream::iter(verdicts.collect::<Vec<_>>())
            .buffered(CONCURRENCY)
            .collect()
            .await;
        let mut standing = Vec::new();
        for (index, verdict) in verdicts {
            match verdict {
                Ok(reason) => plan.members[index].unchecked = Some(reason),
                Err(setback) => standing.push((index, setback)),
            }
        }
        standing
    }

    /// Likewise for those that a hook or an early prune may clear.
    async fn leave_to_forerunners(&self, plan: &mut Plan, setbacks: &mut Vec<(usize, Setback)>) {
        if setbacks.is_empty() {
            return;
        }
        let forerunners = plan.forerunners();
        for (index, setback) in std::mem::take(setbacks) {
            let member = &plan.members[index];
            let is_immutable = matches!(setback, Setback::Immutable(..));
            let refusal = setback.refusal();
            let Some(what) = refusal.and_then(|it| forerunners.clearing(member, it, is_immutable))
            else {
                setbacks.push((index, setback));
                continue;
            };
            let (home, no_cures) = (&self.store.app.namespace, Cures::new(&[]));
            if refusal.is_some_and(|it| it.message.starts_with("namespaces "))
                && let Some(invalid) = self.invalid_elsewhere(member, home, &no_cures).await
            {
                setbacks.push((index, invalid));
                continue;
            }
            let obstacle = setback.problem(member, &plan.redactor).message;
            let member = &mut plan.members[index];
            member.unchecked = Some(format!("{what} may clear this refusal: {obstacle}"));
            member.obstacle = Some(format!("{what} has not cleared this refusal: {obstacle}"));
        }
    }

    /// A missing namespace hides every other fault, so the object is tried in one that exists.
    async fn invalid_elsewhere(
        &self,
        member: &Member,
        namespace: &str,
        cures: &Cures<'_>,
    ) -> Option<Setback> {
        let mut object = member.object().clone();
        object.set(&["metadata", "namespace"], namespace);
        let scope = belay_cluster::Scope::new(member.scope.resource.clone(), namespace);
        let dry_run = self.store.cluster.create(&scope, &object, Mode::DryRun);
        let error = dry_run.await.err()?;
        // Admission may well judge the two namespaces differently.
        let by_admission = |message: &str| {
            message.contains("admission webhook") || message.contains("ValidatingAdmissionPolicy")
        };
        let refusal = error.refusal().filter(|refusal| {
            matches!(refusal.code, 400 | 422) && !by_admission(&refusal.message)
        })?;
        let stands = cures.of(member, refusal).is_none();
        stands.then_some(Setback::Cluster(error))
    }

    /// Needs a custom resource's schema, so it is done only for those that will be sent.
    async fn drop_forbidden_nulls(
        &self,
        members: &mut [Member],
        open: &[bool],
    ) -> Result<(), Error> {
        let definition = |member: &Member| {
            let (group, kind) = member.defined_kind()?;
            Some(((group.to_owned(), kind.to_owned()), member.wanted.clone()?))
        };
        let definitions: HashMap<_, _> = members.iter().filter_map(definition).collect();
        let mut published = HashMap::new();
        for (member, is_open) in members.iter_mut().zip(open) {
            let is_sent = *is_open && !is_built_in_group(&member.id.group);
            let wanted = member.wanted.as_mut();
            let Some(wanted) = wanted.filter(|it| is_sent && nulls::has_null(&it.0)) else {
                continue;
            };
            let kind = (member.id.group.clone(), member.id.kind.clone());
            let schema = if let Some(definition) = definitions.get(&kind) {
                nulls::schema_in_definition(definition, wanted.version())
            } else {
                if !published.contains_key(wanted.api_version()) {
                    let schemas = self.store.cluster.schemas(wanted.group(), wanted.version());
                    let schemas = match schemas.await {
                        // An extension server need not publish any; then it judges the nulls itself.
                        Err(error) if error.has_code(404) || error.has_code(403) => Value::Null,
                        other => other?,
                    };
                    published.insert(wanted.api_version().to_owned(), schemas);
                }
                nulls::schema_in_published(&published[wanted.api_version()], wanted)
            };
            nulls::drop_forbidden(&mut Arc::make_mut(wanted).0, schema);
        }
        Ok(())
    }
}

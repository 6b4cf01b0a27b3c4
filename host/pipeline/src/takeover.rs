//! Takes another tool's app in before a deploy, and retires it after.

use anyhow::Result;
use belay_cluster::records::{Inventory, LockOptions, Revision, RevisionInfo, Store};
use belay_cluster::{Discovery, Scope};
use belay_engine::{Baseline, NewOwner, Op, Plan};
use belay_takeover::{Found, Purpose, Search, TOOLS, tool_of};

use crate::history::as_deployed;
use crate::{Deployer, Options, Planning, Survey, Wanted};

/// How many refused objects are read for another tool's marks.
const MOST_WITNESSES: usize = 10;

/// `None` if the plan is of the app's own revisions.
pub(crate) fn purpose<'a>(wanted: &'a Wanted, planning: &'a Planning) -> Option<Purpose<'a>> {
    let (release, namespace) = match wanted {
        Wanted::Rendered(_) => {
            let (asked, default) = (&planning.release, &planning.placement.default_namespace);
            (
                asked.name.as_ref(),
                asked.namespace.as_ref().or(Some(default)),
            )
        }
        Wanted::Saved(saved) => saved.release().map(|it| (&it.name, &it.namespace)).unzip(),
        Wanted::Deleted => return Some(Purpose::Delete),
        _ => return None,
    };
    let [release, namespace] =
        [release, namespace].map(|it| it.map(String::as_str).filter(|it| !it.is_empty()));
    Some(Purpose::Deploy { release, namespace })
}

/// The app of another tool that `baseline` succeeds.
pub(crate) async fn find(
    search: &Search<'_>,
    baseline: &mut Baseline,
    purpose: Purpose<'_>,
    planning: &Planning,
) -> Result<Option<Found>> {
    if matches!(purpose, Purpose::Delete) && planning.uninstalls {
        let (asked, default) = (&planning.release, &*planning.placement.default_namespace);
        let namespace = asked.namespace.as_deref().or(Some(default));
        let namespace = namespace.filter(|it| !it.is_empty());
        let found = search.release_to_uninstall(baseline, asked.name.as_deref(), namespace);
        if let Some(found) = found.await? {
            return Ok(Some(found));
        }
    }
    Ok(belay_takeover::find(search, baseline, purpose).await?)
}

/// For an app that seemed new: what the objects that its plan has met say of a predecessor.
pub(crate) async fn trace(
    search: &Search<'_>,
    baseline: &mut Baseline,
    purpose: Purpose<'_>,
    met: Result<&Plan, &anyhow::Error>,
) -> Result<Option<Found>> {
    let mut live = Vec::new();
    match met.map_err(anyhow::Error::downcast_ref) {
        Ok(plan) => {
            let adopted = plan.writes().filter(|it| it.op == Op::Adopt);
            live.extend(adopted.filter_map(|it| it.live.cloned()));
        }
        Err(Some(belay_engine::Error::Refused(problems))) => {
            let ids = problems.iter().map(|it| &it.id);
            let named = ids.filter(|id| !id.name.is_empty() && !id.namespace.is_empty());
            for id in named.take(MOST_WITNESSES) {
                if let Some(resource) = search.discovery.preferred(&id.group, &id.kind) {
                    // The refusal is what the user is told, unless this finds better.
                    let scope = Scope::new(resource.clone(), &id.namespace);
                    let found = search.store.cluster.get(&scope, &id.name).await;
                    live.extend(found.ok().flatten());
                }
            }
        }
        Err(_) => {}
    }
    for tool in TOOLS {
        if let Some(found) = tool.trace(search, baseline, purpose, &live).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

impl Deployer {
    /// After a run of `plan` that has gone through, and was no rollback.
    pub(crate) async fn retire_predecessor(
        &self,
        plan: &Plan,
        wrote_records: bool,
        options: &Options,
    ) {
        let state = &plan.baseline().head.state;
        let predecessor = state.predecessor.as_ref();
        let Some((tool, predecessor)) = tool_of(predecessor).zip(predecessor) else {
            return;
        };
        let retire = async {
            match tool.habits().labels_pods {
                // It is never forgotten, and a deploy without changes should not ask each time.
                true if wrote_records || !state.has_own_success() => {
                    Ok(tool.retire(&self.store, predecessor).await?)
                }
                false if plan.revision().is_some() => {
                    tool.retire(&self.store, predecessor).await?;
                    self.forget_predecessor(&options.lock).await
                }
                false if plan.deletes_app() && options.planning.uninstalls => {
                    Ok(tool.retire(&self.store, predecessor).await?)
                }
                _ => Ok(()),
            }
        };
        if let Err(error) = Box::pin(retire).await {
            self.events.warn(format!("{}: {error:#}", tool.unretired()));
        }
    }

    /// Once no object is known by its marks alone.
    async fn forget_predecessor(&self, options: &LockOptions) -> Result<()> {
        let mut head = self.store.head().await?;
        let Inventory { entries } = self.store.inventory(&mut head).await?;
        if !head.exists() || entries.iter().any(|entry| entry.inherited) {
            return Ok(());
        }
        self.locked(&self.store, options, async |lock| {
            let mut state = lock.head().await.state;
            state.predecessor = None;
            Ok(lock.commit(&state).await?)
        })
        .await
    }

    /// Has `record` make another tool's app of the last good revision and a failed one after it,
    /// and forgets the app. Returns the number of its objects.
    pub async fn give_back(
        &self,
        options: &LockOptions,
        record: impl AsyncFnOnce(
            &Store,
            &Discovery,
            &Baseline,
            &[(RevisionInfo, Revision)],
        ) -> Result<NewOwner, belay_takeover::Error>,
    ) -> Result<usize> {
        self.let_go(options, async |lock, Survey { engine, plan, .. }| {
            let state = &plan.baseline().head.state;
            let failed = state.history.last().filter(|it| !it.outcome.is_good());
            let mut revisions = Vec::new();
            for info in state.last_good().into_iter().chain(failed) {
                let revision = as_deployed(&self.store, &state.history, info).await?;
                revisions.push((info.clone(), revision));
            }
            let owner = record(lock.store(), &engine.discovery, plan.baseline(), &revisions);
            Ok(Some(owner.await?))
        })
        .await
    }
}

//! Rebuilds an app's records from what is left of them, and from the labels on its objects.
//!
//! Controllers and people copy labels, so the label alone makes nothing a member: Belay must
//! have written it there, or a record must name the object.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use belay_cluster::records::{APP_LABEL, Entry, LockOptions, Provenance, Salvage, State, Vault};
use belay_cluster::{MANAGER, Scope};
use belay_directives::is_hook;
use belay_engine::{Baseline, Engine, Plan};
use belay_manifest::{Document, FieldSet, Object, ObjectId, count};
use serde::Serialize;

use crate::{Deployer, Planning};

/// What a repair has found, and would store.
#[derive(Serialize)]
pub struct Repair {
    pub faults: Vec<String>,
    /// The app's objects that no inventory listed.
    pub found: Vec<ObjectId>,
    /// They have the app's label from someone else, and stay outside it.
    pub strangers: Vec<ObjectId>,
    pub objects: usize,
    pub revisions: Vec<u64>,
    #[serde(skip)]
    salvage: Salvage,
    /// Those that the next deploy would have taken are gone, or may be.
    #[serde(skip)]
    has_lost_values: bool,
}

impl Repair {
    pub fn is_needed(&self) -> bool {
        !self.faults.is_empty() || !self.found.is_empty()
    }
}

fn is_labelled_by_belay(live: &Object) -> bool {
    let ours = FieldSet::owned_by(live, |manager| manager == MANAGER);
    ours.contains(&["metadata", "labels", APP_LABEL])
}

fn entry_of(live: &Object) -> Entry {
    Entry {
        uid: live.uid().into(),
        hook: is_hook(live),
        // Nothing says any more that the app made it, so deleting the app keeps its data.
        provenance: Some(Provenance::Adopted),
        ..Entry::intended(live.id(), live.version())
    }
}

/// The cluster has objects of an app that had no records when the plan began.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unrecorded(String);

impl Deployer {
    /// Writes nothing, unless it is to take the lock from a holder.
    pub async fn plan_repair(&self, options: &LockOptions) -> Result<Repair> {
        self.unless_cancelled(Box::pin(async {
            let head = self.store.head().await.ok();
            if let Some(head) = &head {
                let on_wait = self.on_lock_wait(options);
                if options.take && head.holder().is_some() {
                    let lock = self.store.lock(head, options, &on_wait).await?;
                    belay_engine::release(lock, &self.events, &self.cancel).await;
                }
                self.store.wait_until_free(options, &on_wait).await?;
            }
            let (engine, mut salvage) = (self.engine().await?, self.store.salvage().await?);
            let documents = salvage.revision.take().unwrap_or_default().documents;
            let mut baseline = Baseline::empty()?;
            baseline.inventory = std::mem::take(&mut salvage.inventory);
            let labelled = self.labelled(&engine, &documents, &baseline).await?;
            let mut entries = baseline.inventory.entries;
            let mut known: HashSet<_> = entries.iter().map(|it| it.id.clone()).collect();
            let named: HashSet<_> = documents.iter().map(|it| it.object.id()).collect();
            let new = labelled.iter().filter(|it| known.insert(it.id()));
            let (members, others): (Vec<_>, Vec<_>) =
                new.partition(|it| is_labelled_by_belay(it) || named.contains(&it.id()));
            entries.extend(members.iter().map(|it| entry_of(it)));
            let unlisted = documents.iter().filter(|it| known.insert(it.object.id()));
            let unlisted = self.unlistable(&engine, unlisted.collect()).await?;
            let mut found: Vec<_> = members.iter().map(|it| it.id()).collect();
            found.extend(unlisted.iter().map(|it| it.id.clone()));
            found.sort();
            entries.extend(unlisted);
            entries.sort_by(|a, b| a.id.cmp(&b.id));

            let (has_head, state) = (salvage.head.exists(), &mut salvage.head.state);
            if !members.is_empty() && state.predecessor.is_none() {
                state.predecessor = belay_takeover::remembered_by(&labelled, &self.store.app);
            }
            state.repaired |= state.last_good().is_none() && !labelled.is_empty();
            let has_lost_values = match head.filter(|it| it.exists()) {
                Some(head) => (head.state.holder_of_values()).is_some_and(|holder| {
                    state.history.iter().all(|it| it.number != holder.number)
                }),
                // Nothing says what the objects were made from, unless a revision does.
                None => {
                    let lacks_revision = salvage.faults.iter().any(|it| it.starts_with("revision"));
                    !labelled.is_empty() && (state.history.is_empty() || lacks_revision)
                }
            };
            let remains = self.store.check_not_lost(&Default::default()).await;
            if !has_head && (*state != State::default() || remains.is_err()) {
                salvage.faults.insert(0, "the head is missing".into());
            }
            let no_app = belay_engine::Error::no_app(&self.store.app);
            ensure!(has_head || !salvage.faults.is_empty(), no_app);
            let strangers = others.iter().filter(|it| it.owner_uids().next().is_none());
            let revisions = state.history.iter().map(|it| it.number).collect();
            salvage.inventory.entries = entries;
            Ok(Repair {
                faults: std::mem::take(&mut salvage.faults),
                found,
                strangers: strangers.map(|it| it.id()).collect(),
                objects: salvage.inventory.entries.len(),
                revisions,
                salvage,
                has_lost_values,
            })
        }))
        .await
    }

    pub async fn repair(&self, repair: Repair, options: &LockOptions) -> Result<()> {
        ensure!(
            self.store.restore(repair.salvage).await?,
            "another run has had the app in the meantime; run the repair again"
        );
        self.locked(&self.store, options, async |lock| {
            if repair.has_lost_values {
                let stored = lock.store().vault().await?;
                let is_new = stored.is_none();
                let mut vault = stored.map_or_else(Vault::generate, Ok)?;
                vault.renders.has_lost_values = true;
                lock.put_vault(&vault, is_new).await?;
            }
            Ok(lock.sweep().await?)
        })
        .await
    }

    async fn labelled(
        &self,
        engine: &Engine,
        documents: &[Document],
        baseline: &Baseline,
    ) -> Result<Vec<Object>> {
        let planning = Planning::default();
        let search = self.search(engine, documents, &planning);
        let mut labelled = search.with_own_label(baseline).await?;
        labelled.retain(|it| !it.is_being_deleted());
        Ok(labelled)
    }

    /// Of the objects that a search has not found, those that may be there all the same.
    async fn unlistable(&self, engine: &Engine, documents: Vec<&Document>) -> Result<Vec<Entry>> {
        let (discovery, label) = (&engine.discovery, self.store.app.label());
        let mut entries = Vec::new();
        for Document { object, .. } in documents.into_iter().filter(|it| !is_hook(&it.object)) {
            let may_be_there = match discovery.preferred(object.group(), object.kind()) {
                None => discovery.broken_version(object.group()).is_some(),
                Some(resource) => {
                    let scope = Scope::new(resource.clone(), object.namespace());
                    match self.store.cluster.get(&scope, object.name()).await {
                        Err(error) if error.has_code(403) => true,
                        live => live?.is_some_and(|it| it.label(APP_LABEL) == Some(&label)),
                    }
                }
            };
            entries.extend(may_be_there.then(|| entry_of(object)));
        }
        Ok(entries)
    }

    /// For an app without any record: the objects that it has left behind, if `plan` hints at any.
    ///
    /// Where its namespace was deleted, only cluster-wide and distant objects are left, and a
    /// deploy takes them up again. Any others mean that the app lives and has lost its records.
    pub(crate) async fn survivors(&self, engine: &Engine, plan: &Plan) -> Result<Vec<Entry>> {
        let (app, label) = (&self.store.app, self.store.app.label());
        let is_ours = |it: &Object| {
            it.label(APP_LABEL) == Some(&label)
                && is_labelled_by_belay(it)
                && !it.is_being_deleted()
        };
        if !plan.deletes_app() && !plan.live_objects().any(|it| is_ours(&it)) {
            return Ok(Vec::new());
        }
        let revision = plan.revision();
        let documents = revision.map(|it| it.documents.as_slice());
        let mut survivors =
            (self.labelled(engine, documents.unwrap_or_default(), plan.baseline())).await?;
        survivors.retain(|it| is_ours(it) && !is_hook(it));
        let release = revision.and_then(|it| it.release.as_ref());
        let home = release.map_or(&app.namespace, |it| &it.namespace);
        if survivors
            .iter()
            .any(|it| plan.deletes_app() || it.namespace() == home)
        {
            bail!(Unrecorded(format!(
                "app `{}` has no records, but the cluster has {} of it; {}",
                app.name,
                count(survivors.len(), "object"),
                app.how_to_repair()
            )));
        }
        Ok(survivors.iter().map(entry_of).collect())
    }
}

//! Reads what is left of an app's records, and puts whole ones in their place.
//!
//! No lock is taken: a head that is lost cannot hold one, and releasing a new one would sweep
//! away the very parts that are left. The one swap of the head fails if anyone has been at it.

use std::collections::BTreeMap;

use belay_manifest::Object;
use jiff::Timestamp;
use serde::Deserialize;

use super::format::{FORMAT, check_format};
use super::head::Head;
use super::parts::{INVENTORIES, REVISIONS, RecordKind};
use super::room::WithState;
use super::{
    Blob, Entry, Inventory, Outcome, RECORD_LABEL, Revision, RevisionInfo, State, Store, Vault,
};
use crate::Error;

const UNKNOWN: &str = "unknown";
const RECOVERED: &str = "found by a repair; how it ended is not known";

#[derive(Default)]
pub struct Salvage {
    /// Its state points only to what can be read.
    pub head: Head,
    /// It may lack objects.
    pub inventory: Inventory,
    /// The newest that can be read.
    pub revision: Option<Revision>,
    /// What is wrong with the records, each as a sentence without its full stop.
    pub faults: Vec<String>,
    replaces_vault: bool,
}

/// An inventory as it is stored; format 1 has no state.
#[derive(Deserialize)]
struct StoredInventory {
    entries: Vec<Entry>,
    state: Option<State>,
}

/// None if the record is missing or damaged.
fn readable<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Record { .. }) => Ok(None),
        other => other.map(Some),
    }
}

impl Store {
    /// Fails if the app has no head and other records show that it had one. It would otherwise
    /// pass for a new app, whose first deploy forgets its objects and sweeps its history away.
    pub async fn check_not_lost(&self, head: &Head) -> Result<(), Error> {
        if head.exists() {
            return Ok(());
        }
        let has_parts = async |record_kind| match self.blobs(record_kind).await {
            Err(error) if error.has_code(403) => Ok(false),
            other => other.map(|blobs| !blobs.is_empty()),
        };
        let found = futures::try_join!(has_parts(INVENTORIES), has_parts(REVISIONS))?;
        // A first deploy may have begun since the head was read.
        if found != (false, false) && !self.head().await?.exists() {
            let problem = "this ConfigMap is missing, though others of the app's records are there";
            return Err(self.app.damaged(&self.app.record_name(), problem));
        }
        Ok(())
    }

    pub async fn salvage(&self) -> Result<Salvage, Error> {
        let mut salvage = Salvage::default();
        let is_known = self.salvage_head(&mut salvage).await?;
        self.salvage_inventory(&mut salvage, is_known).await?;
        self.salvage_history(&mut salvage, is_known).await?;
        self.salvage_vault(&mut salvage).await?;
        Ok(salvage)
    }

    /// Returns whether the state could be read.
    async fn salvage_head(&self, salvage: &mut Salvage) -> Result<bool, Error> {
        let Some(object) = self.own_record(INVENTORIES, "state").await? else {
            return Ok(false);
        };
        if let Ok(format @ 1..) = object.text(&["data", "format"]).parse() {
            check_format(object.name(), format)?;
        }
        if let Ok(head) = Head::parse(&object) {
            salvage.head = head;
            return Ok(true);
        }
        salvage.faults.push("the head is damaged".into());
        salvage.head.version = object.resource_version().into();
        let state = serde_json::from_str(object.text(&["data", "state"])).ok();
        let is_known = state.is_some();
        salvage.head.state = state.unwrap_or_else(|| {
            let labels = object.strings(&["metadata", "labels"]).into_iter();
            let users = labels.filter(|(key, _)| !key.starts_with(RECORD_LABEL));
            State {
                labels: users
                    .map(|(key, value)| (key.into(), value.into()))
                    .collect(),
                ..State::default()
            }
        });
        Ok(is_known)
    }

    async fn salvage_inventory(&self, salvage: &mut Salvage, is_known: bool) -> Result<(), Error> {
        let (cluster, state) = (&self.cluster, &mut salvage.head.state);
        if is_known {
            let Some(blob) = &state.inventory else {
                return Ok(());
            };
            check_format(&self.app.record_name(), blob.format)?;
            if let Some(inventory) = readable(INVENTORIES.get(cluster, &self.app, blob).await)? {
                salvage.inventory = inventory;
                return Ok(());
            }
            (salvage.faults).push("the inventory is missing or damaged".into());
        }
        for (_, blob) in self.blobs(INVENTORIES).await?.iter().rev() {
            let stored = readable(INVENTORIES.get(cluster, &self.app, blob).await)?;
            if let Some(StoredInventory {
                entries,
                state: copy,
            }) = stored
            {
                salvage.inventory = Inventory { entries };
                if let Some(copy) = copy.filter(|_| !is_known) {
                    *state = copy;
                }
                break;
            }
        }
        Ok(())
    }

    async fn salvage_history(&self, salvage: &mut Salvage, is_known: bool) -> Result<(), Error> {
        let state = &mut salvage.head.state;
        let mut unlisted = if is_known {
            Vec::new()
        } else {
            self.blobs(REVISIONS).await?
        };
        let place = |info: &RevisionInfo| unlisted.iter().position(|it| it.1.id == info.content.id);
        let is_last_there = state
            .history
            .last()
            .is_none_or(|last| place(last).is_some());
        // What is older than the history has left it, and was only not swept.
        if let Some(newest) = state.history.iter().filter_map(place).max() {
            unlisted.drain(..=newest);
        }
        // New values for the same manifests replace a revision's content, and not the inventory.
        if let Some(last) = state
            .history
            .last_mut()
            .filter(|_| !is_last_there && !unlisted.is_empty())
        {
            (last.content, last.values) = (unlisted.remove(0).1, UNKNOWN.into());
        }
        let mut number = state.history.last().map_or(0, |last| last.number);
        for info in std::mem::take(&mut state.history) {
            check_format(&self.app.record_name(), info.content.format)?;
            match readable(self.revision(&info.content).await)? {
                Some(revision) => {
                    salvage.revision = Some(revision);
                    state.history.push(info);
                }
                None => (salvage.faults).push(format!("revision {} is lost", info.number)),
            }
        }
        for (when, content) in unlisted {
            let Some(revision) = readable(self.revision(&content).await)? else {
                continue;
            };
            number += 1;
            let has_values = revision.values.iter().any(|it| !it.layers.is_empty());
            state.history.push(RevisionInfo {
                number,
                who: UNKNOWN.into(),
                when,
                outcome: Outcome::Interrupted,
                summary: RECOVERED.into(),
                has_rules: revision.has_rules,
                content,
                lineage: revision.lineage.clone(),
                values: if has_values {
                    UNKNOWN.into()
                } else {
                    String::new()
                },
                ..RevisionInfo::default()
            });
            state.release = state.release.take().or_else(|| revision.release.clone());
            salvage.revision = Some(revision);
        }
        Ok(())
    }

    async fn salvage_vault(&self, salvage: &mut Salvage) -> Result<(), Error> {
        let Some(secret) = self.own_record(REVISIONS, "vault").await? else {
            return Ok(());
        };
        Vault::check_format(&secret)?;
        salvage.replaces_vault = Vault::parse(&secret).is_err();
        if salvage.replaces_vault {
            let fault = "the app's state Secret is damaged; the next deploy takes generated values from the live Secrets";
            salvage.faults.push(fault.into());
        }
        Ok(())
    }

    /// The head or the vault, which has `key` unless it is damaged. Another's object is not ours to mend.
    async fn own_record(
        &self,
        record_kind: RecordKind,
        key: &str,
    ) -> Result<Option<Object>, Error> {
        let name = self.app.record_name();
        match self
            .cluster
            .get(&record_kind.scope(&self.app), &name)
            .await?
        {
            Some(it) if it.label(RECORD_LABEL).is_none() && it.at(&["data", key]).is_null() => {
                let problem = format!("a {} of this name exists and is not Belay's", it.kind());
                Err(Error::Record { name, problem })
            }
            found => Ok(found),
        }
    }

    /// Those that have parts in the cluster, the oldest first.
    async fn blobs(&self, record_kind: RecordKind) -> Result<Vec<(Timestamp, Blob)>, Error> {
        let mut found = BTreeMap::new();
        for part in record_kind.list(&self.cluster, &self.app).await? {
            let Some(id) = RecordKind::blob_of(part.name()) else {
                continue;
            };
            let created = part.text(&["metadata", "creationTimestamp"]).parse();
            // Times count whole seconds. Nothing promises that versions rise, but they do.
            let version = part.resource_version().parse::<u64>().unwrap_or_default();
            let age: (Timestamp, _) = (created.unwrap_or_default(), version);
            found.entry(id.to_owned()).or_insert((age, 0)).1 += 1;
        }
        let mut found = Vec::from_iter(found);
        found.sort_by_key(|(_, (age, _))| *age);
        let blobs = found.into_iter().map(|(id, ((when, _), parts))| {
            let blob = Blob {
                id,
                parts,
                format: FORMAT,
                inline: String::new(),
            };
            (when, blob)
        });
        Ok(blobs.collect())
    }

    /// Returns false if a run has had the app since it was salvaged.
    pub async fn restore(&self, salvage: Salvage) -> Result<bool, Error> {
        let Salvage {
            mut head,
            inventory,
            ..
        } = salvage;
        if salvage.replaces_vault {
            self.put_vault(&Vault::generate()?).await?;
        }
        if !head.exists() && head.state == State::default() {
            self.sweep_parts(&head.state).await?;
            return Ok(true);
        }
        (head.claim, head.taker, head.unswept) = (None, None, true);
        head.state.objects = inventory.entries.len();
        let mut parcel = INVENTORIES.pack(&self.app, &WithState::new(&inventory, &head.state))?;
        self.put_inventory(&mut parcel, &mut head.state).await?;
        self.swap(&mut head).await
    }
}

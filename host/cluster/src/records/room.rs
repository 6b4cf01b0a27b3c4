//! Stores an app's parts under its lock, within what a ResourceQuota leaves.
//!
//! A part is written before the one that it replaces can go, so a quota that the records just
//! fit has no room for it. A revision then takes the place of old ones, and an inventory moves
//! into the head.

use std::time::{Duration, Instant};

use belay_manifest::Object;
use serde::Serialize;

use super::parts::{Contention, INVENTORIES, Parcel, REVISIONS, RecordKind};
use super::{Blob, Entry, Inventory, Lock, Revision, RevisionInfo, State, Store, Vault};
use crate::{Error, Mode, Preconditions, Refusal, Resource, Scope};

/// A quota goes on counting what was deleted until its controller notices.
const USUAL_RECOUNT: Duration = Duration::from_millis(1500);
const SLOW_RECOUNT: Duration = Duration::from_secs(30);
const ASK_EVERY: Duration = Duration::from_millis(250);

/// What a run has stored and not seen committed.
#[derive(Default)]
pub(super) struct Loose {
    parts: Vec<(RecordKind, Blob)>,
    new_vault: Option<Preconditions>,
}

/// An inventory as it is stored. A repair takes the state from here when the head is lost.
#[derive(Serialize)]
pub(super) struct WithState<'a> {
    entries: &'a [Entry],
    state: State,
}

impl<'a> WithState<'a> {
    pub fn new(inventory: &'a Inventory, state: &State) -> Self {
        Self {
            entries: &inventory.entries,
            state: State {
                inventory: None,
                ..state.clone()
            },
        }
    }
}

impl Lock {
    /// Has `state` point to `inventory`.
    pub async fn put_inventory(
        &self,
        inventory: &Inventory,
        state: &mut State,
    ) -> Result<(), Error> {
        let mut parcel = self.pack(INVENTORIES, &WithState::new(inventory, state))?;
        self.store().put_inventory(&mut parcel, state).await?;
        state.objects = inventory.entries.len();
        Ok(())
    }

    /// Moves `inventory` into the head, if a quota would otherwise have no room for the `wanted`
    /// ConfigMaps of the app itself. `is_refused` says that it has refused one already.
    pub async fn leave_room(
        &self,
        (wanted, is_refused): (usize, bool),
        inventory: &Inventory,
        state: &mut State,
    ) -> Result<bool, Error> {
        let store = self.store();
        let old = state.inventory.clone().unwrap_or_default();
        if !old.inline.is_empty() {
            return Ok(false);
        }
        let room = store.room_for_config_maps().await?;
        if !is_refused && room.is_none_or(|room| room > wanted) {
            return Ok(false);
        }
        let parcel = INVENTORIES.pack(&store.app, &WithState::new(inventory, state))?;
        let Some(inline) = parcel.inline() else {
            return Ok(false);
        };
        (state.inventory, state.objects) = (Some(inline), inventory.entries.len());
        if old.parts == 0 {
            return Ok(true);
        }
        self.commit(state).await?;
        let names = INVENTORIES.names(&store.app, &old);
        (INVENTORIES.delete(&store.cluster, &store.app, &names)).await?;
        let Some(before) = room else {
            tokio::time::sleep(USUAL_RECOUNT).await;
            return Ok(true);
        };
        let (started, enough) = (Instant::now(), wanted.min(before + old.parts));
        while (store.room_for_config_maps().await?).is_some_and(|room| room < enough)
            && started.elapsed() < SLOW_RECOUNT
        {
            tokio::time::sleep(ASK_EVERY).await;
        }
        Ok(true)
    }

    /// If there is no room otherwise, drops revisions from `state` and commits that.
    pub async fn put_revision(
        &self,
        revision: &Revision,
        state: &mut State,
    ) -> Result<Blob, Error> {
        let (store, mut parcel) = (self.store(), self.pack(REVISIONS, revision)?);
        let Err(error) = self.send_within(&mut parcel, USUAL_RECOUNT).await else {
            return Ok(parcel.blob);
        };
        let needed = overdraft(&error).map(|over| over + parcel.unsent.len());
        let dropped = needed.and_then(|needed| expendable(&state.history, needed));
        let dropped = dropped.ok_or(error)?;
        state.history.retain(|it| !dropped.contains(&it.content));
        self.commit(state).await?;
        let names = dropped
            .iter()
            .flat_map(|it| REVISIONS.names(&store.app, it));
        let names: Vec<_> = names.collect();
        REVISIONS.delete(&store.cluster, &store.app, &names).await?;
        // The commit has not made these the head's.
        self.loose().parts.push((REVISIONS, parcel.blob.clone()));
        self.send_within(&mut parcel, SLOW_RECOUNT).await?;
        Ok(parcel.blob)
    }

    /// `is_new` says that the app had none.
    pub async fn put_vault(&self, vault: &Vault, is_new: bool) -> Result<(), Error> {
        let stored = self.store().put_vault(vault).await?;
        self.loose().new_vault = is_new.then_some(stored);
        Ok(())
    }

    fn pack(&self, record_kind: RecordKind, value: &impl Serialize) -> Result<Parcel, Error> {
        let parcel = record_kind.pack(&self.store().app, value)?;
        self.loose()
            .parts
            .push((parcel.record_kind, parcel.blob.clone()));
        Ok(parcel)
    }

    async fn send_within(&self, parcel: &mut Parcel, patience: Duration) -> Result<(), Error> {
        let started = Instant::now();
        loop {
            match parcel.send(&self.store().cluster).await {
                Err(error) if overdraft(&error).is_some() && started.elapsed() < patience => {
                    tokio::time::sleep(ASK_EVERY).await;
                }
                result => return result,
            }
        }
    }
}

impl Store {
    /// None if no quota that may be read limits them.
    async fn room_for_config_maps(&self) -> Result<Option<usize>, Error> {
        let quotas = Resource::core("ResourceQuota", "resourcequotas");
        let quotas = match (self.cluster.list(&Scope::new(quotas, &self.app.namespace))).await {
            Err(error) if error.has_code(403) => return Ok(None),
            listing => listing?.objects,
        };
        let room = |quota: &Object, key| {
            let figure = |which| quota.text(&["status", which, key]).parse::<usize>().ok();
            Some(figure("hard")?.saturating_sub(figure("used")?))
        };
        let rooms = (quotas.iter())
            .flat_map(|quota| ["configmaps", "count/configmaps"].map(|key| room(quota, key)));
        Ok(rooms.flatten().min())
    }

    pub(super) async fn put_inventory(
        &self,
        parcel: &mut Parcel,
        state: &mut State,
    ) -> Result<(), Error> {
        // It stays in the head, since the room that it left may be meant for the app's own objects.
        let was_inline = (state.inventory.as_ref()).is_some_and(|it| !it.inline.is_empty());
        state.inventory = Some(match was_inline.then(|| parcel.inline()).flatten() {
            Some(inline) => inline,
            None => match parcel.send(&self.cluster).await {
                Err(error) if overdraft(&error).is_some() => parcel.inline().ok_or(error)?,
                result => result.map(|()| parcel.blob.clone())?,
            },
        });
        Ok(())
    }

    pub(super) async fn put_vault(&self, vault: &Vault) -> Result<Preconditions, Error> {
        let (scope, secret) = (REVISIONS.scope(&self.app), vault.to_object(&self.app));
        let mut contention = Contention::default();
        loop {
            match self.cluster.apply(&scope, &secret, Mode::Write).await {
                Ok(stored) => return Ok(Preconditions::unchanged(&stored)),
                Err(error) => contention.outwait(error).await?,
            }
        }
    }

    /// For a run that has lost its lock, and so can never commit. No other run knows these names,
    /// and the one that has the app now may have swept before they arrived.
    pub(super) async fn discard(&self, loose: Loose) -> Result<(), Error> {
        if loose.parts.is_empty() && loose.new_vault.is_none() {
            return Ok(());
        }
        let head = self.head().await?;
        let revisions = head.state.history.iter().map(|it| &it.content);
        let committed: Vec<_> = revisions.chain(&head.state.inventory).collect();
        for (record_kind, blob) in loose.parts.iter().filter(|it| !committed.contains(&&it.1)) {
            let names = record_kind.names(&self.app, blob);
            record_kind.delete(&self.cluster, &self.app, &names).await?;
        }
        if let Some(same) = loose.new_vault.filter(|_| !head.exists()) {
            let (scope, name) = (REVISIONS.scope(&self.app), self.app.record_name());
            self.cluster
                .delete(&scope, &name, &same, Mode::Write)
                .await?;
        }
        Ok(())
    }
}

impl Refusal {
    /// If a quota refused the write: by how many objects it is exceeded already.
    pub fn overdraft(&self) -> Option<usize> {
        let (_, account) = self.message.split_once("exceeded quota")?;
        let figure = |word: &str| {
            let (_, rest) = account.split_once(word)?.1.split_once('=')?;
            rest.split(',').next()?.trim().parse::<usize>().ok()
        };
        let figures = figure("used: ").zip(figure("limited: "));
        Some(figures.map_or(0, |(used, limit)| used.saturating_sub(limit)))
    }
}

fn overdraft(error: &Error) -> Option<usize> {
    error.refusal()?.overdraft()
}

/// The oldest contents that free `needed` objects, if that can be done without the last good one.
fn expendable(history: &[RevisionInfo], needed: usize) -> Option<Vec<Blob>> {
    let last_good = history.iter().rfind(|it| it.outcome.is_good());
    let (mut chosen, mut freed) = (Vec::new(), 0);
    for (place, RevisionInfo { content, .. }) in history.iter().enumerate() {
        // A rollback shares its content, which is as young as the last revision to have it.
        let is_used_later = history[place + 1..].iter().any(|it| it.content == *content);
        if freed < needed && !is_used_later && last_good.is_none_or(|it| it.content != *content) {
            freed += content.parts;
            chosen.push(content.clone());
        }
    }
    (freed >= needed).then_some(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::Outcome;

    #[test]
    fn reads_how_far_a_quota_is_exceeded() {
        let cases = [
            (
                "exceeded quota: q, requested: secrets=1, used: secrets=4, limited: secrets=4",
                Some(0),
            ),
            (
                "exceeded quota: q, requested: count/secrets=1,secrets=1, used: count/secrets=9,secrets=9, limited: count/secrets=4,secrets=4",
                Some(5),
            ),
            (
                "exceeded quota: q, requested: secrets=1, used: secrets=1k, limited: secrets=1k",
                Some(0),
            ),
            ("User \"a\" cannot create resource", None),
        ];
        for (message, want) in cases {
            let refusal = Refusal {
                message: message.into(),
                ..Refusal::default()
            };
            let action = String::new();
            assert_eq!(
                overdraft(&Error::Refused { action, refusal }),
                want,
                "{message}"
            );
        }
    }

    #[test]
    fn makes_room_with_the_oldest_revisions_but_never_the_last_good_one() {
        // A letter is a content, and a capital one a good revision.
        let cases = [
            ("the oldest goes", "ABC", 1, Some("a")),
            ("failures go before the last good one", "Abc", 2, Some("bc")),
            ("a rollback keeps its content young", "ABAC", 1, Some("b")),
            ("nothing goes in vain", "ABC", 3, None),
            ("only the last good one is left", "A", 1, None),
        ];
        for (name, letters, needed, want) in cases {
            let revision = |letter: char| RevisionInfo {
                outcome: if letter.is_uppercase() {
                    Outcome::Succeeded
                } else {
                    Outcome::Failed
                },
                content: Blob {
                    id: letter.to_lowercase().collect(),
                    parts: 1,
                    ..Blob::default()
                },
                ..RevisionInfo::default()
            };
            let history: Vec<_> = letters.chars().map(revision).collect();
            let chosen = expendable(&history, needed);
            let ids = chosen.map(|blobs| String::from_iter(blobs.into_iter().map(|it| it.id)));
            assert_eq!(ids.as_deref(), want, "{name}");
        }
    }
}

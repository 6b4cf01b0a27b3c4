//! The records that a plan starts from.

use std::sync::Arc;

use belay_cluster::records::{
    Head, Inventory, Predecessor, Revision, RevisionInfo, State, Store, Vault,
};
use belay_manifest::{Object, Redactor};

use crate::Error;

/// The public fields may be amended before planning, as when another tool's app
/// is taken over. The run then stores the amendments.
#[derive(Clone)]
pub struct Baseline {
    pub head: Head,
    pub inventory: Inventory,
    /// New if the app has none.
    pub vault: Vault,
    /// Why the stored vault could not be read, if so. Someone who may not read Secrets can still look.
    pub vault_refusal: Option<belay_cluster::Error>,
    /// Knows any secret values beyond those of the app's own objects and vault.
    pub redactor: Redactor,
    /// What the predecessor last deployed well. It enters the history before the plan's own revision.
    pub imported: Option<(RevisionInfo, Revision)>,
    /// The manifests and hooks that the predecessor has applied, as far as it has kept them.
    pub earlier_manifests: Arc<[Object]>,
    /// The reconcilers that no longer apply the app's objects, as the policy names them.
    pub stopped: Vec<String>,
    /// The plan's revision is one of the history's own.
    pub is_restored: bool,
    /// What a preview had no right to read and has done without, each as a phrase.
    pub unseen: Vec<String>,
    /// Why objects change, where their input does not show it.
    pub reasons: Vec<(belay_manifest::ObjectId, String)>,
    pub(crate) stored: Stored,
}

#[derive(Clone)]
pub(crate) struct Stored {
    pub state: State,
    pub inventory: Inventory,
    pub vault: Option<Vault>,
    /// The app was deleted earlier, and has left its generated values.
    pub has_keepsake: bool,
}

impl Baseline {
    pub async fn read(store: &Store, mut head: Head) -> Result<Self, Error> {
        store.check_not_lost(&head).await?;
        let (inventory, vault) = futures::join!(store.inventory(&mut head), store.vault());
        let (vault, vault_refusal) = match vault {
            Err(error) if error.has_code(403) => (None, Some(error)),
            other => (other?, None),
        };
        let keepsake = match (&vault, &vault_refusal) {
            (None, None) => match store.keepsake().await {
                // A role may name the Secrets that it covers.
                Err(error) if error.has_code(403) => None,
                other => other?,
            },
            _ => None,
        };
        let mut baseline = Self::of(head, inventory?, vault)?;
        (baseline.vault_refusal, baseline.stored.has_keepsake) =
            (vault_refusal, keepsake.is_some());
        if let Some(keepsake) = keepsake {
            baseline.vault = keepsake;
        }
        Ok(baseline)
    }

    /// For an app that has no records.
    pub fn empty() -> Result<Self, Error> {
        Self::of(Head::default(), Inventory::default(), None)
    }

    fn of(head: Head, inventory: Inventory, vault: Option<Vault>) -> Result<Self, Error> {
        let stored = Stored {
            state: head.state.clone(),
            inventory: inventory.clone(),
            vault: vault.clone(),
            has_keepsake: false,
        };
        Ok(Self {
            head,
            inventory,
            vault: vault.map_or_else(Vault::generate, Ok)?,
            vault_refusal: None,
            redactor: Redactor::default(),
            imported: None,
            earlier_manifests: Arc::default(),
            is_restored: false,
            stopped: Vec::new(),
            unseen: Vec::new(),
            reasons: Vec::new(),
            stored,
        })
    }

    /// Whether the app exists, in Belay's records or a predecessor's.
    pub fn has_app(&self) -> bool {
        self.head.exists() || self.head.state.predecessor.is_some()
    }

    /// Whether Belay has recorded anything of the app, or found a predecessor's.
    pub fn has_state(&self) -> bool {
        self.stored.state != State::default() || self.head.state.predecessor.is_some()
    }

    /// Whether the app was taken over, or a deploy of it has gone through.
    pub fn is_installed(&self) -> bool {
        let state = &self.head.state;
        state.predecessor.is_some() || state.repaired || state.last_good().is_some()
    }

    /// As it was read, without amendments.
    pub fn stored_state(&self) -> &State {
        &self.stored.state
    }

    pub fn newest(&self) -> Option<&RevisionInfo> {
        self.head.state.history.last()
    }

    pub fn predecessor(&self) -> Option<&Predecessor> {
        self.head.state.predecessor.as_ref()
    }

    pub(crate) fn vault_changed(&self) -> bool {
        self.stored.vault.as_ref() != Some(&self.vault)
    }
}

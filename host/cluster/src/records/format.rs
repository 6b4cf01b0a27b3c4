//! The stored shapes. Every later release must read them, so a new field needs a default.
//! An earlier release drops the fields that it does not know: raise [`FORMAT`] if that could cost data.

use std::collections::{BTreeMap, BTreeSet};

use belay_manifest::{Object, ObjectId};
use serde::{Deserialize, Serialize};

use super::{Release, RevisionInfo};
use crate::Error;

pub const FORMAT: u32 = 2;

pub fn check_format(name: &str, format: u32) -> Result<(), Error> {
    if (1..=FORMAT).contains(&format) {
        return Ok(());
    }
    let problem = format!(
        "it has format {format}, and this Belay reads up to format {FORMAT}; upgrade Belay"
    );
    Err(Error::Record {
        name: name.into(),
        problem,
    })
}

/// What the head says about an app.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub inventory: Option<Blob>,
    /// The number of entries in the inventory.
    pub objects: usize,
    /// Oldest first.
    pub history: Vec<RevisionInfo>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub predecessor: Option<Predecessor>,
    /// A run with hooks has begun, and none has gone through since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hooks_pending: bool,
    /// The user's labels for the app. The head carries them too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// What templaters know the app as, whatever its records are called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// A repair has found the app's objects, so it is installed even if no revision says so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repaired: bool,
    /// Fields that their kinds lack and the predecessor put up with, each as `KIND PATH`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub stray_fields: BTreeSet<String>,
}

impl State {
    /// Whether a deploy has gone through that was not merely a return to the predecessor's.
    pub fn has_own_success(&self) -> bool {
        (self.history.iter()).any(|it| it.outcome.is_good() && !it.imported)
    }

    /// The revision whose values a deploy without any takes, as `helm upgrade` chooses it.
    pub fn holder_of_values(&self) -> Option<&RevisionInfo> {
        let last = self.last_good().or(self.history.last());
        last.filter(|it| !it.values.is_empty())
    }

    pub fn last_good(&self) -> Option<&RevisionInfo> {
        self.history.iter().rfind(|it| it.outcome.is_good())
    }
}

/// The tool that deployed the app before Belay did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Predecessor {
    /// The label that it knew the app's objects by.
    pub label_key: String,
    pub label_value: String,
    /// The name of its own record.
    pub record: Option<String>,
    /// Where its records are, if its marks do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// What its objects carry too, where the label alone does not tell them from other apps'.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Likewise.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Its objects, if each has a mark of its own. The label then only names the tool and the app.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub uids: BTreeSet<String>,
}

impl Predecessor {
    /// Selects all of its objects, before and after Belay has written them. A label that
    /// is not the app's own may go with that write.
    pub fn selector(&self) -> String {
        if self.annotations.is_empty() && self.labels.is_empty() && self.uids.is_empty() {
            format!("{}={}", self.label_key, self.label_value)
        } else {
            String::new()
        }
    }

    pub fn has_marked(&self, live: &Object) -> bool {
        if !self.uids.is_empty() {
            return self.uids.contains(live.uid());
        }
        let mut annotations = self.annotations.iter();
        live.label(&self.label_key) == Some(&self.label_value)
            && annotations.all(|(key, value)| live.annotation(key) == Some(value))
            && (self.labels.iter()).all(|(key, value)| live.label(key) == Some(value))
    }
}

/// Compressed JSON, split over `parts` objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    pub id: String,
    pub parts: usize,
    pub format: u32,
    /// In base64, in place of parts that a quota had no room for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub inline: String,
}

/// Every object that the app may have made and has not been seen to lose.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub id: ObjectId,
    pub version: String,
    /// This and the fields below are empty while a write is only intended.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    /// A digest of the manifest.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub input: String,
    /// A digest of the values of our managed fields, as the server returned them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub applied: String,
    /// A Job that completed and removes itself, so its absence is no reason to run it again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub finished: bool,
    /// Its deletion was accepted, and it has not been seen to go.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaving: bool,
    /// It was made as a hook, and need not exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hook: bool,
    /// It carries only the predecessor's label so far.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
    /// It has left the input, and was spared.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Provenance>,
    /// The policy's own note.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tag: String,
}

/// How an object came to be the app's. Deleting an app destroys only the data that it has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provenance {
    Made,
    Adopted,
}

impl Entry {
    pub fn intended(id: ObjectId, version: &str) -> Self {
        let none = String::new;
        Self {
            id,
            version: version.into(),
            uid: none(),
            resource_version: none(),
            input: none(),
            applied: none(),
            finished: false,
            leaving: false,
            hook: false,
            inherited: false,
            kept: false,
            provenance: None,
            tag: none(),
        }
    }
}

//! The stored shapes of an app's history. The rules of [`super::format`] hold here too.

use belay_manifest::{Document, ObjectId, Redactor};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Blob;

/// The head holds one for each revision.
const MAX_SOURCE_BYTES: usize = 300;

/// What the head says about a revision. It holds no Secret value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RevisionInfo {
    pub number: u64,
    pub who: String,
    pub when: Timestamp,
    pub outcome: Outcome,
    pub summary: String,
    /// A keyed digest of the manifests.
    pub digest: String,
    /// As in [`Revision`], to spare reading it.
    pub has_rules: bool,
    pub content: Blob,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lineage: Lineage,
    /// A keyed digest of the values that were given; empty if none were.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: String,
    /// Why it failed or was stopped, on one line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<String>,
    /// The revision that it is a rollback to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restores: Option<u64>,
    /// Its manifests are those that the predecessor deployed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub imported: bool,
    /// The resource for which an operator deployed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource: Option<AppResource>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    #[default]
    Running,
    Succeeded,
    /// Written in full, but not waited for.
    Applied,
    Failed,
    Interrupted,
}

impl Outcome {
    /// Whether it is worth rolling back to.
    pub fn is_good(self) -> bool {
        matches!(self, Self::Succeeded | Self::Applied)
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Where a revision's manifests came from, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    #[serde(skip_serializing_if = "is_default")]
    pub chart: Option<Chart>,
    /// Of an App's first git source, or of the checkout that holds the input.
    #[serde(skip_serializing_if = "is_default")]
    pub commit: Option<String>,
    /// What an App's fetch steps stood for, such as `main@sha1:...`.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<String>,
}

impl Lineage {
    /// Of an App whose fetch steps stood for `revisions`.
    pub fn of_sources<'a>(revisions: impl IntoIterator<Item = &'a str>) -> Self {
        let revisions = Vec::from_iter(revisions);
        let commit = revisions.iter().find_map(|it| it.rsplit_once("sha1:"));
        Self {
            chart: None,
            commit: commit.map(|it| it.1.into()),
            source: Some(belay_manifest::clipped(
                &revisions.join(", "),
                MAX_SOURCE_BYTES,
            )),
        }
    }
}

/// A chart, or whatever else a templater knows by a name and a version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Chart {
    pub name: String,
    pub version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub app_version: String,
}

/// As Helm lists it: `db-1.2.3`.
impl std::fmt::Display for Chart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.name, self.version)
    }
}

/// An App of any API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppResource {
    pub group: String,
    pub namespace: String,
    pub name: String,
    /// It is in another cluster than the records.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_remote: bool,
}

/// The name and namespace from which the names of an app's objects are made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Release {
    /// Empty if no templater has been told one.
    pub name: String,
    /// Of the objects that name none.
    pub namespace: String,
    /// A deploy that names this namespace means `namespace`, as after the records have moved here.
    #[serde(skip_serializing_if = "is_default")]
    pub stands_for: Option<String>,
}

/// All that is needed to deploy a past state again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// As rendered, so with the annotations that give order, waits and delete-time behaviour.
    pub documents: Vec<Document>,
    #[serde(default)]
    pub plugins: Vec<PluginUse>,
    /// The documents hold rules that waiting or deleting needs.
    #[serde(default)]
    pub has_rules: bool,
    /// The documents are not the whole app, so deploying them again must prune nothing.
    #[serde(default)]
    pub partial: bool,
    /// The objects whose documents a filter kept from being deployed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withheld: Vec<ObjectId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lineage: Lineage,
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Option<Release>,
    /// For each templater that was given any, or that says what it made of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<Values>,
    /// Not redacted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// Those of the values that came from a Secret or were decrypted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: Vec<String>,
    /// What an upgrade would not have rendered, if this is an install.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install_only: Vec<InstallOnly>,
    /// Helm's annotations alone make a hook, as they do not for kapp and did not in format 1.
    #[serde(
        rename = "runs_helm_hooks",
        default,
        skip_serializing_if = "is_default"
    )]
    pub runs_chart_hooks: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstallOnly {
    pub object: ObjectId,
    /// JSON pointers; none stands for the whole object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: Vec<String>,
}

impl Revision {
    /// Has `redactor` learn what is secret here and need not be in a Secret.
    pub fn teach(&self, redactor: &mut Redactor) {
        (self.secrets.iter()).for_each(|value| redactor.learn_value(value.as_bytes()));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PluginUse {
    pub name: String,
    pub digest: String,
}

/// What one templater was given.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Values {
    pub templater: String,
    pub layers: Vec<Layer>,
    /// What the templater says that the layers come to.
    #[serde(skip_serializing_if = "is_default")]
    pub merged: Option<Value>,
    /// The same over its own defaults.
    #[serde(skip_serializing_if = "is_default")]
    pub with_defaults: Option<Value>,
}

impl std::fmt::Debug for Values {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "(the values of {})", self.templater)
    }
}

/// A file or a flag of values, as it was given: merging would lose the type of a number.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layer {
    File {
        name: String,
        text: String,
    },
    Set(String),
    SetString(String),
    SetJson(String),
    SetFile {
        key: String,
        #[serde(with = "hex")]
        data: Vec<u8>,
    },
}

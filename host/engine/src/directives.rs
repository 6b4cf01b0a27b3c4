//! How an app asks for its objects to be treated. The engine knows these terms,
//! and no annotation's spelling or other tool's configuration.

use belay_manifest::{FieldSet, Object, ObjectId};
use serde_json::Value;

use crate::Op;

/// The app's own rules. Every answer depends on the arguments alone, so that a plan and its run agree.
pub trait Policy: Send + Sync {
    /// Of a manifest, or of a live object that has none.
    fn directives(&self, object: &Object) -> Result<Directives, String>;

    /// Changes whenever the same manifest may lead to another object.
    fn fingerprint(&self) -> &str;

    /// Adjusts what is about to be applied over `live`.
    fn rebase(&self, body: &mut Object, live: Option<&Object>) -> Result<(), String>;

    /// The fields of an earlier deployer that pass to us on adoption.
    fn leftovers(&self, live: &Object) -> FieldSet;

    /// The app of another tool that `live` belongs to, described for a message.
    fn foreign_owner(&self, live: &Object) -> Option<String>;

    /// Likewise the controller that keeps applying `live`, which no takeover gets around.
    fn reconciler(&self, live: &Object) -> Option<String>;

    /// The namespace and name of the release of Helm's that has marked `live`.
    fn release<'a>(&self, live: &'a Object) -> Option<(&'a str, &'a str)>;

    /// If `live` stands for another app, a merge patch that has its deletion keep that app's data.
    fn request_to_keep_data(&self, live: &Object) -> Option<Value>;

    /// What another tool's controller deletes once `live` is deleted, if anything.
    fn uninstall(&self, live: &Object) -> Option<Uninstall>;

    /// Whether leave to take other apps' objects extends to `live`.
    fn may_take(&self, live: &Object) -> bool;

    /// Removes from a manifest what only says which app renders it.
    fn unmark(&self, _wanted: &mut Object) {}

    /// Removes from `live` the fields that are anyone's to write, under the manifest `wanted`.
    fn disregard(&self, wanted: &Object, live: &mut Object);

    /// Removes what does not count as a change. With `same_input`, any difference is drift.
    fn exclude(&self, object: &mut Object, same_input: bool);

    /// Hides values in a diff, beyond those of Secrets.
    fn mask(&self, before: &mut Object, after: &mut Object);

    /// Whether this run acts on the object at all.
    fn covers(&self, wanted: Option<&Object>, live: Option<&Object>) -> bool;

    /// Whether this run makes a change that has been planned.
    fn admits(&self, op: Op, wanted: Option<&Object>, live: Option<&Object>) -> bool;
}

pub struct Uninstall {
    pub installed: Installed,
    /// Whether the controller leaves one of those in the cluster.
    pub spares: fn(&Object) -> bool,
}

/// The objects that another tool has deployed for one of its resources.
pub enum Installed {
    Listed(Vec<ObjectId>),
    /// Whatever this selector finds, in any namespace.
    Labelled(String),
    /// Why they cannot be found.
    Unknown(&'static str),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Directives {
    /// Someone else makes it: it is waited for, and never written or recorded.
    pub external: bool,
    pub skip_wait: bool,
    pub skip_children: bool,
    /// Never trust the record that it is unchanged.
    pub recheck: bool,
    pub update: UpdateStrategy,
    /// Leave the object in the cluster when it leaves the app.
    pub orphan: bool,
    /// Its data may be destroyed, by a prune or a replacement.
    pub allows_data_loss: bool,
    /// Take no part in the default order.
    pub unordered: bool,
    pub phase: Option<Phase>,
    pub hook: Option<Hook>,
    pub groups: Vec<String>,
    pub rules: Vec<OrderRule>,
    /// Kept in the inventory for the policy of a later run.
    pub tag: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UpdateStrategy {
    #[default]
    Apply,
    ReplaceIfImmutable,
    AlwaysReplace,
    /// Create it, and then leave it as it is.
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Before,
    Main,
    After,
}

/// Makes an object something that is run around other changes, rather than kept up.
#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub moments: Vec<(Phase, Occasion)>,
    /// The lowest runs first.
    pub weight: i64,
    pub cleanup: Vec<Cleanup>,
    /// Its author expects equal weights to run by name, and may not expect it to wait for the app.
    pub is_from_chart: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Install,
    Upgrade,
    Rollback,
    Delete,
}

/// When a hook is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cleanup {
    BeforeRun,
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Upsert,
    Delete,
}

/// "When this object is `on`, do so before or after the `target`s in `group`."
#[derive(Clone, Debug, PartialEq)]
pub struct OrderRule {
    pub on: Verb,
    pub before: bool,
    pub target: Verb,
    pub group: String,
    /// Set if the rule gives way in a cycle; the lowest does so first.
    pub optional_rank: Option<usize>,
}

//! kapp's dialect: its `Config` document, and the marks that it leaves on objects.

pub mod applied;
pub(crate) mod config;
pub(crate) mod labels;
pub(crate) mod preflight;
pub(crate) mod starlark;
pub(crate) mod wait_rules;

use belay_manifest::Object;

pub use labels::APP as APP_LABEL;

/// On its record of an app.
pub const IS_APP: &str = "kapp.k14s.io/is-app";

pub fn is_record(object: &Object) -> bool {
    object.group_kind() == ("", "ConfigMap") && object.label(IS_APP).is_some()
}

/// As opposed to made by a controller, from a template that has kapp's label.
pub fn was_applied_by_kapp(live: &Object) -> bool {
    live.annotation("kapp.k14s.io/identity")
        .and_then(|identity| identity.split(';').nth(1))
        == Some(&labels::key(&live.id()))
}

//! Translates what users write into their objects, in Belay's spelling or another tool's, into
//! the engine's few terms.
//!
//! [`place`] gives documents their namespaces, and its result is what a revision
//! stores. [`translate`] turns those into the objects to deploy, a policy and wait rules.

pub mod annotations;
mod change_filter;
mod deploy_logs;
pub mod helm;
mod hooks;
pub mod kapp;
mod minimum_replicas;
mod needs;
mod other_tools;
mod placement;
mod policy;
mod translate;
mod uninstalls;
mod versioned;

use belay_manifest::{FieldSet, Object};

pub use annotations::read as read_annotations;
pub use change_filter::ChangeFilter;
pub use deploy_logs::deploy_logs;
pub use hooks::{delete_hooks, hook_of, is_hook, is_replaceable, is_written};
pub use kapp::config::built_in_config;
pub use kapp::preflight::{Check, preflight};
pub use kapp::starlark::{STARLARK_PLUGIN, Starlark};
pub use needs::{Need, names_plugins, needs_of, states_needs};
pub use other_tools::{ARGO_TRACKING, FLUX_OWNERS, argo_title, argo_tracker, flux_title, is_kept};
pub use placement::{Limits, Placement, place};
pub use policy::DiffMasks;
pub use translate::{
    Options, Settings, Translation, has_rules, is_for_belay, translate, wait_rules_in,
};
pub use uninstalls::flux_inventory;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] belay_manifest::InputError),
    #[error(transparent)]
    Cluster(#[from] belay_cluster::Error),
    #[error("the preflight check {check} failed:\n{}", findings.join("\n"))]
    Preflight { check: Check, findings: Vec<String> },
}

/// All that the field managers own which have written the field `mark`.
fn written_with(live: &Object, mark: &[&str]) -> FieldSet {
    let entries = live.items(&["metadata", "managedFields"]).iter();
    let marking = entries.filter(|entry| FieldSet::of_entry(entry).contains(mark));
    let managers = Vec::from_iter(marking.filter_map(|entry| entry["manager"].as_str()));
    FieldSet::owned_by(live, |manager| managers.contains(&manager))
}

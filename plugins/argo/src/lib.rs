//! Reads Argo CD's Applications and ApplicationSets as a stack, as Argo CD 3.5 understands them.
//!
//! The reader (`read`, `set`) gives each Application steps for the `helm` and `kustomize` plugins.
//! What only Argo CD knows is a [`render::Task`], for this plugin's own templater.

mod application;
mod data;
mod files;
mod jq;
mod project;
mod read;
mod render;
mod selector;
mod set;

pub use read::read;
pub use render::render;

/// The message is for the user, and is given its place by the caller.
type Result<T, E = String> = std::result::Result<T, E>;

const GROUP: &str = "argoproj.io";

// Its API group would select it for any repository with a Rollout or a Workflow.
belay_sdk::export_reader!(
    read,
    signatures: [
        "kind: Application\n",
        "kind: Application\r",
        "kind: Application ",
        "kind: Application,",
        "kind: ApplicationSet",
        "kind: \"Application",
        "kind: 'Application",
        "\"kind\": \"Application",
        "\"kind\":\"Application",
    ],
    kinds: [
        (GROUP, "Application"),
        (GROUP, "ApplicationSet"),
        (GROUP, "AppProject"),
        ("", "ConfigMap"),
        ("", "Namespace"),
        ("", "Secret"),
    ],
);
belay_sdk::export_templater!(render, takes_values: false);

//! Fetches, renders, and takes the result through the engine, for any front end.

mod ahead;
pub mod apps;
mod departures;
mod deploy;
mod history;
mod imprint;
pub mod input;
mod options;
mod planning;
mod plugin_log;
mod plugins;
mod pull;
mod records;
mod release;
mod render;
mod rule;
mod saved;
mod starlark;
mod takeover;
mod tenancy;
mod thread;

pub use ahead::{Ahead, Findings, Lookup};
pub use deploy::{Deployed, Deployer, Review};
pub use history::{
    RevisionChange, compare_documents, compare_revisions, rollback_target, undo_target,
};
pub use imprint::Imprint;
pub use options::{Logs, Options};
pub use planning::{Planning, Survey, Wanted};
pub use plugins::Plugins;
pub use render::{
    Decryptor, Grant, Lacking, Lookups, ReaderSetting, RenderCache, Renderer, Rendering, Renewal,
    Secrets, StackReader, StackSources, Target,
};
pub use rule::consult;
pub use saved::{SavedPlan, plan_checksum, read_plan, write_plan};
pub use thread::on_own_thread;

/// The run was stopped before it had written anything.
#[derive(Debug, thiserror::Error)]
#[error("interrupted; nothing was written")]
pub struct Interrupted;

/// An error whose message has been made safe to show, with its advice kept.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Advised {
    pub message: String,
    pub hint: Option<&'static str>,
}

/// What the user could do about `error`, if anything is known.
pub fn hint(error: &anyhow::Error) -> Option<&'static str> {
    error.chain().find_map(|cause| {
        None.or_else(|| cause.downcast_ref::<belay_engine::Error>()?.hint())
            .or_else(|| cause.downcast_ref::<belay_cluster::Error>()?.hint())
            .or_else(|| cause.downcast_ref::<belay_fetch::Error>()?.hint())
            .or_else(|| cause.downcast_ref::<belay_fetch::oci::Error>()?.hint())
            .or_else(|| cause.downcast_ref::<belay_sandbox::PluginError>()?.hint())
            .or_else(|| match cause.downcast_ref()? {
                belay_directives::Error::Cluster(error) => error.hint(),
                _ => None,
            })
            .or_else(|| match cause.downcast_ref()? {
                belay_takeover::Error::Cluster(error) => error.hint(),
                _ => None,
            })
            .or_else(|| cause.downcast_ref::<Advised>()?.hint)
            .or_else(|| hint(&cause.downcast_ref::<Lacking>()?.error))
    })
}

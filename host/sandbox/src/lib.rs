//! Finds, compiles, caches and runs plugins. The only user of wasmtime.
//!
//! A [`Catalog`] lists the plugins, [`Sandbox::describe`] says what one is for
//! without loading it, and [`Sandbox::load`] gives a [`Plugin`] to call.
//!
//! Everything here blocks. Call it off the async threads, on a thread with
//! Rust's default 2 MiB of stack or more: a plugin may use half of that.

mod address_space;
mod bundled;
mod cache;
mod catalog;
mod cpu_time;
mod description;
mod error;
mod guest;
mod host;
mod limits;
mod log;
mod plugin;
mod pool;
mod precompiled;
mod read;
mod receipt;
mod rule;
mod runtime;
mod sandbox;
mod template;
mod v1;
mod wasi;

pub use address_space::leave_room_for_plugins;
pub use cache::{Cache, Key, default_cache_dir};
pub use catalog::{Catalog, Contents, Entry, Origin, user_plugin_dir};
pub use description::{
    Description, KindPattern, ReaderDescription, RuleDescription, TemplaterDescription,
};
pub use error::{Failure, Location, PluginError, Problem};
pub use host::{
    Budget, DirEntry, EntryKind, Fetched, HostError, HostErrorKind, Query, Remote, TemplaterHost,
};
pub use limits::{Limit, Limits};
pub use log::{Level, LogLine};
pub use plugin::{Plugin, observe_calls};
pub use precompiled::precompile_bundled;
pub use read::{ReadRequest, RenderedApp, RenderedObject};
pub use receipt::Receipt;
pub use rule::{CheckRequest, Operation, Relation, State, Verdict, Want};
pub use sandbox::Sandbox;
pub use template::{
    Action, FileChange, Input, Output, RenderRequest, Rendered, TextFile, ValueLayer,
};

/// The versions of the plugin contract that this host loads.
pub const CONTRACT_VERSIONS: &[&str] = &[v1::VERSION];

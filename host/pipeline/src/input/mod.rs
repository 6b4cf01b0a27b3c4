//! An app's sources and steps, from its [`belay_spec::AppSpec`] to something to deploy.
//!
//! ```text
//! AppSpec ── Sources::resolve ──▶ Resolved ── download ──▶ Fetched ── renderer ──▶ Wanted::Rendered
//! ```
//!
//! Resolving asks each server only what its revision is, so a sync whose
//! [`Resolved::fingerprint`] is the last one's can stop there.

mod check;
mod confinement;
mod disk_cache;
mod download;
mod images;
mod location;
mod logins;
mod references;
mod repositories;
mod resolve;
mod signers;
mod sources;
mod stack_source;
mod steps;
mod values;

pub use belay_fetch::{AddressPolicy, Files, Network, Proxies};
pub use check::check;
pub use confinement::Confinement;
pub(crate) use disk_cache::DiskCache;
pub use download::Fetched;
pub use references::{Content, NoReferences, Reference, ReferenceKind, References};
pub use resolve::Resolved;
pub use signers::signers;
pub use sources::{Settings, Sources, User};
pub(crate) use steps::key_files;

pub use crate::tenancy::AllowedPlugin;

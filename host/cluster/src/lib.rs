//! Everything that talks to the API server: requests and their retries,
//! discovery, watches, and an app's lock and records.

mod api;
mod client;
mod connector;
mod delegation;
mod discovery;
mod error;
mod feed;
mod follower;
mod kubeconfig;
mod login;
mod pace;
mod pool;
pub mod records;
mod retry;
mod scope;
mod tls;
mod transport;
mod untrusted;
mod version;

pub use api::{Listing, LogRequest, Mode, Preconditions, Since};
pub use client::Cluster;
pub use delegation::{Anonymous, Bearer};
pub use discovery::{Discovery, Resource};
pub use error::{Error, Obstacle, Refusal};
pub use feed::{Change, Feed};
pub use follower::{Detail, Follower, News};
pub use kubeconfig::{Access, Destination};
pub use scope::Scope;
pub use version::minor_version;

/// The one field manager of every write.
pub const MANAGER: &str = "belay";

//! Turns what a user names with `-f`, or a templater asks for, into files, and serves them.

mod archive;
mod artifact;
mod charts;
mod credentials;
mod error;
mod fetcher;
mod files;
mod git;
mod memory_cache;
mod network;
pub mod oci;
mod pinned;
mod policy;
mod quoted_urls;
mod route;
mod selection;
mod source;
mod tree;
mod versions;
mod web;
mod wildcard;

pub use charts::{below_repository, chart_link};
pub use credentials::{Credentials, Login, Offer, SshCredentials};
pub use error::{Error, ErrorKind, Failure};
pub use fetcher::{Cache, Fetcher, Freshness, Remote, RemoteKind};
pub use files::{Files, clean_path};
pub use git::{GitHubApp, GitOptions, Listings, User};
pub use memory_cache::MemoryCache;
pub use network::{Network, Proxies};
pub use pinned::{IMAGE_LOCK, Location, LocationKind, Pin, Tags, image_reference};
pub use policy::AddressPolicy;
pub use quoted_urls::without_url_tokens;
pub use selection::{Prereleases, Selection, Semver};
pub use source::Source;
pub use tree::{Kind, Tree, TreeError};
pub use web::shown as shown_url;

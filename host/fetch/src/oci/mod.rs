//! A client for OCI registries.
//!
//! Nothing is returned unless it matches its digest and fits its limit, so a caller that starts
//! from a digest need not trust the registry. Credentials go only to the registry that they are
//! for and to the token service that it names.

mod auth;
mod component;
mod cosign;
mod credentials;
mod error;
mod keyless;
mod keyring;
mod manifest;
mod reference;
mod repository;
mod transport;

use std::sync::Arc;

pub use component::{Component, Interfaces};
pub use cosign::{PublicKey, Signer};
pub use credentials::{Anonymous, Credentials, DockerConfig, DockerFiles, Login};
pub use error::{Error, Problem};
pub use keyless::{Keyless, TrustedRoot};
pub use keyring::Keyring;
pub use manifest::{Blob, Descriptor, Manifest};
pub use reference::{Digest, Reference};
pub use repository::Repository;

use crate::Network;

/// How registries are reached.
#[derive(Clone)]
pub struct Client {
    pub credentials: Arc<dyn Credentials>,
    /// Whether to speak plain HTTP. Without this, only a registry on loopback may do without TLS.
    pub plain_http: bool,
    /// PEM certificates to trust besides the system's.
    pub authorities: Option<Vec<u8>>,
    pub network: Network,
}

impl Client {
    pub fn new(credentials: impl Credentials + 'static) -> Self {
        Self {
            credentials: Arc::new(credentials),
            plain_http: false,
            authorities: None,
            network: Network::default(),
        }
    }

    /// The repository of `reference`, whatever its tag or digest.
    pub async fn open(&self, reference: &Reference) -> Result<Repository, Error> {
        Repository::open(self, reference).await
    }
}

//! Requires a signature of what a source stands for.

use super::{Location, LocationKind, Pin};
use crate::ErrorKind::Policy;
use crate::artifact::split_version;
use crate::oci::{Digest, Signer};
use crate::{Error, Failure, Fetcher, image_reference};

impl Fetcher {
    /// Succeeds if one of `signers` signed the manifest that `pin` leads to. Once that is known
    /// of a manifest, the registry is not asked again.
    pub async fn verify(
        &self,
        location: &Location,
        pin: &Pin,
        signers: &[Signer],
    ) -> Result<(), Error> {
        let verify = async {
            match location.kind {
                LocationKind::Image { .. } => {
                    let url = image_reference(&location.url)?.to_string();
                    self.verify_manifest(&url, &pin.digest.parse()?, signers)
                        .await
                }
                _ => self.verify_artifact(pin, signers).await.map(drop),
            }
        };
        verify.await.map_err(location.failure())
    }

    /// Returns the digest of the archive that the signed manifest names.
    pub(crate) async fn verify_artifact(
        &self,
        pin: &Pin,
        signers: &[Signer],
    ) -> Result<String, Failure> {
        match split_version(&pin.address) {
            (url, Some(manifest)) if url.starts_with("oci://") => {
                self.verify_manifest(url, &manifest.parse()?, signers)
                    .await?;
                Ok(pin.digest.clone())
            }
            _ => Err(Policy.because(
                "a signature is required, and only what is in an OCI registry can have one",
            )),
        }
    }

    async fn verify_manifest(
        &self,
        url: &str,
        manifest: &Digest,
        signers: &[Signer],
    ) -> Result<(), Failure> {
        let registry = self.registry_of(url)?;
        let verify = async {
            registry.open().await?.verify(manifest, signers).await?;
            Ok(b"signed".into())
        };
        let key = format!(
            "{manifest} by {:?}",
            Vec::from_iter(signers.iter().map(Signer::fingerprint))
        );
        (self
            .cached(registry.origin().await, Some(&key), verify)
            .await)
            .map(drop)
    }
}

//! One commit of a git repository.

use super::Pin;
use crate::git::Checkout;
use crate::{Failure, Fetcher, Files, Semver};

impl Fetcher {
    pub(super) async fn pin_commit(
        &self,
        url: &str,
        reference: &str,
        tags: Option<&Semver>,
    ) -> Result<Pin, Failure> {
        let revision = self.git()?.resolve(url, reference, tags, &mut None).await?;
        Ok(Pin {
            name: revision.name,
            digest: format!("sha1:{}", revision.commit),
            address: revision.id,
        })
    }

    pub(super) async fn commit_files(
        &self,
        url: &str,
        pin: &Pin,
        directory: &str,
        keeps_lfs_pointers: bool,
    ) -> Result<Files, Failure> {
        let checkout = Checkout {
            commit: pin.address.clone(),
            name: pin
                .name
                .trim_start_matches("refs/")
                .trim_start_matches("tags/")
                .into(),
            directory: directory.into(),
            keeps_lfs_pointers,
            options: self.git_options.clone(),
            is_lenient: false,
        };
        self.git()?.files(url, &checkout, None).await
    }
}

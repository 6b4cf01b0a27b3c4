//! One commit of a git repository.

use super::{Pin, selection};
use crate::git::{Checkout, is_whole_commit};
use crate::pins::Question;
use crate::{Failure, Fetcher, Files, Pinned, Semver, SourceKind};

impl Fetcher {
    pub(super) async fn pin_commit(
        &self,
        url: &str,
        reference: &str,
        tags: Option<&Semver>,
    ) -> Result<Pin, Failure> {
        let wanted = tags.map_or_else(|| reference.trim().into(), selection);
        let question = Question {
            kind: SourceKind::Git,
            url,
            name: "",
            wanted: &wanted,
            is_fixed: is_whole_commit(&wanted),
        };
        let ask = |locked: Option<Pinned>| async move {
            if let Some(locked) = locked {
                let address = locked.digest.trim_start_matches("sha1:").into();
                return Ok(Pin {
                    address,
                    ..Pin::of(locked)
                });
            }
            let revision = self.git()?.resolve(url, reference, tags, &mut None).await?;
            Ok(Pin {
                name: revision.name,
                digest: format!("sha1:{}", revision.commit),
                address: revision.id,
                is_locked: false,
            })
        };
        self.settle(question, ask).await
    }

    /// For a templater.
    pub(crate) async fn whole_commit(
        &self,
        url: &str,
        reference: Option<&str>,
    ) -> Result<Files, Failure> {
        let pin = self.pin_commit(url, reference.unwrap_or_default(), None);
        let checkout = Checkout {
            commit: pin.await?.address,
            is_lenient: true,
            ..Checkout::default()
        };
        self.git()?.files(url, &checkout, None).await
    }

    pub(super) async fn commit_files(
        &self,
        url: &str,
        pin: &Pin,
        directory: &str,
        keeps_lfs_pointers: bool,
    ) -> Result<Files, Failure> {
        let mut commit = pin.address.clone();
        // A ledger has only the commit, and the signature may be on a tag that still leads there.
        if pin.is_locked
            && self.git_options.signers.is_some()
            && let Ok(tag) = self.git()?.resolve(url, &pin.name, None, &mut None).await
            && tag.commit == commit
        {
            commit = tag.id;
        }
        let checkout = Checkout {
            commit,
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

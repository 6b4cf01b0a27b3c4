//! One commit of a git repository.

use super::{Pin, off_thread};
use crate::ErrorKind::NotFound;
use crate::git::{self, Checkout};
use crate::{Failure, Fetcher, Files, Semver};

impl Fetcher {
    pub(super) async fn pin_commit(
        &self,
        url: &str,
        reference: &str,
        tags: Option<&Semver>,
    ) -> Result<Pin, Failure> {
        let by_id = || Pin {
            name: String::new(),
            digest: format!("sha1:{}", reference.to_lowercase()),
            address: reference.to_lowercase(),
        };
        if tags.is_none() && reference.len() == 40 && git::is_commit(reference) {
            return Ok(by_id());
        }
        let refs = git::refs(url, self.credentials()?).await?;
        let (name, wanted) = match (tags, reference.strip_prefix("origin/")) {
            (Some(selection), _) => {
                let tag = selection
                    .choose(&refs.tags())
                    .map_err(|it| NotFound.because(it))?;
                (tag, format!("refs/tags/{tag}"))
            }
            _ if matches!(reference, "" | "origin/HEAD") => ("HEAD", "HEAD".into()),
            (None, Some(branch)) => (branch, format!("refs/heads/{branch}")),
            (None, None) => (reference, reference.into()),
        };
        match refs.find(&wanted) {
            Some((id, commit)) => Ok(Pin {
                name: name.into(),
                digest: format!("sha1:{commit}"),
                address: id.into(),
            }),
            None if git::is_commit(reference) => Ok(by_id()),
            None => Err(NotFound.because(format!("it has no branch or tag `{name}`"))),
        }
    }

    pub(super) async fn commit_files(
        &self,
        url: &str,
        pin: &Pin,
        directory: &str,
        keeps_lfs_pointers: bool,
    ) -> Result<Files, Failure> {
        let credentials = self.credentials()?;
        let origin = format!("{url} {}", git::fingerprint(url, credentials));
        let checkout = Checkout {
            commit: pin.address.clone(),
            directory: directory.into(),
            keeps_lfs_pointers,
        };
        let kept = self.kept(&origin, &pin.address);
        let is_new = kept.is_none();
        let pack = match kept {
            Some(pack) => pack,
            None => git::pack(url, &pin.address, credentials).await?.0,
        };
        let (files, pack) = off_thread(move || Ok((checkout.files(&pack)?, pack))).await?;
        // Only now, as a pack may lack a commit that is yet to be pushed.
        if is_new {
            self.keep(&origin, &pin.address, &pack);
        }
        Ok(files)
    }
}

//! A chart in a repository or a registry.

use std::sync::Arc;

use belay_manifest::MAX_INPUT_BYTES;

use super::{NOT_AS_LOCKED, Pin, off_thread};
use crate::ErrorKind::{Content, Login};
use crate::artifact::{self, explain};
use crate::charts::{self, INDEX};
use crate::oci::Digest;
use crate::pins::Question;
use crate::{Failure, Fetcher, Files, Pinned, SourceKind, archive, read_index, web};

const STALE_INDEX: &str = "if the chart was published again and you trust it, give its version as VERSION@sha256:... with the digest that came";
const OUTSIDE_REPOSITORY: &str = "a stored login covers only its repository's path; give one for the whole server with --username";

impl Fetcher {
    /// A digest after the `version`, as in `1.2.0@sha256:...`, counts in place of the index's.
    pub(crate) async fn pin_chart(
        &self,
        repository: &str,
        name: &str,
        version: &str,
    ) -> Result<Pin, Failure> {
        if repository.starts_with("oci://") {
            let url = format!("{}/{name}", repository.trim_end_matches('/'));
            return self.pin_artifact(&url, version).await;
        }
        let (range, digest) = split_digest(version)?;
        let question = Question {
            kind: SourceKind::Chart,
            url: repository,
            name,
            wanted: version,
            is_fixed: digest.is_some(),
        };
        let ask = |locked: Option<Pinned>| async move {
            let range = locked.as_ref().map(|it| &*it.version).or(range);
            let of_archive = locked.as_ref().map(|it| it.digest.parse()).transpose()?;
            let expected = digest.as_ref().or(of_archive.as_ref());
            let mut pin = self.listed(repository, name, range, expected).await?;
            if pin.address.starts_with("oci://") {
                let (url, tag) = artifact::split_version(&pin.address);
                let version = digest.as_ref().map(Digest::as_str).or(tag);
                let found = self.find_artifact(url, version.unwrap_or(&pin.name), None);
                let found = found.await?;
                pin = match self.pins {
                    // A ledger's version is looked up in the index again.
                    Some(_) => Pin {
                        name: pin.name,
                        ..found
                    },
                    None => found,
                };
                of_archive.map_or(Ok(()), |it| pin.require(it.as_str()))?;
            } else if pin.digest.is_empty() && self.pins.is_some() {
                let bytes = self.archive(repository, &pin).await?;
                pin.digest = Digest::of(&bytes).to_string();
                let origin = self.web(repository)?.0.origin(&web::parse(&pin.address)?);
                self.keep(&origin, &pin.digest, &bytes);
            }
            Ok(pin)
        };
        self.settle(question, ask).await
    }

    async fn listed(
        &self,
        repository: &str,
        name: &str,
        range: Option<&str>,
        digest: Option<&Digest>,
    ) -> Result<Pin, Failure> {
        let (web, repository) = self.web(repository)?;
        let url = web::below(&repository, INDEX);
        let index = async {
            self.credentials()?.network.require_online()?;
            let read = |bytes: Vec<u8>, _| off_thread(move || read_index(&bytes, &[]));
            let index = self.poll(&web, &url, "index", read).await;
            (index.map(Arc::new)).map_err(|it| it.reworded(|it| format!("{INDEX}: {it}")))
        };
        let index = self.shared().indexes.once(web.origin(&url), index).await?;
        let listed = charts::choose(&index, name, range.unwrap_or("*"))?;
        let (version, digest) = (&listed.version, digest.map_or(&*listed.digest, Digest::hex));
        let url = charts::follow(&repository, &listed.link, !digest.is_empty());
        let url = url
            .map_err(|it| it.reworded(|it| format!("the index has {it} for version {version}")))?;
        Ok(Pin {
            name: version.clone(),
            digest: match digest {
                "" => String::new(),
                hex => format!("sha256:{hex}"),
            },
            address: web::without_user(&url).into(),
            is_locked: false,
        })
    }

    pub(crate) async fn pin_artifact(&self, url: &str, version: &str) -> Result<Pin, Failure> {
        let question = Question {
            kind: SourceKind::Oci,
            url,
            name: "",
            wanted: version,
            is_fixed: split_digest(version)?.1.is_some(),
        };
        (self.settle(question, |locked| self.find_artifact(url, version, locked))).await
    }

    /// Pulls a manifest only once. Registries count that, and not a look at its digest.
    async fn find_artifact(
        &self,
        url: &str,
        version: &str,
        locked: Option<Pinned>,
    ) -> Result<Pin, Failure> {
        let ((range, digest), registry) = (split_digest(version)?, self.registry_of(url)?);
        let (name, digest) = match (locked, digest) {
            (Some(locked), _) => (locked.version, locked.digest.parse()?),
            (None, Some(digest)) => {
                (registry.check_version(range.unwrap_or_default(), &digest)).await?;
                (range.unwrap_or(digest.as_str()).into(), digest)
            }
            (None, None) => registry.locate(range).await?,
        };
        let layer = async { Ok(registry.content(&digest).await?.to_string().into()) };
        let key = format!("content {digest}");
        let layer = self
            .cached(registry.origin().await, Some(&key), layer)
            .await?;
        Ok(Pin {
            name,
            digest: String::from_utf8_lossy(&layer).into(),
            address: format!("{url}@{digest}"),
            is_locked: false,
        })
    }

    /// What [`Self::pin_chart`] or [`Self::pin_artifact`] found, still packed.
    pub(crate) async fn archive(&self, repository: &str, pin: &Pin) -> Result<Vec<u8>, Failure> {
        if pin.address.starts_with("oci://") {
            let registry = self.registry_of(artifact::split_version(&pin.address).0)?;
            let digest = pin.digest.parse().map_err(explain)?;
            return self.layer(&registry, digest, MAX_INPUT_BYTES).await;
        }
        // The repository's login, which goes to no other server.
        let ((web, home), url) = (self.web(repository)?, web::parse(&pin.address)?);
        let digest = Some(pin.digest.as_str()).filter(|it| !it.is_empty());
        let hint = if pin.is_locked {
            NOT_AS_LOCKED
        } else {
            STALE_INDEX
        };
        let bytes = self.download(&web, &url, digest, hint).await;
        let is_outside = !url.path().starts_with(web::below(&home, "").path());
        let bytes = bytes.map_err(|problem| {
            if problem.kind != Login {
                return problem;
            }
            let chart = web::shown(&pin.address);
            let problem = problem.reworded(|it| format!("{it} (the chart is at {chart})"));
            match is_outside && url.origin() == home.origin() {
                true => problem.advising(OUTSIDE_REPOSITORY),
                false => problem,
            }
        });
        bytes.map_err(|problem| problem.reworded(|it| format!("version {}: {it}", pin.name)))
    }

    pub(super) async fn chart_files(&self, repository: &str, pin: &Pin) -> Result<Files, Failure> {
        let bytes = self.archive(repository, pin).await?;
        let files = off_thread(move || archive::unpack(&bytes).map_err(|it| Content.because(it)));
        let files = files.await?.without_top_directory();
        match files.get(archive::CHART_FILE) {
            Some(_) => Ok(files),
            None => Err(format!("it has no {}", archive::CHART_FILE).into()),
        }
    }
}

/// `RANGE`, `RANGE@DIGEST`, `DIGEST` or nothing.
fn split_digest(version: &str) -> Result<(Option<&str>, Option<Digest>), Failure> {
    let (range, digest) = match version.split_once('@') {
        Some((range, digest)) => (range, Some(digest)),
        None if version.contains(':') => ("", Some(version)),
        None => (version, None),
    };
    let digest = digest.map(str::parse).transpose().map_err(explain)?;
    Ok((Some(range).filter(|it| !it.is_empty()), digest))
}

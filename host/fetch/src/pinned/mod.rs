//! Fetches in two steps, for whoever polls: first what a source stands for now, and only
//! on demand its files. Whatever is kept between polls is keyed by the credentials too.

mod chart;
mod git;
mod http;
mod image;
mod signed;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use belay_manifest::MAX_INPUT_BYTES;
use reqwest::Url;

pub use image::{IMAGE_LOCK, Tags, image_reference};

use crate::oci::Digest;
use crate::web::{self, Web};
use crate::{Error, Failure, Fetcher, Files, Pinned, Semver, SourceKind};

/// A source as an App names it. Not `Debug`: a URL may hold a password.
#[derive(Clone)]
pub struct Location {
    pub url: String,
    pub kind: LocationKind,
    /// The directory in it to take.
    pub directory: String,
}

#[derive(Clone)]
pub enum LocationKind {
    /// A file or an archive.
    Http {
        digest: Option<Digest>,
    },
    Git {
        reference: String,
        /// In place of `reference`.
        tags: Option<Semver>,
        keeps_lfs_pointers: bool,
    },
    Image {
        tags: Option<Semver>,
        is_bundle: bool,
    },
    Chart {
        name: String,
        version: String,
    },
}

/// What a [`Location`] stood for at one moment.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pin {
    /// A branch, a tag or a version, if it was found by one.
    name: String,
    /// `sha256:...`, or a commit's `sha1:...`. An index may give none.
    digest: String,
    /// What to ask the server for, if that is not the digest.
    pub(crate) address: String,
    /// A ledger has chosen it.
    #[serde(skip)]
    pub(crate) is_locked: bool,
}

/// For content that has another digest.
const NOT_AS_LOCKED: &str =
    "it has changed since it was locked; if you trust the change, run `belay stack lock`";

impl Pin {
    /// With the digest that the caller knows, in place of the one that an index gave.
    pub(crate) fn expecting(mut self, digest: Option<&str>) -> Result<Self, Failure> {
        if let Some(digest) = digest.map(str::to_lowercase) {
            if self.is_locked {
                self.require(&digest)?;
            }
            self.digest = digest;
        }
        Ok(self)
    }

    fn require(&self, digest: &str) -> Result<(), Failure> {
        if self.digest == digest {
            return Ok(());
        }
        let problem = format!(
            "version {} has the digest {}, not {digest}",
            self.name, self.digest
        );
        Err(Failure::from(problem).advising(NOT_AS_LOCKED))
    }

    fn of(Pinned { version, digest }: Pinned) -> Self {
        Self {
            name: version,
            digest,
            ..Self::default()
        }
    }

    pub(crate) fn pinned(&self, kind: SourceKind) -> Pinned {
        let manifest = self
            .address
            .rsplit_once('@')
            .filter(|_| kind == SourceKind::Oci);
        Pinned {
            version: self.name.clone(),
            digest: manifest.map_or(&*self.digest, |it| it.1).into(),
        }
    }

    /// With `new` as the query of its address, if that is `old`.
    pub(crate) fn with_in_address(&self, old: Option<&str>, new: Option<&str>) -> Self {
        let mut pin = self.clone();
        if let Some(((path, query), new)) = self.address.split_once('?').zip(new)
            && Some(query) == old
        {
            pin.address = format!("{path}?{new}");
        }
        pin
    }

    /// Such as `main@sha1:...`. It changes whenever the files do.
    pub fn revision(&self) -> String {
        (format!("{}@{}", self.name, self.digest).trim_matches('@')).into()
    }
}

impl Location {
    fn failure(&self) -> impl FnOnce(Failure) -> Error {
        let name = match &self.kind {
            LocationKind::Chart { name, .. } => {
                format!("{}/{name}", web::shown(&self.url).trim_end_matches('/'))
            }
            // What stands before an `@` and a `/` may be a password.
            LocationKind::Image { .. } => match self.url.rsplit_once('@') {
                Some((_, after)) if after.contains('/') => after.into(),
                _ => self.url.clone(),
            },
            _ => web::shown(&self.url),
        };
        |problem| Error::Download { name, problem }
    }
}

impl Fetcher {
    /// Makes no request for a source that is given by its digest or commit.
    pub async fn pin(&self, location: &Location) -> Result<Pin, Error> {
        let url = &location.url;
        let pin = match &location.kind {
            LocationKind::Http { digest } => self.pin_file(url, digest.as_ref()).await,
            LocationKind::Git {
                reference, tags, ..
            } => self.pin_commit(url, reference, tags.as_ref()).await,
            LocationKind::Image { tags, .. } => self.pin_image(url, tags.as_ref()).await,
            LocationKind::Chart { name, version } => self.pin_chart(url, name, version).await,
        };
        pin.map_err(location.failure())
    }

    pub async fn files(&self, location: &Location, pin: &Pin) -> Result<Files, Error> {
        let (url, directory) = (&location.url, &location.directory);
        let whole = match &location.kind {
            LocationKind::Git {
                keeps_lfs_pointers, ..
            } => {
                let files = self.commit_files(url, pin, directory, *keeps_lfs_pointers);
                return files.await.map_err(location.failure());
            }
            LocationKind::Http { .. } => self.file_files(url, pin).await,
            LocationKind::Image { is_bundle, .. } => self.image_files(url, pin, *is_bundle).await,
            LocationKind::Chart { .. } => self.chart_files(url, pin).await,
        };
        (whole.and_then(|files| files.below(directory))).map_err(location.failure())
    }

    /// What `read` makes of a file. One that has not changed is not read again, nor sent
    /// again if its server gives it an `ETag`.
    async fn poll<T: Serialize + DeserializeOwned, F: Future<Output = Result<T, Failure>>>(
        &self,
        web: &Web,
        url: &Url,
        question: &str,
        read: impl FnOnce(Vec<u8>, Digest) -> F,
    ) -> Result<T, Failure> {
        let origin = web.origin(url);
        let last = self.kept(&origin, question);
        let last: Option<(Option<String>, Digest, T)> =
            last.and_then(|it| serde_json::from_slice(&it).ok());
        let tag = last.as_ref().and_then(|(tag, ..)| tag.clone());
        let Some((tag, bytes)) = web.get_unless(url, tag, MAX_INPUT_BYTES).await? else {
            return Ok(last.ok_or("the server sent nothing")?.2);
        };
        let digest = Digest::of(&bytes);
        let answer = match last {
            Some((_, same, answer)) if same == digest => answer,
            _ => read(bytes, digest.clone()).await?,
        };
        if let Ok(json) = serde_json::to_vec(&(tag, digest, &answer)) {
            self.keep(&origin, question, &json);
        }
        Ok(answer)
    }
}

/// As a ledger spells it.
fn selection(tags: &Semver) -> String {
    let prereleases = tags.prereleases.as_ref().map(|it| it.identifiers.join(","));
    let prereleases = prereleases.map(|it| format!(" with prereleases {it}"));
    let text = format!(
        "semver {}{}",
        tags.constraints,
        prereleases.unwrap_or_default()
    );
    text.trim().into()
}

/// For unpacking and parsing, which can take seconds.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let outcome = tokio::task::spawn_blocking(belay_budget::carry(work)).await;
    outcome.map_err(|error| error.to_string())?
}

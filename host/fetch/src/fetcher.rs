//! Fetches remote sources, each once in a run, and keeps archives for later runs.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use belay_manifest::MAX_INPUT_BYTES;

use crate::ErrorKind::Setting;
use crate::artifact::{self, Artifact};
use crate::cloud::Identity;
use crate::git::{GitOptions, Listings};
use crate::oci::{Digest, Signer};
use crate::pins::{Pins, Shared};
use crate::web;
use crate::{Credentials, Error, ErrorKind, Failure, Network, Pin, Source, Tags, git, versions};

const LOGIN_ADVICE: &str =
    "; pass --username and --password, or sign in with `docker login` or `helm registry login`";

/// Keeps bytes where only this user can read them. It may forget any at any time.
pub trait Cache: Send + Sync {
    fn get(&self, identity: &str) -> Option<Vec<u8>>;
    fn put(&self, identity: &str, bytes: &[u8]);
}

/// Not `Debug`: a URL may hold a password.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Remote {
    pub kind: RemoteKind,
    /// For a chart, the repository's URL or alias.
    pub url: String,
    /// A git ref, a tag, or a version or range of versions.
    pub version: Option<String>,
    /// `sha256:...`, which the file or archive must match.
    pub digest: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum RemoteKind {
    File,
    Git,
    Oci,
    Chart { name: String },
}

/// Whether what an exact version stood for last time will do, without asking the server.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Locked,
    Current,
}

type Loader = Box<dyn FnOnce() -> Result<Credentials, Failure> + Send>;

pub struct Fetcher {
    credentials: LazyLock<Result<Credentials, Failure>, Loader>,
    cache: Option<Arc<dyn Cache>>,
    /// By repository, the digest of the manifest that was last pulled.
    manifests: Mutex<HashMap<String, String>>,
    fetched: Mutex<HashMap<Remote, Source>>,
    /// For what it shares with nobody, such as the index that a chart's dependencies are in.
    own: Shared,
    pub(crate) pins: Option<Pins>,
    /// By repository, so that each is signed in to once.
    registries: Mutex<HashMap<String, Arc<Artifact>>>,
    tags: Tags,
    identity: Option<Identity>,
    listings: Option<(Listings, Instant)>,
    pub(crate) git_options: GitOptions,
}

impl Remote {
    /// What an argument of `-f` names, if that is remote.
    pub fn named_by(argument: &str) -> Result<Option<Self>, Error> {
        let (kind, url, version) = match argument.split_once("://") {
            Some(("http" | "https", _)) => (RemoteKind::File, argument, None),
            Some(("oci", _)) => {
                let (url, version) = artifact::split_suffix(argument);
                (RemoteKind::Oci, url, version)
            }
            Some((scheme, _)) if !scheme.contains('/') => return Err(Error::Scheme(scheme.into())),
            _ => return Ok(None),
        };
        Ok(Some(Self {
            kind,
            url: url.into(),
            version: version.map(Into::into),
            digest: None,
        }))
    }

    /// Holds no credentials.
    fn name(&self) -> String {
        match &self.kind {
            RemoteKind::Chart { name } => {
                format!("{}/{name}", web::shown(&self.url).trim_end_matches('/'))
            }
            _ => web::shown(&self.url),
        }
    }
}

impl Fetcher {
    /// `credentials` is called when they are first needed.
    pub fn new(
        credentials: impl FnOnce() -> Result<Credentials, Error> + Send + 'static,
        cache: Option<Arc<dyn Cache>>,
    ) -> Self {
        Self {
            credentials: LazyLock::new(Box::new(|| {
                credentials().map_err(|it| Setting.because(it))
            })),
            cache,
            manifests: Mutex::default(),
            fetched: Mutex::default(),
            own: Shared::default(),
            pins: None,
            registries: Mutex::default(),
            tags: Tags::default(),
            identity: None,
            listings: None,
            git_options: GitOptions::default(),
        }
    }

    /// Answers from `tags` what an image's tag stands for, and adds to them.
    pub fn remembering(self, tags: Tags) -> Self {
        Self { tags, ..self }
    }

    /// Takes a git repository's refs from `listings` if they were listed after `since`.
    pub fn sharing(self, listings: Listings, since: Instant) -> Self {
        let listings = Some((listings, since));
        Self { listings, ..self }
    }

    /// Asks no server what another fetcher with these `pins` has asked.
    pub fn pinning(self, pins: Option<Pins>) -> Self {
        Self { pins, ..self }
    }

    pub(crate) fn shared(&self) -> &Shared {
        self.pins.as_ref().map_or(&self.own, |it| &it.shared)
    }

    /// For the git source whose [`files`](Self::files) it is asked for.
    pub fn with_git_options(self, git_options: GitOptions) -> Self {
        Self {
            git_options,
            ..self
        }
    }

    pub(crate) fn git(&self) -> Result<git::Client<'_>, Failure> {
        let shared = self.pins.as_ref().map(|it| &*it.shared);
        Ok(git::Client {
            credentials: self.credentials()?,
            cache: self.cache.clone(),
            listings: shared.map(|it| &it.listings).or(self.listings.as_ref()),
            received: shared.map(|it| &it.received),
        })
    }

    /// Signs in to a cloud's registries as `identity`, where the credentials have no login.
    pub fn acting_as(self, identity: Identity) -> Self {
        let identity = Some(identity);
        Self { identity, ..self }
    }

    pub(crate) fn tags(&self) -> &Tags {
        &self.tags
    }

    pub(crate) fn credentials(&self) -> Result<&Credentials, Failure> {
        self.credentials.as_ref().map_err(Clone::clone)
    }

    pub async fn fetch(&self, remote: &Remote, freshness: Freshness) -> Result<Source, Error> {
        if let Some(source) = self.fetched().get(remote) {
            return Ok(source.clone());
        }
        let source = self.fetch_anew(remote, freshness).await;
        let source = source.map_err(|problem| Error::Download {
            name: remote.name(),
            problem,
        })?;
        self.fetched().insert(remote.clone(), source.clone());
        Ok(source)
    }

    /// `remote`, held to the digest of what one of `signers` has signed.
    pub async fn signed(&self, remote: &Remote, signers: &[Signer]) -> Result<Remote, Error> {
        let (url, version) = (&remote.url, remote.version.as_deref().unwrap_or_default());
        let verify = async {
            let pin = match &remote.kind {
                RemoteKind::Oci => self.pin_artifact(url, version).await?,
                RemoteKind::Chart { name } => {
                    (self.pin_chart(self.credentials()?.repository(url)?, name, version)).await?
                }
                _ => Pin::default(),
            };
            self.verify_artifact(&pin, signers).await
        };
        let name = remote.name();
        let digest = verify
            .await
            .map_err(|problem| Error::Download { name, problem })?;
        Ok(Remote {
            digest: Some(digest),
            ..remote.clone()
        })
    }

    /// The digest of the manifest that [`Self::fetch`] has found current at `url`.
    pub fn manifest_of(&self, url: &str) -> Option<String> {
        self.manifests()
            .get(url.trim_start_matches("oci://"))
            .cloned()
    }

    fn manifests(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.manifests
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn fetched(&self) -> MutexGuard<'_, HashMap<Remote, Source>> {
        self.fetched.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn fetch_anew(&self, remote: &Remote, freshness: Freshness) -> Result<Source, Failure> {
        let credentials = self.credentials()?;
        let version = remote.version.as_deref().filter(|it| !it.is_empty());
        let digest = remote.digest.as_deref();
        // A ledger must hear of each source, and may pin other content than the cache has.
        let freshness = match self.pins.as_ref().is_some_and(|it| it.ledger.is_some()) {
            true => Freshness::Current,
            false => freshness,
        };
        let bytes = match &remote.kind {
            RemoteKind::Git if remote.digest.is_some() => {
                return Err(
                    Setting.because("a git repository is pinned by a commit, not by a digest")
                );
            }
            RemoteKind::Git => {
                let files = match self.pins {
                    Some(_) => self.whole_commit(&remote.url, version).await?,
                    None => self.git()?.fetch(&remote.url, version).await?,
                };
                return Ok(Source::of_files(remote.name(), files));
            }
            RemoteKind::File if version.is_some() => {
                return Err(Setting.because("a file has no versions"));
            }
            RemoteKind::File if self.pins.is_some() => {
                let digest = digest.map(|it| it.to_lowercase().parse()).transpose()?;
                let pin = self.pin_file(&remote.url, digest.as_ref()).await?;
                self.file(&remote.url, &pin).await?
            }
            RemoteKind::File => {
                let (web, url) = self.web(&remote.url)?;
                web.get(&url, MAX_INPUT_BYTES).await?
            }
            RemoteKind::Oci => self.artifact(&remote.url, version, freshness).await?,
            RemoteKind::Chart { name } => match credentials.repository(&remote.url)? {
                url if url.starts_with("oci://") => {
                    let url = format!("{}/{name}", url.trim_end_matches('/'));
                    self.artifact(&url, version, freshness).await?
                }
                repository => {
                    let (web, url) = self.web(repository)?;
                    let download = async {
                        let pin = self.pin_chart(repository, name, version.unwrap_or_default());
                        self.archive(repository, &pin.await?.expecting(digest)?)
                            .await
                    };
                    let origin = format!("{name} {}", web.origin(&url));
                    (self.cached(&origin, locked(version, freshness), download)).await?
                }
            },
        };
        check_digest(&bytes, digest)?;
        Ok(Source::in_memory(remote.name(), bytes))
    }

    async fn artifact(
        &self,
        url: &str,
        version: Option<&str>,
        freshness: Freshness,
    ) -> Result<Vec<u8>, Failure> {
        let url = &format!("oci://{}", url.trim_start_matches("oci://"));
        let registry = self.registry_of(url)?;
        let pull = async {
            let pin = self.pin_artifact(url, version.unwrap_or_default()).await?;
            let digest = artifact::split_version(&pin.address).1.unwrap_or_default();
            (self.manifests()).insert(url.trim_start_matches("oci://").into(), digest.into());
            self.archive(url, &pin).await
        };
        let bytes = self.cached(registry.origin().await, locked(version, freshness), pull);
        bytes.await.map_err(|failure| match failure.kind {
            ErrorKind::Login => failure.reworded(|it| it + LOGIN_ADVICE),
            _ => failure,
        })
    }

    pub(crate) fn registry_of(&self, url: &str) -> Result<Arc<Artifact>, Failure> {
        let url = format!("oci://{}", url.trim_start_matches("oci://"));
        let mut known = self
            .registries
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let new = match known.entry(artifact::split_version(&url).0.into()) {
            Entry::Occupied(known) => return Ok(known.get().clone()),
            Entry::Vacant(new) => new,
        };
        let artifact = Artifact::new(&url, self.credentials()?, self.identity.as_ref())?;
        let mut artifact = Arc::new(artifact.noting_logins_in(self.cache.clone()));
        if let Some(name) = artifact.name_for_sharing() {
            let shared = self.shared().registries.lock();
            let mut shared = shared.unwrap_or_else(PoisonError::into_inner);
            artifact = shared.entry(name).or_insert(artifact).clone();
        }
        Ok(new.insert(artifact).clone())
    }

    /// `origin` covers the credentials, so that nobody is given what only another may fetch.
    /// Without a `key` that stands for the content, nothing is kept.
    pub(crate) async fn cached(
        &self,
        origin: &str,
        key: Option<&str>,
        fetch: impl Future<Output = Result<Vec<u8>, Failure>>,
    ) -> Result<Vec<u8>, Failure> {
        let Some(key) = key else {
            return fetch.await;
        };
        let _turn = (self.shared().downloads.hold(Self::identity(origin, key))).await;
        match self.kept(origin, key) {
            Some(bytes) => Ok(bytes),
            None => fetch.await.inspect(|bytes| self.keep(origin, key, bytes)),
        }
    }

    pub(crate) fn kept(&self, origin: &str, key: &str) -> Option<Vec<u8>> {
        self.cache.as_ref()?.get(&Self::identity(origin, key))
    }

    pub(crate) fn keep(&self, origin: &str, key: &str, bytes: &[u8]) {
        if let Some(cache) = &self.cache {
            cache.put(&Self::identity(origin, key), bytes);
        }
    }

    /// No choice of URL and key may spell another's.
    fn identity(origin: &str, key: &str) -> String {
        format!("{origin:?} {key:?}")
    }
}

/// Online, notes that the user knows `place` as `present`. Offline, where no program is asked for
/// a login or a setting, returns what was noted.
pub(crate) fn last_origin(
    cache: &dyn Cache,
    place: &str,
    present: String,
    network: &Network,
) -> String {
    let identity = Fetcher::identity("last origin", place);
    let last = cache
        .get(&identity)
        .and_then(|it| String::from_utf8(it).ok());
    if network.is_offline {
        return last.unwrap_or(present);
    }
    if last.as_ref() != Some(&present) {
        cache.put(&identity, present.as_bytes());
    }
    present
}

fn locked(version: Option<&str>, freshness: Freshness) -> Option<&str> {
    version.filter(|version| freshness == Freshness::Locked && versions::is_exact(version))
}

pub(crate) fn check_digest(bytes: &[u8], wanted: Option<&str>) -> Result<(), Failure> {
    match wanted.map(|wanted| (wanted, Digest::of(bytes))) {
        Some((wanted, found)) if !wanted.eq_ignore_ascii_case(found.as_str()) => {
            Err(format!("what the server sent has the digest {found}, not {wanted}").into())
        }
        _ => Ok(()),
    }
}

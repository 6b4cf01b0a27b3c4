//! What the apps of a stack share when they fetch: each question goes to its server once.
//!
//! So all of them see one commit or version, however long the run takes. A [`Ledger`], such as a
//! lock file, may answer in the server's place.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use crate::artifact::Artifact;
use crate::charts::Index;
use crate::git::{Listings, Received};
use crate::{ErrorKind, Failure, Fetcher, Pin, versions, web};

/// For so long, nobody else waits for a server that was down.
const OUTAGE: Duration = Duration::from_secs(30);
/// Stands for a URL's query, which may hold a token, in what is kept on disk.
const QUERY: &str = "{query}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SourceKind {
    /// In a repository with an index.
    Chart,
    File,
    Git,
    Image,
    /// A chart or another artifact in a registry.
    Oci,
}

/// A source as it is written, which may stand for other content tomorrow. Holds no credentials.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Floating {
    pub kind: SourceKind,
    pub url: String,
    /// A ref, a tag, a version or a range; empty for the default.
    pub wanted: String,
}

/// What a [`Floating`] source stood for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pinned {
    /// Empty for a file.
    pub version: String,
    /// Of a chart's archive, a file or a manifest; or `sha1:` and a commit.
    pub digest: String,
}

pub trait Ledger: Send + Sync {
    /// `None` leaves it to the server.
    fn find(&self, source: &Floating) -> Result<Option<Pinned>, Failure>;
    /// Told of each answer, whoever gave it.
    fn note(&self, source: &Floating, pinned: Pinned);
}

/// Clones share all but the ledger.
#[derive(Clone, Default)]
pub struct Pins {
    pub(crate) shared: Arc<Shared>,
    pub(crate) ledger: Option<Arc<dyn Ledger>>,
}

pub(crate) struct Shared {
    pins: Slots<Answer<Pin>>,
    pub indexes: Slots<Answer<Arc<Index>>>,
    /// Whoever holds one is filling that entry of the cache.
    pub downloads: Slots<()>,
    pub received: Slots<Received>,
    pub registries: Mutex<HashMap<String, Arc<Artifact>>>,
    pub listings: (Listings, Instant),
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            pins: Slots::default(),
            indexes: Slots::default(),
            downloads: Slots::default(),
            received: Slots::default(),
            registries: Mutex::default(),
            listings: (Listings::default(), Instant::now()),
        }
    }
}

impl Pins {
    pub fn with_ledger(&self, ledger: Option<Arc<dyn Ledger>>) -> Self {
        let shared = self.shared.clone();
        Self { shared, ledger }
    }
}

/// Values by name, each of which one task holds at a time.
pub(crate) struct Slots<T>(Mutex<HashMap<String, Arc<tokio::sync::Mutex<T>>>>);

type Answer<T> = Option<(Instant, Result<T, Failure>)>;

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Default> Slots<T> {
    pub async fn hold(&self, name: String) -> OwnedMutexGuard<T> {
        let slot = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.entry(name).or_default().clone()
        };
        slot.lock_owned().await
    }

    /// Visits those that nobody holds.
    pub fn each_free(&self, mut visit: impl FnMut(&mut T)) {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (all.values().filter_map(|it| it.try_lock().ok())).for_each(|mut it| visit(&mut it));
    }
}

impl<T: Clone> Slots<Answer<T>> {
    /// Of failures only an outage is shared, as the next to ask may have another login.
    pub async fn once(
        &self,
        name: String,
        ask: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut slot = self.hold(name).await;
        match &*slot {
            Some((_, Ok(known))) => Ok(known.clone()),
            Some((at, Err(it))) if it.kind == ErrorKind::Unavailable && at.elapsed() < OUTAGE => {
                Err(it.clone())
            }
            _ => {
                let answer = ask.await;
                *slot = Some((Instant::now(), answer.clone()));
                answer
            }
        }
    }
}

pub(crate) struct Question<'a> {
    pub kind: SourceKind,
    /// With any credentials.
    pub url: &'a str,
    /// Of a chart, in the repository at `url`.
    pub name: &'a str,
    pub wanted: &'a str,
    /// It names its digest or commit, so no ledger has a say.
    pub is_fixed: bool,
}

impl Question<'_> {
    fn source(&self) -> Floating {
        let url = format!(
            "{}/{}",
            web::shown(self.url).trim_end_matches('/'),
            self.name
        );
        Floating {
            kind: self.kind,
            url: url.trim_end_matches('/').into(),
            wanted: self.wanted.into(),
        }
    }
}

impl Fetcher {
    /// `ask` is given what the ledger has pinned, and must hold the answer to that.
    pub(crate) async fn settle<F: Future<Output = Result<Pin, Failure>>>(
        &self,
        question: Question<'_>,
        ask: impl FnOnce(Option<Pinned>) -> F,
    ) -> Result<Pin, Failure> {
        let Some(pins) = &self.pins else {
            return Box::pin(ask(None)).await;
        };
        let (source, url) = (question.source(), question.url);
        let ledger = pins.ledger.as_ref().filter(|_| !question.is_fixed);
        let locked = ledger.map(|it| it.find(&source)).transpose()?.flatten();
        let query = url
            .split_once('?')
            .map(|it| it.1)
            .filter(|it| !it.is_empty());
        let name = |pinned: Option<&Pinned>| format!("{source:?} {pinned:?} {query:?}");
        let is_exact = question.is_fixed || versions::is_exact(question.wanted);
        let answer = async {
            match Box::pin(ask(locked.clone())).await {
                Ok(pin) => {
                    let kept = pin.with_in_address(query, Some(QUERY));
                    let kept = serde_json::to_vec(&kept).unwrap_or_default();
                    // A locked chart's link is in the index, which may be out of reach next time.
                    let pinned =
                        (source.kind == SourceKind::Chart).then(|| pin.pinned(source.kind));
                    let plain = (is_exact && locked.is_none()).then_some(None);
                    for name in pinned.iter().map(Some).chain(plain).map(name) {
                        if self.kept("pin", &name).as_ref() != Some(&kept) {
                            self.keep("pin", &name, &kept);
                        }
                    }
                    Ok(pin)
                }
                Err(failure) if failure.kind == ErrorKind::Offline => {
                    let kept = self.kept("pin", &name(locked.as_ref()));
                    let kept = kept.and_then(|it| serde_json::from_slice::<Pin>(&it).ok());
                    Ok(kept.ok_or(failure)?.with_in_address(Some(QUERY), query))
                }
                Err(failure) => Err(failure),
            }
        };
        let mut pin = (pins.shared.pins.once(name(locked.as_ref()), answer)).await?;
        pin.is_locked = locked.is_some();
        if let Some(ledger) = ledger {
            ledger.note(&source, locked.unwrap_or_else(|| pin.pinned(source.kind)));
        }
        Ok(pin)
    }
}

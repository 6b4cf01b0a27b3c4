//! Lets all who poll a repository with the same credentials share one look at its refs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use reqwest::Url;

use super::objects::Shelf;
use super::refs::Refs;
use super::repository::Repository;
use crate::{ErrorKind, Failure};

const KEEP_FOR: Duration = Duration::from_hours(24);

/// When each repository was last looked at. The refs are in the cache, which is bounded.
#[derive(Clone, Default)]
pub struct Listings(Arc<Mutex<HashMap<String, Arc<tokio::sync::Mutex<Listing>>>>>);

#[derive(Default)]
struct Listing {
    /// When the request for what is in the cache began.
    asked: Option<Instant>,
    /// When the last request ended, if it failed.
    failed: Option<(Instant, Failure)>,
    shortcut: Option<Url>,
}

impl Listings {
    fn of(&self, key: String) -> Arc<tokio::sync::Mutex<Listing>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !all.contains_key(&key) {
            let is_recent = |it: &Listing| it.asked.is_some_and(|it| it.elapsed() < KEEP_FOR);
            all.retain(|_, it| {
                Arc::strong_count(it) > 1 || it.try_lock().is_ok_and(|it| is_recent(&it))
            });
        }
        all.entry(key).or_default().clone()
    }

    /// The refs as they were at some moment after `since`.
    pub(super) async fn refs(
        &self,
        repository: &mut Repository,
        prefixes: &[String],
        shelf: &Shelf,
        since: Instant,
    ) -> Result<Refs, Failure> {
        let (arrived, name) = (Instant::now(), format!("refs {prefixes:?}"));
        let listing = self.of(format!("{} {name}", shelf.origin));
        let mut listing = listing.lock().await;
        if listing.asked.is_some_and(|asked| asked >= since)
            && let Some(text) = shelf.get(&name)
        {
            return Ok(Refs::from_text(&String::from_utf8_lossy(&text)));
        }
        // Those who have queued for a server that is down need not each wait for it in turn.
        if let Some((_, failure)) = listing.failed.as_ref().filter(|it| it.0 >= arrived) {
            return Err(failure.clone());
        }
        let asked = Instant::now();
        let outcome = listing.ask(repository, prefixes).await;
        listing.failed = (outcome.as_ref().err()).map(|it| (Instant::now(), it.clone()));
        listing.asked = None;
        // A login that a helper has given on the way is not that of the others.
        if let Ok(refs) = &outcome
            && repository.origin() == shelf.origin
        {
            shelf.put(&name, refs.to_text().as_bytes());
            listing.asked = Some(asked);
        }
        outcome
    }
}

impl Listing {
    async fn ask(
        &mut self,
        repository: &mut Repository,
        prefixes: &[String],
    ) -> Result<Refs, Failure> {
        if let Some(shortcut) = &self.shortcut {
            match repository.refs_by(shortcut, prefixes).await {
                // The repository may have moved, or its server changed.
                Err(failure) if failure.kind != ErrorKind::Unavailable => {}
                outcome => return outcome.inspect_err(|_| self.shortcut = None),
            }
        }
        let outcome = repository.refs(prefixes).await;
        self.shortcut = repository.shortcut().filter(|_| outcome.is_ok());
        outcome
    }
}

//! Follows a collection of objects for as long as it is asked to.
//!
//! A feed lists, then watches from the listed version. It resumes a dropped
//! watch, lists again after an expired one, and polls only where watching is forbidden.

use std::time::Duration;

use belay_manifest::Object;
use futures::StreamExt;
use serde::Deserialize;

use crate::api::{JSON, lines};
use crate::client::Request;
use crate::{Cluster, Error, Listing, Scope};

const POLL_EVERY: Duration = Duration::from_secs(1);
/// Keeps a server that closes every watch at once from being asked in a tight loop.
pub(crate) const RESUME_AFTER: Duration = Duration::from_millis(200);
pub(crate) const WATCH_FOR: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub enum Change {
    /// The whole collection: what is not in it is gone.
    Listed(Listing),
    Changed(Object),
    /// The object's last state.
    Deleted(Object),
    Unreadable(Error),
}

impl Change {
    /// For a feed of one object: what it is now, if it is there.
    pub fn into_object(self) -> Result<Option<Object>, Error> {
        match self {
            Self::Changed(object) => Ok(Some(object)),
            Self::Listed(mut listing) => Ok(listing.objects.pop()),
            Self::Deleted(_) => Ok(None),
            Self::Unreadable(error) => Err(error),
        }
    }
}

pub struct Feed {
    pub scope: Scope,
    /// The version up to which the caller knows the collection already.
    pub from: Option<String>,
    /// Read one by one if listing is forbidden.
    pub names: Vec<String>,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Object,
}

pub(crate) enum Ended {
    /// The watch can go on from the last version seen.
    Dropped,
    Expired,
    Forbidden(Error),
}

impl Feed {
    pub fn of_one(scope: &Scope, name: &str, from: Option<&str>) -> Self {
        Self {
            scope: scope.with_field("metadata.name", name),
            from: from.map(Into::into),
            names: vec![name.into()],
        }
    }

    /// Never returns; drop the future to stop.
    pub async fn run(mut self, cluster: Cluster, mut emit: impl FnMut(Change)) {
        let mut may_watch = true;
        loop {
            if let Some(mut version) = self.from.take().filter(|_| may_watch) {
                let watch = Watch {
                    scope: &self.scope,
                    accept: JSON,
                    lasts: WATCH_FOR,
                };
                match watch.run(&cluster, &mut version, &mut emit).await {
                    Ok(Ended::Dropped) => self.from = Some(version),
                    Ok(Ended::Expired) => {}
                    Ok(Ended::Forbidden(_)) => may_watch = false,
                    Err(error) => emit(Change::Unreadable(error)),
                }
                tokio::time::sleep(RESUME_AFTER).await;
                continue;
            }
            match cluster.list_or_get(&self.scope, &self.names).await {
                Ok(listing) => {
                    self.from = listing.version.clone().filter(|_| may_watch);
                    emit(Change::Listed(listing));
                }
                // The kind itself is gone, or not there yet.
                Err(error) if error.has_code(404) => emit(Change::Listed(Listing::default())),
                Err(error) => emit(Change::Unreadable(error)),
            }
            if self.from.is_none() {
                tokio::time::sleep(POLL_EVERY).await;
            }
        }
    }
}

pub(crate) struct Watch<'a> {
    pub scope: &'a Scope,
    pub accept: &'static str,
    pub lasts: Duration,
}

impl Watch<'_> {
    pub async fn run(
        &self,
        cluster: &Cluster,
        version: &mut String,
        emit: &mut impl FnMut(Change),
    ) -> Result<Ended, Error> {
        let seconds = self.lasts.as_secs().to_string();
        let query = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds),
            ("resourceVersion", version),
        ];
        let request = Request {
            accept: self.accept,
            ..Request::get(
                self.scope.collection_url(&query),
                self.scope.action("watch", ""),
            )
        };
        // Boxed, so that a watch does not carry the room for its request for an hour.
        let mut events = match Box::pin(cluster.stream(request)).await {
            Ok(body) => lines(body),
            Err(error) if error.has_code(403) || error.has_code(405) => {
                return Ok(Ended::Forbidden(error));
            }
            Err(error) if error.has_code(410) || error.has_code(404) => return Ok(Ended::Expired),
            Err(error) => return Err(error),
        };
        while let Some(line) = events.next().await {
            let Ok(line) = line else {
                // A restart may show in nothing else: the server listens long before it answers.
                cluster.note_outage();
                break;
            };
            let taken = belay_budget::take(belay_budget::json_bytes(&line));
            let _taken = taken.map_err(|it| Error::memory(&self.scope.action("watch", ""), it))?;
            let Ok(Event { r#type, object }) = serde_json::from_slice(&line) else {
                return Ok(Ended::Expired);
            };
            *version = object.resource_version().into();
            match r#type.as_str() {
                "ADDED" | "MODIFIED" => emit(Change::Changed(object)),
                "DELETED" => emit(Change::Deleted(object)),
                "BOOKMARK" => {}
                _ => return Ok(Ended::Expired),
            }
        }
        Ok(Ended::Dropped)
    }
}

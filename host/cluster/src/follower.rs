//! Follows a collection for the life of a process, and cheaply.
//!
//! Unlike a [`crate::Feed`] it never holds more than a page, and where it cannot watch it
//! backs off rather than polls.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use belay_manifest::Object;

use crate::api::{JSON, METADATA_ONLY};
use crate::feed::{Ended, RESUME_AFTER, WATCH_FOR, Watch};
use crate::{Change, Cluster, Error, Scope};

const PAGE: &str = "100";
const METADATA_EVENTS: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
/// A watch that has lasted this long shows that the trouble before it is over.
const STEADY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Whole,
    Metadata,
    /// Metadata, and only of what changes: nothing is listed.
    Changes,
}

pub enum News {
    Present(Object),
    Deleted(Object),
    /// The namespace and name of all that there is, and empty for [`Detail::Changes`].
    /// Changes before it may have been missed; none after it will be.
    Listed(HashSet<(String, String)>),
    /// If it is a refusal, [`Self::Listed`] comes before any further change.
    Unreadable(Error),
}

pub struct Follower {
    pub scope: Scope,
    pub detail: Detail,
    /// Between attempts that keep failing.
    pub longest_pause: Duration,
}

impl Follower {
    /// Never returns; drop the future to stop.
    pub async fn run(self, cluster: Cluster, mut emit: impl FnMut(News)) {
        let (mut from, mut pause) = (None::<String>, RESUME_AFTER);
        loop {
            if from.is_none() {
                match Box::pin(self.list(&cluster, &mut emit)).await {
                    Ok(version) => from = version,
                    // The kind itself is gone, or not there yet.
                    Err(error) if error.has_code(404) => emit(News::Listed(HashSet::new())),
                    // The first page's version has been compacted away, so the list starts again.
                    Err(error) if error.has_code(410) => {}
                    Err(error) => emit(News::Unreadable(error)),
                }
            }
            if let Some(version) = &mut from {
                let started = Instant::now();
                match self.watch(&cluster, version, &mut emit).await {
                    Ok(Ended::Forbidden(error)) | Err(error) => {
                        from.take_if(|_| error.refusal().is_some());
                        emit(News::Unreadable(error));
                    }
                    Ok(ended) => {
                        from.take_if(|_| matches!(ended, Ended::Expired));
                        if started.elapsed() > STEADY {
                            pause = RESUME_AFTER;
                        }
                    }
                }
            }
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            pause = (pause * 2).min(self.longest_pause);
        }
    }

    async fn list(
        &self,
        cluster: &Cluster,
        emit: &mut impl FnMut(News),
    ) -> Result<Option<String>, Error> {
        let (accept, limit) = match self.detail {
            Detail::Whole => (JSON, PAGE),
            Detail::Metadata => (METADATA_ONLY, PAGE),
            Detail::Changes => (METADATA_ONLY, "1"),
        };
        let (mut names, mut token) = (HashSet::new(), String::new());
        loop {
            let page = cluster.page(&self.scope, accept, limit, &mut token).await?;
            let is_listing = self.detail != Detail::Changes;
            for object in page.objects.into_iter().filter(|_| is_listing) {
                names.insert((object.namespace().into(), object.name().into()));
                emit(News::Present(object));
            }
            if token.is_empty() || !is_listing {
                emit(News::Listed(names));
                return Ok(page.version);
            }
        }
    }

    async fn watch(
        &self,
        cluster: &Cluster,
        version: &mut String,
        emit: &mut impl FnMut(News),
    ) -> Result<Ended, Error> {
        let watch = Watch {
            scope: &self.scope,
            accept: match self.detail {
                Detail::Whole => JSON,
                _ => METADATA_EVENTS,
            },
            // Watches that began together must not all be renewed together.
            lasts: WATCH_FOR.mul_f64(1.0 + fastrand::f64()),
        };
        let mut forward = |change| match change {
            Change::Changed(object) => emit(News::Present(object)),
            Change::Deleted(object) => emit(News::Deleted(object)),
            Change::Listed(_) | Change::Unreadable(_) => {}
        };
        watch.run(cluster, version, &mut forward).await
    }
}

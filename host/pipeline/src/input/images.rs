//! Notices that a tag which an App's last render resolved has moved, without rendering.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use belay_fetch::{Fetcher, Tags};
use belay_manifest::digest;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

const AT_ONCE: usize = 8;
/// Nobody says when an App is gone.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// By App.
#[derive(Default)]
pub struct FollowedTags(Mutex<HashMap<String, Followed>>);

#[derive(Clone)]
struct Followed {
    /// Stands for all other input.
    base: String,
    fingerprint: String,
    tags: Tags,
    asked: Instant,
}

impl FollowedTags {
    /// The App's fingerprint, which is `base` until a tag moves, and the tags to render with.
    pub async fn follow(
        &self,
        app: String,
        base: String,
        fetcher: Fetcher,
    ) -> Result<(String, Tags)> {
        let last = self.apps().get(&app).filter(|it| it.base == base).cloned();
        let (mut fingerprint, mut tags) = last.map_or((base.clone(), Tags::default()), |it| {
            (it.fingerprint, it.tags)
        });
        let (before, now) = (tags.all(), Tags::default());
        let fetcher = &fetcher.remembering(now.clone());
        let images = stream::iter(before.clone().into_keys());
        let resolved = images.map(|image| async move { fetcher.resolve_image(&image).await });
        resolved
            .buffer_unordered(AT_ONCE)
            .try_collect::<Vec<_>>()
            .await?;
        if now.all() != before {
            (fingerprint, tags) = (digest(&json!([base, now.all()])), now);
        }
        let followed = Followed {
            base,
            fingerprint: fingerprint.clone(),
            tags: tags.clone(),
            asked: Instant::now(),
        };
        let mut apps = self.apps();
        if apps.len() == apps.capacity() {
            apps.retain(|_, it| it.asked.elapsed() < FORGOTTEN_AFTER);
        }
        apps.insert(app, followed);
        Ok((fingerprint, tags))
    }

    fn apps(&self) -> MutexGuard<'_, HashMap<String, Followed>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

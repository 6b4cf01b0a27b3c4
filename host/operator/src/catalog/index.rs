//! Chart repositories' indexes, shared by every Catalog and App that names the repository.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use belay_dialects::giantswarm::Restrictions;
pub use belay_fetch::{Index, Listed, text_of};
use belay_fetch::{below_repository, shown_url};
use belay_manifest::{Reader, decode};
use belay_pipeline::input::Sources;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use crate::lock;
use crate::schema::parse;

/// How long an answer is used without asking again.
pub const FRESH_FOR: Duration = Duration::from_secs(30);
const FORGET_AFTER: Duration = Duration::from_mins(30);
const METADATA_URL: &str = "application.giantswarm.io/metadata";

/// What an entry shows of a version.
const DETAILS: [&str; 8] = [
    "annotations",
    "apiVersion",
    "appVersion",
    "created",
    "description",
    "home",
    "icon",
    "keywords",
];

/// The file that Giant Swarm's tools publish beside a chart.
#[derive(Debug, Default)]
pub struct Metadata {
    pub restrictions: Option<Restrictions>,
    pub fields: Value,
}

pub fn first_document(name: &str, bytes: &[u8]) -> Result<Value> {
    let documents = Reader::new(true).values(name, &decode(name, bytes)?)?;
    Ok(documents.into_iter().next().unwrap_or_default())
}

pub fn read_index(bytes: &[u8]) -> Result<Index> {
    Ok(belay_fetch::read_index(bytes, &DETAILS)?)
}

pub fn created(listed: &Listed) -> Option<Timestamp> {
    text_of(&listed.details()["created"]).parse().ok()
}

fn read_metadata(bytes: &[u8]) -> Result<Metadata> {
    let fields = first_document("the file", bytes)?;
    let restrictions = fields.get("restrictions").filter(|it| !it.is_null());
    Ok(Metadata {
        restrictions: restrictions
            .map(|it| parse("restrictions", it))
            .transpose()?,
        fields,
    })
}

#[derive(Default)]
pub struct Library {
    indexes: Downloads<Index>,
    metadata: Downloads<Metadata>,
}

impl Library {
    /// An index that the server has confirmed no longer than `age` ago.
    pub async fn index(
        &self,
        sources: &Sources,
        repository: &str,
        age: Duration,
    ) -> Result<Arc<Index>> {
        let url = below_repository(repository, "index.yaml").map_err(anyhow::Error::msg)?;
        let index = self.indexes.get(sources, &url, age, read_index).await;
        let index = index.and_then(|it| it.context("the server answered 404 Not Found"));
        index.with_context(|| format!("cannot read {}", shown_url(&url)))
    }

    /// A published version's metadata does not change, so it is asked for rarely.
    pub async fn metadata(&self, sources: &Sources, listed: &Listed) -> Result<Arc<Metadata>> {
        let details = listed.details();
        let Some(url) = details["annotations"][METADATA_URL].as_str() else {
            return Ok(Arc::default());
        };
        let found = self
            .metadata
            .get(sources, url, Duration::from_hours(6), read_metadata)
            .await;
        Ok(found
            .with_context(|| format!("cannot read the chart's metadata at {}", shown_url(url)))?
            .unwrap_or_default())
    }
}

/// By URL, which is all the credentials that a catalog has.
#[derive(Default)]
struct Downloads<T>(Mutex<HashMap<String, (Instant, Slot<T>)>>);

/// Locked while the server is asked, so that those who ask together share one request.
type Slot<T> = Arc<tokio::sync::Mutex<Option<Answer<T>>>>;

struct Answer<T> {
    asked: Instant,
    validator: Option<String>,
    content: Result<Option<Arc<T>>, String>,
}

impl<T: Send + Sync + 'static> Downloads<T> {
    /// `None` if the server has no such file.
    async fn get(
        &self,
        sources: &Sources,
        url: &str,
        age: Duration,
        read: fn(&[u8]) -> Result<T>,
    ) -> Result<Option<Arc<T>>> {
        let (slot, now) = (self.slot(url), Instant::now());
        let mut last = slot.lock().await;
        let is_fresh = |it: &&Answer<T>| {
            let age = if it.content.is_ok() {
                age
            } else {
                age.min(Duration::from_secs(1))
            };
            now.saturating_duration_since(it.asked) < age
        };
        if let Some(answer) = last.as_ref().filter(is_fresh) {
            return answer.content.clone().map_err(anyhow::Error::msg);
        }
        let validator = last.as_ref().and_then(|it| it.validator.clone());
        let (validator, content) = match (sources.get_unless(url, validator).await, last.take()) {
            (Ok(None), Some(last)) => (last.validator, last.content),
            (Ok(None), None) => (None, Err("the server sent nothing".into())),
            (Ok(Some((validator, bytes))), _) => {
                let read = belay_budget::carry(move || read(&bytes));
                let content = tokio::task::spawn_blocking(read).await?;
                (
                    // It may have failed only for lack of memory.
                    validator.filter(|_| content.is_ok()),
                    content
                        .map(|it| Some(Arc::new(it)))
                        .map_err(|it| format!("{it:#}")),
                )
            }
            (Err(error), _) if error.to_string().starts_with("the server answered 404") => {
                (None, Ok(None))
            }
            (Err(error), _) => (None, Err(format!("{error:#}"))),
        };
        *last = Some(Answer {
            asked: Instant::now(),
            validator,
            content: content.clone(),
        });
        content.map_err(anyhow::Error::msg)
    }

    fn slot(&self, url: &str) -> Slot<T> {
        let mut slots = lock(&self.0);
        if slots.len() == slots.capacity() {
            slots.retain(|_, (used, _)| used.elapsed() < FORGET_AFTER);
        }
        let (used, slot) = slots
            .entry(url.into())
            .or_insert_with(|| (Instant::now(), Arc::default()));
        *used = Instant::now();
        slot.clone()
    }
}

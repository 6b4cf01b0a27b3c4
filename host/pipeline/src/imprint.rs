//! Tells whether two renders of an app are the same, whichever commits they came from.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use belay_cluster::records::{RevisionInfo, Store};
use belay_engine::{Baseline, Events};
use belay_manifest::{Document, digest, keyed_digest};
use serde::{Deserialize, Serialize};

use crate::{Deployer, Planning, Renderer};

/// Digests of a render. A weak password could be guessed from them, so store only [`Self::keyed`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Imprint {
    /// Of the files, values and options that it read; empty if they are not known.
    read: String,
    /// Of the objects that came out.
    made: String,
}

impl Imprint {
    pub(crate) fn new(read: String, documents: &[Document]) -> Self {
        let mut objects = Vec::from_iter(documents.iter().map(|it| digest(&it.object.0)));
        objects.sort();
        let made = digest(&objects.into());
        Self { read, made }
    }

    pub async fn of_revision(store: &Store, revision: &RevisionInfo) -> Result<Self> {
        let stored = belay_budget::apart(store.revision(&revision.content));
        let documents = stored.await?.documents;
        Ok(Self::new(String::new(), &documents))
    }

    /// A comment changes what is read and not the objects. The cluster's state, which a deploy or a
    /// rollback changes itself, does the opposite. Neither makes another version of the app.
    pub fn is_like(&self, other: &Self) -> bool {
        self.made == other.made || (!self.read.is_empty() && self.read == other.read)
    }

    pub fn keyed(&self, key: &[u8; 64]) -> Self {
        let keyed = |it: &String| match it.as_str() {
            "" => String::new(),
            it => keyed_digest(key, &it.into()),
        };
        let (read, made) = (keyed(&self.read), keyed(&self.made));
        Self { read, made }
    }
}

impl Deployer {
    /// Renders as a deploy would. It stores nothing and tells no one.
    pub async fn imprint(&self, renderer: &Renderer, planning: &Planning) -> Result<Imprint> {
        let found = Arc::<Mutex<Option<Imprint>>>::default();
        let (mut quiet, shared) = (self.clone(), found.clone());
        quiet.events = Events::new(drop);
        quiet.on_render = Some(Arc::new(move |_, imprint| {
            *shared.lock().unwrap_or_else(PoisonError::into_inner) = imprint;
        }));
        let head = self.store.head().await?;
        let (engine, baseline) = tokio::join!(quiet.engine(), Baseline::read(&self.store, head));
        let (engine, mut baseline) = (engine?, baseline?);
        let render = quiet.render(&engine, renderer, None, &mut baseline, planning);
        belay_budget::apart(Box::pin(render)).await?;
        let imprint = found.lock().unwrap_or_else(PoisonError::into_inner).take();
        imprint.context("nothing was rendered")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_render_is_new_only_if_both_what_it_read_and_what_it_made_are() {
        let cases = [
            ("another app's commit", ["a", "x"], ["a", "x"], true),
            ("a comment", ["a", "x"], ["b", "x"], true),
            ("a lookup that finds more", ["a", "x"], ["a", "y"], true),
            ("a fix", ["a", "x"], ["b", "y"], false),
            ("a fix to plain manifests", ["", "x"], ["", "y"], false),
        ];
        for (name, before, now, is_like) in cases {
            let [before, now] = [before, now].map(|[read, made]| Imprint {
                read: read.into(),
                made: made.into(),
            });
            assert_eq!(now.is_like(&before), is_like, "{name}");
            let [before, now] = [before, now].map(|it| it.keyed(&[1; 64]));
            assert_eq!(now.is_like(&before), is_like, "{name}, keyed");
        }
    }
}

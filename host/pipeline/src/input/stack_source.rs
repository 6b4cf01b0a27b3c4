//! What the operator gives the apps of one Stack in place of a user's machine: the Stack's source
//! for their local paths, and the keys of its Secret.

use std::sync::Arc;

use anyhow::{Context, Result};
use belay_directives::Need;
use belay_fetch::{Login, Snapshot, Source};
use futures::future::BoxFuture;
use tokio::sync::OnceCell;

use super::{Content, Fetched, Resolved, Sources};
use crate::render::Keys;

/// Hides the [`Resolved`], which holds [`Sources`] in turn. With that cycle among the types, the
/// compiler takes minutes to prove the operator's futures `Send`.
type Download = Arc<dyn Fn() -> BoxFuture<'static, Result<Fetched>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct StackSource {
    revision: String,
    download: Download,
    /// A sync that finds nothing new downloads nothing.
    snapshot: Arc<OnceCell<Arc<Snapshot>>>,
    keys: Arc<Keys>,
    pub logins: Vec<Login>,
}

impl StackSource {
    pub fn revision(&self) -> String {
        self.revision.clone()
    }

    pub fn local(&self, path: &str) -> Result<Source> {
        let snapshot = self.snapshot.get();
        let snapshot = snapshot.context("the Stack's source has not been downloaded")?;
        Ok(snapshot.source(path, "", path)?)
    }
}

impl Sources {
    /// What is fetched through the result is shared with nothing else.
    pub fn in_stack(&self, resolved: Resolved, keys: Content) -> Self {
        let mut sources = self.clone();
        sources.repositories = Arc::default();
        sources.stack = Some(StackSource {
            revision: resolved.revisions.concat(),
            download: Arc::new(move || {
                let resolved = resolved.clone();
                Box::pin(async move { resolved.download_alone().await })
            }),
            snapshot: Arc::default(),
            keys: Arc::new(keys.data.into_iter().collect()),
            logins: Vec::new(),
        });
        sources
    }

    /// A user's own win over these.
    pub fn with_logins(&self, logins: Vec<Login>) -> Self {
        let mut sources = self.with_user(|user| drop(user.logins.splice(0..0, logins.clone())));
        if let Some(stack) = &mut sources.stack {
            // Whom to trust is the operator's to say, and a path would be one of its machine.
            let plain = |it| Login {
                authorities: None,
                plain_http: false,
                ..it
            };
            stack.logins = logins.into_iter().map(plain).collect();
        }
        sources
    }

    /// Pulls the plugin if need be. The operator's allow-list must have it.
    pub async fn with_plugin(
        &self,
        name: &str,
        digest: Option<&str>,
        source: Option<&str>,
    ) -> Result<Self> {
        let need = Need {
            name: name.into(),
            digest: digest.map(Into::into),
            source: source.map(Into::into),
            ..Need::default()
        };
        let mut sources = self.clone();
        sources.plugins.meet(&need).await?;
        Ok(sources)
    }

    /// The files of the Stack's source, if there is one.
    pub async fn stack_snapshot(&self) -> Result<Option<Arc<Snapshot>>> {
        let Some(stack) = &self.stack else {
            return Ok(None);
        };
        let download = || async {
            let fetched = (stack.download)().await;
            anyhow::Ok(Snapshot::of_files(&fetched.context("the Stack's source")?.files).into())
        };
        Ok(Some(
            stack.snapshot.get_or_try_init(download).await?.clone(),
        ))
    }

    pub(crate) fn stack_keys(&self) -> Keys {
        (self.stack.as_ref()).map_or_else(Keys::new, |it| Keys::clone(&it.keys))
    }

    pub(crate) fn is_in_stack(&self) -> bool {
        self.stack.is_some() || self.user.as_ref().is_some_and(|it| it.is_in_stack)
    }
}

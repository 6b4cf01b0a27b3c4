//! The repositories that the apps of one command share, so that each is listed or fetched once.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use belay_fetch::{Files, Snapshot};
use tokio::sync::OnceCell;

#[derive(Default)]
pub(super) struct Repositories {
    /// By their canonical paths.
    checkouts: Once<PathBuf, Arc<Snapshot>>,
    directories: Once<PathBuf, Arc<Snapshot>>,
    /// By all that their files depend on.
    pub fetched: Once<String, Files>,
}

impl Repositories {
    /// What a commit of it would hold.
    pub async fn checkout(&self, root: &Path) -> Result<Arc<Snapshot>> {
        listed(&self.checkouts, root, Snapshot::of_checkout).await
    }

    pub async fn directory(&self, root: &Path) -> Result<Arc<Snapshot>> {
        listed(&self.directories, root, Snapshot::of_directory).await
    }
}

async fn listed(
    known: &Once<PathBuf, Arc<Snapshot>>,
    root: &Path,
    list: fn(&Path) -> std::io::Result<Snapshot>,
) -> Result<Arc<Snapshot>> {
    let snapshot = async {
        let list = async { Ok(list(root)?.into()) };
        known.get(root.canonicalize()?, list).await
    };
    (snapshot.await).with_context(|| format!("cannot read `{}`", root.display()))
}

/// Whoever asks for a value that is being made waits for it. A failure is not kept.
pub(super) struct Once<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K, V> Default for Once<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Once<K, V> {
    pub async fn get(&self, key: K, make: impl Future<Output = Result<V>>) -> Result<V> {
        let cell = {
            let mut cells = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            cells.entry(key).or_default().clone()
        };
        cell.get_or_try_init(|| make).await.cloned()
    }
}

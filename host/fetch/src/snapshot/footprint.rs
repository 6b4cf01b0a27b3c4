//! What has been asked of a snapshot, so that one can tell whether another would answer the same.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::files::join;
use crate::layer::Entry;
use crate::oci::Digest;

/// Each has a path in the snapshot, at which there may be nothing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Look {
    /// Where its links lead.
    Way(String),
    File(String),
    /// Whether it is one.
    Directory(String),
    Names(String),
    AllBelow(String),
}

/// Clones add to the same.
#[derive(Clone, Default)]
pub struct Footprint {
    looks: Arc<Mutex<BTreeSet<Look>>>,
    /// Where the paths that it is given start.
    top: String,
}

impl Footprint {
    pub(crate) fn below(&self, top: &str) -> Self {
        let (looks, top) = (self.looks.clone(), join(&self.top, top));
        Self { looks, top }
    }

    pub(crate) fn note(&self, look: fn(String) -> Look, path: &str) {
        let mut looks = self.looks.lock().unwrap_or_else(PoisonError::into_inner);
        looks.insert(look(join(&self.top, path)));
    }

    pub fn looks(&self) -> Vec<Look> {
        let looks = self.looks.lock().unwrap_or_else(PoisonError::into_inner);
        looks.iter().cloned().collect()
    }
}

/// A file that git has a blob for is not read.
fn identity(entry: &Entry) -> Result<String, String> {
    if let Entry::Deferred(deferred) = entry
        && let Some(id) = &deferred.id
    {
        return Ok(id.clone());
    }
    let node = entry.node().as_ref().map_err(ToString::to_string);
    node.map(|bytes| Digest::of(bytes).to_string())
}

impl Snapshot {
    /// Stands for `looks` and for all that they find here.
    pub fn digest_of(&self, looks: &[Look]) -> Option<Digest> {
        let (whole, mut found) = (self.below("").ok()?, String::new());
        for look in looks {
            match look {
                Look::Way(it) => writeln!(found, "way {it:?} {:?}", self.real_path(it)),
                Look::File(it) => {
                    writeln!(found, "file {it:?} {:?}", whole.entry(it).map(identity))
                }
                Look::Directory(it) => writeln!(found, "directory {it:?} {}", whole.has_below(it)),
                Look::Names(it) => writeln!(
                    found,
                    "names {it:?} {:?}",
                    Vec::from_iter(whole.names_in(it))
                ),
                Look::AllBelow(it) => {
                    let all = whole
                        .entries_below(it)
                        .map(|(path, it)| (path, identity(it)));
                    writeln!(found, "all {it:?} {:?}", Vec::from_iter(all))
                }
            }
            .ok()?;
        }
        Some(Digest::of(found.as_bytes()))
    }
}

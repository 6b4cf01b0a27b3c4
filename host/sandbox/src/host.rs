//! What a templater may ask of whoever runs it.
//!
//! The sandbox meters these calls and holds no policy: which paths are served
//! and what is granted is up to the implementation. Arguments come straight
//! from the plugin.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub trait TemplaterHost: Send + Sync {
    fn kind_of(&self, path: &str) -> Result<EntryKind, HostError>;

    /// A directory's own entries, in any order.
    fn list(&self, path: &str) -> Result<Vec<DirEntry>, HostError>;

    /// Need not read more than one byte past the budget: the render ends there.
    fn read(&self, path: &str, budget: Budget) -> Result<Vec<u8>, HostError>;

    /// The value remembered under `key` for this app and plugin.
    fn recall(&self, key: &str) -> Result<Option<String>, HostError>;

    /// Remembers `value` under `key`, in place of any other.
    fn store(&self, key: &str, value: &str) -> Result<(), HostError>;

    /// The value first stored under `key`, which may be `candidate`.
    fn remember(&self, key: &str, candidate: String) -> Result<String, HostError> {
        match self.recall(key)? {
            Some(value) => Ok(value),
            None => self.store(key, &candidate).map(|()| candidate),
        }
    }

    /// The live objects that match, as JSON text.
    fn lookup(&self, _query: &Query, _budget: Budget) -> Result<Vec<String>, HostError> {
        Err(HostError::not_granted("looking up objects"))
    }

    fn resolve_image(&self, _reference: &str, _budget: Budget) -> Result<String, HostError> {
        Err(HostError::not_granted("resolving image tags"))
    }

    fn fetch(&self, _remote: &Remote, _budget: Budget) -> Result<Fetched, HostError> {
        Err(HostError::not_granted("fetching other sources"))
    }

    /// A call that the contract does not name. JSON text in and out.
    fn call(&self, name: &str, _argument: &str, _budget: Budget) -> Result<String, HostError> {
        Err(HostError::no_call(name))
    }

    /// What the plugin's next random bytes follow from, if they are to be the same in another call.
    fn next_seed(&self) -> Option<String> {
        None
    }
}

/// What is left of the render's host-call limits. The sandbox cannot interrupt
/// a host call, so one that waits must give up after `time`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub bytes: usize,
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum EntryKind {
    File,
    Directory,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DirEntry {
    pub name: String,
    pub kind: EntryKind,
}

/// One object, or without a name a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

/// A source to add to the tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remote {
    /// `git`, `http`, `oci` or `chart`.
    pub kind: String,
    pub url: String,
    pub name: Option<String>,
    pub version: Option<String>,
    pub digest: Option<String>,
}

/// Where a fetched source is in the tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fetched {
    pub path: String,
    pub kind: EntryKind,
}

/// Goes to the plugin, which decides whether the render can go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize)]
#[error("{message}")]
pub struct HostError {
    pub kind: HostErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum HostErrorKind {
    NotFound,
    NotGranted,
    Unsupported,
    Failed,
}

impl HostError {
    pub fn not_found(path: &str) -> Self {
        Self {
            kind: HostErrorKind::NotFound,
            message: format!("`{path}` does not exist"),
        }
    }

    /// `action` is a phrase such as "looking up objects".
    pub fn not_granted(action: &str) -> Self {
        Self {
            kind: HostErrorKind::NotGranted,
            message: format!("{action} is not granted to this plugin"),
        }
    }

    pub fn no_call(name: &str) -> Self {
        Self {
            kind: HostErrorKind::Unsupported,
            message: format!("this Belay has no host call named `{name}`"),
        }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self {
            kind: HostErrorKind::Failed,
            message: message.into(),
        }
    }
}

//! A templater's way out, behind a trait so that tests can stand in for Belay.

use super::{Entry, EntryKind, ErrorKind, Fetched, HostError, Query, Remote};
use crate::bindings::templater::belay::plugin::{extension, granted, random, remembered, source};

/// What a templater or a reader may ask for. Paths start from those of the request's inputs.
pub trait Host {
    /// Whether `path` is a file or a directory.
    fn kind_of(&mut self, path: &str) -> Result<EntryKind, HostError>;

    /// A directory's own entries, in name order.
    fn list(&mut self, path: &str) -> Result<Vec<Entry>, HostError>;

    /// A file's bytes.
    fn read(&mut self, path: &str) -> Result<Vec<u8>, HostError>;

    /// A UTF-8 file's text, without any byte-order mark.
    fn read_text(&mut self, path: &str) -> Result<String, HostError> {
        let mut text = String::from_utf8(self.read(path)?)
            .map_err(|_| error(ErrorKind::Failed, format!("`{path}` is not UTF-8 text")))?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(text)
    }

    /// Secure random bytes. [`remember`](Self::remember) what you make of them.
    fn random(&mut self, count: u32) -> Vec<u8>;

    /// The value first stored under `key` for this app, which may be `candidate`.
    fn remember(&mut self, key: &str, candidate: &str) -> Result<String, HostError>;

    /// The value stored under `key`, if any.
    fn recall(&mut self, key: &str) -> Result<Option<String>, HostError>;

    /// Stores `value` under `key`, in place of any other.
    fn replace(&mut self, key: &str, value: &str) -> Result<(), HostError>;

    /// Live objects, as JSON text. Needs a grant.
    fn lookup(&mut self, _query: &Query) -> Result<Vec<String>, HostError> {
        Err(error(ErrorKind::NotGranted, "lookup is not granted"))
    }

    /// An image reference by digest. Needs a grant.
    fn resolve_image(&mut self, _reference: &str) -> Result<String, HostError> {
        Err(error(ErrorKind::NotGranted, "resolve-image is not granted"))
    }

    /// Adds a remote source to the tree. Needs a grant.
    fn fetch(&mut self, _remote: &Remote) -> Result<Fetched, HostError> {
        Err(error(ErrorKind::NotGranted, "fetch is not granted"))
    }

    /// A host call that is newer than the contract. JSON text in and out.
    fn call(&mut self, name: &str, _argument: &str) -> Result<String, HostError> {
        let message = format!("there is no host call named `{name}`");
        Err(error(ErrorKind::Unsupported, message))
    }
}

pub(super) fn error(kind: ErrorKind, message: impl Into<String>) -> HostError {
    let message = message.into();
    HostError { kind, message }
}

/// The real host.
pub(crate) struct Belay;

impl Host for Belay {
    fn kind_of(&mut self, path: &str) -> Result<EntryKind, HostError> {
        source::kind_of(path)
    }

    fn list(&mut self, path: &str) -> Result<Vec<Entry>, HostError> {
        source::list_directory(path)
    }

    fn read(&mut self, path: &str) -> Result<Vec<u8>, HostError> {
        source::read(path)
    }

    fn random(&mut self, count: u32) -> Vec<u8> {
        random::bytes(count)
    }

    fn remember(&mut self, key: &str, candidate: &str) -> Result<String, HostError> {
        remembered::remember(key, candidate)
    }

    fn recall(&mut self, key: &str) -> Result<Option<String>, HostError> {
        remembered::recall(key)
    }

    fn replace(&mut self, key: &str, value: &str) -> Result<(), HostError> {
        remembered::replace(key, value)
    }

    fn lookup(&mut self, query: &Query) -> Result<Vec<String>, HostError> {
        granted::lookup(query)
    }

    fn resolve_image(&mut self, reference: &str) -> Result<String, HostError> {
        granted::resolve_image(reference)
    }

    fn fetch(&mut self, remote: &Remote) -> Result<Fetched, HostError> {
        granted::fetch(remote)
    }

    fn call(&mut self, name: &str, argument: &str) -> Result<String, HostError> {
        extension::call(name, argument)
    }
}

//! The host as one template sees it.

use belay_sdk::log;
use belay_sdk::template::{Entry, EntryKind, Host, HostError};

/// Remembers nothing, so that two releases with one values file get different random values.
pub struct Forgetful<'a> {
    host: &'a mut dyn Host,
    file: &'a str,
}

impl<'a> Forgetful<'a> {
    pub fn new(host: &'a mut dyn Host, file: &'a str) -> Self {
        Self { host, file }
    }
}

impl Host for Forgetful<'_> {
    fn kind_of(&mut self, path: &str) -> Result<EntryKind, HostError> {
        self.host.kind_of(path)
    }

    fn list(&mut self, path: &str) -> Result<Vec<Entry>, HostError> {
        self.host.list(path)
    }

    fn read(&mut self, path: &str) -> Result<Vec<u8>, HostError> {
        self.host.read(path)
    }

    fn random(&mut self, count: u32) -> Vec<u8> {
        log::warn(&format!(
            "{} makes a random value, which is new in each run; Belay keeps those that a chart makes",
            self.file
        ));
        self.host.random(count)
    }

    fn remember(&mut self, _: &str, candidate: &str) -> Result<String, HostError> {
        Ok(candidate.into())
    }

    fn recall(&mut self, _: &str) -> Result<Option<String>, HostError> {
        Ok(None)
    }

    fn replace(&mut self, _: &str, _: &str) -> Result<(), HostError> {
        Ok(())
    }

    fn call(&mut self, name: &str, argument: &str) -> Result<String, HostError> {
        self.host.call(name, argument)
    }
}

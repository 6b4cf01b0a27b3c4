//! The host of the bundled `sops` plugin, which alone may ask for keys.

use std::sync::Arc;

use belay_keys::Keyring;
use belay_sandbox::{Budget, DirEntry, EntryKind, HostError, TemplaterHost};

use super::host::Host;

pub struct KeyHost {
    pub host: Arc<Host>,
    pub keyring: Arc<Keyring>,
}

impl TemplaterHost for KeyHost {
    fn kind_of(&self, path: &str) -> Result<EntryKind, HostError> {
        self.host.kind_of(path)
    }

    fn list(&self, path: &str) -> Result<Vec<DirEntry>, HostError> {
        self.host.list(path)
    }

    fn read(&self, path: &str, budget: Budget) -> Result<Vec<u8>, HostError> {
        self.host.read(path, budget)
    }

    fn recall(&self, key: &str) -> Result<Option<String>, HostError> {
        self.host.recall(key)
    }

    fn store(&self, key: &str, value: &str) -> Result<(), HostError> {
        self.host.store(key, value)
    }

    fn call(&self, name: &str, argument: &str, budget: Budget) -> Result<String, HostError> {
        match self.keyring.call(name, argument, budget.time) {
            Some(answer) => {
                serde_json::to_string(&answer).map_err(|it| HostError::failed(it.to_string()))
            }
            None => self.host.call(name, argument, budget),
        }
    }
}

//! The host of the bundled `sops` plugin, which alone may ask for keys.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use belay_keys::Keyring;
use belay_sandbox::{Budget, DirEntry, EntryKind, HostError, TemplaterHost};
use serde::Deserialize;

use super::decryptor::Leniency;
use super::host::Host;

pub struct KeyHost {
    pub host: Arc<Host>,
    pub keyring: Arc<Keyring>,
    pub leniency: Leniency,
    pub closed: Closed,
}

/// The files that have been given placeholders: what was lacking, and the file's MAC.
pub type Closed = Arc<Mutex<BTreeMap<String, String>>>;

#[derive(Deserialize)]
struct ClosedFile {
    file: String,
    mac: String,
    why: String,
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
        match name {
            "sops.without-mac" => return Ok(self.leniency.of_edited_files.to_string()),
            "sops.without-key" if self.leniency.of_missing_keys => {
                let ClosedFile { file, mac, why } = serde_json::from_str(argument)
                    .map_err(|it| HostError::failed(it.to_string()))?;
                let mut closed = self.closed.lock().unwrap_or_else(PoisonError::into_inner);
                closed.insert(format!("the key for `{file}`: {why}"), mac);
                return Ok(true.to_string());
            }
            _ => {}
        }
        match self.keyring.call(name, argument, budget.time) {
            Some(answer) => {
                serde_json::to_string(&answer).map_err(|it| HostError::failed(it.to_string()))
            }
            None => self.host.call(name, argument, budget),
        }
    }
}

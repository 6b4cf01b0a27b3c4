//! One holder's try at one key.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::{Holder, Keyring, Opened};

/// With its retries. It leaves time for a file's other keys.
const LONGEST_REQUEST: Duration = Duration::from_secs(30);

pub struct Attempt<'a> {
    pub keyring: &'a Keyring,
    pub holder: &'a Holder,
    pub deadline: Instant,
}

impl Attempt<'_> {
    /// Logs in once for all the files of a render, however that ends.
    pub fn login(
        &self,
        name: &str,
        log_in: impl FnOnce() -> Result<String, String>,
    ) -> Result<String, String> {
        let name = format!("login {} {name}", self.holder.is_user);
        let login = (self.keyring.recent).outcome(&name, || log_in().map(String::into_bytes))?;
        Ok(String::from_utf8_lossy(&login).trim().into())
    }

    pub fn wait<T>(&self, request: impl Future<Output = T>) -> Result<T, &'static str> {
        let runtime = self.keyring.runtime.as_ref();
        let runtime = runtime.ok_or("no server can be asked from here")?;
        let deadline = self.deadline.min(Instant::now() + LONGEST_REQUEST);
        let timed = async { tokio::time::timeout_at(deadline.into(), request).await };
        let result = tokio::task::block_in_place(|| runtime.block_on(timed));
        result.map_err(|_| "no answer came in time; check the server, the network and any proxy")
    }
}

/// Does each piece of work once, and has a second caller wait for the first.
#[derive(Default)]
pub struct Memo(Mutex<HashMap<String, Arc<Mutex<Option<Opened>>>>>);

impl Memo {
    pub fn outcome(&self, name: &str, work: impl FnOnce() -> Opened) -> Opened {
        self.keeping(name, work, |_| true)
    }

    /// What has failed is tried again.
    pub fn success(&self, name: &str, work: impl FnOnce() -> Opened) -> Opened {
        self.keeping(name, work, Result::is_ok)
    }

    pub fn keeping(
        &self,
        name: &str,
        work: impl FnOnce() -> Opened,
        is_kept: impl FnOnce(&Opened) -> bool,
    ) -> Opened {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = all.entry(name.into()).or_default().clone();
        drop(all);
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        slot.clone().unwrap_or_else(|| {
            let outcome = work();
            *slot = is_kept(&outcome).then(|| outcome.clone());
            outcome
        })
    }
}

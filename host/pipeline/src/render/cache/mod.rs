//! Spares a plugin a call whose result is known, in renders that are only compared.
//!
//! With the clock and the random bytes fixed, a call is a pure function of its request and of its
//! host's answers. So an earlier result holds if the host, asked the same again, answers the same.

mod trace;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use belay_fetch::oci::Digest;
use belay_fetch::{Cache, MemoryCache};
use belay_sandbox::{
    Budget, LogLine, Plugin, PluginError, ReadRequest, RenderRequest, Rendered, TemplaterHost,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::host::Host;
use crate::Plugins;
use crate::input::DiskCache;
use trace::{Recorder, Trace};

/// For one request, which is the same on each branch that changes only the files that are read.
const MOST_TRACES: usize = 8;
const MEMORY_BYTES: usize = 128 << 20;
/// A new epoch makes every entry useless, but a very old clock would show.
const EPOCH_LASTS: Duration = Duration::from_hours(30 * 24);

pub struct RenderCache {
    disk: DiskCache,
    /// For what must not reach the disk.
    memory: MemoryCache,
    /// A secret has gone into some call, and may go from there into any later one.
    has_secrets: AtomicBool,
    epoch: Epoch,
    /// Stands for this Belay and the epoch.
    edition: String,
    rendered: Mutex<BTreeSet<String>>,
}

/// The clock and the seed of all renders. Nobody who cannot read the cache can guess the seed.
#[derive(Serialize, Deserialize)]
struct Epoch {
    now: SystemTime,
    seed: [u8; 32],
}

impl Epoch {
    fn of(disk: &DiskCache) -> Result<Self> {
        let is_current = |it: &Self| it.now.elapsed().is_ok_and(|age| age < EPOCH_LASTS);
        if let Some(epoch) = get(disk, "epoch").filter(is_current) {
            return Ok(epoch);
        }
        let (now, mut seed) = (SystemTime::now(), [0; 32]);
        getrandom::fill(&mut seed).map_err(anyhow::Error::msg)?;
        let epoch = Self { now, seed };
        put(disk, "epoch", &epoch);
        Ok(epoch)
    }
}

fn get<T: DeserializeOwned>(shelf: &dyn Cache, key: &str) -> Option<T> {
    serde_json::from_slice(&shelf.get(key)?).ok()
}

fn put(shelf: &dyn Cache, key: &str, value: &impl Serialize) {
    if let Ok(json) = serde_json::to_vec(value) {
        shelf.put(key, &json);
    }
}

fn key_of(value: &impl Serialize) -> Option<String> {
    Some(Digest::of(&serde_json::to_vec(value).ok()?).to_string())
}

/// One call of a plugin.
pub(super) struct Call<'a> {
    pub plugins: &'a Plugins,
    pub plugin: &'a Plugin,
    pub host: &'a Host,
    /// `host`, or what stands in front of it.
    pub served: Arc<dyn TemplaterHost>,
    pub log: &'a mut Vec<LogLine>,
}

type Run<R, T> =
    fn(&Plugin, R, Arc<dyn TemplaterHost>, &mut Vec<LogLine>) -> Result<T, PluginError>;

impl Call<'_> {
    pub fn render(self, request: RenderRequest) -> Result<Rendered, PluginError> {
        let Some(cache) = &self.plugins.render_cache else {
            return self.plugin.render(request, self.served, self.log);
        };
        let (app, now) = (
            format!("{}/{}", request.namespace, request.app),
            cache.epoch.now,
        );
        cache.answer(
            self,
            Some(app),
            RenderRequest { now, ..request },
            Plugin::render,
        )
    }

    pub fn read(self, request: ReadRequest) -> Result<String, PluginError> {
        match &self.plugins.render_cache {
            Some(cache) => {
                let now = cache.epoch.now;
                cache.answer(self, None, ReadRequest { now, ..request }, Plugin::read)
            }
            None => self.plugin.read(request, self.served, self.log),
        }
    }
}

impl RenderCache {
    /// With `has_secrets`, as when a key or a login may be used, it stores no result on disk.
    pub fn open(has_secrets: bool) -> Result<Self> {
        let disk = DiskCache::named("renders");
        let epoch = Epoch::of(&disk)?;
        // Its size tells builds of one version apart, and stays when CI installs it anew.
        let program = std::env::current_exe().and_then(std::fs::metadata);
        let belay = (env!("CARGO_PKG_VERSION"), program.ok().map(|it| it.len()));
        Ok(Self {
            edition: serde_json::to_string(&(belay, &epoch))?,
            epoch,
            disk,
            memory: MemoryCache::new(MEMORY_BYTES),
            has_secrets: has_secrets.into(),
            rendered: Mutex::default(),
        })
    }

    /// The apps for which a templater has had to run, each as `NAMESPACE/NAME`.
    pub fn rendered(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.rendered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_secrets(&self) -> bool {
        self.has_secrets.load(Ordering::SeqCst)
    }

    /// What a caller has made of results, and has stored under `key`.
    pub fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        get(&self.disk, &format!("{} {key}", self.edition))
    }

    pub fn store(&self, key: &str, value: &impl Serialize) {
        if !self.has_secrets() {
            put(&self.disk, &format!("{} {key}", self.edition), value);
        }
    }

    fn answer<R: Serialize, T: Serialize + DeserializeOwned>(
        &self,
        call: Call,
        app: Option<String>,
        request: R,
        run: Run<R, T>,
    ) -> Result<T, PluginError> {
        let key = key_of(&(&self.edition, call.plugin.digest(), &request));
        if let Some((result, mut log)) = key.as_ref().and_then(|it| self.find(it, &call)) {
            call.log.append(&mut log);
            return Ok(result);
        }
        let seed = format!("{:?} {app:?} {}", self.epoch.seed, call.plugin.name());
        let recorder = Arc::new(Recorder::new(call.served, seed));
        self.rendered().extend(app);
        let result = run(call.plugin, request, recorder.clone(), call.log);
        let notes = std::mem::take(&mut *recorder.notes());
        (self.has_secrets).fetch_or(notes.has_variable, Ordering::SeqCst);
        if let (Some(key), Ok(result)) = (key, &result) {
            self.keep(&key, notes.trace, &(result, &*call.log));
        }
        result
    }

    /// Leaves the host as the plugin would have.
    fn find<T: DeserializeOwned>(&self, key: &str, call: &Call) -> Option<(T, Vec<LogLine>)> {
        let limits = call.plugins.sandbox.limits();
        let budget = Budget {
            bytes: limits.host_call_bytes,
            time: limits.host_call_time,
        };
        let untouched = call.host.state().clone();
        for shelf in [&self.memory as &dyn Cache, &self.disk] {
            for trace in get::<Vec<Trace>>(shelf, key).unwrap_or_default() {
                if trace.holds_for(&*call.served, budget)
                    && let Some(found) = get(shelf, &key_of(&(key, &trace))?)
                {
                    return Some(found);
                }
                *call.host.state() = untouched.clone();
            }
        }
        None
    }

    fn keep(&self, key: &str, trace: Trace, result: &impl Serialize) {
        let shelf: &dyn Cache = match self.has_secrets() {
            true => &self.memory,
            false => &self.disk,
        };
        let Some(place) = key_of(&(key, &trace)) else {
            return;
        };
        put(shelf, &place, result);
        let mut traces: Vec<Trace> = get(shelf, key).unwrap_or_default();
        traces.retain(|it| *it != trace);
        traces.insert(0, trace);
        traces.truncate(MOST_TRACES);
        put(shelf, key, &traces);
    }
}

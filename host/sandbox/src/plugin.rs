//! A loaded plugin. Every call gets a fresh instance, so calls share nothing.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use wasmtime::Store;

use crate::guest::{self, Guest};
use crate::{
    CheckRequest, Description, Entry, Limits, LogLine, PluginError, ReadRequest, RenderRequest,
    Rendered, TemplaterHost, Verdict, Want, v1,
};

type Observer = Box<dyn Fn(&str, Duration, bool) + Send + Sync>;

static OBSERVER: OnceLock<Observer> = OnceLock::new();

/// Has `observer` told of each call in this process: the plugin's name, the time taken, and
/// whether it succeeded. Only the first observer counts.
pub fn observe_calls(observer: impl Fn(&str, Duration, bool) + Send + Sync + 'static) {
    OBSERVER.get_or_init(|| Box::new(observer));
}

/// Cheap to clone, and callable from many threads at once.
///
/// Each call appends what the plugin logged to `log`, also when it fails.
#[derive(Clone)]
pub struct Plugin {
    entry: Entry,
    digest: String,
    linked: Arc<v1::Linked>,
    limits: Limits,
    /// JSON text.
    config: Arc<str>,
    /// Set once the rule has said that it wants these for every object, which saves a call.
    wants: OnceLock<Vec<Want>>,
}

impl Plugin {
    pub(crate) fn new(
        entry: Entry,
        digest: String,
        linked: Arc<v1::Linked>,
        limits: Limits,
    ) -> Self {
        Self {
            entry,
            digest,
            linked,
            limits,
            config: "null".into(),
            wants: OnceLock::new(),
        }
    }

    pub fn name(&self) -> &str {
        self.entry.name()
    }

    /// The digest of the very bytes that were loaded. Bind grants to this one.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The names of what it imports, and of what it exports.
    pub fn interfaces(&self) -> (Vec<String>, Vec<String>) {
        self.linked.interfaces()
    }

    /// The same wait rule with a configuration, which every call is given.
    pub fn with_config(self, config: &serde_json::Value) -> Self {
        Self {
            config: config.to_string().into(),
            wants: OnceLock::new(),
            ..self
        }
    }

    /// Asks the plugin itself, with its configuration, and uses no cache.
    pub fn describe(&self) -> Result<Description, PluginError> {
        let log = &mut Vec::new();
        let rule = self.run(None, log, |store| {
            self.linked.describe_rule(store, &self.config)
        })?;
        let templater = self.run(None, log, |store| self.linked.describe_templater(store))?;
        let reader = self.run(None, log, |store| self.linked.describe_reader(store))?;
        Ok(Description {
            digest: Some(self.digest.clone()),
            rule,
            templater,
            reader,
        })
    }

    /// The other objects that the rule needs in order to judge `object`.
    pub fn related(&self, object: &str, log: &mut Vec<LogLine>) -> Result<Vec<Want>, PluginError> {
        if let Some(wants) = self.wants.get() {
            return Ok(wants.clone());
        }
        let (wants, same_for_all) = self.run(None, log, |store| {
            self.linked.related(store, object, &self.config)
        })?;
        if same_for_all {
            self.wants.get_or_init(|| wants.clone());
        }
        Ok(wants)
    }

    /// `None` if the rule abstains.
    pub fn check(
        &self,
        request: CheckRequest,
        log: &mut Vec<LogLine>,
    ) -> Result<Option<Verdict>, PluginError> {
        self.run(None, log, |store| {
            self.linked.check(store, request, &self.config)
        })
    }

    /// `host` is called on this same thread.
    pub fn render(
        &self,
        request: RenderRequest,
        host: Arc<dyn TemplaterHost>,
        log: &mut Vec<LogLine>,
    ) -> Result<Rendered, PluginError> {
        self.run(Some(host), log, |store| self.linked.render(store, request))
    }

    /// The stack, as JSON text. `host` is called on this same thread.
    pub fn read(
        &self,
        request: ReadRequest,
        host: Arc<dyn TemplaterHost>,
        log: &mut Vec<LogLine>,
    ) -> Result<String, PluginError> {
        self.run(Some(host), log, |store| self.linked.read(store, request))
    }

    fn run<T>(
        &self,
        host: Option<Arc<dyn TemplaterHost>>,
        log: &mut Vec<LogLine>,
        call: impl FnOnce(&mut Store<Guest>) -> wasmtime::Result<T>,
    ) -> Result<T, PluginError> {
        let started = Instant::now();
        let result = guest::run(self.linked.engine(), self.limits, host, log, call);
        if let Some(observer) = OBSERVER.get() {
            observer(self.name(), started.elapsed(), result.is_ok());
        }
        result.map_err(|problem| self.entry.error(problem))
    }
}

impl std::fmt::Debug for Plugin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Plugin({}@{})", self.name(), self.digest)
    }
}

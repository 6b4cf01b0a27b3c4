//! Describes and loads plugins, doing as little as the caches allow.

use std::any::Any;
use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::cache::{Cache, Key};
use crate::runtime::Runtime;
use crate::{Contents, Description, Entry, Limits, Origin, Plugin, PluginError, Problem};
use crate::{bundled, v1};

/// Shared by all threads. Does nothing until a plugin is described or loaded.
pub struct Sandbox {
    limits: Limits,
    cache_dir: Option<PathBuf>,
    cache: OnceLock<Option<Cache>>,
    runtime: OnceLock<Result<Runtime, String>>,
    /// By digest. Threads that want the same plugin wait for one compilation.
    linked: Mutex<HashMap<String, Arc<Linking>>>,
    on_long_compile: Box<Listener>,
}

/// A smaller plugin compiles before anyone wonders why nothing happens.
const LONG_COMPILE_BYTES: usize = 1 << 20;

type Listener = dyn Fn(&Entry) -> Box<dyn Any> + Send + Sync;
type Linking = OnceLock<Result<Arc<v1::Linked>, Problem>>;

impl Sandbox {
    /// Without a `cache_dir`, every process compiles the plugins that it uses.
    pub fn new(cache_dir: Option<PathBuf>, limits: Limits) -> Self {
        Self {
            limits,
            cache_dir,
            cache: OnceLock::new(),
            runtime: OnceLock::new(),
            linked: Mutex::default(),
            on_long_compile: Box::new(|_| Box::new(())),
        }
    }

    /// Has `listener` told when a large plugin is about to be compiled. What it returns is
    /// dropped once that is over.
    pub fn on_long_compile<T: Any>(
        self,
        listener: impl Fn(&Entry) -> T + Send + Sync + 'static,
    ) -> Self {
        Self {
            on_long_compile: Box::new(move |entry| Box::new(listener(entry))),
            ..self
        }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// What a plugin is for. Only a file not seen before is loaded to find out.
    ///
    /// A bundled plugin that this build lacks is described all the same, and it
    /// is [`load`](Self::load) that fails, with [`Problem::NotBuilt`].
    pub fn describe(&self, entry: &Entry) -> Result<Description, PluginError> {
        let by_content = || {
            let contents = entry.read(&self.limits)?;
            self.cached_description(&contents.digest, || {
                self.load_contents(entry, &contents)?.describe()
            })
        };
        let metadata = match entry.origin() {
            Origin::File(path) => entry.metadata(path, &self.limits)?,
            Origin::Pulled(_) => return by_content(),
            Origin::Bundled => {
                return bundled::description(entry.name())
                    .ok_or_else(|| entry.error(Problem::NotBuilt));
            }
        };
        match fingerprint(&metadata, SystemTime::now()) {
            Some(fingerprint) => self.cached_description(&fingerprint, by_content),
            None => by_content(),
        }
    }

    /// Compiles and links a plugin, or takes that from a cache.
    pub fn load(&self, entry: &Entry) -> Result<Plugin, PluginError> {
        self.load_contents(entry, &entry.read(&self.limits)?)
    }

    /// Likewise, for a caller that needs the very bytes that were loaded.
    pub fn load_contents(&self, entry: &Entry, contents: &Contents) -> Result<Plugin, PluginError> {
        let runtime = (self.runtime.get_or_init(Runtime::start).as_ref())
            .map_err(|reason| PluginError::Runtime(reason.clone()))?;
        let linking = {
            let mut linked = self.linked.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(linked.entry(contents.digest.clone()).or_default())
        };
        let on_compile =
            || (contents.bytes.len() >= LONG_COMPILE_BYTES).then(|| (self.on_long_compile)(entry));
        let linked = linking
            .get_or_init(|| {
                runtime
                    .link(contents, self.cache(), &on_compile)
                    .map(Arc::new)
            })
            .clone()
            .map_err(|problem| entry.error(problem))?;
        let digest = contents.digest.clone();
        Ok(Plugin::new(entry.clone(), digest, linked, self.limits))
    }

    fn cached_description(
        &self,
        identity: &str,
        describe: impl FnOnce() -> Result<Description, PluginError>,
    ) -> Result<Description, PluginError> {
        let Some(cache) = self.cache() else {
            return describe();
        };
        // Another Belay may load other contract versions, or describe more.
        let identity = format!("{} readers {identity}", env!("CARGO_PKG_VERSION"));
        let key = Key::new("description", &identity);
        if let Some(Ok(known)) = cache.get(&key).map(|json| serde_json::from_slice(&json)) {
            return Ok(known);
        }
        let description = describe()?;
        if let Ok(json) = serde_json::to_vec(&description) {
            cache.put(&key, &json);
        }
        Ok(description)
    }

    fn cache(&self) -> Option<&Cache> {
        let open = || Cache::open(self.cache_dir.as_deref()?, "compiled");
        self.cache.get_or_init(open).as_ref()
    }
}

/// Stands for a file's content without reading it.
///
/// The change time moves with every write and cannot be set back, but it is
/// coarse: a file changed just now could change again unseen, so it gets none.
fn fingerprint(file: &Metadata, now: SystemTime) -> Option<String> {
    const SETTLED_AFTER_SECONDS: i64 = 2;
    let now = i64::try_from(now.duration_since(UNIX_EPOCH).ok()?.as_secs()).ok()?;
    let identity = (file.dev(), file.ino(), file.len());
    let times = (
        file.ctime(),
        file.ctime_nsec(),
        file.mtime(),
        file.mtime_nsec(),
    );
    (now.saturating_sub(file.ctime()) > SETTLED_AFTER_SECONDS)
        .then(|| format!("{identity:?} {times:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn only_a_settled_file_has_a_fingerprint_and_a_write_changes_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let before = file.as_file().metadata().unwrap();
        let written = before.modified().unwrap();
        let later = written + Duration::from_secs(3600);
        assert_eq!(fingerprint(&before, written), None);
        assert!(fingerprint(&before, later).is_some());

        std::fs::write(&file, "changed").unwrap();
        let after = file.as_file().metadata().unwrap();
        assert_ne!(fingerprint(&before, later), fingerprint(&after, later));
    }
}

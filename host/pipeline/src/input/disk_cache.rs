//! Keeps what a user has downloaded or rendered for later runs, within a bound.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use belay_fetch::MemoryCache;
use belay_sandbox::{Cache, Key, default_cache_dir};

const MAX_BYTES: u64 = 512 << 20;
/// A sweep looks at every entry, and a git commit can add thousands.
const BYTES_BETWEEN_SWEEPS: u64 = MAX_BYTES / 8;
const SPARE_BYTES: usize = 128 << 20;
const BLOCK_BYTES: u64 = 4096;

type Open = Box<dyn FnOnce() -> Option<Cache> + Send>;

pub struct DiskCache {
    cache: LazyLock<Option<Cache>, Open>,
    written: AtomicU64,
    /// For a machine with nowhere to write.
    spare: MemoryCache,
}

impl DiskCache {
    /// `name` is its directory among Belay's caches.
    pub fn named(name: &'static str) -> Self {
        Self {
            cache: LazyLock::new(Box::new(move || Cache::open(&default_cache_dir()?, name))),
            written: AtomicU64::default(),
            spare: MemoryCache::new(SPARE_BYTES),
        }
    }
}

impl belay_fetch::Cache for DiskCache {
    fn get(&self, identity: &str) -> Option<Vec<u8>> {
        match &*self.cache {
            Some(cache) => cache.get(&Key::new("archive", identity)),
            None => self.spare.get(identity),
        }
    }

    fn put(&self, identity: &str, bytes: &[u8]) {
        let Some(cache) = &*self.cache else {
            return self.spare.put(identity, bytes);
        };
        cache.put(&Key::new("archive", identity), bytes);
        let size = bytes.len() as u64 + BLOCK_BYTES;
        let before = self.written.fetch_add(size, Ordering::Relaxed);
        if before == 0 || before % BYTES_BETWEEN_SWEEPS + size >= BYTES_BETWEEN_SWEEPS {
            cache.sweep_down_to(MAX_BYTES - BYTES_BETWEEN_SWEEPS);
        }
    }
}

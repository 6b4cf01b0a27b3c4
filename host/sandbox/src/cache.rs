//! A directory of checksummed entries, such as native code and descriptions.
//!
//! Native code runs outside the sandbox's checks, so only files that nobody else
//! could have written are read. The checksum is against damage, not forgery. Any
//! trouble is a miss or a skipped write: the cache only ever saves time.

use std::fs::{self, DirBuilder, File, Metadata, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

use crc32fast::Hasher;
use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};

const KEEP_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Whoever makes an entry for longer than this may have been suspended.
const PATIENCE: Duration = Duration::from_secs(120);
const INSTALLED: &str = "lib/belay";
/// It ends an entry, so that the content starts on a page and can be mapped.
type Checksum = [u8; 4];

/// `$BELAY_CACHE_DIR`, else `belay` in the user's cache directory.
pub fn default_cache_dir() -> Option<PathBuf> {
    match env::var_os("BELAY_CACHE_DIR") {
        Some(dir) if !dir.is_empty() => Some(dir.into()),
        _ => Some(
            etcetera::choose_base_strategy()
                .ok()?
                .cache_dir()
                .join("belay"),
        ),
    }
}

/// An entry's file name.
pub struct Key(String);

impl Key {
    /// `identity` is everything that the entry's content depends on.
    pub fn new(sort: &str, identity: &str) -> Self {
        Self(format!("{}.{sort}", hex::encode(Sha256::digest(identity))))
    }

    /// Covers the name too, so that an entry is good under no other key.
    fn checksum(&self, mut content: impl Read) -> io::Result<Checksum> {
        let (mut hasher, mut buffer) = (Hasher::new(), [0; 64 << 10]);
        hasher.update(self.0.as_bytes());
        while let count @ 1.. = content.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
        Ok(hasher.finalize().to_le_bytes())
    }
}

pub struct Cache {
    dir: PathBuf,
    owner: u32,
    /// The most that an entry's permissions may allow.
    mode: u32,
    /// Entries are part of an installation, so taken as they are, like the binary beside them.
    is_installed: bool,
}

impl Cache {
    /// This user's private one. `None` if the directory `name` cannot be made in `root`, or is
    /// open to others.
    pub fn open(root: &Path, name: &str) -> Option<Self> {
        let cache = Self {
            dir: root.join(name),
            // SAFETY: `geteuid` takes no arguments and cannot fail.
            owner: unsafe { libc::geteuid() },
            mode: 0o700,
            is_installed: false,
        };
        let mut builder = DirBuilder::new();
        builder
            .recursive(true)
            .mode(0o700)
            .create(&cache.dir)
            .ok()?;
        let anyone_can_swap_it = fs::metadata(root).ok()?.mode() & 0o002 != 0;
        (!anyone_can_swap_it && cache.trusts(&fs::metadata(&cache.dir).ok()?)).then_some(cache)
    }

    /// `lib/belay` under `prefix`, if it is the work of `owner`, who installed the binary there.
    pub(crate) fn installed(prefix: &Path, owner: u32) -> Option<Self> {
        let cache = Self {
            dir: prefix.join(INSTALLED),
            owner,
            mode: 0o775,
            is_installed: true,
        };
        let is_trusted = |dir| fs::metadata(dir).is_ok_and(|it| cache.trusts(&it));
        let trusted = cache.dir.ancestors().take(3).all(is_trusted);
        trusted.then_some(cache)
    }

    /// Writes an entry that [`installed`](Self::installed) will find.
    pub(crate) fn install(prefix: &Path, key: &Key, content: &[u8]) -> io::Result<()> {
        let dir = prefix.join(INSTALLED);
        fs::create_dir_all(&dir)?;
        write(&dir, key, content, 0o644)
    }

    fn trusts(&self, metadata: &Metadata) -> bool {
        metadata.uid() == self.owner && metadata.mode() & 0o777 & !self.mode == 0
    }

    /// An entry's file, and the length of its content.
    fn file(&self, key: &Key) -> Option<(File, u64)> {
        let file = File::open(self.dir.join(&key.0)).ok()?;
        // Asked of the open file, since the directory may have changed hands.
        let metadata = file.metadata().ok().filter(|it| self.trusts(it))?;
        let length = metadata.len().checked_sub(size_of::<Checksum>() as u64)?;
        Some((file, length))
    }

    /// A file that starts with the entry's content.
    pub(crate) fn checked_file(&self, key: &Key) -> Option<File> {
        let (file, length) = self.file(key)?;
        let is_whole =
            self.is_installed || ends_with(&file, key.checksum((&file).take(length)).ok()?);
        is_whole.then_some(file)
    }

    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let (file, length) = self.file(key)?;
        let mut content = vec![0; usize::try_from(length).ok()?];
        (&file).read_exact(&mut content).ok()?;
        ends_with(&file, key.checksum(&content[..]).ok()?).then_some(content)
    }

    pub fn put(&self, key: &Key, content: &[u8]) {
        // A full or read-only disk costs the next run some time, and nothing else.
        let _ = write(&self.dir, key, content, 0o600);
    }

    /// Waits for any other process that is making this entry, and holds the next one up in turn
    /// until the result is dropped.
    pub(crate) fn claim(&self, key: &Key) -> Option<File> {
        let file = File::create(self.dir.join(&key.0).with_extension("claim")).ok()?;
        let started = Instant::now();
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock))
            && started.elapsed() < PATIENCE
        {
            thread::sleep(Duration::from_millis(10));
        }
        Some(file)
    }

    /// Removes old entries, which every upgrade of Belay or a plugin leaves behind.
    pub fn sweep(&self) {
        self.sweep_down_to(u64::MAX);
    }

    /// Also removes the oldest entries, until the rest take at most `room` bytes of the disk.
    pub fn sweep_down_to(&self, room: u64) {
        let items = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let mut entries = Vec::from_iter(items.filter_map(|item| {
            let metadata = item.metadata().ok()?;
            let age = metadata.modified().ok()?.elapsed().unwrap_or_default();
            Some((
                age,
                metadata.len().max(metadata.blocks() * 512),
                item.file_name(),
            ))
        }));
        entries.sort();
        let mut taken = 0;
        for (age, bytes, name) in entries {
            taken += bytes;
            if age > KEEP_FOR || taken > room {
                let _ = fs::remove_file(self.dir.join(name));
            }
        }
    }
}

fn ends_with(mut rest: &File, checksum: Checksum) -> bool {
    let mut stored = Checksum::default();
    rest.read_exact(&mut stored).is_ok() && stored == checksum
}

fn write(dir: &Path, key: &Key, content: &[u8], mode: u32) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(content)?;
    file.write_all(&key.checksum(content)?)?;
    (file.as_file()).set_permissions(fs::Permissions::from_mode(mode))?;
    file.persist(dir.join(&key.0))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_sweep_keeps_the_newest_entries_that_fit() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path(), "sources").unwrap();
        let keys = ["a", "b", "c"].map(|it| Key::new("archive", it));
        for (key, hours) in keys.iter().zip([2, 3, 1]) {
            cache.put(key, &[1; 400_000]);
            let written = SystemTime::now() - Duration::from_hours(hours);
            cache.file(key).unwrap().0.set_modified(written).unwrap();
        }
        cache.sweep_down_to(1_000_000);
        assert_eq!(keys.map(|it| cache.get(&it).is_some()), [true, false, true]);
    }
}

//! Pulls a plugin that an app names, and that is not installed, into the cache.
//!
//! It is kept apart from the plugin directories, so no other app comes to use it.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result};
use belay_fetch::Fetcher;
use belay_fetch::oci::{Client, Descriptor, Digest, DockerFiles, Reference};
use belay_sandbox::{Entry, Limits, default_cache_dir};

/// The component with this `digest`, from the cache or else from the repository of `source`.
pub async fn pull(
    name: &str,
    source: &str,
    digest: &str,
    limits: &Limits,
    is_offline: bool,
) -> Result<Entry> {
    let (reference, digest): (Reference, Digest) = (source.parse()?, digest.parse()?);
    let cache = default_cache_dir().context("there is no cache; set BELAY_CACHE_DIR")?;
    let directory = cache.join("pulled").join(digest.hex());
    let path = directory.join(format!("{name}.wasm"));
    let entry = Entry::file(&path);
    if (entry.read(limits)).is_ok_and(|contents| contents.digest == digest.as_str()) {
        return Ok(entry);
    }
    let mut client = Client::new(DockerFiles::of_user());
    client.network.is_offline = is_offline;
    (client.network.require_online()).map_err(|problem| belay_fetch::Error::Download {
        name: reference.to_string(),
        problem,
    })?;
    // Asked for as a layer, so that it does not matter where a tag has moved.
    let layer = Descriptor::of_unknown_size(digest);
    let repository = client.open(&reference).await?;
    let bytes = repository.blob(&layer, limits.component_bytes).await?;
    store(&directory, &path, &bytes).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(entry)
}

/// Likewise with the credentials and the cache of `fetcher`, for where there may be no disk.
pub async fn pull_into_memory(
    name: &str,
    source: &str,
    digest: &str,
    limits: &Limits,
    fetcher: &Fetcher,
) -> Result<Entry> {
    let reference: Reference = source.parse()?;
    let source = reference.to_string();
    let bytes = fetcher
        .blob(&source, digest.parse()?, limits.component_bytes)
        .await?;
    Ok(Entry::pulled(name, source, bytes))
}

fn store(directory: &Path, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

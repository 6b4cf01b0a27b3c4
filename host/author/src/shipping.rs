//! Moves plugins to and from registries. Nothing passes either way unless it loads as a plugin.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use belay_fetch::oci::{Client, Interfaces, Reference, Signer};
use belay_sandbox::{Entry, Limits, Plugin, Receipt, Sandbox, default_cache_dir};

use crate::advised;

/// A plugin that could be installed.
pub struct Candidate {
    /// What it is called unless the user says otherwise.
    pub name: String,
    pub(crate) bytes: Vec<u8>,
    pub(crate) digest: String,
    pub(crate) receipt: Option<Receipt>,
}

impl Candidate {
    pub fn read(path: &Path) -> Result<Self> {
        let (plugin, bytes) = load(path)?;
        Ok(Self {
            name: plugin.name().into(),
            digest: plugin.digest().into(),
            bytes,
            receipt: None,
        })
    }

    /// With `signers`, the component is not even downloaded until its signature holds.
    pub async fn pull(client: &Client, reference: &Reference, signers: &[Signer]) -> Result<Self> {
        let repository = client.open(reference).await?;
        // A tag is looked at once, so that it cannot move between the check and the download.
        let (digest, _) = repository.manifest(reference.version()).await?;
        if !signers.is_empty() {
            repository.verify(&digest, signers).await?;
        }
        let limit = Limits::default().component_bytes;
        let component = repository.component(digest.as_str(), limit).await?;

        let file = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
        std::fs::write(&file, component.bytes).context("cannot write a temporary file")?;
        let loaded = Self::read(file.path()).map_err(|error| {
            match error
                .downcast_ref::<belay_sandbox::PluginError>()
                .and_then(|it| it.problem())
            {
                Some(problem) => anyhow!("the plugin in {reference} {problem}"),
                None => error,
            }
        })?;
        let name = reference.repository().rsplit('/').next();
        Ok(Self {
            name: name.unwrap_or_default().into(),
            receipt: Some(Receipt {
                reference: reference.pinned(digest).to_string(),
                digest: loaded.digest.clone(),
                key: signers.first().map(|it| it.fingerprint().to_string()),
            }),
            ..loaded
        })
    }
}

/// Returns `reference` with the digest that it now has, and the component's own digest.
pub async fn push(
    client: &Client,
    file: &Path,
    reference: &Reference,
) -> Result<(Reference, String)> {
    ensure!(
        reference.digest().is_none(),
        advised(
            format!("cannot push to {reference}: a digest is the result of a push"),
            "write REGISTRY/REPOSITORY:TAG",
        )
    );
    let (plugin, bytes) = load(file)?;
    let (imports, exports) = plugin.interfaces();
    let (repository, interfaces) = (
        client.open(reference).await?,
        Interfaces { exports, imports },
    );
    let pushed = repository.push_component(reference.version(), plugin.name(), &bytes, &interfaces);
    Ok((reference.pinned(pushed.await?), plugin.digest().into()))
}

/// The plugin, which has proved that it can describe itself, and its bytes.
fn load(path: &Path) -> Result<(Plugin, Vec<u8>)> {
    let sandbox = Sandbox::new(default_cache_dir(), Limits::default());
    let entry = Entry::file(path);
    let contents = entry.read(sandbox.limits())?;
    let plugin = sandbox.load_contents(&entry, &contents)?;
    plugin.describe()?;
    Ok((plugin, contents.bytes.into_owned()))
}

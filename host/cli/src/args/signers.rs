//! The flags that say whose cosign signature is required.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use belay_fetch::oci::{PublicKey, TrustedRoot};
use belay_manifest::decode;
use belay_spec::Cosigner;

use super::Keyless;

impl Keyless {
    /// One for each file of `keys`, and the keyless one if that is given.
    pub fn cosigners(&self, keys: &[PathBuf]) -> Result<Vec<Cosigner>> {
        let by_key = keys.iter().map(|path| {
            let public_key = text(path)?;
            PublicKey::parse(&path.to_string_lossy(), &public_key)?;
            Ok(Cosigner {
                public_key,
                ..Cosigner::default()
            })
        });
        let keyless = self.cosign_issuer.clone().zip(self.cosign_subject.clone());
        let keyless = keyless.map(|(issuer, subject)| {
            Ok(Cosigner {
                issuer,
                subject,
                ..Cosigner::default()
            })
        });
        by_key.chain(keyless).collect()
    }

    pub fn root(&self) -> Result<Option<TrustedRoot>> {
        let read = |path: &Path| Ok(TrustedRoot::parse(&path.to_string_lossy(), &text(path)?)?);
        self.trusted_root.as_deref().map(read).transpose()
    }
}

pub fn text(path: &Path) -> Result<String> {
    let name = path.to_string_lossy();
    let bytes = belay_budget::read_file(path).with_context(|| format!("cannot read `{name}`"))?;
    Ok(decode(&name, &bytes)?.into_owned())
}

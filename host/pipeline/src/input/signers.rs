//! Whose signature a source must have.

use anyhow::{Context, Result, bail, ensure};
use belay_fetch::oci::{Keyless, PublicKey, Signer, TrustedRoot};
use belay_spec::{Cosigner, Origin, Source};

/// Whom to trust for keyless signatures is the caller's choice, and no app's.
pub fn signers(cosigners: &[Cosigner], root: Option<&TrustedRoot>) -> Result<Vec<Signer>> {
    let signer = |it: &Cosigner| match key(it)? {
        Some(key) => Ok(Signer::Key(key)),
        None => {
            let root = root.context(
                "a keyless signature needs Sigstore's trusted root: pass --trusted-root, \
                 or set `trustedRoot` in the operator's configuration",
            )?;
            Ok(Signer::Keyless(Keyless::new(
                root.clone(),
                &it.issuer,
                &it.subject,
            )?))
        }
    };
    cosigners.iter().map(signer).collect()
}

pub(super) fn check(source: &Source) -> Result<()> {
    let may_be_signed = matches!(
        source.origin,
        Origin::Image(_) | Origin::Bundle(_) | Origin::Chart(_) | Origin::Artifact(_)
    );
    ensure!(
        source.cosign.is_empty() || may_be_signed,
        "only what is in an OCI registry can have a cosign signature"
    );
    source.cosign.iter().try_for_each(|it| key(it).map(drop))
}

/// `None` for a keyless signer.
fn key(cosigner: &Cosigner) -> Result<Option<PublicKey>> {
    let Cosigner {
        public_key,
        issuer,
        subject,
    } = cosigner;
    match [public_key, issuer, subject].map(|it| !it.is_empty()) {
        [true, false, false] => Ok(Some(PublicKey::parse("publicKey", public_key)?)),
        [false, true, true] => Ok(None),
        _ => {
            bail!("each entry of `cosign` needs a `publicKey`, or else an `issuer` and a `subject`")
        }
    }
}

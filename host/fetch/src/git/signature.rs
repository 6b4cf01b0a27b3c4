//! Checks that a commit or a tag is signed by a trusted SSH or PGP key. No I/O.

use std::time::SystemTime;

use gix_object::{CommitRefIter, Kind, TagRefIter};
use russh::keys::ssh_key::SshSig;
use russh::keys::{HashAlg, PublicKey, parse_public_key_base64};

use super::objects::Object;
use super::pgp;
use crate::ErrorKind::{Policy, Setting};
use crate::Failure;

/// What keeps a signature of something else from passing for one of a commit.
const NAMESPACE: &str = "git";

/// One of `objects`, each with what to call it, must be signed. `keys` holds PGP keys in armour,
/// and SSH keys as lines of a `.pub` file.
pub fn require(objects: &[(String, Object)], keys: &str) -> Result<(), Failure> {
    let unusable = |problem: String| {
        (Setting.because(format!("the signers' keys cannot be used: {problem}")))
            .advising("give what `gpg --export --armor` prints, or the lines of SSH `.pub` files")
    };
    let (ssh, pgp) = (ssh_keys(keys), pgp::Keyring::parse(keys).map_err(unusable)?);
    if ssh.is_empty() && pgp.is_empty() {
        return Err(unusable("there is no public key that may sign".into()));
    }
    let mut problems = Vec::new();
    for (name, object) in objects {
        let outcome = match split(object) {
            None => Err("is not signed".into()),
            Some((signature, text)) if signature.contains("BEGIN SSH SIGNATURE") => {
                check_ssh(&ssh, &signature, &text)
            }
            Some((signature, text)) => {
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                pgp.check(&signature, &text, now.as_secs())
            }
        };
        match outcome {
            Ok(()) => return Ok(()),
            Err(problem) => problems.push(format!("{name} {problem}")),
        }
    }
    Err(Policy
        .because(problems.join(", and "))
        .advising("sign it with a trusted key, or add the signer's public key to the trusted ones"))
}

/// The signature, and what it is of.
fn split(object: &Object) -> Option<(String, Vec<u8>)> {
    let (signature, text) = if object.kind == Kind::Tag {
        let (signature, text) = TagRefIter::signature(&object.data)?;
        (signature.data.to_string(), text)
    } else {
        let found = CommitRefIter::signature(&object.data, gix_hash::Kind::Sha1);
        let (signature, text) = found.ok()??;
        (signature.to_string(), text)
    };
    Some((signature, text.to_bstring().into()))
}

/// A line may start with its principals, as in git's file of allowed signers. One with options or
/// a marker is not taken, since they would limit it. `@revoked` overrules any other line of its key.
fn ssh_keys(text: &str) -> Vec<PublicKey> {
    const FOR_GIT: &str = "namespaces=\"git\"";
    let lines = text
        .lines()
        .map(|it| it.trim_start_matches('\u{feff}').trim());
    let revoked = lines.clone().filter(|it| it.starts_with("@revoked"));
    let revoked = revoked.flat_map(str::split_whitespace);
    let revoked = Vec::from_iter(revoked.flat_map(parse_public_key_base64));
    let key = |line: &str| {
        let (first, rest) = line.split_once(char::is_whitespace)?;
        if first == "cert-authority" || (first.contains("=\"") && first != FOR_GIT) {
            return None;
        }
        let rest = rest.trim_start().trim_start_matches(FOR_GIT).trim_start();
        line.parse().or_else(|_| rest.parse()).ok()
    };
    lines
        .filter(|it| !it.starts_with(['#', '@']))
        .filter_map(key)
        .filter(|key: &PublicKey| revoked.iter().all(|it| it.key_data() != key.key_data()))
        .collect()
}

fn check_ssh(keys: &[PublicKey], signature: &str, text: &[u8]) -> Result<(), String> {
    let signature = SshSig::from_pem(signature).map_err(|_| "has a damaged signature")?;
    let signer = signature.public_key();
    let Some(key) = keys.iter().find(|it| it.key_data() == signer) else {
        let fingerprint = signer.fingerprint(HashAlg::Sha256);
        return Err(format!(
            "is signed by the SSH key {fingerprint}, which is not trusted"
        ));
    };
    (key.verify(NAMESPACE, text, &signature)).map_err(|_| "does not match its signature".into())
}

#[cfg(test)]
mod tests {
    use russh::keys::PrivateKey;
    use russh::keys::ssh_key::private::Ed25519Keypair;

    #[test]
    fn a_key_that_is_revoked_or_limited_is_not_trusted() {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&[1; 32]));
        let key = key.public_key().to_openssh().unwrap();
        for (text, want) in [
            ("KEY", 1),
            ("me@a.test namespaces=\"git\" KEY", 1),
            ("@revoked KEY", 0),
            ("KEY\n@revoked * KEY", 0),
            ("@cert-authority KEY", 0),
            ("valid-before=\"20200101\" KEY", 0),
        ] {
            assert_eq!(
                super::ssh_keys(&text.replace("KEY", &key)).len(),
                want,
                "{text}"
            );
        }
    }
}

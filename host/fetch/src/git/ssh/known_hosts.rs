//! Reads what a `known_hosts` file says of one server. No I/O.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::{PublicKey, parse_public_key_base64};

use crate::ErrorKind::Policy;
use crate::Failure;
use crate::wildcard;

/// The keys that the server may show. There is at least one.
pub fn keys_of(host: &str, port: u16, known_hosts: &str) -> Result<Vec<PublicKey>, Failure> {
    let bare = host.to_lowercase();
    let name = match port {
        22 => bare.clone(),
        port => format!("[{bare}]:{port}"),
    };
    let (mut keys, mut portless, mut revoked) = (Vec::new(), Vec::new(), Vec::new());
    for line in known_hosts.lines() {
        let words: Vec<_> = line
            .trim_start_matches('\u{feff}')
            .split_whitespace()
            .collect();
        match words[..] {
            // A key that has got out is no better under another name.
            ["@revoked", _, _, key, ..] => revoked.extend(parse_public_key_base64(key)),
            [hosts, _, key, ..] if !hosts.starts_with(['#', '@']) && names(hosts, &name) => {
                // As for ssh, a line that cannot be read spoils no other.
                keys.extend(parse_public_key_base64(key));
            }
            [hosts, _, key, ..] if !hosts.starts_with(['#', '@']) && names(hosts, &bare) => {
                portless.extend(parse_public_key_base64(key));
            }
            _ => {}
        }
    }
    // As for ssh, these count for a port that has no line of its own.
    if keys.is_empty() {
        keys = portless;
    }
    if keys.is_empty() {
        return Err(Policy.because(format!(
            "the server is not in known_hosts; add its key, which `ssh-keyscan -p {port} {host}` prints"
        )).advising("compare the key's fingerprint with the one that the server's owner publishes"));
    }
    keys.retain(|key| revoked.iter().all(|it| it.key_data() != key.key_data()));
    match keys.is_empty() {
        true => Err(Policy.because("known_hosts marks the server's key as revoked")),
        false => Ok(keys),
    }
}

/// The keys of a `RevokedHostKeys` file as lines of `known_hosts`. None if it has anything else.
pub fn revocations(text: &str) -> Option<String> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let revocation = |line: &str| {
        parse_public_key_base64(line.split_whitespace().nth(1)?).ok()?;
        Some(format!("\n@revoked * {line}"))
    };
    (lines.filter(|it| !it.is_empty() && !it.starts_with('#')))
        .map(revocation)
        .collect()
}

fn names(patterns: &str, host: &str) -> bool {
    let mut exceptions = patterns.split(',').filter_map(|it| it.strip_prefix('!'));
    let fits = |pattern| wildcard::fits(pattern, host) || is_hash_of(pattern, host).is_some();
    patterns.split(',').any(fits) && !exceptions.any(fits)
}

/// A hashed name is `|1|SALT|HASH`.
fn is_hash_of(pattern: &str, host: &str) -> Option<()> {
    let (salt, hash) = pattern.strip_prefix("|1|")?.split_once('|')?;
    let mac = Hmac::<sha1::Sha1>::new_from_slice(&BASE64_STANDARD.decode(salt).ok()?).ok()?;
    let hash = BASE64_STANDARD.decode(hash).ok()?;
    mac.chain_update(host).verify_slice(&hash).ok()
}

#[cfg(test)]
mod tests {
    use russh::keys::PrivateKey;
    use russh::keys::ssh_key::private::Ed25519Keypair;

    use super::*;

    #[test]
    fn only_keys_that_are_named_and_not_revoked_are_trusted() {
        let [old, new] = [1, 2].map(|seed| {
            let key = PrivateKey::from(Ed25519Keypair::from_seed(&[seed; 32]));
            key.public_key().to_openssh().unwrap()
        });
        let cases = [
            ("by name", "\u{feff}other,GIT.a.test OLD comment\r\n", "OLD"),
            ("by pattern", "*.a.tes? OLD", "OLD"),
            ("excepted", "*.a.test,!git.* OLD", "not in known_hosts"),
            (
                "another port",
                "[git.a.test]:2222 OLD",
                "not in known_hosts",
            ),
            ("a comment", "#,git.a.test OLD", "not in known_hosts"),
            (
                "an authority",
                "@cert-authority * OLD",
                "not in known_hosts",
            ),
            ("revoked later", "git.a.test OLD\n@revoked * OLD", "revoked"),
            ("for another host", "@revoked b.test OLD\n* OLD", "revoked"),
            ("replaced", "* OLD\n* NEW\n@revoked * OLD", "NEW"),
        ];
        for (name, text, want) in cases {
            let text = text.replace("OLD", &old).replace("NEW", &new);
            let got = match keys_of("git.a.test", 22, &text) {
                Ok(keys) => keys.iter().map(|it| it.to_openssh().unwrap()).collect(),
                Err(problem) => problem.message,
            };
            let got = got.replace(&old, "OLD").replace(&new, "NEW");
            assert!(got.contains(want) && got != "OLDNEW", "{name}: {got}");
        }
    }
}

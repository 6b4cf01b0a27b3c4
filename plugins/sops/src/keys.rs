//! Age identities, and SSH keys that serve as such.

use std::collections::BTreeSet;
use std::io::Read;

use age::armor::ArmoredReader;
use age::{Decryptor, Identity, pq, ssh, x25519};
use belay_sdk::template::Host;
use sha2::{Digest, Sha256};

use crate::ssh_rsa::SshRsa;

#[derive(Default)]
pub struct Identities {
    usable: Vec<Box<dyn Identity>>,
    /// What is wrong with the first that is none. It matters only if no key fits.
    unusable: Option<String>,
    /// Digests of the files, since the host offers the same ones for each recipient.
    added: BTreeSet<[u8; 32]>,
}

impl Identities {
    /// Messages name a line, and never quote it.
    pub fn add(&mut self, name: &str, text: &str, host: &mut dyn Host) {
        if !self.added.insert(Sha256::digest(text).into()) {
            return;
        }
        if text.trim_start().starts_with("-----BEGIN") {
            return self.note(ssh_key(text, host).map_err(|it| format!("{name}: {it}")));
        }
        let lines = text.lines().map(str::trim).zip(1..);
        for (line, number) in lines.filter(|(line, _)| !line.starts_with('#')) {
            // `SOPS_AGE_KEY` may have several on a line. A plugin's is for the host to try.
            for word in (line.split_whitespace()).filter(|it| !it.starts_with("AGE-PLUGIN-")) {
                self.note(native(word).ok_or_else(|| {
                    format!("{name}:{number}: this is not an age identity (AGE-SECRET-KEY-1...)")
                }));
            }
        }
    }

    fn note(&mut self, found: Result<Box<dyn Identity>, String>) {
        match found {
            Ok(identity) => self.usable.push(identity),
            Err(problem) => drop(self.unusable.get_or_insert(problem)),
        }
    }

    pub fn why_none_is_for(&self, recipients: &str) -> String {
        let problem = match self.usable.is_empty() {
            true => format!("it needs the age key of {recipients}"),
            false => format!("none of the keys is for {recipients}"),
        };
        match &self.unusable {
            Some(unusable) => format!("{problem}; {unusable}"),
            None => problem,
        }
    }

    pub fn open(&self, armored: &str) -> Option<Vec<u8>> {
        let decryptor = Decryptor::new_buffered(ArmoredReader::new(armored.as_bytes())).ok()?;
        // Opening it with a passphrase could take any time.
        let decryptor = Some(decryptor).filter(|it| !it.is_scrypt())?;
        let mut reader = decryptor.decrypt(self.usable.iter().map(|it| &**it)).ok()?;
        let mut key = Vec::new();
        reader.read_to_end(&mut key).ok()?;
        Some(key)
    }
}

fn native(word: &str) -> Option<Box<dyn Identity>> {
    match word.parse::<x25519::Identity>() {
        Ok(classic) => Some(Box::new(classic)),
        Err(_) => Some(Box::new(word.parse::<pq::Identity>().ok()?)),
    }
}

fn ssh_key(text: &str, host: &mut dyn Host) -> Result<Box<dyn Identity>, &'static str> {
    let text = String::from_iter(text.trim().lines().flat_map(|it| [it.trim(), "\n"]));
    if let Some(key) = SshRsa::parse(&text, host) {
        return Ok(Box::new(key));
    }
    match ssh::Identity::from_buffer(text.as_bytes(), None) {
        Ok(key @ ssh::Identity::Unencrypted(_)) => Ok(Box::new(key)),
        Ok(ssh::Identity::Encrypted(_)) => Err("this SSH key has a passphrase"),
        _ => Err("this is not an Ed25519 or RSA key as `ssh-keygen` writes it"),
    }
}

//! An RSA key of SSH as an age identity.
//!
//! The `age` crate has one, but blinds it with the system's random bytes, which a plugin lacks.

use age::{DecryptError, Identity};
use age_core::format::{FileKey, Stanza};
use base64::prelude::{BASE64_STANDARD, Engine};
use belay_sdk::template::Host;
use chacha20::ChaCha20Rng;
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::rand_core::SeedableRng;
use rsa::{BoxedUint, Oaep, PrivateKey};
use sha2::{Digest, Sha256};

pub struct SshRsa {
    key: PrivateKey,
    seed: Vec<u8>,
}

impl SshRsa {
    /// `None` for any other key, and for one with a passphrase.
    pub fn parse(pem: &str, host: &mut dyn Host) -> Option<Self> {
        let body = String::from_iter(pem.lines().filter(|it| !it.starts_with('-')));
        let bytes = BASE64_STANDARD.decode(body).ok()?;
        let key = match bytes.strip_prefix(b"openssh-key-v1\0") {
            Some(fields) => of_openssh(fields)?,
            None => PrivateKey::from_pkcs1_der(&bytes).ok()?,
        };
        let seed = host.random(32);
        Some(Self { key, seed })
    }
}

fn of_openssh(bytes: &[u8]) -> Option<PrivateKey> {
    let ([cipher, _kdf, _options], rest) = fields(bytes)?;
    // After the number of keys, and then after two check words.
    let ([_public, private], _) = fields(rest.get(4..)?)?;
    let ([kind, n, e, d, _inverse, p, q], _) = fields(private.get(8..)?)?;
    (cipher == b"none" && kind == b"ssh-rsa").then_some(())?;
    let number = |it: &[u8]| BoxedUint::from_be_slice_vartime(it.strip_prefix(&[0]).unwrap_or(it));
    let [n, e, d, p, q] = [n, e, d, p, q].map(number);
    PrivateKey::from_components(n, e, d, vec![p, q]).ok()
}

/// The first few, each of which follows its length, and what comes after them.
fn fields<const N: usize>(mut bytes: &[u8]) -> Option<([&[u8]; N], &[u8])> {
    let mut fields = [&bytes[..0]; N];
    for field in &mut fields {
        let (length, rest) = bytes.split_first_chunk()?;
        (*field, bytes) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    }
    Some((fields, bytes))
}

impl Identity for SshRsa {
    fn unwrap_stanza(&self, stanza: &Stanza) -> Option<Result<FileKey, DecryptError>> {
        (stanza.tag == "ssh-rsa").then_some(())?;
        let seed = Sha256::new_with_prefix(&self.seed).chain_update(&stanza.body);
        let mut random = ChaCha20Rng::from_seed(seed.finalize().into());
        let padding = Oaep::<Sha256>::new_with_label(&b"age-encryption.org/v1/ssh-rsa"[..]);
        let key = self.key.decrypt_blinded(&mut random, padding, &stanza.body);
        Some(Ok(FileKey::new(Box::new(key.ok()?.try_into().ok()?))))
    }
}

//! An encrypted message, which here holds a data key.

use std::io::Read;

use belay_fetch::openpgp::{dearmored, packets};
use pgp::composed::{self, DecryptionOptions, Esk, PlainSessionKey};
use pgp::crypto::public_key::PublicKeyAlgorithm::{ECDH, RSA, RSAEncrypt, X448, X25519};
use pgp::packet::{Packet, PublicKeyEncryptedSessionKey as Recipient};

use super::secret_key::SecretKey;
use crate::Opened;

const MOST_BYTES: usize = 16 << 10;
/// Each may cost an RSA operation. `sops` writes one.
const MOST_RECIPIENTS: usize = 16;

pub struct Message {
    recipients: Vec<Recipient>,
    bytes: Vec<u8>,
}

impl Message {
    pub fn parse(armored: &str) -> Result<Self, &'static str> {
        let damaged = "its `enc` is damaged; restore the file's `sops` section";
        let small = Some(armored).filter(|it| it.len() <= MOST_BYTES);
        let bytes = (small.and_then(|it| dearmored(it, "MESSAGE"))).ok_or(damaged)?;
        let Ok(composed::Message::Encrypted { esk, .. }) =
            composed::Message::from_bytes(&bytes[..])
        else {
            return Err(damaged);
        };
        let recipients = esk.into_iter().filter_map(|it| match it {
            Esk::PublicKeyEncryptedSessionKey(it) => Some(it),
            Esk::SymKeyEncryptedSessionKey(_) => None,
        });
        let recipients = Vec::from_iter(recipients.take(MOST_RECIPIENTS));
        let is_known =
            |it: &Recipient| matches!(it.algorithm(), Ok(RSA | RSAEncrypt | ECDH | X25519 | X448));
        if !recipients.iter().any(is_known) {
            return Err(
                "only RSA and elliptic-curve keys work without `gpg`, and ElGamal does not; add another key with `sops updatekeys`",
            );
        }
        Ok(Self { recipients, bytes })
    }

    /// `None` if it is not for `key`.
    pub fn open(&self, key: &SecretKey) -> Option<Opened> {
        let mut ours = self.recipients.iter().filter(|it| key.may_be(it));
        ours.find_map(|recipient| {
            if let Some(problem) = key.why_unusable() {
                return Some(Err(problem.into()));
            }
            let is_hidden = recipient.id().is_ok_and(|it| it.is_wildcard())
                || matches!(recipient.fingerprint(), Ok(None));
            // One answer for every fault, so that a forged file learns nothing about the key.
            match key
                .session_key(recipient)
                .and_then(|it| self.decrypted(&it))
            {
                Some(plain) => {
                    Some(content(&plain).ok_or("it is compressed with neither ZIP nor ZLIB".into()))
                }
                None if is_hidden => None,
                None => Some(Err("it is damaged, or its cipher is not supported".into())),
            }
        })
    }

    /// The crate refuses data that has no check of its integrity.
    fn decrypted(&self, key: &PlainSessionKey) -> Option<Vec<u8>> {
        let message = composed::Message::from_bytes(&self.bytes[..]).ok()?;
        let composed::Message::Encrypted { mut edata, .. } = message else {
            return None;
        };
        // What GnuPG writes since 2.3.
        let options = DecryptionOptions::new().enable_gnupg_aead();
        edata.decrypt_with_options(key, options).ok()?;
        let mut plain = Vec::new();
        edata.read_to_end(&mut plain).ok()?;
        Some(plain)
    }
}

/// The crate's reader of messages sets no limit to what it decompresses.
fn content(plain: &[u8]) -> Option<Vec<u8>> {
    let data = |bytes: &[u8]| {
        let mut all = packets(bytes)?.into_iter().filter_map(|it| it.packet);
        all.find(|it| matches!(it, Packet::CompressedData(_) | Packet::LiteralData(_)))
    };
    let mut packet = data(plain)?;
    if let Packet::CompressedData(compressed) = &packet {
        let mut inner = Vec::new();
        let reader = compressed.decompress().ok()?;
        (reader.take(MOST_BYTES as u64).read_to_end(&mut inner)).ok()?;
        packet = data(&inner)?;
    }
    match packet {
        Packet::LiteralData(it) => Some(it.data().into()),
        _ => None,
    }
}

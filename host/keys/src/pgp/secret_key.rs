//! A secret key, and the session keys that it opens.

use pgp::composed::PlainSessionKey;
use pgp::crypto::checksum;
use pgp::packet::{Packet, PublicKeyEncryptedSessionKey as Recipient};
use pgp::ser::Serialize;
use pgp::types::{
    DecryptionKey, EcdhPublicParams, EskType, KeyDetails, Mpi, Password, PkeskBytes, PkeskVersion,
    PlainSecretParams, PublicParams, SecretParams,
};
use rsa::{BoxedUint, Pkcs1v15Encrypt, PrivateKey};

/// A primary key or a subkey.
pub struct SecretKey<'a> {
    key: &'a dyn DecryptionKey,
    secret: &'a SecretParams,
    packet: &'a Packet,
}

impl<'a> SecretKey<'a> {
    pub fn of(packet: &'a Packet) -> Option<Self> {
        let (key, secret): (&dyn DecryptionKey, _) = match packet {
            Packet::SecretKey(it) => (it, it.secret_params()),
            Packet::SecretSubkey(it) => (it, it.secret_params()),
            _ => return None,
        };
        Some(Self {
            key,
            secret,
            packet,
        })
    }

    /// Any key of the right algorithm may be a hidden recipient.
    pub fn may_be(&self, recipient: &Recipient) -> bool {
        let (is_named, algorithm) = match self.packet {
            Packet::SecretKey(it) => (recipient.match_identity(it), it.algorithm()),
            Packet::SecretSubkey(it) => (recipient.match_identity(it), it.algorithm()),
            _ => return false,
        };
        is_named && recipient.algorithm().is_ok_and(|it| it == algorithm)
    }

    pub fn why_unusable(&self) -> Option<&'static str> {
        use EcdhPublicParams::{Curve25519Legacy, P256, P384, P521};
        match self.key.public_params() {
            _ if self.secret.is_encrypted() => Some("the key has a passphrase or is on a card"),
            PublicParams::ECDH(
                Curve25519Legacy { .. } | P256 { .. } | P384 { .. } | P521 { .. },
            ) => None,
            PublicParams::ECDH(_) => {
                Some("the key's curve is not supported, as Curve25519 and NIST's are")
            }
            _ => None,
        }
    }

    pub fn session_key(&self, recipient: &Recipient) -> Option<PlainSessionKey> {
        let kind = match recipient.version() {
            PkeskVersion::V6 => EskType::V6,
            _ => EskType::V3_4,
        };
        match recipient.values().ok()? {
            PkeskBytes::Rsa { mpi } => self.by_rsa(mpi.as_ref(), kind),
            values => self
                .key
                .decrypt(&Password::empty(), values, kind)
                .ok()?
                .ok(),
        }
    }

    /// `pgp` would use `rsa` 0.9, whose timing gives plaintexts away (RUSTSEC-2023-0071).
    fn by_rsa(&self, sealed: &[u8], kind: EskType) -> Option<PlainSessionKey> {
        let SecretParams::Plain(PlainSecretParams::RSA(secret)) = self.secret else {
            return None;
        };
        let public = self.key.public_params().to_bytes().ok()?;
        let numbers = [public, Serialize::to_bytes(secret).ok()?].concat();
        let mut numbers = &numbers[..];
        let mut next = || Mpi::try_from_reader(&mut numbers).ok();
        let numbers = [next()?, next()?, next()?, next()?, next()?];
        let length = numbers[0].as_ref().len();
        let fits = |it: &Mpi| (1..=length).contains(&it.as_ref().len());
        numbers.iter().all(fits).then_some(())?;
        let sealed = [&vec![0; length.checked_sub(sealed.len())?], sealed].concat();
        let [n, e, d, p, q] = numbers.map(|it| BoxedUint::from_be_slice_vartime(it.as_ref()));
        let key = PrivateKey::from_components(n, e, d, vec![p, q]).ok()?;
        let opened = key.decrypt(Pkcs1v15Encrypt, &sealed).ok()?;
        let (rest, sum) = opened.split_last_chunk()?;
        let checked = |key: &[u8]| checksum::simple(*sum, key).ok().map(|()| key.into());
        Some(match kind {
            EskType::V6 => PlainSessionKey::V6 {
                key: checked(rest)?,
            },
            EskType::V3_4 => PlainSessionKey::V3_4 {
                sym_alg: (*rest.first()?).into(),
                key: checked(&rest[1..])?,
            },
        })
    }
}

//! Checks a detached OpenPGP signature. No I/O. Whatever is not understood is not trusted.
//!
//! The `pgp` crate says whether a key made a signature. It leaves to its caller whether that
//! counts: revocation, expiry, key flags, back signatures and weak algorithms are judged here.

use pgp::crypto::hash::HashAlgorithm::{Sha1, Sha3_256, Sha3_512, Sha256, Sha384, Sha512};
use pgp::packet::{
    Packet, PublicKey, Signature, SignatureType, SignatureVersion, Subpacket, SubpacketData, UserId,
};
use pgp::ser::Serialize;
use pgp::types::{
    ExpirationDuration, KeyDetails, KeyVersion, PublicParams, Tag, Timestamp, VerifyingKey,
};

use crate::openpgp::{Framed, dearmored, packets};

const LEAST_RSA_BITS: u16 = 2048;

/// A primary key or a subkey.
struct Key {
    packet: Option<Packet>,
    /// The index of its primary key, which may be its own.
    primary: usize,
    is_revoked: bool,
    /// The newest signature by which the primary key vouches for it.
    terms: Option<Signature>,
}

impl Key {
    fn public(&self) -> Option<&dyn VerifyingKey> {
        match self.packet.as_ref()? {
            Packet::PublicKey(it) => Some(it),
            Packet::PublicSubkey(it) => Some(it),
            _ => None,
        }
    }

    fn as_primary(&self) -> Option<&PublicKey> {
        match &self.packet {
            Some(Packet::PublicKey(it)) => Some(it),
            _ => None,
        }
    }

    fn has_id(&self, id: &[u8]) -> bool {
        (self.public()).is_some_and(|it| it.legacy_key_id().as_ref() == id)
    }

    fn flaw(&self, now: u64) -> Option<&'static str> {
        match self.public().zip(self.terms.as_ref()) {
            _ if self.is_revoked => Some("is revoked"),
            None => Some("has no valid signature of its owner"),
            Some((key, terms)) => is_over(Some(key.created_at()), terms.key_expiration_time(), now)
                .then_some("has expired"),
        }
    }

    fn why_it_may_not_sign(&self, primary: &Key) -> Option<&'static str> {
        let may_sign = |terms: &&Signature| !has_flags(terms) || terms.key_flags().sign();
        let Some(terms) = self.terms.as_ref().filter(may_sign) else {
            return Some("is not for signing");
        };
        let Some(Packet::PublicSubkey(subkey)) = &self.packet else {
            return None;
        };
        // Without it, anyone could list another's key as a subkey of their own.
        let back = terms.embedded_signature().zip(primary.as_primary());
        let agrees = back.is_some_and(|(back, primary)| {
            is_strong(back, subkey) && back.verify_primary_key_binding(subkey, primary).is_ok()
        });
        (!agrees).then_some("is a subkey without a valid back signature")
    }

    fn has_signed(&self, signature: &Signature, text: &[u8]) -> bool {
        match &self.packet {
            Some(Packet::PublicKey(it)) => {
                is_strong(signature, it) && signature.verify(it, text).is_ok()
            }
            Some(Packet::PublicSubkey(it)) => {
                is_strong(signature, it) && signature.verify(it, text).is_ok()
            }
            _ => false,
        }
    }
}

pub struct Keyring(Vec<Key>);

impl Keyring {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut keyring = Self(Vec::new());
        dearmored(text, "PUBLIC KEY BLOCK")
            .and_then(|it| keyring.add(packets(&it)?))
            .ok_or("a PGP key is damaged")?;
        Ok(keyring)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The crate's own reader of keys would drop a revocation that is appended to its key.
    fn add(&mut self, packets: Vec<Framed>) -> Option<()> {
        let mut user = None;
        for Framed { tag, body, packet } in packets {
            match (tag, packet) {
                (Tag::PublicKey | Tag::PublicSubkey, packet) => {
                    let primary = match tag {
                        Tag::PublicKey => self.0.len(),
                        _ => self.0.last()?.primary,
                    };
                    self.0.push(Key {
                        packet,
                        primary,
                        is_revoked: false,
                        terms: None,
                    });
                }
                (_, Some(Packet::UserId(it))) => user = Some(it),
                (_, Some(Packet::Signature(it))) if it.typ().is_some() => {
                    self.revoke(it.typ());
                    self.vouch(it, user.as_ref());
                }
                // A revocation counts even if only its type can be read.
                (Tag::Signature, _) => _ = self.revoke(body.get(1).map(|it| (*it).into())),
                _ => {}
            }
        }
        Some(())
    }

    /// Unverified: whoever can put one among the trusted keys could as well take the key out.
    fn revoke(&mut self, class: Option<SignatureType>) -> Option<()> {
        let index = match class? {
            SignatureType::KeyRevocation => self.0.last()?.primary,
            SignatureType::SubkeyRevocation => self.0.len().checked_sub(1)?,
            _ => return None,
        };
        self.0[index].is_revoked = true;
        Some(())
    }

    /// Takes note of a signature that follows the last key.
    fn vouch(&mut self, signature: Signature, user: Option<&UserId>) -> Option<()> {
        use SignatureType::{CertCasual, CertGeneric, CertPersona, CertPositive, SubkeyBinding};
        let last = self.0.last()?;
        let primary = self.0[last.primary].as_primary()?;
        // A key of version 6 has its terms in a direct signature, and older ones with a user's name.
        let is_v6 = primary.version() == KeyVersion::V6;
        let verdict = match (last.packet.as_ref()?, signature.typ()?) {
            _ if !is_strong(&signature, primary) => return None,
            (Packet::PublicSubkey(subkey), SubkeyBinding) => {
                signature.verify_subkey_binding(primary, subkey)
            }
            (Packet::PublicKey(_), SignatureType::Key) if is_v6 || has_flags(&signature) => {
                signature.verify_key(primary)
            }
            (Packet::PublicKey(_), CertGeneric | CertPersona | CertCasual | CertPositive)
                if !is_v6 =>
            {
                signature.verify_certification(primary, Tag::UserId, user?)
            }
            _ => return None,
        };
        verdict.ok()?;
        let terms = &mut self.0.last_mut()?.terms;
        if (terms.as_ref()).is_none_or(|it| seconds(it.created()) <= seconds(signature.created())) {
            *terms = Some(signature);
        }
        Some(())
    }

    /// The error goes after the name of what is signed.
    pub fn check(&self, armoured: &str, text: &[u8], now: u64) -> Result<(), String> {
        let first =
            dearmored(armoured, "SIGNATURE").and_then(|it| packets(&it)?.into_iter().next());
        let signature = match first.and_then(|it| it.packet) {
            Some(Packet::Signature(it)) if is_modern(&it) => it,
            _ => Err("has a signature that is neither of SSH nor of PGP's version 4 or 6")?,
        };
        let id = issuer(&signature).unwrap_or_default();
        let key = self.signer(id, now).map_err(|flaw| {
            let id = hex::encode_upper(id);
            format!("is signed by the PGP key {id}, which {flaw}")
        })?;
        if is_over(
            signature.created(),
            signature.signature_expiration_time(),
            now,
        ) {
            return Err("has a signature that has expired".into());
        }
        let is_sound = signature.typ() == Some(SignatureType::Binary)
            && signature.hash_alg() != Some(Sha1)
            && fields(&signature).all(is_understood);
        (is_sound && key.has_signed(&signature, text))
            .then_some(())
            .ok_or_else(|| {
                "does not match its signature, or that uses SHA-1 or an unsupported algorithm"
                    .into()
            })
    }

    fn signer(&self, id: &[u8], now: u64) -> Result<&Key, &'static str> {
        // A key may be given twice, as it was and as it is.
        let copies = Vec::from_iter(self.0.iter().filter(|it| it.has_id(id)));
        let primary = |key: &Key| &self.0[key.primary];
        let flaw = |key: &Key| key.flaw(now).or(primary(key).flaw(now));
        if (copies.iter()).any(|it| it.is_revoked || primary(it).is_revoked) {
            return Err("is revoked");
        }
        let Some(&key) = copies.iter().find(|it| flaw(it).is_none()) else {
            let flaw = copies.first().and_then(|it| flaw(it));
            return Err(flaw.unwrap_or("is not trusted"));
        };
        key.why_it_may_not_sign(primary(key)).map_or(Ok(key), Err)
    }
}

/// The key's ID, which nothing vouches for.
fn issuer(signature: &Signature) -> Option<&[u8]> {
    let Some(&fingerprint) = signature.issuer_fingerprint().first() else {
        return signature.issuer_key_id().first().map(|&it| it.as_ref());
    };
    match fingerprint.version()? {
        KeyVersion::V6 => fingerprint.as_bytes().get(..8),
        _ => Some(fingerprint.as_bytes().last_chunk::<8>()?),
    }
}

/// Those that the signature covers.
fn fields(signature: &Signature) -> impl Iterator<Item = &Subpacket> {
    (signature.config().into_iter()).flat_map(|it| &it.hashed_subpackets)
}

fn has_flags(signature: &Signature) -> bool {
    fields(signature).any(|it| matches!(it.data, SubpacketData::KeyFlags(_)))
}

/// The crate passes any critical field that it can parse, such as a notation.
fn is_understood(field: &Subpacket) -> bool {
    !field.is_critical
        || matches!(
            field.data,
            SubpacketData::SignatureCreationTime(_)
                | SubpacketData::SignatureExpirationTime(_)
                | SubpacketData::IssuerKeyId(_)
                | SubpacketData::IssuerFingerprint(_)
        )
}

fn is_modern(signature: &Signature) -> bool {
    matches!(
        signature.version(),
        SignatureVersion::V4 | SignatureVersion::V6
    )
}

/// SHA-1 passes, since old keys have signed themselves with it.
fn is_strong(signature: &Signature, key: &impl KeyDetails) -> bool {
    let is_large = match key.public_params() {
        // The modulus comes first, after its number of bits.
        PublicParams::RSA(it) => (it.to_bytes().ok())
            .and_then(|it| it.first_chunk().copied())
            .is_some_and(|bits| u16::from_be_bytes(bits) >= LEAST_RSA_BITS),
        PublicParams::DSA(_) => false,
        _ => true,
    };
    is_large
        && is_modern(signature)
        && signature.config().is_some_and(|it| {
            it.pub_alg == key.algorithm()
                && [Sha1, Sha256, Sha384, Sha512, Sha3_256, Sha3_512].contains(&it.hash_alg)
        })
}

fn seconds(time: Option<Timestamp>) -> u64 {
    time.map_or(0, |it| it.as_secs().into())
}

fn is_over(start: Option<Timestamp>, lifetime: Option<ExpirationDuration>, now: u64) -> bool {
    let lifetime = lifetime.and_then(ExpirationDuration::as_secs);
    lifetime.is_some_and(|it| seconds(start) + u64::from(it) <= now)
}

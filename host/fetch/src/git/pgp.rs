//! Checks a detached OpenPGP signature of version 4 (RFC 9580), made with RSA, Ed25519, P-256 or
//! P-384. No I/O. Whatever is not understood is not trusted.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest;
use ring::signature::{self as ring_signature, RsaPublicKeyComponents, UnparsedPublicKey};

use crate::openpgp::{Reader, padded};

mod tag {
    pub const SIGNATURE: u8 = 2;
    pub const KEY: u8 = 6;
    pub const USER: u8 = 13;
    pub const SUBKEY: u8 = 14;
}

mod class {
    pub const BINARY: u8 = 0x00;
    pub const CERTIFICATIONS: std::ops::RangeInclusive<u8> = 0x10..=0x13;
    pub const SUBKEY_BINDING: u8 = 0x18;
    pub const DIRECT: u8 = 0x1f;
    pub const KEY_REVOCATION: u8 = 0x20;
    pub const SUBKEY_REVOCATION: u8 = 0x28;
}

mod field {
    pub const CREATED: u8 = 2;
    pub const LIFETIME: u8 = 3;
    pub const KEY_LIFETIME: u8 = 9;
    pub const ISSUER: u8 = 16;
    pub const KEY_FLAGS: u8 = 27;
    pub const ISSUER_FINGERPRINT: u8 = 33;
}

const MAY_SIGN: u8 = 0x02;
const CRITICAL: u8 = 0x80;
const SHA1: u8 = 2;
const P256: &[u8] = b"\x2a\x86\x48\xce\x3d\x03\x01\x07";
const P384: &[u8] = b"\x2b\x81\x04\x00\x22";
const ED25519: &[u8] = b"\x2b\x06\x01\x04\x01\xda\x47\x0f\x01";

impl<'a> Reader<'a> {
    fn packet(&mut self) -> Option<(u8, &'a [u8])> {
        match self.byte()? {
            new @ 0xc0.. => Some((new & 0x3f, self.sized()?)),
            old @ 0x80.. if old & 3 < 3 => Some((old >> 2 & 0xf, self.counted(1 << (old & 3))?)),
            _ => None,
        }
    }
}

/// The content of each armoured block of this `kind`.
fn blocks(text: &str, kind: &str) -> Option<Vec<Vec<u8>>> {
    let block = |rest: &str| {
        let lines = rest.split_once("-----END")?.0.lines().map(str::trim);
        let lines = lines.filter(|it| !it.contains(':') && !it.starts_with('='));
        BASE64_STANDARD.decode(lines.collect::<String>()).ok()
    };
    let begin = format!("-----BEGIN PGP {kind}-----");
    text.split(&begin).skip(1).map(block).collect()
}

struct Signature<'a> {
    class: u8,
    algorithm: u8,
    hash: u8,
    /// The part of it that it covers itself, and the fields in that.
    covered: &'a [u8],
    fields: Vec<(u8, &'a [u8])>,
    /// The key's ID, which nothing vouches for.
    issuer: &'a [u8],
    value: &'a [u8],
}

impl<'a> Signature<'a> {
    fn parse(body: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(body);
        let &[4, class, algorithm, hash] = reader.bytes(4)? else {
            return None;
        };
        let fields_in = |area| {
            let (mut area, mut fields) = (Reader(area), Vec::new());
            while !area.0.is_empty() {
                fields.push(area.sized()?.split_first().map(|(kind, it)| (*kind, it))?);
            }
            Some(fields)
        };
        let fields = fields_in(reader.counted(2)?)?;
        let covered = &body[..body.len() - reader.0.len()];
        let others = fields_in(reader.counted(2)?)?;
        let issuer = fields.iter().chain(&others).find_map(|(kind, value)| {
            let names_it = [field::ISSUER, field::ISSUER_FINGERPRINT].contains(&(kind & !CRITICAL));
            Some(&value.last_chunk::<8>().filter(|_| names_it)?[..])
        });
        reader.bytes(2)?;
        Some(Self {
            class,
            algorithm,
            hash,
            covered,
            fields,
            issuer: issuer.unwrap_or_default(),
            value: reader.0,
        })
    }

    fn field(&self, wanted: u8) -> Option<&'a [u8]> {
        let found = self.fields.iter().find(|it| it.0 & !CRITICAL == wanted);
        found.map(|(_, value)| *value)
    }

    fn seconds(&self, field: u8) -> u64 {
        let number = self.field(field).and_then(|it| Reader(it).number(4));
        number.unwrap_or(0) as u64
    }

    /// `key` is the body of a key's packet. None also if an algorithm is not supported.
    fn is_of(&self, text: &[u8], key: &[u8]) -> Option<()> {
        use ring_signature::{
            ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, RSA_PKCS1_2048_8192_SHA256,
            RSA_PKCS1_2048_8192_SHA384, RSA_PKCS1_2048_8192_SHA512,
        };
        let length = (self.covered.len() as u32).to_be_bytes();
        let message = [text, self.covered, &[4, 0xff], &length].concat();
        let (hash, rsa) = match self.hash {
            SHA1 => (
                &digest::SHA1_FOR_LEGACY_USE_ONLY,
                &ring_signature::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
            ),
            8 => (&digest::SHA256, &RSA_PKCS1_2048_8192_SHA256),
            9 => (&digest::SHA384, &RSA_PKCS1_2048_8192_SHA384),
            10 => (&digest::SHA512, &RSA_PKCS1_2048_8192_SHA512),
            _ => return None,
        };
        let (mut key, mut value) = (Reader(key.get(5..)?), Reader(self.value));
        let edwards = |point: &[u8], signature: &[u8]| {
            let key = UnparsedPublicKey::new(&ring_signature::ED25519, point);
            key.verify(digest::digest(hash, &message).as_ref(), signature)
                .ok()
        };
        let pair = |mut value: Reader, length| {
            Some(
                [
                    padded(value.integer()?, length)?,
                    padded(value.integer()?, length)?,
                ]
                .concat(),
            )
        };
        match key.byte().filter(|it| *it == self.algorithm)? {
            1 | 3 => {
                let (n, e) = (key.integer()?, key.integer()?);
                let signature = padded(value.integer()?, n.len())?;
                RsaPublicKeyComponents { n, e }
                    .verify(rsa, &message, &signature)
                    .ok()
            }
            19 => {
                let (curve, length) = match key.counted(1)? {
                    P256 => (&ECDSA_P256_SHA256_FIXED, 32),
                    P384 => (&ECDSA_P384_SHA384_FIXED, 48),
                    _ => return None,
                };
                let key = UnparsedPublicKey::new(curve, key.integer()?);
                key.verify(&message, &pair(value, length)?).ok()
            }
            22 if key.counted(1)? == ED25519 => {
                edwards(key.integer()?.get(1..)?, &pair(value, 32)?)
            }
            27 => edwards(key.0, value.0),
            _ => None,
        }
    }
}

/// A primary key or a subkey.
struct Key {
    body: Vec<u8>,
    /// The index of its primary key, which may be its own.
    primary: usize,
    is_revoked: bool,
    /// From the newest signature by which the primary key vouches for it.
    terms: Option<Terms>,
}

struct Terms {
    made: u64,
    lifetime: u64,
    may_sign: bool,
}

impl Key {
    /// As signatures cover it.
    fn framed(&self) -> Vec<u8> {
        [
            &[0x99],
            &(self.body.len() as u16).to_be_bytes()[..],
            &self.body,
        ]
        .concat()
    }

    fn has_id(&self, id: &[u8]) -> bool {
        let fingerprint = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &self.framed());
        !id.is_empty() && fingerprint.as_ref().ends_with(id)
    }

    fn flaw(&self, now: u64) -> Option<&'static str> {
        let created = self.body.get(1..).and_then(|it| Reader(it).number(4));
        let created = created.unwrap_or(0) as u64;
        match &self.terms {
            _ if self.is_revoked => Some("is revoked"),
            None => Some("has no valid signature of its owner"),
            Some(it) if it.lifetime > 0 && created + it.lifetime <= now => Some("has expired"),
            Some(_) => None,
        }
    }
}

pub struct Keyring(Vec<Key>);

impl Keyring {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut keyring, damaged) = (Self(Vec::new()), "a PGP key is damaged");
        for block in blocks(text, "PUBLIC KEY BLOCK").ok_or(damaged)? {
            keyring.add(Reader(&block)).ok_or(damaged)?;
        }
        Ok(keyring)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, mut reader: Reader) -> Option<()> {
        let mut user = Vec::new();
        while !reader.0.is_empty() {
            match reader.packet()? {
                (kind @ (tag::KEY | tag::SUBKEY), body) => {
                    let primary = match kind {
                        tag::KEY => self.0.len(),
                        _ => self.0.last()?.primary,
                    };
                    self.0.push(Key {
                        body: body.into(),
                        primary,
                        is_revoked: false,
                        terms: None,
                    });
                }
                (tag::USER, name) => {
                    user = [&[0xb4], &(name.len() as u32).to_be_bytes()[..], name].concat();
                }
                (tag::SIGNATURE, body) => {
                    Signature::parse(body).and_then(|it| self.apply(&it, &user));
                }
                _ => {}
            }
        }
        Some(())
    }

    /// Takes note of a signature that follows the last key.
    fn apply(&mut self, signature: &Signature, user: &[u8]) -> Option<()> {
        let last = self.0.len().checked_sub(1)?;
        let index = self.0[last].primary;
        let (primary, is_subkey) = (&self.0[index], index != last);
        let subject = match signature.class {
            // Whoever can put one among the trusted keys could as well take the key out.
            class::KEY_REVOCATION => return self.0.get_mut(index).map(|it| it.is_revoked = true),
            class::SUBKEY_REVOCATION => return self.0.last_mut().map(|it| it.is_revoked = true),
            class::SUBKEY_BINDING if is_subkey => self.0[last].framed(),
            class::DIRECT if !is_subkey && signature.field(field::KEY_FLAGS).is_some() => {
                Vec::new()
            }
            it if !is_subkey && class::CERTIFICATIONS.contains(&it) => user.into(),
            _ => return None,
        };
        signature.is_of(&[primary.framed(), subject].concat(), &primary.body)?;
        let (made, terms) = (signature.seconds(field::CREATED), &mut self.0[last].terms);
        if terms.as_ref().is_none_or(|it| it.made <= made) {
            let flags = signature.field(field::KEY_FLAGS).and_then(<[u8]>::first);
            *terms = Some(Terms {
                made,
                lifetime: signature.seconds(field::KEY_LIFETIME),
                may_sign: flags.is_none_or(|flags| flags & MAY_SIGN != 0),
            });
        }
        Some(())
    }

    /// The error goes after the name of what is signed.
    pub fn check(&self, armoured: &str, text: &[u8], now: u64) -> Result<(), String> {
        let unsupported = "has a signature that is neither of SSH nor of PGP's version 4";
        let block = blocks(armoured, "SIGNATURE").and_then(|mut it| it.pop());
        let signature = match Reader(block.as_ref().ok_or(unsupported)?).packet() {
            Some((tag::SIGNATURE, body)) => Signature::parse(body).ok_or(unsupported)?,
            _ => return Err(unsupported.into()),
        };
        let id = hex::encode_upper(signature.issuer);
        let refusal = |flaw: &str| Err(format!("is signed by the PGP key {id}, which {flaw}"));
        // A key may be given twice, as it was and as it is.
        let copies = Vec::from_iter(self.0.iter().filter(|it| it.has_id(signature.issuer)));
        let primary = |key: &Key| &self.0[key.primary];
        let flaw = |key: &Key| key.flaw(now).or(primary(key).flaw(now));
        if copies
            .iter()
            .any(|it| it.is_revoked || primary(it).is_revoked)
        {
            return refusal("is revoked");
        }
        let Some(key) = copies.iter().find(|it| flaw(it).is_none()) else {
            return refusal(
                copies
                    .first()
                    .and_then(|it| flaw(it))
                    .unwrap_or("is not trusted"),
            );
        };
        if !key.terms.as_ref().is_some_and(|it| it.may_sign) {
            return refusal("is not for signing");
        }
        let known = [
            field::CREATED,
            field::LIFETIME,
            field::ISSUER,
            field::ISSUER_FINGERPRINT,
        ];
        let is_understood =
            |(kind, _): &(u8, _)| kind & CRITICAL == 0 || known.contains(&(kind & !CRITICAL));
        let lifetime = signature.seconds(field::LIFETIME);
        if lifetime > 0 && signature.seconds(field::CREATED) + lifetime <= now {
            return Err("has a signature that has expired".into());
        }
        let is_sound = signature.class == class::BINARY
            && signature.hash != SHA1
            && signature.fields.iter().all(is_understood);
        (signature.is_of(text, &key.body).filter(|()| is_sound)).ok_or_else(|| {
            "does not match its signature, or that uses SHA-1 or an unsupported algorithm".into()
        })
    }
}

//! A secret key of version 4, and the session keys that it opens.

use aes_kw::{KeyInit, KwAes128, KwAes192, KwAes256};
use belay_fetch::openpgp::{Reader, padded};
use curve25519_dalek::MontgomeryPoint;
use rsa::{BoxedUint, Pkcs1v15Encrypt, PrivateKey};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};

use super::packets::Packet;

pub const RSA: [u8; 2] = [1, 2];
pub const ECDH: u8 = 18;

const CURVE_25519: &[u8] = b"\x2b\x06\x01\x04\x01\x97\x55\x01\x05\x01";
const P256: &[u8] = b"\x2a\x86\x48\xce\x3d\x03\x01\x07";
const P384: &[u8] = b"\x2b\x81\x04\x00\x22";
const P521: &[u8] = b"\x2b\x81\x04\x00\x23";
/// Larger ones take long enough to hold up the operator.
const MOST_RSA_BYTES: usize = 8192 / 8;

pub struct SecretKey<'a> {
    fingerprint: [u8; 20],
    public: Public<'a>,
    /// `None` if it has a passphrase, or is on a card.
    secret: Option<Reader<'a>>,
}

enum Public<'a> {
    Rsa {
        n: &'a [u8],
        e: &'a [u8],
    },
    Ecdh {
        curve: &'a [u8],
        derivation: &'a [u8],
    },
}

impl<'a> SecretKey<'a> {
    /// A primary key or a subkey.
    pub fn is_in(packet: &Packet) -> bool {
        matches!(packet.tag, 5 | 7)
    }

    /// `None` for one that only signs.
    pub fn parse(packet: &'a Packet) -> Option<Self> {
        let mut fields = Reader(&packet.body);
        let public = match *fields.bytes(6).filter(|_| Self::is_in(packet))? {
            [4, .., algorithm] if RSA.contains(&algorithm) => Public::Rsa {
                n: fields.integer()?,
                e: fields.integer()?,
            },
            [4, .., ECDH] => {
                let (curve, _point, derivation) =
                    (fields.counted(1)?, fields.integer()?, fields.counted(1)?);
                Public::Ecdh { curve, derivation }
            }
            _ => return None,
        };
        let hashed = &packet.body[..packet.body.len() - fields.0.len()];
        let length = u16::try_from(hashed.len()).ok()?.to_be_bytes();
        Some(Self {
            fingerprint: Sha1::digest([&[0x99][..], &length, hashed].concat()).into(),
            public,
            secret: (fields.byte()? == 0).then_some(fields),
        })
    }

    pub fn id(&self) -> &[u8] {
        &self.fingerprint[12..]
    }

    pub fn why_unusable(&self) -> Option<&'static str> {
        match self.public {
            _ if self.secret.is_none() => Some("the key has a passphrase or is on a card"),
            Public::Rsa { n, .. } if n.len() > MOST_RSA_BYTES => {
                Some("the key has more than 8192 bits")
            }
            Public::Ecdh { curve, .. } if ![CURVE_25519, P256, P384, P521].contains(&curve) => {
                Some("the key's curve is not supported, as Curve25519 and NIST's are")
            }
            _ => None,
        }
    }

    /// The number of a cipher, and then its key.
    pub fn session_key(&self, mut sealed: Reader) -> Option<Vec<u8>> {
        let mut secret = self.secret?;
        let opened = match self.public {
            Public::Rsa { n, e } => {
                let numbers = [
                    n,
                    e,
                    secret.integer()?,
                    secret.integer()?,
                    secret.integer()?,
                ];
                let sealed = padded(sealed.integer()?, n.len())?;
                numbers
                    .iter()
                    .all(|it| (1..=n.len()).contains(&it.len()))
                    .then_some(())?;
                let [n, e, d, p, q] = numbers.map(BoxedUint::from_be_slice_vartime);
                let key = PrivateKey::from_components(n, e, d, vec![p, q]).ok()?;
                key.decrypt(Pkcs1v15Encrypt, &sealed).ok()?
            }
            Public::Ecdh { curve, derivation } => {
                let shared = agree(curve, secret.integer()?, sealed.integer()?)?;
                self.unwrapped(curve, derivation, &shared, sealed.counted(1)?)?
            }
        };
        let (key, stated) = opened.split_last_chunk()?;
        let sum = (key.get(1..)?.iter()).fold(0u16, |sum, &it| sum.wrapping_add(it.into()));
        (sum == u16::from_be_bytes(*stated)).then(|| key.into())
    }

    fn unwrapped(
        &self,
        curve: &[u8],
        derivation: &[u8],
        shared: &[u8],
        wrapped: &[u8],
    ) -> Option<Vec<u8>> {
        let &[1, hash, cipher] = derivation else {
            return None;
        };
        let input: [&[u8]; 7] = [
            &[0, 0, 0, 1],
            shared,
            &[curve.len() as u8],
            curve,
            &[ECDH, 3, 1, hash, cipher],
            b"Anonymous Sender    ",
            &self.fingerprint,
        ];
        let key = match hash {
            8 => Sha256::digest(input.concat()).to_vec(),
            9 => Sha384::digest(input.concat()).to_vec(),
            10 => Sha512::digest(input.concat()).to_vec(),
            _ => return None,
        };
        let room = &mut vec![0; wrapped.len()];
        let opened = match cipher {
            7 => KwAes128::new_from_slice(&key[..16])
                .ok()?
                .unwrap_key(wrapped, room),
            8 => KwAes192::new_from_slice(&key[..24])
                .ok()?
                .unwrap_key(wrapped, room),
            9 => KwAes256::new_from_slice(&key[..32])
                .ok()?
                .unwrap_key(wrapped, room),
            _ => return None,
        };
        let opened = opened.ok()?;
        Some(opened[..opened.len().checked_sub((*opened.last()?).into())?].into())
    }
}

fn agree(curve: &[u8], scalar: &[u8], point: &[u8]) -> Option<Vec<u8>> {
    macro_rules! on {
        ($curve:ident, $bytes:literal) => {{
            let ours = $curve::SecretKey::from_slice(&padded(scalar, $bytes)?).ok()?;
            let theirs = $curve::PublicKey::from_sec1_bytes(point).ok()?;
            let shared = $curve::ecdh::diffie_hellman(ours.to_nonzero_scalar(), theirs.as_affine());
            shared.raw_secret_bytes().to_vec()
        }};
    }
    Some(match curve {
        CURVE_25519 => {
            let mut ours: [u8; 32] = padded(scalar, 32)?.try_into().ok()?;
            ours.reverse();
            let theirs = MontgomeryPoint(point.strip_prefix(&[0x40])?.try_into().ok()?);
            theirs.mul_clamped(ours).0.into()
        }
        P256 => on!(p256, 32),
        P384 => on!(p384, 48),
        P521 => on!(p521, 66),
        _ => return None,
    })
}

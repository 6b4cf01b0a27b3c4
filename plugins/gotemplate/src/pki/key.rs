//! Makes, reads and signs with private keys.

use chacha20::ChaCha20Rng;
use p256::ecdsa::DerSignature;
use rsa::pkcs1::{DecodeRsaPrivateKey, EncodeRsaPrivateKey};
use rsa::pkcs8::{DecodePrivateKey, EncodePublicKey};
use rsa::rand_core::Rng;
use rsa::signature::Signer;
use rsa::{Generate, Pkcs1v15Sign};
use sha2::{Digest, Sha256};

use super::prime::random_prime;
use super::{oid, pem};

const RSA_EXPONENT: u64 = 65537;
const ED25519: &[u64] = &[1, 3, 101, 112];

pub enum PrivateKey {
    Rsa(Box<rsa::PrivateKey>),
    P256(p256::SecretKey),
    Ed25519(Box<ed25519_dalek::SigningKey>),
}

fn failed(error: impl std::fmt::Display) -> String {
    format!("cannot use the key: {error}")
}

/// As PEM.
pub fn generate_key(kind: &str, random: &mut ChaCha20Rng) -> Result<String, String> {
    match kind {
        "" | "rsa" => generate_rsa(4096, random),
        "ecdsa" => PrivateKey::P256(p256::SecretKey::generate_from_rng(random)).to_pem(),
        "ed25519" => {
            let mut seed = [0; 32];
            random.fill_bytes(&mut seed);
            PrivateKey::Ed25519(Box::new(seed.into())).to_pem()
        }
        "dsa" => Ok(generate_dsa(random)),
        other => Err(format!(
            "`{other}` is not a type of key; use rsa, ecdsa, ed25519 or dsa"
        )),
    }
}

pub fn generate_certificate_key(random: &mut ChaCha20Rng) -> Result<String, String> {
    generate_rsa(2048, random)
}

fn generate_rsa(bits: usize, random: &mut ChaCha20Rng) -> Result<String, String> {
    // It fails for the one pair of primes in 30,000 that the exponent does not suit.
    let mut attempt = || {
        let [p, q] = [(); 2].map(|()| random_prime(bits / 2, random));
        rsa::PrivateKey::from_p_q(p, q, RSA_EXPONENT.into())
    };
    let key = attempt().or_else(|_| attempt()).map_err(failed)?;
    PrivateKey::Rsa(Box::new(key)).to_pem()
}

fn generate_dsa(random: &mut ChaCha20Rng) -> String {
    let Ok(group) =
        dsa::Components::try_generate_from_rng_with_key_size(random, dsa::KeySize::DSA_2048_256);
    let Ok(key) = dsa::SigningKey::try_generate_from_rng_with_components(random, group.clone());
    let numbers: [&dsa::BoxedUint; 5] = [
        group.p(),
        group.q(),
        group.g(),
        key.verifying_key().y(),
        key.x(),
    ];
    let der = yasna::construct_der(|writer| {
        writer.write_sequence(|fields| {
            fields.next().write_u8(0);
            numbers.iter().for_each(|number| {
                fields
                    .next()
                    .write_bigint_bytes(&number.to_be_bytes(), true)
            });
        });
    });
    pem::write("DSA PRIVATE KEY", &der)
}

/// Whether `text` looks like a private key, which need not be one that can sign here.
pub fn check_key(text: &[u8]) -> Result<(), String> {
    let found = pem::read(text).filter(|(label, _)| label.ends_with(b"PRIVATE KEY"));
    found
        .map(drop)
        .ok_or_else(|| "the key is not a private key in PEM".into())
}

impl PrivateKey {
    pub fn from_pem(text: &[u8]) -> Result<Self, String> {
        check_key(text)?;
        let der = pem::read(text).unwrap_or_default().1;
        let rsa = rsa::PrivateKey::from_pkcs1_der(&der)
            .ok()
            .or_else(|| rsa::PrivateKey::from_pkcs8_der(&der).ok());
        let p256 = || {
            p256::SecretKey::from_sec1_der(&der)
                .ok()
                .or_else(|| p256::SecretKey::from_pkcs8_der(&der).ok())
        };
        let ed25519 = || ed25519_dalek::SigningKey::from_pkcs8_der(&der).ok();
        (rsa.map(|key| Self::Rsa(Box::new(key))))
            .or_else(|| p256().map(Self::P256))
            .or_else(|| ed25519().map(|key| Self::Ed25519(Box::new(key))))
            .ok_or_else(|| "the key is damaged, or is not an RSA, P-256 or Ed25519 key".into())
    }

    pub fn to_pem(&self) -> Result<String, String> {
        Ok(match self {
            Self::Rsa(key) => pem::write(
                "RSA PRIVATE KEY",
                key.to_pkcs1_der().map_err(failed)?.as_bytes(),
            ),
            Self::P256(key) => pem::write("EC PRIVATE KEY", &key.to_sec1_der().map_err(failed)?),
            Self::Ed25519(key) => {
                // The crate would add the public key, which older readers refuse.
                let der = yasna::construct_der(|writer| {
                    writer.write_sequence(|fields| {
                        fields.next().write_u8(0);
                        fields.next().write_der(&self.algorithm());
                        fields.next().write_bytes(&yasna::construct_der(|seed| {
                            seed.write_bytes(key.as_bytes())
                        }));
                    });
                });
                pem::write("PRIVATE KEY", &der)
            }
        })
    }

    /// A SubjectPublicKeyInfo.
    pub(super) fn public_key(&self) -> Result<Vec<u8>, String> {
        let document = match self {
            Self::Rsa(key) => key.to_public_key().to_public_key_der(),
            Self::P256(key) => key.public_key().to_public_key_der(),
            Self::Ed25519(key) => key.verifying_key().to_public_key_der(),
        };
        Ok(document.map_err(failed)?.into_vec())
    }

    /// The AlgorithmIdentifier of its signatures.
    pub(super) fn algorithm(&self) -> Vec<u8> {
        yasna::construct_der(|writer| {
            writer.write_sequence(|fields| match self {
                Self::Rsa(_) => {
                    fields
                        .next()
                        .write_oid(&oid(&[1, 2, 840, 113549, 1, 1, 11]));
                    fields.next().write_null();
                }
                Self::P256(_) => fields.next().write_oid(&oid(&[1, 2, 840, 10045, 4, 3, 2])),
                Self::Ed25519(_) => fields.next().write_oid(&oid(ED25519)),
            });
        })
    }

    pub(super) fn sign(&self, message: &[u8]) -> Result<Vec<u8>, String> {
        Ok(match self {
            Self::Rsa(key) => key
                .sign(Pkcs1v15Sign::new::<Sha256>(), &Sha256::digest(message))
                .map_err(failed)?,
            Self::P256(key) => {
                let signature: DerSignature = p256::ecdsa::SigningKey::from(key).sign(message);
                signature.as_bytes().into()
            }
            Self::Ed25519(key) => key.sign(message).to_bytes().into(),
        })
    }
}

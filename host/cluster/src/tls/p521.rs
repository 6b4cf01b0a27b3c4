//! The curve P-521, which ring lacks, for the keys of clients, servers and authorities.

use std::sync::Arc;

use p521::SecretKey;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey, signature};
use p521::pkcs8::DecodePrivateKey;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, alg_id,
};
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;
/// TLS 1.3 takes the first. An authority may sign with any.
static VERIFICATIONS: [&dyn SignatureVerificationAlgorithm; 3] = [
    &Verification(alg_id::ECDSA_SHA512, |it| Sha512::digest(it).to_vec()),
    &Verification(alg_id::ECDSA_SHA384, |it| Sha384::digest(it).to_vec()),
    &Verification(alg_id::ECDSA_SHA256, |it| Sha256::digest(it).to_vec()),
];

/// To be called once: rustls wants lists that live for ever.
pub fn add_to(algorithms: &mut WebPkiSupportedAlgorithms) {
    algorithms.all = [algorithms.all, &VERIFICATIONS].concat().leak();
    let mapping = [(SCHEME, &VERIFICATIONS[..1])];
    algorithms.mapping = [algorithms.mapping, &mapping].concat().leak();
}

/// None for a key of another kind.
pub fn signing_key(key: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    let secret = match key {
        PrivateKeyDer::Pkcs8(der) => SecretKey::from_pkcs8_der(der.secret_pkcs8_der()).ok(),
        PrivateKeyDer::Sec1(der) => SecretKey::from_sec1_der(der.secret_sec1_der()).ok(),
        _ => None,
    };
    Some(Arc::new(Key(secret?.into())))
}

#[derive(Debug)]
struct Verification(AlgorithmIdentifier, fn(&[u8]) -> Vec<u8>);

impl SignatureVerificationAlgorithm for Verification {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let key = VerifyingKey::from_sec1_bytes(key).map_err(|_| InvalidSignature)?;
        let signature = Signature::from_der(signature).map_err(|_| InvalidSignature)?;
        (key.verify_prehash(&self.1(message), &signature)).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0
    }
}

#[derive(Clone, Debug)]
struct Key(p521::ecdsa::SigningKey);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        (offered.contains(&SCHEME)).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: Signature = signature::Signer::try_sign(&self.0, message)
            .map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().into())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}

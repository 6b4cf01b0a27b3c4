//! Signs the JSON Web Tokens by which a key's owner logs in to a service.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::{Value, json};

pub fn signed_jwt(key: &RsaKeyPair, claims: Value) -> Option<String> {
    let parts = [json!({"alg": "RS256", "typ": "JWT"}), claims];
    let signed = parts.map(|it| BASE64.encode(it.to_string())).join(".");
    let (mut signature, random) = (vec![0; key.public().modulus_len()], SystemRandom::new());
    key.sign(
        &RSA_PKCS1_SHA256,
        &random,
        signed.as_bytes(),
        &mut signature,
    )
    .ok()?;
    Some(format!("{signed}.{}", BASE64.encode(signature)))
}

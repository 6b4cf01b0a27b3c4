//! Proves to an SSH server who we are.

use std::sync::Arc;

use russh::client::{Handle, Handler};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg, decode_secret_key};

use super::hop::Hop;
use super::session::explain;
use crate::{ErrorKind, Failure};

pub enum Key {
    Text(String),
    InAgent(Box<AgentIdentity>),
}

pub async fn log_in(
    session: &mut Handle<impl Handler>,
    user: &str,
    hop: &Hop,
) -> Result<(), Failure> {
    let mut remark = if hop.keys.is_empty() {
        "; there is none"
    } else {
        ""
    };
    for key in &hop.keys {
        // A server hangs up after a few wrong keys.
        match is_accepted(session, user, key, hop).await {
            Some(true) => return Ok(()),
            Some(false) if session.is_closed() => break,
            Some(false) => {}
            None => {
                remark = "; one could not be read, and one with a passphrase must be in an agent"
            }
        }
    }
    let host = &hop.host;
    Err(ErrorKind::Login
        .because(format!("{host} accepted no SSH key for `{user}`{remark}"))
        .advising("give the server the public half of the key, and check the user in the URL"))
}

/// None if the key cannot be used.
async fn is_accepted(
    session: &mut Handle<impl Handler>,
    user: &str,
    key: &Key,
    hop: &Hop,
) -> Option<bool> {
    match key {
        Key::Text(text) => {
            let key = Arc::new(decode_secret_key(text, None).ok()?);
            for hash in hashes(session, key.algorithm()).await.unwrap_or_default() {
                let key = PrivateKeyWithHashAlg::new(key.clone(), hash);
                let answer = session.authenticate_publickey(user, key).await;
                if answer.is_ok_and(|it| it.success()) {
                    return Some(true);
                }
            }
        }
        Key::InAgent(identity) => {
            let mut agent = AgentClient::connect_uds(hop.agent.as_ref()?).await.ok()?;
            let algorithm = identity.public_key().algorithm();
            for hash in hashes(session, algorithm).await.unwrap_or_default() {
                let answer = match AgentIdentity::clone(identity) {
                    AgentIdentity::PublicKey { key, .. } => {
                        (session.authenticate_publickey_with(user, key, hash, &mut agent)).await
                    }
                    AgentIdentity::Certificate {
                        certificate: it, ..
                    } => (session.authenticate_certificate_with(user, it, hash, &mut agent)).await,
                };
                if answer.is_ok_and(|it| it.success()) {
                    return Some(true);
                }
            }
        }
    }
    Some(false)
}

/// Those to sign with. A server that does not say which it takes may yet refuse SHA-1.
async fn hashes(
    session: &mut Handle<impl Handler>,
    algorithm: Algorithm,
) -> Result<Vec<Option<HashAlg>>, Failure> {
    if !algorithm.is_rsa() {
        return Ok(vec![None]);
    }
    let named = session.best_supported_rsa_hash().await.map_err(explain)?;
    Ok(named.map_or(vec![Some(HashAlg::Sha256), None], |hash| vec![hash]))
}

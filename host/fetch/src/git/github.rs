//! Logs in as a GitHub App, by trading its key for a token of one installation.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use reqwest::{Method, RequestBuilder, Url};
use ring::signature::RsaKeyPair;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::ErrorKind::Setting;
use crate::oci::Digest;
use crate::web::{self, Web};
use crate::{Failure, Login, signed_jwt};

/// A token lasts for an hour, and must outlast the fetch that it is taken for.
const TOKEN_USE: Duration = Duration::from_mins(40);
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// They are kept in memory alone.
static TOKENS: LazyLock<Mutex<HashMap<Digest, (Instant, String)>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Default)]
pub struct GitHubApp {
    /// Its ID or its client ID.
    pub id: String,
    /// Without it, the installation that covers the repository.
    pub installation: Option<u64>,
    /// PEM.
    pub private_key: String,
    /// Without it, the API of the repository's server.
    pub api: Option<String>,
}

fn tokens() -> MutexGuard<'static, HashMap<Digest, (Instant, String)>> {
    let mut tokens = TOKENS.lock().unwrap_or_else(PoisonError::into_inner);
    tokens.retain(|_, (made, _)| made.elapsed() < TOKEN_USE);
    tokens
}

impl GitHubApp {
    pub(super) fn fingerprint(&self, repository: &Url) -> Digest {
        let scope = (self.installation).ok_or(repository.path());
        let proof = (&self.id, &self.private_key, &self.api, scope);
        Digest::of(format!("{proof:?} {:?}", repository.origin()).as_bytes())
    }

    /// For when the server has refused it.
    pub(super) fn forget_token(&self, repository: &Url) {
        tokens().remove(&self.fingerprint(repository));
    }

    /// `login` tells how the network is reached.
    pub(super) async fn token(&self, repository: &Url, login: &Login) -> Result<String, Failure> {
        let key = self.fingerprint(repository);
        if let Some((_, token)) = tokens().get(&key) {
            return Ok(token.clone());
        }
        let api = web::parse(&self.api.clone().unwrap_or_else(|| api_of(repository)))?;
        let token = self.new_token(&api, repository, login).await;
        let token = token.map_err(|failure| {
            let api = web::shown(api.as_str());
            (failure
                .reworded(|it| format!("the GitHub App {} cannot log in at {api}: {it}", self.id)))
            .advising("check the App's ID and key, and that it is installed for this repository")
        })?;
        tokens().insert(key, (Instant::now(), token.clone()));
        Ok(token)
    }

    async fn new_token(
        &self,
        api: &Url,
        repository: &Url,
        login: &Login,
    ) -> Result<String, Failure> {
        let web = Web::new(Login {
            url: api.to_string(),
            authorities: login.authorities.clone(),
            network: login.network.clone(),
            ..Login::default()
        })?;
        let (web, proof) = (&web, &self.proof()?);
        let ask = |method, path: String| async move {
            let complete = |it: RequestBuilder| {
                let it = it.header("accept", "application/vnd.github+json");
                it.bearer_auth(proof).body("")
            };
            let url = web::below(api, &path);
            let (_, answer) = web.send(method, &url, complete, MAX_ANSWER_BYTES).await?;
            Ok::<Value, Failure>(serde_json::from_slice(&answer).unwrap_or_default())
        };
        let installation = match self.installation {
            Some(id) => id,
            None => {
                let name = repository.path().trim_matches('/').trim_end_matches(".git");
                let found = ask(Method::GET, format!("repos/{name}/installation")).await?;
                found["id"].as_u64().ok_or("it names no installation")?
            }
        };
        let path = format!("app/installations/{installation}/access_tokens");
        let answer = ask(Method::POST, path).await?;
        Ok(answer["token"].as_str().ok_or("it gave no token")?.into())
    }

    /// A JSON Web Token, dated back since clocks differ.
    fn proof(&self) -> Result<String, Failure> {
        let key = match PrivateKeyDer::from_pem_slice(self.private_key.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            Ok(other) => RsaKeyPair::from_pkcs8(other.secret_der()).ok(),
            Err(_) => None,
        };
        let unusable = || Setting.because("its private key is not an RSA key in PEM form");
        let key = key.ok_or_else(unusable)?;
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        let claims = json!({"iss": self.id, "iat": now.saturating_sub(60), "exp": now + 480});
        signed_jwt(&key, claims).ok_or_else(unusable)
    }
}

fn api_of(repository: &Url) -> String {
    match repository.host_str().unwrap_or_default() {
        host if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
        _ => format!("{}/api/v3", repository.origin().ascii_serialization()),
    }
}

//! Requests to one registry: the scheme, signing in, retries, and bounded reading.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use super::auth::Challenge;
use super::reference::DOCKER_HUB;
use super::{Client, Credentials, Login, Problem, Reference};
use crate::ErrorKind::Setting;
use crate::Failure;
use crate::network::Tls;
use crate::route::{Answer, Route};
use crate::web::is_loopback;

/// What the distribution specification asks registries to accept of a manifest.
pub(super) const MAX_DOCUMENT_BYTES: usize = 4 << 20;
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

pub(super) struct Transport {
    route: Route,
    /// The repository's, ending in `/`.
    base: Url,
    reference: Reference,
    asked_for_plain_http: bool,
    credentials: Arc<dyn Credentials>,
    login: OnceCell<Option<Login>>,
    authorization: Mutex<Option<HeaderValue>>,
}

impl Transport {
    pub async fn open(client: &Client, reference: &Reference) -> Result<Self, Problem> {
        let host = match reference.registry() {
            DOCKER_HUB => "registry-1.docker.io",
            other => other,
        };
        let server = Url::parse(&format!("https://{host}"));
        let server = server.map_err(|error| Setting.because(error))?;
        let tls = Tls {
            authorities: client.authorities.clone(),
            ..Tls::default()
        };
        let route = Route::new(client.network.clone(), server, tls)?;
        let is_plain =
            client.plain_http || (reference.is_loopback() && speaks_plain_http(&route, host).await);
        let scheme = if is_plain { "http" } else { "https" };
        let base = format!("{scheme}://{host}/v2/{}/", reference.repository());
        Ok(Self {
            route,
            base: Url::parse(&base).map_err(|error| Setting.because(error))?,
            reference: reference.clone(),
            asked_for_plain_http: client.plain_http,
            credentials: client.credentials.clone(),
            login: OnceCell::new(),
            authorization: Mutex::default(),
        })
    }

    /// A path below the repository, or a location that the registry gave.
    pub fn url(&self, location: &str) -> Result<Url, Problem> {
        let url = self.base.join(location).ok();
        url.filter(|url| url.scheme() == "https" || self.may_be_plain(url))
            .ok_or_else(|| {
                Problem::Unusable("the registry gave a location that is not HTTPS".into())
            })
    }

    fn may_be_plain(&self, url: &Url) -> bool {
        self.base.scheme() == "http"
            && (self.asked_for_plain_http || url.host() == self.base.host())
    }

    /// Only a success is returned. `complete` adds headers and the body, for each attempt anew.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Problem> {
        let is_ours = |url: &Url| url.origin() == self.base.origin();
        let (mut has_signed_in, mut pauses) = (false, RETRY_PAUSES.into_iter());
        loop {
            let mut request = complete(self.route.request(method.clone(), &url));
            if is_ours(&url)
                && let Some(value) = self.authorization.lock().await.clone()
            {
                request = request.header(AUTHORIZATION, value);
            }
            let answer = self.route.send(request, is_ours).await;
            let Answer {
                response,
                has_strayed,
            } = answer?;
            let status = response.status();
            if status == StatusCode::UNAUTHORIZED && !has_signed_in && is_ours(&url) && !has_strayed
            {
                has_signed_in = true;
                if self.sign_in(&response).await? {
                    continue;
                }
            } else if matches!(status.as_u16(), 429 | 502..=504)
                && let Some(pause) = pauses.next()
            {
                tokio::time::sleep(pause).await;
                continue;
            }
            return accepted(response, self.login.get().and_then(Option::as_ref)).await;
        }
    }

    /// Whether there is now something to try again with.
    async fn sign_in(&self, refusal: &Response) -> Result<bool, Problem> {
        let Some(challenge) = Challenge::among(refusal.headers()) else {
            return Ok(false);
        };
        let (credentials, reference) = (self.credentials.clone(), self.reference.clone());
        let look_up = async || {
            let found = tokio::task::spawn_blocking(move || credentials.login(&reference)).await;
            found.map_err(|error| Problem::Credentials(error.to_string()))?
        };
        let login = self.login.get_or_try_init(look_up).await?.as_ref();
        // Leave to speak plain HTTP with the registry is none to send its login on in the clear.
        let stays =
            |url: &Url| login.is_none() || url.host() == self.base.host() || is_loopback(url);
        let answer = challenge.answer(&self.route, login, |it| self.may_be_plain(it) && stays(it));
        let Some(value) = answer.await? else {
            return Ok(false);
        };
        *self.authorization.lock().await = Some(value);
        Ok(true)
    }
}

/// A server that wants TLS hangs up on a plain request, or answers 400.
async fn speaks_plain_http(route: &Route, host: &str) -> bool {
    let Ok(url) = Url::parse(&format!("http://{host}/v2/")) else {
        return false;
    };
    let answer = route
        .send(route.request(Method::GET, &url), |_| false)
        .await;
    let response = answer.map(|it| it.response);
    response.is_ok_and(|it| it.url().scheme() == "http" && it.status() != StatusCode::BAD_REQUEST)
}

pub(super) async fn accepted(
    response: Response,
    login: Option<&Login>,
) -> Result<Response, Problem> {
    let status = match response.status().as_u16() {
        200..=299 => return Ok(response),
        404 => return Err(Problem::NotFound),
        status => status,
    };
    let body: Value = read_json(response).await.unwrap_or_default();
    let (with_login, mut redactor) = (login.is_some(), belay_manifest::Redactor::default());
    if let Some(
        Login::Password {
            password: secret, ..
        }
        | Login::IdentityToken(secret)
        | Login::RegistryToken(secret),
    ) = login
    {
        redactor.learn_value(secret.as_bytes());
    }
    let detail = (body.pointer("/errors/0/message").and_then(Value::as_str))
        .map(|message| format!(" ({:.300})", redactor.text(message)))
        .unwrap_or_default();
    Err(match status {
        401 | 403 => Problem::Denied { with_login, detail },
        _ => Problem::Status { status, detail },
    })
}

pub(super) async fn read(mut response: Response, limit: usize) -> Result<Vec<u8>, Problem> {
    if response.content_length() > Some(limit as u64) {
        return Err(Problem::TooLarge(limit));
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Failure::from)? {
        crate::web::keep_download(chunk.len())?;
        bytes.extend_from_slice(&chunk);
        if bytes.len() > limit {
            return Err(Problem::TooLarge(limit));
        }
    }
    Ok(bytes)
}

pub(super) async fn read_json<T: DeserializeOwned>(response: Response) -> Result<T, Problem> {
    parse_json(&read(response, MAX_DOCUMENT_BYTES).await?)
}

pub(super) fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    serde_json::from_slice(bytes)
        .map_err(|error| Problem::Unusable(format!("the registry's answer is malformed: {error}")))
}

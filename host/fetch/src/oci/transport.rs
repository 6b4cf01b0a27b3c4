//! Requests to one registry: the scheme, signing in, retries, and bounded reading.

use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use super::auth::Challenge;
use super::reference::DOCKER_HUB;
use super::{Client, Credentials, Login, Problem, Reference};
use crate::ErrorKind;
use crate::ErrorKind::Setting;
use crate::network::Tls;
use crate::retry::{self, Attempts};
use crate::route::Route;
use crate::web::{Reply, is_loopback, read};

/// What the distribution specification asks registries to accept of a manifest.
pub(super) const MAX_DOCUMENT_BYTES: usize = 4 << 20;
const MOST_CHALLENGES: usize = 3;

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
        let is_listed = (client.network.plain_http_registries.iter()).any(|it| it == host);
        let asked_for_plain_http = client.plain_http || is_listed;
        let is_plain = asked_for_plain_http
            || (reference.is_loopback() && speaks_plain_http(&route, host).await);
        let scheme = if is_plain { "http" } else { "https" };
        let base = format!("{scheme}://{host}/v2/{}/", reference.repository());
        Ok(Self {
            route,
            base: Url::parse(&base).map_err(|error| Setting.because(error))?,
            reference: reference.clone(),
            asked_for_plain_http,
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

    /// Only a success is returned, of at most `limit` bytes. `complete` adds headers and the body,
    /// for each attempt anew.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
        limit: usize,
    ) -> Result<Reply, Problem> {
        let mut attempts = Attempts::default();
        loop {
            match self.attempt(&method, url.clone(), &complete, limit).await {
                Err(Problem::Request(failure)) if attempts.wait_after(&failure).await => {}
                outcome => return outcome,
            }
        }
    }

    /// A redirect may lead to a challenge of its own, for another repository or from another
    /// registry. The answer goes to where the challenge came from, and only ours gets the login.
    async fn attempt(
        &self,
        method: &Method,
        mut url: Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
        limit: usize,
    ) -> Result<Reply, Problem> {
        let mut is_ours = url.origin() == self.base.origin();
        let mut authorization = self.authorization.lock().await.clone().filter(|_| is_ours);
        let mut answered = Vec::new();
        loop {
            let mut request = complete(self.route.request(method.clone(), &url));
            if let Some(value) = authorization {
                request = request.header(AUTHORIZATION, value);
            }
            let answer = self
                .route
                .send(request, |to| to.origin() == url.origin())
                .await?;
            let response = answer.response;
            is_ours &= !answer.has_strayed;
            let challenge = Challenge::among(response.headers()).filter(|it| {
                response.status() == StatusCode::UNAUTHORIZED
                    && (is_ours || method.is_safe())
                    && answered.len() < MOST_CHALLENGES
                    && !answered.contains(it)
            });
            authorization = match &challenge {
                Some(challenge) => self.sign_in(challenge, is_ours).await?,
                None => None,
            };
            if authorization.is_none() {
                let login = self
                    .login
                    .get()
                    .and_then(Option::as_ref)
                    .filter(|_| is_ours);
                let place = self.route.place(response.url());
                return accepted(response, login, &place, limit).await;
            }
            if method.is_safe() && *response.url() != url {
                url = response.url().clone();
            } else if is_ours && answered.is_empty() {
                (self.authorization.lock().await).clone_from(&authorization);
            }
            answered.extend(challenge);
        }
    }

    /// `None` if there is nothing to try again with.
    async fn sign_in(
        &self,
        challenge: &Challenge,
        with_login: bool,
    ) -> Result<Option<HeaderValue>, Problem> {
        let (credentials, reference) = (self.credentials.clone(), self.reference.clone());
        let look_up = async || {
            let found = tokio::task::spawn_blocking(move || credentials.login(&reference)).await;
            found.map_err(|error| Problem::Credentials(error.to_string()))?
        };
        let login = match with_login {
            true => self.login.get_or_try_init(look_up).await?.as_ref(),
            false => None,
        };
        // Leave to speak plain HTTP with the registry is none to send its login on in the clear.
        let stays =
            |url: &Url| login.is_none() || url.host() == self.base.host() || is_loopback(url);
        let may_be_plain = |url: &Url| self.may_be_plain(url) && stays(url);
        (challenge.answer(
            &self.route,
            login,
            self.reference.repository(),
            may_be_plain,
        ))
        .await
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

/// `place` follows the status in an error.
pub(super) async fn accepted(
    response: Response,
    login: Option<&Login>,
    place: &str,
    limit: usize,
) -> Result<Reply, Problem> {
    let status = match response.status().as_u16() {
        200..=299 => return Ok(Reply::read(response, limit).await?),
        404 => return Err(Problem::NotFound),
        status => status,
    };
    let refusal = retry::refusal(&response, format!("the registry answered {status}"));
    let body = read(response, MAX_DOCUMENT_BYTES).await.unwrap_or_default();
    let body: Value = parse_json(&body).unwrap_or_default();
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
    let detail = format!("{place}{detail}");
    Err(match refusal.kind {
        ErrorKind::Login => Problem::Denied { with_login, detail },
        ErrorKind::Unavailable => refusal.reworded(|it| it + &detail).into(),
        _ => Problem::Status { status, detail },
    })
}

pub(super) fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    serde_json::from_slice(bytes)
        .map_err(|error| Problem::Unusable(format!("the registry's answer is malformed: {error}")))
}

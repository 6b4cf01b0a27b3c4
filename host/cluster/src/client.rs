//! Sends one request to a cluster, as many times as [`crate::retry`] allows.

use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderValue, Method, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use serde::de::DeserializeOwned;
use tower::BoxError;

use crate::connector::{Permit, explain};
use crate::discovery::Known;
use crate::kubeconfig::Config;
use crate::login::{Credential, Login};
use crate::pace::Pace;
use crate::records::Fence;
use crate::transport::{Body, Transport};
use crate::{Access, Bearer, Error, Refusal, retry};

/// The server gives up on a request after 60 s.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(65);
const MAX_ANSWER_BYTES: usize = 1 << 30;
const AUDIT_ID: &str = "audit-id";
const MAX_WARNINGS: usize = 100;

#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    fence: Option<Fence>,
    pace: Option<Arc<Pace>>,
}

struct Shared {
    transport: Arc<Transport>,
    login: Arc<Login>,
    context: String,
    server: String,
    namespace: String,
    history: Mutex<History>,
    known: Arc<Known>,
    /// Only on connections that have no credentials of their own.
    bearer: Option<Arc<dyn Bearer>>,
}

#[derive(Default)]
struct History {
    has_answered: bool,
    is_out: bool,
    /// When the server first answered after its last outage.
    recovered: Option<Instant>,
    warnings: Vec<String>,
    warnings_taken: usize,
}

pub(crate) struct Request {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub body: Option<(&'static str, Bytes)>,
    /// Completes "cannot ...", naming the verb, the resource and the namespace.
    pub action: String,
    pub writes: bool,
    /// Of an answer that is at hand, and need not be sent again.
    pub etag: Option<HeaderValue>,
}

impl Request {
    pub fn get(path: String, action: String) -> Self {
        Self {
            method: Method::GET,
            path,
            accept: "application/json",
            body: None,
            action,
            writes: false,
            etag: None,
        }
    }
}

impl Cluster {
    /// Makes no request yet.
    pub async fn connect(access: &Access) -> Result<Self, Error> {
        Ok(Self::open(access.load()?, None).await?.paced(access.rate))
    }

    /// Likewise, with no more rights than the ServiceAccount has.
    pub async fn impersonating(
        access: &Access,
        namespace: &str,
        name: &str,
    ) -> Result<Self, Error> {
        let mut config = access.load()?;
        if !config.user.r#as.is_empty() {
            return Err(Error::Kubeconfig(format!(
                "its user acts `as` another already, and so cannot as the ServiceAccount {namespace}/{name}"
            )));
        }
        config.user.r#as = format!("system:serviceaccount:{namespace}:{name}");
        Ok(Self::open(config, None).await?.paced(access.rate))
    }

    pub(crate) async fn open(config: Config, permit: Option<Permit>) -> Result<Self, Error> {
        let server = config.server_name();
        let unusable = |problem| Error::Kubeconfig(format!("for {server}, {problem}"));
        let transport = Transport::new(&config, permit).map_err(unusable)?;
        let login = Arc::new(Login::new(&config).map_err(unusable)?);
        // A plugin asks its questions now, before a run has the terminal.
        login.credential(None).await?;
        let shared = Shared {
            transport: Arc::new(transport),
            login,
            server,
            namespace: config.namespace,
            context: config.context,
            history: Mutex::default(),
            known: Arc::default(),
            bearer: None,
        };
        Ok(Self {
            shared: Arc::new(shared),
            fence: None,
            pace: None,
        })
    }

    /// The same cluster at so many requests a second, with so many more at once.
    pub fn paced(self, rate: Option<(f64, u32)>) -> Self {
        let pace = rate.map(|(rate, burst)| Arc::new(Pace::new(rate, burst)));
        Self { pace, ..self }
    }

    /// The same connections and user, with no warnings and no outage behind them.
    pub fn anew(&self) -> Self {
        self.derive(self.default_namespace(), self.shared.bearer.clone())
    }

    pub(crate) fn derive(&self, namespace: &str, bearer: Option<Arc<dyn Bearer>>) -> Self {
        let shared = Shared {
            transport: self.shared.transport.clone(),
            login: self.shared.login.clone(),
            context: self.shared.context.clone(),
            server: self.shared.server.clone(),
            namespace: namespace.into(),
            history: Mutex::default(),
            known: self.shared.known.clone(),
            bearer,
        };
        Self {
            shared: Arc::new(shared),
            ..self.clone()
        }
    }

    pub(crate) fn known(&self) -> &Known {
        &self.shared.known
    }

    /// Gets the token that the next request would need, if it needs one.
    pub async fn authenticate(&self) -> Result<(), Error> {
        self.credential(None).await.map(drop)
    }

    /// Another than the one that the server has `refused`, if another can be had.
    async fn credential(&self, refused: Option<&Credential>) -> Result<Credential, Error> {
        let Some(bearer) = &self.shared.bearer else {
            return self.shared.login.credential(refused).await;
        };
        let token = bearer.token(refused.and_then(Credential::token)).await?;
        Credential::bearer(&token).map_err(Error::Kubeconfig)
    }

    pub fn context(&self) -> &str {
        &self.shared.context
    }

    pub fn server(&self) -> &str {
        &self.shared.server
    }

    pub fn default_namespace(&self) -> &str {
        &self.shared.namespace
    }

    /// The server's warnings, such as deprecations, that were not taken before.
    pub fn take_warnings(&self) -> Vec<String> {
        let mut history = self.history();
        let taken = history.warnings_taken;
        history.warnings_taken = history.warnings.len();
        let of_server = history.warnings.iter().skip(taken).cloned();
        of_server.chain(self.shared.login.take_warning()).collect()
    }

    /// The same cluster, but each attempt at a write first checks that the lock is still held.
    pub(crate) fn behind(&self, fence: Fence) -> Self {
        Self {
            fence: Some(fence),
            ..self.clone()
        }
    }

    /// The same cluster without the user's rate limit, for what must not queue behind a run's writes.
    pub(crate) fn unpaced(&self) -> Self {
        Self {
            pace: None,
            ..self.clone()
        }
    }

    fn history(&self) -> std::sync::MutexGuard<'_, History> {
        self.shared
            .history
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T, Error> {
        // Boxed, since every future that makes a request would otherwise have room for all of this.
        let body = Box::pin(self.retrying(&request, true, read)).await?;
        self.parse(&body, request)
    }

    /// The answer and its ETag, unless it is still the one of `request.etag`.
    pub(crate) async fn json_if_changed<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<Option<(T, Option<HeaderValue>)>, Error> {
        let finish = |response: Response<Body>| async {
            let etag = response.headers().get(header::ETAG).cloned();
            Ok((response.status(), etag, read(response).await?))
        };
        match Box::pin(self.retrying(&request, true, finish)).await? {
            (StatusCode::NOT_MODIFIED, ..) => Ok(None),
            (_, etag, body) => Ok(Some((self.parse(&body, request)?, etag))),
        }
    }

    pub(crate) async fn stream(&self, request: Request) -> Result<Body, Error> {
        self.retrying(&request, false, async |response: Response<Body>| {
            Ok(response.into_body())
        })
        .await
    }

    async fn retrying<T, F>(
        &self,
        request: &Request,
        gzip: bool,
        finish: impl Fn(Response<Body>) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, BoxError>>,
    {
        let (started, mut count) = (Instant::now(), 0);
        let mut refused = None;
        loop {
            let mut retry_after = None;
            let error = match self.credential(refused.as_ref()).await {
                Err(error @ Error::Login { .. }) => error,
                Err(error) => return Err(error),
                Ok(credential) => {
                    self.wait_to_send(request).await?;
                    let attempt = async {
                        let response = self.send(request, gzip, &credential).await?;
                        let is_same =
                            request.etag.is_some() && response.status() == StatusCode::NOT_MODIFIED;
                        if response.status().is_success() || is_same {
                            return finish(response).await.map(Ok);
                        }
                        let asked = response.headers().get(header::RETRY_AFTER);
                        retry_after = asked
                            .and_then(|seconds| seconds.to_str().ok()?.parse().ok())
                            .map(Duration::from_secs);
                        self.refusal(request, response).await.map(Err)
                    };
                    let attempt = tokio::time::timeout(ATTEMPT_TIMEOUT, attempt).await;
                    let error = match attempt.unwrap_or_else(|late| Err(late.into())) {
                        Ok(Ok(answer)) => return Ok(answer),
                        Ok(Err(error)) => error,
                        Err(cause) => self.unanswered(request, &*cause),
                    };
                    // It may have been revoked, or have died with an account that was made anew.
                    let is_renewable =
                        self.shared.bearer.is_some() || self.shared.login.is_renewable();
                    if error.has_code(401) && refused.is_none() && is_renewable {
                        refused = Some(credential);
                        continue;
                    }
                    // An outage can outlast the next credential too.
                    refused = None;
                    error
                }
            };
            count += 1;
            let attempts = {
                let history = self.history();
                let since_recovery = history.recovered.map(|when| when.elapsed());
                retry::Attempts {
                    count,
                    elapsed: started.elapsed(),
                    has_answered: history.has_answered,
                    since_recovery,
                    retry_after,
                }
            };
            let pause = retry::pause(&error, &attempts).ok_or(error)?;
            tokio::time::sleep(pause.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
        }
    }

    pub(crate) fn note_outage(&self) {
        self.history().is_out = true;
    }

    async fn wait_to_send(&self, request: &Request) -> Result<(), Error> {
        if let Some(pace) = &self.pace {
            tokio::time::sleep(pace.delay(Instant::now())).await;
        }
        match self.fence.as_ref().filter(|_| request.writes) {
            Some(fence) => fence.pass().await,
            None => Ok(()),
        }
    }

    async fn refusal(
        &self,
        request: &Request,
        response: Response<Body>,
    ) -> Result<Error, BoxError> {
        // The server marks its own answers, the plain 404 for an unknown group among them.
        let is_servers = response.headers().contains_key(AUDIT_ID);
        let code = response.status().as_u16();
        let mut refusal = Refusal::parse(code, &read(response).await?);
        let (server, action) = (self.server().into(), request.action.clone());
        let is_page = !refusal.is_status && !is_servers;
        if is_page && matches!(code, 300..=399 | 404) {
            let cause = refusal.message;
            return Ok(Error::Answer {
                server,
                action,
                cause,
            });
        }
        if is_page || code == 401 {
            refusal.message += &format!(" (from {server})");
        }
        Ok(Error::Refused { action, refusal })
    }

    fn unanswered(&self, request: &Request, cause: &(dyn std::error::Error + 'static)) -> Error {
        if let Some(refusal) = cause.downcast_ref() {
            return Error::memory(&request.action, *refusal);
        }
        self.note_outage();
        let (mut cause, obstacle) = explain(cause);
        if self.shared.transport.lacks_scheme && !self.history().has_answered {
            cause += "; if the server uses TLS, start the kubeconfig's `server` with https://";
        }
        Error::Unreachable {
            server: self.server().into(),
            action: request.action.clone(),
            cause,
            obstacle,
        }
    }

    async fn send(
        &self,
        request: &Request,
        gzip: bool,
        credential: &Credential,
    ) -> Result<Response<Body>, BoxError> {
        let transport = &self.shared.transport;
        let mut http = (transport.request(&request.path))
            .method(request.method.clone())
            .header(header::ACCEPT, request.accept);
        if gzip && transport.may_compress {
            http = http.header(header::ACCEPT_ENCODING, "gzip");
        }
        if let Some(etag) = &request.etag {
            http = http.header(header::IF_NONE_MATCH, etag);
        }
        let http = match &request.body {
            Some((kind, body)) => http
                .header(header::CONTENT_TYPE, *kind)
                .body(body.clone().into()),
            None => http.body(Full::default()),
        };
        let response = transport.send(http?, credential).await?;

        let mut history = self.history();
        history.has_answered = true;
        if std::mem::take(&mut history.is_out) {
            history.recovered = Some(Instant::now());
        }
        for warning in response.headers().get_all(header::WARNING) {
            let text = String::from_utf8_lossy(warning.as_bytes());
            let text = serde_json::from_str(text.trim_start_matches("299 - "))
                .unwrap_or_else(|_| text.to_string());
            if history.warnings.len() < MAX_WARNINGS && !history.warnings.contains(&text) {
                history.warnings.push(text);
            }
        }
        Ok(response)
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8], request: Request) -> Result<T, Error> {
        let taken = belay_budget::take(belay_budget::json_bytes(body));
        let _taken = taken.map_err(|refusal| Error::memory(&request.action, refusal))?;
        // Only the kind of fault: serde's message may quote a value.
        serde_json::from_slice(body).map_err(|error| Error::Answer {
            server: self.server().into(),
            action: request.action,
            cause: format!("{:?} error in its JSON", error.classify()),
        })
    }
}

async fn read(response: Response<Body>) -> Result<Bytes, BoxError> {
    let gzipped = response
        .headers()
        .get(header::CONTENT_ENCODING)
        .is_some_and(|encoding| encoding == "gzip");
    let mut frames = Limited::new(response.into_body(), MAX_ANSWER_BYTES);
    let (mut body, mut taken) = (Vec::new(), belay_budget::Taken::nothing());
    while let Some(frame) = frames.frame().await {
        let data = frame?.into_data().unwrap_or_default();
        taken.grow(data.len())?;
        body.extend_from_slice(&data);
    }
    if !gzipped {
        return Ok(body.into());
    }
    let plain =
        taken.read(flate2::read::GzDecoder::new(&*body).take(MAX_ANSWER_BYTES as u64))??;
    Ok(plain.into())
}

//! Carries requests to one API server, on HTTP/2 connections that they share.
//!
//! A client certificate belongs to a connection, so a new one gets a new pool. The old connections
//! close when their last watch ends.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use belay_proxy::Proxy;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, header, request};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tower::BoxError;
use url::Position;

use crate::connector::{Connector, Permit};
use crate::kubeconfig::Config;
use crate::kubeconfig::file::User;
use crate::login::Credential;
use crate::pool::ConnectionPool;
use crate::tls::{Identity, Trust};

/// Notices a connection that died in silence, which a watch alone never would.
const PING_EVERY: Duration = Duration::from_secs(15);
const USER_AGENT: &str = concat!("belay/", env!("CARGO_PKG_VERSION"));
const EXTRA_KEY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub type Body = UnsyncBoxBody<Bytes, hyper::Error>;
pub type HttpClient = Client<Connector, Full<Bytes>>;
type Pool = ConnectionPool<HttpClient, Box<dyn Fn() -> HttpClient + Send + Sync>>;

pub struct Transport {
    /// A request's path goes after it.
    base: String,
    headers: HeaderMap,
    connector: Connector,
    pool: Mutex<(Option<Identity>, Pool)>,
    pub may_compress: bool,
    /// The kubeconfig's `server` has none, so plain HTTP may not be what was meant.
    pub lacks_scheme: bool,
}

impl Transport {
    pub fn new(config: &Config, permit: Option<Permit>) -> Result<Self, String> {
        let (url, server) = (&config.url, &config.server);
        let proxy = match Proxy::parse(&server.proxy_url, "`proxy-url`") {
            Ok(None) => config.proxies.choose(url),
            named => named,
        };
        let trust = match url.scheme() {
            "https" => Trust::of(server)?,
            _ => Trust::System,
        };
        let connector = Connector::new(url, trust, proxy.map_err(|it| it.to_string())?)
            .expecting(&server.tls_server_name)?
            .within(url, permit)?;
        let mut headers = impersonation(&config.user)
            .map_err(|_| "the user to act `as` cannot be sent in a header")?;
        headers.extend(connector.headers());
        let rest = url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/');
        Ok(Self {
            base: format!("{}://{rest}", url.scheme()),
            headers,
            pool: Mutex::new((None, pool(connector.clone()))),
            connector,
            may_compress: !server.disable_compression,
            lacks_scheme: !server.server.contains("://"),
        })
    }

    pub fn request(&self, path: &str) -> request::Builder {
        request_to(&format!("{}{path}", self.base), &self.headers)
    }

    pub async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
        credential: &Credential,
    ) -> Result<Response<Body>, BoxError> {
        if let Some(value) = &credential.authorization {
            (request.headers_mut()).insert(header::AUTHORIZATION, value.clone());
        }
        let (client, slot) = {
            let mut current = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
            if current.0 != credential.identity {
                let connector = self.connector.presenting(credential.identity.clone());
                *current = (credential.identity.clone(), pool(connector));
            }
            current.1.take()
        };
        let response = client.request(request).await?;
        Ok(response.map(|body| slot.held_by(body).boxed_unsync()))
    }
}

pub fn request_to(url: &str, headers: &HeaderMap) -> request::Builder {
    let request = Request::builder().uri(url);
    let request = request.header(header::USER_AGENT, USER_AGENT);
    (headers.iter()).fold(request, |request, (name, value)| {
        request.header(name, value)
    })
}

pub fn http_client(connector: Connector) -> HttpClient {
    Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        // One that carries only watches would count as idle, and a second be opened beside it.
        .pool_idle_timeout(None)
        .http2_keep_alive_interval(PING_EVERY)
        .http2_keep_alive_while_idle(true)
        .build(connector)
}

fn pool(connector: Connector) -> Pool {
    ConnectionPool::new(Box::new(move || http_client(connector.clone())))
}

fn impersonation(user: &User) -> Result<HeaderMap, http::Error> {
    let mut pairs = vec![("user".into(), &user.r#as), ("uid".into(), &user.as_uid)];
    pairs.retain(|(_, value)| !value.is_empty());
    pairs.extend(user.as_groups.iter().map(|it| ("group".into(), it)));
    for (key, values) in &user.as_user_extra {
        let name = format!("extra-{}", utf8_percent_encode(key, EXTRA_KEY));
        pairs.extend(values.iter().map(|it| (name.clone(), it)));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let name = HeaderName::try_from(format!("impersonate-{name}"))?;
        headers.append(name, HeaderValue::from_bytes(value.as_bytes())?);
    }
    Ok(headers)
}

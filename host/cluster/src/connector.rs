//! Opens a connection to one server: TCP, then the way through a proxy, then TLS.

use std::error::Error;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use belay_proxy::{Proxy, login_in};
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Uri, header};
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower::{BoxError, Service, ServiceExt};
use url::{Position, Url};

use crate::Obstacle;
use crate::login::basic;
use crate::tls::{Identity, Trust, is_only_about_its_issuer};

const TCP_TIMEOUT: Duration = Duration::from_secs(10);
/// With the answers of a proxy and of TLS.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Keeps a quiet watch known to firewalls where HTTP/2 and its pings are not to be had.
const KEEPALIVE: Duration = Duration::from_secs(30);
const KEEPALIVE_PROBES: u32 = 3;

/// Says why an address may not be connected to, if so.
pub type Permit = Arc<dyn Fn(IpAddr) -> Result<(), String> + Send + Sync>;

#[derive(Clone)]
pub struct Connector {
    is_tls: bool,
    trust: Arc<Trust>,
    /// In place of the URL's host.
    server_name: Option<ServerName<'static>>,
    identity: Option<Identity>,
    proxy: Option<Proxy>,
    permit: Option<Permit>,
}

#[derive(Debug, thiserror::Error)]
#[error("through the proxy {proxy}")]
struct ProxyError {
    proxy: String,
    source: BoxError,
}

impl Connector {
    pub fn new(url: &Url, trust: Trust, proxy: Option<Proxy>) -> Self {
        Self {
            is_tls: url.scheme() == "https",
            trust: Arc::new(trust),
            server_name: None,
            identity: None,
            proxy,
            permit: None,
        }
    }

    /// Asks the server for this name, unless it is empty, and checks its certificate for it.
    pub fn expecting(self, name: &str) -> Result<Self, String> {
        let server_name = (!name.is_empty()).then(|| server_name(name)).transpose();
        let server_name = server_name.map_err(|_| "`tls-server-name` is not a host's name")?;
        Ok(Self {
            server_name,
            ..self
        })
    }

    pub fn within(self, url: &Url, permit: Option<Permit>) -> Result<Self, String> {
        // An address in the URL never reaches the resolver.
        let host = url.host_str().unwrap_or_default();
        if let (Some(permit), Ok(address)) = (&permit, host.trim_matches(['[', ']']).parse()) {
            permit(address)?;
        }
        Ok(Self { permit, ..self })
    }

    pub fn presenting(&self, identity: Option<Identity>) -> Self {
        Self {
            identity,
            ..self.clone()
        }
    }

    /// For each request. A proxy that is not asked for a tunnel reads them itself.
    pub fn headers(&self) -> HeaderMap {
        let login = self.proxy_login().filter(|_| self.is_forwarded());
        HeaderMap::from_iter(login.map(|it| (header::PROXY_AUTHORIZATION, it)))
    }

    fn is_forwarded(&self) -> bool {
        !self.is_tls && self.proxy.as_ref().is_some_and(|it| !it.is_socks())
    }

    fn proxy_login(&self) -> Option<HeaderValue> {
        let (user, password) = login_in(self.proxy.as_ref()?.url())?;
        basic(&user, &password)
    }

    async fn connect(self, server: Uri) -> Result<Stream, BoxError> {
        let stream = match &self.proxy {
            None => self.dial(server.clone()).await?,
            Some(proxy) => (self.through(proxy, server.clone()).await).map_err(|source| {
                let proxy = proxy.to_string();
                ProxyError { proxy, source }
            })?,
        };
        if !self.is_tls {
            let is_forwarded = self.is_forwarded();
            return Ok(Stream {
                is_forwarded,
                ..stream
            });
        }
        let name = match &self.server_name {
            Some(name) => name.clone(),
            None => server_name(server.host().unwrap_or_default())?,
        };
        let mut config = self.trust.client_config(self.identity.as_ref())?;
        // kubectl's way around a middlebox that breaks HTTP/2.
        if std::env::var_os("DISABLE_HTTP2").is_none_or(|it| it.is_empty()) {
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        }
        let stream = handshake(config, name, stream).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Stream {
            is_http2,
            ..Stream::new(stream)
        })
    }

    async fn through(&self, proxy: &Proxy, server: Uri) -> Result<Stream, BoxError> {
        let url = proxy.url();
        let address = &url[Position::BeforeHost..Position::AfterPort];
        let address: Uri = format!("{}://{address}", url.scheme()).parse()?;
        let mut stream = self.dial(address.clone()).await?;
        if url.scheme() == "https" {
            let config = self
                .trust
                .for_proxy()
                .client_config(self.identity.as_ref())?;
            let name = server_name(address.host().unwrap_or_default())?;
            stream = Stream::new(handshake(config, name, stream).await?);
        }
        if self.is_forwarded() {
            return Ok(stream);
        }
        let mut stream = Some(TokioIo::new(stream));
        let opened = tower::service_fn(move |_: Uri| {
            std::future::ready(
                stream
                    .take()
                    .ok_or(io::Error::from(io::ErrorKind::NotConnected)),
            )
        });
        let stream = if proxy.is_socks() {
            let mut socks = SocksV5::new(address, opened);
            if let Some((user, password)) = login_in(url) {
                socks = socks.with_auth(user, password);
            }
            socks.oneshot(server).await?
        } else {
            let mut tunnel = Tunnel::new(address, opened);
            if let Some(login) = self.proxy_login() {
                tunnel = tunnel.with_auth(login);
            }
            tunnel.oneshot(server).await?
        };
        Ok(stream.into_inner())
    }

    async fn dial(&self, server: Uri) -> Result<Stream, BoxError> {
        Ok(Stream::new(self.tcp(server).await?))
    }

    async fn tcp(&self, server: Uri) -> Result<tokio::net::TcpStream, BoxError> {
        let permit = self.permit.clone();
        let resolver = tower::service_fn(move |name| resolve(name, permit.clone()));
        let mut tcp = HttpConnector::new_with_resolver(resolver);
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(TCP_TIMEOUT));
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        Ok(tcp.call(server).await?.into_inner())
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Stream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        let connecting = tokio::time::timeout(TIMEOUT, self.clone().connect(server));
        Box::pin(async { connecting.await?.map(TokioIo::new) })
    }
}

fn server_name(host: &str) -> Result<ServerName<'static>, BoxError> {
    Ok(host.trim_matches(['[', ']']).to_owned().try_into()?)
}

async fn handshake(
    config: rustls::ClientConfig,
    name: ServerName<'static>,
    stream: Stream,
) -> io::Result<TlsStream<Stream>> {
    (TlsConnector::from(Arc::new(config)).connect(name, stream)).await
}

/// The addresses that are judged here are the very ones that are dialled.
fn resolve(
    name: Name,
    permit: Option<Permit>,
) -> BoxFuture<'static, Result<std::vec::IntoIter<SocketAddr>, BoxError>> {
    Box::pin(async move {
        let addresses: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
        if let Some(permit) = permit {
            addresses.iter().try_for_each(|it| permit(it.ip()))?;
        }
        Ok(addresses.into_iter())
    })
}

/// An error and its causes on one line, without the repeats that wrappers add.
pub fn explain(error: &(dyn Error + 'static)) -> (String, Obstacle) {
    let (mut text, mut obstacle) = (String::new(), Obstacle::Network);
    for cause in std::iter::successors(Some(error), |cause| (*cause).source()) {
        let wrapped = cause.downcast_ref().and_then(io::Error::get_ref);
        let of_tls = wrapped.and_then(|it| it.downcast_ref());
        if cause.is::<ProxyError>() {
            obstacle = Obstacle::Proxy;
        } else if obstacle == Obstacle::Network
            && matches!(of_tls, Some(rustls::Error::InvalidCertificate(_)))
        {
            obstacle = Obstacle::ServerCertificate;
        }
        let words = match of_tls.is_some_and(is_only_about_its_issuer) {
            true => {
                "its certificate is not one that a trusted authority has issued to a server".into()
            }
            false => cause.to_string(),
        };
        if !cause.is::<hyper_util::client::legacy::Error>() && !text.contains(&words) {
            text += if text.is_empty() { "" } else { ": " };
            text += &words;
        }
    }
    match text.is_empty() {
        true => (error.to_string(), obstacle),
        false => (text, obstacle),
    }
}

trait Io: AsyncRead + AsyncWrite + Send {}

impl<T: AsyncRead + AsyncWrite + Send> Io for T {}

/// A connection, of however many layers.
pub struct Stream {
    io: Pin<Box<dyn Io>>,
    is_http2: bool,
    /// It leads to a proxy that takes whole URLs.
    is_forwarded: bool,
}

impl Stream {
    fn new(io: impl Io + 'static) -> Self {
        Self {
            io: Box::pin(io),
            is_http2: false,
            is_forwarded: false,
        }
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_forwarded);
        match self.is_http2 {
            true => connected.negotiated_h2(),
            false => connected,
        }
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_read(cx, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_connection_is_kept_alive() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let connector = Connector::new(&url.parse().unwrap(), Trust::System, None);
        let stream = connector.tcp(url.parse().unwrap()).await.unwrap();
        let socket = tokio::net::TcpSocket::from_std_stream(stream.into_std().unwrap());
        assert!(socket.keepalive().unwrap());
    }
}

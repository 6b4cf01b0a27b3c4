//! How servers are reached, whoever asks: authorities, proxies and the address policy.

use std::collections::HashMap;
use std::net::ToSocketAddrs;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub use belay_proxy::Proxies;
use belay_proxy::{InvalidProxy, Proxy};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder, Url, redirect};
use rustls::pki_types::CertificateDer;

use crate::AddressPolicy;
use crate::ErrorKind::{Offline, Setting};
use crate::Failure;
use crate::tls::{certificates, trusting};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for a large download on a slow line, as long as bytes keep coming.
const TIMEOUT: Duration = Duration::from_secs(600);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);

/// The default is a user's: the proxies of the environment, and any address.
/// Set the fields before the first use, as clones share their connections.
#[derive(Clone, Default)]
pub struct Network {
    pub policy: Option<AddressPolicy>,
    /// PEM certificates to trust besides the system's.
    pub authorities: String,
    /// In place of the environment's.
    pub proxies: Option<Proxies>,
    /// Each is `HOST` or `HOST:PORT`, whose certificate is not checked.
    pub unverified_hosts: Vec<String>,
    /// Each is `HOST` or `HOST:PORT`, as a reference spells it, and has no TLS.
    pub plain_http_registries: Vec<String>,
    /// No server and no name server is asked, and no program is run for a login.
    pub is_offline: bool,
    /// Making one reads the system's authorities, which costs more than most requests.
    clients: Arc<Mutex<Clients>>,
}

/// A client is made for one way of reaching servers.
type Clients = HashMap<(Tls, Option<Proxy>), Client>;

/// What one server needs beyond the [`Network`].
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Tls {
    pub authorities: Option<Vec<u8>>,
    /// A client's certificate and key.
    pub identity: Option<Vec<u8>>,
    pub skip_verification: bool,
}

impl Network {
    /// With the default policy, which denies this machine and the clouds' metadata services.
    pub fn guarded() -> Self {
        Self {
            policy: Some(AddressPolicy::default()),
            ..Self::default()
        }
    }

    /// Whether the settings can be used.
    pub fn check(&self) -> Result<(), Failure> {
        self.proxies().all().try_for_each(|it| it.map(drop))?;
        self.authorities().map(drop)
    }

    fn authorities(&self) -> Result<Vec<CertificateDer<'static>>, Failure> {
        match self.authorities.trim() {
            "" => Ok(Vec::new()),
            pem => certificates(pem.as_bytes()),
        }
    }

    /// To be asked before anything is dialled.
    pub fn require_online(&self) -> Result<(), Failure> {
        match self.is_offline {
            true => Err(Offline.because("--offline forbids asking its server")),
            false => Ok(()),
        }
    }

    /// For `server` alone, so it follows no redirect.
    pub(crate) fn client(&self, server: &Url, mut tls: Tls) -> Result<Client, Failure> {
        let host = server.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", server.port().unwrap_or(443));
        let is_listed = |it: &String| it == host || *it == with_port;
        tls.skip_verification |= self.unverified_hosts.iter().any(is_listed);
        let key = (tls, self.proxies().choose(server)?);
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = clients.get(&key) {
            return Ok(known.clone());
        }
        let (tls, proxy) = &key;
        let mut builder = (self.builder()?).tls_danger_accept_invalid_certs(tls.skip_verification);
        if let Some(proxy) = proxy {
            builder = builder.proxy(reqwest::Proxy::all(proxy.url().clone())?);
        }
        let mut named = self.authorities()?;
        if let Some(pem) = &tls.authorities {
            named.extend(certificates(pem)?);
        }
        if !named.is_empty() && !tls.skip_verification {
            builder = builder.tls_backend_preconfigured(trusting(named, tls.identity.as_deref())?);
        } else if let Some(pem) = &tls.identity {
            builder = builder.identity(reqwest::Identity::from_pem(pem)?);
        }
        let client = builder.build()?;
        clients.insert(key, client.clone());
        Ok(client)
    }

    /// To be asked before each request, since a client resolves neither an address nor
    /// the names that it passes to a proxy.
    pub(crate) fn admit(&self, url: &Url) -> Result<(), Failure> {
        self.require_online()?;
        let (Some(policy), Some(host)) = (&self.policy, url.host_str()) else {
            return Ok(());
        };
        policy.check_literal(host)?;
        if url.domain().is_none() || self.proxies().all().next().is_none() {
            return Ok(());
        }
        // The proxy may choose any of the addresses. A name that only it knows is left to it.
        let found = tokio::task::block_in_place(|| (host, 0).to_socket_addrs());
        (found.into_iter().flatten()).try_for_each(|address| policy.check(address.ip()))
    }

    fn proxies(&self) -> Proxies {
        self.proxies
            .clone()
            .unwrap_or_else(Proxies::from_environment)
    }

    /// Has a failure to reach `server` name the proxy that was in the way, if one was.
    pub(crate) fn blame(&self, server: &Url, error: reqwest::Error) -> Failure {
        let proxy = self.proxies().choose(server).ok().flatten();
        let (proxy, failure) = (proxy.filter(|_| error.is_connect()), Failure::from(error));
        match proxy {
            // The client does not pass on the status.
            Some(proxy) if failure.message.contains("unsuccessful") => {
                let server = crate::web::server(server);
                let words = format!("through the proxy {proxy}: it refused a tunnel to {server}");
                (failure.reworded(|_| words)).advising(
                    "check that the proxy allows that host and port and can reach it, or list the host in NO_PROXY",
                )
            }
            Some(proxy) => failure.reworded(|it| format!("through the proxy {proxy}: {it}")),
            None => failure,
        }
    }

    fn builder(&self) -> Result<ClientBuilder, Failure> {
        // This fails only if a provider is installed already.
        #[expect(deprecated, reason = "the other provider needs CMake to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .user_agent(concat!("belay/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(SILENCE_TIMEOUT)
            .timeout(TIMEOUT)
            .no_proxy();
        if let Some(policy) = self.policy.clone() {
            let host = |proxy: Proxy| proxy.url().host_str().map(str::to_lowercase);
            let proxies = self.proxies().all().flatten().filter_map(host).collect();
            builder = builder.dns_resolver(Arc::new(Guard { policy, proxies }));
        }
        Ok(builder)
    }
}

impl From<InvalidProxy> for Failure {
    fn from(error: InvalidProxy) -> Self {
        (Setting.because(error))
            .advising("correct the proxy's URL, and percent-encode its password")
    }
}

struct Guard {
    policy: AddressPolicy,
    /// Their hosts are not a tenant's choice. As a request's own host, [`Network::admit`] judges them.
    proxies: Vec<String>,
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let is_proxy = self.proxies.iter().any(|host| host == name.as_str());
        let policy = self.policy.clone();
        Box::pin(async move {
            let addresses = match is_proxy {
                true => tokio::net::lookup_host((name.as_str(), 0)).await?.collect(),
                false => policy.resolve(name.as_str(), 0).await?,
            };
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_judged_however_a_url_spells_it() {
        let network = Network {
            proxies: Some(Proxies::default()),
            ..Network::guarded()
        };
        let cases = [
            ("https://b.test", ""),
            ("http://169.254.1.1", "denies 169.254.1.1"),
            ("http://0xa9fe0101", "denies 169.254.1.1"),
            ("http://127.1", "denies 127.0.0.1"),
            ("http://[fe80::1]:80", "denies fe80::1"),
        ];
        for (url, want) in cases {
            let got = network.admit(&Url::parse(url).unwrap());
            let got = got.err().map(|it| it.message).unwrap_or_default();
            assert!(
                got.contains(want) && got.is_empty() == want.is_empty(),
                "{url}: {got}"
            );
        }
    }
}

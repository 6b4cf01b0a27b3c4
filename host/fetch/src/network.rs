//! How servers are reached, whoever asks: authorities, proxies and the address policy.

use std::collections::HashMap;
use std::net::ToSocketAddrs;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Url, redirect};

use crate::AddressPolicy;
use crate::ErrorKind::Setting;
use crate::Failure;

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
    /// Making one reads the system's authorities, which costs more than most requests.
    clients: Arc<Mutex<HashMap<Tls, Client>>>,
}

/// As the variables `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. Empty is none.
#[derive(Clone, Default)]
pub struct Proxies {
    pub http: String,
    pub https: String,
    pub except: String,
}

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
        self.builder().map(drop)
    }

    /// For `server` alone, so it follows no redirect.
    pub(crate) fn client(&self, server: &Url, mut tls: Tls) -> Result<Client, Failure> {
        let host = server.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", server.port().unwrap_or(443));
        let is_listed = |it: &String| it == host || *it == with_port;
        tls.skip_verification |= self.unverified_hosts.iter().any(is_listed);
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = clients.get(&tls) {
            return Ok(known.clone());
        }
        let mut builder = (self.builder()?).tls_danger_accept_invalid_certs(tls.skip_verification);
        if let Some(pem) = &tls.authorities {
            builder = builder.tls_certs_merge(certificates(pem)?);
        }
        if let Some(pem) = &tls.identity {
            builder = builder.identity(reqwest::Identity::from_pem(pem)?);
        }
        let client = builder.build()?;
        clients.insert(tls, client.clone());
        Ok(client)
    }

    /// To be asked before each request, since a client resolves neither an address nor
    /// the names that it passes to a proxy.
    pub(crate) fn admit(&self, url: &Url) -> Result<(), Failure> {
        let (Some(policy), Some(host)) = (&self.policy, url.host_str()) else {
            return Ok(());
        };
        policy.check_literal(host)?;
        if url.domain().is_none() || self.proxies().urls().next().is_none() {
            return Ok(());
        }
        // The proxy may choose any of the addresses. A name that only it knows is left to it.
        let found = tokio::task::block_in_place(|| (host, 0).to_socket_addrs());
        (found.into_iter().flatten()).try_for_each(|address| policy.check(address.ip()))
    }

    fn proxies(&self) -> Proxies {
        let variable = |name: &str| {
            let spellings = [name.to_uppercase(), name.into()].into_iter();
            spellings
                .filter_map(|it| std::env::var(it).ok())
                .find(|it| !it.is_empty())
        };
        let proxy = |name| {
            variable(name)
                .or_else(|| variable("all_proxy"))
                .unwrap_or_default()
        };
        self.proxies.clone().unwrap_or_else(|| Proxies {
            http: proxy("http_proxy"),
            https: proxy("https_proxy"),
            except: variable("no_proxy").unwrap_or_default(),
        })
    }

    fn builder(&self) -> Result<ClientBuilder, Failure> {
        // This fails only if a provider is installed already.
        #[expect(
            deprecated,
            reason = "kube uses ring too; the other provider needs CMake to build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .user_agent(concat!("belay/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(SILENCE_TIMEOUT)
            .timeout(TIMEOUT)
            .no_proxy();
        let proxies = self.proxies();
        // A proxy's loopback is not ours.
        let except = NoProxy::from_string(&format!("localhost,127.0.0.0/8,::1,{}", proxies.except));
        for (url, is_https) in [(&proxies.http, false), (&proxies.https, true)] {
            if !url.is_empty() {
                let proxy = if is_https {
                    Proxy::https(url)
                } else {
                    Proxy::http(url)
                };
                let proxy = proxy.map_err(|it| {
                    Failure::from(it).reworded(|it| format!("a proxy's URL is unusable: {it}"))
                })?;
                builder = builder.proxy(proxy.no_proxy(except.clone()));
            }
        }
        if !self.authorities.trim().is_empty() {
            builder = builder.tls_certs_merge(certificates(self.authorities.as_bytes())?);
        }
        if let Some(policy) = self.policy.clone() {
            let proxies = proxies.urls().filter_map(host_of).collect();
            builder = builder.dns_resolver(Arc::new(Guard { policy, proxies }));
        }
        Ok(builder)
    }
}

impl Proxies {
    fn urls(&self) -> impl Iterator<Item = &str> {
        [self.http.as_str(), &self.https]
            .into_iter()
            .filter(|it| !it.is_empty())
    }
}

fn host_of(proxy: &str) -> Option<String> {
    let server = proxy.split_once("://").map_or(proxy, |(_, rest)| rest);
    Some(
        Url::parse(&format!("http://{server}"))
            .ok()?
            .host_str()?
            .into(),
    )
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate>, Failure> {
    let found = Certificate::from_pem_bundle(pem)
        .ok()
        .filter(|it| !it.is_empty());
    found.ok_or_else(|| {
        Setting.because("the certificate authorities cannot be used: there is no PEM certificate")
    })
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

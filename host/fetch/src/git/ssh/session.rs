//! Connects to an SSH server whose key is known, through any jump hosts.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use russh::client::{self, GexParams, Handle, Msg};
use russh::keys::{HashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{Channel, cipher, kex};
use tokio::net::TcpStream;

use super::hop::Hop;
use super::login::log_in;
use crate::ErrorKind::{Login, Policy, Setting, Unavailable};
use crate::git::user::{self, Running};
use crate::{Failure, Network};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(120);
/// Servers in FIPS mode have the NIST curves, and Azure DevOps only Diffie-Hellman.
const KEY_EXCHANGES: &[kex::Name] = &[
    kex::CURVE25519,
    kex::CURVE25519_PRE_RFC_8731,
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
    kex::DH_G14_SHA256,
    kex::DH_GEX_SHA256,
    kex::DH_G16_SHA512,
    kex::DH_G18_SHA512,
    kex::EXTENSION_SUPPORT_AS_CLIENT,
    kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT,
];

/// Dropping it ends the connections.
#[derive(Default)]
pub struct Session {
    /// Each runs through the one before.
    connections: Vec<Handle<KnownKeys>>,
    proxy: Option<Running>,
}

impl Session {
    pub async fn open(hops: &[Hop], network: &Network) -> Result<Self, Failure> {
        let mut session = Self::default();
        for hop in hops {
            let mut outcome = Err(Login.because("there is no user to log in as"));
            // A server takes one user for each connection.
            for user in &hop.users {
                let connected = session.connect(hop, network).await;
                let mut connection = connected.map_err(|failure| {
                    failure.reworded(|it| format!("SSH to {} port {}: {it}", hop.host, hop.port))
                })?;
                outcome = log_in(&mut connection, user, hop)
                    .await
                    .map(|()| connection);
                if outcome.is_ok() {
                    break;
                }
            }
            session.connections.push(outcome?);
        }
        Ok(session)
    }

    async fn connect(
        &mut self,
        hop: &Hop,
        network: &Network,
    ) -> Result<Handle<KnownKeys>, Failure> {
        let known = KnownKeys(hop.known_keys()?);
        let config = Arc::new(known.config());
        let (host, port) = (hop.host.as_str(), hop.port);
        let connection = if let Some(last) = self.connections.last() {
            let tunnel = last.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0);
            client::connect_stream(config, tunnel.await.map_err(explain)?.into_stream(), known)
                .await
        } else if let Some(line) = &hop.proxy_command {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("exec {line}")]);
            let (proxy, socket) = user::start(shell)
                .map_err(|error| Setting.because(format!("its ProxyCommand failed: {error}")))?;
            self.proxy = Some(proxy);
            client::connect_stream(config, socket, known).await
        } else {
            client::connect_stream(config, dial(host, port, network).await?, known).await
        };
        connection.map_err(|error| error.0)
    }

    pub async fn channel(&mut self) -> Result<Channel<Msg>, Failure> {
        let last = self.connections.last().ok_or("there is no server")?;
        last.channel_open_session().await.map_err(explain)
    }
}

/// Tries each address for a while, since one of IPv6 often leads nowhere.
async fn dial(host: &str, port: u16, network: &Network) -> Result<TcpStream, Failure> {
    let addresses = match &network.policy {
        Some(policy) => policy.resolve(host, port).await?,
        None => (tokio::net::lookup_host((host, port)).await)
            .map_err(|error| Unavailable.because(error))?
            .collect(),
    };
    let mut problem = "it has no address".to_owned();
    for address in addresses {
        match tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => {
                let _ = stream.set_nodelay(true);
                return Ok(stream);
            }
            Ok(Err(error)) => problem = error.to_string(),
            Err(_) => problem = "it does not answer".into(),
        }
    }
    Err(Unavailable.because(problem))
}

/// Trusts the keys that `known_hosts` has for the server.
struct KnownKeys(Vec<PublicKey>);

impl KnownKeys {
    fn config(&self) -> client::Config {
        let mut config = client::Config::default();
        config.inactivity_timeout = Some(SILENCE);
        config.preferred.kex = KEY_EXCHANGES.into();
        config.preferred.cipher.to_mut().push(cipher::AES_128_GCM);
        config.gex = GexParams::new(2048, 3072, 8192).unwrap_or_default();
        // A server has several keys, and must be asked for one of a kind that is known.
        config.preferred.key.to_mut().sort_by_key(|algorithm| {
            !self.0.iter().any(|key| {
                key.algorithm() == *algorithm
                    || (key.algorithm().is_rsa() && algorithm.clone().is_rsa())
            })
        });
        config
    }
}

#[derive(Debug)]
struct Broken(Failure);

impl From<russh::Error> for Broken {
    fn from(error: russh::Error) -> Self {
        Self(explain(error))
    }
}

impl client::Handler for KnownKeys {
    type Error = Broken;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Broken> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else {
            return Ok(false);
        };
        if self.0.iter().any(|it| it.key_data() == key.key_data()) {
            return Ok(true);
        }
        let (kind, fingerprint) = (key.algorithm(), key.fingerprint(HashAlg::Sha256));
        let problem = format!(
            "the server's key ({kind} {fingerprint}) is not the one in known_hosts, or is revoked"
        );
        Err(Broken(Policy.because(problem).advising(
            "if the server's owner publishes that fingerprint, put its key in known_hosts",
        )))
    }
}

pub fn explain(error: russh::Error) -> Failure {
    match error {
        russh::Error::NoCommonAlgo { ours, theirs, .. } => {
            let (ours, theirs) = (ours.join(", "), theirs.join(", "));
            (Setting.because(format!("the server offers only {theirs}, and Belay {ours}")))
                .advising("turn on one of Belay's algorithms on the server, or use an https:// URL")
        }
        other => Unavailable.because(other),
    }
}

//! Runs one command on a git server over SSH, in this process.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use russh::client::{self, Handle, Msg};
use russh::keys::agent::client::AgentClient;
use russh::keys::{PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate, decode_secret_key};
use russh::{Channel, ChannelMsg};

use super::protocol::Section;
use super::{MAX_PACK_BYTES, known_hosts};
use crate::ErrorKind::{Login, NotFound, Policy, Unavailable};
use crate::{Credentials, Failure, SshCredentials};

const SILENCE: Duration = Duration::from_secs(60);
const MAX_COMPLAINT_BYTES: usize = 2000;

#[derive(Debug, PartialEq)]
pub struct Address {
    user: String,
    host: String,
    port: u16,
    path: String,
}

impl Address {
    /// From `ssh://user@host:port/path` or `user@host:path`.
    pub fn parse(text: &str) -> Option<Self> {
        let (url, path) = if text.contains("://") {
            let url = Url::parse(text).ok().filter(|url| url.scheme() == "ssh")?;
            let path = percent_decode_str(url.path()).decode_utf8_lossy();
            let path = match path.strip_prefix("/~") {
                Some(rest) => format!("~{rest}"),
                None => path.into_owned(),
            };
            (url, path)
        } else {
            let (server, path) = text
                .split_once(':')
                .filter(|parts| !parts.0.contains('/'))?;
            (Url::parse(&format!("ssh://{server}")).ok()?, path.into())
        };
        let user = Some(url.username()).filter(|user| !user.is_empty());
        Some(Self {
            user: user.unwrap_or("git").into(),
            host: url.host_str()?.trim_matches(['[', ']']).into(),
            port: url.port().unwrap_or(22),
            path,
        })
    }

    /// The path as one word for the server's shell, which no program takes for an option.
    fn argument(&self) -> String {
        let lead = if self.path.starts_with('-') { "./" } else { "" };
        format!("'{lead}{}'", self.path.replace('\'', r"'\''"))
    }
}

/// Trusts the keys that `known_hosts` has for the server.
struct KnownKeys(Vec<PublicKey>);

impl KnownKeys {
    /// A server has several keys, and must be asked for one of a kind that is known.
    fn config(&self) -> client::Config {
        let mut config = client::Config::default();
        config.inactivity_timeout = Some(SILENCE);
        config.preferred.key.to_mut().sort_by_key(|algorithm| {
            !self.0.iter().any(|key| {
                key.algorithm() == *algorithm
                    || (key.algorithm().is_rsa() && algorithm.clone().is_rsa())
            })
        });
        config
    }
}

impl client::Handler for KnownKeys {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, Self::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else {
            return Ok(false);
        };
        let is_it = |known: &PublicKey| known.key_data() == key.key_data();
        Ok(self.0.iter().any(is_it))
    }
}

pub struct Command {
    /// Dropping it ends the connection.
    _session: Handle<KnownKeys>,
    channel: Channel<Msg>,
    complaint: Vec<u8>,
}

impl Command {
    pub async fn start(
        address: &Address,
        program: &str,
        credentials: &Credentials,
    ) -> Result<Self, Failure> {
        let (host, port) = (address.host.as_str(), address.port);
        let known = KnownKeys(known_hosts::keys_of(
            host,
            port,
            &credentials.ssh.known_hosts,
        )?);
        let config = Arc::new(known.config());
        let session = match &credentials.network.policy {
            Some(policy) => {
                client::connect(config, policy.resolve(host, port).await?.as_slice(), known).await
            }
            None => client::connect(config, (host, port), known).await,
        };
        let mut session = session.map_err(explain)?;
        log_in(&mut session, &address.user, &credentials.ssh).await?;
        let channel = session.channel_open_session().await.map_err(explain)?;
        let line = format!("{program} {}", address.argument());
        channel.exec(true, line).await.map_err(explain)?;
        Ok(Self {
            _session: session,
            channel,
            complaint: Vec::new(),
        })
    }

    pub async fn read_until(&mut self, mut section: Section) -> Result<Vec<u8>, Failure> {
        let mut output = Vec::new();
        while !section.has_ended(&output) {
            if !self.read(&mut output).await? {
                let complaint = String::from_utf8_lossy(&self.complaint);
                return Err(NotFound.because(format!("the server hung up: {}", complaint.trim())));
            }
        }
        Ok(output)
    }

    /// Sends `input`, and returns all further output.
    pub async fn finish(&mut self, input: Vec<u8>) -> Result<Vec<u8>, Failure> {
        self.channel.data_bytes(input).await.map_err(explain)?;
        let mut output = Vec::new();
        while self.read(&mut output).await? {}
        Ok(output)
    }

    /// Returns whether there may be more.
    async fn read(&mut self, output: &mut Vec<u8>) -> Result<bool, Failure> {
        match self.channel.wait().await {
            Some(ChannelMsg::Data { data }) => {
                crate::web::keep_download(data.len())?;
                output.extend_from_slice(&data);
            }
            Some(ChannelMsg::ExtendedData { data, .. }) => {
                self.complaint.extend_from_slice(&data);
                self.complaint.truncate(MAX_COMPLAINT_BYTES);
            }
            None | Some(ChannelMsg::Close | ChannelMsg::Failure) => return Ok(false),
            Some(_) => {}
        }
        if output.len() > MAX_PACK_BYTES {
            return Err(Failure::too_large(MAX_PACK_BYTES));
        }
        Ok(true)
    }
}

async fn log_in(
    session: &mut Handle<KnownKeys>,
    user: &str,
    credentials: &SshCredentials,
) -> Result<(), Failure> {
    let rsa_hash = session
        .best_supported_rsa_hash()
        .await
        .map_err(explain)?
        .flatten();
    if let Some(socket) = &credentials.agent
        && let Ok(mut agent) = AgentClient::connect_uds(socket).await
    {
        for identity in agent.request_identities().await.unwrap_or_default() {
            let key = identity.public_key().into_owned();
            let hash = rsa_hash.filter(|_| key.algorithm().is_rsa());
            let attempt = session.authenticate_publickey_with(user, key, hash, &mut agent);
            if attempt.await.is_ok_and(|answer| answer.success()) {
                return Ok(());
            }
        }
    }
    let mut advice = "";
    for text in &credentials.keys {
        let Ok(key) = decode_secret_key(text, None) else {
            advice = "; one could not be read, and one with a passphrase must be in an agent";
            continue;
        };
        let key = PrivateKeyWithHashAlg::new(Arc::new(key), rsa_hash);
        let answer = session.authenticate_publickey(user, key).await;
        if answer.map_err(explain)?.success() {
            return Ok(());
        }
    }
    Err(Login.because(format!(
        "the server accepted no SSH key for `{user}`{advice}"
    )))
}

fn explain(error: russh::Error) -> Failure {
    match error {
        russh::Error::UnknownKey => {
            Policy.because("the server's key is not the one in known_hosts, or is revoked")
        }
        other => Unavailable.because(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_forms_of_address() {
        let cases = [
            ("git@host:org/a.git", Some("git host 22 'org/a.git'")),
            ("ssh://me@host:2222/a%20b", Some("me host 2222 '/a b'")),
            ("ssh://[::1]/~me/a", Some("git ::1 22 '~me/a'")),
            ("host:-x';ls", Some(r"git host 22 './-x'\'';ls'")),
            ("https://host/a", None),
            ("./a:b", None),
        ];
        for (text, want) in cases {
            let got = Address::parse(text)
                .map(|to| format!("{} {} {} {}", to.user, to.host, to.port, to.argument()));
            assert_eq!(got.as_deref(), want, "{text}");
        }
    }
}

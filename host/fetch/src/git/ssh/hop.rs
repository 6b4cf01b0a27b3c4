//! Works out how an SSH server is reached, and with which keys.

use std::path::{Path, PathBuf};

use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{PublicKey, decode_secret_key};

use super::login::Key;
use crate::ErrorKind::Setting;
use crate::git::address::SshServer;
use crate::git::user::{SshOptions, User};
use crate::oci::Digest;
use crate::{Credentials, Failure};

const MOST_HOPS: usize = 8;
const USUAL_USER: &str = "git";
/// For a machine without `ssh`.
const USUAL_KEYS: [&str; 3] = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];

/// A server, or a jump host on the way to it.
pub struct Hop {
    pub host: String,
    pub port: u16,
    /// To be tried in turn.
    pub users: Vec<String>,
    pub keys: Vec<Key>,
    pub agent: Option<PathBuf>,
    pub known_hosts: String,
    /// What `known_hosts` calls it in place of its host and port.
    pub alias: Option<String>,
    /// For a shell, whose input and output then lead to it.
    pub proxy_command: Option<String>,
}

/// The jump hosts in order, and then `server`.
pub async fn route(server: &SshServer, credentials: &Credentials) -> Result<Vec<Hop>, Failure> {
    let (mut hops, mut ahead) = (Vec::new(), vec![server.clone()]);
    while let Some(server) = ahead.pop() {
        let options = match &credentials.user {
            Some(user) => user.ssh_options(&server).await?,
            None => SshOptions::default(),
        };
        // Of a list of jump hosts, only the first may have jump hosts of its own.
        if let Some(jumps) = options.get("proxyjump").filter(|_| ahead.is_empty()) {
            let jumps = jumps.split(',').map(|it| it.trim_start_matches("ssh://"));
            ahead = jumps.map(SshServer::parse).collect::<Result<_, _>>()?;
        }
        let hop = Hop::new(&server, &options, credentials, hops.is_empty()).await?;
        hops.insert(0, hop);
        if hops.len() > MOST_HOPS {
            return Err(Setting
                .because(format!("`{}` is behind too many jump hosts", server.host))
                .advising("look for a circle of ProxyJump lines in ~/.ssh/config"));
        }
    }
    Ok(hops)
}

/// Empty if it cannot be read.
fn read(path: &Path) -> String {
    String::from_utf8_lossy(&belay_budget::read_file(path).unwrap_or_default()).into()
}

/// Without them, no server can be told from one whose key has got out.
fn revocations(path: &Path) -> Result<String, Failure> {
    let unusable = |problem: String| {
        let file = path.display();
        (Setting.because(format!(
            "cannot read ssh's RevokedHostKeys `{file}`: {problem}"
        )))
        .advising("list the revoked keys in that file, each as the line of its `.pub` file")
    };
    let bytes = belay_budget::read_file(path).map_err(|error| unusable(error.to_string()))?;
    super::known_hosts::revocations(&String::from_utf8_lossy(&bytes)).ok_or_else(|| {
        unusable("it is not a list of public keys, and a KRL is not supported".into())
    })
}

impl Hop {
    async fn new(
        server: &SshServer,
        options: &SshOptions,
        credentials: &Credentials,
        is_last: bool,
    ) -> Result<Self, Failure> {
        let port = options.get("port").and_then(|it| it.parse().ok());
        let configured = server.user.as_deref().or(options.get("user"));
        // ssh cannot say whether its user was configured, or is only the one on this machine.
        let usual = (server.user.is_none() && is_last).then_some(USUAL_USER);
        let mut users = Vec::from_iter(configured.into_iter().chain(usual).map(String::from));
        users.dedup();
        let given = credentials.ssh.keys.iter().filter(|_| is_last);
        let mut hop = Self {
            host: options.get("hostname").unwrap_or(&server.host).into(),
            port: server.port.or(port).unwrap_or(22),
            users,
            keys: given.cloned().map(Key::Text).collect(),
            agent: credentials.ssh.agent.clone(),
            known_hosts: credentials.ssh.known_hosts.clone(),
            alias: options.get("hostkeyalias").map(Into::into),
            proxy_command: None,
        };
        let files = match &credentials.user {
            Some(user) => hop.configure(user, options, &server.host)?,
            None => Vec::new(),
        };
        let is_only_files = options.get("identitiesonly") == Some("yes");
        hop.add_keys(&files, is_only_files).await;
        Ok(hop)
    }

    /// Returns the files of its keys.
    fn configure(
        &mut self,
        user: &User,
        options: &SshOptions,
        named: &str,
    ) -> Result<Vec<PathBuf>, Failure> {
        let tokens = [
            ("%h", self.host.clone()),
            ("%n", named.into()),
            ("%p", self.port.to_string()),
            ("%r", self.users.first().cloned().unwrap_or_default()),
            ("%d", user.home.display().to_string()),
        ];
        let expanded = |text: &str| {
            let expand = |part: &str| {
                (tokens.iter()).fold(part.to_owned(), |it, (token, value)| {
                    it.replace(token, value)
                })
            };
            Vec::from_iter(text.split("%%").map(expand)).join("%")
        };
        let path = |text: &str| user.path(&expanded(text));
        self.proxy_command = options.get("proxycommand").map(expanded);
        self.agent = match options.get("identityagent") {
            None | Some("SSH_AUTH_SOCK") => self.agent.take(),
            Some("none") => None,
            Some(other) => match other.strip_prefix('$') {
                Some(variable) => std::env::var_os(variable).map(Into::into),
                None => Some(path(other)),
            },
        };
        let lists = ["userknownhostsfile", "globalknownhostsfile"].map(|it| options.get(it));
        for file in lists.into_iter().flatten().flat_map(str::split_whitespace) {
            self.known_hosts += &format!("\n{}", read(&path(file)));
        }
        if let Some(file) = options.get("revokedhostkeys").filter(|it| *it != "none") {
            self.known_hosts += &revocations(&path(file))?;
        }
        Ok(match options.all("identityfile") {
            [] => USUAL_KEYS.map(path).into(),
            files => files.iter().map(|it| path(it)).collect(),
        })
    }

    /// In ssh's order, which decides whose account it is on a host that has one user for all.
    async fn add_keys(&mut self, files: &[PathBuf], is_only_files: bool) {
        let (mut in_agent, mut on_disk) = (self.agent_identities().await, Vec::new());
        for file in files {
            let text = read(file);
            let public = (decode_secret_key(&text, None).ok())
                .map(|it| it.public_key().clone())
                .or_else(|| text.trim().parse::<PublicKey>().ok())
                .or_else(|| read(&file.with_added_extension("pub")).trim().parse().ok());
            let is_it = |it: &mut AgentIdentity| {
                (public.as_ref()).is_some_and(|own| own.key_data() == it.public_key().key_data())
            };
            let before = self.keys.len();
            (self.keys).extend(
                in_agent
                    .extract_if(.., is_it)
                    .map(Box::new)
                    .map(Key::InAgent),
            );
            if self.keys.len() == before && !text.is_empty() {
                on_disk.push(Key::Text(text));
            }
        }
        let others = in_agent.into_iter().filter(|_| !is_only_files);
        self.keys
            .extend(others.map(Box::new).map(Key::InAgent).chain(on_disk));
    }

    async fn agent_identities(&self) -> Vec<AgentIdentity> {
        if let Some(socket) = &self.agent
            && let Ok(mut agent) = AgentClient::connect_uds(socket).await
        {
            return agent.request_identities().await.unwrap_or_default();
        }
        Vec::new()
    }

    /// Stands for the server, for what proves it, and for who we are to it.
    pub fn fingerprint(&self) -> String {
        let keys = Vec::from_iter(self.keys.iter().map(|key| match key {
            Key::Text(text) => text.clone(),
            Key::InAgent(it) => it.public_key().to_openssh().unwrap_or_default(),
        }));
        let place = (&self.host, self.port, &self.proxy_command);
        let all = (place, self.known_keys().ok(), &self.users, keys);
        Digest::of(format!("{all:?}").as_bytes()).to_string()
    }

    pub fn known_keys(&self) -> Result<Vec<PublicKey>, Failure> {
        let (host, port) = (self.alias.as_ref()).map_or((&self.host, self.port), |it| (it, 22));
        let mut keys = super::known_hosts::keys_of(host, port, &self.known_hosts)?;
        keys.sort();
        keys.dedup();
        Ok(keys)
    }
}

//! Asks the user's own `git` and `ssh` what their configuration says. The operator has no user.
//!
//! They know their files' includes, conditions and overrides best. Where one is not installed,
//! nothing is configured. Neither is ever asked to fetch.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use percent_encoding::percent_decode_str;
use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::address::SshServer;
use super::netrc;
use crate::ErrorKind::Setting;
use crate::{Failure, Login, web};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// Someone who runs Belay on their own machine.
#[derive(Clone)]
pub struct User {
    pub home: PathBuf,
    /// Those of the environment that override git's configuration.
    pub variables: HashMap<String, String>,
}

/// A program, which ends when this is dropped.
pub struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Starts `command` with both its input and its output on the socket.
pub fn start(mut command: Command) -> std::io::Result<(Running, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    command.stdin(OwnedFd::from(theirs.try_clone()?));
    let running = Running(command.stdout(OwnedFd::from(theirs)).spawn()?);
    ours.set_nonblocking(true)?;
    Ok((running, UnixStream::from_std(ours)?))
}

/// Empty if the program is missing or has nothing to say.
async fn output(mut command: Command, input: &str) -> String {
    command.stderr(Stdio::null());
    let mut bytes = Vec::new();
    if let Ok((_running, mut socket)) = start(command) {
        let _ = socket.write_all(input.as_bytes()).await;
        let _ = socket.shutdown().await;
        let _ = socket.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into()
}

/// What `ssh -G` prints: values by their option's name in lower case.
#[derive(Default)]
pub struct SshOptions(HashMap<String, Vec<String>>);

impl SshOptions {
    pub fn all(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).first().map(String::as_str)
    }
}

impl User {
    pub(crate) fn of_environment(home: PathBuf) -> Self {
        let names = [
            "GIT_SSL_CAINFO",
            "GIT_SSL_CERT",
            "GIT_SSL_KEY",
            "GIT_SSH_COMMAND",
        ]
        .into_iter();
        let variables = names.filter_map(|name| Some((name.into(), std::env::var(name).ok()?)));
        let variables = variables.collect();
        Self { home, variables }
    }

    /// As for `git clone`, the configuration of a repository around the working directory does not count.
    async fn git(&self, arguments: &[&str], input: &str) -> String {
        let mut git = Command::new("git");
        git.args(arguments).current_dir("/").env_remove("GIT_DIR");
        git.env("HOME", &self.home).env("GIT_TERMINAL_PROMPT", "0");
        output(git, input).await
    }

    async fn settings(&self, query: &[&str]) -> Vec<(String, String)> {
        let text = self.git(&[&["config", "--null"], query].concat(), "").await;
        let entries = text.split('\0').filter_map(|entry| entry.split_once('\n'));
        (entries.map(|(key, value)| (key.into(), value.into()))).collect()
    }

    /// `url` after the longest `insteadOf` that fits.
    pub(super) async fn rewritten(&self, url: &str) -> String {
        let rules = (self.settings(&["--get-regexp", r"^url\..*\.insteadof$"])).await;
        let fitting = rules.iter().rev().filter_map(|(key, old)| {
            let new = key.strip_prefix("url.")?.strip_suffix(".insteadof")?;
            Some((old.len(), format!("{new}{}", url.strip_prefix(old)?)))
        });
        (fitting.max_by_key(|(length, _)| *length)).map_or(url.into(), |(_, new)| new)
    }

    /// Adds what git's `http.*` settings say of `url`, where `login` says nothing.
    pub(super) async fn complete(&self, login: &mut Login, url: &Url) {
        let url = web::without_user(url);
        let settings = (self.settings(&["--get-urlmatch", "http", url.as_str()])).await;
        let setting = |name: &str| {
            let found = settings.iter().find(|(key, _)| key == name);
            found.map(|(_, value)| value.clone())
        };
        let file = |variable: &str, name| {
            let path = self
                .variables
                .get(variable)
                .cloned()
                .or_else(|| setting(name));
            Some(self.path(&path.filter(|it| !it.is_empty() && url.scheme() == "https")?))
        };
        let authorities = file("GIT_SSL_CAINFO", "http.sslcainfo");
        login.authorities = login.authorities.take().or(authorities);
        if login.identity.is_empty() {
            login.identity.extend(file("GIT_SSL_CERT", "http.sslcert"));
            login.identity.extend(file("GIT_SSL_KEY", "http.sslkey"));
        }
        let is_off = |it: String| ["false", "no", "off", "0"].contains(&&*it.to_lowercase());
        login.skip_verification |= setting("http.sslverify").is_some_and(is_off);
        let header = setting("http.extraheader").unwrap_or_default();
        if let Some((name, value)) = header.split_once(':')
            && name.eq_ignore_ascii_case("authorization")
            && !login.is_given()
        {
            login.authorization = Some(value.trim().into());
        }
    }

    /// The user name and password that a credential helper has for `url`.
    pub(super) async fn ask_helpers(&self, url: &Url) -> Option<(String, String)> {
        let answer = (self.git(&["credential", "fill"], &format!("url={url}\n\n"))).await;
        let field = |name| answer.lines().find_map(|line| line.strip_prefix(name));
        Some((field("username=")?.into(), field("password=")?.into()))
    }

    pub(super) async fn ssh_options(&self, server: &SshServer) -> Result<SshOptions, Failure> {
        let own = match self.variables.get("GIT_SSH_COMMAND") {
            Some(command) => command.clone(),
            None => self.git(&["config", "core.sshCommand"], "").await,
        };
        let (own, file) = (own.trim(), self.home.join(".ssh/config"));
        let program = if own.is_empty() { "ssh" } else { own };
        let ssh = |script: String| {
            let mut ssh = Command::new("sh");
            ssh.args(["-c", &script, "ssh"]);
            // By itself, ssh pays no heed to $HOME.
            if own.is_empty() && file.is_file() {
                ssh.arg("-F").arg(&file);
            }
            ssh.args(server.user.iter().flat_map(|user| ["-l", user]));
            ssh.args(server.port.map(|port| format!("-p{port}")));
            ssh.arg(&server.host);
            output(ssh, "")
        };
        let (ask, mut options) = (format!("{program} -G \"$@\""), SshOptions::default());
        for (name, value) in (ssh(ask.clone()).await.lines()).filter_map(|it| it.split_once(' ')) {
            options.0.entry(name.into()).or_default().push(value.into());
        }
        if options.0.is_empty() {
            // The status tells ssh's own refusal from a program that is missing or is no OpenSSH.
            let script = format!(r#"said=$({ask} 2>&1); test $? != 255 || printf %s "$said""#);
            let said =
                Vec::from_iter(ssh(script).await.lines().map(|it| it.trim().to_owned())).join("; ");
            // In a container, ssh may not start at all.
            if !said.is_empty() && !said.starts_with("No user exists") {
                return Err(Setting
                    .because(format!("ssh cannot read its configuration: {said:.500}"))
                    .advising("correct it, and check it with `ssh -G HOST`"));
            }
        }
        Ok(options)
    }

    /// The user name and password that `~/.netrc` has for `url`.
    pub(super) fn ask_netrc(&self, url: &Url) -> Option<(String, String)> {
        let bytes = belay_budget::read_file(self.home.join(".netrc")).ok()?;
        let user = percent_decode_str(url.username()).decode_utf8_lossy();
        netrc::login(&String::from_utf8_lossy(&bytes), url.host_str()?, &user)
    }

    pub(super) fn path(&self, given: &str) -> PathBuf {
        (given.strip_prefix("~/")).map_or(given.into(), |rest| self.home.join(rest))
    }
}

//! Runs a kubeconfig's credential plugin.
//!
//! Its stdout is for credentials, even when it fails, and is never shown.

use std::io::{self, IsTerminal, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use belay_manifest::{Reader, Redactor, drop_nulls, printable_lines};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use super::Credential;
use crate::kubeconfig::file::{Exec, Server, content, is_set};
use crate::tls::Identity;

const DEFAULT_VERSION: &str = "client.authentication.k8s.io/v1beta1";
const CONFIG_EXTENSION: &str = "client.authentication.k8s.io/exec";
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// A plugin that still runs this long after it spoke is waiting for someone to read that.
const HOLD_STDERR: Duration = Duration::from_secs(2);
/// A browser that the plugin has started may keep its stderr open.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub struct Plugin {
    exec: Exec,
    /// Null unless the plugin asks for it.
    cluster: Value,
}

struct Output {
    status: ExitStatus,
    stdout: Vec<u8>,
    /// What has not been passed on yet.
    stderr: Vec<u8>,
}

impl Plugin {
    pub fn new(exec: &Exec, server: &Server) -> Result<Self, String> {
        if !is_set(&exec.command) {
            return Err("the user's `exec` has no `command`".into());
        }
        let cluster = exec.provide_cluster_info.then(|| cluster_info(server));
        Ok(Self {
            exec: exec.clone(),
            cluster: cluster.transpose()?.unwrap_or_default(),
        })
    }

    pub async fn run(&self) -> Result<Credential, String> {
        let name = self.exec.command.display();
        (self.try_run().await)
            .map_err(|problem| format!("the credential plugin `{name}` {problem}"))
    }

    async fn try_run(&self) -> Result<Credential, String> {
        let is_interactive = match (
            self.exec.interactive_mode.as_str(),
            io::stdin().is_terminal(),
        ) {
            ("Never", _) => false,
            ("Always", false) => return Err("needs a terminal, and stdin is not one".into()),
            (_, has_terminal) => has_terminal,
        };
        let child = self.command(is_interactive).spawn().map_err(|error| {
            match (error.kind(), self.exec.install_hint.trim()) {
                (io::ErrorKind::NotFound, "") => "is not installed".into(),
                (io::ErrorKind::NotFound, hint) => {
                    format!("is not installed\n{}", printable_lines(hint))
                }
                _ => format!("cannot be started: {error}"),
            }
        })?;
        let output = finish(child).await;
        let output = output.map_err(|error| format!("cannot be heard: {error}"))?;
        let printed = output.printed();
        let said = output.stderr_without(&printed["status"]);
        match (output.status.success(), said.trim()) {
            (false, "") => return Err(format!("failed with {}", output.status)),
            (false, said) => return Err(format!("failed with {}: {said}", output.status)),
            (true, _) => pass_on(said.as_bytes()),
        }
        credential(&printed["status"])
    }

    fn command(&self, is_interactive: bool) -> Command {
        let exec = &self.exec;
        let version = Some(exec.api_version.as_str()).filter(|it| !it.is_empty());
        let mut info = json!({
            "apiVersion": version.unwrap_or(DEFAULT_VERSION),
            "kind": "ExecCredential",
            "spec": {"interactive": is_interactive},
        });
        if !self.cluster.is_null() {
            info["spec"]["cluster"] = self.cluster.clone();
        }
        let mut command = Command::new(&exec.command);
        command
            .args(&exec.args)
            .envs(exec.env.iter().map(|it| (&it.name, &it.value)))
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdout(Stdio::piped());
        if !is_interactive {
            command.stdin(Stdio::null()).stderr(Stdio::piped());
        }
        command
    }
}

impl Output {
    /// JSON or YAML, as for kubectl. Null if it is neither.
    fn printed(&self) -> Value {
        let documents = Reader::new(true).values("", &String::from_utf8_lossy(&self.stdout));
        let first = documents.unwrap_or_default().into_iter().next();
        first.unwrap_or_default()
    }

    fn stderr_without(&self, status: &Value) -> String {
        let mut redactor = Redactor::default();
        redactor.learn_value(&self.stdout);
        for field in ["token", "clientKeyData"] {
            redactor.learn_value(status[field].as_str().unwrap_or_default().as_bytes());
        }
        redactor.text(&String::from_utf8_lossy(&self.stderr))
    }
}

fn cluster_info(server: &Server) -> Result<Value, String> {
    let (data, file) = (
        &server.certificate_authority_data,
        &server.certificate_authority,
    );
    let authority = content("certificate-authority", data, file)?;
    let text = |text: &str| Value::from(Some(text).filter(|it| !it.is_empty()));
    let mut info = json!({
        "server": server.server,
        "tls-server-name": text(&server.tls_server_name),
        "insecure-skip-tls-verify": server.insecure_skip_tls_verify.then_some(true),
        "certificate-authority-data": authority.map(|it| BASE64_STANDARD.encode(it)),
        "proxy-url": text(&server.proxy_url),
        "disable-compression": server.disable_compression.then_some(true),
    });
    drop_nulls(&mut info);
    let config = server
        .extensions
        .iter()
        .find(|it| it["name"] == CONFIG_EXTENSION);
    info["config"] = config.map(|it| it["extension"].clone()).unwrap_or_default();
    Ok(info)
}

fn credential(status: &Value) -> Result<Credential, String> {
    let field = |name: &str| status[name].as_str().filter(|it| !it.is_empty());
    let unusable = |problem| format!("gave what cannot be used: {problem}");
    let identity =
        match (
            field("token"),
            field("clientCertificateData"),
            field("clientKeyData"),
        ) {
            (_, Some(certificate), Some(key)) => {
                Some(Identity::from_pem(certificate.as_bytes(), key.as_bytes()).map_err(unusable)?)
            }
            (Some(_), None, None) => None,
            _ => return Err(
                "printed what is not an ExecCredential with a token, or a certificate and a key"
                    .into(),
            ),
        };
    let token = field("token").map(Credential::bearer).transpose();
    let expires = field("expirationTimestamp").map(str::parse).transpose();
    Ok(Credential {
        identity,
        expires: expires.map_err(|_| "gave an `expirationTimestamp` that is not a time")?,
        ..token.map_err(unusable)?.unwrap_or_default()
    })
}

/// Waits on threads of its own, as the runtime would not end while one of its threads does.
async fn finish(mut child: Child) -> io::Result<Output> {
    let (says, mut said) = mpsc::unbounded_channel::<Vec<u8>>();
    let stderr = child.stderr.take();
    std::thread::Builder::new().spawn(move || {
        let (Some(mut stderr), mut buffer) = (stderr, [0; 4096]) else {
            return;
        };
        while let Ok(length @ 1..) = stderr.read(&mut buffer) {
            let _ = says.send(buffer[..length].into());
        }
    })?;
    let (ends, mut ended) = oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        let mut stdout = Vec::new();
        let pipe = child.stdout.take();
        let read = pipe.map(|it| it.take(MAX_OUTPUT_BYTES).read_to_end(&mut stdout));
        let _ = ends.send(
            read.transpose()
                .and(child.wait())
                .map(|status| (status, stdout)),
        );
    })?;

    let (mut stderr, mut held_until) = (Vec::new(), None);
    let (status, stdout) = loop {
        tokio::select! {
            biased;
            result = &mut ended => break result.map_err(io::Error::other)??,
            () = sleep_until(held_until.unwrap_or_else(Instant::now)), if !stderr.is_empty() => {
                pass_on(&std::mem::take(&mut stderr));
            }
            Some(bytes) = said.recv() => {
                stderr.extend(bytes);
                held_until.get_or_insert(Instant::now() + HOLD_STDERR);
            }
        }
    };
    let rest = async {
        while let Some(bytes) = said.recv().await {
            stderr.extend(bytes);
        }
    };
    let _ = timeout(LAST_WORDS, rest).await;
    Ok(Output {
        status,
        stdout,
        stderr,
    })
}

fn pass_on(said: &[u8]) {
    let _ = io::stderr().write_all(said);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_may_print_json_or_yaml() {
        for (stdout, is_usable) in [
            (r#"{"status":{"token":"t"}}"#, true),
            (
                "status:\n  token: t\n  expirationTimestamp: 2030-01-01T00:00:00Z\n",
                true,
            ),
            (r#"{"status":{"token":"t"}"#, false),
            ("a token", false),
        ] {
            let output = Output {
                status: ExitStatus::default(),
                stdout: stdout.into(),
                stderr: Vec::new(),
            };
            assert_eq!(
                credential(&output.printed()["status"]).is_ok(),
                is_usable,
                "{stdout}"
            );
        }
    }
}

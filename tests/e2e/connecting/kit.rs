//! Certificates, credential plugins and TLS servers for kubeconfigs to name.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::Test;
use crate::support::process::Process;
use crate::support::user::User;

pub const EXEC_VERSION: &str = "client.authentication.k8s.io/v1";
/// Its first label is too long for DNS, so only a proxy reaches it, and no resolver is asked.
pub const FAR_HOST: &str =
    "a123456789b123456789c123456789d123456789e123456789f123456789g123456789.corp.test";

/// `issue NAME KEY ISSUER [OPTIONS]` writes `NAME.key` and `NAME.crt`. The issuer `ca` is the cluster's.
const ISSUE: &str = r#"
issue() {
  local name=$1 key=(ec -pkeyopt "ec_paramgen_curve:$2") by=(-CA "$3.crt" -CAkey "$3.key")
  [[ $2 == P-* ]] || key=("$2")
  [[ $3 != ca ]] || by=(-CA "$CLUSTER/ca.crt" -CAkey "$CLUSTER/ca.key")
  [[ $3 != self ]] || by=()
  shift 3
  openssl req -config /dev/null -x509 -newkey "${key[@]}" -noenc -subj "/CN=$name" \
    -keyout "$name.key" -out "$name.crt" "${by[@]}" "$@" 2>/dev/null
}
serving=(-addext subjectAltName=IP:127.0.0.1)
authority=(-addext basicConstraints=critical,CA:TRUE)
"#;

/// Ends TLS with each `NAME.crt` on a port of its own, and passes the rest on to `NAME=PORT`.
const FRONTS: &str = r#"
import asyncio, json, ssl, sys

async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()

async def front(name: str, port: str) -> int:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        back = await asyncio.open_connection("127.0.0.1", int(port))
        await asyncio.gather(copy(reader, back[1]), copy(back[0], writer), return_exceptions=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{name}.crt", f"{name}.key")
    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)
    return server.sockets[0].getsockname()[1]

async def main() -> None:
    pairs = [argument.split("=") for argument in sys.argv[1:]]
    print(json.dumps({name: f"https://127.0.0.1:{await front(name, port)}" for name, port in pairs}), flush=True)
    await asyncio.Future()

asyncio.run(main())
"#;

fn preamble(test: &Test) -> String {
    format!("CLUSTER='{}'{ISSUE}", test.cluster().dir().display())
}

/// Runs a script that may call `issue`.
pub fn with_openssl(test: &Test, script: &str) {
    test.shell(&(preamble(test) + script)).run().succeeds();
}

/// The process, and the URL of each name.
pub fn tls_fronts(test: &Test, backs: &[(&str, u16)]) -> (Process, Value) {
    let backs = backs.iter().map(|(name, port)| format!("{name}={port}"));
    let mut process = test
        .call("python3")
        .args(["-c", FRONTS])
        .args(backs)
        .spawn();
    let urls = serde_json::from_str(&process.wait_for_line("https://127")).unwrap();
    (process, urls)
}

/// A user whose plugin runs `script`, which may call `issue`, and `give` with the fields of a status.
/// Each run adds a line to `NAME.runs`, and finds its number in `$run`.
pub fn plugin(test: &Test, name: &str, script: &str) -> Value {
    let text = format!(
        r#"{}
        echo "$KUBERNETES_EXEC_INFO" >>{name}.runs; run=$(wc -l <{name}.runs)
        give() {{ echo '{{"apiVersion": "{EXEC_VERSION}", "kind": "ExecCredential", "status": {{'"$*}}}}"; }}
        pair() {{ echo '"clientCertificateData": "'"$(awk -v 'ORS=\\n' 1 "$1.crt")"'", "clientKeyData": "'"$(awk -v 'ORS=\\n' 1 "$1.key")"'"'; }}
        {script}"#,
        preamble(test)
    );
    let path = test.write(name, format!("#!/usr/bin/env bash\n{text}\n"));
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    json!({"exec": {"apiVersion": EXEC_VERSION, "command": path, "interactiveMode": "IfAvailable"}})
}

/// What the plugin was told, for each of its runs.
pub fn runs(test: &Test, name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(test.path(&format!("{name}.runs"))).unwrap_or_default();
    text.lines().flat_map(serde_json::from_str).collect()
}

pub fn token_of(user: &User) -> &str {
    user.config["users"][0]["user"]["token"].as_str().unwrap()
}

/// The test's kubeconfig with another user.
pub fn kubeconfig_of(test: &Test, user: Value) -> User {
    let mut config = test.admin().config.clone();
    config["users"][0]["user"] = user;
    test.save_user(&test.admin().name, config)
}

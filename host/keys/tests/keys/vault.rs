use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use belay_fetch::Network;
use serde_json::{Value, json};

use crate::support::{Desk, StandIn, app, keyring, ok, opens, refuses, with};

struct Vault(Child);

impl Drop for Vault {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// With a private authority, whose certificate is `vault-ca.pem`.
fn start(desk: &Desk) -> (Vault, String) {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut command = Command::new("vault");
    command.args([
        "server",
        "-dev-tls",
        "-dev-no-store-token",
        "-dev-root-token-id=root",
        "-log-level=error",
    ]);
    command.arg(format!("-dev-listen-address={address}"));
    command.arg(format!("-dev-tls-cert-dir={}", desk.path("")));
    let mut vault = Vault(
        command
            .env("HOME", desk.path(""))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let mut lines = BufReader::new(vault.0.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|it| it.unwrap().contains("Root Token")));
    (vault, format!("https://{address}"))
}

#[test]
fn a_real_vault_opens_what_sops_has_sealed() {
    let desk = Desk::new();
    let (_vault, url) = start(&desk);
    let (authority, pem) = (desk.path("vault-ca.pem"), desk.run("cat vault-ca.pem"));
    let key = desk.seal(
        "hc_vault",
        &format!(
            "export VAULT_ADDR={url} VAULT_TOKEN=root VAULT_CACERT={authority}
        vault secrets enable -path=team/transit transit >&2
        sops encrypt --hc-vault-transit {url}/v1/team/transit/keys/app"
        ),
    );
    let [address, trust] = [("VAULT_ADDR", &*url), ("VAULT_CACERT", &*authority)];
    let name = format!("Vault key {url}/v1/team/transit/keys/app");
    refuses(
        &desk.user(&[address, trust], &[]),
        &key,
        &[&name, "set VAULT_TOKEN"],
    );
    let wrong = desk.user(&[address, trust, ("VAULT_TOKEN", "wrong")], &[]);
    refuses(
        &wrong,
        &key,
        &[
            &name,
            "403",
            "permission denied",
            "team/transit/decrypt/app",
        ],
    );

    desk.write(".vault-token", "root\n");
    let want = opens(&desk.user(&[address, trust], &[]), &key);
    refuses(
        &desk.user(&[address], &[]),
        &key,
        &["certificate", "VAULT_CACERT"],
    );
    let listed = (
        "SOPS_HC_VAULT_ALLOWLIST",
        &*format!("https://a.test, {url}/"),
    );
    assert_eq!(opens(&desk.user(&[listed, trust], &[]), &key), want);
    let secret = [
        address,
        ("VAULT_CACERT_BYTES", &pem),
        ("sops.vault-token", "root\n"),
    ];
    assert_eq!(opens(&app(&secret), &key), want);
    refuses(&app(&[address, trust, secret[2]]), &key, &["certificate"]);
    refuses(
        &keyring(&secret, None, Network::guarded()),
        &key,
        &["policy denies 127.0.0.1"],
    );
}

fn key_at(address: &str) -> Value {
    let fields = json!({"vault_address": address, "engine_path": "transit", "key_name": "a", "enc": "vault:v1:a"});
    json!({"kind": "hc_vault", "fields": fields})
}

fn opened() -> (String, String) {
    ok(json!({"data": {"plaintext": "A".repeat(43) + "="}}))
}

#[test]
fn a_token_goes_only_where_its_holder_says() {
    let (desk, own, other) = (
        Desk::new(),
        StandIn::new(|_| opened()),
        StandIn::new(|_| opened()),
    );
    let (key, token) = (key_at(&other.url), ("VAULT_TOKEN", "mine"));
    let [at_own, at_other] = [&own, &other].map(|it| ("VAULT_ADDR", it.url.as_str()));
    refuses(
        &desk.user(&[token], &[]),
        &key,
        &[&other.url, "set VAULT_ADDR"],
    );
    refuses(
        &desk.user(&[token, ("SOPS_HC_VAULT_ALLOWLIST", "all")], &[]),
        &key,
        &["set VAULT_ADDR"],
    );
    for list in ["none", &own.url] {
        let user = desk.user(&[token, at_other, ("SOPS_HC_VAULT_ALLOWLIST", list)], &[]);
        refuses(&user, &key, &["not in SOPS_HC_VAULT_ALLOWLIST"]);
    }
    desk.write(".vault-token", "mine");
    refuses(
        &desk.user(&[token], &[at_other]),
        &key,
        &["put VAULT_TOKEN in the Secret"],
    );
    let user = desk.user(&[token, at_own, ("VAULT_NAMESPACE", "team")], &[]);
    for path in ["../sys", "a?b", "a#", "%2e%2e", "a//b"] {
        refuses(&user, &with(&key, "engine_path", path), &["malformed"]);
    }
    assert_eq!(opens(&user, &key), opens(&user, &key));
    let [seen] = &own.take()[..] else {
        panic!("one request is enough")
    };
    assert_eq!(
        (&*seen.path, &*seen.headers["x-vault-namespace"]),
        ("/v1/transit/decrypt/a", "team")
    );

    let moved = format!("307 Moved\r\nlocation: {}", other.url);
    let standby = StandIn::new(move |_| (moved.clone(), String::new()));
    refuses(
        &desk.user(&[token, ("VAULT_ADDR", &standby.url)], &[]),
        &key,
        &["no redirect"],
    );
    assert!(other.take().is_empty());
}

#[test]
fn a_busy_server_is_asked_again_and_one_that_is_down_is_left_alone() {
    let mut count = 0;
    let server = StandIn::new(move |_| {
        count += 1;
        match count {
            2 => opened(),
            _ => (
                "503 Down\r\nretry-after: 0".into(),
                json!({"errors": ["Vault is sealed"]}).to_string(),
            ),
        }
    });
    let (key, app) = (
        key_at(&server.url),
        app(&[("VAULT_ADDR", &server.url), ("VAULT_TOKEN", "a")]),
    );
    opens(&app, &key);
    for other_file in ["b", "c"] {
        refuses(
            &app,
            &with(&key, "enc", other_file),
            &["Vault is sealed", "try again"],
        );
    }
    assert_eq!(server.take().len(), 2 + 7);
}

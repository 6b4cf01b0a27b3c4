//! Reaching a registry: TLS, logins, tokens, and answers that are out of bounds.

use std::sync::mpsc;

use serde_json::json;

use super::shipping::{install, installs_nothing, prepared, push};
use crate::support::http::{Request, Server, respond};
use crate::support::registry::{PASSWORD, USER};

fn authorization(request: &Request) -> Option<String> {
    let mut headers = request.headers.iter();
    headers.find_map(|(name, value)| (name == "authorization").then(|| value.clone()))
}

#[test]
fn a_private_registry_takes_its_authority_and_a_login_from_dockers_file() {
    let test = prepared();
    let registry = test.private_registry();
    let tagged = registry.reference("rule:1");
    let push = || test.belay(&["plugin", "push", "plugins/rule.wasm", &tagged]);
    let trusting = || push().arg("--ca-file=ca.pem").run();
    push().run().fails().stderr_has("certificate");
    push()
        .arg("--ca-file=htpasswd")
        .run()
        .fails()
        .stderr_has("no PEM certificate");
    trusting()
        .fails()
        .stderr_has("without credentials")
        .stderr_has("docker login");
    test.log_in(&registry, "hunter2");
    trusting()
        .fails()
        .stderr_has("with the credentials")
        .never_says("hunter2");
    test.log_in(&registry, PASSWORD);
    trusting().succeeds();

    std::fs::rename(test.home().join(".docker"), test.path("elsewhere")).unwrap();
    let install = install(&test, &tagged).arg("--ca-file=ca.pem");
    install.env("DOCKER_CONFIG", "elsewhere").run().succeeds();
}

#[test]
fn a_credential_helper_is_asked_once_and_for_its_registry() {
    let test = prepared();
    let registry = test.private_registry();
    let push = || {
        let call = test.belay(&["plugin", "push", "plugins/rule.wasm", "--ca-file=ca.pem"]);
        call.arg(registry.reference("rule:1"))
            .env("PATH", test.path("bin"))
            .run()
    };
    test.docker_config(&json!({"credsStore": "other", "credHelpers": {&registry.host: "vault"}}));
    push().fails().stderr_has("`docker-credential-vault`");

    let helper = |code: &str| super::script(&test, "bin/docker-credential-vault", code);
    helper("echo credentials not found in native keychain; exit 1");
    push().fails().stderr_has("without credentials");
    let answer = json!({"Username": USER, "Secret": PASSWORD});
    helper(&format!(
        "read -r server; echo \"$1 $server\" >>asked; echo '{answer}'"
    ));
    push().succeeds();
    let asked = std::fs::read_to_string(test.path("asked")).unwrap();
    assert_eq!(asked, format!("get {}\n", registry.host));
}

#[test]
fn a_token_is_fetched_once_with_whatever_login_there_is() {
    let test = prepared();
    let (sender, asked) = mpsc::channel();
    let service = Server::start(move |request, client| {
        sender.send(request).unwrap();
        respond(client, 200, &[], br#"{"access_token": "granted"}"#)
    });
    let realm = format!("http://{}/token", service.address);
    let registry = test.registry_with(
        json!({}),
        json!({"silly": {"realm": realm, "service": "s"}}),
    );
    let tagged = registry.reference("rule:1");
    let only_request = || {
        let [request] = <[_; 1]>::try_from(Vec::from_iter(asked.try_iter()))
            .ok()
            .unwrap();
        request
    };

    test.log_in(&registry, PASSWORD);
    push(&test, "rule", &tagged);
    assert!(
        authorization(&only_request())
            .unwrap()
            .starts_with("Basic ")
    );

    test.docker_config(&json!({}));
    install(&test, &tagged).run().succeeds();
    let anonymous = only_request();
    assert_eq!(
        anonymous.target,
        "/token?service=s&scope=repository%3Arule%3Apull"
    );
    assert_eq!(authorization(&anonymous), None);

    test.docker_config(&json!({"auths": {&registry.host: {"identitytoken": "refresh"}}}));
    install(&test, &tagged).run().succeeds();
    let form = String::from_utf8(only_request().body).unwrap();
    assert!(form.contains("refresh_token=refresh"), "{form}");
}

#[test]
fn a_login_does_not_follow_a_redirect() {
    let test = prepared();
    let (sender, seen) = mpsc::channel();
    let storage = Server::start(move |request, client| {
        sender.send(authorization(&request)).unwrap();
        respond(
            client,
            401,
            &["www-authenticate: Basic realm=\"storage\""],
            b"",
        )
    });
    let moved = format!("location: http://{}/moved", storage.address);
    let registry = Server::start(move |request, client| match authorization(&request) {
        Some(_) => respond(client, 307, &[&moved], b""),
        None => respond(
            client,
            401,
            &["www-authenticate: Basic realm=\"registry\""],
            b"",
        ),
    });
    let host = registry.address.to_string();
    test.docker_config(&json!({"auths": {&host: {"username": USER, "password": PASSWORD}}}));
    installs_nothing(
        &test,
        install(&test, &format!("{host}/rule:1")),
        "refused access",
    );
    assert_eq!(Vec::from_iter(seen.try_iter()), [None]);
}

#[test]
fn answers_out_of_bounds_are_refused() {
    let test = prepared();
    let (sender, requests) = mpsc::channel();
    let registry = Server::start(move |request, client| {
        let digest = format!("sha256:{}", "0".repeat(64));
        let layer = json!({"mediaType": "application/wasm", "digest": digest, "size": 1_u64 << 40});
        let repository = request.target.split('/').nth(2).unwrap_or_default();
        sender.send(repository.to_owned()).unwrap();
        match repository {
            "wordy" => respond(client, 200, &[], &vec![b' '; 5 << 20]),
            "huge" => respond(
                client,
                200,
                &[],
                json!({"layers": [layer]}).to_string().as_bytes(),
            ),
            "busy" => respond(
                client,
                503,
                &["retry-after: 0"],
                br#"{"errors": [{"message": "\u001b[2Jlater"}]}"#,
            ),
            _ => respond(client, 200, &[], b"<html>"),
        }
    });
    for (repository, why) in [
        ("wordy", "limit of 4 MiB"),
        ("huge", "limit of 64 MiB"),
        ("page", "malformed"),
        ("busy", "503 (\\u{1b}[2Jlater)"),
    ] {
        let install = install(&test, &format!("{}/{repository}:1", registry.address));
        installs_nothing(&test, install, why);
    }
    assert_eq!(requests.try_iter().filter(|it| it == "busy").count(), 7);
}

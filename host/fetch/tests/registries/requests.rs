//! Retries, challenges after redirects, and what a server's TLS may be.

use std::time::Duration;

use belay_fetch::{Credentials, ErrorKind, Login, Proxies};
use serde_json::json;

use crate::support::*;

fn with_login(login: Login) -> belay_fetch::Fetcher {
    let mut credentials = Credentials::default();
    credentials.prefer(login);
    fetcher(credentials, &cache())
}

fn user_of(registry: &str) -> belay_fetch::Fetcher {
    with_login(Login {
        url: registry.into(),
        username: "me".into(),
        password: "hunter2".into(),
        ..Login::default()
    })
}

fn challenge(host: &str, scope: &str) -> Answer {
    bare(
        401,
        &format!(r#"www-authenticate: Bearer realm="http://{host}/token",scope="{scope}""#),
    )
}

#[tokio::test]
async fn each_kind_of_request_outlasts_a_busy_server() {
    let server = StandIn::start(|request, before| match (request.target.as_str(), before) {
        (_, 0) => bare(0, ""),
        (_, 1..=3) => bare([429, 500, 503][before - 1], "retry-after: 0"),
        ("/index.yaml", _) => ok("entries: {db: [{version: 1.0.0, urls: [db.tgz]}]}"),
        _ => serve_chart(request),
    });
    for (scheme, requests) in [("http", 2), ("oci", 3)] {
        let location = chart(&format!("{scheme}://{}", server.host), "1.0.0");
        sync(anonymous(), &location).await.unwrap();
        assert_eq!(server.take().len(), requests * 5, "{scheme}");
    }
    let tokens = StandIn::start(|_, before| match before {
        0..3 => bare(502, "retry-after: 0"),
        _ => ok(r#"{"token": "t"}"#),
    });
    let realm = tokens.host.clone();
    let registry = StandIn::start(move |request, _| match header(request, "authorization") {
        "Bearer t" => serve_chart(request),
        _ => challenge(&realm, ""),
    });
    sync(
        anonymous(),
        &chart(&format!("oci://{}", registry.host), "1.0.0"),
    )
    .await
    .unwrap();
    assert_eq!(
        tokens.take(),
        ["GET /token?scope=repository%3Adb%3Apull"; 4]
    );
}

#[tokio::test]
async fn an_error_says_whether_and_when_to_try_again() {
    use ErrorKind::{Content, Login, NotFound, Unavailable};
    for (status, wait, kind, requests) in [
        (429, Some(3600), Unavailable, 1),
        (503, Some(0), Unavailable, 7),
        (403, None, Login, 1),
        (404, None, NotFound, 1),
        (200, None, Content, 1),
    ] {
        let line = wait
            .map(|it| format!("retry-after: {it}"))
            .unwrap_or_default();
        let server = StandIn::start(move |_, _| bare(status, &line));
        for scheme in ["http", "oci"] {
            let location = chart(&format!("{scheme}://{}", server.host), "*");
            let error = sync(anonymous(), &location).await.unwrap_err();
            let got = (error.kind(), error.retry_after(), server.take().len());
            assert_eq!(
                got,
                (kind, wait.map(Duration::from_secs), requests),
                "{error}"
            );
            assert!(error.to_string().contains(&server.host) && error.hint().is_some());
        }
    }
}

/// Gives a token that names its scope, and whether there was a login.
fn token_service() -> StandIn {
    StandIn::start(|request, _| {
        let scope = request.target.rsplit('=').next().unwrap_or_default();
        let who = if header(request, "authorization").is_empty() {
            "anyone"
        } else {
            "me"
        };
        ok(json!({"token": format!("{scope}-{who}")}).to_string())
    })
}

#[tokio::test]
async fn a_challenge_after_a_redirect_is_answered_and_only_at_home_with_the_login() {
    let tokens = token_service();
    let realm = tokens.host.clone();
    let other = StandIn::start(move |request, _| match header(request, "authorization") {
        "Bearer away-anyone" => serve_chart(request),
        _ => challenge(&realm, "away"),
    });
    let (realm, away) = (tokens.host.clone(), other.host.clone());
    let registry = StandIn::start(move |request, _| {
        let (target, token) = (&request.target, header(request, "authorization"));
        let scope = target.split('/').nth(2).unwrap_or_default();
        match scope {
            _ if token != format!("Bearer {scope}-me") => challenge(&realm, scope),
            "old" => bare(
                307,
                &format!("location: {}", target.replace("/old/", "/new/")),
            ),
            "gone" => bare(307, &format!("location: http://{away}{target}")),
            _ => serve_chart(request),
        }
    });
    for path in ["old", "gone"] {
        let url = format!("oci://{}/{path}", registry.host);
        sync(user_of(&url), &chart(&url, "1.0.0")).await.unwrap();
    }
}

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_if_it_is_named_and_for_that_host() {
    let directory = tempfile::tempdir().unwrap();
    let make = "openssl req -config /dev/null -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
        -subj /CN=registry -addext basicConstraints=critical,CA:true -addext subjectAltName=IP:127.0.0.1";
    run(
        directory.path(),
        &format!("for it in own other; do {make} -keyout $it.key -out $it.pem; done"),
    );
    let tls = json!({"tls": {"certificate": "own.pem", "key": "own.key"}});
    let registry = Registry::start(directory.path(), tls);
    let by_name = registry.host.replace("127.0.0.1", "localhost");
    for (host, file, want) in [
        (&registry.host, Some("own.pem"), ErrorKind::NotFound),
        (&registry.host, Some("other.pem"), ErrorKind::Policy),
        (&registry.host, None, ErrorKind::Policy),
        (&by_name, Some("own.pem"), ErrorKind::Policy),
    ] {
        for url in [format!("oci://{host}"), format!("https://{host}")] {
            let fetcher = with_login(Login {
                url: url.clone(),
                authorities: file.map(|it| directory.path().join(it)),
                ..Login::default()
            });
            let error = sync(fetcher, &chart(&url, "1.0.0")).await.unwrap_err();
            assert_eq!(error.kind(), want, "{file:?}: {error}");
        }
    }
}

#[tokio::test]
async fn a_registry_is_spoken_to_without_tls_only_if_it_is_listed() {
    // As a proxy, it stands in for a registry that is not on this machine.
    let proxy = StandIn::start(|request, _| serve_chart(request));
    for (listed, first) in [
        (
            "registry.invalid:5000",
            "HEAD http://registry.invalid:5000/v2/db/manifests/1.0.0",
        ),
        ("registry.invalid", "CONNECT registry.invalid:5000"),
    ] {
        let (mut credentials, url) = (Credentials::default(), format!("http://{}", proxy.host));
        credentials.network.plain_http_registries = vec![listed.into()];
        credentials.network.proxies = Some(Proxies {
            http: url.clone(),
            https: url,
            ..Proxies::default()
        });
        let location = chart("oci://registry.invalid:5000", "1.0.0");
        let outcome = sync(fetcher(credentials, &cache()), &location).await;
        assert_eq!(
            (outcome.is_ok(), &*proxy.take()[0]),
            (first.starts_with("HEAD"), first)
        );
    }
}

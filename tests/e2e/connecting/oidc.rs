//! The `oidc` auth provider, against a stand-in for an identity provider that takes each refresh
//! token once. Its ID tokens are a ServiceAccount's, so the real server judges them.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::kit::{kubeconfig_of, tls_fronts, token_of, with_openssl};
use crate::support::Test;
use crate::support::http::{Server, respond};
use crate::support::manifests::config_map;
use crate::support::user::rule;

#[test]
fn a_refresh_is_made_once_and_saved_for_kubectl() {
    let test = Test::new();
    let robot = test.user("robot", &[rule("", "configmaps secrets", "*")]);
    let (issuer, refreshes) = (
        Arc::new(OnceLock::<Value>::new()),
        Arc::new(AtomicU32::new(0)),
    );
    let (url, count, token) = (
        issuer.clone(),
        refreshes.clone(),
        token_of(&robot).to_owned(),
    );
    let provider = Server::start(move |request, client| {
        let form = String::from_utf8(request.body).unwrap();
        let has = |field: &str| form.split('&').any(|it| it == field);
        let login = format!("Basic {}", BASE64_STANDARD.encode("private:hunter2"));
        let is_client = has("client_id=public") || request.headers.iter().any(|it| it.1 == login);
        let next = |now| has(&format!("refresh_token=refresh-{now}")).then_some(now + 1);
        let (status, answer) = match request.target.as_str() {
            "/.well-known/openid-configuration" => {
                let issuer = url.wait().as_str().unwrap();
                (200, json!({"token_endpoint": format!("{issuer}/token")}))
            }
            _ if !is_client => (401, json!({"error": "invalid_client"})),
            _ => match count.fetch_update(Ordering::SeqCst, Ordering::SeqCst, next) {
                Ok(spent) => (
                    200,
                    json!({"access_token": "a", "id_token": token, "refresh_token": format!("refresh-{}", spent + 1)}),
                ),
                Err(_) => (400, json!({"error": "invalid_grant"})),
            },
        };
        respond(
            client,
            status,
            &["content-type: application/json"],
            answer.to_string().as_bytes(),
        )
    });
    with_openssl(
        &test,
        r#"issue root P-256 self "${authority[@]}"; issue idp P-256 root "${serving[@]}""#,
    );
    let (_front, urls) = tls_fronts(&test, &[("idp", provider.address.port())]);
    let issuer = issuer.get_or_init(|| urls["idp"].clone());

    let expired = format!("e30.{}.e30", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#));
    let config = |client: &str, secret: Option<&str>, refresh: &str| {
        let settings = json!({
            "idp-issuer-url": issuer, "idp-certificate-authority": test.path("root.crt"),
            "client-id": client, "client-secret": secret, "id-token": expired, "refresh-token": refresh,
        });
        kubeconfig_of(
            &test,
            json!({"auth-provider": {"name": "oidc", "config": settings}}),
        )
    };
    let refreshes = || refreshes.load(Ordering::SeqCst);

    let public = config("public", None, "refresh-0");
    std::fs::set_permissions(&public.kubeconfig, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&public.kubeconfig, test.path("link")).unwrap();
    let together = [(); 3].map(|()| test.belay(&["list", "--kubeconfig=link"]).spawn());
    together
        .into_iter()
        .for_each(|it| drop(it.finish().succeeds()));
    assert_eq!(refreshes(), 1);
    let mode = public.kubeconfig.metadata().unwrap().permissions().mode();
    assert!(test.path("link").is_symlink() && mode & 0o777 == 0o640);

    let kubectl = |args: &[&str]| test.kubectl(args).user(&public).run().succeeds();
    let set = format!("--auth-provider-arg=id-token={expired}");
    kubectl(&["config", "set-credentials", &test.admin().name, &set]);
    kubectl(&["auth", "whoami"]).stdout_has(&robot.name);
    assert_eq!(refreshes(), 2);

    let as_text = config("private", Some("hunter2"), "refresh-2").config;
    let list = || {
        test.belay(&[
            "diff",
            "-a",
            "shop",
            "-f",
            "-",
            "--kubeconfig-yaml",
            &as_text.to_string(),
        ])
    };
    let objects = config_map("a", &[]).to_string();
    list()
        .stdin(objects.clone())
        .run()
        .succeeds()
        .stderr_has("cannot be saved");
    let spent = list()
        .stdin(objects)
        .run()
        .fails()
        .stderr_has("invalid_grant");
    spent
        .stderr_has(issuer.as_str().unwrap())
        .never_says("hunter2")
        .never_says("refresh-2");
}

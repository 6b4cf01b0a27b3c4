//! Logs in over HTTP.

use belay_fetch::{GitHubApp, Login};

use crate::support::*;

#[tokio::test]
async fn https_takes_a_private_authority_and_gits_own_configuration() {
    let world = World::new();
    world.sh("commit repo a one
        new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=authority -keyout ca.key -out ca.pem
        $new -subj /CN=git -keyout git.key -out git.pem -CA ca.pem -CAkey ca.key \\
          -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    world.write("logins", "robot:given\nme:helped\ntoken");
    let server = world.serve("", &["git.pem", "git.key"]);
    let host = format!("127.0.0.1:{}", server.port);
    let source = at(&format!("https://org@{host}/repo"), "", "");
    let mut credentials = robot(&source.url, "given");
    assert_has(&world.fetch(&source, &credentials).await, "certificate");
    credentials.given[0].authorities = Some(world.path("ca.pem"));
    assert_eq!(world.fetch(&source, &credentials).await, "a=one");

    world.sh(&format!(
        "git config --global url.https://{host}/.insteadOf work:
         git config --global url.https://{host}/wrong.insteadOf wo
         git config --global http.https://{host}.sslCAInfo ~/ca.pem"
    ));
    let source = at("work:repo", "", "");
    assert_has(
        &world.fetch(&source, &world.as_user()).await,
        &format!("https://{host}/repo: the server answered 401"),
    );
    world.sh(r#"git config --global credential.helper '!f() { echo username=me; echo password=helped; }; f'"#);
    server.traffic();
    assert_eq!(world.fetch(&source, &world.as_user()).await, "a=one");
    assert_eq!(
        server.traffic().logins,
        ["-", "me:helped", "-", "me:helped"]
    );
    world.sh("git config --global http.extraHeader 'AUTHORIZATION: bearer token'");
    assert_eq!(world.fetch(&source, &world.as_user()).await, "a=one");
    assert_eq!(server.traffic().logins, ["token"]);
}

#[tokio::test]
async fn no_login_follows_a_redirect_to_another_server() {
    let world = World::new();
    world.sh("commit other/repo a one");
    let (server, other) = (world.serve("", &[]), world.serve("other", &[]));
    let source = at(&server.url(&format!("moved/{}/repo", other.port)), "", "");
    let token = with_login(Login {
        url: source.url.clone(),
        authorization: Some("Bearer token".into()),
        ..Login::default()
    });
    for (credentials, login) in [(robot(&source.url, "pw"), "robot:pw"), (token, "token")] {
        assert_eq!(world.fetch(&source, &credentials).await, "a=one");
        assert_eq!(server.traffic().logins, [login]);
        assert_eq!(other.traffic().logins, ["-"]);
    }
}

/// GitHub's API is a stand-in, which has OpenSSL check the App's signature.
#[tokio::test]
async fn a_github_app_gets_one_token_for_many_fetches() {
    let world = World::new();
    world.sh("commit org/repo a one; openssl genrsa -traditional -out app.key 2048; openssl rsa -in app.key -pubout -out app.pub");
    world.write("logins", "x-access-token:minted");
    let server = world.serve("", &[]);
    let source = at(&server.url("org/repo"), "", "");
    let fetch = async |id: &str, installation| {
        let github_app = Some(GitHubApp {
            id: id.into(),
            installation,
            private_key: world.read("app.key"),
            api: None,
        });
        let credentials = with_login(Login {
            url: source.url.clone(),
            github_app,
            ..Login::default()
        });
        let files = world.fetch(&source, &credentials).await;
        let paths = server.traffic().paths;
        (
            files,
            paths.iter().filter(|it| it.starts_with("/api/")).count(),
        )
    };
    assert_eq!(fetch("7", Some(9)).await, ("a=one".into(), 1));
    assert_eq!(fetch("7", Some(9)).await, ("a=one".into(), 0));
    assert_eq!(fetch("7", None).await, ("a=one".into(), 2));
    assert_has(
        &fetch("8", Some(9)).await.0,
        "the GitHub App 8 cannot log in at http://127.0.0.1",
    );
}

#[tokio::test]
async fn the_server_that_a_repository_has_moved_to_gets_its_own_login() {
    let world = World::new();
    world.sh("commit other/repo a one; echo me:helped >other/logins");
    let (server, other) = (world.serve("", &[]), world.serve("other", &[]));
    let source = at(&server.url(&format!("moved/{}/repo", other.port)), "", "");
    world.sh("git config --global http.extraHeader 'Authorization: Bearer token'");
    assert_has(
        &world.fetch(&source, &world.as_user()).await,
        "the token is not sent to another server",
    );
    world.sh(&format!(
        "git config --global credential.{}.helper '!f() {{ echo username=me; echo password=helped; }}; f'",
        other.url("")
    ));
    assert_eq!(world.fetch(&source, &world.as_user()).await, "a=one");
    assert_eq!(server.traffic().logins, ["token"]);
    assert!(!other.traffic().logins.contains(&"token".into()));
}

#[tokio::test]
async fn netrc_is_asked_once_the_server_has_refused() {
    let world = World::new();
    world.sh("commit repo a one; echo me:pw >logins; echo machine 127.0.0.1 login me password pw >.netrc");
    let server = world.serve("", &[]);
    let source = at(&server.url("repo"), "", "");
    assert_eq!(world.fetch(&source, &world.as_user()).await, "a=one");
    assert_eq!(server.traffic().logins[..2], ["-", "me:pw"]);
}

#[tokio::test]
async fn a_self_signed_certificate_is_called_that() {
    let world = World::new();
    world.sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=git \\
        -keyout git.key -out git.pem -addext subjectAltName=IP:127.0.0.1",
    );
    let server = world.serve("", &["git.pem", "git.key"]);
    let source = at(&server.url("repo").replace("http:", "https:"), "", "");
    let error = world.files(&source, &nobody()).await.unwrap_err();
    assert_has(&error.to_string(), "self-signed");
    assert_has(error.hint().unwrap(), "--ca-file");
}

//! Recipes as an operator runs them, against a server of the test's own on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use belay_engine::Events;
use belay_fetch::oci::Digest;
use belay_manifest::{Object, Reader};
use belay_pipeline::input::*;
use belay_pipeline::{Plugins, Target};
use futures::future::BoxFuture;
use serde_json::{Value, json};

use crate::recipe::Recipe;

const MANIFEST: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: one}}";
/// `user:right`.
const LOGIN: &str = "Basic dXNlcjpyaWdodA==";

/// Serves files with an `ETag`, those with `private` in their path only with [`LOGIN`].
#[derive(Clone, Default)]
struct Server {
    host: String,
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    statuses: Arc<Mutex<Vec<u16>>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let server = Self {
            host,
            ..Self::default()
        };
        let serving = server.clone();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|it| !it.is_empty())).join("\n");
                let _ = client.write_all(&serving.answer(&head));
            }
        });
        server
    }

    fn answer(&self, head: &str) -> Vec<u8> {
        let path = head.split(' ').nth(1).unwrap_or_default();
        let file = self.files.lock().unwrap().get(path).cloned();
        let tag = Digest::of(file.as_deref().unwrap_or_default());
        let (status, body) = match file {
            _ if path.contains("private") && !head.contains(LOGIN) => (401, Vec::new()),
            None => (404, Vec::new()),
            Some(_) if head.contains(&format!("if-none-match: \"{tag}\"")) => (304, Vec::new()),
            Some(body) => (200, body),
        };
        self.statuses.lock().unwrap().push(status);
        let headers = format!(
            "etag: \"{tag}\"\r\ndocker-content-digest: {tag}\r\nwww-authenticate: Basic realm=\"a\""
        );
        let head = format!(
            "HTTP/1.1 {status} \r\nconnection: close\r\n{headers}\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        [head.into_bytes(), body].concat()
    }

    fn put(&self, path: &str, content: impl Into<Vec<u8>>) -> String {
        self.files
            .lock()
            .unwrap()
            .insert(path.into(), content.into());
        format!("http://{}{path}", self.host)
    }

    fn take_statuses(&self) -> Vec<u16> {
        std::mem::take(&mut self.statuses.lock().unwrap())
    }
}

/// Each read takes the next state of a Secret, and the last one stays.
#[derive(Default)]
struct Secrets(Mutex<Vec<Value>>);

impl References for Secrets {
    fn read<'a>(&'a self, _: &'a Reference) -> BoxFuture<'a, Result<Option<Content>>> {
        let mut states = self.0.lock().unwrap();
        let state = if states.len() > 1 {
            Some(states.remove(0))
        } else {
            states.first().cloned()
        };
        Box::pin(std::future::ready(
            state.map(|it| Content::of(&Object(it))).transpose(),
        ))
    }
}

fn secret(version: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"resourceVersion": version}, "stringData": data})
}

fn sources(change: impl FnOnce(&mut Settings)) -> Sources {
    let mut settings = Settings::default();
    settings.network.proxies = Some(Proxies::default());
    settings.network.policy = serde_json::from_value(json!({"allow": ["127.0.0.1"]})).unwrap();
    change(&mut settings);
    Sources::for_tenants(
        settings,
        Plugins::discover(&[], &Events::new(drop)).unwrap(),
    )
    .unwrap()
}

async fn resolve(sources: &Sources, spec: &str, secrets: &[Value]) -> Result<Resolved> {
    let spec = Reader::new(false).values("spec", spec)?.remove(0);
    let secrets = Arc::new(Secrets(secrets.to_vec().into()));
    // Spawned, as an operator must be able to.
    let (sources, spec) = (
        sources.clone(),
        Recipe::read(&spec)?.into_spec(Value::Null)?,
    );
    tokio::spawn(async move { sources.resolve(&spec, secrets).await }).await?
}

/// The manifests, or what went wrong.
async fn outcome(resolved: Result<Resolved>) -> String {
    let render = async {
        let renderer = resolved?
            .download()
            .await?
            .renderer(&Events::new(drop))
            .await?;
        let rendering =
            tokio::task::spawn_blocking(move || renderer.render(&Target::default())).await??;
        anyhow::Ok(rendering.files.into_iter().map(|it| it.text).collect())
    };
    (tokio::spawn(render).await.unwrap()).unwrap_or_else(|error| format!("{error:#}"))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sync_that_finds_nothing_new_downloads_nothing_and_keeps_its_fingerprint() {
    let (server, sources) = (Server::start(), sources(|_| ()));
    let url = server.put("/private/app.yaml", MANIFEST);
    let spec = format!("fetch: [http: {{url: '{url}', secretRef: {{name: login}}}}]");
    let login = |version| {
        [secret(
            version,
            json!({"username": "user", "password": "right\n"}),
        )]
    };
    let first = resolve(&sources, &spec, &login("1")).await.unwrap();
    assert_eq!(first.revisions, [Digest::of(MANIFEST.as_bytes()).as_str()]);
    assert_eq!(outcome(Ok(first.clone())).await, MANIFEST);
    let again = resolve(&sources, &spec, &login("2")).await.unwrap();
    assert_eq!(
        (&again.fingerprint, server.take_statuses()),
        (&first.fingerprint, vec![200, 304])
    );

    server.put("/private/app.yaml", "{}");
    assert_ne!(
        resolve(&sources, &spec, &login("2"))
            .await
            .unwrap()
            .fingerprint,
        first.fingerprint
    );

    let inline = "fetch: [inline: {pathsFrom: [secretRef: {name: files}]}]";
    let mut seen = Vec::new();
    for version in ["1", "1", "2"] {
        seen.push(
            resolve(&sources, inline, &login(version))
                .await
                .unwrap()
                .fingerprint,
        );
    }
    assert!(seen[0] == seen[1] && seen[1] != seen[2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_one_app_fetched_by_digest_is_not_given_to_another_without_its_login() {
    let (server, sources) = (Server::start(), sources(|_| ()));
    let (url, digest) = (
        server.put("/private/a.yaml", MANIFEST),
        Digest::of(MANIFEST.as_bytes()),
    );
    let spec = format!(
        "fetch: [http: {{url: '{url}', sha256: '{}', secretRef: {{name: login}}}}]",
        digest.hex()
    );
    for (password, want, requests) in [
        ("right", MANIFEST, 1),
        ("right", MANIFEST, 0),
        ("wrong", "401", 1),
    ] {
        let login = secret("1", json!({"username": "user", "password": password}));
        let got = outcome(resolve(&sources, &spec, &[login]).await).await;
        assert!(got.contains(want), "{password}: {got}");
        assert_eq!(server.take_statuses().len(), requests, "{password}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_denied_address_or_a_local_path_is_never_opened() {
    let server = Server::start();
    let sources = sources(|it| it.network.policy = Settings::default().network.policy);
    let host_key =
        "* ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIIqI4910CfGV/VLbLTy6XXLKZwm/HZQSG/N0iAG0D29c";
    for host in [
        server.host.clone(),
        server.host.replace("127.0.0.1", "localhost"),
    ] {
        for source in [
            "http: {url: 'http://HOST/a'}",
            "git: {url: 'http://HOST/a'}",
            "git: {url: 'ssh://HOST/a', secretRef: {name: key}}",
            "image: {url: 'HOST/a'}",
            "helmChart: {name: a, repository: {url: 'http://HOST'}}",
            "helmChart: {name: a, repository: {url: 'oci://HOST'}}",
        ] {
            let spec = format!("fetch: [{}]", source.replace("HOST", &host));
            let got = outcome(
                resolve(
                    &sources,
                    &spec,
                    &[secret(
                        "1",
                        json!({"ssh-privatekey": "a", "ssh-knownhosts": host_key}),
                    )],
                )
                .await,
            )
            .await;
            assert!(got.contains("the address policy denies"), "{spec}: {got}");
        }
    }
    assert_eq!(server.take_statuses(), [0; 0]);
    let directory = tempfile::tempdir().unwrap();
    for source in [
        "git: {url: 'file://DIR'}",
        "git: {url: 'DIR'}",
        "http: {url: 'file://DIR'}",
        "local: {path: 'DIR'}",
    ] {
        let spec = format!(
            "fetch: [{}]",
            source.replace("DIR", directory.path().to_str().unwrap())
        );
        let got = outcome(resolve(&sources, &spec, &[]).await).await;
        assert!(
            [
                "not supported here",
                "not a URL",
                "not the URL of a server",
                "reads no local files"
            ]
            .iter()
            .any(|it| got.contains(it)),
            "{spec}: {got}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ssh_server_whose_key_is_not_given_is_not_dialled() {
    let (server, sources) = (Server::start(), sources(|_| ()));
    let host = &server.host;
    let spec = format!("fetch: [git: {{url: 'ssh://{host}/a', secretRef: {{name: key}}}}]");
    let key = secret("1", json!({"ssh-privatekey": "a"}));
    let got = outcome(resolve(&sources, &spec, &[key]).await).await;
    assert!(got.contains("it has no `ssh-knownhosts`"), "{got}");
    assert_eq!(server.take_statuses(), [0; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_is_used_and_a_silent_server_meets_the_timeout() {
    let proxy = Server::start();
    let url = "http://files.invalid/a.yaml";
    proxy.put(url, MANIFEST);
    let proxied = sources(|it| {
        // Without a policy, the name is not looked up here either.
        it.network.policy = None;
        it.network.proxies.as_mut().unwrap().http = proxy.host.clone();
    });
    assert_eq!(
        outcome(resolve(&proxied, &format!("fetch: [http: {{url: '{url}'}}]"), &[]).await).await,
        MANIFEST
    );

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let spec = format!(
        "fetch: [http: {{url: 'http://{}'}}]",
        silent.local_addr().unwrap()
    );
    let hasty = sources(|it| it.timeout = Duration::from_millis(50));
    let got = outcome(resolve(&hasty, &spec, &[]).await).await;
    assert_eq!(
        got,
        "spec.fetch[0]: it took longer than the timeout of 50ms"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_image_fetch_waits_for_its_pull_secret_to_fill() {
    let (server, sources) = (Server::start(), sources(|_| ()));
    server.put("/v2/private/manifests/1", "{}");
    let spec = format!(
        "fetch: [image: {{url: '{}/private:1', secretRef: {{name: pull}}}}]",
        server.host
    );
    let states = [
        json!({}),
        json!({&server.host: {"username": "user", "password": "right"}}),
    ];
    let states = states.map(|auths| {
        secret(
            "1",
            json!({".dockerconfigjson": json!({"auths": auths}).to_string()}),
        )
    });
    let resolved = resolve(&sources, &spec, &states).await.unwrap();
    assert_eq!(resolved.revisions, [format!("1@{}", Digest::of(b"{}"))]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tag_that_moves_changes_the_fingerprint() {
    let (server, sources) = (Server::start(), sources(|_| ()));
    let spec = format!(
        "{{fetch: [inline: {{paths: {{a.yaml: 'image: {}/web:1'}}}}], template: [kbld: {{}}]}}",
        server.host
    );
    let mut seen = Vec::new();
    for content in ["old", "old", "new", "new"] {
        server.put("/v2/web/manifests/1", content);
        let resolved = resolve(&sources, &spec, &[]).await.unwrap();
        seen.push(resolved.fingerprint.clone());
        let got = outcome(Ok(resolved)).await;
        assert!(
            got.contains(&format!("/web@{}", Digest::of(content.as_bytes()))),
            "{got}"
        );
    }
    assert!(seen[0] == seen[1] && seen[1] != seen[2] && seen[2] == seen[3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_runs_only_if_it_is_listed_and_with_what_the_list_grants() {
    let (server, component) = (Server::start(), belay_test_plugins::templater());
    let digest = Digest::of(component).to_string();
    server.put(&format!("/v2/plugin/blobs/{digest}"), component);
    let pinned = format!(
        "name: own, digest: '{digest}', source: '{}/plugin'",
        server.host
    );
    let with_keys = format!("{pinned}, secretInputs: [name: keys]");
    let listed = |grants: &[&str]| {
        let (digest, grants) = (
            digest.clone(),
            grants.iter().map(|it| it.to_string()).collect(),
        );
        sources(|it| it.allowed_plugins = vec![AllowedPlugin { digest, grants }])
    };
    let (closed, open) = (sources(|_| ()), listed(&[]));
    let cases = [
        (&closed, "name: subst", MANIFEST, false),
        (&closed, &pinned, "not in the operator's allow-list", false),
        (
            &closed,
            &pinned.replace("own", "subst"),
            "not in the operator's allow-list",
            false,
        ),
        (&open, "name: own", "needs a `digest`", false),
        (&open, &pinned, MANIFEST, true),
        (
            &open,
            &with_keys,
            "list `secret-inputs` in the operator's grants",
            false,
        ),
        (&listed(&["secret-inputs"]), &with_keys, MANIFEST, true),
    ];
    for (sources, plugin, want, pulls) in cases {
        let spec = format!(
            "{{fetch: [inline: {{paths: {{a.yaml: '{MANIFEST}'}}}}], template: [plugin: {{{plugin}}}]}}"
        );
        let got = outcome(resolve(sources, &spec, &[secret("1", json!({"key": "a"}))]).await).await;
        assert!(got.contains(want), "{plugin}: {got}");
        assert_eq!(!server.take_statuses().is_empty(), pulls, "{plugin}");
    }

    let rule = format!("{{apiVersion: belay.dev/v1, kind: Plugins, plugins: [{{{pinned}}}]}}");
    let documents = Reader::new(false).objects("plugins.yaml", &rule).unwrap();
    let refusal = closed.plugins().for_app(&documents).await.err().unwrap();
    assert!(format!("{refusal:#}").contains("allow-list"), "{refusal:#}");
}

//! Bad input gives exit 1 and names its cause and file, with nothing written and nothing pruned.

use std::net::TcpListener;

use serde_json::json;

use crate::support::Test;
use crate::support::manifests::{config_map, deployment, object, yaml};

/// An app with an object that the next deploy would prune.
fn deployed() -> Test {
    let test = Test::new();
    let app = [config_map("precious", &[])];
    test.deploy("shop", &app).run().succeeds();
    test
}

#[track_caller]
fn is_refused(test: &Test, files: &[&str], texts: &[&str]) {
    let deploy = test.belay(&["deploy", "-a", "shop", "-y"]);
    let mut run = deploy
        .args(files.iter().flat_map(|file| ["-f", file]))
        .run()
        .fails();
    for text in texts {
        run = run.stderr_has(text);
    }
    run.leaves_no_trace();
}

/// Each row is given beside a good file, which must not be applied either.
#[track_caller]
fn are_refused(rows: &[(&[u8], &[&str])]) {
    let test = deployed();
    test.write("good.yaml", yaml(&[config_map("good", &[("k", "1")])]));
    for (content, texts) in rows {
        test.write("bad.yaml", content);
        is_refused(
            &test,
            &["good.yaml", "bad.yaml"],
            &[texts, &["bad.yaml"][..]].concat(),
        );
    }
}

#[test]
fn text_that_is_not_a_manifest() {
    are_refused(&[
        (b"kind: ConfigMap\ndata:\n  a: b: c\n", &["bad.yaml:3"]),
        (b"kind: ConfigMap\ndata:\n\ta: b\n", &["bad.yaml:3"]),
        (b"{\"kind\": \"ConfigMap\",", &["bad.yaml:"]),
        (b"kind: ConfigMap\nkind: Secret\n", &["bad.yaml:2", "kind"]),
        (b"<html>404</html>\n", &["object"]),
        (b"replicas: 2\n", &["apiVersion"]),
        (b"apiVersion: v1\nkind: ConfigMap\n", &["name"]),
        (b"kind: caf\xe9\n", &["UTF-8"]),
    ]);
}

#[test]
fn an_object_that_the_server_would_refuse() {
    let mut misspelt = deployment("web", 0, "");
    misspelt["spec"]["replcas"] = 1.into();
    let mut mistyped = deployment("web", 0, "");
    mistyped["spec"]["replicas"] = "two".into();
    let [kind, group, version, misspelt, mistyped, name] = [
        object("v1", "ConfigMapp", "a", json!({})),
        object("nothing.belay.test/v1", "Widget", "a", json!({})),
        object("apps/v1beta1", "Deployment", "a", json!({})),
        misspelt,
        mistyped,
        config_map("Not_A_Name", &[]),
    ]
    .map(|object| yaml(&[object]).into_bytes());
    are_refused(&[
        (&kind, &["ConfigMapp"]),
        (&group, &["Widget", "nothing.belay.test"]),
        (&version, &["apps/v1beta1"]),
        (&misspelt, &["web", "replcas"]),
        (&mistyped, &["web", "replicas"]),
        (&name, &["Not_A_Name"]),
    ]);
}

#[test]
fn one_object_given_twice_is_refused_only_if_the_copies_differ() {
    let test = deployed();
    let mut qualified = config_map("twice", &[("k", "2")]);
    qualified["metadata"]["namespace"] = test.namespace.as_str().into();
    test.write("a.yaml", yaml(&[config_map("twice", &[("k", "1")])]));
    for other in [config_map("twice", &[("k", "2")]), qualified] {
        test.write("b.yaml", yaml(&[other]));
        is_refused(&test, &["a.yaml", "b.yaml"], &["twice", "a.yaml", "b.yaml"]);
    }
    let same = [config_map("twice", &[]), config_map("twice", &[])];
    let run = test.deploy("shop", &same).run();
    run.succeeds().stdout_has("1 to create");
}

#[test]
fn input_without_objects_prunes_only_on_request() {
    let test = deployed();
    test.write("empty.yaml", "");
    test.write("comments.yaml", "# nothing\n---\n---\nnull\n");
    test.write("list.yaml", "{apiVersion: v1, kind: List, items: []}");
    test.write("folder/README.md", "No manifests here.");
    let flag = "--dangerous-allow-empty-list-of-resources";
    for file in ["empty.yaml", "comments.yaml", "list.yaml", "folder"] {
        is_refused(&test, &[file], &[file, flag]);
    }
    is_refused(&test, &["-"], &["stdin", flag]);
    test.deploy("shop", &[]).arg(flag).run().succeeds();
    assert!(!test.exists("configmap/precious"));
}

#[test]
fn a_source_that_cannot_be_read() {
    let test = deployed();
    test.write("good.yaml", yaml(&[config_map("good", &[])]));
    is_refused(
        &test,
        &["good.yaml", "typo.yaml"],
        &["typo.yaml", "No such file"],
    );
    let server = test.serve_files();
    let url = server.url("typo.yaml");
    is_refused(&test, &["good.yaml", &url], &[&url, "404"]);
    is_refused(&test, &["-", "-"], &["standard input"]);
}

#[test]
fn an_unreachable_cluster_is_named() {
    let test = Test::offline();
    // Holding the port keeps other tests' servers off it. Whoever connects is hung up on.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let config = json!({
        "current-context": "dead",
        "contexts": [{"name": "dead", "context": {"cluster": "dead", "user": "nobody"}}],
        "clusters": [{"name": "dead", "cluster": {"server": format!("http://{address}")}}],
        "users": [{"name": "nobody", "user": {}}],
    });
    let deploy = test.deploy("shop", &[config_map("new", &[])]);
    let run = deploy
        .env("KUBECONFIG", test.write("config", config.to_string()))
        .run();
    run.fails().stderr_has(&address).stderr_has("cannot reach");
}

#[test]
fn no_file_is_read_without_end() {
    let test = Test::offline();
    let user = "{current-context: x, contexts: [{name: x, context: {cluster: c, user: u}}],
        clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}],
        users: [{name: u, user: {tokenFile: /dev/zero}}]}";
    test.write("config.yaml", user);
    test.write(
        "flood.plan",
        format!("[{}1]", r#"{"a":1},"#.repeat(4 << 20)),
    );
    for words in [
        "deploy --plan /dev/zero",
        "deploy --plan flood.plan",
        "list --kubeconfig /dev/zero",
        "list --kubeconfig config.yaml",
        "operator install --print --image x --config /dev/zero",
        "render -f /dev/zero",
        "render -t subst -f config.yaml --values /dev/zero",
        "render -f config.yaml --secret-input /dev/zero",
    ] {
        let call = test.shell(&format!("ulimit -d 1500000 && belay {words}"));
        call.run().fails().stderr_has("limit");
    }
}

//! Previews that do without servers or keys, and what the apps of a stack share.

use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::recipes::sops::{encrypt, new_key};
use crate::support::Test;
use crate::support::process::{Call, search_path};

pub fn settings(name: &str, value: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{v: '{value}'}}}}"
    )
}

/// Its one object holds its version.
pub fn write_chart(test: &Test) {
    test.write(
        "db/Chart.yaml",
        "{apiVersion: v2, name: db, version: 0.0.0}",
    );
    test.write(
        "db/templates/c.yaml",
        settings("db", "{{ .Chart.Version }}"),
    );
}

pub fn render(test: &Test, args: &[&str]) -> Call {
    test.belay(&["stack", "render", "--json"]).args(args)
}

/// For each app, what its first object holds, or else what it lacks.
pub fn values(call: Call) -> Value {
    let entry = |it: &Value| {
        let value = it
            .pointer("/objects/0/data/v")
            .unwrap_or(&it["incomplete"][0]);
        (it["app"].as_str().unwrap().to_owned(), value.clone())
    };
    call.run()
        .succeeds()
        .json_lines()
        .iter()
        .map(entry)
        .collect()
}

#[test]
fn apps_share_each_request_and_offline_makes_none() {
    let test = Test::offline();
    write_chart(&test);
    test.publish("db", "1.0.0");
    for name in ["a", "b", "c"] {
        test.write(&format!("remote/{name}/c.yaml"), settings(name, name));
    }
    test.write("remote/c/kustomization.yaml", "resources: [c.yaml]");
    let commit = test.commit("remote");
    let (charts, server) = (test.chart_repository(None), test.git_server(Some("me:pw")));
    let (repo, git) = (charts.url(""), server.url("remote/.git"));
    let ran = test.path("ran");
    let helper = format!(
        "#!/bin/sh\ntouch {}\necho username=me; echo password=pw",
        ran.display()
    );
    let helper = test.write("bin/git-credential-test", helper);
    std::fs::set_permissions(helper, PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::write(
        test.home().join(".gitconfig"),
        "[credential]\nhelper = test",
    )
    .unwrap();
    let path = format!("{}:{}", test.path("bin").display(), search_path().display());

    test.write(
        "overlay/kustomization.yaml",
        format!("resources: ['{git}//c?ref=main']"),
    );
    let needs = json!([{"name": "db", "version": "^1", "repository": repo}]);
    let parent =
        json!({"apiVersion": "v2", "name": "p", "version": "1.0.0", "dependencies": needs});
    test.write("parent/Chart.yaml", parent.to_string());
    test.write("local.yaml", settings("local", "local"));
    let chart = |version| json!({"chart": "db", "repo": repo, "version": version});
    let from =
        |at: &str, path| json!({"sources": [{"git": {"url": git, "ref": at, "subPath": path}}]});
    let apps = json!({
        "range": chart("^1"), "same": chart("^1"), "exact": chart("1.0.0"), "parent": {"from": "parent"},
        "a": from("main", "a"), "b": from("main", "b"), "commit": from(&commit, "b"),
        "overlay": {"from": "overlay"}, "local": {"from": "local.yaml"},
    });
    test.write("stack.yaml", json!({"apps": apps}).to_string());
    let values = |args| values(render(&test, args).env("PATH", &path));
    let whole_apps = |found: &Value| {
        let apps = found.as_object().unwrap().iter();
        let mut names = Vec::from_iter(
            apps.filter(|it| !it.1.to_string().contains("--offline"))
                .map(|it| it.0.clone()),
        );
        names.sort();
        names
    };

    let cold = values(&["--offline"]);
    assert_eq!(whole_apps(&cold), ["local"]);
    for (app, source) in [
        ("range", &repo),
        ("parent", &repo),
        ("a", &git),
        ("overlay", &git),
    ] {
        assert!(cold[app].to_string().contains(source), "{cold}");
    }
    assert!(charts.take_requests().is_empty() && server.take_requests().is_empty());
    assert!(!ran.exists());

    let online = values(&[]);
    let want = json!({
        "range": "1.0.0", "same": "1.0.0", "exact": "1.0.0", "parent": "1.0.0",
        "a": "a", "b": "b", "commit": "b", "overlay": "c", "local": "local",
    });
    assert_eq!(online, want);
    assert_eq!(charts.take_requests(), ["/index.yaml", "/db-1.0.0.tgz"]);
    let requests = server.take_requests();
    let posts = requests.iter().filter(|it| it.contains("/git-upload-pack"));
    // To list the refs and to fetch, the server is greeted without the login and then with it.
    assert_eq!((posts.count(), requests.len()), (1, 5), "{requests:?}");

    std::fs::remove_file(&ran).unwrap();
    assert_eq!(
        whole_apps(&values(&["--offline"])),
        ["commit", "exact", "local"]
    );
    assert!(charts.take_requests().is_empty() && server.take_requests().is_empty());
    assert!(!ran.exists());
}

#[test]
fn a_missing_key_leaves_placeholders_that_follow_the_ciphertext() {
    let test = Test::offline();
    let recipient = new_key(&test, "key.txt");
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata:\n  # sesame\n  k: c2VzYW1l\n";
    let seal = || encrypt(&test, &recipient, secret, "--encrypted-regex ^data$ ");
    test.write("plain/s.yaml", seal());
    test.write("step/s.sops.yaml", seal());
    for (file, format) in [("overlay/a.env", "dotenv"), ("overlay/a.bin", "binary")] {
        let flags = format!("--input-type {format} --output-type {format} ");
        test.write(file, encrypt(&test, &recipient, "A=sesame\n", &flags));
    }
    test.write(
        "overlay/kustomization.yaml",
        "secretGenerator: [{name: g, envs: [a.env], files: [a.bin]}]",
    );
    write_chart(&test);
    test.write(
        "db/templates/c.yaml",
        "{apiVersion: a/v1, kind: A, metadata: {name: a}, spec: {{ toJson .Values }} }",
    );
    let typed = "{text: sesame, whole: 7, part: 1.5, flag: true}";
    test.write("values.yaml", encrypt(&test, &recipient, typed, ""));
    let stack = "apps:\n  plain: {from: plain}\n  step: {from: step, steps: [sops]}\n  \
                 overlay: {from: overlay}\n  chart: {from: db, values: [values.yaml]}";
    test.write("stack.yaml", stack);

    let run = render(&test, &[])
        .run()
        .succeeds()
        .stderr_has("plain is incomplete: the key for `plain/s.yaml`");
    let lines = run.never_says("ENC[").never_says("sesame").json_lines();
    let lacks = lines
        .iter()
        .map(|it| it["incomplete"].as_array().map(Vec::len));
    assert_eq!(Vec::from_iter(lacks), [Some(1), Some(1), Some(2), Some(1)]);
    let objects = Vec::from_iter(lines.iter().map(|it| &it["objects"][0]));
    for (app, key) in [(0, "k"), (1, "k"), (2, "A"), (2, "a.bin")] {
        let value = BASE64_STANDARD.decode(objects[app]["data"][key].as_str().unwrap());
        assert!(value.unwrap().starts_with(b"encrypted") && objects[app]["sops"].is_null());
    }
    let spec = &objects[3]["spec"];
    assert!(
        spec["text"].is_string() && spec["whole"].is_u64() && spec["part"].is_f64(),
        "{spec}"
    );
    assert!(
        spec["flag"].is_boolean() && spec["sops"].is_null(),
        "{spec}"
    );

    let plain = |args| render(&test, args).arg("-l=plain").run().succeeds().json();
    assert_eq!(plain(&[]), lines[0]);
    test.write("plain/s.yaml", seal());
    assert_ne!(plain(&[])["objects"], lines[0]["objects"]);
    let opened = plain(&["--secret-input=key.txt"]);
    assert!(opened["objects"][0]["data"]["k"] == "c2VzYW1l" && opened["incomplete"].is_null());
    test.belay(&["render", "-f=plain"]).run().fails();

    // Only a failure that a placeholder has caused is excused.
    test.write("db/templates/c.yaml", "{{ fail .Values.text }}");
    render(&test, &["-l=chart"])
        .run()
        .succeeds()
        .stdout_has("a placeholder will not do");
    test.write("db/templates/c.yaml", "{{ fail \"broken\" }}");
    render(&test, &["-l=chart"])
        .run()
        .fails()
        .stdout_has("the key for")
        .stderr_has("broken");
}

#[test]
fn offline_asks_no_key_service_and_runs_no_program_for_a_key() {
    let test = Test::offline();
    let (recipient, vault) = (new_key(&test, "key.txt"), test.chart_repository(None));
    let sealed = encrypt(
        &test,
        &recipient,
        &settings("c", "v"),
        "--encrypted-regex ^data$ ",
    );
    let key = json!([{"vault_address": vault.url(""), "engine_path": "t", "key_name": "k", "enc": "vault:v1:a"}]);
    test.write(
        "c.yaml",
        sealed.replace("\nsops:\n", &format!("\nsops:\n    hc_vault: {key}\n")),
    );
    test.write("stack.yaml", "apps: {a: {from: c.yaml}}");
    let call = render(&test, &["--offline"]).env("SOPS_AGE_KEY_CMD", "cat key.txt");
    let run = call
        .env("VAULT_ADDR", vault.url(""))
        .env("VAULT_TOKEN", "t")
        .run()
        .succeeds();
    run.stdout_has("forbids asking its server")
        .stdout_has("forbids running its program");
    assert!(vault.take_requests().is_empty());
}

#[test]
fn offline_fetches_nothing_for_a_partial_clone() {
    let test = Test::offline();
    test.write("remote/stack.yaml", "apps: {a: {from: c.yaml}}");
    for value in ["old", "new"] {
        test.write("remote/c.yaml", settings("c", value));
        test.commit("remote");
    }
    for name in ["uploadpack.allowFilter", "uploadpack.allowAnySHA1InWant"] {
        test.git("remote", &["config", name, "true"])
            .run()
            .succeeds();
    }
    let server = test.git_server(None);
    let clone = [
        "clone",
        "--filter=blob:none",
        &server.url("remote/.git"),
        "clone",
    ];
    test.git(".", &clone).run().succeeds();
    server.take_requests();
    let list = |args: &[&str]| {
        test.belay(&["stack", "list", "-f=clone", "--base=HEAD^"])
            .args(args)
            .run()
    };
    list(&["--offline"]);
    assert_eq!(server.take_requests(), [""; 0]);
    list(&[]).succeeds();
    assert!(!server.take_requests().is_empty());
}

#[test]
fn what_is_incomplete_is_compared_but_never_deployed_or_saved() {
    let test = Test::new();
    let recipient = new_key(&test, "key.txt");
    test.write(
        "c.yaml",
        encrypt(
            &test,
            &recipient,
            &settings("c", "v"),
            "--encrypted-regex ^data$ ",
        ),
    );
    let charts = test.chart_repository(None);
    let apps =
        json!({"sealed": {"from": "c.yaml"}, "far": {"chart": "db", "repo": charts.url("")}});
    test.write("stack.yaml", json!({"apps": apps}).to_string());
    let stack = |args: &[&str]| test.belay(&["stack"]).args(args).arg("--offline").run();
    let diff = stack(&["diff"]).to_string();
    assert!(
        diff.contains("the key for `c.yaml`") && diff.contains("--offline forbids"),
        "{diff}"
    );
    assert!(!diff.contains("exit status: 1"), "{diff}");
    for app in ["-l=sealed", "-l=far"] {
        stack(&["diff", app, "--out=plan"]).fails();
        stack(&["deploy", app, "-y"]).fails();
    }
    assert!(!test.path("plan").exists() && charts.take_requests().is_empty());
    test.call("kubectl")
        .args(["get", "configmap/c"])
        .run()
        .fails()
        .stderr_has("NotFound");
}

//! Finding the cluster and the credentials as kubectl does.

use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::Test;
use crate::support::manifests::{config_map, yaml};
use crate::support::process::Call;
use crate::support::user::rule;

fn diff(test: &Test) -> Call {
    let call = test.belay(&["diff", "-a", "shop", "-f", "-"]);
    call.stdin(yaml(&[config_map("a", &[])]))
}

/// The plan's first line must name this context and namespace, and the test's server.
#[track_caller]
fn targets(test: &Test, call: Call, context: &str, namespace: &str) {
    let run = call.run().succeeds();
    let server = &test.admin().config["clusters"][0]["cluster"]["server"];
    let line = run.stdout.lines().next().unwrap_or_default();
    let named = line.contains(&format!("context {context} ")) && line.ends_with(namespace);
    assert!(
        named && line.contains(server.as_str().expect("a URL")),
        "{run}"
    );
}

fn context(test: &Test, name: &str, namespace: &str) -> Value {
    let context = json!({"cluster": "local", "user": test.admin().name, "namespace": namespace});
    json!({"name": name, "context": context})
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_home_directory() {
    let test = Test::new();
    let named = |name: &str| {
        let mut config = test.admin().config.clone();
        config["contexts"][0]["name"] = name.into();
        config["current-context"] = name.into();
        config.to_string()
    };
    test.write(
        test.home().join(".kube/config").to_str().unwrap(),
        named("home"),
    );
    test.write("flag", named("flag"));
    let namespace = &test.namespace;
    targets(
        &test,
        diff(&test).env_remove("KUBECONFIG"),
        "home",
        namespace,
    );
    targets(&test, diff(&test).env("KUBECONFIG", ""), "home", namespace);
    targets(&test, diff(&test), "local", namespace);
    targets(
        &test,
        diff(&test).arg("--kubeconfig=flag"),
        "flag",
        namespace,
    );
    let missing = diff(&test).arg("--kubeconfig=typo").run();
    missing.fails().stderr_has("typo");
}

#[test]
fn files_are_merged_the_first_winning_and_a_missing_one_is_skipped() {
    let test = Test::new();
    let other = test.another_namespace("other");
    let first = json!({"current-context": "other", "contexts": [context(&test, "other", &other)]});
    test.write("first", first.to_string());
    let mut second = test.admin().config.clone();
    let local = second["contexts"][0].take();
    second["contexts"] = json!([local, context(&test, "other", "shadowed")]);
    test.write("second", second.to_string());

    let merged = || diff(&test).env("KUBECONFIG", "missing:first::second");
    targets(&test, merged(), "other", &other);
    targets(
        &test,
        merged().arg("--context=local"),
        "local",
        &test.namespace,
    );
    targets(
        &test,
        merged().args(["-n", &test.namespace]),
        "other",
        &test.namespace,
    );
    let unknown = merged().arg("--context=typo").run();
    assert!(unknown.fails().stderr_has("typo").requests().is_empty());
}

#[test]
fn what_is_not_used_may_be_untidy() {
    let test = Test::new();
    let mut config = test.admin().config.clone();
    let mut add = |list: &str, entry| config[list].as_array_mut().unwrap().push(entry);
    add(
        "contexts",
        json!({"name": "no-user", "context": {"cluster": "gone"}}),
    );
    add(
        "contexts",
        json!({"name": "no-cluster", "context": {"user": "gone"}}),
    );
    add("contexts", json!({"name": "nothing", "context": null}));
    add("clusters", json!({"name": "no-server", "cluster": {}}));
    add(
        "users",
        json!({"name": "cloud", "user": {"exec": {"command": "gone", "args": null, "env": null}}}),
    );
    config["preferences"] = json!({});
    test.write("untidy", config.to_string());
    test.write("empty", "");
    test.write(
        "cleared",
        "apiVersion: v1\nclusters: null\ncontexts: null\ncurrent-context: \"\"\nkind: Config\nusers: null\n",
    );
    let call = diff(&test).env("KUBECONFIG", "empty:cleared:untidy");
    targets(&test, call, "local", &test.namespace);
}

#[test]
fn certificate_paths_are_relative_to_the_kubeconfig() {
    let test = Test::new();
    let mut config = test.admin().config.clone();
    for (place, key) in [
        ("/clusters/0/cluster", "certificate-authority"),
        ("/users/0/user", "client-certificate"),
        ("/users/0/user", "client-key"),
    ] {
        let fields = config.pointer_mut(place).unwrap().as_object_mut().unwrap();
        let data = fields.remove(&format!("{key}-data")).unwrap();
        let pem = BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap();
        test.write(&format!("kube/{key}.pem"), pem);
        fields.insert(key.into(), format!("{key}.pem").into());
    }
    test.write("kube/config", config.to_string());
    let call = diff(&test).arg("--kubeconfig=kube/config");
    targets(&test, call, "local", &test.namespace);
}

#[test]
fn an_exec_plugin_is_asked_once_and_its_failure_is_shown() {
    let test = Test::new();
    let user = test.user("robot", &[rule("", "configmaps secrets", "*")]);
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({
        "apiVersion": version,
        "kind": "ExecCredential",
        "status": user.config["users"][0]["user"],
    });
    let mut config = user.config.clone();
    config["users"][0]["user"] = json!({"exec": {
        "apiVersion": version,
        "command": "./login",
        "args": ["robot"],
        "env": [{"name": "CREDENTIAL", "value": credential.to_string()}],
        "interactiveMode": "Never",
    }});
    test.write("kube/config", config.to_string());
    let deploy = |script: &str| {
        let login = test.write("kube/login", format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(login, PermissionsExt::from_mode(0o755)).unwrap();
        let call = test.deploy("shop", &[config_map("a", &[])]).user(&user);
        call.arg("--kubeconfig=kube/config").run()
    };

    let run = deploy(r#"echo "$1" >>calls; echo "$CREDENTIAL""#).succeeds();
    assert_eq!(run.object_writes(), ["patch configmaps/a"]);
    assert_eq!(
        std::fs::read_to_string(test.path("calls")).unwrap(),
        "robot\n"
    );
    let failed = deploy("echo please log in again >&2; exit 1").fails();
    let token = credential["status"]["token"].as_str().unwrap();
    failed.stderr_has("please log in again").never_says(token);
    for (script, want) in [
        (r#"echo "$CREDENTIAL"; exit 3"#, "exit status: 3"),
        (
            r#"echo "$CREDENTIAL" | tee /dev/stderr; exit 3"#,
            "(secret)",
        ),
        (r#"echo "${CREDENTIAL%?}""#, "not an ExecCredential"),
    ] {
        let failed = deploy(script).fails().stderr_has(want);
        failed
            .never_says(&token[token.len() - 20..])
            .never_says(&token[..20]);
    }
}

#[test]
fn a_missing_or_broken_kubeconfig_is_explained_without_quoting_it() {
    let test = Test::offline();
    diff(&test).run().fails().stderr_has("kubeconfig");
    test.write("broken", "users:\n- user:\n    token: correct-horse: [\n");
    let run = diff(&test).arg("--kubeconfig=broken").run().fails();
    run.stderr_has("broken:3").never_says("correct-horse");
}

#[test]
fn no_variable_beats_a_flag() {
    let test = Test::new();
    let mut config = test.admin().config.clone();
    config["contexts"][0]["name"] = "variable".into();
    config["current-context"] = "variable".into();
    let file = test.write("variable", config.to_string());
    let own = &test.admin().kubeconfig;
    for prefix in ["KAPP", "BELAY"] {
        let call = || {
            diff(&test)
                .env(&format!("{prefix}_KUBECONFIG"), &file)
                .env(&format!("{prefix}_KUBECONFIG_YAML"), config.to_string())
        };
        targets(&test, call(), "variable", &test.namespace);
        let by_file = call().arg("--kubeconfig").arg(own);
        targets(&test, by_file, "local", &test.namespace);
        let by_text = call().arg(format!("--kubeconfig-yaml={}", test.admin().config));
        targets(&test, by_text, "local", &test.namespace);
    }
    test.write("empty", "");
    let empty = diff(&test).arg("--kubeconfig=empty").run();
    empty.fails().stderr_has("it has no current context");
}

#[test]
fn a_malformed_proxy_is_named_without_its_password() {
    let test = Test::offline();
    let config = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": "https://0.0.0.0:1"}}],
    });
    test.write("config", config.to_string());
    for proxy in [
        "htp://me:hunter2@127.0.0.1:1",
        "me:hunter2@127.0.0.1:1",
        "http://me:hunter2 @127.0.0.1:1",
    ] {
        let cluster = diff(&test).arg("--kubeconfig=config");
        let run = cluster.env("HTTPS_PROXY", proxy).run().fails();
        run.stderr_has("proxy").never_says("hunter2");
        let source = test.belay(&["render", "-f", "https://0.0.0.0:1/a.yaml"]);
        let run = source.env("HTTPS_PROXY", proxy).run();
        run.fails().never_says("hunter2");
    }
}

#[test]
fn an_empty_variable_of_belays_chooses_no_other_cluster() {
    let test = Test::new();
    for name in ["KUBECONFIG_YAML", "KUBECONFIG", "KUBECONFIG_CONTEXT"] {
        let own = format!("BELAY_{name}");
        let run = diff(&test).env(&own, "").run().fails();
        let run = run.stderr_has(&format!("${own} is set, but empty"));
        assert!(run.requests().is_empty());
        let kapps = diff(&test).env(&format!("KAPP_{name}"), "");
        targets(&test, kapps, "local", &test.namespace);
        let flags = diff(&test).env(&own, "").arg("--context=local");
        let flags = flags.arg("--kubeconfig").arg(&test.admin().kubeconfig);
        targets(&test, flags, "local", &test.namespace);
    }
}

#[test]
fn content_in_place_of_a_path_is_not_quoted() {
    let test = Test::offline();
    test.write("a.yaml", yaml(&[config_map("a", &[])]));
    for content in ["AGE-SECRET-KEY-1HUNTER2", "-----BEGIN KEY-----\nHUNTER2"] {
        for call in [
            test.belay(&["list", "--kubeconfig", content]),
            test.belay(&["list"]).env("KUBECONFIG", content),
            test.belay(&["render", "-f", "a.yaml", "--secret-input", content]),
        ] {
            let run = call.run().fails().stderr_has("a file's content");
            run.never_says("HUNTER2");
        }
    }
}

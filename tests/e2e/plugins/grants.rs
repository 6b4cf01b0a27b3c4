//! What a templater may do by grant: look up, fetch, and read above its inputs.

use serde_json::Value;

use super::{INSTALLED, install, seen_as};
use crate::support::Test;
use crate::support::manifests::{config_map, secret, yaml};
use crate::support::process::Call;
use crate::support::user::rule;

fn prepared(test: Test) -> Test {
    install(&test);
    test.write("app/settings.yaml", yaml(&[config_map("settings", &[])]));
    test
}

fn grant(test: &Test, rights: &str) -> String {
    let inspect = test.belay(&["plugin", "inspect", "templater", "--json", INSTALLED]);
    let digest = inspect.run().succeeds().json()["digest"].take();
    format!("--grant=templater@{}={rights}", digest.as_str().unwrap())
}

/// `options` are the test templater's, as `KEY=VALUE`.
fn templated(test: &Test, command: &str, options: &[&str]) -> Call {
    let call = test.belay(&[
        command,
        "-a",
        "shop",
        "-f",
        "app",
        "-t",
        "templater",
        "-y",
        INSTALLED,
    ]);
    call.args(options.iter().map(|it| format!("--option=templater.{it}")))
}

fn fetch(test: &Test, kind: &str, url: &str, options: &[&str]) -> Call {
    let [kind, url] = [format!("kind={kind}"), format!("url={url}")];
    let options = [&["mode=fetch", &kind, &url], options].concat();
    templated(test, "render", &options).args([&grant(test, "fetch"), "--json"])
}

#[track_caller]
fn found(call: Call) -> Value {
    let mut documents = call.run().succeeds().json_lines();
    documents.pop().unwrap()["data"]["content"].take()
}

#[test]
fn a_grant_is_for_one_digest_and_a_refusal_says_how_to_give_it() {
    let test = prepared(Test::offline());
    let lookup = || templated(&test, "render", &["mode=lookup"]);
    let flag = grant(&test, "lookup");
    lookup()
        .run()
        .fails()
        .stderr_has(&flag.replacen('=', " ", 1));
    lookup().arg(&flag).run().succeeds();
    let other = grant(&test, "fetch,read-above");
    lookup().arg(other).run().fails().stderr_has("not granted");
    for (flag, want) in [
        ("--grant=templater=lookup", "must name its digest"),
        ("--grant=templater@sha256:0=lookup", "the one found has"),
        ("--grant=helm=lookup", "not a templater in use"),
        (
            "--grant=templater=everything",
            "`everything` is not a permission",
        ),
    ] {
        lookup().arg(flag).run().fails().stderr_has(want);
    }
}

#[test]
fn a_plugin_in_a_bundled_ones_name_gets_none_of_its_rights() {
    let test = prepared(Test::offline());
    test.write("plugins/helm.wasm", belay_test_plugins::templater());
    let render = test.belay(&["render", "-f", "app", "-t", "helm", INSTALLED]);
    let run = render.arg("--option=helm.mode=lookup").run();
    run.fails().stderr_has("not granted");
}

#[test]
fn a_lookup_has_the_deployers_rights_and_what_it_finds_stays_hidden() {
    let test = prepared(Test::new());
    let run = |command| {
        let call = templated(&test, command, &["mode=lookup", "notes=first-password"]);
        call.args([&grant(&test, "lookup"), "-c"])
    };
    test.apply(&[secret("theirs", &[("password", "first-password")])]);
    let encoded = test.get("secret/theirs")["data"]["password"].take();
    let first = run("deploy").run().succeeds().never_says("first-password");
    let first = first.never_says(encoded.as_str().unwrap());
    let lookups = first
        .requests()
        .into_iter()
        .filter(|it| it.name == "theirs");
    assert_eq!(lookups.count(), 1);
    assert_eq!(test.get("configmap/found")["data"]["content"], encoded);
    run("deploy").run().succeeds().leaves_no_trace();

    test.apply(&[secret("theirs", &[("password", "second-password")])]);
    let second = run("deploy").run().succeeds().stdout_has("update");
    second.never_says(encoded.as_str().unwrap());
    let history = test.belay(&["history", "-a", "shop", "--diff", "1", "2"]);
    history
        .run()
        .succeeds()
        .never_says(encoded.as_str().unwrap());

    let viewer = test.user("viewer", &[rule("", "configmaps", "get list")]);
    let diff = run("diff").user(&viewer).run().succeeds();
    diff.stdout_has("you may not read what lookups would find of Secret theirs");
    let deploy = run("deploy").user(&viewer).run().fails();
    deploy.stderr_has("forbidden");
}

#[test]
fn reading_above_the_inputs_ends_at_the_repository_or_the_working_directory() {
    let test = prepared(Test::offline());
    for file in [
        "base.txt",
        "team/base.txt",
        "team/.git/config",
        "team/app/x",
    ] {
        test.write(file, file);
    }
    let flag = grant(&test, "read-above");
    let read = |input: &str, file: &str| {
        let path = format!("--option=templater.path={}", seen_as(&test, file));
        let call = test.belay(&[
            "render",
            "--json",
            "-f",
            input,
            "-t",
            "templater",
            INSTALLED,
        ]);
        call.args(["--option=templater.mode=read", &path])
    };
    read("app", "base.txt").run().fails().stderr_has("outside");
    assert_eq!(found(read("app", "base.txt").arg(&flag)), "base.txt");
    assert_eq!(
        found(read("team/app", "team/base.txt").arg(&flag)),
        "team/base.txt"
    );
    for (input, file) in [
        ("app", "../home"),
        ("team/app", "base.txt"),
        ("team/app", "team/.git/config"),
    ] {
        let run = read(input, file).arg(&flag).run();
        run.fails().stderr_has("enclosing repository");
    }
}

#[test]
fn git_is_fetched_by_branch_tag_or_commit() {
    let test = prepared(Test::offline());
    let commit = |text: &str| {
        test.write("repo/base/version", text);
        test.commit("repo")
    };
    let first = commit("first");
    commit("tagged");
    test.git("repo", &["tag", "-a", "v1", "-m", "v1"])
        .run()
        .succeeds();
    std::os::unix::fs::symlink("base/version", test.path("repo/inner")).unwrap();
    std::os::unix::fs::symlink(test.path("app/settings.yaml"), test.path("repo/outer")).unwrap();
    commit("newest");
    let server = test.git_server(None);
    let read = |version: &str, path: &str| {
        let options = [&*format!("version={version}"), &format!("path=/{path}")];
        fetch(&test, "git", &server.url("repo"), &options)
    };

    for (version, want) in [
        ("", "newest"),
        ("main", "newest"),
        ("v1", "tagged"),
        (&first, "first"),
        (&first[..8], "first"),
    ] {
        assert_eq!(found(read(version, "base/version")), want, "{version}");
        let requests = server.take_requests();
        assert!(requests.len() <= 3, "{version}: {requests:?}");
    }
    let allow = test.git("repo", &["config", "uploadpack.allowAnySHA1InWant", "true"]);
    allow.run().succeeds();
    assert_eq!(found(read(&first, "base/version")), "first");
    assert_eq!(found(read("main", "inner")), "newest");
    read("main", "outer").run().fails().stderr_has("outside");
    read("v2", "")
        .run()
        .fails()
        .stderr_has("no branch or tag `v2`");
    read("abcdef12", "")
        .run()
        .fails()
        .stderr_has("commit `abcdef12`");
    let absent = fetch(&test, "git", &server.url("absent"), &[]).run();
    absent.fails().stderr_has("404");
}

#[test]
fn git_takes_a_login_from_the_credential_store_and_never_shows_it() {
    let test = prepared(Test::offline());
    test.write("repo/file", "private");
    test.commit("repo");
    let server = test.git_server(Some("me:hunter2"));
    let with_login = |login: &str| server.url("").replace("//", &format!("//{login}@"));
    let read = |url: &str| fetch(&test, "git", &format!("{url}repo"), &["path=/file"]);

    read(&server.url(""))
        .run()
        .fails()
        .stderr_has("no credentials");
    let wrong = read(&with_login("me:wrong-one")).run().fails();
    wrong.stderr_has("did not accept").never_says("wrong-one");
    std::fs::write(
        test.home().join(".git-credentials"),
        with_login("me:hunter2"),
    )
    .unwrap();
    assert_eq!(found(read(&server.url(""))), "private");
}

#[test]
fn a_file_must_match_the_digest_that_was_asked_for() {
    let test = prepared(Test::offline());
    test.write("empty", "");
    test.write("other", "text");
    let server = test.serve_files();
    let digest = "digest=sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    assert_eq!(
        found(fetch(&test, "http", &server.url("empty"), &[digest])),
        ""
    );
    let run = fetch(&test, "http", &server.url("other"), &[digest]).run();
    run.fails().stderr_has("has the digest");
    let run = fetch(&test, "svn", &server.url("other"), &[]).run();
    run.fails().stderr_has("the kind `svn`");
}

#[test]
fn the_same_input_is_rendered_for_the_same_moment() {
    let test = prepared(Test::new());
    let run = |command| templated(&test, command, &["mode=moment"]);
    let moment = || test.get("configmap/moment")["data"].take();
    run("render")
        .run()
        .succeeds()
        .stdout_has(r#""deploying":"false""#);

    run("deploy").run().succeeds();
    let first = moment();
    let [action, revision, deploying] = ["action", "revision", "deploying"].map(|key| &first[key]);
    assert_eq!([action, revision, deploying], ["install", "1", "true"]);
    run("deploy").run().succeeds();
    let first = moment();
    assert_eq!([&first["action"], &first["revision"]], ["upgrade", "2"]);
    run("diff").arg("--diff-exit-status").run().exits(2);
    run("deploy").run().succeeds().leaves_no_trace();

    test.write("app/more.yaml", yaml(&[config_map("more", &[])]));
    run("diff").args(["--out", "plan"]).run().succeeds();
    test.belay(&["deploy", "--plan", "plan"]).run().succeeds();
    let second = moment();
    assert_eq!([&second["action"], &second["revision"]], ["upgrade", "3"]);
    assert_ne!(second["now"], first["now"]);
    run("deploy").run().succeeds().leaves_no_trace();
}

#[test]
fn a_generated_value_is_rotated_only_on_purpose() {
    let test = prepared(Test::new());
    let deploy = || templated(&test, "deploy", &["mode=secret"]);
    let password = || test.get("secret/generated")["data"]["password"].take();
    test.apply(&[secret("generated", &[("password", "from-before-belay")])]);
    let first = password();
    deploy().run().succeeds();
    assert_eq!(password(), first);

    let keys = test.belay(&["remembered", "-a", "shop"]).run().succeeds();
    keys.stdout_has("password").never_says("from-before-belay");
    let misspelt = deploy().arg("--rotate=passwrod").run().fails();
    misspelt.stderr_has("no remembered key").leaves_no_trace();
    let rotated = deploy().args(["--rotate=pass*d", "-c"]).run().succeeds();
    assert_eq!(rotated.object_writes(), ["patch secrets/generated"]);
    assert_ne!(password(), first);
    deploy().run().succeeds().leaves_no_trace();
}

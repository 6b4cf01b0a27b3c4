//! `--base`: what a branch changes, with no cluster and nothing private.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use super::offline::{settings, write_chart};
use crate::recipes::sops::{encrypt, new_key};
use crate::support::Test;
use crate::support::process::Call;

const GENERATED: &str = "apiVersion: v1
kind: Secret
metadata: {name: keys, annotations: {id: '{{ uuidv4 }}', at: '{{ now }}'}}
stringData:
  given: '{{ .Values.password }}'
  made: '{{ randAlphaNum 20 }}'
  cert: {{ (genPrivateKey \"ed25519\") | quote }}
";

fn belay(test: &Test, command: &str) -> Call {
    test.belay(&["stack", command, "--base=main"])
}

fn diff(test: &Test) -> Value {
    belay(test, "diff").arg("--json").run().succeeds().json()
}

/// Each app that differs, with its change and the `op` of each of its objects.
fn summary(diff: &Value) -> Vec<String> {
    let line = |app: &Value| {
        let ops = app["changes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["op"]);
        let words = [&app["app"], &app["change"]].into_iter().chain(ops);
        Vec::from_iter(words.map(|it| it.as_str().unwrap())).join(" ")
    };
    diff["apps"].as_array().unwrap().iter().map(line).collect()
}

fn git(test: &Test, command: &str) {
    let words = Vec::from_iter(command.split(' '));
    test.git(".", &words).run().succeeds();
}

fn write_stack(test: &Test, apps: Value) {
    test.write("stack.yaml", json!({"apps": apps}).to_string());
}

/// The cache is shared with other tests and runs, and has nothing for this one.
fn unseen_namespace() -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap();
    format!("n{}", now.as_nanos())
}

/// Commits to `main`, and leaves that.
fn branch(test: &Test) {
    test.commit(".");
    git(test, "checkout -q -b change");
}

#[test]
fn a_diff_shows_what_the_branch_has_changed_and_no_noise() {
    let test = Test::offline();
    write_chart(&test);
    test.write("db/templates/keys.yaml", GENERATED);
    test.write("db.yaml", "password: first-password");
    for name in ["web", "old", "same", "moved"] {
        test.write(&format!("{name}/c.yaml"), settings(name, "1"));
    }
    let mut apps = json!({
        "db": {"from": "db", "values": ["db.yaml"]}, "web": {"from": "web"}, "old": {"from": "old"},
        "same": {"from": "same"}, "moved": {"from": "moved", "context": "east"},
    });
    write_stack(&test, apps.clone());
    test.commit(".");
    git(&test, "branch change");
    test.write("same/c.yaml", settings("same", "merged since"));
    test.commit(".");
    git(&test, "checkout -q change");
    let unchanged = belay(&test, "diff").arg("--diff-exit-status").run();
    (unchanged
        .exits(2)
        .stdout_has("No changes: 5 apps unchanged"))
    .stdout_has("the merge base");

    test.write("db.yaml", "password: second-password");
    test.write("web/c.yaml", settings("web", "2"));
    test.write("same/c.yaml", settings("same", "1") + " # A comment.");
    test.write("new/c.yaml", settings("new", "`@all`"));
    apps.as_object_mut().unwrap().remove("old");
    apps["new"] = json!({"from": "new"});
    apps["moved"] = json!({"from": "moved", "context": "west", "dependsOn": ["db"]});
    write_stack(&test, apps);
    let found = diff(&test);
    let want = [
        "db changed update",
        "moved changed",
        "new added create",
        "web changed update",
        "old removed delete",
    ];
    assert_eq!(summary(&found), want);
    let lines = found["apps"][0]["changes"][0]["diff"].as_str().unwrap();
    let changed = Vec::from_iter(lines.lines().filter(|it| it.starts_with(['+', '-'])));
    assert_eq!(
        changed,
        ["-   given: (secret)", "+   given: (secret, changed)"]
    );
    (belay(&test, "diff")
        .arg("--diff-exit-status")
        .run()
        .exits(3))
    .stdout_has("+   context: west")
    .stdout_has("+ - db")
    .stdout_has("Apps: 1 added, 3 changed, 1 removed, 1 unchanged")
    .never_says("-password");
    (belay(&test, "diff")
        .arg("--format=markdown")
        .run()
        .succeeds())
    .stdout_has("- **removed** `old`: 1 to delete")
    .stdout_has("```diff");

    let listed = belay(&test, "list")
        .args(["--json", "-l=old", "-l=same"])
        .run();
    assert_eq!(
        Vec::from_iter(
            listed
                .succeeds()
                .json_lines()
                .iter()
                .map(|it| it["change"].clone())
        ),
        ["removed"]
    );
    (belay(&test, "render").run().succeeds())
        .stdout_has("# Source: web/c.yaml")
        .stdout_has("# Removed: old")
        .never_says("name: same");
}

#[test]
fn a_warm_cache_leaves_only_the_apps_that_have_read_what_changed() {
    let test = Test::offline();
    write_chart(&test);
    test.write("shared/c.yaml", settings("shared", "1"));
    test.write("shared/kustomization.yaml", "resources: [c.yaml]");
    let mut apps = json!({"db": {"from": "db"}});
    for (name, more) in [("a", ", ../shared"), ("b", ", ../shared"), ("c", "")] {
        test.write(&format!("{name}/c.yaml"), settings(name, "1"));
        test.write(
            &format!("{name}/kustomization.yaml"),
            format!("namePrefix: {name}-\nresources: [c.yaml{more}]"),
        );
        let own = json!({"git": {"url": "http://127.0.0.1:1/own.git"}, "path": ""});
        apps[name] = json!({"sources": [own], "steps": [{"name": "kustomize", "paths": [name]}]});
    }
    write_stack(&test, apps);
    branch(&test);
    git(&test, "remote add origin http://127.0.0.1:1/own.git");
    let namespace = format!("-n={}", unseen_namespace());
    let run = || {
        let found = belay(&test, "diff")
            .args(["--json", &namespace])
            .run()
            .succeeds()
            .json();
        (
            summary(&found).join(", "),
            found["rendered"].as_u64().unwrap(),
        )
    };
    assert_eq!(run(), (String::new(), 4));
    assert_eq!(run(), (String::new(), 0));
    test.write("c/c.yaml", settings("c", "2"));
    assert_eq!(run(), ("c changed update".into(), 1));
    test.write("shared/c.yaml", settings("shared", "2"));
    assert_eq!(run().1, 2);
    test.write("db/templates/new.yaml", settings("new", "1"));
    let all = "a changed update, b changed update, c changed update, db changed create";
    assert_eq!(run(), (all.into(), 1));
    let rendered = test.belay(&[
        "stack",
        "render",
        "-l=a",
        "--repo=http://127.0.0.1:1/other=.",
    ]);
    (rendered
        .run()
        .succeeds()
        .stdout_has("# Source: shared/c.yaml"))
    .stderr_has("not among the stack's git repositories");
}

#[test]
fn two_apps_cannot_render_one_object() {
    let test = Test::offline();
    let shared = "\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: shared}}";
    test.write("a/c.yaml", settings("one", "1") + shared);
    test.write("b/c.yaml", settings("two", "1") + shared);
    let apps = json!({
        "a": {"from": "a"}, "b": {"from": "b"},
        "far": {"from": "a", "context": "far"}, "apart": {"from": "a", "namespace": "apart"},
    });
    write_stack(&test, apps);
    branch(&test);
    assert_eq!(diff(&test)["conflicts"], json!([]));
    test.write("b/c.yaml", settings("one", "1") + shared);
    (belay(&test, "diff").run().exits(1))
        .stdout_has("one is in both app a and app b")
        .stdout_has("; 1 conflict");
}

#[test]
fn a_branch_reads_no_private_file() {
    let test = Test::offline();
    let private = settings("private", "hunter2-hunter2");
    test.write("outside.yaml", &private);
    test.write("work/.gitignore", "ignored.yaml");
    test.write("work/ignored.yaml", &private);
    test.write("work/app/c.yaml", settings("app", "1"));
    test.write("work/app/ignored.yaml", &private);
    test.write("work/stack.yaml", "apps: {app: {from: app}}");
    test.commit("work");
    test.write(
        "work/overlay/kustomization.yaml",
        "resources: [../ignored.yaml]",
    );
    for (directory, target) in [("out", "../../outside.yaml"), ("in", "../ignored.yaml")] {
        std::fs::create_dir(test.path(&format!("work/{directory}"))).unwrap();
        symlink(target, test.path(&format!("work/{directory}/c.yaml"))).unwrap();
    }
    let apps = json!({
        "app": {"from": "app"}, "named": {"from": "ignored.yaml"}, "overlay": {"from": "overlay"},
        "out": {"from": "out"}, "in": {"from": "in"},
        "values": {"from": "app", "steps": ["subst"], "values": ["out/c.yaml"]},
    });
    test.write("work/stack.yaml", json!({"apps": apps}).to_string());
    let run = belay(&test, "render").args(["-f=work", "--json"]).run();
    let lines = run.fails().never_says("hunter2").json_lines();
    let failed = lines.iter().filter(|it| it["error"].is_string());
    let failed = Vec::from_iter(failed.map(|it| it["app"].clone()));
    assert_eq!(failed, ["in", "named", "out", "overlay", "values"]);

    symlink("../outside.yaml", test.path("work/linked.yaml")).unwrap();
    (belay(&test, "list")
        .arg("-f=work/linked.yaml")
        .run()
        .fails())
    .stderr_has("leads out of the checkout");
}

#[test]
fn a_branch_gets_a_key_or_a_login_only_from_a_flag_and_the_cache_never() {
    let test = Test::offline();
    let (key, cache) = (test.home().join("key"), test.home().join("cache"));
    let recipient = new_key(&test, key.to_str().unwrap());
    write_chart(&test);
    test.publish("db", "1.0.0");
    let charts = test.chart_repository(Some("me:pw"));
    let login = json!({"name": "r", "url": charts.url(""), "username": "me", "password": "pw"});
    let logins = test.home().join("repositories.yaml");
    std::fs::write(&logins, json!({"repositories": [login]}).to_string()).unwrap();
    test.write(
        "values.yaml",
        encrypt(&test, &recipient, "v: open-sesame", ""),
    );
    test.write("app.yaml", settings("app", "${v}"));
    branch(&test);
    let sealed = json!({"from": "app.yaml", "steps": ["subst"], "values": ["values.yaml"]});
    write_stack(
        &test,
        json!({"sealed": sealed, "private": {"chart": "db", "repo": charts.url("")}}),
    );
    let render = |flags: &[&str]| {
        let call = belay(&test, "render")
            .args(flags)
            .env("BELAY_CACHE_DIR", &cache);
        let call = call.env("SOPS_AGE_KEY_FILE", &key);
        call.env("HELM_REPOSITORY_CONFIG", &logins).run()
    };
    (render(&["--keep-going"]).fails().never_says("open-sesame"))
        .stderr_has("sealed is incomplete")
        .stderr_has("--allow-logins");
    assert_eq!(charts.take_requests(), ["/index.yaml"]);

    let stored = || Vec::from_iter(std::fs::read_dir(cache.join("renders")).unwrap().flatten());
    let before = stored().len();
    let given = format!("--secret-input={}", key.display());
    render(&[&given, "-l=sealed"])
        .succeeds()
        .stdout_has("open-sesame");
    render(&["--allow-logins", "-l=private"])
        .succeeds()
        .stdout_has("1.0.0");
    assert_eq!(stored().len(), before);
    let is_private =
        |it: &std::fs::DirEntry| it.metadata().unwrap().permissions().mode() & 0o77 == 0;
    assert!(before > 1 && stored().iter().all(is_private));
}

#[test]
fn what_cannot_be_rendered_hides_nothing_else() {
    let test = Test::offline();
    let mut apps = json!({});
    for name in ["mended", "broken", "still", "web"] {
        let text = if ["mended", "still"].contains(&name) {
            "[".into()
        } else {
            settings(name, "1")
        };
        test.write(&format!("{name}/c.yaml"), text);
        apps[name] = json!({"from": name});
    }
    write_stack(&test, apps);
    test.write("bad.yaml", "apps: [");
    branch(&test);
    test.write("mended/c.yaml", settings("mended", "1"));
    test.write("web/c.yaml", settings("web", "2"));
    let found = diff(&test);
    assert_eq!(
        summary(&found),
        ["mended changed create", "web changed update"]
    );
    assert!(found["apps"][0]["baseError"].is_string());
    assert!(
        found["notes"][0]
            .as_str()
            .unwrap()
            .starts_with("still is not compared")
    );

    test.write("broken/c.yaml", "[");
    let found = belay(&test, "diff").arg("--json").run().fails().json();
    assert_eq!(summary(&found)[0], "broken changed");
    test.write("bad.yaml", "apps: {web: {from: web}}");
    (belay(&test, "diff").arg("-f=bad.yaml").run().succeeds())
        .stdout_has("App web: added")
        .stdout_has("cannot be read at the base");

    let with = |reference: &str| test.belay(&["stack", "list", "--base", reference]);
    with("mian").run().fails().stderr_has("no commit `mian`");
    test.commit(".");
    let url = format!("file://{}", test.path("").display());
    git(
        &test,
        &format!("clone -q --depth=1 --no-single-branch {url} clone"),
    );
    (with("origin/main").arg("-f=clone").run().fails()).stderr_has("git fetch --unshallow");
}

#[test]
fn the_renders_that_find_a_readers_apps_are_cached_too() {
    let test = Test::offline();
    let namespace = unseen_namespace();
    let declare = |file: &str, name: &str| {
        let source =
            json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
        let object = json!({
            "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"path": format!("./{name}"), "prune": true, "sourceRef": source},
        });
        test.write(file, object.to_string());
    };
    declare("cluster/apps.yaml", "apps");
    for name in ["a", "b", "c"] {
        declare(&format!("apps/{name}.yaml"), name);
        test.write(&format!("{name}/c.yaml"), settings(name, "1"));
    }
    branch(&test);
    let run = || {
        belay(&test, "diff")
            .args(["-f=cluster", "--json"])
            .run()
            .succeeds()
            .json()
    };
    assert_eq!(run()["hasChanges"], false);
    test.write("b/c.yaml", settings("b", "2"));
    let found = run();
    assert_eq!(summary(&found), ["b changed update"]);
    assert_eq!(found["rendered"], 1);
    std::fs::remove_file(test.path("apps/c.yaml")).unwrap();
    assert!(summary(&run()).contains(&"c removed delete".into()));
}

#[test]
fn a_remote_chart_is_fetched_only_if_its_app_may_differ() {
    let test = Test::offline();
    write_chart(&test);
    test.write("db/templates/v.yaml", settings("v", "{{ .Values.v }}"));
    test.publish("db", "1.0.0");
    let charts = test.chart_repository(None);
    test.write("v.yaml", "v: 1");
    write_stack(
        &test,
        json!({"db": {"chart": "db", "repo": charts.url(""), "values": ["v.yaml"]}}),
    );
    branch(&test);
    assert_eq!(diff(&test)["unchanged"], 1);
    assert_eq!(charts.take_requests(), [""; 0]);
    test.write("v.yaml", "v: 2");
    assert_eq!(summary(&diff(&test)), ["db changed update"]);
    assert_eq!(charts.take_requests(), ["/index.yaml", "/db-1.0.0.tgz"]);
}

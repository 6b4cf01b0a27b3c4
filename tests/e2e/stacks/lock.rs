//! The lock file.

use std::fs;

use serde_json::json;

use super::offline::{render, settings, values, write_chart};
use crate::support::Test;
use crate::support::process::Call;

fn lock(test: &Test, args: &[&str]) -> Call {
    test.belay(&["stack", "lock"]).args(args)
}

#[test]
fn each_kind_of_source_stays_as_locked_and_renders_offline() {
    let test = Test::offline();
    let registry = test.registry();
    write_chart(&test);
    let (charts, server) = (
        test.chart_repository(Some("me:sesame")),
        test.git_server(None),
    );
    let oci = format!("oci://{}/charts", registry.host);
    let release = |version: &str| {
        test.publish("db", version);
        let archive = format!("packed/db-{version}.tgz");
        test.helm(&["push", "--plain-http", &archive, &oci])
            .run()
            .succeeds();
        test.write("remote/c.yaml", settings("c", version));
        test.write("remote/kustomization.yaml", "resources: [c.yaml]");
        test.commit("remote");
    };
    release("1.0.0");
    test.write("packed/c.yaml", settings("c", "1.0.0"));
    let (repo, git) = (
        charts.url("").replace("//", "//me:sesame@"),
        server.url("remote/.git"),
    );
    test.write(
        "overlay/kustomization.yaml",
        format!("resources: ['{git}?ref=main']"),
    );
    let apps = json!({
        "chart": {"chart": "db", "repo": repo, "version": "^1"},
        "oci": {"chart": format!("{oci}/db"), "version": "1.x"},
        "git": {"sources": [{"git": {"url": git, "ref": "main"}}]},
        "file": {"from": format!("{repo}f?token=sesame/c.yaml")},
        "overlay": {"from": "overlay"},
    });
    test.write("stack.yaml", json!({"apps": apps}).to_string());
    lock(&test, &["--plain-http"])
        .run()
        .succeeds()
        .stdout_has("1.0.0@")
        .never_says("sesame");
    let text = fs::read_to_string(test.path("belay.lock")).unwrap();
    assert!(
        !text.contains("sesame") && text.matches("digest:").count() == 4,
        "{text}"
    );

    release("1.1.0");
    let old = json!({"chart": "1.0.0", "oci": "1.0.0", "git": "1.0.0", "file": "1.0.0", "overlay": "1.0.0"});
    drop((charts.take_requests(), server.take_requests()));
    assert_eq!(values(render(&test, &["--offline"])), old);
    assert!(charts.take_requests().is_empty() && server.take_requests().is_empty());
    let elsewhere = |args: &[&str]| {
        let cache = test.home().join(fastrand::u64(..).to_string());
        render(&test, args).env("BELAY_CACHE_DIR", cache)
    };
    assert_eq!(values(elsewhere(&["--plain-http", "-f=stack.yaml"])), old);

    test.write("db/values.yaml", "other: content");
    test.publish("db", "1.0.0");
    test.write("packed/c.yaml", settings("c", "other"));
    let refused = elsewhere(&["-l=chart", "-l=file"]).run().fails();
    assert_eq!(
        refused
            .stderr
            .matches("has changed since it was locked")
            .count(),
        2,
        "{refused}"
    );
    assert_eq!(fs::read_to_string(test.path("belay.lock")).unwrap(), text);
}

#[test]
fn only_what_is_asked_for_is_updated_and_nothing_floats() {
    let test = Test::offline();
    write_chart(&test);
    test.publish("db", "1.0.0");
    let charts = test.chart_repository(None);
    let write = |apps: serde_json::Value| {
        let defaults = json!({"chart": "db", "repo": charts.url(""), "version": "^1"});
        let environments = json!({"dev": {}, "prod": {}});
        let stack = json!({"defaults": defaults, "apps": apps, "environments": environments});
        test.write("stack.yaml", stack.to_string());
    };
    let text = || fs::read_to_string(test.path("belay.lock")).unwrap();
    write(json!({"a": {}, "b": {}}));
    lock(&test, &[]).run().succeeds();
    assert_eq!(charts.take_requests(), ["/index.yaml", "/db-1.0.0.tgz"]);

    test.publish("db", "1.1.0");
    let change = lock(&test, &["-e=dev", "-l=a", "--json"])
        .run()
        .succeeds()
        .json();
    assert_eq!(change["usedBy"], json!({"dev": ["a"]}));
    assert_eq!(
        values(render(&test, &["-e=dev"])),
        json!({"a": "1.1.0", "b": "1.0.0"})
    );
    assert_eq!(
        values(render(&test, &["-e=prod"])),
        json!({"a": "1.0.0", "b": "1.0.0"})
    );

    let before = text();
    write(json!({"a": {"version": "^2"}}));
    let unfit = render(&test, &["-e=dev"]).run().fails();
    unfit.stderr_has("belay.lock pins it for `^1`, but now `^2` is wanted; run `belay stack lock`");
    lock(&test, &[])
        .run()
        .fails()
        .stderr_has("is left as it was");
    assert_eq!(text(), before);

    write(json!({"a": {}}));
    lock(&test, &[]).run().succeeds();
    assert!(
        !text().contains("1.0.0") && !text().contains("- b"),
        "{}",
        text()
    );
    lock(&test, &[])
        .run()
        .succeeds()
        .stderr_has("belay.lock has not changed");
}

#[test]
fn each_side_of_a_comparison_has_its_own_lock_and_the_same_generated_values() {
    let test = Test::offline();
    write_chart(&test);
    test.write(
        "db/templates/r.yaml",
        settings("random", "{{ randAlphaNum 9 }}"),
    );
    let charts = test.chart_repository(None);
    let overlay = json!({"helmCharts": [{"name": "db", "repo": charts.url("")}]});
    test.write("stack/app/kustomization.yaml", overlay.to_string());
    test.write("stack/stack.yaml", "apps: {a: {from: app}}");
    for version in ["1.0.0", "1.1.0"] {
        test.publish("db", version);
        lock(&test, &["-f=stack"]).run().succeeds();
        test.commit("stack");
    }
    let diff = test
        .belay(&["stack", "diff", "-f=stack", "--base=HEAD^", "--offline"])
        .run();
    diff.succeeds()
        .stdout_has("1.0.0")
        .stdout_has("1.1.0")
        .never_says("random");
}

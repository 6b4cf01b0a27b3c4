//! Objects that move between apps, or that several render.

use serde_json::json;

use super::kit::{chart, needs, stack, states, write};
use crate::changes::kit::{Edit, lives, map, uid, widgets};
use crate::data::claim;
use crate::support::Test;
use crate::support::manifests::namespace;

fn owner(t: &Test, object: &str) -> String {
    let label = t.get(object)["metadata"]["labels"]["belay.dev/app"].clone();
    label.as_str().unwrap().split('.').next().unwrap().into()
}

#[test]
fn an_object_that_moves_is_handed_over() {
    let t = Test::new();
    let place = |holder: &str| {
        let app = |name: &'static str, fields| {
            let moved = [map("moved"), claim("data")]
                .into_iter()
                .filter(|_| name == holder);
            (name, fields, [map(name)].into_iter().chain(moved).collect())
        };
        write(&t, &[app("a", json!({})), app("b", needs(&["a"]))]);
    };
    let uids = || ["configmap/moved", "pvc/data"].map(|it| uid(&t, it));
    place("a");
    stack(&t, "deploy -y").run().succeeds();
    let before = uids();
    let moves = [
        ("the giver goes first", "b", &["deploy -y"][..]),
        ("the giver is not selected", "a", &["deploy -y -l a"]),
        (
            "the taker is not selected at first",
            "b",
            &["deploy -y -l a", "deploy -y -l b"],
        ),
    ];
    for (name, holder, commands) in moves {
        place(holder);
        commands
            .iter()
            .for_each(|it| drop(stack(&t, it).run().succeeds()));
        assert_eq!(
            (uids(), owner(&t, "pvc/data")),
            (before.clone(), holder.into()),
            "{name}"
        );
    }

    // An app that cannot be rendered may be where it has gone.
    place("a");
    t.write("a/all.yaml", "{");
    let run = stack(&t, "deploy -y -l b").run().succeeds();
    run.stdout_has("it may have moved to app a");
    assert!(lives(&t, "configmap/moved"));
    let run = stack(&t, "delete -y -l b").run().fails().leaves_no_trace();
    run.stdout_has("may have moved to app a");

    place("a");
    stack(&t, "delete -y -l b").run().succeeds();
    assert!(lives(&t, "pvc/data") && !t.exists("configmap/b"));
    stack(&t, "deploy -y -l a").run().succeeds();
    assert_eq!(uids(), before);

    // Only the data moves, which no plan would delete.
    let apps = [
        ("a", json!({}), vec![map("a"), map("moved")]),
        ("b", json!({}), vec![claim("data")]),
    ];
    write(&t, &apps);
    let run = stack(&t, "diff -l a").run().stdout_has("passes to app b");
    run.never_says("--dangerous-allow-data-loss");
}

#[test]
fn a_renamed_app_keeps_its_objects_and_its_password() {
    let t = Test::new();
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {p: '{{ randAlphaNum 20 }}'}}";
    chart(&t, "db", secret);
    write(&t, &[("db", json!({"name": "old"}), vec![])]);
    stack(&t, "deploy -y").run().succeeds();
    let before = t.get("secret/db");
    write(&t, &[("db", json!({"name": "new"}), vec![])]);
    let run = stack(&t, "deploy -y --prune --json").run().succeeds();
    assert_eq!(states(&run), "new=up old=deleted");
    let after = t.get("secret/db");
    assert_eq!(
        (&after["data"], &after["metadata"]["uid"]),
        (&before["data"], &before["metadata"]["uid"])
    );
    assert_eq!(owner(&t, "secret/db"), "new");
}

#[test]
fn two_apps_cannot_claim_one_object() {
    let t = Test::new();
    write(
        &t,
        &[
            ("a", json!({}), vec![map("x")]),
            ("b", json!({}), vec![map("x")]),
        ],
    );
    let run = stack(&t, "deploy -y").run().fails().leaves_no_trace();
    run.stderr_has("/x is in both app a and app b");
    stack(&t, "deploy -y -l a").run().succeeds();
    let run = stack(&t, "deploy -y -l b").run().fails().leaves_no_trace();
    run.stderr_has("/x is in both app a and app b");
}

#[test]
fn apps_share_an_identical_namespace_and_the_crds_of_their_charts() {
    let t = Test::new();
    let shared = format!("{}-shared", t.namespace);
    t.delete_afterwards(&format!("namespace/{shared}"));
    chart(
        &t,
        "c",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}}",
    );
    t.write("c/crds/widgets.yaml", widgets(&t).to_string());
    let file = |b: &str| {
        t.write("ns/ns.yaml", namespace(&shared).to_string());
        t.write(
            "other/ns.yaml",
            namespace(&shared).labelled("a", "b").to_string(),
        );
        t.write("own/map.yaml", map("own").to_string());
        let chart = "{from: c, options: {createNamespace: true}}";
        let apps = format!("{{a: {{from: ns}}, b: {{from: {b}}}, c1: {chart}, c2: {chart}}}");
        t.write(
            "stack.yaml",
            format!("defaults: {{namespace: {shared}}}\napps: {apps}"),
        );
    };
    file("other");
    let run = stack(&t, "deploy -y").run().fails().leaves_no_trace();
    run.stderr_has("with different content");
    file("[ns, own]");
    stack(&t, "deploy -y").run().succeeds();
    stack(&t, "deploy").run().succeeds().leaves_no_trace();
    for app in ["a", "b"] {
        t.belay(&["drift", "-a", app, "-n", &shared])
            .run()
            .succeeds();
    }
    stack(&t, "delete -y").run().succeeds();
}

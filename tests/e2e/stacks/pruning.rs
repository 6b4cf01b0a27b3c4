//! Apps that have left a stack, and how a later run knows of them.

use serde_json::json;

use super::kit::{stack, states, write, write_in};
use crate::changes::kit::{lives, map};
use crate::data::claim;
use crate::support::Test;
use crate::support::user::rule;

#[test]
fn an_app_that_has_left_goes_only_when_asked_and_keeps_its_data() {
    let t = Test::new();
    let mut apps = vec![
        ("a", json!({}), vec![map("a")]),
        ("b", json!({}), vec![map("b")]),
        ("db", json!({}), vec![map("db"), claim("data")]),
    ];
    write(&t, &apps);
    stack(&t, "deploy -y").run().succeeds();
    apps.pop();
    write(&t, &apps);
    let run = stack(&t, "deploy -y").run().succeeds().leaves_no_trace();
    run.stdout_has("--prune deletes it");
    let run = stack(&t, "deploy -y --prune -l a --json").run().succeeds();
    assert_eq!(states(&run), "a=up db=left");
    t.write("b/all.yaml", "{");
    let run = stack(&t, "deploy -y --prune --keep-going --json")
        .run()
        .fails();
    assert_eq!(states(&run), "a=up b=failed db=left");

    write(&t, &apps);
    let run = stack(&t, "deploy -y --prune -f stack.yaml")
        .run()
        .succeeds();
    run.stdout_has("data that is kept");
    assert!(lives(&t, "pvc/data") && !t.exists("configmap/db"));
    assert_eq!(
        states(&stack(&t, "diff --json").run().succeeds()),
        "a=planned b=planned"
    );
}

#[test]
fn another_stack_or_another_namespace_has_apps_of_its_own() {
    let t = Test::new();
    let app = |name| (name, json!({}), vec![map(name)]);
    write_in(&t, "one", json!({}), &[app("a"), app("moved")]);
    stack(&t, "deploy -y -f one").run().succeeds();
    write_in(&t, "two", json!({}), &[app("moved")]);
    stack(&t, "deploy -y -f two")
        .run()
        .succeeds()
        .stdout_has("from another stack");
    let run = stack(&t, "delete -y -f one -l moved --json")
        .run()
        .succeeds();
    assert_eq!(states(&run), "moved=skipped");

    write_in(&t, "one", json!({}), &[app("b")]);
    let other = t.another_namespace("other");
    let run = stack(&t, "deploy -y --prune --json -f one -n")
        .arg(&other)
        .run();
    assert_eq!(states(&run.succeeds()), "b=up");
    let run = stack(&t, "deploy -y --prune --json -f one")
        .run()
        .succeeds();
    assert_eq!(states(&run), "b=up a=deleted");
    assert!(lives(&t, "configmap/moved"));
}

#[test]
fn rights_in_the_apps_namespaces_are_enough() {
    let t = Test::new();
    let other = t.another_namespace("other");
    let user = t.user("ci", &[rule("", "configmaps secrets", "*")]);
    let account = format!("--serviceaccount={}:ci", t.namespace);
    let bind = [
        "create",
        "rolebinding",
        "ci",
        "--clusterrole=cluster-admin",
        &account,
        "-n",
        &other,
    ];
    t.kubectl(&bind).run().succeeds();
    let mut apps = vec![
        ("a", json!({}), vec![map("a")]),
        ("far", json!({"namespace": other}), vec![map("far")]),
    ];
    write(&t, &apps);
    stack(&t, "deploy -y")
        .user(&user)
        .run()
        .succeeds()
        .never_says("warning");
    apps.pop();
    write(&t, &apps);
    let run = stack(&t, "deploy -y --prune --json")
        .user(&user)
        .run()
        .succeeds();
    assert_eq!(states(&run), "a=up far=deleted");
    assert!(
        t.list(&["configmaps", "-n", &other, "-l", "belay.dev/record"])
            .is_empty()
    );
}

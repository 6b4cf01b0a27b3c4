//! One plan, one question, and then the apps in their order.

use serde_json::json;

use super::kit::{chart, needs, stack, states, write, written};
use crate::changes::kit::{Edit, lives, map, widget, widget_ref, widgets};
use crate::support::Test;
use crate::support::eventually;
use crate::support::manifests::{config_map, deployment, job, namespace, object, secret};
use crate::support::process::Signal;
use crate::support::user::rule;

#[test]
fn a_stack_is_planned_whole_and_costs_little_when_nothing_changes() {
    let t = Test::new();
    let mut apps = vec![
        ("web", needs(&["db"]), vec![map("web")]),
        ("db", json!({}), vec![map("db")]),
        ("cache", needs(&["web"]), vec![map("cache"), map("Bad")]),
    ];
    write(&t, &apps);
    let run = stack(&t, "deploy -y").run().fails().leaves_no_trace();
    run.stderr_has("app cache: ")
        .stderr_has("nothing was written");

    apps[2].2.pop();
    write(&t, &apps);
    let run = stack(&t, "deploy").stdin("n\n").run().fails();
    run.stdout_has("Plan: 3 apps to change").leaves_no_trace();
    let run = stack(&t, "deploy").stdin("y\n").run().succeeds();
    assert_eq!(written(&run), ["db", "web", "cache"]);
    assert_eq!(run.stderr.matches("Continue?").count(), 1);
    run.stderr_has("[db] created")
        .stdout_has("cache  1 created  up");

    let run = stack(&t, "deploy --json --apply-exit-status")
        .run()
        .exits(2);
    assert_eq!(states(&run), "db=up web=up cache=up");
    // For each app its head, inventory and vault, and a list. Once: the kinds, the version and the record.
    let requests = run.leaves_no_trace().requests();
    assert!(requests.len() <= 3 * 4 + 4, "{requests:#?}");

    let run = stack(&t, "delete -y").run().succeeds();
    assert_eq!(written(&run), ["cache", "web", "db"]);
    assert!(t.list(&["configmaps", "-l", "belay.dev/record"]).is_empty());
}

#[test]
fn an_app_is_planned_again_once_what_it_needs_is_there() {
    let t = Test::new();
    let new = format!("{}-new", t.namespace);
    t.delete_afterwards(&format!("namespace/{new}"));
    let lookup = r#"{{ (lookup "v1" "Secret" .Release.Namespace "key").data.k | required "no key" | quote }}"#;
    let copy = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: copy}}\ndata:\n  k: {lookup}\n"
    );
    chart(&t, "copy", &copy);
    let base = vec![widgets(&t), namespace(&new), secret("key", &[("k", "v")])];
    let mut apps = [
        ("inside", json!({"namespace": new}), vec![map("Bad")]),
        ("base", json!({}), base),
        ("user", needs(&["base"]), vec![widget(&t, "w", json!({}))]),
        ("copy", needs(&["base"]), vec![]),
    ];
    write(&t, &apps);
    let run = stack(&t, "deploy -y --json")
        .run()
        .fails()
        .leaves_no_trace();
    assert_eq!(
        states(&run),
        "inside=failed base=planned user=planned copy=planned"
    );

    apps[0].2 = vec![map("inside")];
    write(&t, &apps);
    let run = stack(&t, "deploy -y").run().succeeds();
    assert_eq!(
        run.stdout
            .matches("is planned again when its turn comes")
            .count(),
        3,
        "{run}"
    );
    assert!(t.exists(&widget_ref(&t, "w")));
    assert_eq!(t.get("configmap/copy")["data"]["k"], "dg==");
}

#[test]
fn a_missing_crd_is_an_error_unless_an_earlier_app_may_install_it() {
    let t = Test::new();
    let mut apps = [
        ("operator", json!({}), vec![map("a")]),
        (
            "user",
            needs(&["operator"]),
            vec![widget(&t, "w", json!({}))],
        ),
    ];
    write(&t, &apps);
    stack(&t, "diff").run().fails().stderr_has("unknown kind");
    let rules =
        json!({"rules": [rule("apiextensions.k8s.io", "customresourcedefinitions", "create")]});
    apps[0].2.push(object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        &t.namespace,
        rules,
    ));
    write(&t, &apps);
    stack(&t, "diff")
        .run()
        .succeeds()
        .stdout_has("it cannot be planned yet");
}

#[test]
fn a_later_plan_that_deletes_more_is_asked_about() {
    let t = Test::new();
    let template = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: stays}}
{{- if not (lookup "v1" "ConfigMap" .Release.Namespace "switch") }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: stopgap}}
{{- end }}"#;
    chart(&t, "late", template);
    let mut apps = [
        ("first", json!({}), vec![map("a")]),
        ("late", needs(&["first"]), vec![]),
    ];
    write(&t, &apps);
    stack(&t, "deploy -y").run().succeeds();
    apps[0].2.push(map("switch"));
    write(&t, &apps);
    stack(&t, "diff --out plan")
        .run()
        .fails()
        .stderr_has("cannot be saved");
    let run = stack(&t, "deploy").stdin("y\nn\n").run().fails();
    run.stdout_has("that the first plan did not: ConfigMap");
    assert!(t.exists("configmap/switch") && lives(&t, "configmap/stopgap"));
}

#[test]
#[cfg_attr(no_node, ignore = "needs a node")]
fn a_failure_stops_only_its_dependents_even_if_it_is_not_to_be_waited_for() {
    let t = Test::new();
    let unwatched = json!({"options": {"wait": false}});
    write(
        &t,
        &[
            ("broken", unwatched.clone(), vec![job("broken", "exit 7")]),
            ("after", needs(&["broken"]), vec![map("after")]),
            ("free", unwatched, vec![map("free")]),
            ("invalid", json!({}), vec![map("Bad")]),
        ],
    );
    let run = stack(&t, "deploy -y --json --keep-going").run().fails();
    assert_eq!(
        states(&run),
        "broken=failed after=not-started free=applied invalid=failed"
    );
    assert!(
        run.json_lines()[0]["cause"]
            .as_str()
            .unwrap()
            .contains("Job"),
        "{run}"
    );
    assert!(run.json_events().iter().any(|it| it["app"] == "free"));
    assert!(!t.exists("configmap/after"));
    // What is not selected is not waited for.
    stack(&t, "deploy -y -l after").run().succeeds();
}

#[test]
fn waiting_apps_hold_up_no_other_and_a_signal_stops_them_all() {
    let t = Test::new();
    let names = Vec::from_iter((0..9).map(|it| format!("slow{it}")));
    let mut apps = Vec::from_iter(
        names
            .iter()
            .map(|it| (&**it, json!({}), vec![deployment(it, 1, "true").gated()])),
    );
    apps.push(("quick", json!({}), vec![map("quick")]));
    apps.push(("never", needs(&["slow0"]), vec![map("never")]));
    write(&t, &apps);
    let mut deploy = stack(&t, "deploy -y --json").spawn();
    eventually("the last app is deployed", || t.exists("configmap/quick"));
    deploy.signal(Signal::Int);
    let all = states(&deploy.finish().fails());
    assert!(
        all.starts_with("slow0=interrupted") && all.ends_with("never=not-started"),
        "{all}"
    );
}

#[test]
fn an_apps_own_options_hold_and_a_rollback_keeps_what_it_has_taken() {
    let t = Test::new();
    let options = json!({"options": {"rollbackOnFailure": true, "waitTimeout": "1s"}});
    let setting = |value| config_map("setting", &[("v", value)]);
    write(
        &t,
        &[
            ("a", options.clone(), vec![setting("1")]),
            ("b", json!({}), vec![map("b"), map("moved")]),
        ],
    );
    stack(&t, "deploy -y").run().succeeds();
    let stuck = vec![
        setting("2"),
        map("moved"),
        deployment("stuck", 1, "true").gated(),
    ];
    write(
        &t,
        &[("a", options, stuck), ("b", json!({}), vec![map("b")])],
    );
    let run = t
        .belay_on_terminal(&["stack", "deploy", "-y"])
        .run()
        .fails();
    run.stdout_has("Waiting for 1 app")
        .stdout_has("rolled back");
    assert_eq!(t.get("configmap/setting")["data"]["v"], "1");
    assert!(lives(&t, "configmap/moved"));
}

#[test]
fn a_saved_plan_is_applied_as_it_was_reviewed() {
    let t = Test::new();
    let shared = format!("{}-shared", t.namespace);
    t.delete_afterwards(&format!("namespace/{shared}"));
    write(
        &t,
        &[
            ("a", json!({}), vec![map("a"), map("moved")]),
            ("old", json!({}), vec![map("old")]),
        ],
    );
    stack(&t, "deploy -y").run().succeeds();
    let a = vec![map("a"), namespace(&shared)];
    let b = vec![map("moved"), namespace(&shared)];
    write(&t, &[("a", json!({}), a), ("b", json!({}), b)]);
    let run = stack(
        &t,
        "diff --prune --out plan --format markdown --diff-exit-status",
    )
    .run();
    (run.exits(3).leaves_no_trace()).stdout_has("## Plan: 2 apps to change, 1 app to delete");
    std::fs::remove_file(t.path("stack.yaml")).unwrap();
    let run = stack(&t, "deploy --plan plan --json").run().succeeds();
    assert_eq!(states(&run), "a=up b=up old=deleted");
    let run = stack(&t, "deploy --plan plan")
        .run()
        .fails()
        .leaves_no_trace();
    run.stderr_has("the cluster has changed since the plan was made");
}

#[test]
fn status_tells_drift_and_health_and_writes_nothing() {
    let t = Test::new();
    let slow = vec![deployment("slow", 1, "true").gated()];
    let apps = [
        ("a", json!({}), vec![config_map("a", &[("v", "1")])]),
        ("slow", json!({}), slow),
        ("new", json!({}), vec![map("new")]),
    ];
    write(&t, &apps);
    stack(&t, "deploy -y --wait=false -l name!=new")
        .run()
        .succeeds();
    t.patch("configmap/a", json!({"data": {"v": "2"}}));
    stack(&t, "status -l a")
        .run()
        .exits(3)
        .stdout_has("a    1 to update  up");
    let run = stack(&t, "status --json").run().fails().leaves_no_trace();
    assert_eq!(states(&run), "a=up slow=not-up new=not-deployed");
}

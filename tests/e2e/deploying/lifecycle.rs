//! Creating, keeping, correcting, pruning and deleting objects.

use serde_json::{Value, json};

use crate::support::manifests::{
    config_map, crd, deployment, namespace, object, pod, secret, service,
};
use crate::support::{Test, eventually};

fn shop() -> Vec<Value> {
    vec![
        deployment("web", 1, "sleep inf"),
        service("web", 80),
        config_map("settings", &[("colour", "red")]),
        secret("token", &[("token", "correct-horse")]),
    ]
}

#[test]
#[cfg_attr(no_node, ignore = "needs a node")]
fn a_new_app_is_up_when_deploy_returns_and_a_second_deploy_changes_nothing() {
    let test = Test::new();
    let first = test.deploy("shop", &shop()).run().succeeds();
    let web = test.get("deployment/web");
    assert_eq!(web["status"]["availableReplicas"], 1);
    first.stdout_has("4 to create").stderr_has("shop is up");

    let label = format!("shop.{}", test.namespace);
    assert_eq!(web["metadata"]["labels"]["belay.dev/app"], label);
    let own_labels = json!({"app": "web"});
    assert_eq!(web["spec"]["template"]["metadata"]["labels"], own_labels);
    assert_eq!(web["spec"]["selector"]["matchLabels"], own_labels);

    let second = test.deploy("shop", &shop()).run().succeeds();
    second.stdout_has("No changes").leaves_no_trace();
}

#[test]
#[cfg_attr(no_node, ignore = "needs a node")]
fn an_edit_by_hand_is_shown_and_undone() {
    let test = Test::new();
    test.deploy("shop", &shop()).run().succeeds();
    test.patch("configmap/settings", json!({"data": {"colour": "blue"}}));
    test.patch("deployment/web", json!({"spec": {"replicas": 0}}));
    test.kubectl(&["delete", "service/web"]).run().succeeds();
    // A write of its controller's in mid-deploy would cost a conflict, and so one more request.
    crate::support::eventually("the Deployment has settled", || {
        let web = test.get("deployment/web");
        let is_seen = web["status"]["observedGeneration"] == web["metadata"]["generation"];
        is_seen && web["status"]["replicas"].is_null() && test.list(&["pods"]).is_empty()
    });

    let run = test.deploy("shop", &shop()).arg("-c").run().succeeds();
    assert_eq!(test.get("deployment/web")["status"]["availableReplicas"], 1);
    assert_eq!(test.get("configmap/settings")["data"]["colour"], "red");
    assert!(test.exists("service/web"));
    assert_eq!(run.object_writes().len(), 3, "{run}");
    run.stdout_has("-   colour: blue")
        .stdout_has("+   colour: red");
}

#[test]
fn a_field_that_was_removed_by_hand_comes_back() {
    let test = Test::new();
    let app = [config_map("settings", &[("a", "1"), ("b", "2")])];
    test.deploy("shop", &app).run().succeeds();
    test.patch("configmap/settings", json!({"data": {"b": null}}));
    test.deploy("shop", &app).run().succeeds();
    assert_eq!(test.get("configmap/settings")["data"], app[0]["data"]);
}

#[test]
fn a_field_that_a_controller_added_is_not_drift() {
    let test = Test::new();
    let app = [config_map("settings", &[("ours", "1")])];
    test.deploy("shop", &app).run().succeeds();
    let added = json!({"data": {"theirs": "2"}, "metadata": {"labels": {"team": "a"}}});
    let patch = test.kubectl(&["patch", "configmap/settings", "-p", &added.to_string()]);
    patch.arg("--field-manager=controller").run().succeeds();

    let run = test.deploy("shop", &app).run().succeeds();
    let requests = run.stdout_has("No changes").requests();
    let own: Vec<_> = requests.iter().filter(|r| r.name == "settings").collect();
    assert!(own.is_empty(), "{own:#?}");

    let changed = [config_map("settings", &[("ours", "3")])];
    test.deploy("shop", &changed).run().succeeds();
    let data = json!({"ours": "3", "theirs": "2"});
    assert_eq!(test.get("configmap/settings")["data"], data);
}

#[test]
fn recheck_dry_runs_every_object_and_writes_none() {
    let test = Test::new();
    let app = [config_map("a", &[("k", "v")]), secret("b", &[("k", "v")])];
    test.deploy("shop", &app).run().succeeds();
    let run = test.deploy("shop", &app).arg("--recheck").run().succeeds();
    let dry_runs = run.requests().into_iter().filter(|request| request.dry_run);
    let mut checked: Vec<_> = dry_runs.map(|request| request.name).collect();
    checked.sort();
    assert_eq!(checked, ["a", "b"]);
    run.stdout_has("No changes").leaves_no_trace();
}

#[test]
fn what_the_input_drops_is_pruned_after_the_rest_is_applied() {
    let test = Test::new();
    test.apply(&[config_map("stranger", &[])]);
    let before = [config_map("kept", &[]), secret("old", &[])];
    test.deploy("shop", &before).run().succeeds();
    let after = [config_map("kept", &[]), config_map("new", &[])];
    let run = test.deploy("shop", &after).run().succeeds();
    assert_eq!(
        run.object_writes(),
        ["patch configmaps/new", "delete secrets/old"]
    );
    assert!(!test.exists("secret/old"));
    assert!(test.exists("configmap/kept") && test.exists("configmap/stranger"));
}

#[test]
#[cfg_attr(no_node, ignore = "needs a node")]
fn delete_removes_the_app_and_its_records_and_nothing_else() {
    let test = Test::new();
    let other = [config_map("other", &[])];
    test.deploy("other", &other).run().succeeds();
    test.deploy("shop", &shop()).run().succeeds();

    let run = test.belay(&["delete", "-a", "shop", "-y"]).run().succeeds();
    run.stdout_has("4 to delete").stderr_has("shop is deleted");
    let left = test.list(&["deployments,services,configmaps,secrets"]);
    let is_foreign = |object: &Value| {
        let name = object["metadata"]["name"].as_str().unwrap();
        name == "kube-root-ca.crt" || name.contains("other")
    };
    assert!(left.iter().all(is_foreign), "{left:?}");
    let intact = test.deploy("other", &other).run().succeeds();
    intact.stdout_has("No changes");
    eventually("the pods are collected", || test.list(&["pods"]).is_empty());

    let again = test.belay(&["delete", "-a", "shop", "-y"]).run().succeeds();
    again.stderr_has("no app shop").leaves_no_trace();
}

#[test]
fn delete_waits_for_a_finalizer_and_names_it() {
    let test = Test::new();
    let mut held = config_map("held", &[]);
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    test.deploy("shop", &[held]).run().succeeds();
    let mut delete = test.belay(&["delete", "-a", "shop", "-y"]).spawn();
    delete.wait_for_line("example.com/hold");
    test.patch("configmap/held", json!({"metadata": {"finalizers": null}}));
    delete.finish().succeeds();
    assert!(!test.exists("configmap/held"));
}

#[test]
fn objects_are_applied_after_what_they_need_whatever_the_order_of_the_input() {
    let test = Test::new();
    let (home, group) = (
        format!("{}-home", test.namespace),
        format!("{}.belay.test", test.namespace),
    );
    test.delete_afterwards(&format!("namespace/{home}"));
    test.delete_afterwards(&format!("crd/widgets.{group}"));
    let rbac = "rbac.authorization.k8s.io/v1";
    let binding = json!({
        "roleRef": {"kind": "Role", "name": "worker"},
        "subjects": [{"kind": "ServiceAccount", "name": "worker"}],
    });
    let mut worker = pod("worker", "sleep inf");
    worker["spec"]["serviceAccountName"] = "worker".into();
    worker["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "worker"}}]);
    let mut app = vec![
        worker,
        object(&format!("{group}/v1"), "Widget", "worker", json!({})),
        object(rbac, "RoleBinding", "worker", binding),
        object(rbac, "Role", "worker", json!({})),
        object("v1", "ServiceAccount", "worker", json!({})),
        config_map("worker", &[]),
    ];
    for object in &mut app {
        object["metadata"]["namespace"] = home.as_str().into();
    }
    app.extend([crd(&group, "Widget"), namespace(&home)]);

    let run = test.deploy("shop", &app).arg("--wait=false").run();
    let writes = run.succeeds().object_writes();
    let place = |resource: &str| {
        let is_it = |write: &String| write.starts_with(&format!("patch {resource}/"));
        writes.iter().position(is_it).expect(resource)
    };
    for (first, then) in [
        ("namespaces", "configmaps"),
        ("namespaces", "serviceaccounts"),
        ("customresourcedefinitions", "widgets"),
        ("roles", "rolebindings"),
        ("rolebindings", "pods"),
        ("serviceaccounts", "pods"),
        ("configmaps", "pods"),
    ] {
        assert!(place(first) < place(then), "{first}, {then}: {writes:#?}");
    }
}

#[test]
fn a_missing_namespace_is_created_only_on_request() {
    let test = Test::new();
    let new = format!("{}-new", test.namespace);
    test.delete_afterwards(&format!("namespace/{new}"));
    let deploy = || {
        let call = test.deploy("shop", &[config_map("settings", &[])]);
        call.args(["-n", &new])
    };
    let refused = deploy().run().fails().stderr_has(&new);
    refused.stderr_has("--create-namespace").leaves_no_trace();
    deploy().arg("--create-namespace").run().succeeds();
    let get = test.kubectl(&["get", "configmap/settings", "-n", &new]);
    get.run().succeeds();
}

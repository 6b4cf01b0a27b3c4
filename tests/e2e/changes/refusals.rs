//! Whatever the server would refuse is found before the first write, unless the plan cures it.

use serde_json::{Value, json};

use super::kit::*;

fn nine(value: &str) -> Vec<Value> {
    let one = |n| config_map(&format!("valid-{n}"), &[("key", value)]);
    (1..=9).map(one).collect()
}

fn nine_and(more: &[Value]) -> Vec<Value> {
    [&nine("new"), more].concat()
}

/// Objects called `tenth`, each with what its refusal must mention.
fn invalid() -> Vec<(Value, &'static str)> {
    vec![
        (service("tenth", 0), "port"),
        (dormant("tenth").set("/spec/replicaz", 1), "replicaz"),
        (dormant("tenth").set("/spec/replicas", "two"), "replicas"),
        (
            dormant("tenth").container("resources", json!({"limits": {"cpu": "lots"}})),
            "quantit",
        ),
        (map("tenth").labelled("team", "not a label"), "not a label"),
        (map("tenth").set("/kind", "ConfigMop"), "ConfigMop"),
        (
            dormant("tenth").set("/apiVersion", "extensions/v1beta1"),
            "apps/v1",
        ),
        (
            map("tenth").annotated("belay.dev/update-strategy", "sometimes"),
            "sometimes",
        ),
    ]
}

/// Never scheduled, so only admission judges it.
fn gated_pod(field: &str, value: &str) -> Value {
    let spec = json!({"schedulerName": "absent", field: value});
    pod("tenth", "true").with(json!({"spec": spec}))
}

#[test]
fn an_invalid_tenth_object_changes_nothing() {
    let t = Test::new();
    deploy(&t, &[nine("old"), vec![map("to-prune")]].concat())
        .run()
        .succeeds();
    let history = || about(&t, "history").run().succeeds().stdout;
    let before = history();
    let mut cases = invalid();
    cases.push((
        map("tenth").inside(&format!("{}-absent", t.namespace)),
        "-absent",
    ));
    cases.push((
        config_map("tenth", &[("key", &"x".repeat(1_100_000))]),
        "1048576",
    ));
    for (tenth, cause) in cases {
        let run = refused(deploy(&t, &nine_and(&[tenth])))
            .stderr_has("tenth")
            .stderr_has(cause);
        let tries = run
            .requests()
            .into_iter()
            .filter(|request| request.code == 500);
        assert!(tries.count() <= 1, "bad input is not tried again\n{run}");
    }
    assert_eq!(history(), before);
}

#[test]
fn a_refused_first_deploy_names_every_mistake_and_leaves_no_app() {
    let t = Test::new();
    let objects = nine_and(&[service("one", 0), dormant("two").set("/spec/replicas", -1)]);
    for call in [diff(&t, &objects), deploy(&t, &objects)] {
        refused(call).stderr_has("/one").stderr_has("/two");
    }
    assert_no_records(&t);
}

#[test]
fn an_admission_denial_changes_nothing() {
    let t = Test::new();
    guard(&t, &["CREATE", "UPDATE"], "'against the house rules'");
    // None of the other changes is the thing that the denial is about.
    let objects = nine_and(&[
        namespace(&t.namespace),
        account("a"),
        map("tenth").labelled("guarded", "true"),
    ]);
    refused(deploy(&t, &objects))
        .stderr_has("tenth")
        .stderr_has("against the house rules");
}

#[test]
fn an_invalid_object_in_a_new_namespace_changes_nothing() {
    let t = Test::new();
    let name = format!("{}-new", t.namespace);
    t.delete_afterwards(&format!("namespace/{name}"));
    for (tenth, cause) in invalid().into_iter().take(4) {
        let objects = [
            namespace(&name),
            map("a").inside(&name),
            tenth.inside(&name),
        ];
        for call in [
            deploy(&t, &objects),
            deploy(&t, &objects).args(["-n", &name]),
            deploy(&t, &objects[1..]).args(["-n", &name, "--create-namespace"]),
        ] {
            refused(call).stderr_has(cause);
        }
    }
    assert!(!t.exists(&format!("namespace/{name}")));
}

#[test]
fn a_missing_dependency_is_deferred_only_if_the_plan_makes_it() {
    let t = Test::new();
    let (name, other) = (&t.namespace, format!("{}-other", t.namespace));
    for (field, needed) in [
        ("serviceAccountName", account(name)),
        (
            "priorityClassName",
            object(
                "scheduling.k8s.io/v1",
                "PriorityClass",
                name,
                json!({"value": 1}),
            ),
        ),
        (
            "runtimeClassName",
            object(
                "node.k8s.io/v1",
                "RuntimeClass",
                name,
                json!({"handler": "runc"}),
            ),
        ),
    ] {
        let (pod, unrelated) = (
            gated_pod(field, name),
            needed.clone().set("/metadata/name", &*other),
        );
        refused(deploy(&t, &nine_and(&[pod.clone(), unrelated])).arg("--wait=false"))
            .stderr_has("tenth");

        let run = deploy(&t, &[pod, needed])
            .arg("--wait=false")
            .run()
            .succeeds();
        run.stdout_has("not checked");
        assert_eq!(t.get("pod/tenth")["spec"][field], *name);
        delete(&t).run().succeeds();
    }
}

#[test]
fn a_change_to_a_crd_excuses_no_unrelated_mistake_in_an_instance() {
    let t = Test::new();
    let definition = widgets_with(&t, json!({"size": {"type": "integer"}}));
    deploy(&t, std::slice::from_ref(&definition))
        .run()
        .succeeds();
    // As a chart does with each release.
    let relabelled = definition.labelled("version", "2");
    let objects = nine_and(&[relabelled, widget(&t, "tenth", json!({"size": "large"}))]);
    refused(deploy(&t, &objects)).stderr_has("size");
}

#[test]
fn pod_security_is_deferred_only_if_the_plan_relaxes_it() {
    let t = Test::new();
    let level =
        |level| namespace(&t.namespace).labelled("pod-security.kubernetes.io/enforce", level);
    deploy(&t, &[level("restricted")]).run().succeeds();
    let pod = gated_pod("restartPolicy", "Never");
    eventually("the level is in force", || {
        let probe = by_kubectl(&t, "create --dry-run=server", std::slice::from_ref(&pod));
        probe.run().stderr.contains("PodSecurity")
    });
    let relabelled = level("restricted").labelled("version", "2");
    refused(deploy(&t, &nine_and(&[relabelled, pod.clone()]))).stderr_has("PodSecurity");
    deploy(&t, &[pod, level("baseline")])
        .arg("--wait=false")
        .run()
        .succeeds();
}

#[test]
fn one_object_given_twice_must_agree_with_itself() {
    let t = Test::new();
    refused(deploy(
        &t,
        &[map("a"), config_map("a", &[]).inside(&t.namespace)],
    ))
    .stderr_has("twice");
    deploy(&t, &[map("a"), map("a")])
        .run()
        .succeeds()
        .stdout_has("1 to create");
}

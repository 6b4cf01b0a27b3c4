//! What only a reader can say of an app: that it is absent, on request, incomplete, or has few rights.

use serde_json::{Value, json};

use super::kit::{chart, stack, states};
use crate::changes::kit::{account, lives, map, role_and_binding, uid};
use crate::data::claim;
use crate::support::Test;
use crate::support::manifests::{namespace, object, yaml};
use crate::support::run::Run;
use crate::support::user::rule;

const URL: &str = "http://127.0.0.1:1/fleet";

/// Each is a name, fields of its Kustomization, and its objects.
fn write_for_flux(t: &Test, apps: &[(&str, Value, Vec<Value>)]) {
    let resource = |group: &str, kind, name, spec: Value| {
        let fields = json!({"metadata": {"namespace": t.namespace}, "spec": spec});
        object(&format!("{group}.toolkit.fluxcd.io/v1"), kind, name, fields)
    };
    let mut root = vec![resource(
        "source",
        "GitRepository",
        "fleet",
        json!({"url": URL}),
    )];
    for (name, spec, objects) in apps {
        t.write(&format!("repo/{name}/all.yaml"), yaml(objects));
        let mut spec = spec.clone();
        (spec["path"], spec["prune"]) = (json!(name), json!(spec["prune"] != false));
        spec["sourceRef"] = json!({"kind": "GitRepository", "name": "fleet"});
        spec["wait"] = json!(spec["wait"] != false);
        root.push(resource("kustomize", "Kustomization", name, spec));
    }
    t.write("repo/root.yaml", yaml(&root));
}

fn with_flux(t: &Test, words: &str) -> Run {
    stack(
        t,
        &format!("{words} --json -f repo/root.yaml --repo {URL}=repo"),
    )
    .run()
}

fn here(t: &Test, mut spec: Value) -> Value {
    spec["targetNamespace"] = json!(t.namespace);
    spec
}

#[test]
fn an_app_on_request_holds_up_its_dependents_and_an_incomplete_one_is_refused() {
    let t = &Test::new();
    let lacking = json!({"postBuild": {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}});
    let apps = [
        (
            "manual",
            here(t, json!({"suspend": true})),
            vec![map("manual")],
        ),
        (
            "after",
            here(t, json!({"dependsOn": [{"name": "manual"}]})),
            vec![map("after")],
        ),
        ("lacking", here(t, lacking), vec![map("lacking")]),
    ];
    write_for_flux(t, &apps);
    let lines = with_flux(t, "diff").succeeds().json_lines();
    assert!(
        lines.iter().all(|it| it["changes"][0]["op"] == "create"),
        "{lines:#?}"
    );
    assert!(
        lines[2]["incomplete"].to_string().contains("vars"),
        "{lines:#?}"
    );
    let run = with_flux(t, "deploy -y").fails().leaves_no_trace();
    assert_eq!(
        states(&run),
        "manual=on-request after=planned lacking=failed"
    );

    // The reader finds it in the cluster.
    t.apply(&[map("vars")]);
    let run = with_flux(t, "deploy -y").fails();
    assert_eq!(
        states(&run),
        "manual=on-request after=not-started lacking=up"
    );
    with_flux(t, "deploy -y -l name=manual").succeeds();
    let run = with_flux(t, "deploy -y").succeeds();
    assert_eq!(states(&run), "manual=on-request after=up lacking=up");
}

#[test]
fn an_app_has_only_the_rights_of_its_service_account() {
    let t = &Test::new();
    let [role, binding] = role_and_binding("tenant", &[rule("", "configmaps secrets", "*")]);
    let limited = json!({"serviceAccountName": "tenant", "dependsOn": [{"name": "rights"}]});
    let mut apps = [
        (
            "rights",
            here(t, json!({})),
            vec![account("tenant"), role, binding],
        ),
        ("tenant", here(t, limited), vec![map("own")]),
    ];
    write_for_flux(t, &apps);
    assert_eq!(
        states(&with_flux(t, "deploy -y").succeeds()),
        "rights=up tenant=up"
    );
    apps[1].2.push(account("more"));
    write_for_flux(t, &apps);
    let run = with_flux(t, "deploy -y").fails().leaves_no_trace();
    run.stdout_has(&format!("system:serviceaccount:{}:tenant", t.namespace));
}

#[test]
fn a_namespace_is_shared_although_flux_labels_it_for_each_app() {
    let t = &Test::new();
    let app = |name| (name, json!({}), vec![namespace(&t.namespace)]);
    write_for_flux(t, &[app("a"), app("b")]);
    assert_eq!(states(&with_flux(t, "deploy -y").succeeds()), "a=up b=up");
}

#[test]
fn an_absent_release_is_uninstalled_and_keeps_its_data() {
    let t = Test::new();
    chart(&t, "db", &yaml(&[map("db"), claim("data")]));
    chart(&t, "web", &yaml(&[map("web")]));
    t.helm(&["install", "db", "./db"]).run().succeeds();
    let deploy = |is_web_installed: bool| {
        let release = |name: &str, installed: bool| json!({"name": name, "chart": format!("./{name}"), "namespace": t.namespace, "installed": installed});
        let releases = json!([release("db", false), release("web", is_web_installed)]);
        t.write("helmfile.yaml", format!("releases: {releases}"));
        states(&stack(&t, "deploy -y --json").run().succeeds())
    };
    assert!(deploy(true).starts_with("db=deleted"));
    assert!(lives(&t, "pvc/data") && !t.exists("configmap/db") && t.exists("configmap/web"));
    assert!(t.list(&["secrets", "-l", "name=db"]).is_empty());
    assert_eq!(deploy(false), "db=absent web=deleted");
}

#[test]
fn a_release_that_helm_still_has_can_be_renamed() {
    let t = &Test::new();
    chart(
        t,
        "db",
        &yaml(&[map("{{ .Release.Name }}"), map("db"), claim("data")]),
    );
    t.helm(&["install", "old", "./db"]).run().succeeds();
    let uids = || ["configmap/db", "pvc/data"].map(|it| uid(t, it));
    let before = uids();
    let release = |name: &str| json!({"name": name, "chart": "./db", "namespace": t.namespace, "installed": name == "new"});
    t.write(
        "helmfile.yaml",
        format!("releases: {}", json!([release("old"), release("new")])),
    );
    let run = stack(t, "deploy -y --json").run().succeeds();
    assert!(states(&run).starts_with("old=deleted new="), "{run}");
    run.never_says("helm uninstall");
    assert!(uids() == before && lives(t, "pvc/data") && !t.exists("configmap/old"));
    assert!(t.list(&["secrets", "-l", "name=old"]).is_empty());
}

#[test]
fn a_prune_spares_what_flux_would() {
    let t = &Test::new();
    let spec = json!({"path": "child", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "fleet"}});
    let fields = json!({"metadata": {"namespace": t.namespace}, "spec": here(t, spec)});
    let child = object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        "child",
        fields,
    );
    t.write("repo/child/all.yaml", yaml(&[map("child")]));
    let app = |name, spec, objects| (name, here(t, spec), objects);
    let apps = [
        app("parent", json!({}), vec![map("own"), map("dropped"), child]),
        app("orphan", json!({}), vec![map("orphan")]),
        app("plain", json!({}), vec![map("plain")]),
    ];
    write_for_flux(t, &apps);
    with_flux(t, "deploy -y").succeeds();
    let mut apps = apps;
    apps[1].1["deletionPolicy"] = json!("Orphan");
    write_for_flux(t, &apps);
    with_flux(t, "deploy -y -l name=plain").succeeds();

    // The commit that removes them also turns pruning off.
    let spec = json!({"prune": false, "wait": false});
    write_for_flux(t, &[app("parent", spec, vec![map("own")])]);
    let run = with_flux(t, "deploy -y --prune").succeeds();
    let run = run.stdout_has("app parent above it does not prune; `belay delete -a child");
    run.stdout_has("deletionPolicy: Orphan");
    assert!(!t.exists("configmap/plain") && t.exists("configmap/dropped"));

    let run = with_flux(t, "delete -y --prune").succeeds();
    assert!(states(&run).starts_with("parent=deleted"), "{run}");
    assert!(t.exists("configmap/child") && t.exists("configmap/orphan"));
    let records = t.list(&["configmaps", "-l", "belay.dev/stack"]);
    assert!(!json!(records).to_string().contains(r#"\"parent\":{"#));
}

use serde_json::json;

use super::{config_map, write_app};
use crate::support::Test;

#[test]
fn an_app_is_deployed_from_its_file_with_its_namespaces_secrets() {
    let test = Test::new();
    let values = json!({"values.yaml": "password: open-sesame"});
    test.apply(&[json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "values"}, "stringData": values})]);
    let template = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"password": "${password}"}});
    test.write("served/app.yaml", template.to_string());
    let server = test.serve_files();
    let steps = "[plugin: {name: subst, valuesFrom: [secretRef: {name: values}]}]";
    write_app(
        &test,
        &format!(
            "fetch: [http: {{url: '{}'}}], template: {steps}",
            server.url("served/app.yaml")
        ),
        "",
    );
    let belay = |args: &[&str]| {
        test.belay(args)
            .arg("--app-file=app.yaml")
            .run()
            .never_says("open-sesame")
    };

    belay(&["diff", "--diff-exit-status"])
        .exits(3)
        .stdout_has("settings");
    belay(&["deploy", "-y", "-c"])
        .succeeds()
        .stderr_has("spec.fetch[0] is at sha256:");
    assert_eq!(
        test.get("configmap/settings")["data"]["password"],
        "open-sesame"
    );
    belay(&["diff", "--diff-exit-status"]).exits(2);
    test.belay(&["inspect", "-a", "shop"])
        .run()
        .succeeds()
        .stdout_has("settings");
    belay(&["diff", "--into-ns=default"])
        .succeeds()
        .stdout_has("default/settings");

    std::fs::remove_file(test.path("served/app.yaml")).unwrap();
    belay(&["deploy", "-y"]).fails().stderr_has("404");
    assert!(
        test.exists("configmap/settings"),
        "a failed fetch prunes nothing"
    );
}

#[test]
fn a_carvel_app_keeps_its_record_and_its_kapp_options() {
    let test = Test::new();
    let target = test.another_namespace("target");
    let mut app = json!({"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App", "metadata": {"name": "shop"}, "spec": {
        "serviceAccountName": "deployer",
        "fetch": [{"inline": {"paths": {"a.yml": config_map("moved")}}}],
        "template": [{"ytt": {}}],
        "deploy": [{"kapp": {"intoNs": target}}],
    }});
    let deploy = |app: &serde_json::Value| {
        test.write("app.json", app.to_string());
        test.belay(&["deploy", "-y", "--app-file=app.json"]).run()
    };
    deploy(&app).succeeds();
    test.belay(&["inspect", "-a", "shop.app"])
        .run()
        .succeeds()
        .stdout_has(&target);

    app["spec"]["serviceAccountName"].take();
    app["spec"]["cluster"] = json!({"kubeconfigSecretRef": {"name": "elsewhere"}});
    deploy(&app).fails().stderr_has("--context or --kubeconfig");
}

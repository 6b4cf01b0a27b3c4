//! A kustomization's `helmCharts`, which the bundled Helm renders for the bundled Kustomize.

use serde_json::{Value, json};

use crate::support::Test;

const OBJECTS: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData: {password: {{ randAlphaNum 20 | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  greeting: {{ .Values.greeting }}
  found: {{ dig "data" "v" "nothing" (lookup "v1" "ConfigMap" .Release.Namespace "other") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-test
  annotations: {helm.sh/hook: test}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-hook
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}
"#;

fn write_chart(test: &Test, directory: &str) {
    test.write(
        &format!("{directory}/Chart.yaml"),
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    );
    test.write(&format!("{directory}/values.yaml"), "greeting: default");
    test.write(&format!("{directory}/large.yaml"), "greeting: large");
    test.write(&format!("{directory}/templates/all.yaml"), OBJECTS);
}

#[test]
fn a_deploy_runs_hooks_looks_up_and_keeps_each_releases_password() {
    let test = Test::new();
    write_chart(&test, "app/charts/shop");
    let deploy = |greeting: &str| {
        let first =
            json!({"name": "shop", "releaseName": "a", "valuesInline": {"greeting": greeting}});
        let second = json!({"name": "shop", "nameTemplate": "{{ lower \"B\" }}"});
        let overlay =
            json!({"helmCharts": [first, second], "commonAnnotations": {"by": "overlay"}});
        test.write("app/kustomization.yaml", overlay.to_string());
        test.belay(&["deploy", "-a=shop", "-f=app", "-y"])
            .run()
            .succeeds()
    };
    let passwords = || ["secret/a", "secret/b"].map(|it| test.get(it)["data"]["password"].clone());
    let other = crate::support::manifests::config_map("other", &[("v", "live")]);
    test.deploy("other", &[other]).run().succeeds();

    deploy("hello").stdout_has("a-hook").never_says("a-test");
    let settings = test.get("configmap/a");
    assert_eq!(
        settings["data"],
        json!({"greeting": "hello", "found": "live"})
    );
    assert_eq!(settings["metadata"]["annotations"]["by"], "overlay");
    let first = passwords();
    assert_ne!(first[0], first[1]);

    deploy("again").never_says("a-hook");
    assert_eq!(passwords(), first);
}

#[test]
fn a_chart_is_fetched_and_has_no_right_that_kustomize_lacks() {
    let test = Test::offline();
    write_chart(&test, "shop");
    test.publish("shop", "1.0.0");
    let charts = test.chart_repository(None);
    let chart = json!({
        "name": "shop", "repo": charts.url(""), "version": "1.0.0", "skipHooks": true,
        "valuesFile": "charts/shop-1.0.0/shop/large.yaml",
    });
    test.write(
        "app/kustomization.yaml",
        json!({"helmCharts": [chart]}).to_string(),
    );
    test.write("stack.yaml", "apps: {a: {from: app}}");
    let stack = test
        .belay(&["stack", "render", "--json", "--offline"])
        .run()
        .succeeds();
    assert!(
        stack.json()["incomplete"][0]
            .to_string()
            .contains(&charts.url("shop"))
    );
    assert!(charts.take_requests().is_empty());

    let render = |args: &[&str]| test.belay(&["render", "--json", "-f=app"]).args(args).run();
    let objects = render(&[]).succeeds().json_lines();
    let summary = objects
        .iter()
        .map(|it| json!([it["metadata"]["name"], it["data"]["greeting"]]));
    assert_eq!(
        Value::from_iter(summary),
        json!([["release-name", "large"], ["release-name", null]])
    );

    (render(&["--grant=kustomize=fetch"]).fails()).stderr_has("--grant kustomize=fetch,render");
    let refused = render(&["--grant=kustomize=fetch,render"]).fails();
    refused
        .stderr_has("shop/templates/all.yaml:12")
        .stderr_has("--grant kustomize=fetch,render,lookup");
}

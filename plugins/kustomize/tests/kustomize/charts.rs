//! What `helmCharts` asks of the host. The end-to-end tests have a real chart behind that.

use belay_sdk::{Value, json};

use crate::remote::Fetching;
use crate::{host, objects, render, request};

/// Each chart renders one object, which holds what was asked for.
pub fn echo(argument: &str) -> String {
    let order: Value = serde_json::from_str(argument).expect("the argument is JSON");
    let object = json!({"apiVersion": "a/v1", "kind": "A", "metadata": {"name": order["scope"]}, "order": order});
    json!({"files": [{"name": "a.yaml", "text": object.to_string()}]}).to_string()
}

fn orders(files: &[(&str, &str)]) -> Vec<Value> {
    let chart = [(
        "charts/c/values.yaml",
        "{a: 1, m: {x: 1, y: 1}, l: [1], blank: , none: null}",
    )];
    let mut host = Fetching {
        files: host(&[files, &chart].concat()),
        asked: Vec::new(),
    };
    let objects = objects(&render(&request(), &mut host).expect("it builds"));
    objects.iter().map(|it| it["order"].clone()).collect()
}

#[test]
fn inline_values_join_the_file_as_in_kustomize() {
    let inline = "{a: yes, m: {x: null, z: 2024-01-02}, l: [2]}";
    let cases = [
        (
            "override",
            json!({"a": true, "m": {"y": 1, "z": "2024-01-02"}, "l": [2], "none": null}),
        ),
        (
            "merge",
            json!({"a": 1, "m": {"x": 1, "y": 1, "z": "2024-01-02"}, "l": [1]}),
        ),
        (
            "replace",
            json!({"a": true, "m": {"x": null, "z": "2024-01-02"}, "l": [2]}),
        ),
    ];
    for (merge, want) in cases {
        let text =
            format!("helmCharts: [{{name: c, valuesMerge: {merge}, valuesInline: {inline}}}]");
        let order = &orders(&[("kustomization.yaml", &text)])[0];
        let got: Value =
            serde_json::from_str(order["values"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(got, want, "{merge}");
    }
}

#[test]
fn each_release_has_the_nearest_namespace_and_a_scope_of_its_own() {
    let base =
        "{helmGlobals: {chartHome: ../charts}, helmCharts: [{name: c}, {name: c, namespace: own}]}";
    let old = "{namespace: near, helmChartInflationGenerator: [{chartName: c, chartHome: ../charts, releaseName: old}]}";
    let top =
        "{namespace: top, resources: [old, base], helmCharts: [{name: c}], generators: [g.yaml]}";
    let generator = "{apiVersion: builtin, kind: HelmChartInflationGenerator, metadata: {name: g}, name: c, releaseName: g, namespace: g}";
    let files = [
        ("kustomization.yaml", top),
        ("base/kustomization.yaml", base),
        ("old/kustomization.yaml", old),
        ("g.yaml", generator),
    ];
    let scopes = Value::from_iter(orders(&files).iter().map(|it| it["scope"].clone()));
    assert_eq!(
        scopes,
        json!([
            "g/g",
            "near/old",
            "own/release-name",
            "top/release-name",
            "top/release-name#2"
        ])
    );
}

use serde_json::json;

use super::{config_map, names, render, secret};
use crate::support::Test;

const ECHO: &str = "#@ load('@ytt:data', 'data')\n--- #@ data.values";

#[test]
fn values_come_from_every_kind_of_source_and_the_later_wins() {
    let test = Test::offline();
    let paths =
        json!({"echo.yml": ECHO, "values/1.yml": "{a: path, b: path}", "values/notes.txt": "x"});
    let downward = "{name: app.team, fieldPath: \"metadata.labels['team']\"}, {name: app.cluster, kubernetesVersion: {version: 1.2.3}}";
    let values = format!(
        "path: values, configMapRef: {{name: settings}}, secretRef: {{name: private}}, inline: {{e: [inline]}}, downwardAPI: {{items: [{downward}]}}"
    );
    let beside = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {2.yml: 'c: second', 1.yml: '{b: map, c: first, d: map}'}}\n".to_owned()
        + &secret("private", "values: '{d: open-sesame, e: [secret]}'");
    let with = |more: &str| {
        let spec = format!(
            "fetch: [inline: {{paths: {paths}}}], template: [ytt: {{valuesFrom: [{values}], {more}}}]"
        );
        render(&test, &spec, &beside)
    };
    let want = json!({"a": "path", "b": "map", "c": "second", "d": "open-sesame", "e": ["inline"], "app": {"team": "blue", "cluster": "1.2.3"}});
    assert_eq!(with("paths: [echo.yml]").succeeds().json_lines(), [want]);

    let failing =
        json!({"fail.yml": "#@ load('@ytt:data', 'data')\n#@ fail('got ' + data.values.d)"});
    let failed = with(&format!("paths: [echo.yml], inline: {{paths: {failing}}}")).fails();
    failed
        .stderr_has("inline/fail.yml:2")
        .never_says("open-sesame");
    with("paths: [config]")
        .fails()
        .stderr_has("spec.template[0]")
        .stderr_has("start with: echo.yml, values");
}

#[test]
fn a_step_reads_the_output_before_it_unless_it_names_paths() {
    let test = Test::offline();
    let name = "{{ .Release.Name }}.{{ .Release.Namespace }}.{{ .Capabilities.KubeVersion.Minor }}.{{ .Capabilities.APIVersions.Has \"a/v1\" }}";
    let rename = "#@ load('@ytt:overlay', 'overlay')\n#@overlay/match by=overlay.all\n---\nmetadata:\n  #@overlay/replace via=lambda old, _: 'new-' + old\n  name:";
    let paths = json!({
        "chart/Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}",
        "chart/templates/a.yaml": config_map(&format!("'{name}'")),
        "rename.yml": rename,
        "base/kustomization.yaml": "resources: [plain.yml]",
        "base/plain.yml": config_map("plain"),
        "prod/kustomization.yaml": "{resources: [../base], namePrefix: prod-}",
    });
    let helm = "helmTemplate: {path: chart, name: db, namespace: data, kubernetesVersion: {version: 1.30.0}, kubernetesAPIs: {groupVersions: [a/v1]}}";
    for (steps, want) in [
        (format!("{helm}, ytt: {{}}"), "db.data.30.true"),
        (
            format!("{helm}, ytt: {{paths: ['-', rename.yml]}}"),
            "new-db.data.30.true",
        ),
        (format!("{helm}, ytt: {{paths: [base/plain.yml]}}"), "plain"),
        (
            "plugin: {name: kustomize, paths: [prod]}".into(),
            "prod-plain",
        ),
    ] {
        let spec = format!("fetch: [inline: {{paths: {paths}}}], template: [{steps}]");
        assert_eq!(names(render(&test, &spec, "")), [want], "{steps}");
    }
}

#[test]
fn a_plugin_is_pulled_by_its_digest() {
    let test = Test::offline();
    let source = test.registry();
    test.write("own.wasm", belay_test_plugins::templater());
    let reference = source.reference("own:1");
    test.belay(&["plugin", "push", "own.wasm", &reference])
        .run()
        .succeeds();
    let digest = &super::run(&test, "sha256sum own.wasm")[..64];
    let with = |digest: &str| {
        let step = format!(
            "name: own, source: '{reference}', digest: 'sha256:{digest}', options: [mode=pass]"
        );
        render(
            &test,
            &format!("fetch: [inline: {{}}], template: [plugin: {{{step}}}]"),
            "",
        )
    };
    assert_eq!(
        with(digest).succeeds().json_lines()[0]["data"]["app"],
        "shop"
    );
    with(&"0".repeat(64))
        .fails()
        .stderr_has("cannot get plugin `own`");
}

#[test]
fn a_file_that_is_no_good_app_is_refused_with_its_place() {
    let test = Test::offline();
    let refused = render(&test, "fetch: [inline: {}], template: [cue: {}]", "").fails();
    refused
        .stderr_has("app.yaml:1")
        .stderr_has("`cue` is not supported");
    render(&test, "fetch: [git: {uri: a}]", "")
        .fails()
        .stderr_has("spec.fetch[0].git.uri");
    let other = "{apiVersion: kappctrl.k14s.io/v1alpha1, kind: App, metadata: {name: other}}";
    render(&test, "fetch: [inline: {}]", other)
        .fails()
        .stderr_has("shop, other; choose one with -a");
    test.belay(&["render", "--app-file=app.yaml", "-a", "shop"])
        .run()
        .succeeds();
    test.belay(&[
        "render",
        "--app-file=app.yaml",
        "-a",
        "shop",
        "-f",
        "app.yaml",
    ])
    .run()
    .succeeds()
    .stdout_has("name: other");
    test.write("app.yaml", config_map("a"));
    test.belay(&["render", "--app-file=app.yaml"])
        .run()
        .fails()
        .stderr_has("has no App");
}

#[test]
fn ytt_is_strict_when_its_step_says_so() {
    let test = Test::offline();
    let with = |strict: bool| {
        let fetch = "fetch: [inline: {paths: {a.yml: 'mode: 0644'}}]";
        render(
            &test,
            &format!("{fetch}, template: [ytt: {{strict: {strict}}}]"),
            "",
        )
    };
    with(false).succeeds();
    with(true)
        .fails()
        .stderr_has("a.yml:1")
        .stderr_has("strict");
}

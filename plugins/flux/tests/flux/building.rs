//! The objects of a Kustomization.

use super::*;

fn build(spec: &str, files: Files) -> Value {
    let entry = kustomization("a", spec);
    let files = [files, &[("ks.yaml", &entry)]].concat();
    let mut app = read(&files, "ks.yaml").remove("a").unwrap();
    app["deployed"] = objects(&render(&files, items(&app["spec"]["steps"]), None, true)).into();
    app
}

#[test]
fn a_missing_kustomization_is_made_of_what_is_not_ignored() {
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|it| core("ConfigMap", it, ""));
    let files = [
        ("a/a.yml", a.as_str()),
        ("a/data.json", "{}"),
        ("a/own/kustomization.yaml", "resources: [b.yaml]"),
        ("a/own/b.yaml", &b),
        ("a/own/unlisted.yaml", "not: an object"),
        ("a/deep/c.yaml", &c),
        ("a/deep/.sops.yaml", &d),
    ];
    let cases = [
        (("none", ""), "a b c"),
        ((".sourceignore", "unrelated"), "a b c d"),
        ((".sourceignore", "/*\r\n!/a/\r\ndeep/\r\n!c.*"), "a b c"),
        (("a/.sourceignore", "# no more\n/own\n**/.s?ps.yaml"), "a c"),
        (("a/deep/.sourceignore", "*.y[a]ml"), "a b"),
    ];
    for (rules, want) in cases {
        let app = build("", &[&files[..], &[rules]].concat());
        assert_eq!(names(&app).join(" "), want, "{rules:?}: {}", app["lacks"]);
    }
}

#[test]
fn the_spec_edits_the_kustomization() {
    let own =
        "resources: [p.yaml]\nnamePrefix: old-\nimages: [{name: web, newName: site, newTag: 1}]";
    let pod = core("Pod", "p", "spec: {containers: [{name: c, image: web}]}");
    let spec = "targetNamespace: shop, namePrefix: new-, images: [{name: web, newTag: '2'}], \
                components: [../absent], ignoreMissingComponents: true, commonMetadata: {annotations: {team: a}}, \
                patchesJson6902: [{target: {kind: Pod, name: p}, patch: [{op: add, path: /spec/hostname, value: h}]}]";
    let app = build(spec, &[("a/kustomization.yaml", own), ("a/p.yaml", &pod)]);
    assert_eq!(app["lacks"], json!([]));
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "a", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    let metadata = json!({"name": "new-p", "namespace": "shop", "annotations": {"team": "a"}, "labels": labels});
    let spec = json!({"hostname": "h", "containers": [{"name": "c", "image": "site:2"}]});
    assert_eq!(
        app["objects"],
        json!([{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}])
    );
    assert!(app["deployed"][0]["metadata"]["labels"].is_null());
}

#[test]
fn substitution_works_on_the_text() {
    let map = core(
        "Thing",
        "t",
        "spec: {number: '${n}', text: 'a: ${n}', script: \"$${n}\\n${s}\\n\"}",
    );
    let secret = core("Secret", "s", "stringData: {s: \"hid\\nden\", 'n': '1'}");
    let spec = "postBuild: {substitute: {'n': '2'}, substituteFrom: [{kind: Secret, name: s}]}";
    let app = build(spec, &[("a/t.yaml", &(map + &secret))]);
    assert_eq!(
        app["objects"][1]["spec"],
        json!({"number": 2, "text": "a: 2", "script": "${n}\nhidden\n"})
    );
    assert!(
        !app["spec"]["steps"][2]["options"]
            .to_string()
            .contains("hidden")
    );
    assert_eq!(app["incomplete"], json!([]));
}

#[test]
fn an_unset_variable_is_shown_but_not_deployed() {
    let map = core("ConfigMap", "c", "data: {v: 'a${typo}'}");
    let app = build("postBuild: {substitute: {v: x}}", &[("a/c.yaml", &map)]);
    assert_eq!(
        (&app["objects"][0]["data"]["v"], &app["deployed"]),
        (&json!("a"), &json!([]))
    );
    assert!(text(&app["lacks"][0]).contains("typo"));
    assert_eq!(
        build("", &[("a/c.yaml", &map)])["deployed"][0]["data"]["v"],
        "a${typo}"
    );
}

#[test]
fn a_deploy_gets_annotations_only_where_flux_asks() {
    let ignore = |selector| {
        format!(
            "ignore: [{{paths: [/data/a, /data/b], target: {{kind: 'Config.*', labelSelector: '{selector}'}}}}]"
        )
    };
    let cases = [
        ("", "", json!(null)),
        (
            "prune: false",
            "",
            json!({"belay.dev/delete-strategy": "orphan"}),
        ),
        (
            "force: true",
            "",
            json!({"belay.dev/update-strategy": "fallback-on-replace"}),
        ),
        (
            "force: true",
            "ssa: IfNotPresent",
            json!({"belay.dev/update-strategy": "skip"}),
        ),
        (
            "healthChecks: [{kind: ConfigMap, name: c, namespace: flux-system}]",
            "",
            json!(null),
        ),
        (
            "healthChecks: [{kind: ConfigMap, name: other}]",
            "",
            json!({"belay.dev/disable-wait": ""}),
        ),
        (
            &ignore("tier in (a, b),!x"),
            "",
            json!({"belay.dev/leave-fields": "/data/a, /data/b"}),
        ),
        (&ignore("tier!=a"), "", json!(null)),
    ];
    for (spec, mark, want) in cases {
        let mark = if mark.is_empty() {
            String::new()
        } else {
            format!("kustomize.toolkit.fluxcd.io/{mark}")
        };
        let map = core("ConfigMap", &format!("c, labels: {{tier: a, {mark}}}"), "");
        let app = build(spec, &[("a/c.yaml", &map)]);
        assert_eq!(
            app["deployed"][0]["metadata"]["annotations"], want,
            "{spec} {mark}"
        );
        assert!(app["objects"][0]["metadata"]["annotations"].is_null());
    }
    let spec = "healthCheckExprs: [{apiVersion: a.test/v1, kind: A, current: 'true'}]";
    assert_eq!(
        build(spec, &[("a/none.txt", "")])["deployed"][0]["kind"],
        "WaitRules"
    );
}

//! What a release becomes.

use belay_sdk::{Value, json};

use crate::{all, layers, option, read, read_with};

fn release(state: &str, fields: &str, files: &[(&str, &str)]) -> Value {
    let state = format!("{state}\nreleases:\n- {{name: a, {fields}}}");
    read(&[&[("h.yaml", &*state)], files].concat()).remove(0)
}

#[test]
fn settings_become_options() {
    let cases = [
        ("", "", json!({})),
        (
            "",
            "wait: false, createNamespace: no",
            json!({"wait": false, "createNamespace": false}),
        ),
        (
            "wait: false",
            "atomic: true",
            json!({"rollbackOnFailure": true}),
        ),
        (
            "wait: true, timeout: 60",
            "wait: false",
            json!({"wait": false, "waitTimeout": "60s"}),
        ),
        (
            "historyMax: 0, args: ['--timeout 2m', --no-hooks]",
            "timeout: 5",
            json!({"historyMax": 1000, "waitTimeout": "120s", "skipHooks": true}),
        ),
    ];
    for (defaults, own, mut want) in cases {
        want.as_object_mut()
            .unwrap()
            .entry("createNamespace")
            .or_insert(true.into());
        want["allowEmpty"] = true.into();
        let app = release(
            &format!("helmDefaults: {{{defaults}}}"),
            &format!("chart: ./c, {own}"),
            &[],
        );
        assert_eq!(app["spec"]["options"], want, "{defaults}; {own}");
    }
}

#[test]
fn charts_become_sources() {
    let state = "repositories: [{name: r, url: 'https://host/r/'}, {name: o, url: 'host:5000/o', oci: true}]";
    let chart = |version, url| json!({"chart": {"name": "x", "version": version, "repository": {"url": url}}});
    let artifact = |url, version| json!({"artifact": {"url": url, "version": version}});
    let cases = [
        ("chart: c", json!({"local": {"path": "c"}})),
        ("chart: r/x, version: 1.10", chart("1.10", "https://host/r")),
        (
            "chart: r/x, devel: true",
            chart(">0.0.0-0", "https://host/r"),
        ),
        ("chart: added/x", chart("", "@added")),
        (
            "chart: o/x, version: ~1",
            artifact("oci://host:5000/o/x", "~1"),
        ),
        (
            "chart: 'oci://host:1/x:2.0.0'",
            artifact("oci://host:1/x", "2.0.0"),
        ),
        (
            "chart: 'oci://host/x', version: '1.0.0@sha256:ab'",
            artifact("oci://host/x", "sha256:ab"),
        ),
        (
            "chart: 'https://host/x.tgz'",
            json!({"http": {"url": "https://host/x.tgz"}}),
        ),
        (
            "chart: 'git::https://host/r.git//web?ref=v1'",
            json!({"git": {"url": "https://host/r.git", "ref": "v1", "subPath": "web"}}),
        ),
    ];
    for (fields, want) in cases {
        let app = release(state, fields, &[("remote/web/Chart.yaml", "")]);
        assert_eq!(app["spec"]["sources"], json!([want]), "{fields}");
    }
    let lock = [(
        "h.lock",
        "dependencies: [{name: x, version: 2.0.0}, {name: x, version: 1.2.0}]",
    )];
    let locked = release(state, "chart: r/x, version: ^1", &lock);
    assert_eq!(
        locked["spec"]["sources"][0],
        chart("1.2.0", "https://host/r")
    );
    let stale = release(state, "chart: r/x, version: ^3", &lock);
    assert_eq!(
        stale["error"],
        "h.yaml:3: `h.lock` has no x ^3; run `helmfile deps`, or delete it"
    );
}

#[test]
fn a_login_is_read_only_for_the_releases_that_need_it() {
    let state = "repositories:\n- {name: my-repo, url: 'https://a'}\n- {name: denied, url: 'https://b'}\nreleases:\n\
                 - {name: a, chart: my-repo/x}\n- {name: b, chart: denied/x}\n- {name: c, chart: ./c}\n- {name: d, chart: ./d}";
    let apps = read(&[
        ("h.yaml", state),
        (
            "d/Chart.yaml",
            "dependencies: [{name: x, repository: '@my-repo'}]",
        ),
    ]);
    assert_eq!(
        all(&apps, "/logins/0/password"),
        json!(["pw", null, null, "pw"])
    );
    assert_eq!(
        all(&apps, "/error"),
        json!([
            null,
            "h.yaml:3: pass --allow-env DENIED_USERNAME",
            null,
            null
        ])
    );
    assert_eq!(
        apps[3]["spec"]["steps"][0]["options"],
        json!(["repository=my-repo=https://a"])
    );
}

#[test]
fn values_keep_their_order_and_secrets_are_marked() {
    let fields = "chart: ./c, secrets: [s.yaml], values: [v.yaml.gotmpl, {a: {open: 1, pw: 'ref+file://s.yaml#/pw'}}], \
                  valuesTemplate: [{t: '{{ .Release.Name }}'}], setString: [{name: s, value: 1}], \
                  set: [{name: f, file: s.yaml}, {name: c, value: 'a,b'}, {name: e, value: ''}, {name: p, value: 'ref+echo://hidden'}]";
    let app = release(
        "",
        fields,
        &[
            ("v.yaml.gotmpl", "v: {{ env `COLOUR` }}"),
            ("s.yaml", "pw: hunter2"),
        ],
    );
    let want = json!([
        {"t": "a"}, {"v": "red"}, {"a": {"open": 1}}, {"secret": r#"{"a":{"pw":"hunter2"}}"#}, {"file": "s.yaml"},
        {"set": r"c=a\,b"}, {"set": "p=hidden"}, {"setString": "s=1"}, {"setFile": "f=s.yaml"},
    ]);
    assert_eq!(layers(&app), want);
    assert_eq!(
        app["spec"]["steps"][1]["values"],
        json!([{"file": "s.yaml"}, {"secret": r#"{"hidden":["hidden"]}"#}])
    );
}

#[test]
fn no_values_are_not_the_last_revisions() {
    assert_eq!(
        layers(&release("", "chart: ./c", &[])),
        json!([{"inline": {}}])
    );
}

#[test]
fn one_release_changes_no_values_of_another() {
    let state = "values: [{m: {}}]\nreleases: [{name: a, chart: ./c, values: [v.gotmpl]}, {name: b, chart: ./c, values: [v.gotmpl]}]";
    let apps = read(&[
        ("h.yaml", state),
        ("v.gotmpl", "{{ set .Values.m .Release.Name 1 | toYaml }}"),
    ]);
    assert_eq!(layers(&apps[1]), json!([{"b": 1}]));
}

#[test]
fn needs_lead_only_to_what_is_deployed() {
    let state = "values: [{x: {enabled: false}}]\ndefaultInherit: t\ntemplates: {t: {chart: ./c, namespace: one}}\nreleases:\n\
                 - {name: a, condition: x.enabled}\n- {name: a, kubeContext: 'arn/x'}\n- {name: gone, installedTemplate: '{{ .Values.x.enabled }}'}\n\
                 - {name: b, needs: [a, gone, 'arn/x/one/a']}\n- {name: b, condition: x.enabled}";
    let apps = read(&[("h.yaml", state)]);
    assert_eq!(
        all(&apps, "/presence"),
        json!(["skipped", "deployed", "absent", "deployed"])
    );
    assert_eq!(apps[3]["spec"]["dependsOn"], json!(["arn/x:one:a"]));
    let moved = read_with(&[("h.yaml", state)], |it| {
        (it.namespace, it.context) = (Some("two".into()), Some("k".into()))
    });
    assert_eq!(
        all(&moved.unwrap(), "/spec/dependsOn"),
        json!([[], [], ["k:two:a"]])
    );
}

#[test]
fn a_hook_that_applies_manifests_is_an_app_of_its_own() {
    let state = "templates: {t: {chart: ./c, hooks: [{events: [presync], kubectlApply: {filename: crds.yaml}},\n  \
                 {events: [postsync], kubectlApply: {kustomize: c}}, {events: [cleanup], command: echo}]}}\n\
                 releases: [{name: a, inherit: {template: t}}, {name: b, inherit: {template: t}, needs: [a]}]";
    let apps = read_with(&[("h.yaml", state), ("crds.yaml", "")], |it| {
        it.options = vec![option("skip-hooks", "true")]
    })
    .unwrap();
    assert_eq!(
        all(&apps, "/spec/name"),
        json!(["before-crds-yaml", "after-c", "a", "b"])
    );
    let before = "hook  before-crds-yaml";
    assert_eq!(
        all(&apps, "/spec/dependsOn"),
        json!([[], ["::a", "::b"], [before], ["::a", before]])
    );
}

#[test]
fn what_a_deploy_cannot_do_is_still_rendered() {
    for fields in [
        "verify: true",
        "reuseValues: true",
        "enableDNS: true",
        "cascade: orphan",
    ] {
        let app = release("", &format!("chart: ./c, {fields}"), &[]);
        let (lack, key) = (
            app["incomplete"][0].as_str().unwrap(),
            fields.split(':').next().unwrap(),
        );
        assert!(
            lack.starts_with(&format!("h.yaml:3: `{key}")) && app["error"].is_null(),
            "{lack}"
        );
    }
}

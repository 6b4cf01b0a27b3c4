//! Each fault is named, with its file and line.

use belay_sdk::template::{MemoryHost, TextFile, ValueLayer};

use crate::{read, read_with};

#[test]
fn a_bad_state_fails_the_stack() {
    let cases = [
        ("", "1: the state is empty"),
        (
            "releases:\n- name: a\n  chrat: c",
            "3: `chrat` is not a field of `releases`",
        ),
        (
            "helmDefaults:\n  wait: soon",
            "2: `wait` takes true or false",
        ),
        (
            "values: []\nvalues: []",
            "2: the key `values` is there twice",
        ),
        (
            "environments: {}\nreleases: []",
            "2: `environments` and `releases` cannot be in one part",
        ),
        (
            "releases: []\n---\nbases: []",
            "3: `bases` must come before",
        ),
        (
            "values: []\n---\n\nkubeVersion: {{ .Values.none }}",
            "4: `.Values.none` cannot be read: the map has no key `none`",
        ),
        (
            "{{ range until 5 }}\n\n{{ end }}\nbad: 1",
            "4: `bad` is not a field",
        ),
        (
            "kubeVersion: {{ exec `date` list }}",
            "1: `exec` runs a program",
        ),
        (
            "kubeVersion: {{ requiredEnv `NONE` }}",
            "1: the required variable `NONE` is not set",
        ),
        (
            "kubeVersion: {{ env `DENIED` }}",
            "1: pass --allow-env DENIED",
        ),
        ("values:\n- none.yaml", "2: `none.yaml` does not exist"),
        (
            "values: ['s3://bucket/v.yaml']",
            "1: Belay cannot fetch `s3://`",
        ),
        ("bases: [h.gotmpl]", "1: a base cannot have `bases`"),
        ("helmfiles: [h.gotmpl]", "1: `helmfiles` may nest 16 deep"),
        (
            "helmfiles: [{path: x, inherits: [releases]}]",
            "1: `inherits` takes only",
        ),
        ("releases:\n- name: a", "2: a release needs a `chart`"),
        (
            "releases:\n- {name: a, chart: c, condition: a.enabled}",
            "2: the state's values have no map for `a.enabled`",
        ),
        (
            "releases:\n- {name: '{{`{{ .Release.Name }}`}}x', chart: c}",
            "2: the release's templates still change",
        ),
        (
            "templates: {t: {inherit: [{template: t}]}}\nreleases: [{inherit: [{template: t}]}]",
            "1: templates inherit in a cycle",
        ),
        (
            "helmDefaults: {args: [--dry-run]}\nreleases: [{name: a, chart: c}]",
            "1: `--dry-run` in the `args`",
        ),
    ];
    for (state, want) in cases {
        let got = read_with(&[("h.gotmpl", state)], |_| {}).unwrap_err();
        assert!(
            got.starts_with(&format!("h.gotmpl:{want}")),
            "{state}: {got}"
        );
    }
}

#[test]
fn an_unknown_environment_is_an_error() {
    let state = "\nenvironments: {dev: {}, prod: {}}\n---\nreleases: [{name: {{ .Values.name }}, chart: c}]";
    let got = read_with(&[("h.gotmpl", state)], |it| {
        it.environment = Some("prd".into())
    });
    assert_eq!(
        got.unwrap_err(),
        "h.gotmpl:2: there is no environment `prd`, only dev, prod"
    );
}

#[test]
fn a_bad_release_fails_alone() {
    let cases = [
        ("chart: ./none", "h.yaml:3: the chart `none` does not exist"),
        (
            "chart: plugin/x",
            "h.yaml:1: repository `plugin` needs Helm's plugin for `s3://`",
        ),
        (
            "chart: c, needs: [other/good]",
            "h.yaml:3: `needs` names `other/good`",
        ),
        (
            "chart: c, postRenderer: ./x",
            "h.yaml:3: `postRenderer` runs a program",
        ),
        (
            "chart: c, hooks: [{events: [presync], command: make}]",
            "h.yaml:3: the presync entry of `hooks` runs `make`",
        ),
        (
            "chart: c, values: [{a: 'ref+vault://x#/y'}]",
            "h.yaml:3: `ref+vault://` is not supported",
        ),
        (
            "chart: c, values: ['*.gotmpl']",
            "h.yaml:3: `*.gotmpl` matches several files",
        ),
        (
            "chart: c, values: ['{{ .Release.None }}']",
            "h.yaml:3: `.Release.None` cannot be read",
        ),
        (
            "chart: c, values: [exec.gotmpl]",
            "exec.gotmpl:2: `exec` runs a program",
        ),
        (
            "chart: c, values: [yaml.gotmpl]",
            "yaml.gotmpl:2: invalid YAML",
        ),
    ];
    for (fields, want) in cases {
        let state = format!(
            "repositories: [{{name: plugin, url: 's3://b'}}]\nreleases:\n- {{name: bad, {fields}}}\n- {{name: good, chart: c}}"
        );
        let apps = read(&[
            ("h.yaml", &state),
            ("exec.gotmpl", "\na: {{ exec `x` list }}"),
            ("yaml.gotmpl", "{{ repeat 9 \"\\n\" }}a: 1\nb: c: d"),
        ]);
        let got = apps[0]["error"].as_str().unwrap_or_default();
        assert!(
            got.starts_with(want) && apps[1]["error"].is_null(),
            "{fields}: {got}"
        );
    }
}

#[test]
fn a_reference_in_a_file_of_secrets_is_not_deployed_as_text() {
    let mut host = MemoryHost::default();
    let mut request = host.request("a", &[]);
    request.values = vec![ValueLayer::File(TextFile::new(
        "s.yaml",
        "a: 1\nb: ref+vault://x",
    ))];
    let failure = belay_helmfile::render(&request, &mut host).unwrap_err();
    assert_eq!(
        (&*failure.trace[0].file, failure.trace[0].line),
        ("s.yaml", Some(2))
    );
}

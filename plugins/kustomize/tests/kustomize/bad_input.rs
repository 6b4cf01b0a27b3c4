//! Errors name the cause, the file and the line, and show the line unless it may be secret.

use belay_sdk::template::{Setting, ValueLayer};

use crate::{build, host, render, request};

const POD: &str = "\
apiVersion: v1
kind: Pod
metadata: {name: p, namespace: n1}
spec: {priority: 1, containers: [{name: c}]}
";

/// `fields` start on the kustomization's second line. `other` is the text of `other.yaml`.
fn error(fields: &str, other: &str) -> String {
    let files = [
        (
            "kustomization.yaml",
            &*format!("resources: [pod.yaml]\n{fields}"),
        ),
        ("pod.yaml", POD),
        ("other.yaml", other),
        ("base/kustomization.yaml", other),
        ("../outside.yaml", POD),
        ("../kustomization.yaml", "resources: []"),
    ];
    build(&files).expect_err(fields)
}

#[test]
fn mistakes_in_a_kustomization_are_shown_at_their_line() {
    let cases = [
        ("resourcez: []", "unknown field `resourcez`"),
        ("bases: pod.yaml", "`bases` must be a list"),
        ("bases: [nothing]", "`app/nothing` does not exist"),
        ("bases: [../outside.yaml]", "is not in or below `app`"),
        ("bases: [..]", "which Kustomize counts as a cycle"),
        ("bases: [/app/base]", "must be a relative path"),
        (
            "kind: Deployment",
            "must be one of: Kustomization, Component",
        ),
        (
            "apiVersion: kustomize.toolkit.fluxcd.io/v1",
            "kustomize.config.k8s.io/v1beta1",
        ),
        (
            "images: [{name: a, newTag: 1.10}]",
            "`newTag` must be text: put it in quotes",
        ),
        (
            "replicas: [{name: p, count: 2}]",
            "nothing named `p` is of a kind with replicas",
        ),
        (
            "helmCharts: [{chartName: web}]",
            "unknown field `chartName`",
        ),
        ("helmCharts: [{repo: x}]", "`name` must be given"),
        (
            "helmCharts: [{name: a, releaseName: a, nameTemplate: a}]",
            "exclude each other",
        ),
        ("patches: [{target: {}}]", "needs `path` or `patch`"),
        (
            "patches: [{patch: '[{op: remove, path: /a}]'}]",
            "needs a `target`",
        ),
        (
            "patches: [{path: pod.yaml, target: {name: '('}}]",
            "invalid regular expression",
        ),
        (
            "patches: [{path: pod.yaml, target: {labelSelector: 'a b'}}]",
            "`a b` is not a valid selector",
        ),
        (
            "configMapGenerator: [{name: c, behavior: merge}]",
            "there is no ConfigMap `c`",
        ),
        (
            "configMapGenerator: [{name: c, literals: [a=1, a=2]}]",
            "the key `a` is given twice",
        ),
        (
            "replacements: [{source: {name: q}, targets: []}]",
            "selects no resource",
        ),
        (
            "replacements: [{source: {fieldPath: a.b}, targets: []}]",
            "`a.b` is missing",
        ),
        (
            "replacements: [{sourceValue: a, targets: [{select: {}, fieldPaths: [b]}]}]",
            "there is no `b`",
        ),
        (
            "vars: [{name: V, objref: {kind: Pod, name: q}}]",
            "the var `V` names no resource",
        ),
        (
            "sortOptions: {order: random}",
            "must be one of: legacy, fifo",
        ),
        ("openapi: {version: v1.34.0}", "v1.21.2"),
        ("components: [pod.yaml]", "must be a directory"),
    ];
    for (fields, want) in cases {
        let error = error(fields, "");
        assert!(error.contains(want), "{error}");
        assert!(
            error.contains(&format!("\napp/kustomization.yaml:2 | {fields}")),
            "{error}"
        );
    }
}

#[test]
fn mistakes_in_other_files_are_shown_there() {
    const LISTED: &str = "bases: [other.yaml]";
    const PATCH: &str = "patches: [{path: other.yaml, target: {}}]";
    const TRANSFORMER: &str = "transformers: [other.yaml]";
    let function = "apiVersion: a.test/v1\nkind: Fn\nmetadata:\n  name: f\n  annotations:\n    config.kubernetes.io/function: 'container: {image: i}'";
    let deep = format!("a: {}{}", "[".repeat(200), "]".repeat(200));
    let aliases: String = (1..40)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    let cases = [
        (
            LISTED,
            "a: 1\nb: c: d",
            "invalid YAML",
            "other.yaml:2 | b: c: d\napp/kustomization.yaml:2",
        ),
        (
            LISTED,
            "a: 1\na: 2",
            "duplicate key `a`",
            "other.yaml:2 | a: 2",
        ),
        (
            LISTED,
            "---\nkind: Pod",
            "it has no `metadata.name`",
            "other.yaml:2 | kind: Pod",
        ),
        (
            LISTED,
            "name: {{ .Name }}",
            "a template that was not rendered",
            "other.yaml:1",
        ),
        (
            LISTED,
            POD,
            "is there twice; the other is from app/pod.yaml:1",
            "other.yaml:1",
        ),
        (
            LISTED,
            &deep,
            "deeper than the limit of 100 levels",
            "other.yaml:1",
        ),
        (
            LISTED,
            &format!("a0: &a0 x\n{aliases}"),
            "aliases expand past the limit",
            "other.yaml:",
        ),
        (
            "bases: [base]",
            "# nothing",
            "is empty",
            "base/kustomization.yaml:1",
        ),
        (
            "bases: [base]",
            "kind: Component",
            "list it under `components`",
            "kustomization.yaml:2",
        ),
        (
            PATCH,
            "- {op: test, path: /kind, value: Pod}\n- {op: remove, path: /a/b}",
            "`/a` does not exist",
            "other.yaml:2 | - {op: remove, path: /a/b}\napp/pod.yaml:1",
        ),
        (
            PATCH,
            "{kind: Pod, metadata: {name: p}, spec: []}",
            "spec: the patch has a list where the object has a map",
            "other.yaml:1",
        ),
        (
            PATCH,
            "{kind: Pod, metadata: {name: p}, spec: {containers: [{image: i}]}}",
            "has no `name` to merge it by",
            "other.yaml:1",
        ),
        (
            "patches: [{path: other.yaml}]",
            "{apiVersion: v1, kind: Pod, metadata: {name: p}}",
            "there is Pod `p` (v1, namespace `n1`)",
            "other.yaml:1",
        ),
        (
            "patches:\n- target: {}\n  patch: |\n    - op: add\n      path: /a\n    - op: drop",
            "",
            "`op` must be one of",
            "kustomization.yaml:7 | - op: drop",
        ),
        (
            "patchesStrategicMerge:\n- |\n  kind: Pod\n  a: b: c",
            "",
            "invalid YAML",
            "kustomization.yaml:5 | a: b: c",
        ),
        (
            "replacements: [{sourceValue: a, targets: [{select: {}, fieldPaths: [spec.priority]}]}]",
            "",
            "`spec.priority` was written as an integer",
            "pod.yaml:1",
        ),
        (
            TRANSFORMER,
            function,
            "Fn `f` (a.test/v1) is a container plugin",
            "other.yaml:1",
        ),
        (
            "generators: [other.yaml]",
            "{apiVersion: a.test/v1, kind: Sops, metadata: {name: s}}",
            "Sops `s` (a.test/v1) is an executable plugin",
            "other.yaml:1",
        ),
        (
            TRANSFORMER,
            "{apiVersion: builtin, kind: Nope, metadata: {name: s}}",
            "no built-in transformer `Nope`",
            "other.yaml:1",
        ),
    ];
    for (fields, other, message, place) in cases {
        let error = error(fields, other);
        assert!(
            error.contains(message) && error.contains(&format!("\napp/{place}")),
            "{error}"
        );
    }
}

#[test]
fn a_cycle_is_named() {
    let files = [
        ("kustomization.yaml", "resources: [../a]"),
        ("../a/kustomization.yaml", "resources: [../b]"),
        ("../b/kustomization.yaml", "resources: [../a]"),
    ];
    let want = "these kustomizations form a cycle: a → b → a\n\
        b/kustomization.yaml:1 | resources: [../a]\na/kustomization.yaml:1\napp/kustomization.yaml:1";
    assert_eq!(build(&files).unwrap_err(), want);
}

#[test]
fn a_reference_that_could_mean_two_resources_is_refused() {
    let files = [
        ("kustomization.yaml", "resources: [../a, ../b, pod.yaml]"),
        (
            "pod.yaml",
            "{kind: Pod, apiVersion: v1, metadata: {name: p}, spec: {imagePullSecrets: [{name: s}]}}",
        ),
        ("../a/kustomization.yaml", "secretGenerator: [{name: s}]"),
        (
            "../b/kustomization.yaml",
            "{secretGenerator: [{name: s}], patches: [{target: {}, patch: '[{op: replace, path: /metadata/name, value: t}]'}]}",
        ),
    ];
    let error = build(&files).unwrap_err();
    assert!(error.contains("`s` could mean Secret `s-"), "{error}");
}

#[test]
fn a_line_that_may_hold_a_secret_is_not_shown() {
    let cases = [
        ("secretGenerator:\n- name: s\n  literals:\n  - hunter2", ""),
        (
            "secretGenerator:\n- name: s\n  literals: [a=hunter2, a=hunter2]",
            "",
        ),
        (
            "bases: [other.yaml]",
            "kind: Secret\nstringData:\n  a: hunter2: x",
        ),
        (
            "patches: [{path: other.yaml, target: {kind: Secret}}]",
            "- {op: add, path: /data/a, value: hunter2, ]",
        ),
    ];
    for (fields, other) in cases {
        let error = error(fields, other);
        assert!(
            error.contains(".yaml:") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn values_and_unknown_options_are_refused() {
    let (mut with_values, mut with_option) = (request(), request());
    with_values.values.push(ValueLayer::Set("a=b".into()));
    with_option.options.push(Setting {
        key: "enableHelm".into(),
        value: "true".into(),
    });
    let cases = [
        (with_values, "takes no values"),
        (with_option, "unknown option `enableHelm`"),
        (request(), "`app` has no kustomization.yaml"),
    ];
    for (request, want) in cases {
        let error = render(&request, &mut host(&[("pod.yaml", POD)])).unwrap_err();
        assert!(error.contains(want), "{error}");
    }
}

//! The options with which a reader stands in for another tool's use of Helm.

use belay_sdk::template::{MemoryHost, RenderRequest, Setting, TextFile, ValueLayer};

use crate::support::{Chart, chart_yaml, lines_after, render, request};

const DEPLOYING: &str = r#"{"deploying": true}"#;

fn with(mut request: RenderRequest, options: &[(&str, &str)]) -> RenderRequest {
    let setting = |&(key, value): &(&str, &str)| Setting {
        key: key.into(),
        value: value.into(),
    };
    request.options = options.iter().map(setting).collect();
    request
}

#[test]
fn what_is_assumed_gives_way_to_a_cluster() {
    let chart = Chart::of_template(
        "seen: {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has `x/v1` }}",
    );
    let mut request = with(
        request(),
        &[
            ("assume-kube-version", "1.29.1"),
            ("assume-api-versions", "x/v1"),
        ],
    );
    request.extra = DEPLOYING.into();
    let output = render(&request, &mut chart.host()).unwrap();
    assert_eq!(lines_after("seen: ", &output), ["v1.34.0 false"]);
    (request.extra, request.cluster.version) = ("{}".into(), None);
    let output = render(&request, &mut chart.host()).unwrap();
    assert_eq!(lines_after("seen: ", &output), ["v1.29.1 true"]);
}

#[test]
fn further_inputs_are_subcharts() {
    let mut host = MemoryHost::new([
        ("c/Chart.yaml", chart_yaml("c", "")),
        ("s/Chart.yaml", chart_yaml("s", "")),
        ("s/templates/a.yaml", "seen: {{ .Chart.Name }}".into()),
    ]);
    let options = [
        ("subchart", ""),
        ("subchart", "other"),
        ("subchart", "unused"),
    ];
    let mut request = with(host.request("rel", &["c", "s", "s", "s"]), &options);
    request.values = vec![ValueLayer::Set("unused.enabled=false".into())];
    assert_eq!(
        lines_after("seen: ", &render(&request, &mut host).unwrap()),
        ["other", "s"]
    );
}

#[test]
fn rendered_manifests_get_their_hooks_and_are_no_templates() {
    let text =
        "kind: Job\nmetadata:\n  name: '{{ a }}'\n  annotations: {helm.sh/hook: pre-install}\n";
    let mut request = with(request(), &[("rendered", "true")]);
    (request.inputs, request.extra) = (Vec::new(), DEPLOYING.into());
    request.previous = Some(vec![TextFile::new("a.yaml", text)]);
    let output = render(&request, &mut MemoryHost::default()).unwrap();
    assert!(
        output.contains("{{ a }}") && output.contains("belay.dev/hook: before-install"),
        "{output}"
    );
}

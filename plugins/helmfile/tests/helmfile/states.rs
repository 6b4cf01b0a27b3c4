//! Parts, bases, environments and nested states.

use belay_sdk::json;
use belay_sdk::read::TextFile;

use crate::{all, layers, option, read, read_with};

const SHOW: &str = "\n---\nreleases: [{name: a, chart: ./c, values: [{{ toJson .Values }}]}]\n";

#[test]
fn values_merge_in_their_layers() {
    let cases = [
        (
            "entries replace lists",
            "environments: {default: {values: [{l: [1, 2]}, {l: [null, 3]}]}}",
            json!({"l": [null, 3]}),
        ),
        (
            "layers merge a list with a null",
            "values: [{l: [1, 2]}]\nenvironments: {default: {values: [{l: [null, 3]}]}}",
            json!({"l": [1, 3]}),
        ),
        (
            "null deletes no default",
            "values: [{a: 1}]\nenvironments: {default: {values: [{a: null}]}}",
            json!({"a": 1}),
        ),
        (
            "an environment's defaults",
            "environments: {default: {defaults: [{a: 1, b: 1}], values: [{a: 2}]}}",
            json!({"a": 2, "b": 1}),
        ),
        (
            "fallback",
            "environments: {default: {mergeStrategy: fallback, values: [{a: 1}, {a: 2, b: 2}]}}",
            json!({"a": 1, "b": 2}),
        ),
        (
            "secrets win",
            "environments: {default: {secrets: [v1.yaml], values: [{a: 0}]}}",
            json!({"a": 1}),
        ),
        (
            "a glob, in order",
            "environments: {default: {values: ['v?.yaml']}}",
            json!({"a": 2}),
        ),
        (
            "parts accumulate",
            "values: [{a: 1}]\n---\nvalues: [{b: {{ .Values.a }} }]",
            json!({"a": 1, "b": 1}),
        ),
        ("yes is text", "values: [{a: yes}]", json!({"a": "yes"})),
        (
            "HCL comes last",
            "values: [v.hcl, v1.yaml]",
            json!({"a": "X-2", "b": 2}),
        ),
        (
            "may be missing",
            "environments: {default: {missingFileHandler: Debug, values: [none, v1.yaml]}}",
            json!({"a": 1}),
        ),
    ];
    let hcl =
        "locals {\n x = \"x\"\n}\nvalues {\n a = \"${upper(local.x)}-${hv.b}\"\n b = 1 + 1\n}\n";
    for (name, state, want) in cases {
        let state = format!("{state}{SHOW}");
        let apps = read(&[
            ("h.yaml.gotmpl", &state),
            ("v1.yaml", "a: 1"),
            ("v2.yaml", "a: 2"),
            ("v.hcl", hcl),
        ]);
        assert_eq!(layers(&apps[0]), json!([want]), "{name}");
    }
}

#[test]
fn the_command_line_wins() {
    let state = format!("environments: {{prod: {{values: [{{a: 1, b: 1, l: [1, 2]}}]}}}}{SHOW}");
    let apps = read_with(&[("h.yaml.gotmpl", &state)], |request| {
        request.environment = Some("prod".into());
        request.values = vec![TextFile {
            name: "f".into(),
            text: "{a: 2, b: 2}".into(),
        }];
        request.options = vec![
            option("set", r"b=3,l[1]=true,k\.x=a\,b"),
            option("set-string", "s=1"),
        ];
    });
    let want = json!([{"a": 2, "b": 3, "l": [1, true], "k.x": "a,b", "s": "1"}]);
    assert_eq!(layers(&apps.unwrap()[0]), want);
}

#[test]
fn bases_append_and_parts_replace() {
    let base = "helmDefaults: {wait: true}\nreleases: [{name: base, chart: ./c}]";
    let own = "helmDefaults: {wait: false}\nreleases: [{name: own, chart: ./c}]";
    for (between, want) in [
        ("\n", json!(["base", "own"])),
        ("\r\n---\r\n", json!(["own"])),
    ] {
        let apps = read(&[
            (
                "h.yaml",
                &format!("\u{feff}bases: [sub/b.yaml]{between}{own}"),
            ),
            ("sub/b.yaml", base),
        ]);
        assert_eq!(all(&apps, "/spec/name"), want);
        assert_eq!(apps[0]["spec"]["options"]["wait"], true);
    }
}

#[test]
fn a_child_gets_only_what_its_entry_gives() {
    let parent = "values: [{p: 1}]\ncommonLabels: {team: a}\nhelmfiles:\n\
                  - {path: k/one.yaml.gotmpl, values: [{given: 1}], selectors: [name=a]}\n\
                  - {path: k/one.yaml.gotmpl, inherits: [environments, commonLabels], selectors: ['name!=a']}\n\
                  releases: [{name: last, chart: ./c}]";
    let child = "releases:\n{{ range list `a` `b` }}\n- {name: {{ . }}, chart: ../c, values: [{{ toJson $.Values }}]}\n{{ end }}";
    let files = [("h.yaml", parent), ("k/one.yaml.gotmpl", child)];
    let apps = read(&files);
    assert_eq!(
        [layers(&apps[0]), layers(&apps[1])],
        [json!([{"given": 1}]), json!([{"p": 1}])]
    );
    assert_eq!(all(&apps, "/labels/team"), json!([null, "a", "a"]));
    assert_eq!(all(&apps, "/spec/dependsOn"), json!([[], ["::a"], ["::b"]]));
    assert_eq!(
        apps[1]["declared"],
        json!({"file": "k/one.yaml.gotmpl", "line": 3})
    );
    let apps = read_with(&files, |it| {
        it.options = vec![option("sequential", "false")]
    });
    assert_eq!(all(&apps.unwrap(), "/spec/dependsOn"), json!([[], [], []]));
}

#[test]
fn a_directory_has_states_side_by_side_and_skips_those_of_other_environments() {
    let state = |environment, name| {
        format!("environments: {{{environment}: }}\n---\nreleases: [{{name: {name}, chart: ../c}}]")
    };
    let [a, b, c] = [state("prod", "a"), state("dev", "b"), state("prod", "c")];
    let files = [
        ("helmfile.d/1.yaml", &*a),
        ("helmfile.d/2.yaml", &b),
        ("helmfile.d/3.YML", &c),
    ];
    for (options, want) in [
        (vec![], json!([[], []])),
        (vec![option("sequential", "true")], json!([[], ["::a"]])),
    ] {
        let apps = read_with(&files, |it| {
            (it.entry, it.environment, it.options) = (".".into(), Some("prod".into()), options)
        });
        assert_eq!(all(&apps.unwrap(), "/spec/dependsOn"), want);
    }
}

#[test]
fn a_remote_state_names_the_files_of_its_own_repository() {
    let apps = read(&[
        (
            "h.yaml",
            "helmfiles: ['git::ssh://git@host/r.git@sub/h.yaml?ref=v1']",
        ),
        (
            "remote/sub/h.yaml",
            "releases: [{name: a, chart: ../web, values: [v.yaml]}]",
        ),
        ("remote/sub/v.yaml", "a: 1"),
        ("remote/web/Chart.yaml", ""),
    ]);
    let source = json!([{"git": {"url": "ssh://git@host/r.git", "ref": "v1", "subPath": "web"}}]);
    assert_eq!(
        (&apps[0]["spec"]["sources"], layers(&apps[0])),
        (&source, json!([{"a": 1}]))
    );
}

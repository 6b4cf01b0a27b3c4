use super::*;

const GO: &str = "goTemplate: true";
const FILES: [(&str, &str); 5] = [
    ("apps/A_1/config.json", r#"{"team": {"size": 3}}"#),
    (
        "apps/b/deep/config.json",
        r#"[{"team": {"size": 4}}, {"team": {"size": 5}}]"#,
    ),
    ("apps/c/a.yaml", ""),
    ("apps/.hidden/a.yaml", ""),
    ("apps/file", ""),
];

fn apps(generator: &str, name: &str, more: &str) -> Vec<Value> {
    let template = format!(
        "metadata: {{name: '{name}', labels: {{stage: '{name}'}}}}, \
         spec: {{destination: {{name: in-cluster}}, source: {{repoURL: URL, path: web}}}}"
    );
    let set = object(
        "ApplicationSet",
        "set",
        &format!("generators: [{generator}], template: {{{template}}}, {more}"),
    );
    let clusters = [
        cluster("east", "https://e", "env: prod"),
        cluster("west", "https://w", "env: test"),
    ];
    let has_clusters = !more.contains("goTemplate: false");
    World::new(
        &(set + &clusters[..if has_clusters { 2 } else { 0 }].concat()),
        &FILES,
    )
    .apps()
}

#[test]
fn generators_give_the_parameters_that_argo_cd_gives() {
    let directories =
        "{git: {repoURL: URL, directories: [{path: apps/c, exclude: true}, {path: 'apps/*'}]}}";
    let files = "{git: {repoURL: URL, files: [{path: 'apps/*/config.json'}], pathParamPrefix: p}}";
    let merge = "{merge: {mergeKeys: [name], generators: [{clusters: {values: {x: old}}}, \
        {list: {elements: [{name: west, values: {x: new}}, {name: none}]}}]}}";
    let matrix = "{matrix: {generators: [{list: {elements: [{d: b}, {d: A_1}]}}, \
        {git: {repoURL: URL, files: [{path: 'apps/{{.d}}/*.json'}], values: {own: '{{.path.basename}}', first: '{{.d}}'}}}]}}";
    let cases = [
        (
            "{list: {elements: [{a: x, values: {b: z}}]}}",
            "{{a}}-{{ values.b }}-{{c}}",
            "",
            "x-z-{{c}}",
        ),
        (
            "{list: {elementsYaml: '[{a: {b: X_y}}]'}}",
            "{{normalize .a.b}}",
            GO,
            "x-y",
        ),
        (
            "{list: {elements: [{a: 'One two.three'}]}}",
            "{{slugify 9 .a}}/{{slugify 6 false .a}}",
            GO,
            "one-two/one-tw",
        ),
        (
            "{list: {elements: [{a: x}, {a: z}]}, selector: {matchLabels: {a: z}}}",
            "{{a}}",
            "",
            "z",
        ),
        (
            "{list: {elements: [{a: x}], template: {metadata: {name: 'own-{{a}}'}, spec: {project: ''}}}}",
            "{{a}}",
            "",
            "own-x",
        ),
        (
            "{list: {elements: [{a: x}]}}",
            "{{.a}}{{.b.c | default \"-d\"}}{{.e}}",
            GO,
            "x-d<no value>",
        ),
        ("{clusters: {}}", "{{name}}", "", "east west in-cluster"),
        (
            "{clusters: {selector: {matchLabels: {env: prod}}}}",
            "{{metadata.labels.env}}",
            "",
            "prod",
        ),
        (
            "{clusters: {flatList: true}}",
            "n{{len .clusters}}",
            GO,
            "n3",
        ),
        (
            directories,
            "{{path[0]}}-{{path.basenameNormalized}}",
            "",
            "apps-a-1 apps-b",
        ),
        (directories, "{{index .path.segments 1}}", GO, "A_1 b"),
        (
            files,
            "{{p.path.basename}}{{team.size}}",
            "",
            "A_13 deep4 deep5",
        ),
        (
            files,
            "{{.p.path.filename}}{{.team.size}}",
            GO,
            "config.json3 config.json4 config.json5",
        ),
        (
            merge,
            "{{name}}-{{values.x}}",
            "",
            "east-old west-new in-cluster-old",
        ),
        (
            merge,
            "{{.name}}-{{.values.x}}",
            GO,
            "east-old west-new in-cluster-old",
        ),
        (
            matrix,
            "{{.values.first}}{{.values.own}}{{.team.size}}",
            GO,
            "bdeep4 bdeep5 A_1A_13",
        ),
        (
            "{list: {elements: [{a: x}]}}",
            "a",
            "goTemplate: true, templatePatch: 'metadata: {name: {{.a}} }'",
            "x",
        ),
    ];
    for (generator, name, more, want) in cases {
        let apps = apps(generator, name, more);
        assert_eq!(
            each(&apps, "/spec/name"),
            want,
            "{generator}: {}",
            each(&apps, "/error")
        );
    }
}

#[test]
fn the_set_stands_for_the_apps_that_it_cannot_make() {
    let list = "{list: {elements: [{name: a}]}}";
    let clash = format!("{{matrix: {{generators: [{list}, {{clusters: {{}}}}]}}}}");
    let cases = [
        (
            "{pullRequest: {}}",
            "",
            "error",
            "apps.yaml:2: ApplicationSet `set`: the generator `pullRequest` is not supported",
        ),
        (
            "{list: {element: []}}",
            "",
            "error",
            "`spec.generators[1].list.element` is not supported",
        ),
        (&clash, "", "error", "set `name`"),
        (
            "{git: {repoURL: 'https://far', files: [{path: a}]}}",
            "",
            "incomplete",
            "https://far: it is out of reach",
        ),
        (
            "{clusters: {selector: {matchLabels: {a: b}}}}",
            "goTemplate: false",
            "incomplete",
            "the list of clusters",
        ),
    ];
    for (generator, more, field, want) in cases {
        let apps = apps(&format!("{list}, {generator}"), "{{name}}", more);
        assert_eq!(each(&apps, "/spec/name"), "a set", "{generator}");
        assert!(apps[1][field].to_string().contains(want), "{}", apps[1]);
    }
    let strict = apps(
        list,
        "{{.nmae}}",
        "goTemplate: true, goTemplateOptions: [missingkey=error]",
    );
    assert!(
        each(&strict, "/error").contains("no key `nmae`"),
        "{strict:?}"
    );
    assert!(each(&apps(&format!("{list}, {list}"), "a", ""), "/error").contains("twice"));
}

#[test]
fn a_rolling_sync_orders_the_apps_and_leaves_the_rest_to_a_person() {
    let step = |values, most| {
        format!(
            "{{matchExpressions: [{{key: stage, operator: In, values: [{values}]}}], maxUpdate: {most}}}"
        )
    };
    let steps = [step("test", "100%"), step("qa", "0"), step("a, b", "1")].join(", ");
    let strategy = format!("strategy: {{type: RollingSync, rollingSync: {{steps: [{steps}]}}}}");
    let apps = apps(
        "{list: {elements: [{s: a}, {s: b}, {s: qa}, {s: test}, {s: other}]}}",
        "{{s}}",
        &strategy,
    );
    assert_eq!(
        each(&apps, "/presence"),
        "deployed deployed onRequest deployed onRequest"
    );
    assert_eq!(apps[0]["spec"]["dependsOn"], json!([apps[3]["id"]]));
    assert_eq!(
        apps[1]["spec"]["dependsOn"],
        json!([apps[0]["id"], apps[3]["id"]])
    );
}

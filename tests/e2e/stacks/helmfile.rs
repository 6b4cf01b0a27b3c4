//! Helmfile's states, beside what the real Helmfile makes of them.

use serde_json::{Value, json};

use crate::docs::page::Page;
use crate::support::manifests::{config_map, deployment, yaml};
use crate::support::process::Call;
use crate::support::{Test, repository};

/// Prints the values that it gets.
const SHOW: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\n\
                    data: {values: {{ toJson .Values | quote }}}";

fn helmfile(test: &Test, args: &[&str]) -> Call {
    let call = test.call("helmfile").args(args);
    call.env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1")
}

fn chart(test: &Test, directory: &str, template: &str) {
    let metadata = "{apiVersion: v2, name: show, version: 1.0.0}";
    test.write(&format!("{directory}/Chart.yaml"), metadata);
    test.write(&format!("{directory}/templates/all.yaml"), template);
}

/// Of all apps, by kind and name.
fn objects(render: Call) -> Vec<Value> {
    let apps = render.run().succeeds().json_lines();
    let lists = apps.iter().filter_map(|it| it["objects"].as_array());
    let mut objects = Vec::from_iter(lists.flatten().cloned());
    objects.sort_by_key(|it| json!([it["kind"], it["metadata"]["name"]]).to_string());
    objects
}

#[test]
fn renders_the_objects_of_helmfile_template() {
    let test = Test::offline();
    let copy = test
        .call("cp")
        .arg("-r")
        .arg(repository("tests/e2e/stacks/helmfile/."));
    copy.arg(".").run().succeeds();
    let flags = [
        "-e",
        "prod",
        "--state-values-set=list[0]=set",
        "template",
        "--include-crds",
        "--skip-deps",
    ];
    let theirs = helmfile(&test, &flags)
        .env("COLOUR", "red")
        .run()
        .succeeds();
    test.write("theirs/all.yaml", &theirs.stdout);
    test.write("theirs/stack.yaml", "apps: {all: {from: all.yaml}}");
    let theirs = objects(test.belay(&["stack", "render", "--json", "-f=theirs"]));

    let render = || {
        let flags = [
            "stack",
            "render",
            "--json",
            "-e=prod",
            "--option=helmfile.set=list[0]=set",
        ];
        test.belay(&flags).env("COLOUR", "red")
    };
    assert_eq!(theirs.len(), 11);
    assert_eq!(objects(render().arg("--allow-env=COLOUR")), theirs);
    render()
        .run()
        .fails()
        .stderr_has("values/web.yaml.gotmpl:1")
        .stderr_has("--allow-env COLOUR");
}

#[test]
fn fetches_states_values_and_charts() {
    let test = Test::offline();
    chart(&test, "shared/show", SHOW);
    test.write("shared/values.yaml.gotmpl", "from: {{ .Release.Name }}");
    test.write(
        "shared/helmfile.yaml",
        "releases: [{name: nested, chart: ./show}]",
    );
    test.commit("shared");
    ["1.0.0", "1.1.0"]
        .iter()
        .for_each(|it| test.publish("shared/show", it));
    let (git, charts) = (
        test.git_server(None),
        test.chart_repository(Some("me:correct-horse")),
    );
    let (git, url) = (git.url("shared"), charts.url("charts"));
    let state = format!(
        "repositories: [{{name: own, url: '{url}'}}]\n\
         helmfiles: ['git::{git}@helmfile.yaml?ref=main']\n\
         releases:\n\
         - {{name: git, chart: 'git::{git}@show', values: ['git::{git}@values.yaml.gotmpl?ref=main']}}\n\
         - name: locked\n  chart: own/show\n  version: ^1\n  missingFileHandler: Debug\n  \
           missingFileHandlerConfig: {{ignoreMissingGitBranch: true}}\n  \
           values: ['git::{git}@none.yaml?ref=none', '{url}/values.yaml']\n"
    );
    test.write("packed/values.yaml", "from: web");
    let state = state.replace(
        &format!("'{url}/values"),
        &format!("'{}/values", url.replace("://", "://me:correct-horse@")),
    );
    test.write("stack/helmfile.yaml", state);
    test.write(
        "stack/helmfile.lock",
        "dependencies: [{name: show, version: 1.0.0}]",
    );

    let render = test.belay(&["stack", "render", "--json", "-f=stack", "--allow-env=OWN_*"]);
    let render = render
        .env("OWN_USERNAME", "me")
        .env("OWN_PASSWORD", "correct-horse");
    let apps = render
        .run()
        .succeeds()
        .never_says("correct-horse")
        .json_lines();
    let values = Value::from_iter(
        apps.iter()
            .map(|it| it["objects"][0]["data"]["values"].clone()),
    );
    assert_eq!(
        values,
        json!(["{}", r#"{"from":"git"}"#, r#"{"from":"web"}"#])
    );
    let requests = charts.take_requests().join("\n");
    assert!(
        requests.contains("show-1.0.0.tgz") && !requests.contains("1.1.0"),
        "{requests}"
    );
}

#[test]
fn secrets_reach_the_chart_and_no_message() {
    let test = Test::offline();
    test.call("age-keygen").args(["-o", "key"]).run().succeeds();
    let recipient = test
        .call("age-keygen")
        .args(["-y", "key"])
        .run()
        .succeeds()
        .stdout;
    for name in ["state", "release"] {
        let file = format!("{name}.yaml");
        test.write(&file, format!("{name}: hunter2-{name}"));
        let encrypt = test
            .call("sops")
            .args(["encrypt", "-i", "--age", recipient.trim(), &file]);
        encrypt.run().succeeds();
    }
    test.write("token", "hunter2-set");
    test.write("password", "hunter2-ref");
    chart(&test, "show", SHOW);
    chart(&test, "tells", "{{ toJson .Values | fail }}");
    test.write(
        "helmfile.yaml",
        "environments: {default: {secrets: [state.yaml]}}\n---\n\
         templates:\n  all:\n    secrets: [release.yaml]\n    valuesTemplate: [{state: '{{ .Values.state }}'}]\n    \
         values: [{ref: 'ref+file://password'}]\n    set: [{name: 'set[0]', value: 'ref+file://token'}]\n\
         releases: [{name: show, chart: ./show, inherit: [{template: all}]}, {name: tells, chart: ./tells, inherit: [{template: all}]}]",
    );
    let render = |name| {
        test.belay(&["stack", "render", "--secret-input=key", "-l", name])
            .run()
    };
    let shown = render("show").succeeds().stdout;
    assert_eq!(shown.matches("hunter2-").count(), 4, "{shown}");
    render("tells")
        .fails()
        .stderr_has("templates/all.yaml:1")
        .never_says("hunter2");
}

#[test]
fn the_clock_is_true_and_makes_no_difference_to_a_base() {
    let test = Test::offline();
    chart(&test, "stack/show", SHOW);
    test.write(
        "stack/helmfile.yaml",
        "releases: [{name: a, chart: ./show, values: [v.gotmpl]}]",
    );
    test.write(
        "stack/v.gotmpl",
        "recent: {{ gt now.Year 2020 }}\nz: {{ now.UnixNano }} {{ randAlpha 9 }}",
    );
    test.commit("stack");
    let render = || test.belay(&["stack", "render", "--json", "-f=stack"]);
    let values = objects(render())[0]["data"]["values"].to_string();
    assert!(values.contains(":true,"), "{values}");
    assert!(objects(render().arg("--base=HEAD")).is_empty());
}

#[test]
fn takes_over_what_helmfile_has_installed_and_gives_it_back() {
    let test = Test::new();
    let (other, mut web) = (
        test.another_namespace("db"),
        deployment("web", 1, "sleep inf"),
    );
    web["spec"]["template"]["metadata"]["annotations"] =
        json!({"colour": "is {{ .Values.colour }}"});
    chart(&test, "web", &yaml(&[web]));
    chart(&test, "show", SHOW);
    test.write("plain/a.yaml", yaml(&[config_map("plain", &[])]));
    let write_state = |values| {
        let state = format!(
            "environments: {{prod: {{values: [{{colour: red}}]}}}}\n---\nhelmDefaults: {{wait: true}}\nreleases:\n\
             - {{name: db, namespace: {other}, chart: ./show, values: {values}}}\n\
             - {{name: plain, namespace: {other}, chart: ./plain}}\n\
             - {{name: web, chart: ./web, needs: [{other}/db], values: [{{colour: {{{{ .Values.colour }}}} }}]}}"
        );
        test.write("helmfile.yaml.gotmpl", state);
    };
    write_state("[{old: true}]");
    helmfile(&test, &["-e", "prod", "sync"]).run().succeeds();
    let pods = || {
        let pods = test.list(&["pods"]).into_iter();
        Vec::from_iter(pods.map(|it| {
            json!([
                it["metadata"]["uid"],
                it["status"]["containerStatuses"][0]["restartCount"]
            ])
        }))
    };
    let releases = || {
        let list = |namespace| {
            test.helm(&["list", "-q", "-n", namespace])
                .run()
                .succeeds()
                .stdout
        };
        list(&*other) + &list(&test.namespace)
    };
    let before = pods();
    assert_eq!((before.len(), &*releases()), (1, "db\nplain\nweb\n"));

    write_state("[]");
    let page = Page::open(&test, "docs/migrate/helmfile.md")
        .with("db -n prod", format!("db -n {other}"))
        .with("web -n prod", "web")
        .with("prod sync", "prod sync -l name!=plain")
        .preparing(|call| call.env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1"));
    page.run("belay stack list");
    assert_eq!((pods(), &*releases()), (before.clone(), ""));
    let settings = test.list(&[
        "configmaps",
        "-n",
        &other,
        "--field-selector=metadata.name=db",
    ]);
    assert_eq!(settings[0]["data"]["values"], "{}");

    page.run("belay give-back");
    assert_eq!((pods(), &*releases()), (before, "db\nweb\n"));
    assert_eq!(test.get("deployment/web")["status"]["replicas"], 1);
}

//! Belay's own stack file, listed and rendered with no cluster.

use serde_json::{Value, json};

use crate::support::{Test, repository};

const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {v: '${v}'}}";

fn render(test: &Test, args: &[&str]) -> Vec<Value> {
    let call = test.belay_alone(&["stack", "render", "--json"]);
    call.args(args).run().succeeds().json_lines()
}

#[test]
fn shared_values_go_to_the_apps_that_take_any() {
    let test = Test::offline();
    test.write("app/c.yaml", SETTINGS);
    test.write("overlay/own.yaml", SETTINGS);
    test.write("overlay/kustomization.yaml", "resources: [own.yaml]");
    test.write("deploy/shared.yaml", "v: shared");
    test.write("flag.yaml", "v: flag");
    let stack = "\u{feff}defaults: {values: [shared.yaml]}\r\napps:\r\n  \
                 own: {from: ../app, steps: [subst], values: [{v: own}], dependsOn: [plain]}\r\n  \
                 shared: {from: ../app, steps: [subst]}\r\n  \
                 plain: {from: ../app}\r\n  \
                 overlay: {from: ../overlay}\r\n";
    test.write("deploy/Stack.YAML", stack);
    let values = |args: &[&str]| {
        let lines = render(&test, args);
        Value::from_iter(
            lines
                .iter()
                .map(|it| json!([it["app"], it["objects"][0]["data"]["v"]])),
        )
    };
    let all = json!([
        ["shared", "shared"],
        ["plain", "${v}"],
        ["own", "own"],
        ["overlay", "${v}"]
    ]);
    assert_eq!(values(&["-f=deploy"]), all);
    let chosen = values(&[
        "-f=deploy",
        "-l=own",
        "--include-needs",
        "--values=flag.yaml",
    ]);
    assert_eq!(chosen, json!([["plain", "${v}"], ["own", "flag"]]));
}

#[test]
fn a_templater_can_make_the_file() {
    let test = Test::offline();
    test.write("app/c.yaml", SETTINGS);
    test.write(
        "apps.yaml",
        "apps:\n  a: {from: app, namespace: '${team}'}\n",
    );
    test.write("team.yaml", "team: red");
    let lines = render(&test, &["-f=apps.yaml", "-t=subst", "--values=team.yaml"]);
    assert_eq!(lines[0]["namespace"], "red");
    let piped = test.belay_alone(&["stack", "list", "-f", "-"]);
    piped
        .stdin("apps: {piped: {from: app}}")
        .run()
        .succeeds()
        .stdout_has("piped");
}

#[test]
fn a_part_of_a_stack_never_passes_for_all_of_it() {
    let test = Test::offline();
    test.write("app/c.yaml", SETTINGS);
    test.write(
        "stack.yaml",
        "apps:\n  good: {from: app}\n  bad: {from: nowhere}\n",
    );
    let run = |args: &[&str]| test.belay_alone(&["stack", "render"]).args(args).run();
    let failed = run(&[])
        .exits(1)
        .stderr_has("stack.yaml:3: `nowhere` does not exist");
    assert_eq!(failed.stdout, "");
    run(&["--keep-going"]).exits(1).stdout_has("# App: good");
    let lines = run(&["--json"]).exits(1).json_lines();
    assert!(
        lines[0]["error"].is_null() && lines[1]["error"].is_string(),
        "{lines:?}"
    );
    run(&["-l", "name=good"]).succeeds();
    run(&["-l", "name=god"])
        .fails()
        .stderr_has("no app of the stack matches");

    test.write(
        "stack.yaml",
        "apps:\n  a: {from: app, dependsOn: [b]}\n  b: {from: app, dependsOn: [a]}\n",
    );
    run(&[])
        .fails()
        .stderr_has("stack.yaml:2: the apps form a cycle: a needs b needs a");
    test.write("stack.yaml", "apps: {}");
    run(&[]).fails().stderr_has("has no apps");
    let apps = String::from_iter((0..5001).map(|it| format!("  a{it}: {{from: app}}\n")));
    test.write("stack.yaml", format!("apps:\n{apps}"));
    run(&[]).fails().stderr_has("at most 5000 apps");
}

#[test]
fn the_example_is_short_and_has_three_environments() {
    let (test, file) = (Test::offline(), repository("examples/stack/stack.yaml"));
    assert!(std::fs::read_to_string(&file).unwrap().lines().count() < 60);
    let lines = render(&test, &["-f", file.to_str().unwrap(), "-e=prod"]);
    let titles = lines
        .iter()
        .map(|it| json!([it["context"], it["namespace"], it["app"]]));
    let want = ["config", "db", "api", "web"].map(|it| json!(["prod", "shop", it]));
    assert_eq!(Vec::from_iter(titles), want);
    assert!(lines[1]["objects"].to_string().contains("20Gi"));
}

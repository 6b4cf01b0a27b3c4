//! An App's fetch and template steps, run from its file by `--app-file`.

mod checkouts;
mod deploying;
mod fetching;
mod images;
pub mod sops;
mod templating;

use crate::support::Test;
use crate::support::run::Run;

/// Writes `app.yaml`. `spec` is YAML in flow style without its braces, and `beside` further documents.
fn write_app(test: &Test, spec: &str, beside: &str) {
    let metadata = "{name: shop, labels: {team: blue}}";
    let app = format!(
        "{{apiVersion: belay.dev/v1alpha1, kind: App, metadata: {metadata}, spec: {{serviceAccountName: deployer, {spec}}}}}"
    );
    test.write("app.yaml", format!("{app}\n---\n{beside}\n"));
}

/// With nowhere to write temporary files, as in the operator's container.
fn render(test: &Test, spec: &str, beside: &str) -> Run {
    write_app(test, spec, beside);
    let call = test.belay(&["render", "--app-file=app.yaml", "--json"]);
    call.env("TMPDIR", test.path("missing")).run()
}

fn names(run: Run) -> Vec<String> {
    let objects = run.succeeds().json_lines();
    (objects
        .iter()
        .map(|it| it["metadata"]["name"].as_str().unwrap().into()))
    .collect()
}

fn config_map(name: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}")
}

/// `data` is YAML in flow style without its braces.
fn secret(name: &str, data: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{{data}}}}}\n"
    )
}

/// `command` is split at its spaces.
fn run(test: &Test, command: &str) -> String {
    let (program, args) = command.split_once(' ').unwrap();
    test.call(program)
        .args(args.split(' '))
        .run()
        .succeeds()
        .stdout
        .trim()
        .into()
}

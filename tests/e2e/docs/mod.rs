//! Runs the examples of the manual, as they are written there.

mod argo;
mod deploying;
mod flux;
pub mod links;
mod operator;
pub mod page;
mod plugins;
mod quick_start;
mod reference;
mod stack_guide;
mod templaters;
mod troubleshooting;

use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};

use page::Page;
use serde_json::json;

use crate::support::manifests::{config_map, stateful_set, yaml};
use crate::support::{Test, repository};

const SETTINGS: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n";

/// The chart `db`, with a StatefulSet of no pods and a generated password.
fn write_chart(test: &Test, directory: &str) {
    let write = |name, text: &str| test.write(&format!("{directory}/{name}"), text);
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n\
                  stringData:\n  password: {{ .Values.password | default (randAlpha 16) }}\n";
    write("Chart.yaml", "{apiVersion: v2, name: db, version: 1.2.3}");
    write("templates/secret.yaml", secret);
    write("templates/set.yaml", &yaml(&[stateful_set("db", 0, "")]));
}

fn write_settings(test: &Test, file: &str, value: &str) {
    test.write(file, yaml(&[config_map("settings", &[("value", value)])]));
}

#[track_caller]
fn assert_setting(test: &Test, value: &str) {
    let settings = test.get("configmap/settings");
    assert_eq!(settings["data"]["value"], json!(value));
}

fn copy_examples(test: &Test) {
    let copy = test.call("cp").arg("-r").arg(repository("examples"));
    copy.arg(".").run().succeeds();
}

/// The files below `directory` with this extension, without hidden ones and build output.
fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in read_dir(directory).unwrap().flatten() {
        let (name, path) = (entry.file_name(), entry.path());
        if name == "target" || name.as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push(path);
        }
    }
    found
}

/// The text of all Rust files below a directory of the repository.
fn source(directory: &str) -> String {
    let files = files(&repository(directory), "rs");
    files.iter().map(|it| read_to_string(it).unwrap()).collect()
}

#[test]
fn every_page_with_examples_has_a_test() {
    let (root, tests) = (repository(""), source("tests/e2e"));
    for path in files(&root, "md") {
        let name = path.strip_prefix(&root).unwrap().display();
        let has_examples = !page::examples(&read_to_string(&path).unwrap()).is_empty();
        let is_opened = tests.contains(&format!("test, \"{name}\")"));
        assert!(is_opened || !has_examples, "no test opens {name}");
    }
}

#[test]
fn the_other_examples_build_or_test_belay_itself() {
    let test = Test::offline();
    let builds = "it builds the project";
    let page = Page::open(&test, "docs/architecture.md");
    page.excuse("fetch → render", "it is a diagram");
    page.excuse("front ends", "it is a diagram");
    let page = Page::open(&test, "CONTRIBUTING.md");
    page.excuse("./dev test", builds);
    page.excuse("./dev cluster", builds);
    page.excuse("KUBERNETES=", builds);
    let page = Page::open(&test, "docs/internals/performance.md");
    for benchmarks in ["./dev bench", "ROUNDS", "--replicas"] {
        page.excuse(benchmarks, "tests measure no time");
    }
    let page = Page::open(&test, "docs/start/installing.md");
    page.excuse("tar -xf", "the test in archive.rs runs it");
    page.excuse("cargo install", builds);
    let page = Page::open(&test, "docs/plugins/wit.md");
    page.excuse("was built for", "the sandbox's tests expect it");
}

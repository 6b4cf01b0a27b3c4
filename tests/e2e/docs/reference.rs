//! Makes the reference of flags and of custom resources from the binary.
//!
//! With `BELAY_BLESS=1` these tests write the pages. Otherwise they fail if a page differs.

use std::collections::HashMap;
use std::fs;

use serde_json::Value;

use crate::support::{Test, repository};

const COMMAND: &str = "cargo build && BELAY_BLESS=1 cargo test -p belay-tests docs::reference";

fn keep_current(name: &str, page: &str) {
    keep_file_current(name, format!("<!-- Generated: {COMMAND} -->\n\n{page}"));
}

fn keep_file_current(name: &str, page: String) {
    let path = repository(name);
    if std::env::var_os("BELAY_BLESS").is_some() {
        return fs::write(path, page).unwrap();
    }
    let is_current = fs::read_to_string(path).is_ok_and(|it| it == page);
    assert!(is_current, "{name} is out of date; run `{COMMAND}`");
}

/// Text on one line, as it must be written in a table.
fn cell(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    let parts = line.split('`').enumerate().map(|(n, part)| match n % 2 {
        0 => part.replace('*', "\\*").replace('<', "&lt;"),
        _ => part.to_owned(),
    });
    Vec::from_iter(parts).join("`").replace('|', "\\|")
}

/// A heading of `--help`, with its flags or commands and what it says of each.
type Section = (String, Vec<(String, String)>);

fn sections(help: &str) -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    for line in help.lines().filter(|it| !it.trim().is_empty()) {
        let text = line.trim();
        match (line.len() - line.trim_start().len(), sections.last_mut()) {
            (0, _) => sections.push((text.trim_end_matches(':').into(), Vec::new())),
            (..10, Some((_, entries))) => {
                let (name, meaning) = text.split_once("  ").unwrap_or((text, ""));
                entries.push((name.into(), meaning.into()));
            }
            (_, section) => section.unwrap().1.last_mut().unwrap().1 += &format!(" {text}"),
        }
    }
    for (_, entries) in &mut sections {
        entries.retain(|(name, _)| name != "help" && name != "-h, --help");
    }
    sections.retain(|(_, entries)| !entries.is_empty());
    sections
}

#[derive(Default)]
struct Commands {
    page: String,
    /// The command under which each table of flags stands, so that none is given twice.
    shown: HashMap<String, String>,
}

fn link(command: &str, text: &str) -> String {
    format!("[`{text}`](#{})", command.replace(' ', "-"))
}

impl Commands {
    fn add(&mut self, test: &Test, command: &str) {
        let words = Vec::from_iter(command.split(' ').skip(1));
        let help = test.belay(&words).arg("--help").run().succeeds().stdout;
        let (about, rest) = help.split_once("Usage: ").unwrap();
        let (usage, rest) = rest.split_once("\n\n").unwrap();
        let level = if words.len() > 1 { "###" } else { "##" };
        let (about, usage) = (cell(about), cell(&format!("`{usage}`")));
        let about = about.trim_end_matches('.');
        let usage = usage.replace("\\|", "|");
        self.page += &format!("\n{level} {command}\n\n{about}.\n\n{usage}\n");

        let mut subcommands = Vec::new();
        for (heading, entries) in sections(rest) {
            if heading == "Global options" && !words.is_empty() {
                continue;
            }
            let mut table = format!("\n| {} | Meaning |\n|---|---|\n", cell(&heading));
            for (name, meaning) in &entries {
                let name = if heading == "Commands" {
                    let subcommand = format!("{command} {name}");
                    subcommands.push(subcommand.clone());
                    link(&subcommand, name)
                } else {
                    cell(&format!("`{name}`"))
                };
                table += &format!("| {name} | {} |\n", cell(meaning));
            }
            let first = self.shown.entry(table.clone()).or_insert(command.into());
            if first != command && entries.len() > 3 {
                table = format!("\n{}: as for {}.\n", cell(&heading), link(first, first));
            }
            self.page += &table;
        }
        for subcommand in subcommands {
            self.add(test, &subcommand);
        }
    }
}

#[test]
fn of_commands_and_flags() {
    let page = "# Commands and flags\n\n\
        This is what `belay COMMAND --help` prints. `-h` shows only the common flags. The global options work with\n\
        every command. For exit codes, JSON and variables, see [Output and environment](output.md).\n";
    let mut commands = Commands {
        page: page.into(),
        ..Default::default()
    };
    commands.add(&Test::offline(), "belay");
    assert!(commands.page.contains("| `--wait-timeout <DURATION>` |"));
    keep_current("docs/reference/cli.md", &commands.page);
}

#[derive(Default)]
struct Resources {
    page: String,
    /// Where each set of fields stands, so that no long one is given twice.
    shown: HashMap<String, String>,
}

fn type_of(schema: &Value) -> String {
    match schema["type"].as_str() {
        Some("array") => format!("list of {}", type_of(&schema["items"])),
        Some("object") if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        name => name.unwrap_or("any").into(),
    }
}

impl Resources {
    fn add_fields(&mut self, resource: &str, prefix: &str, parent: &Value) {
        for (name, schema) in parent["properties"].as_object().into_iter().flatten() {
            let (path, inner) = match schema.get("items") {
                Some(items) => (format!("{prefix}{name}[]"), items),
                None => (format!("{prefix}{name}"), schema),
            };
            let mut meaning = cell(schema["description"].as_str().unwrap_or_default());
            let mut required = parent["required"].as_array().into_iter().flatten();
            if required.any(|it| it == name) {
                meaning += " Required.";
            }
            for (key, label) in [("enum", "One of"), ("default", "By default")] {
                if let Some(value) = schema.get(key) {
                    meaning += &format!(" {label} `{value}`.");
                }
            }
            let fields = inner["properties"].to_string();
            let is_long = fields.matches("\"type\"").count() > 4;
            let here = format!("`{path}` of `{resource}`");
            let first = self.shown.entry(fields).or_insert(here.clone());
            let is_repeat = is_long && *first != here;
            if is_repeat {
                meaning += &format!(" It has the same fields as {first}.");
            }
            self.page += &format!("| `{path}` | {} | {} |\n", type_of(schema), meaning.trim());
            if !is_repeat {
                self.add_fields(resource, &format!("{path}."), inner);
            }
        }
    }
}

#[test]
fn of_custom_resources() {
    let print = "belay operator install --crds-only --print --carvel --giantswarm";
    let test = Test::offline();
    let crds = test.shell(&format!("{print} | belay render -f - --json"));
    let page = "# Custom resource fields\n\n\
        These are the fields of the CRDs that `belay operator install` creates. Those of Carvel need `--carvel`, and those of\n\
        Giant Swarm `--giantswarm`. For how they are used, see [Apps](app.md), [Carvel packages](packages.md) and\n\
        [Giant Swarm catalogs](catalogs.md).\n";
    let mut resources = Resources {
        page: page.into(),
        ..Default::default()
    };
    for crd in crds.run().succeeds().json_lines() {
        let text = |pointer| crd.pointer(pointer).and_then(Value::as_str).unwrap();
        let (name, kind) = (text("/metadata/name"), text("/spec/names/kind"));
        let (group, version) = (text("/spec/group"), text("/spec/versions/0/name"));
        resources.page += &format!(
            "\n## {name}\n\n`apiVersion: {group}/{version}`, `kind: {kind}`\n\n\
             | Field | Type | Meaning |\n|---|---|---|\n"
        );
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        resources.add_fields(name, "", schema);
    }
    assert!(resources.page.contains("| `spec.deploy.waitTimeout` |"));
    keep_current("docs/reference/crds.md", &resources.page);
}

#[test]
fn the_schema_of_a_stack_file_is_current() {
    let schema = Test::offline().belay_alone(&["stack", "schema"]).run();
    keep_file_current("docs/reference/stack.schema.json", schema.succeeds().stdout);
}

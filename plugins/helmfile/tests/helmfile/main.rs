//! The reader's answers for states in memory. tests/e2e/stacks/helmfile.rs compares with Helmfile itself.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod releases;
mod states;

use std::collections::BTreeMap;

use belay_sdk::read::{ReadRequest, Setting};
use belay_sdk::template::{
    Entry, EntryKind, ErrorKind, Fetched, Host, HostError, MemoryHost, Remote,
};
use belay_sdk::{Value, json};

const CHART: (&str, &str) = ("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");

/// Variables that start with `DENIED` are set but not allowed. Every git repository is `/remote`.
struct World {
    files: MemoryHost,
    variables: BTreeMap<&'static str, &'static str>,
}

impl Host for World {
    fn kind_of(&mut self, path: &str) -> Result<EntryKind, HostError> {
        self.files.kind_of(path)
    }

    fn list(&mut self, path: &str) -> Result<Vec<Entry>, HostError> {
        self.files.list(path)
    }

    fn read(&mut self, path: &str) -> Result<Vec<u8>, HostError> {
        self.files.read(path)
    }

    fn random(&mut self, count: u32) -> Vec<u8> {
        self.files.random(count)
    }

    fn remember(&mut self, key: &str, candidate: &str) -> Result<String, HostError> {
        self.files.remember(key, candidate)
    }

    fn recall(&mut self, key: &str) -> Result<Option<String>, HostError> {
        self.files.recall(key)
    }

    fn replace(&mut self, key: &str, value: &str) -> Result<(), HostError> {
        self.files.replace(key, value)
    }

    fn fetch(&mut self, _: &Remote) -> Result<Fetched, HostError> {
        Ok(Fetched {
            path: "/remote".into(),
            kind: EntryKind::Directory,
            extra: "{}".into(),
        })
    }

    fn call(&mut self, _: &str, argument: &str) -> Result<String, HostError> {
        let name = argument.trim_matches('"');
        if name.starts_with("DENIED") {
            let (kind, message) = (ErrorKind::NotGranted, format!("pass --allow-env {name}"));
            return Err(HostError { kind, message });
        }
        Ok(json!(self.variables.get(name)).to_string())
    }
}

/// The first file is the entry. A failure is its first place and its message.
fn read_with(
    files: &[(&str, &str)],
    change: impl FnOnce(&mut ReadRequest),
) -> Result<Vec<Value>, String> {
    let mut world = World {
        files: MemoryHost::new(files.iter().copied().chain([CHART])),
        variables: [
            ("COLOUR", "red"),
            ("MY_REPO_USERNAME", "me"),
            ("MY_REPO_PASSWORD", "pw"),
        ]
        .into(),
    };
    let mut request = world.files.read_request(files[0].0);
    change(&mut request);
    match belay_helmfile::read(&request, &mut world) {
        Ok(answer) => Ok(serde_json::from_value(
            answer.stack.parse::<Value>().unwrap()["apps"].take(),
        )
        .unwrap()),
        Err(failure) => {
            let place = failure
                .trace
                .first()
                .map(|it| format!("{}:{}: ", it.file, it.line.unwrap()));
            Err(place.unwrap_or_default() + &failure.message)
        }
    }
}

#[test]
fn the_environments_are_listed_where_they_can_be_known() {
    for (named, want) in [
        ("{dev: {}, prod: {}}", json!(["dev", "prod"])),
        ("{ {{ .Environment.Name }}: {} }", json!(null)),
    ] {
        let state = format!("environments: {named}\n---\nreleases: [{{name: a, chart: ./c}}]");
        let mut world = World {
            files: MemoryHost::new([("h.yaml.gotmpl", &*state), CHART]),
            variables: BTreeMap::new(),
        };
        let request = world.files.read_request("h.yaml.gotmpl");
        let answer = belay_helmfile::read(&request, &mut world).unwrap();
        assert_eq!(answer.stack.parse::<Value>().unwrap()["environments"], want);
    }
}

fn read(files: &[(&str, &str)]) -> Vec<Value> {
    read_with(files, |_| {}).unwrap()
}

fn option(key: &str, value: &str) -> Setting {
    let (key, value) = (key.into(), value.into());
    Setting { key, value }
}

/// One field of each app.
fn all(apps: &[Value], pointer: &str) -> Value {
    apps.iter()
        .map(|it| it.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

/// The values of the app's first step, with texts as what they say.
fn layers(app: &Value) -> Value {
    assert_eq!(app["error"], Value::Null);
    let parsed = |layer: &Value| match layer["text"]["text"].as_str() {
        Some(text) => belay_yaml::Reader::new(true)
            .values("", text)
            .unwrap()
            .remove(0),
        None => layer.clone(),
    };
    app["spec"]["steps"][0]["values"]
        .as_array()
        .unwrap()
        .iter()
        .map(parsed)
        .collect()
}

//! The reader and the templater, run natively on files in memory.

mod applications;
mod projects;
mod sets;
mod steps;

use belay_sdk::read::{RenderedApp, RenderedObject};
use belay_sdk::template::{
    Entry, EntryKind, ErrorKind, Host, HostError, MemoryHost, Output, Query, Setting, TextFile,
};
use serde_json::{Value, json};

const URL: &str = "https://git.example.com/deploy";

/// Its files are the stack's repository and the one at [`URL`].
struct World {
    files: MemoryHost,
    /// The cluster's objects.
    live: Vec<Value>,
}

fn objects(text: &str) -> Vec<Value> {
    let values = belay_yaml::Reader::new(false).values("test", text);
    values.unwrap_or_else(|error| panic!("{error}"))
}

fn yaml(text: &str) -> Value {
    objects(text).remove(0)
}

fn object(kind: &str, name: &str, spec: &str) -> String {
    let head =
        format!("apiVersion: argoproj.io/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}");
    format!(
        "---\n{head}\nspec: {{{}}}\n",
        spec.replace(": URL", &format!(": {URL}"))
    )
}

/// For the local cluster's namespace `shop`. `source` and `more` are fields in YAML's flow style.
fn application(name: &str, source: &str, more: &str) -> String {
    let destination = "destination: {name: in-cluster, namespace: shop}";
    object(
        "Application",
        name,
        &format!("{destination}, source: {{repoURL: URL, {source}}}, {more}"),
    )
}

fn config_map(name: &str, annotations: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, annotations: {{{annotations}}}}}\n"
    )
}

fn cluster(name: &str, server: &str, labels: &str) -> String {
    let labels = format!("argocd.argoproj.io/secret-type: cluster, {labels}");
    let head = format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: c, labels: {{{labels}}}}}");
    format!("---\n{head}\nstringData: {{name: {name}, server: '{server}'}}\n")
}

/// The text at `pointer` of each, with spaces between.
fn each(all: &[Value], pointer: &str) -> String {
    let texts = all
        .iter()
        .map(|it| it.pointer(pointer).and_then(Value::as_str).unwrap_or("-"));
    Vec::from_iter(texts).join(" ")
}

impl World {
    /// `entry` is the file `apps.yaml`.
    fn new(entry: &str, files: &[(&str, &str)]) -> Self {
        let own = [("apps.yaml", entry), ("web/a.yaml", "")];
        let files = MemoryHost::new(own.into_iter().chain(files.iter().copied()));
        Self {
            files,
            live: Vec::new(),
        }
    }

    /// `rendered` has the output of apps by their ids.
    fn read(&mut self, entry: &str, rendered: &[(&Value, &str)]) -> Result<Vec<Value>, String> {
        let mut request = self.files.read_request(entry);
        let view = |it: Value| RenderedObject {
            object: it.to_string(),
            file: "out.yaml".into(),
            line: Some(1),
        };
        request
            .rendered
            .extend(rendered.iter().map(|(id, text)| RenderedApp {
                id: id.as_str().unwrap_or_default().into(),
                objects: objects(text).into_iter().map(view).collect(),
                lacks: Vec::new(),
            }));
        let answer = belay_argo::read(&request, self).map_err(|it| it.message)?;
        Ok(yaml(&answer.stack)["apps"]
            .as_array()
            .cloned()
            .unwrap_or_default())
    }

    fn apps(&mut self) -> Vec<Value> {
        self.read("apps.yaml", &[])
            .unwrap_or_else(|error| panic!("{error}"))
    }

    fn run(&mut self, step: &Value, previous: &str, is_deploying: bool) -> Result<Output, String> {
        let mut request = self.files.request("web", &["."]);
        let task = step["options"][0]
            .as_str()
            .and_then(|it| it.strip_prefix("task="));
        request.options.push(Setting {
            key: "task".into(),
            value: task.unwrap_or_default().into(),
        });
        request.previous = Some(vec![TextFile::new("previous", previous)]);
        (request.namespace, request.extra) = (
            "shop".into(),
            json!({"deploying": is_deploying}).to_string(),
        );
        belay_argo::render(&request, self)
            .map(|it| it.output)
            .map_err(|it| it.message)
    }

    /// What the first app's last step makes of its plain files.
    fn finish(&mut self, is_deploying: bool) -> Result<Vec<Value>, String> {
        let app = self.apps().remove(0);
        assert_eq!(app["error"], Value::Null);
        match self.run(&app["spec"]["steps"][0], "", is_deploying)? {
            Output::Manifests(files) => Ok(files.iter().flat_map(|it| objects(&it.text)).collect()),
            Output::Tree(_) => panic!("it only changed files"),
        }
    }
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

    fn lookup(&mut self, query: &Query) -> Result<Vec<String>, HostError> {
        let is_named = |it: &Value| {
            query
                .name
                .as_ref()
                .is_none_or(|name| it["metadata"]["name"] == **name)
        };
        let found = self
            .live
            .iter()
            .filter(|it| it["kind"] == query.kind && is_named(it));
        Ok(found.map(Value::to_string).collect())
    }

    fn call(&mut self, _: &str, member: &str) -> Result<String, HostError> {
        match yaml(member)["spec"]["sources"][0]["git"]["url"] == URL {
            true => Ok(json!({"path": ".", "revision": "main@sha1:0123456789"}).to_string()),
            false => Err(HostError {
                kind: ErrorKind::Failed,
                message: "it is out of reach".into(),
            }),
        }
    }
}

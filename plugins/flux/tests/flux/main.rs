//! Reads repositories in memory as the host would, with the real `kustomize`.
//! Each source is that repository, and no chart is rendered.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod building;
mod layout;
mod releases;

use std::collections::BTreeMap;

use belay_sdk::read::{RenderedApp, RenderedObject};
use belay_sdk::template::{MemoryHost, Output, Setting, TextFile, ValueLayer};
use belay_sdk::{Value, json};
use belay_yaml::Reader;

type Files<'a> = &'a [(&'a str, &'a str)];

fn resource(api_version: &str, kind: &str, name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}, namespace: flux-system}}\nspec: {{{spec}}}\n"
    )
}

/// It builds the directory of its name, unless `spec` says otherwise.
fn kustomization(name: &str, spec: &str) -> String {
    let spec = format!(
        "<<: {{path: ./{name}, prune: true, sourceRef: {{kind: GitRepository, name: flux-system}}}}, {spec}"
    );
    resource(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        name,
        &spec,
    )
}

fn release(name: &str, spec: &str) -> String {
    let chart = "{spec: {chart: chart, sourceRef: {kind: GitRepository, name: flux-system}}}";
    resource(
        "helm.toolkit.fluxcd.io/v2beta1",
        "HelmRelease",
        name,
        &format!("<<: {{chart: {chart}}}, {spec}"),
    )
}

fn source(kind: &str, name: &str, spec: &str) -> String {
    resource("source.toolkit.fluxcd.io/v1", kind, name, spec)
}

fn core(kind: &str, name: &str, fields: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}, namespace: flux-system}}\n{fields}\n"
    )
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Runs `steps`, of which the first gets `previous`.
fn render(
    files: Files,
    steps: &[Value],
    mut previous: Option<Vec<TextFile>>,
    is_deploying: bool,
) -> RenderedApp {
    let mut tree = BTreeMap::from_iter(
        files
            .iter()
            .map(|it| (format!("./{}", it.0), Vec::from(it.1))),
    );
    let mut app = RenderedApp {
        id: String::new(),
        objects: Vec::new(),
        lacks: Vec::new(),
    };
    for step in steps {
        let mut host = MemoryHost::new(tree.iter().map(|it| (it.0.as_str(), it.1.clone())));
        let path = format!("./{}", text(&step["paths"][0]));
        let mut request = host.request("app", &[path.as_str()][..usize::from(previous.is_none())]);
        let options = items(&step["options"])
            .iter()
            .map(|it| text(it).split_once('=').unwrap());
        request.options = options
            .map(|it| Setting {
                key: it.0.into(),
                value: it.1.into(),
            })
            .collect();
        let secrets = items(&step["values"])
            .iter()
            .filter_map(|it| it["secret"].as_str());
        request.values = secrets
            .map(|it| ValueLayer::File(TextFile::new("secret", it)))
            .collect();
        (request.previous, request.extra) = (
            previous.take(),
            json!({"deploying": is_deploying}).to_string(),
        );
        let response = match text(&step["name"]) {
            "flux" => belay_flux::render(&request, &mut host),
            "kustomize" => belay_kustomize::render(&request, &mut host),
            _ => return app,
        };
        let Ok(response) = response.map_err(|it| app.lacks.push(it.message)) else {
            return app;
        };
        let extra: Value = serde_json::from_str(&response.extra).unwrap();
        app.lacks
            .extend(items(&extra["lacks"]).iter().map(|it| text(it).into()));
        match response.output {
            Output::Manifests(files) => previous = Some(files),
            Output::Tree(changes) => tree.extend(
                changes
                    .into_iter()
                    .map(|it| (format!("./{}", it.path), it.data.unwrap())),
            ),
        }
    }
    for file in previous.into_iter().flatten() {
        let roots = Reader::new(false).roots(&file.name, &file.text).unwrap();
        app.objects.extend(roots.iter().map(|it| RenderedObject {
            object: it.value.to_string(),
            file: file.name.clone(),
            line: Some(it.line.try_into().unwrap()),
        }));
    }
    app
}

fn objects(app: &RenderedApp) -> Vec<Value> {
    (app.objects
        .iter()
        .map(|it| serde_json::from_str(&it.object).unwrap()))
    .collect()
}

/// The members by their apps' names, each with its `objects` and `lacks`.
fn read(files: Files, entry: &str) -> BTreeMap<String, Value> {
    let mut host = MemoryHost::new(files.iter().copied());
    let (mut request, mut last) = (host.read_request(entry), Value::Null);
    for _ in 0..12 {
        let stack: Value =
            serde_json::from_str(&belay_flux::read(&request, &mut host).unwrap().stack).unwrap();
        let (mut members, mut rendered) = (BTreeMap::new(), Vec::new());
        for mut member in items(&stack["apps"]).iter().cloned() {
            let mut app = render(files, items(&member["spec"]["steps"]), None, false);
            app.id = text(&member["id"]).into();
            app.lacks.extend(member["error"].as_str().map(Into::into));
            (member["objects"], member["lacks"]) = (json!(objects(&app)), json!(app.lacks));
            members.insert(text(&member["spec"]["name"]).to_owned(), member);
            rendered.push(app);
        }
        if stack == last {
            return members;
        }
        (last, request.rendered) = (stack, rendered);
    }
    panic!("the answer keeps changing");
}

fn names(member: &Value) -> Vec<&str> {
    (items(&member["objects"])
        .iter()
        .map(|it| text(&it["metadata"]["name"])))
    .collect()
}

//! The templater, run natively on files in memory.

mod bad_input;
mod chain;
mod charts;
mod differences;
mod properties;
mod recorded;
mod remote;

use belay_sdk::template::{Host, MemoryHost, Output, RenderRequest, TextFile};
use belay_sdk::{Failure, Value};

/// Paths start from the directory `app`, which is the one that is built.
fn host(files: &[(&str, &str)]) -> MemoryHost {
    let files: Vec<_> = (files.iter())
        .map(|(name, text)| (format!("app/{name}"), *text))
        .collect();
    MemoryHost::new(files.iter().map(|(name, text)| (name.as_str(), *text)))
}

fn request() -> RenderRequest {
    MemoryHost::default().request("shop", &["app"])
}

fn render(request: &RenderRequest, host: &mut dyn Host) -> Result<Vec<TextFile>, String> {
    match belay_kustomize::render(request, host).map_err(show)?.output {
        Output::Manifests(files) => Ok(files),
        Output::Tree(_) => panic!("expected manifests"),
    }
}

fn objects(files: &[TextFile]) -> Vec<Value> {
    let documents =
        |file: &TextFile| serde_saphyr::from_multiple(&file.text).expect("the output is YAML");
    files.iter().flat_map(documents).collect()
}

fn build(files: &[(&str, &str)]) -> Result<Vec<Value>, String> {
    Ok(objects(&render(&request(), &mut host(files))?))
}

/// The message, then each place as `FILE:LINE`, with `|` and its text if it has one.
fn show(failure: Failure) -> String {
    let places = failure.trace.into_iter().map(|place| {
        let text = place
            .text
            .map(|text| format!(" | {text}"))
            .unwrap_or_default();
        format!("\n{}:{}{text}", place.file, place.line.unwrap_or(0))
    });
    failure.message + &places.collect::<String>()
}

fn names(objects: &[Value]) -> Vec<&str> {
    (objects
        .iter()
        .map(|object| object["metadata"]["name"].as_str().unwrap_or("-")))
    .collect()
}

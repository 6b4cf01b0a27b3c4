//! A templater for a release's plain manifests: it reads directories of them, and fills in a namespace.
//!
//! Given values, it only checks them. Those are the release's secrets, which the host then keeps out of messages.

use std::collections::BTreeMap;

use belay_sdk::Failure;
use belay_sdk::template::{EntryKind, Host, RenderRequest, RenderResponse, TextFile, ValueLayer};
use belay_yaml::{InputError, Reader, decode, to_yaml};

use crate::{Result, references};

const MOST_DEPTH: usize = 32;

/// The previous output and the inputs' YAML files. Of two with one path, the later input's counts.
pub fn render(request: &RenderRequest, host: &mut dyn Host) -> Result<RenderResponse> {
    if !request.values.is_empty() {
        return check_secrets(&request.values).map(|()| RenderResponse::tree(Vec::new()));
    }
    let mut found = BTreeMap::new();
    for input in &request.inputs {
        let mut open = vec![String::new()];
        while let Some(directory) = open.pop() {
            if directory.matches('/').count() > MOST_DEPTH {
                return Err(Failure::new(format!(
                    "`{}` is more than {MOST_DEPTH} directories deep",
                    input.name
                )));
            }
            for entry in host.list(&format!("{}{directory}", input.path))? {
                let below = format!("{directory}/{}", entry.name);
                if entry.kind == EntryKind::Directory {
                    open.push(below);
                } else if is_yaml(&below) {
                    found.insert(below, input);
                }
            }
        }
    }
    let mut files = request.previous.clone().unwrap_or_default();
    for (below, input) in found {
        let (name, bytes) = (
            format!("{}{below}", input.name),
            host.read(&format!("{}{below}", input.path))?,
        );
        files.push(TextFile::new(
            &name,
            decode(&name, &bytes).map_err(failure)?,
        ));
    }
    for option in &request.options {
        if option.key != "namespace" {
            return Err(Failure::new(format!(
                "unknown option `{}`: this step has only `namespace`",
                option.key
            )));
        }
        files
            .iter_mut()
            .try_for_each(|it| fill_namespace(it, &option.value))?;
    }
    Ok(RenderResponse::manifests(files))
}

/// The chart has got them as they are, so a reference in them would be deployed as text.
fn check_secrets(layers: &[ValueLayer]) -> Result<()> {
    for layer in layers {
        if let ValueLayer::File(file) = layer
            && let Some(at) = file.text.lines().position(references::is_in)
        {
            let message =
                "a `ref+` address in a release's `secrets` is not supported; move it to `values`";
            return Err(Failure::new(message).at(&file.name, at + 1));
        }
    }
    Ok(())
}

pub fn is_yaml(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with(".yaml") || name.ends_with(".yml")
}

fn failure(error: InputError) -> Failure {
    Failure::new(error.message).at(&*error.origin.file, error.origin.line.max(1))
}

/// Like Helmfile, it does not ask whether a kind has namespaces.
fn fill_namespace(file: &mut TextFile, namespace: &str) -> Result<()> {
    let mut documents = Reader::new(true)
        .values(&file.name, &file.text)
        .map_err(failure)?;
    let mut is_changed = false;
    for metadata in documents
        .iter_mut()
        .filter_map(|it| it.get_mut("metadata")?.as_object_mut())
    {
        is_changed |= !metadata.contains_key("namespace");
        metadata.entry("namespace").or_insert(namespace.into());
    }
    if is_changed {
        file.text = Vec::from_iter(documents.iter().map(to_yaml)).join("---\n");
    }
    Ok(())
}

//! Belay's own stack file.

mod format;
mod members;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use belay_manifest::{MAX_INPUT_BYTES, Reader, decode};
use belay_pipeline::Target;
use belay_spec::{AppSpec, Declaration, Local, Origin, StackSpec, Step, Values};
use belay_yaml::{Data, Node, Options, Parser};
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::repository::Reach;
use crate::{Inputs, Request, expand};
use format::StackFile;
pub(crate) use members::NoEnvironment;
use members::Setting;

/// What is read if the entry is a directory.
pub const NAMES: [&str; 2] = ["stack.yaml", "stack.yml"];

/// For editors.
pub fn schema() -> Value {
    schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<StackFile>()
        .into()
}

/// `text` starts with a line break.
pub(crate) fn looks_like_one(text: &str) -> bool {
    text.contains("\napps:") && !text.contains("\nkind:")
}

/// `path` is relative to the repository's root, or `-`.
pub(crate) async fn read(path: &str, request: &Request, inputs: &Inputs) -> Result<StackSpec> {
    let repository = &inputs.repository;
    let shown = if path == "-" {
        path.into()
    } else {
        repository.shown(path)
    };
    let is_templated = !request.templaters.is_empty();
    let (name, text) = if is_templated {
        (
            format!("{shown} (rendered)"),
            rendered(&shown, request, inputs).await?,
        )
    } else {
        ensure!(
            request.options.is_empty(),
            "--option is for a reader or for -t; give an app's in its `stepOptions`"
        );
        let (name, bytes) = inputs
            .sources
            .local(&shown)?
            .read(&mut { MAX_INPUT_BYTES })?
            .pop()
            .unwrap_or_default();
        let text = decode(&name, &bytes)?.into_owned();
        (name, text)
    };
    let mut spec = parse(&name, &text, request, repository.directory())?;
    let reach = Reach {
        repository,
        lacks_read_above: None,
        lacks_fetch: None,
    };
    expand::admit(&mut spec, &reach)?;
    // The user's own files, which may be anywhere.
    let given = request
        .values
        .iter()
        .filter(|_| !is_templated)
        .cloned()
        .map(Values::File);
    for member in &mut spec.apps {
        member.spec.overriding_values.extend(given.clone());
    }
    Ok(spec)
}

async fn rendered(path: &str, request: &Request, inputs: &Inputs) -> Result<String> {
    let spec = AppSpec {
        sources: vec![Origin::Local(Local { path: path.into() }).into()],
        steps: request
            .templaters
            .iter()
            .map(|it| Step::named(it))
            .collect(),
        values: request.values.iter().cloned().map(Values::File).collect(),
        step_options: request.options.clone(),
        ..AppSpec::default()
    };
    let renderer = inputs.sources.renderer(&spec, &inputs.events).await?;
    let namespace = request.namespace.as_deref().unwrap_or("default").into();
    let target = Target {
        app: "stack".into(),
        namespace,
        ..Target::default()
    };
    let rendering = tokio::task::block_in_place(|| renderer.render(&target))?;
    inputs.hide(rendering.decrypted());
    Ok(Vec::from_iter(rendering.files.into_iter().map(|it| it.text)).join("\n---\n"))
}

fn parse(name: &str, text: &str, request: &Request, directory: &Path) -> Result<StackSpec> {
    let mut documents = Reader::new(false).located_values(name, text)?.into_iter();
    let Some((_, value)) = documents.next() else {
        bail!("{name}: the stack file is empty");
    };
    if let Some((second, _)) = documents.next() {
        bail!(
            "{second}: a stack file has one document; for another format, name its reader with --reader"
        );
    }
    let mut roots = Parser::new(text, Options::default())
        .flatten()
        .map(|it| it.root);
    let root = roots.find(|it| !it.entries().is_empty());
    let locate = |path: &[&str]| Declaration {
        file: name.into(),
        line: root.as_ref().map(|root| line_of(root, path)),
    };
    let sections = ["apps", "environments"].map(|it| root.as_ref().and_then(|root| root.get(it)));
    for [key, _] in sections.iter().flatten().flat_map(|it| it.entries()) {
        let (written, read) = (key.text().unwrap_or_default(), key.json_key());
        if let Some(read) = read.ok().filter(|it| it != written) {
            bail!(
                "{name}:{}: YAML reads `{written}` as `{read}`; put it in quotes",
                key.line
            );
        }
    }
    let file: StackFile = serde_path_to_error::deserialize(value).map_err(|error| {
        let keys = Vec::from_iter(error.path().iter().map(|segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        }));
        let place = locate(&Vec::from_iter(keys.iter().map(String::as_str)));
        let message = error.to_string();
        let is_unquoted = message.contains("expected a string")
            && !message.contains("type: map")
            && !message.contains("type: sequence");
        anyhow!(
            "{place}: {message}{}",
            if is_unquoted {
                "; put it in quotes"
            } else {
                ""
            }
        )
    })?;
    let setting = Setting {
        environment: request.environment.as_deref(),
        namespace: request.namespace.as_deref(),
        directory,
        locate: &locate,
    };
    members::stack(file, &setting)
}

/// Of the last key or item on `path` that is written.
fn line_of(root: &Node, path: &[&str]) -> u32 {
    let (mut node, mut line) = (root, root.line);
    for key in path {
        let next = match &node.data {
            Data::List(items) => key
                .parse()
                .ok()
                .and_then(|at: usize| items.get(at))
                .map(|it| (it, it)),
            _ => (node.entries().iter())
                .find(|[it, _]| it.text() == Some(key))
                .map(|[key, value]| (key, value)),
        };
        let Some((start, value)) = next else { break };
        (node, line) = (value, start.line);
    }
    line
}

//! The steps that only Argo CD knows. The reader names each in the option `task`.

mod finish;
mod hooks;
mod ignored;
mod kustomization;
mod plain;
mod scope;
mod sync;

use belay_sdk::Failure;
use belay_sdk::template::{EntryKind, FileChange, Host, RenderRequest, RenderResponse};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use finish::{Finish, Part};
pub use sync::wave;

use crate::Result;
use crate::application::Kustomize;
use crate::files::{self, join};

/// Its paths are in the app's tree, which is the step's one input.
#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Changes the kustomization in `directory`.
    Edit {
        directory: String,
        edits: Box<Kustomize>,
    },
    /// Copies the files of values that match into a directory, in order.
    Gather {
        pattern: String,
        is_optional: bool,
        into: String,
    },
    /// Puts the output of the step before in a file.
    Keep {
        file: String,
    },
    Finish(Box<Finish>),
}

impl Task {
    pub fn step(&self, paths: &[&str]) -> Value {
        json!({"name": "argo", "paths": paths, "options": [format!("task={}", json!(self))]})
    }
}

pub fn render(request: &RenderRequest, host: &mut dyn Host) -> Result<RenderResponse, Failure> {
    let task = match &request.options[..] {
        [option] if option.key == "task" => serde_json::from_str(&option.value)?,
        _ => {
            return Err(Failure::new(
                "argo renders only for its own reader; use `belay stack render -f APPLICATION`",
            ));
        }
    };
    let root = request.inputs.first().map_or("", |it| &it.path);
    let written = match task {
        Task::Finish(finish) => return finish.run(request, root, host),
        Task::Edit { directory, edits } => {
            kustomization::edit(host, root, &directory, &edits).map(|it| vec![it])
        }
        Task::Gather {
            pattern,
            is_optional,
            into,
        } => gather(host, root, &pattern, is_optional, &into),
        Task::Keep { file } => {
            let files = request
                .previous
                .iter()
                .flatten()
                .map(|it| [&it.name, &it.text]);
            Ok(vec![(file, json!(Vec::from_iter(files)).to_string())])
        }
    };
    let change = |(file, text): (String, String)| FileChange {
        path: join(root, &file),
        data: Some(text.into()),
    };
    Ok(RenderResponse::tree(
        written
            .map_err(Failure::new)?
            .into_iter()
            .map(change)
            .collect(),
    ))
}

fn gather(
    host: &mut dyn Host,
    root: &str,
    pattern: &str,
    is_optional: bool,
    into: &str,
) -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    if pattern.contains(['*', '?', '[']) {
        // `**/` also stands for no directory at all.
        let glob = files::glob(&pattern.replace("**/", "{**/,}"))?;
        let all = files::candidates(host, root, pattern, &|_| true)?.into_iter();
        found.extend(
            all.filter(|it| it.1 == EntryKind::File && glob.matches(&it.0))
                .map(|it| it.0),
        );
    } else if files::kind_of(host, &join(root, pattern))?.is_some() {
        found.push(pattern.into());
    }
    if found.is_empty() && !is_optional {
        return Err(format!("no file of values matches `{pattern}`"));
    }
    // A directory exists only while it holds a file.
    let mut copies = vec![(format!("{into}/none.yaml"), String::new())];
    for (index, file) in found.iter().enumerate() {
        let suffix = if file.ends_with(".yaml") { "" } else { ".yaml" };
        copies.push((
            format!("{into}/{index:05}/{file}{suffix}"),
            files::text(host, root, file)?,
        ));
    }
    Ok(copies)
}

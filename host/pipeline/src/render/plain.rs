//! Reads the manifests that no templater renders.

use std::path::Path;

use anyhow::Result;
use belay_fetch::{Source, Tree};
use belay_manifest::{MAX_INPUT_BYTES, Reader, decode};
use belay_sandbox::{Input, TextFile};

use super::{Chain, Renderer};

impl Renderer {
    /// The same, but with the hidden files of its directories, unless they hold no object.
    pub(crate) fn with_hidden_files(self) -> Result<Self> {
        let (Chain::Plain(visible), None) = (&*self.chain, &self.resource) else {
            return Ok(self);
        };
        let taken = visible.iter().map(|it| it.text.len()).sum();
        let (mut files, mut room) = (Vec::new(), MAX_INPUT_BYTES.saturating_sub(taken));
        for directory in self
            .provenance
            .names
            .iter()
            .filter(|it| Path::new(it).is_dir())
        {
            for (name, bytes) in Source::local(directory)?.read_hidden(&mut room)? {
                let text = decode(&name, &bytes)?.into_owned();
                // One that does not parse may be meant as a manifest, and must not count as empty.
                let values = Reader::new(true).values(&name, &text);
                let is_foreign = values.is_ok_and(|all| all.iter().all(|it| it["kind"].is_null()));
                if !is_foreign && visible.iter().all(|it| it.name != name) {
                    files.push(TextFile { name, text });
                }
            }
        }
        if files.is_empty() {
            return Ok(self);
        }
        let chain = Chain::Plain([visible.clone(), files].concat()).into();
        Ok(Self { chain, ..self })
    }
}

/// The manifests that `inputs` hold after the steps that have changed `tree`.
pub fn manifests_in(tree: &Tree, inputs: &[Input]) -> Result<Vec<TextFile>> {
    let mut files = Vec::new();
    for input in inputs {
        for (below, bytes) in tree.manifests(&input.path)? {
            let name = match below.is_empty() {
                true => input.name.clone(),
                false => format!("{}/{below}", input.name),
            };
            let text = decode(&name, &bytes)?.into_owned();
            files.push(TextFile { name, text });
        }
    }
    Ok(files)
}

pub fn texts<'a>(sources: impl IntoIterator<Item = &'a Source>) -> Result<Vec<TextFile>> {
    let (mut files, mut room) = (Vec::new(), MAX_INPUT_BYTES);
    for source in sources {
        for (name, bytes) in source.read(&mut room)? {
            let text = decode(&name, &bytes)?.into_owned();
            files.push(TextFile { name, text });
        }
    }
    Ok(files)
}

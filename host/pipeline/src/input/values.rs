//! Reads a step's values, as far as they are known before the steps in front of it have run.

use anyhow::{Context, Result, ensure};
use belay_fetch::{Freshness, Remote, Source};
use belay_manifest::{MAX_INPUT_BYTES, decode};
use belay_sandbox::{TextFile, ValueLayer};
use belay_spec::Values;
use serde_json::Value;

use super::Fetched;
use super::references::of_values;
use crate::render::{COPIES_OF_VALUES, Layer, texts};

impl Fetched {
    pub(super) async fn layers(&self, values: &Values) -> Result<Vec<Layer>> {
        let file = |name: &str, text| {
            ValueLayer::File(TextFile {
                name: name.into(),
                text,
            })
        };
        let known = match values {
            Values::Path(path) => return Ok(vec![Layer::Path(path.clone())]),
            Values::Downward(item) => return Ok(vec![Layer::Downward(item.clone())]),
            Values::Inline(map) => {
                vec![file("inline values", Value::from(map.clone()).to_string())]
            }
            Values::Text { name, text } => vec![file(name, text.clone())],
            Values::Secret(text) => vec![file("values", text.clone())],
            Values::Set(text) => vec![ValueLayer::Set(text.clone())],
            Values::SetString(text) => vec![ValueLayer::SetString(text.clone())],
            Values::SetJson(text) => vec![ValueLayer::SetJson(text.clone())],
            Values::SetFile(pairs) => self.file_values(pairs).await?,
            Values::File(name) => {
                let files = texts([&self.open_file(name).await?])?;
                files.into_iter().map(ValueLayer::File).collect()
            }
            Values::SecretRef(_) | Values::ConfigMapRef(_) => {
                let mut files = Vec::new();
                for reference in of_values(values).iter() {
                    for (key, bytes) in &self.resolved.job.content(reference)?.data {
                        belay_budget::keep(bytes.len() * COPIES_OF_VALUES)?;
                        let name = format!("{:?}/{}/{key}", reference.kind, reference.name);
                        files.push(file(&name, decode(&name, bytes)?.into_owned()));
                    }
                }
                files
            }
        };
        Ok(known.into_iter().map(Layer::Known).collect())
    }

    async fn file_values(&self, pairs: &str) -> Result<Vec<ValueLayer>> {
        let is_list = pairs.split(',').all(|piece| piece.contains('='));
        let (mut layers, mut room) = (Vec::new(), MAX_INPUT_BYTES);
        for pair in Vec::from_iter(pairs.split(|c| c == ',' && is_list)) {
            let (key, file) = pair.split_once('=').context("--set-file takes KEY=FILE")?;
            let source = self.open_file(file).await?;
            ensure!(
                !source.is_directory(),
                "--set-file takes a file, and `{}` is a directory",
                source.name
            );
            let layer = |(_, data)| ValueLayer::SetFile {
                key: key.into(),
                data,
            };
            layers.extend(source.read(&mut room)?.into_iter().map(layer));
        }
        Ok(layers)
    }

    /// Here or on a server.
    async fn open_file(&self, name: &str) -> Result<Source> {
        if let Some(remote) = Remote::named_by(name)? {
            return Ok(self.fetcher.fetch(&remote, Freshness::Current).await?);
        }
        self.resolved.job.sources.local(name)
    }
}

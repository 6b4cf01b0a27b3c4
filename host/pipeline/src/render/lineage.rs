//! What a revision records of its input: the chart, the commit and the values.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use belay_cluster::records::{Chart, Layer, Lineage, Values};
use belay_manifest::clipped;
use belay_sandbox::{TextFile, ValueLayer};
use serde_json::Value;

use super::{Renderer, Rendering, Stage};

/// The head holds these for each revision.
const MAX_NAME_BYTES: usize = 64;

/// Where a renderer's files are from.
pub struct Provenance {
    /// Of its sources, for messages.
    pub names: Vec<String>,
    /// The local ones, which may be in a checkout.
    pub paths: Vec<PathBuf>,
    /// What the others stood for.
    pub revisions: Vec<String>,
    /// Likewise for each source, with the digest of an artifact's manifest.
    pub pins: Vec<String>,
}

impl Renderer {
    /// Blocks while git runs.
    pub(crate) fn lineage(&self, rendering: &Rendering) -> Lineage {
        let Provenance {
            paths, revisions, ..
        } = &*self.provenance;
        let fetched = Lineage::of_sources(revisions.iter().map(String::as_str));
        Lineage {
            chart: rendering.chart.clone(),
            commit: (fetched.commit).or_else(|| paths.iter().find_map(|it| checked_out(it))),
            source: fetched.source.filter(|_| !revisions.is_empty()),
        }
    }

    /// The name of the App that it renders, if any.
    pub fn app_name(&self) -> Option<&str> {
        let resource = self.resource.as_ref().filter(|_| self.has_templaters())?;
        Some(resource.text("name")).filter(|it| !it.is_empty())
    }

    /// Whether some templater would take earlier values, if it is one that does so.
    pub(crate) fn lacks_values(&self) -> bool {
        self.stages().iter().any(|it| self.lacks_values_for(it))
    }

    /// The same, but for keeping `values` out of every message too.
    pub(crate) fn hiding(&self, values: &[String]) -> Self {
        let more = values.iter().map(|it| it.clone().into_bytes());
        Self {
            hidden: self.hidden.iter().cloned().chain(more).collect(),
            ..self.clone()
        }
    }

    /// For each step, the layers of `earlier` that it takes for lack of its own.
    pub(crate) fn reusable(&self, earlier: &[Values]) -> Vec<Vec<ValueLayer>> {
        let mut rest: Vec<_> = earlier.iter().filter(|it| it.merged.is_some()).collect();
        let layers = self.stages().iter().map(|step| {
            let place = rest.iter().position(|it| it.templater == step.entry.name());
            let values = place.map(|place| rest.remove(place));
            let values = values.filter(|_| self.lacks_values_for(step));
            let layers = values.into_iter().flat_map(|it| &it.layers);
            layers.cloned().map(as_given).collect()
        });
        layers.collect()
    }

    /// An App's file is the truth, also where it gives no values.
    fn lacks_values_for(&self, stage: &Stage) -> bool {
        stage.values.is_empty() && self.resource.is_none()
    }
}

impl Rendering {
    /// `about` is what `templater` has said of its input.
    pub(super) fn note_input(&mut self, templater: &str, layers: Vec<ValueLayer>, about: &Value) {
        let text = |key: &str| {
            about["chart"][key]
                .as_str()
                .map(|it| clipped(it, MAX_NAME_BYTES))
        };
        if let (None, Some(name), Some(version)) = (&self.chart, text("name"), text("version")) {
            self.chart = Some(Chart {
                name,
                version,
                app_version: text("appVersion").unwrap_or_default(),
            });
        }
        let map = |key: &str| Some(&about[key]).filter(|it| it.is_object()).cloned();
        let values = Values {
            templater: templater.into(),
            layers: layers.into_iter().map(as_stored).collect(),
            merged: map("values"),
            with_defaults: map("allValues"),
        };
        if values.merged.is_some() || !values.layers.is_empty() {
            self.values.push(values);
        }
    }
}

fn as_stored(layer: ValueLayer) -> Layer {
    match layer {
        ValueLayer::File(TextFile { name, text }) => Layer::File { name, text },
        ValueLayer::Set(text) => Layer::Set(text),
        ValueLayer::SetString(text) => Layer::SetString(text),
        ValueLayer::SetJson(text) => Layer::SetJson(text),
        ValueLayer::SetFile { key, data } => Layer::SetFile { key, data },
    }
}

fn as_given(layer: Layer) -> ValueLayer {
    match layer {
        Layer::File { name, text } => ValueLayer::File(TextFile { name, text }),
        Layer::Set(text) => ValueLayer::Set(text),
        Layer::SetString(text) => ValueLayer::SetString(text),
        Layer::SetJson(text) => ValueLayer::SetJson(text),
        Layer::SetFile { key, data } => ValueLayer::SetFile { key, data },
    }
}

/// The commit that is checked out at `path`, if it has that path.
///
/// Whether the files have changed since is not asked: for that git runs the checkout's own filters.
fn checked_out(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let (directory, file) = match path.is_dir() {
        true => (path.as_path(), ""),
        false => (path.parent()?, path.file_name()?.to_str()?),
    };
    let answer = Command::new("git")
        .args(["rev-parse", "HEAD", &format!("HEAD:./{file}")])
        .current_dir(directory)
        .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "none")])
        .stdin(Stdio::null())
        .output()
        .ok()
        .filter(|it| it.status.success())?;
    let commit = str::from_utf8(&answer.stdout).ok()?.lines().next()?;
    Some(clipped(commit, MAX_NAME_BYTES))
}

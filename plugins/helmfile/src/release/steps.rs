//! The sources and templaters of a release, which stand for what Helmfile does with chartify.

use std::collections::BTreeMap;

use belay_gotemplate::codec::json::to_plain;
use belay_gotemplate::value::{Map, Value};
use belay_sdk::Failure;
use belay_sdk::template::EntryKind;
use serde_json::{Value as Json, json};

use super::Release;
use super::chart::{Chart, Kind};
use super::layers::{Content, to_json};
use crate::Result;
use crate::files::Path;
use crate::manifests::is_yaml;
use crate::node::Node;

const MOST_DEPTH: usize = 32;
/// Holds the `dependencies` of a release whose `chart` is none.
const EMPTY_CHART: &str = "apiVersion: v2\nname: manifests\nversion: 1.0.0\n";

type Texts = BTreeMap<String, String>;

fn kustomize_step(mut files: Texts, kustomization: &Json) -> Json {
    files.insert("kustomization.yaml".into(), kustomization.to_string());
    json!({"name": "kustomize", "inline": {"paths": files}})
}

impl Release<'_, '_> {
    pub fn add_steps(&mut self, spec: &mut Json) -> Result<()> {
        let fields = self.fields.clone();
        let chart = self.chart(&fields, true)?;
        let contents = self.contents(chart.kind == Kind::Chart)?;
        let (mut sources, mut steps) = (vec![chart.source.clone()], Vec::new());
        let mut namespace = fields.get("forceNamespace").text();
        match (chart.kind, &chart.directory) {
            (Kind::Manifests, Some(directory)) => {
                let mut rendered = Texts::new();
                self.render_manifests(directory, directory, "", &mut rendered)?;
                let inline = (!rendered.is_empty()).then(|| json!({"paths": rendered}));
                steps.push(json!({"name": "helmfile", "inline": inline}));
                namespace = fields
                    .get("forceNamespace")
                    .or(fields.get("namespace"))
                    .text();
            }
            (Kind::Kustomization, _) => {
                steps.push(json!({"name": "kustomize", "options": ["loadRestrictor=LoadRestrictionsNone"]}));
                steps.extend(self.overlay(&contents)?);
            }
            _ => {}
        }
        if chart.kind == Kind::Chart || !fields.get("dependencies").items().is_empty() {
            let step = self.helm_step(&chart, &contents, steps.len(), &mut sources)?;
            steps.push(step);
        }
        if !namespace.is_empty() {
            steps.push(json!({"name": "helmfile", "options": [format!("namespace={namespace}")]}));
        }
        steps.extend(self.patches(&chart, &contents)?);
        steps.extend(self.secrets_step(&contents));
        if chart.kind != Kind::Chart {
            steps.push(json!({"name": "helm", "options": ["rendered=true"]}));
        } else {
            // Values may switch off all of a chart, whereas an empty directory is likely a mistake.
            spec["options"]["allowEmpty"] = true.into();
        }
        (spec["sources"], spec["steps"]) = (sources.into(), steps.into());
        Ok(())
    }

    /// Shows the host what else is secret, and looks into the files that the reader has left closed.
    fn secrets_step(&self, contents: &[Content]) -> Option<Json> {
        let mut values = Vec::from_iter(contents.iter().filter_map(|it| match it {
            Content::Sealed(path) => Some(json!({"file": path.relative})),
            _ => None,
        }));
        if !self.hidden.is_empty() {
            values.push(json!({"secret": json!({"hidden": self.hidden}).to_string()}));
        }
        (!values.is_empty()).then(|| json!({"name": "helmfile", "values": values}))
    }

    fn helm_step(
        &mut self,
        chart: &Chart,
        contents: &[Content],
        place: usize,
        sources: &mut Vec<Json>,
    ) -> Result<Json> {
        let mut options = self.helm_options();
        match (chart.kind, &chart.directory) {
            (Kind::Chart, Some(directory)) => options.extend(self.prepare_dependencies(directory)?),
            (Kind::Chart, None) => {}
            _ => sources
                .push(json!({"inline": {"paths": {"Chart.yaml": EMPTY_CHART}}, "step": place})),
        }
        for dependency in self.fields.get("dependencies").clone().items() {
            let mut added = self.chart(dependency, false)?;
            if added.kind != Kind::Chart {
                return Err(dependency
                    .error("an entry of `dependencies` must name a chart, with a Chart.yaml"));
            }
            added.source["step"] = place.into();
            sources.push(added.source);
            options.push(format!("subchart={}", dependency.get("alias").text()));
        }
        Ok(json!({"name": "helm", "values": self.layers(contents)?, "options": options}))
    }

    /// The `.gotmpl` files of a directory of manifests, by their paths without that ending.
    fn render_manifests(
        &mut self,
        top: &Path,
        directory: &Path,
        below: &str,
        rendered: &mut Texts,
    ) -> Result<()> {
        if below.matches('/').count() > MOST_DEPTH {
            return Err(Failure::new(format!(
                "`{}` is more than {MOST_DEPTH} directories deep",
                top.name()
            )));
        }
        for entry in self.files.list(directory)? {
            let (path, name) = (
                directory.join(&entry.name),
                format!("{below}{}", entry.name),
            );
            if entry.kind == EntryKind::Directory {
                self.render_manifests(top, &path, &format!("{name}/"), rendered)?;
            } else if let Some(name) = name.strip_suffix(".gotmpl").filter(|it| is_yaml(it)) {
                let text = self.files.text(&path)?;
                let text = self.render(text, top, None)?.text;
                self.hidden.extend(self.secrets_in(&text));
                rendered.insert(name.into(), text);
            }
        }
        Ok(())
    }

    /// The few values that a kustomization takes.
    fn overlay(&mut self, contents: &[Content]) -> Result<Option<Json>> {
        if !self.fields.get("set").items().is_empty() {
            return Err(self
                .fields
                .error("a kustomization takes no `set`; use `values` or a patch"));
        }
        let values = Self::merged(contents)?;
        let namespace = self.fields.get("namespace").text();
        if !namespace.is_empty() {
            values.set("namespace", Value::text(namespace));
        }
        let mut overlay = serde_json::Map::new();
        for key in ["images", "namePrefix", "nameSuffix", "namespace"] {
            overlay.extend(
                values
                    .get(key)
                    .filter(|it| it.is_true())
                    .map(|it| (key.into(), to_plain(&it))),
            );
        }
        let images = overlay.get_mut("images").and_then(Json::as_array_mut);
        for tag in images
            .into_iter()
            .flatten()
            .filter_map(|it| it.get_mut("newTag"))
            .filter(|it| it.is_number())
        {
            *tag = tag.to_string().into();
        }
        Ok((!overlay.is_empty()).then(|| kustomize_step(Texts::new(), &overlay.into())))
    }

    fn patches(&mut self, chart: &Chart, contents: &[Content]) -> Result<Option<Json>> {
        let (fields, mut files) = (self.fields.clone(), Texts::new());
        let (mut patches, mut transformers, mut own) = (Vec::new(), Vec::new(), None::<Map>);
        for key in ["jsonPatches", "strategicMergePatches", "transformers"] {
            for (entry, number) in fields.get(key).items().iter().zip(1..) {
                if own.is_none() && entry.text().ends_with(".gotmpl") {
                    own = Some(Self::merged(contents)?);
                }
                let Some(content) = self.content(entry, "", own.as_ref())? else {
                    continue;
                };
                let (name, mut plain) =
                    (format!("{key}-{number}.yaml"), to_plain(&content.value()?));
                let mut text = match content {
                    Content::File(_, text) => text?.text,
                    Content::Text(text) => text.text,
                    Content::Sealed(path) => self.files.text(&path)?.text,
                    Content::Map(_, resolved) => to_json(&resolved)?,
                };
                let named = plain["path"]
                    .as_str()
                    .filter(|_| key != "strategicMergePatches");
                let named = named
                    .map(|it| self.patch_file(it, entry, chart))
                    .transpose()?;
                match (key, named) {
                    ("jsonPatches", named) => {
                        if named.is_none() && !plain["patch"].is_array() {
                            return Err(entry.error("an entry of `jsonPatches` needs a list as its `patch`, or a `path`"));
                        }
                        text = named.unwrap_or_else(|| plain["patch"].to_string());
                        patches.push(json!({"path": name, "target": plain["target"]}));
                    }
                    ("transformers", Some(named)) => {
                        plain["path"] = json!(format!("for-{name}"));
                        files.insert(format!("for-{name}"), named);
                        text = plain.to_string();
                        transformers.push(name.clone());
                    }
                    ("transformers", None) => transformers.push(name.clone()),
                    _ => patches.push(json!({"path": name})),
                }
                self.hidden.extend(self.secrets_in(&text));
                files.insert(name, text);
            }
        }
        let kustomization = json!({"patches": patches, "transformers": transformers});
        Ok((!files.is_empty()).then(|| kustomize_step(files, &kustomization)))
    }

    /// What a patch or a transformer names by `path`, beside the state or in the chart.
    fn patch_file(&mut self, name: &str, entry: &Node, chart: &Chart) -> Result<String> {
        for directory in [&self.state.directory].into_iter().chain(&chart.directory) {
            if self.files.kind_of(&directory.join(name))?.is_some() {
                return Ok(self.files.text(&directory.join(name))?.text);
            }
        }
        Err(entry.error(format!(
            "`{}` does not exist",
            self.state.directory.join(name).name()
        )))
    }
}

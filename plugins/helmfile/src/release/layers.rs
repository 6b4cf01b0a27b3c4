//! The values that a release gives its chart, weakest first.

use belay_gotemplate::codec::{json, yaml_read};
use belay_gotemplate::value::{Map, Value};
use belay_sdk::Failure;
use bstr::ByteSlice;
use serde_json::{Value as Json, json};

use super::{Release, expand};
use crate::Result;
use crate::files::{IfMissing, Path};
use crate::node::{Node, Text};
use crate::references::{self, Resolver};
use crate::template::may_change_values;
use crate::values::{Merge, merge, merge_into};

/// A shorter text is in many values by chance.
const SHORTEST_SECRET: usize = 4;

/// What an entry of `values`, or of a list of patches, comes to.
pub enum Content {
    /// A local file that is to be taken as it is, with its text if that can be read.
    File(Path, Result<Text>),
    Text(Text),
    /// A local file of `secrets`, which is not read before its release is rendered.
    Sealed(Path),
    /// Before and after its references were resolved.
    Map(Value, Value),
}

impl Content {
    pub fn value(&self) -> Result<Value> {
        match self {
            Self::File(_, Err(failure)) => Err(failure.clone()),
            Self::File(_, Ok(text)) | Self::Text(text) => Ok(text.first()?.value()),
            Self::Map(_, resolved) => Ok(resolved.clone()),
            Self::Sealed(_) => Ok(Value::Nil),
        }
    }
}

pub fn to_json(value: &Value) -> Result<String> {
    let text = json::write(value, json::Style::Raw).map_err(Failure::new)?;
    Ok(text.to_str_lossy().into())
}

/// As `--set` needs it. Like Helmfile, it leaves backslashes to their meaning there.
fn escaped(text: &str) -> String {
    text.replace('{', "\\{")
        .replace('}', "\\}")
        .replace(',', "\\,")
}

/// What is the same in both maps, and what is new in the second.
fn split(written: &Map, resolved: &Map) -> (Map, Map) {
    let (same, new) = (Map::default(), Map::default());
    for (key, value) in resolved.snapshot() {
        match (written.get(&key).unwrap_or_default(), value) {
            (old, value) if old.deep_equal(&value) == Ok(true) => same.insert(key, value),
            (Value::Map(old), Value::Map(value)) => {
                let inner = split(&old, &value);
                same.insert(key.clone(), inner.0.into());
                new.insert(key, inner.1.into());
            }
            (_, value) => new.insert(key, value),
        }
    }
    (same, new)
}

impl Release<'_, '_> {
    fn resolver(&mut self) -> Resolver<'_> {
        Resolver {
            host: self.files.host,
            directory: &self.state.directory,
            secrets: &mut self.files.secrets,
        }
    }

    /// The resolved secrets that `text` holds, as they are or as JSON spells them.
    pub fn secrets_in(&self, text: &str) -> Vec<String> {
        let is_in = |secret: &&String| {
            let mut lines = secret
                .lines()
                .map(str::trim)
                .filter(|it| it.len() >= SHORTEST_SECRET);
            lines.any(|it| {
                text.contains(it) || text.contains(json!(it).to_string().trim_matches('"'))
            })
        };
        self.files.secrets.iter().filter(is_in).cloned().collect()
    }

    /// Renders a file of the release. Patches also see the release's `own` values.
    pub fn render(&mut self, text: Text, directory: &Path, own: Option<&Map>) -> Result<Text> {
        let shared = (&self.state.values, &self.state.environment.values);
        // What one release's templates change must not show in another's.
        if self.own_values.is_none() && may_change_values(&text.text) {
            let copy = |it: &Map| it.deep_copy().map_err(Failure::new);
            self.own_values = Some((copy(shared.0)?, copy(shared.1)?));
        }
        let (values, environment) = self.own_values.as_ref().map_or(shared, |it| (&it.0, &it.1));
        let values = own.map_or_else(|| values.clone(), |own| merge(values, own, Merge::Layers));
        let data = expand::data(&self.fields, self.state, &values, environment);
        self.files.render(text, directory, &data)
    }

    /// `None` for a file that may be missing, and is.
    pub fn content(
        &mut self,
        entry: &Node,
        prefix: &str,
        own: Option<&Map>,
    ) -> Result<Option<Content>> {
        if !entry.is_scalar() {
            let written = Value::from(entry.values()?);
            let resolved = self
                .resolver()
                .value(&written, 0)
                .map_err(|it| entry.blame(it))?;
            return Ok(Some(Content::Map(written, resolved)));
        }
        let path = self.find(entry, prefix)?;
        (path.map(|it| self.file(&it, own)).transpose()).map_err(|it| entry.blame(it))
    }

    fn find(&mut self, entry: &Node, prefix: &str) -> Result<Option<Path>> {
        let named = entry.with_text(&format!("{prefix}{}", entry.text()));
        let missing = IfMissing::of(&self.fields, &self.state.fields);
        let mut paths = self.files.find(&self.state.directory, &named, missing)?;
        if paths.len() > 1 {
            return Err(entry.error(format!(
                "`{}` matches several files; name each of them",
                named.text()
            )));
        }
        Ok(paths.pop())
    }

    fn file(&mut self, path: &Path, own: Option<&Map>) -> Result<Content> {
        let is_plain = !path.is_template() && path.address().is_none();
        let text = match self.files.text(path) {
            // The host says why, if the release is wanted at all.
            Err(failure) if is_plain => return Ok(Content::File(path.clone(), Err(failure))),
            text if path.is_template() => self.render(text?, &path.parent(), own)?,
            text => text?,
        };
        if references::is_in(&text.text) {
            let written = Value::from(text.values()?);
            let resolved = self.resolver().value(&written, 0)?;
            return Ok(Content::Map(written, resolved));
        }
        Ok(if is_plain {
            Content::File(path.clone(), Ok(text))
        } else {
            Content::Text(text)
        })
    }

    pub fn contents(&mut self, is_for_a_chart: bool) -> Result<Vec<Content>> {
        let (fields, mut contents) = (self.fields.clone(), Vec::new());
        for entry in fields.get("values").items() {
            contents.extend(self.content(entry, fields.get("valuesPathPrefix").text(), None)?);
        }
        for entry in fields.get("secrets").items() {
            if !entry.is_scalar() {
                return Err(entry.error(
                    "a map in `secrets` is not supported; move it to a file that SOPS encrypts",
                ));
            }
            contents.extend(
                match self.find(entry, fields.get("valuesPathPrefix").text())? {
                    Some(path)
                        if is_for_a_chart && !path.is_template() && path.address().is_none() =>
                    {
                        Some(Content::Sealed(path))
                    }
                    path => (path.map(|it| self.file(&it, None)).transpose())
                        .map_err(|it| entry.blame(it))?,
                },
            );
        }
        for (_, entry) in self
            .arguments
            .layers
            .iter()
            .filter(|it| !it.0.starts_with("--set"))
        {
            contents.extend(self.content(entry, "", None)?);
        }
        Ok(contents)
    }

    pub fn merged(contents: &[Content]) -> Result<Map> {
        let merged = Map::default();
        for content in contents {
            merge_into(
                &merged,
                &content.value()?.as_map().cloned().unwrap_or_default(),
                Merge::Layers,
            );
        }
        Ok(merged)
    }

    /// Never none, which would stand for those of the last revision.
    pub fn layers(&mut self, contents: &[Content]) -> Result<Vec<Json>> {
        let mut layers = Vec::new();
        for content in contents {
            match content {
                Content::File(path, _) | Content::Sealed(path) => {
                    layers.push(json!({"file": path.relative}))
                }
                Content::Text(text) => {
                    // Only here is it known which line of the template wrote a bad one.
                    if let Err(error) = yaml_read::documents(text.text.as_bytes()) {
                        return Err(
                            Failure::new(error.message).at(&*text.file, text.line(error.line))
                        );
                    }
                    layers.push(self.text_layer(&text.file, &text.text));
                }
                Content::Map(written, resolved) => {
                    let [written, resolved] =
                        [written, resolved].map(|it| it.as_map().cloned().unwrap_or_default());
                    let (same, new) = split(&written, &resolved);
                    layers.push(self.text_layer("inline values", &to_json(&same.into())?));
                    if !new.entries().is_empty() {
                        layers.push(json!({"secret": to_json(&new.into())?}));
                    }
                }
            }
        }
        layers.extend(self.settings()?);
        if layers.is_empty() {
            layers.push(json!({"inline": {}}));
        }
        Ok(layers)
    }

    fn text_layer(&self, name: &str, text: &str) -> Json {
        match self.secrets_in(text).is_empty() {
            true => json!({"text": {"name": name, "text": text}}),
            false => json!({"secret": text}),
        }
    }

    /// In Helm's order, which goes by the flag and not by its place.
    fn settings(&mut self) -> Result<Vec<Json>> {
        let (fields, mut set) = (self.fields.clone(), Vec::new());
        for key in ["set", "setString"] {
            for entry in fields.get(key).items() {
                set.extend(
                    self.setting_layer(entry, key)
                        .map_err(|it| entry.blame(it))?,
                );
            }
        }
        for entry in fields.get("env").items() {
            let name = entry.get("value").text();
            let value = belay_sdk::read::variable(self.files.host, name)
                .map_err(|it| entry.blame(it.into()))?;
            let value =
                value.ok_or_else(|| entry.error(format!("the variable `{name}` is not set")))?;
            set.push((
                "set",
                format!("{}={}", escaped(entry.get("name").text()), escaped(&value)),
            ));
        }
        for (flag, argument) in &self.arguments.layers {
            match (flag.as_str(), argument.text()) {
                ("--set", text) => set.push(("set", text.into())),
                ("--set-string", text) => set.push(("setString", text.into())),
                ("--set-json", text) => set.push(("setJson", text.into())),
                ("--set-file", text) => {
                    for (key, file) in text
                        .split(',')
                        .map(|it| it.split_once('=').unwrap_or((it, "")))
                    {
                        set.push(
                            self.file_setting(key, file)
                                .map_err(|it| argument.blame(it))?,
                        );
                    }
                }
                _ => {}
            }
        }
        set.sort_by_key(|it| {
            ["setJson", "set", "setString", "setFile"]
                .iter()
                .position(|kind| *kind == it.0)
        });
        for (_, text) in &set {
            self.hidden.extend(self.secrets_in(&text.replace('\\', "")));
        }
        Ok(set
            .into_iter()
            .map(|(kind, text)| json!({kind: text}))
            .collect())
    }

    /// An entry without a value sets nothing.
    fn setting_layer(
        &mut self,
        entry: &Node,
        kind: &'static str,
    ) -> Result<Option<(&'static str, String)>> {
        let name = escaped(entry.get("name").text());
        let value = match (
            entry.get("value").text(),
            entry.get("file").text(),
            entry.get("values").items(),
        ) {
            ("", file, _) if !file.is_empty() && kind == "set" => {
                return self.file_setting(&name, file).map(Some);
            }
            ("", _, []) => return Ok(None),
            ("", _, items) => {
                let items = items.iter().map(|it| match it.value() {
                    Value::Str(text) => self.resolver().text(&text.to_str_lossy()),
                    other => to_json(&other),
                });
                let items = items.map(|it| it.map(|it| escaped(&it)));
                format!("{{{}}}", items.collect::<Result<Vec<_>>>()?.join(","))
            }
            (value, ..) => escaped(&self.resolver().text(value)?),
        };
        Ok(Some((kind, format!("{name}={value}"))))
    }

    fn file_setting(&mut self, name: &str, file: &str) -> Result<(&'static str, String)> {
        let path = self.state.directory.join(file);
        if path.address().is_none() && self.files.kind_of(&path)?.is_some() {
            return Ok(("setFile", format!("{name}={}", path.relative)));
        }
        let text = self.files.text(&path)?.text.replace('\\', "\\\\");
        Ok(("setString", format!("{name}={}", escaped(&text))))
    }
}

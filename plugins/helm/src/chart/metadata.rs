//! `Chart.yaml`, and the lists of dependencies in it and in lock files.

use std::collections::BTreeSet;

use belay_go::{number, quote};
use belay_gotemplate::codec::yaml_read;
use belay_gotemplate::value::{List, ListType, Map, MapType, Value};
use belay_sdk::Failure;
use belay_semver::Version;
use bstr::ByteSlice;

use super::File;

#[derive(Clone)]
pub struct Metadata {
    /// A subchart's alias, once that is applied.
    pub name: String,
    pub version: String,
    pub kube_version: String,
    pub dependencies: Vec<Dependency>,
    /// The rest of `.Chart`.
    fields: Map,
}

#[derive(Clone)]
pub struct Dependency {
    pub name: String,
    pub version: String,
    pub repository: String,
    pub condition: String,
    pub tags: Vec<String>,
    pub alias: String,
    /// Paths in the subchart's values, each with the one that it gets in the parent's.
    pub imports: Vec<(String, String)>,
}

impl Metadata {
    /// Old charts list their dependencies in `requirements.yaml`.
    pub fn read(file: &File, requirements: Option<&File>) -> Result<Self, Failure> {
        let mut metadata = read_as(file, Self::from_map)?;
        if let Some(requirements) = requirements {
            metadata.dependencies = Dependency::read_all(requirements)?;
        }
        Ok(metadata)
    }

    fn from_map(map: &Map) -> Result<Self, String> {
        let fields = texts(
            map,
            &[
                "Home",
                "Description",
                "Icon",
                "APIVersion",
                "Condition",
                "Tags",
                "AppVersion",
                "KubeVersion",
                "Type",
                "Version",
            ],
        )?;
        if text(map, "apiVersion")?.is_empty() {
            fields.set("APIVersion", Value::text("v1"));
        }
        for name in ["Sources", "Keywords"] {
            fields.set(
                name,
                Value::list(each(map, name, |item| scalar(item, name).map(Value::text))?),
            );
        }
        let maintainer = |item: &Value| {
            Ok(texts(table(item, "maintainers")?, &["Name", "Email", "URL"])?.into())
        };
        fields.set(
            "Maintainers",
            Value::list(each(map, "maintainers", maintainer)?),
        );
        fields.set("Deprecated", field(map, "deprecated").is_true());
        let annotations = Map::default().typed(MapType::Strings);
        for (key, value) in field(map, "annotations")
            .as_map()
            .map(Map::snapshot)
            .unwrap_or_default()
        {
            annotations.insert(key, Value::text(scalar(&value, "annotations")?));
        }
        fields.set("Annotations", annotations);

        let (name, version) = (text(map, "name")?, text(map, "version")?);
        if matches!(name.as_str(), "" | "." | "..") || name.contains('/') {
            return Err("a chart needs a `name`, which cannot be a path".into());
        }
        Version::parse(&version)
            .map_err(|problem| format!("a chart needs a `version`: {problem}"))?;
        if !matches!(text(map, "type")?.as_str(), "" | "application" | "library") {
            return Err("`type` must be application or library".into());
        }
        Ok(Self {
            name,
            version,
            kube_version: text(map, "kubeVersion")?,
            dependencies: Dependency::all_of(map)?,
            fields,
        })
    }

    pub fn is_library(&self) -> bool {
        self.fields
            .get("Type")
            .is_some_and(|kind| kind.as_text().is_some_and(|kind| **kind == *b"library"))
    }

    /// What the host records of the chart.
    pub fn summary(&self) -> Map {
        Map::of([
            ("name", Value::text(&self.name)),
            ("version", Value::text(&self.version)),
            (
                "appVersion",
                self.fields.get("AppVersion").unwrap_or_default(),
            ),
        ])
    }

    /// `.Chart`.
    pub fn to_map(&self, is_root: bool) -> Map {
        let map = self.fields.shallow_copy();
        map.set("Name", Value::text(&self.name));
        map.set("IsRoot", is_root);
        map.set(
            "Dependencies",
            Value::list(self.dependencies.iter().map(Dependency::to_value)),
        );
        map
    }
}

impl Dependency {
    pub fn read_all(file: &File) -> Result<Vec<Self>, Failure> {
        read_as(file, Self::all_of)
    }

    fn all_of(map: &Map) -> Result<Vec<Self>, String> {
        each(map, "dependencies", |item| {
            Self::from_map(table(item, "dependencies")?)
        })
    }

    fn from_map(map: &Map) -> Result<Self, String> {
        let alias = text(map, "alias")?;
        if !alias
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        {
            return Err(format!(
                "the alias `{alias}` may have only letters, digits, `-` and `_`"
            ));
        }
        let import = |item: &Value| match item {
            Value::Map(paths) => Ok((text(paths, "child")?, text(paths, "parent")?)),
            export => Ok((
                format!("exports.{}", scalar(export, "import-values")?),
                ".".into(),
            )),
        };
        Ok(Self {
            name: text(map, "name")?,
            version: text(map, "version")?,
            repository: text(map, "repository")?,
            condition: text(map, "condition")?,
            tags: each(map, "tags", |tag| scalar(tag, "tags"))?,
            alias,
            imports: each(map, "import-values", import)?,
        })
    }

    /// The name that its values and templates go by.
    pub fn local_name(&self) -> &str {
        if self.alias.is_empty() {
            &self.name
        } else {
            &self.alias
        }
    }

    pub fn check_distinct(all: &[Self]) -> Result<(), String> {
        let mut names = BTreeSet::new();
        match all
            .iter()
            .map(Self::local_name)
            .find(|name| !names.insert(*name))
        {
            Some(name) => Err(format!("two dependencies have the name or alias `{name}`")),
            None => Ok(()),
        }
    }

    fn to_value(&self) -> Value {
        let import = |(child, parent): &(String, String)| {
            Map::of([
                ("child", Value::text(child)),
                ("parent", Value::text(parent)),
            ])
            .typed(MapType::Strings)
            .into()
        };
        let fields = [
            ("Name", Value::text(self.local_name())),
            ("Version", Value::text(&self.version)),
            ("Repository", Value::text(&self.repository)),
            ("Condition", Value::text(&self.condition)),
            ("Tags", Value::list(self.tags.iter().map(Value::text))),
            ("Enabled", true.into()),
            (
                "ImportValues",
                List::of(ListType::Any, self.imports.iter().map(import)),
            ),
            ("Alias", Value::text(&self.alias)),
        ];
        Map::of(fields).into()
    }
}

fn read_as<T>(file: &File, convert: fn(&Map) -> Result<T, String>) -> Result<T, Failure> {
    let document =
        yaml_read::first_document(&file.data).map_err(|error| error.in_file(&file.origin))?;
    let converted = match document {
        Value::Map(map) => convert(&map),
        Value::Nil => convert(&Map::default()),
        _ => Err("it must be a map".into()),
    };
    converted.map_err(|problem| Failure::new(format!("`{}` is not valid: {problem}", file.origin)))
}

/// Go matches a key in any letter case.
fn field(map: &Map, name: &str) -> Value {
    let entries = map.entries();
    let found = entries
        .iter()
        .rfind(|(key, _)| key.eq_ignore_ascii_case(name.as_bytes()));
    found.map(|(_, value)| value.clone()).unwrap_or_default()
}

/// A number is taken for text, as it is in `appVersion: 1.2`.
fn scalar(value: &Value, name: &str) -> Result<String, String> {
    match value {
        Value::Nil => Ok(String::new()),
        Value::Str(text) => Ok(text.to_str_lossy().into()),
        Value::Bool(truth) => Ok(truth.to_string()),
        Value::Float(whole) if whole.fract() == 0.0 => Ok(number::json_float(*whole)),
        Value::Float(float) => Ok(number::float(*float, 'g', None)),
        _ => Err(format!("`{name}` must be text")),
    }
}

/// On one line, and without characters that do not print.
fn text(map: &Map, name: &str) -> Result<String, String> {
    let text = scalar(&field(map, name), name)?.replace(char::is_whitespace, " ");
    Ok(text.replace(|character| !quote::is_printable(character), ""))
}

fn texts(map: &Map, names: &[&str]) -> Result<Map, String> {
    names
        .iter()
        .map(|name| Ok((name.as_bytes().into(), Value::text(text(map, name)?))))
        .collect()
}

fn table<'a>(item: &'a Value, name: &str) -> Result<&'a Map, String> {
    item.as_map()
        .ok_or_else(|| format!("each of `{name}` must be a map"))
}

fn each<T>(
    map: &Map,
    name: &str,
    convert: impl Fn(&Value) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    match field(map, name) {
        Value::Nil => Ok(Vec::new()),
        Value::List(list) => list.items.iter().map(convert).collect(),
        _ => Err(format!("`{name}` must be a list")),
    }
}

//! Orders an App's layers of values and merges them, remembering where each value came from.
//!
//! ConfigMaps and Secrets are two stacks. Each is merged alone, and the Secrets' result goes on top.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, bail};
use belay_dialects::giantswarm::{CatalogApp, CatalogSpec, DEFAULT_PRIORITY, Name, Store};
use belay_manifest::{Reader, decode};
use serde::Serialize;
use serde_json::{Map, Value};

/// In the order that settles equal priorities.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Level {
    Catalog,
    Extra,
    Cluster,
    User,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Layer {
    pub kind: Store,
    pub level: Level,
    pub priority: u8,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind.word(), self.namespace, self.name)
    }
}

/// Lowest first.
pub fn layers(app: &CatalogApp, catalog: &CatalogSpec) -> Vec<Layer> {
    let layer = |kind, level, priority, name: &Name| Layer {
        kind,
        level,
        priority,
        namespace: name.namespace.clone(),
        name: name.name.clone(),
    };
    let mut layers = Vec::new();
    for (level, priority, config) in [
        (Level::Catalog, 0, &catalog.config),
        (Level::Cluster, 50, &app.config),
        (Level::User, 100, &app.user_config),
    ] {
        let named = |kind| Some(layer(kind, level, priority, config.of(kind)?));
        layers.extend(Store::BOTH.into_iter().filter_map(named));
    }
    for extra in &app.extra_configs {
        let priority = match extra.priority {
            0 => DEFAULT_PRIORITY,
            given => given,
        };
        layers.push(layer(extra.kind, Level::Extra, priority, &extra.name));
    }
    layers.sort_by_key(|layer| (layer.kind, layer.priority, layer.level));
    layers
}

/// The values in a ConfigMap's or Secret's one key, whatever that is called.
pub fn read(layer: &Layer, data: &BTreeMap<String, Vec<u8>>) -> Result<Map<String, Value>> {
    let (key, bytes) = match Vec::from_iter(data).as_slice() {
        [] => return Ok(Map::new()),
        [only] => *only,
        keys => bail!("{layer} must hold one key, and has {}", keys.len()),
    };
    let file = format!("{layer}, key {key}");
    let mut documents = Reader::new(true).values(&file, &decode(&file, bytes)?)?;
    match (documents.pop(), documents.is_empty()) {
        (None | Some(Value::Null), true) => Ok(Map::new()),
        (Some(Value::Object(values)), true) => Ok(values),
        (_, true) => bail!("{file}: values must be a YAML mapping"),
        (_, false) => bail!("{file}: values must be one YAML document"),
    }
}

/// A value, and the layer that wrote it last. Mappings merge; everything else is replaced.
#[derive(Default)]
pub struct Merged<'a>(BTreeMap<&'a str, (Node<'a>, &'a Layer)>);

enum Node<'a> {
    Mapping(Merged<'a>),
    Other(&'a Value),
}

#[derive(Serialize)]
pub struct Leaf<'a> {
    pub path: Vec<&'a str>,
    pub value: Value,
    pub layer: &'a Layer,
}

impl<'a> Merged<'a> {
    /// `layers` are lowest first.
    pub fn of(layers: &'a [(Layer, Map<String, Value>)]) -> Self {
        let mut merged = Self::stack(Store::ConfigMap, layers);
        merged.lay(Self::stack(Store::Secret, layers));
        merged
    }

    pub fn stack(kind: Store, layers: &'a [(Layer, Map<String, Value>)]) -> Self {
        let mut stack = Self::default();
        for (layer, values) in layers.iter().filter(|(layer, _)| layer.kind == kind) {
            stack.lay(Self::from_layer(layer, values));
        }
        stack
    }

    fn from_layer(layer: &'a Layer, values: &'a Map<String, Value>) -> Self {
        let node = |value: &'a Value| match value {
            Value::Object(values) => Node::Mapping(Self::from_layer(layer, values)),
            other => Node::Other(other),
        };
        let entry = |(key, value): (&'a String, _)| (key.as_str(), (node(value), layer));
        Self(values.iter().map(entry).collect())
    }

    fn lay(&mut self, upper: Self) {
        for (key, upper) in upper.0 {
            match (self.0.get_mut(key), upper) {
                (Some((Node::Mapping(lower), _)), (Node::Mapping(upper), _)) => lower.lay(upper),
                (_, upper) => drop(self.0.insert(key, upper)),
            }
        }
    }

    pub fn values(&self) -> Map<String, Value> {
        let entries = self.0.iter();
        Map::from_iter(entries.map(|(key, (node, _))| ((*key).into(), node.value())))
    }

    pub fn leaves(&self) -> Vec<Leaf<'a>> {
        let mut leaves = Vec::new();
        self.collect(&mut Vec::new(), &mut leaves);
        leaves
    }

    fn collect(&self, path: &mut Vec<&'a str>, leaves: &mut Vec<Leaf<'a>>) {
        for (key, (node, layer)) in &self.0 {
            path.push(key);
            match node {
                Node::Mapping(inner) if !inner.0.is_empty() => inner.collect(path, leaves),
                _ => leaves.push(Leaf {
                    path: path.clone(),
                    value: node.value(),
                    layer,
                }),
            }
            path.pop();
        }
    }
}

impl Node<'_> {
    fn value(&self) -> Value {
        match self {
            Self::Mapping(inner) => inner.values().into(),
            Self::Other(value) => (*value).clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::testing::{typed, yaml};

    fn layer(kind: Store, name: usize) -> Layer {
        Layer {
            kind,
            level: Level::Extra,
            priority: 25,
            namespace: "n".into(),
            name: name.to_string(),
        }
    }

    #[test]
    fn extras_come_before_the_level_of_their_priority_and_secrets_after_all() {
        let app = typed(
            "config: {configMap: {name: cluster}, secret: {name: ''}}
userConfig: {configMap: {name: user}, secret: {name: user-secret}}
extraConfigs:
- {name: low-secret, kind: secret, priority: 1}
- {name: x101, priority: 101}
- {name: x100, priority: 100}
- {name: x51, priority: 51}
- {name: x50, priority: 50}
- {name: z-first}
- {name: a-second, priority: 25}
- {name: x1, priority: 1}",
        );
        let layers = layers(&app, &typed("config: {configMap: {name: catalog}}"));
        assert_eq!(
            Vec::from_iter(layers.iter().map(|it| it.name.as_str())).join(" "),
            "catalog x1 z-first a-second x50 cluster x51 x100 user x101 low-secret user-secret"
        );
    }

    #[test]
    fn a_source_is_one_key_of_one_mapping() {
        let cases: [(&[&str], &str); 8] = [
            (&[], "{}"),
            (&["# nothing\n"], "{}"),
            (&["\u{feff}---\r\na: 1\r\n---\r\n"], r#"{"a":1}"#),
            (&[r#"{"a": 9007199254740993}"#], r#"{"a":9007199254740993}"#),
            (&["a: 1", "b: 2"], "secret n/0 must hold one key, and has 2"),
            (
                &["hunter2"],
                "secret n/0, key 0: values must be a YAML mapping",
            ),
            (
                &["a: 1\n---\nb: 2"],
                "secret n/0, key 0: values must be one YAML",
            ),
            (&["a: 1\nb: \"hunter2"], "secret n/0, key 0:2: "),
        ];
        for (texts, want) in cases {
            let data = (0..)
                .zip(texts)
                .map(|(key, text)| (format!("{key}"), text.as_bytes().into()));
            let got = read(&layer(Store::Secret, 0), &data.collect())
                .map_or_else(|error| error.to_string(), |it| Value::from(it).to_string());
            assert!(
                got.starts_with(want) && !got.contains("hunter2"),
                "{texts:?}: {got}"
            );
        }
    }

    #[test]
    fn mappings_merge_and_the_rest_is_replaced() {
        use Store::{ConfigMap, Secret};
        let cases = [
            (
                "deeply",
                [
                    (ConfigMap, "a: {b: 1, c: 1}"),
                    (ConfigMap, "a: {c: 2}"),
                    (Secret, "a: {}"),
                ],
                "a: {b: 1, c: 2}",
            ),
            (
                "lists, nulls, false",
                [
                    (ConfigMap, "{a: [1, 2], b: 1, c: true}"),
                    (ConfigMap, "{a: [3], b: null}"),
                    (Secret, "c: false"),
                ],
                "{a: [3], b: null, c: false}",
            ),
            (
                "each stack alone first",
                [
                    (ConfigMap, "a: {b: 1}"),
                    (Secret, "a: 0"),
                    (Secret, "a: {c: 2}"),
                ],
                "a: {b: 1, c: 2}",
            ),
        ];
        for (name, layers, want) in cases {
            let layers = layers.map(|(kind, text)| (layer(kind, 0), typed(text)));
            assert_eq!(
                Value::from(Merged::of(&layers).values()),
                yaml(want),
                "{name}"
            );
        }
    }

    fn mapping(value: impl Strategy<Value = Value>) -> impl Strategy<Value = Map<String, Value>> {
        let key = prop::sample::select(&["a", "b", "c"][..]).prop_map(String::from);
        prop::collection::vec((key, value), 0..3).prop_map(Map::from_iter)
    }

    fn any_layers() -> impl Strategy<Value = Vec<(Layer, Map<String, Value>)>> {
        let leaf = prop_oneof![
            Just(Value::Null),
            (0..9_u8).prop_map(Value::from),
            prop::collection::vec(0..9_u8, 0..2).prop_map(Value::from),
        ];
        let value = leaf.prop_recursive(3, 12, 3, |inner| mapping(inner).prop_map(Value::from));
        prop::collection::vec((any::<bool>(), mapping(value)), 0..6).prop_map(|mut layers| {
            layers.sort_by_key(|(is_secret, _)| *is_secret);
            let numbered = layers.into_iter().enumerate();
            numbered
                .map(|(name, (is_secret, values))| {
                    (layer(Store::BOTH[usize::from(is_secret)], name), values)
                })
                .collect()
        })
    }

    fn at(values: &Map<String, Value>, path: &[&str]) -> Option<Value> {
        Value::from(values.clone())
            .pointer(&format!("/{}", path.join("/")))
            .cloned()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_value_is_that_of_the_highest_layer_to_have_one_there(layers in any_layers()) {
            let merged = Merged::of(&layers);
            for leaf in merged.leaves().iter().filter(|leaf| !leaf.value.is_object()) {
                let mut holders = layers.iter().rev().filter_map(|(layer, values)| {
                    Some((layer, at(values, &leaf.path)?))
                });
                prop_assert_eq!(holders.next(), Some((leaf.layer, leaf.value.clone())));
                prop_assert_eq!(at(&merged.values(), &leaf.path), Some(leaf.value.clone()));
            }
        }

        #[test]
        fn the_top_layer_survives_whole_and_repeating_it_changes_nothing(mut layers in any_layers()) {
            let before = Merged::of(&layers).values();
            let top = &layers[layers.len().saturating_sub(1)..];
            for leaf in Merged::of(top).leaves().iter().filter(|leaf| !leaf.value.is_object()) {
                prop_assert_eq!(at(&before, &leaf.path), Some(leaf.value.clone()));
            }
            layers.extend(layers.last().cloned());
            prop_assert_eq!(Merged::of(&layers).values(), before);
        }
    }
}

//! A Kubernetes object as JSON, and its identity.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The group and kind of a CRD.
pub const DEFINITION: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");

/// How many characters follow the prefix in a generated name.
const GENERATED_SUFFIX: usize = 5;

/// What makes two objects the same one. The version is left out, because one
/// stored object is served under several.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            group: group.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The identity of the Namespace object called `name`.
    pub fn of_namespace(name: &str) -> Self {
        Self::new("", "Namespace", "", name)
    }

    pub fn group_kind(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    /// The same with only the prefix of its name, supposing that the name was generated.
    pub fn without_suffix(&self) -> Self {
        let end = self.name.len().saturating_sub(GENERATED_SUFFIX);
        let prefix = self.name.get(..end).unwrap_or_default();
        Self::new(&self.group, &self.kind, &self.namespace, prefix)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// An object of any kind. Accessors give an empty value for a field that is
/// absent or of the wrong type, so that no cluster's answer can cause a panic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Object(pub Value);

impl Object {
    /// `fields` with a type and a name. `namespace` is empty for none.
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str, fields: Value) -> Self {
        let mut object = Self(fields);
        object.set(&["apiVersion"], api_version);
        object.set(&["kind"], kind);
        object.set(&["metadata", "name"], name);
        if !namespace.is_empty() {
            object.set(&["metadata", "namespace"], namespace);
        }
        object
    }

    /// The value at a path of keys; null where there is none.
    pub fn at(&self, path: &[&str]) -> &Value {
        path.iter().fold(&self.0, |value, key| &value[*key])
    }

    pub fn text(&self, path: &[&str]) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    pub fn int(&self, path: &[&str]) -> Option<i64> {
        self.at(path).as_i64()
    }

    pub fn items(&self, path: &[&str]) -> &[Value] {
        items(self.at(path))
    }

    /// The entries of the mapping at `path` whose values are strings.
    pub fn strings(&self, path: &[&str]) -> BTreeMap<&str, &str> {
        let entries = self.at(path).as_object().into_iter().flatten();
        entries
            .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
            .collect()
    }

    pub fn api_version(&self) -> &str {
        self.text(&["apiVersion"])
    }

    pub fn group(&self) -> &str {
        self.api_version().split_once('/').unwrap_or_default().0
    }

    pub fn version(&self) -> &str {
        let api_version = self.api_version();
        api_version
            .split_once('/')
            .map_or(api_version, |parts| parts.1)
    }

    pub fn kind(&self) -> &str {
        self.text(&["kind"])
    }

    pub fn group_kind(&self) -> (&str, &str) {
        (self.group(), self.kind())
    }

    pub fn name(&self) -> &str {
        self.text(&["metadata", "name"])
    }

    /// How its name is to begin, if it has a `generateName` in place of one.
    pub fn name_prefix(&self) -> Option<&str> {
        let prefix = self.text(&["metadata", "generateName"]);
        // As the server cuts it, so that the name fits in a label.
        let prefix = &prefix[..prefix.floor_char_boundary(63 - GENERATED_SUFFIX)];
        (self.name().is_empty() && !prefix.is_empty()).then_some(prefix)
    }

    /// Names it after its `generateName`. The same `seed` gives the same name, so that a plan can show it.
    pub fn generate_name(&mut self, seed: &Value) {
        if let Some(prefix) = self.name_prefix() {
            let name = [prefix, &crate::digest(seed)[..GENERATED_SUFFIX]].concat();
            self.set(&["metadata", "name"], name);
        }
    }

    pub fn namespace(&self) -> &str {
        self.text(&["metadata", "namespace"])
    }

    pub fn uid(&self) -> &str {
        self.text(&["metadata", "uid"])
    }

    pub fn resource_version(&self) -> &str {
        self.text(&["metadata", "resourceVersion"])
    }

    pub fn generation(&self) -> Option<i64> {
        self.int(&["metadata", "generation"])
    }

    /// Whether its status is about its present spec.
    pub fn is_observed(&self) -> bool {
        self.int(&["status", "observedGeneration"]) == self.generation()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.at(&["metadata", "labels", key]).as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.at(&["metadata", "annotations", key]).as_str()
    }

    pub fn is_being_deleted(&self) -> bool {
        !self.at(&["metadata", "deletionTimestamp"]).is_null()
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        self.items(&["metadata", "finalizers"])
            .iter()
            .filter_map(Value::as_str)
    }

    pub fn owner_uids(&self) -> impl Iterator<Item = &str> {
        let owners = self.items(&["metadata", "ownerReferences"]);
        owners.iter().filter_map(|owner| owner["uid"].as_str())
    }

    pub fn is_definition(&self) -> bool {
        self.group_kind() == DEFINITION
    }

    pub fn is_secret(&self) -> bool {
        self.group_kind() == ("", "Secret")
    }

    /// The paths of the mappings whose values can only be text.
    pub fn text_maps(&self) -> impl Iterator<Item = &'static [&'static str]> + use<> {
        let data: &[&[&str]] = match self.group_kind() {
            ("", "ConfigMap") => &[&["data"], &["binaryData"]],
            ("", "Secret") => &[&["data"], &["stringData"]],
            _ => &[],
        };
        const METADATA: [&[&str]; 2] = [&["metadata", "labels"], &["metadata", "annotations"]];
        METADATA.into_iter().chain(data.iter().copied())
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(self.group(), self.kind(), self.namespace(), self.name())
    }

    /// Sets the value at a path of keys, making the mappings on the way.
    pub fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let mut place = &mut self.0;
        for key in path {
            if !place.is_object() {
                *place = Value::Object(Map::new());
            }
            place = &mut place[*key];
        }
        *place = value.into();
    }

    /// Without a value, removes it.
    pub fn set_annotation(&mut self, key: &str, value: Option<&str>) {
        match value {
            Some(value) => self.set(&["metadata", "annotations", key], value),
            None => drop(self.remove(&["metadata", "annotations", key])),
        }
    }

    pub fn at_mut(&mut self, path: &[&str]) -> Option<&mut Value> {
        path.iter()
            .try_fold(&mut self.0, |value, key| value.get_mut(*key))
    }

    pub fn remove(&mut self, path: &[&str]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        self.at_mut(parents)?.as_object_mut()?.remove(*last)
    }
}

/// The elements of a list; none for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Removes the fields without a value, at any depth.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// Whether Kubernetes itself serves `group`, rather than a CRD or an extension server.
pub fn is_built_in_group(group: &str) -> bool {
    const PREFIXES: &[&str] = &[
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
        "storagemigration",
    ];
    // A CRD's group must contain a dot.
    !group.contains('.')
        || group
            .strip_suffix(".k8s.io")
            .is_some_and(|prefix| PREFIXES.contains(&prefix))
}

/// Merges maps key by key, and replaces all else.
pub fn overlay(below: &mut Value, above: Value) {
    match (below, above) {
        (Value::Object(below), Value::Object(above)) => {
            for (key, value) in above {
                overlay(below.entry(key).or_insert(Value::Null), value);
            }
        }
        (below, above) => *below = above,
    }
}

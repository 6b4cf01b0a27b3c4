//! Short ways to read JSON whose fields may be missing.

use belay_sdk::template::{Host, Query};
use belay_sdk::{Failure, Value};
use belay_yaml::{InputError, Reader, Root};

pub trait Loose {
    /// Empty unless it is a string.
    fn text(&self) -> &str;
    fn text_or<'a>(&'a self, default: &'a str) -> &'a str;
    fn items(&self) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// Of an object or a reference to one.
    fn group(&self) -> &str;
}

impl Loose for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn text_or<'a>(&'a self, default: &'a str) -> &'a str {
        self.as_str().filter(|it| !it.is_empty()).unwrap_or(default)
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn group(&self) -> &str {
        let parts = self["apiVersion"].text().split_once('/');
        parts.map_or("", |it| it.0)
    }
}

/// The map under `key`, in place of anything else that is there or around it.
pub fn map_at<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    let ensure = |it: &mut Value| {
        if !it.is_object() {
            *it = Value::Object(Default::default());
        }
    };
    ensure(value);
    ensure(&mut value[key]);
    &mut value[key]
}

/// As Helm merges values: maps key by key, and all else whole.
pub fn overlay(below: &mut Value, above: &Value) {
    for (key, value) in above.entries() {
        match value.is_object() {
            true => overlay(map_at(below, key), value),
            false => below[key] = value.clone(),
        }
    }
}

/// Either may be empty, as the root of a source is.
pub fn join(parent: &str, name: &str) -> String {
    let joined = format!("{}/{name}", if parent.is_empty() { "." } else { parent });
    Some(belay_go::path::clean(&joined))
        .filter(|it| it != ".")
        .unwrap_or_default()
}

pub fn located(error: InputError) -> Failure {
    Failure::new(error.message).at(&*error.origin.file, error.origin.line)
}

pub fn documents(name: &str, bytes: &[u8]) -> Result<Vec<Root>, Failure> {
    let text = belay_yaml::decode(name, bytes).map_err(located)?;
    Reader::new(true).roots(name, &text).map_err(located)
}

/// A file that holds one map, or nothing.
pub fn map_in(name: &str, bytes: &[u8]) -> Result<Value, Failure> {
    let mut all = documents(name, bytes)?.into_iter();
    match all.find(|it| !it.value.is_null()) {
        None => Ok(Value::Object(Default::default())),
        Some(root) if root.value.is_object() => Ok(root.value),
        Some(root) => Err(Failure::new("this must be a map").at(name, root.line)),
    }
}

/// The live object, in the first of `versions` that has it.
pub fn live(
    host: &mut dyn Host,
    versions: &[&str],
    [kind, namespace, name]: [&str; 3],
) -> Result<Option<Value>, Failure> {
    for version in versions {
        let found = host.lookup(&Query {
            api_version: (*version).into(),
            kind: kind.into(),
            namespace: (!namespace.is_empty()).then(|| namespace.into()),
            name: Some(name.into()),
            extra: "{}".into(),
        })?;
        if let Some(text) = found.first() {
            return Ok(Some(serde_json::from_str(text)?));
        }
    }
    Ok(None)
}

pub const SOURCE_VERSIONS: [&str; 2] = [
    "source.toolkit.fluxcd.io/v1",
    "source.toolkit.fluxcd.io/v1beta2",
];

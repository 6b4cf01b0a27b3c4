//! Small jobs on JSON and on objects.

use std::collections::BTreeMap;

use belay_sdk::template::{Host, Query};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;

pub type Strings = BTreeMap<String, String>;

/// Empty if there is no text at `pointer`.
pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    (value.pointer(pointer).and_then(Value::as_str)).unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn namespace(object: &Value) -> &str {
    text(object, "/metadata/namespace")
}

pub fn group_kind(object: &Value) -> (&str, &str) {
    let group = text(object, "/apiVersion").split_once('/');
    (group.map_or("", |it| it.0), text(object, "/kind"))
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of a map that are text.
pub fn strings(map: &Value) -> Strings {
    let entries = map.as_object().into_iter().flatten();
    let entries = entries.filter_map(|(key, it)| Some((key.clone(), it.as_str()?.into())));
    entries.collect()
}

pub fn or<'a>(given: &'a str, default: &'a str) -> &'a str {
    if given.is_empty() { default } else { given }
}

/// Reads `value`, which is the field `at` of an object. A null counts as unset, as for the API server.
pub fn typed<T: DeserializeOwned>(value: &Value, at: &str) -> Result<T> {
    let mut value = match value {
        Value::Null => Value::Object(Default::default()),
        other => other.clone(),
    };
    drop_nulls(&mut value);
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = format!("{at}.{}", error.path());
        let (path, problem) = (path.trim_matches('.'), error.inner().to_string());
        match problem.starts_with("unknown field") {
            true => format!("the field `{path}` is not supported"),
            false => format!("`{path}`: {problem}"),
        }
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(map) => {
            map.retain(|_, it| !it.is_null());
            // In these a null is data, such as one that deletes a chart's default.
            let is_typed = |key: &str| !matches!(key, "valuesObject" | "elements");
            let children = map.iter_mut().filter(|it| is_typed(it.0));
            children.for_each(|it| drop_nulls(it.1));
        }
        _ => {}
    }
}

/// RFC 7386.
pub fn merge_patch(target: &mut Value, patch: &Value) {
    let Value::Object(entries) = patch else {
        return target.clone_from(patch);
    };
    if !target.is_object() {
        *target = Value::Object(Default::default());
    }
    for (key, value) in entries {
        match (value, target.as_object_mut()) {
            (Value::Null, Some(map)) => drop(map.remove(key)),
            _ => merge_patch(&mut target[key], value),
        }
    }
}

/// Lays `above` over `below`, map by map.
pub fn overlay(below: &mut Value, above: &Value) {
    match (below, above) {
        (Value::Object(below), Value::Object(above)) => {
            for (key, value) in above {
                overlay(below.entry(key).or_insert(Value::Null), value);
            }
        }
        (below, above) => below.clone_from(above),
    }
}

/// The objects that a document stands for: itself, or the items of a list.
pub fn unlisted(mut document: Value) -> Vec<Value> {
    let is_list = text(&document, "/kind").ends_with("List");
    match document.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items),
        Some(Value::Null) if is_list => Vec::new(),
        _ => vec![document],
    }
}

/// Live objects. An empty `namespace` or `name` stands for all.
pub fn lookup(
    host: &mut dyn Host,
    (api_version, kind): (&str, &str),
    namespace: &str,
    name: &str,
) -> Result<Vec<Value>> {
    let given = |it: &str| (!it.is_empty()).then(|| it.to_owned());
    let query = Query {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: given(namespace),
        name: given(name),
        extra: "{}".into(),
    };
    let found = host.lookup(&query).map_err(|error| error.message)?;
    let parse = |it: &String| serde_json::from_str(it).map_err(|error| error.to_string());
    found.iter().map(parse).collect()
}

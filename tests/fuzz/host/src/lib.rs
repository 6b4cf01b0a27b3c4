//! Fuzz targets for the host's parsers. Each says whether it accepted its input, and must not panic.

#[cfg(test)]
#[path = "../../seeds.rs"]
mod seeds;

use std::fmt::Debug;
use std::sync::Arc;

use belay_cluster::records::{Head, Inventory, Revision, State};
use belay_directives::{Starlark, read_annotations, wait_rules_in};
use belay_manifest::{Object, Reader, to_yaml};
use belay_readiness::{RuleError, Subject, Verdict};
use belay_spec::Selector;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

type Target = fn(&str) -> bool;

pub const ALL: &[(&str, Target)] = &[
    ("manifests", manifests),
    ("ordering", ordering),
    ("records", records),
];

/// What is read must come back the same from our own output.
fn manifests(text: &str) -> bool {
    let Ok(values) = Reader::new(true).values("in.yaml", text) else {
        return false;
    };
    for value in values.iter().filter(|value| value.is_object()) {
        let again = Reader::new(true).values("out.yaml", &to_yaml(value));
        assert_eq!(again.ok(), Some(vec![value.clone()]));
    }
    let documents = Reader::new(true).objects("in.yaml", text);
    documents.is_ok_and(|mut documents| wait_rules_in(&mut documents, Arc::new(NoStarlark)).is_ok())
}

/// Each line is an annotation, as `NAME=VALUE`, and is tried as a selector too.
fn ordering(text: &str) -> bool {
    let mut object = Object(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}));
    for line in text.lines() {
        let _ = line.parse::<Selector>();
        let (name, value) = line.split_once('=').unwrap_or((line, ""));
        let key = format!("belay.dev/{name}");
        object.set(&["metadata", "annotations", &key], value);
    }
    read_annotations(&object, &mut Default::default()).is_ok()
}

fn records(text: &str) -> bool {
    let head = serde_json::from_str(text).is_ok_and(|value| Head::parse(&Object(value)).is_ok());
    head | survives::<State>(text) | survives::<Inventory>(text) | survives::<Revision>(text)
}

/// Whatever is read as a record can be stored and read again unchanged.
fn survives<T: DeserializeOwned + Serialize + PartialEq + Debug>(text: &str) -> bool {
    let Ok(record) = serde_json::from_str::<T>(text) else {
        return false;
    };
    assert_eq!(serde_json::from_value(json!(record)).ok(), Some(record));
    true
}

/// Scripts are the `ytt` target's business.
struct NoStarlark;

impl Starlark for NoStarlark {
    fn verify(&self, _: &str) -> Result<(), String> {
        Ok(())
    }

    fn judge(&self, _: &str, _: &Subject) -> Result<Option<Verdict>, RuleError> {
        Ok(None)
    }

    fn overlay(&self, _: &str, _: &Value, _: &Value) -> Result<Vec<Value>, String> {
        Ok(Vec::new())
    }
}

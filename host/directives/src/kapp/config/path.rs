//! A path as a `Config` spells it: keys, `{index: N}`, `{allIndexes: true}` and `{regex: R}`.

use std::ops::Deref;
use std::sync::Arc;

use belay_manifest::{FieldPath, Segment};
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Deserialize)]
#[serde(try_from = "Vec<Value>")]
pub struct Path(FieldPath);

impl Path {
    pub fn segments(&self) -> &[Segment] {
        &self.0.0
    }
}

impl TryFrom<Vec<Value>> for Path {
    type Error = String;

    fn try_from(parts: Vec<Value>) -> Result<Self, String> {
        if parts.is_empty() {
            return Err("a path may not be empty".into());
        }
        let segments: Result<_, _> = parts.iter().map(segment).collect();
        Ok(Self(FieldPath(segments?)))
    }
}

fn segment(part: &Value) -> Result<Segment, String> {
    let only_entry = part.as_object().filter(|map| map.len() == 1);
    let only_entry = only_entry.and_then(|map| map.iter().next());
    match (part, only_entry.map(|(key, value)| (key.as_str(), value))) {
        (Value::String(key), _) => Ok(Segment::Key(key.clone())),
        (_, Some(("index", index))) => usize::deserialize(index)
            .map(Segment::Index)
            .map_err(|_| format!("{index} is not an index")),
        (_, Some(("allIndexes", Value::Bool(true)))) => Ok(Segment::All),
        (_, Some(("regex", Value::String(pattern)))) => {
            let regex = Regex::new(pattern)
                .map_err(|error| format!("`{pattern}` is not a regular expression: {error}"))?;
            Ok(Segment::Matching(Arc::new(move |key| regex.is_match(key))))
        }
        _ => Err(format!(
            "{part} is not a key, {{index: N}}, {{allIndexes: true}} or {{regex: R}}"
        )),
    }
}

impl Deref for Path {
    type Target = FieldPath;

    fn deref(&self) -> &FieldPath {
        &self.0
    }
}

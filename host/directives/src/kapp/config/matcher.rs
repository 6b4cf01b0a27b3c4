//! `resourceMatchers`: which objects a rule is for.

use belay_manifest::{Object, Segment, is_built_in_group};
use serde::Deserialize;
use serde_json::Value;

use super::path::Path;

/// Any one of them selects an object, so an empty list selects none.
#[derive(Clone, Default, Deserialize)]
pub struct Matchers(Vec<Matcher>);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all_fields = "camelCase")]
enum Matcher {
    #[serde(rename = "allMatcher")]
    All {},
    #[serde(rename = "anyMatcher")]
    Any { matchers: Matchers },
    #[serde(rename = "andMatcher")]
    And { matchers: Vec<Matcher> },
    #[serde(rename = "notMatcher")]
    Not { matcher: Box<Matcher> },
    #[serde(rename = "apiGroupKindMatcher")]
    GroupKind {
        #[serde(default)]
        api_group: String,
        kind: String,
    },
    #[serde(rename = "apiVersionKindMatcher")]
    VersionKind { api_version: String, kind: String },
    #[serde(rename = "kindNamespaceNameMatcher")]
    Named {
        kind: String,
        #[serde(default)]
        namespace: String,
        name: String,
    },
    #[serde(rename = "hasAnnotationMatcher")]
    HasAnnotations { keys: Vec<String> },
    #[serde(rename = "hasNamespaceMatcher")]
    HasNamespace {
        #[serde(default)]
        names: Vec<String>,
    },
    #[serde(rename = "customResourceMatcher")]
    CustomResource {},
    #[serde(rename = "emptyFieldMatcher")]
    EmptyField { path: Path },
}

impl Matchers {
    pub fn select(&self, object: &Object) -> bool {
        self.0.iter().any(|matcher| matcher.selects(object))
    }
}

impl Matcher {
    fn selects(&self, object: &Object) -> bool {
        match self {
            Self::All {} => true,
            Self::Any { matchers } => matchers.select(object),
            Self::And { matchers } => matchers.iter().all(|matcher| matcher.selects(object)),
            Self::Not { matcher } => !matcher.selects(object),
            Self::GroupKind { api_group, kind } => object.group_kind() == (api_group, kind),
            Self::VersionKind { api_version, kind } => {
                (object.api_version(), object.kind()) == (api_version, kind)
            }
            Self::Named {
                kind,
                namespace,
                name,
            } => (object.kind(), object.namespace(), object.name()) == (kind, namespace, name),
            Self::HasAnnotations { keys } => {
                keys.iter().all(|key| object.annotation(key).is_some())
            }
            Self::HasNamespace { names } => {
                !object.namespace().is_empty()
                    && (names.is_empty() || names.iter().any(|name| name == object.namespace()))
            }
            Self::CustomResource {} => !is_built_in_group(object.group()),
            Self::EmptyField { path } => is_empty_at(path.segments(), &object.0),
        }
    }
}

/// Whether every place that `path` names is absent, or an empty list or mapping.
fn is_empty_at(path: &[Segment], value: &Value) -> bool {
    let is_named = |segment: &Segment, key: &str| match segment {
        Segment::Key(name) => name == key,
        Segment::Index(index) => key.parse() == Ok(*index),
        Segment::All => true,
        Segment::Matching(test) => test(key),
    };
    match (path.split_first(), value) {
        (None, Value::Array(items)) => items.is_empty(),
        (None, Value::Object(map)) => map.is_empty(),
        (Some((segment, rest)), Value::Array(items)) => items
            .iter()
            .enumerate()
            .all(|(index, item)| !is_named(segment, &index.to_string()) || is_empty_at(rest, item)),
        (Some((segment, rest)), Value::Object(map)) => map
            .iter()
            .all(|(key, child)| !is_named(segment, key) || is_empty_at(rest, child)),
        _ => value.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_matcher_selects_and_rejects() {
        let object = Object(
            json!({"apiVersion": "x.io/v1", "kind": "Widget", "metadata": {"name": "a", "namespace": "ns", "annotations": {"k": ""}}, "spec": {"list": [], "n": 0}}),
        );
        let (yes, no) = (
            json!({"allMatcher": {}}),
            json!({"anyMatcher": {"matchers": []}}),
        );
        let cases = [
            (
                "anyMatcher",
                json!({"matchers": [no, yes]}),
                json!({"matchers": [no]}),
            ),
            (
                "andMatcher",
                json!({"matchers": [yes, {"customResourceMatcher": {}}]}),
                json!({"matchers": [yes, no]}),
            ),
            (
                "notMatcher",
                json!({"matcher": no}),
                json!({"matcher": yes}),
            ),
            (
                "apiGroupKindMatcher",
                json!({"apiGroup": "x.io", "kind": "Widget"}),
                json!({"kind": "Widget"}),
            ),
            (
                "apiVersionKindMatcher",
                json!({"apiVersion": "x.io/v1", "kind": "Widget"}),
                json!({"apiVersion": "x.io/v2", "kind": "Widget"}),
            ),
            (
                "kindNamespaceNameMatcher",
                json!({"kind": "Widget", "namespace": "ns", "name": "a"}),
                json!({"kind": "Widget", "name": "a"}),
            ),
            (
                "hasAnnotationMatcher",
                json!({"keys": ["k"]}),
                json!({"keys": ["k", "other"]}),
            ),
            (
                "hasNamespaceMatcher",
                json!({}),
                json!({"names": ["other"]}),
            ),
            (
                "emptyFieldMatcher",
                json!({"path": ["spec", "list"]}),
                json!({"path": ["spec", "n"]}),
            ),
        ];
        for (name, selects, rejects) in cases {
            let select = |fields| {
                Matchers::deserialize(json!([{name: fields}]))
                    .unwrap()
                    .select(&object)
            };
            assert_eq!((select(selects), select(rejects)), (true, false), "{name}");
        }
    }
}

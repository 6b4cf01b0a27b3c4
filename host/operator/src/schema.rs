//! Makes CRDs of the schemas that types have.

use belay_manifest::overlay;
pub use belay_spec::schema::parse;
use serde_json::{Value, json};

use crate::kind::Kind;

/// `schema` with the keywords of `more`, at any depth.
pub fn with(mut schema: Value, more: Value) -> Value {
    overlay(&mut schema, more);
    schema
}

/// `schema` without some of its properties.
pub fn without(mut schema: Value, names: &[&str]) -> Value {
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.retain(|name, _| !names.contains(&name.as_str()));
    }
    schema
}

/// A printer column; `type_` is `string`, `integer` or `date`.
pub fn column(name: &str, type_: &str, path: &str) -> Value {
    json!({"name": name, "type": type_, "jsonPath": path})
}

/// One that only `-o wide` shows.
pub fn wide_column(name: &str, path: &str) -> Value {
    with(column(name, "string", path), json!({"priority": 1}))
}

pub fn age(name: &str) -> Value {
    column(name, "date", ".metadata.creationTimestamp")
}

/// The schema of an object that needs a spec.
pub fn root(spec: Value, status: Value) -> Value {
    json!({"required": ["spec"], "properties": {"spec": spec, "status": status}})
}

/// The CRD of a namespaced kind. It has the status subresource if `root` has a status. `names` are
/// its short names and categories.
pub fn definition(kind: Kind, names: Value, root: Value, columns: &[Value]) -> Value {
    let mut version = json!({
        "name": kind.version,
        "served": true,
        "storage": true,
        "additionalPrinterColumns": columns,
    });
    if root["properties"]["status"].is_object() {
        version["subresources"] = json!({"status": {}});
    }
    version["schema"] = json!({"openAPIV3Schema": with(root, json!({"type": "object"}))});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.full_name()},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": with(names, json!({"kind": kind.kind, "plural": kind.plural})),
            "versions": [version],
        },
    })
}

//! The words that CRDs are written in.

pub use belay_spec::schema::parse;
use serde_json::{Map, Value, json};

use crate::kind::Kind;

pub fn text() -> Value {
    json!({"type": "string"})
}

pub fn flag() -> Value {
    json!({"type": "boolean"})
}

pub fn integer() -> Value {
    json!({"type": "integer"})
}

pub fn time() -> Value {
    json!({"type": "string", "format": "date-time", "nullable": true})
}

pub fn list(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

pub fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let properties: Map<_, _> = (fields.into_iter().map(|(key, it)| (key.into(), it))).collect();
    json!({"type": "object", "properties": properties})
}

/// `schema` with the keys of `more`, such as `required`.
pub fn with(mut schema: Value, more: Value) -> Value {
    if let (Value::Object(schema), Value::Object(more)) = (&mut schema, more) {
        schema.extend(more);
    }
    schema
}

pub fn described(description: &str, schema: Value) -> Value {
    with(schema, json!({"description": description}))
}

/// A printer column; `type_` is `string`, `integer` or `date`.
pub fn column(name: &str, type_: &str, path: &str) -> Value {
    json!({"name": name, "type": type_, "jsonPath": path})
}

/// The CRD of a namespaced kind. It has the status subresource if `schema` has a status.
pub fn definition(kind: Kind, schema: Value, columns: Vec<Value>) -> Value {
    let mut version = json!({
        "name": kind.version,
        "served": true,
        "storage": true,
        "additionalPrinterColumns": columns,
    });
    if schema["properties"]["status"].is_object() {
        version["subresources"] = json!({"status": {}});
    }
    version["schema"] = json!({"openAPIV3Schema": schema});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.full_name()},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": [version],
        },
    })
}

//! Between types and the JSON of custom resources.

use anyhow::{Result, anyhow};
use belay_manifest::Object;
use jiff::Timestamp;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// A time as Kubernetes writes it.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "", extend("format" = "date-time", "nullable" = true))]
pub struct Time(String);

impl From<Timestamp> for Time {
    fn from(time: Timestamp) -> Self {
        Self(format!("{time:.0}"))
    }
}

/// The schema of `T` in the form that a CRD needs: whole, and with one type for each field.
pub fn structural<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|it| {
        (it.inline_subschemas, it.meta_schema) = (true, None);
        it.transforms = vec![Box::new(RecursiveTransform(|it: &mut schemars::Schema| {
            it.as_object_mut().into_iter().for_each(make_structural);
        }))];
    });
    (settings.into_generator().into_root_schema_for::<T>()).to_value()
}

fn make_structural(schema: &mut Map<String, Value>) {
    // An unset field is left out, and is never null.
    if let Some(Value::Array(types)) = schema.get("type") {
        schema["type"] = types[0].clone();
    }
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf")
        && choices.pop_if(|it| it["type"] == "null").is_some()
        && let Some(Value::Object(mut only)) = choices.pop()
    {
        schema.remove("anyOf");
        only.append(schema);
        *schema = only;
    }
    // An enum's variants become the fields of one object.
    if let Some(Value::Array(variants)) = schema.get("oneOf")
        && variants.iter().all(|it| it["properties"].is_object())
    {
        let mut fields = Map::new();
        for variant in variants {
            for (name, field) in variant["properties"].as_object().into_iter().flatten() {
                let field = fields.entry(name).or_insert(field.clone());
                if let Some(description) = variant.get("description") {
                    field["description"] = description.clone();
                }
            }
        }
        schema.remove("oneOf");
        schema
            .entry("description")
            .or_insert("Exactly one of these.".into());
        let more = [
            ("type", json!("object")),
            ("properties", fields.into()),
            ("minProperties", 1.into()),
            ("maxProperties", 1.into()),
        ];
        schema.extend(more.map(|(key, value)| (key.into(), value)));
    }
    if let Some(is_open) = schema.get("additionalProperties").and_then(Value::as_bool) {
        schema.remove("additionalProperties");
        schema
            .extend(is_open.then(|| ("x-kubernetes-preserve-unknown-fields".into(), true.into())));
    }
    // The API server would write defaults into what users have stored, and knows no integer formats.
    let is_integer = schema.get("type").is_some_and(|it| it == "integer");
    schema.retain(|key, _| !(key == "default" || key == "title" || is_integer && key == "format"));
    // So a default that is meant for it has a keyword of its own.
    if let Some(default) = schema.remove("serverDefault") {
        schema.insert("default".into(), default);
    }
}

/// Reads `value`, which is at `place`, naming the field that is wrong. A null counts as unset.
pub fn parse<T: DeserializeOwned>(place: &str, value: &Value) -> Result<T> {
    let mut value = if value.is_null() {
        json!({})
    } else {
        value.clone()
    };
    belay_manifest::drop_nulls(&mut value);
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = format!("{place}.{}", error.path());
        match path.trim_matches('.') {
            "" => anyhow!("{}", error.inner()),
            path => anyhow!("{path}: {}", error.inner()),
        }
    })
}

/// The `spec` or `status` of an object that the API server has held against the schema of `T`.
pub fn stored<T: DeserializeOwned + Default>(object: &Object, part: &str) -> T {
    T::deserialize(object.at(&[part])).unwrap_or_default()
}

/// As JSON without the fields that are unset.
pub fn sparse(value: impl Serialize) -> Value {
    let mut value = json!(value);
    belay_manifest::drop_nulls(&mut value);
    value
}

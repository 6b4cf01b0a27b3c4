//! The values that the user gives, merged in order.

use belay_gotemplate::codec::{json, yaml_read};
use belay_gotemplate::value::{Map, Value};
use belay_sdk::Failure;
use belay_sdk::template::ValueLayer;

use super::set::{self, Syntax};

/// Nulls are kept, to delete the chart's defaults later.
pub fn merge(layers: &[ValueLayer]) -> Result<Map, Failure> {
    let values = Map::default();
    let set = |flag: &str, argument: &str, syntax| {
        set::apply(&values, argument, syntax)
            .map_err(|problem| Failure::new(format!("cannot read {flag}: {problem}")))
    };
    for layer in layers {
        match layer {
            ValueLayer::File(file) => {
                overlay(&values, &read_file(&file.name, file.text.as_bytes())?)
            }
            ValueLayer::Set(argument) => set("--set", argument, Syntax::Typed)?,
            ValueLayer::SetString(argument) => set("--set-string", argument, Syntax::Strings)?,
            ValueLayer::SetJson(argument) if argument.trim_start().starts_with('{') => {
                let object = json::read(argument.as_bytes()).map_err(|error| {
                    Failure::new(format!("cannot read --set-json: {}", error.message))
                })?;
                overlay(&values, &object.as_map().cloned().unwrap_or_default());
            }
            ValueLayer::SetJson(argument) => set("--set-json", argument, Syntax::Json)?,
            ValueLayer::SetFile(file) => set(
                "--set-file",
                &format!("{}=", file.name),
                Syntax::Given(&file.data),
            )?,
            ValueLayer::Other(layer) => {
                return Err(Failure::new(format!("helm does not take `{}`", layer.key)));
            }
        }
    }
    Ok(values)
}

/// The documents of a values file, each laid over those before.
pub fn read_file(origin: &str, text: &[u8]) -> Result<Map, Failure> {
    let values = Map::default();
    for document in yaml_read::documents(text).map_err(|error| error.in_file(origin))? {
        match document {
            Value::Map(map) => overlay(&values, &map),
            Value::Nil => {}
            _ => return Err(Failure::new("values must be a map").at(origin, 1)),
        }
    }
    Ok(values)
}

fn overlay(below: &Map, above: &Map) {
    for (key, value) in above.snapshot() {
        match (below.get_map(&key), &value) {
            (Some(inner), Value::Map(more)) => overlay(&inner, more),
            _ => below.insert(key, value),
        }
    }
}

//! JSON as Go's `encoding/json` has it: every number that is read is a float.

use belay_go::json::Writer;
use belay_go::number;
use bstr::ByteSlice;
use data_encoding::BASE64;
use serde::Deserialize;
use serde_json::Number;

use super::SyntaxError;
use crate::limits::{check_text, deeper};
use crate::value::{Map, Value};

pub fn read(text: &[u8]) -> Result<Value, SyntaxError> {
    parse(&text.to_str_lossy(), float)
}

pub fn read_plain(text: &[u8]) -> Result<serde_json::Value, SyntaxError> {
    serde_json::from_str(&text.to_str_lossy()).map_err(syntax_error)
}

/// For values that no template has had, which hold no cycle.
pub fn to_plain(value: &Value) -> serde_json::Value {
    match value {
        Value::Nil => serde_json::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Int(number, _) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Str(text) | Value::Bytes(text) => text.to_str_lossy().into(),
        Value::List(list) => list.items.iter().map(to_plain).collect(),
        Value::Map(map) => {
            let entries = map.entries();
            entries
                .iter()
                .map(|(key, value)| (key.to_str_lossy(), to_plain(value)))
                .collect()
        }
        Value::Object(object) => to_plain(&object.to_data()),
    }
}

/// The value that `text` starts with, and what follows it.
pub fn read_prefix(text: &str) -> Option<(Value, &str)> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let raw = <&serde_json::value::RawValue>::deserialize(&mut deserializer)
        .ok()?
        .get();
    Some((
        read(raw.as_bytes()).ok()?,
        text.trim_start().strip_prefix(raw)?,
    ))
}

fn syntax_error(error: serde_json::Error) -> SyntaxError {
    SyntaxError {
        message: format!("bad JSON: {error}"),
        line: error.line(),
    }
}

/// An object from a cluster, whose whole numbers are integers.
pub fn read_object(text: &str) -> Result<Value, String> {
    let exact = |number: &Number| number.as_i64().map(Value::int64).or_else(|| float(number));
    parse(text, exact).map_err(|error| error.message)
}

type Numbers = fn(&Number) -> Option<Value>;

fn float(number: &Number) -> Option<Value> {
    number.as_f64().map(Value::Float)
}

/// Goes by way of serde_json's own values: no other visitor is given numbers of arbitrary precision.
fn parse(text: &str, numbers: Numbers) -> Result<Value, SyntaxError> {
    let parsed = serde_json::from_str(text).map_err(syntax_error)?;
    convert(&parsed, numbers).ok_or_else(|| SyntaxError {
        message: "bad JSON: number out of range".into(),
        line: 1,
    })
}

fn convert(value: &serde_json::Value, numbers: Numbers) -> Option<Value> {
    Some(match value {
        serde_json::Value::Null => Value::Nil,
        serde_json::Value::Bool(truth) => Value::Bool(*truth),
        serde_json::Value::Number(number) => numbers(number)?,
        serde_json::Value::String(text) => Value::text(text),
        serde_json::Value::Array(items) => {
            let items = items.iter().map(|item| convert(item, numbers));
            Value::list(items.collect::<Option<Vec<_>>>()?)
        }
        serde_json::Value::Object(entries) => {
            let entries = entries
                .iter()
                .map(|(key, value)| Some((key, convert(value, numbers)?)));
            Map::of(entries.collect::<Option<Vec<_>>>()?).into()
        }
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Compact,
    /// Compact, with `<`, `>` and `&` as they are.
    Raw,
    Pretty,
}

pub fn write(value: &Value, style: Style) -> Result<Vec<u8>, String> {
    let indent = (style == Style::Pretty).then(|| "  ".into());
    let mut writer = Writer::new(indent, style != Style::Raw);
    write_value(&mut writer, value, 0)?;
    Ok(writer.out)
}

pub(super) fn finite(number: f64) -> Result<f64, String> {
    if number.is_finite() {
        Ok(number)
    } else {
        Err("infinity and NaN cannot be marshalled".into())
    }
}

fn write_value(writer: &mut Writer, value: &Value, depth: usize) -> Result<(), String> {
    check_text(writer.out.len())?;
    let member = |writer: &mut Writer, value: &Value| write_value(writer, value, deeper(depth)?);
    match value {
        Value::Nil => writer.word("null"),
        Value::Bool(truth) => writer.word(&truth.to_string()),
        Value::Int(number, _) => writer.word(&number.to_string()),
        Value::Float(number) => writer.word(&number::json_float(finite(*number)?)),
        Value::Str(text) => writer.string(text),
        Value::Bytes(bytes) => writer.string(BASE64.encode(bytes).as_bytes()),
        Value::List(list) if list.is_nil => writer.word("null"),
        Value::List(list) => writer.array(list.items.iter(), member)?,
        Value::Map(map) => writer.object(map.entries().iter(), member)?,
        Value::Object(object) => match &object.data {
            Some(data) => write_value(writer, data, depth)?,
            None => {
                let fields = object.fields.iter().map(|it| (it.json_key, &it.value));
                writer.object(fields, member)?;
            }
        },
    }
    Ok(())
}

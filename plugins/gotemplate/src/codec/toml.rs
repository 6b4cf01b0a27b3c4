//! TOML, laid out as BurntSushi's encoder does it.

use belay_go::json::escape;
use belay_go::number;
use bstr::{ByteSlice, ByteVec};
use toml::de::{DeTable, DeValue};

use crate::limits::{check_text, deeper};
use crate::value::{IntType, Map, Value};

/// Dates and times become strings.
pub fn read(text: &[u8]) -> Result<Value, String> {
    let text = text.to_str_lossy();
    let table = DeTable::parse(&text).map_err(|error| format!("toml: {}", error.message()))?;
    convert(&DeValue::Table(table.into_inner()))
}

fn convert(value: &DeValue) -> Result<Value, String> {
    let out_of_range = || "toml: a number is out of range".to_owned();
    Ok(match value {
        DeValue::String(text) => Value::text(text.as_bytes()),
        DeValue::Integer(integer) => Value::int64(
            i64::from_str_radix(integer.as_str(), integer.radix()).map_err(|_| out_of_range())?,
        ),
        DeValue::Float(float) => {
            Value::Float(number::parse_float(float.as_str()).ok_or_else(out_of_range)?)
        }
        DeValue::Boolean(truth) => Value::Bool(*truth),
        DeValue::Datetime(time) => Value::text(time.to_string()),
        DeValue::Array(items) => Value::list(
            items
                .iter()
                .map(|item| convert(item.get_ref()))
                .collect::<Result<Vec<_>, _>>()?,
        ),
        DeValue::Table(table) => {
            let map = Map::default();
            for (key, value) in table {
                map.set(key.get_ref().as_bytes(), convert(value.get_ref())?);
            }
            map.into()
        }
    })
}

pub fn write(value: &Value) -> Result<Vec<u8>, String> {
    let mut writer = Writer::default();
    match &plain(value) {
        Value::Map(map) => writer.table(map)?,
        Value::Nil => return Err("toml: there is nothing to marshal".into()),
        tables if is_table(tables) => {
            return Err("toml: top-level values must be Go maps or structs".into());
        }
        other => writer.inline(other, 0)?,
    }
    Ok(writer.out)
}

fn plain(value: &Value) -> Value {
    match value {
        Value::Object(object) => object.to_data(),
        Value::Bytes(bytes) => Value::list(
            bytes
                .iter()
                .map(|&byte| Value::Int(byte.into(), IntType::Uint8)),
        ),
        other => other.clone(),
    }
}

/// A map, or a list of nothing but maps.
fn is_table(value: &Value) -> bool {
    match value {
        Value::Map(_) => true,
        Value::List(list) => {
            !list.items.is_empty() && list.items.iter().all(|item| item.as_map().is_some())
        }
        _ => false,
    }
}

/// Without nils, and with the tables last.
fn in_order(map: &Map) -> Vec<(Vec<u8>, Value)> {
    let is_absent =
        |value: &Value| value.is_nil() || matches!(value, Value::List(list) if list.is_nil);
    let present = map
        .snapshot()
        .into_iter()
        .filter(|(_, value)| !is_absent(value));
    let mut entries: Vec<_> = present
        .map(|(name, value)| (key(&name), plain(&value)))
        .collect();
    entries.sort_by_key(|(_, value)| is_table(value));
    entries
}

fn key(name: &[u8]) -> Vec<u8> {
    let is_bare = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    if !name.is_empty() && name.iter().all(is_bare) {
        name.into()
    } else {
        quoted(name)
    }
}

fn quoted(text: &[u8]) -> Vec<u8> {
    let mut out = vec![b'"'];
    for &byte in text {
        match byte {
            b'"' | b'\\' | ..b' ' | 0x7f => out.push_str(escape(byte.into())),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
    out
}

#[derive(Default)]
struct Writer {
    out: Vec<u8>,
    path: Vec<Vec<u8>>,
}

impl Writer {
    fn table(&mut self, map: &Map) -> Result<(), String> {
        let depth = deeper(self.path.len())?;
        let indent = "  ".repeat(self.path.len());
        for (key, value) in in_order(map) {
            if !is_table(&value) {
                self.out.extend([indent.as_bytes(), &key, b" = "].concat());
                self.inline(&value, depth)?;
                self.out.push(b'\n');
                continue;
            }
            self.path.push(key);
            if let Value::Map(map) = &value {
                self.header(&indent, "[", "]", depth == 1)?;
                self.table(map)?;
            }
            for map in value
                .as_list()
                .into_iter()
                .flatten()
                .filter_map(Value::as_map)
            {
                self.header(&indent, "[[", "]]", true)?;
                self.table(map)?;
            }
            self.path.pop();
        }
        Ok(())
    }

    fn header(
        &mut self,
        indent: &str,
        open: &str,
        close: &str,
        spaced: bool,
    ) -> Result<(), String> {
        let gap = if spaced && !self.out.is_empty() {
            "\n"
        } else {
            ""
        };
        self.out.push_str([gap, indent, open].concat());
        self.out.extend(self.path.join(&b'.'));
        self.out.push_str([close, "\n"].concat());
        check_text(self.out.len())
    }

    fn inline(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        check_text(self.out.len())?;
        match &plain(value) {
            Value::Str(text) => self.out.extend(quoted(text)),
            Value::Float(number) => self.out.push_str(float(*number)),
            Value::List(list) => {
                self.out.push(b'[');
                for (index, item) in list.items.iter().enumerate() {
                    self.out.push_str(if index > 0 { ", " } else { "" });
                    self.inline(item, deeper(depth)?)?;
                }
                self.out.push(b']');
            }
            Value::Map(map) => {
                self.out.push(b'{');
                for (index, (key, value)) in in_order(map).iter().enumerate() {
                    self.out.push_str(if index > 0 { ", " } else { "" });
                    self.out.extend([key, &b" = "[..]].concat());
                    self.inline(value, deeper(depth)?)?;
                }
                self.out.push(b'}');
            }
            Value::Nil => return Err("toml: cannot encode array with nil element".into()),
            scalar => crate::format::write(&mut self.out, scalar)?,
        }
        Ok(())
    }
}

fn float(number: f64) -> String {
    let text = number::float(number, 'g', None).to_lowercase();
    match text.as_str() {
        "+inf" => "inf".into(),
        _ if text.contains(['.', 'e', 'n']) => text,
        _ => text + ".0",
    }
}

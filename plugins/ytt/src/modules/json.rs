//! `@ytt:json`. As in ytt, keys are sorted and every decoded number is a float.

use belay_go::json::Writer;
use belay_go::number::json_float;
use belay_sdk::serde_json;
use starlark::values::Value;

use crate::error::{Error, Result, bail, error};
use crate::runtime::{self, Args, Maps, Native, Vm};
use crate::yaml::{Kind, Node};

pub const FUNCTIONS: &[(&str, Native)] = &[("encode", encode), ("decode", decode)];

fn encode<'v>(vm: &mut Vm<'v, '_, '_>, mut args: Args<'v>) -> Result<Value<'v>> {
    let indent = super::indent(&mut args)?;
    let escapes_html = args.take("escape_html", runtime::boolean)? != Some(false);
    let (mut writer, [value]) = (Writer::new(indent, escapes_html), args.exactly()?);
    write(&mut writer, &runtime::to_node(value)?)?;
    Ok(vm.heap().alloc(&*String::from_utf8_lossy(&writer.out)))
}

fn write(writer: &mut Writer, node: &Node) -> Result<()> {
    match node {
        Node::Str(text) => writer.string(text.as_bytes()),
        Node::Float(value) if !value.is_finite() => bail!("JSON has no infinity or NaN"),
        Node::Float(value) => writer.word(&json_float(*value)),
        Node::Collection(Kind::Documents, _) => bail!("a document set cannot become JSON"),
        Node::Collection(Kind::Map, _) => writer.object(super::sorted(node)?.into_iter(), write)?,
        Node::Collection(Kind::Array, items) => {
            writer.array(items.iter().map(|item| &item.value), write)?;
        }
        Node::Null | Node::Bool(_) | Node::Int(_) => writer.word(&node.to_string()),
    }
    Ok(())
}

fn decode<'v>(vm: &mut Vm<'v, '_, '_>, args: Args<'v>) -> Result<Value<'v>> {
    let [text] = args.strings()?;
    let json = serde_json::from_str(text).map_err(|error| reword(&error, text))?;
    let float = |number: &serde_json::Number| Node::Float(number.as_f64().unwrap_or(f64::INFINITY));
    runtime::from_node(vm.heap(), &Node::from_json(&json, float), Maps::Dicts)
}

/// Puts the commonest error in ytt's words, which `assert.try_to` shows to templates.
fn reword(error: &serde_json::Error, text: &str) -> Error {
    let culprit = || {
        let line = text.split('\n').nth(error.line().checked_sub(1)?)?;
        line.get(error.column().checked_sub(1)?..)?.chars().next()
    };
    match culprit().filter(|_| error.to_string().starts_with("expected value")) {
        Some(c) => error!("invalid character {c:?} looking for beginning of value"),
        None => Error::new(error),
    }
}

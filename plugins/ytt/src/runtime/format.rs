//! Turns values into text as ytt's Starlark does, which differs for floats and non-ASCII strings.

use belay_go::number::float;
use starlark::values::dict::DictRef;
use starlark::values::list::ListRef;
use starlark::values::tuple::TupleRef;
use starlark::values::{Heap, Value};

use super::{Args, Struct, number};
use crate::dialect::written_name;
use crate::error::{Result, bail, error};
use crate::yaml::MAX_DEPTH;

pub fn type_name(value: Value) -> &'static str {
    match (Struct::of(value), value.get_type()) {
        (Some(object), _) => object.type_name,
        (_, "function") if value.parameters_spec().is_none() => "builtin_function_or_method",
        (_, name) => name,
    }
}

pub fn text(value: Value) -> String {
    value.unpack_str().map_or_else(|| repr(value), Into::into)
}

pub fn repr(value: Value) -> String {
    repr_inside(value, &mut Vec::new())
}

fn repr_inside<'v>(value: Value<'v>, outer: &mut Vec<Value<'v>>) -> String {
    if outer.len() > MAX_DEPTH || outer.iter().any(|outer| outer.ptr_eq(value)) {
        return "[...]".into();
    }
    outer.push(value);
    let mut inner = |value| repr_inside(value, outer);
    let text = if let Some(text) = value.unpack_str() {
        quote(text)
    } else if let Some(list) = ListRef::from_value(value) {
        format!(
            "[{}]",
            list.iter().map(inner).collect::<Vec<_>>().join(", ")
        )
    } else if let Some(tuple) = TupleRef::from_value(value) {
        let comma = if tuple.len() == 1 { "," } else { "" };
        format!(
            "({}{comma})",
            tuple.iter().map(inner).collect::<Vec<_>>().join(", ")
        )
    } else if let Some(dict) = DictRef::from_value(value) {
        let entries = dict
            .iter()
            .map(|(key, value)| format!("{}: {}", inner(key), inner(value)));
        format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
    } else if let ("float", Ok(value)) = (value.get_type(), number(value)) {
        float(value, 'g', Some(6))
    } else {
        value.to_repr()
    };
    outer.pop();
    text
}

fn quote(text: &str) -> String {
    let mut quoted = Vec::new();
    belay_go::quote::write(&mut quoted, text.as_bytes(), '"', false);
    String::from_utf8_lossy(&quoted).into()
}

/// `template % operand`.
pub fn interpolate<'v>(heap: Heap<'v>, template: &str, operand: Value<'v>) -> Result<String> {
    let operands = TupleRef::from_value(operand).map_or(vec![operand], |t| t.content().to_vec());
    let (mut output, mut rest, mut used) = (String::new(), template, 0);
    while let Some((literal, directive)) = rest.split_once('%') {
        output.push_str(literal);
        if let Some(after) = directive.strip_prefix('%') {
            output.push('%');
            rest = after;
            continue;
        }
        let (value, directive) = match directive.strip_prefix('(').and_then(|d| d.split_once(')')) {
            Some((key, after)) => (operand.at(heap.alloc(key), heap)?, after),
            None => match operands.get(used) {
                Some(value) => (*value, directive),
                None => bail!("not enough arguments for format string"),
            },
        };
        let mut chars = directive.chars();
        let letter = chars.next().ok_or_else(|| error!("incomplete format"))?;
        output.push_str(&conversion(heap, letter, value)?);
        (rest, used) = (chars.as_str(), used + 1);
    }
    if used < operands.len() {
        bail!("too many arguments for format string");
    }
    Ok(output + rest)
}

fn conversion<'v>(heap: Heap<'v>, letter: char, value: Value<'v>) -> Result<String> {
    Ok(match letter {
        's' => text(value),
        'r' => repr(value),
        'd' | 'i' | 'o' | 'x' | 'X' => {
            let integer = match value.get_type() {
                "int" => value,
                _ => heap.alloc(number(value)? as i64),
            };
            let directive = format!("%{}", if letter == 'i' { 'd' } else { letter });
            text(heap.alloc(directive).percent(integer, heap)?)
        }
        'e' => float(number(value)?, 'e', Some(6)),
        'f' | 'F' => format!("{:.6}", number(value)?),
        'g' => float(number(value)?, 'g', None),
        'E' | 'G' => conversion(heap, letter.to_ascii_lowercase(), value)?.to_uppercase(),
        'c' => {
            let coded = || char::from_u32(value.unpack_i32()?.try_into().ok()?);
            let given = value.unpack_str().and_then(|text| text.parse().ok());
            let found = given.or_else(coded).map(String::from);
            found.ok_or_else(|| error!("%c needs one character, or its code point"))?
        }
        _ => bail!("unknown conversion %{letter}"),
    })
}

/// `template.format(...)`. The standard method does it, on arguments that are text already.
pub fn with_text_arguments<'v>(heap: Heap<'v>, template: &str, mut args: Args<'v>) -> Args<'v> {
    // `{!r}` must still see what was a string and what was not.
    if !template.contains("!r") {
        let named = args.named.iter_mut().map(|(_, value)| value);
        for value in args.positional.iter_mut().chain(named) {
            *value = heap.alloc(text(*value));
        }
    }
    args
}

/// Puts the commonest errors in ytt's words, which `assert.try_to` shows to templates.
pub fn reword(message: &str) -> String {
    let parts: Vec<_> = message.split('`').collect();
    let hint = |rest: &[&str]| match rest {
        [", did you mean ", name, ..] => format!(" (did you mean {}?)", written_name(name)),
        _ => String::new(),
    };
    match parts.as_slice() {
        [
            "Object of type ",
            kind,
            " has no attribute ",
            name,
            rest @ ..,
        ] => {
            format!(
                "{kind} has no .{} field or method{}",
                written_name(name),
                hint(rest)
            )
        }
        ["Variable ", name, end, rest @ ..] if end.starts_with(" not found") => {
            let suggestion = rest.first().map(|name| hint(&[", did you mean ", name]));
            format!(
                "undefined: {}{}",
                written_name(name),
                suggestion.unwrap_or_default()
            )
        }
        _ => message.into(),
    }
}

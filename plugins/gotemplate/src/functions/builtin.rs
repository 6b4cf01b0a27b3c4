//! The functions that Go's templates have without Sprig, and those about types and emptiness.

use std::cmp::Ordering;

use belay_go::quote;
use bstr::{ByteSlice, ByteVec};

use super::call::{Call, text, truth};
use super::{Function, Outcome, fixed, variadic};
use crate::format;
use crate::template::Param::{Any, Bool, Str};
use crate::value::{IntType, Value};

pub const FUNCTIONS: &[Function] = &[
    fixed("not empty", &[Any], |c| truth(!c.any(0).is_true())),
    variadic("eq", &[Any, Any, Any], equals_any),
    fixed("ne", &[Any, Any], |c| truth(!equal(c.any(0), c.any(1))?)),
    fixed("lt", &[Any, Any], |c| {
        truth(order(c)?.is_some_and(Ordering::is_lt))
    }),
    fixed("le", &[Any, Any], |c| {
        truth(order(c)?.is_some_and(Ordering::is_le))
    }),
    fixed("gt", &[Any, Any], |c| {
        truth(order(c)?.is_none_or(Ordering::is_gt))
    }),
    fixed("ge", &[Any, Any], |c| {
        truth(order(c)?.is_none_or(Ordering::is_ge))
    }),
    fixed("len", &[Any], length),
    variadic("index", &[Any, Any], |c| {
        c.rest(1).iter().try_fold(present(c.any(0))?.clone(), index)
    }),
    variadic("call", &[Any, Any], |_| {
        Err("`call` needs a function, and no value in a chart is one".into())
    }),
    variadic("print", &[Any], |c| text(format::print(c.arguments)?)),
    variadic("printf", &[Str, Any], |c| {
        text(format::printf(c.bytes(0), c.rest(1))?)
    }),
    variadic("println", &[Any], print_line),
    variadic("html", &[Any], |c| text(escape_html(&to_escape(c)?))),
    variadic("js", &[Any], |c| text(escape_js(&to_escape(c)?))),
    variadic("urlquery", &[Any], |c| {
        text(belay_go::url::escape_query(&to_escape(c)?))
    }),
    fixed("fail", &[Str], |c| Err(c.str(0).into())),
    fixed("required", &[Str, Any], |c| match c.any(1) {
        value if value.is_nil() || value.as_text().is_some_and(|text| text.is_empty()) => {
            Err(c.str(0).into())
        }
        value => Ok(value.clone()),
    }),
    // Helm too asks no name server unless it is told to.
    fixed("getHostByName", &[Str], |_| text("")),
    variadic("default", &[Any, Any], |c| {
        Ok(c.any(usize::from(c.any(1).is_true())).clone())
    }),
    variadic("coalesce", &[Any], |c| {
        Ok(c.arguments
            .iter()
            .find(|value| value.is_true())
            .cloned()
            .unwrap_or_default())
    }),
    variadic("all", &[Any], |c| {
        truth(c.arguments.iter().all(Value::is_true))
    }),
    variadic("any", &[Any], |c| {
        truth(c.arguments.iter().any(Value::is_true))
    }),
    fixed("ternary", &[Any, Any, Bool], |c| {
        Ok(c.any(usize::from(!c.any(2).is_true())).clone())
    }),
    fixed("typeOf", &[Any], |c| text(c.any(0).type_name())),
    fixed("typeIs", &[Str, Any], |c| {
        truth(c.bytes(0) == c.any(1).type_name().as_bytes())
    }),
    fixed("typeIsLike", &[Str, Any], |c| {
        let name = c.any(1).type_name();
        truth([name, name.trim_start_matches('*')].contains(&&*c.str(0)))
    }),
    fixed("kindOf", &[Any], |c| text(c.any(0).kind_name())),
    fixed("kindIs", &[Str, Any], |c| {
        truth(c.bytes(0) == c.any(1).kind_name().as_bytes())
    }),
    fixed("deepEqual", &[Any, Any], |c| {
        truth(c.any(0).deep_equal(c.any(1))?)
    }),
    fixed("deepCopy mustDeepCopy", &[Any], |c| match c.any(0) {
        Value::Nil => Err("`deepCopy` cannot copy nil".into()),
        value => value.deep_copy(),
    }),
];

fn equals_any(c: &mut Call) -> Outcome {
    for other in c.rest(1) {
        if equal(c.any(0), other)? {
            return truth(true);
        }
    }
    truth(false)
}

fn integer(value: &Value) -> Option<i64> {
    match value {
        Value::Int(number, _) => Some(*number),
        Value::Object(object) => object.number(),
        _ => None,
    }
}

fn equal(a: &Value, b: &Value) -> Result<bool, String> {
    match (a, b) {
        (Value::Str(a), Value::Str(b)) => Ok(a == b),
        (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
        (Value::Nil, Value::List(list)) | (Value::List(list), Value::Nil) => Ok(list.is_nil),
        (Value::List(a), Value::List(b)) if a.is_nil || b.is_nil => Ok(a.is_nil == b.is_nil),
        (Value::Nil, other) | (other, Value::Nil) => Ok(other.is_nil()),
        (Value::Object(_), Value::Object(_)) => a.deep_equal(b),
        _ => Ok(compare(a, b)? == Some(Ordering::Equal)),
    }
}

fn order(c: &Call) -> Result<Option<Ordering>, String> {
    compare(c.any(0), c.any(1))
}

/// `None` if either is NaN.
fn compare(a: &Value, b: &Value) -> Result<Option<Ordering>, String> {
    match (a, b, integer(a).zip(integer(b))) {
        (Value::Str(a), Value::Str(b), _) => Ok(Some(a.cmp(b))),
        (Value::Float(a), Value::Float(b), _) => Ok(a.partial_cmp(b)),
        (_, _, Some((a, b))) => Ok(Some(a.cmp(&b))),
        _ => Err(format!(
            "incompatible types for comparison: {} and {}",
            a.type_name(),
            b.type_name()
        )),
    }
}

fn length(c: &mut Call) -> Outcome {
    let length = match c.any(0) {
        Value::Str(text) | Value::Bytes(text) => text.len(),
        Value::List(list) => list.items.len(),
        Value::Map(map) => map.entries().len(),
        other => return Err(format!("`len` cannot measure a {}", other.type_name())),
    };
    Ok(Value::int(length as i64))
}

fn present(value: &Value) -> Result<&Value, String> {
    if value.is_nil() {
        Err("`index` cannot look into nil".into())
    } else {
        Ok(value)
    }
}

fn index(collection: Value, key: &Value) -> Outcome {
    let position = |number: i64| usize::try_from(number).unwrap_or(usize::MAX);
    let found = match (present(&collection)?, key) {
        (Value::Map(map), Value::Str(key)) => Some(map.get_or_zero(key)),
        (Value::List(list), &Value::Int(at, _)) => list.items.get(position(at)).cloned(),
        (Value::Str(bytes) | Value::Bytes(bytes), &Value::Int(at, _)) => bytes
            .get(position(at))
            .map(|&byte| Value::Int(byte.into(), IntType::Uint8)),
        _ => {
            return Err(format!(
                "`index` cannot look into a {} with a {}",
                collection.type_name(),
                key.type_name()
            ));
        }
    };
    found.ok_or_else(|| format!("index out of range: {}", integer(key).unwrap_or_default()))
}

fn print_line(c: &mut Call) -> Outcome {
    let words: Result<Vec<_>, _> = c.arguments.chunks(1).map(format::print).collect();
    text([words?.join(&b' '), "\n".into()].concat())
}

fn to_escape(c: &Call) -> Result<Vec<u8>, String> {
    let printable = |value: &Value| {
        if value.is_nil() {
            Value::text("<no value>")
        } else {
            value.clone()
        }
    };
    format::print(&c.arguments.iter().map(printable).collect::<Vec<_>>())
}

fn escape_html(text: &[u8]) -> Vec<u8> {
    let escapes = [
        ("&", "&amp;"),
        ("\"", "&#34;"),
        ("'", "&#39;"),
        ("<", "&lt;"),
        (">", "&gt;"),
        ("\0", "\u{fffd}"),
    ];
    escapes
        .iter()
        .fold(text.into(), |text: Vec<u8>, (from, to)| {
            text.replace(from, to)
        })
}

fn escape_js(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    for (start, end, character) in text.char_indices() {
        let is_hidden = !character.is_ascii() && !quote::is_printable(character);
        match character {
            '\\' | '\'' | '"' => out.extend([b'\\', character as u8]),
            _ if is_hidden || character < ' ' || "<>&=".contains(character) => {
                out.push_str(format!("\\u{:04X}", u32::from(character)));
            }
            _ => out.push_str(&text[start..end]),
        }
    }
    out
}

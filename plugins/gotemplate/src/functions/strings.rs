//! Cutting, joining, quoting and indenting. Lengths and positions count bytes.

use belay_go::quote;
use bstr::{ByteSlice, ByteVec};

use super::call::{Call, text, truth};
use super::{Function, Outcome, fixed, variadic};
use crate::format;
use crate::limits::{check_list, check_text};
use crate::template::Param::{Any, Int, Str};
use crate::value::{List, ListType, Map, MapType, Text, Value};

pub const FUNCTIONS: &[Function] = &[
    fixed("hello", &[], |_| text("Hello!")),
    fixed("toString", &[Any], |c| {
        format::to_text(c.any(0)).map(Value::Str)
    }),
    fixed("trim", &[Str], |c| {
        text(c.bytes(0).trim_with(char::is_whitespace))
    }),
    fixed("trimAll trimall", &[Str, Str], |c| {
        text(
            c.bytes(1)
                .trim_with(|cut| c.bytes(0).chars().any(|one| one == cut)),
        )
    }),
    fixed("trimPrefix", &[Str, Str], |c| {
        Ok(part(c.any(1), c.bytes(1).strip_prefix(c.bytes(0))))
    }),
    fixed("trimSuffix", &[Str, Str], |c| {
        Ok(part(c.any(1), c.bytes(1).strip_suffix(c.bytes(0))))
    }),
    fixed("contains", &[Str, Str], |c| {
        truth(c.bytes(1).contains_str(c.bytes(0)))
    }),
    fixed("hasPrefix", &[Str, Str], |c| {
        truth(c.bytes(1).starts_with(c.bytes(0)))
    }),
    fixed("hasSuffix", &[Str, Str], |c| {
        truth(c.bytes(1).ends_with(c.bytes(0)))
    }),
    fixed("trunc", &[Int, Str], truncate),
    fixed("substr", &[Int, Int, Str], substring),
    fixed("repeat", &[Int, Str], |c| {
        check_text(c.count(0)?.saturating_mul(c.bytes(1).len()))?;
        text(c.bytes(1).repeat(c.count(0)?))
    }),
    fixed("replace", &[Str, Str, Str], replace),
    fixed("indent", &[Int, Str], |c| indent(c, "")),
    fixed("nindent", &[Int, Str], |c| indent(c, "\n")),
    fixed("plural", &[Str, Str, Int], |c| {
        Ok(c.any(usize::from(c.int(2) != 1)).clone())
    }),
    variadic("quote", &[Any], |c| {
        spaced(c, |out, value| {
            format::to_text(value).map(|text| quote::write(out, &text, '"', false))
        })
    }),
    variadic("squote", &[Any], |c| {
        spaced(c, |out, value| {
            out.push(b'\'');
            format::write(out, value).map(|()| out.push(b'\''))
        })
    }),
    variadic("cat", &[Any], |c| spaced(c, format::write)),
    fixed("splitList", &[Str, Str], |c| {
        Ok(Value::strings(split(c.bytes(1), c.bytes(0), -1)?))
    }),
    fixed("split", &[Str, Str], |c| {
        Ok(numbered(split(c.bytes(1), c.bytes(0), -1)?))
    }),
    fixed("splitn", &[Str, Int, Str], |c| {
        Ok(numbered(split(c.bytes(2), c.bytes(0), c.int(1))?))
    }),
    fixed("join", &[Str, Any], |c| join(&texts(c.any(1))?, c.bytes(0))),
    fixed("toStrings", &[Any], |c| {
        Ok(List::of(
            ListType::Strings,
            texts(c.any(0))?.into_iter().map(Value::Str),
        ))
    }),
    fixed("sortAlpha", &[Any], |c| {
        let mut sorted = if c.any(0).is_nil() {
            vec![format::to_text(c.any(0))?]
        } else {
            texts(c.any(0))?
        };
        sorted.sort();
        Ok(List::of(
            ListType::Strings,
            sorted.into_iter().map(Value::Str),
        ))
    }),
];

/// Spares a copy when nothing was cut.
fn part(whole: &Value, part: Option<&[u8]>) -> Value {
    part.map_or_else(|| whole.clone(), Value::text)
}

fn truncate(c: &mut Call) -> Outcome {
    let (whole, count) = (
        c.bytes(1),
        usize::try_from(c.int(0).unsigned_abs()).unwrap_or(usize::MAX),
    );
    let kept = (count < whole.len()).then(|| {
        if c.int(0) < 0 {
            &whole[whole.len() - count..]
        } else {
            &whole[..count]
        }
    });
    Ok(part(c.any(1), kept))
}

fn substring(c: &mut Call) -> Outcome {
    let (start, end, whole) = (c.count(0), c.count(1), c.bytes(2));
    let found = match (start, end) {
        (Ok(start), end) => whole.get(start..end.unwrap_or(usize::MAX).min(whole.len())),
        (Err(_), end) => whole.get(..end?),
    };
    text(found.ok_or_else(|| {
        format!(
            "`substr {} {}` is out of range for {} bytes",
            c.int(0),
            c.int(1),
            whole.len()
        )
    })?)
}

fn replace(c: &mut Call) -> Outcome {
    let (old, new, whole) = (c.bytes(0), c.bytes(1), c.bytes(2));
    if !whole.contains_str(old) {
        return Ok(c.any(2).clone());
    }
    let mut parts = split(whole, old, -1)?;
    if old.is_empty() {
        parts.insert(0, b"");
        parts.push(b"");
    }
    join(&parts, new)
}

fn join(parts: &[impl AsRef<[u8]>], separator: &[u8]) -> Outcome {
    let bytes = parts
        .iter()
        .map(|part| part.as_ref().len() + separator.len());
    check_text(bytes.fold(0, usize::saturating_add))?;
    text(bstr::join(separator, parts))
}

fn indent(c: &Call, first: &str) -> Outcome {
    let (width, whole) = (c.count(0)?, c.bytes(1));
    let mut out = Vec::with_capacity(whole.len() + whole.len() / 2 + 32);
    out.push_str(first);
    let ends = memchr::memchr_iter(b'\n', whole)
        .map(|at| at + 1)
        .chain([whole.len()]);
    let mut start = 0;
    for end in ends {
        check_text(out.len().saturating_add(width))?;
        out.resize(out.len() + width, b' ');
        out.extend_from_slice(&whole[start..end]);
        start = end;
    }
    text(out)
}

/// Writes each argument that is not nil, with spaces between.
fn spaced(c: &Call, write: impl Fn(&mut Vec<u8>, &Value) -> Result<(), String>) -> Outcome {
    let mut out = Vec::with_capacity(64);
    for value in c.arguments.iter().filter(|value| !value.is_nil()) {
        write(&mut out, value)?;
        out.push(b' ');
    }
    out.pop();
    text(out)
}

/// Into at most `most` parts unless that is negative, and into characters if there is no separator.
fn split<'a>(whole: &'a [u8], separator: &[u8], most: i64) -> Result<Vec<&'a [u8]>, String> {
    let most = usize::try_from(most).unwrap_or(usize::MAX);
    let mut parts = Vec::new();
    let mut add = |part| check_list(parts.len()).map(|()| parts.push(part));
    if separator.is_empty() {
        for (index, (start, end, _)) in whole.char_indices().take(most).enumerate() {
            add(&whole[start..if index + 1 == most { whole.len() } else { end }])?;
        }
    } else {
        whole.splitn_str(most, separator).try_for_each(add)?;
    }
    Ok(parts)
}

fn numbered(parts: Vec<&[u8]>) -> Value {
    let entries = parts
        .iter()
        .enumerate()
        .map(|(index, part)| (format!("_{index}"), Value::text(part)));
    Map::of(entries).typed(MapType::Strings).into()
}

/// A list's items, or a lone value, as strings and without nils.
fn texts(value: &Value) -> Result<Vec<Text>, String> {
    let items = value.as_list().unwrap_or(std::slice::from_ref(value));
    items
        .iter()
        .filter(|item| !item.is_nil())
        .map(format::to_text)
        .collect()
}

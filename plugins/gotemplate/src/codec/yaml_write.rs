//! Writes block YAML with the layout of go-yaml.

use std::borrow::Cow;
use std::cmp::Ordering;

use belay_go::number;
use belay_go::yaml::{block_header, escape, is_break, is_escaped};
use data_encoding::BASE64;

pub use super::yaml_style::Dialect;

use super::json::finite;
use super::yaml_style::{Style, compare_keys, style};
use crate::limits::{check_text, deeper};
use crate::value::{Map, Value};

/// A line that is longer is folded at its next space.
const LINE_WIDTH: usize = 80;
/// A longer key is written after `? `.
const MAX_SIMPLE_KEY_BYTES: usize = 128;

/// Without the final line break.
pub fn write(value: &Value, dialect: Dialect) -> Result<String, String> {
    let mut writer = Writer {
        out: String::new(),
        dialect,
        column: 0,
    };
    writer.node(value, Place::Root, 0, 0)?;
    if writer.out.ends_with('\n') {
        writer.out.pop();
    }
    Ok(writer.out)
}

/// What a node comes after.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    /// `key:`, so a collection starts on the next line.
    Key,
    /// `-`, `?` or a `:` of its own, so a collection starts on this line.
    Marker,
}

struct Writer {
    out: String,
    dialect: Dialect,
    /// In characters.
    column: usize,
}

impl Writer {
    fn put(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += if text.is_ascii() {
            text.len()
        } else {
            text.chars().count()
        };
    }

    fn put_char(&mut self, character: char) {
        self.out.push(character);
        self.column = if is_break(character) {
            0
        } else {
            self.column + 1
        };
    }

    fn pad_to(&mut self, indent: usize) {
        (self.column..indent).for_each(|_| self.put_char(' '));
    }

    fn new_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.put_char('\n');
        }
        self.pad_to(indent);
    }

    /// `indent` is that of the collection around the node.
    fn node(
        &mut self,
        value: &Value,
        place: Place,
        indent: usize,
        depth: usize,
    ) -> Result<(), String> {
        check_text(self.out.len())?;
        let is_standard = self.dialect == Dialect::Standard;
        let inner = if place == Place::Root { 0 } else { indent + 2 };
        let word = match value {
            Value::Str(text) => return self.string(&lossy(text), place, indent + 2),
            Value::Bytes(bytes) => return self.string(&BASE64.encode(bytes), place, indent + 2),
            Value::Object(object) => return self.node(&object.to_data(), place, indent, depth),
            Value::Map(map) if value.is_true() => {
                return self.map(map, place, inner, deeper(depth)?);
            }
            Value::List(list) if value.is_true() => {
                let inner = if is_standard && place == Place::Key {
                    indent
                } else {
                    inner
                };
                for (index, item) in list.items.iter().enumerate() {
                    self.begin_member(index, place, inner);
                    self.put("-");
                    self.node(item, Place::Marker, inner, deeper(depth)?)?;
                }
                return Ok(());
            }
            Value::Map(_) => "{}".into(),
            Value::List(list) if !(list.is_nil && is_standard) => "[]".into(),
            Value::Nil | Value::List(_) => "null".into(),
            Value::Bool(truth) => truth.to_string(),
            Value::Int(integer, _) => integer.to_string(),
            Value::Float(float) if is_standard => by_way_of_json(finite(*float)?),
            Value::Float(float) => number::float(finite(*float)?, 'g', None),
        };
        self.put(if place == Place::Root { "" } else { " " });
        self.put(&word);
        Ok(())
    }

    fn begin_member(&mut self, index: usize, place: Place, indent: usize) {
        if index == 0 && place == Place::Marker {
            self.pad_to(indent)
        } else {
            self.new_line(indent)
        }
    }

    fn map(&mut self, map: &Map, place: Place, indent: usize, depth: usize) -> Result<(), String> {
        let entries = map.entries();
        let mut sorted: Vec<_> = entries
            .iter()
            .map(|(key, value)| (lossy(key), value))
            .collect();
        merge_sort(&mut sorted, &|a, b| compare_keys(&a.0, &b.0, self.dialect));
        for (index, (key, value)) in sorted.iter().enumerate() {
            self.begin_member(index, place, indent);
            if key.len() <= MAX_SIMPLE_KEY_BYTES && !key.contains(is_break) {
                self.scalar(key, indent, false)?;
                self.put(":");
                self.node(value, Place::Key, indent, depth)?;
            } else {
                self.put("?");
                self.string(key, Place::Marker, indent + 2)?;
                self.new_line(indent);
                self.put(":");
                self.node(value, Place::Marker, indent, depth)?;
            }
        }
        Ok(())
    }

    fn string(&mut self, text: &str, place: Place, indent: usize) -> Result<(), String> {
        self.put(if place == Place::Root { "" } else { " " });
        self.scalar(text, indent, self.dialect == Dialect::Standard)
    }

    fn scalar(&mut self, text: &str, indent: usize, folds: bool) -> Result<(), String> {
        match style(text, self.dialect) {
            Style::Plain if !folds || self.column + text.len() <= LINE_WIDTH => self.put(text),
            Style::Literal => self.literal(text, indent),
            style => {
                let is_unreadable = |c| matches!(c, '\x7f'..='\u{84}' | '\u{86}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
                if style == Style::Double
                    && self.dialect == Dialect::Standard
                    && text.contains(is_unreadable)
                {
                    return Err("control characters cannot be marshalled".into());
                }
                self.flowing(text, style, indent, folds);
            }
        }
        Ok(())
    }

    fn flowing(&mut self, text: &str, style: Style, indent: usize, folds: bool) {
        let mark = match style {
            Style::Single => "'",
            Style::Double => "\"",
            _ => "",
        };
        self.put(mark);
        let mut previous = None;
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            let may_fold = folds
                && character == ' '
                && self.column > LINE_WIDTH
                && previous.is_some_and(|c| c != ' ');
            match (style, character, characters.peek()) {
                (Style::Double, _, Some(' ')) if may_fold => {
                    self.new_line(indent);
                    self.put("\\");
                }
                (_, _, Some(&next)) if may_fold && next != ' ' => self.new_line(indent),
                (Style::Double, ..) if is_escaped(character) => self.put(&escape(character)),
                _ => {
                    if self.column == 0 && previous.is_some() && !is_break(character) {
                        self.pad_to(indent);
                    }
                    self.put(if (style, character) == (Style::Single, '\'') {
                        "'"
                    } else {
                        ""
                    });
                    self.put_char(character);
                }
            }
            previous = Some(character);
        }
        self.put(mark);
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.put(&block_header(text));
        // The newer go-yaml lets a leading line break end the header.
        if self.dialect == Dialect::Standard || !text.starts_with(is_break) {
            self.put_char('\n');
        }
        for line in text.split_inclusive(is_break) {
            if !line.starts_with(is_break) {
                self.pad_to(indent);
            }
            self.put(line);
            if line.ends_with(is_break) {
                self.column = 0;
            }
        }
    }
}

/// One replacement character for each bad byte, as in Go.
fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    let repair = |chunk: std::str::Utf8Chunk| {
        chunk.valid().to_owned() + &"\u{fffd}".repeat(chunk.invalid().len())
    };
    str::from_utf8(bytes).map_or_else(
        |_| bytes.utf8_chunks().map(repair).collect::<String>().into(),
        Cow::from,
    )
}

/// JSON writes a whole number without a point, so it comes back as an integer.
fn by_way_of_json(float: f64) -> String {
    if float == 0.0 {
        "0".into()
    } else if float.fract() == 0.0 && float > i64::MIN as f64 && float < u64::MAX as f64 {
        number::json_float(float)
    } else {
        number::float(float, 'g', None)
    }
}

/// go-yaml's order of keys is not transitive, and the standard sort may panic on such an order.
fn merge_sort<T>(items: &mut Vec<T>, compare: &impl Fn(&T, &T) -> Ordering) {
    if items.is_sorted_by(|a, b| compare(a, b).is_le()) {
        return;
    }
    let mut right = items.split_off(items.len() / 2);
    merge_sort(items, compare);
    merge_sort(&mut right, compare);
    let mut right = right.into_iter().peekable();
    for item in std::mem::take(items) {
        items.extend(std::iter::from_fn(|| {
            right.next_if(|next| compare(next, &item).is_lt())
        }));
        items.push(item);
    }
    items.extend(right);
}

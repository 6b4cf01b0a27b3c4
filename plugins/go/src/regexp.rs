//! Regular expressions in Go's syntax, compiled once each.

use std::fmt::Display;
use std::iter::Peekable;
use std::rc::Rc;
use std::str::{Chars, FromStr};

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

/// `R` is the `regex` crate's type for text, or that for bytes.
pub struct Patterns<R>(FxHashMap<Box<[u8]>, Rc<R>>);

impl<R> Default for Patterns<R> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<R: FromStr<Err: Display>> Patterns<R> {
    pub fn get(&mut self, pattern: &[u8]) -> Result<Rc<R>, String> {
        if let Some(regex) = self.0.get(pattern) {
            return Ok(regex.clone());
        }
        let source = pattern.to_str_lossy();
        let regex = translate(&source)
            .and_then(|translated| translated.parse::<R>().map(Rc::new).map_err(reason))
            .map_err(|reason| format!("`{source}` is not a regular expression: {reason}"))?;
        self.0.insert(pattern.into(), regex.clone());
        Ok(regex)
    }
}

/// The last line of the message is the reason; the rest quotes the translation.
fn reason(error: impl Display) -> String {
    let message = error.to_string();
    message
        .lines()
        .last()
        .unwrap_or_default()
        .replace("error: ", "")
}

type Reader<'a> = Peekable<Chars<'a>>;

/// In Go `\d`, `\s`, `\w` and `\b` are ASCII, and fewer characters are special.
fn translate(pattern: &str) -> Result<String, String> {
    let (mut reader, mut out) = (pattern.chars().peekable(), String::new());
    while let Some(character) = reader.next() {
        match character {
            '\\' => out += &escape(&mut reader)?,
            '[' => out += &class(&mut reader)?,
            '{' => out += &repetition(&mut reader)?,
            '}' => out += "\\}",
            other => out.push(other),
        }
    }
    Ok(out)
}

fn literal(character: char) -> String {
    format!("\\x{{{:x}}}", u32::from(character))
}

/// Takes what lies before the next `end`, and that.
fn until(reader: &mut Reader, end: char) -> String {
    reader.take_while(|&character| character != end).collect()
}

fn escape(reader: &mut Reader) -> Result<String, String> {
    Ok(match reader.next().ok_or("it ends with a backslash")? {
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        's' => r"[\t\n\f\r ]".into(),
        'S' => r"[^\t\n\f\r ]".into(),
        'w' => "[0-9A-Za-z_]".into(),
        'W' => "[^0-9A-Za-z_]".into(),
        boundary @ ('b' | 'B') => format!("(?-u:\\{boundary})"),
        'Q' => {
            let mut quoted = String::new();
            while let Some(character) = reader
                .next()
                .filter(|&c| c != '\\' || reader.next_if_eq(&'E').is_none())
            {
                quoted += &literal(character);
            }
            quoted
        }
        letter @ ('p' | 'P' | 'x') if reader.next_if_eq(&'{').is_some() => {
            let name = until(reader, '}');
            match name.strip_prefix('^') {
                Some(name) => format!("\\{}{{{name}}}", if letter == 'p' { 'P' } else { 'p' }),
                None => format!("\\{letter}{{{name}}}"),
            }
        }
        first @ '0'..='7' if first == '0' || reader.peek().is_some_and(|next| next.is_digit(8)) => {
            let digits = [first]
                .into_iter()
                .chain((0..2).map_while(|_| reader.next_if(|next| next.is_digit(8))));
            let code = digits.fold(0, |code, digit| code * 8 + digit.to_digit(8).unwrap_or(0));
            format!("\\x{{{code:x}}}")
        }
        letter @ ('a' | 'f' | 'n' | 'r' | 't' | 'v' | 'x' | 'p' | 'P' | 'A' | 'z') => {
            format!("\\{letter}")
        }
        mark if mark.is_ascii() && !mark.is_ascii_alphanumeric() => literal(mark),
        other => return Err(format!("`\\{other}` is not an escape")),
    })
}

fn class(reader: &mut Reader) -> Result<String, String> {
    let mut out = String::from("[");
    out.extend(reader.next_if_eq(&'^'));
    let mut is_first = true;
    while is_first || reader.next_if_eq(&']').is_none() {
        is_first = false;
        let low = class_member(reader)?;
        out += &low;
        let mut ahead = reader.clone();
        let is_set = low.starts_with('[') || low.starts_with("\\p") || low.starts_with("\\P");
        if !is_set && ahead.next() == Some('-') && ahead.next() != Some(']') {
            out.extend(reader.next());
            out += &class_member(reader)?;
        }
    }
    Ok(out + "]")
}

fn class_member(reader: &mut Reader) -> Result<String, String> {
    match reader.next().ok_or("a `[` is not closed")? {
        '[' if reader.peek() == Some(&':') && until(&mut reader.clone(), ']').ends_with(':') => {
            Ok(format!("[{}]", until(reader, ']')))
        }
        '\\' => {
            let mut member = escape(reader)?;
            let unbraced = match member.as_str() {
                "\\x" => 2,
                "\\p" | "\\P" => 1,
                _ => 0,
            };
            member.extend(reader.take(unbraced));
            Ok(member)
        }
        other => Ok(literal(other)),
    }
}

/// A brace that begins no count stands for itself.
fn repetition(reader: &mut Reader) -> Result<String, String> {
    let mut ahead = reader.clone();
    let count: String =
        std::iter::from_fn(|| ahead.next_if(|&c| c.is_ascii_digit() || c == ',')).collect();
    if ahead.next() != Some('}')
        || !count.starts_with(|c: char| c.is_ascii_digit())
        || count.matches(',').count() > 1
    {
        return Ok("\\{".into());
    }
    if count
        .split(',')
        .any(|bound| !bound.is_empty() && !matches!(bound.parse(), Ok(0..=1000)))
    {
        return Err("a count is over 1000".into());
    }
    *reader = ahead;
    Ok(format!("{{{count}}}"))
}

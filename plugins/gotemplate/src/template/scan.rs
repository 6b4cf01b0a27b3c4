//! Reads the small pieces of a template: delimiters, words and literals.

use std::rc::Rc;

use belay_go::{number, quote};
use bstr::ByteSlice;

use super::tree::Span;
use super::{Error, Source};
use crate::value::{Text, Value};

pub struct Scanner<'a> {
    pub source: &'a Rc<Source>,
    pub text: &'a [u8],
    pub at: usize,
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

impl<'a> Scanner<'a> {
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::new(message).at(self.source, self.at)
    }

    /// Complains of whatever comes next.
    pub fn unexpected(&self, place: &str) -> Error {
        self.error(match self.rest().chars().next() {
            Some(character) => format!("unexpected {character:?} in {place}"),
            None => "an action is not closed with `}}`".into(),
        })
    }

    pub fn rest(&self) -> &'a [u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    pub fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    pub fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected.as_bytes());
        self.at += if found { expected.len() } else { 0 };
        found
    }

    /// The text up to the next action, and whether there is one. Moves past its `{{`.
    pub fn text_before_action(&mut self) -> (Span, bool) {
        let start = self.at;
        let mut braces = memchr::memchr_iter(b'{', self.rest()).map(|at| start + at);
        let Some(mut end) = braces.find(|at| self.text.get(at + 1) == Some(&b'{')) else {
            self.at = self.text.len();
            return (start..self.at, false);
        };
        self.at = end + 2;
        if matches!(*self.rest(), [b'-', next, ..] if is_space(next)) {
            self.at += 2;
            end -= self.text[start..end]
                .iter()
                .rev()
                .take_while(|&&byte| is_space(byte))
                .count();
        }
        (start..end, true)
    }

    /// Skips a comment and its closing delimiter, if the action is one.
    pub fn comment(&mut self) -> Result<bool, Error> {
        if !self.eat("/*") {
            return Ok(false);
        }
        let length = self
            .rest()
            .find("*/")
            .ok_or_else(|| self.error("a comment is not closed"))?;
        self.at += length + 2;
        if !self.at_close() {
            return Err(self.error("a comment must end right before `}}`"));
        }
        self.close("a comment").map(|()| true)
    }

    pub fn at_close(&self) -> bool {
        match *self.rest() {
            [b'}', b'}', ..] => true,
            [space, b'-', b'}', b'}', ..] => is_space(space),
            _ => false,
        }
    }

    /// Leaves the space that belongs to a closing ` -}}`. Tells whether it moved.
    pub fn skip_space(&mut self) -> bool {
        let start = self.at;
        while self.peek().is_some_and(is_space) && !self.at_close() {
            self.at += 1;
        }
        self.at > start
    }

    pub fn close(&mut self, place: &str) -> Result<(), Error> {
        self.skip_space();
        if !self.at_close() {
            return Err(self.unexpected(place));
        }
        if !self.eat("}}") {
            self.at += " -}}".len();
            self.at += self
                .rest()
                .iter()
                .take_while(|&&byte| is_space(byte))
                .count();
        }
        Ok(())
    }

    /// Letters, digits and underscores; possibly none.
    pub fn word(&mut self) -> &'a [u8] {
        let start = self.at;
        while let Some(byte) = self.peek() {
            self.at += match byte {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' => 1,
                0x80.. => match bstr::decode_utf8(self.rest()) {
                    (Some(character), length) if character.is_alphanumeric() => length,
                    _ => break,
                },
                _ => break,
            };
        }
        &self.text[start..self.at]
    }

    /// Moves past `keyword` if it is the next word.
    pub fn eat_word(&mut self, keyword: &str) -> bool {
        let start = self.at;
        let found = self.word() == keyword.as_bytes();
        self.at = if found { self.at } else { start };
        found
    }

    /// Moves past fields such as `.a.b`.
    pub fn fields(&mut self) {
        while matches!(*self.rest(), [b'.', next, ..] if !next.is_ascii_digit()) {
            self.at += 1;
            if self.word().is_empty() {
                self.at -= 1;
                break;
            }
        }
    }

    pub fn string(&mut self) -> Result<Text, Error> {
        match *self.rest() {
            [b'`', ref inside @ ..] => {
                let length = inside
                    .find_byte(b'`')
                    .ok_or_else(|| self.error("a raw string is not closed"))?;
                self.at += length + 2;
                Ok(inside[..length].replace("\r", "").into())
            }
            [b'"', ..] => self.quoted(b'"'),
            _ => Err(self.unexpected("place of a quoted name")),
        }
    }

    fn quoted(&mut self, mark: u8) -> Result<Text, Error> {
        let (start, mut has_escapes) = (self.at + 1, false);
        let mut end = start;
        loop {
            match self.text.get(end) {
                None | Some(b'\n') => return Err(self.error("a quoted string is not closed")),
                Some(b'\\') => (end, has_escapes) = (end + 2, true),
                Some(&byte) if byte == mark => break,
                Some(_) => end += 1,
            }
        }
        let inside = &self.text[start..end];
        let text = match has_escapes {
            true => quote::unescape(inside, mark)
                .ok_or_else(|| self.error("a quoted string has an escape that Go does not know"))?
                .into(),
            false => inside.into(),
        };
        self.at = end + 1;
        Ok(text)
    }

    pub fn character(&mut self) -> Result<Value, Error> {
        let text = self.quoted(b'\'')?;
        match (&*text, bstr::decode_utf8(&text)) {
            (&[byte], _) => Ok(Value::int(byte.into())),
            (_, (Some(character), length)) if length == text.len() => {
                Ok(Value::int(u32::from(character).into()))
            }
            _ => {
                Err(self.error("single quotes hold one character; write a string in double quotes"))
            }
        }
    }

    pub fn number(&mut self) -> Result<Value, Error> {
        let rest = self.rest();
        let continues = |pair: &&[u8]| match **pair {
            [b'e' | b'E' | b'p' | b'P', b'+' | b'-'] => true,
            [_, byte] => byte.is_ascii_alphanumeric() || byte == b'.' || byte == b'_',
            _ => false,
        };
        let text = rest[..1 + rest.windows(2).take_while(continues).count()].to_str_lossy();
        let is_float =
            text.contains(['.', 'e', 'E', 'p', 'P']) && text.contains(|c: char| c.is_ascii_digit());
        let value = match number::parse_integer(&text) {
            Some(integer) => i64::try_from(integer).ok().map(Value::int),
            None => number::parse_float(&text)
                .filter(|_| is_float)
                .map(Value::Float),
        };
        let value = value.ok_or_else(|| match text.ends_with('i') {
            true => self.error("complex numbers are not supported"),
            false => self.error(format!("`{text}` is not a number that fits 64 bits")),
        })?;
        self.at += text.len();
        Ok(value)
    }
}

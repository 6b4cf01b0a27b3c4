//! Reads a `printf` format. Mistakes are written into the result, as Go does.

use bstr::{ByteSlice, ByteVec};

use super::verb::Verb;
use crate::limits::check_text;
use crate::value::Value;

const MAX_WIDTH: u64 = 1_000_000;

pub fn printf(format: &[u8], arguments: &[Value]) -> Result<Vec<u8>, String> {
    let mut printer = Printer {
        rest: format,
        arguments,
        next: 0,
        reordered: false,
        bad_index: false,
        out: Vec::with_capacity(format.len() + 64),
    };
    while let Some(at) = printer.rest.find_byte(b'%') {
        printer.out.extend_from_slice(&printer.rest[..at]);
        printer.rest = &printer.rest[at + 1..];
        printer.directive()?;
        check_text(printer.out.len())?;
    }
    printer.out.extend_from_slice(printer.rest);
    printer.leftovers()?;
    Ok(printer.out)
}

struct Printer<'a> {
    rest: &'a [u8],
    arguments: &'a [Value],
    next: usize,
    reordered: bool,
    bad_index: bool,
    out: Vec<u8>,
}

impl Printer<'_> {
    fn directive(&mut self) -> Result<(), String> {
        self.bad_index = false;
        let mut verb = self.flags();
        let indexed = self.rest.starts_with(b"[");
        self.index();
        if self.eat(b'*') {
            match self.star() {
                Some(width) => {
                    verb.left |= width < 0;
                    verb.width = width.unsigned_abs() as usize;
                }
                None => self.out.push_str("%!(BADWIDTH)"),
            }
        } else if let Some(width) = self.number() {
            verb.width = width;
            self.bad_index |= indexed;
        }
        if self.rest.len() > 1 && self.eat(b'.') {
            self.index();
            if self.eat(b'*') {
                verb.precision = self.star().and_then(|digits| usize::try_from(digits).ok());
                if verb.precision.is_none() {
                    self.out.push_str("%!(BADPREC)");
                }
            } else {
                verb.precision = Some(self.number().unwrap_or(0));
            }
        }
        self.index();
        let Some((_, length, letter)) = self.rest.char_indices().next() else {
            self.out.push_str("%!(NOVERB)");
            return Ok(());
        };
        self.rest = &self.rest[length..];
        verb.letter = letter;
        match self.arguments.get(self.next) {
            _ if letter == '%' => self.out.push(b'%'),
            _ if self.bad_index => self.out.push_str(format!("%!{letter}(BADINDEX)")),
            None => self.out.push_str(format!("%!{letter}(MISSING)")),
            Some(argument) => {
                self.next += 1;
                verb.write(&mut self.out, argument)?;
            }
        }
        Ok(())
    }

    fn flags(&mut self) -> Verb {
        let mut verb = Verb::plain('v');
        while let Some((flag, rest)) = self.rest.split_first() {
            match flag {
                b'#' => verb.alternate = true,
                b'0' => verb.zeros = true,
                b'+' => verb.plus = true,
                b'-' => verb.left = true,
                b' ' => verb.space = true,
                _ => break,
            }
            self.rest = rest;
        }
        verb
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest
            .strip_prefix(&[byte])
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn number(&mut self) -> Option<usize> {
        let length = self
            .rest
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        let (digits, rest) = self.rest.split_at(length);
        let number = digits
            .to_str()
            .ok()?
            .parse()
            .ok()
            .filter(|&number| number <= MAX_WIDTH);
        self.rest = if length > 0 && number.is_none() {
            &[]
        } else {
            rest
        };
        number.map(|number: u64| number as usize)
    }

    /// A width or precision taken from the arguments.
    fn star(&mut self) -> Option<i64> {
        let argument = self.arguments.get(self.next)?;
        self.next += 1;
        match *argument {
            Value::Int(number, _) if number.unsigned_abs() <= MAX_WIDTH => Some(number),
            _ => None,
        }
    }

    /// `[n]`, which chooses the next argument.
    fn index(&mut self) {
        if !self.eat(b'[') {
            return;
        }
        self.reordered = true;
        let chosen = self.rest.split_once_str("]").and_then(|(digits, rest)| {
            self.rest = rest;
            digits.to_str().ok()?.parse::<usize>().ok()?.checked_sub(1)
        });
        match chosen.filter(|&index| index < self.arguments.len()) {
            Some(index) => self.next = index,
            None => self.bad_index = true,
        }
    }

    fn leftovers(&mut self) -> Result<(), String> {
        let unused = self.arguments.get(self.next..).unwrap_or_default();
        if self.reordered || unused.is_empty() {
            return Ok(());
        }
        for (index, value) in unused.iter().enumerate() {
            self.out
                .push_str(if index == 0 { "%!(EXTRA " } else { ", " });
            Verb::plain('v').write_with_type(&mut self.out, value)?;
        }
        self.out.push(b')');
        Ok(())
    }
}

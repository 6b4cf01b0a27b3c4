//! The choices that go-yaml makes when it writes: how to quote a string, and how to order keys.

use std::cmp::Ordering;

use belay_go::yaml::{fits_plain, is_break, is_printable};
use belay_yaml::looks_typed;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// `toYaml`: by way of JSON, with long lines folded and lists not indented.
    Standard,
    /// `toYamlPretty`.
    Pretty,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Single,
    Double,
    Literal,
}

pub fn style(text: &str, dialect: Dialect) -> Style {
    let is_simple = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    if text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.bytes().all(is_simple) {
        return if looks_typed(text) {
            Style::Double
        } else {
            Style::Plain
        };
    }
    let is_special = |c: char| !is_printable(c) && (c, dialect) != ('\t', Dialect::Pretty);
    let mut pairs = text.chars().zip(text.chars().skip(1));
    if text.contains(is_special) || pairs.clone().any(|(a, b)| a == ' ' && is_break(b)) {
        return Style::Double;
    }
    if text.contains('\n') {
        return if text.ends_with(' ') {
            Style::Double
        } else {
            Style::Literal
        };
    }
    if looks_typed(text) || text.contains('\t') || pairs.any(|(a, b)| is_break(a) && b == ' ') {
        return Style::Double;
    }
    if !fits_plain(text) || text.contains(is_break) {
        return Style::Single;
    }
    Style::Plain
}

/// Runs of digits compare as numbers, and anything else comes before a letter.
pub fn compare_keys(a: &str, b: &str, dialect: Dialect) -> Ordering {
    let mut pairs = a.char_indices().zip(b.chars());
    let Some(((at, left), right)) = pairs.find(|((_, left), right)| left != right) else {
        return a.len().cmp(&b.len());
    };
    let shared = &a[..at];
    match (left.is_alphabetic(), right.is_alphabetic()) {
        (true, true) => left.cmp(&right),
        (false, false) => {
            let mut digits_before = shared.bytes().rev().take_while(u8::is_ascii_digit);
            // A zero in the middle of a number is no leading zero.
            let carry = (left == '0' || right == '0') && digits_before.any(|digit| digit != b'0');
            let run = |text: &str| {
                let digits = text[at..].bytes().take_while(u8::is_ascii_digit);
                digits.fold((i64::from(carry), 0), |(number, length), digit| {
                    (
                        number.wrapping_mul(10).wrapping_add((digit - b'0').into()),
                        length + 1,
                    )
                })
            };
            (run(a), left).cmp(&(run(b), right))
        }
        (left, right)
            if dialect == Dialect::Pretty && shared.ends_with(|c: char| c.is_ascii_digit()) =>
        {
            right.cmp(&left)
        }
        (left, right) => left.cmp(&right),
    }
}

//! Letter case, abbreviation and wrapping, with the oddities of the libraries behind Sprig.

use bstr::ByteSlice;

use super::call::{Call, text};
use super::{Function, Outcome, fixed};
use crate::limits::check_text;
use crate::template::Param::{Int, Str};

pub const FUNCTIONS: &[Function] = &[
    fixed("upper", &[Str], |c| recase(c, |_, letter| upper(letter))),
    fixed("lower", &[Str], |c| recase(c, |_, letter| lower(letter))),
    fixed("title", &[Str], |c| {
        recase(c, |before, letter| {
            if separates(before) {
                upper(letter)
            } else {
                letter
            }
        })
    }),
    fixed("untitle", &[Str], |c| {
        recase(c, |before, letter| {
            if before.is_whitespace() {
                lower(letter)
            } else {
                letter
            }
        })
    }),
    fixed("swapcase", &[Str], |c| {
        recase(c, |_, letter| {
            if letter.is_uppercase() {
                lower(letter)
            } else {
                upper(letter)
            }
        })
    }),
    fixed("camelcase", &[Str], |c| text(pascal_case(&c.str(0)))),
    fixed("snakecase", &[Str], |c| text(delimited(&c.str(0), '_'))),
    fixed("kebabcase", &[Str], |c| text(delimited(&c.str(0), '-'))),
    fixed("nospace", &[Str], |c| {
        match latin1(c).contains(char::is_whitespace) {
            true => text(latin1(c).replace(char::is_whitespace, "")),
            false => text(c.bytes(0)),
        }
    }),
    fixed("initials", &[Str], |c| {
        text(
            latin1(c)
                .split_whitespace()
                .filter_map(|word| word.chars().next())
                .collect::<String>(),
        )
    }),
    fixed("abbrev", &[Int, Str], |c| {
        text(abbreviate(c.bytes(1), 0, c.count(0).unwrap_or(0)))
    }),
    fixed("abbrevboth", &[Int, Int, Str], |c| {
        text(abbreviate(
            c.bytes(2),
            c.count(0).unwrap_or(0),
            c.count(1).unwrap_or(0),
        ))
    }),
    fixed("wrap", &[Int, Str], |c| {
        wrap(c.bytes(1), c.count(0).unwrap_or(0), b"", false)
    }),
    fixed("wrapWith", &[Int, Str, Str], |c| {
        wrap(c.bytes(2), c.count(0).unwrap_or(0), c.bytes(1), true)
    }),
];

/// Go maps one character to one, so `ß` stays.
fn upper(letter: char) -> char {
    let mut mapped = letter.to_uppercase();
    if mapped.len() == 1 {
        mapped.next().unwrap_or(letter)
    } else {
        letter
    }
}

fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

fn separates(character: char) -> bool {
    character.is_whitespace()
        || character.is_ascii() && !character.is_ascii_alphanumeric() && character != '_'
}

/// Changes each character in view of the one before.
fn recase(c: &Call, change: fn(char, char) -> char) -> Outcome {
    let whole = c.str(0);
    let before = [' '].into_iter().chain(whole.chars());
    text(
        before
            .zip(whole.chars())
            .map(|(before, letter)| change(before, letter))
            .collect::<String>(),
    )
}

/// Sprig takes each byte for a character here, and so garbles what is not ASCII.
fn latin1(c: &Call) -> String {
    c.bytes(0).iter().copied().map(char::from).collect()
}

fn is_connector(character: char) -> bool {
    character == '-' || character == '_' || character.is_whitespace()
}

fn pascal_case(whole: &str) -> String {
    let words = whole.trim_start_matches(is_connector);
    let mut out = whole[..whole.len() - words.len()].to_owned();
    if words.is_empty() {
        out.extend(whole.chars().next_back());
    }
    let (mut starts_word, mut in_capitals) = (true, false);
    let mut characters = words.chars().peekable();
    while let Some(character) = characters.next() {
        if is_connector(character) {
            starts_word = true;
            out.extend(
                characters
                    .peek()
                    .is_none_or(|&next| is_connector(next))
                    .then_some(character),
            );
            continue;
        }
        in_capitals = (starts_word || in_capitals) && character.is_uppercase();
        out.push(match (starts_word, in_capitals) {
            (true, _) => upper(character),
            (false, true) => lower(character),
            (false, false) => character,
        });
        starts_word = false;
    }
    out
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Connector,
    Punctuation,
    Upper,
    Lower,
    Number,
    Other,
}

fn class(character: char) -> Class {
    match character {
        _ if is_connector(character) => Class::Connector,
        _ if "!\"#%&'()*,./:;?@[\\]{}".contains(character) => Class::Punctuation,
        _ if character.is_uppercase() => Class::Upper,
        '\u{3400}'..='\u{9fcc}' => Class::Other,
        _ if character.is_alphabetic() => Class::Lower,
        _ if character.is_numeric() => Class::Number,
        _ => Class::Other,
    }
}

/// Runs of one class, except that a capital goes with the lower-case letters after it.
fn words(whole: &str) -> Vec<(Class, String)> {
    let mut words: Vec<(Class, String)> = Vec::new();
    let mut characters = whole.chars().peekable();
    while let Some(character) = characters.next() {
        let own = class(character);
        let begins_word = own == Class::Upper
            && characters
                .peek()
                .is_some_and(|&next| class(next) == Class::Lower);
        match words.last_mut() {
            Some((last, word))
                if *last == own
                    && !begins_word
                    && (own != Class::Upper || word.ends_with(char::is_uppercase))
                    || *last == Class::Punctuation && "-_".contains(character) =>
            {
                word.push(character)
            }
            _ => words.push((own, character.into())),
        }
        if let Some((_, word)) = words.last_mut().filter(|_| begins_word) {
            word.extend(std::iter::from_fn(|| {
                characters.next_if(|&next| class(next) == Class::Lower)
            }));
        }
    }
    words
}

/// A number belongs to the word before it, unless lower-case letters follow it.
fn delimited(whole: &str, delimiter: char) -> String {
    let (words, mut out) = (words(whole), String::new());
    let (mut previous, mut after_number) = (Class::Connector, false);
    for (index, (class, word)) in words.iter().enumerate() {
        let is_delimited = match (previous, class) {
            (Class::Connector | Class::Punctuation, _)
            | (_, Class::Connector | Class::Punctuation) => false,
            (_, Class::Lower | Class::Number) if after_number => false,
            (_, Class::Number) => matches!(words.get(index + 1), Some((Class::Lower, _))),
            _ => true,
        };
        out.extend(is_delimited.then_some(delimiter));
        out.extend(word.chars().map(|character| {
            if *class == Class::Connector {
                delimiter
            } else {
                lower(character)
            }
        }));
        after_number = *class == Class::Number || after_number && *class == Class::Lower;
        previous = *class;
    }
    out
}

/// At most `width` bytes that include the one at `offset`, with `...` for what is left out.
fn abbreviate(whole: &[u8], offset: usize, width: usize) -> Vec<u8> {
    if whole.len() <= width || width < 4 || offset > 0 && width < 7 {
        return whole.into();
    }
    match offset.min(whole.len() - (width - 3)) {
        ..=4 => [&whole[..width - 3], b"..."].concat(),
        offset => ["...".into(), abbreviate(&whole[offset..], 0, width - 3)].concat(),
    }
}

fn wrap(mut rest: &[u8], width: usize, line_break: &[u8], splits_words: bool) -> Outcome {
    let (width, mut out) = (width.max(1), Vec::new());
    while rest.len() > width {
        if let [b' ', after @ ..] = rest {
            rest = after;
            continue;
        }
        let (end, next) = match (rest[..=width].rfind_byte(b' '), splits_words) {
            (Some(space), _) => (space, space + 1),
            (None, true) => (width, width),
            (None, false) => match rest.find_byte(b' ') {
                Some(space) => (space, space + 1),
                None => break,
            },
        };
        out.extend(
            [
                &rest[..end],
                if line_break.is_empty() {
                    b"\n"
                } else {
                    line_break
                },
            ]
            .concat(),
        );
        check_text(out.len())?;
        rest = &rest[next..];
    }
    text([&out, rest].concat())
}

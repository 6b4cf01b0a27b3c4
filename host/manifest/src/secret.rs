//! Keeps the values of Secrets out of everything that is shown.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::*;
use serde_json::Value;

use crate::logins::{logins, passwords};
use crate::{LAST_APPLIED, Object, Unescaped, unescaped};

/// Stands in for a value that is not shown.
pub const MASK: &str = "(secret)";
pub(crate) const CHANGED: &str = "(secret, changed)";
/// Annotations in which other tools keep a copy of the object.
const COPIES: [&str; 2] = [LAST_APPLIED, "kapp.k14s.io/original"];
/// Shorter values, such as "1", would match all over and could be guessed from the gaps.
const SHORTEST_IN_TEXT: usize = 4;
/// In manifests a Secret's "admin" or "default" would hide the names that a review needs.
pub const SHORTEST_IN_MANIFESTS: usize = 10;
/// Belay has no longer word.
const LONGEST_WORD: usize = 14;
/// Longer values are searched for in pieces, which also finds them when cut short.
const PIECE: usize = 64;
/// Of a longer value, only this many pieces go into the automaton; the whole is searched for directly.
const MOST_PIECES: usize = 128;

/// Moves `stringData` into `data`, which is the field that the server records as ours.
pub fn fold_string_data(object: &mut Object) {
    if object.is_secret()
        && let Some(Value::Object(entries)) = object.remove(&["stringData"])
    {
        for (key, value) in entries {
            object.set(
                &["data", &key],
                BASE64_STANDARD.encode(value.as_str().unwrap_or_default()),
            );
        }
    }
}

/// Removes a Secret's values, for those who need only its metadata and type.
pub fn strip_secret(object: &mut Object) {
    if object.is_secret() {
        object.remove(&["data"]);
        object.remove(&["stringData"]);
        for copy in COPIES {
            object.remove(&["metadata", "annotations", copy]);
        }
    }
}

/// Replaces the values in two states of a Secret, so that a diff shows only which keys changed.
pub fn mask_secrets(before: &mut Object, after: &mut Object) {
    if !before.is_secret() && !after.is_secret() {
        return;
    }
    let keys: BTreeSet<String> = [&*before, &*after]
        .iter()
        .flat_map(|side| side.strings(&["data"]).into_keys())
        .map(Into::into)
        .collect();
    let data = keys.iter().map(|key| vec!["data", key]);
    for path in data.chain(COPIES.map(|copy| vec!["metadata", "annotations", copy])) {
        let changed = !before.at(&path).is_null() && before.at(&path) != after.at(&path);
        if let Some(value) = before.at_mut(&path) {
            *value = MASK.into();
        }
        if let Some(value) = after.at_mut(&path) {
            *value = if changed { CHANGED } else { MASK }.into();
        }
    }
}

/// Finds known secret values, plain, escaped or in base64, in text that others wrote.
#[derive(Clone, Default)]
pub struct Redactor {
    /// The render has done without some input, whose secrets the live objects may hold.
    pub is_partial: bool,
    pieces: BTreeSet<String>,
    long: BTreeSet<String>,
    /// Too short to look for in manifests, but masked where one is a field's whole value.
    short: BTreeSet<String>,
    /// Built on first use, since most runs show no foreign text.
    matcher: std::sync::OnceLock<Option<AhoCorasick>>,
}

impl Redactor {
    /// Learns the values of `object`, if it is a Secret.
    pub fn learn(&mut self, object: &Object) {
        if !object.is_secret() {
            return;
        }
        let encoded = (object.strings(&["data"]).into_iter()).filter_map(|(key, text)| {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            Some((key, bytes.ok()?))
        });
        let plain = object.strings(&["stringData"]).into_iter();
        for (key, value) in encoded.chain(plain.map(|(key, text)| (key, text.into()))) {
            // Masking the "admin" of `admin-user: admin` would spoil the key and give the value away.
            if !key.split(['-', '_', '.']).any(|it| it.as_bytes() == value) {
                self.learn_value(&value);
            }
        }
    }

    pub fn learn_value(&mut self, value: &[u8]) {
        self.learn_spellings(value);
        let text = std::str::from_utf8(value).unwrap_or_default();
        for number in as_floats(text) {
            self.learn_spellings(number.as_bytes());
        }
        // A program that cannot connect prints a part of the URL, or the password alone.
        for password in passwords(text) {
            self.learn_spellings(password.as_bytes());
        }
    }

    fn learn_spellings(&mut self, value: &[u8]) {
        if value.len() < SHORTEST_IN_TEXT {
            return;
        }
        self.add(&BASE64_STANDARD.encode(value));
        // Inside a longer text, as in `user:password`, base64 may start at any of three bytes.
        for tail in (0..3)
            .filter_map(|offset| value.get(offset..))
            .filter(|tail| (6..PIECE * 4).contains(&tail.len()))
        {
            let whole_groups = &tail[..tail.len() - tail.len() % 3];
            self.add(&BASE64_STANDARD.encode(whole_groups));
            self.add(&BASE64_URL_SAFE.encode(whole_groups));
        }
        if let Ok(text) = std::str::from_utf8(value) {
            self.add(text.trim());
            if text.len() < PIECE * 4 {
                self.add(&text.trim().replace(' ', "+"));
                // What looks like an escape in the value is undone along with the real ones.
                (unescaped(text.trim()).iter()).for_each(|it| self.add(&it.text));
            }
            let lines = text
                .lines()
                .map(str::trim)
                .filter(|line| line.len() >= SHORTEST_IN_MANIFESTS);
            lines.take(MOST_PIECES).for_each(|line| self.add(line));
        }
    }

    /// Learns a value that its owner has encrypted, which no review needs, however short it is.
    pub fn learn_decrypted(&mut self, value: &str) {
        self.learn_value(value.as_bytes());
        let spellings = as_floats(value).into_iter().chain([value.to_owned()]);
        let short = SHORTEST_IN_TEXT..SHORTEST_IN_MANIFESTS;
        self.short
            .extend(spellings.filter(|it| short.contains(&it.len())));
    }

    /// Masking with one after the other would leave the rest of a value that starts like another.
    pub fn learn_from(&mut self, other: &Self) {
        self.matcher.take();
        self.pieces.extend(other.pieces.iter().cloned());
        self.long.extend(other.long.iter().cloned());
        self.short.extend(other.short.iter().cloned());
    }

    fn knows_number(&self, number: String) -> bool {
        let mut spellings = as_floats(&number).into_iter().chain([number]);
        spellings.any(|it| match it.len() < SHORTEST_IN_MANIFESTS {
            true => self.short.contains(&it),
            false => self.pieces.contains(&it),
        })
    }

    fn add(&mut self, mut text: &str) {
        self.matcher.take();
        if text.len() > PIECE * MOST_PIECES {
            self.long.insert(text.into());
        }
        for _ in 0..MOST_PIECES {
            let end = if text.len() < 2 * PIECE {
                text.len()
            } else {
                text.floor_char_boundary(PIECE)
            };
            let (piece, rest) = text.split_at(end);
            if piece.len() < SHORTEST_IN_TEXT {
                break;
            }
            self.pieces.insert(piece.into());
            text = rest;
        }
    }

    /// A message or a log that another wrote, without the values and the logins of its URLs.
    pub fn text(&self, text: &str) -> String {
        masked(text, self.spans(text).into_iter().chain(logins(text)))
    }

    pub fn finds_any_in(&self, text: &str) -> bool {
        !self.spans(text).is_empty()
    }

    /// A message of Belay's own. A plain word outside quotes stays, since a gap in a known sentence
    /// gives away what fills it. Another's words must have been through [`Self::text`] already.
    pub fn own_text(&self, text: &str) -> String {
        let places = |mark| Vec::from_iter(text.match_indices(mark).map(|(at, _)| at));
        let marks = ['`', '"'].map(places);
        self.redact(text, |found| {
            let is_quoted =
                |marks: &Vec<usize>| marks.partition_point(|at| *at < found.start) % 2 == 1;
            marks.iter().any(is_quoted) || !is_plain_word(&text[found])
        })
    }

    /// Removes the values from every string of a manifest.
    pub fn manifest(&self, value: &mut Value) {
        match value {
            Value::String(text) if text.len() >= SHORTEST_IN_MANIFESTS => {
                *text = self.redact(text, |found| {
                    let (before, after) = (&text[..found.start], &text[found.end..]);
                    let is_password = before.ends_with(':') && after.starts_with('@');
                    found.len() >= SHORTEST_IN_MANIFESTS || is_password
                })
            }
            Value::String(text) if self.short.contains(text) => *value = MASK.into(),
            Value::Number(number)
                if !self.pieces.is_empty() && self.knows_number(number.to_string()) =>
            {
                *value = MASK.into()
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.manifest(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.manifest(item)),
            _ => {}
        }
    }

    fn redact(&self, text: &str, is_masked: impl Fn(Range<usize>) -> bool) -> String {
        let spans = self.spans(text).into_iter();
        masked(text, spans.filter(|it| is_masked(it.clone())))
    }

    /// Where `text` has a value, as it is or under any layers of escapes.
    fn spans(&self, text: &str) -> Vec<Range<usize>> {
        if self.pieces.is_empty() || text.is_empty() {
            return Vec::new();
        }
        let (layers, mut spans) = (unescaped(text), Vec::new());
        for layer in layers.iter().rev() {
            spans.extend(self.literal_spans(&layer.text));
            spans = spans.into_iter().map(|it| source(layer, it)).collect();
        }
        spans.extend(self.literal_spans(text));
        spans
    }

    fn literal_spans(&self, text: &str) -> Vec<Range<usize>> {
        let build = || {
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .dense_depth(1)
                .build(&self.pieces)
                .ok()
        };
        let Some(matcher) = self.matcher.get_or_init(build) else {
            return std::iter::once(0..text.len()).collect();
        };
        let pieces = matcher.find_overlapping_iter(text).map(|it| it.range());
        let long = self
            .long
            .iter()
            .filter(|value| value.len() <= text.len())
            .flat_map(|value| text.match_indices(value.as_str()));
        let long = long.map(|(start, value)| start..start + value.len());
        pieces.chain(long).collect()
    }
}

/// The other ways in which Go prints a number, since Helm reads each one in its values as a float.
fn as_floats(text: &str) -> Vec<String> {
    let number = text.trim().parse::<f64>().unwrap_or_default();
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    let exponent: i32 = exponent.parse().unwrap_or_default();
    let mut spellings = Vec::new();
    if !(-4..6).contains(&exponent) {
        spellings.push(format!("{digits}e{exponent:+03}"));
    }
    // `toJson` and `int64` write no exponent, but a float has lost the last digits by then.
    if (15..21).contains(&exponent) {
        spellings.extend([number.to_string(), format!("{number:.0}")]);
    }
    spellings
}

fn source(layer: &Unescaped, span: Range<usize>) -> Range<usize> {
    layer.source_of(span.start)..layer.source_of(span.end)
}

fn masked(text: &str, spans: impl Iterator<Item = Range<usize>>) -> String {
    let mut spans = Vec::from_iter(spans);
    spans.sort_unstable_by_key(|it| it.start);
    let (mut shown, mut done) = (String::new(), 0);
    for Range { start, end } in spans {
        if start > done || done == 0 {
            shown.push_str(&text[done..start]);
            shown.push_str(MASK);
        }
        done = done.max(end);
    }
    shown + &text[done..]
}

fn is_plain_word(text: &str) -> bool {
    let rest = text.strip_prefix(|c: char| c.is_ascii_alphabetic());
    text.len() <= LONGEST_WORD && rest.is_some_and(|it| it.bytes().all(|c| c.is_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(string_data: Value) -> Object {
        let mut secret =
            Object(json!({"apiVersion": "v1", "kind": "Secret", "stringData": string_data}));
        fold_string_data(&mut secret);
        secret
    }

    #[test]
    fn known_values_are_found_in_any_of_their_forms() {
        let long: String = (0..9000).map(|n| n.to_string()).collect();
        let mut redactor = Redactor::default();
        redactor.learn(&secret(json!({"a": "hunter2\n", "b": "ter2-more", "c": "1", "d": "first line of key\nsecond line of key", "e": "q\"uote", "f": long, "admin-user": "admin"})));
        let cases = [
            (
                "plain, without its newline",
                "password hunter2!",
                "password (secret)!",
            ),
            ("base64", "aHVudGVyMgo=", "(secret)"),
            ("two that overlap", "hunter2-more", "(secret)"),
            (
                "one line of several",
                "bad: second line of key",
                "bad: (secret)",
            ),
            ("quoted", r#"got "q\"uote""#, r#"got "(secret)""#),
            ("very long", &format!("<{long}>"), "<(secret)>"),
            ("too short to hide", "exit 1", "exit 1"),
            ("a word of its key", ".data.admin-user", ".data.admin-user"),
        ];
        for (name, text, want) in cases {
            assert_eq!(redactor.text(text), want, "{name}");
        }
    }

    #[test]
    fn a_value_is_found_however_it_is_escaped() {
        let mut redactor = Redactor::default();
        redactor.learn(&secret(
            json!({"a": "p@ss/w&rd é", "b": "50%41\"off", "c": "url: amqp://app:in%2Fside@mq/x"}),
        ));
        for spelling in [
            "p%40ss%2Fw%26rd+%C3%A9",
            "p@ss%2fw&rd%20é",
            r"p@ss\/w\u0026rd \u00e9",
            r"p@ss/w\\\\u0026rd é",
            "p@ss/w&amp;rd é",
            r#"50%41\"off"#,
            "50%2541%22off",
            "in%2Fside",
            "in/side",
        ] {
            let text = format!(r"%20\n<{spelling}>\t");
            assert_eq!(redactor.text(&text), r"%20\n<(secret)>\t", "{spelling}");
        }
    }

    #[test]
    fn a_login_is_masked_in_any_text_and_a_short_password_in_a_manifest() {
        let mut redactor = Redactor::default();
        let unknown = "cannot reach db://app:pw@host";
        assert_eq!(redactor.text(unknown), "cannot reach db://(secret)@host");
        redactor.learn_decrypted("admin");
        assert!(!redactor.finds_any_in(unknown));
        let mut manifest = json!("db://admin:admin@host");
        redactor.manifest(&mut manifest);
        assert_eq!(manifest, "db://admin:(secret)@host");
    }

    #[test]
    fn belays_own_words_stay_and_what_they_quote_does_not() {
        let mut redactor = Redactor::default();
        redactor.learn(&secret(
            json!({"a": "updated", "b": "hunter2", "c": "correcthorsebattery"}),
        ));
        for (text, want) in [
            ("it cannot be updated", "it cannot be updated"),
            ("`a` is `updated`, updated", "`a` is `(secret)`, updated"),
            (r#"got "not updated""#, r#"got "not (secret)""#),
            (
                "got hunter2 or correcthorsebattery",
                "got (secret) or (secret)",
            ),
            ("got dXBkYXRlZA==", "got (secret)"),
        ] {
            assert_eq!(redactor.own_text(text), want);
        }
    }

    #[test]
    fn a_masked_pair_shows_which_keys_changed() {
        let mut before = secret(json!({"same": "a", "edited": "b", "gone": "c"}));
        before.set(&["metadata", "annotations", LAST_APPLIED], "{..}");
        let mut after = secret(json!({"same": "a", "edited": "x", "new": "d"}));
        mask_secrets(&mut before, &mut after);
        assert_eq!(
            before.0["data"],
            json!({"same": MASK, "edited": MASK, "gone": MASK})
        );
        assert_eq!(
            after.0["data"],
            json!({"same": MASK, "edited": "(secret, changed)", "new": MASK})
        );
        assert_eq!(before.annotation(LAST_APPLIED), Some(MASK));
    }

    #[test]
    fn a_number_is_found_as_go_prints_it() {
        let mut redactor = Redactor::default();
        for value in [
            "987654321012",
            "1200000",
            "0.00001234",
            "1234567890123456789",
        ] {
            redactor.learn_decrypted(value);
        }
        for text in [
            "9.87654321012e+11",
            "1.2e+06",
            "1.234e-05",
            "1234567890123456800",
        ] {
            assert_eq!(redactor.text(text), MASK, "{text}");
        }
        let mut manifest = json!([
            "9.87654321012e+11",
            "1.2e+06",
            987_654_321_012_u64,
            9.876_543_210_12e11,
            1_300_000
        ]);
        redactor.manifest(&mut manifest);
        assert_eq!(manifest, json!([MASK, MASK, MASK, MASK, 1_300_000]));
    }
}

//! Masks two states of an object together, so that neither gives away what the other hides.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::secret::CHANGED;
use crate::{MASK, Object, Redactor, mask_secrets};

/// What the `sops` plugin's placeholders start with, and how many hexadecimal digits follow.
const PLACEHOLDER: (&str, usize) = ("encrypted", 11);
const NOT_SHOWN: &str = "(not shown)";
const NOT_COMPARED: &str = "(secret, not compared)";
/// For each of several secrets in one field.
const MAYBE_CHANGED: &str = "(secret, maybe changed)";

/// Where the earlier state is from.
#[derive(Clone, Copy, PartialEq)]
pub enum Earlier {
    /// It may hold secrets that no redactor knows.
    Live,
    /// The redactor knows what went into it.
    Rendered,
}

/// Where `text` has something in the place of a value that could not be decrypted.
pub fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    let (start, digits) = PLACEHOLDER;
    let found = text.match_indices(start);
    found
        .filter_map(move |(at, _)| text.get(at..at + start.len() + digits))
        .filter(move |it| it[start.len()..].bytes().all(|it| it.is_ascii_hexdigit()))
}

/// Hides what `redactor` knows, and the earlier value of a field that now holds such a thing.
pub fn mask_pair(states: [&mut Object; 2], earlier: Earlier, redactor: &Redactor) {
    let [before, after] = states;
    mask_secrets(before, after);
    let is_live = earlier == Earlier::Live;
    let is_blind = is_live && redactor.is_partial;
    let masker = Masker {
        redactor,
        is_live,
        is_blind,
    };
    if after.0.is_null() && !before.0.is_null() {
        let metadata = json!({"name": before.name(), "namespace": before.namespace()});
        let mut identity = json!({"apiVersion": before.api_version(), "kind": before.kind(), "metadata": metadata});
        masker.pair(&mut before.0, &mut identity, is_blind);
    } else {
        masker.pair(&mut before.0, &mut after.0, is_blind);
    }
}

struct Masker<'a> {
    redactor: &'a Redactor,
    is_live: bool,
    /// The new state was made without some of its input, so any old value may be a secret.
    is_blind: bool,
}

impl Masker<'_> {
    fn redact(&self, value: &mut Value) {
        self.redactor.manifest(value);
    }

    fn holds_secret(&self, value: &Value) -> bool {
        let mut shown = value.clone();
        self.redact(&mut shown);
        shown != *value || placeholders(&value.to_string()).next().is_some()
    }

    /// With `is_wary`, no old value is shown that the new state lacks.
    fn pair(&self, old: &mut Value, new: &mut Value, is_wary: bool) {
        match (old, new) {
            (old, new) if old == new || old.is_null() => {
                self.redact(old);
                self.redact(new);
            }
            (Value::Object(old), Value::Object(new)) => {
                // A key may have been renamed.
                let mut added = new.iter().filter(|it| !old.contains_key(it.0));
                let hides_gone =
                    is_wary || (self.is_live && added.any(|it| self.holds_secret(it.1)));
                let added = new.iter_mut().filter(|it| !old.contains_key(it.0));
                added.for_each(|it| self.redact(it.1));
                for (key, value) in old {
                    match new.get_mut(key) {
                        Some(twin) => self.pair(value, twin, is_wary),
                        None => self.alone(value, hides_gone),
                    }
                }
            }
            (Value::Array(old), Value::Array(new)) => self.lists(old, new, is_wary),
            (old, new) => self.field(old, new, is_wary),
        }
    }

    fn alone(&self, old: &mut Value, hides: bool) {
        match old {
            _ if !hides => self.redact(old),
            Value::Array(items) => items.iter_mut().for_each(|it| self.alone(it, hides)),
            Value::Object(map) => map.values_mut().for_each(|it| self.alone(it, hides)),
            Value::String(text) if text == MASK => {}
            _ => *old = NOT_SHOWN.into(),
        }
    }

    /// Entries that differ are paired by name, or else in their order, which is only a guess.
    fn lists(&self, old: &mut [Value], new: &mut [Value], is_wary: bool) {
        let common = {
            let all = HashSet::<&Value>::from_iter(&*old);
            HashSet::<Value>::from_iter(new.iter().filter(|it| all.contains(it)).cloned())
        };
        let [(kept, old), (still, mut new)]: [(Vec<_>, Vec<_>); 2] =
            [old, new].map(|side| side.iter_mut().partition(|it| common.contains(&**it)));
        kept.into_iter().chain(still).for_each(|it| self.redact(it));
        let doubts = is_wary || (self.is_live && new.iter().any(|it| self.holds_secret(it)));
        for item in old {
            let is_named = !item["name"].is_null();
            match new.iter().position(|it| it["name"] == item["name"]) {
                Some(at) => self.pair(item, new.remove(at), is_wary || (doubts && !is_named)),
                None => self.alone(item, doubts),
            }
        }
        new.into_iter().for_each(|it| self.redact(it));
    }

    /// The two differ.
    fn field(&self, old: &mut Value, new: &mut Value, is_wary: bool) {
        let is_known = !self.is_live && self.holds_secret(old);
        let is_secret = self.holds_secret(new);
        self.redact(old);
        self.redact(new);
        let hides = is_wary || (is_secret && !is_known);
        match (old.as_str(), new.as_str()) {
            (Some(before), Some(after)) if hides => {
                *old = without_own_lines(before, after, is_wary).into()
            }
            _ if hides => self.alone(old, true),
            _ => {}
        }
        let looks_same = old == new;
        let Value::String(text) = new else { return };
        if self.is_blind {
            let unknown = Vec::from_iter(placeholders(text).map(String::from));
            for it in unknown.iter().map(String::as_str).chain([MASK, CHANGED]) {
                *text = text.replace(it, NOT_COMPARED);
            }
        } else if looks_same {
            let is_alone = text.matches(MASK).count() == 1;
            *text = text.replace(MASK, if is_alone { CHANGED } else { MAYBE_CHANGED });
        }
    }
}

/// Both are masked. A file in a field stays readable, as far as the new one shows it anyway.
fn without_own_lines(old: &str, new: &str, is_wary: bool) -> String {
    let [old_lines, new_lines] = [old, new].map(|it| HashSet::<&str>::from_iter(it.split('\n')));
    let is_secret = |line: &&str| line.contains(MASK) || placeholders(line).next().is_some();
    // Each secret has been found in its old place, so it is something else that has changed.
    if !is_wary && !new_lines.difference(&old_lines).any(is_secret) {
        return old.into();
    }
    let lines = old
        .split('\n')
        .map(|line| match line == MASK || new_lines.contains(line) {
            true => line,
            false => NOT_SHOWN,
        });
    Vec::from_iter(lines).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_side_gives_away_the_other() {
        let (live, rendered) = ((Earlier::Live, false), (Earlier::Rendered, false));
        let blind = (Earlier::Live, true);
        let cases = [
            (
                "rotated",
                live,
                json!(["u:forgotten@db", "u:known-secret-1@db"]),
                json!([NOT_SHOWN, "u:(secret)@db"]),
            ),
            (
                "rotated in a file",
                live,
                json!(["a\npw forgotten", "a\npw known-secret-1"]),
                json!(["a\n(not shown)", "a\npw (secret)"]),
            ),
            (
                "another line of a file",
                live,
                json!(["a\nknown-secret-1", "b\nknown-secret-1"]),
                json!(["a\n(secret)", "b\n(secret)"]),
            ),
            (
                "moved in a list",
                live,
                json!([["-v", "forgotten"], ["-x", "-v", "known-secret-1"]]),
                json!([["-v", NOT_SHOWN], ["-x", "-v", MASK]]),
            ),
            (
                "under another key",
                live,
                json!([{"a": "forgotten", "n": 1}, {"b": "known-secret-1", "n": 2}]),
                json!([{"a": NOT_SHOWN, "n": 1}, {"b": MASK, "n": 2}]),
            ),
            (
                "both are known",
                rendered,
                json!(["u:known-secret-1@db", "u:known-secret-2@db"]),
                json!(["u:(secret)@db", "u:(secret, changed)@db"]),
            ),
            (
                "newly encrypted",
                rendered,
                json!(["plain", "encrypted0123456789a"]),
                json!([NOT_SHOWN, "encrypted0123456789a"]),
            ),
            (
                "without the key",
                blind,
                json!([{"a": "x", "b": "y", "c": 1}, {"a": "encrypted0123456789a", "c": 1}]),
                json!([{"a": NOT_SHOWN, "b": NOT_SHOWN, "c": 1}, {"a": NOT_COMPARED, "c": 1}]),
            ),
        ];
        for (name, (earlier, is_partial), given, want) in cases {
            let mut redactor = Redactor::default();
            redactor.is_partial = is_partial;
            redactor.learn_value(b"known-secret-1");
            redactor.learn_value(b"known-secret-2");
            let mut states = [0, 1].map(|it| Object(json!({"spec": given[it]})));
            mask_pair(states.each_mut(), earlier, &redactor);
            assert_eq!(
                json!(states.map(|mut it| it.0["spec"].take())),
                want,
                "{name}"
            );
        }
    }
}

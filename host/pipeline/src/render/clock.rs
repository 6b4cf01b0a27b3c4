//! Keeps the passwords that a template makes of the time.
//!
//! Once the time has reached a field that may hold one, the app is rendered at that same time for
//! good. Only the fields that force a change are taken from a second render, at the present.

use std::collections::{HashMap, HashSet};
use std::ptr;

use anyhow::{Result, ensure};
use base64::prelude::*;
use belay_cluster::records::KeptField;
use belay_directives::is_written;
use belay_manifest::{Document, Object};
use jiff::Timestamp;
use serde_json::Value;

use super::Target;
use super::differences::{Difference, both, differences, fields, pointer};
use super::remembered::decoded;
use super::repeat::{AppRender, Draft};
use super::restarts::A_WHILE;
use super::triggers::{
    Field, Renames, is_for_forcing, is_helper, is_immutable, may_be_password, variable,
};

/// The argument of `--rotate` that renews them.
pub const ROTATION: &str = "now";
/// A shorter text may turn up in another field by chance.
const SHORTEST_SHARED: usize = 8;
const SHORTEST_DIGEST: usize = 32;

impl AppRender {
    /// Whether the render at `then` has other passwords than `draft`. `frozen` is one at that time
    /// with another revision, which most often settles it.
    pub(super) fn has_passwords_of(&self, then: Timestamp, frozen: &Draft, draft: &Draft) -> bool {
        let differs = |other: &Draft| changes_a_password(&other.documents, &draft.documents);
        differs(frozen) && self.at(then, draft).as_ref().is_none_or(differs)
    }

    fn at(&self, now: Timestamp, draft: &Draft) -> Option<Draft> {
        let target = Target {
            now: Some(now),
            remembered: draft.rendering.remembered.clone(),
            ..self.target.clone()
        };
        self.attempt(&target).0.ok()
    }

    /// For an app's first render: whether it makes passwords of the time. If so, `draft` gets the
    /// live ones, which were made at a time that nobody has noted.
    pub(super) fn keep_live_times(&mut self, draft: &mut Draft) -> Result<bool> {
        let matters = draft.secrets().next().is_some() || !self.inherited.is_empty();
        let now = self.target.now.filter(|_| matters && !self.renews_time);
        let other = now.and_then(|now| self.at(now - A_WHILE, draft));
        let Some(other) = other.filter(|it| changes_a_password(&it.documents, &draft.documents))
        else {
            return Ok(false);
        };
        let secrets = self.live_secrets(draft)?;
        let earlier: HashMap<_, _> = self.inherited.iter().map(|it| (it.id(), it)).collect();
        let (mut kept, mut lost) = (Vec::new(), Vec::new());
        for (other, new) in both(&other.documents, &draft.documents) {
            let (id, is_written) = (new.id(), is_written(new, self.target.is_upgrade));
            for it in differences(other, new) {
                let Some((key, parent)) = it.path.split_last() else {
                    continue;
                };
                let is_secret = new.is_secret() && it.is_of_data();
                let live = if is_secret {
                    (secrets.get(&id).and_then(|data| data.get(key))).and_then(|it| decoded(it))
                } else if is_for_forcing(new, &it.path) {
                    None
                } else {
                    let old = (earlier.get(&id)).and_then(|old| old.0.pointer(&pointer(&it.path)));
                    old.and_then(Value::as_str).map(String::from)
                };
                let Some(live) = live.filter(|it| !it.is_empty()) else {
                    continue;
                };
                let texts = text(new, &it.path, it.new).zip(text(new, &it.path, it.old));
                match texts.and_then(|(new, other)| timed_parts(&new, &other, &live)) {
                    Some(parts) => {
                        kept.extend(parts.into_iter().map(|[rendered, live]| KeptField {
                            object: id.clone(),
                            parent: Some(pointer(parent)),
                            key: key.clone(),
                            rendered,
                            live,
                        }));
                    }
                    None if is_secret && is_written => lost.push(format!("`{key}` of {id}")),
                    None => {}
                }
            }
        }
        ensure!(
            lost.is_empty(),
            "values that are made of the time would replace these live ones, which cannot be kept:\n  {}\n\
             Deploy with the values that they were made with, or accept new ones with --rotate {ROTATION}",
            lost.join("\n  ")
        );
        keep_times(&mut draft.documents, &kept);
        self.memory.kept_times = kept;
        Ok(true)
    }
}

fn changes_a_password(old: &[Document], new: &[Document]) -> bool {
    let both = both(old, new);
    let renames = Renames::of(both.iter().copied());
    both.iter().any(|(old, new)| {
        (differences(old, new).iter()).any(|it| may_be_password(new, it) && !renames.explain(it))
    })
}

fn is_encoded(object: &Object, path: &[String]) -> bool {
    object.is_secret() && path[0] == "data"
}

fn text(object: &Object, path: &[String], value: &Value) -> Option<String> {
    match is_encoded(object, path) {
        true => decoded(value.as_str()?),
        false => value.as_str().map(String::from),
    }
}

/// Gives `steady` those fields of `present` that are there to force a change.
pub(super) fn move_triggers(steady: &mut [Document], present: &[Document]) {
    let both = both(steady, present);
    let renames = Renames::of(both.iter().copied());
    let all = (both.iter())
        .flat_map(|&(old, new)| (differences(old, new).into_iter()).map(move |it| (old, new, it)));
    let (moving, staying): (Vec<_>, Vec<_>) = all.partition(|(old, new, it)| {
        let forces = is_for_forcing(new, &it.path) && !is_immutable(old, new) && !is_checksum(it);
        forces || (it.is_of_name() && is_helper(new)) || renames.explain(it)
    });
    // A selector has to go on matching its label, and a variable its copy.
    let entry = |it: &Difference| (it.path.last().cloned(), it.old.to_string());
    let entries: HashSet<_> = (staying.iter())
        .filter(|(.., it)| it.path[0] != "metadata")
        .map(|(.., it)| entry(it))
        .collect();
    let copies: HashSet<_> = (staying.iter())
        .filter(|(_, new, it)| may_be_password(new, it))
        .filter_map(|(old, _, it)| text(old, &it.path, it.old))
        .collect();
    let mut moves: HashMap<_, Vec<_>> = HashMap::new();
    for (old, new, it) in moving {
        let stays = match variable(new, &it.path) {
            Some(_) => it.old.as_str().is_some_and(|it| copies.contains(it)),
            None => !it.is_of_name() && entries.contains(&entry(&it)),
        };
        if !stays || renames.explain(&it) {
            let of_object = moves.entry(ptr::from_ref(old)).or_default();
            of_object.push((pointer(&it.path), it.new.clone()));
        }
    }
    for Document { object, .. } in steady {
        for (pointer, value) in moves.remove(&ptr::from_ref(object)).unwrap_or_default() {
            if let Some(field) = object.0.pointer_mut(&pointer) {
                *field = value;
            }
        }
    }
}

/// It is of something that stays.
fn is_checksum(difference: &Difference) -> bool {
    let text = difference.new.as_str().unwrap_or_default();
    let mut runs = text.split(|it: char| !it.is_ascii_hexdigit());
    !difference.is_of_name()
        && (Field::at(&difference.path).is_checksum() || runs.any(|it| it.len() >= SHORTEST_DIGEST))
}

/// The parts of `new` that `other` has otherwise, each with what `live` has in its place.
/// None unless the text around them is the same.
fn timed_parts(new: &str, other: &str, live: &str) -> Option<Vec<[String; 2]>> {
    if new.lines().count() != other.lines().count() {
        return None;
    }
    let mut parts = Vec::new();
    let lines = new.lines().zip(other.lines()).enumerate();
    let is_as_long = new.lines().count() == live.lines().count();
    let live = Vec::from_iter(live.lines());
    for (index, (new, other)) in lines.filter(|(_, (new, other))| new != other) {
        let same = |(a, b): &(char, char)| a == b;
        let length = |(it, _): (char, char)| it.len_utf8();
        let forwards = new.chars().zip(other.chars());
        let start: usize = forwards.take_while(same).map(length).sum();
        let before = new[..start].trim_end_matches(char::is_alphanumeric);
        let backwards = new[start..].chars().rev().zip(other.chars().rev());
        let end: usize = backwards.take_while(same).map(length).sum();
        let after = new[new.len() - end..].trim_start_matches(char::is_alphanumeric);
        let middle = |line: &str| Some(line.strip_prefix(before)?.strip_suffix(after)?.to_owned());
        let mut fits = live.iter().filter_map(|it| middle(it));
        let old = match is_as_long {
            true => middle(live[index]),
            false => fits.next().filter(|_| fits.next().is_none()),
        };
        parts.push([middle(new).filter(|it| !it.is_empty())?, old?]);
    }
    parts.retain(|[new, old]| new != old);
    Some(parts)
}

/// Puts live parts in place of rendered ones: in their own fields, and in any new place of a password.
pub(super) fn keep_times(documents: &mut [Document], kept: &[KeptField]) {
    for Document { object, .. } in documents.iter_mut().filter(|_| !kept.is_empty()) {
        let (id, mut edits) = (object.id(), Vec::new());
        for field in fields(object) {
            let (Some((key, parent)), Some(rendered)) = (
                field.path.split_last(),
                text(object, &field.path, field.new),
            ) else {
                continue;
            };
            let found = || kept.iter().filter(|it| rendered.contains(&it.rendered));
            let own = found().filter(|it| {
                it.object == id && it.key == *key && it.parent == Some(pointer(parent))
            });
            let shared = found().filter(|it| {
                it.rendered.len() >= SHORTEST_SHARED && may_be_password(object, &field)
            });
            let replace = |text: String, it: &KeptField| text.replace(&it.rendered, &it.live);
            let live = own.chain(shared).fold(rendered.clone(), replace);
            if live != rendered {
                let live = match is_encoded(object, &field.path) {
                    true => BASE64_STANDARD.encode(live),
                    false => live,
                };
                edits.push((pointer(&field.path), live));
            }
        }
        for (pointer, live) in edits {
            if let Some(field) = object.0.pointer_mut(&pointer) {
                *field = live.into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_the_time_has_put_into_a_live_text() {
        let cases = [
            ("@", "old", Some("old")),
            ("db://me:@/a", "db://me:old/a", Some("old")),
            ("host=2\np=@", "host=1\np=old", Some("old")),
            ("host=2\nport=3\np=@", "p=old\nhost=1", Some("old")),
            ("p=@ host=2", "p=old host=1", None),
            ("@", "two\nlines", None),
        ];
        for (template, live, want) in cases {
            let [new, other] = ["x1y", "x2y"].map(|it| template.replace('@', it));
            let want = want.map(|old| vec![["x1y", old].map(String::from)]);
            assert_eq!(timed_parts(&new, &other, live), want, "{template}");
        }
    }
}

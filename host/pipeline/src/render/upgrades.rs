//! Keeps the live passwords when a later render would put other generated values in their place.
//!
//! A chart's new version may generate with another function or in another template, and a
//! password that was given may be given no more. Such newcomers are traced as in a takeover.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use belay_directives::is_hook;
use belay_manifest::Object;

use super::Target;
use super::live_values::LiveSecrets;
use super::locations::digest_of;
use super::remembered::{
    Remembered, Slot, decoded, entries, get, secret_data, standalone, without,
};
use super::repeat::{AppRender, Draft};
use super::rotation::is_chosen;
use super::search::{SHORTEST_SOUGHT, Search};

/// Each takes a render.
const MOST_RENAMES: usize = 20;

/// A plugin, and the `FILE` of keys of the form `FILE:GENERATOR:NUMBER`.
type Template<'a> = (&'a str, &'a str);

impl AppRender {
    /// Fails if a live value can be neither kept nor is to be rotated.
    pub(super) fn keeping_passwords(&self, draft: Draft) -> Result<Draft> {
        let has_news = !new_slots(&self.target.remembered, &draft.rendering.remembered).is_empty();
        let idle = self.idle_values(&draft);
        if !has_news && in_secrets(idle.into_keys(), &draft).is_empty() {
            return Ok(draft);
        }
        let live = self.live_secrets(&draft)?;
        let draft = self.following_renames(draft, &live);
        let newcomers = self.newcomers(&draft, &live);
        if newcomers.is_empty() {
            return Ok(draft);
        }
        let known = without(&draft.rendering.remembered, |slot, _| {
            newcomers.contains(&slot)
        });
        let generated = without(&draft.rendering.remembered, |slot, _| {
            !newcomers.contains(&slot)
        });
        let changed = changes(&draft, &live).len();
        let (traced, untraced) = self.trace(draft, known, &live, &[])?;
        let is_rotated = |slot: Slot, _: &str| {
            get(&generated, slot).is_some() && is_chosen(&self.rotate, slot.1)
        };
        let draft = self.remembering(without(&traced, is_rotated))?;
        self.refuse_losses(&draft, &untraced, &live)?;
        if changes(&draft, &live).len() < changed {
            (self.renderer.events).note(
                "live values of Secrets stay in place of newly generated ones; --rotate renews them".into(),
            );
        }
        Ok(draft)
    }

    /// Whether `draft` would replace a password in a Secret that someone else, such as a hook, has made.
    pub(super) fn meets_others_passwords(&self, draft: &Draft) -> bool {
        !self.unapplied_values(draft).is_empty()
            && !(self.live_secrets(draft)).is_ok_and(|live| self.newcomers(draft, &live).is_empty())
    }

    /// Those that are only in Secrets which the app has yet to apply.
    fn unapplied_values<'a>(&self, draft: &'a Draft) -> HashSet<&'a str> {
        let (applied, unapplied): (Vec<_>, Vec<_>) = (draft.secrets())
            .partition(|it| is_hook(it) || self.recorded.get(&it.id()) == Some(&true));
        if unapplied.is_empty() {
            return HashSet::new();
        }
        let values = standalone(&draft.rendering.remembered).map(|(_, value)| value);
        let waiting = found_in(values, unapplied.into_iter());
        &waiting - &found_in(waiting.iter().copied(), applied.into_iter())
    }

    /// Notes which values have had a place in a Secret, and are in none now.
    pub(super) fn note_displaced(&mut self, draft: &Draft) {
        let located: HashSet<_> = self.memory.locations.values().collect();
        let values = entries(&draft.rendering.remembered).map(|(_, value)| value);
        let values = Vec::from_iter(values.filter(|it| located.contains(&digest_of(it))));
        let shown = in_secrets(values.iter().copied(), draft);
        let displaced = values.into_iter().filter(|it| !shown.contains(it));
        self.memory.displaced = displaced.map(digest_of).collect();
    }

    /// Those that the last render put into no Secret, as when a given password took precedence.
    /// So are those that have not reached their Secret.
    fn idle_values<'a>(&self, draft: &'a Draft) -> HashMap<&'a str, Slot<'a>> {
        let (remembered, unapplied) = (&draft.rendering.remembered, self.unapplied_values(draft));
        let located = self.memory.locations.values();
        let used: HashSet<_> =
            (located.filter(|it| !self.memory.displaced.contains(*it))).collect();
        let idle = standalone(remembered).filter(|(slot, value)| {
            value.len() >= SHORTEST_SOUGHT
                && (!used.contains(&digest_of(value)) || unapplied.contains(value))
                && !is_chosen(&self.rotate, slot.1)
        });
        idle.map(|(slot, value)| (value, slot)).collect()
    }

    /// The values that may be why `draft` changes a live Secret.
    fn newcomers<'a>(&self, draft: &'a Draft, live: &LiveSecrets) -> HashSet<Slot<'a>> {
        let (remembered, changes) = (&draft.rendering.remembered, changes(draft, live));
        if changes.is_empty() {
            return HashSet::new();
        }
        let mut newcomers = new_slots(&self.target.remembered, remembered);
        let idle = self.idle_values(draft);
        let search = Search::plain_or_base64(idle.keys().copied());
        for change in changes {
            let [old, new] = change.map(|encoded| search.found_in(spellings(encoded)));
            newcomers.extend(new.difference(&old).map(|value| idle[value]));
        }
        newcomers
    }

    /// Gives a new template the values of an earlier one that made the same calls, if fewer live
    /// values change by that. Unlike tracing, this also keeps what is hashed, and certificates.
    fn following_renames(&self, mut draft: Draft, live: &LiveSecrets) -> Draft {
        let generated = draft.rendering.remembered.clone();
        let (before, after) = (calls(&self.target.remembered), calls(&generated));
        let earlier: HashSet<_> = entries(&self.target.remembered).map(|it| it.1).collect();
        let new = after.iter().filter(|it| !before.contains_key(it.0));
        let renames = new.flat_map(|(new, its)| {
            let alike = before
                .iter()
                .filter(move |(old, theirs)| old.0 == new.0 && !its.is_disjoint(theirs));
            alike.map(move |(old, theirs)| (old.1, *new, its & theirs))
        });
        for (old, (plugin, new), shared) in renames.take(MOST_RENAMES) {
            let changed = changes(&draft, live).len();
            if changed == 0 {
                break;
            }
            let mut remembered = draft.rendering.remembered.clone();
            let values = remembered.entry(plugin.into()).or_default();
            for call in shared {
                let key = format!("{new}:{call}");
                // One that shows in a Secret has been moved by its location already.
                if values
                    .get(&key)
                    .is_some_and(|it| !earlier.contains(it.as_str()))
                    && let Some(value) = values.remove(&format!("{old}:{call}"))
                {
                    values.insert(key, value);
                }
            }
            let target = Target {
                remembered,
                ..self.target.clone()
            };
            let trial = self.attempt(&target).0.ok();
            draft = (trial.filter(|it| changes(it, live).len() < changed)).unwrap_or(draft);
        }
        draft
    }
}

/// For each template, what follows its name in the keys.
fn calls(remembered: &Remembered) -> BTreeMap<Template<'_>, BTreeSet<&str>> {
    let mut calls = BTreeMap::<_, BTreeSet<_>>::new();
    for ((plugin, key), _) in entries(remembered) {
        if let Some((file, call)) = key.split_once(':').filter(|it| it.1.contains(':')) {
            calls.entry((plugin, file)).or_default().insert(call);
        }
    }
    calls
}

/// Those whose key and value are both new. A certificate or a hash that the same template now makes
/// for another name has to change, and is none.
fn new_slots<'a>(before: &Remembered, after: &'a Remembered) -> HashSet<Slot<'a>> {
    fn function((plugin, key): Slot<'_>) -> (&str, Vec<&str>) {
        (plugin, key.split(':').take(2).collect())
    }
    let values: HashSet<_> = entries(before).map(|(_, value)| value).collect();
    let functions: HashSet<_> = entries(before).map(|(slot, _)| function(slot)).collect();
    let alone: HashSet<_> = standalone(after).map(|(slot, _)| slot).collect();
    let new = entries(after).filter(|(slot, value)| {
        get(before, *slot).is_none()
            && !values.contains(value)
            && (alone.contains(slot) || !functions.contains(&function(*slot)))
    });
    new.map(|(slot, _)| slot).collect()
}

fn spellings(encoded: String) -> impl Iterator<Item = String> {
    decoded(&encoded).into_iter().chain([encoded])
}

pub(super) fn in_secrets<'a>(
    values: impl Iterator<Item = &'a str>,
    draft: &Draft,
) -> HashSet<&'a str> {
    found_in(values, draft.secrets())
}

fn found_in<'a, 's>(
    values: impl Iterator<Item = &'a str>,
    secrets: impl Iterator<Item = &'s Object>,
) -> HashSet<&'a str> {
    let mut values = values.peekable();
    if values.peek().is_none() {
        return HashSet::new();
    }
    let data = secrets.flat_map(|it| secret_data(it).into_values());
    Search::plain_or_base64(values).found_in(data.flat_map(spellings))
}

/// The live and the rendered value, in base64, of each key of a Secret where they differ.
fn changes(draft: &Draft, live: &LiveSecrets) -> Vec<[String; 2]> {
    let mut changes = Vec::new();
    for secret in draft.secrets() {
        let data = live.get(&secret.id());
        for (key, new) in secret_data(secret) {
            let old = data.and_then(|it| it.get(&key));
            let old = old.filter(|old| !old.is_empty() && **old != new);
            changes.extend(old.map(|old| [old.clone(), new]));
        }
    }
    changes
}

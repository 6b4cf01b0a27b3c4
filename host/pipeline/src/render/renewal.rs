//! Generates anew the random values that are only there to force a change.
//!
//! A template may hash or cut a value, so where one ends up is found by trying: some are dropped,
//! the app is rendered again, and the two renders are compared.

use std::collections::HashSet;

use super::Target;
use super::differences::fields;
use super::locations::digest_of;
use super::remembered::{Remembered, Slot, generator, get, standalone, without};
use super::repeat::{AppRender, Draft};
use super::search::{SHORTEST_SOUGHT, Search};
use super::triggers::{self, Trigger, is_for_forcing};
use super::upgrades::in_secrets;

/// A longer value is a key, and slow to generate.
const LONGEST_RENEWED: usize = 128;
/// A template may keep only this much of a value, as for a name.
const PREFIX: usize = 5;
const MOST_TRIALS: usize = 40;

/// The values that may be triggers, as far as one render tells.
#[derive(Default)]
pub(super) struct Suspects<'a> {
    /// They show in a field that is for forcing.
    pub shown: Vec<Slot<'a>>,
    /// They show nowhere: they are hashed, or not in use.
    pub hidden: Vec<Slot<'a>>,
    /// What has generated the values that are in Secrets.
    passwords: HashSet<Option<&'a str>>,
}

impl<'a> Suspects<'a> {
    /// Of the values in `remembered` that `draft` still has.
    pub fn of(remembered: &'a Remembered, draft: &Draft) -> Self {
        let values: Vec<_> = standalone(remembered)
            .filter(|(_, value)| value.len() <= LONGEST_RENEWED)
            .filter(|(slot, value)| get(&draft.rendering.remembered, *slot) == Some(value))
            .collect();
        let mut suspects = Self::default();
        let forcing = (!values.is_empty()).then(|| forcing_texts(draft));
        let Some(forcing) = forcing.filter(|it| !it.is_empty()) else {
            return suspects;
        };
        let prefixes = prefixes(&forcing);
        let long = (values.iter().map(|it| it.1)).filter(|it| it.len() >= SHORTEST_SOUGHT);
        let in_secrets = in_secrets(long.clone(), draft);
        let search = Search::plain_or_base64(long);
        let anywhere = search.found_in(draft.objects().map(|it| it.0.to_string()));
        for (slot, value) in values {
            if in_secrets.contains(value) {
                suspects.passwords.insert(generator(slot.1));
            } else if is_shown(value, &prefixes) {
                suspects.shown.push(slot);
            } else if !anywhere.contains(value) {
                suspects.hidden.push(slot);
            }
        }
        suspects
    }

    /// A helper that is included twice generates one password for a Secret, and another for its
    /// checksum. That one would restart pods only if the password were made anew.
    fn is_checksum_of_password(&self, (_, key): Slot, triggers: &[Trigger]) -> bool {
        triggers.iter().all(|it| it.field.is_checksum())
            && (self.passwords.contains(&generator(key))
                || triggers.iter().any(|it| it.field.speaks_of_secret()))
    }
}

fn prefixes(texts: &[String]) -> HashSet<&[u8]> {
    (texts.iter().flat_map(|it| it.as_bytes().windows(PREFIX))).collect()
}

fn is_shown(value: &str, prefixes: &HashSet<&[u8]>) -> bool {
    (value.to_lowercase().as_bytes().get(..PREFIX)).is_some_and(|it| prefixes.contains(it))
}

/// In lower case, as names and labels have them.
fn forcing_texts(draft: &Draft) -> Vec<String> {
    let mut texts = Vec::new();
    for object in draft.objects().filter(|it| !it.is_definition()) {
        let forcing = (fields(object).into_iter()).filter(|it| is_for_forcing(object, &it.path));
        texts.extend(forcing.map(|it| it.new.to_string().to_lowercase()));
    }
    texts
}

impl AppRender {
    /// Notes the values that may be passwords. A later render may leave only a checksum of one.
    pub(super) fn note_lasting(&mut self, draft: &Draft) {
        let values = standalone(&draft.rendering.remembered).map(|(_, value)| value);
        let values = Vec::from_iter(values.filter(|it| it.len() <= LONGEST_RENEWED));
        let digests: HashSet<_> = values.iter().map(|it| digest_of(it)).collect();
        self.memory.lasting.retain(|it| digests.contains(it));
        if values.is_empty() {
            return;
        }
        let forcing = forcing_texts(draft);
        let prefixes = prefixes(&forcing);
        let long = values.into_iter().filter(|it| it.len() >= SHORTEST_SOUGHT);
        let parts = draft.objects().filter_map(|it| it.0.as_object()).flatten();
        let contents = parts
            .filter(|it| it.0 != "metadata")
            .map(|it| it.1.to_string());
        let unshown = long.clone().filter(|it| !is_shown(it, &prefixes));
        let mut lasting = Search::plain_or_base64(unshown).found_in(contents);
        lasting.extend(in_secrets(long, draft));
        (self.memory.lasting).extend(lasting.into_iter().map(digest_of));
    }

    /// `draft` with such values renewed, and the fields that have changed by that.
    pub(super) fn with_random_triggers_renewed(&self, mut draft: Draft) -> (Draft, Vec<Trigger>) {
        let (memory, remembered) = (&self.memory, &self.target.remembered);
        let mut suspects = Suspects::of(remembered, &draft);
        let lasting: HashSet<_> = memory.locations.values().chain(&memory.lasting).collect();
        for slots in [&mut suspects.hidden, &mut suspects.shown] {
            slots.retain(|it| {
                get(remembered, *it).is_some_and(|it| !lasting.contains(&digest_of(it)))
            });
        }
        let mut groups = vec![(&suspects.hidden[..], false), (&suspects.shown[..], true)];
        groups.retain(|(slots, _)| !slots.is_empty());
        let (mut triggers, mut trials) = (Vec::new(), 0..MOST_TRIALS);
        while let Some((slots, are_shown)) = groups.pop() {
            if trials.next().is_none() {
                self.renderer.events.note(format!(
                    "{MOST_TRIALS} renders have not traced all random values; the others stay as they are"
                ));
                break;
            }
            let trial = self.with_renewed(&draft, slots);
            let effect = trial.as_ref().map(|trial| {
                let renders = [&*draft.documents, &trial.documents];
                triggers::of_random(renders, self.target.is_upgrade)
            });
            if effect.as_ref().is_some_and(|it| it.triggers.is_empty()) {
                continue;
            }
            // Hidden values are renewed one by one, as an unused one may be a password for later.
            let is_proven = |found: &[Trigger]| match slots {
                _ if are_shown => true,
                [slot] => !suspects.is_checksum_of_password(*slot, found),
                _ => false,
            };
            match trial.zip(effect) {
                Some((trial, it)) if !it.has_side_effects && is_proven(&it.triggers) => {
                    draft = trial;
                    triggers.extend(it.triggers.into_iter().chain(it.references));
                }
                _ if slots.len() > 1 => {
                    let (first, second) = slots.split_at(slots.len() / 2);
                    groups.extend([(second, are_shown), (first, are_shown)]);
                }
                _ => {}
            }
        }
        (draft, triggers)
    }

    fn with_renewed(&self, draft: &Draft, slots: &[Slot]) -> Option<Draft> {
        let slots: HashSet<_> = slots.iter().copied().collect();
        let target = Target {
            remembered: without(&draft.rendering.remembered, |slot, _| slots.contains(&slot)),
            ..self.target.clone()
        };
        self.attempt(&target).0.ok()
    }
}

//! Keeps the passwords that are live when Belay first renders for an app that is already there.
//!
//! A templater that remembers nothing yet generates new ones. Wherever such a value shows in
//! the output, the live object has the old one in the same place; that is remembered
//! instead, and the app is rendered again. What cannot be traced back is refused.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use anyhow::{Result, bail};
use belay_manifest::{Object, ObjectId};
use belay_sandbox::Query;

use super::alignment::Findings;
use super::outside::is_forbidden;
use super::remembered::{Remembered, Slot, decoded, entries, get, secret_data, set, without};
use super::repeat::{AppRender, Draft};
use super::{Target, rotation};

/// A value may be generated from another, and so show only once that one is settled.
const MOST_ROUNDS: usize = 12;
/// Naming one takes a render.
const MOST_SUSPECTS: usize = 50;
const PATIENCE: Duration = Duration::from_secs(120);

/// The data of the live Secrets that a render also has.
pub(super) type LiveSecrets = HashMap<ObjectId, BTreeMap<String, String>>;

impl AppRender {
    /// `earlier` are the manifests that were applied before, for values outside Secrets.
    pub(super) fn keeping_live_values(&self, earlier: &[Object]) -> Result<Draft> {
        let first = self.draft(&self.target)?;
        if first.rendering.remembered.is_empty() {
            return Ok(first);
        }
        let live = self.live_secrets(&first)?;
        if live.is_empty() && earlier.is_empty() {
            return Ok(first);
        }
        let (known, untraced) =
            self.trace(first, self.target.remembered.clone(), &live, earlier)?;
        // Rotating comes last, so that the templater renews whatever it derives from a new value.
        let is_chosen = |slot: Slot, _: &str| rotation::is_chosen(&self.rotate, slot.1);
        let draft = self.remembering(without(&known, is_chosen))?;
        self.refuse_losses(&draft, &untraced, &live)?;
        Ok(draft)
    }

    /// What to remember, and the part of it that is random and was not found live.
    pub(super) fn trace(
        &self,
        mut draft: Draft,
        mut known: Remembered,
        live: &LiveSecrets,
        earlier: &[Object],
    ) -> Result<(Remembered, Remembered)> {
        let mut round = 1;
        loop {
            let is_known = |slot: Slot, value: &str| get(&known, slot) == Some(value);
            let fresh = without(&draft.rendering.remembered, is_known);
            if fresh.is_empty() || round == MOST_ROUNDS {
                return Ok((draft.rendering.remembered, fresh));
            }
            let old_values = old_values(&fresh, &draft, live, earlier);
            let open = without(&fresh, |_, value| old_values.contains_key(value));
            let mut settled = known.clone();
            for (slot, value) in entries(&fresh) {
                if let Some(old) = old_values.get(value) {
                    set(&mut settled, slot, old);
                }
            }
            if settled == known && !open.is_empty() {
                // What comes out the same twice is not random, though it may be new.
                let twin = self.remembering(known.clone())?.rendering.remembered;
                for (slot, value) in entries(&open).filter(|it| get(&twin, it.0) == Some(it.1)) {
                    set(&mut settled, slot, value);
                }
            }
            // An old value that is still replaced has expired, or is derived from an open one.
            if settled == known {
                return Ok((draft.rendering.remembered, open));
            }
            (known, round) = (settled, round + 1);
            draft = self.remembering(known.clone())?;
        }
    }

    /// Fails if the data of a live Secret would depend on an untraced value.
    pub(super) fn refuse_losses(
        &self,
        draft: &Draft,
        untraced: &Remembered,
        live: &LiveSecrets,
    ) -> Result<()> {
        let is_untraced = |slot: Slot, value: &str| get(untraced, slot) == Some(value);
        let remembered = &draft.rendering.remembered;
        if !entries(remembered).any(|(slot, value)| is_untraced(slot, value)) {
            return Ok(());
        }
        let losses = |a: &Draft, b: &Draft| losses([a, b], live, self.target.is_upgrade);
        let lost = losses(draft, &self.remembering(without(remembered, is_untraced))?);
        if lost.is_empty() {
            return Ok(());
        }
        let (mut culprits, mut latest) = (Vec::new(), None);
        for (slot, value) in entries(untraced).rev().take(MOST_SUSPECTS) {
            let before = latest.as_ref().unwrap_or(draft);
            let old = &before.rendering.remembered;
            if get(old, slot) == Some(value) {
                let after = self.remembering(without(old, |other, _| other == slot))?;
                // What is renewed along with this one needs no flag of its own.
                culprits.retain(|it| get(old, *it) == get(&after.rendering.remembered, *it));
                culprits.extend((!losses(before, &after).is_empty()).then_some(slot));
                latest = Some(after);
            }
        }
        let flag = |(_, key): &Slot| format!("--rotate '{}'", key.replace('\'', "*"));
        let flags: Vec<_> = culprits.iter().rev().map(flag).collect();
        bail!(
            "newly generated values would replace these live ones, which cannot be kept:\n  {}\n\
             Set the live ones in your values, or accept new ones with:\n  {}",
            Vec::from_iter(lost).join("\n  "),
            flags.join(" \\\n  ")
        )
    }

    pub(super) fn remembering(&self, remembered: Remembered) -> Result<Draft> {
        self.draft(&Target {
            remembered,
            ..self.target.clone()
        })
    }

    pub(super) fn live_secrets(&self, draft: &Draft) -> Result<LiveSecrets> {
        let mut live = HashMap::new();
        // The engine reports a missing name, and the lack of rights to an app's own objects.
        for secret in draft.secrets().filter(|it| !it.name().is_empty()) {
            let query = Query {
                api_version: "v1".into(),
                kind: "Secret".into(),
                namespace: Some(secret.namespace().into()),
                name: Some(secret.name().into()),
            };
            let found = match self.lookups.read(&query, PATIENCE) {
                Err(error) if is_forbidden(&error) => continue,
                found => found?,
            };
            live.extend(found.iter().map(|it| (it.id(), secret_data(it))));
        }
        Ok(live)
    }
}

/// For each fresh value, what stands in its place: in a live Secret, or else in an earlier manifest.
fn old_values<'a>(
    fresh: &'a Remembered,
    draft: &Draft,
    live: &LiveSecrets,
    earlier: &[Object],
) -> HashMap<&'a str, String> {
    let generated = || entries(fresh).map(|(_, value)| value);
    let (mut in_secrets, mut elsewhere) = (Findings::new(generated()), Findings::new(generated()));
    let earlier: HashMap<_, _> = earlier.iter().map(|object| (object.id(), object)).collect();
    for object in draft.objects() {
        if let Some(old) = live.get(&object.id()) {
            for (key, new) in secret_data(object) {
                let Some(old) = old.get(&key) else { continue };
                in_secrets.compare_text(&new, old);
                if let Some((new, old)) = decoded(&new).zip(decoded(old)) {
                    in_secrets.compare_text(&new, &old);
                }
            }
        } else if let Some(old) = earlier.get(&object.id()) {
            elsewhere.compare(&object.0, &old.0);
        }
    }
    let old = |value| in_secrets.old(value).or_else(|| elsewhere.old(value));
    generated()
        .filter_map(|value| Some((value, old(value)?)))
        .collect()
}

/// The live values that would be replaced by something that two renders disagree on.
fn losses(drafts: [&Draft; 2], live: &LiveSecrets, is_upgrade: bool) -> BTreeSet<String> {
    let [first, second] = drafts.map(|draft| -> BTreeMap<_, _> {
        let written = (draft.secrets()).filter(|it| belay_directives::is_written(it, is_upgrade));
        written.map(|it| (it.id(), secret_data(it))).collect()
    });
    let mut lost = BTreeSet::new();
    for (id, data) in &first {
        for (key, value) in data {
            let old = live.get(id).and_then(|old| old.get(key));
            let again = second.get(id).and_then(|again| again.get(key));
            if old.is_some_and(|old| !only_gains_lines(old, value)) && again != Some(value) {
                lost.insert(format!("`{key}` of {id}"));
            }
        }
    }
    lost
}

/// As a file of settings does when a feature with a password of its own is switched on.
fn only_gains_lines(old: &str, new: &str) -> bool {
    old.is_empty()
        || decoded(old).zip(decoded(new)).is_some_and(|(old, new)| {
            let new: BTreeSet<_> = new.lines().collect();
            old.lines().all(|line| new.contains(line))
        })
}

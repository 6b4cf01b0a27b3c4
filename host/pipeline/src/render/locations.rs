//! Keeps a generated password in its Secret when the template that generates it is renamed.
//!
//! A value is remembered under a key that names its template, so a renamed template would
//! generate a new one. Each render therefore records every value's location: the Secret, its data
//! key, and the text before the value on its line. If the next render puts another value there,
//! the two swap keys and the app is rendered again. No I/O.

use std::collections::{BTreeMap, HashMap, HashSet};

use belay_manifest::{Object, digest};
use serde_json::json;

use super::remembered::{Remembered, Slot, decoded, generator, secret_data, set, standalone};
use super::search::{SHORTEST_SOUGHT, Search};

/// The digest of a value, by the digest of its location. A value has one location at most.
pub type Locations = BTreeMap<String, String>;

/// Where one render has put the generated values.
pub struct Layout<'a> {
    remembered: &'a Remembered,
    slot_of: HashMap<&'a str, Slot<'a>>,
    by_digest: HashMap<String, &'a str>,
    by_location: BTreeMap<String, &'a str>,
}

/// A location that has another value than the recorded one.
pub struct Mismatch<'a> {
    recorded: &'a str,
    rendered: &'a str,
}

impl<'a> Layout<'a> {
    pub fn of<'s>(remembered: &'a Remembered, secrets: impl Iterator<Item = &'s Object>) -> Self {
        let slot_of: HashMap<_, _> = standalone(remembered)
            .filter(|(_, value)| value.len() >= SHORTEST_SOUGHT)
            .map(|(slot, value)| (value, slot))
            .collect();
        let values = || slot_of.keys().copied();
        Self {
            remembered,
            by_digest: values().map(|it| (digest_of(it), it)).collect(),
            by_location: match slot_of.is_empty() {
                true => BTreeMap::new(),
                false => locate(&Search::plain_or_base64(values()), secrets),
            },
            slot_of,
        }
    }

    /// A value from another function, or of another length, is a change that the chart means.
    pub fn mismatches(&self, recorded: &Locations) -> Vec<Mismatch<'a>> {
        let made_by = |value| {
            let (plugin, key) = self.slot_of[value];
            (plugin, generator(key))
        };
        let mismatch = |(location, value_digest)| {
            let recorded = *self.by_digest.get::<String>(value_digest)?;
            let rendered = *self.by_location.get::<String>(location)?;
            (rendered != recorded && made_by(rendered) == made_by(recorded))
                .then_some(Mismatch { recorded, rendered })
        };
        recorded.iter().filter_map(mismatch).collect()
    }

    /// The remembered values, under keys that render each at its recorded location.
    pub fn with_keys_swapped(&self, recorded: &Locations) -> Remembered {
        let mut slot_of = self.slot_of.clone();
        let mut value_in: HashMap<_, _> = slot_of.iter().map(|(it, slot)| (*slot, *it)).collect();
        for Mismatch { recorded, rendered } in self.mismatches(recorded) {
            // An earlier swap may have moved either value, but a slot still fills the same location.
            let (right_slot, wrong_slot) = (self.slot_of[rendered], slot_of[recorded]);
            let other = value_in[&right_slot];
            value_in.extend([(wrong_slot, other), (right_slot, recorded)]);
            slot_of.extend([(other, wrong_slot), (recorded, right_slot)]);
        }
        let mut swapped = self.remembered.clone();
        for (slot, value) in value_in {
            set(&mut swapped, slot, value);
        }
        swapped
    }

    /// A value that this render does not use keeps its location, until another is put there.
    pub fn record(&self, recorded: &mut Locations) {
        let used: HashSet<_> = self.by_location.values().collect();
        recorded.retain(|location, value_digest| {
            let Some(value) = self.by_digest.get(value_digest) else {
                return false;
            };
            match self.by_location.get(location) {
                Some(rendered) => rendered == value,
                None => !used.contains(value),
            }
        });
        let mut located: HashSet<_> = recorded.values().cloned().collect();
        for (location, value) in &self.by_location {
            if located.insert(digest_of(value)) {
                recorded.insert(location.clone(), digest_of(value));
            }
        }
    }
}

pub fn digest_of(value: &str) -> String {
    digest(&value.into())
}

/// The value at each location. Lines that begin alike and hold different values are left out.
fn locate<'a, 's>(
    search: &Search<'a>,
    secrets: impl Iterator<Item = &'s Object>,
) -> BTreeMap<String, &'a str> {
    let (mut found, mut ambiguous) = (BTreeMap::new(), HashSet::new());
    for secret in secrets {
        for (data_key, encoded) in secret_data(secret) {
            let text = decoded(&encoded).unwrap_or_default();
            let mut previous_end = 0;
            for (range, value) in search.matches(&text) {
                let prefix = text[previous_end..range.start].rsplit('\n').next();
                previous_end = range.end;
                let location = json!([secret.namespace(), secret.name(), data_key, prefix]);
                let location = digest(&location);
                if *found.entry(location.clone()).or_insert(value) != value {
                    ambiguous.insert(location);
                }
            }
        }
    }
    found.retain(|location, _| !ambiguous.contains(location));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A render of `calls`, each as `PLACE=KEY`. Returns the value in each place.
    fn deploy(calls: &str, remembered: &mut Remembered, recorded: &mut Locations) -> String {
        let render = |remembered: &mut Remembered| {
            let values = remembered.entry("chart".into()).or_default();
            let lines = calls.split(' ').map(|call| {
                let (place, key) = call.split_once('=').unwrap();
                let candidate = format!("value-{}", values.len());
                format!("{place}={}", values.entry(key.into()).or_insert(candidate))
            });
            let file = Vec::from_iter(lines).join("\n");
            Object(json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"file": file}}))
        };
        let first = render(remembered);
        *remembered = Layout::of(remembered, [&first].into_iter()).with_keys_swapped(recorded);
        let second = render(remembered);
        Layout::of(remembered, [&second].into_iter()).record(recorded);
        let file = second.text(&["stringData", "file"]);
        file.replace("value-", "").replace('\n', " ")
    }

    #[test]
    fn a_value_stays_in_its_place() {
        let three = "a=t:r:1 b=t:r:2 c=t:r:3";
        let cases: [(_, &[_], _); 8] = [
            ("a call is skipped", &[three, "b=t:r:1 c=t:r:2"], "b=1 c=2"),
            ("and is back", &[three, "c=t:r:1", three], "a=0 b=1 c=2"),
            (
                "a call is added",
                &["b=t:r:1 c=t:r:2", three],
                "a=2 b=0 c=1",
            ),
            ("a new order", &[three, "c=t:r:1 a=t:r:2"], "c=2 a=0"),
            ("a new file name", &["a=t:r:1", "a=u:r:1"], "a=0"),
            ("other arguments", &["a=t:r:8:1", "a=t:r:9:1"], "a=1"),
            ("keys of another form", &["a=one", "a=two"], "a=1"),
            (
                "a pair",
                &["a=t:r:1 k=t:r:1:key", "a=u:r:1 k=u:r:1:key"],
                "a=2 k=3",
            ),
        ];
        for (name, renders, want) in cases {
            let (mut remembered, mut recorded, mut got) = Default::default();
            for calls in renders {
                got = Some(deploy(calls, &mut remembered, &mut recorded));
            }
            assert_eq!(got.as_deref(), Some(want), "{name}");
        }
    }
}

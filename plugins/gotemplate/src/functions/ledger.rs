//! Numbers one template's like calls, so that each keeps its value when others come and go.
//!
//! Counting them anew in each render would hand one password to the next whenever a value
//! switched an earlier call on or off. So a number stays with the site that first got it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// A function with its arguments, and a digest of the site that calls it.
type Caller = (String, String);

/// As it is remembered.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// A checksum of the chart's templates.
    edition: u32,
    /// In the order of their calls.
    numbers: Vec<(Caller, usize)>,
}

#[derive(Default)]
pub struct Ledger {
    stored: Record,
    numbers: BTreeMap<Caller, usize>,
    highest: BTreeMap<String, usize>,
    /// Those of this render, in order, with repeats.
    callers: Vec<Caller>,
}

pub struct Closed {
    /// What to remember, unless that is as before.
    pub record: Option<String>,
    /// Whether a call should have had another number than it got.
    pub is_renumbered: bool,
}

impl Ledger {
    pub fn open(record: Option<&str>) -> Result<Self, serde_json::Error> {
        let stored: Record = record
            .map(serde_json::from_str)
            .transpose()?
            .unwrap_or_default();
        let mut highest = BTreeMap::new();
        for ((call, _), number) in &stored.numbers {
            let known = highest.entry(call.clone()).or_default();
            *known = usize::max(*known, *number);
        }
        Ok(Self {
            numbers: stored.numbers.iter().cloned().collect(),
            stored,
            highest,
            callers: Vec::new(),
        })
    }

    pub fn number(&mut self, call: &str, site: String) -> usize {
        self.callers.push((call.into(), site.clone()));
        *self.numbers.entry((call.into(), site)).or_insert_with(|| {
            let highest = self.highest.entry(call.into()).or_default();
            *highest += 1;
            *highest
        })
    }

    /// Once the templates have been edited, a new site is taken for a like one that has gone,
    /// unless the value of that call and number `is_in_use` all the same, as after a `lookup`.
    pub fn close(mut self, edition: u32, mut is_in_use: impl FnMut(&str, usize) -> bool) -> Closed {
        let is_edited = edition != self.stored.edition;
        let has_new = self.numbers.len() > self.stored.numbers.len();
        let mut current = BTreeSet::new();
        self.callers.retain(|caller| current.insert(caller.clone()));
        let (kept, mut gone): (Vec<_>, Vec<_>) =
            (self.stored.numbers.into_iter()).partition(|(caller, _)| current.contains(caller));
        let kept: BTreeSet<_> = kept.into_iter().map(|(caller, _)| caller).collect();
        let (mut numbers, mut is_renumbered) = (Vec::new(), false);
        for caller in self.callers {
            let mut number = self.numbers[&caller];
            if is_edited
                && !kept.contains(&caller)
                && let Some(at) = (gone.iter())
                    .position(|((call, _), old)| *call == caller.0 && !is_in_use(call, *old))
            {
                (number, is_renumbered) = (gone.remove(at).1, true);
            }
            numbers.push((caller, number));
        }
        numbers.append(&mut gone);
        let record = serde_json::to_string(&Record { edition, numbers }).ok();
        Closed {
            record: record.filter(|_| is_edited || has_new),
            is_renumbered,
        }
    }
}

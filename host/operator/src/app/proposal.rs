//! A plan that waits, as people see it and as it is kept until they approve it.
//!
//! A render may hold the time or a new password, so rendering again would not give the plan that
//! was reviewed. It is kept as a saved plan, which goes ahead only on the cluster that it saw.

use std::sync::Arc;

use anyhow::Result;
use belay_cluster::records::Store;
use belay_engine::{Change, Fate, Plan};
use belay_manifest::{count, digest};
use belay_pipeline::{Imprint, Planning, SavedPlan, Wanted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

const ID_LENGTH: usize = 12;
const MAX_SHOWN_BYTES: usize = 64 << 10;
const MAX_LINE_BYTES: usize = 400;
const LINES_AROUND: Option<usize> = Some(2);

/// The plan that waits. It has no Secret value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ShownPlan {
    /// For `belay app approve`.
    pub id: String,
    pub summary: String,
    /// A line for each object, each followed by its diff.
    pub changes: Vec<String>,
}

#[derive(Clone)]
pub struct Proposal {
    pub shown: ShownPlan,
    /// The input and the settings that it was made from.
    pub input: String,
    pub settings: String,
    pub imprint: Option<Imprint>,
    /// As JSON, which takes a tenth of the room of a tree. A deletion has none.
    saved: Option<Arc<str>>,
}

impl Proposal {
    /// `from` is the App's UID, its input and its settings.
    pub fn new(
        plan: &Plan,
        store: &Store,
        planning: &Planning,
        from: [&str; 3],
        imprint: Option<Imprint>,
    ) -> Result<Self> {
        let saved = match plan.revision() {
            Some(_) => Some(serde_json::to_string(&SavedPlan::of(plan, store, planning)?)?.into()),
            None => None,
        };
        Ok(Self {
            shown: ShownPlan {
                id: id(plan, from),
                summary: plan.summary(),
                changes: lines(plan),
            },
            input: from[1].into(),
            settings: from[2].into(),
            imprint,
            saved,
        })
    }

    pub fn wanted(&self) -> Option<Wanted> {
        let saved = serde_json::from_str(self.saved.as_ref()?).ok()?;
        Some(Wanted::Saved(saved))
    }
}

/// No password can be guessed from it: Secrets count by their versions.
fn id(plan: &Plan, from: [&str; 3]) -> String {
    let changes = plan.changes().into_iter().filter(|it| it.op.is_listed());
    let changes = changes.map(|it| digest(&json!([it.id, it.op, it.data, plan.states(&it)])));
    let live = plan.writes().filter_map(|it| it.live);
    let live = live.map(|it| (it.uid(), it.is_secret().then(|| it.resource_version())));
    let after = plan.baseline().newest().map(|it| it.number);
    let all = json!([from, after, Vec::from_iter(changes), Vec::from_iter(live)]);
    digest(&all).chars().take(ID_LENGTH).collect()
}

fn headline(change: &Change) -> String {
    let fate = change.data.map(|it| match it {
        Fate::Destroyed => "stored data is destroyed".to_owned(),
        Fate::Kept => "stored data is kept".to_owned(),
    });
    let notes = fate.iter().chain(&change.notes);
    let notes = String::from_iter(notes.map(|it| format!(" ({it})")));
    format!("{} {}{notes}", change.op, change.id)
}

/// Stored data comes first, and no diff takes the room of another object's headline.
fn lines(plan: &Plan) -> Vec<String> {
    let others = plan.changes().into_iter();
    let others = others.filter(|it| it.op.is_listed() && it.data.is_none());
    let changes = Vec::from_iter(plan.data().into_iter().chain(others));
    let headlines = Vec::from_iter(changes.iter().map(headline));
    let mut room = MAX_SHOWN_BYTES.saturating_sub(headlines.iter().map(String::len).sum());
    let (mut lines, mut bytes) = (Vec::new(), 0);
    for (at, (change, headline)) in changes.iter().zip(headlines).enumerate() {
        bytes += headline.len();
        if bytes > MAX_SHOWN_BYTES {
            lines.push(format!("and {}", count(changes.len() - at, "more object")));
            break;
        }
        lines.push(headline);
        let states = plan.states(change);
        let diff = states.map(|it| belay_report::diff::lines(&it, LINES_AROUND));
        let diff = Vec::from_iter(diff.iter().flatten().map(|line| {
            let kept = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
            format!("  {kept}{}", if kept == line { "" } else { " ..." })
        }));
        match room.checked_sub(diff.iter().map(String::len).sum()) {
            Some(left) => {
                room = left;
                lines.extend(diff);
            }
            None => lines.push(format!("  ({} not shown)", count(diff.len(), "line"))),
        }
    }
    lines
}

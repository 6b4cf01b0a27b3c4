//! A plan as text or JSON.

use belay_cluster::records::App;
use belay_engine::{Change, Fate, Op, Plan};
use belay_manifest::{ObjectId, printable};
use belay_pipeline::RevisionChange;
use console::Style;
use serde_json::{Value, json};

use super::{diff, one_line};

pub(super) const UNSEEN: &str = "This may be inexact, as you may not read";
const USUAL_LINES_AROUND: Option<usize> = Some(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Diffs {
    None,
    /// Whole new or deleted objects would flood a terminal.
    Updates,
    All,
}

#[derive(Clone)]
pub struct PlanView {
    pub context: String,
    pub server: String,
    pub app: App,
    pub diffs: Diffs,
    pub lines_around: Option<usize>,
}

impl PlanView {
    pub(super) fn target(&self) -> String {
        one_line(&format!(
            "context {} ({}), app {} in namespace {}",
            self.context, self.server, self.app.name, self.app.namespace
        ))
    }

    /// What happens beside the changes to objects.
    pub(super) fn preamble(&self, plan: &Plan) -> Option<&'static str> {
        let state = &plan.baseline().head.state;
        if plan.creates_namespace(&self.app.namespace) {
            return Some("The app's namespace is created first.");
        }
        let is_over = state.has_own_success() || state.repaired || plan.baseline().is_restored;
        let tool = belay_takeover::tool_of(state.predecessor.as_ref());
        tool.filter(|_| !is_over).map(|it| it.announcement())
    }

    pub(super) fn diff(&self, plan: &Plan, change: &Change) -> Vec<String> {
        let shown = self.diffs == Diffs::All
            || (self.diffs == Diffs::Updates
                && !matches!(change.op, Op::Create | Op::Run | Op::Delete));
        shown
            .then(|| plan.states(change))
            .flatten()
            .map(|states| diff::lines(&states, self.lines_around))
            .unwrap_or_default()
    }

    pub fn text(&self, plan: &Plan) -> String {
        let mut text = format!("Target: {}\n", self.target());
        text.extend(self.preamble(plan).map(|remark| format!("{remark}\n")));
        let changes = plan.changes();
        let show = |it: &Change| section(it.op, &it.id, &remarks(it), &self.diff(plan, it));
        text.extend(changes.iter().filter(|it| is_ordinary(it)).map(show));
        // The loss comes last, next to the question.
        for (fate, heading, changes) in stored_data(plan).rev() {
            let style = match fate {
                Fate::Destroyed => Style::new().red(),
                Fate::Kept => Style::new(),
            };
            text += &format!("{}\n", style.bold().apply_to(format!("{heading}:")));
            text.extend(changes.iter().map(show));
        }
        text.extend(compared_locally(&changes).map(|remark| format!("{remark}\n")));
        let unseen = plan.baseline().unseen.iter();
        text.extend(unseen.map(|what| format!("{UNSEEN} {}.\n", one_line(what))));
        text + &format!("{}\n", Style::new().bold().apply_to(conclusion(plan)))
    }

    pub fn json(&self, plan: &Plan) -> Value {
        let change = |change: &Change| {
            let mut value = json!(change);
            let lines = self.diff(plan, change);
            if !lines.is_empty() {
                value["diff"] = lines.join("\n").into();
            }
            value
        };
        json!({"context": self.context, "server": self.server, "app": self.app, "hasChanges": plan.has_changes(), "changes": plan.changes().iter().map(change).collect::<Value>(), "data": plan.data(), "unseen": plan.baseline().unseen})
    }
}

/// Whether a change has a line of its own, outside the sections on stored data.
pub(super) fn is_ordinary(change: &Change) -> bool {
    change.op.is_listed() && change.data.is_none()
}

/// The sections on stored data that are not empty, with their headings.
pub(super) fn stored_data(
    plan: &Plan,
) -> impl DoubleEndedIterator<Item = (Fate, &'static str, Vec<Change>)> {
    let data = plan.data().into_iter();
    let (destroyed, kept) = data.partition(|it| it.data == Some(Fate::Destroyed));
    let sections: [(_, _, Vec<_>); 2] = [
        (Fate::Destroyed, "Stored data that is destroyed", destroyed),
        (Fate::Kept, "Stored data that is kept", kept),
    ];
    sections.into_iter().filter(|section| !section.2.is_empty())
}

pub(super) fn conclusion(plan: &Plan) -> String {
    format!(
        "{}: {}",
        if plan.has_changes() {
            "Plan"
        } else {
            "No changes"
        },
        plan.summary()
    )
}

pub(super) fn remarks(change: &Change) -> Vec<String> {
    let unchecked = change
        .unchecked
        .iter()
        .map(|reason| format!("not checked by the server: {reason}"));
    change
        .notes
        .iter()
        .cloned()
        .chain(unchecked)
        .map(|remark| one_line(&remark))
        .collect()
}

/// Unchanged objects are not listed, so it is said once if they were not checked either.
pub(super) fn compared_locally(changes: &[Change]) -> Option<String> {
    let count = changes
        .iter()
        .filter(|change| change.op == Op::Unchanged && change.unchecked.is_some())
        .count();
    (count > 0).then(|| {
        format!(
            "{} compared locally, as you may not dry-run them.",
            belay_manifest::count(count, "unchanged object")
        )
    })
}

pub(super) fn section(op: Op, id: &ObjectId, remarks: &[String], lines: &[String]) -> String {
    let style = match op {
        Op::Create => Style::new().green(),
        Op::Delete | Op::Replace => Style::new().red(),
        _ => Style::new().yellow(),
    };
    let mut text = format!(
        "{} {}\n",
        style.bold().apply_to(format!("{:<7}", op.to_string())),
        printable(&id.to_string())
    );
    text.extend(remarks.iter().map(|remark| format!("        ({remark})\n")));
    text.extend(
        lines
            .iter()
            .map(|line| format!("  {}\n", diff::coloured(line))),
    );
    text
}

pub fn revision_changes(changes: &[RevisionChange]) -> String {
    let sections: String = changes
        .iter()
        .map(|change| {
            section(
                change.op,
                &change.id,
                &[],
                &diff::lines(&change.states, USUAL_LINES_AROUND),
            )
        })
        .collect();
    if sections.is_empty() {
        "The revisions have the same manifests.\n".into()
    } else {
        sections
    }
}

pub fn revision_changes_json(changes: &[RevisionChange]) -> Value {
    let as_json = |change: &RevisionChange| {
        let mut value = json!(change.id);
        value["op"] = json!(change.op);
        value["diff"] = diff::lines(&change.states, USUAL_LINES_AROUND)
            .join("\n")
            .into();
        value
    };
    changes.iter().map(as_json).collect()
}

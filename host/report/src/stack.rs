//! The plan of a stack, and how its apps have fared.

use std::collections::HashSet;

use belay_manifest::{at_most, clipped, count};
use belay_stack::run::{Action, Identity, Row, State};
use console::Style;
use serde_json::{Value, json};

use super::markdown::{MAX_BYTES, ROOM_FOR_CLOSING, append_while_it_fits, span};
use super::{Table, labelled, one_line};

/// The whole cause stands above the table.
const MAX_CAUSE_BYTES: usize = 200;
const MOST_NAMED: usize = 10;

pub struct StackView<'a> {
    pub identity: Option<&'a Identity>,
    pub rows: Vec<&'a Row>,
}

/// What is to be said of an app beside its changes.
fn remarks(row: &Row) -> Vec<String> {
    let lacks = row
        .incomplete
        .iter()
        .map(|it| format!("it is incomplete, so a deploy refuses it: {it}"));
    let is_quiet = matches!(row.state, State::Planned | State::Up | State::Absent);
    let cause = row.cause.as_ref().filter(|_| !is_quiet);
    let cause = cause.map(|it| format!("{}: {it}", row.state));
    (row.remarks.iter().cloned().chain(lacks).chain(cause))
        .map(|it| one_line(&it))
        .collect()
}

impl StackView<'_> {
    fn heading(&self) -> Option<String> {
        let Identity {
            name, environment, ..
        } = self.identity?;
        let environment = environment.as_ref().map(|it| format!(", environment {it}"));
        Some(one_line(&format!(
            "{name}{}",
            environment.unwrap_or_default()
        )))
    }

    /// Each with whether its plan is worth showing.
    fn notable(&self) -> impl Iterator<Item = (&Row, bool)> {
        let all = self
            .rows
            .iter()
            .map(|it| (*it, (it.has_changes || it.keeps) && it.plan.is_some()));
        all.filter(|(row, has_plan)| *has_plan || !remarks(row).is_empty())
    }

    /// As in "Plan: 2 apps to change, 1 unchanged".
    fn conclusion(&self) -> String {
        let word = |row: &Row| match (row.state, row.action) {
            (State::Planned, Action::Delete) => (1, "to delete".into()),
            (State::Planned, _) if row.has_changes => (0, "to change".into()),
            (State::Planned, _) => (2, "unchanged".into()),
            (State::Up, _) if row.has_changes => (4, "drifted".into()),
            (state, _) => (3, state.to_string()),
        };
        let mut words: Vec<(u8, String)> = self.rows.iter().map(|it| word(it)).collect();
        words.sort();
        let parts = words.chunk_by(|a, b| a == b);
        let parts = parts.map(|it| format!("{} {}", count(it.len(), "app"), it[0].1));
        Vec::from_iter(parts).join(", ")
    }

    fn verdict(&self) -> String {
        let has_changes = |it: &&Row| it.state == State::Planned && it.has_changes;
        let word = match (
            self.rows.iter().any(has_changes),
            self.rows.iter().any(|it| it.state.is_bad()),
        ) {
            (_, true) => "Partial plan",
            (true, _) => "Plan",
            _ => "No changes",
        };
        format!("{word}: {}", self.conclusion())
    }

    /// The apps that change, or of which there is something to say.
    pub fn changes(&self) -> String {
        let mut text = String::from_iter(self.heading().map(|it| format!("Stack: {it}\n")));
        for (row, has_plan) in self.notable() {
            let title = format!("App {}", one_line(&row.title));
            text += &format!("\n{}\n", Style::new().bold().apply_to(title));
            text.extend(remarks(row).iter().map(|it| format!("({it})\n")));
            text.extend(
                row.plan
                    .iter()
                    .filter(|_| has_plan)
                    .map(|it| it.text.as_str()),
            );
        }
        text + "\n"
    }

    pub fn plan(&self) -> String {
        format!(
            "{}{}\n",
            self.changes(),
            Style::new().bold().apply_to(self.verdict())
        )
    }

    /// For a status, `is_plan` is false.
    pub fn markdown(&self, is_plan: bool) -> String {
        let headline = if is_plan {
            self.verdict()
        } else {
            self.conclusion()
        };
        let mut text = format!("## {headline}\n\n");
        text.extend(self.heading().map(|it| format!("Stack: {}\n\n", span(&it))));
        // What is lost if the comment is cut should be the harmless part.
        let mut rows = Vec::from_iter(self.notable());
        let removes = |it: &Row| {
            ["to delete", "to replace"]
                .iter()
                .any(|word| it.changes.contains(word))
        };
        rows.sort_by_key(|(it, _)| (!it.state.is_bad(), !removes(it)));
        let items = rows.iter().map(|(row, _)| {
            let said = remarks(row).into_iter().map(|it| span(&it));
            let said = Vec::from_iter(
                row.has_changes
                    .then(|| row.changes.clone())
                    .into_iter()
                    .chain(said),
            );
            format!("- {}: {}\n", span(&row.title), said.join("; "))
        });
        let left_out = append_while_it_fits(&mut text, items, MAX_BYTES / 3);
        text.extend((left_out > 0).then(|| format!("- and {left_out} more\n")));

        let plans = Vec::from_iter(
            rows.iter()
                .filter(|it| it.1)
                .filter_map(|it| it.0.plan.as_ref()),
        );
        let limit = MAX_BYTES - ROOM_FOR_CLOSING;
        let briefs: usize = plans.iter().map(|it| it.brief.len() + 1).sum();
        let (mut spare, mut shortened) = (limit.saturating_sub(text.len() + briefs), 0);
        let sections = plans.iter().map(|plan| {
            let more = plan.text.len().saturating_sub(plan.brief.len());
            let fits = more <= spare;
            (spare, shortened) = if fits {
                (spare - more, shortened)
            } else {
                (spare, shortened + 1)
            };
            format!("\n{}", if fits { &plan.text } else { &plan.brief })
        });
        let sections = Vec::from_iter(sections);
        let left_out = append_while_it_fits(&mut text, sections.into_iter(), limit).max(shortened);
        text.extend((left_out > 0).then(|| {
            let apps = count(left_out, "app");
            format!("\nTruncated to fit a comment: the diffs of {apps} are left out. `belay stack diff` shows all.\n")
        }));
        text
    }

    /// `changes` is the heading of that column.
    pub fn table(&self, changes: &str) -> String {
        let mut table = Table::new(["APP", changes, "STATE", "CAUSE"]);
        for row in &self.rows {
            let cause = clipped(row.cause.as_deref().unwrap_or_default(), MAX_CAUSE_BYTES);
            let changes = if row.changes.is_empty() {
                "-"
            } else {
                &row.changes
            };
            table.row([&row.title, changes, &row.state.to_string(), &cause]);
        }
        table.text()
    }

    /// For standard error: all that is known of each failure. Apps with one error are told as one.
    pub fn failures(&self) -> String {
        let (mut text, mut told) = (String::new(), HashSet::new());
        for row in self.rows.iter().filter(|it| it.state.is_bad()) {
            text.extend(row.end.iter().map(|it| it.text.as_str()));
            let Some(error) = row.error.as_ref().filter(|_| told.insert(&row.cause)) else {
                continue;
            };
            let alike = self.rows.iter().filter(|it| it.cause == row.cause);
            let titles = at_most(MOST_NAMED, alike.map(|it| it.title.clone()).collect());
            let noun = if titles.len() > 1 { "apps" } else { "app" };
            let message = format!("{noun} {}: {error:#}", titles.join(", "));
            text += &labelled("error:", Style::new().red().bold(), &message);
            text.extend(
                belay_pipeline::hint(error).map(|it| labelled("  hint:", Style::new().cyan(), it)),
            );
        }
        text
    }

    /// `own` is what the app's own command would have printed, as far as that is known.
    pub fn json(&self, row: &Row, mut own: Value) -> Value {
        let plan = row.plan.as_ref().map(|it| it.json.clone());
        let fields = json!({
            "app": {"name": row.name, "namespace": row.namespace},
            "stack": self.identity.map(|it| &it.name),
            "environment": row.environment,
            "context": row.context,
            "server": row.server,
            "action": row.action,
            "state": row.state,
            "hasChanges": row.has_changes,
            "summary": row.changes,
            "cause": row.cause,
            "remarks": row.remarks,
            "incomplete": row.incomplete,
        });
        for (key, value) in fields.as_object().into_iter().flatten() {
            own[key] = value.clone();
        }
        if own["plan"].is_null() && own["changes"].is_null() {
            own["plan"] = json!(plan);
        }
        own
    }
}

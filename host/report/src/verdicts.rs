//! Verdicts, and trees of them.

use belay_readiness::{Report, State, UNREADABLE};
use console::Style;

use super::{Table, one_line};

pub fn style(state: State) -> Style {
    match state {
        State::Ready => Style::new().green(),
        State::Idle => Style::new().dim(),
        State::Progressing => Style::new().cyan(),
        State::Degraded => Style::new().yellow(),
        State::Failed => Style::new().red(),
    }
}

/// `report` and its descendants, each with the branches to draw before it.
pub fn tree(report: &Report) -> Vec<(String, &Report)> {
    let mut rows = vec![(String::new(), report)];
    for (index, child) in report.children.iter().enumerate() {
        let (branch, stem) = if index + 1 == report.children.len() {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        let below = tree(child).into_iter().enumerate();
        rows.extend(below.map(|(row, (prefix, report))| {
            (
                format!("{}{prefix}", if row == 0 { branch } else { stem }),
                report,
            )
        }));
    }
    rows
}

/// A child is in its parent's namespace, which need not be said again.
pub fn name(prefix: &str, report: &Report) -> String {
    let id = &report.id;
    format!(
        "{prefix}{}",
        one_line(&if prefix.is_empty() {
            id.to_string()
        } else {
            format!("{} {}", id.kind, id.name)
        })
    )
}

pub fn table(reports: &[Report]) -> String {
    let mut table = Table::new(["OBJECT", "STATE", "MESSAGE"]);
    for (prefix, report) in reports.iter().flat_map(tree) {
        let message: Vec<_> = [&report.verdict.message]
            .into_iter()
            .chain(&report.unreadable)
            .filter(|text| !text.is_empty())
            .map(|text| one_line(text))
            .collect();
        let state = match report.verdict.message.starts_with(UNREADABLE) {
            true => "unknown".into(),
            false => report.verdict.state.to_string(),
        };
        table.styled_row([
            name(&prefix, report),
            style(report.verdict.state).apply_to(state).to_string(),
            message.join("; "),
        ]);
    }
    table.text()
}

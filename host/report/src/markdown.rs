//! A plan as a comment for a pull request.
//!
//! All that comes from files or the cluster is inside code spans and fences, so
//! it cannot add markup, links or mentions.

use belay_engine::{Change, Op, Plan};
use belay_manifest::{count, printable};

use super::plan::{
    PlanView, UNSEEN, compared_locally, conclusion, is_ordinary, remarks, stored_data,
};

/// GitHub takes 65,536 characters.
pub(super) const MAX_BYTES: usize = 60_000;
pub(super) const MAX_LIST_BYTES: usize = MAX_BYTES / 3;
pub(super) const MAX_DATA_BYTES: usize = MAX_BYTES / 6;
/// So that one large object leaves room for the others.
const MAX_DIFF_BYTES: usize = 8_000;
const MAX_LINE_CHARS: usize = 400;
pub(super) const ROOM_FOR_CLOSING: usize = 200;

impl PlanView {
    pub fn markdown(&self, plan: &Plan) -> String {
        let mut changes = plan.changes();
        let mut text = format!(
            "### {}\n\nTarget: {}\n\n",
            conclusion(plan),
            span(&self.target())
        );
        text.extend(self.preamble(plan).map(|remark| format!("{remark}\n\n")));
        text.extend(compared_locally(&changes).map(|remark| format!("{remark}\n\n")));
        changes.retain(|change| change.op.is_listed());
        // What is lost if the list is cut should be the harmless part.
        changes.sort_by_key(|change| {
            (
                !matches!(change.op, Op::Delete | Op::Replace),
                change.op == Op::Create,
            )
        });

        for what in &plan.baseline().unseen {
            text += &format!("{UNSEEN} {}.\n\n", span(what));
        }

        let mut has_sections = false;
        for (_, heading, data) in stored_data(plan) {
            text += &format!("#### {heading}\n\n");
            append_list(&mut text, data.iter(), MAX_DATA_BYTES);
            text.push('\n');
            has_sections = true;
        }
        if has_sections && changes.iter().any(is_ordinary) {
            text += "#### Other objects\n\n";
        }
        let ordinary = changes.iter().filter(|change| is_ordinary(change));
        append_list(&mut text, ordinary, MAX_LIST_BYTES);

        let diffs = changes
            .iter()
            .map(|change| (change, self.diff(plan, change)))
            .filter(|(_, lines)| !lines.is_empty());
        let sections = diffs.map(|(change, lines)| {
            format!(
                "\n{} {}\n\n{}",
                change.op,
                span(&change.id.to_string()),
                fence(&lines)
            )
        });
        let left_out = append_while_it_fits(&mut text, sections, MAX_BYTES - ROOM_FOR_CLOSING);
        text.extend((left_out > 0).then(|| {
            format!(
                "\nTruncated to fit a comment: {} left out. `belay diff` shows all.\n",
                count(left_out, "diff")
            )
        }));
        text
    }
}

/// Adds at most `room` bytes, and a line for what was left out.
fn append_list<'a>(text: &mut String, changes: impl Iterator<Item = &'a Change>, room: usize) {
    let items = changes.map(|change| {
        let remarks: String = remarks(change)
            .iter()
            .map(|remark| format!(": {}", span(remark)))
            .collect();
        let id = span(&change.id.to_string());
        format!("- **{}** {id}{remarks}\n", change.op)
    });
    let left_out = append_while_it_fits(text, items, text.len() + room);
    text.extend((left_out > 0).then(|| format!("- and {left_out} more\n")));
}

/// Returns how many pieces were left out.
pub(super) fn append_while_it_fits(
    text: &mut String,
    mut pieces: impl Iterator<Item = String>,
    limit: usize,
) -> usize {
    for piece in pieces.by_ref() {
        if text.len() + piece.len() > limit {
            return 1 + pieces.count();
        }
        *text += &piece;
    }
    0
}

fn cut(line: &str) -> String {
    line.char_indices()
        .nth(MAX_LINE_CHARS)
        .map_or_else(|| line.into(), |(end, _)| format!("{}…", &line[..end]))
}

/// More backticks than `text` has in a row.
fn delimiter(text: &str, at_least: usize) -> String {
    "`".repeat(
        text.split(|c| c != '`')
            .map(|run| run.len() + 1)
            .max()
            .unwrap_or_default()
            .max(at_least),
    )
}

pub(super) fn span(text: &str) -> String {
    let text = cut(&printable(text));
    let (ticks, space) = (
        delimiter(&text, 1),
        if text.contains('`') { " " } else { "" },
    );
    format!("{ticks}{space}{text}{space}{ticks}")
}

pub(super) fn fence(lines: &[String]) -> String {
    let mut body = String::new();
    let left_out = append_while_it_fits(
        &mut body,
        lines.iter().map(|line| cut(line) + "\n"),
        MAX_DIFF_BYTES,
    );
    body.extend(
        (left_out > 0).then(|| format!("@@ truncated: {} left out\n", count(left_out, "line"))),
    );
    let ticks = delimiter(&body, 3);
    format!("{ticks}diff\n{body}{ticks}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_cannot_close_its_own_code_block() {
        assert_eq!(fence(&["  ```".into()]), "````diff\n  ```\n````\n");
        assert_eq!(span("a` @everyone"), "`` a` @everyone ``");
    }
}

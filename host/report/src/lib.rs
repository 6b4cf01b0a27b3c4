//! Plans, diffs and results as text, Markdown and JSON. It prints nothing.
//!
//! Text from files, plugins and clusters passes through [`printable`] on its
//! way, and colour never carries meaning alone.

mod branch;
pub mod diff;
mod ending;
mod markdown;
mod plan;
mod stack;
mod table;
pub mod verdicts;

use belay_engine::LogLine;
use belay_manifest::printable;
use console::Style;

pub use branch::BranchView;
pub use ending::Ending;
pub use plan::{Diffs, PlanView, revision_changes, revision_changes_json};
pub use stack::StackView;
pub use table::Table;

/// What templaters have to say, as lines that a terminal shows rather than obeys.
pub fn notes(notes: &[String]) -> String {
    let lines = notes.iter().flat_map(|note| note.lines());
    lines.map(|line| format!("{}\n", printable(line))).collect()
}

pub fn log_line(line: &LogLine) -> String {
    format!(
        "{}\n",
        printable(&format!(
            "{} > {} | {}",
            line.pod, line.container, line.line
        ))
    )
}

/// `text` under a label, its later lines indented so that they cannot pass for Belay's own.
pub fn labelled(label: &str, style: Style, text: &str) -> String {
    let lines: Vec<_> = text.trim_end().lines().map(printable).collect();
    format!(
        "{} {}\n",
        style.for_stderr().apply_to(label),
        lines.join("\n    ")
    )
}

/// A message on one line, whatever line breaks the cluster put in it.
pub fn one_line(text: &str) -> String {
    printable(&text.lines().map(str::trim).collect::<Vec<_>>().join(" ")).into_owned()
}

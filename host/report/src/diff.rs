//! The difference between two states of an object, as lines of YAML.

use std::time::Duration;

use belay_manifest::{Object, printable, to_yaml};
use console::Style;
use similar::TextDiff;

/// Past this the diff is still right, only longer than it need be.
const PATIENCE: Duration = Duration::from_secs(1);

/// Each line starts with `+`, `-`, a space or `@@`. Without `lines_around`, all are shown.
pub fn lines(states: &[Object; 2], lines_around: Option<usize>) -> Vec<String> {
    let [before, after] = states.each_ref().map(|state| {
        if state.0.is_null() {
            String::new()
        } else {
            to_yaml(&state.0)
        }
    });
    let diff = TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(&before, &after);
    let old_lines: Vec<_> = before.lines().collect();
    let mut lines = Vec::new();
    for group in diff.grouped_ops(lines_around.unwrap_or(before.len() + after.len())) {
        if let Some(start) = group
            .first()
            .map(|op| op.old_range().start)
            .filter(|start| *start > 0)
        {
            lines.push(
                format!("@@ {}", printable(&path_to(&old_lines, start)))
                    .trim_end()
                    .into(),
            );
        }
        for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
            lines.push(format!(
                "{} {}",
                change.tag(),
                printable(change.value().trim_end_matches('\n'))
            ));
        }
    }
    lines
}

/// The keys that the line at `index` is nested in, as in `spec.template.spec.containers`.
fn path_to(lines: &[&str], index: usize) -> String {
    let depth = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let mut within = lines.get(index).map_or(0, |line| depth(line));
    let mut keys = Vec::new();
    for line in lines
        .iter()
        .take(index)
        .rev()
        .filter(|line| !line.trim().is_empty())
    {
        if within == 0 {
            break;
        }
        if depth(line) < within {
            within = depth(line);
            keys.extend(line[within..].split_once(':').map(|(key, _)| key));
        }
    }
    keys.reverse();
    keys.join(".")
}

pub fn coloured(line: &str) -> String {
    let style = match line.chars().next() {
        Some('+') => Style::new().green(),
        Some('-') => Style::new().red(),
        Some('@') => Style::new().dim(),
        _ => Style::new(),
    };
    style.apply_to(line).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hunk_says_where_in_the_object_it_is() {
        let state = |image| {
            Object(
                json!({"kind": "Pod", "spec": {"containers": [{"args": ["a"], "image": image, "name": "main"}]}}),
            )
        };
        assert_eq!(
            lines(&[state("old"), state("new")], Some(0)),
            ["@@ spec.containers", "-     image: old", "+     image: new"]
        );
    }
}

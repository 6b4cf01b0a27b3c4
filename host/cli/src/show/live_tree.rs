//! Lays out what is awaited for a terminal of some width, without losing the causes.

use belay_readiness::Report;
use console::{measure_text_width, truncate_str};

use belay_report::{one_line, verdicts};

const MOST_LINES_OF_MESSAGE: usize = 4;

/// A message that does not fit beside its object goes below it, unless a row above has said it.
pub fn rows(root: &Report, width: usize) -> Vec<String> {
    let (mut rows, mut said) = (Vec::new(), Vec::<String>::new());
    for (prefix, report) in verdicts::tree(root) {
        let state = report.verdict.state;
        let state = verdicts::style(state).for_stderr().apply_to(state);
        let head = format!("  {}  {state}", verdicts::name(&prefix, report));
        let message = one_line(&report.verdict.message).replace('\t', " ");
        let whole = format!("{head}  {message}");
        if measure_text_width(&whole) <= width {
            rows.push(whole);
        } else {
            rows.push(truncate_str(&head, width, "…").into());
            if !said.iter().any(|it| it.contains(&message)) {
                let stem = prefix.replace("├─", "│ ").replace("└─", "  ");
                let indent = format!("  {stem}    ");
                let lines = wrap(&message, width.saturating_sub(measure_text_width(&indent)));
                let lines = lines.iter().map(|line| format!("{indent}{line}"));
                rows.extend(lines.map(|line| truncate_str(&line, width, "…").into_owned()));
            }
        }
        said.push(message);
    }
    rows
}

/// Of a text that is too long the middle goes, since the root cause is at its end.
fn wrap(mut text: &str, width: usize) -> Vec<&str> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let fitting = truncate_str(text, width.max(2), "").len();
        let at_space = text[..fitting].rfind(' ').filter(|_| fitting < text.len());
        let (line, rest) = text.split_at(at_space.filter(|at| *at > 0).unwrap_or(fitting));
        lines.push(line);
        text = rest.trim_start();
    }
    if lines.len() > MOST_LINES_OF_MESSAGE {
        lines.splice(1..lines.len() + 2 - MOST_LINES_OF_MESSAGE, ["…"]);
    }
    lines
}

#[cfg(test)]
mod tests {
    use belay_manifest::ObjectId;
    use belay_readiness::{State, Verdict};

    use super::*;

    fn report(kind: &str, message: &str, children: Vec<Report>) -> Report {
        Report {
            id: ObjectId::new("", kind, "shop-production", "checkout-frontend-7d9f8c6b5d"),
            verdict: Verdict::new(State::Degraded, "", message),
            children,
            causes: Vec::new(),
            unreadable: Vec::new(),
            restarts: 0,
            unprobed_age: None,
        }
    }

    #[test]
    fn a_cause_is_whole_and_told_once_at_any_usual_width() {
        let cause =
            "container `web` cannot pull image registry.test/shop/checkout:1.2.3: 403 Forbidden";
        let pod = || report("Pod", cause, vec![]);
        let root = report(
            "Deployment",
            cause,
            vec![report("ReplicaSet", cause, vec![pod(), pod()])],
        );
        for width in [60, 79, 99] {
            let rows = rows(&root, width);
            assert!(
                rows.iter().all(|it| measure_text_width(it) <= width),
                "{rows:#?}"
            );
            let text = Vec::from_iter(rows.iter().map(|it| it.trim())).join(" ");
            assert_eq!(text.matches(cause).count(), 1, "{rows:#?}");
        }
    }

    #[test]
    fn a_very_long_cause_keeps_both_its_ends() {
        let cause = format!("cannot start: {} no such file", "界\t".repeat(500));
        for width in [0, 7, 99] {
            let rows = rows(&report("Pod", &cause, vec![]), width);
            assert_eq!(rows.len(), 1 + MOST_LINES_OF_MESSAGE);
            let has_ends = rows[1].contains("cannot start") && rows[4].ends_with("file");
            assert!(has_ends || width < 99, "{rows:#?}");
        }
    }
}

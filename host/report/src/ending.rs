//! The last lines of a run: what was done and, if it failed, why.

use std::collections::BTreeSet;
use std::time::Duration;

use belay_cluster::records::Outcome;
use belay_engine::{Diagnosis, Failure, Plan, Summary};
use belay_manifest::{ObjectId, count, printable};
use belay_readiness::State;
use console::Style;
use serde_json::{Value, json};

use super::{PlanView, labelled, one_line, verdicts};

/// With a log of up to fifteen lines, these keep the main cause within the last twenty.
const MOST_FAILURES: usize = 8;
const MOST_CAUSES: usize = 3;

pub struct Ending<'a> {
    /// The command's name.
    pub action: &'a str,
    pub summary: &'a Summary,
    pub plan: Option<(&'a Plan, &'a PlanView)>,
    pub notes: &'a [String],
    /// How the rollback after a failure went, or why it could not start.
    pub rollback: Option<Result<Summary, String>>,
    pub took: Duration,
}

impl Ending<'_> {
    pub fn json(&self) -> Value {
        let mut value = json!(self.summary);
        value["plan"] = json!(self.plan.map(|(plan, view)| view.json(plan)));
        value["notes"] = json!(self.notes);
        value["rollback"] = match &self.rollback {
            Some(Err(error)) => json!({"outcome": Outcome::Failed, "stopped": error}),
            Some(Ok(summary)) => json!(summary),
            None => Value::Null,
        };
        value
    }

    /// For standard error, without the notes.
    pub fn text(&self) -> String {
        let style = Style::new().for_stderr().green().bold();
        match self.summary.outcome.is_good() {
            true => format!("{}\n", style.apply_to(self.success())),
            false => self.failure(),
        }
    }

    fn success(&self) -> String {
        let Summary {
            app,
            outcome,
            revision,
            ..
        } = self.summary;
        let state = match (self.action, outcome) {
            ("delete", _)
                if self
                    .plan
                    .is_some_and(|(plan, _)| !plan.baseline().has_app()) =>
            {
                return format!(
                    "There is no app {} in namespace {}.",
                    app.name, app.namespace
                );
            }
            ("delete", _) if self.plan.is_some_and(|(plan, _)| !plan.deletes_app()) => {
                "keeps what the filters left out"
            }
            ("delete", Outcome::Succeeded) => "is deleted",
            ("delete", _) => "is being deleted",
            (_, Outcome::Succeeded) => "is up",
            _ => "is applied, and was not waited for",
        };
        let revision = revision.map_or(String::new(), |number| format!("revision {number}, "));
        format!(
            "App {} {state} ({revision}{:.1} s).",
            app.name,
            self.took.as_secs_f64()
        )
    }

    fn failure(&self) -> String {
        let summary = self.summary;
        let mut text = String::new();
        if let Some(Ok(undone)) = &self.rollback {
            text += &failures(&undone.failures);
        }
        let verb = if summary.outcome == Outcome::Interrupted {
            "was stopped"
        } else {
            "failed"
        };
        let reason = summary
            .stopped
            .as_ref()
            .map_or(String::new(), |reason| format!(": {reason}"));
        let headline = match self.action {
            "wait" if summary.outcome == Outcome::Failed => {
                format!("app {} is not up{reason}", summary.app.name)
            }
            action => format!("{action} of app {} {verb}{reason}", summary.app.name),
        };
        text += &labelled("error:", Style::new().red().bold(), &headline);
        if self.plan.is_some() {
            let rest = if summary.not_done > 0 {
                format!(", {} not made", count(summary.not_done, "planned change"))
            } else {
                String::new()
            };
            text += &format!(
                "  {} written, {} deleted{rest}\n",
                count(summary.written, "object"),
                summary.deleted
            );
        }
        text += &match &self.rollback {
            Some(Ok(undone)) if undone.outcome.is_good() => {
                "  rolled back to the last good revision\n".into()
            }
            Some(Ok(undone)) => format!(
                "  the rollback failed too: {}\n",
                undone
                    .stopped
                    .as_deref()
                    .map_or_else(|| "see above".into(), one_line)
            ),
            Some(Err(error)) => format!("  not rolled back: {}\n", one_line(error)),
            None => String::new(),
        };
        text + &failures(&summary.failures)
    }
}

/// Objects that fail alike, down to their logs, are told as one. The most telling failure comes last.
fn failures(failures: &[Failure]) -> String {
    let mut groups: Vec<(_, Vec<&Failure>)> = Vec::new();
    let mut left_out = 0;
    for failure in failures.iter().rev() {
        let lead = failure.causes.first();
        let mut logs = failure.causes.iter().map(|cause| &cause.log);
        let key = (
            lead.map_or(&failure.message, |cause| &cause.message),
            logs.find(|log| !log.is_empty()),
        );
        match groups.iter().position(|(other, _)| *other == key) {
            Some(index) => groups[index].1.push(failure),
            None if groups.len() < MOST_FAILURES => groups.push((key, vec![failure])),
            None => left_out += 1,
        }
    }
    let mut text = if left_out > 0 {
        format!(
            "{} not shown; see `belay inspect`\n",
            count(left_out, "more object")
        )
    } else {
        String::new()
    };
    text.extend(groups.iter().rev().map(|(_, alike)| group(alike)));
    text
}

fn group(alike: &[&Failure]) -> String {
    let Some(first) = alike.first() else {
        return String::new();
    };
    let state = if first.state == State::Progressing {
        "still progressing".into()
    } else {
        first.state.to_string()
    };
    let subject = some_of(&alike.iter().map(|failure| &failure.id).collect());
    let mut text = format!(
        "{} {}: {}\n",
        verdicts::style(first.state).for_stderr().apply_to(state),
        subject,
        one_line(&first.message)
    );
    let mut logged = false;
    for diagnosis in first.causes.iter().take(MOST_CAUSES) {
        let Diagnosis { message, log, .. } = diagnosis;
        let causes = alike
            .iter()
            .flat_map(|failure| &failure.causes)
            .filter(|cause| cause.message == *message);
        let objects: BTreeSet<_> = causes
            .flat_map(|cause| &cause.objects)
            .filter(|id| alike.iter().all(|failure| failure.id != **id))
            .collect();
        text += &match (first.message.contains(message), objects.is_empty()) {
            (true, true) => String::new(),
            (true, false) => format!("  in {}\n", some_of(&objects)),
            (false, true) => format!("  cause: {}\n", one_line(message)),
            (false, false) => format!(
                "  cause: {} (in {})\n",
                one_line(message),
                some_of(&objects)
            ),
        };
        if !log.is_empty() && !std::mem::replace(&mut logged, true) {
            text += &match diagnosis.objects.first().filter(|_| objects.len() > 1) {
                Some(pod) => format!("  the log of {} ends:\n", one_line(&pod.to_string())),
                None => "  its log ends:\n".into(),
            };
            text.extend(log.iter().map(|line| format!("  | {}\n", printable(line))));
        }
    }
    text
}

fn some_of(ids: &BTreeSet<&ObjectId>) -> String {
    let first = ids
        .first()
        .map(|id| one_line(&id.to_string()))
        .unwrap_or_default();
    if ids.len() > 1 {
        format!("{first} and {} more", ids.len() - 1)
    } else {
        first
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_told_as_one_only_if_their_logs_agree() {
        let crashed = |name: &str, log: &str| {
            let cause = Diagnosis {
                message: "crashed".into(),
                objects: vec![ObjectId::new("", "Pod", "ns", &format!("{name}-1"))],
                log: vec![log.into()],
                without_output: None,
            };
            Failure {
                id: ObjectId::new("apps", "Deployment", "ns", name),
                state: State::Degraded,
                message: "crashed".into(),
                causes: vec![cause],
            }
        };
        let all = [
            crashed("a", "own"),
            crashed("b", "same"),
            crashed("c", "same"),
        ];
        let text = failures(&all);
        for words in [
            "in Pod ns/a-1\n  its log ends:\n  | own\n",
            "ns/b and 1 more",
            "the log of Pod ns/c-1 ends:\n  | same\n",
        ] {
            assert!(text.contains(words), "no {words:?} in\n{text}");
        }
    }
}

//! What a branch changes in a stack, as text, Markdown or JSON.

use belay_engine::Op;
use belay_manifest::count;
use belay_pipeline::RevisionChange;
use belay_stack::base::{Change, Comparison, Difference};
use console::Style;
use serde_json::{Value, json};

use super::markdown::{
    MAX_BYTES, MAX_DATA_BYTES, MAX_LIST_BYTES, ROOM_FOR_CLOSING, append_while_it_fits, fence, span,
};
use super::plan::section;
use super::{diff, one_line};

pub struct BranchView<'a> {
    pub comparison: &'a Comparison,
    pub lines_around: Option<usize>,
}

/// Each is Belay's own words, and what others have said.
fn remarks(difference: &Difference) -> impl Iterator<Item = (&'static str, &String)> {
    let at_base = difference.base_problem.iter();
    (difference.error.iter().map(|it| ("fails", it)))
        .chain(difference.lacks.iter().map(|it| ("is incomplete", it)))
        .chain(at_base.map(|it| ("cannot be rendered at the base", it)))
}

/// Such as `2 to update, 1 to delete`.
fn tally(objects: &[RevisionChange]) -> String {
    let counts = [Op::Create, Op::Update, Op::Delete].map(|op| {
        let number = objects.iter().filter(|it| it.op == op).count();
        (number > 0).then(|| format!("{number} to {op}"))
    });
    Vec::from_iter(counts.into_iter().flatten()).join(", ")
}

impl BranchView<'_> {
    pub fn conclusion(&self) -> String {
        let Comparison {
            differences,
            unchanged,
            incomplete,
            conflicts,
            ..
        } = self.comparison;
        let counts = [Change::Added, Change::Changed, Change::Removed].map(|change| {
            let number = differences.iter().filter(|it| it.change == change).count();
            (number > 0).then(|| format!("{number} {}", change.word()))
        });
        let counts = Vec::from_iter(counts.into_iter().flatten()).join(", ");
        let mut line = match differences.is_empty() {
            true => format!("No changes: {} unchanged", count(*unchanged, "app")),
            false => format!("Apps: {counts}, {unchanged} unchanged"),
        };
        line.extend(
            (!incomplete.is_empty()).then(|| format!(" ({} incomplete)", incomplete.len())),
        );
        line.extend(
            (!conflicts.is_empty()).then(|| format!("; {}", count(conflicts.len(), "conflict"))),
        );
        line
    }

    fn lines(&self, change: &RevisionChange) -> Vec<String> {
        diff::lines(&change.states, self.lines_around)
    }

    fn settings(&self, difference: &Difference) -> Option<Vec<String>> {
        Some(diff::lines(
            difference.settings.as_ref()?,
            self.lines_around,
        ))
    }

    pub fn text(&self) -> String {
        let bold = |line: String| format!("{}\n", Style::new().bold().apply_to(line));
        let mut text = format!("Base: {}\n", one_line(&self.comparison.base.to_string()));
        for difference in &self.comparison.differences {
            let title = one_line(&difference.app.title());
            text += "\n";
            text += &bold(format!("App {title}: {}", difference.change.word()));
            let remarks = remarks(difference);
            text.extend(remarks.map(|(what, why)| format!("  It {what}: {}\n", one_line(why))));
            if let Some(lines) = self.settings(difference) {
                text += "settings\n";
                text.extend(lines.iter().map(|it| format!("  {}\n", diff::coloured(it))));
            }
            let objects = difference.objects.iter();
            text.extend(objects.map(|it| section(it.op, &it.id, &[], &self.lines(it))));
        }
        text += "\n";
        let conflicts = self.comparison.conflicts.iter();
        text.extend(conflicts.map(|it| format!("Conflict: {}\n", one_line(it))));
        let caveats = self.comparison.caveats.iter();
        text.extend(caveats.map(|it| format!("Note: {}\n", one_line(it))));
        text + &bold(self.conclusion())
    }

    pub fn markdown(&self) -> String {
        let Comparison { base, caveats, .. } = self.comparison;
        let (conclusion, base) = (self.conclusion(), span(&base.to_string()));
        let mut text = format!("### {conclusion}\n\nBase: {base}\n\n");
        // What is lost if the list is cut should be the harmless part.
        let mut differences = Vec::from_iter(&self.comparison.differences);
        differences.sort_by_key(|it| {
            let deletes = it.objects.iter().any(|it| it.op == Op::Delete);
            (it.error.is_none(), !deletes, it.change == Change::Added)
        });
        let apps = differences.iter().map(|it| {
            let tally = Some(tally(&it.objects)).filter(|it| !it.is_empty());
            let details = (tally.into_iter())
                .chain(it.settings.as_ref().map(|_| "other settings".into()))
                .chain(remarks(it).map(|(what, why)| format!("it {what}: {}", span(why))));
            let (change, title) = (it.change.word(), span(&it.app.title()));
            let details = Vec::from_iter(details).join("; ");
            format!(
                "{}\n",
                format!("- **{change}** {title}: {details}").trim_end_matches(": ")
            )
        });
        let notes = caveats
            .iter()
            .map(|it| format!("- **note** {}\n", span(it)));
        let conflicts = self.comparison.conflicts.iter();
        let conflicts = conflicts.map(|it| format!("- **conflict** {}\n", span(it)));
        let lists: [(&mut dyn Iterator<Item = String>, _); 2] = [
            (&mut conflicts.chain(apps), MAX_LIST_BYTES),
            (&mut { notes }, MAX_DATA_BYTES),
        ];
        for (items, room) in lists {
            let limit = text.len() + room;
            let left_out = append_while_it_fits(&mut text, items, limit);
            text.extend((left_out > 0).then(|| format!("- and {left_out} more\n")));
        }
        let sections = differences.iter().flat_map(|difference| {
            let settings = self.settings(difference);
            let settings = settings.map(|lines| ("settings".to_owned(), lines));
            let objects = (difference.objects.iter()).map(|it| {
                (
                    format!("{} {}", it.op, span(&it.id.to_string())),
                    self.lines(it),
                )
            });
            let mut heading = format!("\n#### {}\n", span(&difference.app.title()));
            settings
                .into_iter()
                .chain(objects)
                .map(move |(what, lines)| {
                    format!(
                        "{}\n{what}\n\n{}",
                        std::mem::take(&mut heading),
                        fence(&lines)
                    )
                })
        });
        let left_out = append_while_it_fits(&mut text, sections, MAX_BYTES - ROOM_FOR_CLOSING);
        text.extend((left_out > 0).then(|| {
            format!(
                "\nTruncated to fit a comment: {} left out. `belay stack diff --base` shows all.\n",
                count(left_out, "diff")
            )
        }));
        text
    }

    pub fn json(&self) -> Value {
        let object = |change: &RevisionChange| {
            let mut value = json!(change.id);
            (value["op"], value["diff"]) = (json!(change.op), self.lines(change).join("\n").into());
            value
        };
        let app = |it: &Difference| {
            let mut value = json!({
                "app": it.app.name(),
                "namespace": it.app.namespace().unwrap_or("default"),
                "context": it.app.member.cluster.context,
                "change": it.change,
                "settings": self.settings(it).map(|it| it.join("\n")),
                "changes": Value::from_iter(it.objects.iter().map(object)),
                "incomplete": Some(&it.lacks).filter(|it| !it.is_empty()),
                "error": it.error,
                "baseError": it.base_problem,
            });
            belay_manifest::drop_nulls(&mut value);
            value
        };
        let it = self.comparison;
        json!({
            "base": {"ref": it.base.reference, "commit": it.base.id, "isBehind": it.base.is_behind},
            "hasChanges": !it.differences.is_empty(),
            "apps": Value::from_iter(it.differences.iter().map(app)),
            "unchanged": it.unchanged,
            "incomplete": it.incomplete,
            "conflicts": it.conflicts,
            "notes": it.caveats,
            "rendered": it.rendered,
        })
    }
}

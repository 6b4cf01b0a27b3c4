//! Keywords that combine schemas.

use serde_json::Value;

use crate::schema::Schema;
use crate::{Report, Validator};

impl Validator<'_> {
    pub(crate) fn combinations(
        &mut self,
        schema: Schema,
        value: &Value,
        report: &mut Report,
    ) -> Result<(), String> {
        for part in schema.list("allOf").unwrap_or_default() {
            report.absorb(self.check(schema.part(part), value)?);
        }
        let forbidden = schema.value("not").map(std::slice::from_ref);
        for (alternatives, allowed, rule) in [
            (
                schema.list("anyOf"),
                1..=usize::MAX,
                "fits nothing in `anyOf`",
            ),
            (
                schema.list("oneOf"),
                1..=1,
                "must fit exactly one of `oneOf`",
            ),
            (forbidden, 0..=0, "fits what `not` forbids"),
        ] {
            let Some(alternatives) = alternatives else {
                continue;
            };
            let unchecked_before = std::mem::take(&mut self.unchecked);
            let (mut fitting, mut causes) = (0, Vec::new());
            for alternative in alternatives {
                let mut tried = self.check(schema.part(alternative), value)?;
                if tried.passed() {
                    fitting += 1;
                    report.absorb(tried);
                } else {
                    causes.push(tried.problems.swap_remove(0));
                }
            }
            // The count means nothing if an alternative was only partly checked.
            if !allowed.contains(&fitting) && self.unchecked.is_empty() {
                self.problem(report, rule);
                if let Some(problem) = report.problems.last_mut().filter(|_| fitting == 0) {
                    problem.causes = causes;
                }
            }
            self.unchecked.extend(unchecked_before);
        }
        if let Some(condition) = schema.get("if") {
            let tested = Some(self.check(condition, value)?).filter(Report::passed);
            if let Some(branch) = schema.get(if tested.is_some() { "then" } else { "else" }) {
                report.absorb(self.check(branch, value)?);
            }
            report.absorb(tested.unwrap_or_default());
        }
        Ok(())
    }
}

//! Validates values against JSON Schema, from draft 4 to 2020-12, or against OpenAPI's subset.
//!
//! The schema is interpreted as the values are walked, so only the parts that they reach cost
//! time. Problems name paths and never values, which may be secrets.
//!
//! Numbers are compared by value and never with `==`: under serde_json's `arbitrary_precision`,
//! which the plugins have and the host has not, that would compare their spellings.

mod collections;
mod combinations;
mod references;
mod scalars;
mod schema;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;

pub use schema::Dialect;
use schema::Schema;

/// Schemas inside each other, which only references can make so many of.
const MAX_DEPTH: usize = 400;

/// The rule that a missing key breaks.
pub const REQUIRED: &str = "is required";

/// What differs between the programs that validate.
pub trait Environment {
    /// Fails if `pattern` is not a regular expression.
    fn is_match(&mut self, pattern: &str, text: &str) -> Result<bool, String>;

    fn has_format(&self, _format: &str, _text: &str) -> bool {
        true
    }

    /// `address` as seen from the file at `base`, and whether that is a local file.
    fn resolve(&self, _base: &str, address: &str) -> (String, bool) {
        (address.into(), false)
    }

    /// The schema at an address from [`Self::resolve`].
    fn load(&mut self, _address: &str) -> Result<Value, String> {
        Err("no other file can be read".into())
    }
}

#[derive(Debug)]
pub struct Problem {
    /// Such as `a.b[0]`, and empty for the top level.
    pub path: String,
    /// Such as "must be at least 1".
    pub rule: String,
    /// Where no alternative fits, the first problem of each.
    pub causes: Vec<Problem>,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub problems: Vec<Problem>,
    /// In [`Dialect::OpenApi`], the keywords that applied to a value and could not be checked.
    pub unchecked: BTreeSet<&'static str>,
}

/// `address` is that of `schema`. Fails if the schema is unusable.
pub fn validate(
    schema: &Value,
    address: &str,
    dialect: Dialect,
    value: &Value,
    environment: &mut dyn Environment,
) -> Result<Findings, String> {
    let mut validator = Validator {
        environment,
        loaded: BTreeMap::new(),
        unchecked: BTreeSet::new(),
        path: String::new(),
        depth: 0,
    };
    let report = validator.check(Schema::of_file(schema, address, dialect), value)?;
    Ok(Findings {
        problems: report.problems,
        unchecked: validator.unchecked,
    })
}

struct Validator<'a> {
    environment: &'a mut dyn Environment,
    loaded: BTreeMap<String, Rc<Value>>,
    unchecked: BTreeSet<&'static str>,
    /// Of the current value, with a dot before each key.
    path: String,
    depth: usize,
}

/// How one value fared against one schema.
#[derive(Default)]
struct Report {
    problems: Vec<Problem>,
    /// The positions of the members that some keyword has looked at, for `unevaluatedProperties`
    /// and `unevaluatedItems`.
    evaluated: Vec<usize>,
}

impl Report {
    fn passed(&self) -> bool {
        self.problems.is_empty()
    }

    fn absorb(&mut self, mut other: Self) {
        self.problems.append(&mut other.problems);
        self.evaluated.append(&mut other.evaluated);
    }
}

impl Validator<'_> {
    fn problem(&self, report: &mut Report, rule: impl Into<String>) {
        self.problem_at("", report, rule);
    }

    fn problem_at(&self, step: &str, report: &mut Report, rule: impl Into<String>) {
        let path = [&self.path, step].concat();
        report.problems.push(Problem {
            path: path.strip_prefix('.').unwrap_or(&path).into(),
            rule: rule.into(),
            causes: Vec::new(),
        });
    }

    fn check(&mut self, schema: Schema, value: &Value) -> Result<Report, String> {
        let mut report = Report::default();
        match schema.json {
            Value::Object(_) if self.depth > MAX_DEPTH => {
                return Err("it refers to itself without end".into());
            }
            Value::Object(_) => {
                self.depth += 1;
                self.keywords(schema.entered(), value, &mut report)?;
                self.depth -= 1;
            }
            _ if schema.dialect == Dialect::OpenApi => {}
            Value::Bool(true) => {}
            Value::Bool(false) => self.problem(&mut report, "is not allowed"),
            _ => {
                let path = &self.path;
                return Err(format!(
                    "what it says of `{path}` is neither an object nor a boolean"
                ));
            }
        }
        Ok(report)
    }

    /// Checks a member of the current value.
    fn check_at(
        &mut self,
        step: &str,
        schema: Schema,
        value: &Value,
        report: &mut Report,
    ) -> Result<(), String> {
        let length = self.path.len();
        self.path += step;
        report.problems.extend(self.check(schema, value)?.problems);
        self.path.truncate(length);
        Ok(())
    }

    fn keywords(
        &mut self,
        schema: Schema,
        value: &Value,
        report: &mut Report,
    ) -> Result<(), String> {
        let references = ["$ref", "$dynamicRef", "$recursiveRef"].into_iter();
        for reference in references.filter_map(|keyword| schema.text(keyword)) {
            report.absorb(self.follow(schema, reference, value)?);
            if schema.dialect == Dialect::Draft7 {
                return Ok(());
            }
        }
        if value.is_null() && schema.is_set("nullable") || !self.check_type(schema, value, report) {
            return Ok(());
        }
        self.unchecked.extend(schema.unchecked());
        self.scalar_keywords(schema, value, report)?;
        self.combinations(schema, value, report)?;
        match value {
            Value::Object(_) => self.object_keywords(schema, value, report),
            Value::Array(items) => self.array_keywords(schema, items, report),
            _ => Ok(()),
        }
    }

    /// A pair of keywords such as `minItems` and `maxItems`.
    fn check_size(
        &self,
        schema: Schema,
        [least, most]: [&str; 2],
        size: usize,
        unit: &str,
        report: &mut Report,
    ) {
        let count = |bound: f64| format!("{bound} {unit}{}", if bound == 1.0 { "" } else { "s" });
        if let Some(least) = schema.number(least).filter(|&least| (size as f64) < least) {
            self.problem(report, format!("must have at least {}", count(least)));
        }
        if let Some(most) = schema.number(most).filter(|&most| size as f64 > most) {
            self.problem(report, format!("must have at most {}", count(most)));
        }
    }
}

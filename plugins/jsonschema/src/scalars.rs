//! Keywords about types, constants, numbers and strings.

use serde_json::Value;

use crate::schema::{Dialect, Schema};
use crate::{Report, Validator};

/// JSON that is equal for equal values, however their numbers are spelt and their keys ordered.
pub fn canonical(value: &Value) -> String {
    match value {
        Value::Number(number) => match (number.as_i128(), number.as_f64()) {
            (Some(integer), _) => integer.to_string(),
            // The sum turns -0 into 0.
            (_, Some(float)) => (float + 0.0).to_string(),
            _ => number.to_string(),
        },
        Value::Array(items) => canonical_list(items),
        Value::Object(entries) => {
            let entry = |(key, value)| format!("{key:?}:{}", canonical(value));
            let mut entries = Vec::from_iter(entries.iter().map(entry));
            entries.sort();
            format!("{{{}}}", entries.join(","))
        }
        other => other.to_string(),
    }
}

fn canonical_list(items: &[Value]) -> String {
    format!(
        "[{}]",
        Vec::from_iter(items.iter().map(canonical)).join(",")
    )
}

/// A float is the same as any integer that rounds to it.
fn is_same(a: &Value, b: &Value) -> bool {
    match a.is_f64() || b.is_f64() {
        true => a.as_f64() == b.as_f64(),
        false => canonical(a) == canonical(b),
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|it| it.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// In decimal, where 0.3 is a multiple of 0.1.
fn is_multiple(number: f64, unit: f64) -> bool {
    let Some(((digits, exponent), (unit, unit_exponent))) = decimal(number).zip(decimal(unit))
    else {
        return false;
    };
    let remainder = (unit_exponent..exponent).fold(digits % unit, |rest, _| rest * 10 % unit);
    digits == 0 || exponent >= unit_exponent && remainder == 0
}

/// Its size as digits that end in no zero, and a power of ten.
fn decimal(number: f64) -> Option<(u64, i32)> {
    let text = format!("{:e}", number.abs());
    let (mantissa, exponent) = text.split_once('e')?;
    let digits = mantissa.replace('.', "");
    let exponent = exponent.parse::<i32>().ok()? + 1 - digits.len() as i32;
    Some((digits.parse().ok()?, exponent))
}

// Inlined, these would add to each level of a deep schema, and the sandbox has little stack.
impl Validator<'_> {
    #[inline(never)]
    pub(crate) fn check_type(&self, schema: Schema, value: &Value, report: &mut Report) -> bool {
        let wanted = match schema.value("type") {
            Some(Value::String(name)) => vec![name.as_str()],
            Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
            _ => Vec::new(),
        };
        let found = type_name(value);
        let fits = wanted.is_empty()
            || wanted.contains(&found)
            || value.is_number() && wanted.contains(&"number");
        if !fits {
            let wanted = wanted.join(" or ");
            self.problem(report, format!("must be of type {wanted}, not {found}"));
        }
        fits
    }

    #[inline(never)]
    pub(crate) fn scalar_keywords(
        &mut self,
        schema: Schema,
        value: &Value,
        report: &mut Report,
    ) -> Result<(), String> {
        let only = schema.value("const").map(std::slice::from_ref);
        for allowed in [schema.list("enum"), only].into_iter().flatten() {
            if !allowed.iter().any(|it| is_same(it, value)) {
                self.problem(
                    report,
                    format!("must be one of {}", canonical_list(allowed)),
                );
            }
        }
        if let Some(found) = value.as_f64() {
            self.number_keywords(schema, found, report);
        }
        value
            .as_str()
            .map_or(Ok(()), |found| self.string_keywords(schema, found, report))
    }

    fn number_keywords(&self, schema: Schema, found: f64, report: &mut Report) {
        let sides = [
            ("minimum", "exclusiveMinimum", 1.0, "at least", "above"),
            ("maximum", "exclusiveMaximum", -1.0, "at most", "below"),
        ];
        for (inclusive, exclusive, direction, loosely, strictly) in sides {
            let margin = |limit: &f64| (found - limit) * direction;
            // In draft 4 and OpenAPI the exclusive keyword is a switch on the other.
            let strict = if schema.is_set(exclusive) {
                inclusive
            } else {
                exclusive
            };
            if let Some(limit) = schema.number(strict).filter(|it| margin(it) <= 0.0) {
                self.problem(report, format!("must be {strictly} {limit}"));
            } else if let Some(limit) = schema.number(inclusive).filter(|it| margin(it) < 0.0) {
                self.problem(report, format!("must be {loosely} {limit}"));
            }
        }
        if let Some(unit) = schema.number("multipleOf")
            && unit > 0.0
            && !is_multiple(found, unit)
        {
            self.problem(report, format!("must be a multiple of {unit}"));
        }
    }

    fn string_keywords(
        &mut self,
        schema: Schema,
        found: &str,
        report: &mut Report,
    ) -> Result<(), String> {
        let length = found.chars().count();
        self.check_size(
            schema,
            ["minLength", "maxLength"],
            length,
            "character",
            report,
        );
        if let Some(pattern) = schema.text("pattern") {
            match self.environment.is_match(pattern, found) {
                Ok(true) => {}
                Ok(false) => self.problem(report, format!("must match `{pattern}`")),
                Err(_) if schema.dialect == Dialect::OpenApi => self.unchecked.extend(["pattern"]),
                Err(error) => return Err(error),
            }
        }
        if let Some(format) = schema.text("format")
            && !self.environment.has_format(format, found)
        {
            self.problem(report, format!("must have the format {format}"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_count_by_value_and_in_decimal() {
        let read = |text| canonical(&serde_json::from_str(text).unwrap());
        assert_eq!(
            read(r#"{"b":[1.0,-0.0],"a":1e2}"#),
            read(r#"{"a":100,"b":[1,0]}"#)
        );
        assert_ne!(read("9007199254740993"), read("9007199254740992"));
        for (number, unit, want) in [
            (0.3, 0.1, true),
            (0.35, 0.1, false),
            (0.0, 20.0, true),
            (-100.0, 25.0, true),
            (10.0, 100.0, false),
            (1e300, 3.0, false),
        ] {
            assert_eq!(is_multiple(number, unit), want, "{number} of {unit}");
        }
    }
}

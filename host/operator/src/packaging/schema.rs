//! Checks an install's values against a package's `valuesSchema`.
//!
//! Values come from Secrets, so a complaint names a key and quotes the schema, never a value.
//! They are laid over the package's defaults, so a required key with a default may be missing.

use belay_jsonschema::{Dialect, Environment, Findings, Problem, validate};
use regex_lite::RegexBuilder;
use serde_json::Value;

const MOST_SHOWN: usize = 10;
const LARGEST_PATTERN: usize = 1 << 20;

struct BoundedPatterns;

impl Environment for BoundedPatterns {
    fn is_match(&mut self, pattern: &str, text: &str) -> Result<bool, String> {
        let regex = RegexBuilder::new(pattern)
            .size_limit(LARGEST_PATTERN)
            .build();
        Ok(regex.map_err(|it| it.to_string())?.is_match(text))
    }
}

pub fn check(schema: &Value, values: &Value) -> anyhow::Result<Findings> {
    validate(schema, "", Dialect::OpenApi, values, &mut BoundedPatterns).map_err(anyhow::Error::msg)
}

pub fn summary(Findings { problems, .. }: &Findings) -> Option<String> {
    let describe = |Problem { path, rule, .. }: &Problem| match path.as_str() {
        "" => format!("the top level {rule}"),
        _ => format!("`{path}` {rule}"),
    };
    let shown = problems.iter().take(MOST_SHOWN).map(describe);
    let more = problems.len().saturating_sub(MOST_SHOWN);
    let more = (more > 0).then(|| format!("and {more} more"));
    (!problems.is_empty()).then(|| Vec::from_iter(shown.chain(more)).join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn names_the_key_and_the_rule() {
        let cases = [
            ("{type: integer}", "2.0", ""),
            ("{type: number}", "2", ""),
            ("{type: string, nullable: true}", "null", ""),
            ("{type: [string, 'null']}", "null", ""),
            (
                "{type: string}",
                "null",
                "`a` must be of type string, not null",
            ),
            (
                "{type: integer}",
                "hunter2",
                "`a` must be of type integer, not string",
            ),
            ("{enum: [1, b]}", "1.0", ""),
            ("{enum: [1, b]}", "hunter2", "`a` must be one of [1,\"b\"]"),
            ("{minimum: 1, maximum: 1}", "1", ""),
            ("{minimum: 1}", "0", "`a` must be at least 1"),
            (
                "{maximum: 1, exclusiveMaximum: true}",
                "1",
                "`a` must be below 1",
            ),
            ("{exclusiveMinimum: 1}", "1", "`a` must be above 1"),
            ("{multipleOf: 0.1}", "0.3", ""),
            ("{multipleOf: 2}", "3", "`a` must be a multiple of 2"),
            ("{maxLength: 2}", "éé", ""),
            (
                "{minLength: 8}",
                "hunter2",
                "`a` must have at least 8 characters",
            ),
            ("{pattern: '^\\d+$'}", "hunter2", "`a` must match `^\\d+$`"),
            (
                "{items: {type: string}}",
                "[b, 1]",
                "`a[1]` must be of type string, not integer",
            ),
            (
                "{uniqueItems: true}",
                "[b, b]",
                "`a` must not repeat an item",
            ),
            (
                "{additionalProperties: false}",
                "{b: 1}",
                "`a.b` is not a known key",
            ),
            (
                "{additionalProperties: {maxItems: 0}}",
                "{b: [1]}",
                "`a.b` must have at most 0 items",
            ),
            ("{required: [b]}", "{}", "`a.b` is required"),
            (
                "{required: [b], properties: {b: {properties: {c: {default: 1}}}}}",
                "{}",
                "",
            ),
            (
                "{anyOf: [{type: string}, {minimum: 2}]}",
                "1",
                "`a` fits nothing in `anyOf`",
            ),
            (
                "{oneOf: [{type: number}, {minimum: 0}]}",
                "1",
                "`a` must fit exactly one of `oneOf`",
            ),
            (
                "{allOf: [{not: {const: 1}}]}",
                "1",
                "`a` fits what `not` forbids",
            ),
        ];
        for (schema, value, want) in cases {
            let schema = yaml(&format!("properties: {{a: {schema}}}"));
            let findings = check(&schema, &yaml(&format!("a: {value}"))).unwrap();
            assert_eq!(summary(&findings).unwrap_or_default(), want, "{schema}");
            assert!(findings.unchecked.is_empty(), "{schema}");
        }
    }

    #[test]
    fn what_cannot_be_checked_is_named_and_refuses_nothing() {
        let schema = yaml(
            "{additionalProperties: false, patternProperties: {b: {}}, \
             properties: {a: {pattern: '(?=x)', not: {$ref: '#/x'}}}}",
        );
        let findings = check(&schema, &yaml("{a: text, b: 1}")).unwrap();
        assert_eq!(summary(&findings), None);
        assert_eq!(
            Vec::from_iter(findings.unchecked),
            ["$ref", "pattern", "patternProperties"]
        );
    }
}

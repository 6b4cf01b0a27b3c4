//! Keywords about objects and arrays.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::scalars::canonical;
use crate::schema::{Dialect, Schema};
use crate::{REQUIRED, Report, Validator};

impl Validator<'_> {
    pub(crate) fn object_keywords(
        &mut self,
        schema: Schema,
        object: &Value,
        report: &mut Report,
    ) -> Result<(), String> {
        let size = object.as_object().map_or(0, |it| it.len());
        self.check_size(
            schema,
            ["minProperties", "maxProperties"],
            size,
            "key",
            report,
        );
        self.require(
            schema,
            schema.list("required").unwrap_or_default(),
            object,
            report,
        );
        let dependents = ["dependencies", "dependentRequired", "dependentSchemas"]
            .into_iter()
            .flat_map(|keyword| schema.entries(keyword));
        for (_, dependent) in dependents.filter(|(key, _)| object.get(key).is_some()) {
            match dependent.as_array() {
                Some(keys) => self.require(schema, keys, object, report),
                None => report.absorb(self.check(schema.part(dependent), object)?),
            }
        }
        self.properties(schema, object, report)
    }

    fn properties(
        &mut self,
        schema: Schema,
        object: &Value,
        report: &mut Report,
    ) -> Result<(), String> {
        let (named, names) = (&schema.json["properties"], schema.get("propertyNames"));
        let patterned = Vec::from_iter(schema.entries("patternProperties"));
        // Where patterns go unchecked, no key is known to be an additional one.
        let additional = schema
            .value("additionalProperties")
            .filter(|_| !schema.unchecked().any(|it| it == "patternProperties"));
        let unevaluated = schema.value("unevaluatedProperties");
        let evaluated = BTreeSet::from_iter(report.evaluated.iter().copied());
        for (index, (key, value)) in object.as_object().into_iter().flatten().enumerate() {
            let step = [".", key].concat();
            let mut applying = Vec::from_iter(named.get(key));
            for &(pattern, member) in &patterned {
                applying.extend(self.environment.is_match(pattern, key)?.then_some(member));
            }
            match additional {
                _ if !applying.is_empty() => {}
                Some(Value::Bool(false)) => self.problem_at(&step, report, "is not a known key"),
                Some(additional) => applying.push(additional),
                None => applying.extend(unevaluated.filter(|_| !evaluated.contains(&index))),
            }
            if !applying.is_empty() || additional.is_some() {
                report.evaluated.push(index);
            }
            for member in applying {
                self.check_at(&step, schema.part(member), value, report)?;
            }
            if let Some(names) = names {
                self.check_at(
                    &format!("{step} (the key)"),
                    names,
                    &key.as_str().into(),
                    report,
                )?;
            }
        }
        Ok(())
    }

    fn require(&self, schema: Schema, keys: &[Value], object: &Value, report: &mut Report) {
        let is_defaulted = |key| {
            schema.dialect == Dialect::OpenApi && has_default(&schema.json["properties"][key])
        };
        for key in keys.iter().filter_map(Value::as_str) {
            if object.get(key).is_none() && !is_defaulted(key) {
                self.problem_at(&[".", key].concat(), report, REQUIRED);
            }
        }
    }

    pub(crate) fn array_keywords(
        &mut self,
        schema: Schema,
        items: &[Value],
        report: &mut Report,
    ) -> Result<(), String> {
        self.check_size(
            schema,
            ["minItems", "maxItems"],
            items.len(),
            "item",
            report,
        );
        if schema.is_set("uniqueItems")
            && BTreeSet::from_iter(items.iter().map(canonical)).len() < items.len()
        {
            self.problem(report, "must not repeat an item");
        }
        self.contains(schema, items, report)?;
        let (leading, rest) = match schema.list("items") {
            Some(leading) if schema.dialect != Dialect::OpenApi => {
                (leading, schema.value("additionalItems"))
            }
            _ => (
                schema.list("prefixItems").unwrap_or_default(),
                schema.value("items"),
            ),
        };
        let unevaluated = schema.value("unevaluatedItems");
        let evaluated = BTreeSet::from_iter(report.evaluated.iter().copied());
        for (index, item) in items.iter().enumerate() {
            let fallback = unevaluated.filter(|_| !evaluated.contains(&index));
            if let Some(member) = leading.get(index).or(rest).or(fallback) {
                self.check_at(&format!("[{index}]"), schema.part(member), item, report)?;
                report.evaluated.push(index);
            }
        }
        Ok(())
    }

    fn contains(
        &mut self,
        schema: Schema,
        items: &[Value],
        report: &mut Report,
    ) -> Result<(), String> {
        let Some(wanted) = schema.get("contains") else {
            return Ok(());
        };
        let mut fitting = Vec::new();
        for (index, item) in items.iter().enumerate() {
            fitting.extend(self.check(wanted, item)?.passed().then_some(index));
        }
        if fitting.is_empty() && schema.value("minContains").is_none() {
            self.problem(report, "must have an item that fits `contains`");
        }
        let bounds = ["minContains", "maxContains"];
        self.check_size(schema, bounds, fitting.len(), "`contains` item", report);
        report.evaluated.append(&mut fitting);
        Ok(())
    }
}

/// An object without a default of its own has one if its properties do.
fn has_default(schema: &Value) -> bool {
    let properties = schema["properties"].as_object();
    schema.get("default").is_some()
        || properties.is_some_and(|all| !all.is_empty() && all.values().all(has_default))
}

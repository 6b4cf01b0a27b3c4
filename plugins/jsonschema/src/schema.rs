//! One schema, seen with only the keywords that its dialect has.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// For values that will be laid over the schema's defaults. It has `nullable`, follows no
    /// reference, and refuses nothing for what it cannot check.
    OpenApi,
    /// And those before it. `$ref` hides its siblings, and `format` is checked.
    Draft7,
    Draft2020,
}

/// Keywords that restrict a value, and that are not checked in OpenAPI.
const BEYOND_OPEN_API: [&str; 14] = [
    "$dynamicRef",
    "$recursiveRef",
    "$ref",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "if",
    "patternProperties",
    "prefixItems",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
    "x-kubernetes-validations",
];

impl Dialect {
    fn has(self, keyword: &str) -> bool {
        match keyword {
            "nullable" => self == Self::OpenApi,
            "format" => self == Self::Draft7,
            "prefixItems" | "unevaluatedItems" | "unevaluatedProperties" => self == Self::Draft2020,
            _ => self != Self::OpenApi || !BEYOND_OPEN_API.contains(&keyword),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Schema<'s> {
    pub json: &'s Value,
    /// What a reference that is only a fragment starts from.
    pub resource: &'s Value,
    /// All of the file that it is in.
    pub file: &'s Value,
    pub address: &'s str,
    pub dialect: Dialect,
}

impl<'s> Schema<'s> {
    /// A file's `$schema` overrides a draft.
    pub fn of_file(file: &'s Value, address: &'s str, dialect: Dialect) -> Self {
        let dialect = match file["$schema"]
            .as_str()
            .filter(|_| dialect != Dialect::OpenApi)
        {
            Some(name) if name.contains("draft-0") => Dialect::Draft7,
            Some(_) => Dialect::Draft2020,
            None => dialect,
        };
        Self {
            json: file,
            resource: file,
            file,
            address,
            dialect,
        }
    }

    pub fn part(self, json: &'s Value) -> Self {
        Self { json, ..self }
    }

    /// An `$id` begins a resource of its own.
    pub fn entered(mut self) -> Self {
        if self.dialect == Dialect::Draft2020
            && self.text("$id").is_some_and(|id| !id.starts_with('#'))
        {
            self.resource = self.json;
        }
        self
    }

    pub fn value(self, keyword: &str) -> Option<&'s Value> {
        self.json.get(keyword).filter(|_| self.dialect.has(keyword))
    }

    pub fn get(self, keyword: &str) -> Option<Self> {
        self.value(keyword).map(|json| self.part(json))
    }

    pub fn text(self, keyword: &str) -> Option<&'s str> {
        self.value(keyword)?.as_str()
    }

    pub fn number(self, keyword: &str) -> Option<f64> {
        self.value(keyword)?.as_f64()
    }

    pub fn is_set(self, keyword: &str) -> bool {
        self.value(keyword) == Some(&Value::Bool(true))
    }

    /// To OpenAPI an empty list is as none.
    pub fn list(self, keyword: &str) -> Option<&'s [Value]> {
        let list = self.value(keyword)?.as_array()?;
        (self.dialect != Dialect::OpenApi || !list.is_empty()).then_some(list)
    }

    pub fn entries(self, keyword: &str) -> impl Iterator<Item = (&'s String, &'s Value)> {
        self.value(keyword)
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
    }

    pub fn unchecked(self) -> impl Iterator<Item = &'static str> {
        let is_skipped =
            move |it: &&str| self.dialect == Dialect::OpenApi && self.json.get(it).is_some();
        BEYOND_OPEN_API.into_iter().filter(is_skipped)
    }
}

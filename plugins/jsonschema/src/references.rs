//! `$ref`: within a file, or to another.

use std::rc::Rc;

use serde_json::Value;

use crate::schema::Schema;
use crate::{Report, Validator};

impl Validator<'_> {
    pub(crate) fn follow(
        &mut self,
        here: Schema,
        reference: &str,
        value: &Value,
    ) -> Result<Report, String> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let (whole, file);
        let mut there = here;
        if !address.is_empty() {
            let is_local;
            (whole, is_local) = self.environment.resolve(here.address, address);
            if !is_local && let Some(resource) = identified(here.file, address) {
                there.resource = resource;
            } else if is_metaschema(&whole) {
                return Ok(Report::default());
            } else {
                file = self
                    .load(&whole)
                    .map_err(|it| format!("it refers to `{address}`: {it}"))?;
                there = Schema::of_file(&file, &whole, here.dialect);
            }
        }
        let target = locate(there.resource, fragment);
        let target = target.ok_or_else(|| format!("`{reference}` leads nowhere"))?;
        self.check(there.part(target), value)
    }

    fn load(&mut self, address: &str) -> Result<Rc<Value>, String> {
        if !self.loaded.contains_key(address) {
            let file = self.environment.load(address)?;
            self.loaded.insert(address.into(), file.into());
        }
        Ok(self.loaded[address].clone())
    }
}

/// For a value that is a schema itself. Helm does not fetch these either.
fn is_metaschema(address: &str) -> bool {
    address
        .split_once("://")
        .is_some_and(|(_, rest)| rest.starts_with("json-schema.org/"))
}

fn identified<'s>(file: &'s Value, address: &str) -> Option<&'s Value> {
    let ends_like = |long: &str, short: &str| {
        long == short || long.ends_with(&format!("/{}", short.trim_start_matches("./")))
    };
    find(file, &|keyword, id| {
        let id = id.trim_end_matches('#');
        matches!(keyword, "$id" | "id") && (ends_like(id, address) || ends_like(address, id))
    })
}

/// `fragment` is a JSON pointer or an anchor.
fn locate<'s>(resource: &'s Value, fragment: &str) -> Option<&'s Value> {
    if fragment.is_empty() || fragment.starts_with('/') {
        let decode = |step| {
            percent_encoding::percent_decode_str(step)
                .decode_utf8_lossy()
                .replace('/', "~1")
        };
        return resource.pointer(&Vec::from_iter(fragment.split('/').map(decode)).join("/"));
    }
    find(resource, &|keyword, name| match keyword {
        "$id" | "id" => name.strip_prefix('#') == Some(fragment),
        _ => name == fragment,
    })
}

/// The first schema with an identifier or anchor that `is_wanted`.
fn find<'s>(schema: &'s Value, is_wanted: &dyn Fn(&str, &str) -> bool) -> Option<&'s Value> {
    let is_named = |keyword| {
        schema[keyword]
            .as_str()
            .is_some_and(|name| is_wanted(keyword, name))
    };
    match schema {
        _ if ["$id", "id", "$anchor", "$dynamicAnchor"]
            .into_iter()
            .any(is_named) =>
        {
            Some(schema)
        }
        Value::Object(members) => members.values().find_map(|it| find(it, is_wanted)),
        Value::Array(items) => items.iter().find_map(|it| find(it, is_wanted)),
        _ => None,
    }
}

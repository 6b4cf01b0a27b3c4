//! Turns `ignoreDifferences` into the fields that keep their live values.

use std::collections::BTreeSet;

use belay_sdk::template::Host;
use serde_json::Value;

use super::finish::Manifest;
use crate::application::Ignored;
use crate::data::{group_kind, items, lookup, name, namespace, or, text};
use crate::files::fits;
use crate::{Result, jq};

const LEAVE_FIELDS: &str = "belay.dev/leave-fields";

pub fn leave(
    host: &mut dyn Host,
    it: &mut Manifest,
    rules: &[Ignored],
    default_namespace: &str,
) -> Result<()> {
    let (object, mut pointers) = (&it.object, BTreeSet::new());
    let ((group, kind), namespace) = (group_kind(object), or(namespace(object), default_namespace));
    let applies = |rule: &&Ignored| {
        fits(&rule.group, group)
            && fits(&rule.kind, kind)
            && ["", name(object)].contains(&rule.name.as_str())
            && ["", namespace].contains(&rule.namespace.as_str())
    };
    // Rules name a Secret as the server stores it.
    let mut stored = None;
    if let (("", "Secret"), Some(plain)) = (
        (group, kind),
        object.get("stringData").filter(|it| it.is_object()),
    ) {
        crate::data::overlay(&mut stored.insert(object.clone())["data"], plain);
    }
    let stored = stored.as_ref().unwrap_or(object);
    for rule in rules
        .iter()
        .filter(applies)
        .filter(|_| it.rank.is_none() && !it.is_dropped)
    {
        // A field that the manifest does not have is left alone anyway.
        pointers.extend(
            rule.json_pointers
                .iter()
                .filter(|it| stored.pointer(it).is_some())
                .cloned(),
        );
        for path in rule
            .jq_path_expressions
            .iter()
            .filter_map(|it| jq::Path::parse(it))
        {
            pointers.extend(path.find(stored).into_iter().map(|it| it.0));
        }
        if rule.managed_fields_managers.is_empty() || name(object).is_empty() {
            continue;
        }
        for live in lookup(
            host,
            (text(object, "/apiVersion"), kind),
            namespace,
            name(object),
        )? {
            let is_named = |entry: &&Value| {
                rule.managed_fields_managers
                    .iter()
                    .any(|it| entry["manager"] == **it)
            };
            for entry in items(&live["metadata"]["managedFields"])
                .iter()
                .filter(is_named)
            {
                add_owned(&mut pointers, "", stored, &entry["fieldsV1"]);
            }
        }
    }
    pointers.remove("");
    if let Some(pointer) = pointers.iter().find(|it| it.contains([',', '\n'])) {
        return Err(format!(
            "ignoring the field `{pointer}` is not supported, as it has a comma"
        ));
    }
    if !pointers.is_empty() {
        let all = it
            .annotation(LEAVE_FIELDS)
            .map(String::from)
            .into_iter()
            .chain(pointers);
        let all = Vec::from_iter(all).join(",");
        if let Some(annotations) = it.object["metadata"]
            .get_mut("annotations")
            .and_then(Value::as_object_mut)
        {
            annotations.remove(LEAVE_FIELDS);
        }
        it.annotate(LEAVE_FIELDS, &all);
    }
    Ok(())
}

/// The pointers of what `value` has of `fields`, which is a set of managed fields.
fn add_owned(pointers: &mut BTreeSet<String>, pointer: &str, value: &Value, fields: &Value) {
    let fields = fields.as_object().into_iter().flatten();
    for (key, below) in fields {
        let child = match key.split_once(':') {
            Some(("f", name)) => value.get(name).map(|it| (jq::escaped(name), it)),
            Some(("k", keys)) => {
                let keys: serde_json::Map<_, _> = serde_json::from_str(keys).unwrap_or_default();
                // A key that the manifest leaves out, such as `protocol`, has its default.
                let is_it = |item: &Value| {
                    keys.iter()
                        .all(|(key, it)| item.get(key).is_none_or(|own| own == it))
                };
                let found = items(value).iter().enumerate().find(|it| is_it(it.1));
                found.map(|(index, it)| (index.to_string(), it))
            }
            _ => None,
        };
        let Some((step, child)) = child else { continue };
        let pointer = format!("{pointer}/{step}");
        match below.as_object().is_some_and(|it| it.is_empty()) {
            true => drop(pointers.insert(pointer)),
            false => add_owned(pointers, &pointer, child, below),
        }
    }
}

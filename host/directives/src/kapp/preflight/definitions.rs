//! Finds the changes to a CRD that could make stored objects invalid, or lose their data.

use belay_manifest::{Object, items};
use serde_json::Value;

const LOWER_BOUNDS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];

pub fn unsafe_changes(live: &Object, wanted: &Object) -> Vec<String> {
    let mut found = Vec::new();
    let [old_scope, new_scope] = [live, wanted].map(|it| it.text(&["spec", "scope"]));
    if old_scope != new_scope {
        found.push(format!("its scope changes from {old_scope} to {new_scope}"));
    }
    let versions = wanted.items(&["spec", "versions"]);
    let version = |name: &Value| versions.iter().find(|version| version["name"] == *name);
    let stored = live.items(&["status", "storedVersions"]).iter();
    let dropped = stored.filter(|name| version(name).is_none());
    found.extend(dropped.map(|name| format!("the stored version {name} is removed")));
    for old in live.items(&["spec", "versions"]) {
        if let Some(new) = version(&old["name"]) {
            let name = old["name"].as_str().unwrap_or_default();
            let [old, new] = [old, new].map(|it| &it["schema"]["openAPIV3Schema"]);
            compare(old, new, name, &mut found);
        }
    }
    found
}

fn compare(old: &Value, new: &Value, path: &str, found: &mut Vec<String>) {
    if !old.is_object() {
        return;
    }
    if new.is_null() {
        return found.push(format!("the field {path} is removed"));
    }
    let mut report = |change: String| found.push(format!("the field {path} {change}"));
    for key in ["type", "default"] {
        let (old, new) = (&old[key], &new[key]);
        if old != new {
            report(format!("changes its {key} from {old} to {new}"));
        }
    }
    match (old["enum"].as_array(), new["enum"].as_array()) {
        (None, Some(_)) => report("is limited to an enum".into()),
        (Some(old), Some(new)) => old
            .iter()
            .filter(|value| !new.contains(value))
            .for_each(|value| report(format!("loses the enum value {value}"))),
        _ => {}
    }
    items(&new["required"])
        .iter()
        .filter(|name| !items(&old["required"]).contains(name))
        .for_each(|name| report(format!("makes {name} required")));
    for (keys, direction) in [(LOWER_BOUNDS, 1.0), (UPPER_BOUNDS, -1.0)] {
        for key in keys {
            let was = old[key].as_f64();
            let tightens = |bound: f64| was.is_none_or(|was| (bound - was) * direction > 0.0);
            if new[key].as_f64().is_some_and(tightens) {
                report(format!("gets a stricter {key}, {}", new[key]));
            }
        }
    }
    for (name, schema) in old["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        compare(schema, &new["properties"][name], &path, found);
    }
    for (key, step) in [("items", "[*]"), ("additionalProperties", ".*")] {
        compare(&old[key], &new[key], &format!("{path}{step}"), found);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_changes_that_narrow_a_schema_are_unsafe() {
        let cases = [
            (
                "new field",
                json!({"properties": {}}),
                json!({"properties": {"a": {}}}),
                None,
            ),
            (
                "removed field",
                json!({"properties": {"a": {}}}),
                json!({}),
                Some("v1.a is removed"),
            ),
            (
                "removed in a list",
                json!({"items": {"properties": {"a": {}}}}),
                json!({"items": {}}),
                Some("v1[*].a is removed"),
            ),
            (
                "wider enum",
                json!({"enum": [1]}),
                json!({"enum": [1, 2]}),
                None,
            ),
            (
                "narrower enum",
                json!({"enum": [1, 2]}),
                json!({"enum": [1]}),
                Some("loses the enum value 2"),
            ),
            (
                "new enum",
                json!({}),
                json!({"enum": [1]}),
                Some("limited to an enum"),
            ),
            (
                "newly required",
                json!({}),
                json!({"required": ["a"]}),
                Some("required"),
            ),
            (
                "no longer required",
                json!({"required": ["a"]}),
                json!({}),
                None,
            ),
            (
                "new default",
                json!({}),
                json!({"default": 1}),
                Some("default"),
            ),
            (
                "raised minimum",
                json!({"minimum": 1}),
                json!({"minimum": 2}),
                Some("stricter minimum"),
            ),
            (
                "raised maximum",
                json!({"maxLength": 1}),
                json!({"maxLength": 2}),
                None,
            ),
            (
                "new maximum",
                json!({}),
                json!({"maxItems": 2}),
                Some("stricter maxItems"),
            ),
        ];
        for (name, old, new, want) in cases {
            let definition = |schema| {
                Object(
                    json!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]}}),
                )
            };
            let found = unsafe_changes(&definition(old), &definition(new));
            assert_eq!(
                found.len(),
                usize::from(want.is_some()),
                "{name}: {found:?}"
            );
            assert!(
                want.is_none_or(|want| found[0].contains(want)),
                "{name}: {found:?}"
            );
        }
    }
}

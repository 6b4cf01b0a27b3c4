//! Names the fields that an update may not change. The server often names only `spec`, or prints
//! all of a pod template.

use belay_cluster::Refusal;
use belay_manifest::{Object, counterpart};
use serde_json::Value;

const MOST_NAMED: usize = 5;
const LONGEST_VALUE: usize = 80;

/// The paths at which `wanted` differs from `live`, within what the server has refused.
pub fn fields(refusal: &Refusal, live: &Object, wanted: &Object) -> Vec<String> {
    let mut paths = Vec::new();
    differences(&live.0, &wanted.0, "", &mut paths);
    let is_within = |path: &str, field: &String| {
        let rest = path.strip_prefix(field.as_str());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    paths.retain(|path| {
        refusal.fields.iter().any(|it| is_within(path, it)) && !is_excepted(path, &refusal.message)
    });
    if paths.is_empty() {
        paths.clone_from(&refusal.fields);
        paths.dedup();
    }
    paths
}

/// `said` is the server's message, redacted.
pub fn describe(fields: &[String], said: &str) -> String {
    let said = said.lines().next().unwrap_or_default();
    let dump = said
        .split_once("Invalid value: ")
        .and_then(|(before, rest)| {
            let (value, reason) = rest.rsplit_once(": ")?;
            (value.len() > LONGEST_VALUE).then(|| format!("{before}{reason}"))
        });
    let said = dump.as_deref().unwrap_or(said);
    match fields {
        [] => said.into(),
        _ => format!("cannot change {}: {said}", list(fields)),
    }
}

pub fn list(fields: &[String]) -> String {
    let named = fields[..fields.len().min(MOST_NAMED)].join(", ");
    match fields.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

fn differences(live: &Value, wanted: &Value, path: &str, found: &mut Vec<String>) {
    match (live, wanted) {
        (Value::Object(old), Value::Object(new)) => {
            let dropped = old.keys().filter(|key| !new.contains_key(*key));
            for key in new.keys().chain(dropped) {
                let below = format!("{path}.{key}");
                let below = below.trim_start_matches('.');
                differences(&live[key], &wanted[key], below, found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, entry) in new.iter().enumerate() {
                let before = counterpart(entry, index, live).unwrap_or(&Value::Null);
                differences(before, entry, &format!("{path}[{index}]"), found);
            }
        }
        _ if live != wanted => found.push(path.into()),
        _ => {}
    }
}

/// Whether the message lists the field among those that may change, as in "other than 'replicas'".
fn is_excepted(path: &str, message: &str) -> bool {
    let line = message.lines().next().unwrap_or_default();
    let mut leads = ["other than ", " except "].into_iter();
    let Some((_, listed)) = leads.find_map(|lead| line.split_once(lead)) else {
        return false;
    };
    let steps = |path: &str| {
        let steps = path.trim_start_matches("spec.").split('.');
        Vec::from_iter(steps.map(|it| it.split('[').next().unwrap_or(it).to_owned()))
    };
    let own = steps(path);
    let mut words = listed.split([' ', ',', '\'', '`']);
    words.any(|word| own.starts_with(&steps(word)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_and_may_not_is_named() {
        let spec = |n: u32, name: &str| {
            let containers = json!([{"name": "a", "image": n, "command": [name]}]);
            Object(
                json!({"metadata": {"name": name}, "spec": {"replicas": n, "containers": containers}}),
            )
        };
        let cases = [
            (
                "a set",
                "spec",
                "fields other than 'replicas' and 'containers'",
                "spec",
            ),
            (
                "a pod",
                "spec",
                "other than `spec.containers[*].image`,`spec.replicas`\n+ command",
                "spec.containers[0].command[0]",
            ),
            (
                "a claim",
                "spec",
                "immutable except containers for bound claims",
                "spec.replicas",
            ),
            (
                "one field",
                "spec.replicas",
                "field is immutable",
                "spec.replicas",
            ),
        ];
        for (name, field, message, want) in cases {
            let refusal = Refusal {
                message: message.into(),
                fields: vec![field.into()],
                ..Refusal::default()
            };
            assert_eq!(
                fields(&refusal, &spec(1, "a"), &spec(2, "b")),
                [want],
                "{name}"
            );
        }
    }
}

//! Says what a repair puts right, and who had changed it. No I/O.

use std::collections::BTreeSet;

use belay_engine::{Op, Plan};
use belay_manifest::{Object, at_most, items};
use serde_json::Value;

const MOST_OBJECTS: usize = 10;
const MOST_FIELDS: usize = 5;

/// A line for each object that `plan` writes. It needs a plan with diffs, and shows no value.
pub fn describe(plan: &Plan) -> Vec<String> {
    let changes = plan.changes();
    let writes = Vec::from_iter(plan.writes().filter(|it| it.op != Op::Run));
    let lines = writes.iter().take(MOST_OBJECTS).map(|write| {
        let change = changes.iter().find(|it| it.id == *write.id);
        let what = match (write.live, change.and_then(|it| plan.states(it))) {
            (None, _) => "it was deleted".into(),
            (Some(live), Some([before, after])) => edits(live, &before, &after),
            (Some(_), None) => "it was changed".into(),
        };
        format!("{}: {what}", write.id)
    });
    let more = writes.len().saturating_sub(MOST_OBJECTS);
    lines
        .chain((more > 0).then(|| format!("and {more} more")))
        .collect()
}

/// A field manager, and what it owns at some place of an object.
type Owners<'a> = Vec<(&'a str, &'a Value)>;

fn edits(live: &Object, before: &Object, after: &Object) -> String {
    let entries = live.items(&["metadata", "managedFields"]).iter();
    let owners = entries.filter_map(|it| Some((it["manager"].as_str()?, &it["fieldsV1"])));
    let mut found = Vec::new();
    compare("", &before.0, &after.0, owners.collect(), &mut found);
    match found.is_empty() {
        true => "it was changed".into(),
        false => at_most(MOST_FIELDS, found).join(", "),
    }
}

fn compare(path: &str, live: &Value, wanted: &Value, owners: Owners, found: &mut Vec<String>) {
    match (live, wanted) {
        _ if live == wanted => {}
        (Value::Object(live_fields), Value::Object(wanted_fields)) => {
            for key in BTreeSet::from_iter(live_fields.keys().chain(wanted_fields.keys())) {
                let path = format!("{path}.{key}");
                let owners = below(&owners, |set| set.get(format!("f:{key}")));
                compare(&path, &live[key], &wanted[key], owners, found);
            }
        }
        (Value::Array(list), _) if list.len() == items(wanted).len() => {
            for (index, (item, wanted)) in list.iter().zip(items(wanted)).enumerate() {
                let name = (item["name"].as_str()).map_or_else(|| index.to_string(), Into::into);
                let owners = below(&owners, |set| entry_for(set, item));
                compare(&format!("{path}[{name}]"), item, wanted, owners, found);
            }
        }
        _ => {
            let others = owners.iter().map(|it| it.0);
            let others = BTreeSet::from_iter(others.filter(|it| *it != belay_cluster::MANAGER));
            // The server keeps no record of who has removed a field.
            let what = match Vec::from_iter(others).join(" or ") {
                _ if live.is_null() => "removed".into(),
                who if who.is_empty() => "changed".into(),
                who => format!("changed by {who}"),
            };
            found.push(format!("{} was {what}", path.trim_start_matches('.')));
        }
    }
}

/// Who owns a whole value owns its parts.
fn below<'a>(owners: &Owners<'a>, part: impl Fn(&'a Value) -> Option<&'a Value>) -> Owners<'a> {
    let is_whole = |set: &Value| set.as_object().is_some_and(|it| it.is_empty());
    let step = |&(manager, set): &(&'a str, &'a Value)| {
        Some((manager, part(set).or(is_whole(set).then_some(set))?))
    };
    owners.iter().filter_map(step).collect()
}

fn entry_for<'a>(set: &'a Value, item: &Value) -> Option<&'a Value> {
    let is_it = |key: &str| {
        let keys: Value = serde_json::from_str(key.strip_prefix("k:")?).ok()?;
        Some(keys.as_object()?.iter().all(|(key, it)| item[key] == *it))
    };
    let mut entries = set.as_object()?.iter();
    entries.find_map(|(key, below)| is_it(key)?.then_some(below))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn an_edit_is_named_with_its_field_and_its_manager() {
        let wanted = "spec: {replicas: 2, args: [a], containers: [{name: web, image: good}]}";
        let cases = [
            (
                "scaled",
                ("replicas: 2", "replicas: 9"),
                "{'f:replicas': {}}",
                "spec.replicas was changed by kubectl-edit",
            ),
            (
                "in a list's entry",
                ("good", "bad"),
                r#"{'f:containers': {'k:{"name":"web"}': {'f:image': {}}}}"#,
                "spec.containers[web].image was changed by kubectl-edit",
            ),
            (
                "in a list that has one owner",
                ("[a]", "[b]"),
                "{'f:args': {}}",
                "spec.args[0] was changed by kubectl-edit",
            ),
            (
                "removed, beside another's field",
                ("replicas: 2, ", ""),
                "{'f:paused': {}}",
                "spec.replicas was removed",
            ),
        ];
        for (name, (from, to), fields, want) in cases {
            let before = Object(yaml(&wanted.replace(from, to)));
            let live = Object(yaml(&format!(
                "metadata: {{managedFields: [{{manager: kubectl-edit, fieldsV1: {{'f:spec': {fields}}}}}]}}"
            )));
            assert_eq!(edits(&live, &before, &Object(yaml(wanted))), want, "{name}");
        }
    }
}

//! The one place that knows how annotations are spelt: `belay.dev/NAME`, or as kapp does.

use std::collections::BTreeMap;
use std::time::Duration;

use belay_engine::{Directives, OrderRule, Phase, UpdateStrategy, Verb};
use belay_manifest::{FieldPath, Object};
use serde_json::Value;

use crate::hooks;

pub const PREFIXES: [&str; 2] = ["belay.dev/", "kapp.k14s.io/"];
/// kapp's marks on what it has deployed. `original` is a copy of the object, Secret data included.
pub const KAPPS_MARKS: [&str; 5] = [
    "identity",
    "original",
    "original-diff",
    "original-diff-full",
    "original-diff-md5",
];
pub const MINIMUM_REPLICAS: &str = "apps-v1-deployment-wait-minimum-replicas-available";
pub const ALLOW_DATA_LOSS: &str = "allow-data-loss";
/// On a resource that stands for an app: deleting it keeps the app's data.
pub const KEEP_DATA: &str = "keep-data";
pub const UPDATE_STRATEGIES: [(&str, UpdateStrategy); 4] = [
    ("", UpdateStrategy::Apply),
    ("fallback-on-replace", UpdateStrategy::ReplaceIfImmutable),
    ("always-replace", UpdateStrategy::AlwaysReplace),
    ("skip", UpdateStrategy::Never),
];
/// An apply creates or updates as need be, so all of these are what happens anyway.
const CREATE_STRATEGIES: [(&str, ()); 3] = [
    ("", ()),
    ("fallback-on-update", ()),
    ("fallback-on-update-or-noop", ()),
];
const PHASES: [(&str, Phase); 3] = [
    ("before", Phase::Before),
    ("main", Phase::Main),
    ("after", Phase::After),
];
/// They count by being there, and are read where they take effect.
const SWITCHES: [&str; 11] = [
    "allow-ciphertext",
    "disable-default-label-scoping-rules",
    "disable-default-ownership-label-rules",
    "disable-default-secretgen-rebase-rules",
    "disable-label-scoping",
    "disable-original",
    KEEP_DATA,
    "noop",
    "owned-for-deletion",
    "versioned",
    "versioned-keep-original",
];

/// An annotation's name without its prefix, if it is one of ours.
pub fn name_of(key: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| key.strip_prefix(prefix))
}

/// From the `metadata` of an object or of a template.
pub fn in_metadata<'a>(metadata: &'a Value, name: &str) -> Option<&'a str> {
    let mut annotations = metadata["annotations"].as_object()?.iter();
    let (_, value) = annotations.find(|(key, _)| name_of(key) == Some(name))?;
    // A key without a value is there all the same.
    Some(value.as_str().unwrap_or_default())
}

pub fn get<'a>(object: &'a Object, name: &str) -> Option<&'a str> {
    in_metadata(&object.0["metadata"], name)
}

pub fn has(object: &Object, name: &str) -> bool {
    get(object, name).is_some()
}

/// Whether the object, or a template anywhere in it, has the annotation.
pub fn is_anywhere(value: &Value, name: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| is_anywhere(item, name)),
        Value::Object(map) => {
            in_metadata(value, name).is_some() || map.values().any(|child| is_anywhere(child, name))
        }
        _ => false,
    }
}

/// The values of the annotations that `chosen` picks by name.
pub fn values_mut(
    object: &mut Object,
    chosen: fn(&str) -> bool,
) -> impl Iterator<Item = &mut Value> {
    let annotations = object
        .at_mut(&["metadata", "annotations"])
        .and_then(Value::as_object_mut);
    annotations
        .into_iter()
        .flatten()
        .filter(move |(key, _)| name_of(key).is_some_and(chosen))
        .map(|(_, value)| value)
}

/// Checks every annotation, and applies those that are directives.
pub fn read(object: &Object, directives: &mut Directives) -> Result<(), String> {
    let (mut seen, is_live) = (BTreeMap::new(), !object.uid().is_empty());
    for (key, value) in object.strings(&["metadata", "annotations"]) {
        let Some(name) = name_of(key) else { continue };
        let result = match seen.insert(name, value) {
            Some(other) if other != value => Err(format!(
                "the two spellings of the annotation `{name}` disagree"
            )),
            _ => read_one(name, value, object, directives)
                .map_err(|problem| format!("the annotation `{key}` {problem}")),
        };
        // What is live has no file to correct, and must stay removable, unless it may be meant to stay.
        if !is_live || name == "delete-strategy" {
            result?;
        }
    }
    directives.hook = hooks::read(object, directives)?;
    let templates = [
        object.at(&["spec", "template", "metadata"]),
        object.at(&["spec", "jobTemplate", "spec", "template", "metadata"]),
    ];
    let values = templates.map(|metadata| in_metadata(metadata, "deploy-logs"));
    for value in values.into_iter().flatten().filter(|_| !is_live) {
        logged_pods(value).map_err(|it| format!("the pod annotation `deploy-logs` {it}"))?;
    }
    Ok(())
}

fn read_one(
    name: &str,
    value: &str,
    object: &Object,
    directives: &mut Directives,
) -> Result<(), String> {
    let switch = || choose(value, &[("", true), ("true", true)]);
    // A suffix after a dot lets an annotation be given more than once.
    match (name, name.split('.').next()) {
        ("exists", _) => directives.external = switch()?,
        ("disable-wait", _) => directives.skip_wait = switch()?,
        ("disable-associated-resources-wait", _) => directives.skip_children = switch()?,
        ("disable-default-change-group-and-rules", _) => directives.unordered = switch()?,
        ("delete-strategy", _) => {
            directives.orphan = choose(value, &[("", false), ("orphan", true)])?
        }
        (ALLOW_DATA_LOSS, _) => {
            let answers = [("", true), ("true", true), ("false", false)];
            directives.allows_data_loss = choose(value, &answers)?
        }
        ("update-strategy", _) => directives.update = choose(value, &UPDATE_STRATEGIES)?,
        ("create-strategy", _) => choose(value, &CREATE_STRATEGIES)?,
        ("phase", _) => directives.phase = Some(choose(value, &PHASES)?),
        ("renew-duration", _) => directives.recheck = duration(value).map(|_| true)?,
        ("leave-fields", _) => drop(pointers(value)?),
        ("num-versions", _) => drop(versions_to_keep(value)?),
        ("deploy-logs", _) => drop(logged_pods(value)?),
        (MINIMUM_REPLICAS, _) => drop(minimum(value, 1)?),
        (_, Some("change-group")) => directives.groups.push(group(value.trim(), object)?),
        (_, Some("change-rule")) => directives.rules.push(rule(value, object)?),
        ("nonce" | "last-renewed-time" | "deploy-logs-container-names", _)
        | (_, Some("versioned-explicit-ref")) => {}
        _ if KAPPS_MARKS.contains(&name) || hooks::ANNOTATIONS.contains(&name) => {}
        _ if SWITCHES.contains(&name) => drop(switch()?),
        _ => return Err("is not supported".into()),
    }
    Ok(())
}

pub fn choose<T: Copy>(value: &str, choices: &[(&str, T)]) -> Result<T, String> {
    if let Some((_, choice)) = choices.iter().find(|(word, _)| *word == value) {
        return Ok(*choice);
    }
    let words = Vec::from_iter(choices.iter().map(|(word, _)| format!("\"{word}\""))).join(", ");
    Err(format!("has `{value}` where one of {words} belongs"))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|_| format!("has `{text}` where a duration such as 90s or 24h belongs"))
}

pub fn versions_to_keep(text: &str) -> Result<usize, String> {
    let number = text.parse().ok().filter(|number| *number > 0);
    number.ok_or_else(|| format!("has `{text}` where a number from 1 belongs"))
}

/// Whether the logs of new pods, and of those that were there before, are wanted.
pub fn logged_pods(text: &str) -> Result<(bool, bool), String> {
    let choices = [
        ("", (true, false)),
        ("for-new", (true, false)),
        ("for-existing", (false, true)),
        ("for-new-or-existing", (true, true)),
    ];
    choose(text, &choices)
}

/// How many of `replicas` must be available.
pub fn minimum(text: &str, replicas: i64) -> Result<i64, String> {
    let share = |percent: i64| percent.saturating_mul(replicas) / 100;
    let wanted = match text.strip_suffix('%') {
        Some(percent) => percent.parse().map(share),
        None => text.parse(),
    };
    let wanted = wanted.map_err(|_| format!("has `{text}` where a number or a percentage belongs"));
    Ok(wanted?.max(1).min(replicas))
}

pub fn pointers(text: &str) -> Result<Vec<FieldPath>, String> {
    let parse = |pointer: &str| {
        pointer
            .starts_with('/')
            .then(|| FieldPath::from_pointer(pointer))
            .ok_or_else(|| format!("has `{pointer}` where a path such as /spec/replicas belongs"))
    };
    text.split([',', '\n'])
        .map(str::trim)
        .filter(|pointer| !pointer.is_empty())
        .map(parse)
        .collect()
}

/// A rule whose group still has its placeholders.
pub fn parse_rule(text: &str) -> Result<OrderRule, String> {
    let [on, when, target, group] = text.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err("must read `upsert|delete before|after upserting|deleting GROUP`".into());
    };
    let targets = [("upserting", Verb::Upsert), ("deleting", Verb::Delete)];
    Ok(OrderRule {
        on: choose(on, &[("upsert", Verb::Upsert), ("delete", Verb::Delete)])?,
        before: choose(when, &[("before", true), ("after", false)])?,
        target: choose(target, &targets)?,
        group: group.into(),
        optional_rank: None,
    })
}

pub fn rule(text: &str, object: &Object) -> Result<OrderRule, String> {
    let rule = parse_rule(text)?;
    let group = group(&rule.group, object)?;
    Ok(OrderRule { group, ..rule })
}

/// A group's name, with its placeholders filled in from `object`.
pub fn group(name: &str, object: &Object) -> Result<String, String> {
    // On a custom resource these name its own kind, so that it can refer to its CRD's group.
    let defined_kind = object.text(&["spec", "names", "kind"]);
    let (crd_group, crd_kind) = match object.is_definition() {
        true => (object.text(&["spec", "group"]), defined_kind),
        false => object.group_kind(),
    };
    let placeholders = [
        ("{api-group}", object.group()),
        ("{kind}", object.kind()),
        ("{name}", object.name()),
        ("{namespace}", object.namespace()),
        ("{crd-group}", crd_group),
        ("{crd-kind}", crd_kind),
    ];
    let mut filled = name.to_owned();
    for (placeholder, value) in placeholders.into_iter().filter(|it| name.contains(it.0)) {
        if value.is_empty() {
            return Err(format!(
                "uses {placeholder}, which this object does not have"
            ));
        }
        filled = filled.replace(placeholder, value);
    }
    if filled.is_empty() || filled.contains(['{', '}', ' ']) {
        return Err(format!("has `{name}`, which is not the name of a group"));
    }
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn directives(annotations: Value) -> Result<Directives, String> {
        let mut directives = Directives::default();
        read(
            &Object(json!({"kind": "Job", "metadata": {"name": "a", "annotations": annotations}})),
            &mut directives,
        )
        .map(|()| directives)
    }

    #[test]
    fn both_spellings_mean_the_same() {
        for prefix in PREFIXES {
            let got = directives(json!({
                format!("{prefix}disable-wait"): "",
                format!("{prefix}change-group.one"): "x/{kind}-{name}",
                format!("{prefix}change-rule"): "delete before  upserting db",
            }));
            let rule = OrderRule {
                on: Verb::Delete,
                before: true,
                target: Verb::Upsert,
                group: "db".into(),
                optional_rank: None,
            };
            assert_eq!(
                got,
                Ok(Directives {
                    skip_wait: true,
                    groups: vec!["x/Job-a".into()],
                    rules: vec![rule],
                    ..Directives::default()
                })
            );
        }
    }

    #[test]
    fn nothing_is_ignored_in_silence() {
        let cases = [
            (
                "misspelt name",
                json!({"belay.dev/disable-wiat": ""}),
                "`belay.dev/disable-wiat` is not supported",
            ),
            (
                "misspelt value",
                json!({"belay.dev/delete-strategy": "orphn"}),
                "has `orphn`",
            ),
            (
                "a switch that seems off",
                json!({"kapp.k14s.io/versioned": "false"}),
                "has `false`",
            ),
            (
                "short rule",
                json!({"belay.dev/change-rule": "after db"}),
                "must read",
            ),
            (
                "empty placeholder",
                json!({"belay.dev/change-group": "{namespace}"}),
                "uses {namespace}",
            ),
            (
                "dotted path",
                json!({"belay.dev/leave-fields": "spec.replicas"}),
                "such as /spec/replicas",
            ),
            (
                "two spellings",
                json!({"belay.dev/delete-strategy": "", "kapp.k14s.io/delete-strategy": "orphan"}),
                "disagree",
            ),
        ];
        for (name, annotations, want) in cases {
            let error = directives(annotations).unwrap_err();
            assert!(error.contains(want), "{name}: {error}");
        }
    }

    #[test]
    fn a_minimum_is_at_least_one_and_at_most_all() {
        for (text, replicas, want) in [
            ("2", 5, 2),
            ("9", 5, 5),
            ("0", 5, 1),
            ("50%", 5, 2),
            ("1%", 5, 1),
            ("3", 0, 0),
        ] {
            assert_eq!(minimum(text, replicas), Ok(want), "{text} of {replicas}");
        }
    }
}

//! kapp's labels in selectors, pod templates and claim templates.
//!
//! Wherever a live object has them they stay, since selectors and claim templates
//! are immutable and a changed pod template restarts pods. They are added by
//! default only in an app that kapp deployed, whose Services select by them.

use std::collections::BTreeMap;

use belay_manifest::{Object, ObjectId, Segment, counterpart};
use md5::{Digest, Md5};
use serde_json::Value;

use crate::annotations;
use crate::kapp::config::{Config, LabelRule};
use crate::versioned::base_name;

pub const APP: &str = "kapp.k14s.io/app";
pub const ASSOCIATION: &str = "kapp.k14s.io/association";

pub struct Labeller {
    /// The value of [`APP`]: kapp's, or else the one of Belay's own label.
    pub value: String,
    pub is_from_kapp: bool,
    pub default_scoping: bool,
}

/// How kapp names an object.
pub fn key(id: &ObjectId) -> String {
    format!("{}/{}/{}/{}", id.namespace, id.group, id.kind, id.name)
}

impl Labeller {
    pub fn label(&self, body: &mut Object, live: Option<&Object>, config: &Config) {
        let (is_new, none) = (live.is_none(), Value::Null);
        let owning = self.in_force(&config.ownership_label_rules, true, body);
        let scoping = self.in_force(&config.label_scoping_rules, self.default_scoping, body);
        // A manifest that was exported from another app has that app's labels in these places.
        for (rule, _) in owning.iter().chain(&scoping).filter(|(_, marks)| *marks) {
            rule.path.edit(&mut body.0, &none, |labels, _| {
                if let Some(labels) = labels.as_object_mut() {
                    labels.retain(|key, _| ![APP, ASSOCIATION].contains(&key.as_str()));
                }
            });
        }
        if let (Some(fields), Some(live)) = (body.0.as_object_mut(), live) {
            for (key, value) in fields.iter_mut().filter(|(key, _)| *key != "metadata") {
                keep(value, &live.0[key]);
            }
        }
        let id = ObjectId {
            name: base_name(body).into(),
            ..body.id()
        };
        let association = format!("v1.{}", hex::encode(Md5::digest(key(&id))));
        let marks = [(APP, self.value.clone()), (ASSOCIATION, association)];
        let is_job = body.group_kind() == ("batch", "Job");

        for (rule, adds_marks) in owning {
            let is_fixed = rule.is_default && !is_new && is_immutable(rule, is_job);
            let marks: &[_] = if adds_marks && !is_fixed { &marks } else { &[] };
            rule.path.edit(&mut body.0, &none, |labels, _| {
                add(labels, marks, &config.additional_labels)
            });
        }
        for (rule, adds_marks) in scoping {
            rule.path.edit(&mut body.0, &none, |selector, _| {
                let selects = selector.as_object().is_some_and(|map| !map.is_empty());
                if selects && adds_marks && (is_new || !rule.is_default) {
                    add(selector, &marks[..1], &BTreeMap::new());
                }
            });
        }
        // A scoped selector must still find its pods, and `delete` what a template asks it to remove.
        let is_scoped = config.label_scoping_rules.iter().any(|it| !it.is_default);
        let is_changeable = is_new || (is_scoped && !is_job);
        if let Some(spec) = body.at_mut(&["spec"]).filter(|_| is_changeable) {
            mark_templates(spec, &marks[..1], is_scoped, is_new);
        }
    }

    /// The rules that select `object`, each with whether it adds kapp's labels in this app.
    fn in_force<'a>(
        &self,
        rules: &'a [LabelRule],
        with_defaults: bool,
        object: &Object,
    ) -> Vec<(&'a LabelRule, bool)> {
        let defaults_add = with_defaults && self.is_from_kapp;
        let chosen = (rules.iter()).filter(|rule| rule.resource_matchers.select(object));
        Vec::from_iter(chosen.map(|rule| (rule, !rule.is_default || defaults_add)))
    }
}

/// Of the built-in rules, those for a Job's pod template and for claim templates.
fn is_immutable(rule: &LabelRule, is_job: bool) -> bool {
    match rule.path.segments() {
        [Segment::Key(first), ..] if first == "metadata" => false,
        segments => is_job || segments.iter().any(|it| matches!(it, Segment::All)),
    }
}

fn add(labels: &mut Value, marks: &[(&str, String)], additional: &BTreeMap<String, String>) {
    if labels.is_null() && !(marks.is_empty() && additional.is_empty()) {
        *labels = Value::Object(Default::default());
    }
    if let Some(labels) = labels.as_object_mut() {
        for (key, value) in marks {
            labels.entry(*key).or_insert_with(|| value.as_str().into());
        }
        for (key, value) in additional {
            labels.insert(key.clone(), value.as_str().into());
        }
    }
}

fn mark_templates(value: &mut Value, marks: &[(&str, String)], every_pod: bool, is_new: bool) {
    let is_marked = (is_new
        && annotations::in_metadata(&value["metadata"], "owned-for-deletion").is_some())
        || (every_pod && value["spec"]["containers"].is_array());
    let descend = |child: &mut Value| mark_templates(child, marks, every_pod, is_new);
    match value {
        Value::Array(items) => items.iter_mut().for_each(descend),
        Value::Object(map) => map.values_mut().for_each(descend),
        _ => {}
    }
    if is_marked {
        let mark = |labels: &mut Value, _: &Value| add(labels, marks, &BTreeMap::new());
        belay_manifest::FieldPath::from_pointer("/metadata/labels").edit(value, &Value::Null, mark);
    }
}

/// Copies kapp's labels from `live` to the same places in `ours`.
fn keep(ours: &mut Value, live: &Value) {
    match (ours, live) {
        (Value::Array(items), _) => {
            for (index, item) in items.iter_mut().enumerate() {
                let twin = counterpart(item, index, live).unwrap_or(&Value::Null);
                keep(item, twin);
            }
        }
        (Value::Object(map), Value::Object(theirs)) => {
            for (key, value) in theirs {
                match (key.as_str(), map.get_mut(key)) {
                    (APP | ASSOCIATION, None) => drop(map.insert(key.clone(), value.clone())),
                    (_, Some(child)) => keep(child, value),
                    // kapp makes these where a template has none. A selector that the manifest drops is gone.
                    ("metadata" | "labels", None) => {
                        let mut made = Value::Object(Default::default());
                        keep(&mut made, value);
                        if made.as_object().is_some_and(|made| !made.is_empty()) {
                            map.insert(key.clone(), made);
                        }
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kapp::config::from_yaml;

    fn labelled(is_from_kapp: bool, sections: &str, live: Option<Value>) -> Object {
        let spec = json!({"selector": {"matchLabels": {"app": "a"}}, "template": {"spec": {"containers": []}}});
        let mut body = Object(
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a", "namespace": "ns"}, "spec": spec}),
        );
        let live = live.map(|spec| Object(json!({"spec": spec})));
        Labeller {
            value: "1".into(),
            is_from_kapp,
            default_scoping: true,
        }
        .label(&mut body, live.as_ref(), &from_yaml(sections).unwrap());
        body
    }

    #[test]
    fn kapps_labels_go_only_where_they_are_needed() {
        let as_kapp_left_it = json!({"selector": {"matchLabels": {APP: "1"}}, "template": {"metadata": {"labels": {APP: "1"}}}});
        let scoping = "labelScopingRules: [{path: [spec, selector, matchLabels], resourceMatchers: [{allMatcher: {}}]}]";
        let cases = [
            ("an app of Belay's own", false, "", None, (false, false)),
            ("new in kapp's app", true, "", None, (true, true)),
            (
                "kept from kapp",
                false,
                "",
                Some(as_kapp_left_it),
                (true, true),
            ),
            (
                "kapp ran without scoping",
                true,
                "",
                Some(json!({})),
                (false, true),
            ),
            (
                "the user's own scoping rule",
                false,
                scoping,
                None,
                (true, true),
            ),
        ];
        for (name, is_from_kapp, sections, live, want) in cases {
            let body = labelled(is_from_kapp, sections, live);
            let has = |path: &[&str]| body.at(path).get(APP).is_some();
            assert_eq!(
                (
                    has(&["spec", "selector", "matchLabels"]),
                    has(&["spec", "template", "metadata", "labels"])
                ),
                want,
                "{name}"
            );
        }
    }

    #[test]
    fn additional_labels_reach_the_pods_and_not_the_selector() {
        let body = labelled(false, "additionalLabels: {team: x}", None);
        assert_eq!(
            (
                body.label("team"),
                body.at(&["spec", "template", "metadata", "labels"])
            ),
            (Some("x"), &json!({"team": "x"}))
        );
        assert_eq!(
            body.at(&["spec", "selector", "matchLabels"]),
            &json!({"app": "a"})
        );
    }
}

//! Answers the engine's questions from annotations, `Config` and flags.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use belay_engine::{Directives, Op, OrderRule, Policy, Uninstall, UpdateStrategy};
use belay_manifest::{Document, FieldPath, FieldSet, InputError, Object, ObjectId};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::annotations::{self, KAPPS_MARKS, KEEP_DATA, PREFIXES};
use crate::kapp::config::{self, Config, PathRule, RebaseType, Source};
use crate::kapp::labels::{self, Labeller};
use crate::kapp::{self, starlark};
use crate::versioned::base_name;
use crate::{Options, Starlark, helm, hooks, other_tools};

const RENEWED: &str = "last-renewed-time";
/// The resources that Belay's operator deploys an app for.
const APPS: [(&str, &str); 4] = [
    ("belay.dev", "App"),
    ("kappctrl.k14s.io", "App"),
    ("packaging.carvel.dev", "PackageInstall"),
    ("application.giantswarm.io", "App"),
];

pub struct AppPolicy {
    /// The namespace and name that charts know the app by.
    pub release: (String, String),
    pub config: Config,
    pub starlark: Arc<dyn Starlark>,
    pub fingerprint: String,
    pub options: Options,
    pub default_update: UpdateStrategy,
    pub labeller: Labeller,
    /// Earlier versions that stay, and what a saved plan left alone.
    pub left_alone: HashSet<ObjectId>,
    /// Earlier versions, which nothing waits for.
    pub superseded: HashSet<ObjectId>,
    /// A digest of each new or current version's content.
    pub tags: HashMap<ObjectId, String>,
    /// The labels of the only apps whose objects may be taken, if that is limited.
    pub donors: Option<Vec<(String, String)>>,
    /// The reconcilers whose marks no longer count.
    pub stopped: Vec<String>,
    /// One time for the whole run, so that it writes what it planned.
    pub now: Timestamp,
}

/// Whether the `renew-duration` of `wanted` has passed for `live`.
pub fn is_due_for_renewal(wanted: &Object, live: &Object, now: Timestamp) -> bool {
    let lifetime = annotations::get(wanted, "renew-duration")
        .and_then(|text| annotations::duration(text).ok());
    let created = live.text(&["metadata", "creationTimestamp"]);
    let since = annotations::get(live, RENEWED).unwrap_or(created);
    let age = |since: Timestamp| Duration::try_from(now.duration_since(since)).ok();
    lifetime.is_some_and(|lifetime| since.parse().ok().and_then(age) > Some(lifetime))
}

fn left_fields(wanted: &Object) -> Vec<FieldPath> {
    let left = annotations::get(wanted, "leave-fields").map(annotations::pointers);
    left.and_then(Result::ok).unwrap_or_default()
}

impl Policy for AppPolicy {
    fn directives(&self, object: &Object) -> Result<Directives, String> {
        let id = object.id();
        let mut directives = Directives {
            update: self.default_update,
            tag: self.tags.get(&id).cloned().unwrap_or_default(),
            ..Directives::default()
        };
        annotations::read(object, &mut directives)?;
        if directives.hook.is_none() {
            directives.hook = hooks::read_helms(object, &directives, self.options.runs_chart_hooks);
        }
        directives.orphan |= other_tools::is_kept(object);
        directives.skip_wait |= self.superseded.contains(&id);
        let groups = self.config.change_group_bindings.iter();
        for binding in groups.filter(|it| it.resource_matchers.select(object)) {
            let group = annotations::group(&binding.name, object);
            let group = group.map_err(|problem| format!("a changeGroupBinding {problem}"))?;
            directives.groups.push(group);
        }
        let rules = self.config.change_rule_bindings.iter().enumerate();
        for (rank, binding) in rules.filter(|(_, it)| it.resource_matchers.select(object)) {
            for text in &binding.rules {
                let rule = annotations::rule(text, object)
                    .map_err(|problem| format!("a changeRuleBinding {problem}"))?;
                directives.rules.push(OrderRule {
                    optional_rank: binding.ignore_if_cyclical.then_some(rank),
                    ..rule
                });
            }
        }
        Ok(directives)
    }

    fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    fn rebase(&self, body: &mut Object, live: Option<&Object>) -> Result<(), String> {
        if let Some(live) = live {
            self.apply_rebase_rules(body, live)?;
            for path in left_fields(body) {
                path.edit(&mut body.0, &live.0, |ours, theirs| {
                    if !ours.is_null() && !theirs.is_null() {
                        *ours = theirs.clone();
                    }
                });
            }
            let renewed = if is_due_for_renewal(body, live, self.now) {
                Some(format!("{:.0}", self.now))
            } else {
                annotations::get(live, RENEWED).map(Into::into)
            };
            let key = body
                .strings(&["metadata", "annotations"])
                .keys()
                .find_map(|key| Some(format!("{}{RENEWED}", key.strip_suffix("renew-duration")?)));
            if let Some((key, time)) = key.zip(renewed) {
                body.set(&["metadata", "annotations", &key], time);
            }
        }
        self.labeller.label(body, live, &self.config);
        for mark in KAPPS_MARKS {
            body.remove(&["metadata", "annotations", &format!("{}{mark}", PREFIXES[1])]);
        }
        Ok(())
    }

    fn leftovers(&self, live: &Object) -> FieldSet {
        // kapp's field manager is named after its binary, so it is known by what it wrote.
        let mut fields = match kapp::was_applied_by_kapp(live) {
            true => crate::written_with(live, &["metadata", "labels", labels::APP]),
            false => FieldSet::default(),
        };
        fields.add(helm::leftovers(live));
        fields.add(other_tools::claims_on(live));
        let annotations = KAPPS_MARKS.map(|name| ("annotations", name));
        let labels = ["app", "association", "orphaned"].map(|name| ("labels", name));
        for (section, name) in annotations.into_iter().chain(labels) {
            let path = ["metadata", section, &format!("{}{name}", PREFIXES[1])];
            if !live.at(&path).is_null() {
                fields.add(FieldSet::covering(&path, &Value::Null));
            }
        }
        fields
    }

    fn foreign_owner(&self, live: &Object) -> Option<String> {
        if kapp::is_record(live) {
            return Some(format!("kapp, as the record of its app `{}`", live.name()));
        }
        live.label(labels::APP)
            .filter(|_| kapp::was_applied_by_kapp(live))
            .map(|value| format!("kapp's app with the label {}={value}", labels::APP))
            .or_else(|| other_tools::other_release(live, &self.release))
    }

    fn reconciler(&self, live: &Object) -> Option<String> {
        other_tools::reconciler(live).filter(|it| !self.stopped.contains(it))
    }

    fn release<'a>(&self, live: &'a Object) -> Option<(&'a str, &'a str)> {
        crate::helm::release_of(live)
    }

    fn request_to_keep_data(&self, live: &Object) -> Option<Value> {
        let key = format!("{}{KEEP_DATA}", PREFIXES[0]);
        (APPS.contains(&live.group_kind()) && live.annotation(&key) != Some("true"))
            .then(|| json!({"metadata": {"annotations": {key: "true"}}}))
    }

    fn uninstall(&self, live: &Object) -> Option<Uninstall> {
        crate::uninstalls::uninstall(live)
    }

    fn may_take(&self, live: &Object) -> bool {
        let is_on = |(key, value): &(String, String)| live.label(key) == Some(value);
        let donors = self.donors.as_ref();
        !kapp::is_record(live) && donors.is_none_or(|donors| donors.iter().any(is_on))
    }

    fn unmark(&self, wanted: &mut Object) {
        other_tools::unmark(wanted);
    }

    fn disregard(&self, wanted: &Object, live: &mut Object) {
        for path in left_fields(wanted) {
            path.remove(&mut live.0);
        }
        // These are put on a live object so that a later run finds them.
        let is_mark = |key: &str| {
            annotations::name_of(key).is_some()
                || other_tools::KEEP_MARKS.iter().any(|it| it.0 == key)
        };
        for section in ["annotations", "labels"] {
            let mut rest = live.remove(&["metadata", section]).unwrap_or_default();
            if let Some(entries) = rest.as_object_mut() {
                entries.retain(|key, _| !is_mark(key));
                if !entries.is_empty() {
                    live.set(&["metadata", section], rest);
                }
            }
        }
    }

    fn exclude(&self, object: &mut Object, same_input: bool) {
        let always = &self.config.diff_against_existing_field_exclusion_rules;
        let drift_only = &self.config.diff_against_last_applied_field_exclusion_rules;
        let drift_only = drift_only.iter().filter(|_| same_input);
        for rule in chosen(always.iter().chain(drift_only), object) {
            rule.path.remove(&mut object.0);
        }
    }

    fn mask(&self, before: &mut Object, after: &mut Object) {
        if self.options.mask_diffs {
            mask(&self.config.diff_mask_rules, before, after);
        }
        // kapp's copy of the object would show the same values.
        if !self.config.diff_mask_rules.is_empty() || !before.is_secret() {
            let copy = before.at_mut(&["metadata", "annotations", "kapp.k14s.io/original"]);
            (copy.into_iter()).for_each(|copy| *copy = "(a copy of the object)".into());
        }
    }

    fn covers(&self, wanted: Option<&Object>, live: Option<&Object>) -> bool {
        let Some(object) = wanted.or(live) else {
            return true;
        };
        let is_left_alone = self.left_alone.contains(&object.id())
            || wanted.map_or(self.options.never_delete, |wanted| {
                annotations::has(wanted, "noop")
            });
        let filter = self.options.filter.as_ref();
        !is_left_alone
            && filter.is_none_or(|filter| filter.selects(object, base_name(object), live, self.now))
    }

    fn admits(&self, op: Op, wanted: Option<&Object>, live: Option<&Object>) -> bool {
        let filter = self.options.change_filter.as_ref();
        filter.is_none_or(|filter| filter.selects(op, wanted, live, self.now))
    }
}

/// The `diffMaskRules` of stored documents, for comparing those without a plan.
#[derive(Default)]
pub struct DiffMasks(Vec<PathRule>);

impl DiffMasks {
    pub fn add_from(&mut self, documents: &[Document]) -> Result<(), InputError> {
        self.0.extend(config::load(documents)?.0.diff_mask_rules);
        Ok(())
    }

    pub fn apply(&self, before: &mut Object, after: &mut Object) {
        mask(&self.0, before, after);
    }
}

fn mask(rules: &[PathRule], before: &mut Object, after: &mut Object) {
    for rule in chosen(rules.iter(), if after.0.is_null() { before } else { after }) {
        rule.path.edit(&mut after.0, &before.0, hide);
        rule.path.edit(&mut before.0, &Value::Null, hide);
    }
}

impl AppPolicy {
    fn apply_rebase_rules(&self, body: &mut Object, live: &Object) -> Result<(), String> {
        // As `new`, every rule sees the manifest as it was before any of them.
        let mut manifest = None;
        for rule in &self.config.rebase_rules {
            if !rule.resource_matchers.select(body) {
                continue;
            }
            let manifest = &*manifest.get_or_insert_with(|| body.clone());
            if let Some(ytt) = &rule.ytt {
                let (overlay, sources) = (&ytt.overlay_contract_v1.overlay, [body, manifest, live]);
                *body = starlark::rebased(&*self.starlark, overlay, sources)
                    .map_err(|problem| ytt.place.error(&problem).to_string())?;
            }
            for path in rule.path.iter().chain(&rule.paths) {
                if rule.r#type == Some(RebaseType::Remove) {
                    path.remove(&mut body.0);
                    continue;
                }
                // The first source is copied last, and so wins.
                for source in rule.sources.iter().rev() {
                    let source = match source {
                        Source::New => manifest,
                        Source::Existing => live,
                    };
                    path.edit(&mut body.0, &source.0, |ours, theirs| {
                        if !theirs.is_null() {
                            *ours = theirs.clone();
                        }
                    });
                }
            }
        }
        Ok(())
    }
}

fn chosen<'a>(rules: impl Iterator<Item = &'a PathRule>, object: &Object) -> Vec<&'a PathRule> {
    rules
        .filter(|rule| rule.resource_matchers.select(object))
        .collect()
}

/// Hides a mapping's values, or a single one, and says which differ from `earlier`.
fn hide(value: &mut Value, earlier: &Value) {
    let mask = |value: &Value, earlier: &Value| match earlier.is_null() || value == earlier {
        true => Value::from("(masked)"),
        false => Value::from("(masked, changed)"),
    };
    match value {
        Value::Null => {}
        Value::Object(map) => map
            .iter_mut()
            .for_each(|(key, value)| *value = mask(value, &earlier[key])),
        _ => *value = mask(value, earlier),
    }
}

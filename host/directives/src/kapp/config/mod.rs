//! kapp's `Config` documents: finding them in the input, and reading them strictly.

mod built_in;
mod matcher;
mod path;
mod sections;

use std::sync::OnceLock;

use belay_manifest::{Document, InputError, Object, Origin, Reader, digest, drop_nulls};
use serde_json::Value;

pub use built_in::built_in_config;
pub use matcher::Matchers;
pub use sections::*;

use crate::annotations::{self, PREFIXES};

/// The newest kapp whose `Config` is understood.
const KAPP_VERSION: [u64; 3] = [0, 64, 0];
const KEY_IN_CONFIG_MAP: &str = "config.yml";

/// Whether the document is a `Config` itself, and so not to be applied.
pub fn is_config(object: &Object) -> bool {
    object.group_kind() == ("kapp.k14s.io", "Config")
}

pub fn holds_config(object: &Object) -> bool {
    let labels = object.at(&["metadata", "labels"]);
    let has_label = |prefix: &&str| labels.get(format!("{prefix}config")).is_some();
    object.group_kind() == ("", "ConfigMap") && PREFIXES.iter().any(has_label)
}

/// The built-in `Config` followed by the input's, and a digest of the latter.
pub fn load(documents: &[Document]) -> Result<(Config, String), InputError> {
    // Reading it takes longer than the rest of a small app's plan, and a stack has many apps.
    static BUILT_IN: OnceLock<Config> = OnceLock::new();
    let mut all = match BUILT_IN.get() {
        Some(known) => known.clone(),
        None => {
            let read = parse(&built_in_config(), &Origin::new("the built-in Config", 0))?;
            BUILT_IN.get_or_init(|| read).clone()
        }
    };
    all.ownership_label_rules
        .iter_mut()
        .for_each(|rule| rule.is_default = true);
    let mut digests = Vec::new();
    for Document { origin, object } in documents {
        let inner;
        let (value, origin) = if is_config(object) {
            (&object.0, origin)
        } else if holds_config(object) {
            inner = in_config_map(object, origin)?;
            (&inner.0, &inner.1)
        } else {
            continue;
        };
        all.append(parse(value, origin)?);
        digests.push(digest(value));
    }
    Ok((all, digests.concat()))
}

fn in_config_map(object: &Object, origin: &Origin) -> Result<(Value, Origin), InputError> {
    let name = format!(
        "{origin}: `{KEY_IN_CONFIG_MAP}` of ConfigMap {}",
        object.name()
    );
    let mut documents =
        Reader::new(false).objects(&name, object.text(&["data", KEY_IN_CONFIG_MAP]))?;
    match (documents.pop(), documents.is_empty()) {
        (Some(document), true) if is_config(&document.object) => {
            Ok((document.object.0, Origin::new(name, 0)))
        }
        _ => Err(Origin::new(name, 0)
            .error("it must hold exactly one kapp Config, as the ConfigMap is labelled to")),
    }
}

fn parse(value: &Value, origin: &Origin) -> Result<Config, InputError> {
    let mut value = value.clone();
    drop_nulls(&mut value);
    let mut config: Config = serde_path_to_error::deserialize(&value)
        .map_err(|error| origin.error(format!("Config: `{}`: {}", error.path(), error.inner())))?;
    config
        .check()
        .map_err(|problem| origin.error(format!("Config: {problem}")))?;
    let place = |section: &str, index: usize| Place {
        origin: origin.clone(),
        field: format!("{section}[{index}].ytt"),
    };
    for (index, rule) in config.rebase_rules.iter_mut().enumerate() {
        if let Some(ytt) = &mut rule.ytt {
            ytt.place = place("rebaseRules", index);
        }
    }
    for (index, rule) in config.wait_rules.iter_mut().enumerate() {
        if let Some(ytt) = &mut rule.ytt {
            ytt.place = place("waitRules", index);
        }
    }
    Ok(config)
}

impl Config {
    fn check(&self) -> Result<(), String> {
        if self.api_version != "kapp.k14s.io/v1alpha1" {
            return Err(format!(
                "`apiVersion`: `{}` is not kapp.k14s.io/v1alpha1",
                self.api_version
            ));
        }
        let minimum = self.minimum_required_version.as_deref();
        if let Some(text) = minimum.filter(|text| !text.is_empty()) {
            let release = text.split(['-', '+']).next().unwrap_or_default();
            let numbers: Result<Vec<u64>, _> = release.split('.').map(str::parse).collect();
            let numbers = numbers.map_err(|_| format!("`minimumRequiredVersion`: `{text}` is not a version such as 0.40.0, without a `v`"))?;
            if numbers.as_slice() > KAPP_VERSION.as_slice() {
                let [major, minor, patch] = KAPP_VERSION;
                return Err(format!(
                    "`minimumRequiredVersion`: it needs kapp {text}, and this Belay stands in for kapp {major}.{minor}.{patch}"
                ));
            }
        }
        for (index, rule) in self.rebase_rules.iter().enumerate() {
            let is_bare = rule.path.is_none() && rule.paths.is_empty() && rule.sources.is_empty();
            let problem = match (&rule.ytt, rule.r#type) {
                (Some(_), None) if is_bare => continue,
                (Some(_), _) => "with `ytt` it takes no `type`, `path`, `paths` or `sources`",
                (None, None) => "`type` is missing",
                _ if rule.path.is_some() != rule.paths.is_empty() => {
                    "it needs exactly one of `path` and `paths`"
                }
                (None, Some(RebaseType::Copy)) if rule.sources.is_empty() => "`sources` is missing",
                _ => continue,
            };
            return Err(format!("`rebaseRules[{index}]`: {problem}"));
        }
        for (index, binding) in self.change_rule_bindings.iter().enumerate() {
            for rule in &binding.rules {
                annotations::parse_rule(rule).map_err(|problem| {
                    format!("`changeRuleBindings[{index}].rules`: `{rule}` {problem}")
                })?;
            }
        }
        for (index, rule) in self.preflight_rules.iter().enumerate() {
            rule.check()
                .map_err(|problem| format!("`preflightRules[{index}].config`: {problem}"))?;
        }
        Ok(())
    }

    fn append(&mut self, other: Self) {
        self.rebase_rules.extend(other.rebase_rules);
        self.wait_rules.extend(other.wait_rules);
        self.ownership_label_rules
            .extend(other.ownership_label_rules);
        self.label_scoping_rules.extend(other.label_scoping_rules);
        self.template_rules.extend(other.template_rules);
        self.diff_mask_rules.extend(other.diff_mask_rules);
        self.diff_against_last_applied_field_exclusion_rules
            .extend(other.diff_against_last_applied_field_exclusion_rules);
        self.diff_against_existing_field_exclusion_rules
            .extend(other.diff_against_existing_field_exclusion_rules);
        self.change_group_bindings
            .extend(other.change_group_bindings);
        self.change_rule_bindings.extend(other.change_rule_bindings);
        self.preflight_rules.extend(other.preflight_rules);
        self.additional_labels.extend(other.additional_labels);
    }
}

#[cfg(test)]
pub fn from_yaml(sections: &str) -> Result<Config, String> {
    let text = format!("apiVersion: kapp.k14s.io/v1alpha1\nkind: Config\n{sections}");
    load(&Reader::new(false).objects("c.yml", &text).unwrap())
        .map(|loaded| loaded.0)
        .map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_name_the_file_and_the_field() {
        let cases = [
            (
                "unknown section",
                "waitRule: []",
                "unknown field `waitRule`",
            ),
            (
                "unknown field",
                "waitRules: [{conditionMatchers: [{type: A, status: 'True', sucess: true}]}]",
                "`waitRules[0].conditionMatchers[0].sucess`",
            ),
            (
                "unknown matcher",
                "diffMaskRules: [{path: [a], resourceMatchers: [{kindMatcher: {}}]}]",
                "kindMatcher",
            ),
            (
                "unquoted status",
                "waitRules: [{conditionMatchers: [{type: A, status: True}]}]",
                "conditionMatchers[0].status",
            ),
            (
                "bad regex",
                "rebaseRules: [{type: remove, path: [{regex: '('}]}]",
                "rebaseRules[0].path",
            ),
            (
                "no sources",
                "rebaseRules: [{type: copy, path: [a]}]",
                "`sources` is missing",
            ),
            (
                "no script",
                "waitRules: [{ytt: {funcContractV1: {}}}]",
                "missing field `resource.star`",
            ),
            (
                "an overlay and a path",
                "rebaseRules: [{path: [a], ytt: {overlayContractV1: {overlay.yml: ''}}}]",
                "`rebaseRules[0]`: with `ytt`",
            ),
            (
                "bad rule",
                "changeRuleBindings: [{rules: [later]}]",
                "changeRuleBindings[0].rules",
            ),
            (
                "too new",
                "minimumRequiredVersion: 9.0.0",
                "needs kapp 9.0.0",
            ),
            (
                "with a v",
                "minimumRequiredVersion: v0.1.0",
                "without a `v`",
            ),
            (
                "unknown check",
                "preflightRules: [{name: Quota}]",
                "preflightRules[0].name",
            ),
        ];
        for (name, sections, want) in cases {
            let error = from_yaml(sections).err().unwrap();
            assert!(
                error.starts_with("c.yml:1: Config: ") && error.contains(want),
                "{name}: {error}"
            );
        }
        assert!(from_yaml("minimumRequiredVersion: 0.23.0\nwaitRules:\n").is_ok());
    }
}

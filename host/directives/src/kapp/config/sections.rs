//! The shape of a `Config`.

use std::collections::BTreeMap;
use std::time::Duration;

use belay_manifest::{InputError, Origin};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Matchers;
use super::path::Path;
use crate::Check;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub api_version: String,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    /// Tools such as Kustomize need a name on every document.
    #[serde(rename = "metadata")]
    _metadata: IgnoredAny,
    pub minimum_required_version: Option<String>,
    pub rebase_rules: Vec<RebaseRule>,
    pub wait_rules: Vec<WaitRule>,
    pub ownership_label_rules: Vec<LabelRule>,
    pub label_scoping_rules: Vec<LabelRule>,
    pub additional_labels: BTreeMap<String, String>,
    pub template_rules: Vec<TemplateRule>,
    pub diff_mask_rules: Vec<PathRule>,
    pub diff_against_last_applied_field_exclusion_rules: Vec<PathRule>,
    pub diff_against_existing_field_exclusion_rules: Vec<PathRule>,
    pub change_group_bindings: Vec<GroupBinding>,
    pub change_rule_bindings: Vec<RuleBinding>,
    pub preflight_rules: Vec<PreflightRule>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RebaseRule {
    pub resource_matchers: Matchers,
    pub path: Option<Path>,
    pub paths: Vec<Path>,
    pub r#type: Option<RebaseType>,
    pub sources: Vec<Source>,
    pub ytt: Option<OverlayRule>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OverlayRule {
    pub overlay_contract_v1: OverlayContract,
    #[serde(skip)]
    pub place: Place,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OverlayContract {
    #[serde(rename = "overlay.yml")]
    pub overlay: String,
}

/// Where a rule with Starlark in it stands, for errors that come long after it was read.
#[derive(Clone, Default)]
pub struct Place {
    pub origin: Origin,
    pub field: String,
}

impl Place {
    pub fn error(&self, problem: &str) -> InputError {
        self.origin
            .error(format!("Config: `{}`: {problem}", self.field))
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RebaseType {
    Copy,
    Remove,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    New,
    Existing,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WaitRule {
    pub resource_matchers: Matchers,
    pub supports_observed_generation: bool,
    pub condition_matchers: Vec<ConditionMatcher>,
    pub ytt: Option<FunctionRule>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FunctionRule {
    pub func_contract_v1: FunctionContract,
    #[serde(skip)]
    pub place: Place,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FunctionContract {
    #[serde(rename = "resource.star")]
    pub script: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ConditionMatcher {
    pub r#type: String,
    pub status: String,
    pub failure: bool,
    pub success: bool,
    pub unblock_changes: bool,
    pub supports_observed_generation: bool,
    #[serde(deserialize_with = "duration")]
    pub timeout: Option<Duration>,
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    crate::annotations::duration(&String::deserialize(input)?)
        .map(Some)
        .map_err(|problem| D::Error::custom(format!("it {problem}")))
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LabelRule {
    #[serde(default)]
    pub resource_matchers: Matchers,
    pub path: Path,
    #[serde(default)]
    pub is_default: bool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PathRule {
    #[serde(default)]
    pub resource_matchers: Matchers,
    pub path: Path,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TemplateRule {
    pub resource_matchers: Matchers,
    pub affected_resources: Affected,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Affected {
    pub object_references: Vec<Reference>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reference {
    #[serde(default)]
    pub resource_matchers: Matchers,
    pub path: Path,
    pub name_key: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GroupBinding {
    #[serde(default)]
    pub resource_matchers: Matchers,
    pub name: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RuleBinding {
    pub resource_matchers: Matchers,
    pub rules: Vec<String>,
    pub ignore_if_cyclical: bool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PreflightRule {
    pub name: Check,
    #[serde(default)]
    config: BTreeMap<String, Value>,
}

impl PreflightRule {
    /// Either way of asking about permissions gives the same answer, so the choice has no effect.
    pub(super) fn check(&self) -> Result<(), String> {
        self.config.iter().try_for_each(|(key, value)| {
            match (self.name, key.as_str(), value.as_str()) {
                (
                    Check::PermissionValidation,
                    "permissionValidatorResource",
                    Some("SelfSubjectAccessReview" | "SelfSubjectRulesReview"),
                ) => Ok(()),
                _ => Err(format!(
                    "`{key}: {value}` is not a setting of {}",
                    self.name
                )),
            }
        })
    }
}

//! What a plugin says that it is for, so that a run loads only those it needs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    /// `sha256:...`. Absent only for a bundled plugin that this build lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Present if the plugin is a wait rule. As described with no configuration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<RuleDescription>,
    /// Present if the plugin is a templater.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub templater: Option<TemplaterDescription>,
    /// Present if the plugin is a reader.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader: Option<ReaderDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleDescription {
    pub version: String,
    pub kinds: Vec<KindPattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TemplaterDescription {
    pub version: String,
    /// File names that select this templater for a directory.
    pub markers: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refuses_values: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReaderDescription {
    pub version: String,
    /// Patterns of the file names that select this reader.
    pub markers: Vec<String>,
    /// Texts that select it if no marker does.
    pub signatures: Vec<String>,
    /// What it wants to see of the apps' objects.
    pub kinds: Vec<KindPattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KindPattern {
    /// Empty for the core group; `*` and `*.example.com` are wildcards.
    pub group: String,
    /// `*` is a wildcard.
    pub kind: String,
}

impl Description {
    /// The plugin's own version.
    pub fn version(&self) -> &str {
        match (&self.rule, &self.templater, &self.reader) {
            (Some(rule), ..) => &rule.version,
            (_, Some(templater), _) => &templater.version,
            (.., Some(reader)) => &reader.version,
            _ => "",
        }
    }

    pub fn judges(&self, group: &str, kind: &str) -> bool {
        (self.rule.as_ref()).is_some_and(|rule| rule.judges(group, kind))
    }
}

impl RuleDescription {
    pub fn judges(&self, group: &str, kind: &str) -> bool {
        (self.kinds.iter()).any(|pattern| pattern.matches(group, kind))
    }
}

impl KindPattern {
    pub fn matches(&self, group: &str, kind: &str) -> bool {
        let group_matches = match self.group.strip_prefix('*') {
            Some(suffix) => group.ends_with(suffix),
            None => self.group == group,
        };
        group_matches && (self.kind == "*" || self.kind == kind)
    }
}

/// `apps/Deployment`, or `ConfigMap` in the core group.
impl std::fmt::Display for KindPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.kind),
            group => write!(f, "{group}/{}", self.kind),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_groups_and_kinds() {
        let cases = [
            ("exact", ("a.io", "A"), ("a.io", "A"), true),
            ("another kind", ("a.io", "A"), ("a.io", "B"), false),
            ("core is no wildcard", ("", "A"), ("a.io", "A"), false),
            ("any kind", ("a.io", "*"), ("a.io", "B"), true),
            ("any group has core", ("*", "A"), ("", "A"), true),
            ("a subgroup", ("*.a.io", "*"), ("x.y.a.io", "A"), true),
            ("the parent group", ("*.a.io", "*"), ("a.io", "A"), false),
            ("a lookalike", ("*.a.io", "*"), ("xa.io", "A"), false),
        ];
        for (name, pattern, (group, kind), want) in cases {
            let pattern = KindPattern {
                group: pattern.0.into(),
                kind: pattern.1.into(),
            };
            assert_eq!(pattern.matches(group, kind), want, "{name}");
        }
    }
}

//! The documents in which an app names the plugins that it needs, and configures them.
//!
//! They have no field for a grant: only the person who runs Belay gives those.

use belay_manifest::{Document, InputError, Object, Origin};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

const GROUP: &str = "belay.dev";
const VERSION: &str = "v1";
/// The plugin that a `WaitRules` document configures.
const CEL: &str = "cel";

/// One plugin, as an app asks for it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Need {
    pub name: String,
    /// `sha256:...`, of the component.
    pub digest: Option<String>,
    /// An OCI reference. It comes only with a digest.
    pub source: Option<String>,
    pub config: Option<Value>,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plugins {
    plugins: Vec<Need>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WaitRules {
    /// Read by the plugin.
    #[serde(rename = "healthCheckExprs")]
    _entries: Vec<IgnoredAny>,
}

/// Whether this is a `Plugins` document, which a templater may not make.
pub fn names_plugins(object: &Object) -> bool {
    object.group_kind() == (GROUP, "Plugins")
}

/// Whether this is a `Plugins` or `WaitRules` document, and so not to be applied.
pub fn states_needs(object: &Object) -> bool {
    names_plugins(object) || object.group_kind() == (GROUP, "WaitRules")
}

/// What `documents` ask for, in their order.
pub fn needs_of(documents: &[Document]) -> Result<Vec<Need>, InputError> {
    let mut all = Vec::new();
    for Document { origin, object } in documents.iter().filter(|it| states_needs(&it.object)) {
        let needs = read(object)
            .map_err(|problem| origin.error(format!("{}: {problem}", object.kind())))?;
        all.extend(needs.into_iter().map(|need| Need {
            origin: origin.clone(),
            ..need
        }));
    }
    Ok(all)
}

fn read(object: &Object) -> Result<Vec<Need>, String> {
    if object.version() != VERSION {
        return Err(format!("`apiVersion` must be {GROUP}/{VERSION}"));
    }
    let mut body = object.clone();
    for field in ["apiVersion", "kind", "metadata"] {
        body.remove(&[field]);
    }
    if !names_plugins(object) {
        parse::<WaitRules>(&body)?;
        return Ok(vec![Need {
            name: CEL.into(),
            config: Some(json!(body.0)),
            ..Need::default()
        }]);
    }
    let Plugins { plugins } = parse(&body)?;
    for (index, need) in plugins.iter().enumerate() {
        need.check()
            .map_err(|problem| format!("`plugins[{index}]`: {problem}"))?;
    }
    Ok(plugins)
}

fn parse<T: DeserializeOwned>(body: &Object) -> Result<T, String> {
    serde_path_to_error::deserialize(&body.0).map_err(|error| match error.path().iter().next() {
        Some(_) => format!("`{}`: {}", error.path(), error.inner()),
        None => error.inner().to_string(),
    })
}

impl Need {
    fn check(&self) -> Result<(), &'static str> {
        // The name of a pulled plugin becomes a file's.
        if self.name.is_empty() || self.name.starts_with('.') || self.name.contains(['/', '\\']) {
            return Err("`name` must be a plugin's name, not a path");
        }
        match (&self.digest, &self.source) {
            (Some(digest), _) if !is_digest(digest) => {
                Err("`digest` must be `sha256:` and 64 hexadecimal digits in lower case")
            }
            (None, Some(_)) => Err("`source` needs a `digest`"),
            _ => Ok(()),
        }
    }
}

fn is_digest(text: &str) -> bool {
    let hex = text.strip_prefix("sha256:").unwrap_or_default();
    let is_digit = |it: u8| matches!(it, b'0'..=b'9' | b'a'..=b'f');
    hex.len() == 64 && hex.bytes().all(is_digit)
}

#[cfg(test)]
mod tests {
    use belay_manifest::Reader;

    use super::*;

    fn needs(fields: &str) -> Result<Vec<Need>, String> {
        let text = format!("apiVersion: belay.dev/v1\n{fields}");
        let documents = Reader::new(false).objects("p.yml", &text).unwrap();
        needs_of(&documents).map_err(|error| error.to_string())
    }

    #[test]
    fn wait_rules_are_short_for_configuring_cel() {
        assert_eq!(
            needs("kind: WaitRules\nmetadata: {name: any}\nhealthCheckExprs: [{kind: A}]").unwrap(),
            needs("kind: Plugins\nplugins: [{name: cel, config: {healthCheckExprs: [{kind: A}]}}]")
                .unwrap()
        );
    }

    #[test]
    fn mistakes_name_the_file_and_the_field() {
        let cases = [
            ("no list", "", "missing field `plugins`"),
            ("no name", "plugins: [{}]", "`plugins[0]`: missing field"),
            ("a path", "plugins: [{name: ../a}]", "not a path"),
            ("a grant", "plugins: [{name: a, grants: []}]", "`grants`"),
            ("short", "plugins: [{name: a, digest: sha256:1}]", "64 hex"),
            ("unpinned", "plugins: [{name: a, source: b}]", "a `digest`"),
        ];
        for (name, fields, want) in cases {
            let error = needs(&format!("kind: Plugins\n{fields}")).unwrap_err();
            let is_placed = error.starts_with("p.yml:1: Plugins: ");
            assert!(is_placed && error.contains(want), "{name}: {error}");
        }
        let error = needs("kind: WaitRules\nspec: {}").unwrap_err();
        assert!(error.contains("unknown field `spec`"), "{error}");
    }
}

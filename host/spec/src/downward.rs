//! Values that an App takes from its own metadata and from its cluster.

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Resource;

/// The release whose resources Belay serves, for whatever asks for kapp-controller's version.
pub const KAPP_CONTROLLER_VERSION: &str = "0.53.1";
const FIELDS: [&str; 5] = ["name", "namespace", "uid", "labels", "annotations"];

/// One value.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub struct DownwardItem {
    /// Where the value goes. Dots nest.
    pub name: String,
    /// A field of the App's metadata.
    pub field_path: Option<String>,
    pub kubernetes_version: Option<Version>,
    pub kapp_controller_version: Option<Version>,
    #[serde(rename = "kubernetesAPIs")]
    pub kubernetes_apis: Option<Apis>,
}

/// A version.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Version {
    /// By default, the true one.
    pub version: String,
}

/// API versions.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Apis {
    /// By default, those that the cluster serves.
    pub group_versions: Option<Vec<String>>,
}

impl Resource {
    pub fn field(&self, path: &str) -> Result<Value> {
        let keys = metadata_keys(path)?;
        let value = keys
            .iter()
            .try_fold(&self.metadata, |map, key| map.get(key));
        (value.cloned()).with_context(|| format!("the App has nothing at `{path}`"))
    }
}

impl DownwardItem {
    pub fn check(&self) -> Result<()> {
        let given = [
            self.field_path.is_some(),
            self.kubernetes_version.is_some(),
            self.kapp_controller_version.is_some(),
            self.kubernetes_apis.is_some(),
        ];
        ensure!(
            given.into_iter().filter(|it| *it).count() == 1,
            "a downwardAPI item needs exactly one of fieldPath, kubernetesVersion, \
             kappControllerVersion and kubernetesAPIs"
        );
        ensure!(
            !split(&self.name).contains(&String::new()),
            "the downwardAPI name `{}` has an empty part",
            self.name
        );
        self.field_path
            .iter()
            .try_for_each(|path| metadata_keys(path).map(drop))
    }

    /// Its value, nested under its name, on a cluster of that version with `served` APIs.
    pub fn values(
        &self,
        owner: &Resource,
        kube_version: Option<&str>,
        served: &[String],
    ) -> Result<Value> {
        let value = if let Some(path) = &self.field_path {
            owner.field(path)?
        } else if let Some(version) = &self.kubernetes_version {
            let live = kube_version.map(release);
            (version.given().or(live))
                .context("there is no cluster to ask for its version; pass --kube-version")?
                .into()
        } else if let Some(apis) = &self.kubernetes_apis {
            apis.or_served(served).into()
        } else {
            let given = self
                .kapp_controller_version
                .as_ref()
                .and_then(Version::given);
            given.unwrap_or(KAPP_CONTROLLER_VERSION).into()
        };
        let keys = split(&self.name).into_iter().rev();
        Ok(keys.fold(value, |value, key| json!({key: value})))
    }
}

impl Version {
    pub fn given(&self) -> Option<&str> {
        Some(self.version.as_str()).filter(|it| !it.is_empty())
    }
}

impl Apis {
    pub fn or_served(&self, served: &[String]) -> Vec<String> {
        // A kind starts with a capital, and a version does not.
        let is_version = |api: &&String| !api.contains(char::is_uppercase);
        let served = || served.iter().filter(is_version).cloned().collect();
        self.group_versions.clone().unwrap_or_else(served)
    }
}

/// `v1.34.3-eks-1` as `1.34.3`.
fn release(version: &str) -> &str {
    let version = version.trim_start_matches('v');
    version.split(['-', '+']).next().unwrap_or(version)
}

/// The keys below `metadata` in a path such as `{.metadata.labels['a\.b/c']}`.
fn metadata_keys(path: &str) -> Result<Vec<String>> {
    let bare = path.trim_matches(['{', '}']).trim_start_matches('.');
    let (dotted, subscript) = match bare.strip_suffix(']').and_then(|it| it.split_once('[')) {
        Some((dotted, key)) => (
            dotted,
            Some(key.trim_matches(['\'', '"']).replace("\\.", ".")),
        ),
        None => (bare, None),
    };
    let keys: Vec<_> = split(dotted).into_iter().chain(subscript).collect();
    match keys.as_slice() {
        [top, field, ..] if top == "metadata" && FIELDS.contains(&field.as_str()) => {
            Ok(keys[1..].into())
        }
        _ => bail!(
            "the fieldPath `{path}` is none of metadata.{}",
            FIELDS.join(", ")
        ),
    }
}

/// At each dot that has no backslash before it.
fn split(name: &str) -> Vec<String> {
    let (mut parts, mut part, mut letters) = (Vec::new(), String::new(), name.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '.' => parts.push(std::mem::take(&mut part)),
            '\\' => part.push(letters.next().unwrap_or(letter)),
            _ => part.push(letter),
        }
    }
    parts.push(part);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_becomes_nested_values_or_says_why_not() {
        let metadata = json!({"name": "shop", "labels": {"a.b/c": "x"}, "finalizers": []});
        let served = ["apps/v1", "apps/v1/Deployment", "v1", "v1/Pod"].map(Into::into);
        let field = |path| json!({"name": "n", "fieldPath": path});
        let cases = [
            (
                json!({"name": r"a.b\.c", "fieldPath": "metadata.name"}),
                r#"{"a":{"b.c":"shop"}}"#,
            ),
            (field("{.metadata.labels}"), r#"{"n":{"a.b/c":"x"}}"#),
            (field(r"metadata.labels['a\.b/c']"), r#"{"n":"x"}"#),
            (field(r"metadata.labels.a\.b/c"), r#"{"n":"x"}"#),
            (field("metadata.labels['other']"), "has nothing at"),
            (field("metadata.finalizers"), "is none of"),
            (field("spec.cluster"), "is none of"),
            (
                json!({"name": "n", "kubernetesVersion": {}}),
                r#"{"n":"1.34.3"}"#,
            ),
            (
                json!({"name": "n", "kubernetesVersion": {"version": "1.2.3"}}),
                r#"{"n":"1.2.3"}"#,
            ),
            (
                json!({"name": "n", "kubernetesAPIs": {}}),
                r#"{"n":["apps/v1","v1"]}"#,
            ),
            (
                json!({"name": "n", "kappControllerVersion": {}}),
                KAPP_CONTROLLER_VERSION,
            ),
            (json!({"name": "a..b", "kubernetesAPIs": {}}), "empty part"),
            (json!({"name": "n"}), "exactly one"),
        ];
        let owner = Resource {
            metadata,
            ..Resource::default()
        };
        for (item, want) in cases {
            let parsed: DownwardItem = serde_json::from_value(item.clone()).unwrap();
            let values = parsed
                .check()
                .and_then(|()| parsed.values(&owner, Some("v1.34.3-eks-1"), &served));
            let got = values.map_or_else(|it| it.to_string(), |it| it.to_string());
            assert!(got.contains(want), "{item}: {got}");
        }
    }
}

//! What turns an app's files into manifests.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Apis, DownwardItem, Inline, LocalRef, Version};

/// In a step's `paths`, the output of the step before.
pub const PREVIOUS: &str = "-";
/// The bundled templater that only decrypts, and so takes no values.
pub const DECRYPTOR: &str = "sops";

/// One run of a templater.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub struct Step {
    /// The plugin's name.
    pub name: String,
    /// The digest of its component, unless it is bundled.
    pub digest: Option<String>,
    /// The OCI repository to pull it from.
    pub source: Option<String>,
    /// A pull Secret for `source`, and for the tags that it resolves.
    pub secret_ref: Option<LocalRef>,
    /// What it reads of the app's tree. By default the output of the step before, or else all of it.
    pub paths: Vec<String>,
    /// More files, for this step alone.
    pub inline: Option<Inline>,
    /// The later wins.
    pub values: Vec<Values>,
    /// Each is `KEY=VALUE`.
    pub options: Vec<String>,
    /// Secrets whose keys become its secret inputs.
    pub secret_inputs: Vec<LocalRef>,
    pub offline: Option<Offline>,
}

/// Renders as for a first install with no cluster, so lookups find nothing.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Offline {
    /// Of the release. By default, the app's.
    pub name: String,
    pub namespace: String,
    /// Without it, the templater assumes a version.
    pub kubernetes_version: Option<Version>,
    /// These are added to those that the templater assumes.
    pub kubernetes_apis: Option<Apis>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Values {
    /// A Secret whose keys are files of values.
    SecretRef(LocalRef),
    /// A ConfigMap whose keys are files of values.
    ConfigMapRef(LocalRef),
    /// A file or a directory of the app's tree.
    Path(String),
    /// A local file or a URL.
    File(String),
    Inline(Map<String, Value>),
    Downward(DownwardItem),
    /// `KEY=VALUE`.
    Set(String),
    SetString(String),
    SetJson(String),
    /// `KEY=FILE`, or several with commas between.
    SetFile(String),
    /// YAML, and the name of the file that it came from.
    Text {
        name: String,
        text: String,
    },
    /// YAML that is treated as secret.
    Secret(String),
}

impl Step {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }
}

/// The step that an argument's `NAME:` prefix names, if any, and the argument without that.
pub fn route<'a>(names: &[&str], argument: &'a str) -> (Option<usize>, &'a str) {
    let prefixed = argument.split_once(':').and_then(|(prefix, rest)| {
        Some((Some(names.iter().rposition(|name| *name == prefix)?), rest))
    });
    prefixed.unwrap_or((None, argument))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_templater_in_use_is_a_prefix() {
        let cases = [
            ("x.yaml", (None, "x.yaml")),
            ("b:x.yaml", (Some(1), "x.yaml")),
            ("b:image=c:1", (Some(1), "image=c:1")),
            ("image=b:1", (None, "image=b:1")),
            ("http://host/x", (None, "http://host/x")),
        ];
        for (argument, want) in cases {
            assert_eq!(route(&["a", "b"], argument), want, "{argument}");
        }
    }
}

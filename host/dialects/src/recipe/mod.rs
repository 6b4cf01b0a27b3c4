//! The fields of `spec.fetch` and `spec.template`, spelt as kapp-controller spells them.
//!
//! Stored digests cover how these types are serialized, so a new field is skipped while it is unset.

mod convert;

use belay_spec::{
    Apis, Chart, Cosigner, DownwardItem, Git, Http, Image, Inline, Local, LocalRef, Selection,
    Version,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const MOST_STEPS: usize = 32;
const SOURCES: [&str; 7] = [
    "inline",
    "http",
    "git",
    "image",
    "imgpkgBundle",
    "helmChart",
    "local",
];

type Anything = Map<String, Value>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Recipe {
    /// Where the files come from.
    #[schemars(length(min = 1, max = MOST_STEPS))]
    pub fetch: Vec<FetchStep>,
    /// What turns the files into manifests, in order. By default, marker files choose.
    #[schemars(length(max = MOST_STEPS))]
    pub template: Vec<TemplateStep>,
}

/// Exactly one source.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("oneOf" = SOURCES.map(|name| json!({"required": [name]}))))]
pub struct FetchStep {
    /// The directory that its files land in.
    pub path: String,
    pub inline: Option<Inline>,
    pub http: Option<Http>,
    pub git: Option<Git>,
    pub image: Option<Image>,
    pub imgpkg_bundle: Option<Bundle>,
    pub helm_chart: Option<Chart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<Local>,
    /// Requires a signature by one of these, of an image, a bundle or a chart in a registry.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cosign: Vec<Cosigner>,
}

/// An imgpkg bundle.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["image"]))]
pub struct Bundle {
    /// A repository with a tag or a digest.
    pub image: String,
    pub tag_selection: Option<Selection>,
    /// A Secret with `.dockerconfigjson`, `token`, or `username` and `password`.
    pub secret_ref: Option<LocalRef>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum TemplateStep {
    /// Renders with ytt.
    Ytt(Ytt),
    /// Renders a chart as `helm template` does.
    HelmTemplate(HelmTemplate),
    /// Pins images to digests.
    Kbld(Kbld),
    /// Gives the keys for all SOPS files, and renames each `NAME.sops.yaml` to `NAME.yaml`.
    Sops(Sops),
    /// Runs any templater.
    Plugin(PluginStep),
    /// Not supported.
    Cue(Anything),
    /// Not supported.
    Jsonnet(Anything),
    /// Not supported; use `plugin: {name: kustomize}`.
    Kustomize(Anything),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ytt {
    /// The files and directories to read; `-` is the output of the step before.
    pub paths: Vec<String>,
    pub inline: Option<Inline>,
    /// Values; the later wins.
    pub values_from: Vec<ValuesSource>,
    /// As ytt's `--file-mark`.
    pub file_marks: Vec<String>,
    /// Allow ordinary comments in templates.
    pub ignore_unknown_comments: bool,
    /// Refuses YAML that can be read in several ways, as `ytt --strict` does.
    pub strict: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HelmTemplate {
    /// The chart's directory.
    pub path: String,
    /// The release's name. By default, the App's.
    pub name: String,
    /// The release's namespace. By default, the App's.
    pub namespace: String,
    /// Values; the later wins.
    pub values_from: Vec<ValuesSource>,
    pub kubernetes_version: Option<Version>,
    #[serde(rename = "kubernetesAPIs")]
    pub kubernetes_apis: Option<Apis>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Kbld {
    /// The files and directories to read; `-` is the output of the step before.
    pub paths: Vec<String>,
    /// A pull Secret for resolving tags.
    pub secret_ref: Option<LocalRef>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Sops {
    /// The files and directories to read.
    pub paths: Vec<String>,
    /// A Secret with age, SSH or PGP keys, or with a login for Vault or a cloud's KMS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<LocalRef>,
    pub age: Option<PrivateKeys>,
    pub pgp: Option<PrivateKeys>,
}

/// The keys, as kapp-controller names them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PrivateKeys {
    /// The same as the step's `secretRef`.
    pub private_keys_secret_ref: LocalRef,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub struct PluginStep {
    /// The plugin's name.
    pub name: String,
    /// The digest of its component, unless it is bundled.
    pub digest: Option<String>,
    /// The OCI repository to pull it from.
    pub source: Option<String>,
    /// A pull Secret for `source`.
    pub secret_ref: Option<LocalRef>,
    /// The files and directories to read; `-` is the output of the step before.
    pub paths: Vec<String>,
    /// Values; the later wins.
    pub values_from: Vec<ValuesSource>,
    /// Each is `KEY=VALUE`.
    pub options: Vec<String>,
    /// Its secret inputs, if it is granted any.
    pub secret_inputs: Vec<LocalRef>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ValuesSource {
    /// A Secret whose keys are files of values.
    SecretRef(LocalRef),
    /// A ConfigMap whose keys are files of values.
    ConfigMapRef(LocalRef),
    /// A fetched file of values.
    Path(String),
    /// Facts about the App and its cluster.
    #[serde(rename = "downwardAPI")]
    DownwardApi(Downward),
    /// The values themselves.
    Inline(Anything),
    /// YAML from a controller, which no resource can state. It is treated as secret, so
    /// `version`, which must change whenever it does, stands for it in the fingerprint.
    #[serde(skip_deserializing)]
    Given {
        #[serde(skip)]
        text: String,
        version: String,
    },
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Downward {
    /// The values.
    pub items: Vec<DownwardItem>,
}

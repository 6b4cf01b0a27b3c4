//! The spec of a Stack, and its CRD.

use belay_dialects::recipe::FetchStep;
use belay_spec::schema::structural;
use belay_spec::{LocalRef, Span};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::STACK;
use super::status::Status;
use crate::app::gate::GateSpec;
use crate::native;
use crate::schema::{self, age, column, root, wide_column, with, without};

pub const SOURCES: [&str; 4] = ["git", "http", "image", "inline"];
/// The fields that each App gets as they are.
pub const INHERITED: [&str; 6] = [
    "serviceAccountName",
    "cluster",
    "syncPeriod",
    "drift",
    "requireApproval",
    "windows",
];

/// Which stack to follow, and as whom.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// A stack file, a helmfile, or a Flux or Argo CD entry point in the source. By default, its root.
    pub path: String,
    /// By default, it is found from the path.
    pub reader: Option<Reader>,
    /// As `-e`.
    pub environment: Option<String>,
    /// As `--values`: files in the source.
    pub values: Vec<String>,
    /// As `--option`. Each is `READER.KEY=VALUE`.
    pub options: Vec<String>,
    /// For apps that name no namespace. By default, that of the Stack or its kubeconfig.
    pub default_namespace: Option<String>,
    /// What the stack calls the context of this cluster. Apps of other contexts are not deployed.
    pub context: Option<String>,
    /// What the stack calls the URL of this cluster. Apps of other servers are not deployed.
    pub server: Option<String>,
    pub sops: Option<Sops>,
    /// Delete an app that has left the stack, and keep its stored data.
    pub prune: bool,
    /// Deleting the Stack deletes its apps, and keeps their stored data.
    pub delete_apps: bool,
    /// The source is not read, and every App is paused.
    pub paused: bool,
    /// How often the source is polled.
    pub sync_period: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Reader {
    /// The plugin's name.
    pub name: String,
    /// The digest of its component, unless it is bundled.
    pub digest: Option<String>,
    /// The OCI repository to pull it from.
    pub source: Option<String>,
}

/// The keys for SOPS files.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sops {
    pub secret_ref: LocalRef,
}

fn spec() -> Value {
    let mut source = without(
        structural::<FetchStep>(),
        &["path", "local", "helmChart", "imgpkgBundle"],
    );
    source["oneOf"] = json!(SOURCES.map(|name| json!({"required": [name]})));
    let of_app = native::definition::spec();
    let mut cluster = without(of_app["properties"]["cluster"].clone(), &["namespace"]);
    cluster["description"] = "The Stack acts as the user of a kubeconfig.".into();
    let mut account = of_app["properties"]["serviceAccountName"].clone();
    account["description"] = "The Stack acts as this account of its namespace.".into();
    let own = json!({
        "required": ["source"],
        "properties": {"source": source, "serviceAccountName": account, "cluster": cluster},
        "x-kubernetes-validations": [native::definition::one_identity()],
    });
    with(with(structural::<GateSpec>(), structural::<Spec>()), own)
}

pub fn definition() -> Value {
    let about = json!({
        "description": "A set of apps in a repository, for each of which Belay keeps an App.",
        "x-kubernetes-validations": [
            {"rule": "size(self.metadata.name) <= 63", "message": "the name is over 63 characters"},
        ],
    });
    let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let columns = [
        column("Ready", "string", &ready("status")),
        column("Reason", "string", &ready("reason")),
        wide_column("Source", ".status.sourceRevision"),
        column("Summary", "string", ".status.summary"),
        age("Age"),
    ];
    let root = with(root(spec(), structural::<Status>()), about);
    schema::definition(STACK, json!({"shortNames": ["bstack"]}), root, &columns)
}

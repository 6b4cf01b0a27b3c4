//! The CRDs of the four packaging kinds.
#![expect(
    dead_code,
    reason = "packages pass through as JSON, cut to these schemas"
)]

use belay_dialects::Controls;
use belay_dialects::recipe::FetchStep;
use belay_spec::Semver;
use belay_spec::schema::{Time, structural};
use schemars::JsonSchema;
use serde_json::{Map, Value, json};

use super::{INSTALL, METADATA, PACKAGE, REPOSITORY, install};
use crate::carvel;
use crate::kind::Kind;
use crate::schema::{age, column, definition, root, without};

const SEMVER: &str =
    r"^(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$";
const THREE_PARTS: &str = r"^[a-z0-9-]+(\.[a-z0-9-]+){2,}$";
const DESCRIPTION: (&str, &str) = ("Description", ".status.friendlyDescription");

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetadataSpec {
    display_name: Option<String>,
    short_description: Option<String>,
    long_description: Option<String>,
    #[serde(rename = "iconSVGBase64")]
    icon: Option<String>,
    provider_name: Option<String>,
    maintainers: Option<Vec<Maintainer>>,
    categories: Option<Vec<String>>,
    support_description: Option<String>,
}

#[derive(JsonSchema)]
struct Maintainer {
    name: Option<String>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PackageSpec {
    #[schemars(length(max = 253), extend("pattern" = THREE_PARTS))]
    ref_name: String,
    #[schemars(extend("pattern" = SEMVER))]
    version: String,
    template: Option<Template>,
    values_schema: Option<ValuesSchema>,
    licenses: Option<Vec<String>>,
    released_at: Option<Time>,
    release_notes: Option<String>,
    capacity_requirements_description: Option<String>,
    included_software: Option<Vec<Software>>,
    kubernetes_version_selection: Option<Constraints>,
    kapp_controller_version_selection: Option<Constraints>,
}

#[derive(JsonSchema)]
struct Template {
    /// An App's spec. It is checked when it is installed.
    spec: Option<Map<String, Value>>,
}

#[derive(JsonSchema)]
struct ValuesSchema {
    #[serde(rename = "openAPIv3")]
    open_api: Option<Map<String, Value>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Software {
    display_name: Option<String>,
    version: Option<String>,
    description: Option<String>,
}

#[derive(JsonSchema)]
struct Constraints {
    constraints: Option<String>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct InstallSpec {
    #[serde(flatten)]
    controls: Controls,
    package_ref: Option<PackageRef>,
    values: Option<Vec<Values>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PackageRef {
    ref_name: Option<String>,
    version_selection: Option<Semver>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Values {
    secret_ref: Option<ValuesSecret>,
}

#[derive(JsonSchema)]
struct ValuesSecret {
    name: Option<String>,
    /// Has no effect: every key is read.
    key: Option<String>,
}

pub fn all() -> Vec<Value> {
    vec![package(), metadata(), install(), repository()]
}

fn define(kind: Kind, short_name: &str, root: Value, columns: &[(&str, &str)]) -> Value {
    let as_text = |(name, path): &(&str, &str)| column(name, "string", path);
    let columns = Vec::from_iter(columns.iter().map(as_text).chain([age("Age")]));
    let names = json!({"shortNames": [short_name], "categories": ["carvel"]});
    definition(kind, names, root, &columns)
}

fn metadata() -> Value {
    let name = json!({"type": "string", "pattern": THREE_PARTS});
    let metadata = json!({"type": "object", "properties": {"name": name}});
    let root = json!({"properties": {"metadata": metadata, "spec": structural::<MetadataSpec>()}});
    let columns = [
        ("Display Name", ".spec.displayName"),
        ("Short Description", ".spec.shortDescription"),
    ];
    define(METADATA, "pkgm", root, &columns)
}

fn package() -> Value {
    let root = json!({
        "required": ["spec"],
        "properties": {"spec": structural::<PackageSpec>()},
        "x-kubernetes-validations": [{
            "rule": "self.metadata.name.startsWith(self.spec.refName + '.')",
            "message": "the name must be spec.refName, a dot, and the version",
        }],
    });
    let columns = [
        ("PackageMetadata Name", ".spec.refName"),
        ("Version", ".spec.version"),
    ];
    let mut package = define(PACKAGE, "pkg", root, &columns);
    package["spec"]["versions"][0]["selectableFields"] = json!([{"jsonPath": ".spec.refName"}]);
    package
}

fn install() -> Value {
    let columns = [
        ("Package name", ".spec.packageRef.refName"),
        ("Package version", ".status.version"),
        DESCRIPTION,
    ];
    let root = root(structural::<InstallSpec>(), structural::<install::Status>());
    define(INSTALL, "pkgi", root, &columns)
}

fn repository() -> Value {
    let mut fetch = without(structural::<FetchStep>(), &["helmChart", "local", "path"]);
    carvel::loosen(&mut fetch);
    let fields =
        json!({"fetch": fetch, "syncPeriod": {"type": "string"}, "paused": {"type": "boolean"}});
    let spec = json!({"type": "object", "required": ["fetch"], "properties": fields});
    let status = structural::<carvel::status::Status>();
    let root = root(spec, without(status, &["inspect", "managedAppName"]));
    define(REPOSITORY, "pkgr", root, &[DESCRIPTION])
}

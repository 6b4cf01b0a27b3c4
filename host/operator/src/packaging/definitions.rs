//! The CRDs of the four packaging kinds.

use belay_dialects::recipe::FetchStep;
use belay_spec::schema::structural;
use serde_json::{Value, json};

use super::{INSTALL, METADATA, PACKAGE, REPOSITORY};
use crate::carvel;
use crate::kind::Kind;
use crate::schema::{column, definition, described, flag, list, object, text, time, with};

const SEMVER: &str =
    r"^(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$";
const THREE_PARTS: &str = r"^[a-z0-9-]+(\.[a-z0-9-]+){2,}$";

pub fn all() -> Vec<Value> {
    let mut package = package();
    package["spec"]["versions"][0]["selectableFields"] = json!([{"jsonPath": ".spec.refName"}]);
    vec![package, metadata(), install(), repository()]
}

fn define(kind: Kind, short_name: &str, schema: Value, columns: &[(&str, &str)]) -> Value {
    let columns = columns
        .iter()
        .map(|(name, path)| column(name, "string", path));
    let columns = columns.chain([column("Age", "date", ".metadata.creationTimestamp")]);
    let mut definition = definition(kind, schema, columns.collect());
    definition["spec"]["names"]["shortNames"] = json!([short_name]);
    definition["spec"]["names"]["categories"] = json!(["carvel"]);
    definition
}

fn with_spec(spec: Value, status: Option<Value>) -> Value {
    let root = match status {
        Some(status) => object([("spec", spec), ("status", status)]),
        None => object([("spec", spec)]),
    };
    with(root, json!({"required": ["spec"]}))
}

/// `schema` with only these of its properties, or without them.
fn filtered(mut schema: Value, names: &str, keep: bool) -> Value {
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.retain(|key, _| names.split(' ').any(|name| name == key) == keep);
    }
    schema
}

pub fn metadata_spec() -> Value {
    object([
        ("displayName", text()),
        ("shortDescription", text()),
        ("longDescription", text()),
        ("iconSVGBase64", text()),
        ("providerName", text()),
        ("maintainers", list(object([("name", text())]))),
        ("categories", list(text())),
        ("supportDescription", text()),
    ])
}

fn metadata() -> Value {
    let name = object([("name", with(text(), json!({"pattern": THREE_PARTS})))]);
    let columns = [
        ("Display Name", ".spec.displayName"),
        ("Short Description", ".spec.shortDescription"),
    ];
    define(
        METADATA,
        "pkgm",
        object([("metadata", name), ("spec", metadata_spec())]),
        &columns,
    )
}

pub fn package_spec() -> Value {
    let anything = || json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let constraints = || object([("constraints", text())]);
    let template = object([(
        "spec",
        described(
            "An App's spec. It is checked when it is installed.",
            anything(),
        ),
    )]);
    let spec = object([
        (
            "refName",
            with(text(), json!({"pattern": THREE_PARTS, "maxLength": 253})),
        ),
        ("version", with(text(), json!({"pattern": SEMVER}))),
        ("template", template),
        ("valuesSchema", object([("openAPIv3", anything())])),
        ("licenses", list(text())),
        ("releasedAt", time()),
        ("releaseNotes", text()),
        ("capacityRequirementsDescription", text()),
        (
            "includedSoftware",
            list(object(
                ["displayName", "version", "description"].map(|it| (it, text())),
            )),
        ),
        ("kubernetesVersionSelection", constraints()),
        ("kappControllerVersionSelection", constraints()),
    ]);
    with(spec, json!({"required": ["refName", "version"]}))
}

fn package() -> Value {
    let naming = json!({"x-kubernetes-validations": [{
        "rule": "self.metadata.name.startsWith(self.spec.refName + '.')",
        "message": "the name must be spec.refName, a dot, and the version",
    }]});
    let columns = [
        ("PackageMetadata Name", ".spec.refName"),
        ("Version", ".spec.version"),
    ];
    define(
        PACKAGE,
        "pkg",
        with(with_spec(package_spec(), None), naming),
        &columns,
    )
}

fn install() -> Value {
    let mut spec = filtered(carvel::spec_schema(), "fetch template deploy", false);
    let selection = object([
        ("constraints", text()),
        ("prereleases", object([("identifiers", list(text()))])),
    ]);
    spec["properties"]["packageRef"] =
        object([("refName", text()), ("versionSelection", selection)]);
    let secret = object([
        ("name", text()),
        (
            "key",
            described("Has no effect: every key is read.", text()),
        ),
    ]);
    spec["properties"]["values"] = list(object([("secretRef", secret)]));
    let mut status = filtered(
        carvel::status_schema(),
        "observedGeneration conditions friendlyDescription usefulErrorMessage",
        true,
    );
    status["properties"]["version"] = described("The version that is selected.", text());
    status["properties"]["lastAttemptedVersion"] =
        described("The version that the App was last given.", text());
    let columns = [
        ("Package name", ".spec.packageRef.refName"),
        ("Package version", ".status.version"),
        ("Description", ".status.friendlyDescription"),
    ];
    define(INSTALL, "pkgi", with_spec(spec, Some(status)), &columns)
}

fn repository() -> Value {
    let mut fetch = filtered(structural::<FetchStep>(), "helmChart local path", false);
    carvel::loosen(&mut fetch);
    let spec = object([("fetch", fetch), ("syncPeriod", text()), ("paused", flag())]);
    let spec = with(spec, json!({"required": ["fetch"]}));
    let status = filtered(carvel::status_schema(), "inspect managedAppName", false);
    define(
        REPOSITORY,
        "pkgr",
        with_spec(spec, Some(status)),
        &[("Description", ".status.friendlyDescription")],
    )
}

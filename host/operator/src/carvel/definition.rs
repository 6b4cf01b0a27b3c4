//! The CRD of kapp-controller's App, for a cluster that has none.

use belay_dialects::carvel::Deploy;
use belay_spec::schema::structural;
use serde_json::{Value, json};

use super::APP;
use crate::app::common;
use crate::schema::{self, column, flag, integer, list, object, text, time, with};

/// kapp-controller's takes whatever has the right types, and leaves the rest to the status.
pub fn loosen(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    keywords.retain(|key, _| {
        !(key == "required" || key == "oneOf" || key.starts_with("min") || key.starts_with("max"))
    });
    keywords.get_mut("items").into_iter().for_each(loosen);
    let fields = keywords
        .get_mut("properties")
        .and_then(Value::as_object_mut);
    fields
        .into_iter()
        .flatten()
        .for_each(|(_, field)| loosen(field));
}

pub fn spec_schema() -> Value {
    let mut spec = common::spec_schema();
    spec["properties"]["deploy"] = structural::<Vec<Deploy>>();
    loosen(&mut spec);
    spec
}

pub fn status_schema() -> Value {
    let step = object([
        ("exitCode", integer()),
        ("error", text()),
        ("stdout", text()),
        ("stderr", text()),
        ("startedAt", time()),
        ("updatedAt", time()),
    ]);
    let associated = object([
        ("label", text()),
        ("namespaces", list(text())),
        (
            "groupKinds",
            list(object([("group", text()), ("kind", text())])),
        ),
    ]);
    let mut deploy = step.clone();
    deploy["properties"]["finished"] = flag();
    deploy["properties"]["kapp"] = object([("associatedResources", associated)]);
    let condition = object(["type", "status", "reason", "message"].map(|name| (name, text())));
    object([
        ("observedGeneration", integer()),
        ("conditions", list(condition)),
        ("friendlyDescription", text()),
        ("usefulErrorMessage", text()),
        ("managedAppName", text()),
        ("consecutiveReconcileSuccesses", integer()),
        ("consecutiveReconcileFailures", integer()),
        ("fetch", step.clone()),
        ("template", step.clone()),
        ("deploy", deploy),
        ("inspect", step),
    ])
}

pub fn definition() -> Value {
    let root = object([("spec", spec_schema()), ("status", status_schema())]);
    let columns = vec![
        column("Description", "string", ".status.friendlyDescription"),
        column("Since-Deploy", "date", ".status.deploy.startedAt"),
        column("Age", "date", ".metadata.creationTimestamp"),
    ];
    let mut definition =
        schema::definition(APP, with(root, json!({"required": ["spec"]})), columns);
    definition["spec"]["names"]["categories"] = json!(["carvel"]);
    definition
}

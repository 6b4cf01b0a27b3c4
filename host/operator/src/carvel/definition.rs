//! The CRD of kapp-controller's App, for a cluster that has none.

use belay_dialects::carvel::Deploy;
use belay_spec::schema::structural;
use serde_json::{Value, json};

use super::APP;
use super::status::Status;
use crate::app::common;
use crate::schema::{self, age, column, root};

/// kapp-controller's takes whatever has the right types, and leaves the rest to the status.
pub fn loosen(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    keywords.retain(|key, _| {
        !(key == "required" || key == "oneOf" || key.starts_with("min") || key.starts_with("max"))
    });
    keywords.get_mut("items").into_iter().for_each(loosen);
    if let Some(Value::Object(fields)) = keywords.get_mut("properties") {
        fields.values_mut().for_each(loosen);
    }
}

pub fn spec_schema() -> Value {
    let mut spec = common::spec_schema();
    spec["properties"]["deploy"] = structural::<Vec<Deploy>>();
    loosen(&mut spec);
    spec
}

pub fn definition() -> Value {
    let columns = [
        column("Description", "string", ".status.friendlyDescription"),
        column("Since-Deploy", "date", ".status.deploy.startedAt"),
        age("Age"),
    ];
    let root = root(spec_schema(), structural::<Status>());
    schema::definition(APP, json!({"categories": ["carvel"]}), root, &columns)
}

//! The CRD of Belay's App. It is stricter than kapp-controller's about the fields that they share.

use belay_spec::schema::structural;
use belay_spec::{Options, Span};
use serde_json::{Value, json};

use super::APP;
use super::status::Status;
use crate::app::common;
use crate::app::gate::GateSpec;
use crate::app::member::MemberSpec;
use crate::schema::{self, age, column, root, wide_column, with};

const LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";

fn name(longest: u32) -> Value {
    json!({"type": "string", "pattern": format!(r"^{LABEL}(\.{LABEL})*$"), "maxLength": longest})
}

fn described(description: &str, schema: Value) -> Value {
    with(schema, json!({"description": description}))
}

/// The rule that `field`, which is empty unless the spec `has` it, stays as it is.
fn immutable(name: &str, has: &str, field: &str) -> Value {
    let of_self = format!("({has} ? {field} : '')");
    json!({
        "rule": format!("{of_self} == {}", of_self.replace("self.", "oldSelf.")),
        "message": format!("{name} cannot change, as the app's records would be left behind"),
    })
}

pub fn one_identity() -> Value {
    json!({
        "rule": "has(self.serviceAccountName) != has(self.cluster)",
        "message": "set exactly one of serviceAccountName and cluster",
    })
}

pub fn spec() -> Value {
    let dependency =
        json!({"type": "object", "required": ["name"], "properties": {"name": name(253)}});
    let own = json!({
        "required": ["fetch"],
        "properties": {
            "dependsOn": described(
                "Apps of this namespace that must be ready before new input is deployed.",
                json!({"type": "array", "items": dependency, "maxItems": belay_stack::MOST_APPS}),
            ),
            "recordName": described("The app's name in its records. By default, the App's.", name(200)),
            "releaseName": described(
                "The release name that templaters see. By default, the one that they saw first.",
                name(200),
            ),
            "deploy": described(
                "Deploy options, which override the operator's defaults.",
                structural::<Options>(),
            ),
            "member": structural::<MemberSpec>(),
            "syncPeriod": structural::<Span>(),
            "serviceAccountName": name(253),
            "defaultNamespace": name(63),
            "cluster": {
                "required": ["kubeconfigSecretRef"],
                "properties": {"namespace": name(63), "kubeconfigSecretRef": {"required": ["name"]}},
            },
        },
        "x-kubernetes-validations": [
            one_identity(),
            immutable("recordName", "has(self.recordName)", "self.recordName"),
            immutable(
                "cluster.namespace",
                "has(self.cluster) && has(self.cluster.__namespace__)",
                "self.cluster.__namespace__",
            ),
        ],
    });
    with(with(structural::<GateSpec>(), common::spec_schema()), own)
}

pub fn definition() -> Value {
    let about = json!({
        "description": "An application that Belay fetches, renders and keeps deployed.",
        "x-kubernetes-validations": [
            {"rule": "size(self.metadata.name) <= 200", "message": "the name is over 200 characters"},
        ],
    });
    let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let columns = [
        column("Ready", "string", &ready("status")),
        column("Reason", "string", &ready("reason")),
        column("Revision", "integer", ".status.revision"),
        column("Running", "integer", ".status.running.revision"),
        wide_column("Version", ".status.running.chartVersion"),
        wide_column("Source", ".status.sourceRevision"),
        column("Summary", "string", ".status.summary"),
        age("Age"),
    ];
    let root = with(root(spec(), structural::<Status>()), about);
    schema::definition(APP, json!({"shortNames": ["bapp"]}), root, &columns)
}

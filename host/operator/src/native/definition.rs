//! The CRD of Belay's App.

use belay_spec::schema::structural;
use belay_spec::{Options, Span};
use serde_json::{Value, json};

use super::APP;
use crate::app::common;
use crate::schema::{self, column, described, integer, list, object, text, time, with};

const LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";

fn name(longest: u32) -> Value {
    with(
        text(),
        json!({"pattern": format!(r"^{LABEL}(\.{LABEL})*$"), "maxLength": longest}),
    )
}

fn requiring(field: &str, schema: Value) -> Value {
    with(schema, json!({"required": [field]}))
}

fn validated<const N: usize>(schema: Value, rules: [(&str, &str); N]) -> Value {
    let rules = rules.map(|(rule, message)| json!({"rule": rule, "message": message}));
    with(
        schema,
        json!({"x-kubernetes-validations": rules.as_slice()}),
    )
}

fn spec() -> Value {
    let mut spec = common::spec_schema();
    let fields = &mut spec["properties"];
    let needed = list(requiring("name", object([("name", name(253))])));
    fields["dependsOn"] = described(
        "Apps of this namespace that must be ready before new input is deployed.",
        with(needed, json!({"maxItems": 100})),
    );
    fields["recordName"] = described(
        "The app's name in its records. By default, the App's.",
        name(200),
    );
    fields["releaseName"] = described(
        "The release name that templaters see. By default, the one that they saw first.",
        name(200),
    );
    fields["deploy"] = described(
        "Deploy options, which override the operator's defaults.",
        structural::<Options>(),
    );
    for (path, more) in [
        ("/syncPeriod", structural::<Span>()),
        ("/serviceAccountName", name(253)),
        ("/defaultNamespace", name(63)),
        ("/cluster", json!({"required": ["kubeconfigSecretRef"]})),
        ("/cluster/properties/namespace", name(63)),
        (
            "/cluster/properties/kubeconfigSecretRef",
            json!({"required": ["name"]}),
        ),
    ] {
        if let Some(field) = fields.pointer_mut(path) {
            *field = with(field.take(), more);
        }
    }
    let or_empty = |has: &str, field: &str| {
        let of_self = format!("({has} ? {field} : '')");
        format!("{of_self} == {}", of_self.replace("self.", "oldSelf."))
    };
    let same_record = or_empty("has(self.recordName)", "self.recordName");
    let same_namespace = or_empty(
        "has(self.cluster) && has(self.cluster.__namespace__)",
        "self.cluster.__namespace__",
    );
    let rules = [
        (
            "has(self.serviceAccountName) != has(self.cluster)",
            "set exactly one of serviceAccountName and cluster",
        ),
        (
            &same_record,
            "recordName cannot change, as the app's records would be left behind",
        ),
        (
            &same_namespace,
            "cluster.namespace cannot change, as the app's records would be left behind",
        ),
    ];
    validated(requiring("fetch", spec), rules)
}

fn status() -> Value {
    let condition = object([
        ("type", text()),
        (
            "status",
            with(text(), json!({"enum": ["True", "False", "Unknown"]})),
        ),
        ("reason", text()),
        ("message", text()),
        ("observedGeneration", integer()),
        ("lastTransitionTime", time()),
    ]);
    let conditions = with(
        list(requiring("type", condition)),
        json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
    );
    let step = object([
        (
            "result",
            with(text(), json!({"enum": ["Running", "Succeeded", "Failed"]})),
        ),
        ("startedAt", time()),
        ("finishedAt", time()),
    ]);
    let steps = object(["fetch", "template", "deploy"].map(|name| (name, step.clone())));
    let revision = object([
        ("revision", integer()),
        ("chart", text()),
        ("chartVersion", text()),
        ("appVersion", text()),
        ("commit", text()),
        ("sourceRevision", text()),
        ("who", text()),
        ("startedAt", time()),
        ("outcome", text()),
        ("cause", text()),
    ]);
    let status = object([
        ("observedGeneration", integer()),
        ("conditions", conditions),
        (
            "summary",
            described("The App's state, in one line.", text()),
        ),
        (
            "sourceRevision",
            described("The revision of each source, as last fetched.", text()),
        ),
        (
            "revision",
            described("The app's newest revision.", integer()),
        ),
        (
            "running",
            described("The newest good revision.", revision.clone()),
        ),
        (
            "attempted",
            described("The last attempt to deploy the sources.", revision),
        ),
        (
            "steps",
            described("The steps that the last reconciliation reached.", steps),
        ),
        (
            "output",
            described(
                "The last lines of output from the last reconciliation.",
                list(text()),
            ),
        ),
        (
            "failures",
            described("How many reconciliations in a row have failed.", integer()),
        ),
    ]);
    // Or tools would take an App that no one has looked at for ready.
    with(status, json!({"default": {"observedGeneration": -1}}))
}

pub fn definition() -> Value {
    let root = requiring("spec", object([("spec", spec()), ("status", status())]));
    let root = described(
        "An application that Belay fetches, renders and keeps deployed.",
        root,
    );
    let root = validated(
        root,
        [(
            "size(self.metadata.name) <= 200",
            "the name is over 200 characters",
        )],
    );
    let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let columns = vec![
        column("Ready", "string", &ready("status")),
        column("Reason", "string", &ready("reason")),
        column("Revision", "integer", ".status.revision"),
        column("Running", "integer", ".status.running.revision"),
        with(
            column("Version", "string", ".status.running.chartVersion"),
            json!({"priority": 1}),
        ),
        with(
            column("Source", "string", ".status.sourceRevision"),
            json!({"priority": 1}),
        ),
        column("Summary", "string", ".status.summary"),
        column("Age", "date", ".metadata.creationTimestamp"),
    ];
    let mut definition = schema::definition(APP, root, columns);
    definition["spec"]["names"]["shortNames"] = json!(["bapp"]);
    definition
}

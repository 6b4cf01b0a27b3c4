//! What these tests share. Unless they say otherwise, their app is called `app`.

use serde_json::{Value, json};

pub use crate::support::manifests::*;
use crate::support::process::Call;
use crate::support::run::Run;
pub use crate::support::{Test, eventually};

pub const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

pub trait Edit {
    /// Merges mappings key by key, and replaces anything else. A null is kept as a value.
    fn with(self, patch: Value) -> Value;
    /// Sets the field at a JSON pointer whose parent exists.
    fn set(self, pointer: &str, value: impl Into<Value>) -> Value;
    fn annotated(self, key: &str, value: &str) -> Value;
    fn labelled(self, key: &str, value: &str) -> Value;
    fn inside(self, namespace: &str) -> Value;
    /// Sets a field of a workload's container.
    fn container(self, field: &str, value: Value) -> Value;
    /// Keeps a workload's pods from ever being scheduled.
    fn gated(self) -> Value;
}

impl Edit for Value {
    fn with(mut self, patch: Value) -> Value {
        match patch {
            Value::Object(fields) if self.is_object() => {
                for (key, value) in fields {
                    self[&key] = self[&key].take().with(value);
                }
                self
            }
            other => other,
        }
    }

    fn set(mut self, pointer: &str, value: impl Into<Value>) -> Value {
        let (parent, key) = pointer.rsplit_once('/').expect("a JSON pointer");
        self.pointer_mut(parent).expect("the parent exists")[key] = value.into();
        self
    }

    fn annotated(self, key: &str, value: &str) -> Value {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn labelled(self, key: &str, value: &str) -> Value {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    fn inside(self, namespace: &str) -> Value {
        self.set("/metadata/namespace", namespace)
    }

    fn container(self, field: &str, value: Value) -> Value {
        self.set(&format!("/spec/template/spec/containers/0/{field}"), value)
    }

    fn gated(self) -> Value {
        self.set("/spec/template/spec/schedulerName", "absent")
    }
}

/// A ConfigMap whose content does not matter.
pub fn map(name: &str) -> Value {
    config_map(name, &[("key", "value")])
}

/// A Deployment without pods, so that it is ready at once.
pub fn dormant(name: &str) -> Value {
    deployment(name, 0, "sleep inf")
}

pub fn account(name: &str) -> Value {
    object("v1", "ServiceAccount", name, json!({}))
}

/// A Role and its binding to the ServiceAccount of the same name.
pub fn role_and_binding(name: &str, rules: &[Value]) -> [Value; 2] {
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name}],
    });
    [
        object(RBAC, "Role", name, json!({"rules": rules})),
        object(RBAC, "RoleBinding", name, binding),
    ]
}

pub fn deploy(t: &Test, objects: &[Value]) -> Call {
    t.deploy("app", objects)
}

pub fn diff(t: &Test, objects: &[Value]) -> Call {
    about(t, "diff -f -").stdin(yaml(objects))
}

pub fn delete(t: &Test) -> Call {
    about(t, "delete -y")
}

/// Any command for the app, from words separated by spaces.
pub fn about(t: &Test, words: &str) -> Call {
    t.belay(&[]).args(words.split(' ')).args(["-a", "app"])
}

/// A kubectl command, such as `apply`, with these objects as its input.
pub fn by_kubectl(t: &Test, words: &str, objects: &[Value]) -> Call {
    let call = t.kubectl(&[]).args(words.split(' '));
    call.args(["--validate=false", "-f", "-"])
        .stdin(yaml(objects))
}

/// What a diff would change, as in `create ConfigMap a`, sorted.
#[track_caller]
pub fn planned(diff: Call) -> Vec<String> {
    let plan = diff.arg("--json").run().succeeds().json();
    let changes = plan["changes"].as_array().expect("a list of changes");
    let line = |change: &Value| {
        ["op", "kind", "name"]
            .map(|key| text(&change[key]))
            .join(" ")
    };
    let changes = changes.iter().filter(|change| change["op"] != "unchanged");
    let mut lines: Vec<_> = changes.map(line).collect();
    lines.sort();
    lines
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

#[track_caller]
pub fn uid(t: &Test, object: &str) -> String {
    text(&t.get(object)["metadata"]["uid"])
}

/// Neither gone nor on its way out.
pub fn lives(t: &Test, object: &str) -> bool {
    let found = t.find(object);
    found.is_some_and(|found| found["metadata"]["deletionTimestamp"].is_null())
}

#[track_caller]
pub fn assert_no_records(t: &Test) {
    let records = t.list(&["configmaps,secrets", "-l", "belay.dev/record"]);
    assert!(records.is_empty(), "{records:#?}");
}

/// The run failed without trying to write any object.
#[track_caller]
pub fn refused(call: Call) -> Run {
    let run = call.run().fails();
    assert_eq!(run.object_writes(), [""; 0], "\n{run}");
    run
}

/// Deploying again shows no change, writes nothing and adds no history, whether the record or the
/// server's dry run decides.
#[track_caller]
pub fn assert_settled(t: &Test, objects: &[Value]) {
    let revisions = || about(t, "history").run().succeeds().stdout.lines().count();
    let before = revisions();
    for flags in [&[][..], &["--recheck"]] {
        let run = deploy(t, objects).args(["-c", "--wait=false"]).args(flags);
        let run = run.run().succeeds().stdout_has("No changes");
        assert_eq!(run.object_writes(), [""; 0], "\n{run}");
    }
    assert_eq!(revisions(), before, "a revision was added");
}

/// An API group that no other test has.
pub fn group(t: &Test) -> String {
    format!("{}.belay.test", t.namespace)
}

/// The CRD of [`widget`], which is deleted afterwards.
pub fn widgets(t: &Test) -> Value {
    t.delete_afterwards(&format!("crd/widgets.{}", group(t)));
    crd(&group(t), "Widget").set("/spec/versions/0/subresources", json!({}))
}

/// Likewise, with these properties in its `spec` and no others.
pub fn widgets_with(t: &Test, properties: Value) -> Value {
    let spec = json!({"type": "object", "properties": properties});
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    widgets(t).set("/spec/versions/0/schema/openAPIV3Schema", schema)
}

pub fn widget(t: &Test, name: &str, spec: Value) -> Value {
    let version = format!("{}/v1", group(t));
    object(&version, "Widget", name, json!({"spec": spec}))
}

/// A widget, as kubectl names it.
pub fn widget_ref(t: &Test, name: &str) -> String {
    format!("widgets.{}/{name}", group(t))
}

/// Installs a CRD outside any app, and waits until its kind is served.
pub fn define(t: &Test, definition: &Value) {
    t.apply(std::slice::from_ref(definition));
    let name = text(&definition["metadata"]["name"]);
    eventually("the kind is served", || {
        t.kubectl(&["get", &name]).run().code == Some(0)
    });
}

/// Has admission deny `operations` on objects labelled `guarded=true` in the test's namespace, with
/// the message that a CEL expression gives.
pub fn guard(t: &Test, operations: &[&str], message: &str) {
    let name = &t.namespace;
    let policy = json!({"spec": {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "objectSelector": {"matchLabels": {"guarded": "true"}},
            "resourceRules": [{
                "operations": operations,
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["configmaps", "secrets"],
            }],
        },
        "validations": [{"expression": "false", "messageExpression": message}],
    }});
    let binding = json!({"spec": {"policyName": name, "validationActions": ["Deny"]}});
    t.apply(&[
        map("probe").labelled("guarded", "true"),
        object(ADMISSION, "ValidatingAdmissionPolicy", name, policy),
        object(ADMISSION, "ValidatingAdmissionPolicyBinding", name, binding),
    ]);
    t.delete_afterwards(&format!("validatingadmissionpolicy/{name}"));
    t.delete_afterwards(&format!("validatingadmissionpolicybinding/{name}"));
    eventually("the policy is in force", || is_guarded(t));
}

pub fn lift_guard(t: &Test) {
    let binding = format!("validatingadmissionpolicybinding/{}", t.namespace);
    t.kubectl(&["delete", &binding]).run().succeeds();
    eventually("the policy is lifted", || !is_guarded(t));
}

fn is_guarded(t: &Test) -> bool {
    ["delete configmap/probe", "annotate configmap/probe a=b"]
        .iter()
        .any(|words| {
            let probe = t
                .kubectl(&[])
                .args(words.split(' '))
                .arg("--dry-run=server");
            probe.run().stderr.contains("ValidatingAdmissionPolicy")
        })
}

/// Changes an object by a JSON patch, as the controller called `manager` would.
#[track_caller]
pub fn write_as(t: &Test, manager: &str, object: &str, path: &str, value: Value) {
    let patch = json!([{"op": "add", "path": path, "value": value}]).to_string();
    let call = t.kubectl(&["patch", object, "--type=json", "-p", &patch]);
    call.args(["--field-manager", manager]).run().succeeds();
}

/// Installs the test templater as `test`, and the test wait rule.
pub fn install_plugins(t: &Test) {
    for (file, component) in [
        ("test.wasm", belay_test_plugins::templater()),
        ("rule.wasm", belay_test_plugins::rule()),
    ] {
        std::fs::write(t.plugin_dir().join(file), component).expect("a writable directory");
    }
}

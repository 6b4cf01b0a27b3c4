//! The operator, as a process and as a pod, with only the rights that it installs for itself.

mod carvel;
mod clouds;
mod clusters;
mod data;
mod gates;
mod git;
mod health;
mod image;
mod install;
mod isolation;
mod lifecycle;
mod memory;
mod monorepo;
mod moving;
mod released;
mod renewal;
mod replicas;
mod sources;
mod stacks;
mod steering;
mod wording;

use serde_json::{Value, json};

use crate::changes::kit::*;
use crate::safety::{gated, open_gate};
use crate::support::operator::Operator;

/// Belay's App of these manifests, which acts as [`Test::deployer`].
fn app(name: &str, objects: &[Value]) -> Value {
    app_from(
        name,
        json!({"inline": {"paths": {"app.yaml": yaml(objects)}}}),
    )
}

fn app_from(name: &str, source: Value) -> Value {
    let spec = json!({"serviceAccountName": "deployer", "fetch": [source]});
    object("belay.dev/v1alpha1", "App", name, json!({"spec": spec}))
}

fn carvel_app(name: &str, objects: &[Value]) -> Value {
    let app = app(name, objects).set("/apiVersion", "kappctrl.k14s.io/v1alpha1");
    app.set("/spec/deploy", json!([{"kapp": {}}]))
}

/// Fills in placeholders from the ConfigMap or Secret `reference`.
fn with_values(app: Value, reference: Value) -> Value {
    let step = json!({"plugin": {"name": "subst", "valuesFrom": [reference]}});
    app.set("/spec/template", json!([step]))
}

fn valued(name: &str, value: &str) -> Value {
    config_map(name, &[("value", value)])
}

/// Of a ConfigMap from [`valued`], or null if there is none.
fn value(t: &Test, name: &str) -> Value {
    let found = t.find(&format!("configmap/{name}"));
    found.map_or(Value::Null, |mut it| it["data"]["value"].take())
}

fn own(name: &str) -> String {
    format!("apps.belay.dev/{name}")
}

fn theirs(name: &str) -> String {
    format!("apps.kappctrl.k14s.io/{name}")
}

fn started(flags: &[&str]) -> (Test, Operator) {
    let t = Test::new();
    t.deployer();
    let operator = t.operator(flags);
    (t, operator)
}

#[track_caller]
fn await_ready(t: &Test, name: &str) -> Value {
    t.await_condition(&own(name), "Ready")
}

#[track_caller]
fn await_value(t: &Test, name: &str, value: &str) {
    eventually(&format!("ConfigMap {name} holds `{value}`"), || {
        t.find(&format!("configmap/{name}"))
            .is_some_and(|it| it["data"]["value"] == value)
    });
}

#[track_caller]
fn await_gone(t: &Test, object: &str) {
    eventually(&format!("{object} has gone"), || !t.exists(object));
}

/// Waits until the App's `Ready` condition has this reason, and a message that contains `words`.
#[track_caller]
fn await_reason(t: &Test, name: &str, reason: &str, words: &str) -> Value {
    let mut last = Value::Null;
    crate::support::eventually_some(&format!("App {name} is {reason}: {words}"), || {
        let app = t.get(&own(name));
        let ready = app["status"]["conditions"][0].clone();
        if std::mem::replace(&mut last, ready.clone()) != ready {
            println!("{name}: {ready}");
        }
        let says_it = ready["message"]
            .as_str()
            .is_some_and(|it| it.contains(words));
        let is_current = ready["observedGeneration"] == app["metadata"]["generation"];
        (ready["reason"] == reason && says_it && is_current).then_some(app)
    })
}

fn remove(t: &Test, object: &str) {
    t.kubectl(&["delete", "--wait=false", object])
        .run()
        .succeeds();
}

/// The messages of an App's Events with that reason.
fn events(t: &Test, name: &str, reason: &str) -> Vec<String> {
    let fields = format!("involvedObject.kind=App,involvedObject.name={name},reason={reason}");
    let all = t.list(&["events", "--field-selector", &fields]);
    all.iter().map(|it| text(&it["message"])).collect()
}

fn revisions(t: &Test, record: &str) -> Vec<Value> {
    let history = t
        .belay(&["history", "--json", "-a", record])
        .run()
        .succeeds()
        .json();
    history["revisions"].as_array().cloned().unwrap_or_default()
}

/// Lifts the Apps' finalizers, which no operator will be there to do when the namespace goes.
fn abandon(t: &Test, operator: Operator) -> crate::support::run::Run {
    let log = operator.stop();
    for kind in ["apps.belay.dev", "apps.kappctrl.k14s.io"] {
        let names = t.kubectl(&["get", kind, "-oname"]).run().stdout;
        let patch = t.kubectl(&[
            "patch",
            "--type=merge",
            r#"-p={"metadata":{"finalizers":null}}"#,
        ]);
        patch.args(names.lines()).run();
    }
    log
}

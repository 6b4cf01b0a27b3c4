//! Says in Belay's annotations how Flux would apply, await and prune an object.

use belay_sdk::template::{Action, Host, RenderRequest};
use belay_sdk::{Failure, Value};

use super::selector::selects;
use crate::value::{Loose, live, map_at};

/// Whether the object has `kustomize.toolkit.fluxcd.io/NAME`, as a label or an annotation.
pub fn has_mark(object: &Value, name: &str, value: &str) -> bool {
    let key = format!("kustomize.toolkit.fluxcd.io/{name}");
    let is_in = |section| {
        object["metadata"][section][&key]
            .text()
            .eq_ignore_ascii_case(value)
    };
    is_in("labels") || is_in("annotations")
}

pub fn is_hook(object: &Value) -> bool {
    !object["metadata"]["annotations"]["helm.sh/hook"].is_null()
}

/// The object's own annotation wins.
fn annotate(object: &mut Value, name: &str, value: &str) {
    let slot = &mut map_at(map_at(object, "metadata"), "annotations")[format!("belay.dev/{name}")];
    if slot.is_null() {
        *slot = value.into();
    }
}

/// Deleting Flux's CRDs would delete its resources, and they would take their apps along.
fn is_part_of_flux(object: &Value) -> bool {
    let is_fluxes =
        |group: &str| group.ends_with(".fluxcd.io") || group == "fluxcd.controlplane.io";
    object["metadata"]["labels"]["app.kubernetes.io/part-of"] == "flux"
        || object["kind"] == "FluxInstance"
        || (object["kind"] == "CustomResourceDefinition"
            && is_fluxes(object["spec"]["group"].text()))
}

pub fn is_checked(check: &Value, object: &Value) -> bool {
    let is_same = |field| check[field].text() == object["metadata"][field].text();
    let has_no_namespace =
        check["namespace"].is_null() || object["metadata"]["namespace"].is_null();
    check["kind"] == object["kind"] && is_same("name") && (has_no_namespace || is_same("namespace"))
}

/// Returns whether the object is deployed at all. `file` is where it comes from.
pub fn mark(
    object: &mut Value,
    file: &str,
    settings: &Value,
    request: &RenderRequest,
    host: &mut dyn Host,
) -> Result<bool, Failure> {
    let is_release = settings["isRelease"] == true;
    let is_deployed = match is_release {
        true => for_release(object, file, settings, request.action),
        false => for_kustomization(object, settings, host)?,
    };
    let mut left = Vec::new();
    for rule in settings["ignore"].items() {
        if selects(&rule["target"], object).map_err(Failure::new)? {
            left.extend(rule["paths"].items().iter().map(Loose::text));
        }
    }
    // An upgrade of a release changes even an object whose drift is ignored.
    if left.contains(&"") && !is_release {
        annotate(object, "update-strategy", "skip");
    }
    left.retain(|it| !it.is_empty());
    if !left.is_empty() {
        annotate(object, "leave-fields", &left.join(", "));
    }
    if is_part_of_flux(object) && !is_hook(object) {
        annotate(object, "delete-strategy", "orphan");
    }
    Ok(is_deployed)
}

fn for_kustomization(
    object: &mut Value,
    settings: &Value,
    host: &mut dyn Host,
) -> Result<bool, Failure> {
    let is_ignored = has_mark(object, "reconcile", "disabled") || has_mark(object, "ssa", "Ignore");
    // Leaving out one that exists could prune it.
    if is_ignored {
        let (version, metadata) = (object["apiVersion"].text(), &object["metadata"]);
        let id = [&object["kind"], &metadata["namespace"], &metadata["name"]].map(Loose::text);
        if live(host, &[version], id)?.is_none() {
            return Ok(false);
        }
    }
    if is_ignored || has_mark(object, "ssa", "IfNotPresent") {
        annotate(object, "update-strategy", "skip");
    } else if settings["force"] == true || has_mark(object, "force", "enabled") {
        annotate(object, "update-strategy", "fallback-on-replace");
    }
    if is_ignored || settings["keeps"] == true {
        annotate(object, "delete-strategy", "orphan");
    }
    // As in Flux, a definition must be served before anything goes on.
    let checks = (settings["healthChecks"].as_array())
        .filter(|_| object["kind"] != "CustomResourceDefinition");
    if is_ignored || checks.is_some_and(|all| !all.iter().any(|it| is_checked(it, object))) {
        annotate(object, "disable-wait", "");
    }
    Ok(true)
}

fn for_release(object: &mut Value, file: &str, settings: &Value, action: Action) -> bool {
    let (own, default) = match action {
        Action::Install => (&settings["install"], "Create"),
        Action::Upgrade => (&settings["upgrade"], "Skip"),
    };
    if is_hook(object) {
        let slot = &mut object["metadata"]["annotations"]["belay.dev/hook"];
        let is_off = |phase: &&str| match phase.rsplit('-').next() {
            Some("delete") => settings["skipsDeleteHooks"] == true,
            Some(action) => settings[action]["disableHooks"] == true,
            None => false,
        };
        *slot = Vec::from_iter(slot.text().split(',').filter(|it| !is_off(it)))
            .join(",")
            .into();
        return slot != "";
    }
    let directory = file
        .rsplit('/')
        .find(|it| matches!(*it, "crds" | "templates"));
    let is_shipped = directory == Some("crds") && !file.contains("/templates/crds/");
    if is_shipped && own["crds"].text_or(default) != "CreateReplace" {
        annotate(object, "update-strategy", "skip");
    }
    if own["disableWait"] == true || (own["disableWaitForJobs"] == true && object["kind"] == "Job")
    {
        annotate(object, "disable-wait", "");
    }
    true
}

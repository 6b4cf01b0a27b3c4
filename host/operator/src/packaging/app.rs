//! Makes the App that a PackageInstall stands for.

use belay_manifest::{Object, items};
use serde_json::{Value, json};

pub const PACKAGE_NAME: &str = "packaging.carvel.dev/package-ref-name";
pub const PACKAGE_VERSION: &str = "packaging.carvel.dev/package-version";
pub const MANUALLY_CONTROLLED: &str = "ext.packaging.carvel.dev/manually-controlled";
pub const VALUES_AS_OVERLAYS: &str = "ext.packaging.carvel.dev/ytt-data-values-overlays";
const EXTENSION: &str = "ext.packaging.carvel.dev/";

/// Who the App acts as and whether it acts: the install's to say, never the package's.
const CONTROLS: [&str; 6] = [
    "serviceAccountName",
    "cluster",
    "defaultNamespace",
    "paused",
    "canceled",
    "noopDelete",
];

pub struct Derived {
    pub spec: Value,
    /// Pull Secrets that the spec names, which have to be made.
    pub placeholders: Vec<String>,
}

pub fn derive(
    install: &Object,
    package: &Object,
    default_sync_period: &str,
) -> Result<Derived, String> {
    let mut spec = Object(package.at(&["spec", "template", "spec"]).clone());
    belay_manifest::drop_nulls(&mut spec.0);
    copy_controls(install, &mut spec);
    let period = install.at(&["spec", "syncPeriod"]).as_str();
    spec.set(&["syncPeriod"], period.unwrap_or(default_sync_period));
    let mut placeholders = Vec::new();
    for (index, fetch) in each(&mut spec, "fetch").enumerate() {
        match extension(install, &format!("fetch-{index}-secret-name")) {
            Some(name) => set_credentials(fetch, name),
            None => placeholders.extend(add_placeholder(fetch, install.name(), index)),
        }
    }
    add_values(install, &mut spec)?;
    Ok(Derived {
        spec: spec.0,
        placeholders,
    })
}

pub fn copy_controls(install: &Object, spec: &mut Object) {
    for field in CONTROLS {
        match install.at(&["spec", field]) {
            Value::Null | Value::Bool(false) => drop(spec.remove(&[field])),
            value => spec.set(&[field], value.clone()),
        }
    }
}

/// Gives an image fetch without credentials a Secret for secretgen-controller to fill, and names it.
pub fn add_placeholder(fetch: &mut Value, owner: &str, index: usize) -> Option<String> {
    let lacks_one = |kind: &&str| fetch[*kind].is_object() && fetch[*kind]["secretRef"].is_null();
    let kind = ["image", "imgpkgBundle"].into_iter().find(lacks_one)?;
    let name = format!("{owner}-fetch-{index}");
    fetch[kind]["secretRef"] = json!({"name": name});
    Some(name)
}

fn set_credentials(fetch: &mut Value, name: &str) {
    for kind in [
        "image",
        "imgpkgBundle",
        "http",
        "git",
        "helmChart/repository",
    ] {
        if let Some(Value::Object(source)) = fetch.pointer_mut(&format!("/{kind}")) {
            source.insert("secretRef".into(), json!({"name": name}));
        }
    }
}

/// The Secrets of `spec.values`, lowest first.
pub fn value_secrets(install: &Object) -> Vec<&str> {
    let values = install.items(&["spec", "values"]).iter();
    values
        .filter_map(|it| it["secretRef"]["name"].as_str())
        .collect()
}

/// The first template step that takes values, and its kind.
pub fn receiver(spec: &Value) -> Option<(usize, &'static str)> {
    let kinds = ["helmTemplate", "ytt"].into_iter();
    kinds
        .filter_map(|kind| Some((first_step(spec, kind)?, kind)))
        .min()
}

fn first_step(spec: &Value, kind: &str) -> Option<usize> {
    items(&spec["template"])
        .iter()
        .position(|step| step[kind].is_object())
}

fn add_values(install: &Object, spec: &mut Object) -> Result<(), String> {
    let (values, receiver) = (value_secrets(install), receiver(&spec.0));
    if values.len() < install.items(&["spec", "values"]).len() {
        return Err("each of spec.values needs a secretRef with a name".into());
    }
    if receiver.is_none() && !values.is_empty() {
        return Err("the package has no ytt or helmTemplate step, so it takes no values".into());
    }
    for kind in ["helmTemplate", "ytt"] {
        let Some(index) = first_step(&spec.0, kind) else {
            continue;
        };
        let mut step = Object(spec.0["template"][index][kind].take());
        let (mut files, mut layers) = (Vec::new(), Vec::new());
        if kind == "ytt" {
            files = suffixed(install, "ytt-paths-from-secret-name");
        } else {
            layers = suffixed(install, "helm-template-values-from-secret-name");
            for field in ["name", "namespace"] {
                if let Some(value) = extension(install, &format!("helm-template-{field}")) {
                    step.set(&[field], value);
                }
            }
        }
        match kind == "ytt" && install.annotation(VALUES_AS_OVERLAYS).is_some() {
            _ if receiver != Some((index, kind)) => {}
            true => files.extend(&values),
            false => layers.extend(&values),
        }
        append_secrets(&mut step, &["inline", "pathsFrom"], &files);
        append_secrets(&mut step, &["valuesFrom"], &layers);
        spec.0["template"][index][kind] = step.0;
    }
    Ok(())
}

fn append_secrets(step: &mut Object, path: &[&str], names: &[&str]) {
    if !names.is_empty() {
        let added = names.iter().map(|it| json!({"secretRef": {"name": it}}));
        let all: Value = step.items(path).iter().cloned().chain(added).collect();
        step.set(path, all);
    }
}

fn each<'a>(spec: &'a mut Object, field: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    spec.at_mut(&[field])
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

fn extension<'a>(install: &'a Object, name: &str) -> Option<&'a str> {
    install.annotation(&format!("{EXTENSION}{name}"))
}

/// The values of the annotation `name` and of each `name.suffix`, in the order of the suffixes.
fn suffixed<'a>(install: &'a Object, name: &str) -> Vec<&'a str> {
    let key = format!("{EXTENSION}{name}");
    let mut annotations = install.strings(&["metadata", "annotations"]);
    annotations.retain(|it, _| *it == key || it.starts_with(&format!("{key}.")));
    annotations.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    fn derived(annotations: &str, install: &str, template: &str) -> Result<Derived, String> {
        let annotations = annotations.replace("ext/", EXTENSION);
        let install = format!(
            "{{metadata: {{name: db, annotations: {{{annotations}}}}}, spec: {{{install}}}}}"
        );
        let package = format!("spec: {{template: {{spec: {{{template}}}}}}}");
        derive(&Object(yaml(&install)), &Object(yaml(&package)), "10m0s")
    }

    #[test]
    fn a_package_cannot_choose_whom_it_acts_as() {
        let template =
            "serviceAccountName: admin, cluster: {namespace: x}, noopDelete: true, syncPeriod: 1s";
        let spec = derived("", "serviceAccountName: mine, paused: true", template)
            .unwrap()
            .spec;
        assert_eq!(
            spec,
            yaml("{serviceAccountName: mine, paused: true, syncPeriod: 10m0s}")
        );
    }

    #[test]
    fn images_without_credentials_get_placeholders() {
        let template = "fetch: [{git: {}}, {image: {}}, {imgpkgBundle: {secretRef: {name: own}}}, {image: {}}]";
        let got = derived(
            "ext/fetch-0-secret-name: a, ext/fetch-3-secret-name: b",
            "",
            template,
        )
        .unwrap();
        let names = items(&got.spec["fetch"])
            .iter()
            .flat_map(|it| it.as_object().unwrap().values());
        assert_eq!(
            Vec::from_iter(names.map(|it| &it["secretRef"]["name"])),
            ["a", "db-fetch-1", "own", "b"]
        );
        assert_eq!(got.placeholders, ["db-fetch-1"]);
    }

    #[test]
    fn values_go_to_the_first_step_that_takes_them() {
        let cases = [
            (
                "",
                "{kbld: {}}, {ytt: {valuesFrom: [{path: p}]}}, {helmTemplate: {}}, {ytt: {}}",
                "{kbld: {}}, {ytt: {valuesFrom: [{path: p}, <v>]}}, {helmTemplate: {}}, {ytt: {}}",
            ),
            (
                "ext/ytt-data-values-overlays: '', ext/ytt-paths-from-secret-name: a",
                "{ytt: {}}",
                "{ytt: {inline: {pathsFrom: [<a>, <v>]}}}",
            ),
            (
                "ext/ytt-paths-from-secret-name.9: c, ext/ytt-paths-from-secret-name.10: b, ext/ytt-paths-from-secret-names: x, \
              ext/helm-template-values-from-secret-name: h, ext/helm-template-name: release",
                "{helmTemplate: {}}, {ytt: {}}",
                "{helmTemplate: {name: release, valuesFrom: [<h>, <v>]}}, {ytt: {inline: {pathsFrom: [<b>, <c>]}}}",
            ),
        ];
        let values = "values: [{secretRef: {name: v, key: any}}]";
        for (annotations, steps, want) in cases {
            let spec = derived(annotations, values, &format!("template: [{steps}]"))
                .unwrap()
                .spec;
            let want = want.replace('<', "{secretRef: {name: ").replace('>', "}}");
            assert_eq!(
                spec["template"],
                yaml(&format!("[{want}]")),
                "{annotations}"
            );
        }
        let refusal = |install, steps| derived("", install, steps).err().unwrap();
        assert!(refusal(values, "template: [{kbld: {}}]").contains("takes no values"));
        assert!(refusal("values: [{}]", "template: [{ytt: {}}]").contains("needs a secretRef"));
    }
}

//! What Flux does to objects once they are built.
//!
//! A render gives what `flux build` does. A deploy adds Belay's annotations, and leaves out the
//! Kustomization's two labels: by those Flux would prune the objects, and Belay tells that it is back.

use belay_sdk::template::{Host, RenderRequest, RenderResponse, TextFile, ValueLayer};
use belay_sdk::{Failure, Value, json, log};
use belay_yaml::Reader;

use super::marks::{has_mark, is_checked, is_hook, mark};
use super::one_line;
use super::substitute::Variables;
use crate::value::{Loose, live, located, map_at, map_in};

struct Finisher<'a> {
    request: &'a RenderRequest,
    settings: &'a Value,
    is_deploying: bool,
    host: &'a mut dyn Host,
    variables: Variables,
    lacks: Vec<String>,
    /// The health checks that name none of the objects so far.
    unmet: Vec<&'a Value>,
}

pub fn run(
    request: &RenderRequest,
    settings: &Value,
    is_deploying: bool,
    host: &mut dyn Host,
) -> Result<RenderResponse, Failure> {
    let mut files = request.previous.clone().unwrap_or_default();
    for input in &request.inputs {
        let bytes = host.read(&input.path)?;
        files.push(TextFile::new(
            &input.name,
            belay_yaml::decode(&input.name, &bytes).map_err(located)?,
        ));
    }
    if !is_deploying && settings["owner"].is_null() && settings["commonMetadata"].is_null() {
        return Ok(RenderResponse::manifests(files));
    }
    let mut finisher = Finisher {
        request,
        settings,
        is_deploying,
        host,
        variables: variables(request, settings)?,
        lacks: Vec::new(),
        unmet: settings["healthChecks"].items().iter().collect(),
    };
    files.iter_mut().try_for_each(|it| finisher.file(it))?;
    if is_deploying {
        if let Some(lack) = finisher.lacks.first() {
            return Err(Failure::new(lack));
        }
        for check in finisher
            .unmet
            .iter()
            .filter(|it| !it.group().ends_with(".fluxcd.io"))
        {
            let (kind, name) = (check["kind"].text(), check["name"].text());
            log::warn(&format!(
                "the health check of {kind} `{name}` names no object of this app; its dependents wait for its releases instead"
            ));
        }
        if settings["makesNamespace"] == true {
            files.extend(namespace(request, finisher.host));
        }
        if !settings["healthCheckExprs"].items().is_empty() {
            let rules = json!({"apiVersion": "belay.dev/v1", "kind": "WaitRules", "healthCheckExprs": settings["healthCheckExprs"]});
            files.push(TextFile::new("spec.healthCheckExprs", one_line(&rules)));
        }
    }
    Ok(RenderResponse {
        extra: json!({"lacks": finisher.lacks, "secrets": finisher.variables.derived}).to_string(),
        ..RenderResponse::manifests(files)
    })
}

/// The release's, unless someone else has made it. As with Helm, it outlives the release.
fn namespace(request: &RenderRequest, host: &mut dyn Host) -> Option<TextFile> {
    let found = live(host, &["v1"], ["Namespace", "", &request.namespace]).ok()?;
    let is_own = |it: Value| {
        let label = it["metadata"]["labels"]["belay.dev/app"].text();
        label.starts_with(&format!("{}.", request.app))
    };
    let metadata =
        json!({"name": request.namespace, "annotations": {"belay.dev/delete-strategy": "orphan"}});
    let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    (found.is_none_or(is_own))
        .then(|| TextFile::new("spec.install.createNamespace", one_line(&object)))
}

/// Those from Secrets come as values, so that the host masks them.
fn variables(request: &RenderRequest, settings: &Value) -> Result<Variables, Failure> {
    let mut layers = vec![settings["variables"].clone()];
    let mut secrets = Vec::new();
    for layer in &request.values {
        let ValueLayer::File(file) = layer else {
            return Err(Failure::new("flux takes no values"));
        };
        let mut given = map_in(&file.name, file.text.as_bytes())?;
        let own = given["variables"].entries().map(|it| it.1);
        secrets.extend(
            own.chain(given["hidden"].items())
                .map(|it| it.text().to_owned()),
        );
        layers.push(given["variables"].take());
    }
    let values = layers.iter().flat_map(Loose::entries);
    Ok(Variables {
        values: values
            .map(|(name, it)| (name.clone(), it.text().into()))
            .collect(),
        secrets,
        ..Variables::default()
    })
}

impl Finisher<'_> {
    /// Each object stays on its line, so that the host still knows where in the source it is from.
    fn file(&mut self, file: &mut TextFile) -> Result<(), Failure> {
        let (mut text, mut line) = (String::new(), 1);
        for mut root in Reader::new(false)
            .roots(&file.name, &file.text)
            .map_err(located)?
        {
            if self.document(&mut root.value, &file.name)? {
                text += &"\n".repeat(root.line.saturating_sub(line));
                text += &format!("--- {}\n", one_line(&root.value));
                line = line.max(root.line) + 1;
            }
        }
        file.text = text + &"\n".repeat((file.text.lines().count() + 1).saturating_sub(line));
        Ok(())
    }

    /// Returns whether it stays.
    fn document(&mut self, object: &mut Value, file: &str) -> Result<bool, Failure> {
        if object["kind"].text().ends_with("List") && object["items"].is_array() {
            let mut kept = Vec::new();
            for mut item in object["items"].items().iter().cloned() {
                if self.document(&mut item, file)? {
                    kept.push(item);
                }
            }
            object["items"] = kept.into();
            return Ok(true);
        }
        if !object["metadata"].is_object() {
            return Ok(!object.is_null());
        }
        self.substitute(object, file)?;
        let settings = self.settings;
        if !(settings["sparesHooks"] == true && is_hook(object)) {
            for (section, entries) in settings["commonMetadata"].entries() {
                for (key, value) in entries.entries() {
                    map_at(map_at(object, "metadata"), section)[key] = value.clone();
                }
            }
        }
        if self.is_deploying {
            self.unmet.retain(|it| !is_checked(it, object));
            return mark(object, file, settings, self.request, self.host);
        }
        for (key, value) in settings["owner"].entries() {
            map_at(map_at(object, "metadata"), "labels")
                [format!("kustomize.toolkit.fluxcd.io/{key}")] = value.clone();
        }
        Ok(true)
    }

    fn substitute(&mut self, object: &mut Value, file: &str) -> Result<(), Failure> {
        let is_on = !self.variables.values.is_empty() || self.settings["substitutesAlways"] == true;
        if !is_on || has_mark(object, "substitute", "disabled") {
            return Ok(());
        }
        let title = format!(
            "{file}: {} `{}`",
            object["kind"].text(),
            object["metadata"]["name"].text()
        );
        (self.variables.fill_in(object)).map_err(|it| Failure::new(format!("{title}: {it}")))?;
        let unset = Vec::from_iter(std::mem::take(&mut self.variables.unset));
        if !unset.is_empty() && self.settings["allowsUnset"] != true {
            self.lacks.push(format!(
                "{title} uses variables that are not set: {}; --option flux.unset=empty makes them empty, as before Flux 2.9",
                unset.join(", ")
            ));
        }
        Ok(())
    }
}

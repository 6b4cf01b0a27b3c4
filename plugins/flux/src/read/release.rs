//! The app of a HelmRelease.

use belay_sdk::{Value, json};
use sha2::{Digest, Sha256};

use super::draft::{Data, Draft, step};
use super::fields::seconds;
use super::tree::{Resource, inside};
use crate::steps::{edit, one_line};
use crate::value::Loose;

const MAX_NAME_BYTES: usize = 53;

/// Of Helm's release.
pub fn name(release: &Resource) -> String {
    let spec = release.spec();
    let name = match (spec["releaseName"].text(), spec["targetNamespace"].text()) {
        ("", "") => release.name().into(),
        ("", target) => format!("{target}-{}", release.name()),
        (given, _) => given.to_owned(),
    };
    match name.get(..40).filter(|_| name.len() > MAX_NAME_BYTES) {
        Some(start) => format!("{start}-{}", &hex::encode(Sha256::digest(&name))[..12]),
        None => name,
    }
}

/// Where a chart comes from.
struct Chart {
    sources: Vec<Value>,
    /// In the sources, unless it is all of one.
    path: Option<String>,
    /// For the step that packs it as Flux does, if that changes it.
    packing: Option<Value>,
}

impl Draft<'_> {
    pub fn release(&mut self) -> Result<Value, String> {
        let resource = &self.node.resource;
        let spec = resource.spec();
        let (install, upgrade) = (&spec["install"], &spec["upgrade"]);
        let chart = self.chart_of_release()?;
        let mut options = Vec::new();
        let skips_crds =
            install["crds"] == "Skip" || (install["crds"].is_null() && install["skipCRDs"] == true);
        if skips_crds && upgrade["crds"].text_or("Skip") == "Skip" {
            options.push("skip-crds=true");
        }
        if [install, upgrade]
            .iter()
            .any(|it| it["disableSchemaValidation"] == true)
        {
            options.push("skip-schema-validation=true");
        }
        let mut steps = Vec::from_iter(chart.packing.map(|it| step("pack", &it)));
        let paths = Vec::from_iter(chart.path);
        steps.push(
            json!({"name": "helm", "paths": paths, "values": self.values()?, "options": options}),
        );
        steps.extend(self.post_renderers()?);
        let drift = &spec["driftDetection"];
        let target = spec["targetNamespace"].text_or(&resource.namespace);
        // The host makes that of the records.
        let makes_namespace =
            install["createNamespace"] == true && target != super::namespace_of(resource);
        let finish = json!({
            "makesNamespace": makes_namespace,
            "install": install,
            "upgrade": upgrade,
            "isRelease": true,
            "skipsDeleteHooks": spec["uninstall"]["disableHooks"],
            "sparesHooks": spec["postRenderStrategy"] == "nohooks",
            "ignore": if drift["mode"] == "enabled" { &drift["ignore"] } else { &Value::Null },
        });
        steps.push(self.finish(finish, &Data::new()));
        if spec["test"]["enable"] == true && !self.settings.skips_tests {
            self.refuse_to_deploy("the field `spec.test.enable` is not supported; --option flux.tests=skip deploys without the tests");
        }
        if upgrade["preserveValues"] == true {
            self.refuse_to_deploy("the field `spec.upgrade.preserveValues` is not supported");
        }
        Ok(json!({
            "target": {"defaultNamespace": target, "releaseName": name(resource), "releaseNamespace": target},
            "sources": chart.sources,
            "steps": steps,
            "options": deploy_options(spec),
        }))
    }

    fn chart_of_release(&mut self) -> Result<Chart, String> {
        let resource = &self.node.resource;
        let (template, reference) = (
            &resource.spec()["chart"]["spec"],
            &resource.spec()["chartRef"],
        );
        let key = resource.key_of(reference["kind"].text(), reference);
        match (template.is_null(), key.1.as_str()) {
            (false, "") => {
                let namespace = template["sourceRef"]["namespace"].text_or(&resource.namespace);
                let name = format!("{}-{}", resource.namespace, resource.name());
                self.helm_chart(resource, template, [namespace, &name])
            }
            (true, "HelmChart") => {
                let chart = self.source(resource, &key)?;
                self.helm_chart(&chart, chart.spec(), [&key.2, &key.3])
            }
            (true, "OCIRepository") => {
                let source = self.source(resource, &key)?;
                Ok(Chart {
                    sources: vec![self.artifact(&source)?],
                    path: None,
                    packing: Some(
                        json!({"addsRevision": true, "revision": source.spec()["ref"]["digest"]}),
                    ),
                })
            }
            (true, "ExternalArtifact") => Ok(Chart {
                sources: self.files(resource, reference)?.sources,
                path: Some(String::new()),
                packing: None,
            }),
            (true, "") | (false, _) => {
                Err(resource.blame("it needs one of `spec.chart` and `spec.chartRef`"))
            }
            (true, kind) => {
                Err(resource.blame(format!("a chart of the kind {kind} is not supported")))
            }
        }
    }

    /// `spec` is that of the HelmChart `object`, which `from` is or makes.
    fn helm_chart(
        &mut self,
        from: &Resource,
        spec: &Value,
        object: [&str; 2],
    ) -> Result<Chart, String> {
        let (reference, name) = (&spec["sourceRef"], spec["chart"].text());
        if name.is_empty() {
            return Err(from.blame("it names no chart"));
        }
        let files = spec["valuesFile"].as_str().into_iter();
        let files = files.chain(spec["valuesFiles"].items().iter().map(Loose::text));
        let files = Vec::from_iter(files.map(inside));
        let mut packing = json!({
            "valuesFiles": files,
            "ignoresMissing": spec["ignoreMissingValuesFiles"],
            "helmChart": object,
        });
        if reference["kind"] == "HelmRepository" {
            let repository = self.source(from, &from.key_of("HelmRepository", reference))?;
            return Ok(Chart {
                sources: vec![self.chart(from, spec, &repository)?],
                path: None,
                packing: (!files.is_empty()).then_some(packing),
            });
        }
        if !spec["verify"].is_null() {
            return Err(from.blame("`verify` is supported only for a chart in a registry"));
        }
        let (path, adds_revision) = (inside(name), spec["reconcileStrategy"] == "Revision");
        (packing["path"], packing["addsRevision"]) = (json!(path), json!(adds_revision));
        Ok(Chart {
            sources: self.files(from, reference)?.sources,
            path: Some(path),
            packing: (adds_revision || !files.is_empty()).then_some(packing),
        })
    }

    fn post_renderers(&self) -> Result<Vec<Value>, String> {
        let resource = &self.node.resource;
        let each = resource.spec()["postRenderers"]
            .items()
            .iter()
            .map(|renderer| {
                let mut kustomization = json!({"resources": []});
                edit(&mut kustomization, &renderer["kustomize"]);
                if resource.spec()["postRenderStrategy"] == "nohooks" {
                    spare_hooks(&mut kustomization).map_err(|it| resource.blame(it))?;
                }
                let files = json!({"kustomization.yaml": one_line(&kustomization)});
                Ok(json!({"name": "kustomize", "inline": {"paths": files}}))
            });
        each.collect()
    }
}

fn spare_hooks(kustomization: &mut Value) -> Result<(), &'static str> {
    if !kustomization["images"].is_null() {
        return Err("`images` is not supported with `postRenderStrategy: nohooks`");
    }
    let patches = kustomization
        .get_mut("patches")
        .and_then(Value::as_array_mut);
    for target in patches
        .into_iter()
        .flatten()
        .filter_map(|it| it.get_mut("target"))
    {
        let selector = format!("!helm.sh/hook,{}", target["annotationSelector"].text());
        target["annotationSelector"] = selector.trim_end_matches(',').into();
    }
    Ok(())
}

fn deploy_options(spec: &Value) -> Value {
    let mut options = json!({"createNamespace": true, "allowEmpty": true});
    let timeouts = [spec, &spec["install"], &spec["upgrade"]].map(|it| seconds(&it["timeout"]));
    if let Some(longest) = timeouts.into_iter().flatten().max().filter(|it| *it > 0) {
        options["waitTimeout"] = format!("{longest}s").into();
    }
    // 0 means no limit.
    if let Some(most) = spec["maxHistory"].as_i64() {
        options["historyMax"] = if (1..1000).contains(&most) {
            most
        } else {
            1000
        }
        .into();
    }
    let remediation = &spec["upgrade"]["remediation"];
    let retries = remediation["retries"].as_i64().is_some_and(|it| it != 0);
    if remediation["remediateLastFailure"]
        .as_bool()
        .unwrap_or(retries)
        && spec["upgrade"]["strategy"]["name"] != "RetryOnFailure"
    {
        options["rollbackOnFailure"] = true.into();
    }
    options
}

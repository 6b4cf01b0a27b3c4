//! `generators`, `transformers` and `validators`: objects with `apiVersion: builtin`.
//!
//! Any other object there asks for a program or a container to be run, and is refused.

use belay_sdk::{Failure, json};

use super::Builder;
use crate::charts::{Chart, Inflation};
use crate::fields::FieldSpec;
use crate::files::Directory;
use crate::generate::{Generator, Kind};
use crate::kustomization::Kustomization;
use crate::resource::Resource;
use crate::resources::Resources;
use crate::setting::{Document, Rigour, Setting};
use crate::transform::names::{self, Side};
use crate::transform::namespace::{Move, Subjects};
use crate::transform::{images, labels, replicas, value_add};
use crate::yaml::Node;
use crate::{Result, hash, patch};

impl Builder<'_, '_> {
    pub(super) fn run_generator_files(
        &mut self,
        kustomization: &Kustomization,
        resources: &mut Resources,
    ) -> Result<()> {
        for plugin in self.plugins(kustomization, "generators")? {
            let origin = plugin.origin.configuring(plugin.id.clone());
            let kind = match &*plugin.id.gvk.kind {
                "ConfigMapGenerator" => Kind::ConfigMap,
                "SecretGenerator" => Kind::Secret,
                "HelmChartInflationGenerator" => {
                    let inflation = Inflation {
                        chart: Chart::of_generator(unchecked(&plugin))?,
                        from: &kustomization.directory,
                        namespace: "",
                        origin,
                    };
                    inflation.run(self.releases, self.files, resources)?;
                    continue;
                }
                "IAMPolicyGenerator" => {
                    let body = workload_identity(settings(
                        &plugin,
                        "cloud kubernetesService serviceAccount",
                    )?)?;
                    resources.add(Resource::new(body, plugin.place, origin, &self.schema))?;
                    continue;
                }
                _ => return Err(unknown(&plugin, "generator")),
            };
            let generator = Generator {
                kind,
                entry: settings(&plugin, kind.fields())?,
                shared_options: None,
                origin,
            };
            generator.run(resources, self.files, &kustomization.directory)?;
        }
        Ok(())
    }

    pub(super) fn run_transformer_files(
        &mut self,
        kustomization: &Kustomization,
        resources: &mut Resources,
    ) -> Result<()> {
        for plugin in self.plugins(kustomization, "transformers")? {
            self.run_transformer(&kustomization.directory, &plugin, resources)?;
            self.record(resources, kustomization.root(), || {
                plugin.origin.configuring(plugin.id.clone())
            })?;
        }
        let contents = |resources: &Resources| -> Vec<_> {
            resources
                .iter()
                .map(|(_, resource)| resource.body.to_json())
                .collect()
        };
        for plugin in self.plugins(kustomization, "validators")? {
            let before = contents(resources);
            self.run_transformer(&kustomization.directory, &plugin, resources)?;
            if contents(resources) != before {
                return Err(plugin.place.error("a validator must not change resources"));
            }
        }
        Ok(())
    }

    /// Those written inline come first. The others are files, or kustomizations that build them.
    fn plugins(
        &mut self,
        kustomization: &Kustomization,
        field: &'static str,
    ) -> Result<Vec<Resource>> {
        let (mut built, mut paths) = (self.start(), Vec::new());
        for entry in kustomization.get(field).items()? {
            if entry.is_inline()? {
                let origin = (*kustomization.origin_of("")).clone();
                self.add_objects(
                    &entry.as_source(entry.text()?),
                    origin,
                    &mut built.resources,
                )?;
            } else {
                paths.push(entry);
            }
        }
        for entry in paths {
            self.add_entry(&kustomization.directory, entry, &mut built)?;
        }
        let plugins = built.resources.into_vec();
        match plugins
            .iter()
            .find(|plugin| plugin.id.gvk.api_version() != "builtin")
        {
            Some(plugin) => Err(refusal(plugin)),
            None => Ok(plugins),
        }
    }

    fn run_transformer(
        &mut self,
        from: &Directory,
        plugin: &Resource,
        resources: &mut Resources,
    ) -> Result<()> {
        let with = |fields| settings(plugin, fields);
        let specs = FieldSpec::parse_list(unchecked(plugin).get("fieldSpecs"))?;
        let specs = &specs.iter().collect::<Vec<_>>();
        match &*plugin.id.gvk.kind {
            "AnnotationsTransformer" => labels::set_pairs(
                resources,
                with("annotations fieldSpecs")?.get("annotations"),
                specs,
            ),
            "LabelTransformer" => {
                labels::set_pairs(resources, with("labels fieldSpecs")?.get("labels"), specs)
            }
            "HashTransformer" => hash::add_suffixes(resources, &with("")?.place()),
            "ImageTagTransformer" => images::apply(
                resources,
                &[with("imageTag fieldSpecs")?.get("imageTag")],
                specs,
                &plugin.place,
            ),
            "NamespaceTransformer" => {
                let settings = with("fieldSpecs unsetOnly setRoleBindingSubjects")?;
                let subjects = settings.get("setRoleBindingSubjects").choice(&[
                    ("defaultOnly", Subjects::NamedDefault),
                    ("allServiceAccounts", Subjects::ServiceAccounts),
                    ("none", Subjects::None),
                ])?;
                let change = Move {
                    subjects,
                    is_unset_only: settings.get("unsetOnly").flag()?,
                    ..Move::to(&plugin.id.namespace, specs)
                };
                change.apply(resources, &plugin.place)
            }
            kind @ ("PrefixTransformer" | "SuffixTransformer" | "PrefixSuffixTransformer") => {
                let settings = with("prefix suffix fieldSpecs")?;
                if !settings.get("fieldSpecs").is_set() {
                    return Err(settings.error(format!("a {kind} needs `fieldSpecs`")));
                }
                let sides = [("Prefix", Side::Prefix), ("Suffix", Side::Suffix)].into_iter();
                (sides.filter(|(name, _)| kind.contains(name))).try_for_each(|(name, side)| {
                    names::apply(resources, side, settings.get(name), specs)
                })
            }
            "PatchTransformer" => {
                let settings = with("path patch target options")?;
                patch::apply(
                    resources,
                    settings,
                    &self.patch_text(from, settings, "patch")?,
                )
            }
            "PatchJson6902Transformer" => {
                let settings = with("path jsonOp target")?;
                patch::apply_json(
                    resources,
                    settings,
                    &self.patch_text(from, settings, "jsonOp")?,
                )
            }
            "PatchStrategicMergeTransformer" => {
                self.patch_strategically(from, with("paths patches")?, resources)
            }
            "ReplacementTransformer" => {
                self.replace(from, with("replacements")?.get("replacements"), resources)
            }
            "ReplicaCountTransformer" => {
                replicas::apply(resources, with("replica fieldSpecs")?.get("replica"), specs)
            }
            "ValueAddTransformer" => {
                self.add_value(from, with("value targets targetFilePath")?, resources)
            }
            _ => Err(unknown(plugin, "transformer")),
        }
    }

    fn patch_strategically(
        &mut self,
        from: &Directory,
        settings: Setting,
        resources: &mut Resources,
    ) -> Result<()> {
        let inline = Some(settings.get("patches")).filter(|inline| inline.is_set());
        let entries: Vec<_> = settings
            .get("paths")
            .items()?
            .into_iter()
            .chain(inline)
            .collect();
        if entries.is_empty() {
            return Err(settings.error("this transformer needs `paths` or `patches`"));
        }
        (entries.into_iter()).try_for_each(|entry| {
            patch::apply_strategic(resources, &self.inline_or_file(from, entry)?)
        })
    }

    fn add_value(
        &mut self,
        from: &Directory,
        settings: Setting,
        resources: &mut Resources,
    ) -> Result<()> {
        let value = match settings.get("value").text()?.trim() {
            "" => from.path.rsplit('/').next().unwrap_or_default(),
            value => value,
        };
        let path = Some(settings.get("targetFilePath")).filter(|path| path.is_set());
        let file = path
            .map(|path| Document::parse(self.files.source(from, path)?))
            .transpose()?;
        let mut targets = settings.get("targets").items()?;
        if let Some(file) = &file {
            targets.extend(file.root(Rigour::Lenient).get("targets").items()?);
        }
        if targets.is_empty() {
            return Err(settings.error("this transformer needs `targets` or `targetFilePath`"));
        }
        targets
            .into_iter()
            .try_for_each(|target| value_add::apply(resources, value, target))
    }
}

fn unchecked(plugin: &Resource) -> Setting<'_> {
    Setting::new(Some(&plugin.body), plugin.place.source(), Rigour::Lenient)
}

fn settings<'a>(plugin: &'a Resource, fields: &str) -> Result<Setting<'a>> {
    unchecked(plugin).with_fields(&format!("apiVersion kind metadata {fields}"))
}

fn unknown(plugin: &Resource, role: &str) -> Failure {
    let kind = &plugin.id.gvk.kind;
    plugin
        .place
        .error(format!("Kustomize has no built-in {role} `{kind}`"))
}

fn refusal(plugin: &Resource) -> Failure {
    let function = plugin
        .body
        .text(&["metadata", "annotations", "config.kubernetes.io/function"]);
    let what = if function.contains("container") {
        "a container"
    } else {
        "an executable"
    };
    plugin.place.error(format!(
        "{} is {what} plugin, which is not supported: only those with `apiVersion: builtin` run in \
         the sandbox; chain another templater with -t, or pipe `kustomize build` into `-f -`",
        plugin.id
    ))
}

/// What an `IAMPolicyGenerator` makes: a ServiceAccount tied to one of Google Cloud's.
fn workload_identity(settings: Setting) -> Result<Node> {
    settings.get("cloud").required()?;
    settings.get("cloud").choice(&[("gke", ())])?;
    let ours = settings
        .get("kubernetesService")
        .with_fields("name namespace")?;
    let theirs = settings
        .get("serviceAccount")
        .with_fields("name projectId")?;
    let (name, project) = (theirs.get("name").text()?, theirs.get("projectId").text()?);
    let mut body = Node::from_json(json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {
            "name": ours.get("name").required()?,
            "annotations": {"iam.gke.io/gcp-service-account": format!("{name}@{project}.iam.gserviceaccount.com")},
        },
    }));
    if ours.get("namespace").is_set() {
        *body.make(&["metadata", "namespace"]) = Node::string(ours.get("namespace").text()?);
    }
    Ok(body)
}

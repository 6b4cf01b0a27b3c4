//! The generators and transformers that a kustomization's own fields stand for, in
//! Kustomize's order.

use std::rc::Rc;

use super::{Builder, Built};
use crate::charts::{Chart, Inflation};
use crate::fields::Purpose;
use crate::files::Directory;
use crate::generate::{Generator, Kind};
use crate::kustomization::Kustomization;
use crate::resources::Resources;
use crate::setting::{Document, Rigour, Setting};
use crate::source::Source;
use crate::transform::names::{self, Side};
use crate::transform::namespace::Move;
use crate::transform::{images, labels, replicas};
use crate::{Result, patch, replace};

impl Builder<'_, '_> {
    pub(super) fn generate(
        &mut self,
        kustomization: &Kustomization,
        resources: &mut Resources,
    ) -> Result<()> {
        let generators = [
            ("configMapGenerator", "ConfigMapGenerator", Kind::ConfigMap),
            ("secretGenerator", "SecretGenerator", Kind::Secret),
        ];
        for (field, builtin, kind) in generators {
            for entry in kustomization.get(field).items()? {
                let generator = Generator {
                    kind,
                    entry: entry.with_fields(kind.fields())?,
                    shared_options: Some(kustomization.get("generatorOptions")),
                    origin: kustomization.origin_of(builtin),
                };
                generator.run(resources, self.files, &kustomization.directory)?;
            }
        }
        for chart in Chart::all_of(kustomization)? {
            let inflation = Inflation {
                chart,
                from: &kustomization.directory,
                namespace: &self.namespace,
                origin: kustomization.origin_of("HelmChartInflationGenerator"),
            };
            inflation.run(self.releases, self.files, resources)?;
        }
        Ok(())
    }

    pub(super) fn transform(
        &mut self,
        kustomization: &Kustomization,
        built: &mut Built,
    ) -> Result<()> {
        let (
            here,
            Built {
                resources, config, ..
            },
        ) = (&kustomization.directory, built);
        let field = |name| kustomization.get(name);

        for entry in field("patchesStrategicMerge").items()? {
            patch::apply_strategic(resources, &self.inline_or_file(here, entry)?)?;
        }
        for entry in field("patches").items()? {
            entry.with_fields("path patch target options")?;
            patch::apply(resources, entry, &self.patch_text(here, entry, "patch")?)?;
        }
        let (namespace, specs) = (field("namespace"), config.specs(&Purpose::Namespace));
        Move::to(namespace.text()?, &specs).apply(resources, &namespace.place())?;
        names::apply(
            resources,
            Side::Prefix,
            field("namePrefix"),
            &config.specs(&Purpose::NamePrefix),
        )?;
        names::apply(
            resources,
            Side::Suffix,
            field("nameSuffix"),
            &config.specs(&Purpose::NameSuffix),
        )?;
        for entry in field("labels").items()? {
            labels::apply(resources, entry, config)?;
        }
        labels::set_pairs(
            resources,
            field("commonLabels"),
            &config.specs(&Purpose::CommonLabels),
        )?;
        labels::set_pairs(
            resources,
            field("commonAnnotations"),
            &config.specs(&Purpose::Annotations),
        )?;
        for entry in field("patchesJson6902").items()? {
            entry.with_fields("path patch target options")?;
            patch::apply_json(resources, entry, &self.patch_text(here, entry, "patch")?)?;
        }
        for entry in field("replicas").items()? {
            replicas::apply(resources, entry, &config.specs(&Purpose::Replicas))?;
        }
        let entries = kustomization.items_of_both("images", "imageTags")?;
        images::apply(
            resources,
            &entries,
            &config.specs(&Purpose::Images),
            &field("images").place(),
        )?;
        self.replace(here, field("replacements"), resources)?;

        for (builtin, times) in transformer_runs(kustomization)? {
            for _ in 0..times {
                self.record(resources, kustomization.root(), || {
                    kustomization.origin_of(builtin)
                })?;
            }
        }
        Ok(())
    }

    pub(super) fn inline_or_file(
        &mut self,
        from: &Directory,
        entry: Setting,
    ) -> Result<Rc<Source>> {
        match entry.is_inline()? {
            true => Ok(entry.as_source(entry.text()?)),
            false => self.files.source(from, entry),
        }
    }

    /// The file at `path`, or the text in `field`.
    pub(super) fn patch_text(
        &mut self,
        from: &Directory,
        entry: Setting,
        field: &str,
    ) -> Result<Rc<Source>> {
        let (path, inline) = (entry.get("path"), entry.get(field));
        match (path.text()?, inline.text()?.trim()) {
            ("", "") => Err(entry.error(format!("a patch needs `path` or `{field}`"))),
            ("", text) => Ok(inline.as_source(text)),
            (_, "") => self.files.source(from, path),
            _ => Err(entry.error(format!("a patch takes `path` or `{field}`, not both"))),
        }
    }

    /// Each item is a replacement, or the `path` of a file that holds one or a list of them.
    pub(super) fn replace(
        &mut self,
        from: &Directory,
        list: Setting,
        resources: &mut Resources,
    ) -> Result<()> {
        for entry in list.items()? {
            if !entry.get("path").is_set() {
                replace::apply(resources, entry)?;
                continue;
            }
            if entry.entries()?.len() > 1 {
                return Err(entry.error("a replacement with a `path` takes no other field"));
            }
            let file = Document::parse(self.files.source(from, entry.get("path"))?)?;
            let root = file.root(Rigour::Lenient);
            for replacement in root.items().unwrap_or_else(|_| vec![root]) {
                replace::apply(resources, replacement)?;
            }
        }
        Ok(())
    }
}

/// How often Kustomize runs each transformer for these fields, which `buildMetadata` shows.
fn transformer_runs(kustomization: &Kustomization) -> Result<[(&'static str, usize); 11]> {
    let count = |field| kustomization.get(field).items().map(|items| items.len());
    let once = |field| {
        usize::from(
            kustomization
                .get(field)
                .node()
                .is_some_and(|node| !node.is_empty()),
        )
    };
    Ok([
        (
            "PatchStrategicMergeTransformer",
            once("patchesStrategicMerge"),
        ),
        ("PatchTransformer", count("patches")?),
        ("NamespaceTransformer", once("namespace")),
        ("PrefixTransformer", once("namePrefix")),
        ("SuffixTransformer", once("nameSuffix")),
        (
            "LabelTransformer",
            count("labels")? + once("labels").max(once("commonLabels")),
        ),
        ("AnnotationsTransformer", once("commonAnnotations")),
        ("PatchJson6902Transformer", count("patchesJson6902")?),
        ("ReplicaCountTransformer", count("replicas")?),
        (
            "ImageTagTransformer",
            count("images")? + count("imageTags")?,
        ),
        ("ReplacementTransformer", once("replacements")),
    ])
}

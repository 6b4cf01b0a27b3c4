//! A kustomization file, checked as far as its own fields.

use std::rc::Rc;

use crate::Result;
use crate::files::Directory;
use crate::id::Id;
use crate::provenance::Origin;
use crate::setting::{Document, Rigour, Setting};
use crate::source::Source;

const FIELDS: &str = "apiVersion kind metadata resources bases components crds configurations \
    openapi configMapGenerator secretGenerator generatorOptions generators namespace namePrefix \
    nameSuffix labels commonLabels commonAnnotations patches patchesStrategicMerge patchesJson6902 \
    images imageTags replicas replacements vars transformers validators sortOptions buildMetadata \
    helmCharts helmGlobals helmChartInflationGenerator";

pub struct Kustomization {
    document: Document,
    file_name: &'static str,
    pub directory: Directory,
    pub is_component: bool,
}

impl Kustomization {
    pub fn parse(
        source: Rc<Source>,
        file_name: &'static str,
        directory: Directory,
    ) -> Result<Self> {
        let document = Document::parse(source)?;
        let root = document.root(Rigour::Strict);
        let is_component = root
            .get("kind")
            .choice(&[("Kustomization", false), ("Component", true)])?;
        let version = match is_component {
            true => "kustomize.config.k8s.io/v1alpha1",
            false => "kustomize.config.k8s.io/v1beta1",
        };
        root.get("apiVersion").choice(&[(version, ())])?;
        root.with_fields(FIELDS)?;
        Ok(Self {
            document,
            file_name,
            directory,
            is_component,
        })
    }

    pub fn root(&self) -> Setting<'_> {
        self.document.root(Rigour::Strict)
    }

    pub fn get(&self, field: &'static str) -> Setting<'_> {
        self.root().get(field)
    }

    /// The items of a field, then those of its deprecated spelling.
    pub fn items_of_both(
        &self,
        field: &'static str,
        deprecated: &'static str,
    ) -> Result<Vec<Setting<'_>>> {
        Ok([self.get(field).items()?, self.get(deprecated).items()?].concat())
    }

    /// Rendering nothing by mistake would delete an app, so a file that says nothing is refused.
    pub fn check_not_empty(&self) -> Result<()> {
        let is_content = |(name, value): (&str, Setting)| {
            value.is_set() && !matches!(name, "apiVersion" | "kind")
        };
        match self.root().entries()?.into_iter().any(is_content) {
            true => Ok(()),
            false => Err(self.root().error("this kustomization is empty")),
        }
    }

    /// The origin of the generator or transformer that one of its fields stands for.
    pub fn origin_of(&self, builtin: &str) -> Rc<Origin> {
        (self.directory.origin.join(self.file_name)).configuring(Id::builtin(builtin))
    }
}

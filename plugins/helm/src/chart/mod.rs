//! A chart with its subcharts, and the values that its templates get.

mod archive;
mod capabilities;
mod coalesce;
mod context;
mod dependencies;
mod fetch;
mod ignore;
mod layers;
mod load;
mod metadata;
mod set;

use std::rc::Rc;

use belay_gotemplate::value::{Map, Text};
use belay_sdk::Failure;
use belay_sdk::template::{Host, Input, TextFile};

pub use context::Renderable;
pub use layers::merge as merge_values;

use crate::schema;
use crate::settings::Settings;
use load::Loader;
use metadata::{Dependency, Metadata};

#[derive(Clone)]
pub struct File {
    /// Its path in its chart.
    pub name: String,
    /// What the user calls it.
    pub origin: String,
    pub data: Text,
    /// Why it could not be read. That matters only once it is used, as a chart's directory
    /// often holds other environments' encrypted values.
    failure: Option<String>,
}

impl File {
    pub fn of_text(file: &TextFile) -> Self {
        Self {
            name: file.name.clone(),
            origin: file.name.clone(),
            data: file.text.as_bytes().into(),
            failure: None,
        }
    }
}

#[derive(Clone)]
pub struct Chart {
    pub metadata: Metadata,
    /// Never changed in place: aliases of one chart share it.
    defaults: Map,
    contents: Rc<Contents>,
    subcharts: Vec<Chart>,
}

#[derive(Default)]
struct Contents {
    templates: Vec<File>,
    /// What `.Files` holds.
    files: Vec<File>,
    schema: Option<File>,
    /// What `schema` may refer to, subcharts' files too.
    referable: Vec<File>,
    lock: Option<File>,
}

impl Chart {
    /// The chart with only the subcharts that are enabled, and its final values.
    pub fn prepare(
        input: &Input,
        added: &[Input],
        settings: &Settings,
        given: &Map,
        host: &mut dyn Host,
    ) -> Result<(Self, Map), Failure> {
        let mut loader = Loader::new(host, &settings.repositories);
        let mut chart = loader.complete(&input.path, &input.name, input.kind, 0)?;
        for (input, alias) in added.iter().zip(&settings.subcharts) {
            chart.add(
                loader.complete(&input.path, &input.name, input.kind, 1)?,
                alias,
            );
        }
        if chart.metadata.is_library() {
            return Err(Failure::new(format!(
                "`{}` is a library chart, which cannot be deployed",
                chart.metadata.name
            )));
        }
        chart
            .select_subcharts(given)
            .and_then(|()| chart.import_values())
            .map_err(Failure::new)?;
        let values = chart
            .coalesce(given, coalesce::Nulls::Delete)
            .map_err(Failure::new)?;
        Ok((chart, values))
    }

    /// As if `Chart.yaml` listed it, with the condition `NAME.enabled`.
    fn add(&mut self, subchart: Self, alias: &str) {
        let Metadata { name, version, .. } = &subchart.metadata;
        let local_name = if alias.is_empty() { name } else { alias };
        self.metadata.dependencies.push(Dependency {
            name: name.clone(),
            version: version.clone(),
            repository: String::new(),
            condition: format!("{local_name}.enabled"),
            tags: Vec::new(),
            alias: alias.into(),
            imports: Vec::new(),
        });
        let mut known = self.subcharts.iter().map(|it| &it.metadata);
        if !known.any(|it| it.name == *name && it.version == *version) {
            self.subcharts.push(subchart);
        }
    }

    /// Checks the values of this chart and of each subchart against their schemas.
    pub fn validate(&self, values: &Map, host: &mut dyn Host) -> Result<(), Failure> {
        self.validate_at("", values, host)
    }

    fn validate_at(&self, prefix: &str, values: &Map, host: &mut dyn Host) -> Result<(), Failure> {
        if let Some(file) = &self.contents.schema {
            schema::validate(file, values, prefix, &self.contents.referable, host)?;
        }
        self.subcharts.iter().try_for_each(|subchart| {
            let name = &subchart.metadata.name;
            subchart.validate_at(
                &format!("{prefix}.{name}"),
                &values.get_map(name).unwrap_or_default(),
                host,
            )
        })
    }

    /// The manifests under `crds/`, here and in subcharts.
    pub fn definitions(&self) -> Vec<&File> {
        let is_manifest = |name: &str| {
            [".yaml", ".yml", ".json"]
                .iter()
                .any(|end| name.to_ascii_lowercase().ends_with(end))
        };
        let own = self
            .contents
            .files
            .iter()
            .filter(|file| file.name.starts_with("crds/") && is_manifest(&file.name));
        own.chain(self.subcharts.iter().flat_map(Self::definitions))
            .collect()
    }
}

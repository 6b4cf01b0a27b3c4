//! The templates of a chart and its subcharts, each with the `.` that it starts with.

use belay_go::path;
use belay_gotemplate::value::{Map, MapType, Value};
use belay_sdk::Failure;
use belay_sdk::template::{Action, RenderRequest};
use belay_semver::satisfies;

use super::capabilities::{KubeVersion, capabilities};
use super::{Chart, File};
use crate::settings::Settings;

pub struct Renderable<'a> {
    /// Such as `shop/charts/db/templates/secret.yaml`.
    pub name: String,
    pub base_path: String,
    pub file: &'a File,
    /// Shared by all templates of one chart.
    pub context: Map,
}

impl Renderable<'_> {
    /// Whether it is there only for its definitions.
    pub fn is_partial(&self) -> bool {
        path::base(&self.name).starts_with('_')
    }
}

impl Chart {
    /// Deepest first, as Helm orders them: a parent's definitions then replace its subcharts'.
    pub fn renderables(
        &self,
        values: &Map,
        request: &RenderRequest,
        served: &[String],
        settings: &Settings,
    ) -> Result<Vec<Renderable<'_>>, Failure> {
        let version = KubeVersion::of(&settings.cluster).map_err(Failure::new)?;
        let required = &self.metadata.kube_version;
        if !required.is_empty() && !satisfies(version.plain, required) {
            return Err(Failure::new(format!(
                "the chart's kubeVersion is `{required}`, which Kubernetes {} does not meet",
                version.plain
            )));
        }
        let release = Map::of([
            ("Name", Value::text(&request.app)),
            ("Namespace", Value::text(&request.namespace)),
            ("IsInstall", (request.action == Action::Install).into()),
            ("IsUpgrade", (request.action == Action::Upgrade).into()),
            ("Revision", Value::int(request.revision.into())),
            ("Service", Value::text("Helm")),
        ]);
        let shared = Map::of([
            ("Release", release.into()),
            (
                "Capabilities",
                capabilities(&version, served, &settings.api_versions),
            ),
        ]);
        let mut templates = Vec::new();
        self.collect(&self.metadata.name, values, &shared, &mut templates);
        templates.sort_by_cached_key(|template| {
            std::cmp::Reverse((template.name.matches('/').count(), template.name.clone()))
        });
        templates.dedup_by(|a, b| a.name == b.name);
        Ok(templates)
    }

    /// Returns this chart's context.
    fn collect<'a>(
        &'a self,
        full_name: &str,
        values: &Map,
        shared: &Map,
        templates: &mut Vec<Renderable<'a>>,
    ) -> Map {
        let subcharts = Map::default();
        for subchart in &self.subcharts {
            let name = &subchart.metadata.name;
            let own = values.get_map(name).unwrap_or_default();
            subcharts.set(
                name,
                subchart.collect(
                    &format!("{full_name}/charts/{name}"),
                    &own,
                    shared,
                    templates,
                ),
            );
        }
        let files = self
            .contents
            .files
            .iter()
            .map(|file| (&file.name, file.content()));
        let context = shared.shallow_copy();
        context.set("Chart", self.metadata.to_map(!full_name.contains('/')));
        context.set("Files", Map::of(files).typed(MapType::Files));
        context.set("Values", values.typed(MapType::Values));
        context.set("Subcharts", subcharts);
        let own = self.contents.templates.iter().map(|file| Renderable {
            name: path::join(full_name, &file.name),
            base_path: path::join(full_name, "templates"),
            file,
            context: context.typed(MapType::Values),
        });
        templates
            .extend(own.filter(|template| template.is_partial() || !self.metadata.is_library()));
        context
    }
}

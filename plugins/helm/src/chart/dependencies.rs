//! Applies what `Chart.yaml` says of subcharts: aliases, conditions, tags and `import-values`.

use belay_gotemplate::limits::deeper;
use belay_gotemplate::value::{Map, Value};
use belay_sdk::log;
use belay_semver::satisfies;

use super::Chart;
use super::coalesce::{Nulls, fill};
use super::metadata::Dependency;
use crate::limits::MAX_SUBCHARTS;

impl Chart {
    /// Leaves one subchart for each enabled dependency, and those that no dependency names.
    pub(super) fn select_subcharts(&mut self, given: &Map) -> Result<(), String> {
        self.select_at("", given, &mut 0)
    }

    /// `prefix` is the path of this chart's values in the top chart's.
    fn select_at(&mut self, prefix: &str, given: &Map, count: &mut usize) -> Result<(), String> {
        let dependencies = &self.metadata.dependencies;
        if dependencies.is_empty() {
            return Ok(());
        }
        let is_unlisted = |subchart: &&Self| {
            !dependencies
                .iter()
                .any(|dependency| dependency.names(subchart))
        };
        let mut subcharts: Vec<_> = self.subcharts.iter().filter(is_unlisted).cloned().collect();
        for dependency in dependencies {
            if let Some(mut subchart) = self
                .subcharts
                .iter()
                .find(|subchart| dependency.names(subchart))
                .cloned()
            {
                subchart.metadata.name = dependency.local_name().into();
                *count += subchart.size();
                if *count > MAX_SUBCHARTS {
                    return Err(format!("the chart has more than {MAX_SUBCHARTS} subcharts"));
                }
                subcharts.push(subchart);
            }
        }
        self.subcharts = subcharts;
        if dependencies.iter().all(Dependency::is_unconditional)
            && self
                .subcharts
                .iter()
                .all(|subchart| subchart.metadata.dependencies.is_empty())
        {
            return Ok(());
        }

        let values = self.coalesce(given, Nulls::Delete)?;
        let (enabled, disabled) = dependencies
            .iter()
            .cloned()
            .partition::<Vec<_>, _>(|dependency| dependency.is_enabled(prefix, &values));
        self.metadata.dependencies = enabled;
        self.subcharts.retain(|subchart| {
            disabled
                .iter()
                .all(|dependency| dependency.local_name() != subchart.metadata.name)
        });
        for subchart in &mut self.subcharts {
            subchart.select_at(
                &format!("{prefix}{}.", subchart.metadata.name),
                &values,
                count,
            )?;
        }
        Ok(())
    }

    fn size(&self) -> usize {
        1 + self.subcharts.iter().map(Self::size).sum::<usize>()
    }

    /// Adds the subcharts' defaults, and what is imported from them, to this chart's.
    pub(super) fn import_values(&mut self) -> Result<(), String> {
        self.subcharts
            .iter_mut()
            .try_for_each(Self::import_values)?;
        if self.metadata.dependencies.is_empty() {
            return Ok(());
        }
        let (values, imported) = (self.coalesce(&Map::default(), Nulls::Keep)?, Map::default());
        for dependency in &self.metadata.dependencies {
            for (child, parent) in &dependency.imports {
                let path = format!("{}.{child}", dependency.local_name());
                let Some(Value::Map(table)) = values.at_path(path.as_bytes()) else {
                    log::warn(&format!(
                        "import-values names `{path}`, which is not a map of values"
                    ));
                    continue;
                };
                deeper(parent.split('.').count())?;
                let keys = parent.rsplit('.').filter(|_| parent != ".");
                fill(
                    &imported,
                    &keys.fold(table.deep_copy()?, |inner, key| {
                        Map::of([(key, inner.into())])
                    }),
                    Nulls::Keep,
                );
            }
        }
        fill(&values, &imported, Nulls::Keep);
        self.defaults = values;
        Ok(())
    }
}

impl Dependency {
    fn names(&self, chart: &Chart) -> bool {
        self.name == chart.metadata.name && satisfies(&chart.metadata.version, &self.version)
    }

    fn is_unconditional(&self) -> bool {
        self.condition.is_empty() && self.tags.is_empty()
    }

    /// The first condition that is set decides. Failing that, one true tag is enough.
    fn is_enabled(&self, prefix: &str, values: &Map) -> bool {
        let truth = |path: &str, value: Option<Value>| match value? {
            Value::Bool(truth) => Some(truth),
            _ => {
                log::warn(&format!(
                    "`{path}` is not true or false, so it does not decide on the subchart `{}`",
                    self.local_name()
                ));
                None
            }
        };
        let mut conditions = self
            .condition
            .trim()
            .split(',')
            .filter(|path| !path.is_empty());
        conditions
            .find_map(|path| truth(path, values.at_path(format!("{prefix}{path}").as_bytes())))
            .unwrap_or_else(|| {
                let tags = values.get_map("tags").unwrap_or_default();
                self.tags
                    .iter()
                    .filter_map(|tag| truth(tag, tags.get(tag)))
                    .max()
                    .unwrap_or(true)
            })
    }
}

//! The three ways to write down a chart, read into one.

use crate::Result;
use crate::kustomization::Kustomization;
use crate::setting::Setting;

const FIELDS: &str = "name version repo releaseName namespace valuesFile additionalValuesFiles \
    valuesInline valuesMerge includeCRDs skipHooks skipTests apiVersions kubeVersion nameTemplate \
    debug devel";
const GLOBALS: &str = "chartHome configHome";
const OLD_FIELDS: &str = "chartName chartVersion chartRepoUrl chartHome chartRepoName helmBin \
    helmHome values valuesLocal valuesMerge releaseName releaseNamespace extraArgs";
/// Of the old spelling's fields, Kustomize uses only these, `valuesMerge` and `releaseName`.
const RENAMED: [(&str, &str); 5] = [
    ("name", "chartName"),
    ("version", "chartVersion"),
    ("repo", "chartRepoUrl"),
    ("valuesFile", "values"),
    ("valuesInline", "valuesLocal"),
];

#[derive(Clone, Copy)]
pub struct Chart<'a> {
    pub entry: Setting<'a>,
    /// The directory of local charts.
    pub home: &'a str,
    is_old: bool,
}

impl<'a> Chart<'a> {
    pub fn all_of(kustomization: &'a Kustomization) -> Result<Vec<Self>> {
        let globals = kustomization.get("helmGlobals").with_fields(GLOBALS)?;
        let (mut home, mut entries) = (globals.get("chartHome").text()?, Vec::new());
        for entry in kustomization.get("helmCharts").items()? {
            entries.push((entry.with_fields(FIELDS)?, false));
        }
        for entry in kustomization.get("helmChartInflationGenerator").items()? {
            entries.push((entry.with_fields(OLD_FIELDS)?, true));
            if !globals.is_set() && entry.get("chartHome").is_set() {
                home = entry.get("chartHome").text()?;
            }
            for name in ["releaseNamespace", "extraArgs"] {
                if entry.get(name).is_set() {
                    let problem =
                        format!("Kustomize ignores `{name}`; write the chart under `helmCharts`");
                    entry.get(name).place().warn(&problem);
                }
            }
        }
        let chart = |(entry, is_old)| Self {
            entry,
            home,
            is_old,
        };
        Ok(entries.into_iter().map(chart).collect())
    }

    /// A `HelmChartInflationGenerator` object.
    pub fn of_generator(object: Setting<'a>) -> Result<Self> {
        let entry = object.with_fields(&format!("apiVersion kind metadata {FIELDS} {GLOBALS}"))?;
        let (home, is_old) = (entry.get("chartHome").text()?, false);
        Ok(Self {
            entry,
            home,
            is_old,
        })
    }

    /// By its name in `helmCharts`.
    pub fn get(&self, name: &'static str) -> Setting<'a> {
        let renamed = RENAMED.iter().find(|it| self.is_old && it.0 == name);
        self.entry.get(renamed.map_or(name, |it| it.1))
    }
}

//! Gets the dependencies that `charts/` lacks, as `helm dependency build` would.

use belay_go::path::{clean, join};
use belay_sdk::Failure;
use belay_sdk::template::{EntryKind, HostError, Remote};
use belay_semver::satisfies;

use super::Chart;
use super::load::Loader;
use super::metadata::Dependency;

impl Loader<'_> {
    /// The chart at `path`, with every dependency that it names.
    pub fn complete(
        &mut self,
        path: &str,
        origin: &str,
        kind: EntryKind,
        depth: usize,
    ) -> Result<Chart, Failure> {
        let mut chart = self.load(path, origin, kind, depth)?;
        let vendored = chart.subcharts.len();
        for dependency in &chart.metadata.dependencies {
            let is_present = chart.subcharts.iter().enumerate().any(|(index, subchart)| {
                subchart.metadata.name == dependency.name
                    && (index < vendored || dependency.admits(&subchart.metadata.version))
            });
            if is_present {
                continue;
            }
            let subchart = match dependency.repository.strip_prefix("file://") {
                Some(relative) if kind == EntryKind::Directory => {
                    let beside = |base| {
                        if relative.starts_with('/') {
                            relative.into()
                        } else {
                            clean(&join(base, relative))
                        }
                    };
                    let kind = self
                        .host
                        .kind_of(&beside(path))
                        .map_err(|error| unavailable(dependency, &error))?;
                    self.complete(&beside(path), &beside(origin), kind, depth + 1)?
                }
                _ => {
                    let written = &dependency.repository;
                    let alias = written.strip_prefix('@').or(written.strip_prefix("alias:"));
                    let repository = alias.and_then(|it| self.repositories.get(it));
                    let version = wanted_version(&chart, dependency)?;
                    let remote = remote(&dependency.name, repository.unwrap_or(written), version)?;
                    let fetched = self
                        .host
                        .fetch(&remote)
                        .map_err(|error| unavailable(dependency, &error))?;
                    self.load(
                        &fetched.path,
                        &join(origin, &format!("charts/{}", dependency.name)),
                        fetched.kind,
                        depth + 1,
                    )?
                }
            };
            let (name, version) = (&subchart.metadata.name, &subchart.metadata.version);
            if *name != dependency.name || !dependency.admits(version) {
                let Dependency {
                    name: wanted,
                    version: range,
                    ..
                } = dependency;
                return Err(Failure::new(format!(
                    "`{origin}` needs {wanted} {range}, but its repository gave {name} {version}"
                )));
            }
            chart.subcharts.push(subchart);
        }
        Ok(chart)
    }
}

impl Dependency {
    fn admits(&self, version: &str) -> bool {
        self.version.is_empty() || satisfies(version, &self.version)
    }
}

fn unavailable(dependency: &Dependency, error: &HostError) -> Failure {
    Failure::new(format!(
        "the dependency `{}` is not in charts/, and cannot be fetched: {}",
        dependency.name, error.message
    ))
}

/// The locked version, or the range if the chart has no lock file.
fn wanted_version(chart: &Chart, dependency: &Dependency) -> Result<String, Failure> {
    let Some(lock) = &chart.contents.lock else {
        return Ok(dependency.version.clone());
    };
    let locked = Dependency::read_all(lock)?
        .into_iter()
        .find(|locked| locked.name == dependency.name && dependency.admits(&locked.version));
    locked.map(|locked| locked.version).ok_or_else(|| {
        let Dependency { name, version, .. } = dependency;
        Failure::new(format!(
            "`{}` is out of date: it has no {name} {version}; update it or delete it",
            lock.origin
        ))
    })
}

fn remote(name: &str, repository: &str, version: String) -> Result<Remote, Failure> {
    let (kind, url, name) = match repository.split_once("://") {
        Some(("oci", _)) => ("oci", join(repository, name), None),
        Some(("http" | "https", _)) => ("chart", repository.into(), Some(name.into())),
        None if repository.starts_with('@') || repository.starts_with("alias:") => {
            ("chart", repository.into(), Some(name.into()))
        }
        _ => {
            return Err(Failure::new(format!(
                "the dependency `{name}` is not in charts/, and its repository is no http, https or oci URL, no @name, nor a file:// beside a directory"
            )));
        }
    };
    let version = Some(version).filter(|version| !version.is_empty());
    Ok(Remote {
        kind: kind.into(),
        url,
        name,
        version,
        digest: None,
        extra: "{}".into(),
    })
}

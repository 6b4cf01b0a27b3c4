//! Finds what a release's `chart` names, and which version of it.

use belay_sdk::template::EntryKind;
use belay_semver::satisfies;
use serde_json::{Value as Json, json};

use super::Release;
use crate::Result;
use crate::files::{Files, Path};
use crate::getter::Address;
use crate::node::Node;
use crate::state::State;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// What Helm's `--devel` stands for.
const ANY_PRERELEASE: &str = ">0.0.0-0";

pub struct Chart {
    pub source: Json,
    pub kind: Kind,
    /// If it is a directory.
    pub directory: Option<Path>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Chart,
    Kustomization,
    Manifests,
}

/// The `dependencies` of the state's lock file, if it has one.
pub struct Lock(Option<(Path, Node)>);

impl Lock {
    pub fn of(state: &State, files: &mut Files) -> Result<Self> {
        let name = [".gotmpl", ".yaml", ".yml"]
            .iter()
            .fold(state.path.file_name(), |name, it| name.trim_end_matches(it));
        let path = match state.fields.get("lockFilePath").text() {
            "" => state.directory.join(&format!("{name}.lock")),
            given => state.directory.join(given),
        };
        // Beside a state that was downloaded alone there is nothing.
        if path.address().is_some_and(|it| !it.is_git) || files.kind_of(&path)?.is_none() {
            return Ok(Self(None));
        }
        let dependencies = files.text(&path)?.first()?.take("dependencies");
        Ok(Self(Some((path, dependencies))))
    }

    fn version<'a>(&'a self, chart: &Node, name: &str, range: &'a str) -> Result<&'a str> {
        let Some((path, dependencies)) = &self.0 else {
            return Ok(range);
        };
        let names = [name, name.rsplit('/').next().unwrap_or(name)];
        let locked = dependencies
            .items()
            .iter()
            .filter(|it| names.contains(&it.get("name").text()));
        let mut versions = locked.map(|it| it.get("version").text());
        versions
            .find(|it| range.is_empty() || satisfies(it, range))
            .ok_or_else(|| {
                chart.error(format!(
                    "`{}` has no {}; run `helmfile deps`, or delete it",
                    path.name(),
                    [name, range].join(" ").trim_end()
                ))
            })
    }
}

/// The source that holds a file or a directory.
pub fn source(path: &Path) -> Json {
    match path.address() {
        Some(address) => remote_source(address, &path.relative),
        None => json!({"local": {"path": path.relative}}),
    }
}

fn remote_source(address: &Address, directory: &str) -> Json {
    let directory = if directory == "." { "" } else { directory };
    match address.is_git {
        true => {
            json!({"git": {"url": address.url, "ref": address.reference, "subPath": directory}})
        }
        false => json!({"http": {"url": address.url}}),
    }
}

fn packaged(source: Json) -> Chart {
    Chart {
        source,
        kind: Kind::Chart,
        directory: None,
    }
}

/// A digest wins over a tag, and the `version` field over the address.
fn artifact(address: &str, version: &str) -> Json {
    let (address, digest) = address.split_once('@').unwrap_or((address, ""));
    let (url, tag) = address
        .rsplit_once(':')
        .filter(|it| !it.1.contains('/'))
        .unwrap_or((address, ""));
    let version = version.rsplit('@').next().unwrap_or(version);
    let version = [digest, version, tag].into_iter().find(|it| !it.is_empty());
    json!({"artifact": {"url": url, "version": version.unwrap_or_default()}})
}

impl Release<'_, '_> {
    /// `entry` is the release or, if not `is_own`, one of its `dependencies`.
    pub fn chart(&mut self, entry: &Node, is_own: bool) -> Result<Chart> {
        let (written, mut version) = (entry.get("chart"), entry.get("version").text());
        let text = written.text();
        if version.is_empty() && self.setting("devel").is_true() {
            version = ANY_PRERELEASE;
        }
        if text.starts_with("oci://") {
            self.log_in_at(text)?;
            return Ok(packaged(artifact(text, version)));
        }
        if let Some(address) = Address::parse(text).map_err(|it| written.blame(it))? {
            return self.remote_chart(address, written);
        }
        let (path, (prefix, name)) = (
            self.state.directory.join(text),
            text.split_once('/').unwrap_or((".", text)),
        );
        let repository = self.repositories.named(prefix);
        // Helm looks for a directory first, but Helmfile pulls from a registry itself.
        if !repository.is_some_and(|it| it.is_oci()) {
            match self.files.kind_of(&path).map_err(|it| written.blame(it))? {
                Some(EntryKind::Directory) => return self.directory(path),
                Some(EntryKind::File) => return Ok(packaged(source(&path))),
                None => {}
            }
        }
        let Some(repository) = repository else {
            let is_path = ["", ".", ".."].contains(&prefix) || name.contains('/');
            if is_path
                || self
                    .files
                    .kind_of(&self.state.directory.join(prefix))?
                    .is_some()
            {
                return Err(written.error(format!("the chart `{}` does not exist", path.name())));
            }
            // The host knows those of `helm repo add`.
            let url = format!("@{prefix}");
            return Ok(packaged(
                json!({"chart": {"name": name, "version": version, "repository": {"url": url}}}),
            ));
        };
        self.log_in(repository)?;
        let mut declared = self.state.fields.get("repositories").items().iter();
        if is_own && declared.any(|it| it.get("name").text() == prefix) {
            version = self.lock.version(written, name, version)?;
        }
        Ok(packaged(match repository.is_oci() {
            true => artifact(&format!("{}/{name}", repository.url()), version),
            false => {
                json!({"chart": {"name": name, "version": version, "repository": {"url": repository.url()}}})
            }
        }))
    }

    fn remote_chart(&mut self, address: Address, written: &Node) -> Result<Chart> {
        let source = remote_source(&address, &address.path);
        if !address.is_git {
            self.log_in_at(&address.url)?;
            return Ok(packaged(source));
        }
        // The host may still have a stand-in for it. If not, it says why.
        let Ok(path) = self.files.fetch(address) else {
            return Ok(packaged(source));
        };
        match self.files.kind_of(&path)? {
            Some(EntryKind::Directory) => self.directory(path),
            _ => Err(written.error(format!("`{}` is not a directory", path.name()))),
        }
    }

    fn directory(&mut self, path: Path) -> Result<Chart> {
        let entries = self.files.list(&path)?;
        let has = |name: &str| entries.iter().any(|it| it.name == name);
        let kind = match (has("Chart.yaml"), KUSTOMIZATIONS.into_iter().any(has)) {
            (true, _) => Kind::Chart,
            (false, true) => Kind::Kustomization,
            (false, false) => Kind::Manifests,
        };
        Ok(Chart {
            source: source(&path),
            kind,
            directory: Some(path),
        })
    }

    /// Logs in for the dependencies that a chart lacks, and returns helm's options for their `@name`.
    pub fn prepare_dependencies(&mut self, directory: &Path) -> Result<Vec<String>> {
        let mut options = Vec::new();
        for name in ["Chart.yaml", "requirements.yaml"] {
            // Its faults are for helm to report, which reads it by other rules.
            let chart = self
                .files
                .text(&directory.join(name))
                .and_then(|it| it.first())
                .unwrap_or_default();
            for dependency in chart.get("dependencies").items() {
                let (name, url) = (
                    dependency.get("name").text(),
                    dependency.get("repository").text(),
                );
                let vendored = [
                    format!("charts/{name}"),
                    format!("charts/{name}-[v0-9]*.tgz"),
                ];
                if vendored.iter().any(|it| {
                    self.files
                        .glob(directory, it)
                        .is_ok_and(|it| !it.is_empty())
                }) {
                    continue;
                }
                let alias = url.strip_prefix('@').or(url.strip_prefix("alias:"));
                match alias.and_then(|it| Some((it, self.repositories.named(it)?))) {
                    Some((alias, repository)) => {
                        self.log_in(repository)?;
                        options.push(format!("repository={alias}={}", repository.url()));
                    }
                    None => self.log_in_at(url)?,
                }
            }
        }
        Ok(options)
    }
}

//! The generator that makes parameters of a repository's directories or files.

use std::collections::BTreeSet;

use belay_go::path;
use belay_gotemplate::glob::Glob;
use belay_sdk::template::{EntryKind, Host};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::generators::{Generating, Sets, Stop};
use super::merge_entries;
use super::template::normalize;
use crate::application::fields;
use crate::data::{Strings, or};
use crate::{Result, files};

fields! {
    struct Git {
        #[serde(rename = "repoURL")]
        url: String,
        revision: String,
        directories: Vec<Pattern>,
        files: Vec<Pattern>,
        path_param_prefix: String,
        values: Strings,
        _requeue_after_seconds: IgnoredAny,
        _template: IgnoredAny,
    }

    struct Pattern {
        path: String,
        exclude: bool,
    }
}

impl Generating<'_, '_> {
    pub(super) fn git(&mut self, git: &Git) -> Sets {
        if git.url.is_empty() || (git.directories.is_empty() && git.files.is_empty()) {
            let problem = "a git generator needs a `repoURL`, and `directories` or `files`";
            return Err(problem.to_owned().into());
        }
        let root = (self.reading).checkout(&git.url, &git.revision, self.project, self.namespace);
        let root = root.map_err(|why| Stop::Lack(format!("the repository {}: {why}", git.url)))?;
        let mut sets = Vec::new();
        for directory in chosen(self.reading.host, &root, &git.directories, directories)? {
            sets.push(self.path_parameters(git, &directory, None));
        }
        let patterns = if git.directories.is_empty() {
            &git.files[..]
        } else {
            &[]
        };
        for file in chosen(self.reading.host, &root, patterns, matching_files)? {
            let text = files::text(self.reading.host, &root, &file)?;
            let contents = match files::documents(&file, &text)?
                .into_iter()
                .next()
                .map(|it| it.value)
            {
                None => vec![json!({})],
                Some(map @ Value::Object(_)) => vec![map],
                Some(Value::Array(maps)) if maps.iter().all(Value::is_object) => maps,
                Some(_) => {
                    return Err(format!("`{file}` must hold a map, or a list of maps").into());
                }
            };
            let directory = files::join(&file, "..");
            for content in contents {
                let mut set = self.style.shaped(content);
                let name = Some(path::base(&file));
                merge_entries(
                    &mut set,
                    self.path_parameters(git, or(&directory, "."), name),
                );
                sets.push(set);
            }
        }
        self.with_values(sets, &git.values)
    }

    fn path_parameters(&self, git: &Git, directory: &str, file: Option<&str>) -> Value {
        let (base, prefix) = (path::base(directory), git.path_param_prefix.as_str());
        let mut about = json!({"basename": base, "basenameNormalized": normalize(base)});
        if let Some(file) = file {
            merge_entries(
                &mut about,
                json!({"filename": file, "filenameNormalized": normalize(file)}),
            );
        }
        if self.style.is_go() {
            about["path"] = directory.into();
            about["segments"] = directory.split('/').collect();
            return match prefix {
                "" => json!({"path": about}),
                prefix => json!({prefix: {"path": about}}),
            };
        }
        let key = if prefix.is_empty() {
            "path".into()
        } else {
            format!("{prefix}.path")
        };
        let mut set = self.style.shaped(json!({&key: about}));
        for (index, segment) in directory.split('/').enumerate() {
            set[format!("{key}[{index}]")] = segment.into();
        }
        set[key] = directory.into();
        set
    }
}

type Find = fn(&mut dyn Host, &str, &str) -> Result<Vec<String>>;

/// An exclusion wins, wherever it stands.
fn chosen(
    host: &mut dyn Host,
    root: &str,
    patterns: &[Pattern],
    find: Find,
) -> Result<Vec<String>> {
    let mut found = [BTreeSet::new(), BTreeSet::new()];
    for pattern in patterns {
        found[usize::from(pattern.exclude)].extend(find(host, root, &pattern.path)?);
    }
    Ok(found[0].difference(&found[1]).cloned().collect())
}

fn directories(host: &mut dyn Host, root: &str, pattern: &str) -> Result<Vec<String>> {
    let glob = Glob::simple(pattern).ok_or(format!("`{pattern}` is not a valid pattern"))?;
    let depth = |path: &str| path.matches('/').count();
    let found = files::candidates(host, root, pattern, &|it| depth(it) < depth(pattern))?;
    let is_visible = |path: &str| !path.split('/').any(|it| it.starts_with('.'));
    let found = found.into_iter().filter(|it| it.1 == EntryKind::Directory);
    Ok(found
        .map(|it| it.0)
        .filter(|it| glob.matches(it) && is_visible(it))
        .collect())
}

/// As `git ls-files` does: `*` crosses slashes, and a directory stands for all that it holds.
fn matching_files(host: &mut dyn Host, root: &str, pattern: &str) -> Result<Vec<String>> {
    let mut pattern = files::within("", pattern)?;
    if !pattern.contains(['*', '?', '[']) {
        match files::kind_of(host, &files::join(root, &pattern))? {
            Some(EntryKind::Directory) => pattern = files::join(&pattern, "*"),
            found => return Ok(Vec::from_iter(found.map(|_| pattern))),
        }
    }
    let glob = files::loose_glob(&pattern)?;
    let found = files::candidates(host, root, &pattern, &|_| true)?.into_iter();
    Ok(found
        .filter(|it| it.1 == EntryKind::File && glob.matches(&it.0))
        .map(|it| it.0)
        .collect())
}

//! Reads a chart's files, and sorts them into templates, subcharts and the rest.

use std::collections::BTreeMap;
use std::rc::Rc;

use belay_go::path::join;
use belay_gotemplate::value::{Map, Object, Value};
use belay_sdk::Failure;
use belay_sdk::template::{EntryKind, ErrorKind, Host};

use super::ignore::Rules;
use super::metadata::{Dependency, Metadata};
use super::{Chart, Contents, File, archive, layers};
use crate::limits::{MAX_CHART_BYTES, MAX_CHART_DEPTH, MAX_CHART_FILES};

impl File {
    pub(super) fn new(name: String, chart_origin: &str, data: &[u8]) -> Self {
        let data = data
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(data)
            .into();
        Self {
            origin: join(chart_origin, &name),
            name,
            data,
            failure: None,
        }
    }

    pub fn readable(&self) -> Result<&[u8], Failure> {
        (self.failure.as_ref()).map_or(Ok(&self.data), |why| Err(Failure::new(why)))
    }

    /// As `.Files` holds it.
    pub(super) fn content(&self) -> Value {
        match &self.failure {
            None => Value::Bytes(self.data.clone()),
            Some(why) => Object::unreadable(why).into(),
        }
    }
}

/// What a chart and all its subcharts have used of their limits.
#[derive(Default)]
pub struct Budget {
    bytes: usize,
    files: usize,
}

impl Budget {
    pub fn bytes_left(&self) -> usize {
        MAX_CHART_BYTES.saturating_sub(self.bytes)
    }

    /// Counts one file or directory.
    pub fn spend(&mut self, bytes: usize, origin: &str) -> Result<(), Failure> {
        (self.bytes, self.files) = (self.bytes.saturating_add(bytes), self.files + 1);
        if self.bytes > MAX_CHART_BYTES || self.files > MAX_CHART_FILES {
            let size = MAX_CHART_BYTES >> 20;
            return Err(Failure::new(format!(
                "`{origin}` takes the chart past {size} MiB or {MAX_CHART_FILES} files"
            )));
        }
        Ok(())
    }
}

pub struct Loader<'h> {
    pub(super) host: &'h mut dyn Host,
    /// The URL that each `@name` stands for, unless that is left to the host.
    pub(super) repositories: &'h BTreeMap<String, String>,
    budget: Budget,
}

/// A chart's directory in the source tree.
struct Directory<'a> {
    path: &'a str,
    origin: &'a str,
    rules: Rules,
}

impl<'h> Loader<'h> {
    pub fn new(host: &'h mut dyn Host, repositories: &'h BTreeMap<String, String>) -> Self {
        Self {
            host,
            repositories,
            budget: Budget::default(),
        }
    }

    /// The chart in a directory or an archive, as it is there.
    pub(super) fn load(
        &mut self,
        path: &str,
        origin: &str,
        kind: EntryKind,
        depth: usize,
    ) -> Result<Chart, Failure> {
        let files = match kind {
            EntryKind::File => archive::unpack(&self.host.read(path)?, origin, &mut self.budget)?,
            EntryKind::Directory => {
                let ignored = match self.host.read_text(&join(path, ".helmignore")) {
                    Err(error) if error.kind == ErrorKind::NotFound => String::new(),
                    read => read?,
                };
                let rules = Rules::parse(&ignored, &join(origin, ".helmignore"))?;
                let mut files = Vec::new();
                self.walk(
                    &Directory {
                        path,
                        origin,
                        rules,
                    },
                    "",
                    &mut files,
                )?;
                files
            }
        };
        self.assemble(files, origin, depth)
    }

    /// `prefix` is empty or ends with a slash.
    fn walk(
        &mut self,
        root: &Directory,
        prefix: &str,
        files: &mut Vec<File>,
    ) -> Result<(), Failure> {
        check_depth(prefix.matches('/').count(), &join(root.origin, prefix))?;
        for entry in self.host.list(&join(root.path, prefix))? {
            let (name, is_directory) = (
                format!("{prefix}{}", entry.name),
                entry.kind == EntryKind::Directory,
            );
            if root.rules.ignore(&name, is_directory) {
                continue;
            }
            if is_directory {
                self.budget.spend(0, root.origin)?;
                self.walk(root, &format!("{name}/"), files)?;
                continue;
            }
            let (data, failure) = match self.host.read(&join(root.path, &name)) {
                Err(error) if error.kind == ErrorKind::Failed => (Vec::new(), Some(error.message)),
                read => (read?, None),
            };
            self.budget.spend(data.len(), root.origin)?;
            let file = File::new(name, root.origin, &data);
            files.push(File { failure, ..file });
        }
        Ok(())
    }

    fn assemble(&mut self, files: Vec<File>, origin: &str, depth: usize) -> Result<Chart, Failure> {
        check_depth(depth, origin)?;
        let named = |name: &str| files.iter().find(|file| file.name == name);
        let manifest = named("Chart.yaml").ok_or_else(|| {
            Failure::new(format!(
                "`{origin}` has no Chart.yaml, or .helmignore hides it"
            ))
        })?;
        for file in files.iter().filter(|file| is_always_used(&file.name)) {
            file.readable()?;
        }
        let metadata = Metadata::read(manifest, named("requirements.yaml"))?;
        Dependency::check_distinct(&metadata.dependencies)
            .map_err(|problem| Failure::new(format!("{problem} in `{origin}`")))?;

        let (mut contents, mut defaults) = (Contents::default(), Map::default());
        let (mut nested, mut subcharts) = (BTreeMap::<String, Vec<File>>::new(), Vec::new());
        if named("values.schema.json").is_some() {
            contents.referable = files.clone();
        }
        for file in files {
            match file.name.split_once('/').unwrap_or(("", &file.name)) {
                ("", "Chart.yaml") => {}
                ("", "Chart.lock" | "requirements.lock") => contents.lock = Some(file),
                ("", "values.schema.json") => contents.schema = Some(file),
                ("", "values.yaml") => defaults = layers::read_file(&file.origin, &file.data)?,
                ("templates", _) => contents.templates.push(file),
                ("charts", below) if !below.ends_with(".prov") => match below.split_once('/') {
                    _ if below.starts_with(['_', '.']) => {}
                    Some((directory, name)) => {
                        let (directory, name) = (directory.to_owned(), name.to_owned());
                        nested
                            .entry(directory)
                            .or_default()
                            .push(File { name, ..file });
                    }
                    None if below.ends_with(".tgz") => {
                        let packed =
                            archive::unpack(file.readable()?, &file.origin, &mut self.budget)?;
                        let subchart = self.assemble(packed, &file.origin, depth + 1)?;
                        let directory = format!("charts/{}", subchart.metadata.name);
                        let inner = subchart.contents.referable.iter().map(|file| File {
                            name: join(&directory, &file.name),
                            ..file.clone()
                        });
                        contents.referable.extend(inner);
                        subcharts.push(subchart);
                    }
                    None => {
                        return Err(Failure::new(format!(
                            "`{}` is not a chart; list it in .helmignore",
                            file.origin
                        )));
                    }
                },
                _ => contents.files.push(file),
            }
        }
        for (directory, files) in nested {
            subcharts.push(self.assemble(
                files,
                &join(origin, &format!("charts/{directory}")),
                depth + 1,
            )?);
        }
        Ok(Chart {
            metadata,
            defaults,
            contents: Rc::new(contents),
            subcharts,
        })
    }
}

fn is_always_used(name: &str) -> bool {
    name.starts_with("templates/")
        || name.starts_with("requirements.")
        || matches!(
            name,
            "Chart.yaml" | "Chart.lock" | "values.yaml" | "values.schema.json"
        )
}

fn check_depth(depth: usize, origin: &str) -> Result<(), Failure> {
    if depth > MAX_CHART_DEPTH {
        return Err(Failure::new(format!(
            "`{origin}` is nested more than {MAX_CHART_DEPTH} deep; does it lead back to itself?"
        )));
    }
    Ok(())
}

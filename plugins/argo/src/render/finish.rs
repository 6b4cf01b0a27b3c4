//! An app's last step. It joins the sources' objects and holds them to the project.
//!
//! Only for a deploy does it change any, so a preview equals what Helm and Kustomize print.

use std::collections::HashMap;

use belay_sdk::template::{Host, Manifests, RenderRequest, RenderResponse, TextFile};
use belay_sdk::{Failure, log};
use belay_yaml::Reader;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::scope::Scopes;
use super::{hooks, ignored, plain, sync};
use crate::application::{Directory, Ignored, Metadata, SyncOptions};
use crate::data::{group_kind, name, namespace, or, unlisted};
use crate::files;
use crate::project::Bounds;

#[derive(Default, Serialize, Deserialize)]
pub struct Finish {
    /// One for each source, in order.
    pub parts: Vec<Part>,
    pub bounds: Vec<Bounds>,
    pub bounds_only_deploys: bool,
    pub options: SyncOptions,
    pub namespace_metadata: Option<Metadata>,
    pub ignored: Vec<Ignored>,
}

#[derive(Serialize, Deserialize)]
pub enum Part {
    Previous {
        skips_tests: bool,
    },
    Kept {
        file: String,
        skips_tests: bool,
    },
    Plain {
        directory: String,
        options: Directory,
    },
}

/// An object, and where it came from.
pub struct Manifest {
    pub object: Value,
    /// Its place among the files.
    file: usize,
    line: usize,
    pub is_dropped: bool,
    pub is_changed: bool,
    /// For a hook: its place among the hooks, which come after all other objects.
    pub rank: Option<usize>,
}

impl Manifest {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.object["metadata"]["annotations"][key].as_str()
    }

    /// What the object says itself wins.
    pub fn annotate(&mut self, key: &str, value: &str) {
        let annotations = &self.object["metadata"]["annotations"];
        if annotations[key].is_null() && (annotations.is_null() || annotations.is_object()) {
            self.object["metadata"]["annotations"][key] = value.into();
            self.is_changed = true;
        }
    }
}

#[derive(Default)]
struct Output {
    files: Vec<TextFile>,
    manifests: Vec<Manifest>,
}

impl Finish {
    pub fn run(
        &self,
        request: &RenderRequest,
        root: &str,
        host: &mut dyn Host,
    ) -> Result<RenderResponse, Failure> {
        let is_deploying = serde_json::from_str::<Value>(&request.extra)?["deploying"] == true;
        let mut output = Output::default();
        for part in &self.parts {
            let (files, skips_tests) = match part {
                Part::Previous { skips_tests } => {
                    (request.previous.clone().unwrap_or_default(), *skips_tests)
                }
                Part::Kept { file, skips_tests } => {
                    let text = files::text(host, root, file).map_err(Failure::new)?;
                    let files = serde_json::from_str::<Vec<(String, String)>>(&text)?.into_iter();
                    (
                        files.map(|it| TextFile::new(it.0, it.1)).collect(),
                        *skips_tests,
                    )
                }
                Part::Plain { directory, options } => (
                    plain::read(host, root, directory, options).map_err(Failure::new)?,
                    false,
                ),
            };
            files
                .into_iter()
                .try_for_each(|it| output.add(it, skips_tests))?;
        }
        output.drop_repeated(&request.namespace);
        if is_deploying {
            self.add_namespace(&mut output, &request.namespace)?;
        }
        let Output { files, manifests } = &mut output;
        // What is no object is left for Belay to report.
        let objects = manifests
            .iter_mut()
            .filter(|it| !it.is_dropped && it.object["metadata"].is_object());
        let mut objects = Vec::from_iter(objects);
        let blame =
            |it: &Manifest, problem| Failure::new(problem).at(&files[it.file].name, it.line);
        if is_deploying || !self.bounds_only_deploys {
            let mut scopes = Scopes::new(objects.iter().map(|it| &it.object), is_deploying);
            for (manifest, bounds) in objects
                .iter()
                .flat_map(|it| self.bounds.iter().map(move |to| (it, to)))
            {
                let checked = scopes.check(host, &manifest.object, &request.namespace, bounds);
                checked.map_err(|problem| blame(manifest, problem))?;
            }
        }
        for manifest in &mut objects {
            let prepared = match is_deploying {
                true => hooks::translate(manifest).and_then(|()| {
                    ignored::leave(host, manifest, &self.ignored, &request.namespace)
                }),
                false => {
                    hooks::warn(manifest);
                    Ok(())
                }
            };
            prepared.map_err(|problem| blame(manifest, problem))?;
        }
        if is_deploying {
            objects.retain(|it| !it.is_dropped);
            sync::translate(&mut objects, &self.options);
            for manifest in &mut objects {
                let marked = hooks::retry(host, manifest, &request.namespace);
                marked.map_err(|problem| blame(manifest, problem))?;
            }
        }
        Ok(output.into_response())
    }

    /// Argo CD does not track it, so it is never deleted.
    fn add_namespace(&self, output: &mut Output, namespace: &str) -> Result<(), Failure> {
        let is_it = |it: &Manifest| {
            group_kind(&it.object) == ("", "Namespace") && name(&it.object) == namespace
        };
        let Some(given) = self
            .namespace_metadata
            .as_ref()
            .filter(|_| !output.manifests.iter().any(is_it))
        else {
            return Ok(());
        };
        let mut object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": given});
        object["metadata"]["name"] = namespace.into();
        object["metadata"]["annotations"][sync::DELETE_STRATEGY] = "orphan".into();
        object["metadata"]["annotations"]["belay.dev/phase"] = "before".into();
        output.add(
            TextFile::new("managedNamespaceMetadata", object.to_string()),
            false,
        )
    }
}

impl Output {
    fn add(&mut self, file: TextFile, skips_tests: bool) -> Result<(), Failure> {
        let mut reader = Reader::new(true);
        let roots = reader.roots(&file.name, &file.text);
        let roots = roots.map_err(|it| Failure::new(it.message).at(&file.name, it.origin.line))?;
        // Argo CD takes the last of a repeated key, which Belay would refuse.
        let is_changed = !reader.take_warnings().is_empty();
        for root in roots {
            for (index, object) in unlisted(root.value).into_iter().enumerate() {
                self.manifests.push(Manifest {
                    is_dropped: skips_tests && hooks::is_test(&object),
                    object,
                    file: self.files.len(),
                    line: *root.item_lines.get(index).unwrap_or(&root.line),
                    is_changed,
                    rank: None,
                });
            }
        }
        self.files.push(file);
        Ok(())
    }

    /// Of two objects with one identity, the last wins.
    fn drop_repeated(&mut self, default_namespace: &str) {
        let (mut last, mut repeated) = (HashMap::new(), Vec::new());
        for (
            index,
            Manifest {
                object, is_dropped, ..
            },
        ) in self.manifests.iter().enumerate()
        {
            let identity = (
                group_kind(object),
                or(namespace(object), default_namespace),
                name(object),
            );
            if !is_dropped && !identity.2.is_empty() {
                repeated.extend(last.insert(identity, index));
            }
        }
        for index in repeated {
            let it = &mut self.manifests[index];
            let (kind, name, file) = (
                group_kind(&it.object).1,
                name(&it.object),
                &self.files[it.file].name,
            );
            log::warn(&format!(
                "{kind} `{name}` of {file} is left out, as a later one has its name"
            ));
            it.is_dropped = true;
        }
    }

    /// A file stays as it is unless one of its objects has changed, so errors keep their lines.
    fn into_response(self) -> RenderResponse {
        let (mut written, mut hooks) = (Manifests::default(), Vec::new());
        let mut groups = self.manifests.chunk_by(|a, b| a.file == b.file).peekable();
        for (index, file) in self.files.iter().enumerate() {
            let own = groups.next_if(|it| it[0].file == index).unwrap_or_default();
            if own.iter().all(|it| !it.is_changed && !it.is_dropped) {
                written.extend([file.clone()]);
                continue;
            }
            for it in own.iter().filter(|it| !it.is_dropped) {
                match it.rank {
                    Some(_) => hooks.push(it),
                    None => written.add_document(&file.name, it.line, &format!("{}\n", it.object)),
                }
            }
        }
        hooks.sort_by_key(|it| (it.rank, name(&it.object)));
        for it in hooks {
            written.add_document(
                &self.files[it.file].name,
                it.line,
                &format!("{}\n", it.object),
            );
        }
        written.into()
    }
}

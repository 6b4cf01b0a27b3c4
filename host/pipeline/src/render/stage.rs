//! What one step of a chain is given. That is settled only when it runs, as it may
//! read what the steps before it decrypted or rendered.

use anyhow::Result;
use belay_fetch::{Files, Kind, Source, Tree, TreeError, clean_path};
use belay_manifest::{MAX_INPUT_BYTES, decode, digest};
use belay_sandbox::{Action, Entry, EntryKind, Input, Origin, RenderRequest, TextFile, ValueLayer};
use belay_spec::{DownwardItem, Offline, PREVIOUS, Resource};
use serde_json::json;

use super::grants::{Grantee, Right, Rights};
use super::host::entry_kind;
use super::{Grant, Target};
use crate::Plugins;

/// For the templater, for its digest and for the revision.
pub const COPIES_OF_VALUES: usize = 4;

/// A step with its plugin, and with all that it refers to.
pub struct Stage {
    pub entry: Entry,
    /// Its own, beside its `paths` in the app's tree.
    pub sources: Vec<Mount>,
    pub paths: Vec<String>,
    pub inline: Option<Files>,
    pub values: Vec<Layer>,
    pub options: Vec<(String, String)>,
    pub grants: Vec<Grant>,
    pub is_in_stack: bool,
    pub secrets: Vec<(String, Vec<u8>)>,
    pub offline: Option<Offline>,
}

pub struct Mount {
    pub source: Source,
    /// All of the repository, and the source's directory in that.
    pub repository: Option<(Files, String)>,
}

pub enum Layer {
    Known(ValueLayer),
    Path(String),
    Downward(DownwardItem),
}

impl Mount {
    pub fn input(&self, tree: &mut Tree) -> Input {
        let (path, kind) = match &self.repository {
            Some((files, directory)) => (tree.mount_part(files, directory), Kind::Directory),
            None => tree.mount(&self.source),
        };
        let (name, kind) = (self.source.name.clone(), entry_kind(kind));
        Input { path, name, kind }
    }
}

/// Files that are a directory of their own.
pub fn directory(tree: &mut Tree, label: &str, name: &str, files: &Files) -> Input {
    Input {
        path: tree.mount_files(label, files),
        name: name.into(),
        kind: EntryKind::Directory,
    }
}

impl Stage {
    /// Stands for what it is told beside its files, whatever the files of values are called.
    pub fn digest(&self, values: &[ValueLayer]) -> String {
        let values = values.iter().map(|layer| match layer {
            ValueLayer::File(file) => file.text.clone(),
            other => format!("{other:?}"),
        });
        digest(&json!([
            self.entry.name(),
            self.options,
            Vec::from_iter(values)
        ]))
    }

    pub fn may_read_above(&self, plugins: &Plugins) -> bool {
        let digest = plugins
            .sandbox
            .describe(&self.entry)
            .ok()
            .and_then(|it| it.digest);
        let grantee = Grantee {
            name: self.entry.name(),
            digest: digest.as_deref().unwrap_or_default(),
            is_bundled: *self.entry.origin() == Origin::Bundled,
        };
        self.rights(grantee)
            .is_ok_and(|it| it.contains(&Right::ReadAbove))
    }

    pub(super) fn rights(&self, grantee: Grantee) -> Result<Rights> {
        let mut rights = grantee.rights(&self.grants)?;
        let has_defaults = !self.grants.iter().any(|it| it.plugin == grantee.name);
        if self.is_in_stack && grantee.is_bundled && has_defaults {
            rights.insert(Right::ReadAbove);
        }
        Ok(rights)
    }

    /// Completes `request` for the step at `place`. `root` is that of the app's tree, if it has one.
    pub fn fill(
        &self,
        request: &mut RenderRequest,
        (place, root): (usize, Option<&str>),
        tree: &mut Tree,
        resource: &Resource,
        target: &Target,
    ) -> Result<()> {
        let previous = request.previous.take();
        let at = |tree: &Tree, path| input(tree, root.unwrap_or_default(), path);
        for layer in &self.values {
            let files = match layer {
                Layer::Known(layer) => {
                    request.values.push(layer.clone());
                    continue;
                }
                Layer::Path(path) if path == PREVIOUS => previous.clone().unwrap_or_default(),
                Layer::Path(path) => values_at(tree, &at(tree, path)?)?,
                Layer::Downward(item) => vec![TextFile {
                    name: "downwardAPI".into(),
                    text: (item.values(resource, target.kube_version.as_deref(), &target.apis)?)
                        .to_string(),
                }],
            };
            request
                .values
                .extend(files.into_iter().map(ValueLayer::File));
        }
        let default = [if previous.is_some() || root.is_none() {
            PREVIOUS
        } else {
            ""
        }
        .to_owned()];
        for path in Some(&*self.paths)
            .filter(|it| !it.is_empty())
            .unwrap_or(&default)
        {
            match path.as_str() {
                PREVIOUS => request.previous.clone_from(&previous),
                path => request.inputs.push(at(tree, path)?),
            }
        }
        let inline = self.inline.iter();
        (request.inputs)
            .extend(inline.map(|it| directory(tree, &format!("inline-{place}"), "inline", it)));
        request.app = first_given(&[&target.app, resource.text("name")]);
        if let Some(offline) = &self.offline {
            take_offline(request, offline, resource, target);
        }
        Ok(())
    }
}

fn take_offline(
    request: &mut RenderRequest,
    offline: &Offline,
    resource: &Resource,
    target: &Target,
) {
    request.app = first_given(&[&offline.name, &request.app]);
    request.namespace = first_given(&[
        &offline.namespace,
        resource.text("namespace"),
        &target.namespace,
    ]);
    (request.deploying, request.action, request.revision) = (false, Action::Install, 1);
    request.kube_version = offline.kubernetes_version.as_ref().and_then(|version| {
        let given = version
            .given()
            .map(|it| format!("v{}", it.trim_start_matches('v')));
        given.or(target.kube_version.clone())
    });
    request.apis.clear();
    let promised = offline
        .kubernetes_apis
        .iter()
        .flat_map(|it| it.or_served(&target.apis));
    (request.options).extend(promised.map(|api| ("api-versions".into(), api)));
}

fn first_given(choices: &[&str]) -> String {
    choices
        .iter()
        .copied()
        .find(|it| !it.is_empty())
        .unwrap_or_default()
        .into()
}

fn input(tree: &Tree, root: &str, path: &str) -> Result<Input> {
    let name = clean_path(path)?;
    let path = format!("{root}/{name}").trim_end_matches('/').to_owned();
    let kind = match tree.kind_of(&path) {
        Ok(Kind::File) => EntryKind::File,
        Ok(Kind::Directory) => EntryKind::Directory,
        Err(TreeError::NotFound(_)) => {
            let top = Vec::from_iter(tree.list(root)?.into_keys().take(10));
            anyhow::bail!(
                "`{name}` is not among the fetched files, which start with: {}",
                top.join(", ")
            )
        }
        Err(error) => return Err(error.into()),
    };
    let name = first_given(&[&name, "."]);
    Ok(Input { path, name, kind })
}

/// A file, or the YAML files below a directory.
fn values_at(tree: &Tree, at: &Input) -> Result<Vec<TextFile>> {
    if at.kind == EntryKind::File {
        let bytes = tree.read(&at.path, MAX_INPUT_BYTES as u64)?;
        belay_budget::keep(bytes.len() * COPIES_OF_VALUES)?;
        let (name, text) = (at.name.clone(), decode(&at.name, &bytes)?.into_owned());
        return Ok(vec![TextFile { name, text }]);
    }
    let mut files = Vec::new();
    for (name, kind) in tree.list(&at.path)? {
        let is_yaml = [".yaml", ".yml"]
            .iter()
            .any(|it| name.to_lowercase().ends_with(it));
        if kind == Kind::Directory || is_yaml {
            let below = Input {
                name: format!("{}/{name}", at.name),
                ..input(tree, &at.path, &name)?
            };
            files.extend(values_at(tree, &below)?);
        }
    }
    Ok(files)
}

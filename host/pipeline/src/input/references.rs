//! The Secrets and ConfigMaps that a spec names, all in its App's namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use belay_manifest::{Object, digest};
use belay_spec::{AppSpec, InlineSource, Origin, Values};
use futures::future::BoxFuture;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ReferenceKind {
    Secret,
    ConfigMap,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reference {
    pub kind: ReferenceKind,
    pub name: String,
}

/// Reads one App's own Secrets and ConfigMaps.
pub trait References: Send + Sync {
    /// `None` if it does not exist.
    fn read<'a>(&'a self, reference: &'a Reference) -> BoxFuture<'a, Result<Option<Content>>>;
}

/// For a spec that names no Secret and no ConfigMap.
pub struct NoReferences;

impl References for NoReferences {
    fn read<'a>(&'a self, _: &'a Reference) -> BoxFuture<'a, Result<Option<Content>>> {
        Box::pin(async { Ok(None) })
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Content {
    /// Changes whenever `data` does, and tells nothing about a Secret's.
    pub version: String,
    pub data: BTreeMap<String, Vec<u8>>,
}

impl Content {
    /// Of a Secret or a ConfigMap, live or as written.
    pub fn of(object: &Object) -> Result<Self> {
        let (encoded, plain) = match object.is_secret() {
            true => ("data", "stringData"),
            false => ("binaryData", "data"),
        };
        let mut data = BTreeMap::new();
        for field in [encoded, plain] {
            for (key, value) in object.0[field].as_object().into_iter().flatten() {
                let text = (value.as_str().or(value.is_null().then_some("")))
                    .with_context(|| format!("{field}.{key} is not a string"))?;
                let bytes = match field == encoded {
                    true => (BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok())
                        .with_context(|| format!("{field}.{key} is not base64"))?,
                    false => text.into(),
                };
                data.insert(key.clone(), bytes);
            }
        }
        let metadata = &object.0["metadata"];
        let version = match object.is_secret() {
            true => format!("{} {}", metadata["uid"], metadata["resourceVersion"]),
            false => [encoded, plain].map(|it| digest(&object.0[it])).concat(),
        };
        Ok(Self { version, data })
    }
}

impl Reference {
    pub fn secret(name: &str) -> Self {
        let (kind, name) = (ReferenceKind::Secret, name.into());
        Self { kind, name }
    }

    pub fn config_map(name: &str) -> Self {
        let (kind, name) = (ReferenceKind::ConfigMap, name.into());
        Self { kind, name }
    }

    pub(super) async fn read(&self, from: &dyn References) -> Result<Content> {
        let content = from.read(self).await;
        let content = content.with_context(|| format!("cannot read {self}"))?;
        let content = content.with_context(|| format!("{self} does not exist"))?;
        // As it was read, as it is decoded, and as the redactor knows it.
        belay_budget::keep(content.data.values().map(Vec::len).sum::<usize>() * 4)?;
        Ok(content)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} `{}`", self.kind, self.name)
    }
}

/// What it names, and the directory for its keys.
pub fn parts(source: &InlineSource) -> (Reference, &str) {
    match source {
        InlineSource::SecretRef(it) => (Reference::secret(&it.name), &it.directory_path),
        InlineSource::ConfigMapRef(it) => (Reference::config_map(&it.name), &it.directory_path),
    }
}

/// The Secret with the keys that may sign a git source.
pub fn signers(origin: &Origin) -> Option<Reference> {
    let Origin::Git(git) = origin else {
        return None;
    };
    let secret = &git.verification.as_ref()?.public_keys_secret_ref;
    Some(Reference::secret(&secret.name))
}

pub fn of_values(values: &Values) -> Option<Reference> {
    match values {
        Values::SecretRef(it) => Some(Reference::secret(&it.name)),
        Values::ConfigMapRef(it) => Some(Reference::config_map(&it.name)),
        _ => None,
    }
}

pub fn all_values(spec: &AppSpec) -> impl Iterator<Item = &Values> {
    (spec.steps.iter().flat_map(|it| &it.values))
        .chain(&spec.values)
        .chain(&spec.shared_values)
        .chain(&spec.overriding_values)
}

/// Everything that it may read. A change to any of them calls for a run.
pub fn named(spec: &AppSpec) -> BTreeSet<Reference> {
    let of_sources = spec.sources.iter().filter_map(|it| it.origin.secret_ref());
    let credentials = of_sources.chain(spec.steps.iter().flat_map(|it| &it.secret_ref));
    let mut all = inputs(spec);
    all.extend(credentials.map(|it| Reference::secret(&it.name)));
    all
}

/// Those whose content can reach the manifests or decide on them, as credentials cannot.
pub fn inputs(spec: &AppSpec) -> BTreeSet<Reference> {
    let inlines = (spec.sources.iter().filter_map(|it| it.origin.inline()))
        .chain(spec.steps.iter().flat_map(|it| &it.inline));
    let files = inlines.flat_map(|it| &it.paths_from).map(|it| parts(it).0);
    let keys = spec.steps.iter().flat_map(|it| &it.secret_inputs);
    files
        .chain(all_values(spec).filter_map(of_values))
        .chain(spec.sources.iter().filter_map(|it| signers(&it.origin)))
        .chain(keys.map(|it| Reference::secret(&it.name)))
        .collect()
}

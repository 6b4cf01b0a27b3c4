//! Follows Applications from the entry down. Each call starts afresh, from what has been rendered so far.

mod catalog;
mod entry;
mod helm;
mod member;
mod repositories;
mod sources;
mod staying;
mod tree;
mod variables;

use std::collections::HashMap;

use belay_sdk::Failure;
use belay_sdk::read::{ReadRequest, ReadResponse, RenderedApp};
use belay_sdk::template::Host;
use serde_json::{Value, json};

pub use catalog::Cluster;

use crate::data::{self, group_kind, name, namespace};
use crate::{GROUP, Result};
use catalog::Catalog;
use repositories::Repositories;

const ARGO_NAMESPACE: &str = "argocd";

/// An object, and where it is written down.
#[derive(Clone)]
pub struct Declared {
    pub object: Value,
    pub file: String,
    pub line: Option<u32>,
}

/// What one call knows, and its way to more.
pub struct Reading<'a> {
    pub host: &'a mut dyn Host,
    catalog: Catalog,
    repositories: Repositories,
    /// Argo CD's, if the user has named it.
    namespace: Option<String>,
}

impl Declared {
    pub fn is(&self, kind: &str) -> bool {
        group_kind(&self.object) == (GROUP, kind)
    }

    fn place(&self) -> String {
        let line = self.line.map(|it| format!(":{it}"));
        format!("{}{}", self.file, line.unwrap_or_default())
    }

    /// `problem`, with its place and the object's name.
    fn blame(&self, problem: &str) -> String {
        let (kind, name) = (group_kind(&self.object).1, name(&self.object));
        format!("{}: {kind} `{name}`: {problem}", self.place())
    }

    fn reference(&self) -> Value {
        let ((group, kind), it) = (group_kind(&self.object), &self.object);
        json!({"group": group, "kind": kind, "namespace": namespace(it), "name": name(it)})
    }
}

impl Reading<'_> {
    /// Where Argo CD's settings are looked for, for an object in the namespace `own`.
    fn homes(&self, own: &str) -> Vec<String> {
        let mut homes = match &self.namespace {
            Some(given) => vec![given.as_str()],
            None => vec![data::or(own, ARGO_NAMESPACE), ARGO_NAMESPACE],
        };
        homes.dedup();
        homes.into_iter().map(Into::into).collect()
    }
}

pub fn read(request: &ReadRequest, host: &mut dyn Host) -> Result<ReadResponse, Failure> {
    apps(request, host)
        .map(ReadResponse::apps)
        .map_err(Failure::new)
}

fn apps(request: &ReadRequest, host: &mut dyn Host) -> Result<Vec<Value>> {
    if request.environment.is_some() {
        return Err("Argo CD has no environments; name the environment's own entry with -f".into());
    }
    let (mut catalog, mut namespace) = (Catalog::default(), None);
    for option in &request.options {
        match option.key.as_str() {
            "namespace" => namespace = Some(option.value.clone()),
            "objects" => catalog.add(None, &entry::objects(host, &request.root, &option.value)?),
            other => {
                return Err(format!(
                    "unknown option `{other}`: argo has `namespace` and `objects`"
                ));
            }
        }
    }
    let entry = entry::read(request, host)?;
    catalog.add(None, &entry.objects);
    let mut outputs = HashMap::new();
    for app in &request.rendered {
        let objects = objects_of(app)?;
        catalog.add(Some(&app.id), &objects);
        outputs.insert(app.id.clone(), objects);
    }
    let mut reading = Reading {
        host,
        catalog,
        repositories: Repositories::default(),
        namespace,
    };
    let apps = tree::grow(&mut reading, entry, outputs)?;
    match &apps[..] {
        [] => Err(no_application(request)),
        [only]
            if only["id"] == entry::ID && request.rendered.iter().any(|it| it.lacks.is_empty()) =>
        {
            Err(no_application(request))
        }
        _ => Ok(apps),
    }
}

fn no_application(request: &ReadRequest) -> String {
    format!("`{}` has no Application or ApplicationSet", request.entry)
}

/// Whether a text could hold an object of Argo CD's.
fn may_matter(text: &str) -> bool {
    text.contains(GROUP) || catalog::CONFIG_MAPS.iter().any(|it| text.contains(it))
}

fn objects_of(app: &RenderedApp) -> Result<Vec<Declared>> {
    // Other ConfigMaps may be large, and say nothing.
    let is_wanted = |json: &str| !json.contains(r#""kind":"ConfigMap""#) || may_matter(json);
    let wanted = app.objects.iter().filter(|it| is_wanted(&it.object));
    let declared = wanted.map(|it| {
        Ok(Declared {
            object: serde_json::from_str(&it.object).map_err(|it| it.to_string())?,
            file: it.file.clone(),
            line: it.line,
        })
    });
    declared.collect()
}

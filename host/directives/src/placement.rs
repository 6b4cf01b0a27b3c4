//! Gives each document its namespace, and holds it to the user's limits.

use std::collections::BTreeMap;

use belay_cluster::Discovery;
use belay_manifest::{Document, InputError};

use crate::translate::is_for_belay;

#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// For objects that name none.
    pub default_namespace: String,
    /// Moves every namespaced object here.
    pub into: Option<String>,
    /// Moves objects from one namespace to another; with any entry, each namespace needs one.
    pub map: BTreeMap<String, String>,
    pub limits: Option<Limits>,
}

/// Where objects may go.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub namespaces: Vec<String>,
    pub all_namespaces: bool,
    pub cluster: bool,
}

pub fn place(
    documents: &mut [Document],
    placement: &Placement,
    served: &Discovery,
) -> Result<(), InputError> {
    let discovery = served.with_kinds_of(documents);
    for Document { origin, object } in documents
        .iter_mut()
        .filter(|document| !is_for_belay(&document.object))
    {
        // The engine reports an unknown kind, and a namespace that is not text.
        let Some(resource) = discovery.preferred(object.group(), object.kind()) else {
            continue;
        };
        let given = object.at(&["metadata", "namespace"]);
        if !(given.is_null() || given.is_string()) || !object.at(&["metadata"]).is_object() {
            continue;
        }
        let namespace = resource
            .namespaced
            .then(|| placement.namespace_for(object.namespace()))
            .transpose();
        let namespace =
            namespace.and_then(|namespace| placement.allow(namespace.as_ref()).map(|()| namespace));
        match namespace.map_err(|problem| origin.error(format!("{}: {problem}", object.id())))? {
            Some(namespace) => object.set(&["metadata", "namespace"], namespace),
            None => drop(object.remove(&["metadata", "namespace"])),
        }
    }
    Ok(())
}

impl Placement {
    fn namespace_for(&self, given: &str) -> Result<String, String> {
        let given = Some(given).filter(|given| !given.is_empty());
        let namespace = (self.into.as_deref().or(given)).unwrap_or(&self.default_namespace);
        match self.map.get(namespace) {
            Some(mapped) => Ok(mapped.clone()),
            None if self.map.is_empty() => Ok(namespace.into()),
            None => Err(format!(
                "--map-ns has no entry for its namespace, `{namespace}`"
            )),
        }
    }

    fn allow(&self, namespace: Option<&String>) -> Result<(), String> {
        match (&self.limits, namespace) {
            (Some(limits), None) if !limits.cluster => Err(
                "it is cluster-scoped, which --allow-check refuses without --allow-cluster".into(),
            ),
            (Some(limits), Some(namespace)) if !self.allows(limits, namespace) => Err(format!(
                "--allow-check refuses namespace `{namespace}`; allow it with --allow-ns"
            )),
            _ => Ok(()),
        }
    }

    /// A namespace that another flag names needs no leave. A list narrows "all", as in kapp.
    fn allows(&self, limits: &Limits, namespace: &String) -> bool {
        let mut named = (limits.namespaces.iter().chain(&self.into))
            .chain(self.map.values())
            .chain([&self.default_namespace]);
        (limits.all_namespaces && limits.namespaces.is_empty())
            || named.any(|name| name == namespace)
    }
}

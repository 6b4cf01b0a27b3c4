//! The packages that a namespace sees: its own, and the global ones that those do not hide.

use std::collections::HashSet;

use belay_cluster::{Cluster, Error};
use belay_manifest::Object;

use super::PACKAGE;
use super::selection::{sort, version_of};
use crate::kind::Kind;

pub const DEFAULT_GLOBAL_NAMESPACE: &str = "kapp-controller-packaging-global";
const EXCLUDE_GLOBAL: &str = "kapp-controller.carvel.dev/exclude-global-packages";

pub struct Available<'a> {
    cluster: &'a Cluster,
    /// The nearest first.
    pub namespaces: Vec<&'a str>,
}

impl<'a> Available<'a> {
    /// `name` is empty for all namespaces. `namespace` is its object, if that could be read.
    pub fn new(
        cluster: &'a Cluster,
        name: &'a str,
        namespace: Option<&Object>,
        global: &'a str,
    ) -> Self {
        let is_closed = namespace.is_some_and(|it| it.annotation(EXCLUDE_GLOBAL).is_some());
        let global = (!is_closed && !["", global].contains(&name)).then_some(global);
        Self {
            cluster,
            namespaces: [name].into_iter().chain(global).collect(),
        }
    }

    /// Of `kind`, for one package or for all; by name, and then the highest version first.
    pub async fn list(&self, kind: Kind, package: Option<&str>) -> Result<Vec<Object>, Error> {
        let (field, path) = match kind {
            PACKAGE => ("spec.refName", ["spec", "refName"]),
            _ => ("metadata.name", ["metadata", "name"]),
        };
        let package_of = |it: &Object| it.text(&path).to_owned();
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        for namespace in &self.namespaces {
            let whole = kind.scope(namespace);
            let part = package.map_or(whole.clone(), |name| whole.with_field(field, name));
            let listing = match self.cluster.list(&part).await {
                // Before Kubernetes 1.31, a custom resource's fields cannot be selected by.
                Err(error) if error.has_code(400) => self.cluster.list(&whole).await,
                listing => listing,
            };
            for object in listing?.objects {
                let name = package_of(&object);
                if package.is_none_or(|it| it == name)
                    && (seen.insert((name, version_of(&object).to_owned())) || namespace.is_empty())
                {
                    all.push(object);
                }
            }
        }
        all.sort_by_cached_key(package_of);
        sort(&mut all);
        Ok(all)
    }
}

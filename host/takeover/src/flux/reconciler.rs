//! Whether Flux still works on a Kustomization or a HelmRelease, and how to stop it.

use belay_cluster::Scope;
use belay_directives::FLUX_OWNERS;
use belay_manifest::Object;

use crate::{Result, Search};

#[derive(Debug, PartialEq)]
pub struct Reconciler {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
}

impl Reconciler {
    /// From `KIND.NAMESPACE.NAME`, in lower case.
    pub fn named(earlier_name: &str) -> Option<Self> {
        let (kind, rest) = earlier_name.split_once('.')?;
        let (namespace, name) = rest.split_once('.')?;
        Some(Self {
            kind: FLUX_OWNERS
                .iter()
                .find(|it| it.0.eq_ignore_ascii_case(kind))?
                .0,
            namespace: namespace.into(),
            name: name.into(),
        })
    }

    /// The one that has applied `live`.
    fn of(live: &Object) -> Option<Self> {
        FLUX_OWNERS.iter().find_map(|(kind, [namespace, name])| {
            Some(Self {
                kind,
                namespace: live.label(namespace)?.into(),
                name: live.label(name)?.into(),
            })
        })
    }

    /// A cluster without Flux costs no request.
    pub async fn get(&self, search: &Search<'_>) -> Result<Option<Object>, belay_cluster::Error> {
        let labels = FLUX_OWNERS
            .iter()
            .find(|it| it.0 == self.kind)
            .map(|it| it.1[0]);
        let group = labels
            .and_then(|it| it.split('/').next())
            .unwrap_or_default();
        let Some(resource) = search.discovery.preferred(group, self.kind) else {
            return Ok(None);
        };
        let scope = Scope::new(resource.clone(), &self.namespace);
        search.store.cluster.get(&scope, &self.name).await
    }
}

/// Commands, unless `live` and all above it are suspended. A parent would undo a child's suspension.
pub async fn steps_to_stop(live: Option<&Object>, search: &Search<'_>) -> Result<Option<String>> {
    let (mut chain, mut next) = (Vec::<Object>::new(), live.cloned());
    while let Some(resource) = next.take() {
        let parent = Reconciler::of(&resource);
        chain.push(resource);
        let is_known = |it: &Reconciler| {
            (chain.iter()).any(|known| {
                (known.kind(), known.namespace(), known.name())
                    == (it.kind, &*it.namespace, &*it.name)
            })
        };
        if let Some(parent) = parent.filter(|it| !is_known(it)) {
            next = parent.get(search).await?;
        }
    }
    let running = chain
        .iter()
        .rev()
        .filter(|it| *it.at(&["spec", "suspend"]) != true);
    let command = |it: &Object| {
        let kind = it.kind().to_lowercase();
        format!("flux suspend {kind} {} -n {}", it.name(), it.namespace())
    };
    let commands = Vec::from_iter(running.map(command));
    Ok((!commands.is_empty()).then(|| format!("run `{}`", commands.join("`, then `"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_starts_with_a_kind_is_fluxes() {
        let named = |name| {
            Reconciler::named(name).map(|it| format!("{} {} {}", it.kind, it.namespace, it.name))
        };
        assert_eq!(
            named("helmrelease.shop.web.v2").unwrap(),
            "HelmRelease shop web.v2"
        );
        assert_eq!(
            [named("web.apps.k14s.io"), named("kustomization.shop")],
            [None, None]
        );
    }
}

//! Finds objects by a label, in every kind and namespace that may have some.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use belay_cluster::records::{APP_LABEL, Entry, Predecessor, Provenance, Store};
use belay_cluster::{Discovery, Resource, Scope};
use belay_engine::{Baseline, Events};
use belay_manifest::{Document, Object};
use futures::{StreamExt, TryStreamExt, stream};

use crate::Error;

pub const CONCURRENCY: usize = 16;

/// Where an app's predecessor and its objects are looked for.
pub struct Search<'a> {
    pub store: &'a Store,
    pub discovery: &'a Discovery,
    pub events: &'a Events,
    /// Their namespaces are searched where the whole cluster may not be.
    pub documents: &'a [Document],
    pub ignore_broken_apis: bool,
    /// Under which another tool may have recorded the app, if not under its own.
    pub earlier_name: Option<&'a str>,
    /// Nothing will be written, so a controller that is still at work is only warned of.
    pub is_preview: bool,
    /// The user has said that no other tool manages the objects any more.
    pub takes_ownership: bool,
}

impl Search<'_> {
    /// For a delete that also takes what Helm has installed under the app's name.
    pub async fn release_to_uninstall(
        &self,
        baseline: &mut Baseline,
        release: Option<&str>,
        namespace: Option<&str>,
    ) -> Result<Option<crate::Found>, Error> {
        let purpose = crate::Purpose::Deploy { release, namespace };
        crate::Tool::find(&crate::helm::Helm, self, baseline, purpose).await
    }

    /// The metadata of whatever has the app's own label.
    pub async fn with_own_label(&self, baseline: &Baseline) -> Result<Vec<Object>, Error> {
        let selector = format!("{APP_LABEL}={}", self.store.app.label());
        self.find_by(&selector, baseline, None, BTreeSet::new())
            .await
    }

    /// Makes `baseline` describe whatever carries a label, for looking at.
    pub async fn by_label(
        &self,
        key: &str,
        value: &str,
        baseline: &mut Baseline,
    ) -> Result<(), Error> {
        baseline.head.state.predecessor = Some(crate::labelled(key, value));
        let found = self.find(baseline, None, BTreeSet::new()).await?;
        let uids: HashSet<_> = found.iter().map(Object::uid).collect();
        let roots = found
            .iter()
            .filter(|object| !object.owner_uids().any(|owner| uids.contains(owner)));
        baseline.inventory.entries = roots.map(inherited).collect();
        Ok(())
    }

    /// Returns the members, also those that `baseline` had.
    pub(crate) async fn add(
        &self,
        baseline: &mut Baseline,
        kinds: Option<&HashSet<(&str, &str)>>,
        namespaces: BTreeSet<&str>,
        is_member: impl Fn(&Object) -> bool,
    ) -> Result<Vec<Object>, Error> {
        let mut found = self.find(baseline, kinds, namespaces).await?;
        found.retain(is_member);
        let entries = baseline.inventory.entries.iter();
        let known: HashSet<_> = entries.map(|entry| entry.id.clone()).collect();
        let new = found
            .iter()
            .filter(|live| live.label(APP_LABEL).is_none() && !known.contains(&live.id()));
        baseline.inventory.entries.extend(new.map(inherited));
        Ok(found)
    }

    async fn find(
        &self,
        baseline: &Baseline,
        kinds: Option<&HashSet<(&str, &str)>>,
        namespaces: BTreeSet<&str>,
    ) -> Result<Vec<Object>, Error> {
        let Some(selector) = baseline.predecessor().map(Predecessor::selector) else {
            return Ok(Vec::new());
        };
        self.find_by(&selector, baseline, kinds, namespaces).await
    }

    pub(crate) async fn find_by(
        &self,
        selector: &str,
        baseline: &Baseline,
        kinds: Option<&HashSet<(&str, &str)>>,
        namespaces: BTreeSet<&str>,
    ) -> Result<Vec<Object>, Error> {
        let entries = baseline.inventory.entries.iter();
        let recorded = entries.map(|entry| entry.id.namespace.as_str());
        let given = self.documents.iter().map(|it| it.object.namespace());
        let namespaces: BTreeSet<_> = recorded
            .chain(given)
            .chain(namespaces)
            .chain([self.store.app.namespace.as_str()])
            .filter(|name| !name.is_empty())
            .collect();
        let is_searched = |it: &&Arc<Resource>| match kinds {
            Some(kinds) => kinds.contains(&(it.group.as_str(), it.kind.as_str())),
            None => !matches!(it.kind.as_str(), "Event" | "Endpoints" | "CiliumIdentity"),
        };
        let searched = self.discovery.storable().filter(is_searched);
        let lists = Vec::from_iter(
            searched.map(|it| self.list(it, selector, &namespaces, kinds.is_some())),
        );
        stream::iter(lists).buffered(CONCURRENCY).try_concat().await
    }

    /// `is_used` says that the app is known to have objects of the kind.
    async fn list(
        &self,
        resource: &Arc<Resource>,
        selector: &str,
        namespaces: &BTreeSet<&str>,
        is_used: bool,
    ) -> Result<Vec<Object>, Error> {
        let list = async |namespace: &str| {
            let scope = Scope::new(resource.clone(), namespace).labelled(selector.into());
            self.store.cluster.list_metadata(&scope).await
        };
        let mut results = vec![list("").await];
        if resource.namespaced && results[0].as_ref().is_err_and(|it| it.has_code(403)) {
            results.clear();
            for namespace in namespaces {
                results.push(list(namespace).await);
            }
        }
        let mut found = Vec::new();
        for result in results {
            match result {
                Err(error) if error.has_code(403) && is_used => self
                    .events
                    .warn(format!("some of the app's objects may go unfound: {error}")),
                Err(error) if error.has_code(403) || error.has_code(404) => {}
                other => found.extend(other?),
            }
        }
        Ok(found)
    }
}

pub(crate) fn inherited(live: &Object) -> Entry {
    Entry {
        uid: live.uid().into(),
        inherited: true,
        provenance: Some(Provenance::Made),
        ..Entry::intended(live.id(), live.version())
    }
}

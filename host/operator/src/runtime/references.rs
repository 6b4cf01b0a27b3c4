//! Tells objects when something that they have read changes.
//!
//! A kind is watched by metadata and never listed, and only what some object follows is kept.
//! So memory does not depend on how many Secrets the cluster has.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::Result;
use belay_cluster::records::RECORD_LABEL;
use belay_cluster::{Cluster, Detail, Error, Follower, News};
use belay_manifest::{LAST_APPLIED, Object};
use tokio::sync::watch;

use super::{Background, Cause, Tracked};
use crate::kind::Kind;
use crate::lock;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Interest {
    kind: Kind,
    namespace: String,
    name: Option<String>,
}

impl Interest {
    pub fn new(kind: Kind, namespace: &str, name: Option<&str>) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.map(Into::into),
        }
    }
}

#[derive(Default)]
struct Entry {
    readers: Vec<Arc<Tracked>>,
    /// The object, or that there is none, if that is known.
    read: Option<Option<Arc<Object>>>,
    changes: u64,
}

impl Entry {
    fn touch(&mut self, cause: Cause) {
        (self.read, self.changes) = (None, self.changes + 1);
        self.readers.iter().for_each(|reader| reader.enqueue(cause));
    }
}

#[derive(Clone, Default)]
struct Entries(Arc<Mutex<HashMap<Interest, Entry>>>);

impl Entries {
    fn touch(&self, kind: Kind, namespace: &str, name: &str) {
        let mut entries = lock(&self.0);
        for (namespace, name) in [(namespace, Some(name)), (namespace, None), ("", None)] {
            if let Some(entry) = entries.get_mut(&Interest::new(kind, namespace, name)) {
                entry.touch(Cause::Change);
            }
        }
    }

    fn resync(&self, kind: Kind, namespace: &str) {
        for (interest, entry) in lock(&self.0).iter_mut() {
            if interest.kind == kind && (namespace.is_empty() || interest.namespace == namespace) {
                entry.touch(Cause::Resync);
            }
        }
    }
}

struct Watch {
    /// None until it has begun or failed to.
    standing: watch::Receiver<Option<Result<(), Error>>>,
    _task: Background,
}

/// Ends when it is dropped.
pub struct Subscription {
    entries: Entries,
    interest: Interest,
    reader: Arc<Tracked>,
    _watch: Option<Arc<Watch>>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut entries = lock(&self.entries.0);
        if let Some(Entry { readers, .. }) = entries.get_mut(&self.interest) {
            if let Some(place) = readers.iter().position(|it| Arc::ptr_eq(it, &self.reader)) {
                readers.swap_remove(place);
            }
            if readers.is_empty() {
                entries.remove(&self.interest);
            }
        }
    }
}

pub struct References {
    cluster: Cluster,
    /// The operator has rights in some namespaces only, so each is watched by itself.
    is_confined: bool,
    entries: Entries,
    watches: Mutex<HashMap<(Kind, String), Weak<Watch>>>,
    fed: Mutex<HashSet<(Kind, String)>>,
}

impl References {
    pub fn new(cluster: Cluster, is_confined: bool) -> Self {
        Self {
            cluster,
            is_confined,
            entries: Entries::default(),
            watches: Mutex::default(),
            fed: Mutex::default(),
        }
    }

    /// The caller watches these itself, and calls [`Self::touch`].
    pub fn is_fed(&self, kind: Kind, namespace: &str) {
        lock(&self.fed).insert((kind, namespace.into()));
    }

    pub fn touch(&self, kind: Kind, namespace: &str, name: &str) {
        self.entries.touch(kind, namespace, name);
    }

    /// Returns once no later change can be missed.
    pub async fn subscribe(
        &self,
        interest: &Interest,
        reader: &Arc<Tracked>,
    ) -> Result<Subscription> {
        let namespace = interest.namespace.as_str();
        let namespace = if self.is_confined { namespace } else { "" };
        let key = (interest.kind, namespace.to_owned());
        let is_fed = lock(&self.fed).contains(&key);
        let start = || self.watch(interest.kind, namespace);
        let watch = (!is_fed).then(|| crate::share(&mut lock(&self.watches), key, start));
        if let Some(mut standing) = watch.as_ref().map(|it| it.standing.clone()) {
            let begun = standing.wait_for(Option::is_some).await?.clone();
            begun.transpose()?;
        }
        let mut entries = lock(&self.entries.0);
        let entry = entries.entry(interest.clone()).or_default();
        entry.readers.push(reader.clone());
        Ok(Subscription {
            entries: self.entries.clone(),
            interest: interest.clone(),
            reader: reader.clone(),
            _watch: watch,
        })
    }

    fn watch(&self, kind: Kind, namespace: &str) -> Watch {
        let follower = Follower {
            // Belay's own records change with every run.
            scope: kind.scope(namespace).labelled(format!("!{RECORD_LABEL}")),
            detail: Detail::Changes,
            longest_pause: Duration::from_secs(15),
        };
        let (entries, namespace) = (self.entries.clone(), namespace.to_owned());
        let (sender, standing) = watch::channel(None);
        let task = follower.run(self.cluster.clone(), move |news| match news {
            News::Present(it) | News::Deleted(it) => entries.touch(kind, it.namespace(), it.name()),
            News::Listed(_) => {
                entries.resync(kind, &namespace);
                sender.send_replace(Some(Ok(())));
            }
            News::Unreadable(error) => {
                tracing::warn!(%error, "cannot follow references");
                // Otherwise it goes on from where it was.
                if error.refusal().is_some() || sender.borrow().is_none() {
                    sender.send_replace(Some(Err(error)));
                }
            }
        });
        Watch {
            standing,
            _task: Background::spawn(task),
        }
    }

    /// Asks the server only if the object is not followed, or has changed.
    pub async fn read(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Object>>> {
        let interest = Interest::new(kind, namespace, Some(name));
        let before = match lock(&self.entries.0).get(&interest) {
            Some(Entry {
                read: Some(read), ..
            }) => return Ok(read.clone()),
            entry => entry.map(|it| it.changes),
        };
        let mut found = self.cluster.get(&kind.scope(namespace), name).await?;
        if let Some(object) = &mut found {
            anyhow::ensure!(
                object.label(RECORD_LABEL).is_none(),
                "it is one of Belay's own records"
            );
            object.remove(&["metadata", "managedFields"]);
            object.remove(&["metadata", "annotations", LAST_APPLIED]);
        }
        let found = found.map(Arc::new);
        let mut entries = lock(&self.entries.0);
        if let Some(entry) = (entries.get_mut(&interest)).filter(|it| Some(it.changes) == before) {
            entry.read = Some(found.clone());
        }
        Ok(found)
    }
}

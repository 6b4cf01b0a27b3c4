//! Finds the release that an app succeeds, and makes its objects, values and last good revision the app's.

use std::collections::{BTreeSet, HashSet};

use belay_cluster::records::{
    self as stored, App, Chart, Entry, Layer, Lineage, Outcome, Predecessor, RenderMemory,
    Revision, RevisionInfo, State, Values,
};
use belay_cluster::{Cluster, Discovery};
use belay_directives::{has_rules, is_kept};
use belay_engine::{Baseline, Events};
use belay_manifest::{Document, Object, Reader, clipped, items, overlay};
use serde_json::Value;

use super::records::{self, Record, SEEN};
use super::{MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE, TEMPLATER, release_of};
use crate::{Error, Found};

const MAX_NAME_BYTES: usize = 64;

/// Where a release is looked for.
pub struct ReleaseRef {
    pub(super) name: String,
    /// Where the app's objects go.
    pub(super) namespace: String,
    /// Where its records are, if not there.
    pub(super) storage: String,
}

impl ReleaseRef {
    /// `name` and `namespace` are what the user has asked for, if anything.
    pub fn new(app: &App, state: &State, name: Option<&str>, namespace: Option<&str>) -> Self {
        if let Some(marked) = state.predecessor.as_ref().and_then(Self::marked_by) {
            return marked;
        }
        let release = state.release.as_ref();
        let stored_name = release.map(|it| &*it.name).filter(|it| !it.is_empty());
        let namespace = namespace.or(release.map(|it| it.namespace.as_str()));
        Self {
            name: name.or(stored_name).unwrap_or(&app.name).into(),
            namespace: namespace.unwrap_or(&app.namespace).into(),
            storage: app.namespace.clone(),
        }
    }

    pub(super) fn marked_by(predecessor: &Predecessor) -> Option<Self> {
        let namespace = predecessor.annotations.get(RELEASE_NAMESPACE)?;
        Some(Self {
            name: predecessor.annotations.get(RELEASE_NAME)?.clone(),
            namespace: namespace.clone(),
            storage: predecessor.namespace.as_ref().unwrap_or(namespace).clone(),
        })
    }

    pub async fn find(
        &self,
        cluster: &Cluster,
        discovery: &Discovery,
    ) -> Result<Option<Release>, Error> {
        match self.find_in(&self.namespace, cluster, discovery).await? {
            None if self.storage != self.namespace => {
                self.find_in(&self.storage, cluster, discovery).await
            }
            found => Ok(found),
        }
    }

    /// A release of the same name that has nothing where the app's objects go is another one.
    async fn find_in(
        &self,
        storage: &str,
        cluster: &Cluster,
        discovery: &Discovery,
    ) -> Result<Option<Release>, Error> {
        let records = records::list(cluster, storage, &self.name, SEEN).await?;
        let release = Release::read(&self.name, &records, cluster, discovery).await?;
        let is_here = |it: &Object| it.namespace() == self.namespace;
        Ok(release.filter(|it| it.namespace == self.namespace || it.objects.iter().any(is_here)))
    }

    /// For a release that [`Self::find`] has missed, and that has marked some of the `live` objects.
    pub async fn trace(
        &self,
        live: &[Object],
        cluster: &Cluster,
        discovery: &Discovery,
    ) -> Result<Option<Release>, Error> {
        // What is to be kept has its marks also after an uninstall.
        let is_witness = |it: &&Object| {
            it.namespace() == self.namespace
                && App::label_on(it).is_none()
                && !(is_kept(it) || it.is_being_deleted())
        };
        let mut marks = live.iter().filter(is_witness).filter_map(release_of);
        let Some((namespace, _)) = marks.find(|(_, name)| *name == self.name) else {
            return Ok(None);
        };
        let everywhere = records::list(cluster, "", &self.name, SEEN).await?;
        let storages: BTreeSet<_> = everywhere.iter().map(Record::namespace).collect();
        for storage in [namespace].into_iter().chain(storages) {
            let found = match self.find_in(storage, cluster, discovery).await {
                Err(Error::Release { .. }) if storage != namespace => None,
                found => found?,
            };
            if let Some(release) = found.filter(|it| it.namespace == namespace) {
                return Ok(Some(release));
            }
        }
        // Its records were deleted, are in a database, or may not be read. It is installed all the same.
        Ok((namespace == self.namespace).then(|| Release {
            name: self.name.clone(),
            namespace: namespace.into(),
            storage: namespace.into(),
            revision: 1,
            ..Release::default()
        }))
    }
}

#[derive(Clone, Default)]
pub struct Release {
    name: String,
    namespace: String,
    storage: String,
    pub revision: u32,
    /// Such as `deployed` or `pending-upgrade`.
    status: String,
    /// What a `helm upgrade` without values would take; none if the release has no record.
    pub values: Option<Vec<Values>>,
    /// The manifests that may be live, the newest first.
    pub objects: Vec<Object>,
    hooks: Vec<Object>,
    last_good: Option<(RevisionInfo, Revision)>,
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Helm's release `{}`", self.name)
    }
}

impl Release {
    async fn read(
        name: &str,
        records: &[Record],
        cluster: &Cluster,
        discovery: &Discovery,
    ) -> Result<Option<Self>, Error> {
        let Some(newest) = records.first().filter(|it| it.status() != "uninstalled") else {
            return Ok(None);
        };
        let mut release = Self {
            name: name.into(),
            storage: newest.namespace().into(),
            revision: newest.revision(),
            status: newest.status().into(),
            ..Self::default()
        };
        let (mut known, mut known_hooks) = (HashSet::new(), HashSet::new());
        // An upgrade that failed may have made some of its objects, and removed none of the old ones.
        for record in records {
            let content = record.read(cluster).await?;
            let namespace = content["namespace"].as_str();
            release.namespace = namespace.unwrap_or(&release.storage).into();
            let manifest = content["manifest"].as_str().unwrap_or_default();
            let mut reader = Reader::new(true);
            let documents = reader.objects("Helm's manifest", manifest);
            let mut documents = documents.map_err(|error| record.damaged(error))?;
            for Document { object, .. } in &mut documents {
                place(object, &release.namespace, discovery);
                release
                    .objects
                    .extend(known.insert(object.id()).then(|| object.clone()));
            }
            // They only vouch for unknown fields, so one that cannot be read is no obstacle.
            let hooks = items(&content["hooks"]).iter();
            let hooks =
                hooks.filter_map(|it| reader.objects("a hook", it["manifest"].as_str()?).ok());
            let hooks = hooks.flatten().map(|it| it.object);
            (release.hooks).extend(hooks.filter(|it| known_hooks.insert(it.id())));
            if record.status() == "deployed" {
                release.values = Some(vec![values_of(&content)]);
                release.last_good = Some(release.as_revision(record, &content, documents));
                break;
            }
            release
                .values
                .get_or_insert_with(|| vec![values_of(&content)]);
        }
        Ok(Some(release))
    }

    fn as_revision(
        &self,
        record: &Record,
        content: &Value,
        mut documents: Vec<Document>,
    ) -> (RevisionInfo, Revision) {
        let text = |path: &str| content.pointer(path).and_then(Value::as_str).unwrap_or("");
        let about = |key: &str| clipped(text(&format!("/chart/metadata/{key}")), MAX_NAME_BYTES);
        let mut known = HashSet::new();
        documents.retain(|it| known.insert(it.object.id()));
        let info = RevisionInfo {
            who: "helm".into(),
            when: text("/info/last_deployed").parse().unwrap_or_default(),
            outcome: Outcome::Applied,
            summary: format!("Helm's revision {}", record.revision()),
            ..RevisionInfo::default()
        };
        let chart = Chart {
            name: about("name"),
            version: about("version"),
            app_version: about("appVersion"),
        };
        let notes = Some(text("/info/notes").trim()).filter(|it| !it.is_empty());
        let revision = Revision {
            has_rules: has_rules(&documents),
            documents,
            lineage: Lineage {
                chart: Some(chart),
                ..Lineage::default()
            },
            release: Some(self.as_stored(&self.namespace)),
            values: vec![values_of(content)],
            notes: Vec::from_iter(notes.map(Into::into)),
            ..Revision::default()
        };
        (info, revision)
    }

    /// `given` is the namespace that the user names for the app's objects.
    fn as_stored(&self, given: &str) -> stored::Release {
        stored::Release {
            name: self.name.clone(),
            namespace: self.namespace.clone(),
            stands_for: (given != self.namespace).then(|| given.into()),
        }
    }

    /// What the user should know before it is taken over.
    fn caveat(&self) -> Option<String> {
        let status = &self.status;
        if self.values.is_none() {
            return Some(format!(
                "the objects are marked as {self}, but no record of it can be read; \
                 if there is one, `helm uninstall` will still delete them"
            ));
        }
        (status.starts_with("pending") || status == "uninstalling").then(|| {
            format!("{self} is `{status}`; make sure that no helm command is still at work on it")
        })
    }

    /// Why the app may not be deleted, if this release would lose objects by that.
    pub fn objection_to_deleting(&self, baseline: &Baseline) -> Option<String> {
        let own: HashSet<_> = self.objects.iter().map(Object::id).collect();
        let mut entries = baseline.inventory.entries.iter();
        entries.any(|it| own.contains(&it.id)).then(|| {
            format!(
                "{self} has the same objects, and would lose them; `belay give-back` leaves them to Helm, \
                 after which `helm uninstall` can delete them"
            )
        })
    }

    /// Makes `baseline` describe the release, too.
    pub(super) fn import(
        self,
        wanted: &ReleaseRef,
        baseline: &mut Baseline,
        events: &Events,
    ) -> Found {
        self.caveat().into_iter().for_each(|it| events.warn(it));
        let state = &mut baseline.head.state;
        let annotations = [
            (RELEASE_NAME, &self.name),
            (RELEASE_NAMESPACE, &self.namespace),
        ];
        state.predecessor = Some(Predecessor {
            label_key: MANAGED_BY.into(),
            label_value: "Helm".into(),
            record: None,
            labels: Default::default(),
            uids: Default::default(),
            namespace: Some(self.storage.clone()).filter(|it| *it != self.namespace),
            annotations: annotations
                .map(|(key, value)| (key.into(), value.clone()))
                .into(),
        });
        state
            .release
            .get_or_insert_with(|| self.as_stored(&wanted.namespace));
        // Helm may have been used again since a takeover failed.
        if state.history.is_empty() || baseline.vault.renders.earlier_revisions != self.revision {
            baseline.imported.clone_from(&self.last_good);
        }
        baseline.earlier_manifests = self.objects.iter().chain(&self.hooks).cloned().collect();
        let entries = &mut baseline.inventory.entries;
        let known: HashSet<_> = entries.iter().map(|entry| entry.id.clone()).collect();
        let new = self.objects.iter().filter(|it| !known.contains(&it.id()));
        entries.extend(new.map(|object| Entry {
            inherited: true,
            ..Entry::intended(object.id(), object.version())
        }));
        let vault = &mut baseline.vault;
        // Then it has made new passwords, too.
        if vault.renders.earlier_revisions != self.revision {
            vault.remembered.clear();
            vault.renders = RenderMemory {
                looked_up: std::mem::take(&mut vault.renders.looked_up),
                earlier_revisions: self.revision,
                ..RenderMemory::default()
            };
        }
        Found {
            tool: &super::Helm,
            title: self.to_string(),
            objects: self.objects,
            values: Some(self.values),
            record: Object::default(),
        }
    }
}

fn values_of(content: &Value) -> Values {
    let given = content["config"].as_object().cloned().unwrap_or_default();
    let layer = (!given.is_empty()).then(|| Layer::SetJson(content["config"].to_string()));
    let mut with_defaults = content["chart"]["values"].clone();
    overlay(&mut with_defaults, given.clone().into());
    Values {
        templater: TEMPLATER.into(),
        layers: layer.into_iter().collect(),
        merged: Some(given.into()),
        with_defaults: Some(with_defaults),
    }
}

fn place(object: &mut Object, namespace: &str, discovery: &Discovery) {
    let resource = discovery.preferred(object.group(), object.kind());
    if resource.is_some_and(|resource| !resource.namespaced) {
        object.remove(&["metadata", "namespace"]);
    } else if object.namespace().is_empty() {
        object.set(&["metadata", "namespace"], namespace);
    }
}

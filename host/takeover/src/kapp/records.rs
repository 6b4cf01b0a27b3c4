//! kapp's records of its apps: reading them, and deleting them once they have been taken over.

use std::collections::BTreeMap;

use belay_cluster::records::{App, Outcome, Predecessor, RevisionInfo, State, Store};
use belay_cluster::{Cluster, Mode, Preconditions, Resource, Scope};
use belay_directives::kapp::{IS_APP, is_record};
use belay_engine::Baseline;
use belay_manifest::Object;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use crate::search::CONCURRENCY;
use crate::{Error, Listed};

const LONG_SUFFIX: &str = ".apps.k14s.io";

/// An app as kapp recorded it.
pub struct KappApp {
    pub name: String,
    pub record: Object,
    pub spec: Value,
}

fn config_maps(namespace: &str) -> Scope {
    Scope::new(Resource::core("ConfigMap", "configmaps"), namespace)
}

impl KappApp {
    pub fn of(record: Object) -> Self {
        let spec = serde_json::from_str(record.text(&["data", "spec"])).unwrap_or_default();
        Self {
            name: record.name().trim_end_matches(LONG_SUFFIX).into(),
            record,
            spec,
        }
    }

    pub async fn find(
        cluster: &Cluster,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Self>, Error> {
        let (scope, long_name) = (config_maps(namespace), format!("{name}{LONG_SUFFIX}"));
        let (long, short) =
            futures::try_join!(cluster.get(&scope, &long_name), cluster.get(&scope, name))?;
        Ok(long.into_iter().chain(short).find(is_record).map(Self::of))
    }

    /// The one that an app succeeds, under its own name or `other_name`. It is looked for until a
    /// takeover has succeeded, as kapp may be used again after one that failed.
    pub async fn before(
        store: &Store,
        baseline: &Baseline,
        other_name: Option<&str>,
    ) -> Result<Option<Self>, Error> {
        let (cluster, app, state) = (&store.cluster, &store.app, &baseline.head.state);
        if baseline.has_state() {
            let open = state
                .predecessor
                .as_ref()
                .filter(|_| !state.has_own_success());
            return match open {
                Some(predecessor) => Self::still_recorded(store, predecessor).await,
                None => Ok(None),
            };
        }
        for name in [app.name.as_str()].into_iter().chain(other_name) {
            if let Some(found) = Self::find(cluster, &app.namespace, name).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// kapp may since have made a new app of the same name, which is not this one.
    async fn still_recorded(
        store: &Store,
        predecessor: &Predecessor,
    ) -> Result<Option<Self>, Error> {
        let Some(name) = &predecessor.record else {
            return Ok(None);
        };
        let record = store
            .cluster
            .get(&config_maps(&store.app.namespace), name)
            .await?;
        let app = record.filter(is_record).map(Self::of);
        Ok(app.filter(|it| it.spec["labelValue"] == *predecessor.label_value))
    }

    pub fn last_changed(&self) -> Option<Timestamp> {
        self.spec["lastChange"]["startedAt"].as_str()?.parse().ok()
    }

    /// Whether kapp has deployed it since Belay last did.
    pub fn is_ahead_of(&self, state: &State) -> bool {
        let last = state.history.last().zip(self.last_changed());
        last.is_some_and(|(ours, theirs)| theirs > ours.when)
    }

    /// Why the app may not be deleted, if so.
    pub fn objection_to_deleting(&self, state: &State) -> Option<String> {
        self.is_ahead_of(state).then(|| {
            "kapp has deployed the same objects since the takeover failed, and would lose them; \
             `belay forget` leaves them to kapp"
                .into()
        })
    }

    /// In `namespace`, or in all if it is empty.
    pub async fn list(cluster: &Cluster, namespace: &str) -> Result<Vec<Self>, Error> {
        Ok(cluster
            .list(&config_maps(namespace).labelled(IS_APP.into()))
            .await?
            .objects
            .into_iter()
            .map(Self::of)
            .collect())
    }

    pub fn listed(&self) -> Listed {
        let created = self.record.text(&["metadata", "creationTimestamp"]);
        Listed {
            app: App {
                name: self.name.clone(),
                namespace: self.record.namespace().into(),
            },
            labels: self.labels(),
            created: created.parse().ok(),
            last_change: as_revision(&self.spec["lastChange"]),
        }
    }

    /// The user's labels on the record.
    pub fn labels(&self) -> BTreeMap<String, String> {
        let labels = self
            .record
            .strings(&["metadata", "labels"])
            .into_iter()
            .filter(|(key, _)| *key != IS_APP);
        labels
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }

    pub fn predecessor(&self) -> Result<Predecessor, Error> {
        let is_label_text = |text: &&str| {
            !text.is_empty()
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        };
        let label = |key: &str| {
            self.spec[key]
                .as_str()
                .filter(is_label_text)
                .map(String::from)
        };
        let (label_key, label_value) =
            label("labelKey")
                .zip(label("labelValue"))
                .ok_or_else(|| Error::Record {
                    name: self.record.name().into(),
                    problem: "`data.spec` does not give the app's label".into(),
                })?;
        Ok(Predecessor {
            label_key,
            label_value,
            record: Some(self.record.name().into()),
            namespace: None,
            annotations: BTreeMap::new(),
        })
    }

    /// kapp's own history of the app, oldest first.
    pub async fn changes(&self, cluster: &Cluster) -> Result<Vec<RevisionInfo>, Error> {
        let mut changes: Vec<_> = changes(
            cluster,
            self.record.namespace(),
            &self.name,
            &self.predecessor()?,
        )
        .await?
        .into_iter()
        .map(Self::of)
        .collect();
        changes.sort_by_key(|change| change.spec["startedAt"].as_str().map(String::from));
        Ok(changes
            .iter()
            .filter_map(|it| as_revision(&it.spec))
            .collect())
    }
}

fn as_revision(change: &Value) -> Option<RevisionInfo> {
    Some(RevisionInfo {
        who: "kapp".into(),
        when: change["startedAt"].as_str()?.parse().ok()?,
        outcome: match change["successful"].as_bool() {
            None => Outcome::Running,
            Some(true) => Outcome::Succeeded,
            Some(false) => Outcome::Failed,
        },
        summary: change["description"].as_str().unwrap_or_default().into(),
        ..RevisionInfo::default()
    })
}

async fn changes(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    predecessor: &Predecessor,
) -> Result<Vec<Object>, Error> {
    let mut all = cluster
        .list(&config_maps(namespace).labelled("kapp.k14s.io/is-app-change".into()))
        .await?
        .objects;
    all.retain(|change| {
        change
            .label("kapp.k14s.io/app-change-app-label")
            .map_or_else(
                || change.label("kapp.k14s.io/app-change-app") == Some(name),
                |value| value == predecessor.label_value,
            )
    });
    Ok(all)
}

/// Deletes kapp's record and history of an app, once the inventory has taken their place.
pub async fn retire(store: &Store, predecessor: &Predecessor) -> Result<(), Error> {
    let (cluster, scope) = (&store.cluster, config_maps(&store.app.namespace));
    let Some(app) = KappApp::still_recorded(store, predecessor).await? else {
        return Ok(());
    };
    let any = Preconditions::default();
    let history = changes(cluster, &store.app.namespace, &app.name, predecessor).await?;
    let deletes: Vec<_> = history
        .iter()
        .map(|change| cluster.delete(&scope, change.name(), &any, Mode::Write))
        .collect();
    stream::iter(deletes)
        .buffer_unordered(CONCURRENCY)
        .try_collect::<Vec<_>>()
        .await?;
    Ok(cluster
        .delete(
            &scope,
            app.record.name(),
            &Preconditions {
                uid: Some(app.record.uid().into()),
                resource_version: None,
            },
            Mode::Write,
        )
        .await
        .map(drop)?)
}

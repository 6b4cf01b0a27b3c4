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
            return match baseline.predecessor().filter(|_| !state.has_own_success()) {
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
        let scope = config_maps(&store.app.namespace);
        let record = store.cluster.get(&scope, name).await?;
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
        let scope = config_maps(namespace).labelled(IS_APP.into());
        let records = cluster.list(&scope).await?.objects;
        Ok(records.into_iter().map(Self::of).collect())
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
        let labels = self.record.strings(&["metadata", "labels"]).into_iter();
        let own = labels.filter(|(key, _)| *key != IS_APP);
        own.map(|(key, value)| (key.into(), value.into())).collect()
    }

    pub fn predecessor(&self) -> Result<Predecessor, Error> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        let is_label_text = |text: &&str| !text.is_empty() && text.chars().all(is_plain);
        let label = |key: &str| self.spec[key].as_str().filter(is_label_text);
        let name = self.record.name().into();
        let Some((key, value)) = label("labelKey").zip(label("labelValue")) else {
            let problem = "`data.spec` does not give the app's label".into();
            return Err(Error::Record { name, problem });
        };
        Ok(Predecessor {
            record: Some(name),
            ..crate::labelled(key, value)
        })
    }

    /// kapp's own history of the app, oldest first.
    pub async fn changes(&self, cluster: &Cluster) -> Result<Vec<RevisionInfo>, Error> {
        let records = self.change_records(cluster, &self.predecessor()?).await?;
        let mut changes = Vec::from_iter(records.into_iter().map(|it| Self::of(it).spec));
        changes.sort_by_key(|change| change["startedAt"].as_str().map(String::from));
        Ok(changes.iter().filter_map(as_revision).collect())
    }

    async fn change_records(
        &self,
        cluster: &Cluster,
        own: &Predecessor,
    ) -> Result<Vec<Object>, Error> {
        let scope = config_maps(self.record.namespace());
        let scope = scope.labelled("kapp.k14s.io/is-app-change".into());
        let mut all = cluster.list(&scope).await?.objects;
        all.retain(|it| match it.label("kapp.k14s.io/app-change-app-label") {
            Some(value) => value == own.label_value,
            None => it.label("kapp.k14s.io/app-change-app") == Some(&self.name),
        });
        Ok(all)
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

/// Deletes kapp's record and history of an app, once the inventory has taken their place.
pub async fn retire(store: &Store, predecessor: &Predecessor) -> Result<(), Error> {
    let (cluster, scope) = (&store.cluster, config_maps(&store.app.namespace));
    let Some(app) = KappApp::still_recorded(store, predecessor).await? else {
        return Ok(());
    };
    let (any, same) = (Preconditions::default(), Preconditions::same(&app.record));
    let history = app.change_records(cluster, predecessor).await?;
    let delete = |name, seen| cluster.delete(&scope, name, seen, Mode::Write);
    let deletes = Vec::from_iter(history.iter().map(|change| delete(change.name(), &any)));
    let deletes = stream::iter(deletes).buffer_unordered(CONCURRENCY);
    deletes.try_collect::<Vec<_>>().await?;
    delete(app.record.name(), &same).await?;
    Ok(())
}

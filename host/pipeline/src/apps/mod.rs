//! Says what the records hold: of Belay's own apps, and of other tools' that have not been taken over.

mod repair;
mod stored;

use std::collections::BTreeMap;

use anyhow::Result;
use belay_cluster::Cluster;
use belay_cluster::records::{App, Chart, Head, Outcome, RevisionInfo, Store, list_apps};
use belay_engine::Events;
use belay_takeover::{TOOLS, habits_of, marks_of};
use futures::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;

pub use crate::history::revision_numbers;
pub use repair::Repair;
pub(crate) use repair::Unrecorded;
pub use stored::Stored;
pub(crate) use stored::{masked_notes, secret_values};

use crate::render::matches_key;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    #[serde(flatten)]
    pub app: App,
    /// `belay`, or another tool's name.
    pub recorded_by: &'static str,
    pub labels: BTreeMap<String, String>,
    pub created: Option<Timestamp>,
    /// Another tool may not count them.
    pub objects: Option<usize>,
    pub revision: Option<Past>,
    pub locked_by: Option<String>,
}

/// One line of an app's history.
#[derive(Clone, Default, Serialize)]
pub struct Past {
    /// None for another tool's changes, which cannot be rolled back to.
    pub number: Option<u64>,
    pub who: String,
    pub when: Timestamp,
    pub outcome: Outcome,
    pub summary: String,
    pub chart: Option<Chart>,
    pub commit: Option<String>,
    pub source: Option<String>,
    /// Why it failed or was stopped.
    pub cause: Option<String>,
}

impl Past {
    pub fn all_of(head: &Head) -> Vec<Self> {
        let past = head.state.history.iter().map(|revision| {
            // Without a lock, a revision that is recorded as running is not.
            let outcome = if revision.outcome == Outcome::Running && head.living_holder().is_none()
            {
                Outcome::Interrupted
            } else {
                revision.outcome
            };
            Self {
                number: Some(revision.number),
                who: revision.who.clone(),
                when: revision.when,
                outcome,
                summary: revision.summary.clone(),
                chart: revision.lineage.chart.clone(),
                commit: revision.lineage.commit.clone(),
                source: revision.lineage.source.clone(),
                cause: revision.cause.clone(),
            }
        });
        past.collect()
    }

    fn of_other_tool(change: RevisionInfo) -> Self {
        Self {
            who: change.who,
            when: change.when,
            outcome: change.outcome,
            summary: change.summary,
            ..Self::default()
        }
    }
}

/// In `namespace`, or in all if it is empty; sorted by namespace, then name.
pub async fn list(cluster: &Cluster, namespace: &str, events: &Events) -> Result<Vec<Listed>> {
    let theirs = try_join_all(TOOLS.map(|tool| tool.list(cluster, namespace)));
    let (ours, theirs) = tokio::join!(list_apps(cluster, namespace), theirs);
    let (ours, mut apps) = (ours?, BTreeMap::new());
    for (tool, found) in TOOLS.iter().zip(theirs?) {
        for other in found {
            let listed = Listed {
                app: other.app.clone(),
                recorded_by: tool.name(),
                labels: other.labels,
                created: other.created,
                objects: None,
                revision: other.last_change.map(Past::of_other_tool),
                locked_by: None,
            };
            apps.insert((other.app.namespace, other.app.name), listed);
        }
    }
    for (app, head) in ours {
        let head = head
            .inspect_err(|error| events.warn(error.to_string()))
            .unwrap_or_default();
        let (revision, locked_by) = (Past::all_of(&head).pop(), head.living_holder());
        let listed = Listed {
            app: app.clone(),
            recorded_by: "belay",
            labels: head.state.labels,
            created: head.created,
            objects: Some(head.state.objects),
            revision,
            locked_by,
        };
        apps.insert((app.namespace, app.name), listed);
    }
    Ok(apps.into_values().collect())
}

/// Oldest first.
pub async fn history(store: &Store) -> Result<Vec<Past>> {
    let head = store.head().await?;
    if head.exists() {
        return Ok(Past::all_of(&head));
    }
    store.check_not_lost(&head).await?;
    for tool in TOOLS {
        if let Some(changes) = tool.history(store).await? {
            return Ok(changes.into_iter().map(Past::of_other_tool).collect());
        }
    }
    Err(belay_engine::Error::no_app(&store.app).into())
}

/// The label that finds most of the app: a predecessor's may be on its pods too.
pub async fn label(store: &Store) -> Result<(String, String)> {
    let head = store.head().await?;
    let marks = match head.exists() {
        true => (head.state.predecessor).filter(|it| habits_of(Some(it)).labels_pods),
        false => {
            let theirs = marks_of(&store.cluster, &store.app).await?;
            Some(theirs.ok_or_else(|| belay_engine::Error::no_app(&store.app))?)
        }
    };
    Ok(marks.map_or_else(
        || (belay_cluster::records::APP_LABEL.into(), store.app.label()),
        |it| (it.label_key, it.label_value),
    ))
}

#[derive(Serialize)]
pub struct RememberedKey {
    pub plugin: String,
    pub key: String,
}

/// The keys that match `pattern`, as `--rotate` would choose them. Never the values.
pub async fn remembered(store: &Store, pattern: &str) -> Result<Vec<RememberedKey>> {
    let vault = store.vault().await?;
    let vault = vault.ok_or_else(|| belay_engine::Error::no_app(&store.app))?;
    let keys = vault.remembered.into_iter().flat_map(|(plugin, values)| {
        let keys = values.into_keys().filter(|key| matches_key(pattern, key));
        keys.map(move |key| RememberedKey {
            plugin: plugin.clone(),
            key,
        })
    });
    Ok(keys.collect())
}

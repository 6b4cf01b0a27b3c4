//! Takes apps over from other tools. Each is a [`Tool`], in a folder of its own.
//!
//! The other tool's record stays until a deploy of new input has gone through, so that a
//! takeover that fails can be abandoned.

mod argo;
mod flux;
pub mod helm;
pub mod kapp;
mod search;

use std::collections::BTreeMap;

use async_trait::async_trait;
use belay_cluster::Cluster;
use belay_cluster::records::{APP_LABEL, App, Predecessor, RevisionInfo, Store, Values};
use belay_engine::{Baseline, Plan};
use belay_manifest::Object;
use jiff::Timestamp;

pub use kapp::{own_marks, remembered_by};
pub use search::Search;

/// In the order in which they are asked.
pub const TOOLS: [&dyn Tool; 4] = [&argo::Argo, &flux::Flux, &helm::Helm, &kapp::Kapp];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] belay_cluster::Error),
    #[error("cannot read kapp's record `{name}`: {problem}")]
    Record { name: String, problem: String },
    #[error("cannot read Helm's record `{name}`: {problem}")]
    Release { name: String, problem: String },
    #[error("cannot give the app back to Helm: {0}")]
    GiveBack(String),
    #[error("app `{app}` is not deleted: {objection}")]
    StillUsed { app: String, objection: String },
    #[error(
        "{by} still manages the app's objects, and the two would fight; before a deploy, {steps}"
    )]
    StillManaged { by: String, steps: String },
    #[error("cannot read the inventory of {0}")]
    Inventory(String),
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// Another deployer, whose apps Belay can find, list and retire.
#[async_trait]
pub trait Tool: Sync {
    /// As its command is called.
    fn name(&self) -> &'static str;

    /// Whether an app with this predecessor came from it.
    fn was(&self, predecessor: &Predecessor) -> bool;

    fn habits(&self) -> Habits {
        Habits::default()
    }

    /// What a plan says of the takeover.
    fn announcement(&self) -> &'static str;

    /// The app that `baseline` succeeds, with what is known of it without new documents put in.
    /// Fails if the app is to be deleted while this tool still counts on its objects.
    async fn find(
        &self,
        search: &Search<'_>,
        baseline: &mut Baseline,
        purpose: Purpose<'_>,
    ) -> Result<Option<Found>>;

    /// Likewise for an app that [`Self::find`] has missed, from its marks on `live` objects.
    async fn trace(
        &self,
        _search: &Search<'_>,
        _baseline: &mut Baseline,
        _purpose: Purpose<'_>,
        _live: &[Object],
    ) -> Result<Option<Found>> {
        Ok(None)
    }

    /// Adds to `baseline` what can be known only with the new documents. If the plan `deploys`,
    /// that includes what to roll back to.
    async fn import(
        &self,
        _found: &Found,
        _search: &Search<'_>,
        _baseline: &mut Baseline,
        _deploys: bool,
    ) -> Result<()> {
        Ok(())
    }

    /// Of its other apps, whose objects `plan` takes on request.
    fn warnings(&self, _app: &App, _plan: &Plan) -> Vec<String> {
        Vec::new()
    }

    /// Ends its hold on an app that has been taken over. It may be called again.
    async fn retire(&self, store: &Store, predecessor: &Predecessor) -> Result<()>;

    /// What it means to the user if [`Self::retire`] fails.
    fn unretired(&self) -> &'static str;

    /// Those of its apps that Belay shows as if they were its own: in `namespace`, or in all if
    /// that is empty.
    async fn list(&self, _cluster: &Cluster, _namespace: &str) -> Result<Vec<Listed>> {
        Ok(Vec::new())
    }

    /// Of one of those, oldest first.
    async fn history(&self, _store: &Store) -> Result<Option<Vec<RevisionInfo>>> {
        Ok(None)
    }

    /// How the objects of one of those are known.
    async fn marks(&self, _cluster: &Cluster, _app: &App) -> Result<Option<Predecessor>> {
        Ok(None)
    }
}

/// What a tool does that its apps go on counting on.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    pub reads_hidden_files: bool,
    /// A chart's hooks are plain objects.
    pub applies_chart_hooks: bool,
    /// A delete waits until the pods have gone.
    pub awaits_pods: bool,
    /// Its label is in pod templates and selectors, which cannot change, so it is never forgotten.
    pub labels_pods: bool,
}

/// Why an app is looked for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// With what the user has said of the release, if anything.
    Deploy {
        release: Option<&'a str>,
        namespace: Option<&'a str>,
    },
    Delete,
    Inspect,
}

/// The app that is being taken over.
pub struct Found {
    pub tool: &'static dyn Tool,
    /// As messages call it.
    pub title: String,
    /// The manifests that it applied, where the tool has kept them.
    pub objects: Vec<Object>,
    /// If the tool keeps values: they, unless they cannot be read.
    pub values: Option<Option<Vec<Values>>>,
    /// For [`Tool::import`].
    record: Object,
}

/// An app that has not been taken over.
pub struct Listed {
    pub app: App,
    pub labels: BTreeMap<String, String>,
    pub created: Option<Timestamp>,
    pub last_change: Option<RevisionInfo>,
}

/// Asks each tool in turn.
pub async fn find(
    search: &Search<'_>,
    baseline: &mut Baseline,
    purpose: Purpose<'_>,
) -> Result<Option<Found>> {
    for tool in TOOLS {
        if let Some(found) = tool.find(search, baseline, purpose).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// One that is known by a label alone.
fn labelled(key: &str, value: &str) -> Predecessor {
    Predecessor {
        label_key: key.into(),
        label_value: value.into(),
        record: None,
        namespace: None,
        annotations: BTreeMap::new(),
        labels: BTreeMap::new(),
        uids: Default::default(),
    }
}

/// The tool that an app came from, if any.
pub fn tool_of(predecessor: Option<&Predecessor>) -> Option<&'static dyn Tool> {
    (TOOLS.into_iter()).find(|tool| predecessor.is_some_and(|it| tool.was(it)))
}

pub fn habits_of(predecessor: Option<&Predecessor>) -> Habits {
    tool_of(predecessor).map(Tool::habits).unwrap_or_default()
}

/// How the objects of `app` are known, if another tool has one of that name.
pub async fn marks_of(cluster: &Cluster, app: &App) -> Result<Option<Predecessor>> {
    for tool in TOOLS {
        if let Some(marks) = tool.marks(cluster, app).await? {
            return Ok(Some(marks));
        }
    }
    Ok(None)
}

/// The labels of the named apps in the namespace of `store`, whoever's they are; none without names.
pub async fn labels_of(store: &Store, names: &[String]) -> Result<Option<Vec<(String, String)>>> {
    let mut labels = Vec::new();
    for name in names {
        let app = App::new(name, &store.app.namespace)?;
        labels.push((APP_LABEL.into(), app.label()));
        let theirs = marks_of(&store.cluster, &app).await?;
        labels.extend(theirs.map(|it| (it.label_key, it.label_value)));
    }
    Ok((!names.is_empty()).then_some(labels))
}

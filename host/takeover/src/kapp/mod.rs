//! Takes an app over from kapp.

mod last_good;
mod members;
mod records;

use async_trait::async_trait;
use belay_cluster::Cluster;
use belay_cluster::records::{App, Predecessor, RevisionInfo, Store};
use belay_directives::kapp::APP_LABEL;
use belay_engine::Baseline;
use belay_manifest::Object;

use crate::{Error, Found, Habits, Listed, Purpose, Result, Search, Tool};
use records::KappApp;

pub struct Kapp;

#[async_trait]
impl Tool for Kapp {
    fn name(&self) -> &'static str {
        "kapp"
    }

    fn was(&self, predecessor: &Predecessor) -> bool {
        predecessor.record.is_some()
    }

    fn habits(&self) -> Habits {
        Habits {
            reads_hidden_files: true,
            applies_chart_hooks: true,
            awaits_pods: true,
            labels_pods: true,
        }
    }

    fn announcement(&self) -> &'static str {
        "Taking over from kapp; its record of the app is deleted once this has succeeded."
    }

    async fn find(
        &self,
        search: &Search<'_>,
        baseline: &mut Baseline,
        purpose: Purpose<'_>,
    ) -> Result<Option<Found>> {
        let Some(app) = KappApp::before(search.store, baseline, search.earlier_name).await? else {
            return Ok(None);
        };
        if let (Purpose::Delete, Some(objection)) =
            (purpose, app.objection_to_deleting(&baseline.head.state))
        {
            let app = search.store.app.name.clone();
            return Err(Error::StillUsed { app, objection });
        }
        Ok(Some(Found {
            tool: &Self,
            title: format!("kapp's app `{}`", app.name),
            objects: Vec::new(),
            values: None,
            record: app.record,
        }))
    }

    async fn import(
        &self,
        found: &Found,
        search: &Search<'_>,
        baseline: &mut Baseline,
        deploys: bool,
    ) -> Result<()> {
        let app = KappApp::of(found.record.clone());
        search.import(&app, baseline, deploys).await
    }

    async fn retire(&self, store: &Store, predecessor: &Predecessor) -> Result<()> {
        records::retire(store, predecessor).await
    }

    fn unretired(&self) -> &'static str {
        "kapp's record of the app is left behind"
    }

    async fn list(&self, cluster: &Cluster, namespace: &str) -> Result<Vec<Listed>> {
        let apps = KappApp::list(cluster, namespace).await?;
        Ok(apps.iter().map(KappApp::listed).collect())
    }

    async fn history(&self, Store { cluster, app }: &Store) -> Result<Option<Vec<RevisionInfo>>> {
        match KappApp::find(cluster, &app.namespace, &app.name).await? {
            Some(app) => app.changes(cluster).await.map(Some),
            None => Ok(None),
        }
    }

    async fn marks(&self, cluster: &Cluster, app: &App) -> Result<Option<Predecessor>> {
        let app = KappApp::find(cluster, &app.namespace, &app.name).await?;
        app.map(|it| it.predecessor()).transpose()
    }
}

/// The label that a `Config`'s rules put into the templates of an app that kapp never had.
pub fn own_marks(app: &App) -> Predecessor {
    crate::labelled(APP_LABEL, &app.label())
}

/// What the label on the `objects` of an app that has lost its records says of its predecessor.
/// Their selectors have that label, and cannot change.
pub fn remembered_by(objects: &[Object], app: &App) -> Option<Predecessor> {
    let value = objects.iter().find_map(|it| it.label(APP_LABEL))?;
    let is_kapps = value.bytes().all(|it| it.is_ascii_digit());
    Some(Predecessor {
        record: is_kapps.then(|| app.name.clone()),
        ..crate::labelled(APP_LABEL, value)
    })
}

//! Finds the objects of an app that kapp recorded.
//!
//! kapp keeps no list of objects: its members are whatever carries its label and
//! names itself in its `identity` annotation. They enter the inventory as inherited,
//! and are known by kapp's label until Belay has written them.

use std::collections::{BTreeSet, HashSet};

use belay_directives::kapp::{applied, was_applied_by_kapp};
use belay_directives::{annotations, has_rules};
use belay_engine::Baseline;
use belay_manifest::items;
use serde_json::Value;

use super::{KappApp, own_marks};
use crate::{Error, Search};

impl Search<'_> {
    /// Makes `baseline` describe `app`.
    pub(super) async fn import(
        &self,
        app: &KappApp,
        baseline: &mut Baseline,
        deploys: bool,
    ) -> Result<(), Error> {
        let recorded = items(&app.spec["usedGKs"]);
        // kapp forgets the kinds that a filter left out, and finds them again through its input.
        let kinds =
            (recorded.iter()).filter_map(|it| it["Group"].as_str().zip(it["Kind"].as_str()));
        let kinds = kinds.chain(self.documents.iter().map(|given| given.object.group_kind()));
        let used = (!recorded.is_empty()).then(|| kinds.collect::<HashSet<_>>());
        let broken = |group| Some(format!("{group}/{}", self.discovery.broken_version(group)?));
        let version = used.iter().flatten().find_map(|(group, _)| broken(*group));
        if let Some(version) = version.filter(|_| !self.ignore_broken_apis) {
            let problem = format!(
                "the app uses the API {version}, which is unavailable; --dangerous-ignore-failing-api-services goes on without it"
            );
            return Err(Error::Record {
                name: app.record.name().into(),
                problem,
            });
        }
        let state = &mut baseline.head.state;
        state.predecessor = Some(app.predecessor()?);
        state.labels.extend(app.labels());
        let is_news = state.history.is_empty() || app.is_ahead_of(state);
        let namespaces = items(&app.spec["lastChange"]["namespaces"])
            .iter()
            .filter_map(Value::as_str)
            .filter(|name| *name != "(cluster)");
        let (kinds, namespaces) = (used.as_ref(), namespaces.collect());
        let added = self.add(baseline, kinds, namespaces, was_applied_by_kapp);
        let members = added.await?;
        baseline.earlier_manifests = members.iter().filter_map(applied::original).collect();
        if deploys && is_news {
            baseline.imported = self.last_good(app, members).await?;
        }
        Ok(())
    }

    /// Adds what only a delete removes: what templates have marked `owned-for-deletion`, and kapp's
    /// objects of kinds that it had forgotten. With `all`, whatever is labelled and has no owner to go with.
    pub async fn add_for_deletion(&self, baseline: &mut Baseline, all: bool) -> Result<(), Error> {
        let predecessor = baseline.head.state.predecessor.as_ref();
        if !predecessor.map_or(has_rules(self.documents), |it| !it.selector().is_empty()) {
            return Ok(());
        }
        let predecessor = &mut baseline.head.state.predecessor;
        predecessor.get_or_insert_with(|| own_marks(&self.store.app));
        let added = self.add(baseline, None, BTreeSet::new(), |live| {
            annotations::has(live, "owned-for-deletion")
                || was_applied_by_kapp(live)
                || (all && live.owner_uids().next().is_none())
        });
        added.await.map(drop)
    }
}

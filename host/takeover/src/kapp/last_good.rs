//! Makes a revision of what kapp last deployed, so that a takeover that fails can be rolled back.

use belay_cluster::records::{Outcome, Revision, RevisionInfo};
use belay_directives::kapp::applied;
use belay_directives::{annotations, has_rules, is_for_belay};
use belay_manifest::{Document, Object, Origin};
use futures::{StreamExt, TryStreamExt, stream};

use super::KappApp;
use crate::search::CONCURRENCY;
use crate::{Error, Search};

impl Search<'_> {
    /// `members` are the metadata of the app's objects.
    pub(super) async fn last_good(
        &self,
        app: &KappApp,
        members: Vec<Object>,
    ) -> Result<Option<(RevisionInfo, Revision)>, Error> {
        let succeeded = app.spec["lastChange"]["successful"] == true && !members.is_empty();
        let Some(when) = app.last_changed().filter(|_| succeeded) else {
            return Ok(None);
        };
        let reads: Vec<_> = members.into_iter().map(|it| self.manifest_of(it)).collect();
        let manifests: Vec<_> = stream::iter(reads)
            .buffered(CONCURRENCY)
            .try_collect()
            .await?;
        // kapp stores no Config, and without the input's a rollback would ignore its rebase rules.
        let own = self.documents.iter().filter(|it| is_for_belay(&it.object));
        let documents = manifests.into_iter().flatten().map(|object| Document {
            origin: Origin::new("kapp's copy", 0),
            object,
        });
        let documents: Vec<_> = own.cloned().chain(documents).collect();
        let info = RevisionInfo {
            who: "kapp".into(),
            when,
            outcome: Outcome::Succeeded,
            summary: "kapp's last change".into(),
            ..RevisionInfo::default()
        };
        let revision = Revision {
            has_rules: has_rules(&documents),
            documents,
            ..Revision::default()
        };
        Ok(Some((info, revision)))
    }

    async fn manifest_of(&self, metadata: Object) -> Result<Option<Object>, Error> {
        let scope = self.discovery.scope_of(&metadata.id());
        let live = match scope.filter(|_| !annotations::has(&metadata, "original")) {
            Some(scope) => self.store.cluster.get(&scope, metadata.name()).await?,
            None => Some(metadata),
        };
        let Some(mut manifest) = live.map(applied::as_manifest) else {
            return Ok(None);
        };
        // The name has its version already, and so have the references to it.
        if let Some(serde_json::Value::Object(all)) = manifest.at_mut(&["metadata", "annotations"])
        {
            let is_versioning = |name: &str| name.starts_with("versioned");
            all.retain(|key, _| !annotations::name_of(key).is_some_and(is_versioning));
        }
        Ok(Some(manifest))
    }
}

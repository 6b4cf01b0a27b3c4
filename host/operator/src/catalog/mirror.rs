//! Keeps a Catalog's entries in step with its index. An index that cannot be read changes none.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use belay_cluster::{Mode, Preconditions};
use belay_manifest::{Object, count};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};

use super::entries::{
    CATALOG_LABEL, MANAGED_BY, TYPE_LABEL, catalog_label, entry, entry_name, mirrored,
};
use super::index::{FRESH_FOR, Index, Library, Listed};
use super::spec::{CatalogSpec, spec_of};
use super::{CATALOG, ENTRY};
use crate::kind::Kind;
use crate::runtime::{Controller, ReconcileContext, Requeue};

/// app-operator's. Belay needs none, as the Catalog owns its entries.
const FINALIZER: &str = "operatorkit.giantswarm.io/app-operator-catalog";
const MOST_CHARTS: usize = 2000;
const AT_ONCE: usize = 8;

pub struct Mirror {
    pub is_on: bool,
    pub library: Arc<Library>,
}

impl Controller for Mirror {
    fn kind(&self) -> Kind {
        CATALOG
    }

    fn serves(&self, _object: &Object) -> bool {
        self.is_on
    }

    fn reconcile(&self, ctx: Arc<ReconcileContext>) -> BoxFuture<'_, Result<Requeue>> {
        Box::pin(async move {
            if ctx.object.is_being_deleted() {
                return ctx
                    .remove_finalizers(&[FINALIZER])
                    .await
                    .map(|()| Requeue::OnChange);
            }
            let result = self.sync(&ctx).await;
            let (before, mut after) = (ctx.latest(), ctx.latest());
            match &result {
                Ok(()) => drop(after.remove(&["status", "reason"])),
                Err(error) => after.set(
                    &["status", "reason"],
                    format!("{:.2000}", format!("{error:#}")),
                ),
            }
            if before != after {
                ctx.set_status(after.at(&["status"]).clone()).await?;
            }
            let config = ctx.config();
            result.map(|()| Requeue::sync(config.sync_period(Some(config.giantswarm.sync_period))))
        })
    }
}

impl Mirror {
    async fn index(&self, ctx: &ReconcileContext) -> Result<Arc<Index>> {
        let spec: CatalogSpec = spec_of(&ctx.object)?;
        let urls = spec.index_urls();
        if urls.is_empty() || ctx.object.label(TYPE_LABEL) == Some("community") {
            return Ok(Arc::default());
        }
        let age = if ctx.causes.change {
            Duration::ZERO
        } else {
            FRESH_FOR.min(ctx.config().giantswarm.sync_period.0 / 2)
        };
        let mut causes = Vec::new();
        for url in urls {
            match self.library.index(&ctx.runtime.sources, url, age).await {
                Ok(index) if index.is_empty() => causes.push("the index has no entries".into()),
                Ok(index) => return Ok(index),
                Err(error) => causes.push(format!("{error:#}")),
            }
        }
        Err(anyhow!(causes.join("\n")))
    }

    async fn sync(&self, ctx: &ReconcileContext) -> Result<()> {
        let (catalog, index) = (&ctx.object, self.index(ctx).await?);
        ensure!(
            index.len() <= MOST_CHARTS,
            "the index has more than {MOST_CHARTS} charts, too many to mirror"
        );
        let scope = ENTRY.scope(catalog.namespace());
        let ours = format!(
            "{CATALOG_LABEL}={},{}={}",
            catalog_label(catalog),
            MANAGED_BY.0,
            MANAGED_BY.1
        );
        let live = ctx.cluster().list(&scope.labelled(ours)).await?.objects;
        let mut live: HashMap<_, _> = live.iter().map(|it| (it.name(), it)).collect();
        let mut work = Vec::new();
        for (chart, versions) in index.iter() {
            for (place, listed) in mirrored(versions).into_iter().enumerate() {
                let live = live.remove(entry_name(catalog.name(), chart, &listed.version).as_str());
                work.push(self.write(ctx, chart, listed, place == 0, live).boxed());
            }
        }
        for outdated in live.into_values() {
            let (scope, seen) = (&scope, Preconditions::unchanged(outdated));
            let delete = async move {
                Ok(ctx
                    .cluster()
                    .delete(scope, outdated.name(), &seen, Mode::Write)
                    .await
                    .map(drop)?)
            };
            work.push(delete.boxed());
        }
        let results: Vec<Result<()>> = stream::iter(work).buffered(AT_ONCE).collect().await;
        let mut errors = results.into_iter().filter_map(Result::err);
        match (errors.next(), errors.count()) {
            (None, _) => Ok(()),
            (Some(first), more) => Err(first.context(format!(
                "{} could not be mirrored",
                count(more + 1, "version")
            ))),
        }
    }

    async fn write(
        &self,
        ctx: &ReconcileContext,
        chart: &str,
        listed: &Listed,
        is_highest: bool,
        live: Option<&Object>,
    ) -> Result<()> {
        let metadata = self.library.metadata(&ctx.runtime.sources, listed).await?;
        let mut wanted = entry(&ctx.object, chart, listed, &metadata, is_highest);
        let (cluster, scope) = (ctx.cluster(), ENTRY.scope(ctx.object.namespace()));
        let Some(live) = live else {
            return Ok(cluster
                .create(&scope, &wanted, Mode::Write)
                .await
                .map(drop)?);
        };
        let fields = [
            "/spec",
            "/metadata/labels",
            "/metadata/annotations",
            "/metadata/ownerReferences",
        ];
        if fields
            .iter()
            .any(|it| wanted.0.pointer(it) != live.0.pointer(it))
        {
            wanted.set(&["metadata", "resourceVersion"], live.resource_version());
            cluster.update(&scope, &wanted, Mode::Write).await?;
        }
        Ok(())
    }
}

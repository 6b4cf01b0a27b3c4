//! Keeps a Catalog's entries in step with its index. An index that cannot be read changes none.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use belay_cluster::Mode;
use belay_dialects::giantswarm::{CatalogSpec, Name, spec_of};
use belay_manifest::{Object, count};
use belay_spec::schema::{sparse, stored};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::entries::{
    CATALOG_LABEL, MANAGED_BY, TYPE_LABEL, catalog_label, entry, entry_name, mirrored,
};
use super::index::{FRESH_FOR, Index, Library, Listed};
use super::{CATALOG, ENTRY};
use crate::kind::Kind;
use crate::runtime::{Controller, ReconcileContext, Requeue};

/// app-operator's. Belay needs none, as the Catalog owns its entries.
const FINALIZER: &str = "operatorkit.giantswarm.io/app-operator-catalog";
const MOST_CHARTS: usize = 2000;
const AT_ONCE: usize = 8;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    helm_repository_list: Option<HelmRepositories>,
    /// Why the entries do not mirror the index.
    reason: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct HelmRepositories {
    entries: Option<Vec<Name>>,
}

pub struct Mirror {
    pub is_on: bool,
    pub library: Arc<Library>,
}

#[async_trait]
impl Controller for Mirror {
    fn kind(&self) -> Kind {
        CATALOG
    }

    fn serves(&self, _object: &Object) -> bool {
        self.is_on
    }

    async fn reconcile(&self, ctx: Arc<ReconcileContext>) -> Result<Requeue> {
        if ctx.object.is_being_deleted() {
            return ctx.let_go(FINALIZER).await;
        }
        let result = self.sync(&ctx).await;
        let mut status: Status = stored(&ctx.latest(), "status");
        let problem = result.as_ref().err().map(|it| format!("{it:#}"));
        let reason = problem.map(|it| format!("{it:.2000}"));
        if status.reason != reason {
            status.reason = reason;
            ctx.set_status(sparse(status)).await?;
        }
        let config = ctx.config();
        result.map(|()| Requeue::sync(config.sync_period(Some(config.giantswarm.sync_period))))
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
        let (label, (key, value)) = (catalog_label(catalog), MANAGED_BY);
        let ours = format!("{CATALOG_LABEL}={label},{key}={value}");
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
            let delete = ctx.cluster().delete_unchanged(&scope, outdated);
            work.push(delete.err_into().boxed());
        }
        let results: Vec<Result<()>> = stream::iter(work).buffered(AT_ONCE).collect().await;
        let mut errors = results.into_iter().filter_map(Result::err);
        let Some(first) = errors.next() else {
            return Ok(());
        };
        let versions = count(errors.count() + 1, "version");
        Err(first.context(format!("{versions} could not be mirrored")))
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
            cluster.create(&scope, &wanted, Mode::Write).await?;
            return Ok(());
        };
        let differs = |field| wanted.at(&["metadata", field]) != live.at(&["metadata", field]);
        let metadata = ["labels", "annotations", "ownerReferences"];
        if wanted.at(&["spec"]) != live.at(&["spec"]) || metadata.into_iter().any(differs) {
            wanted.set(&["metadata", "resourceVersion"], live.resource_version());
            cluster.update(&scope, &wanted, Mode::Write).await?;
        }
        Ok(())
    }
}

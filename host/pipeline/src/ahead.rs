//! What a caller with many apps needs to know of each before it runs any.

use std::sync::Arc;

use anyhow::Result;
use belay_cluster::records::Head;
use belay_directives::is_for_belay;
use belay_engine::{Baseline, Plan};
use belay_manifest::ObjectId;
use belay_takeover::Purpose;

use crate::planning::Planned;
use crate::{Deployer, Options, Planning, Renderer, Review, Wanted, takeover};

/// A plan that has been checked, and can be run later. It holds no lock.
pub struct Ahead {
    pub(crate) head: Head,
    pub(crate) planned: Planned,
}

impl Ahead {
    pub fn plan(&self) -> &Arc<Plan> {
        &self.planned.plan
    }

    /// Roughly, the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.planned.bytes
    }
}

/// What a render has met on its way, even if it then failed.
#[derive(Default)]
pub struct Findings {
    pub lookups: Vec<Lookup>,
    /// The keys in whose place it has placeholders.
    pub lacks: Vec<String>,
}

/// What a templater has asked the cluster for. The name is empty for a list.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub id: ObjectId,
    pub has_found: bool,
}

impl Deployer {
    /// For [`Self::deploy_from`]. It does not wait for another run's lock.
    pub async fn plan_ahead(
        &self,
        wanted: &Wanted,
        options: &Options,
        review: &Review,
    ) -> Result<Ahead> {
        self.unless_cancelled(async {
            let head = self.store.head().await?;
            let planned = self.reviewed(head.clone(), wanted, options, review).await?;
            Ok(Ahead { head, planned })
        })
        .await
    }

    /// The objects that a deploy would render, without a plan.
    pub async fn rendered_ids(
        &self,
        renderer: &Renderer,
        planning: &Planning,
    ) -> Result<Vec<ObjectId>> {
        self.unless_cancelled(async {
            let mut baseline = Baseline::read(&self.store, self.store.head().await?).await?;
            let (engine, mut planning) = (self.engine().await?, planning.clone());
            (planning.engine.preview, planning.engine.allow_empty) = (true, true);
            let render = self.render(&engine, renderer, None, &mut baseline, &planning);
            let documents = Box::pin(render).await?.documents;
            let objects = documents.iter().filter(|it| !is_for_belay(&it.object));
            Ok(objects.map(|it| it.object.id()).collect())
        })
        .await
    }

    /// The head of an app that a delete would find, in Belay's records or another tool's.
    pub async fn existing(&self, planning: &Planning) -> Result<Option<Head>> {
        self.unless_cancelled(async {
            let head = self.store.head().await?;
            if head.exists() {
                return Ok(Some(head));
            }
            self.store.check_not_lost(&head).await?;
            let (engine, mut baseline) = (self.engine().await?, Baseline::empty()?);
            let search = self.search(&engine, &[], planning);
            let found = takeover::find(&search, &mut baseline, Purpose::Delete, planning).await?;
            Ok((found.is_some() || baseline.has_app()).then_some(head))
        })
        .await
    }
}

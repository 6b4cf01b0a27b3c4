//! Takes an app over from one of Flux's Kustomizations or HelmReleases.
//!
//! The app's earlier name says which. Flux's resource is never written or deleted: it stays
//! suspended, so that resuming it is the way back.

mod members;
mod reconciler;

use std::collections::BTreeMap;

use async_trait::async_trait;
use belay_cluster::records::{Predecessor, Store};
use belay_directives::{FLUX_OWNERS, flux_title};
use belay_engine::Baseline;

use crate::helm::Helm;
use crate::{Error, Found, Purpose, Result, Search, Tool};
use reconciler::Reconciler;

const KUSTOMIZATION: &str = FLUX_OWNERS[0].0;
const NAMESPACE_LABEL: &str = FLUX_OWNERS[0].1[0];
const NAME_LABEL: &str = FLUX_OWNERS[0].1[1];

pub struct Flux;

#[async_trait]
impl Tool for Flux {
    fn name(&self) -> &'static str {
        "flux"
    }

    fn was(&self, predecessor: &Predecessor) -> bool {
        predecessor.label_key == NAME_LABEL && !predecessor.labels.is_empty()
    }

    fn announcement(&self) -> &'static str {
        "Taking over from Flux; its Kustomization must stay suspended."
    }

    /// Each deploy asks, since Flux may have been resumed.
    async fn find(
        &self,
        search: &Search<'_>,
        baseline: &mut Baseline,
        purpose: Purpose<'_>,
    ) -> Result<Option<Found>> {
        let wanted = search.earlier_name.and_then(Reconciler::named);
        let Some(wanted) = wanted.filter(|_| matches!(purpose, Purpose::Deploy { .. })) else {
            return Ok(None);
        };
        let live = match wanted.get(search).await {
            // Its labels still stop the deploy at each object that it has applied.
            Err(error) if error.has_code(403) => return Ok(None),
            live => live?,
        };
        let title = flux_title(wanted.kind, &wanted.namespace, &wanted.name);
        if let Some(steps) = reconciler::steps_to_stop(live.as_ref(), search).await? {
            let refusal = Error::StillManaged {
                by: title.clone(),
                steps,
            };
            match search.is_preview {
                true => search.events.warn(refusal.to_string()),
                false => return Err(refusal),
            }
        }
        baseline.stopped.push(title.clone());
        if wanted.kind != KUSTOMIZATION {
            let release = Helm.find(search, baseline, purpose).await?;
            return Ok(release.inspect(|it| members::leave_to_flux(&it.objects, baseline)));
        }
        let is_open = baseline.predecessor().is_some_and(|it| self.was(it));
        let Some(live) = live.filter(|_| is_open || !baseline.has_state()) else {
            return Ok(None);
        };
        baseline.head.state.predecessor = Some(Predecessor {
            labels: BTreeMap::from([(NAMESPACE_LABEL.into(), wanted.namespace)]),
            ..crate::labelled(NAME_LABEL, &wanted.name)
        });
        Ok(Some(Found {
            tool: &Self,
            title,
            objects: Vec::new(),
            values: None,
            record: live,
        }))
    }

    async fn import(
        &self,
        found: &Found,
        search: &Search<'_>,
        baseline: &mut Baseline,
        _deploys: bool,
    ) -> Result<()> {
        members::inherit(found, search, baseline).await
    }

    async fn retire(&self, _: &Store, _: &Predecessor) -> Result<()> {
        Ok(())
    }

    fn unretired(&self) -> &'static str {
        "the takeover from Flux is not finished; deploy again"
    }
}

/// Then a release of the app's name is another app.
pub(crate) fn is_kustomization(search: &Search) -> bool {
    (search.earlier_name.and_then(Reconciler::named)).is_some_and(|it| it.kind == KUSTOMIZATION)
}

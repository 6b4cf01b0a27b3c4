//! Takes a release over from Helm, and gives an app back.
//!
//! A release lists its objects, and each carries Helm's label and names the release in two
//! annotations. They enter the inventory as inherited, and lose those marks when first written.

mod give_back;
mod records;
mod release;

use std::collections::BTreeSet;

use async_trait::async_trait;
use belay_cluster::records::{App, Predecessor, Store};
use belay_directives::helm::{RELEASE_NAME, RELEASE_NAMESPACE, release_of};
use belay_engine::{Baseline, Op, Plan};
use belay_manifest::Object;

pub use give_back::give_back;
pub use release::ReleaseRef;

use crate::{Error, Found, Purpose, Result, Search, Tool};

/// The bundled one that renders charts.
const TEMPLATER: &str = "helm";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub struct Helm;

fn is_release(predecessor: &Predecessor) -> bool {
    predecessor.annotations.contains_key(RELEASE_NAME)
}

fn release_ref(search: &Search, baseline: &Baseline, purpose: Purpose) -> ReleaseRef {
    let (name, namespace) = match purpose {
        Purpose::Deploy { release, namespace } => (release, namespace),
        _ => (None, None),
    };
    ReleaseRef::new(&search.store.app, &baseline.head.state, name, namespace)
}

#[async_trait]
impl Tool for Helm {
    fn name(&self) -> &'static str {
        "helm"
    }

    fn was(&self, predecessor: &Predecessor) -> bool {
        is_release(predecessor)
    }

    fn announcement(&self) -> &'static str {
        "Taking over from Helm; it no longer sees the release once this has succeeded."
    }

    async fn find(
        &self,
        search: &Search<'_>,
        baseline: &mut Baseline,
        purpose: Purpose<'_>,
    ) -> Result<Option<Found>> {
        let (wanted, store) = (release_ref(search, baseline, purpose), search.store);
        let is_open = (baseline.head.state.predecessor.as_ref()).is_some_and(is_release);
        match purpose {
            _ if crate::flux::is_kustomization(search) => Ok(None),
            Purpose::Deploy { .. } if is_open || !baseline.has_state() => {
                let release = wanted.find(&store.cluster, search.discovery).await?;
                Ok(release.map(|it| it.import(&wanted, baseline, search.events)))
            }
            Purpose::Delete if baseline.has_state() => {
                let release = wanted.find(&store.cluster, search.discovery).await?;
                let objection = release.and_then(|it| it.objection_to_deleting(baseline));
                let app = store.app.name.clone();
                objection.map_or(Ok(None), |objection| {
                    Err(Error::StillUsed { app, objection })
                })
            }
            _ => Ok(None),
        }
    }

    async fn trace(
        &self,
        search: &Search<'_>,
        baseline: &mut Baseline,
        purpose: Purpose<'_>,
        live: &[Object],
    ) -> Result<Option<Found>> {
        let wanted = release_ref(search, baseline, purpose);
        let release = wanted
            .trace(live, &search.store.cluster, search.discovery)
            .await?;
        Ok(release.map(|it| it.import(&wanted, baseline, search.events)))
    }

    fn warnings(&self, app: &App, plan: &Plan) -> Vec<String> {
        let predecessor = plan.baseline().head.state.predecessor.as_ref();
        let adopted = plan.writes().filter(|write| write.op == Op::Adopt);
        let others = adopted
            .filter_map(|it| it.live)
            .filter(|live| predecessor.is_none_or(|it| !it.has_marked(live)));
        let mut releases: BTreeSet<_> = others.filter_map(release_of).collect();
        let own = plan.revision().and_then(|it| it.release.as_ref());
        releases.retain(|it| own.is_none_or(|own| *it != (&own.namespace, &own.name)));
        releases.retain(|it| !plan.outlasts(*it));
        releases.remove(&(&app.namespace, &app.name));
        let warning = |(namespace, name)| {
            format!(
                "this plan adopts objects of Helm's release `{name}` in namespace {namespace}, \
                 and `helm uninstall` may still delete them; --release-name takes the release over"
            )
        };
        releases.into_iter().map(warning).collect()
    }

    async fn retire(&self, store: &Store, predecessor: &Predecessor) -> Result<()> {
        records::retire(store, predecessor).await
    }

    fn unretired(&self) -> &'static str {
        "the takeover from Helm is not finished, so do not run `helm uninstall`; deploy again"
    }
}

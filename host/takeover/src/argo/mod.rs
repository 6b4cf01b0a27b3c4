//! Takes an app over from an Application of Argo CD.
//!
//! The app's earlier name says which. The Application is never written or deleted: it is paused or
//! gone by then, and resuming or restoring it is the way back.

mod application;
mod members;

use async_trait::async_trait;
use belay_cluster::records::{Predecessor, Store};
use belay_directives::{ARGO_TRACKING, argo_title, argo_tracker};
use belay_engine::Baseline;
use belay_manifest::Object;

use crate::{Error, Found, Purpose, Result, Search, Tool};
use application::Application;

pub struct Argo;

#[async_trait]
impl Tool for Argo {
    fn name(&self) -> &'static str {
        "argocd"
    }

    fn was(&self, predecessor: &Predecessor) -> bool {
        predecessor.label_key == ARGO_TRACKING
    }

    fn announcement(&self) -> &'static str {
        "Taking over from Argo CD; its Application must stay paused, or be deleted."
    }

    /// Each deploy asks, since Argo CD may have been resumed.
    async fn find(
        &self,
        search: &Search<'_>,
        baseline: &mut Baseline,
        purpose: Purpose<'_>,
    ) -> Result<Option<Found>> {
        let Some(wanted) = wanted(search, purpose) else {
            return Ok(None);
        };
        let open = baseline.predecessor().filter(|it| self.was(it));
        let open = open.map(|it| it.label_value.clone());
        let (mut names, mut live) = (wanted.marks(), None);
        if !wanted.is_remote {
            let mut namesakes = match wanted.get(search, !baseline.has_state()).await {
                // Its marks still stop the deploy at each object that it has applied.
                Err(error) if error.has_code(403) => return Ok(None),
                found => found?,
            };
            live = wanted.pick(&mut namesakes, &search.store.app.namespace);
            names = live
                .as_ref()
                .map_or(names, |it| Application::of(it).marks());
            // The bare name may be the mark of another namespace's Application.
            names.retain(|it| live.is_some() || namesakes.is_empty() || *it != wanted.name);
            if let Some(steps) = application::steps_to_stop(live.as_ref(), search).await? {
                refuse(search, &wanted, steps)?;
            }
        } else if !baseline.has_state() {
            return Ok(None);
        }
        stop(baseline, &names);
        let listed = live
            .as_ref()
            .map(members::listed)
            .filter(|it| !it.is_empty());
        match (listed, open) {
            (Some(listed), open) if open.is_some() || !baseline.has_state() => {
                members::inherit(search, baseline, &names, Some(&listed)).await
            }
            (None, Some(name)) => members::inherit(search, baseline, &[name], None).await,
            _ => Ok(None),
        }
    }

    /// For an Application that is gone, or has no status. Only then is every kind searched.
    async fn trace(
        &self,
        search: &Search<'_>,
        baseline: &mut Baseline,
        purpose: Purpose<'_>,
        live: &[Object],
    ) -> Result<Option<Found>> {
        let Some(wanted) = wanted(search, purpose) else {
            return Ok(None);
        };
        let is_own = |name: &String| match wanted.is_remote {
            true => wanted.marks().contains(name),
            false => baseline.stopped.contains(&argo_title(Some(name))),
        };
        let seen = Vec::from_iter(live.iter().filter_map(argo_tracker).map(String::from));
        let Some(name) = seen.into_iter().find(is_own) else {
            return Ok(None);
        };
        if wanted.is_remote && !search.takes_ownership {
            refuse(search, &wanted, wanted.steps_elsewhere())?;
        }
        let names = &[name];
        stop(baseline, names);
        members::inherit(search, baseline, names, None).await
    }

    async fn retire(&self, _: &Store, _: &Predecessor) -> Result<()> {
        Ok(())
    }

    fn unretired(&self) -> &'static str {
        "the takeover from Argo CD is not finished; deploy again"
    }
}

fn wanted(search: &Search, purpose: Purpose) -> Option<Application> {
    let named = search.earlier_name.and_then(Application::named);
    named.filter(|_| matches!(purpose, Purpose::Deploy { .. }))
}

fn refuse(search: &Search, application: &Application, steps: String) -> Result<()> {
    let by = argo_title(Some(&application.name));
    let refusal = Error::StillManaged { by, steps };
    if !search.is_preview {
        return Err(refusal);
    }
    search.events.warn(refusal.to_string());
    Ok(())
}

/// Lets the app write what has these marks, and the CRDs that Argo CD has written, which have none.
fn stop(baseline: &mut Baseline, names: &[String]) {
    let names = names.iter().map(|it| Some(it.as_str())).chain([None]);
    baseline.stopped.extend(names.map(argo_title));
}

//! Puts an App on an earlier revision, and keeps it there while it renders what was rolled back.

use anyhow::{Context, Result};
use belay_budget::Refusal;
use belay_cluster::records::{RevisionInfo, Store};
use belay_manifest::Object;
use belay_pipeline::{Deployed, Imprint, rollback_target, undo_target};
use serde_json::json;

use super::input;
use super::marks::{self, Hold, REQUEST, ROLLED_BACK, Request};
use super::progress::ensure_good;
use super::reconcile::Run;

const MAX_CAUSE_BYTES: usize = 1000;

/// The revision that was rolled back from, if the history still has it.
pub fn left<'a>(hold: &Hold, history: &'a [RevisionInfo]) -> Option<&'a RevisionInfo> {
    let held = history.iter().find(|it| it.number == hold.copy)?;
    let is_left = |it: &&RevisionInfo| it.number > hold.to && it.digest != held.digest;
    history.iter().rfind(is_left)
}

/// `imprint` as a hold keeps it, from which no password can be guessed.
pub async fn sealed(imprint: &Imprint, store: &Store) -> Result<Option<Imprint>> {
    Ok(store.vault().await?.map(|it| imprint.keyed(&it.key)))
}

/// Whether a render is the one that `hold` keeps from being deployed.
pub async fn is_against(hold: &Hold, imprint: &Imprint, store: &Store) -> Result<bool> {
    if let Some(held_back) = &hold.renders {
        let sealed = sealed(imprint, store).await?;
        return Ok(sealed.is_some_and(|it| it.is_like(held_back)));
    }
    match left(hold, &store.head().await?.state.history) {
        Some(left) => Ok(imprint.is_like(&Imprint::of_revision(store, left).await?)),
        None => Ok(false),
    }
}

impl Run<'_> {
    /// The hold that the App has, or that its request calls for. A new one has no input yet.
    pub(super) async fn hold_for(&mut self, store: &Store) -> Result<Option<Hold>> {
        let object = &self.ctx.object;
        let asked = object.annotation(REQUEST);
        let stands =
            |it: &Hold| (it.settings.as_ref()).is_none_or(|then| *then == it.remedies(object));
        let hold = Hold::of(object).filter(stands);
        let number = match self.request {
            None | Some(Request::Approve(_)) => return Ok(hold),
            Some(Request::Kick | Request::LeaveBehind) => return Ok(None),
            // An interrupted run has chosen already; choosing again would go back twice.
            Some(_) if (hold.as_ref()).is_some_and(|it| it.request.as_deref() == asked) => {
                return Ok(hold);
            }
            // The revision before the held one is the one that was rolled back from.
            Some(Request::Rollback(None)) if hold.is_some() => {
                return Ok(hold.map(|hold| Hold {
                    input: String::new(),
                    request: asked.map(Into::into),
                    settings: Some(hold.remedies(object)),
                    ..hold
                }));
            }
            Some(Request::Rollback(number)) => number,
        };
        let history = store.head().await?.state.history;
        let target = match number {
            Some(number) => (history.iter().find(|it| it.number == number)).with_context(|| {
                let kept = belay_pipeline::apps::revision_numbers(&history);
                format!("there is no revision {number} to roll back to; the app has: {kept}")
            }),
            None => rollback_target(&history)
                .context("there is no earlier good revision to roll back to"),
        };
        match target {
            Ok(target) => Ok(Some(Hold {
                request: asked.map(Into::into),
                ..Hold::on(target.number, input::remedies(object, false))
            })),
            Err(error) => self.refuse(&error).await.map(|()| hold),
        }
    }

    /// What undoes `deployed`, if it failed and there is something else to go back to.
    pub(super) async fn hold_after(
        &self,
        deployed: &Deployed,
        store: &Store,
    ) -> Result<Option<Hold>> {
        let (Some(failed), Err(cause)) =
            (deployed.failed_revision(), ensure_good(&deployed.summary))
        else {
            return Ok(None);
        };
        // That is no fault of the revision.
        if self.ctx.account.refusal() == Some(Refusal::Busy) {
            return Ok(None);
        }
        let history = store.head().await?.state.history;
        let target = undo_target(&store.app, &history, failed).ok();
        let cause = self.progress.presentable(&cause.to_string());
        Ok(target.map(|target| Hold {
            cause: Some(cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)].into()),
            ..Hold::on(target.number, input::remedies(&self.ctx.object, true))
        }))
    }

    /// Makes the App carry `hold`, or none.
    pub(super) async fn note(&self, hold: Option<&Hold>) -> Result<()> {
        let text = hold.map(|hold| json!(hold).to_string());
        let edit = |it: &Object| marks::annotate(it, &[(ROLLED_BACK, text.as_deref())]);
        self.ctx.edit_metadata(edit).await
    }
}

/// The first cause is the one to act on, so a failed rollback must not replace it.
pub fn not_undone(hold: &Hold) -> String {
    let cause = String::from_iter(hold.cause.iter().map(|cause| format!("{cause}\n")));
    format!("{cause}the rollback to revision {} has failed", hold.to)
}

//! Finds and compares an app's stored revisions.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, ensure};
use belay_cluster::records::{App, Outcome, Revision, RevisionInfo, Store};
use belay_directives::DiffMasks;
use belay_engine::Op;
use belay_manifest::{Document, Earlier, Object, ObjectId, Redactor, fold_string_data, mask_pair};

pub fn find_revision<'a>(
    app: &App,
    history: &'a [RevisionInfo],
    number: u64,
) -> Result<&'a RevisionInfo> {
    let found = history.iter().find(|it| it.number == number);
    found.with_context(|| {
        let (name, kept) = (&app.name, revision_numbers(history));
        format!("app `{name}` has no revision {number}; it has: {kept}")
    })
}

/// For a message.
pub fn revision_numbers(history: &[RevisionInfo]) -> String {
    match history {
        [] => "none".into(),
        _ => Vec::from_iter(history.iter().map(|it| it.number.to_string())).join(", "),
    }
}

/// The last good revision before the current one. Behind a good current one, revisions
/// with the same manifests are passed over, since going back to them would change nothing.
///
/// A rollback that has not gone through is taken up again, since the revision that it was
/// leaving may be recorded as good.
pub fn rollback_target(history: &[RevisionInfo]) -> Option<&RevisionInfo> {
    let (current, earlier) = history.split_last()?;
    let mut since_good = history.iter().rev().take_while(|it| !it.outcome.is_good());
    let is_open = |it: &RevisionInfo| it.outcome != Outcome::Failed || it.number == current.number;
    if let Some(rollback) = since_good.find(|it| it.restores.is_some() && is_open(it)) {
        let restored = earlier
            .iter()
            .find(|it| Some(it.number) == rollback.restores);
        return restored.or(Some(rollback));
    }
    earlier.iter().rfind(|revision| {
        revision.outcome.is_good()
            && !(current.outcome.is_good() && revision.digest == current.digest)
    })
}

/// What undoes the revision `failed`. The command line and the operator both go by this.
pub fn undo_target<'a>(
    app: &App,
    history: &'a [RevisionInfo],
    failed: u64,
) -> Result<&'a RevisionInfo> {
    let last = history.last().filter(|last| last.number == failed);
    let last = last.context("another run has deployed the app since")?;
    let target = last_good_before(app, history)?;
    ensure!(
        target.digest != last.digest,
        "revision {}, the last good one, has the same manifests",
        target.number
    );
    Ok(target)
}

pub fn last_good_before<'a>(app: &App, history: &'a [RevisionInfo]) -> Result<&'a RevisionInfo> {
    let name = &app.name;
    rollback_target(history)
        .with_context(|| format!("app `{name}` has no earlier good revision to roll back to"))
}

/// A revision in which each document that a filter withheld is the one deployed before, if any.
pub async fn as_deployed(
    store: &Store,
    history: &[RevisionInfo],
    info: &RevisionInfo,
) -> Result<Revision> {
    let mut revision = store.revision(&info.content).await?;
    let mut missing: HashSet<_> = revision.withheld.drain(..).collect();
    let documents = &mut revision.documents;
    documents.retain(|document| !missing.contains(&document.object.id()));
    for earlier in history.iter().rev().filter(|it| it.number < info.number) {
        if missing.is_empty() {
            break;
        }
        let earlier = store.revision(&earlier.content).await?;
        let withheld: HashSet<_> = earlier.withheld.into_iter().collect();
        documents.extend(earlier.documents.into_iter().filter(|document| {
            let id = document.object.id();
            !withheld.contains(&id) && missing.remove(&id)
        }));
    }
    Ok(revision)
}

/// How one manifest differs between two revisions. Holds no Secret value.
pub struct RevisionChange {
    pub id: ObjectId,
    pub op: Op,
    /// Before and after; null where there is none.
    pub states: [Object; 2],
}

pub async fn compare_revisions(store: &Store, numbers: [u64; 2]) -> Result<Vec<RevisionChange>> {
    let history = &store.head().await?.state.history;
    let (mut redactor, mut sides) = (Redactor::default(), <[Vec<Document>; 2]>::default());
    if let Some(vault) = store.vault().await? {
        vault.teach(&mut redactor);
    }
    for (side, number) in sides.iter_mut().zip(numbers) {
        let info = find_revision(&store.app, history, number)?;
        let revision = as_deployed(store, history, info).await?;
        revision.teach(&mut redactor);
        *side = revision.documents;
    }
    compare_documents(sides, &[&redactor])
}

/// With no value of their own Secrets, and none that `redactors` know.
pub fn compare_documents(
    sides: [Vec<Document>; 2],
    redactors: &[&Redactor],
) -> Result<Vec<RevisionChange>> {
    // Hooks and objects with a `generateName` may share an ID, so each has a number too.
    let mut pairs = BTreeMap::<(ObjectId, usize), [Object; 2]>::new();
    let (mut own, mut masks) = (Redactor::default(), DiffMasks::default());
    for (side, documents) in sides.into_iter().enumerate() {
        masks.add_from(&documents)?;
        let mut counts = BTreeMap::<ObjectId, usize>::new();
        for Document { mut object, .. } in documents {
            fold_string_data(&mut object);
            own.learn(&object);
            let count = counts.entry(object.id()).or_default();
            *count += 1;
            let key = (object.id(), *count);
            pairs.entry(key).or_default()[side] = object;
        }
    }
    pairs.retain(|_, [before, after]| before != after);
    redactors.iter().for_each(|it| own.learn_from(it));
    let changes = pairs.into_iter().map(|((id, _), [mut before, mut after])| {
        let op = match (before.0.is_null(), after.0.is_null()) {
            (true, _) => Op::Create,
            (_, true) => Op::Delete,
            _ => Op::Update,
        };
        masks.apply(&mut before, &mut after);
        mask_pair([&mut before, &mut after], Earlier::Rendered, &own);
        RevisionChange {
            id,
            op,
            states: [before, after],
        }
    });
    Ok(changes.collect())
}

#[cfg(test)]
mod tests {
    use belay_cluster::records::Outcome::{Failed, Interrupted, Succeeded};

    use super::*;

    #[test]
    fn rolls_back_to_the_last_good_state_that_differs() {
        type Revisions = &'static [(Outcome, &'static str)];
        let cases: [(&str, Revisions, Option<u64>); 10] = [
            (
                "after a good deploy",
                &[(Succeeded, "a"), (Succeeded, "b")],
                Some(1),
            ),
            (
                "after two failures",
                &[
                    (Succeeded, "a"),
                    (Succeeded, "b"),
                    (Failed, "c"),
                    (Failed, "d"),
                ],
                Some(2),
            ),
            (
                "after a repair of drift",
                &[(Succeeded, "a"), (Succeeded, "b"), (Succeeded, "b")],
                Some(1),
            ),
            (
                "after a failed repair",
                &[(Succeeded, "a"), (Succeeded, "b"), (Failed, "b")],
                Some(2),
            ),
            (
                "after an interrupted rollback",
                &[(Succeeded, "a"), (Succeeded, "b"), (Interrupted, "1")],
                Some(1),
            ),
            (
                "after a failed rollback",
                &[(Succeeded, "a"), (Succeeded, "b"), (Failed, "1")],
                Some(1),
            ),
            (
                "after an interrupted rollback and a failure",
                &[
                    (Succeeded, "a"),
                    (Succeeded, "b"),
                    (Interrupted, "1"),
                    (Failed, "c"),
                ],
                Some(1),
            ),
            (
                "after a rollback that proved bad and a failure",
                &[
                    (Succeeded, "a"),
                    (Succeeded, "b"),
                    (Failed, "1"),
                    (Failed, "c"),
                ],
                Some(2),
            ),
            (
                "after a rollback to what is no longer kept",
                &[(Succeeded, "b"), (Interrupted, "0")],
                Some(2),
            ),
            ("never good", &[(Failed, "a"), (Failed, "b")], None),
        ];
        for (name, revisions, want) in cases {
            let info = |((outcome, digest), number): (&(Outcome, &str), u64)| RevisionInfo {
                number,
                outcome: *outcome,
                digest: (*digest).into(),
                // A digest that is a number stands for a rollback to that revision.
                restores: digest.parse().ok(),
                ..RevisionInfo::default()
            };
            let history: Vec<_> = revisions.iter().zip(1..).map(info).collect();
            assert_eq!(
                rollback_target(&history).map(|revision| revision.number),
                want,
                "{name}"
            );
        }
    }
}

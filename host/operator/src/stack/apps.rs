//! Makes a Stack's App resources what has been decided.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use belay_cluster::{Mode, Preconditions};
use belay_manifest::Object;
use belay_spec::schema::{sparse, stored};
use serde_json::{Value, json};

use super::decide::{Existing, Own};
use super::definition::INHERITED;
use super::{LABEL, is_owned};
use crate::app::member::MemberSpec;
use crate::native::{APP, status};
use crate::runtime::{ReconcileContext, owner_reference};

/// The Stack's Apps, by name.
pub struct Apps(pub BTreeMap<String, Object>);

/// Its own, or one that a Stack of its name has left behind on purpose.
fn is_of(app: &Object, stack: &Object) -> bool {
    let is_orphan = app.items(&["metadata", "ownerReferences"]).is_empty()
        && app.label(LABEL) == Some(stack.name())
        && MemberSpec::of(app).is_some();
    is_orphan || is_owned(app, stack)
}

fn spec(stack: &Object, own: &Own) -> Value {
    let mut spec = sparse(own);
    for field in INHERITED {
        spec[field] = stack.at(&["spec", field]).clone();
    }
    if own.member.on_request == Some(true) {
        (spec["requireApproval"], spec["drift"]) = (true.into(), "Report".into());
    }
    let is_paused = stack.at(&["spec", "paused"]) == true && !stack.is_being_deleted();
    spec["member"]["paused"] = json!(is_paused.then_some(true));
    spec["noopDelete"] = true.into();
    sparse(spec)
}

impl Apps {
    /// Any change to an App of the namespace then brings another reconcile.
    pub async fn follow(ctx: &ReconcileContext) -> Result<Self> {
        let namespace = ctx.object.namespace();
        ctx.follow(APP, namespace, None).await?;
        let all = ctx.runtime.all_known(APP, |key| key.namespace == namespace);
        let own = all
            .into_iter()
            .filter(|it| is_of(it, &ctx.object) && !it.is_being_deleted());
        Ok(Self(own.map(|it| (it.name().into(), it)).collect()))
    }

    pub fn existing(&self) -> BTreeMap<String, Existing> {
        let existing = |app: &Object| Existing {
            own: stored(app, "spec"),
            is_ready: status::recall(app).is_ready,
        };
        (self.0.iter().map(|(name, it)| (name.clone(), existing(it)))).collect()
    }

    /// Returns the App as it then is. What a person has added, such as `paused`, stays.
    pub async fn write(&self, ctx: &ReconcileContext, name: &str, own: &Own) -> Result<Object> {
        let (stack, namespace) = (&ctx.object, ctx.object.namespace());
        let spec = spec(stack, own);
        let mut labels = stack.strings(&["metadata", "labels"]);
        // The operator's selector has to find the Apps too.
        labels.retain(|key, _| {
            ctx.runtime.scope.selector.is_some() && !key.starts_with("belay.dev/")
        });
        labels.insert(LABEL, stack.name());
        if let Some(app) = self.0.get(name) {
            let mut live = Object(app.at(&["spec"]).clone());
            ["paused", "canceled"]
                .iter()
                .for_each(|it| drop(live.remove(&[it])));
            let has_labels = labels
                .iter()
                .all(|(key, value)| app.label(key) == Some(*value));
            if live.0 == spec && has_labels && is_owned(app, stack) {
                return Ok(app.clone());
            }
        } else if let Some(other) = ctx.cluster().get(&APP.scope(namespace), name).await? {
            anyhow::ensure!(
                !other.is_being_deleted(),
                "App `{name}` is still being deleted"
            );
            anyhow::ensure!(
                is_of(&other, stack),
                "App `{name}` exists, and is not this Stack's"
            );
        }
        let metadata = json!({"labels": labels, "ownerReferences": [owner_reference(stack)]});
        let app = APP.object(namespace, name, json!({"metadata": metadata, "spec": spec}));
        let scope = APP.scope(namespace);
        let written = ctx.cluster().apply(&scope, &app, Mode::Write).await;
        written.with_context(|| format!("cannot write App `{name}`"))
    }

    pub async fn delete(&self, ctx: &ReconcileContext, name: &str) -> Result<()> {
        if let Some(app) = self.0.get(name) {
            let (scope, same) = (APP.scope(app.namespace()), Preconditions::same(app));
            ctx.cluster()
                .delete(&scope, name, &same, Mode::Write)
                .await?;
        }
        Ok(())
    }
}

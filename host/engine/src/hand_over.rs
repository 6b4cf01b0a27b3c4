//! Passes an app's objects on, as they are: to another app, to another tool, or to no one.

use std::collections::HashSet;

use belay_cluster::records::{APP_LABEL, App, Lock};
use belay_cluster::{Cluster, MANAGER};
use belay_manifest::{FieldSet, Object, ObjectId};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::plan::Member;
use crate::{CONCURRENCY, Error, MOST_CONFLICTS, Plan};

/// Another tool, which is to manage the objects from now on.
pub struct NewOwner {
    /// Its field manager, which gets Belay's fields: it could not change or remove them otherwise.
    pub manager: &'static str,
    /// The `metadata` by which it knows its own.
    pub marks: Value,
    /// What it does not count as its own. Nor does it hooks.
    pub passed_over: HashSet<ObjectId>,
}

/// These are for a plan from [`crate::Engine::plan_wait`].
impl Plan {
    /// Gives the objects the label of another app.
    pub async fn hand_over(&self, lock: &Lock, to: &App) -> Result<(), Error> {
        let cluster = &lock.store().cluster;
        let label = json!(to.label());
        self.for_each_labelled(async |member, live| relabel(cluster, member, live, &label).await)
            .await
            .map(drop)
    }

    /// Takes the app's label off the objects. Returns their number.
    pub async fn let_go(&self, lock: &Lock, owner: Option<&NewOwner>) -> Result<usize, Error> {
        let has_values = self.baseline.head.state.holder_of_values().is_some();
        if owner.is_none() && (has_values || self.baseline.vault.renders.has_lost_values) {
            lock.store().leave_word_of_values().await?;
        }
        let cluster = &lock.store().cluster;
        self.for_each_labelled(async |member, live| {
            let is_hook = member.entry.as_ref().is_some_and(|entry| entry.hook);
            match owner.filter(|it| !is_hook && !it.passed_over.contains(&member.id)) {
                Some(owner) => transfer(cluster, member, live, owner).await,
                None => relabel(cluster, member, live, &Value::Null).await,
            }
        })
        .await
    }

    async fn for_each_labelled(
        &self,
        patch: impl AsyncFn(&Member, &Object) -> Result<(), belay_cluster::Error>,
    ) -> Result<usize, Error> {
        let unread = self
            .members
            .iter()
            .filter_map(|it| Some(it.problem(it.unchecked.clone()?)));
        self.refuse_any(unread.collect())?;
        let patches = self.members.iter().filter_map(|member| {
            let live = member
                .live
                .as_deref()
                .filter(|it| self.owner.has_labelled(it))?;
            Some(patch(member, live))
        });
        let patches: Vec<_> = patches.collect();
        let number = patches.len();
        let patched = stream::iter(patches).buffer_unordered(CONCURRENCY);
        patched.try_collect::<()>().await?;
        Ok(number)
    }
}

async fn relabel(
    cluster: &Cluster,
    member: &Member,
    live: &Object,
    label: &Value,
) -> Result<(), belay_cluster::Error> {
    let patch = json!({"metadata": {"uid": live.uid(), "labels": {APP_LABEL: label}}});
    let patched = cluster.merge_patch(&member.scope, live.name(), &patch);
    patched.await.map(drop)
}

/// The label goes last, so that a second run finds what the first has left half done.
async fn transfer(
    cluster: &Cluster,
    member: &Member,
    live: &Object,
    owner: &NewOwner,
) -> Result<(), belay_cluster::Error> {
    let mut marks = Object(json!({"metadata": owner.marks}));
    marks.set(&["metadata", "uid"], live.uid());
    let mut conflicts = 0;
    loop {
        let marked = cluster
            .merge_patch(&member.scope, live.name(), &marks.0)
            .await?;
        let patch = json!({"metadata": {
            "resourceVersion": marked.resource_version(),
            "labels": {APP_LABEL: null},
            "managedFields": fields_passed_to(owner.manager, &marked),
        }});
        match cluster
            .merge_patch(&member.scope, live.name(), &patch)
            .await
        {
            Err(error) if error.has_code(409) && conflicts < MOST_CONFLICTS => conflicts += 1,
            result => return result.map(drop),
        }
    }
}

fn fields_passed_to(owner: &str, live: &Object) -> Vec<Value> {
    let is_merged = |manager: &str| manager == MANAGER || manager == owner;
    let fields = FieldSet::owned_by(live, is_merged);
    let merged = json!({"manager": owner, "operation": "Apply", "apiVersion": live.api_version(), "fieldsType": "FieldsV1", "fieldsV1": fields});
    let entries = live.items(&["metadata", "managedFields"]).iter();
    let others = entries.filter(|it| {
        !it["subresource"].is_null() || !it["manager"].as_str().is_some_and(is_merged)
    });
    [merged].into_iter().chain(others.cloned()).collect()
}

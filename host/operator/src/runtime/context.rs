//! One reconcile of one object: what its controller may read, follow and write.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use belay_cluster::{Cluster, Mode};
use belay_manifest::{Object, Redactor, make_printable, printable_lines};
use belay_stack::hosted::Parcel;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::queue::Slot;
use super::references::{Interest, Subscription};
use super::tracked::{Causes, Tracked};
use super::{Requeue, Runtime};
use crate::kind::Kind;
use crate::{Config, lock};

const EVENT: Kind = Kind::new("", "v1", "Event", "events");
const MAX_EVENT_BYTES: usize = 1024;
const MOST_CONFLICTS: usize = 10;

/// What outlasts a reconcile, for as long as this replica serves the object.
#[derive(Default)]
pub(super) struct Retained {
    /// At most one of each type.
    pub memory: Vec<Arc<dyn Any + Send + Sync>>,
    pub followed: HashMap<Interest, Subscription>,
}

pub struct ReconcileContext {
    /// As it was when the reconcile began.
    pub object: Object,
    pub causes: Causes,
    /// Cancelled by [`super::Wake::Interrupt`], and when this replica stops serving the object.
    pub cancel: CancellationToken,
    pub runtime: Arc<Runtime>,
    pub tracked: Arc<Tracked>,
    /// What the reconcile has of the memory budget.
    pub account: belay_budget::Account,
    pub(super) slot: Slot,
    pub(super) retained: Mutex<Retained>,
    pub(super) redactor: Mutex<Redactor>,
}

impl ReconcileContext {
    /// With the operator's own rights. Nothing that an App asks for may go through it.
    pub fn cluster(&self) -> &Cluster {
        &self.runtime.cluster
    }

    pub fn config(&self) -> &Config {
        &self.runtime.scope.config
    }

    /// The object as it is now, this reconcile's own writes included.
    pub fn latest(&self) -> Object {
        self.tracked.object()
    }

    /// The controller's own state for this object. It is lost with the replica.
    pub fn memory<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let memory = &mut lock(&self.retained).memory;
        let known = memory.iter().find_map(|it| it.clone().downcast().ok());
        known.unwrap_or_else(|| {
            let state = Arc::<T>::default();
            memory.push(state.clone());
            state
        })
    }

    /// Has a change to that object, or without `name` to any of the namespace, bring another
    /// reconcile. It holds until a reconcile ends without asking for it.
    pub async fn follow(&self, kind: Kind, namespace: &str, name: Option<&str>) -> Result<()> {
        let interest = Interest::new(kind, namespace, name);
        if !lock(&self.retained).followed.contains_key(&interest) {
            let references = &self.runtime.references;
            let subscription = references.subscribe(&interest, &self.tracked).await?;
            lock(&self.retained).followed.insert(interest, subscription);
        }
        Ok(())
    }

    /// Reads an object with the operator's rights, and follows it. Costs a request only if it
    /// has changed.
    pub async fn read(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Object>>> {
        anyhow::ensure!(
            !name.is_empty(),
            "a reference to a {} has no name",
            kind.kind
        );
        self.follow(kind, namespace, Some(name)).await?;
        let found = self.runtime.references.read(kind, namespace, name).await?;
        match found.as_deref().and_then(Parcel::within) {
            Some(parcel) => parcel.hidden().iter().for_each(|it| self.hide(it)),
            None => found.iter().for_each(|it| lock(&self.redactor).learn(it)),
        }
        Ok(found)
    }

    /// A message without the values of the Secrets that this reconcile has read. What it quotes of
    /// plugins and clusters, the pipeline has redacted already.
    pub fn redact(&self, text: &str) -> String {
        lock(&self.redactor).own_text(text)
    }

    /// Has [`Self::redact`] remove this too.
    pub fn hide(&self, value: &str) {
        lock(&self.redactor).learn_decrypted(value);
    }

    /// Gives the reconcile's slot in the work queue to another, for a reconcile that only waits
    /// from here on.
    pub fn release_slot(&self) {
        self.slot.release();
    }

    /// Replaces the whole status, unless it is the same already.
    pub async fn set_status(&self, mut status: Value) -> Result<()> {
        make_printable(&mut status);
        if *self.latest().at(&["status"]) != status {
            let scope = self.tracked.key.scope();
            let written = self.cluster().replace_status(&scope, &self.object, &status);
            self.written(written.await?);
        }
        Ok(())
    }

    /// Merges what `edit` makes of the newest object, if anything, into its metadata.
    pub async fn edit_metadata(&self, edit: impl Fn(&Object) -> Option<Value>) -> Result<()> {
        let (scope, name) = (self.tracked.key.scope(), self.object.name());
        let mut object = self.latest();
        for _ in 0..MOST_CONFLICTS {
            anyhow::ensure!(object.uid() == self.object.uid(), "it has been replaced");
            let Some(mut metadata) = edit(&object) else {
                return Ok(());
            };
            metadata["resourceVersion"] = object.resource_version().into();
            let patch = json!({"metadata": metadata});
            match self.cluster().merge_patch(&scope, name, &patch).await {
                Err(error) if error.has_code(409) => {}
                result => return result.map(|it| self.written(it)).map_err(Into::into),
            }
            let newer = self.cluster().get(&scope, name).await?;
            object = newer.context("it has been deleted")?;
        }
        anyhow::bail!("others keep changing it")
    }

    pub async fn add_finalizers(&self, names: &[&str]) -> Result<()> {
        self.edit_metadata(|object| {
            let all = with_finalizers(object, names)?;
            Some(json!({"finalizers": all}))
        })
        .await
    }

    pub async fn remove_finalizers(&self, names: &[&str]) -> Result<()> {
        self.edit_metadata(|object| {
            let (ours, rest): (Vec<_>, Vec<_>) =
                object.finalizers().partition(|it| names.contains(it));
            (!ours.is_empty()).then(|| json!({"finalizers": rest}))
        })
        .await
    }

    /// Ends the last reconcile of an object that is being deleted.
    pub async fn let_go(&self, finalizer: &str) -> Result<Requeue> {
        self.remove_finalizers(&[finalizer]).await?;
        Ok(Requeue::OnChange)
    }

    /// Records an Event. One that is refused, as in a terminating namespace, is only logged.
    pub async fn event(&self, is_warning: bool, reason: &str, message: &str) {
        let (object, now) = (&self.object, format!("{:.0}", Timestamp::now()));
        let message = printable_lines(&self.redact(message));
        let event = Object(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": format!("{}-", object.name())},
            "involvedObject": {
                "apiVersion": object.api_version(),
                "kind": object.kind(),
                "namespace": object.namespace(),
                "name": object.name(),
                "uid": object.uid(),
            },
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": &message[..message.floor_char_boundary(MAX_EVENT_BYTES)],
            "source": {"component": "belay"},
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }));
        let scope = EVENT.scope(object.namespace());
        if let Err(error) = self.cluster().create(&scope, &event, Mode::Write).await {
            tracing::debug!(%error, "cannot record an Event");
        }
    }

    /// The next reconcile must not see the object as it was before, however late the watch is.
    fn written(&self, object: Object) {
        self.runtime.observe_write(&self.tracked, object);
    }
}

pub fn owner_reference(owner: &Object) -> Value {
    json!({
        "apiVersion": owner.api_version(),
        "kind": owner.kind(),
        "name": owner.name(),
        "uid": owner.uid(),
        "controller": true,
    })
}

/// The object's finalizers and `names`, unless it has them all.
pub fn with_finalizers<'a>(object: &'a Object, names: &[&'a str]) -> Option<Vec<&'a str>> {
    let mut all: Vec<_> = object.finalizers().collect();
    let missing: Vec<_> = names.iter().filter(|name| !all.contains(name)).collect();
    all.extend(missing.iter().copied());
    (!missing.is_empty()).then_some(all)
}

//! Keeps an App with its records.
//!
//! A spec, a label or a kubeconfig can come to name another cluster, namespace or record. Deploying
//! there would orphan the objects, and deleting them first would destroy data that nobody asked to
//! lose. So the App is refused until it points back, or someone says to leave them.

use anyhow::Result;
use belay_cluster::records::{self, Store, Vault};
use belay_manifest::{Object, digest, keyed_digest};
use serde::{Deserialize, Serialize};

use super::marks::{HOME, NAMESPACES};
use super::{Destination, Identity, Rejection};
use crate::runtime::ReconcileContext;

/// Where an App's records were when it last ran. Whoever may edit the App can write this, so it
/// can name no identity that the spec could not.
#[derive(Clone, Serialize, Deserialize)]
pub struct RecordLocation {
    /// Of the App, as a copy of it has a home of its own.
    uid: String,
    /// A digest of the server's URL; empty for the operator's own cluster.
    cluster: String,
    namespace: String,
    record: String,
    /// Tells the same records under another URL.
    vault: String,
    identity: Option<Identity>,
}

fn cluster_of(identity: &Identity, store: &Store) -> String {
    match identity {
        Identity::ServiceAccount { .. } | Identity::Delegate { .. } => String::new(),
        Identity::Kubeconfig { .. } => digest(&store.cluster.server().into()),
    }
}

fn mark_of(vault: &Vault) -> String {
    keyed_digest(&vault.key, &HOME.into())
}

impl RecordLocation {
    pub fn new(object: &Object, identity: &Identity, store: &Store, vault: &Vault) -> Self {
        Self {
            uid: object.uid().into(),
            cluster: cluster_of(identity, store),
            namespace: store.app.namespace.clone(),
            record: store.app.name.clone(),
            vault: mark_of(vault),
            identity: Some(identity.clone()),
        }
    }

    pub fn of(object: &Object) -> Option<Self> {
        let mut home: Self = serde_json::from_str(object.annotation(HOME)?).ok()?;
        (home.identity).take_if(|it| it.namespace() != object.namespace());
        (home.uid == object.uid()).then_some(home)
    }

    pub fn is_in_own_cluster(&self) -> bool {
        self.cluster.is_empty()
    }

    /// A way there, by `present` identity or the one before.
    pub async fn reach(
        &self,
        present: &Destination,
        ctx: &ReconcileContext,
    ) -> Option<(Destination, Store)> {
        let app = records::App::new(&self.record, &self.namespace).ok()?;
        for identity in [&present.identity].into_iter().chain(&self.identity) {
            let Ok(connection) = ctx.runtime.identities.connect(identity, ctx).await else {
                continue;
            };
            let store = Store {
                cluster: connection.cluster(),
                app: app.clone(),
            };
            if cluster_of(identity, &store) == self.cluster {
                let destination = Destination {
                    identity: identity.clone(),
                    record: self.record.clone(),
                    namespace: Some(self.namespace.clone()),
                    delete: present.delete.clone(),
                };
                return Some((destination, store));
            }
        }
        None
    }

    fn describe(&self, is_same_cluster: bool) -> String {
        let cluster = match &self.identity {
            _ if is_same_cluster => String::new(),
            _ if self.is_in_own_cluster() => " of the operator's own cluster".into(),
            Some(Identity::Kubeconfig { secret, .. }) => {
                format!(" of the cluster that the Secret `{secret}` led to")
            }
            _ => " of another cluster".into(),
        };
        let (record, namespace) = (&self.record, &self.namespace);
        format!("as `{record}` in namespace {namespace}{cluster}")
    }
}

/// Fails if `store` is not where the App was deployed, unless nothing is left there.
pub async fn ensure_not_moved(
    ctx: &ReconcileContext,
    destination: &Destination,
    store: &Store,
    has_deployed: bool,
) -> Result<()> {
    let Some(home) = RecordLocation::of(&ctx.object) else {
        // The first release noted no home, but it left records wherever it deployed.
        let was_served = has_deployed && ctx.object.annotation(NAMESPACES).is_some();
        if was_served && !store.head().await?.exists() {
            return Err(moved("somewhere else, or its records were deleted"));
        }
        return Ok(());
    };
    let is_same_cluster = cluster_of(&destination.identity, store) == home.cluster;
    if (&store.app.name, &store.app.namespace) == (&home.record, &home.namespace) {
        let is_ours = |vault: Option<Vault>| vault.is_some_and(|it| mark_of(&it) == home.vault);
        if is_same_cluster || is_ours(store.vault().await?) {
            return Ok(());
        }
    }
    if let Some((_, before)) = home.reach(destination, ctx).await
        && before.head().await.is_ok_and(|head| !head.exists())
    {
        return Ok(());
    }
    Err(moved(&home.describe(is_same_cluster)))
}

fn moved(whereabouts: &str) -> anyhow::Error {
    let message = format!(
        "the app was deployed {whereabouts}, and its objects would be left behind\n\
         point the App back, and delete it to remove them; \
         or leave them, with `belay app kick --leave-behind`"
    );
    Rejection::passing("DestinationChanged", message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_note_counts_only_for_its_own_app_and_names_no_foreign_identity() {
        let cases = [
            ("as the operator wrote it", "ours", "shop", Some(true)),
            ("on a copy of the App", "theirs", "shop", None),
            ("with another's account", "ours", "kube-system", Some(false)),
        ];
        for (name, uid, namespace, has_identity) in cases {
            let identity = json!({"serviceAccount": {"namespace": namespace, "name": "admin"}});
            let home = json!({
                "uid": uid, "cluster": "", "namespace": "shop", "record": "web", "vault": "",
                "identity": identity,
            });
            let annotations = json!({HOME: home.to_string()});
            let metadata = json!({"uid": "ours", "namespace": "shop", "annotations": annotations});
            let read = RecordLocation::of(&Object(json!({"metadata": metadata})));
            assert_eq!(read.map(|it| it.identity.is_some()), has_identity, "{name}");
        }
    }
}

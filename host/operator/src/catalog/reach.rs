//! What an App may refer to.
//!
//! The operator reads for it only in the App's own namespace and in those that are shared.
//! Anywhere else the App's ServiceAccount reads, so a refusal tells nothing about what is there.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use async_trait::async_trait;
use belay_cluster::Cluster;
use belay_manifest::Object;

use crate::app::{Connection, Identity};
use crate::kind::Kind;
use crate::lock;
use crate::runtime::ReconcileContext;

pub const SERVICE_ACCOUNT: &str = "belay.dev/service-account";

pub(super) type Found = Result<Option<Arc<Object>>>;

#[async_trait]
pub(super) trait Reach: Sync {
    /// Fails with [`OutOfReach`] for lack of rights.
    async fn look_up(&self, kind: Kind, namespace: &str, name: &str) -> Found;
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OutOfReach(String);

/// For what need not be there: out of reach is as good as absent.
pub fn if_in_reach(found: Found) -> Found {
    match found {
        Err(error) if error.is::<OutOfReach>() => Ok(None),
        found => found,
    }
}

pub fn service_account(ctx: &ReconcileContext) -> Option<Identity> {
    let default = ctx.config().giantswarm.service_account.as_deref();
    let name = ctx.object.annotation(SERVICE_ACCOUNT).or(default);
    Some(Identity::ServiceAccount {
        namespace: ctx.object.namespace().into(),
        name: name?.into(),
    })
}

/// Keeps the ServiceAccount's token from one reconcile to the next.
#[derive(Default)]
struct Account(Mutex<Option<Arc<Connection>>>);

#[async_trait]
impl Reach for ReconcileContext {
    async fn look_up(&self, kind: Kind, namespace: &str, name: &str) -> Found {
        let shared = &self.config().giantswarm.shared_namespaces;
        if namespace == self.object.namespace() || shared.iter().any(|it| it == namespace) {
            return self.read(kind, namespace, name).await;
        }
        let refusal = || {
            OutOfReach(format!(
                "{} `{name}` is in namespace `{namespace}`, which the operator does not share, \
                     and the App has no ServiceAccount that may read it",
                kind.kind
            ))
        };
        let account = service_account(self).ok_or_else(refusal)?;
        let connection = self.runtime.identities.connect(&account, self).await;
        let connection = connection.with_context(refusal)?;
        let cluster = connection.cluster();
        *lock(&self.memory::<Account>().0) = Some(connection);
        // Where the operator may not watch, a change is found by the next sync.
        let served = &self.runtime.scope.namespaces;
        if served.is_empty() || served.iter().any(|it| it == namespace) {
            self.follow(kind, namespace, Some(name)).await?;
        }
        match cluster.look_up(kind, namespace, name).await {
            Err(error) if error.is::<OutOfReach>() => Err(refusal().into()),
            found => found,
        }
    }
}

#[async_trait]
impl Reach for Cluster {
    async fn look_up(&self, kind: Kind, namespace: &str, name: &str) -> Found {
        match self.get(&kind.scope(namespace), name).await {
            Err(error) if error.has_code(403) => Err(OutOfReach(error.to_string()).into()),
            found => Ok(found?.map(Arc::new)),
        }
    }
}

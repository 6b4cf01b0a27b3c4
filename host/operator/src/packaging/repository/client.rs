//! The only way from what a repository holds to the cluster.
//!
//! The client uses the operator's own rights, so it is narrow by construction: it addresses only
//! the two package kinds, only in its repository's namespace, and never hands out its `Cluster`. It
//! trusts no record. What a repository made is found by listing those kinds.

use anyhow::Result;
use belay_cluster::{Cluster, Mode, Scope};
use belay_manifest::Object;

use crate::kind::Kind;
use crate::packaging::{METADATA, PACKAGE};
use crate::runtime::ReconcileContext;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PackageKind {
    Metadata,
    Package,
}

impl PackageKind {
    pub const ALL: [Self; 2] = [Self::Metadata, Self::Package];

    pub fn of(object: &Object) -> Option<Self> {
        let is_it = |kind: Kind| {
            (kind.group, kind.kind) == object.group_kind() && kind.version == object.version()
        };
        Self::ALL.into_iter().find(|kind| is_it(kind.gvk()))
    }

    pub fn gvk(self) -> Kind {
        match self {
            Self::Metadata => METADATA,
            Self::Package => PACKAGE,
        }
    }
}

pub(super) struct PackageClient<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
}

impl<'a> PackageClient<'a> {
    /// Of the repository that is being reconciled.
    pub fn of(ctx: &'a ReconcileContext) -> Self {
        Self {
            cluster: ctx.cluster(),
            namespace: ctx.object.namespace(),
        }
    }

    fn scope(&self, kind: PackageKind) -> Scope {
        kind.gvk().scope(self.namespace)
    }

    pub async fn list(&self, kind: PackageKind) -> Result<Vec<Object>> {
        Ok(self.cluster.list(&self.scope(kind)).await?.objects)
    }

    /// Creates `wanted`, or has it replace `live` if that has not changed since it was listed.
    pub async fn put(
        &self,
        kind: PackageKind,
        wanted: &Object,
        live: Option<&Object>,
        mode: Mode,
    ) -> Result<()> {
        let (scope, mut object) = (self.scope(kind), wanted.clone());
        let Some(live) = live else {
            return Ok(self.cluster.create(&scope, &object, mode).await.map(drop)?);
        };
        for field in ["resourceVersion", "finalizers"] {
            object.set(&["metadata", field], live.at(&["metadata", field]).clone());
        }
        Ok(self.cluster.update(&scope, &object, mode).await.map(drop)?)
    }

    pub async fn remove(&self, kind: PackageKind, live: &Object) -> Result<()> {
        let scope = self.scope(kind);
        Ok(self.cluster.delete_unchanged(&scope, live).await?)
    }
}

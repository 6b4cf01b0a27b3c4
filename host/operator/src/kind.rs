//! The kinds that the operator knows by heart, and so needs no discovery for.

use std::sync::Arc;

use belay_cluster::{Resource, Scope};
use belay_manifest::Object;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const SECRET: Self = Self::new("", "v1", "Secret", "secrets");
    pub const CONFIG_MAP: Self = Self::new("", "v1", "ConfigMap", "configmaps");
    pub const NAMESPACE: Self = Self::new("", "v1", "Namespace", "namespaces");

    pub const fn new(
        group: &'static str,
        version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            group,
            version,
            kind,
            plural,
        }
    }

    pub fn resource(self) -> Resource {
        Resource {
            group: self.group.into(),
            version: self.version.into(),
            kind: self.kind.into(),
            plural: self.plural.into(),
            namespaced: true,
        }
    }

    /// `namespace` is empty for all of them, and for a cluster-scoped kind.
    pub fn scope(self, namespace: &str) -> Scope {
        Scope::new(Arc::new(self.resource()), namespace)
    }

    /// As [`Object::new`].
    pub fn object(self, namespace: &str, name: &str, fields: Value) -> Object {
        let api_version = self.resource().api_version();
        Object::new(&api_version, self.kind, namespace, name, fields)
    }

    /// As in `apps.belay.dev`.
    pub fn full_name(self) -> String {
        self.resource().full_name()
    }
}

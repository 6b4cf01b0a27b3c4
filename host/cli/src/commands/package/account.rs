//! The cluster admin that is made for an install which names no account.
//!
//! Names and marks are kctrl's, so that either tool removes what the other made.

use anyhow::{Result, ensure};
use belay_cluster::{Mode, Scope};
use belay_manifest::Object;
use belay_operator::Kind;
use serde_json::json;

use super::resource::Resource;

const RBAC: &str = "rbac.authorization.k8s.io";
const ACCOUNT: Kind = Kind::new("", "v1", "ServiceAccount", "serviceaccounts");
const BINDING: Kind = Kind::new(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings");
const ROLE: Kind = Kind::new(RBAC, "v1", "ClusterRole", "clusterroles");
const MADE_FOR: &str = "packaging.carvel.dev/package";

pub struct Account {
    pub account: Object,
    pub binding: Object,
}

fn scope_of(object: &Object) -> Scope {
    let is_account = object.kind() == ACCOUNT.kind;
    if is_account { ACCOUNT } else { BINDING }.scope(object.namespace())
}

/// Install `a-b` of namespace `c` and install `a` of `b-c` have the same mark, but not the same subject.
fn is_same(live: &Object, wanted: &Object) -> bool {
    live.annotation(MADE_FOR) == wanted.annotation(MADE_FOR)
        && live.0["subjects"] == wanted.0["subjects"]
}

impl Account {
    pub fn of(install: &Resource) -> Self {
        let namespace = install.namespace;
        let mark = format!("{}-{namespace}", install.name);
        let name = format!("{mark}-sa");
        let metadata = json!({"annotations": {MADE_FOR: mark}});
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": ROLE.kind, "name": "cluster-admin"},
            "subjects": [{"kind": ACCOUNT.kind, "name": name, "namespace": namespace}],
        });
        Self {
            account: ACCOUNT.object(namespace, &name, json!({"metadata": metadata})),
            binding: BINDING.object("", &format!("{mark}-cluster-rolebinding"), binding),
        }
    }

    pub async fn make(&self, install: &Resource<'_>) -> Result<()> {
        for wanted in [&self.account, &self.binding] {
            let scope = scope_of(wanted);
            match install.cluster.get(&scope, wanted.name()).await? {
                Some(live) => ensure!(
                    is_same(&live, wanted),
                    "{} exists, and was not made for this install",
                    wanted.id()
                ),
                None => drop(install.cluster.create(&scope, wanted, Mode::Write).await?),
            }
        }
        Ok(())
    }

    pub async fn remove(&self, install: &Resource<'_>) -> Result<()> {
        let cluster = install.cluster;
        for wanted in [&self.binding, &self.account] {
            let scope = scope_of(wanted);
            let live = cluster.get(&scope, wanted.name()).await?;
            let Some(live) = live.filter(|it| is_same(it, wanted)) else {
                continue;
            };
            if let Some(name) = live.0["roleRef"]["name"].as_str()
                && let Some(role) = cluster.get(&ROLE.scope(""), name).await?
                && role.annotation(MADE_FOR) == wanted.annotation(MADE_FOR)
            {
                cluster.delete_unchanged(&ROLE.scope(""), &role).await?;
            }
            cluster.delete_unchanged(&scope, &live).await?;
        }
        Ok(())
    }
}

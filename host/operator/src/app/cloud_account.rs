//! An App's own ServiceAccount, as the clouds know it. It is read only if a cloud's registry is used.

use std::collections::BTreeMap;
use std::time::Duration;

use belay_cluster::{Cluster, Resource, Scope};
use belay_fetch::ErrorKind::Login;
use belay_fetch::cloud::{Asking, ServiceAccount};
use belay_manifest::Object;
use serde::Deserialize;
use tokio::sync::OnceCell;

/// The shortest that the API server grants.
const TOKEN_LIFE: Duration = Duration::from_mins(10);

pub struct CloudAccount {
    operator: Cluster,
    namespace: String,
    name: String,
    annotations: OnceCell<BTreeMap<String, String>>,
}

impl CloudAccount {
    /// `None` if the App names no ServiceAccount, or is to act as another.
    pub fn of(app: &Object, operator: &Cluster) -> Option<Self> {
        let name = app.text(&["spec", "serviceAccountName"]);
        let is_narrowed = !app.text(&["spec", "member", "serviceAccount"]).is_empty();
        (!name.is_empty() && !is_narrowed).then(|| Self {
            operator: operator.clone(),
            namespace: app.namespace().into(),
            name: name.into(),
            annotations: OnceCell::new(),
        })
    }
}

impl ServiceAccount for CloudAccount {
    fn name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    fn annotations(&self) -> Asking<'_, BTreeMap<String, String>> {
        let read = async {
            let resource = Resource::core("ServiceAccount", "serviceaccounts");
            let scope = Scope::new(resource, &self.namespace);
            let found = self
                .operator
                .get(&scope, &self.name)
                .await
                .map_err(refusal)?;
            let account = found.ok_or_else(|| Login.because("it does not exist"))?;
            Ok(BTreeMap::deserialize(account.at(&["metadata", "annotations"])).unwrap_or_default())
        };
        Box::pin(async { self.annotations.get_or_try_init(|| read).await.cloned() })
    }

    fn token<'a>(&'a self, audience: &'a str) -> Asking<'a, String> {
        Box::pin(async move {
            let audiences = [audience];
            let issued =
                (self.operator).token_for(&audiences, &self.namespace, &self.name, TOKEN_LIFE);
            Ok(issued.await.map_err(refusal)?.0)
        })
    }
}

fn refusal(error: belay_cluster::Error) -> belay_fetch::Failure {
    Login.because(format!("{:#}", anyhow::Error::new(error)))
}

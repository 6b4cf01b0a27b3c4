//! Finds the App, if any, for which an operator keeps an app as it is.

use anyhow::Result;
use belay_cluster::records::{App, AppResource, Store};
use futures::future::join_all;

use super::{Api, Resource};

pub enum Owner {
    /// It is neither paused nor going.
    Running { namespace: String, name: String },
    /// It made the newest revision, and is in another cluster or may not be read.
    Unseen { namespace: String, name: String },
}

impl Resource {
    fn owns(&self, app: &App) -> bool {
        let overview = self.overview();
        overview.record == app.name
            && !matches!(overview.state, "paused" | "deleting")
            && self.object.at(&["status"]).is_object()
    }

    /// Of its records, unless it deploys through a kubeconfig, and so most likely to another cluster.
    fn records_namespace(&self) -> Option<&str> {
        let object = &self.object;
        match self.api {
            Api::Giantswarm => (object.at(&["spec", "kubeConfig", "inCluster"]) == true)
                .then(|| object.text(&["spec", "namespace"])),
            _ => (!object.text(&["spec", "serviceAccountName"]).is_empty()).then(|| {
                match object.text(&["spec", "member", "namespace"]) {
                    "" => object.namespace(),
                    given => given,
                }
            }),
        }
    }

    fn as_owner(&self) -> Owner {
        Owner::Running {
            namespace: self.object.namespace().into(),
            name: self.object.name().into(),
        }
    }
}

pub async fn owner(store: &Store) -> Result<Option<Owner>> {
    let newest = store.head().await?.state.history.pop();
    if let Some(recorded) = newest.and_then(|it| it.resource)
        && let Some(owner) = recorded_owner(store, recorded).await?
    {
        return Ok(Some(owner));
    }
    // An App may have taken the app over without a change, or have been resumed since the last one.
    let list = async |api: Api| store.cluster.list(&api.scope(&store.app.namespace)).await;
    for (api, listing) in Api::among(None).zip(join_all(Api::among(None).map(list)).await) {
        let objects = match listing {
            Err(error) if error.has_code(403) || error.has_code(404) => continue,
            listing => listing?.objects,
        };
        let mut resources = objects.into_iter().map(|object| Resource { api, object });
        if let Some(resource) = resources
            .find(|it| it.records_namespace() == Some(&store.app.namespace) && it.owns(&store.app))
        {
            return Ok(Some(resource.as_owner()));
        }
    }
    Ok(None)
}

async fn recorded_owner(store: &Store, recorded: AppResource) -> Result<Option<Owner>> {
    let (group, namespace, name) = (recorded.group, recorded.namespace, recorded.name);
    let Some(api) = Api::among(None).find(|it| it.adapter().kind().group == group) else {
        return Ok(Some(Owner::Unseen { namespace, name }));
    };
    match store.cluster.get(&api.scope(&namespace), &name).await {
        Ok(Some(object)) => {
            let resource = Resource { api, object };
            Ok(resource.owns(&store.app).then(|| resource.as_owner()))
        }
        Ok(None) if !recorded.is_remote => Ok(None),
        Err(error) if !error.has_code(403) => Err(error.into()),
        _ => Ok(Some(Owner::Unseen { namespace, name })),
    }
}

//! The fields that Belay's App and kapp-controller's spell alike.

use anyhow::{Result, bail};
use belay_dialects::given;
use belay_dialects::recipe::Recipe;
use belay_manifest::Object;
use belay_spec::Options;
use belay_spec::schema::structural;
use serde_json::Value;

use super::{Destination, Identity, Steering};
use crate::schema::{described, flag, object, text};

pub fn steering(object: &Object) -> Steering {
    let is_set = |field| *object.at(&["spec", field]) == true;
    Steering {
        paused: is_set("paused"),
        canceled: is_set("canceled"),
        noop_delete: is_set("noopDelete"),
        ..Steering::default()
    }
}

pub fn destination(object: &Object, record: String, delete: Options) -> Result<Destination> {
    let own = object.namespace().to_owned();
    let reference = |field| given(object, &["cluster", "kubeconfigSecretRef", field]);
    let (identity, namespace) = match (given(object, &["serviceAccountName"]), reference("name")) {
        (Some(name), _) => (
            Identity::ServiceAccount {
                namespace: own,
                name,
            },
            None,
        ),
        (None, Some(secret)) => {
            let identity = Identity::Kubeconfig {
                namespace: own,
                secret,
                keys: vec![reference("key").unwrap_or_else(|| "value".into())],
                context: None,
            };
            (identity, given(object, &["cluster", "namespace"]))
        }
        (None, None) => {
            bail!("it needs spec.serviceAccountName or spec.cluster.kubeconfigSecretRef")
        }
    };
    Ok(Destination {
        identity,
        record,
        namespace,
        delete,
    })
}

/// The schema of a spec with these fields, and `fetch` and `template`.
pub fn spec_schema() -> Value {
    let mut recipe = structural::<Recipe>();
    let secret = object([
        (
            "name",
            described("A Secret in the App's namespace.", text()),
        ),
        ("key", described("By default, `value`.", text())),
    ]);
    let cluster = object([
        ("kubeconfigSecretRef", secret),
        (
            "namespace",
            described(
                "The namespace of the app's records. By default, the context's.",
                text(),
            ),
        ),
    ]);
    object([
        (
            "serviceAccountName",
            described("The App acts as this account of its namespace.", text()),
        ),
        (
            "cluster",
            described("The App acts as the user of a kubeconfig.", cluster),
        ),
        (
            "defaultNamespace",
            described("The namespace for objects that name none.", text()),
        ),
        ("fetch", recipe["properties"]["fetch"].take()),
        ("template", recipe["properties"]["template"].take()),
        (
            "syncPeriod",
            described("How often the sources are polled.", text()),
        ),
        (
            "paused",
            described("No reconciliation starts. Deleting still works.", flag()),
        ),
        (
            "canceled",
            described("Paused, and a running deploy is interrupted.", flag()),
        ),
        (
            "noopDelete",
            described("Deleting the App leaves its objects.", flag()),
        ),
    ])
}

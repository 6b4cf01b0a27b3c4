//! The ways to describe an app. Each becomes an [`AppSpec`].

mod app_file;
pub mod arguments;
pub mod belay;
pub mod carvel;
pub mod checkouts;
pub mod giantswarm;
mod raw_options;
pub mod recipe;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;
use belay_manifest::Object;
use belay_spec::{AppSpec, Options, Span};
use schemars::JsonSchema;
use serde::Deserialize;

pub use app_file::AppFile;

/// On an App of any kind, and on a PackageInstall, which passes them on to its App.
pub const DATA_ANNOTATIONS: [&str; 2] = ["belay.dev/allow-data-loss", "belay.dev/keep-data"];

/// What to deploy, as whom, and when.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Controls {
    /// The App acts as this account of its namespace.
    pub service_account_name: String,
    pub cluster: Cluster,
    /// The namespace for objects that name none.
    pub default_namespace: String,
    /// How often the sources are polled.
    pub sync_period: String,
    /// No reconciliation starts. Deleting still works.
    pub paused: bool,
    /// Paused, and a running deploy is interrupted.
    pub canceled: bool,
    /// Deleting the App leaves its objects.
    pub noop_delete: bool,
}

/// The App acts as the user of a kubeconfig.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Cluster {
    pub kubeconfig_secret_ref: SecretKey,
    /// The namespace of the app's records. By default, the context's.
    pub namespace: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SecretKey {
    /// A Secret in the App's namespace.
    pub name: String,
    /// By default, `value`.
    pub key: String,
}

/// Where those of an App resource differ from the command line's.
pub fn resource_defaults() -> Options {
    Options {
        apply_timeout: Some(Span(Duration::from_mins(5))),
        history_max: Some(5),
        ..Options::default()
    }
}

/// Adds what an App's annotations say of its stored data to what its spec does.
pub fn with_data_annotations(object: &Object, options: Options) -> Options {
    let is_set = |key| matches!(object.annotation(key), Some("" | "true"));
    let [allows_loss, keeps] = DATA_ANNOTATIONS.map(is_set);
    let keeps = keeps || options.keep_data == Some(true);
    let allows_loss = allows_loss || options.allow_data_loss == Some(true);
    Options {
        keep_data: Some(keeps),
        // Of two standing orders for its deletion, the safer one holds.
        allow_data_loss: Some(allows_loss && !(keeps && object.is_being_deleted())),
        ..options
    }
}

/// The text at `path` of the spec, unless it is empty.
pub fn given(object: &Object, path: &[&str]) -> Option<String> {
    let text = object.text(&[&["spec"], path].concat());
    (!text.is_empty()).then(|| text.into())
}

/// Whether an App deploys through a kubeconfig Secret, and so most likely to another cluster.
fn is_remote(object: &Object) -> bool {
    given(object, &["serviceAccountName"]).is_none() && object.at(&["spec", "cluster"]).is_object()
}

/// From the fields that Belay's App and kapp-controller's spell alike.
fn common_spec(object: &Object) -> Result<AppSpec> {
    let recipe = recipe::Recipe::read(object.at(&["spec"]))?;
    let mut spec = recipe.into_spec(object.at(&["metadata"]).clone())?;
    spec.target.default_namespace = given(object, &["defaultNamespace"]);
    spec.target.namespace = match is_remote(object) {
        true => given(object, &["cluster", "namespace"]),
        false => Some(object.namespace().to_owned()).filter(|it| !it.is_empty()),
    };
    Ok(spec)
}

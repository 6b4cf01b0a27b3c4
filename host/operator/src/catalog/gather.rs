//! Reads an App's catalog and its layers of values, for the operator and the command line alike.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use belay_cluster::Cluster;
use belay_dialects::giantswarm::{CatalogApp, Store, spec_of};
use belay_dialects::recipe::ValuesSource;
use belay_manifest::{MASK, Object, digest};
use belay_pipeline::input::Content;
use serde_json::{Map, Value, json};

use super::reach::{OutOfReach, Reach, if_in_reach};
use super::status::{NOT_FOUND, merge_failed, reported_as};
use super::values::{self, Layer, Leaf, Level, Merged};
use super::{APP, CATALOG};
use crate::kind::Kind;

/// An App's layers of values, the lowest first.
pub struct Gathered {
    layers: Vec<(Layer, Map<String, Value>)>,
    /// Changes with the Secrets, and tells nothing of their values.
    version: String,
}

pub(super) async fn find_catalog(reach: &dyn Reach, spec: &CatalogApp) -> Result<Arc<Object>> {
    let (name, namespaces) = (&spec.catalog, spec.catalog_namespaces());
    let mut refusals = Vec::new();
    for namespace in &namespaces {
        match reach.look_up(CATALOG, namespace, name).await {
            Ok(Some(catalog)) => return Ok(catalog),
            Ok(None) => {}
            Err(error) if error.is::<OutOfReach>() => refusals.push(format!("\n{error:#}")),
            Err(error) => return Err(error),
        }
    }
    let (namespaces, refusals) = (namespaces.join(" or "), refusals.concat());
    bail!("catalog `{name}` not found in namespace {namespaces}{refusals}")
}

fn kind_of(store: Store) -> Kind {
    match store {
        Store::ConfigMap => Kind::CONFIG_MAP,
        Store::Secret => Kind::SECRET,
    }
}

impl Gathered {
    /// Of the App `name`, read with the rights of `cluster`.
    pub async fn of_app(
        cluster: &Cluster,
        namespace: &str,
        name: &str,
        chart_namespace: &str,
    ) -> Result<Self> {
        let app = cluster.get(&APP.scope(namespace), name).await?;
        let app = app.with_context(|| {
            format!("there is no catalog App `{name}` in namespace {namespace}")
        })?;
        let catalog = find_catalog(cluster, &spec_of(&app)?).await?;
        Self::read(cluster, &app, &catalog, chart_namespace).await
    }

    pub(super) async fn read(
        reach: &dyn Reach,
        app: &Object,
        catalog: &Object,
        chart_namespace: &str,
    ) -> Result<Self> {
        let mut spec: CatalogApp = spec_of(app)?;
        for store in Store::BOTH {
            let name = store.user_config_of(app.name());
            if spec.user_config.of(store).is_none()
                && if_in_reach(reach.look_up(kind_of(store), chart_namespace, &name).await)?
                    .is_some()
            {
                spec.user_config.set(store, name, chart_namespace.into());
            }
        }
        let (mut layers, mut versions) = (Vec::new(), Vec::new());
        for layer in values::layers(&spec, &spec_of(catalog)?) {
            let (kind, namespace, name) = (layer.kind, &layer.namespace, &layer.name);
            let word = kind.word();
            let missing = || format!("{word} `{name}` in namespace `{namespace}` not found");
            let object = reach.look_up(kind_of(kind), namespace, name).await;
            let object = object.and_then(|it| it.with_context(missing));
            let object = object.map_err(reported_as(match layer.level {
                Level::Cluster | Level::User => NOT_FOUND,
                Level::Catalog | Level::Extra => merge_failed(kind),
            }))?;
            let content = Content::of(&object)?;
            let values =
                values::read(&layer, &content.data).map_err(reported_as(merge_failed(kind)))?;
            versions.push(content.version);
            layers.push((layer, values));
        }
        Ok(Self {
            layers,
            version: digest(&json!(versions)),
        })
    }

    /// The two stacks, apart so that the Secrets' is known as secret. Helm lays one over the other.
    pub(super) fn sources(&self) -> Vec<ValuesSource> {
        let [plain, secret] = Store::BOTH.map(|kind| Merged::stack(kind, &self.layers).values());
        let (text, version) = (Value::from(secret).to_string(), self.version.clone());
        vec![
            ValuesSource::Inline(plain),
            ValuesSource::Given { text, version },
        ]
    }

    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter().map(|(layer, _)| layer)
    }

    /// The merged values, with those from Secrets masked.
    pub fn masked(&self) -> Vec<Leaf<'_>> {
        let mut leaves = Merged::of(&self.layers).leaves();
        for leaf in &mut leaves {
            if leaf.layer.kind == Store::Secret {
                leaf.value = MASK.into();
            }
        }
        leaves
    }
}

//! The fields that Belay's App and kapp-controller's spell alike.

use anyhow::{Result, ensure};
use belay_dialects::Controls;
use belay_dialects::recipe::Recipe;
use belay_manifest::Object;
use belay_spec::schema::{stored, structural};
use belay_spec::{AppSpec, Options, Span};
use serde_json::Value;

use super::{App, Destination, Identity, Rejection, Steering};
use crate::runtime::ReconcileContext;

pub fn steering(object: &Object) -> Steering {
    let controls: Controls = stored(object, "spec");
    Steering {
        paused: controls.paused,
        canceled: controls.canceled,
        noop_delete: controls.noop_delete,
        ..Steering::default()
    }
}

/// With the namespace of the records, if the object names one.
pub fn identity(object: &Object) -> Result<(Identity, Option<String>)> {
    let controls: Controls = stored(object, "spec");
    let (namespace, name) = (object.namespace().into(), controls.service_account_name);
    if !name.is_empty() {
        return Ok((Identity::ServiceAccount { namespace, name }, None));
    }
    let secret = controls.cluster.kubeconfig_secret_ref;
    ensure!(
        !secret.name.is_empty(),
        "it needs spec.serviceAccountName or spec.cluster.kubeconfigSecretRef"
    );
    let given = |text: String| Some(text).filter(|it| !it.is_empty());
    let identity = Identity::Kubeconfig {
        namespace,
        secret: secret.name,
        keys: vec![given(secret.key).unwrap_or("value".into())],
        context: None,
    };
    Ok((identity, given(controls.cluster.namespace)))
}

pub fn destination(
    ctx: &ReconcileContext,
    record: String,
    delete: Result<Options>,
) -> Result<Destination> {
    let delete = delete.map_err(Rejection::invalid_spec)?;
    let (identity, namespace) = identity(&ctx.object).map_err(Rejection::invalid_spec)?;
    Ok(Destination {
        identity,
        record,
        namespace,
        delete: ctx.config().options(delete),
    })
}

pub fn app(ctx: &ReconcileContext, spec: Result<AppSpec>) -> Result<App> {
    let spec = spec.map_err(Rejection::invalid_spec)?;
    let period = Span::at(&ctx.object, "syncPeriod").map_err(Rejection::invalid_spec)?;
    Ok(App::new(spec, period, ctx.config()))
}

/// The schema of a spec with these fields, and `fetch` and `template`.
pub fn spec_schema() -> Value {
    crate::schema::with(structural::<Recipe>(), structural::<Controls>())
}

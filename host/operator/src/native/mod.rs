//! Belay's own App.

mod definition;
pub mod status;

use anyhow::Result;
use async_trait::async_trait;
use belay_dialects::belay;
use belay_manifest::Object;
use serde_json::Value;

use crate::app::common;
use crate::app::gate::Gate;
use crate::app::{Adapter, App, Destination, Recalled, Reconciler, Report, Steering};
use crate::family::{Family, rule, rules_to_serve};
use crate::kind::Kind;
use crate::runtime::ReconcileContext;

pub const APP: Kind = Kind::new(belay::GROUP, "v1alpha1", "App", "apps");
pub const FINALIZER: &str = "belay.dev/delete";

pub fn family() -> Family {
    let for_any_app = vec![
        rule("", "secrets configmaps", "get list watch"),
        rule("", "serviceaccounts/token events", "create"),
        rule("", "namespaces", "get"),
    ];
    Family {
        definitions: vec![definition::definition()],
        rules: [rules_to_serve(APP), for_any_app].concat(),
        controllers: vec![Reconciler::serving(Native)],
        ..Family::default()
    }
}

pub struct Native;

#[async_trait]
impl Adapter for Native {
    fn kind(&self) -> Kind {
        APP
    }

    fn finalizers(&self, _: &Object) -> Vec<&'static str> {
        vec![FINALIZER]
    }

    fn steering(&self, object: &Object) -> Steering {
        Steering {
            depends_on: belay::depends_on(object),
            ..common::steering(object)
        }
    }

    fn gate(&self, object: &Object) -> Result<Gate> {
        Gate::of(object)
    }

    async fn destination(&self, ctx: &ReconcileContext) -> Result<Destination> {
        check_identity(&ctx.object)?;
        common::destination(ctx, belay::name(&ctx.object), belay::options(&ctx.object))
    }

    async fn app(&self, ctx: &ReconcileContext) -> Result<App> {
        common::app(ctx, belay::spec(&ctx.object))
    }

    fn status(&self, object: &Object, report: &Report) -> Value {
        status::write(object, report, jiff::Timestamp::now())
    }

    fn recall(&self, object: &Object) -> Recalled {
        status::recall(object)
    }
}

/// Before Kubernetes 1.25 the CRD lets both through, and the App would deploy to the wrong cluster.
fn check_identity(object: &Object) -> Result<()> {
    let has = |field| !object.at(&["spec", field]).is_null();
    anyhow::ensure!(
        !(has("serviceAccountName") && has("cluster")),
        "set exactly one of serviceAccountName and cluster"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_app_has_one_identity() {
        let is_taken = |spec| check_identity(&Object(json!({"spec": spec}))).is_ok();
        assert!(is_taken(json!({"serviceAccountName": "it"})));
        assert!(is_taken(json!({"cluster": {}})));
        assert!(!is_taken(
            json!({"serviceAccountName": "it", "cluster": {}})
        ));
    }
}

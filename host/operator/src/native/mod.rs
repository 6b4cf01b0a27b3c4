//! Belay's own App.

pub mod definition;
pub mod status;

use anyhow::Result;
use async_trait::async_trait;
use belay_dialects::belay;
use belay_manifest::Object;
use serde_json::Value;

use crate::app::common;
use crate::app::gate::Gate;
use crate::app::member::MemberSpec;
use crate::app::{Adapter, App, Destination, Recalled, Reconciler, Rejection, Report, Steering};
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
        let (mut steering, member) = (common::steering(object), MemberSpec::of(object));
        steering.paused |= member.as_ref().is_some_and(MemberSpec::is_paused);
        if !member.is_some_and(|it| it.is_absent()) {
            steering.depends_on = belay::depends_on(object);
        }
        steering
    }

    fn gate(&self, object: &Object) -> Result<Gate> {
        Gate::of(object)
    }

    /// As on the command line, an app that is deployed on request need only be there.
    async fn waives(&self, ctx: &ReconcileContext, dependency: &str) -> Result<bool> {
        let known = ctx.runtime.known(APP, ctx.object.namespace(), dependency);
        Ok(known.is_some_and(|app| {
            let recalled = status::recall(&app);
            MemberSpec::of(&app).is_some_and(|it| it.on_request == Some(true))
                && recalled.has_deployed
                && recalled.waiting.is_some()
                && !recalled.is_degraded
        }))
    }

    async fn destination(&self, ctx: &ReconcileContext) -> Result<Destination> {
        check_identity(&ctx.object)?;
        let mut destination =
            common::destination(ctx, belay::name(&ctx.object), belay::options(&ctx.object))?;
        if let Some(member) = MemberSpec::of(&ctx.object) {
            let identity = member.identity(destination.identity);
            destination.identity = identity.map_err(Rejection::invalid_spec)?;
            destination.namespace = Some(member.namespace);
        }
        Ok(destination)
    }

    async fn app(&self, ctx: &ReconcileContext) -> Result<App> {
        match MemberSpec::of(&ctx.object) {
            Some(member) => member.app(ctx).await,
            None => common::app(ctx, belay::spec(&ctx.object)),
        }
    }

    fn status(&self, object: &Object, report: &Report) -> Value {
        status::write(object, report, jiff::Timestamp::now())
    }

    fn recall(&self, object: &Object) -> Recalled {
        status::recall(object)
    }
}

/// Before Kubernetes 1.25 the CRD lets both through, and the App would deploy to the wrong cluster.
pub fn check_identity(object: &Object) -> Result<()> {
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

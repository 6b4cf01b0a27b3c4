//! Belay's own App.

mod definition;
mod status;

use anyhow::Result;
use belay_dialects::belay;
use belay_manifest::Object;
use belay_spec::Span;
use futures::future::BoxFuture;
use serde_json::Value;

use crate::Config;
use crate::app::common;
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

fn app(object: &Object, config: &Config) -> Result<App> {
    Ok(App::new(
        belay::spec(object)?,
        Span::at(object, "syncPeriod")?,
        config,
    ))
}

fn destination(object: &Object, config: &Config) -> Result<Destination> {
    common::destination(
        object,
        belay::name(object),
        config.options(belay::options(object)?),
    )
}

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

    fn destination<'a>(&'a self, ctx: &'a ReconcileContext) -> BoxFuture<'a, Result<Destination>> {
        Box::pin(async { destination(&ctx.object, ctx.config()).map_err(Rejection::invalid_spec) })
    }

    fn app<'a>(&'a self, ctx: &'a ReconcileContext) -> BoxFuture<'a, Result<App>> {
        Box::pin(async { app(&ctx.object, ctx.config()).map_err(Rejection::invalid_spec) })
    }

    fn status(&self, object: &Object, report: &Report) -> Value {
        status::write(object, report, jiff::Timestamp::now())
    }

    fn recall(&self, object: &Object) -> Recalled {
        status::recall(object)
    }
}

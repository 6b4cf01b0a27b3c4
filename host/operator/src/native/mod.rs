//! Belay's own App.

mod definition;
mod status;

use anyhow::Result;
use belay_manifest::Object;
use belay_pipeline::Naming;
use belay_pipeline::recipe::Recipe;
use futures::future::BoxFuture;
use serde_json::Value;

use crate::Config;
use crate::app::common::{self, given};
use crate::app::{Adapter, App, Destination, Recalled, Reconciler, Rejection, Report, Steering};
use crate::config::{DeployOptions, Span};
use crate::family::{Family, rule, rules_to_serve};
use crate::kind::Kind;
use crate::runtime::ReconcileContext;
use crate::schema::parse;

pub const APP: Kind = Kind::new("belay.dev", "v1alpha1", "App", "apps");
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

pub fn record(object: &Object) -> String {
    given(object, &["recordName"]).unwrap_or_else(|| object.name().into())
}

fn deploy_options(object: &Object) -> Result<DeployOptions> {
    parse("spec.deploy", object.at(&["spec", "deploy"]))
}

pub fn app(object: &Object, config: &Config) -> Result<App> {
    let mut app = App::new(Recipe::from_spec(object.at(&["spec"]))?, config);
    let deploy = deploy_options(object)?;
    deploy.apply_to(&mut app.options);
    app.rollback_on_failure = deploy
        .rollback_on_failure
        .unwrap_or(app.rollback_on_failure);
    app.sync_period = config.sync_period(Span::at(object, "syncPeriod")?);
    app.options.planning.placement.default_namespace =
        given(object, &["defaultNamespace"]).unwrap_or_default();
    app.options.planning.release = Naming::new(given(object, &["releaseName"]), None)?;
    Ok(app)
}

fn destination(object: &Object, config: &Config) -> Result<Destination> {
    let mut destination = common::destination(object, record(object), config)?;
    deploy_options(object)?.apply_to(&mut destination.delete);
    Ok(destination)
}

impl Adapter for Native {
    fn kind(&self) -> Kind {
        APP
    }

    fn finalizers(&self, _: &Object) -> Vec<&'static str> {
        vec![FINALIZER]
    }

    fn steering(&self, object: &Object) -> Steering {
        let needed = object.items(&["spec", "dependsOn"]).iter();
        Steering {
            depends_on: needed
                .filter_map(|it| Some(it["name"].as_str()?.into()))
                .collect(),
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

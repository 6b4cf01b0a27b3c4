//! kapp-controller's App.

pub mod definition;
pub mod kapp_controller;
pub mod status;

use std::sync::Arc;

use anyhow::Result;
use belay_dialects::carvel::{self, is_marked};
use belay_manifest::Object;
use belay_spec::Span;
use futures::future::BoxFuture;
use serde_json::Value;

pub use definition::{loosen, spec_schema, status_schema};

use crate::app::common;
use crate::app::{Adapter, App, Destination, Recalled, Reconciler, Rejection, Report, Steering};
use crate::family::{Family, rules_to_serve};
use crate::kind::Kind;
use crate::runtime::{ReconcileContext, Runtime};
use crate::{Config, native};
use kapp_controller::KappController;

pub const APP: Kind = Kind::new(carvel::GROUP, "v1alpha1", "App", "apps");
const FINALIZER: &str = "finalizers.kapp-ctrl.k14s.io/delete";
/// Says that `spec.paused` is meant for kapp-controller alone.
pub const ADOPT: &str = "belay.dev/adopt";
/// So an adopted App is paused by this.
pub const PAUSED: &str = "belay.dev/paused";

pub fn family(kapp_controller: &KappController) -> Family {
    Family {
        definitions: vec![definition::definition()],
        rules: rules_to_serve(APP),
        cluster_rules: kapp_controller::rules(),
        controllers: vec![Reconciler::serving(Carvel {
            kapp_controller: kapp_controller.clone(),
        })],
        ..Family::default()
    }
}

#[derive(Default)]
pub struct Carvel {
    kapp_controller: KappController,
}

fn app(object: &Object, config: &Config) -> Result<App> {
    Ok(App::new(
        carvel::spec(object)?,
        Span::at(object, "syncPeriod")?,
        config,
    ))
}

fn destination(object: &Object, config: &Config) -> Result<Destination> {
    common::destination(
        object,
        carvel::name(object),
        config.options(carvel::delete_options(object)?),
    )
}

impl Adapter for Carvel {
    fn kind(&self) -> Kind {
        APP
    }

    fn start<'a>(&'a self, runtime: &'a Arc<Runtime>) -> BoxFuture<'a, bool> {
        Box::pin(async {
            self.kapp_controller.follow(runtime).await;
            true
        })
    }

    fn serves(&self, object: &Object) -> bool {
        !self.kapp_controller.runs()
            || (is_marked(object, ADOPT) && common::steering(object).paused)
    }

    /// kapp-controller deletes even a paused App, finds no record of it, and lifts its finalizer.
    fn finalizers(&self, object: &Object) -> Vec<&'static str> {
        let has_ours = object.finalizers().any(|it| it == native::FINALIZER);
        let ours = (has_ours || is_marked(object, ADOPT)).then_some(native::FINALIZER);
        [FINALIZER].into_iter().chain(ours).collect()
    }

    fn steering(&self, object: &Object) -> Steering {
        let steering = common::steering(object);
        Steering {
            paused: is_marked(object, PAUSED) || (steering.paused && !is_marked(object, ADOPT)),
            depends_on: carvel::depends_on(object),
            ..steering
        }
    }

    fn destination<'a>(&'a self, ctx: &'a ReconcileContext) -> BoxFuture<'a, Result<Destination>> {
        Box::pin(async { destination(&ctx.object, ctx.config()).map_err(Rejection::invalid_spec) })
    }

    fn app<'a>(&'a self, ctx: &'a ReconcileContext) -> BoxFuture<'a, Result<App>> {
        Box::pin(async {
            let app = app(&ctx.object, ctx.config()).map_err(Rejection::invalid_spec)?;
            crate::packaging::check_app(ctx).await.map(|()| app)
        })
    }

    fn status(&self, object: &Object, report: &Report) -> Value {
        status::write(object, report)
    }

    fn recall(&self, object: &Object) -> Recalled {
        let (mut recalled, steering) = (status::recall(object), self.steering(object));
        // Pausing marks the spec as observed, though it has not been deployed.
        recalled.is_ready &= !(steering.paused || steering.canceled);
        recalled
    }
}

//! kapp-controller's App.

pub mod definition;
pub mod kapp_controller;
pub mod status;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use belay_dialects::carvel::{self, is_marked};
use belay_manifest::Object;
use serde_json::Value;

pub use definition::loosen;

use crate::app::common;
use crate::app::{Adapter, App, Destination, Recalled, Reconciler, Report, Steering};
use crate::family::{Family, rules_to_serve};
use crate::kind::Kind;
use crate::native;
use crate::runtime::{ReconcileContext, Runtime};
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

#[async_trait]
impl Adapter for Carvel {
    fn kind(&self) -> Kind {
        APP
    }

    async fn start(&self, runtime: &Arc<Runtime>) {
        self.kapp_controller.follow(runtime).await;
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

    async fn destination(&self, ctx: &ReconcileContext) -> Result<Destination> {
        let delete = carvel::delete_options(&ctx.object);
        common::destination(ctx, carvel::name(&ctx.object), delete)
    }

    async fn app(&self, ctx: &ReconcileContext) -> Result<App> {
        let app = common::app(ctx, carvel::spec(&ctx.object))?;
        crate::packaging::check_app(ctx).await.map(|()| app)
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

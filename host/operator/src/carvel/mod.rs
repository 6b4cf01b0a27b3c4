//! kapp-controller's App.

pub mod definition;
pub mod kapp_controller;
mod raw_options;
pub mod status;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use belay_manifest::Object;
use belay_pipeline::recipe::Recipe;
use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;

pub use definition::{loosen, spec_schema, status_schema};

use crate::app::common::{self, given};
use crate::app::{Adapter, App, Destination, Recalled, Reconciler, Rejection, Report, Steering};
use crate::config::Span;
use crate::family::{Family, rules_to_serve};
use crate::kind::Kind;
use crate::runtime::{ReconcileContext, Runtime};
use crate::schema::parse;
use crate::{Config, native};
use kapp_controller::KappController;
use raw_options::Command;

pub const APP: Kind = Kind::new("kappctrl.k14s.io", "v1alpha1", "App", "apps");
const FINALIZER: &str = "finalizers.kapp-ctrl.k14s.io/delete";
/// Says that `spec.paused` is meant for kapp-controller alone.
pub const ADOPT: &str = "belay.dev/adopt";
/// So an adopted App is paused by this.
pub const PAUSED: &str = "belay.dev/paused";
const DEPENDS_ON: &str = "belay.dev/depends-on";
const ROLLBACK_ON_FAILURE: &str = "belay.dev/rollback-on-failure";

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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Deploy {
    kapp: Kapp,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Kapp {
    into_ns: String,
    map_ns: Vec<String>,
    raw_options: Vec<String>,
    inspect: Raw,
    delete: Raw,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Raw {
    raw_options: Vec<String>,
}

/// An annotation that is there, and does not say `false`.
pub fn is_marked(object: &Object, annotation: &str) -> bool {
    (object.annotation(annotation)).is_some_and(|it| !it.eq_ignore_ascii_case("false"))
}

pub fn record(object: &Object) -> String {
    format!("{}.app", object.name())
}

fn blank(object: &Object, recipe: Recipe, config: &Config) -> App {
    let mut app = App::new(recipe, config);
    app.options.planning.earlier_name = Some(format!("{}-ctrl", object.name()));
    app.options.planning.applies_helm_hooks = true;
    app
}

pub fn app(object: &Object, config: &Config) -> Result<App> {
    let mut app = blank(object, Recipe::from_spec(object.at(&["spec"]))?, config);
    let [deploy] = object.items(&["spec", "deploy"]) else {
        bail!("spec.deploy: it needs exactly one `kapp` step");
    };
    let Deploy { kapp } = parse("spec.deploy[0]", deploy)?;
    let into = Some(kapp.into_ns).filter(|it| !it.is_empty());
    let flags: Vec<_> = (into.iter().map(|it| format!("--into-ns={it}")))
        .chain(kapp.map_ns.iter().map(|it| format!("--map-ns={it}")))
        .chain(kapp.raw_options)
        .collect();
    raw_options::apply(Command::Deploy, &flags, &mut app).context("spec.deploy[0].kapp")?;
    let unused = &mut App::new(Recipe::default(), config);
    raw_options::apply(Command::Inspect, &kapp.inspect.raw_options, unused)
        .context("spec.deploy[0].kapp.inspect")?;
    raw_options::apply(Command::Delete, &kapp.delete.raw_options, unused)
        .context("spec.deploy[0].kapp.delete")?;
    if object.annotation(ROLLBACK_ON_FAILURE).is_some() {
        app.rollback_on_failure = is_marked(object, ROLLBACK_ON_FAILURE);
    }
    app.sync_period = config.sync_period(Span::at(object, "syncPeriod")?);
    app.options.planning.placement.default_namespace =
        given(object, &["defaultNamespace"]).unwrap_or_default();
    Ok(app)
}

fn destination(object: &Object, config: &Config) -> Result<Destination> {
    let (place, step) = (
        "spec.deploy[0].kapp.delete",
        &object.at(&["spec", "deploy"])[0],
    );
    let Raw { raw_options } = parse(place, &step["kapp"]["delete"])?;
    let mut deleting = blank(object, Recipe::default(), config);
    raw_options::apply(Command::Delete, &raw_options, &mut deleting).context(place)?;
    Ok(Destination {
        delete: deleting.options,
        ..common::destination(object, record(object), config)?
    })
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
        let needed = object.annotation(DEPENDS_ON).unwrap_or_default().split(',');
        let needed = needed.map(str::trim).filter(|name| !name.is_empty());
        Steering {
            paused: is_marked(object, PAUSED) || (steering.paused && !is_marked(object, ADOPT)),
            depends_on: needed.map(Into::into).collect(),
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

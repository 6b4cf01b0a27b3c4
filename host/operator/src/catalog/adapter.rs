//! Shows a catalog App to the reconciler as a chart, its values and a target.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;
use belay_cluster::{Cluster, records};
use belay_dialects::carvel::is_marked;
use belay_dialects::giantswarm::{self, CatalogApp, Restrictions, release_name, spec_of};
use belay_manifest::Object;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::chart::Search;
use super::controller::FINALIZER;
use super::entries::entry_name;
use super::gather::{Gathered, find_catalog};
use super::index::Library;
use super::reach::{Reach, SERVICE_ACCOUNT, if_in_reach, service_account};
use super::status::{
    self, CHART_CORDON_REASON, CHART_CORDON_UNTIL, CORDON_REASON, CORDON_UNTIL, DEPLOYED,
    NOT_FOUND, UNKNOWN, reported_as,
};
use super::target::{self, CHART_PAUSED};
use super::{APP, ENTRY, HELM_RELEASE, Settings, rules};
use crate::app::marks::{REQUEST, Request};
use crate::app::{Adapter, App, Destination, Identity, Recalled, Rejection, Report, Steering};
use crate::carvel;
use crate::kind::Kind;
use crate::lock;
use crate::runtime::ReconcileContext;
use crate::schema::parse;

const PAUSED: &str = "app-operator.giantswarm.io/paused";
/// The annotations that can keep an App from running, beside Belay's own.
pub const HALTING: [&str; 6] = [
    PAUSED,
    CHART_PAUSED,
    CORDON_UNTIL,
    CORDON_REASON,
    CHART_CORDON_UNTIL,
    CHART_CORDON_REASON,
];
const DEPENDS_ON_HELM_RELEASES: &str = "app-operator.giantswarm.io/depends-on-helmrelease";
const NOOP_DELETE: &str = "belay.dev/noop-delete";
/// After this long, an App goes ahead without its dependencies.
const PATIENCE: Duration = Duration::from_mins(30);

#[derive(Default)]
pub struct CatalogApps {
    pub settings: Settings,
    pub library: Arc<Library>,
}

#[derive(Default)]
struct WaitingSince(Mutex<Option<Instant>>);

/// Times a step, and gives its failure a word for the status.
async fn step<T>(
    ctx: &ReconcileContext,
    name: &str,
    reason: &'static str,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let started = Instant::now();
    let result = work.await;
    ctx.runtime.metrics.step_took(name, started.elapsed());
    result.map_err(reported_as(reason))
}

fn cordon(app: &Object) -> Result<Option<Timestamp>> {
    let mut latest = None;
    for key in [CORDON_UNTIL, CHART_CORDON_UNTIL] {
        if let Some(text) = app.annotation(key).filter(|it| !it.is_empty()) {
            let until = text.parse::<Timestamp>();
            let until = until.with_context(|| format!("{key} is not an RFC 3339 time"))?;
            latest = latest.max(Some(until));
        }
    }
    Ok(latest.filter(|until| *until > Timestamp::now()))
}

fn is_left_alone(app: &Object) -> bool {
    app.annotation(PAUSED) == Some("true") || app.annotation(CHART_PAUSED) == Some("true")
}

async fn identity(ctx: &ReconcileContext, spec: &CatalogApp) -> Result<Identity> {
    let (secret, context) = (&spec.kube_config.secret, &spec.kube_config.context.name);
    if spec.kube_config.in_cluster {
        return service_account(ctx).with_context(|| {
            format!(
                "an in-cluster App needs a ServiceAccount: name one in the annotation {SERVICE_ACCOUNT}, \
                 or as giantswarm.serviceAccount in the operator's configuration"
            )
        });
    }
    let (namespace, name) = (&secret.namespace, &secret.name);
    let found = ctx.look_up(Kind::SECRET, namespace, name).await?;
    found.with_context(|| {
        format!("kubeconfig secret `{name}` in namespace `{namespace}` not found")
    })?;
    Ok(Identity::Kubeconfig {
        namespace: namespace.clone(),
        secret: name.clone(),
        keys: vec!["kubeConfig".into(), "value".into()],
        context: context.clone().filter(|it| !it.is_empty()),
    })
}

/// Those of the version's entry, if it has one.
async fn entry_restrictions(
    ctx: &ReconcileContext,
    spec: &CatalogApp,
    catalog: &Object,
) -> Result<Option<Restrictions>> {
    let name = entry_name(catalog.name(), &spec.name, spec.bare_version());
    let entry = if_in_reach(ctx.look_up(ENTRY, catalog.namespace(), &name).await)?;
    let entry = entry.unwrap_or_default();
    let restrictions = entry.0["spec"].get("restrictions");
    restrictions.map(|it| parse("restrictions", it)).transpose()
}

fn is_released(release: &Object) -> bool {
    let wanted = release.at(&["spec", "chart", "spec", "version"]);
    let last = &release.at(&["status", "history"])[0];
    last["status"] == DEPLOYED
        && (last["chartVersion"] == *wanted
            || release.is_observed()
                && *release.at(&["status", "lastAttemptedRevision"]) == last["chartVersion"])
}

impl CatalogApps {
    async fn pause_chart(
        &self,
        ctx: &ReconcileContext,
        spec: &CatalogApp,
        cluster: &Cluster,
    ) -> Result<()> {
        let release = records::App::new(release_name(&ctx.object), &spec.namespace)?;
        if target::pause_chart(cluster, &self.settings.chart_namespace, release).await? {
            let message = "paused the Chart, so that chart-operator leaves the release alone";
            ctx.event(false, "ChartPaused", message).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Adapter for CatalogApps {
    fn kind(&self) -> Kind {
        APP
    }

    fn serves(&self, object: &Object) -> bool {
        self.settings.selects(object) && !is_left_alone(object)
    }

    fn finalizers(&self, _object: &Object) -> Vec<&'static str> {
        vec![FINALIZER]
    }

    fn how_to_abandon(&self) -> &'static str {
        "annotate it belay.dev/noop-delete=true"
    }

    fn steering(&self, object: &Object) -> Steering {
        let paused_until = cordon(object).ok().flatten();
        Steering {
            paused: paused_until.is_some()
                || is_left_alone(object)
                || is_marked(object, carvel::PAUSED),
            paused_until,
            canceled: false,
            // As with app-operator, a cordon keeps the release from its App's deletion.
            noop_delete: object.annotation(NOOP_DELETE) == Some("true") || paused_until.is_some(),
            depends_on: giantswarm::depends_on(object),
        }
    }

    async fn waives(&self, ctx: &ReconcileContext, dependency: &str) -> Result<bool> {
        let since = *lock(&ctx.memory::<WaitingSince>().0).get_or_insert_with(Instant::now);
        if since.elapsed() >= PATIENCE {
            return Ok(true);
        }
        let counts_releases = ctx.object.annotation(DEPENDS_ON_HELM_RELEASES);
        if counts_releases.is_none_or(str::is_empty) {
            return Ok(false);
        }
        let release = ctx.read(HELM_RELEASE, ctx.object.namespace(), dependency);
        Ok(release.await?.is_some_and(|it| is_released(&it)))
    }

    async fn destination(&self, ctx: &ReconcileContext) -> Result<Destination> {
        let find = async {
            let spec: CatalogApp = spec_of(&ctx.object)?;
            let identity = identity(ctx, &spec).await?;
            // If it was never taken over, chart-operator would install it again.
            if ctx.object.is_being_deleted() {
                let connection = ctx.runtime.identities.connect(&identity, ctx).await?;
                self.pause_chart(ctx, &spec, &connection.cluster()).await?;
            }
            Ok(Destination {
                identity,
                record: release_name(&ctx.object).into(),
                delete: ctx.config().options(spec.uninstall.options()),
                namespace: Some(spec.namespace),
            })
        };
        step(ctx, "target", NOT_FOUND, find).await
    }

    async fn app(&self, ctx: &ReconcileContext) -> Result<App> {
        let (object, settings) = (&ctx.object, &self.settings);
        cordon(object).map_err(|cause| Rejection::lasting("cordon-failed", cause))?;
        let spec: CatalogApp = spec_of(object).map_err(reported_as(NOT_FOUND))?;
        let others = (ctx.runtime).all_known(APP, |it| {
            it.namespace == object.namespace() || it.name == object.name()
        });
        let others = Vec::from_iter(&others);
        let validate = async { rules::check(object, &spec, &others) };
        step(ctx, "validate", NOT_FOUND, validate).await?;
        let catalog = step(ctx, "catalog", NOT_FOUND, find_catalog(ctx, &spec)).await?;
        let restrict = |restrictions: Option<Restrictions>| {
            let restrictions = restrictions.unwrap_or_default();
            rules::check_restrictions(object, &spec, &others, &restrictions, &settings.provider)
                .map_err(reported_as(NOT_FOUND))
        };
        restrict(entry_restrictions(ctx, &spec, &catalog).await?)?;
        let values = Gathered::read(ctx, object, &catalog, &settings.chart_namespace);
        let values = step(ctx, "values", UNKNOWN, values).await?;
        let search = Search {
            ctx,
            library: &self.library,
            spec: &spec,
            catalog: &catalog,
        };
        let chart = step(ctx, "chart", UNKNOWN, search.run()).await?;
        // Old versions have no entry, and a new one's may not be written yet.
        restrict(chart.restrictions)?;
        let mut app = spec.to_spec(object, chart.step, chart.directory, values.sources())?;
        app.options = match object.annotation(REQUEST).map(Request::parse) {
            Some(Ok(Request::Rollback(_))) => spec.rollback.options(),
            _ if status::is_installed(object) => spec.upgrade.options(),
            _ => spec.install.action.options(),
        };
        Ok(App {
            facts: json!({"version": chart.version, "appVersion": chart.app_version}),
            ..App::new(app, Some(settings.sync_period), ctx.config())
        })
    }

    async fn prepare(&self, ctx: &ReconcileContext, cluster: &Cluster) -> Result<()> {
        lock(&ctx.memory::<WaitingSince>().0).take();
        let prepare = async {
            let spec: CatalogApp = spec_of(&ctx.object)?;
            target::ensure_namespace(cluster, &spec.namespace, &spec.namespace_config).await?;
            self.pause_chart(ctx, &spec, cluster).await
        };
        step(ctx, "namespace", UNKNOWN, prepare).await
    }

    fn status(&self, object: &Object, report: &Report) -> Value {
        status::status(object, report)
    }

    fn recall(&self, object: &Object) -> Recalled {
        status::recall(object)
    }
}

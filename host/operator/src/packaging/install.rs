//! Keeps a PackageInstall's App at the selected version, and shows the App's state as its own.
//!
//! Until a version is found and the values fit it, the App stays what it was.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use belay_cluster::{Mode, Preconditions};
use belay_manifest::Object;
use belay_spec::schema::{sparse, stored};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::app::{MANUALLY_CONTROLLED, PACKAGE_NAME, PACKAGE_VERSION, copy_controls, derive};
use super::owned::ensure_placeholder;
use super::selection::{self, name_of, version_of};
use super::values::{self, SCHEMA_FROM};
use super::{Available, INSTALL, PACKAGE};
use crate::app::marks::{self, REQUEST};
use crate::app::{Phase, Rejection, common};
use crate::carvel::kapp_controller::KappController;
use crate::carvel::status::Summary;
use crate::carvel::{self, APP};
use crate::kind::Kind;
use crate::runtime::{Controller, ReconcileContext, Requeue, owner_reference};

const FINALIZER: &str = "finalizers.packageinstall.packaging.carvel.dev/delete";

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(flatten)]
    summary: Summary,
    /// The version that is selected.
    version: Option<String>,
    /// The version that the App was last given.
    last_attempted_version: Option<String>,
}

pub struct Installs(pub KappController);

#[async_trait]
impl Controller for Installs {
    fn kind(&self) -> Kind {
        INSTALL
    }

    fn serves(&self, _object: &Object) -> bool {
        !self.0.has_packaging()
    }

    async fn reconcile(&self, ctx: Arc<ReconcileContext>) -> Result<Requeue> {
        let (namespace, name) = (ctx.object.namespace(), ctx.object.name());
        ctx.follow(APP, namespace, Some(name)).await?;
        let mut install = Install {
            ctx: &ctx,
            app: ctx.cluster().get(&APP.scope(namespace), name).await?,
            status: stored(&ctx.object, "status"),
            next: Requeue::OnChange,
        };
        let result = match ctx.object.is_being_deleted() {
            true if install.own_app().is_none() => return ctx.let_go(FINALIZER).await,
            true => install.delete().await,
            false => install.update().await,
        };
        install.conclude(result).await
    }
}

struct Install<'a> {
    ctx: &'a ReconcileContext,
    app: Option<Object>,
    status: Status,
    next: Requeue,
}

impl Install<'_> {
    fn own_app(&self) -> Option<&Object> {
        let is_own = |app: &&Object| app.owner_uids().any(|uid| uid == self.ctx.object.uid());
        self.app.as_ref().filter(is_own)
    }

    async fn update(&mut self) -> Result<()> {
        self.ctx.add_finalizers(&[FINALIZER]).await?;
        match self.wanted_app().await {
            Ok((app, version)) => {
                self.write(app).await?;
                self.status.last_attempted_version = Some(version);
                Ok(())
            }
            // It can still be paused, or given another account.
            Err(error) => self.steer().await.and(Err(error)),
        }
    }

    async fn delete(&mut self) -> Result<()> {
        self.steer().await?;
        if let Some(app) = self.own_app().filter(|app| !app.is_being_deleted()) {
            let (cluster, scope) = (self.ctx.cluster(), APP.scope(app.namespace()));
            let same = Preconditions::same(app);
            let delete = cluster.delete(&scope, app.name(), &same, Mode::Write);
            self.app = delete.await?;
        }
        Ok(())
    }

    async fn steer(&mut self) -> Result<()> {
        let Some(mut app) = self.own_app().cloned() else {
            return Ok(());
        };
        let mut spec = Object(app.0["spec"].take());
        copy_controls(&self.ctx.object, &mut spec);
        app.set(&["spec"], spec.0);
        self.write(app).await
    }

    async fn write(&mut self, mut app: Object) -> Result<()> {
        for key in belay_dialects::DATA_ANNOTATIONS {
            app.set_annotation(key, self.ctx.object.annotation(key));
        }
        let (cluster, scope) = (self.ctx.cluster(), APP.scope(self.ctx.object.namespace()));
        let is_manual = |live: &Object| {
            live.annotation(MANUALLY_CONTROLLED).is_some() && !self.ctx.object.is_being_deleted()
        };
        self.app = Some(match &self.app {
            None => cluster.create(&scope, &app, Mode::Write).await?,
            Some(live) if *live == app || is_manual(live) => return Ok(()),
            Some(_) => cluster.update(&scope, &app, Mode::Write).await?,
        });
        Ok(())
    }

    async fn select(&mut self) -> Result<Object> {
        let (ctx, install, config) = (self.ctx, &self.ctx.object, self.ctx.config());
        let refuse = |cause| Rejection::lasting("NoMatchingVersion", cause);
        let name = belay_dialects::given(install, &["packageRef", "refName"]);
        let name =
            name.ok_or_else(|| refuse(anyhow::anyhow!("spec.packageRef.refName is missing")))?;
        let namespace = ctx.read(Kind::NAMESPACE, "", install.namespace()).await?;
        let (cluster, global) = (ctx.cluster(), &config.packaging.global_namespace);
        let available = Available::new(cluster, install.namespace(), namespace.as_deref(), global);
        for namespace in &available.namespaces {
            ctx.follow(PACKAGE, namespace, None).await?;
        }
        let packages = available.list(PACKAGE, Some(&name)).await?;
        let mut kubernetes = String::new();
        if selection::needs_kubernetes_version(install, &packages) {
            let (identity, _) = common::identity(install)?;
            let connection = ctx.runtime.identities.connect(&identity, ctx).await?;
            kubernetes = connection.cluster().version().await?;
            // Nothing announces a cluster's upgrade.
            self.next =
                Requeue::sync(config.sync_period(Some(config.packaging.default_sync_period)));
        }
        let package = selection::select(install, &packages, &kubernetes).map_err(refuse)?;
        self.status.version = Some(version_of(package).into());
        selection::refuse_downgrade(install, version_of(package)).map_err(refuse)?;
        Ok(package.clone())
    }

    /// With its version.
    async fn wanted_app(&mut self) -> Result<(Object, String)> {
        let (ctx, install) = (self.ctx, &self.ctx.object);
        let package = self.select().await?;
        let period = ctx.config().packaging.default_sync_period.0.as_secs();
        let period = format!("{}m{}s", period / 60, period % 60);
        let derived = derive(install, &package, &period);
        let derived = derived.map_err(|cause| Rejection::lasting("InvalidSpec", cause))?;
        let is_checked = values::are_checked(install, &package);
        if is_checked {
            let unchecked = values::check(ctx, &derived.spec, &package).await?;
            let is_new =
                self.status.last_attempted_version.as_deref() != Some(version_of(&package));
            if is_new && !unchecked.is_empty() {
                let keywords = unchecked.join(", ");
                let message = format!("these keywords of valuesSchema are not checked: {keywords}");
                ctx.event(true, "SchemaPartlyChecked", &message).await;
            }
        }
        let blank = APP.object("", install.name(), json!({}));
        let mut app = self.app.clone().unwrap_or(blank);
        if self.own_app().is_none() {
            let mut owners = app.items(&["metadata", "ownerReferences"]).to_vec();
            // An earlier install of this name, as after a restore, is no rival.
            owners.retain(|it| it["kind"] != install.kind() || it["name"] != install.name());
            ensure!(
                owners.iter().all(|it| it["controller"] != true),
                "App `{}` belongs to something else",
                app.name()
            );
            owners.push(owner_reference(install));
            app.set(&["metadata", "ownerReferences"], owners);
        }
        app.set(&["spec"], derived.spec);
        let schema = format!("{}/{}", package.namespace(), package.name());
        app.set_annotation(PACKAGE_NAME, Some(name_of(&package)));
        app.set_annotation(PACKAGE_VERSION, Some(version_of(&package)));
        app.set_annotation(SCHEMA_FROM, is_checked.then_some(&schema));
        if let Some(request) = install.annotation(REQUEST) {
            app.set_annotation(REQUEST, Some(request));
        }
        // With this, the App would not heed the install's `paused`.
        app.set_annotation(carvel::ADOPT, None);
        // An operator that selects the install must select its App.
        let selector = ctx.runtime.scope.selector.as_deref().unwrap_or_default();
        for key in selector.split([',', '=', '!', ' ', '(', ')']) {
            if let Some(value) = install.label(key) {
                app.set(&["metadata", "labels", key], value);
            }
        }
        for name in &derived.placeholders {
            ensure_placeholder(ctx, name).await?;
        }
        Ok((app, version_of(&package).into()))
    }

    async fn conclude(mut self, result: Result<()>) -> Result<Requeue> {
        let (ctx, install) = (self.ctx, &self.ctx.object);
        if result.as_ref().is_err_and(super::is_race) {
            return Ok(Requeue::After(std::time::Duration::from_millis(100)));
        }
        let failure = super::failure_of(ctx, &result);
        let mut summary = summary(install, self.app.as_ref(), failure.as_deref());
        summary.observed_generation = install.generation();
        let is_news = summary.useful_error_message != self.status.summary.useful_error_message;
        self.status.summary = summary;
        ctx.set_status(sparse(self.status)).await?;
        if let Some(failure) = failure.filter(|_| is_news) {
            ctx.event(true, "ReconcileFailed", &failure).await;
        }
        marks::answer(ctx).await?;
        match result {
            Err(error) if !error.is::<Rejection>() => Err(error),
            _ => Ok(self.next),
        }
    }
}

/// The install's own failure or else its App's condition.
fn summary(install: &Object, app: Option<&Object>, failure: Option<&str>) -> Summary {
    let is_current = |app: &&Object| {
        app.is_observed()
            && (app.annotation(REQUEST).is_none() || carvel::status::recall(app).is_suspended)
            && app.is_being_deleted() == install.is_being_deleted()
    };
    let mut summary = Summary::default();
    match (failure, app.filter(is_current)) {
        (Some(failure), _) => summary.enter(Phase::failed(install), failure.lines().next()),
        (None, Some(app)) => return stored(app, "status"),
        (None, None) => summary.enter(Phase::under_way(install), None),
    }
    summary.useful_error_message = failure.map(Into::into);
    summary
}

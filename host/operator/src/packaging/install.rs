//! Keeps a PackageInstall's App at the selected version, and shows the App's state as its own.
//!
//! Until a version is found and the values fit it, the App stays what it was.

use std::sync::Arc;

use anyhow::{Result, ensure};
use belay_cluster::{Mode, Preconditions};
use belay_manifest::{Object, drop_nulls};
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::app::{MANUALLY_CONTROLLED, PACKAGE_NAME, PACKAGE_VERSION, copy_controls, derive};
use super::owned::{ensure_placeholder, owner_reference};
use super::selection::{self, name_of, version_of};
use super::values::{self, SCHEMA_FROM};
use super::{Available, INSTALL, PACKAGE};
use crate::app::marks::{self, REQUEST};
use crate::app::{Rejection, common};
use crate::carvel::kapp_controller::KappController;
use crate::carvel::{self, APP};
use crate::kind::Kind;
use crate::runtime::{Controller, ReconcileContext, Requeue};

const FINALIZER: &str = "finalizers.packageinstall.packaging.carvel.dev/delete";

pub struct Installs(pub KappController);

impl Controller for Installs {
    fn kind(&self) -> Kind {
        INSTALL
    }

    fn serves(&self, _object: &Object) -> bool {
        !self.0.has_packaging()
    }

    fn reconcile(&self, ctx: Arc<ReconcileContext>) -> BoxFuture<'_, Result<Requeue>> {
        Box::pin(async move {
            let (namespace, name) = (ctx.object.namespace(), ctx.object.name());
            ctx.follow(APP, namespace, Some(name)).await?;
            let mut install = Install {
                ctx: &ctx,
                app: ctx.cluster().get(&APP.scope(namespace), name).await?,
                status: Object(ctx.object.at(&["status"]).clone()),
                next: Requeue::OnChange,
            };
            let result = match ctx.object.is_being_deleted() {
                true if install.own_app().is_none() => {
                    return ctx
                        .remove_finalizers(&[FINALIZER])
                        .await
                        .map(|()| Requeue::OnChange);
                }
                true => install.delete().await,
                false => install.update().await,
            };
            install.conclude(result).await
        })
    }
}

struct Install<'a> {
    ctx: &'a ReconcileContext,
    app: Option<Object>,
    status: Object,
    next: Requeue,
}

impl Install<'_> {
    fn own_app(&self) -> Option<&Object> {
        self.app
            .as_ref()
            .filter(|app| app.owner_uids().any(|uid| uid == self.ctx.object.uid()))
    }

    async fn update(&mut self) -> Result<()> {
        self.ctx.add_finalizers(&[FINALIZER]).await?;
        let wanted = self.wanted_app().await;
        match wanted {
            Ok((app, version)) => {
                self.write(app).await?;
                self.status.set(&["lastAttemptedVersion"], version);
                Ok(())
            }
            // It can still be paused, or given another account.
            Err(error) => self.steer().await.and(Err(error)),
        }
    }

    async fn delete(&mut self) -> Result<()> {
        self.steer().await?;
        if let Some(app) = self.own_app().filter(|app| !app.is_being_deleted()) {
            let same = Preconditions {
                uid: Some(app.uid().into()),
                resource_version: None,
            };
            let (cluster, scope) = (self.ctx.cluster(), APP.scope(app.namespace()));
            self.app = cluster
                .delete(&scope, app.name(), &same, Mode::Write)
                .await?;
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
            match self.ctx.object.annotation(key) {
                Some(value) => app.set(&["metadata", "annotations", key], value),
                None => drop(app.remove(&["metadata", "annotations", key])),
            }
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
        let available = Available::new(
            ctx.cluster(),
            install.namespace(),
            namespace.as_deref(),
            &config.packaging.global_namespace,
        );
        for namespace in &available.namespaces {
            ctx.follow(PACKAGE, namespace, None).await?;
        }
        let packages = available.list(PACKAGE, Some(&name)).await?;
        let mut kubernetes = String::new();
        if selection::needs_kubernetes_version(install, &packages) {
            let identity =
                common::destination(install, String::new(), Default::default())?.identity;
            kubernetes = ctx
                .runtime
                .identities
                .connect(&identity, ctx)
                .await?
                .cluster()
                .version()
                .await?;
            // Nothing announces a cluster's upgrade.
            self.next =
                Requeue::sync(config.sync_period(Some(config.packaging.default_sync_period)));
        }
        let package = selection::select(install, &packages, &kubernetes).map_err(refuse)?;
        self.status.set(&["version"], version_of(package));
        selection::refuse_downgrade(install, version_of(package)).map_err(refuse)?;
        Ok(package.clone())
    }

    /// With its version.
    async fn wanted_app(&mut self) -> Result<(Object, String)> {
        let (ctx, install) = (self.ctx, &self.ctx.object);
        let package = self.select().await?;
        let period = ctx.config().packaging.default_sync_period.0.as_secs();
        let derived = derive(
            install,
            &package,
            &format!("{}m{}s", period / 60, period % 60),
        );
        let derived = derived.map_err(|cause| Rejection::lasting("InvalidSpec", cause))?;
        let is_checked = values::are_checked(install, &package);
        if is_checked {
            let unchecked = values::check(ctx, &derived.spec, &package)
                .await?
                .join(", ");
            if !unchecked.is_empty()
                && install.text(&["status", "lastAttemptedVersion"]) != version_of(&package)
            {
                ctx.event(
                    true,
                    "SchemaPartlyChecked",
                    &format!("these keywords of valuesSchema are not checked: {unchecked}"),
                )
                .await;
            }
        }

        let blank = json!({"apiVersion": APP.resource().api_version(), "kind": APP.kind, "metadata": {"name": install.name()}});
        let mut app = self.app.clone().unwrap_or(Object(blank));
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
        let request = install
            .annotation(REQUEST)
            .or(self.app.as_ref().and_then(|it| it.annotation(REQUEST)));
        for (key, value) in [
            (PACKAGE_NAME, Some(name_of(&package))),
            (PACKAGE_VERSION, Some(version_of(&package))),
            (SCHEMA_FROM, is_checked.then_some(&*schema)),
            (REQUEST, request),
            // With this, the App would not heed the install's `paused`.
            (carvel::ADOPT, None),
        ] {
            match value {
                Some(value) => app.set(&["metadata", "annotations", key], value),
                None => drop(app.remove(&["metadata", "annotations", key])),
            }
        }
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
        let failure = result
            .as_ref()
            .err()
            .map(|error| format!("{:.4000}", ctx.redact(&format!("{error:#}"))));
        show(
            &mut self.status,
            install,
            self.app.as_ref(),
            failure.as_deref(),
        );
        let is_news = self.status.at(&["usefulErrorMessage"])
            != install.at(&["status", "usefulErrorMessage"]);
        ctx.set_status(self.status.0).await?;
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

/// Gives `status` the install's own failure or else its App's condition.
fn show(status: &mut Object, install: &Object, app: Option<&Object>, failure: Option<&str>) {
    let (doing, failed, words) = match install.is_being_deleted() {
        true => ("Deleting", "DeleteFailed", "Delete failed"),
        false => ("Reconciling", "ReconcileFailed", "Reconcile failed"),
    };
    let is_current = |app: &&Object| {
        app.int(&["status", "observedGeneration"]) == app.generation()
            && (app.annotation(REQUEST).is_none() || carvel::status::recall(app).is_suspended)
            && app.is_being_deleted() == install.is_being_deleted()
    };
    let shown = match (failure, app.filter(is_current)) {
        (Some(failure), _) => {
            let line = failure.lines().next();
            json!({
                "conditions": [{"type": failed, "status": "True", "message": line}],
                "friendlyDescription": format!("{words}: {}", line.unwrap_or_default()),
                "usefulErrorMessage": failure,
            })
        }
        (None, Some(app)) => app.at(&["status"]).clone(),
        (None, None) => {
            json!({"conditions": [{"type": doing, "status": "True"}], "friendlyDescription": doing})
        }
    };
    for field in ["conditions", "friendlyDescription", "usefulErrorMessage"] {
        status.set(&[field], Value::clone(&shown[field]));
    }
    status.set(&["observedGeneration"], install.generation());
    drop_nulls(&mut status.0);
}

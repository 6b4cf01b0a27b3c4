//! Carvel's packaging. A repository provides Packages, and an install makes an App of one.

mod app;
mod available;
mod definitions;
mod follow;
mod install;
mod owned;
mod repository;
mod schema;
mod selection;
mod values;

use std::sync::Arc;
use std::time::Duration;

use belay_spec::Span;
use serde::Deserialize;

pub use app::value_secrets;
pub use available::{Available, DEFAULT_GLOBAL_NAMESPACE};
pub use follow::{ask_for_run, await_outcome};
pub use selection::{DOWNGRADABLE, name_of, version_of};
pub(crate) use values::check_app;

use crate::carvel::kapp_controller::KappController;
use crate::family::{Family, rule, rules_to_serve};
use crate::kind::Kind;
use crate::runtime::ReconcileContext;
pub use crate::runtime::owner_reference;

const DATA: &str = "data.packaging.carvel.dev";
const GROUP: &str = "packaging.carvel.dev";
pub const PACKAGE: Kind = Kind::new(DATA, "v1alpha1", "Package", "packages");
pub const METADATA: Kind = Kind::new(DATA, "v1alpha1", "PackageMetadata", "packagemetadatas");
pub const INSTALL: Kind = Kind::new(GROUP, "v1alpha1", "PackageInstall", "packageinstalls");
pub const REPOSITORY: Kind = Kind::new(
    GROUP,
    "v1alpha1",
    "PackageRepository",
    "packagerepositories",
);

/// `packaging` in the operator's configuration.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Settings {
    global_namespace: String,
    default_sync_period: Span,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            global_namespace: DEFAULT_GLOBAL_NAMESPACE.into(),
            default_sync_period: Span(Duration::from_mins(10)),
        }
    }
}

impl Settings {
    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            is_legal_name(&self.global_namespace),
            "packaging.globalNamespace: it is not a legal name"
        );
        Ok(())
    }
}

pub(crate) fn family(kapp_controller: &KappController) -> Family {
    let more = vec![
        rule(
            DATA,
            "packages packagemetadatas",
            "get list watch create update delete",
        ),
        rule(crate::carvel::APP.group, "apps", "create update delete"),
        rule("", "secrets", "create"),
    ];
    Family {
        definitions: definitions::all(),
        rules: [rules_to_serve(INSTALL), rules_to_serve(REPOSITORY), more].concat(),
        // The global namespace need not be served, nor exist yet.
        cluster_rules: vec![
            rule(DATA, PACKAGE.plural, "get list watch"),
            rule("", "namespaces", "get list watch"),
        ],
        controllers: vec![
            Arc::new(repository::Repositories(kapp_controller.clone())),
            Arc::new(install::Installs(kapp_controller.clone())),
        ],
        ..Family::default()
    }
}

/// Someone else has written in between, which calls for another reconcile and no report.
fn is_race(error: &anyhow::Error) -> bool {
    (error.downcast_ref::<belay_cluster::Error>()).is_some_and(|it| it.has_code(409))
}

/// What a status may say of an error.
fn failure_of(ctx: &ReconcileContext, result: &anyhow::Result<()>) -> Option<String> {
    let error = result.as_ref().err()?;
    Some(format!("{:.4000}", ctx.redact(&format!("{error:#}"))))
}

/// Whether a custom resource may have this name.
pub(crate) fn is_legal_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_legal = |part: &str| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|c| is_plain(c) || c == '-')
    };
    name.len() <= 253 && name.split('.').all(is_legal)
}

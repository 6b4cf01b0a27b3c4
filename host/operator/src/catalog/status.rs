//! An App's status, in app-operator's fields and words.

use belay_dialects::giantswarm::Store;
use belay_manifest::Object;
use belay_spec::schema::{Time, sparse, stored};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::app::{DEGRADED, Failure, Phase, Recalled, Rejection, Report};

pub const NOT_FOUND: &str = "resource-not-found";
pub const PULL_FAILED: &str = "chart-pull-failed";
pub const UNKNOWN: &str = "unknown-error";
pub const WAITING: &str = "Waiting for dependencies to be installed";
pub const CORDON_UNTIL: &str = "app-operator.giantswarm.io/cordon-until";
pub const CORDON_REASON: &str = "app-operator.giantswarm.io/cordon-reason";
pub const DEPLOYED: &str = "deployed";
const FAILED: &str = "failed";
/// app-operator hands these to the Chart, which stops its release just as well.
pub const CHART_CORDON_UNTIL: &str = "chart-operator.giantswarm.io/cordon-until";
pub const CHART_CORDON_REASON: &str = "chart-operator.giantswarm.io/cordon-reason";
const CORDONED: &str = "cordoned";
const NOT_INSTALLED: &str = "not-installed";
const UNDER_WAY: [&str; 3] = ["pending-install", "pending-upgrade", "uninstalling"];

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    version: String,
    app_version: String,
    release: Release,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Release {
    status: String,
    reason: Option<String>,
    last_deployed: Option<Time>,
}

pub fn merge_failed(store: Store) -> &'static str {
    match store {
        Store::ConfigMap => "configmap-merge-failed",
        Store::Secret => "secret-merge-failed",
    }
}

/// Gives an error its word in the status, unless it has one. The run is retried.
pub fn reported_as(reason: &'static str) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |error| match error.is::<Rejection>() {
        true => error,
        false => Rejection::passing(reason, error),
    }
}

pub fn word_of(app: &Object) -> &str {
    app.text(&["status", "release", "status"])
}

pub fn reason_of(app: &Object) -> &str {
    app.text(&["status", "release", "reason"])
}

/// The status on one line, if it has any.
pub fn describe(app: &Object) -> Option<String> {
    let version = app.text(&["status", "version"]);
    match (word_of(app), reason_of(app)) {
        ("", _) => None,
        (DEPLOYED, "") => Some(format!("version {version} is deployed")),
        (word, "") => Some(word.into()),
        (word, reason) => Some(format!("{word}: {reason}")),
    }
}

pub fn is_installed(app: &Object) -> bool {
    !app.text(&["status", "version"]).is_empty()
}

/// The versions are those of what is installed, so only a success changes them.
pub fn status(app: &Object, report: &Report) -> Value {
    let is_installed = is_installed(app);
    let pending = UNDER_WAY[usize::from(is_installed)];
    let (word, reason) = match (&report.failure, report.phase) {
        (Some(failure), _) => {
            let word = match failure.reason {
                "FetchFailed" => PULL_FAILED,
                "InvalidSpec" | "IdentityFailed" => UNKNOWN,
                own if own.starts_with(char::is_lowercase) => own,
                _ => FAILED,
            };
            (word, failure.message.clone())
        }
        (None, Phase::Succeeded) => (DEPLOYED, String::new()),
        (None, Phase::Suspended) if app.annotation(CORDON_UNTIL).is_none_or(str::is_empty) => {
            (CORDONED, report.message.clone())
        }
        (None, Phase::Suspended) => {
            let [until, why] =
                [CORDON_UNTIL, CORDON_REASON].map(|it| app.annotation(it).unwrap_or_default());
            let reason = format!("until {until}: {why}");
            (CORDONED, reason.trim_end_matches([':', ' ']).into())
        }
        (None, Phase::Blocked) => {
            let obstacles = report.message.split_once(": ").map_or("", |it| it.1);
            let word = if is_installed { pending } else { NOT_INSTALLED };
            (word, format!("{WAITING}: {obstacles}"))
        }
        (None, Phase::Deleting) => (UNDER_WAY[2], report.message.clone()),
        (None, _) => (pending, report.message.clone()),
    };
    let mut status: Status = stored(app, "status");
    if report.phase == Phase::Succeeded {
        let fact = |field| report.facts[field].as_str().unwrap_or_default().into();
        (status.version, status.app_version) = (fact("version"), fact("appVersion"));
    }
    let release = &mut status.release;
    if report.made_revision || (word == DEPLOYED && release.last_deployed.is_none()) {
        release.last_deployed = Some(Timestamp::now().into());
    }
    (release.status, release.reason) = (word.into(), (!reason.is_empty()).then_some(reason));
    sparse(status)
}

pub fn recall(app: &Object) -> Recalled {
    let word = word_of(app);
    let [wanted, installed] =
        ["spec", "status"].map(|it| app.text(&[it, "version"]).trim_start_matches('v'));
    let has_failed =
        !["", DEPLOYED, CORDONED, NOT_INSTALLED].contains(&word) && !UNDER_WAY.contains(&word);
    Recalled {
        is_ready: word == DEPLOYED && wanted == installed,
        was_ready: word == DEPLOYED || (word == CORDONED && is_installed(app)),
        has_deployed: is_installed(app),
        is_degraded: reason_of(app).starts_with(DEGRADED),
        is_suspended: word == CORDONED,
        deploy_failure: Failure::in_deploying("DeployFailed", reason_of(app))
            .filter(|_| word == FAILED),
        failure: has_failed.then(|| reason_of(app).into()),
        ..Recalled::default()
    }
}

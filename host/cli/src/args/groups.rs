//! The flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use belay_directives::{ChangeFilter, Check};
use belay_pipeline::Grant;
use belay_spec::{Span, filter_from_json};
use clap::{ArgAction, Args};

use super::Filters;

#[derive(Args)]
pub struct AppName {
    /// The app's name
    #[arg(short = 'a', long = "app", value_name = "APP")]
    pub name: String,
}

#[derive(Args, Clone, Default)]
pub struct Keyless {
    /// Require a keyless cosign signature that this OIDC provider vouched for
    #[arg(long, value_name = "URL", requires_all = ["cosign_subject", "trusted_root"], hide_short_help = true)]
    pub cosign_issuer: Option<String>,
    /// The keyless signer's e-mail address or URL; * stands for anything
    #[arg(
        long,
        value_name = "NAME",
        requires = "cosign_issuer",
        hide_short_help = true
    )]
    pub cosign_subject: Option<String>,
    /// Sigstore's trusted_root.json, for keyless signatures
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub trusted_root: Option<PathBuf>,
}

#[derive(Args, Clone, Default)]
pub struct Input {
    /// A file, a directory, an archive, a URL, oci://REFERENCE, REPOSITORY.git//DIR?ref=REF, or - for standard input; repeatable
    #[arg(short, long = "file", value_name = "FILE")]
    pub files: Vec<String>,
    /// A chart of the repository --repo, or REPOSITORY/NAME of one that Helm has added
    #[arg(long, value_name = "NAME")]
    pub chart: Option<String>,
    /// The URL of the chart's repository; or URL=DIR, to read that git repository from a directory
    #[arg(long, value_name = "URL")]
    pub repo: Vec<String>,
    /// The version, or range of versions, of the chart or oci:// source, or a git ref [default: the highest]
    #[arg(long, value_name = "RANGE")]
    pub version: Option<String>,
    /// The user for the server that the sources are on
    #[arg(long, value_name = "USER", hide_short_help = true)]
    pub username: Option<String>,
    /// The password for --username [default: $BELAY_PASSWORD]
    #[arg(long, value_name = "PASSWORD", hide_short_help = true)]
    pub password: Option<String>,
    /// Further certificate authorities to trust for the sources' server
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub ca_file: Option<PathBuf>,
    /// Allow the sources' server to be reached without TLS
    #[arg(long, hide_short_help = true)]
    pub plain_http: bool,
    /// Require a cosign signature by this public key of each source in a registry; repeatable
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub cosign_key: Vec<PathBuf>,
    #[command(flatten)]
    pub keyless: Keyless,
    /// Public keys of PGP or SSH, of which one must have signed each git source's commit or tag
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub git_signers: Option<PathBuf>,
    /// A templater plugin; repeat it to chain several
    #[arg(short, long = "templater", value_name = "NAME")]
    pub templaters: Vec<String>,
    /// A file of values for the first templater, or with a NAME: prefix for a later one
    #[arg(long, value_name = "FILE")]
    pub values: Vec<String>,
    /// Set a value; it overrides the files of --values
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Set a value that is always a string
    #[arg(long, value_name = "KEY=VALUE")]
    pub set_string: Vec<String>,
    /// Set a value from JSON
    #[arg(long, value_name = "KEY=JSON", hide_short_help = true)]
    pub set_json: Vec<String>,
    /// Set a value to a file's content
    #[arg(long, value_name = "KEY=FILE", hide_short_help = true)]
    pub set_file: Vec<String>,
    /// A file of keys for a templater that is granted them, such as age identities for sops
    #[arg(long = "secret-input", value_name = "FILE", hide_short_help = true)]
    pub secret_inputs: Vec<String>,
    /// Replace a templater's permissions with some of lookup, fetch, read-above, resolve-image, secret-inputs and render, or none
    #[arg(
        long = "grant",
        value_name = "NAME@DIGEST=PERMISSIONS",
        hide_short_help = true
    )]
    pub grants: Vec<Grant>,
    /// Set one of a templater's own options
    #[arg(long = "option", value_name = "NAME.KEY=VALUE")]
    pub options: Vec<String>,
    /// Where a YAML key is repeated, warn and use its last value
    #[arg(long, action = ArgAction::Set)]
    pub allow_duplicate_keys: Option<bool>,
}

/// All that `deploy` takes beside the app's name.
#[derive(Args)]
pub struct DeployFlags {
    #[command(flatten)]
    pub input: Input,
    /// After a failure, deploy the last good revision; the exit code is still 1
    #[arg(long, action = ArgAction::Set)]
    pub rollback_on_failure: Option<bool>,
    #[command(flatten)]
    pub change: Change,
    #[command(flatten)]
    pub safety: SafetyFlags,
    #[command(flatten)]
    pub transform: TransformFlags,
    #[command(flatten)]
    pub filters: Filters,
    #[command(flatten)]
    pub extras: Extras,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Planning")]
pub struct SafetyFlags {
    /// Create the app's namespace if it is missing; it is not deleted with the app
    #[arg(long, action = ArgAction::Set)]
    pub create_namespace: Option<bool>,
    /// Dry-run every object, even those that the record shows to be unchanged
    #[arg(long)]
    pub recheck: bool,
    /// Run no hooks
    #[arg(long, action = ArgAction::Set)]
    pub no_hooks: Option<bool>,
    /// Prune workloads and Services before the other changes, instead of once the app is up
    #[arg(long, action = ArgAction::Set)]
    pub prune_first: Option<bool>,
    /// Accept input without objects, and so prune them all
    #[arg(long, action = ArgAction::Set)]
    pub dangerous_allow_empty_list_of_resources: Option<bool>,
    /// Take objects that belong to another app or tool
    #[arg(long, action = ArgAction::Set)]
    pub dangerous_override_ownership_of_existing_resources: Option<bool>,
    /// When overriding ownership, take objects only from these apps of the same namespace
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "APP",
        hide_short_help = true
    )]
    pub ownership_override_allowed_apps: Vec<String>,
    /// Prune Namespaces and CRDs even if others' objects go with them
    #[arg(long, action = ArgAction::Set)]
    pub dangerous_allow_cascade: Option<bool>,
    /// Destroy the claims, volumes and other stored data that a prune or a replacement would keep
    #[arg(long, action = ArgAction::Set)]
    pub dangerous_allow_data_loss: Option<bool>,
    /// Treat every APIService as ready, and skip objects whose API is down
    #[arg(long, hide_short_help = true, action = ArgAction::Set)]
    pub dangerous_ignore_failing_api_services: Option<bool>,
    /// The `update-strategy` of objects that have none
    #[arg(long, value_name = "STRATEGY", hide_short_help = true)]
    pub apply_default_update_strategy: Option<String>,
}

/// What changes the input, or the app's record, on the way.
#[derive(Args)]
#[command(next_help_heading = "Scope")]
pub struct TransformFlags {
    /// Add and update, but never delete
    #[arg(short, long, action = ArgAction::Set)]
    pub patch: Option<bool>,
    /// Regenerate the remembered values whose keys contain this; * stands for any text
    #[arg(long, value_name = "PATTERN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub rotate: Vec<String>,
    /// Give a chart no values, in place of the last revision's
    #[arg(long)]
    pub reset_values: bool,
    /// The release name that templaters see, from now on [default: the app's first name]
    #[arg(long, value_name = "NAME")]
    pub release_name: Option<String>,
    /// Where objects that name no namespace go, from now on [default: -n, or where they were before a rename]
    #[arg(long, value_name = "NAMESPACE", hide_short_help = true)]
    pub release_namespace: Option<String>,
    /// Put every namespaced object in this namespace
    #[arg(long, value_name = "NAMESPACE")]
    pub into_ns: Option<String>,
    /// Move objects between namespaces; every namespace then needs an entry
    #[arg(long, value_delimiter = ',', value_parser = pair, value_name = "FROM=TO", hide_short_help = true)]
    pub map_ns: Vec<(String, String)>,
    /// Refuse objects outside -n, --into-ns, --map-ns and what the next three flags allow
    #[arg(long, hide_short_help = true)]
    pub allow_check: bool,
    /// With --allow-check: allow this namespace
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "NAMESPACE",
        hide_short_help = true
    )]
    pub allow_ns: Vec<String>,
    /// With --allow-check and no --allow-ns: allow every namespace
    #[arg(long, hide_short_help = true)]
    pub allow_all_ns: bool,
    /// With --allow-check: allow cluster-scoped objects
    #[arg(long, hide_short_help = true)]
    pub allow_cluster: bool,
    /// Make only the changes that match: `and`, `or`, `not`, `ops`, `newResource`, `existingResource`
    #[arg(long, value_name = "JSON", value_parser = filter_from_json::<ChangeFilter>, hide_short_help = true)]
    pub diff_filter: Option<ChangeFilter>,
    /// A label for the app's record; its value cannot change later
    #[arg(long, value_delimiter = ',', value_parser = pair, value_name = "KEY=VALUE", hide_short_help = true)]
    pub labels: Vec<(String, String)>,
    /// If the app does not exist, take over the one of this name
    #[arg(long, value_name = "APP", hide_short_help = true)]
    pub prev_app: Option<String>,
    /// In an app from kapp, add kapp's label to the selectors of new objects
    #[arg(long, default_value_t = true, action = ArgAction::Set, hide_short_help = true)]
    pub default_label_scoping_rules: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Checks and logs")]
pub struct Extras {
    /// Before confirming, run PermissionValidation, CRDUpgradeSafety or both
    #[arg(long, value_delimiter = ',', value_name = "CHECK")]
    pub preflight: Option<Vec<Check>>,
    /// Show the logs of pods annotated `belay.dev/deploy-logs`
    #[arg(long, default_value_t = true, action = ArgAction::Set, hide_short_help = true)]
    pub logs: bool,
    /// Show the logs of all the app's pods
    #[arg(long)]
    pub logs_all: bool,
    /// Write the app's label, kinds and last change to a JSON file
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub app_metadata_file_output: Option<PathBuf>,
    /// A deploy never deletes what controllers have made
    #[arg(long = "apply-ignored", hide = true)]
    _apply_ignored: bool,
}

/// What every command that changes an app takes.
#[derive(Args)]
pub struct Change {
    /// Show each object's diff [default: updates only, on a terminal]
    #[arg(short = 'c', long, action = ArgAction::Set)]
    pub diff_changes: Option<bool>,
    /// Show the plan and stop
    #[arg(long, action = ArgAction::Set)]
    pub diff_run: Option<bool>,
    #[command(flatten)]
    pub display: Display,
    /// Wait until objects are up, or gone [default: true]
    #[arg(long, help_heading = "Waiting", action = ArgAction::Set)]
    pub wait: Option<bool>,
    /// Also wait until the pods of what is deleted have gone [default: in deleting an app from kapp]
    #[arg(long, help_heading = "Waiting", action = ArgAction::Set, hide_short_help = true)]
    pub wait_ignored: Option<bool>,
    #[command(flatten)]
    pub waiting: Waiting,
    #[command(flatten)]
    pub applying: Applying,
}

#[derive(Args, Clone)]
pub struct Display {
    /// Without applying, exit 3 if an object would be written or deleted, and 2 if not
    #[arg(long)]
    pub diff_exit_status: bool,
    /// Unchanged lines around each change; -1 for all
    #[arg(
        long,
        default_value_t = 2,
        value_name = "LINES",
        allow_negative_numbers = true,
        hide_short_help = true
    )]
    pub diff_context: i32,
    /// Apply the Config's diffMaskRules; Secrets are masked in any case
    #[arg(long, default_value_t = true, action = ArgAction::Set, hide_short_help = true)]
    pub diff_mask: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Waiting")]
pub struct Waiting {
    /// Fail if no object becomes ready for this long [default: 15m]
    #[arg(long, value_name = "DURATION")]
    pub wait_timeout: Option<Span>,
    /// Fail once an object has been degraded for this long [default: 2m]
    #[arg(long, value_name = "DURATION")]
    pub wait_degraded_timeout: Option<Span>,
    /// Require each object to stay up, with no container restarting, for this long [default: 0s]
    #[arg(long, value_name = "DURATION")]
    pub wait_stable: Option<Span>,
    /// Watch each new container that has no readiness or startup probe for this long [default: 5s]
    #[arg(long, env = "BELAY_WAIT_UNPROBED", value_name = "DURATION")]
    pub wait_unprobed: Option<Span>,
    /// Fail once one object has taken this long; 0s for no limit [default: 0s]
    #[arg(long, value_name = "DURATION", hide_short_help = true)]
    pub wait_resource_timeout: Option<Span>,
    /// Stop at the first failed wait, rather than go on with what does not depend on it [default: true]
    #[arg(long, action = ArgAction::Set, hide_short_help = true)]
    pub exit_early_on_wait_error: Option<bool>,
}

#[derive(Args)]
#[command(next_help_heading = "Applying")]
pub struct Applying {
    #[command(flatten)]
    pub locking: Locking,
    /// How many revisions to keep [default: 10]
    #[arg(long, visible_alias = "app-changes-max-to-keep", value_name = "COUNT", value_parser = clap::value_parser!(u16).range(..=1000))]
    pub history_max: Option<u16>,
    /// How long to retry an unreachable webhook [default: --wait-timeout]
    #[arg(long, value_name = "DURATION", hide_short_help = true)]
    pub apply_timeout: Option<Span>,
    /// Writes in flight at once [default: 48]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..), hide_short_help = true)]
    pub apply_concurrency: Option<u16>,
    /// Stop at the first failed write, rather than go on with what does not depend on it [default: true]
    #[arg(long, action = ArgAction::Set, hide_short_help = true)]
    pub exit_early_on_apply_error: Option<bool>,
    /// After success, exit 3 if an object was written or deleted, and 2 if not
    #[arg(long, hide_short_help = true)]
    pub apply_exit_status: bool,
}

#[derive(Args)]
pub struct Locking {
    /// How long to wait while another command holds the app's lock
    #[arg(long, default_value = "5m", value_parser = parse_duration, value_name = "DURATION")]
    pub lock_timeout: Duration,
    /// Stop the command that holds the lock, rather than wait for it
    #[arg(long)]
    pub take_lock: bool,
    /// Change an app that an operator deploys, though it may undo that
    #[arg(long, hide_short_help = true)]
    pub dangerous_override_operator: bool,
}

/// Longer than a century is as good as for ever, and could overflow a clock.
pub(super) fn parse_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);
    Ok(humantime::parse_duration(text)?.min(CENTURY))
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.is_empty())
        .ok_or("it needs a name, `=` and a value")?;
    Ok((key.into(), value.into()))
}

//! The commands, and the flags that are their own.

use std::path::PathBuf;

use belay_cluster::Since;
use belay_directives::ChangeFilter;
use belay_spec::{Age, Selector, filter_from_json};
use clap::{ArgAction, Args, Subcommand, ValueEnum};
use jiff::Timestamp;

use super::{
    AppName, Change, DeployFlags, Display, Filters, Input, Locking, SafetyFlags, TransformFlags,
    Waiting,
};

#[derive(Subcommand)]
pub enum Command {
    /// Render, show the changes, apply them, wait until the app is up, and prune
    #[command(aliases = ["d", "dep"])]
    Deploy(Box<Deploy>),
    /// Show what a deploy would change; takes no lock and stores nothing
    Diff(Box<Diff>),
    /// Print the rendered documents; needs no cluster
    Render(Box<Render>),
    /// Say whether each object in a file is ready; needs no cluster
    Check(Check),
    /// Delete an app's objects and its records
    #[command(alias = "del")]
    Delete(Box<Delete>),
    /// Show an app's objects and whether they are ready
    #[command(aliases = ["i", "is", "insp"])]
    Inspect(Box<Inspect>),
    /// List apps
    #[command(visible_alias = "ls", alias = "l")]
    List(List),
    /// Print the logs of an app's pods
    Logs(Logs),
    /// List an app's revisions, or compare two
    History(History),
    /// Print the values, the manifests or the notes of a revision, with secrets masked
    Get(super::Get),
    /// Show how the cluster differs from the newest revision; exits 3 if it does
    Drift(super::Drift),
    /// List the keys of an app's generated values, for `deploy --rotate`
    Remembered(Remembered),
    /// Deploy an earlier revision again
    Rollback(Box<Rollback>),
    /// Wait until an app is up
    Wait(Wait),
    /// Work with many apps at once: a stack file, a helmfile, or a Flux or Argo CD repository
    #[command(subcommand)]
    Stack(Box<super::stack::Command>),
    /// List, write, test, publish and install plugins
    #[command(subcommand)]
    Plugin(super::Plugin),
    /// Install or run the operator
    #[command(subcommand)]
    Operator(super::Operator),
    /// List, pause, reconcile and roll back the operator's Apps
    #[command(subcommand)]
    App(super::App),
    /// Install Carvel packages, and manage their repositories
    #[command(subcommand, alias = "pkg")]
    Package(super::Package),
    /// Show the values of Giant Swarm Apps
    #[command(subcommand)]
    Catalog(super::Catalog),
    /// Give an app another name, or move its records to another namespace
    Rename(Rename),
    /// Rebuild an app's lost or damaged records
    Repair(super::Repair),
    /// Delete an app's records, and leave its objects
    Forget(super::LetGo),
    /// Hand an app over to Helm as a release, with its values
    GiveBack(super::LetGo),
    /// Print the label that selects an app's objects
    Label(AppName),
    /// Deploy or delete one app for each subdirectory
    #[command(subcommand, aliases = ["ag", "appgroup"])]
    AppGroup(AppGroup),
    /// kapp's name for an app's history
    #[command(subcommand, aliases = ["ac", "app-changes", "appchange", "appchanges"])]
    AppChange(AppChange),
    /// Print the built-in kapp Config
    DeployConfig,
    /// Print the script that completes Belay's commands in a shell
    Completion { shell: clap_complete::Shell },
    /// Write the completions, manual pages and precompiled plugins for a binary in PREFIX/bin
    SupportFiles { prefix: PathBuf },
    /// Print Belay's version
    Version,
}

/// clap makes no group of a struct that has another flattened into it.
fn input_flags() -> Vec<clap::Id> {
    let command = Input::augment_args(clap::Command::new("input"));
    command
        .get_arguments()
        .map(|it| it.get_id().clone())
        .collect()
}

#[derive(Args)]
pub struct Deploy {
    /// The app's name
    #[arg(short, long, required_unless_present_any = ["plan", "app_file"])]
    pub app: Option<String>,
    /// Run the App resource in this file; -a chooses among several, and other flags override it
    #[arg(long, value_name = "FILE", conflicts_with = "plan")]
    pub app_file: Option<String>,
    /// Apply a plan saved by `diff --out`, without asking, unless the cluster has changed since
    #[arg(long, value_name = "FILE", conflicts_with_all = ["SafetyFlags", "TransformFlags", "Filters"], conflicts_with_all = input_flags())]
    pub plan: Option<PathBuf>,
    #[command(flatten)]
    pub flags: DeployFlags,
}

#[derive(Args)]
pub struct Diff {
    /// The app's name
    #[arg(short, long, required_unless_present = "app_file")]
    pub app: Option<String>,
    /// Run the App resource in this file; -a chooses among several, and other flags override it
    #[arg(long, value_name = "FILE")]
    pub app_file: Option<String>,
    #[command(flatten)]
    pub input: Input,
    /// Save the plan for `deploy --plan`; the file holds the app's Secrets
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// `markdown` is a comment for a pull request, of at most 60,000 bytes
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    pub format: Format,
    /// Implied; accepted so that a deploy's arguments can be reused
    #[arg(short = 'c', long = "diff-changes", hide = true, action = ArgAction::Set)]
    _diff_changes: Option<bool>,
    #[command(flatten)]
    pub display: Display,
    #[command(flatten)]
    pub safety: SafetyFlags,
    #[command(flatten)]
    pub transform: TransformFlags,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Markdown,
}

#[derive(Args)]
pub struct Render {
    /// The app's name, for templaters that use it [default: app]
    #[arg(short, long)]
    pub app: Option<String>,
    /// Run the App resource in this file; -a chooses among several, and other flags override it
    #[arg(long, value_name = "FILE")]
    pub app_file: Option<String>,
    #[command(flatten)]
    pub input: Input,
    /// The Kubernetes version to render for
    #[arg(long, value_name = "VERSION")]
    pub kube_version: Option<String>,
}

#[derive(Args)]
pub struct Check {
    /// A file, a directory, a URL, or - for standard input; repeatable
    #[arg(short, long = "file", required = true, value_name = "FILE")]
    pub files: Vec<String>,
    /// Show which rules abstained before the one that decided
    #[arg(long)]
    pub explain: bool,
}

#[derive(Args)]
pub struct Delete {
    #[command(flatten)]
    pub app: AppName,
    /// If the app does not exist, delete the one of this name
    #[arg(long, value_name = "APP", hide_short_help = true)]
    pub prev_app: Option<String>,
    #[command(flatten)]
    pub flags: DeleteFlags,
}

#[derive(Args)]
pub struct DeleteFlags {
    /// Run no hooks
    #[arg(long, action = ArgAction::Set)]
    pub no_hooks: Option<bool>,
    /// Delete Namespaces and CRDs even if others' objects go with them
    #[arg(long, action = ArgAction::Set)]
    pub dangerous_allow_cascade: Option<bool>,
    /// Keep all stored data, as a prune does [default: keep what the app did not make]
    #[arg(long)]
    pub keep_data: bool,
    /// Also destroy the stored data that the app has only adopted, or that its hooks made
    #[arg(long, action = ArgAction::Set)]
    pub dangerous_allow_data_loss: Option<bool>,
    /// Forget objects whose API is down, rather than fail
    #[arg(long, action = ArgAction::Set, hide_short_help = true)]
    pub dangerous_ignore_failing_api_services: Option<bool>,
    /// In an app from kapp, also delete the claims that its StatefulSets have made
    #[arg(long, hide_short_help = true)]
    pub apply_ignored: bool,
    /// Make only the deletions that match: `and`, `or`, `not`, `ops`, `existingResource`
    #[arg(long, value_name = "JSON", value_parser = filter_from_json::<ChangeFilter>, hide_short_help = true)]
    pub diff_filter: Option<ChangeFilter>,
    /// A delete updates nothing; accepted so that a deploy's arguments can be reused
    #[arg(long = "apply-default-update-strategy", hide = true)]
    _update_strategy: Option<String>,
    #[command(flatten)]
    pub change: Change,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Args)]
pub struct Inspect {
    /// The app's name, or `label:KEY=VALUE` for whatever has that label
    #[arg(short, long)]
    pub app: String,
    /// Show what controllers have made from each object, down to pods
    #[arg(short, long)]
    pub tree: bool,
    /// Print the objects themselves, with Secrets masked
    #[arg(long, conflicts_with = "tree")]
    pub raw: bool,
    /// With --raw, keep `metadata.managedFields`
    #[arg(long, requires = "raw")]
    pub managed_fields: bool,
    /// Print each object's status
    #[arg(long, conflicts_with_all = ["tree", "raw"])]
    pub status: bool,
    /// Skip objects whose API is down
    #[arg(long, action = ArgAction::Set, hide_short_help = true)]
    pub dangerous_ignore_failing_api_services: Option<bool>,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Args)]
pub struct List {
    /// List the apps of every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only apps whose labels all of these selectors match
    #[arg(long, value_name = "SELECTOR")]
    pub filter_labels: Vec<Selector>,
    /// Only apps younger (5m-) or older (500h+) than this
    #[arg(long, value_name = "AGE")]
    pub filter_age: Option<Age>,
    /// Print only these columns, without a header
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        ignore_case = true,
        conflicts_with = "json"
    )]
    pub column: Vec<Column>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Column {
    Name,
    Namespace,
}

#[derive(Args)]
pub struct Logs {
    /// The app's name, or `label:KEY=VALUE` for whatever has that label
    #[arg(short, long)]
    pub app: String,
    /// Keep printing, new pods and restarted containers included
    #[arg(short, long)]
    pub follow: bool,
    /// How many earlier lines of each container; -1 for all [default: 10, or all with --since]
    #[arg(long, allow_negative_numbers = true)]
    pub lines: Option<i32>,
    /// Only lines of the last DURATION, or since a date or time
    #[arg(long, value_parser = since, value_name = "DURATION|TIME")]
    pub since: Option<Since>,
    /// Show each restarted container's log from before its restart
    #[arg(short, long, conflicts_with = "follow")]
    pub previous: bool,
    /// Only pods whose names contain this, or match it if it has a %
    #[arg(short = 'm', long, value_name = "TEXT")]
    pub pod_name: Option<String>,
    /// Only this container; repeatable
    #[arg(short, long, value_delimiter = ',', value_name = "NAME")]
    pub container_name: Vec<String>,
}

#[derive(Args)]
pub struct History {
    #[command(flatten)]
    pub app: AppName,
    /// Show how the manifests of two revisions differ
    #[arg(long, num_args = 2, value_names = ["FROM", "TO"], action = ArgAction::Set, conflicts_with_all = ["before", "after"])]
    pub diff: Vec<u64>,
    /// Only revisions before this date or time
    #[arg(long, value_parser = moment, value_name = "TIME")]
    pub before: Option<Timestamp>,
    /// Only revisions after this date or time
    #[arg(long, value_parser = moment, value_name = "TIME")]
    pub after: Option<Timestamp>,
}

fn since(text: &str) -> Result<Since, &'static str> {
    let span = super::groups::parse_duration(text).map(Since::Ago);
    span.or_else(|_| moment(text).map(Since::Time))
        .map_err(|_| "it reads like 15m, 2026-01-10 or 2026-01-10T12:15:25Z")
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    text.parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse())
        .map_err(|_| "a time reads like 2026-01-10 or 2026-01-10T12:15:25Z")
}

#[derive(Args)]
pub struct Remembered {
    #[command(flatten)]
    pub app: AppName,
    /// Only keys that contain this; * stands for any text
    pub pattern: Option<String>,
}

#[derive(Args)]
pub struct Rollback {
    #[command(flatten)]
    pub app: AppName,
    /// The revision to deploy [default: the last good one before the current]
    pub revision: Option<u64>,
    #[command(flatten)]
    pub change: Change,
    #[command(flatten)]
    pub safety: SafetyFlags,
}

#[derive(Args)]
pub struct Wait {
    #[command(flatten)]
    pub app: AppName,
    #[command(flatten)]
    pub waiting: Waiting,
}

#[derive(Args)]
pub struct Rename {
    #[command(flatten)]
    pub app: AppName,
    /// The app's new name
    #[arg(long, value_name = "APP", required_unless_present = "new_namespace")]
    pub new_name: Option<String>,
    /// The new namespace of its records; its objects stay where they are
    #[arg(long, value_name = "NAMESPACE")]
    pub new_namespace: Option<String>,
    #[command(flatten)]
    pub locking: Locking,
}

#[derive(Subcommand)]
pub enum AppGroup {
    /// Deploy each subdirectory as the app GROUP-NAME, then delete the group's other apps
    #[command(aliases = ["d", "dep"])]
    Deploy {
        /// The group's name
        #[arg(short, long)]
        group: String,
        /// The directory whose subdirectories are the apps
        #[arg(short, long, value_name = "DIR")]
        directory: PathBuf,
        #[command(flatten)]
        flags: Box<DeployFlags>,
    },
    /// Delete every app of a group
    Delete {
        /// The group's name
        #[arg(short, long)]
        group: String,
        #[command(flatten)]
        flags: Box<DeleteFlags>,
    },
}

#[derive(Subcommand)]
pub enum AppChange {
    /// The same as `history`
    #[command(visible_alias = "ls", alias = "l")]
    List(History),
    /// Drop the oldest revisions
    Gc {
        #[command(flatten)]
        app: AppName,
        /// How many to keep; the newest and the last good one always stay
        #[arg(long, default_value_t = 10, value_name = "COUNT")]
        max: usize,
        #[command(flatten)]
        locking: Locking,
    },
}

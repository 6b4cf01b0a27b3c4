//! The commands that install and run the operator, and steer its Apps.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Subcommand, ValueEnum};

use super::Change;
use super::groups::parse_duration;

#[derive(Subcommand)]
pub enum Operator {
    /// Deploy the operator, by default into the namespace belay-system
    Install(Box<InstallOperator>),
    /// Reconcile Apps until stopped
    Run {
        #[command(flatten)]
        scope: OperatorScope,
        /// Serve /metrics, /healthz and /readyz at HOST:PORT or :PORT
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<String>,
    },
}

#[derive(Args)]
pub struct OperatorScope {
    /// Also serve kapp-controller's resources
    #[arg(long)]
    pub carvel: bool,
    /// Also serve Giant Swarm's Apps and Catalogs
    #[arg(long)]
    pub giantswarm: bool,
    /// Serve only these namespaces, and need permissions only there
    #[arg(long, value_delimiter = ',', value_name = "NAMESPACE")]
    pub namespaces: Vec<String>,
    /// Serve only the resources whose labels match
    #[arg(long, value_name = "SELECTOR")]
    pub selector: Option<String>,
    /// The operator's configuration
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Args)]
pub struct InstallOperator {
    #[command(flatten)]
    pub scope: OperatorScope,
    /// Install only the CRDs, for an operator that runs elsewhere
    #[arg(long, conflicts_with_all = ["image", "image_pull_secrets", "replicas"])]
    pub crds_only: bool,
    /// The operator's image, in a registry of yours; `./dev image` makes and pushes it
    #[arg(long, required_unless_present = "crds_only")]
    pub image: Option<String>,
    /// A Secret in the operator's namespace with credentials for that registry; may be repeated
    #[arg(long = "image-pull-secret", value_name = "NAME")]
    pub image_pull_secrets: Vec<String>,
    /// How many replicas share the Apps
    #[arg(long, default_value_t = 1, value_name = "COUNT")]
    pub replicas: u16,
    /// Print the manifests and stop; needs no cluster
    #[arg(long)]
    pub print: bool,
    /// The Kubernetes version to print for, if it is older than 1.31
    #[arg(long, value_name = "VERSION", requires = "print")]
    pub kube_version: Option<String>,
    #[command(flatten)]
    pub change: Change,
}

#[derive(Subcommand)]
pub enum App {
    /// List App resources
    #[command(alias = "ls")]
    List {
        /// List those of every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        /// Only those of this API
        #[arg(long, value_enum)]
        api: Option<Api>,
    },
    /// Show an App's status, and what its last reconciliation did
    Get(AppResource),
    /// Reconcile an App now, even if it was rolled back
    Kick {
        #[command(flatten)]
        ask: Ask,
        /// If it now names another cluster or namespace, leave its objects where they are
        #[arg(long)]
        leave_behind: bool,
    },
    /// Let the plan that waits for approval go ahead
    Approve {
        #[command(flatten)]
        ask: Ask,
        /// The plan's id, as `belay app get` shows it
        #[arg(long, value_name = "ID")]
        plan: String,
    },
    /// Stop reconciling it
    Pause(AppResource),
    /// Undo a pause or a cancel
    Resume(AppResource),
    /// Go back to an earlier revision, until the App renders something else
    Rollback {
        #[command(flatten)]
        ask: Ask,
        /// [default: the last good one before the current]
        #[arg(long, value_name = "NUMBER")]
        revision: Option<u64>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Api {
    Belay,
    Carvel,
    Giantswarm,
}

#[derive(Args)]
pub struct AppResource {
    /// The App's name
    #[arg(required_unless_present = "app")]
    pub name: Option<String>,
    /// The App's name, given as a flag
    #[arg(short, long, conflicts_with = "name", value_name = "NAME")]
    pub app: Option<String>,
    /// The App's API, if several have an App of that name
    #[arg(long, value_enum)]
    pub api: Option<Api>,
}

#[derive(Args)]
pub struct Ask {
    #[command(flatten)]
    pub app: AppResource,
    /// Wait until the operator has done it
    #[arg(long, default_value_t = true, action = ArgAction::Set)]
    pub wait: bool,
    /// Stop waiting after this long
    #[arg(long, default_value = "15m", value_parser = parse_duration, value_name = "DURATION")]
    pub wait_timeout: Duration,
}

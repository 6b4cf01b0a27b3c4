//! `belay package`, with kctrl's spellings.

use std::path::PathBuf;
use std::time::Duration;

use belay_operator::packaging::DEFAULT_GLOBAL_NAMESPACE;
use clap::{ArgAction, Args, Subcommand};

use super::groups::parse_duration;

#[derive(Subcommand)]
pub enum Package {
    /// Show the packages that can be installed
    #[command(subcommand, alias = "a")]
    Available(AvailablePackages),
    /// Install a package, or change an install, and wait until it is up
    Install(PackageInstall),
    /// Show and change what is installed
    #[command(subcommand, aliases = ["i", "pkgi"])]
    Installed(InstalledPackages),
    /// Show and change where packages come from
    #[command(subcommand, aliases = ["r", "repo"])]
    Repository(PackageRepositories),
}

#[derive(Subcommand)]
pub enum AvailablePackages {
    /// List the packages, or the versions of one
    #[command(alias = "ls")]
    List {
        /// List this package's versions
        #[arg(short, long, value_name = "NAME")]
        package: Option<String>,
        /// With `false`, list every version of every package
        #[arg(long, default_value_t = true, action = ArgAction::Set)]
        summary: bool,
        #[command(flatten)]
        place: Everywhere,
        #[command(flatten)]
        global: GlobalPackages,
    },
    /// Describe a package, or one version of it
    Get {
        /// The package
        #[arg(short, long, value_name = "NAME[/VERSION]")]
        package: String,
        /// List the values that it takes
        #[arg(long)]
        values_schema: bool,
        /// Write their defaults to a file
        #[arg(long, value_name = "FILE")]
        default_values_file_output: Option<PathBuf>,
        #[command(flatten)]
        global: GlobalPackages,
    },
}

#[derive(Subcommand)]
pub enum InstalledPackages {
    /// List the installs
    #[command(alias = "ls")]
    List(Everywhere),
    /// Show an install's status
    Get {
        #[command(flatten)]
        install: InstallName,
        /// Write its values, which are secret, to a file
        #[arg(long, value_name = "FILE")]
        values_file_output: Option<PathBuf>,
    },
    /// Wait until an install is reconciled, and exit 1 if that fails
    Status(InstallAction),
    /// The same as `package install`
    Create(PackageInstall),
    /// Change an install that exists
    Update(PackageInstall),
    /// Stop reconciling it
    Pause(InstallName),
    /// Reconcile an install now, and undo a pause
    Kick(InstallAction),
    /// Delete an install, what it has deployed, and what `package install` made for it
    Delete {
        #[command(flatten)]
        action: InstallAction,
        /// Leave what it has deployed
        #[arg(long)]
        noop: bool,
    },
}

#[derive(Subcommand)]
pub enum PackageRepositories {
    /// List the repositories
    #[command(alias = "ls")]
    List(Everywhere),
    /// Show a repository's status
    Get(RepositoryName),
    /// Add a repository, or change one, and wait for its packages
    Add(RepositorySource),
    /// Change a repository that exists
    Update(RepositorySource),
    /// Fetch a repository now, and undo a pause
    Kick(RepositoryAction),
    /// Delete a repository and its packages; what is installed stays
    Delete(RepositoryAction),
}

#[derive(Args)]
pub struct Everywhere {
    /// List those of every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

#[derive(Args)]
pub struct GlobalPackages {
    /// The namespace whose packages are available in all namespaces
    #[arg(long, default_value = DEFAULT_GLOBAL_NAMESPACE, value_name = "NAMESPACE", hide_short_help = true)]
    pub global_namespace: String,
}

#[derive(Args)]
pub struct WaitFlags {
    /// Wait until the operator has done it
    #[arg(long, default_value_t = true, action = ArgAction::Set)]
    pub wait: bool,
    /// Stop waiting after this long
    #[arg(long, default_value = "30m", value_parser = parse_duration, value_name = "DURATION")]
    pub wait_timeout: Duration,
}

#[derive(Args)]
pub struct InstallName {
    /// The install's name
    #[arg(short = 'i', long = "package-install")]
    pub name: String,
}

#[derive(Args)]
pub struct InstallAction {
    #[command(flatten)]
    pub install: InstallName,
    #[command(flatten)]
    pub waiting: WaitFlags,
}

#[derive(Args)]
pub struct PackageInstall {
    #[command(flatten)]
    pub action: InstallAction,
    /// The package
    #[arg(short, long, value_name = "NAME")]
    pub package: Option<String>,
    /// A version, or constraints to follow such as `>=1.2.0 <2.0.0` [default: the highest now]
    #[arg(short, long)]
    pub version: Option<String>,
    /// Allow a lower version than the last, until the next change without this flag
    #[arg(long)]
    pub allow_downgrade: bool,
    /// Values, in place of the earlier ones; repeatable, the later wins; - for stdin
    #[arg(long, value_name = "FILE")]
    pub values_file: Vec<PathBuf>,
    /// With `false`, drop the earlier values
    #[arg(long, default_value_t = true, action = ArgAction::Set, conflicts_with = "values_file")]
    pub values: bool,
    /// A ytt overlay or a directory of them, in place of the earlier ones; repeatable
    #[arg(long, value_name = "PATH")]
    pub ytt_overlay_file: Vec<PathBuf>,
    /// With `false`, drop the earlier overlays
    #[arg(long, default_value_t = true, action = ArgAction::Set, conflicts_with = "ytt_overlay_file")]
    pub ytt_overlays: bool,
    /// Deploy as this account [default: ask, and then make one that is a cluster admin]
    #[arg(long, value_name = "NAME")]
    pub service_account_name: Option<String>,
    /// Print the resources, values included, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub global: GlobalPackages,
}

#[derive(Args)]
pub struct RepositoryName {
    /// The repository's name
    #[arg(short = 'r', long = "repository")]
    pub name: String,
}

#[derive(Args)]
pub struct RepositoryAction {
    #[command(flatten)]
    pub repository: RepositoryName,
    #[command(flatten)]
    pub waiting: WaitFlags,
}

#[derive(Args)]
pub struct RepositorySource {
    #[command(flatten)]
    pub action: RepositoryAction,
    /// Its imgpkg bundle; without a tag or digest, the highest version is followed
    #[arg(long, value_name = "REFERENCE")]
    pub url: String,
    /// Follow the highest tag within these constraints
    #[arg(long, value_name = "CONSTRAINTS")]
    pub semver_tag_constraints: Option<String>,
    /// A pull Secret in the repository's namespace
    #[arg(long, value_name = "NAME")]
    pub secret_ref: Option<String>,
    /// Create the namespace if it is missing
    #[arg(long)]
    pub create_namespace: bool,
    /// Print the resource, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

//! The flags of the commands that take a stack to its clusters.

use std::path::PathBuf;

use clap::{ArgAction, Args};

use super::{Base, StackInput};
use crate::args::{Change, DeleteFlags, Display, Format, SafetyFlags};

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    pub input: StackInput,
    #[command(flatten)]
    pub base: Base,
    /// Also plan to delete the apps that have left the stack
    #[arg(long, conflicts_with = "base")]
    pub prune: bool,
    /// Save the plan for `stack deploy --plan`; the file holds the apps' Secrets
    #[arg(long, value_name = "FILE", conflicts_with = "base")]
    pub out: Option<PathBuf>,
    /// `markdown` is a comment for a pull request, of at most 60,000 bytes
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    pub format: Format,
    #[command(flatten)]
    pub display: Display,
    #[command(flatten)]
    pub safety: SafetyFlags,
}

#[derive(Args)]
pub struct Scale {
    /// Also delete the apps that have left the stack, and keep their data
    #[arg(long)]
    pub prune: bool,
    /// How many apps may be under way at once, waiting ones included [default: 256]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub concurrency: Option<u16>,
}

#[derive(Args)]
pub struct Deploy {
    #[command(flatten)]
    pub input: StackInput,
    /// Apply a plan saved by `stack diff --out`, without asking, unless a cluster has changed since
    #[arg(long, value_name = "FILE", conflicts_with_all = ["StackInput", "SafetyFlags", "prune"])]
    pub plan: Option<PathBuf>,
    #[command(flatten)]
    pub scale: Scale,
    /// Take an app that fails back to its last good revision; the exit code is still 1
    #[arg(long, action = ArgAction::Set)]
    pub rollback_on_failure: Option<bool>,
    #[command(flatten)]
    pub change: Change,
    #[command(flatten)]
    pub safety: SafetyFlags,
}

#[derive(Args)]
pub struct Delete {
    #[command(flatten)]
    pub input: StackInput,
    #[command(flatten)]
    pub scale: Scale,
    #[command(flatten)]
    pub flags: DeleteFlags,
}

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    pub input: StackInput,
    /// Dry-run every object, even those that the record shows to be unchanged
    #[arg(long)]
    pub recheck: bool,
    /// `markdown` is a comment of at most 60,000 bytes
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    pub format: Format,
    #[command(flatten)]
    pub display: Display,
}

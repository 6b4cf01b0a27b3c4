//! The flags that compare a stack with an earlier commit.

use clap::Args;

use super::StackInput;
use crate::args::{Display, Format};

#[derive(Args)]
#[group(skip)]
pub struct Base {
    /// Only the apps that differ from where this branch left REF; uses no cluster, and no key, login or variable unless asked
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// With --base, fetch with your logins for git, Helm and registries, which the branch can then use
    #[arg(long, requires = "base")]
    pub allow_logins: bool,
}

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    pub input: StackInput,
    #[command(flatten)]
    pub base: Base,
    /// `markdown` is a comment for a pull request, of at most 60,000 bytes
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    pub format: Format,
    #[command(flatten)]
    pub display: Display,
}

//! The flags that compare a stack with an earlier commit.

use clap::Args;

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

//! The commands for stacks.

mod base;
mod input;
mod running;

use clap::{Args, Subcommand};

pub use base::Base;
pub use input::StackInput;
pub use running::{Delete, Deploy, Diff, Scale, Status};

#[derive(Subcommand)]
pub enum Command {
    /// List the apps in the order of their dependencies; needs no cluster
    #[command(visible_alias = "ls")]
    List(Preview),
    /// Print the objects of each app; needs no cluster
    Render(Preview),
    /// Show what a deploy would change; takes no lock and stores nothing
    Diff(Box<Diff>),
    /// Show one plan for all apps, and deploy each once those that it needs are up
    Deploy(Box<Deploy>),
    /// Say whether each app is up, and whether it has drifted; writes nothing
    Status(Box<Status>),
    /// Delete the apps, each after those that need it
    Delete(Box<Delete>),
    /// Pin each chart range, tag and git ref in the stack's lock file; needs no cluster
    Lock(StackInput),
    /// Print the JSON Schema of a stack file, for editors
    Schema,
}

impl Command {
    /// Whether its JSON has a result even if it stops early.
    pub fn plans(&self) -> bool {
        matches!(
            self,
            Self::Diff(_) | Self::Deploy(_) | Self::Status(_) | Self::Delete(_)
        )
    }
}

#[derive(Args)]
pub struct Preview {
    #[command(flatten)]
    pub input: StackInput,
    #[command(flatten)]
    pub base: Base,
}

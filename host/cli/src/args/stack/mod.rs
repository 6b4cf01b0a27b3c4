//! The commands for stacks.

mod base;
mod input;

use clap::{Args, Subcommand};

pub use base::{Base, Diff};
pub use input::StackInput;

#[derive(Subcommand)]
pub enum Command {
    /// List the apps in the order of their dependencies; needs no cluster
    #[command(visible_alias = "ls")]
    List(Preview),
    /// Print the objects of each app; needs no cluster
    Render(Preview),
    /// Show what would change
    Diff(Diff),
    /// Pin each chart range, tag and git ref in the stack's lock file; needs no cluster
    Lock(StackInput),
    /// Print the JSON Schema of a stack file, for editors
    Schema,
}

#[derive(Args)]
pub struct Preview {
    #[command(flatten)]
    pub input: StackInput,
    #[command(flatten)]
    pub base: Base,
}

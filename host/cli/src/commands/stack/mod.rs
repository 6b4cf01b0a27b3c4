//! `belay stack`.

mod base;
mod front;
mod input;
mod lock;
mod preview;
mod rollout;
mod running;

use anyhow::Result;

pub use front::Terminal;
pub use rollout::Rollout;

use super::run::Exit;
use crate::args::stack::Command;
use crate::{Session, show};

pub async fn run(command: Command, session: &Session) -> Result<Exit> {
    match command {
        Command::List(args) => preview::list(&args, session).await,
        Command::Render(args) => preview::render(&args, session).await,
        Command::Diff(args) => Box::pin(running::diff(*args, session)).await,
        Command::Deploy(args) => Box::pin(running::deploy(*args, session)).await,
        Command::Status(args) => Box::pin(running::status(*args, session)).await,
        Command::Delete(args) => Box::pin(running::delete(*args, session)).await,
        Command::Lock(input) => lock::run(&input, session).await,
        Command::Schema => {
            show::print(&format!("{:#}\n", belay_stack::file::schema())).map(|()| Exit::Success)
        }
    }
}

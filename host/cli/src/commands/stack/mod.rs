//! `belay stack`.

mod base;
mod input;
mod lock;
mod preview;

use anyhow::Result;

use super::run::Exit;
use crate::args::stack::Command;
use crate::{Session, show};

pub async fn run(command: Command, session: &Session) -> Result<Exit> {
    match command {
        Command::List(args) => preview::list(&args, session).await,
        Command::Render(args) => preview::render(&args, session).await,
        Command::Diff(args) => base::diff(&args, session).await,
        Command::Lock(input) => lock::run(&input, session).await,
        Command::Schema => {
            show::print(&format!("{:#}\n", belay_stack::file::schema())).map(|()| Exit::Success)
        }
    }
}

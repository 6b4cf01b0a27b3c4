//! One function for each command.

mod app;
mod catalog;
mod change;
mod check;
mod custody;
mod described;
mod distribution;
mod group;
mod input;
mod look;
mod offline;
mod operated;
mod operator;
mod options;
mod package;
mod plugin;
mod records;
mod run;
mod running;
mod stack;

use std::process::ExitCode;

use anyhow::Result;

use crate::Session;
use crate::args::{AppChange, Command};

pub async fn run(command: Command, session: &Session) -> Result<ExitCode> {
    match command {
        Command::Deploy(args) => return change::deploy(*args, session).await.map(Into::into),
        Command::Diff(args) => return change::diff(*args, session).await.map(Into::into),
        Command::Delete(args) => {
            let earlier = args.prev_app.as_deref();
            let exit = change::delete(&args.app.name, earlier, &args.flags, session).await?;
            return Ok(exit.into());
        }
        Command::Rollback(args) => return change::rollback(*args, session).await.map(Into::into),
        Command::Wait(args) => return change::wait(args, session).await.map(Into::into),
        Command::AppGroup(args) => return group::run(args, session).await.map(Into::into),
        Command::Operator(it) => return operator::run(it, session).await.map(Into::into),
        Command::Stack(it) => return stack::run(*it, session).await.map(Into::into),
        Command::Drift(args) => return running::drift(args, session).await.map(Into::into),
        Command::Get(args) => running::get(args, session).await?,
        Command::Repair(args) => custody::repair(args, session).await?,
        Command::Forget(args) => custody::let_go(args, false, session).await?,
        Command::GiveBack(args) => custody::let_go(args, true, session).await?,
        Command::App(command) => app::run(command, session).await?,
        Command::Render(args) => offline::render(*args, session).await?,
        Command::Check(args) => check::check(args, session).await?,
        Command::DeployConfig => offline::deploy_config(session)?,
        Command::Completion { shell } => distribution::completion(shell)?,
        Command::SupportFiles { prefix } => distribution::support_files(&prefix)?,
        Command::Version => offline::version(session)?,
        Command::Inspect(args) => look::inspect(*args, session).await?,
        Command::Logs(args) => look::logs(args, session).await?,
        Command::List(args) => records::list(args, session).await?,
        Command::History(args) | Command::AppChange(AppChange::List(args)) => {
            records::history(args, session).await?
        }
        Command::AppChange(AppChange::Gc { app, max, locking }) => {
            records::shorten_history(&app.name, max, &locking, session).await?
        }
        Command::Remembered(args) => records::remembered(args, session).await?,
        Command::Rename(args) => records::rename(args, session).await?,
        Command::Label(app) => records::label(&app.name, session).await?,
        Command::Package(command) => package::run(command, session).await?,
        Command::Catalog(command) => catalog::run(command, session).await?,
        Command::Plugin(command) => plugin::run(command, session).await?,
    }
    Ok(ExitCode::SUCCESS)
}

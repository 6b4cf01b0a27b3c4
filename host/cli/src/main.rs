//! The `belay` binary: arguments and presentation.

mod args;
mod commands;
mod session;
mod show;

use std::process::ExitCode;

use args::{Cli, Command};
use clap::error::ContextKind;
use session::Session;

/// A key or a kubeconfig that starts with dashes is taken for a flag, which clap would quote.
fn without_content(usage: clap::Error) -> clap::Error {
    let argument = usage.get(ContextKind::InvalidArg).map(ToString::to_string);
    match argument.is_some_and(|it| belay_manifest::looks_like_content(&it)) {
        true => clap::Error::raw(
            usage.kind(),
            "an argument seems to hold a file's content; pass the file's path\n",
        ),
        false => usage,
    }
}

fn main() -> ExitCode {
    let cli = match Cli::read(std::env::args_os()) {
        Ok(cli) => cli,
        Err(usage) => {
            let usage = without_content(usage);
            let _ = usage.print();
            // clap's own code for wrong usage, 2, means "no changes" here.
            return ExitCode::from(u8::from(usage.use_stderr()));
        }
    };
    let session = Session::new(cli.global);
    let plans = matches!(
        cli.command,
        Command::Deploy(_)
            | Command::Diff(_)
            | Command::Delete(_)
            | Command::Rollback(_)
            | Command::Wait(_)
            | Command::AppGroup(_)
    ) || matches!(&cli.command, Command::Stack(it) if it.plans());
    belay_sandbox::leave_room_for_plugins();
    let runtime = tokio::runtime::Runtime::new();
    let result = match &runtime {
        Ok(runtime) => runtime.block_on(commands::run(cli.command, &session)),
        Err(error) => Err(anyhow::anyhow!("cannot start: {error}")),
    };
    session.progress.close();
    let code = result.unwrap_or_else(|error| {
        if session.json && plans && !show::has_printed() {
            // The error goes to stderr in any case.
            let _ = show::print_json(&session.attempt.ended_by(&error));
        }
        show::error(&error, session.json);
        ExitCode::FAILURE
    });
    // The runtime still takes signals meanwhile.
    show::outlet::finish();
    // A prompt or a plugin may still be blocking a thread.
    runtime.into_iter().for_each(|it| it.shutdown_background());
    code
}

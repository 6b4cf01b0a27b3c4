//! The command line. Flags are spelt as kapp spells them, where it has them.

mod catalog;
mod commands;
mod filters;
mod groups;
mod ignored;
mod operator;
mod package;
mod plugin;
mod records;
mod signers;
mod spelling;
pub mod stack;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, Args, CommandFactory, Parser};

pub use catalog::Catalog;
pub use commands::*;
pub use filters::Filters;
pub use groups::*;
pub use operator::*;
pub use package::*;
pub use plugin::*;
pub use records::*;
pub use signers::text;

/// Deploys an application to Kubernetes, and tells the truth about whether it is up.
#[derive(Parser)]
#[command(
    name = "belay",
    version,
    args_override_self = true,
    max_term_width = 100
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options", next_display_order = 1000)]
pub struct Global {
    /// The namespace of the app, and of objects that name none [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// Keep the app's records in this namespace instead
    #[arg(long, global = true, value_name = "NAMESPACE")]
    pub app_namespace: Option<String>,
    /// Do not ask for confirmation
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// Print JSON: the result on stdout, progress on stderr
    #[arg(long, global = true)]
    pub json: bool,
    /// Also show all that plugins log
    #[arg(long, global = true)]
    pub verbose: bool,
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, the pod's ServiceAccount]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(
        long,
        global = true,
        visible_alias = "kubeconfig-context",
        value_name = "NAME"
    )]
    pub context: Option<String>,
    /// A directory of plugins, searched before the usual places; repeatable
    #[arg(long, global = true, value_name = "DIR")]
    pub plugin_dir: Vec<PathBuf>,
    /// The kubeconfig's text, in place of a file
    #[arg(
        long,
        global = true,
        hide_short_help = true,
        value_name = "YAML",
        allow_hyphen_values = true
    )]
    pub kubeconfig_yaml: Option<String>,
    /// At most this many requests a second [default: no limit]
    #[arg(long, global = true, hide_short_help = true, value_name = "RATE")]
    pub kube_api_qps: Option<f64>,
    /// How many requests may go at once above that rate
    #[arg(
        long,
        global = true,
        hide_short_help = true,
        default_value_t = 1000,
        value_name = "COUNT"
    )]
    pub kube_api_burst: u32,
    /// Use colour on a terminal
    #[arg(long, global = true, hide_short_help = true, default_value_t = true, action = ArgAction::Set)]
    pub color: bool,
    /// On a terminal, show progress as a live tree
    #[arg(long, global = true, hide_short_help = true, default_value_t = true, action = ArgAction::Set)]
    pub tty: bool,
    /// Show warnings
    #[arg(long, global = true, hide_short_help = true, default_value_t = true, action = ArgAction::Set)]
    pub warnings: bool,
}

impl Cli {
    pub fn read(
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Self, clap::Error> {
        let mut arguments = arguments.into_iter().map(Into::into).peekable();
        let (mut command, mut switches) = (ignored::add(Self::command()), Vec::new());
        if (arguments.peek()).is_some_and(|program| Path::new(program).ends_with("kubectl-belay")) {
            command = command.bin_name("kubectl belay");
        }
        let arguments = spelling::plain(&command, arguments);
        let command = with_optional_values(command, &mut switches);
        // kapp's users write `--switch=true` and `--switch=false` for any switch.
        let mut plain: Vec<OsString> = Vec::new();
        for argument in arguments {
            let (flag, value) = argument
                .to_str()
                .and_then(|text| text.split_once('='))
                .unwrap_or_default();
            let switch = switches
                .iter()
                .find(|spellings| spellings.iter().any(|spelling| spelling == flag));
            match (switch, value) {
                (Some(_), "true") => plain.push(flag.into()),
                (Some(spellings), "false") => plain.retain(|earlier| {
                    spellings
                        .iter()
                        .all(|spelling| earlier != spelling.as_str())
                }),
                _ => plain.push(argument),
            }
        }
        clap::FromArgMatches::from_arg_matches_mut(&mut command.try_get_matches_from(plain)?)
    }
}

/// Makes each flag with a boolean value read as `--flag` or `--flag=false`, and collects the spellings of each plain switch.
fn with_optional_values(command: clap::Command, switches: &mut Vec<Vec<String>>) -> clap::Command {
    let is_boolean = |arg: &Arg| arg.get_value_parser().type_id() == std::any::TypeId::of::<bool>();
    let command = command.mut_args(|arg| match arg.get_action() {
        ArgAction::Set if is_boolean(&arg) => arg
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_name("BOOL")
            .hide_possible_values(true),
        ArgAction::SetTrue => {
            let long = arg.get_long().map(|long| format!("--{long}"));
            let short = arg.get_short().map(|short| format!("-{short}"));
            switches.push(long.into_iter().chain(short).collect());
            arg
        }
        _ => arg,
    });
    command.mut_subcommands(|subcommand| with_optional_values(subcommand, switches))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Cli, clap::Error> {
        Cli::read(format!("belay {line}").split(' '))
    }

    #[test]
    fn the_definition_is_consistent() {
        with_optional_values(ignored::add(Cli::command()), &mut Vec::new()).debug_assert();
    }

    #[test]
    fn a_saved_plan_takes_no_other_input() {
        assert!(read("deploy --plan p --wait=false").is_ok());
        for flag in [
            "--file=x",
            "--set=a=b",
            "--git-signers=x",
            "--create-namespace",
            "--filter-kind=Pod",
            "--into-ns=a",
        ] {
            assert!(read(&format!("deploy --plan p {flag}")).is_err(), "{flag}");
        }
    }

    #[test]
    fn switches_take_values_as_in_kapp() {
        for (flags, want) in [
            (
                "--yes=True --diff-changes=0 --into-ns=",
                (true, Some(false)),
            ),
            ("-cy", (true, Some(true))),
            ("--yes=true --diff-changes=false", (true, Some(false))),
            ("-y --yes=false", (false, None)),
            ("--yes=false --wait-check-interval 1s", (false, None)),
        ] {
            let Cli {
                command: Command::Deploy(deploy),
                global,
            } = read(&format!("deploy -a a -f x {flags}")).unwrap()
            else {
                panic!("{flags}")
            };
            assert_eq!(
                (global.yes, deploy.flags.change.diff_changes),
                want,
                "{flags}"
            );
        }
    }
}

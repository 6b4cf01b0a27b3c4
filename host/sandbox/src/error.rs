//! Errors that name the plugin, say what went wrong, and offer a next step.

use std::path::PathBuf;
use std::{fmt, io};

use crate::{CONTRACT_VERSIONS, Limit, Origin};

/// Messages may hold text that a plugin chose: redact and escape them for display.
#[derive(Debug, thiserror::Error)]
pub enum PluginError {
    #[error("cannot read the plugin directory `{}`", path.display())]
    Directory { path: PathBuf, source: io::Error },
    #[error("cannot read plugin `{}`", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("there is no plugin named `{name}`; there are: {}", known.join(", "))]
    Unknown { name: String, known: Vec<String> },
    #[error("cannot start the WebAssembly runtime: {0}")]
    Runtime(String),
    #[error("plugin `{name}` ({origin}) {problem}")]
    Plugin {
        name: String,
        origin: Origin,
        problem: Box<Problem>,
    },
}

/// What is wrong with one plugin. Each message continues "plugin `name` ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("is missing: this Belay was built without the wasm32-unknown-unknown target")]
    NotBuilt,
    #[error("is not a WebAssembly component")]
    NotWasm,
    #[error("is a core WebAssembly module, not a component")]
    CoreModule,
    #[error("is not a valid WebAssembly component: {0}")]
    Invalid(String),
    #[error("was built for belay:plugin@{0}, and this Belay loads {versions}", versions = CONTRACT_VERSIONS.join(", "))]
    Version(String),
    #[error("does not fit belay:plugin@{versions}: {0}", versions = CONTRACT_VERSIONS.join(", "))]
    Misfit(String),
    #[error("is no longer what was installed from {0}")]
    Changed(String),
    #[error("is not a wait rule")]
    NotARule,
    #[error("is not a templater")]
    NotATemplater,
    #[error("is not a reader")]
    NotAReader,
    #[error("exceeded its {0}")]
    Exceeded(Limit),
    #[error("cannot run: the system gives Belay no more memory")]
    NoMemory,
    #[error("panicked: {0}")]
    Panicked(String),
    #[error("crashed: {0}")]
    Trapped(String),
    /// The plugin ran properly and reported an error, usually one in its input.
    #[error("failed: {0}")]
    Failed(Failure),
}

impl PluginError {
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Plugin { problem, .. } => Some(problem),
            _ => None,
        }
    }

    /// The message, with the part that the plugin wrote put through `redact`.
    pub fn redacted(&self, redact: impl FnOnce(&str) -> String) -> String {
        let said = match self.problem() {
            Some(Problem::Panicked(text) | Problem::Trapped(text)) => text.clone(),
            Some(Problem::Failed(failure)) => failure.to_string(),
            _ => return self.to_string(),
        };
        let message = self.to_string();
        let own = message.strip_suffix(&said).unwrap_or_default();
        format!("{own}{}", redact(&said))
    }

    pub fn hint(&self) -> Option<&'static str> {
        match self {
            Self::Directory { .. } => {
                Some("a plugin directory holds one NAME.wasm for each plugin")
            }
            Self::Unknown { .. } => Some("name the directory of its .wasm file with --plugin-dir"),
            Self::Read { .. } | Self::Runtime(_) => None,
            Self::Plugin { problem, .. } => problem.hint(),
        }
    }
}

impl Problem {
    fn hint(&self) -> Option<&'static str> {
        Some(match self {
            Self::NotBuilt => {
                "run `./dev build`, or `rustup target add wasm32-unknown-unknown` and build again"
            }
            Self::NotWasm | Self::Invalid(_) => {
                "replace the file, or move it out of the plugin directory"
            }
            Self::CoreModule => "wrap it with `wasm-tools component new`",
            Self::Version(_) | Self::Misfit(_) => {
                "rebuild the plugin against this Belay's WIT, or use the Belay that it was built for"
            }
            Self::Changed(_) => "run `belay plugin install --replace` or `belay plugin remove`",
            Self::NotARule | Self::NotATemplater | Self::NotAReader => {
                "`belay plugin list` shows what each plugin is"
            }
            Self::Exceeded(limit) => limit.hint(),
            Self::NoMemory => "raise `ulimit -v`, or give the machine more memory",
            Self::Panicked(_) | Self::Trapped(_) => "this is a bug in the plugin: tell its author",
            Self::Failed(_) => return None,
        })
    }
}

/// An error that a plugin reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub message: String,
    /// Where it went wrong, then each include that led there.
    pub trace: Vec<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The text of that line.
    pub text: Option<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((place, callers)) = self.trace.split_first() else {
            return f.write_str(&self.message);
        };
        write!(f, "{place}: {}", self.message)?;
        if let Some(text) = &place.text {
            write!(f, "\n  | {text}")?;
        }
        callers
            .iter()
            .try_for_each(|caller| write!(f, "\n  from {caller}"))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.line, self.column) {
            (Some(line), Some(column)) => write!(f, "{}:{line}:{column}", self.file),
            (Some(line), None) => write!(f, "{}:{line}", self.file),
            (None, _) => f.write_str(&self.file),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_shows_its_line_and_include_chain() {
        let at = |file: &str, line, column, text: Option<&str>| Location {
            file: file.into(),
            line,
            column,
            text: text.map(Into::into),
        };
        let failure = Failure {
            message: "no such key".into(),
            trace: vec![
                at("lib.tpl", Some(3), Some(7), Some("a: {{ .b }}")),
                at("app.yaml", Some(9), None, None),
                at("Chart.yaml", None, None, None),
            ],
        };
        assert_eq!(
            failure.to_string(),
            "lib.tpl:3:7: no such key\n  | a: {{ .b }}\n  from app.yaml:9\n  from Chart.yaml"
        );
    }
}

//! Why no plan could be made or no run could start.

use std::fmt;

use belay_cluster::records::App;
use belay_manifest::{ObjectId, Origin, is_built_in_group};

pub(crate) const UNKNOWN_KIND: &str = "unknown kind";
const MOST_SHOWN: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] belay_cluster::Error),
    /// All that was found wrong, so that one run shows more than one mistake.
    #[error("{}", list(.0))]
    Refused(Vec<Problem>),
    #[error("the input has no objects")]
    Empty,
    #[error("namespace `{0}` does not exist")]
    NoNamespace(String),
    #[error("there is no app `{name}` in namespace {namespace}")]
    NoApp { name: String, namespace: String },
    #[error("the ordering rules form a cycle:\n{}", .0.join("\nmust come before "))]
    Cycle(Vec<String>),
    #[error(transparent)]
    Rule(#[from] belay_readiness::RuleError),
}

/// What is wrong with one object.
#[derive(Clone, Debug)]
pub struct Problem {
    pub origin: Option<Origin>,
    pub id: ObjectId,
    pub message: String,
    pub hint: Option<&'static str>,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(origin) = &self.origin {
            write!(f, "{origin}: ")?;
        }
        write!(
            f,
            "{}: {}",
            self.id.to_string().trim_end_matches([' ', '/']),
            self.message
        )
    }
}

fn list(problems: &[Problem]) -> String {
    let mut lines: Vec<_> = problems
        .iter()
        .take(MOST_SHOWN)
        .map(Problem::to_string)
        .collect();
    if problems.len() > MOST_SHOWN {
        lines.push(format!("and {} more", problems.len() - MOST_SHOWN));
    }
    lines.join("\n")
}

impl Error {
    pub fn no_app(app: &App) -> Self {
        Self::NoApp {
            name: app.name.clone(),
            namespace: app.namespace.clone(),
        }
    }

    /// Whether all that is wrong is that some CRDs are missing.
    pub fn lacks_only_definitions(&self) -> bool {
        let lacks =
            |it: &Problem| it.message.starts_with(UNKNOWN_KIND) && !is_built_in_group(&it.id.group);
        matches!(self, Self::Refused(problems) if problems.iter().all(lacks))
    }

    pub fn hint(&self) -> Option<&'static str> {
        match self {
            Self::Cluster(error) => error.hint(),
            Self::Refused(problems) => problems.iter().find_map(|problem| problem.hint),
            Self::Empty => Some(
                "to remove every object, use `belay delete` or --dangerous-allow-empty-list-of-resources",
            ),
            Self::NoNamespace(_) => {
                Some("pass --create-namespace, or put the Namespace in the input")
            }
            Self::NoApp { .. } => Some("`belay list -A` shows the apps of every namespace"),
            Self::Cycle(_) | Self::Rule(_) => None,
        }
    }
}

//! Which files Flux leaves out of a source: `.sourceignore`, `spec.ignore`, or else its defaults.
//!
//! Unlike in git, a later `!` brings a file back even from a directory that is left out.

use belay_sdk::template::{ErrorKind, Host};
use belay_sdk::{Failure, Value};

use super::substitute::fits;
use crate::value::Loose;

/// Of Flux's defaults, those that can hold YAML.
const DEFAULTS: &str = ".github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
    codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";

#[derive(Clone)]
struct Rule {
    /// From the source's root. `**` stands for any number of them.
    segments: Vec<String>,
    is_negated: bool,
    wants_directory: bool,
}

impl Rule {
    fn parse(line: &str, directory: &str) -> Option<Self> {
        let line = Some(line.trim_end()).filter(|it| !it.is_empty() && !it.starts_with('#'))?;
        let pattern = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
        let anywhere = (!pattern.contains('/')).then_some("**");
        let segments = directory
            .split('/')
            .chain(anywhere)
            .chain(pattern.split('/'));
        Some(Self {
            segments: segments
                .filter(|it| !it.is_empty())
                .map(Into::into)
                .collect(),
            is_negated: line.starts_with('!'),
            wants_directory: line.ends_with('/'),
        })
    }

    /// The path itself, or a directory above it.
    fn matches(&self, path: &[&str], is_directory: bool) -> bool {
        // For each count of the path's segments, whether the rule so far can have taken that many.
        let mut reached = Vec::from_iter((0..=path.len()).map(|it| it == 0));
        for segment in &self.segments {
            let first = reached.iter().position(|it| *it).unwrap_or(usize::MAX);
            let next = |count: usize| match segment.as_str() {
                "**" => count >= first,
                _ => count > 0 && reached[count - 1] && fits(segment, path[count - 1]),
            };
            reached = (0..=path.len()).map(next).collect();
        }
        let counts = |count| count < path.len() || is_directory || !self.wants_directory;
        (1..=path.len()).any(|it| reached[it] && counts(it))
    }
}

#[derive(Clone, Default)]
pub struct Rules {
    from_files: Vec<Rule>,
    from_spec: Vec<Rule>,
    /// If there are any, only these directories are checked out.
    sparse: Vec<Rule>,
}

impl Rules {
    pub fn of(source: &Value) -> Self {
        let sparse = source["sparseCheckout"].items().iter();
        let sparse = sparse
            .filter_map(|it| Rule::parse(&format!("/{}", it.text().trim_start_matches("./")), ""));
        Self {
            from_files: Vec::new(),
            from_spec: source["ignore"]
                .text()
                .lines()
                .filter_map(|it| Rule::parse(it, ""))
                .collect(),
            sparse: sparse.collect(),
        }
    }

    /// Adds those of `directory`, which is relative to `root`.
    pub fn enter(
        &mut self,
        root: &str,
        directory: &str,
        host: &mut dyn Host,
    ) -> Result<(), Failure> {
        let text = match host.read_text(&format!("{root}/{directory}/.sourceignore")) {
            Err(error) if error.kind == ErrorKind::NotFound => return Ok(()),
            read => read?,
        };
        (self.from_files).extend(text.lines().filter_map(|it| Rule::parse(it, directory)));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.from_files.is_empty() && self.from_spec.is_empty()
    }

    pub fn leave_out(&self, path: &str, is_directory: bool) -> bool {
        let path = Vec::from_iter(path.split('/').filter(|it| !it.is_empty()));
        let applies = |rule: &Rule| rule.matches(&path, is_directory);
        if !self.sparse.is_empty() && !is_directory && !self.sparse.iter().any(applies) {
            return true;
        }
        if self.is_empty() {
            return (DEFAULTS.split(' ')).any(|it| path.contains(&it.trim_end_matches('/')));
        }
        let mut all = self.from_files.iter().chain(&self.from_spec);
        all.rfind(|it| applies(it)).is_some_and(|it| !it.is_negated)
    }
}

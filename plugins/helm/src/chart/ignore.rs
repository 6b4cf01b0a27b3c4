//! `.helmignore`.

use belay_go::path;
use belay_sdk::Failure;

use belay_gotemplate::glob::Glob;

pub struct Rules(Vec<Rule>);

struct Rule {
    glob: Glob,
    is_negated: bool,
    wants_directory: bool,
    /// Whether it is matched against the whole path, rather than the last segment.
    is_anchored: bool,
}

impl Rules {
    pub fn parse(text: &str, origin: &str) -> Result<Self, Failure> {
        let lines = text
            .lines()
            .map(str::trim)
            .chain(["templates/.?*"])
            .zip(1..);
        let rules = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let parse = |(line, number)| {
            Rule::parse(line).map_err(|problem| Failure::new(problem).at(origin, number))
        };
        Ok(Self(rules.map(parse).collect::<Result<_, _>>()?))
    }

    /// Unlike in git, `!` brings nothing back: it ignores all that does not match.
    pub fn ignore(&self, name: &str, is_directory: bool) -> bool {
        self.0.iter().any(|rule| {
            let subject = if rule.is_anchored {
                name
            } else {
                path::base(name)
            };
            ((is_directory || !rule.wants_directory) && rule.glob.matches(subject))
                != rule.is_negated
        })
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self, &'static str> {
        if line.contains("**") {
            return Err("`**` cannot be used in .helmignore");
        }
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        Ok(Self {
            glob: Glob::simple(pattern.strip_prefix('/').unwrap_or(pattern))
                .ok_or("this is not a valid pattern")?,
            is_negated: line.starts_with('!'),
            wants_directory: line.ends_with('/'),
            is_anchored: pattern.contains('/'),
        })
    }
}

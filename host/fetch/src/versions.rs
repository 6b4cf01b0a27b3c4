//! Chooses a version by a range, written as charts write them: `^1.2`, `~1.2.3`, `>=1 <3 || 4.x`.

use std::cmp::Ordering;

use semver::Version;

const OPERATORS: [&str; 11] = [">=", "=>", "<=", "=<", "!=", "~>", ">", "<", "=", "~", "^"];

/// Any one of several lists of bounds, all of which must hold.
pub struct Range(Vec<Vec<Bound>>);

struct Bound {
    operator: &'static str,
    version: Version,
    /// How many of the three numbers were given, rather than left out or starred.
    given: usize,
}

impl Range {
    pub fn parse(text: &str) -> Result<Self, String> {
        let alternatives: Option<_> = text.split("||").map(bounds).collect();
        alternatives
            .map(Self)
            .ok_or_else(|| format!("`{text}` is neither a version nor a range of versions"))
    }

    /// A pre-release is admitted only by bounds of which one names a pre-release.
    fn admits(&self, version: &Version) -> bool {
        self.0.iter().any(|bounds| {
            (version.pre.is_empty() || bounds.iter().any(|bound| !bound.version.pre.is_empty()))
                && bounds.iter().all(|bound| bound.admits(version))
        })
    }
}

/// Of `offered`, the one that is spelt as `wanted` or else the highest in that range.
pub fn choose<'a>(wanted: &str, offered: &[&'a str]) -> Result<&'a str, String> {
    if let Some(exact) = offered.iter().find(|version| **version == wanted) {
        return Ok(exact);
    }
    let range = Range::parse(wanted)?;
    let mut versions: Vec<_> = offered
        .iter()
        .filter_map(|text| Some((lenient(text)?.0, *text)))
        .collect();
    versions.sort_by(|a, b| b.cmp(a));
    let best = versions.iter().find(|(version, _)| range.admits(version));
    (best.map(|(_, text)| *text)).ok_or_else(|| no_match(wanted, &versions))
}

pub use belay_spec::no_match;

/// Whether `text` names one version in full.
pub fn is_exact(text: &str) -> bool {
    lenient(text).is_some_and(|(_, given)| given == 3)
}

fn bounds(text: &str) -> Option<Vec<Bound>> {
    let (mut rest, mut bounds) = (text.trim(), Vec::<Bound>::new());
    while !rest.is_empty() {
        let (operator, after) = match rest.strip_prefix("- ") {
            Some(after) => {
                bounds.last_mut()?.operator = ">=";
                ("<=", after)
            }
            None => OPERATORS
                .into_iter()
                .find_map(|operator| Some((operator, rest.strip_prefix(operator)?)))
                .unwrap_or(("=", rest)),
        };
        let after = after.trim_start();
        let (word, after) = after.split_once([' ', ',']).unwrap_or((after, ""));
        let (version, given) = lenient(word)?;
        bounds.push(Bound {
            operator,
            version,
            given,
        });
        rest = after.trim_start_matches([' ', ',']);
    }
    (!bounds.is_empty()).then_some(bounds)
}

/// Reads `v1.2`, `1.x` and the like as the lowest such version, and counts the numbers given.
fn lenient(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let parts: Vec<_> = numbers.split('.').collect();
    let given: Vec<u64> = parts
        .iter()
        .take_while(|part| !matches!(**part, "x" | "X" | "*"))
        .map(|part| part.parse().ok())
        .collect::<Option<_>>()?;
    let [major, minor, patch] = [0, 1, 2].map(|place| given.get(place).unwrap_or(&0));
    let version = Version::parse(&format!("{major}.{minor}.{patch}{suffix}")).ok()?;
    (parts.len() <= 3).then_some((version, given.len()))
}

impl Bound {
    fn admits(&self, version: &Version) -> bool {
        let leading = |count| {
            let numbers = |of: &Version| [of.major, of.minor, of.patch].into_iter().take(count);
            numbers(version).cmp(numbers(&self.version))
        };
        let exactly = version.cmp_precedence(&self.version);
        let roughly = match self.given {
            3 => exactly,
            given => leading(given),
        };
        let from_here_keeping =
            |count: usize| exactly.is_ge() && leading(count.min(self.given)) == Ordering::Equal;
        match self.operator {
            ">=" | "=>" => exactly.is_ge(),
            "<" => exactly.is_lt(),
            ">" => roughly.is_gt(),
            "<=" | "=<" => roughly.is_le(),
            "!=" => roughly.is_ne(),
            "~" | "~>" => from_here_keeping(2),
            "^" => from_here_keeping(match (self.version.major, self.version.minor) {
                (0, 0) => 3,
                (0, _) => 2,
                _ => 1,
            }),
            _ => exactly.is_ge() && roughly.is_eq(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chooses_the_highest_version_in_range() {
        let offered: Vec<_> =
            "0.0.3 0.0.4 0.2.3 0.2.9 0.3.0 1.2.3 1.2.10 v1.9.0 1.10.0+b1 2.0.0 2.1.0-rc.1 latest"
                .split(' ')
                .collect();
        let cases = [
            ("*", "2.0.0"),
            ("latest", "latest"),
            ("1.2.3", "1.2.3"),
            ("1.9.0", "v1.9.0"),
            ("v1.10.0", "1.10.0+b1"),
            ("1.2", "1.2.10"),
            ("1.x.x", "1.10.0+b1"),
            ("~1.2.3", "1.2.10"),
            ("~1", "1.10.0+b1"),
            ("^1.2", "1.10.0+b1"),
            ("^0.2.3", "0.2.9"),
            ("^0.0.3", "0.0.3"),
            ("^0", "0.3.0"),
            (">= 1.0, < 1.9", "1.2.10"),
            (">1 <3", "2.0.0"),
            ("<=1.2", "1.2.10"),
            ("0.2 - 1.2", "1.2.10"),
            ("1.x !=1.10.0", "v1.9.0"),
            ("0.2.x || 0.0.x", "0.2.9"),
            (">=2.0.0-0", "2.1.0-rc.1"),
            ("2.x.x-0", "2.1.0-rc.1"),
        ];
        for (range, want) in cases {
            assert_eq!(choose(range, &offered), Ok(want), "{range}");
        }
        for (range, want) in [
            (">2", "the newest are 2.1.0-rc.1, 2.0.0"),
            ("1.2.3.4", "neither"),
            ("- 1", "neither"),
            ("1 ||", "neither"),
            (">=", "neither"),
        ] {
            let error = choose(range, &offered).unwrap_err();
            assert!(error.contains(want), "{range}: {error}");
        }
    }
}

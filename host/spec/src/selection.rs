//! Chooses a version as Carvel does: `>=1.2.0 <2.0.0 || 3.x`, where a bare version is exact.
//!
//! Unlike in a chart's ranges, prereleases are asked for apart, and build metadata is ordered.

use std::cmp::Ordering;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

const OPERATORS: [&str; 8] = [">=", "<=", "!=", "==", ">", "<", "=", "!"];

/// Chooses among the tags.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    /// Takes the highest version.
    pub semver: Semver,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Semver {
    /// Such as `>=1.2.0 <2.0.0`. By default, any version.
    pub constraints: String,
    /// Also consider prereleases.
    pub prereleases: Option<Prereleases>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Prereleases {
    /// Only those with one of these parts, such as `rc`.
    pub identifiers: Vec<String>,
}

/// Compares with a version or, for `1.x`, with all from that version up to `end`.
struct Bound {
    operator: &'static str,
    version: Version,
    end: Option<Version>,
}

impl Semver {
    pub fn check(&self) -> Result<(), String> {
        self.alternatives().map(drop)
    }

    /// The highest of `offered` that fits. What is not a version is passed over.
    pub fn choose<'a>(&self, offered: &[&'a str]) -> Result<&'a str, String> {
        let alternatives = self.alternatives()?;
        let parsed = offered
            .iter()
            .filter_map(|text| Some((version(text)?, *text)));
        let mut versions: Vec<_> = parsed.collect();
        versions.sort_by(|a, b| b.cmp(a));
        let fits = |version: &Version| {
            let all_admit = |bounds: &Vec<Bound>| bounds.iter().all(|it| it.admits(version));
            self.admits_prerelease(version) && alternatives.iter().any(all_admit)
        };
        let best = versions.iter().find(|(version, _)| fits(version));
        (best.map(|(_, text)| *text)).ok_or_else(|| no_match(&self.constraints, &versions))
    }

    fn admits_prerelease(&self, version: &Version) -> bool {
        version.pre.is_empty()
            || self
                .prereleases
                .as_ref()
                .is_some_and(|Prereleases { identifiers }| {
                    let is_named = |part| identifiers.iter().any(|it| it == part);
                    identifiers.is_empty() || version.pre.split('.').any(is_named)
                })
    }

    fn alternatives(&self) -> Result<Vec<Vec<Bound>>, String> {
        let text = self.constraints.trim();
        let parsed =
            (text.split("||")).map(|it| bounds(it).filter(|it| !it.is_empty() || text.is_empty()));
        (parsed.collect::<Option<_>>())
            .ok_or_else(|| format!("`{text}` is not a constraint such as `>=1.2.0 <2.0.0`"))
    }
}

fn version(text: &str) -> Option<Version> {
    Version::parse(text.strip_prefix('v').unwrap_or(text)).ok()
}

fn bounds(text: &str) -> Option<Vec<Bound>> {
    let (mut rest, mut bounds) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        let found = OPERATORS
            .into_iter()
            .find_map(|it| Some((it, rest.strip_prefix(it)?)));
        let (operator, after) = found.unwrap_or(("=", rest));
        let after = after.trim_start();
        let (word, after) = after.split_once(' ').unwrap_or((after, ""));
        let (version, end) = match version(word) {
            Some(version) => (version, None),
            None => wildcard(word).map(|(start, end)| (start, Some(end)))?,
        };
        bounds.push(Bound {
            operator,
            version,
            end,
        });
        rest = after.trim_start();
    }
    Some(bounds)
}

fn wildcard(word: &str) -> Option<(Version, Version)> {
    let numbers = word
        .strip_suffix(".x")?
        .trim_end_matches(".x")
        .trim_start_matches('v');
    let numbers: Option<Vec<u32>> = numbers.split('.').map(|it| it.parse().ok()).collect();
    let at = |major: u64, minor: u64| Version::new(major, minor, 0);
    match Vec::from_iter(numbers?.into_iter().map(u64::from))[..] {
        [major] => Some((at(major, 0), at(major + 1, 0))),
        [major, minor] => Some((at(major, minor), at(major, minor + 1))),
        _ => None,
    }
}

impl Bound {
    fn admits(&self, version: &Version) -> bool {
        let order = match &self.end {
            Some(end) if (&self.version..end).contains(&version) => Ordering::Equal,
            _ => version.cmp(&self.version),
        };
        match self.operator {
            ">=" => order.is_ge(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            "<" => order.is_lt(),
            "!=" | "!" => order.is_ne(),
            _ => order.is_eq(),
        }
    }
}

/// `versions` are in descending order.
pub fn no_match<V>(wanted: &str, versions: &[(V, &str)]) -> String {
    let newest: Vec<_> = versions.iter().take(5).map(|(_, text)| *text).collect();
    match newest.as_slice() {
        [] => "it has no versions".into(),
        _ => format!(
            "no version matches `{wanted}`; the newest are {}",
            newest.join(", ")
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chooses_the_highest_version_that_fits() {
        let offered = "main 0.9.0 v1.0.0 1.0.0+a.2 1.0.0+a.10 1.2.0 1.10.1 2.0.0-beta.1 2.0.0-rc.1";
        let offered: Vec<_> = offered.split(' ').collect();
        let cases = [
            ("", None, "1.10.1"),
            ("1.0.0", None, "v1.0.0"),
            (">= 1.0.0 <1.2.0", None, "1.0.0+a.10"),
            ("1.2.x || 0.x", None, "1.2.0"),
            ("<=1.x.x !1.10.1", None, "1.2.0"),
            (">1.0.0", Some(""), "2.0.0-rc.1"),
            (">1.0.0", Some("beta"), "2.0.0-beta.1"),
            (
                ">1.x",
                None,
                "no version matches `>1.x`; the newest are 2.0.0-rc.1",
            ),
            ("^1.2", None, "`^1.2` is not a constraint"),
            ("1.0.0 ||", None, "`1.0.0 ||` is not a constraint"),
        ];
        for (constraints, identifiers, want) in cases {
            let semver = Semver {
                constraints: constraints.into(),
                prereleases: identifiers.map(|it: &str| Prereleases {
                    identifiers: it.split_whitespace().map(Into::into).collect(),
                }),
            };
            let got = semver.choose(&offered).map_or_else(|it| it, Into::into);
            assert!(got.starts_with(want), "{constraints}: {got}");
        }
    }
}

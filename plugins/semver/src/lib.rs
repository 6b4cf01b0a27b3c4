//! Versions and ranges as Masterminds' library has them, which is looser than the standard.

use std::cmp::Ordering;
use std::fmt;

#[derive(Clone, Default)]
pub struct Version {
    pub numbers: [u64; 3],
    pub prerelease: String,
    pub metadata: String,
    pub original: String,
}

impl Version {
    /// Takes a leading `v`, and missing parts for zero.
    pub fn parse(text: &str) -> Result<Self, String> {
        let exact = Self::with_wildcards(text).filter(|_| !core(text).contains(WILDCARDS));
        exact
            .map(|(version, _)| version)
            .ok_or_else(|| format!("`{text}` is not a semantic version"))
    }

    /// Also tells how many numbers are given before the first wildcard.
    fn with_wildcards(text: &str) -> Option<(Self, usize)> {
        let (rest, metadata) = split_identifiers(text, '+')?;
        let (_, prerelease) = split_identifiers(rest, '-')?;
        if prerelease
            .split('.')
            .any(|part| part.len() > 1 && part.starts_with('0') && is_number(part))
        {
            return None;
        }
        let (mut numbers, mut given) = ([0; 3], 0);
        for (index, part) in core(text).split('.').enumerate() {
            let number = numbers.get_mut(index)?;
            if !(part.len() == 1 && part.contains(WILDCARDS)) {
                let parsed = part.parse().ok()?;
                if given == index {
                    (*number, given) = (parsed, index + 1);
                }
            }
        }
        Some((
            Self {
                numbers,
                prerelease: prerelease.into(),
                metadata: metadata.into(),
                original: text.into(),
            },
            given,
        ))
    }

    /// Whether all three numbers were written.
    pub fn is_complete(&self) -> bool {
        core(&self.original).split('.').count() == 3
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        self.numbers
            .cmp(&other.numbers)
            .then_with(|| self.precedence().cmp(&other.precedence()))
    }

    /// A release follows its prereleases, and among identifiers words follow numbers.
    fn precedence(&self) -> (bool, Vec<Result<u64, &str>>) {
        let identifiers = self
            .prerelease
            .split('.')
            .map(|part| part.parse().map_err(|_| part));
        (self.prerelease.is_empty(), identifiers.collect())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "{major}.{minor}.{patch}")?;
        let suffixes = [('-', &self.prerelease), ('+', &self.metadata)];
        suffixes
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .try_for_each(|(mark, text)| write!(f, "{mark}{text}"))
    }
}

const WILDCARDS: [char; 3] = ['x', 'X', '*'];

fn core(text: &str) -> &str {
    let text = text.strip_prefix('v').unwrap_or(text);
    text.split(['-', '+']).next().unwrap_or(text)
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn split_identifiers(text: &str, mark: char) -> Option<(&str, &str)> {
    let Some((before, after)) = text.split_once(mark) else {
        return Some((text, ""));
    };
    let is_valid = |part: &str| {
        !part.is_empty()
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    after.split('.').all(is_valid).then_some((before, after))
}

/// Alternatives, each of which is bounds that must all hold.
pub struct Range(Vec<Vec<Bound>>);

struct Bound {
    operator: &'static str,
    version: Version,
    given: usize,
}

impl Range {
    pub fn parse(text: &str) -> Result<Self, String> {
        let alternatives: Option<_> = text.split("||").map(bounds).collect();
        alternatives
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a range of versions"))
    }

    /// A prerelease fits only an alternative that names one.
    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().any(|bounds| {
            (version.prerelease.is_empty()
                || bounds
                    .iter()
                    .any(|bound| !bound.version.prerelease.is_empty()))
                && bounds.iter().all(|bound| bound.admits(version))
        })
    }
}

/// False also if either cannot be read.
pub fn satisfies(version: &str, range: &str) -> bool {
    matches!((Range::parse(range), Version::parse(version)), (Ok(range), Ok(version)) if range.contains(&version))
}

fn bounds(text: &str) -> Option<Vec<Bound>> {
    const OPERATORS: [&str; 12] = [
        ">=", "=>", "<=", "=<", "!=", "~>", ">", "<", "=", "~", "^", "",
    ];
    let (mut bounds, mut rest) = (Vec::<Bound>::new(), text.trim());
    loop {
        let mut operator = OPERATORS
            .into_iter()
            .find(|operator| rest.starts_with(operator))?;
        rest = &rest[operator.len()..];
        if let Some(upper) = rest.strip_prefix("- ") {
            bounds
                .last_mut()
                .filter(|lower| lower.operator.is_empty())?
                .operator = ">=";
            (operator, rest) = ("<=", upper);
        }
        rest = rest.trim_start();
        let (spelling, after) = rest.split_at(
            rest.find(|c: char| c == ',' || c.is_whitespace())
                .unwrap_or(rest.len()),
        );
        let (version, given) = Version::with_wildcards(spelling)?;
        bounds.push(Bound {
            operator,
            version,
            given,
        });
        if after.is_empty() {
            return Some(bounds);
        }
        rest = after.trim_start();
        rest = rest.strip_prefix(',').unwrap_or(rest).trim_start();
    }
}

impl Bound {
    fn admits(&self, version: &Version) -> bool {
        let order = version.compare(&self.version);
        let prefix = |length: usize| version.numbers[..length].cmp(&self.version.numbers[..length]);
        let within = |length: usize| order.is_ge() && prefix(length).is_eq();
        let [major, minor, _] = self.version.numbers;
        match (self.operator, self.given) {
            (">=" | "=>", _) => order.is_ge(),
            ("<", _) => order.is_lt(),
            (">", 0 | 3) => order.is_gt(),
            (">", given) => prefix(given).is_gt(),
            ("<=" | "=<", 3) => order.is_le(),
            ("<=" | "=<", 1) => prefix(1).is_le(),
            ("<=" | "=<", _) => prefix(2).is_le(),
            ("!=", 1) => prefix(1).is_ne(),
            ("!=", 2) => prefix(2).is_ne() || version.prerelease != self.version.prerelease,
            ("!=", _) => order.is_ne(),
            ("^", given) if major > 0 || given == 1 => within(1),
            ("^", given) if minor > 0 || given == 2 => within(2),
            ("^", _) => within(3),
            ("" | "=", 3) => order.is_eq(),
            (_, 0 | 3) if self.version.numbers == [0; 3] => order.is_ge(),
            (_, given) => within(given.min(2)),
        }
    }
}

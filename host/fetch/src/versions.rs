//! Chooses a version by a range, written as charts write them: `^1.2`, `~1.2.3`, `>=1 <3 || 4.x`.

pub use belay_semver::Range;
use belay_semver::Version;

/// Of `offered`, the one that is spelt as `wanted` or else the highest in that range.
pub fn choose<'a>(wanted: &str, offered: &[&'a str]) -> Result<&'a str, String> {
    if let Some(exact) = offered.iter().find(|version| **version == wanted) {
        return Ok(exact);
    }
    let range = Range::parse(wanted)
        .map_err(|_| format!("`{wanted}` is neither a version nor a range of versions"))?;
    let mut versions: Vec<_> = offered
        .iter()
        .filter_map(|text| Some((Version::parse(text).ok()?, *text)))
        .collect();
    // Builds of one version rank alike, and the choice must not depend on the order of the offer.
    let build = |it: &Version| {
        (
            semver::BuildMetadata::new(&it.metadata).ok(),
            it.original.clone(),
        )
    };
    versions.sort_by(|(a, _), (b, _)| b.compare(a).then_with(|| build(b).cmp(&build(a))));
    // A range pays no heed to builds, but one version that names its build means no other.
    let named = Version::parse(wanted.trim().trim_start_matches('=').trim_start()).ok();
    let named = named.filter(|it| !it.metadata.is_empty());
    let is_build = |it: &Version| {
        named
            .as_ref()
            .is_none_or(|named| named.metadata == it.metadata)
    };
    let best = (versions.iter()).find(|(version, _)| range.contains(version) && is_build(version));
    (best.map(|(_, text)| *text)).ok_or_else(|| no_match(wanted, &versions))
}

pub use belay_spec::no_match;

/// Whether `text` names one version in full.
pub fn is_exact(text: &str) -> bool {
    Version::parse(text).is_ok_and(|it| it.is_complete())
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
            ("v1.10.0+b1", "1.10.0+b1"),
            ("1.2", "1.2.10"),
            ("1.x.x", "1.10.0+b1"),
            ("~1.2.3", "1.2.10"),
            ("~1", "1.10.0+b1"),
            ("^1.2", "1.10.0+b1"),
            ("^0.2.3", "0.2.9"),
            ("^0.0.3", "0.0.3"),
            ("^0", "0.3.0"),
            ("~0.0.0", "2.0.0"),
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
            ("1.10.0+b2", "no version matches"),
            ("=1.10.0+b2", "no version matches"),
            ("1.2.3+b2", "no version matches"),
            ("^*", "no version matches"),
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

//! Flux's ranges of versions, such as `^1.2`, as the plain bounds by which a source selects a tag.

use belay_sdk::{Value, json};

pub fn selection(range: &str) -> Result<Value, String> {
    let alternatives: Option<Vec<_>> = range.split("||").map(bounds).collect();
    let alternatives =
        alternatives.ok_or_else(|| format!("`{range}` is not a range of versions"))?;
    let mut semver = json!({"constraints": alternatives.join(" || ")});
    if semver["constraints"]
        .as_str()
        .is_some_and(|it| it.contains('-'))
    {
        semver["prereleases"] = json!({});
    }
    Ok(json!({"semver": semver}))
}

fn bounds(text: &str) -> Option<String> {
    let text = match text.split_once(" - ") {
        Some((low, high)) => format!(">={low} <={}", high.trim()),
        None => text.replace(',', " "),
    };
    let (mut rest, mut all) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        let after = rest.trim_start_matches(['<', '>', '=', '!', '~', '^']);
        let operator = &rest[..rest.len() - after.len()];
        let (version, more) = after
            .trim_start()
            .split_once(' ')
            .unwrap_or((after.trim_start(), ""));
        all.push(bound(operator, version)?);
        rest = more.trim_start();
    }
    (!all.is_empty()).then(|| all.join(" "))
}

fn bound(operator: &str, version: &str) -> Option<String> {
    let version = version.trim_start_matches('v');
    let (numbers, suffix) = version.split_at(version.find(['-', '+']).unwrap_or(version.len()));
    let given = numbers
        .split('.')
        .take_while(|it| !matches!(*it, "x" | "X" | "*"));
    let given: Vec<u64> = given
        .map(|it| it.parse::<u32>().ok().map(u64::from))
        .collect::<Option<_>>()?;
    let spelt = |parts: &[u64]| {
        [0, 1, 2]
            .map(|it| parts.get(it).unwrap_or(&0).to_string())
            .join(".")
    };
    let low = spelt(&given) + suffix;
    // The first version that differs in one of the first `count` numbers.
    let past = |count: usize| {
        let mut parts = given[..count].to_vec();
        parts[count - 1] += 1;
        spelt(&parts) + if suffix.starts_with('-') { "-0" } else { "" }
    };
    let count = given.len();
    Some(match (operator, count) {
        (_, 4..) => return None,
        (_, 0) | (">=" | "=>", _) => format!(">={low}"),
        ("^", _) => format!(
            ">={low} <{}",
            past(
                given
                    .iter()
                    .position(|it| *it > 0)
                    .map_or(count, |it| it + 1)
            )
        ),
        ("~" | "~>", _) => format!(">={low} <{}", past(count.min(2))),
        ("" | "=" | "!=" | ">" | "<=", 3) | ("<", _) => format!("{operator}{low}"),
        ("" | "=", _) => format!(">={low} <{}", past(count)),
        (">", _) => format!(">={}", past(count)),
        ("<=", _) => format!("<{}", past(count)),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_becomes_bounds() {
        let cases = [
            ("*", Some(">=0.0.0")),
            ("^1.2", Some(">=1.2.0 <2.0.0")),
            ("^0.2.3", Some(">=0.2.3 <0.3.0")),
            ("~1.2.3", Some(">=1.2.3 <1.3.0")),
            ("1.x", Some(">=1.0.0 <2.0.0")),
            (">= 1.0.0-0, <2", Some(">=1.0.0-0 <2.0.0")),
            ("1.2 - 1.4", Some(">=1.2.0 <1.5.0")),
            ("v1.2.3", Some("1.2.3")),
            ("main", None),
        ];
        for (range, want) in cases {
            assert_eq!(bounds(range).as_deref(), want, "{range}");
        }
    }
}

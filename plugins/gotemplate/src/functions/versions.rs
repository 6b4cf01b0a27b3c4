//! Semantic versions.

use std::cmp::Ordering;

use belay_semver::{Range, Version};

use super::call::{Call, text, truth};
use super::{Function, Outcome, fixed};
use crate::template::Param::{self, Str};
use crate::value::{IntType, Object, Value};

const TYPE: &str = "*semver.Version";
const VERSION: Param = Param::Named(TYPE);

pub const FUNCTIONS: &[Function] = &[
    fixed("semver", &[Str], |c| Ok(object(Version::parse(&c.str(0))?))),
    fixed("semverCompare", &[Str, Str], |c| {
        truth(Range::parse(&c.str(0))?.contains(&Version::parse(&c.str(1))?))
    }),
    fixed("semver.Version.Major", &[], |c| number(c, 0)),
    fixed("semver.Version.Minor", &[], |c| number(c, 1)),
    fixed("semver.Version.Patch", &[], |c| number(c, 2)),
    fixed("semver.Version.Prerelease", &[], |c| {
        text(&this(c)?.prerelease)
    }),
    fixed("semver.Version.Metadata", &[], |c| text(&this(c)?.metadata)),
    fixed("semver.Version.Original", &[], |c| text(&this(c)?.original)),
    fixed("semver.Version.String", &[], |c| text(this(c)?.to_string())),
    fixed("semver.Version.Compare", &[VERSION], |c| {
        Ok(Value::int(order(c)? as i64))
    }),
    fixed("semver.Version.Equal", &[VERSION], |c| {
        truth(order(c)?.is_eq())
    }),
    fixed("semver.Version.LessThan", &[VERSION], |c| {
        truth(order(c)?.is_lt())
    }),
    fixed("semver.Version.LessThanEqual", &[VERSION], |c| {
        truth(order(c)?.is_le())
    }),
    fixed("semver.Version.GreaterThan", &[VERSION], |c| {
        truth(order(c)?.is_gt())
    }),
    fixed("semver.Version.GreaterThanEqual", &[VERSION], |c| {
        truth(order(c)?.is_ge())
    }),
    fixed("semver.Version.IncMajor", &[], |c| increment(c, 0)),
    fixed("semver.Version.IncMinor", &[], |c| increment(c, 1)),
    fixed("semver.Version.IncPatch", &[], |c| increment(c, 2)),
    fixed("semver.Version.SetPrerelease", &[Str], |c| {
        changed(Version {
            prerelease: c.str(1).into(),
            ..this(c)?.clone()
        })
    }),
    fixed("semver.Version.SetMetadata", &[Str], |c| {
        changed(Version {
            metadata: c.str(1).into(),
            ..this(c)?.clone()
        })
    }),
];

fn object(version: Version) -> Value {
    let text = version.to_string();
    let data = Some(Value::text(&text));
    Object {
        type_name: TYPE,
        text: Some(text),
        data,
        state: Some(Box::new(version)),
        ..Object::default()
    }
    .into()
}

fn this<'a>(c: &Call<'a, '_>) -> Result<&'a Version, String> {
    c.state(0)
}

fn number(c: &Call, index: usize) -> Outcome {
    Ok(Value::Int(this(c)?.numbers[index] as i64, IntType::Uint64))
}

fn order(c: &Call) -> Result<Ordering, String> {
    Ok(this(c)?.compare(c.state(1)?))
}

fn changed(version: Version) -> Outcome {
    let prefix = if version.original.starts_with('v') {
        "v"
    } else {
        ""
    };
    Ok(object(Version::parse(&format!("{prefix}{version}"))?))
}

/// The next patch after a prerelease is its release.
fn increment(c: &Call, index: usize) -> Outcome {
    let Version {
        mut numbers,
        prerelease,
        original,
        ..
    } = this(c)?.clone();
    numbers[index] = numbers[index].saturating_add((index < 2 || prerelease.is_empty()).into());
    numbers[index + 1..].fill(0);
    changed(Version {
        numbers,
        original,
        ..Version::default()
    })
}

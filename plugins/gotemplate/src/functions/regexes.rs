//! Regular expressions.

use bstr::ByteSlice;

use super::call::{Call, text, truth};
use super::{Function, Outcome, fixed};
use crate::limits::{MAX_LIST_ITEMS, check_text};
use crate::template::Param::{Int, Str};
use crate::value::{List, ListType, Value};

pub const FUNCTIONS: &[Function] = &[
    fixed("regexMatch", &[Str, Str], |c| {
        truth(is_match(c).unwrap_or(false))
    }),
    fixed("mustRegexMatch", &[Str, Str], |c| truth(is_match(c)?)),
    fixed("regexFind mustRegexFind", &[Str, Str], |c| {
        let found = c.world.patterns.get(c.bytes(0))?.find(c.bytes(1));
        text(found.map_or(&[][..], |found| found.as_bytes()))
    }),
    fixed("regexFindAll mustRegexFindAll", &[Str, Str, Int], |c| {
        let found = matches(c)?
            .into_iter()
            .take(most(c))
            .map(|span| Value::text(&c.bytes(1)[span]));
        Ok(List::or_nil(ListType::Strings, found.collect()))
    }),
    fixed(
        "regexReplaceAll mustRegexReplaceAll",
        &[Str, Str, Str],
        |c| replace(c, true),
    ),
    fixed(
        "regexReplaceAllLiteral mustRegexReplaceAllLiteral",
        &[Str, Str, Str],
        |c| replace(c, false),
    ),
    fixed("regexSplit mustRegexSplit", &[Str, Str, Int], split),
    fixed("regexQuoteMeta", &[Str], |c| {
        let escaped = |&byte: &u8| {
            br"\.+*?()|[]{}^$"
                .contains(&byte)
                .then_some(b'\\')
                .into_iter()
                .chain([byte])
        };
        text(c.bytes(0).iter().flat_map(escaped).collect::<Vec<_>>())
    }),
];

fn is_match(c: &mut Call) -> Result<bool, String> {
    Ok(c.world.patterns.get(c.bytes(0))?.is_match(c.bytes(1)))
}

/// A negative count means all.
fn most(c: &Call) -> usize {
    c.count(2).unwrap_or(usize::MAX)
}

/// An empty match in the middle of a character is none.
fn is_whole(subject: &[u8], found: &regex::bytes::Match) -> bool {
    !found.is_empty()
        || subject
            .get(found.start())
            .is_none_or(|byte| byte & 0xc0 != 0x80)
}

fn matches(c: &mut Call) -> Result<Vec<std::ops::Range<usize>>, String> {
    let (regex, subject) = (c.world.patterns.get(c.bytes(0))?, c.bytes(1));
    let found = regex
        .find_iter(subject)
        .filter(|found| is_whole(subject, found));
    Ok(found
        .take(MAX_LIST_ITEMS + 1)
        .map(|found| found.range())
        .collect())
}

fn replace(c: &mut Call, expands: bool) -> Outcome {
    let (regex, subject, replacement) = (c.world.patterns.get(c.bytes(0))?, c.bytes(1), c.bytes(2));
    let (mut out, mut copied) = (Vec::new(), 0);
    for captures in regex
        .captures_iter(subject)
        .filter(|captures| is_whole(subject, &captures.get_match()))
    {
        out.extend_from_slice(&subject[copied..captures.get_match().start()]);
        copied = captures.get_match().end();
        if expands {
            captures.expand(replacement, &mut out)
        } else {
            out.extend_from_slice(replacement)
        }
        check_text(out.len())?;
    }
    text([&out, &subject[copied..]].concat())
}

fn split(c: &mut Call) -> Outcome {
    let (subject, separators) = (c.bytes(1), matches(c)?);
    if most(c) == 0 {
        return Ok(List::or_nil(ListType::Strings, Vec::new()));
    }
    let (mut parts, mut start, mut last_separator) = (Vec::new(), 0, 0);
    for separator in separators.into_iter().take(most(c)) {
        if parts.len() + 1 == most(c) {
            break;
        }
        parts.extend((separator.end != 0).then(|| subject[start..separator.start].as_bstr()));
        (start, last_separator) = (separator.end, separator.start);
    }
    if last_separator != subject.len() || subject.is_empty() && !c.bytes(0).is_empty() {
        parts.push(subject[start..].as_bstr());
    }
    Ok(Value::strings(parts))
}

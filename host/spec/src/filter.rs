//! Filters that limit a run to some objects.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use belay_manifest::Object;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const ANYTHING: [char; 2] = ['%', '*'];

/// Every list that is not empty must have an entry that matches.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ObjectFilter {
    pub kinds: Vec<String>,
    pub namespaces: Vec<String>,
    pub names: Vec<String>,
    pub kind_names: Vec<String>,
    pub kind_namespaces: Vec<String>,
    pub kind_ns_names: Vec<String>,
    pub labels: Vec<Selector>,
    #[serde(skip)]
    pub age: Option<Age>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Filter {
    And(Vec<Filter>),
    Or(Vec<Filter>),
    Not(Box<Filter>),
    Resource(Box<ObjectFilter>),
}

/// Reads a [`Filter`], or one of its style. As for kapp, a key may start with a capital.
pub fn filter_from_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_value(with_small_initials(serde_json::from_str(text)?))
}

fn with_small_initials(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_small_initials).collect(),
        Value::Object(map) => Value::from_iter(map.into_iter().map(|(mut key, child)| {
            if let Some(initial) = key.get_mut(..1) {
                initial.make_ascii_lowercase();
            }
            (key, with_small_initials(child))
        })),
        other => other,
    }
}

/// Whether `text` is `pattern`, in which each `*` stands for anything.
pub fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|it| it.strip_suffix(end));
    let mut parts = middle.split('*');
    between
        .and_then(|it| parts.try_fold(it, |left, part| Some(left.split_once(part)?.1)))
        .is_some()
}

/// `%` or `*` at either end of `pattern` stands for anything, and a leading `!` negates it.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    if let Some(rest) = pattern.strip_prefix('!') {
        return !matches_pattern(rest, text);
    }
    let end = pattern.strip_prefix(ANYTHING);
    match (end, pattern.strip_suffix(ANYTHING)) {
        (Some(end), Some(_)) => text.contains(end.trim_end_matches(ANYTHING)),
        (Some(end), None) => text.ends_with(end),
        (None, Some(start)) => text.starts_with(start),
        (None, None) => text == pattern,
    }
}

impl ObjectFilter {
    /// `name` has no version. `live` gives the object's age; without it the object is new.
    pub fn selects(
        &self,
        object: &Object,
        name: &str,
        live: Option<&Object>,
        now: Timestamp,
    ) -> bool {
        let (kind, namespace) = (object.kind(), object.namespace());
        let allows = |patterns: &[String], text: &str| {
            patterns.is_empty() || patterns.iter().any(|it| matches_pattern(it, text))
        };
        let created = live
            .and_then(|live| live.text(&["metadata", "creationTimestamp"]).parse().ok())
            .unwrap_or(now);
        let age = SystemTime::from(now)
            .duration_since(created.into())
            .unwrap_or_default();
        allows(&self.kinds, kind)
            && allows(&self.namespaces, namespace)
            && allows(&self.kind_namespaces, &format!("{kind}/{namespace}"))
            && allows(&self.names, name)
            && allows(&self.kind_names, &format!("{kind}/{name}"))
            && allows(&self.kind_ns_names, &format!("{kind}/{namespace}/{name}"))
            && (self.labels.is_empty() || self.labels.iter().any(|it| it.selects(object)))
            && self.age.is_none_or(|it| (age > it.span) == it.older)
    }
}

impl Filter {
    /// What both select; none if neither says anything.
    pub fn of(objects: ObjectFilter, other: Option<Self>) -> Option<Self> {
        let objects = Some(objects).filter(|it| *it != ObjectFilter::default());
        let objects = objects.map(|it| Self::Resource(it.into()));
        let all = Vec::from_iter(objects.into_iter().chain(other));
        (!all.is_empty()).then_some(Self::And(all))
    }

    pub fn selects(
        &self,
        object: &Object,
        name: &str,
        live: Option<&Object>,
        now: Timestamp,
    ) -> bool {
        let selects = |filter: &Self| filter.selects(object, name, live, now);
        match self {
            Self::And(all) => all.iter().all(selects),
            Self::Or(any) => any.iter().any(selects),
            Self::Not(filter) => !selects(filter),
            Self::Resource(filter) => filter.selects(object, name, live, now),
        }
    }
}

/// `5m-` is younger than five minutes, and `500h+` older than 500 hours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Age {
    span: Duration,
    older: bool,
}

impl FromStr for Age {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let span = text
            .strip_suffix(['+', '-'])
            .and_then(|span| humantime::parse_duration(span).ok());
        Ok(Self {
            span: span.ok_or("an age reads like 5m- (younger) or 500h+ (older)")?,
            older: text.ends_with('+'),
        })
    }
}

/// A label selector, as `kubectl -l` takes it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    /// None for any value.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn selects(&self, object: &Object) -> bool {
        self.0.iter().all(|term| {
            let values = term.values.as_ref();
            let allows = |value| values.is_none_or(|all| all.iter().any(|it| it == value));
            object.label(&term.key).is_some_and(allows) != term.negated
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let requirements: Option<_> = terms.map(|term| requirement(term.trim())).collect();
        requirements
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a label selector"))
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

fn requirement(term: &str) -> Option<Requirement> {
    let operators = [
        (" notin ", true),
        (" in ", false),
        ("!=", true),
        ("==", false),
        ("=", false),
    ];
    let split = |(operator, negated)| Some((term.split_once::<&str>(operator)?, negated));
    let (key, values, negated) = match operators.into_iter().find_map(split) {
        Some(((key, values), negated)) => {
            let values = values.trim().trim_matches(['(', ')']).split(',');
            let values = Vec::from_iter(values.map(|value| value.trim().to_owned()));
            (key.trim(), Some(values), negated)
        }
        None => (term.trim_start_matches('!'), None, term.starts_with('!')),
    };
    let is_word = |word: &str| {
        word.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
    };
    let is_legal = !key.is_empty() && is_word(key) && values.iter().flatten().all(|it| is_word(it));
    is_legal.then(|| Requirement {
        key: key.into(),
        values,
        negated,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn patterns_and_selectors_match_as_in_kapp() {
        for (pattern, want) in [
            ("web", true),
            ("we", false),
            ("we%", true),
            ("%eb", true),
            ("%e%", true),
            ("%", true),
            ("w*", true),
            ("*x*", false),
            ("!web", false),
            ("!db%", true),
        ] {
            assert_eq!(matches_pattern(pattern, "web"), want, "{pattern}");
        }
        let object = Object(json!({"metadata": {"labels": {"a": "1"}}}));
        for (selector, want) in [
            ("a=1", true),
            ("a==2", false),
            ("a!=1", false),
            ("b!=1", true),
            ("a", true),
            ("!a", false),
            ("a in (1, 2),!b", true),
            ("a notin (1,2)", false),
        ] {
            assert_eq!(
                selector.parse::<Selector>().unwrap().selects(&object),
                want,
                "{selector}"
            );
        }
        assert!("a > 1".parse::<Selector>().is_err());
    }

    #[test]
    fn age_is_the_live_objects() {
        let live = Object(json!({"metadata": {"creationTimestamp": "1970-01-01T00:00:00Z"}}));
        let selects = |age: &str, live| {
            ObjectFilter {
                age: age.parse().ok(),
                ..ObjectFilter::default()
            }
            .selects(&Object::default(), "", live, Timestamp::constant(600, 0))
        };
        assert_eq!(
            [
                selects("5m+", Some(&live)),
                selects("5m-", Some(&live)),
                selects("5m-", None)
            ],
            [true, false, true]
        );
    }
}

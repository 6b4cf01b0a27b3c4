//! A `Config`'s `waitRules`, as a link of the waiter chain.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use belay_manifest::Object;
use belay_readiness::{Rule, RuleError, State, Subject, Verdict, View};
use serde_json::Value;

use crate::Starlark;
use crate::kapp::config::{ConditionMatcher, WaitRule};

const NAME: &str = "waitRules";

pub struct WaitRules {
    rules: Vec<WaitRule>,
    starlark: Arc<dyn Starlark>,
    /// Since when each matcher with a timeout has matched, by the object's UID and the matcher's position.
    matching_since: Mutex<HashMap<(String, usize), SystemTime>>,
}

impl WaitRules {
    pub fn new(rules: Vec<WaitRule>, starlark: Arc<dyn Starlark>) -> Self {
        Self {
            rules,
            starlark,
            matching_since: Mutex::default(),
        }
    }
}

impl Rule for WaitRules {
    fn name(&self) -> &str {
        NAME
    }

    fn check(&self, subject: &Subject) -> Result<Option<Verdict>, RuleError> {
        let (object, now) = (subject.object, SystemTime::from(subject.now));
        let selects = |rule: &&WaitRule| rule.resource_matchers.select(object);
        let Some(rule) = self.rules.iter().find(selects) else {
            return Ok(None);
        };
        if let Some(ytt) = rule.ytt.as_ref().filter(|_| !is_stale(rule, object)) {
            return self.starlark.judge(&ytt.func_contract_v1.script, subject);
        }
        let mut since = self
            .matching_since
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let matched_for = |index: usize, matches: bool| {
            let key = (object.uid().to_owned(), index);
            if !matches {
                since.remove(&key);
                return Duration::ZERO;
            }
            now.duration_since(*since.entry(key).or_insert(now))
                .unwrap_or_default()
        };
        Ok(Some(judge(rule, object, subject.view, matched_for)))
    }
}

/// Whether a status or a condition is about the object as it is now.
fn is_current(value: &Value, object: &Object) -> bool {
    value["observedGeneration"].as_i64().unwrap_or_default()
        == object.generation().unwrap_or_default()
}

fn is_stale(rule: &WaitRule, object: &Object) -> bool {
    rule.supports_observed_generation && !is_current(object.at(&["status"]), object)
}

/// `matched_for` is told whether a matcher with a timeout matches, and says for how long it has.
fn judge(
    rule: &WaitRule,
    object: &Object,
    view: &dyn View,
    mut matched_for: impl FnMut(usize, bool) -> Duration,
) -> Verdict {
    let generation = object.generation().unwrap_or_default();
    let progressing = |message: String| Verdict::new(State::Progressing, NAME, message);
    let stale = || {
        progressing(format!(
            "waiting for its controller to see generation {generation}"
        ))
    };
    if is_stale(rule, object) {
        return stale();
    }
    let (mut failure, mut success, mut outdated, mut unblocks, mut time_left) =
        (None, None, false, None, None);
    for (index, matcher) in rule.condition_matchers.iter().enumerate() {
        let mut conditions = object.items(&["status", "conditions"]).iter();
        let found =
            conditions.find(|it| it["type"] == *matcher.r#type && it["status"] == *matcher.status);
        let current =
            found.filter(|it| !matcher.supports_observed_generation || is_current(it, object));
        let left = matcher
            .timeout
            .map(|timeout| timeout.saturating_sub(matched_for(index, current.is_some())));
        outdated |= found.is_some() && current.is_none();
        let Some(message) = current.map(|condition| describe(matcher, condition, view)) else {
            continue;
        };
        match (matcher.timeout, left) {
            (Some(timeout), Some(Duration::ZERO)) => drop(failure.get_or_insert(format!(
                "timed out after {}: {message}",
                humantime::format_duration(timeout)
            ))),
            (_, Some(left)) => {
                time_left = time_left.into_iter().chain([(left, message.clone())]).min()
            }
            _ if matcher.failure => drop(failure.get_or_insert(message.clone())),
            _ if matcher.success => drop(success.get_or_insert(message.clone())),
            _ => {}
        }
        unblocks = unblocks.or(matcher.unblock_changes.then_some(message));
    }
    let (recheck_after, timing) = time_left.unzip();
    match (failure, success) {
        (Some(message), _) => Verdict::new(State::Failed, NAME, message),
        (None, Some(message)) if timing.is_none() => Verdict::new(State::Ready, NAME, message),
        _ if outdated => Verdict {
            recheck_after,
            ..stale()
        },
        _ => Verdict {
            unblocks: unblocks.is_some(),
            recheck_after,
            ..progressing(timing.or(unblocks).unwrap_or_else(|| awaited(rule)))
        },
    }
}

fn describe(matcher: &ConditionMatcher, condition: &Value, view: &dyn View) -> String {
    let details = ["reason", "message"]
        .into_iter()
        .filter_map(|key| condition[key].as_str())
        .filter(|text| !text.is_empty())
        .map(|text| view.quote(text));
    let state = format!("{} is {}", matcher.r#type, matcher.status);
    details.fold(state, |all, detail| format!("{all}: {detail}"))
}

fn awaited(rule: &WaitRule) -> String {
    let successes = rule.condition_matchers.iter().filter(|it| it.success);
    let wanted = Vec::from_iter(successes.map(|it| format!("{}={}", it.r#type, it.status)));
    if wanted.is_empty() {
        "its wait rule has no condition that means success".into()
    } else {
        format!("waiting for the condition {}", wanted.join(" or "))
    }
}

/// What `--dangerous-ignore-failing-api-services` asks for.
pub struct AnyApiService;

impl Rule for AnyApiService {
    fn name(&self) -> &str {
        "ignore-failing-api-services"
    }

    fn check(&self, subject: &Subject) -> Result<Option<Verdict>, RuleError> {
        let is_api_service =
            subject.object.group_kind() == ("apiregistration.k8s.io", "APIService");
        let message = "not judged, as --dangerous-ignore-failing-api-services asks";
        Ok(is_api_service.then(|| Verdict::new(State::Idle, self.name(), message)))
    }
}

#[cfg(test)]
mod tests {
    use State::{Failed, Progressing, Ready};
    use serde_json::json;

    use super::*;
    use crate::kapp::config::from_yaml;

    #[test]
    fn conditions_decide_in_kapps_order() {
        let config = from_yaml(
            "waitRules:
- supportsObservedGeneration: true
  conditionMatchers:
  - {type: Ready, status: 'True', success: true, supportsObservedGeneration: true}
  - {type: Broken, status: 'True', failure: true}
  - {type: Started, status: 'True', unblockChanges: true}
  - {type: Slow, status: 'True', timeout: 1m}",
        );
        let rule = &config.unwrap().wait_rules[0];
        // The status's generation, the conditions that are true with theirs, and the seconds that they have held.
        let cases = [
            (
                "stale status",
                1,
                vec![("Ready", 2)],
                0,
                (Progressing, false),
            ),
            ("success", 2, vec![("Ready", 2)], 0, (Ready, false)),
            (
                "failure beats success",
                2,
                vec![("Ready", 2), ("Broken", 1)],
                0,
                (Failed, false),
            ),
            (
                "an old success does not unblock",
                2,
                vec![("Ready", 1), ("Started", 2)],
                0,
                (Progressing, false),
            ),
            ("unblocks", 2, vec![("Started", 2)], 0, (Progressing, true)),
            (
                "within its timeout",
                2,
                vec![("Slow", 2)],
                59,
                (Progressing, false),
            ),
            (
                "past its timeout",
                2,
                vec![("Slow", 2)],
                60,
                (Failed, false),
            ),
            ("nothing yet", 2, vec![], 0, (Progressing, false)),
        ];
        for (name, observed, conditions, held, want) in cases {
            let conditions: Vec<_> = conditions.iter().map(|(kind, generation)| json!({"type": kind, "status": "True", "observedGeneration": generation})).collect();
            let object = Object(
                json!({"metadata": {"generation": 2}, "status": {"observedGeneration": observed, "conditions": conditions}}),
            );
            let verdict = judge(
                rule,
                &object,
                &belay_readiness::Snapshot::default(),
                |_, _| Duration::from_secs(held),
            );
            assert_eq!((verdict.state, verdict.unblocks), want, "{name}");
        }
    }
}

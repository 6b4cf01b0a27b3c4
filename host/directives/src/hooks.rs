//! Reads the annotations that make an object a hook: Belay's, or else Helm's.

use belay_engine::{Cleanup, Directives, Hook, Occasion, Phase, UpdateStrategy};
use belay_manifest::{Document, Object};

use crate::annotations::{UPDATE_STRATEGIES, choose, get};

pub const ANNOTATIONS: [&str; 3] = ["hook", "hook-weight", "hook-cleanup"];
const MOMENTS: [(&str, (Phase, Occasion)); 8] = [
    ("before-install", (Phase::Before, Occasion::Install)),
    ("after-install", (Phase::After, Occasion::Install)),
    ("before-upgrade", (Phase::Before, Occasion::Upgrade)),
    ("after-upgrade", (Phase::After, Occasion::Upgrade)),
    ("before-rollback", (Phase::Before, Occasion::Rollback)),
    ("after-rollback", (Phase::After, Occasion::Rollback)),
    ("before-delete", (Phase::Before, Occasion::Delete)),
    ("after-delete", (Phase::After, Occasion::Delete)),
];
const CLEANUPS: [(&str, Cleanup); 3] = [
    ("before-run", Cleanup::BeforeRun),
    ("succeeded", Cleanup::Succeeded),
    ("failed", Cleanup::Failed),
];

const HELM_HOOK: &str = "helm.sh/hook";
const HELM_CLEANUPS: [(&str, Cleanup); 3] = [
    ("before-hook-creation", Cleanup::BeforeRun),
    ("hook-succeeded", Cleanup::Succeeded),
    ("hook-failed", Cleanup::Failed),
];

/// `others` are the directives from the object's other annotations.
pub fn read(object: &Object, others: &Directives) -> Result<Option<Hook>, String> {
    let [moments, weight, cleanup] = ANNOTATIONS.map(|name| get(object, name));
    let Some(moments) = moments else {
        return match weight.or(cleanup) {
            Some(_) => {
                Err("`hook-weight` and `hook-cleanup` need the annotation `belay.dev/hook`".into())
            }
            None => Ok(None),
        };
    };
    if is_ordered(others) {
        return Err("a hook is ordered by its weight alone, and takes no `phase`, `change-group`, `change-rule` or `exists`".into());
    }
    let weight = weight.unwrap_or("0").trim();
    Ok(Some(Hook {
        moments: list("hook", moments, &MOMENTS)?,
        weight: weight.parse().map_err(|_| {
            format!(
                "the annotation `belay.dev/hook-weight` has `{weight}` where a whole number belongs"
            )
        })?,
        cleanup: match cleanup.unwrap_or("before-run") {
            "" => Vec::new(),
            words => list("hook-cleanup", words, &CLEANUPS)?,
        },
        is_from_chart: object.annotation(HELM_HOOK).is_some(),
    }))
}

fn is_ordered(it: &Directives) -> bool {
    it.external || it.phase.is_some() || !it.rules.is_empty() || !it.groups.is_empty()
}

/// For a chart that was rendered elsewhere. A test is a hook that never runs.
///
/// kapp and kapp-controller apply hooks as plain objects, and their users order those by other
/// annotations. Without `runs_all`, only what no deploy could mean to apply is a hook.
pub fn read_helms(object: &Object, others: &Directives, runs_all: bool) -> Option<Hook> {
    let words = |key| Some(object.annotation(key)?.to_lowercase());
    let (mut moments, mut is_test) = (Vec::new(), false);
    for event in words(HELM_HOOK)?.split(',').map(str::trim) {
        if matches!(event, "test" | "test-success" | "test-failure") {
            is_test = true;
            continue;
        }
        let ours = event.replace("pre-", "before-").replace("post-", "after-");
        // Such as Helm 2's `crd-install`, which marks what has to be applied.
        moments.push(choose(&ours, &MOMENTS).ok()?);
    }
    let is_deploy = |it: &(_, _)| matches!(it.1, Occasion::Install | Occasion::Upgrade);
    if (is_test || moments.iter().any(is_deploy)) && (!runs_all || is_ordered(others)) {
        return None;
    }
    let policies = words("helm.sh/hook-delete-policy").unwrap_or(HELM_CLEANUPS[0].0.into());
    let cleanup = (policies.split(',')).filter_map(|it| choose(it.trim(), &HELM_CLEANUPS).ok());
    let weight = words("helm.sh/hook-weight").and_then(|it| it.parse().ok());
    Some(Hook {
        moments,
        weight: weight.unwrap_or(0),
        cleanup: cleanup.collect(),
        is_from_chart: true,
    })
}

fn list<T: Copy>(name: &str, text: &str, choices: &[(&str, T)]) -> Result<Vec<T>, String> {
    let words = text.split(',').map(|word| choose(word.trim(), choices));
    let words: Result<_, _> = words.collect();
    words.map_err(|problem| format!("the annotation `belay.dev/{name}` {problem}"))
}

/// None if it is no hook. The engine reports a hook that is misspelt.
fn runs_on(object: &Object, occasion: Occasion) -> Option<bool> {
    let moments = list("hook", get(object, "hook")?, &MOMENTS).ok()?;
    Some(moments.iter().any(|(_, its)| *its == occasion))
}

/// By Belay's own annotation, which the bundled templater adds to a chart's hooks.
pub fn is_hook(object: &Object) -> bool {
    get(object, "hook").is_some()
}

/// In either spelling.
pub fn hook_of(object: &Object, runs_chart_hooks: bool) -> Option<Hook> {
    let mut directives = Directives::default();
    crate::annotations::read(object, &mut directives).ok()?;
    (directives.hook.take()).or_else(|| read_helms(object, &directives, runs_chart_hooks))
}

pub fn delete_hooks(
    documents: &[Document],
    runs_chart_hooks: bool,
) -> impl Iterator<Item = &Document> {
    documents.iter().filter(move |it| {
        let hook = hook_of(&it.object, runs_chart_hooks);
        hook.is_some_and(|hook| hook.moments.iter().any(|it| it.1 == Occasion::Delete))
    })
}

/// Whether it asks to be made anew where it cannot be changed.
pub fn is_replaceable(object: &Object) -> bool {
    use UpdateStrategy::{AlwaysReplace, ReplaceIfImmutable};
    let strategy = get(object, "update-strategy").map(|it| choose(it, &UPDATE_STRATEGIES));
    matches!(strategy, Some(Ok(ReplaceIfImmutable | AlwaysReplace)))
}

/// Whether a deploy writes `object`, as it does not a hook of another occasion.
pub fn is_written(object: &Object, is_upgrade: bool) -> bool {
    let occasion = if is_upgrade {
        Occasion::Upgrade
    } else {
        Occasion::Install
    };
    runs_on(object, occasion) != Some(false)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn hook(annotations: &[(&str, &str)]) -> Result<Option<Hook>, String> {
        let annotations = annotations
            .iter()
            .map(|(name, value)| (format!("belay.dev/{name}"), *value));
        let object = Object(json!({"metadata": {"annotations": Value::from_iter(annotations)}}));
        let mut directives = Directives::default();
        crate::annotations::read(&object, &mut directives).map(|()| directives.hook)
    }

    #[test]
    fn reads_a_hook_with_its_defaults() {
        let want = Hook {
            moments: vec![
                (Phase::Before, Occasion::Install),
                (Phase::After, Occasion::Delete),
            ],
            weight: 0,
            cleanup: vec![Cleanup::BeforeRun],
            is_from_chart: false,
        };
        assert_eq!(
            hook(&[("hook", "before-install, after-delete")]),
            Ok(Some(want))
        );
        assert_eq!(hook(&[]), Ok(None));
        let never = hook(&[("hook", "after-install"), ("hook-cleanup", "")]);
        assert_eq!(never.unwrap().unwrap().cleanup, []);
    }

    #[test]
    fn helms_hooks_are_plain_objects_only_where_a_deploy_may_mean_that() {
        let cases = [
            ("Pre-Install, post-upgrade", Some(2), None),
            ("pre-install,pre-delete", Some(2), None),
            ("pre-delete,post-rollback", Some(2), Some(2)),
            ("test", Some(0), None),
            ("crd-install", None, None),
        ];
        for (events, piped, under_kapp) in cases {
            let object = Object(json!({"metadata": {"annotations": {HELM_HOOK: events}}}));
            let moments =
                [true, false].map(|runs_all| hook_of(&object, runs_all).map(|it| it.moments.len()));
            assert_eq!(moments, [piped, under_kapp], "{events}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        let install = ("hook", "before-install");
        let cases: [(&[_], _); 6] = [
            (&[("hook", "pre-install")], "has `pre-install`"),
            (&[("hook", "")], "has ``"),
            (&[install, ("hook-weight", "1.5")], "whole number"),
            (&[install, ("hook-cleanup", "always")], "has `always`"),
            (&[install, ("phase", "before")], "weight alone"),
            (&[("hook-weight", "1")], "need the annotation"),
        ];
        for (annotations, want) in cases {
            let error = hook(annotations).unwrap_err();
            assert!(error.contains(want), "{annotations:?}: {error}");
        }
    }
}

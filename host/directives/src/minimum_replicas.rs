//! Lets a Deployment count as up once enough of its new pods are available.

use belay_readiness::{Lookup, Query, Rule, RuleError, State, Subject, Verdict};

use crate::annotations::{self, MINIMUM_REPLICAS};

const REVISION: &str = "deployment.kubernetes.io/revision";

/// Abstains until the minimum is met, so that the built-in rule explains what holds it back.
pub struct MinimumReplicas;

impl Rule for MinimumReplicas {
    fn name(&self) -> &str {
        "minimum-replicas"
    }

    fn check(&self, subject: &Subject) -> Result<Option<Verdict>, RuleError> {
        let object = subject.object;
        let is_seen = |object: &belay_manifest::Object| {
            object.generation().is_some()
                && object.int(&["status", "observedGeneration"]) == object.generation()
        };
        let Some(text) = annotations::get(object, MINIMUM_REPLICAS)
            .filter(|_| object.group_kind() == ("apps", "Deployment") && is_seen(object))
        else {
            return Ok(None);
        };
        let replicas = object.int(&["spec", "replicas"]).unwrap_or(1);
        let minimum = match annotations::minimum(text, replicas) {
            Ok(minimum) => minimum,
            Err(problem) => {
                return Ok(Some(Verdict::new(
                    State::Failed,
                    self.name(),
                    format!("the annotation `{MINIMUM_REPLICAS}` {problem}"),
                )));
            }
        };
        let query = Query::Children {
            group: "apps".into(),
            kind: "ReplicaSet".into(),
            namespace: object.namespace().into(),
            owner: object.uid().into(),
            selector: None,
        };
        let Lookup::Found(sets) = subject.view.lookup(&query) else {
            return Ok(None);
        };
        // The revision annotation can lag behind a new template, so the template must agree too.
        let is_current = |set: &&std::sync::Arc<belay_manifest::Object>| {
            set.annotation(REVISION) == object.annotation(REVISION)
                && set.at(&["spec", "template", "spec"]) == object.at(&["spec", "template", "spec"])
                && is_seen(set)
        };
        let available = sets.iter().find(is_current).map(|set| {
            set.int(&["status", "availableReplicas"])
                .unwrap_or_default()
        });
        Ok(available
            .filter(|available| *available >= minimum)
            .map(|_| {
                Verdict::new(
                    State::Ready,
                    self.name(),
                    format!("at least {minimum} of {replicas} pods available"),
                )
            }))
    }
}

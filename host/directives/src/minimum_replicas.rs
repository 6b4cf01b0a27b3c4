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
        let is_seen = |it: &belay_manifest::Object| it.generation().is_some() && it.is_observed();
        let Some(text) = annotations::get(object, MINIMUM_REPLICAS)
            .filter(|_| object.group_kind() == ("apps", "Deployment") && is_seen(object))
        else {
            return Ok(None);
        };
        let replicas = object.int(&["spec", "replicas"]).unwrap_or(1);
        let minimum = match annotations::minimum(text, replicas) {
            Ok(minimum) => minimum,
            Err(problem) => {
                let message = format!("the annotation `{MINIMUM_REPLICAS}` {problem}");
                return Ok(Some(Verdict::new(State::Failed, self.name(), message)));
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
        let available = |set: &belay_manifest::Object| set.int(&["status", "availableReplicas"]);
        let current = sets.iter().find(is_current);
        let is_met = current.is_some_and(|set| available(set).unwrap_or(0) >= minimum);
        let message = format!("at least {minimum} of {replicas} pods available");
        Ok(is_met.then(|| Verdict::new(State::Ready, self.name(), message)))
    }
}

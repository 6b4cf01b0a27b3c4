//! Asks about the rights that dry runs could not show, since what the write depends on does not exist yet.

use std::collections::HashMap;

use belay_cluster::{Cluster, Mode, Scope};
use belay_engine::{Op, Plan, Write};
use belay_manifest::{Object, items};
use serde_json::{Value, json};

use crate::Error;

const RBAC: &str = "rbac.authorization.k8s.io";

pub struct Reviewer<'a> {
    cluster: &'a Cluster,
    plan: &'a Plan,
    answers: HashMap<Value, bool>,
}

impl<'a> Reviewer<'a> {
    pub fn new(cluster: &'a Cluster, plan: &'a Plan) -> Self {
        Self {
            cluster,
            plan,
            answers: HashMap::new(),
        }
    }

    pub async fn lacking(&mut self, write: &Write<'_>) -> Result<Vec<String>, Error> {
        let (id, mut lacking) = (write.id, Vec::new());
        let verbs: &[&str] = match write.op {
            Op::Replace | Op::Run => &["delete", "create", "patch"],
            _ if write.checked => return Ok(lacking),
            Op::Create => &["create", "patch"],
            Op::Delete => &["delete"],
            _ => &["patch"],
        };
        for verb in verbs {
            let attributes = json!({"verb": verb, "group": id.group, "resource": write.resource.plural, "namespace": id.namespace, "name": id.name});
            if !self.may(&attributes).await? {
                lacking.push(format!("you may not {}", describe(&attributes)));
            }
        }
        if let Some(wanted) = write.wanted.filter(|_| id.group == RBAC) {
            lacking.extend(self.escalation(wanted).await?);
        }
        Ok(lacking)
    }

    /// A right that a role or a binding would grant and the user does not hold.
    async fn escalation(&mut self, object: &Object) -> Result<Option<String>, Error> {
        let is_binding = object.kind().ends_with("Binding");
        let role_ref = |field| object.text(&["roleRef", field]);
        let (verb, kind, name) = match is_binding {
            true => ("bind", role_ref("kind"), role_ref("name")),
            false => ("escalate", object.kind(), object.name()),
        };
        let (plural, namespace) = (format!("{}s", kind.to_lowercase()), object.namespace());
        if self.may(&json!({"verb": verb, "group": RBAC, "resource": plural, "namespace": namespace, "name": name})).await? {
            return Ok(None);
        }
        let is_role = |role: &&Object| {
            role.group_kind() == (RBAC, kind)
                && role.name() == name
                && (kind == "ClusterRole" || role.namespace() == namespace)
        };
        let mut planned = self.plan.writes().filter_map(|write| write.wanted);
        let scope = Scope::v1(RBAC, kind, &plural, (kind == "Role").then_some(namespace));
        let role = match planned.find(is_role) {
            Some(planned) => planned.clone(),
            None => self.cluster.get(&scope, name).await?.unwrap_or_default(),
        };
        let rules = role.items(&["rules"]).iter();
        for granted in rules.flat_map(|rule| grants(rule, namespace)) {
            if !self.may(&granted).await? {
                return Ok(Some(format!(
                    "it would escalate: it grants the permission to {}, which you do not have",
                    describe(&granted)
                )));
            }
        }
        Ok(None)
    }

    async fn may(&mut self, attributes: &Value) -> Result<bool, Error> {
        if let Some(answer) = self.answers.get(attributes) {
            return Ok(*answer);
        }
        let (kind, plural) = ("SelfSubjectAccessReview", "selfsubjectaccessreviews");
        let scope = Scope::v1("authorization.k8s.io", kind, plural, None);
        let field = match attributes["path"] {
            Value::Null => "resourceAttributes",
            _ => "nonResourceAttributes",
        };
        let version = scope.resource.api_version();
        let review =
            Object(json!({"apiVersion": version, "kind": kind, "spec": {field: attributes}}));
        let answer = self.cluster.create(&scope, &review, Mode::DryRun).await?;
        let allowed = answer.at(&["status", "allowed"]) == true;
        self.answers.insert(attributes.clone(), allowed);
        Ok(allowed)
    }
}

/// Each single right in a role's rule.
fn grants(rule: &Value, namespace: &str) -> Vec<Value> {
    let (mut all, any_name) = (Vec::new(), [json!("")]);
    let names = Some(items(&rule["resourceNames"]))
        .filter(|names| !names.is_empty())
        .unwrap_or(&any_name);
    for verb in items(&rule["verbs"]) {
        let paths = items(&rule["nonResourceURLs"]).iter();
        all.extend(paths.map(|path| json!({"verb": verb, "path": path})));
        for group in items(&rule["apiGroups"]) {
            for resource in items(&rule["resources"]).iter().filter_map(Value::as_str) {
                let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
                all.extend(names.iter().map(|name| json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace, "name": name})));
            }
        }
    }
    all
}

fn describe(attributes: &Value) -> String {
    let parts = [
        ("", "verb"),
        (" ", "path"),
        (" ", "resource"),
        (".", "group"),
        ("/", "subresource"),
        (" in namespace ", "namespace"),
    ];
    let part = |(before, key): (&str, &str)| {
        let text = attributes[key].as_str().filter(|text| !text.is_empty())?;
        Some(format!("{before}{text}"))
    };
    parts.into_iter().filter_map(part).collect()
}

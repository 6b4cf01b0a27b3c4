//! Asks about the rights that dry runs could not show, since what the write depends on does not exist yet.

use std::collections::HashMap;

use belay_cluster::{Cluster, Mode, Resource, Scope};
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
        let (verb, kind, name) = if is_binding {
            (
                "bind",
                object.text(&["roleRef", "kind"]),
                object.text(&["roleRef", "name"]),
            )
        } else {
            ("escalate", object.kind(), object.name())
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
        let role = match self
            .plan
            .writes()
            .filter_map(|write| write.wanted)
            .find(is_role)
        {
            Some(planned) => planned.clone(),
            None => {
                let resource = Resource {
                    group: RBAC.into(),
                    version: "v1".into(),
                    kind: kind.into(),
                    plural,
                    namespaced: kind == "Role",
                };
                self.cluster
                    .get(&Scope::new(resource.into(), namespace), name)
                    .await?
                    .unwrap_or_default()
            }
        };
        for granted in role
            .items(&["rules"])
            .iter()
            .flat_map(|rule| grants(rule, namespace))
        {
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
        let kind = "SelfSubjectAccessReview";
        let resource = Resource {
            group: "authorization.k8s.io".into(),
            version: "v1".into(),
            kind: kind.into(),
            plural: "selfsubjectaccessreviews".into(),
            namespaced: false,
        };
        let field = if attributes["path"].is_null() {
            "resourceAttributes"
        } else {
            "nonResourceAttributes"
        };
        let review = Object(
            json!({"apiVersion": resource.api_version(), "kind": kind, "spec": {field: attributes}}),
        );
        let allowed = self
            .cluster
            .create(&Scope::new(resource.into(), ""), &review, Mode::DryRun)
            .await?
            .at(&["status", "allowed"])
            == true;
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
        all.extend(
            items(&rule["nonResourceURLs"])
                .iter()
                .map(|path| json!({"verb": verb, "path": path})),
        );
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
    parts
        .iter()
        .filter_map(|(before, key)| {
            Some(format!(
                "{before}{}",
                attributes[key].as_str().filter(|text| !text.is_empty())?
            ))
        })
        .collect()
}

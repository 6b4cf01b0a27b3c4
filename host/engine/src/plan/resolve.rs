//! Turns documents into the objects to apply: each with its kind found, its
//! namespace and label set, and its mistakes named.

use std::collections::HashMap;
use std::sync::Arc;

use belay_cluster::records::{APP_LABEL, App, RECORD_LABEL};
use belay_cluster::{Discovery, Resource, Scope};
use belay_manifest::{Document, LAST_APPLIED, Object, ObjectId, digest, fold_string_data, lint};

use super::member::{Member, digest_of};
use super::rebase::remove_server_metadata;
use super::{Plan, broken_api, nulls};
use crate::error::UNKNOWN_KIND;
use crate::{Error, Problem};

pub fn resolve(documents: Vec<Document>, app: &App, plan: &mut Plan) -> Result<Vec<Member>, Error> {
    let (mut members, mut problems): (Vec<Member>, _) = (Vec::new(), Vec::new());
    let redactor = Arc::make_mut(&mut plan.redactor);
    documents
        .iter()
        .for_each(|document| redactor.learn(&document.object));
    let mut positions: HashMap<ObjectId, usize> = HashMap::new();
    for Document { origin, object } in documents {
        let id = object.id();
        match member(object, app, plan) {
            Err(message) => problems.push(Problem {
                origin: Some(origin.clone()),
                id,
                message,
                hint: None,
            }),
            Ok(member) => {
                let mut member = Member {
                    origin: Some(origin.clone()),
                    ..member
                };
                plan.hooks
                    .generate_name(&mut member, &plan.owner.label, &plan.baseline);
                if !plan.hooks.admit(&mut member) {
                    continue;
                }
                match positions.get(&member.id).map(|first| &members[*first]) {
                    Some(first) if first.input == member.input => {}
                    Some(first) => {
                        let other = first.origin.clone().unwrap_or_default();
                        problems.push(member.problem(format!(
                            "it is given twice with different content; the other is at {other}"
                        )));
                    }
                    None => {
                        positions.insert(member.id.clone(), members.len());
                        members.push(member);
                    }
                }
            }
        }
    }
    plan.refuse_any(problems)?;
    Ok(members)
}

fn member(mut object: Object, app: &App, plan: &Plan) -> Result<Member, String> {
    let resource = find_kind(&object, &plan.discovery)?;
    lint(&object)?;
    if !resource.namespaced {
        object.remove(&["metadata", "namespace"]);
    } else if object.namespace().is_empty() {
        object.set(&["metadata", "namespace"], app.namespace.as_str());
    }
    let is_record = matches!(object.group_kind(), ("", "ConfigMap" | "Secret"))
        && (object.namespace(), object.name()) == (&app.namespace, &app.record_name());
    if is_record || object.label(RECORD_LABEL).is_some() {
        return Err("this name or label is reserved for Belay's own records".into());
    }
    remove_server_metadata(&mut object);
    object.remove(&["metadata", "annotations", LAST_APPLIED]);
    nulls::settle_without_schema(&mut object);
    fold_string_data(&mut object);

    let mut member = Member::new(
        object.id(),
        Scope::new(resource.clone(), object.namespace()),
        plan.owner.policy.directives(&object)?,
    );
    let key = &plan.baseline.vault.key;
    member.input = digest(
        &[
            digest_of(&object, &object.0, key).as_str(),
            plan.owner.policy.fingerprint(),
        ]
        .as_slice()
        .into(),
    );
    // After the digest, or a new name for the app would run its finished Jobs again.
    object.set(&["metadata", "labels", APP_LABEL], app.label());
    member.wanted = Some(Arc::new(object));
    Ok(member)
}

fn find_kind<'a>(object: &Object, discovery: &'a Discovery) -> Result<&'a Arc<Resource>, String> {
    let (group, kind) = object.group_kind();
    discovery
        .exact(group, kind, object.version())
        .ok_or_else(|| {
            broken_api(discovery, group).unwrap_or_else(|| {
                let alike = discovery
                    .all()
                    .filter(|resource| resource.kind.eq_ignore_ascii_case(kind));
                let alike: Vec<_> = alike
                    .map(|resource| format!("{} {}", resource.api_version(), resource.kind))
                    .collect();
                let unknown = format!(
                    "{UNKNOWN_KIND}: the cluster serves no `{kind}` in `{}`",
                    object.api_version()
                );
                match alike.is_empty() {
                    true => format!("{unknown}, and the input has no CRD for it"),
                    false => format!("{unknown}; it serves {}", alike.join(", ")),
                }
            })
        })
}

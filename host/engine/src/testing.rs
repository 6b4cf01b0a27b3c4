//! Builders that the unit tests share.

use std::sync::Arc;

use belay_cluster::records::Predecessor;
use belay_cluster::{Resource, Scope};
use belay_manifest::{FieldSet, Object};
use serde_json::{Value, json};

use crate::plan::{Member, Owner};
use crate::{Directives, Op, Policy};

/// An object from "apiVersion Kind [namespace/]name" and its other fields.
pub fn object(header: &str, fields: Value) -> Object {
    let words: Vec<_> = header.split(' ').collect();
    let mut object = Object(json!({}));
    fields
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(key, value)| object.set(&[key], value.clone()));
    object.set(&["apiVersion"], words[0]);
    object.set(&["kind"], words[1]);
    object.set(&["metadata", "name"], words[2].rsplit('/').next());
    if let Some((namespace, _)) = words[2].split_once('/') {
        object.set(&["metadata", "namespace"], namespace);
    }
    object
}

pub fn member(op: Op, header: &str, fields: Value) -> Member {
    let object = Arc::new(object(header, fields));
    let resource = Resource {
        group: object.group().into(),
        version: object.version().into(),
        kind: object.kind().into(),
        plural: format!("{}s", object.kind().to_lowercase()),
        namespaced: !object.namespace().is_empty(),
    };
    let mut member = Member::new(
        object.id(),
        Scope::new(Arc::new(resource), object.namespace()),
        Directives::default(),
    );
    member.op = op;
    if op == Op::Delete {
        member.live = Some(object);
    } else {
        member.wanted = Some(object);
    }
    member
}

/// The app `shop` of namespace `ns`, taken over from a tool that labelled it `old=1`.
pub fn owner() -> Owner {
    let predecessor = Predecessor {
        label_key: "old".into(),
        label_value: "1".into(),
        record: None,
        namespace: None,
        annotations: Default::default(),
        labels: Default::default(),
        uids: Default::default(),
    };
    Owner {
        label: "shop.ns".into(),
        predecessor: Some(predecessor),
        may_take: false,
        siblings: Default::default(),
        scripted: Arc::default(),
        policy: Arc::new(NoRules),
    }
}

/// Knows only the annotations `keep` and `expendable`.
struct NoRules;

impl Policy for NoRules {
    fn directives(&self, object: &Object) -> Result<Directives, String> {
        Ok(Directives {
            orphan: object.annotation("keep").is_some(),
            allows_data_loss: object.annotation("expendable").is_some(),
            ..Directives::default()
        })
    }

    fn fingerprint(&self) -> &str {
        ""
    }

    fn rebase(&self, _: &mut Object, _: Option<&Object>) -> Result<(), String> {
        Ok(())
    }

    fn leftovers(&self, _: &Object) -> FieldSet {
        FieldSet::default()
    }

    fn foreign_owner(&self, _: &Object) -> Option<String> {
        None
    }

    fn reconciler(&self, _: &Object) -> Option<String> {
        None
    }

    fn release<'a>(&self, _: &'a Object) -> Option<(&'a str, &'a str)> {
        None
    }

    fn request_to_keep_data(&self, _: &Object) -> Option<Value> {
        None
    }

    fn uninstall(&self, _: &Object) -> Option<crate::Uninstall> {
        None
    }

    fn may_take(&self, _: &Object) -> bool {
        true
    }

    fn disregard(&self, _: &Object, _: &mut Object) {}

    fn exclude(&self, _: &mut Object, _: bool) {}

    fn mask(&self, _: &mut Object, _: &mut Object) {}

    fn covers(&self, _: Option<&Object>, _: Option<&Object>) -> bool {
        true
    }

    fn admits(&self, _: Op, _: Option<&Object>, _: Option<&Object>) -> bool {
        true
    }
}

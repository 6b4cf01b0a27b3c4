//! The objects of `crds/`. Helm installs them before it renders, so templates see them as served.

use std::collections::BTreeSet;

use belay_gotemplate::template::Trace;
use belay_gotemplate::value::{Map, Value};
use belay_sdk::Failure;
use bstr::ByteSlice;

use super::DEFINITION;
use super::document::Document;
use crate::chart::File;

pub struct Definitions<'a> {
    pub(super) documents: Vec<Document<'a>>,
    is_deploying: bool,
}

impl<'a> Definitions<'a> {
    pub fn read(files: &[&'a File], is_deploying: bool) -> Result<Self, Failure> {
        let mut documents = Vec::new();
        for file in files {
            let (text, trace) = (file.readable()?, Trace::of_plain_file());
            documents.extend(Document::split(file, text, &trace, is_deploying)?);
        }
        Ok(Self {
            documents,
            is_deploying,
        })
    }

    /// The CRDs that are going to be installed. `helm template` installs none.
    pub fn installed(&self) -> Vec<Map> {
        let documents = self.documents.iter().filter(|_| self.is_deploying);
        let objects = documents.flat_map(Document::objects);
        objects
            .filter(|it| text(it.get("kind")) == DEFINITION)
            .collect()
    }
}

/// `served` with the versions and kinds of `definitions`, in the order that a cluster's have.
pub fn apis_with(served: &[String], definitions: &[Map]) -> Vec<String> {
    if definitions.is_empty() {
        return served.to_vec();
    }
    let mut apis = BTreeSet::from_iter(served.iter().cloned());
    for definition in definitions {
        let group = text(definition.at_path(b"spec.group"));
        let kind = text(definition.at_path(b"spec.names.kind"));
        let versions = definition.at_path(b"spec.versions").unwrap_or_default();
        let versions = versions.as_list().into_iter().flatten();
        for version in versions.filter_map(Value::as_map) {
            if version.get("served").is_some_and(|it| it.is_true()) {
                let api = format!("{group}/{}", text(version.get("name")));
                apis.extend([format!("{api}/{kind}"), api]);
            }
        }
    }
    apis.into_iter().collect()
}

fn text(value: Option<Value>) -> String {
    let text = value.as_ref().and_then(Value::as_text);
    text.map(|it| it.to_str_lossy().into()).unwrap_or_default()
}

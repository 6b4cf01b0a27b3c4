//! Turns finished resources into text, by source file.

use belay_sdk::template::Manifests;

use crate::Result;
use crate::resource::{ANNOTATIONS, Resource};
use crate::yaml::{Node, emit};

const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
/// What other tools of Kustomize's family leave behind about a file.
const BOOKKEEPING: [&str; 8] = [
    "config.k8s.io/id",
    "config.kubernetes.io/index",
    "config.kubernetes.io/path",
    "internal.config.k8s.io/annotations-migration-resource-id",
    "internal.config.kubernetes.io/id",
    "internal.config.kubernetes.io/index",
    "internal.config.kubernetes.io/path",
    "internal.config.kubernetes.io/seqindent",
];

pub fn write(resources: Vec<Resource>, manifests: &mut Manifests) -> Result<()> {
    for mut resource in resources {
        let mut annotations = resource.body.spellings(ANNOTATIONS);
        if annotations
            .get(LOCAL_CONFIG)
            .is_some_and(|value| value != "false")
        {
            continue;
        }
        annotations.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
        resource.body.set_strings(ANNOTATIONS, annotations);
        resource.body.refold();
        let object = resource
            .body
            .to_json()
            .map_err(|problem| resource.blame(&resource.place, &problem))?;
        let text = emit(&Node::from_json(object), Vec::new());
        manifests.add_document(resource.place.file(), resource.place.line(), &text);
    }
    Ok(())
}

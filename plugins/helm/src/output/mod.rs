//! Splits what templates wrote into documents, and puts those in Helm's order.

mod definitions;
mod document;
mod hook;

use std::collections::BTreeSet;

use belay_gotemplate::template::Trace;
use belay_sdk::template::TextFile;
use belay_sdk::{Failure, log};

pub use definitions::{Definitions, apis_with};

use crate::chart::File;
use document::Document;
use hook::Hook;

pub struct Rendered<'a> {
    /// The template's name, which starts with the chart's.
    pub name: &'a str,
    pub file: &'a File,
    pub text: Vec<u8>,
    pub trace: Trace,
}

const DELETE_STRATEGY: &str = "belay.dev/delete-strategy";
pub const DEFINITION: &str = "CustomResourceDefinition";

/// Other kinds follow in alphabetical order.
const KIND_ORDER: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy \
    PodDisruptionBudget ServiceAccount Secret SecretList ConfigMap StorageClass PersistentVolume \
    PersistentVolumeClaim CustomResourceDefinition ClusterRole ClusterRoleList ClusterRoleBinding \
    ClusterRoleBindingList Role RoleList RoleBinding RoleBindingList Service DaemonSet Pod \
    ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob \
    IngressClass Ingress APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration";

/// The files of `crds/`, then ordinary objects, then hooks. Each is one object, with its line in its template.
pub fn manifests(
    definitions: Definitions,
    rendered: &[Rendered],
    is_deploying: bool,
) -> Result<Vec<(TextFile, usize)>, Failure> {
    let mut kept = definitions.documents;
    let (mut ordinary, mut hooks) = (Vec::new(), Vec::new());
    for document in in_order(rendered, is_deploying)? {
        match Hook::of(&document) {
            Ok(None) => ordinary.push(document),
            Ok(Some(hook)) => hooks.push((hook, document)),
            Err(event) => log::warn(&format!(
                "an object in `{}` is left out: Helm has no hook `{event}`",
                document.origin
            )),
        }
    }
    if is_deploying {
        kept.iter_mut()
            .for_each(|document| document.annotate(DELETE_STRATEGY, "orphan"));
        hooks.retain(|(hook, _)| !hook.is_only_a_test());
        hooks.sort_by_cached_key(|(hook, document)| (hook.weight, document.name()));
        hooks
            .iter_mut()
            .for_each(|(hook, document)| hook.annotate(document));
    }
    let mut documents: Vec<_> = kept
        .into_iter()
        .chain(ordinary)
        .chain(hooks.into_iter().map(|(_, document)| document))
        .collect();
    if is_deploying {
        let mut seen = BTreeSet::new();
        documents.retain(|document| document.kind != DEFINITION || seen.insert(document.name()));
        let is_kept = |document: &&mut Document| {
            document
                .annotation("helm.sh/resource-policy")
                .is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
        };
        documents
            .iter_mut()
            .filter(is_kept)
            .for_each(|document| document.annotate(DELETE_STRATEGY, "orphan"));
    }
    documents.into_iter().map(Document::into_file).collect()
}

fn in_order<'a>(
    rendered: &'a [Rendered],
    is_deploying: bool,
) -> Result<Vec<Document<'a>>, Failure> {
    let mut files: Vec<_> = rendered
        .iter()
        .filter(|file| !file.name.ends_with("NOTES.txt"))
        .collect();
    files.sort_by_key(|file| file.name);
    let mut documents = Vec::new();
    for it in files {
        documents.extend(Document::split(it.file, &it.text, &it.trace, is_deploying)?);
    }
    let kinds: Vec<_> = KIND_ORDER.split(' ').collect();
    documents.sort_by_cached_key(|document| {
        (
            kinds
                .iter()
                .position(|kind| *kind == document.kind)
                .unwrap_or(usize::MAX),
            document.kind.clone(),
        )
    });
    Ok(documents)
}

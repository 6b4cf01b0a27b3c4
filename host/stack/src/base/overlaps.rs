//! Finds the objects that two apps of the head render, with no cluster to ask. No I/O.

use std::collections::{BTreeMap, HashSet};

use belay_directives::{ARGO_TRACKING, annotations, is_for_belay, is_kept};
use belay_engine::{Claim, is_container};
use belay_manifest::{Document, ObjectId, digest, is_built_in_group};
use belay_spec::Member;
use serde_json::json;

use crate::inputs::consumed;
use crate::run::claims::{conflicts, describe};
use crate::{App, Rendered};

/// The built-in kinds that have no namespace. Any other is taken to have one, which makes no false alarm.
const CLUSTER_WIDE: &str = "APIService CSIDriver ClusterRole ClusterRoleBinding CustomResourceDefinition \
    DeviceClass FlowSchema IngressClass MutatingAdmissionPolicy MutatingAdmissionPolicyBinding \
    MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass PriorityLevelConfiguration \
    RuntimeClass StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
    ValidatingWebhookConfiguration VolumeAttributesClass";

/// With the namespaces as they are rendered.
pub fn claims_in(documents: &[Document]) -> Vec<Claim> {
    let claim = |Document { origin, object }: &Document| {
        let hook = object.annotation("helm.sh/hook");
        let is_deployed = hook.is_none_or(|it| it.contains("install") || it.contains("upgrade"));
        let is_own = !is_for_belay(object) && !annotations::has(object, "exists");
        if !is_deployed || !is_own || object.name().is_empty() {
            return None;
        }
        let stays = is_kept(object)
            || annotations::get(object, "delete-strategy") == Some("orphan")
            || origin.file.split('/').any(|it| it == "crds");
        let (id, is_common) = (object.id(), object.is_definition() && stays);
        let content = (is_container(&id) && !is_common).then(|| {
            // A deploy leaves out the marks by which other tools know their own.
            let [labels, annotations] = ["labels", "annotations"].map(|section| {
                let mut entries = object.strings(&["metadata", section]);
                entries.retain(|key, _| !key.contains(".fluxcd.io/") && *key != ARGO_TRACKING);
                entries
            });
            digest(&json!([labels, annotations, object.0["spec"]]))
        });
        Some(Claim { id, content })
    };
    documents.iter().filter_map(claim).collect()
}

/// Where a deploy would put the app's objects.
pub fn placed_claims(member: &Member, rendered: &Rendered) -> Vec<Claim> {
    let mut claims = (rendered.outlined.clone()).unwrap_or_else(|| claims_in(&rendered.documents));
    let consumed = HashSet::<ObjectId>::from_iter(consumed(member));
    claims.retain(|it| !consumed.contains(&it.id));
    let target = &member.spec.target;
    for Claim { id, .. } in &mut claims {
        let given = Some(id.namespace.as_str()).filter(|it| !it.is_empty());
        let namespace = target.into_namespace.as_deref().or(given);
        let namespace = namespace.unwrap_or(crate::inputs::release_namespace(member));
        let mapped = target.namespace_map.get(namespace);
        let is_wide =
            is_built_in_group(&id.group) && CLUSTER_WIDE.split(' ').any(|it| it == id.kind);
        id.namespace = match is_wide {
            true => String::new(),
            false => mapped.map_or(namespace, String::as_str).into(),
        };
    }
    claims
}

/// A line for each object that an app among `chosen` cannot share. `claims` has an entry for each app.
pub fn among(apps: &[App], claims: &[Vec<Claim>], chosen: &HashSet<usize>) -> Vec<String> {
    let mut clusters = BTreeMap::<_, Vec<_>>::new();
    for (at, (app, claims)) in apps.iter().zip(claims).enumerate() {
        let cluster = (&app.member.cluster.context, &app.member.cluster.server);
        clusters.entry(cluster).or_default().push((at, &claims[..]));
    }
    let found = clusters.into_values().flat_map(conflicts);
    found
        .filter(|it| it.1.iter().any(|it| chosen.contains(it)))
        .map(|(id, [first, second])| describe(id, [&apps[first].title(), &apps[second].title()]))
        .collect()
}

//! Whether a kind is cluster-wide, which decides the lists of a project that apply to it.

use std::collections::HashMap;

use belay_sdk::template::Host;
use serde_json::Value;

use crate::Result;
use crate::data::{group_kind, lookup, name, namespace, or, text};
use crate::project::Bounds;

pub const DEFINITION: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");

/// Kubernetes' own groups with a dot, without `.k8s.io`.
const BUILT_IN_GROUPS: &str = "admissionregistration apiextensions apiregistration certificates \
    coordination discovery events flowcontrol.apiserver networking node rbac.authorization resource \
    scheduling storage";
/// In Kubernetes' own groups.
const CLUSTER_WIDE_KINDS: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole \
    ClusterRoleBinding ClusterTrustBundle CustomResourceDefinition DeviceClass DeviceTaintRule \
    FlowSchema IPAddress IngressClass MutatingAdmissionPolicy MutatingAdmissionPolicyBinding \
    MutatingWebhookConfiguration Namespace Node PersistentVolume PodSecurityPolicy PriorityClass \
    PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass \
    ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration \
    VolumeAttachment VolumeAttributesClass";

pub struct Scopes {
    /// Whether each custom kind is cluster-wide, by group and kind.
    defined: HashMap<(String, String), bool>,
    has_listed: bool,
    is_deploying: bool,
}

impl Scopes {
    pub fn new<'a>(objects: impl Iterator<Item = &'a Value>, is_deploying: bool) -> Self {
        let mut scopes = Self {
            defined: HashMap::new(),
            has_listed: false,
            is_deploying,
        };
        objects
            .filter(|it| group_kind(it) == DEFINITION)
            .for_each(|it| scopes.learn(it));
        scopes
    }

    fn learn(&mut self, definition: &Value) {
        let [group, kind, scope] =
            ["/spec/group", "/spec/names/kind", "/spec/scope"].map(|it| text(definition, it));
        self.defined
            .insert((group.into(), kind.into()), scope == "Cluster");
    }

    pub fn check(
        &mut self,
        host: &mut dyn Host,
        object: &Value,
        default_namespace: &str,
        bounds: &Bounds,
    ) -> Result<()> {
        let (kind, own) = (group_kind(object), or(namespace(object), default_namespace));
        let [namespaced, cluster_wide] =
            [Some(own), None].map(|it| bounds.objection(kind, name(object), it));
        let objection = match (namespaced, cluster_wide) {
            (None, None) => None,
            (Some(one), Some(other)) if one == other => Some(one),
            (namespaced, cluster_wide) => match self.is_cluster_wide(host, kind) {
                Some(true) => cluster_wide,
                Some(false) => namespaced,
                None if self.is_deploying || (namespaced.is_some() && cluster_wide.is_some()) => {
                    let objection = namespaced.or(cluster_wide);
                    objection.map(|it| format!("{it}, as far as can be told without its CRD"))
                }
                None => None,
            },
        };
        objection.map_or(Ok(()), Err)
    }

    fn is_cluster_wide(
        &mut self,
        host: &mut dyn Host,
        (group, kind): (&str, &str),
    ) -> Option<bool> {
        let short = group.strip_suffix(".k8s.io");
        if !group.contains('.') || BUILT_IN_GROUPS.split(' ').any(|it| Some(it) == short) {
            return Some(CLUSTER_WIDE_KINDS.split(' ').any(|it| it == kind));
        }
        // All CRDs together may be very large, so the usual names are tried first.
        let (key, lower) = ((group.to_owned(), kind.to_owned()), kind.to_lowercase());
        let plurals = [
            format!("{lower}s"),
            format!("{lower}es"),
            format!("{}ies", lower.trim_end_matches('y')),
        ];
        let names = plurals.map(|it| format!("{it}.{group}"));
        for name in names.iter().map(String::as_str).chain([""]) {
            if self.defined.contains_key(&key) || self.has_listed {
                break;
            }
            self.has_listed = name.is_empty();
            let found = lookup(host, ("apiextensions.k8s.io/v1", DEFINITION.1), "", name);
            found.iter().flatten().for_each(|it| self.learn(it));
        }
        self.defined.get(&key).copied()
    }
}

//! `.Capabilities`.

use belay_gotemplate::value::{Field, List, ListType, Object, Value};
use belay_sdk::template::Cluster;

/// What Helm 4.2 assumes without a cluster.
const DEFAULT_KUBE_VERSION: &str = "v1.36.0";
const DEFAULT_APIS: &[(&str, &str)] = &[
    ("", "v1"),
    ("admissionregistration.k8s.io/", "v1 v1alpha1 v1beta1"),
    ("internal.apiserver.k8s.io/", "v1alpha1"),
    ("apps/", "v1 v1beta1 v1beta2"),
    ("authentication.k8s.io/", "v1 v1alpha1 v1beta1"),
    ("authorization.k8s.io/", "v1 v1beta1"),
    ("autoscaling/", "v1 v2"),
    ("batch/", "v1 v1beta1"),
    ("certificates.k8s.io/", "v1 v1beta1 v1alpha1"),
    ("coordination.k8s.io/", "v1alpha2 v1beta1 v1"),
    ("discovery.k8s.io/", "v1 v1beta1"),
    ("events.k8s.io/", "v1 v1beta1"),
    ("extensions/", "v1beta1"),
    (
        "flowcontrol.apiserver.k8s.io/",
        "v1 v1beta1 v1beta2 v1beta3",
    ),
    ("networking.k8s.io/", "v1 v1beta1"),
    ("node.k8s.io/", "v1 v1alpha1 v1beta1"),
    ("policy/", "v1 v1beta1"),
    ("rbac.authorization.k8s.io/", "v1 v1beta1 v1alpha1"),
    ("resource.k8s.io/", "v1 v1beta2 v1beta1 v1alpha3"),
    ("scheduling.k8s.io/", "v1alpha2 v1beta1 v1"),
    ("storage.k8s.io/", "v1beta1 v1 v1alpha1"),
    ("storagemigration.k8s.io/", "v1beta1"),
    ("apiextensions.k8s.io/", "v1beta1 v1"),
];

pub struct KubeVersion<'a> {
    full: &'a str,
    /// Without a vendor's suffix, which would count as a prerelease.
    pub plain: &'a str,
    major: &'a str,
    minor: &'a str,
}

impl<'a> KubeVersion<'a> {
    pub fn of(cluster: &'a Cluster) -> Result<Self, String> {
        let full = cluster.version.as_deref().unwrap_or(DEFAULT_KUBE_VERSION);
        let plain = full.split(['-', '+']).next().unwrap_or(full);
        let numbers: Vec<_> = plain.trim_start_matches('v').split('.').collect();
        match numbers[..] {
            [major, minor, ..] if numbers.iter().all(|number| number.parse::<u64>().is_ok()) => {
                Ok(Self {
                    full,
                    plain,
                    major,
                    minor,
                })
            }
            _ => Err(format!(
                "`{full}` is not a Kubernetes version, such as 1.34.0"
            )),
        }
    }
}

/// `promised` APIs are added to those that the cluster serves.
pub fn capabilities(version: &KubeVersion, served: &[String], promised: &[String]) -> Value {
    let assumed = DEFAULT_APIS.iter().filter(|_| served.is_empty());
    let assumed = assumed.flat_map(|(group, versions)| {
        versions
            .split(' ')
            .map(move |version| Value::text([group, version].concat()))
    });
    let apis = assumed.chain(served.iter().chain(promised).map(Value::text));
    let parts = [
        ("Version", version.full),
        ("Major", version.major),
        ("Minor", version.minor),
    ];
    let kube_version = Object {
        text: Some(version.plain.into()),
        state: Some(Box::new(version.full.to_owned())),
        ..Object::record(
            "common.KubeVersion",
            parts.map(|(name, text)| (name, Value::text(text))),
        )
    };
    let fields = [
        ("KubeVersion", kube_version.into()),
        ("APIVersions", List::of(ListType::ApiVersions, apis)),
        ("HelmVersion", helm_version()),
    ];
    Object::record("*common.Capabilities", fields).into()
}

/// The release of Helm whose behaviour this follows.
fn helm_version() -> Value {
    let fields = [
        ("Version", "version", "v4.2.0"),
        ("GitCommit", "git_commit", ""),
        ("GitTreeState", "git_tree_state", "clean"),
        ("GoVersion", "go_version", "go1.26.3"),
        ("KubeClientVersion", "kube_client_version", "v1.36"),
    ];
    let fields = fields
        .map(|(name, json_key, text)| Field {
            name,
            json_key,
            value: Value::text(text),
        })
        .into();
    Object {
        type_name: "version.BuildInfo",
        fields,
        ..Object::default()
    }
    .into()
}

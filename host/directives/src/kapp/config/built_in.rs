//! The rules that apply before any `Config` of the input.
//!
//! kapp's other defaults need no rule here: an apply leaves alone the fields that
//! others set, and the engine orders kinds and masks Secrets by itself.

use serde_json::{Value, json};

use crate::annotations::PREFIXES;

const WORKLOADS: &str = "apps/Deployment apps/ReplicaSet apps/StatefulSet apps/DaemonSet";
const ROLES: &str = "rbac.authorization.k8s.io/Role rbac.authorization.k8s.io/ClusterRole";
const BINDINGS: &str =
    "rbac.authorization.k8s.io/RoleBinding rbac.authorization.k8s.io/ClusterRoleBinding";
const DEFINITION: &str = "apiextensions.k8s.io/CustomResourceDefinition";
const APP: &str = "kappctrl.k14s.io/App";
const INSTALL: &str = "packaging.carvel.dev/PackageInstall";
const REPOSITORY: &str = "packaging.carvel.dev/PackageRepository";

/// As a `Config` document.
pub fn built_in_config() -> Value {
    let label_rule = |kinds: &str, at: &str, switches: &[&str]| json!({"path": path(at), "resourceMatchers": unless(kinds_of(kinds), switches)});
    let owned = |kinds: &str, at| label_rule(kinds, at, &["disable-default-ownership-label-rules"]);
    let scoped = |kinds: &str, at| {
        let switches = [
            "disable-default-label-scoping-rules",
            "disable-label-scoping",
        ];
        let mut rule = label_rule(kinds, at, &switches);
        rule["isDefault"] = true.into();
        rule
    };
    let pull_secrets = json!([{"andMatcher": {"matchers": [kinds_of("Secret")[0], {"hasAnnotationMatcher": {"keys": ["secretgen.carvel.dev/image-pull-secret"]}}]}}]);
    json!({
        "apiVersion": "kapp.k14s.io/v1alpha1",
        "kind": "Config",
        "rebaseRules": [{
            "paths": [["data", ".dockerconfigjson"], ["metadata", "annotations", "secretgen.carvel.dev/status"]],
            "type": "copy",
            "sources": ["existing", "new"],
            "resourceMatchers": unless(pull_secrets, &["disable-default-secretgen-rebase-rules"]),
        }],
        "ownershipLabelRules": [
            {"path": path("metadata.labels"), "resourceMatchers": [{"allMatcher": {}}]},
            owned(&format!("{WORKLOADS} batch/Job"), "spec.template.metadata.labels"),
            owned("batch/CronJob", "spec.jobTemplate.spec.template.metadata.labels"),
            owned("apps/StatefulSet", "spec.volumeClaimTemplates.*.metadata.labels"),
        ],
        "labelScopingRules": [scoped("Service", "spec.selector"), scoped(WORKLOADS, "spec.selector.matchLabels")],
        "templateRules": [template_rule("ConfigMap", "configMap"), template_rule("Secret", "secret")],
        "changeGroupBindings": groups(),
    })
}

/// Where objects of `kind` are referred to; `word` is how field names spell it.
fn template_rule(kind: &str, word: &str) -> Value {
    let is_secret = kind == "Secret";
    let mut places: Vec<(String, String, &str)> = Vec::new();
    let workloads = format!("{WORKLOADS} batch/Job");
    for (kinds, pod) in [
        (&*workloads, "spec.template.spec"),
        ("batch/CronJob", "spec.jobTemplate.spec.template.spec"),
        ("Pod", "spec"),
    ] {
        let mut add = |at: String, key| places.push((kinds.into(), format!("{pod}.{at}"), key));
        for list in ["containers", "initContainers"] {
            add(format!("{list}.*.env.*.valueFrom.{word}KeyRef"), "name");
            add(format!("{list}.*.envFrom.*.{word}Ref"), "name");
        }
        add(format!("volumes.*.projected.sources.*.{word}"), "name");
        let key = if is_secret { "secretName" } else { "name" };
        add(format!("volumes.*.{word}"), key);
        if is_secret {
            add("imagePullSecrets.*".into(), "name");
        }
    }
    let mut add = |kinds: &str, at: String| places.push((kinds.into(), at, "name"));
    add(
        REPOSITORY,
        format!("spec.fetch.inline.pathsFrom.*.{word}Ref"),
    );
    for at in [
        "fetch.*.inline.pathsFrom",
        "template.*.ytt.inline.pathsFrom",
        "template.*.ytt.valuesFrom",
        "template.*.helmTemplate.valuesFrom",
        "template.*.cue.valuesFrom",
    ] {
        add(APP, format!("spec.{at}.*.{word}Ref"));
    }
    if is_secret {
        add("ServiceAccount", "imagePullSecrets.*".into());
        add("ServiceAccount", "secrets.*".into());
        for source in ["imgpkgBundle", "http", "git", "helmChart.repository"] {
            add(APP, format!("spec.fetch.*.{source}.secretRef"));
        }
        add(APP, "spec.template.*.sops.pgp.privateKeySecretRef".into());
        let both = format!("{APP} {INSTALL}");
        add(&both, "spec.cluster.kubeconfigSecretRef".into());
        add(INSTALL, "spec.values.*.secretRef".into());
    }
    let references: Vec<_> = places.iter().map(|(kinds, at, key)| json!({"path": path(at), "nameKey": key, "resourceMatchers": kinds_of(kinds)})).collect();
    json!({"resourceMatchers": kinds_of(kind), "affectedResources": {"objectReferences": references}})
}

/// The groups that users' own rules may name.
fn groups() -> Vec<Value> {
    let groups = [
        ("crds", DEFINITION),
        ("crds-{crd-group}-{crd-kind}", DEFINITION),
        ("namespaces", "Namespace"),
        ("namespaces-{name}", "Namespace"),
        ("storage-class", "storage.k8s.io/StorageClass"),
        ("storage", "PersistentVolume PersistentVolumeClaim"),
        ("rbac-roles", ROLES),
        ("rbac-role-bindings", BINDINGS),
        ("rbac", &format!("{ROLES} {BINDINGS}")),
        ("serviceaccount", "ServiceAccount"),
        ("kapp-controller-app", APP),
        ("kapp-controller-packageinstall", INSTALL),
        (
            "pod-related",
            "ConfigMap Secret ServiceAccount ResourceQuota LimitRange networking.k8s.io/NetworkPolicy scheduling.k8s.io/PriorityClass",
        ),
    ];
    groups.iter().map(|(name, kinds)| json!({"name": format!("change-groups.kapp.k14s.io/{name}"), "resourceMatchers": kinds_of(kinds)})).collect()
}

/// From "GROUP/KIND KIND ...".
fn kinds_of(kinds: &str) -> Value {
    let matcher = |(group, kind): (&str, &str)| json!({"apiGroupKindMatcher": {"apiGroup": group, "kind": kind}});
    kinds
        .split(' ')
        .map(|kind| matcher(kind.split_once('/').unwrap_or(("", kind))))
        .collect()
}

fn unless(matchers: Value, switches: &[&str]) -> Value {
    let keys = switches.iter().flat_map(|name| {
        PREFIXES
            .map(|prefix| json!({"hasAnnotationMatcher": {"keys": [format!("{prefix}{name}")]}}))
    });
    json!([{"andMatcher": {"matchers": [{"anyMatcher": {"matchers": matchers}}, {"notMatcher": {"matcher": {"anyMatcher": {"matchers": keys.collect::<Value>()}}}}]}}])
}

fn path(dotted: &str) -> Value {
    Value::from_iter(dotted.split('.').map(|key| match key {
        "*" => json!({"allIndexes": true}),
        key => key.into(),
    }))
}

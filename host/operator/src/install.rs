//! The operator's own manifests.

use anyhow::{Context, Result};
use belay_cluster::{Cluster, minor_version};
use belay_engine::Events;
use belay_manifest::{Object, digest, to_yaml};
use belay_pipeline::input::Sources;
use belay_pipeline::{Plugins, Wanted};
use belay_spec::{AppSpec, Inline, Origin};
use serde_json::{Value, json};

use crate::family::rule;
use crate::kind::Kind;
use crate::{OperatorScope, carvel, native, packaging, stack};

/// Of the app, and of most of its objects.
pub const NAME: &str = "belay-operator";
pub const NAMESPACE: &str = "belay-system";

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const DEFINITION: Kind = Kind::new(
    "apiextensions.k8s.io",
    "v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
/// These act only as an account of their own namespace, which `edit` may do anyway. Packages and
/// catalogs decide what other namespaces install, and Giant Swarm's own operator, which may still
/// run, deploys any App as the cluster's admin.
const EDITABLE: [Kind; 4] = [native::APP, stack::STACK, carvel::APP, packaging::INSTALL];
/// Fields of a CRD, with the minor version from which Kubernetes honours them. An older one refuses or drops them.
const LATER_FIELDS: [(&str, u32); 2] = [("x-kubernetes-validations", 25), ("selectableFields", 31)];
const PORT: u16 = 8080;
/// For the process itself, its watches and caches, and compiling a plugin.
const MIB_BESIDE_RUNS: usize = 768;

pub struct Installation {
    pub scope: OperatorScope,
    pub namespace: String,
    /// Without one, only the CRDs. No default is safe: a node would pull it from a public registry.
    pub image: Option<String>,
    /// The names of Secrets in `namespace`.
    pub image_pull_secrets: Vec<String>,
    pub replicas: u16,
}

fn remove_everywhere(value: &mut Value, field: &str) {
    let remove = |it| remove_everywhere(it, field);
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| name != field);
            fields.values_mut().for_each(remove);
        }
        Value::Array(items) => items.iter_mut().for_each(remove),
        _ => {}
    }
}

fn labels() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}

/// Adds the kinds to Kubernetes' role `view`, which is a part of `edit`, as that is of `admin`.
fn roles_for_users(prefix: &str, definitions: &[Object]) -> [Object; 2] {
    let rules = |verbs, wanted: fn(&str) -> bool| {
        let names = definitions.iter().map(Object::name).filter(|it| wanted(it));
        let kinds = names.filter_map(|name| name.split_once('.'));
        Vec::from_iter(kinds.map(|(plural, group)| rule(group, plural, verbs)))
    };
    let role = |name: &str, rules| {
        let label = format!("rbac.authorization.k8s.io/aggregate-to-{name}");
        let fields = json!({"metadata": {"labels": {label: "true"}}, "rules": rules});
        Object::new(RBAC, "ClusterRole", "", &format!("{prefix}.{name}"), fields)
    };
    let is_editable = |name: &str| EDITABLE.iter().any(|kind| kind.full_name() == name);
    let writes = "create update patch delete deletecollection";
    [
        role("view", rules("get list watch", |_| true)),
        role("edit", rules(writes, is_editable)),
    ]
}

impl Installation {
    /// The Namespace comes first, unless there are only CRDs. Without a version, they are for the newest Kubernetes.
    pub fn manifests(&self, kube_version: Option<&str>) -> Result<Vec<Object>> {
        let minor = kube_version.map_or(Ok(u32::MAX), |it| {
            minor_version(it)
                .with_context(|| format!("`{it}` is not a Kubernetes version such as 1.28"))
        })?;
        self.scope.check()?;
        belay_cluster::records::App::new(NAME, &self.namespace)?;
        let (mut definitions, mut rules, mut cluster_rules) = (Vec::new(), Vec::new(), Vec::new());
        let mut shared = None;
        for family in self.scope.families() {
            shared = shared.or(family.shared);
            definitions.extend(family.definitions.into_iter().map(Object));
            rules.extend(family.rules);
            cluster_rules.extend(family.cluster_rules);
        }
        for definition in &mut definitions {
            for (field, _) in LATER_FIELDS.iter().filter(|(_, since)| minor < *since) {
                remove_everywhere(&mut definition.0, field);
            }
            definition.set(&["metadata", "labels", MANAGED_BY], "belay");
            // With a CRD go all its Apps, and with those all that they have deployed.
            definition.set_annotation("belay.dev/delete-strategy", Some("orphan"));
        }
        let Some(image) = &self.image else {
            return Ok(definitions);
        };
        anyhow::ensure!(!image.trim().is_empty(), "--image is empty");
        let own = &self.namespace;
        let mut all = vec![Object::new("v1", "Namespace", "", own, json!({}))];
        let role = format!("{NAME}.{own}");
        let for_users = roles_for_users(&role, &definitions);
        all.extend(definitions);
        all.extend(for_users);
        all.push(Object::new("v1", "ServiceAccount", own, NAME, json!({})));
        let verbs = "list watch create patch delete";
        let leases = rule("coordination.k8s.io", "leases", verbs);
        all.extend(self.grant("Role", NAME, vec![leases], std::slice::from_ref(own)));
        all.extend(self.grant("ClusterRole", &role, rules, &self.scope.namespaces));
        if let Some((namespaces, rules)) = shared.filter(|_| !self.scope.namespaces.is_empty()) {
            all.extend(self.grant("ClusterRole", &format!("{role}.shared"), rules, &namespaces));
        }
        if !cluster_rules.is_empty() {
            let name = format!("{role}.cluster");
            all.extend(self.grant("ClusterRole", &name, cluster_rules, &[]));
        }
        let config = self.scope.config.source.clone().unwrap_or(json!({}));
        let data = json!({"data": {"config.yaml": to_yaml(&config)}});
        all.push(Object::new("v1", "ConfigMap", own, NAME, data));
        all.push(self.metrics_service());
        all.push(self.deployment(image, &digest(&config)));
        Ok(all)
    }

    /// A role, bound in each of `namespaces` or else everywhere.
    fn grant(
        &self,
        kind: &str,
        name: &str,
        rules: Vec<Value>,
        namespaces: &[String],
    ) -> Vec<Object> {
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": self.namespace}],
        });
        let home = if kind == "Role" { &self.namespace } else { "" };
        let mut objects = vec![Object::new(RBAC, kind, home, name, json!({"rules": rules}))];
        let bind =
            |kind, namespace: &str| Object::new(RBAC, kind, namespace, name, binding.clone());
        objects.extend(
            namespaces
                .is_empty()
                .then(|| bind("ClusterRoleBinding", "")),
        );
        objects.extend(namespaces.iter().map(|it| bind("RoleBinding", it)));
        objects
    }

    /// Headless, because each replica has metrics of its own.
    fn metrics_service(&self) -> Object {
        let spec = json!({
            "clusterIP": "None",
            "selector": labels(),
            "ports": [{"name": "metrics", "port": PORT, "targetPort": "http"}],
        });
        let fields = json!({"metadata": {"labels": labels()}, "spec": spec});
        let name = format!("{NAME}-metrics");
        Object::new("v1", "Service", &self.namespace, &name, fields)
    }

    fn deployment(&self, image: &str, config_digest: &str) -> Object {
        let mut args = vec!["operator".into(), "run".into(), format!("--listen=:{PORT}")];
        args.push("--config=/etc/belay/config.yaml".into());
        args.extend(self.scope.arguments());
        let probe = |path| json!({"httpGet": {"path": path, "port": "http"}, "timeoutSeconds": 5});
        let limit = (self.scope.config.memory_budget() >> 20) + MIB_BESIDE_RUNS;
        let container = json!({
            "name": "operator",
            "image": image,
            "args": args,
            "env": [{"name": "BELAY_CACHE_DIR", "value": "/var/cache/belay/own"}],
            "ports": [{"name": "http", "containerPort": PORT}],
            "livenessProbe": probe("/healthz"),
            "readinessProbe": probe("/readyz"),
            "resources": {
                "requests": {"cpu": "100m", "memory": "192Mi"},
                "limits": {"memory": format!("{limit}Mi")},
            },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": [
                {"name": "config", "mountPath": "/etc/belay", "readOnly": true},
                {"name": "cache", "mountPath": "/var/cache/belay"},
            ],
        });
        let labels = labels();
        let mut pod = json!({
            "serviceAccountName": NAME,
            "nodeSelector": {"kubernetes.io/os": "linux"},
            // The image names a user. OpenShift assigns another, and refuses a pod that names one.
            "securityContext": {
                "runAsNonRoot": true,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
            "volumes": [
                {"name": "config", "configMap": {"name": NAME}},
                {"name": "cache", "emptyDir": {}},
            ],
        });
        if !self.image_pull_secrets.is_empty() {
            let secrets = self.image_pull_secrets.iter();
            pod["imagePullSecrets"] = secrets.map(|name| json!({"name": name})).collect();
        }
        // The configuration is read only at start-up, so a new one has to replace the pods.
        let metadata =
            json!({"labels": labels, "annotations": {"config.belay.dev/digest": config_digest}});
        let spec = json!({
            "replicas": self.replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": metadata, "spec": pod},
        });
        let fields = json!({"spec": spec});
        Object::new("apps/v1", "Deployment", &self.namespace, NAME, fields)
    }

    /// The manifests to deploy: without the Namespace, which may be anyone's, and without the
    /// CRDs that someone else has installed.
    pub async fn wanted(
        &self,
        cluster: &Cluster,
        plugins: Plugins,
        events: &Events,
    ) -> Result<Wanted> {
        let mut text = String::new();
        let manifests = self.manifests(Some(&cluster.version().await?))?;
        for object in manifests.iter().filter(|it| it.kind() != "Namespace") {
            let live = match object.is_definition() {
                true => cluster.get(&DEFINITION.scope(""), object.name()).await?,
                false => None,
            };
            if live.is_some_and(|it| !is_ours(&it)) {
                let name = object.name();
                events.note(format!(
                    "leaving the CRD {name} as it is, since Belay did not install it"
                ));
            } else {
                text += &format!("---\n{}\n", object.0);
            }
        }
        let inline = Inline {
            paths: [("operator.yaml".into(), text)].into(),
            ..Inline::default()
        };
        let spec = AppSpec {
            sources: vec![Origin::Inline(inline).into()],
            ..AppSpec::default()
        };
        // This also refuses a configuration that the operator could not start with.
        let sources = Sources::for_tenants(self.scope.config.sources(), plugins)?;
        Ok(Wanted::Rendered(sources.renderer(&spec, events).await?))
    }
}

/// kapp may have installed its own over ours since.
fn is_ours(definition: &Object) -> bool {
    definition.label(MANAGED_BY) == Some("belay") && definition.label("kapp.k14s.io/app").is_none()
}

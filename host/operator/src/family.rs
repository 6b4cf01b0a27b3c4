//! What the operator is to serve, and what each family of resources adds to it.

use std::sync::Arc;

use anyhow::Result;
use belay_spec::Selector;
use serde_json::{Value, json};

use crate::carvel::kapp_controller::KappController;
use crate::runtime::Controller;
use crate::{Config, carvel, catalog, native, packaging, stack};

/// What `operator install` and `operator run` must agree on.
#[derive(Clone, Default)]
pub struct OperatorScope {
    pub carvel: bool,
    pub giantswarm: bool,
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// Of the labels of the objects that are served.
    pub selector: Option<String>,
    pub config: Config,
}

/// Resources that are served together.
#[derive(Default)]
pub struct Family {
    /// CRDs, from [`crate::schema::definition`].
    pub definitions: Vec<Value>,
    /// What its controllers need in each namespace that is served.
    pub rules: Vec<Value>,
    /// What they need in these further namespaces, if not all are served.
    pub shared: Option<(Vec<String>, Vec<Value>)>,
    /// What they need of the cluster as a whole.
    pub cluster_rules: Vec<Value>,
    /// Making one does no I/O.
    pub controllers: Vec<Arc<dyn Controller>>,
}

impl OperatorScope {
    pub(crate) fn families(&self) -> Vec<Family> {
        let mut families = vec![native::family(), stack::family()];
        if self.carvel {
            let kapp_controller = KappController::default();
            families.extend([
                carvel::family(&kapp_controller),
                packaging::family(&kapp_controller),
            ]);
        }
        if self.giantswarm {
            families.push(catalog::family(&self.config.giantswarm));
        }
        if self.config.clouds != Default::default() {
            families[0].rules.push(rule("", "serviceaccounts", "get"));
        }
        families
    }

    /// Fails on a flag that makes no sense. Returns the selector.
    pub(crate) fn check(&self) -> Result<Option<Selector>> {
        for namespace in &self.namespaces {
            belay_cluster::records::App::new("any", namespace)?;
        }
        let selector = self.selector.as_deref().map(str::parse).transpose();
        selector.map_err(anyhow::Error::msg)
    }

    /// The flags of `operator run` that say the same, but for the configuration.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let mut namespaces = self.namespaces.clone();
        namespaces.sort();
        namespaces.dedup();
        let flags = [
            self.carvel.then(|| "--carvel".into()),
            self.giantswarm.then(|| "--giantswarm".into()),
            (!namespaces.is_empty()).then(|| format!("--namespaces={}", namespaces.join(","))),
            (self.selector.as_ref()).map(|selector| format!("--selector={selector}")),
        ];
        flags.into_iter().flatten().collect()
    }
}

/// An RBAC rule, from lists separated by spaces.
pub fn rule(group: &str, resources: &str, verbs: &str) -> Value {
    let list = |words: &str| Value::from_iter(words.split(' '));
    json!({"apiGroups": [group], "resources": list(resources), "verbs": list(verbs)})
}

/// What the runtime needs in order to serve a kind.
pub fn rules_to_serve(kind: crate::kind::Kind) -> Vec<Value> {
    vec![
        rule(kind.group, kind.plural, "get list watch patch"),
        rule(kind.group, &format!("{}/status", kind.plural), "patch"),
    ]
}

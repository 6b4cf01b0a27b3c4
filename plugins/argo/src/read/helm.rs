//! The step that renders a chart as Argo CD does.

use serde_json::{Value, json};

use super::variables::Variables;
use crate::application::Helm;

/// `helm template`: always an install, with no lookups, and with hooks left as they are written.
pub fn step(helm: &Helm, paths: &[&str], values: Vec<Value>) -> Value {
    let switches = [
        ("skip-crds=true", helm.skip_crds),
        ("skip-schema-validation=true", helm.skip_schema_validation),
    ];
    let apis = Some(&helm.api_versions).filter(|it| !it.is_empty());
    json!({
        "name": "helm",
        "paths": paths,
        "values": values,
        "options": Vec::from_iter(switches.iter().filter(|it| it.1).map(|it| it.0)),
        "offline": {
            "name": helm.release_name,
            "namespace": helm.namespace,
            "kubernetesVersion": {"version": helm.kube_version},
            "kubernetesApis": {"groupVersions": apis},
        },
    })
}

/// The values that the Application itself holds, the weakest first.
pub fn own_values(helm: &Helm, variables: &Variables) -> Vec<Value> {
    let mut values = Vec::from_iter(match &helm.values_object {
        Some(object) => Some(json!({"inline": object})),
        None if helm.values.is_empty() => None,
        None => Some(json!({"text": {"name": "helm.values", "text": helm.values}})),
    });
    // Helm applies each `--set` before any `--set-string`.
    for (flag, forces_string) in [("set", false), ("setString", true)] {
        let parameters = helm.parameters.iter();
        for parameter in parameters.filter(|it| it.force_string == forces_string) {
            let value = with_commas_escaped(&variables.expand(&parameter.value));
            values.push(json!({flag: format!("{}={value}", parameter.name)}));
        }
    }
    values
}

fn with_commas_escaped(value: &str) -> String {
    match value.starts_with('{') && value.ends_with('}') {
        true => value.into(),
        false => value.replace("\\,", ",").replace(',', "\\,"),
    }
}

//! Moves resources to a namespace.

use crate::Result;
use crate::fields::FieldSpec;
use crate::id::CLUSTER;
use crate::resource::Resource;
use crate::resources::Resources;
use crate::source::Place;
use crate::yaml::{Node, Type};

/// Which subjects of role bindings move too. Those that name a ServiceAccount of
/// the build follow it in any case, as references do.
#[derive(Clone, Copy)]
pub enum Subjects {
    NamedDefault,
    ServiceAccounts,
    None,
}

pub struct Move<'a> {
    pub namespace: &'a str,
    pub specs: &'a [&'a FieldSpec],
    pub subjects: Subjects,
    pub is_unset_only: bool,
}

impl<'a> Move<'a> {
    pub fn to(namespace: &'a str, specs: &'a [&'a FieldSpec]) -> Self {
        Self {
            namespace,
            specs,
            subjects: Subjects::NamedDefault,
            is_unset_only: false,
        }
    }

    pub fn apply(&self, resources: &mut Resources, cause: &Place) -> Result<()> {
        if self.namespace.is_empty() {
            return Ok(());
        }
        resources.edit_all(cause, |resource| {
            // Kustomize leaves that to the chart, which has been told the namespace.
            if resource.history.is_from_chart {
                return Ok(());
            }
            resource.remember_id();
            self.apply_to(resource)
        })?;
        resources
            .check_unique()
            .map_err(|failure| cause.led_to(failure))
    }

    pub fn apply_to(&self, Resource { id, body, .. }: &mut Resource) -> Result<(), String> {
        if &*id.scope != CLUSTER {
            self.set(body.make(&["metadata", "namespace"]))?;
        }
        let is_binding = |kind: &str| matches!(kind, "RoleBinding" | "ClusterRoleBinding");
        let subjects = body
            .get_mut("subjects")
            .filter(|_| is_binding(&id.gvk.kind));
        for subject in subjects.map(Node::items_mut).unwrap_or_default() {
            let moves = match self.subjects {
                Subjects::NamedDefault => subject.text(&["name"]) == "default",
                Subjects::ServiceAccounts => subject.text(&["kind"]) == "ServiceAccount",
                Subjects::None => false,
            };
            if moves {
                self.set(subject.make(&["namespace"]))?;
            }
        }
        for spec in self.specs {
            let is_handled = spec.is_at(&["metadata", "namespace"])
                || (is_binding(&spec.gvk.kind) && spec.is_at(&["subjects", "namespace"]));
            let is_foreign_name = spec.is_at(&["metadata", "name"]) && id.gvk.api_version() != "v1";
            if !is_handled && !is_foreign_name {
                spec.visit(&id.gvk, body, Some(&Node::default()), &mut |field| {
                    self.set(field)
                })?;
            }
        }
        Ok(())
    }

    fn set(&self, field: &mut Node) -> Result<(), String> {
        if self.is_unset_only && !field.text(&[]).is_empty() {
            return Ok(());
        }
        field.overwrite(self.namespace, Some(Type::Text))
    }
}

//! An app's identity, and the labels and names made from it.

use belay_manifest::{Object, digest};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Error;

/// On each of an app's objects; its value is [`App::label`].
pub const APP_LABEL: &str = "belay.dev/app";
/// On each of Belay's own records; its value is the record's role.
pub const RECORD_LABEL: &str = "belay.dev/record";
/// On the head of each app of a stack, and on the stack's own records. Its value tells the stack.
pub const STACK_LABEL: &str = "belay.dev/stack";
const RECORD_OF_LABEL: &str = "belay.dev/record-of";
const HEAD_PREFIX: &str = "belay.";
/// Leaves room in the names of records.
const MAX_NAME: usize = 200;
const MAX_LABEL: usize = 63;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct App {
    pub name: String,
    pub namespace: String,
}

impl App {
    pub fn new(name: &str, namespace: &str) -> Result<Self, Error> {
        if name.len() > MAX_NAME || !name.split('.').all(is_dns_word) {
            return Err(Error::Name(format!(
                "`{name}` cannot name an app: use up to {MAX_NAME} lower-case letters and digits, with `-` or `.` between them"
            )));
        }
        if namespace.len() > MAX_LABEL || !is_dns_word(namespace) {
            return Err(Error::Name(format!(
                "`{namespace}` is not a valid namespace"
            )));
        }
        Ok(Self {
            name: name.into(),
            namespace: namespace.into(),
        })
    }

    /// `NAME.NAMESPACE`, which is unique since a namespace has no dot; shortened with a digest if too long.
    pub fn label(&self) -> String {
        let full = format!("{}.{}", self.name, self.namespace);
        if full.len() <= MAX_LABEL {
            return full;
        }
        let hash = digest(&full.as_str().into());
        format!(
            "{}_{hash}",
            full.chars()
                .take(MAX_LABEL - hash.len() - 1)
                .collect::<String>()
        )
    }

    /// The name of the head ConfigMap and of the vault Secret.
    pub fn record_name(&self) -> String {
        format!("{HEAD_PREFIX}{}", self.name)
    }

    pub fn how_to_repair(&self) -> String {
        let Self { name, namespace } = self;
        format!("`belay repair -a {name} -n {namespace}` rebuilds the records")
    }

    pub(super) fn damaged(&self, record: &str, problem: &str) -> Error {
        Error::Record {
            name: record.into(),
            problem: format!("{problem}; {}", self.how_to_repair()),
        }
    }

    pub fn of_head(head: &Object) -> Option<Self> {
        Self::new(head.name().strip_prefix(HEAD_PREFIX)?, head.namespace()).ok()
    }

    pub(super) fn records_selector(&self, role: &str) -> String {
        format!("{RECORD_LABEL}={role},{RECORD_OF_LABEL}={}", self.label())
    }

    /// An empty record object.
    pub(super) fn record(&self, kind: &str, name: &str, role: &str) -> Object {
        let labels = json!({RECORD_LABEL: role, RECORD_OF_LABEL: self.label()});
        Object(
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": self.namespace, "labels": labels}}),
        )
    }

    /// The label of the app that `object` is a member or a record of.
    pub fn label_on(object: &Object) -> Option<&str> {
        object
            .label(APP_LABEL)
            .or_else(|| object.label(RECORD_OF_LABEL))
    }
}

fn is_dns_word(word: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !word.is_empty() && word.chars().all(allowed) && !word.starts_with('-') && !word.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_get_distinct_labels_that_fit() {
        let label = |last: char| {
            App::new(&format!("{}{last}", "a".repeat(100)), "ns")
                .unwrap()
                .label()
        };
        assert_eq!(label('b').len(), MAX_LABEL);
        assert_ne!(label('b'), label('c'));
        assert_eq!(
            App::new("shop.app", "prod").unwrap().label(),
            "shop.app.prod"
        );
    }

    #[test]
    fn names_that_could_change_a_selector_are_refused() {
        for name in ["", "Shop", "a,b", "a=b", "a/b", "-a", "a..b"] {
            assert!(App::new(name, "ns").is_err(), "{name}");
        }
    }
}

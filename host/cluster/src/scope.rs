//! A collection of objects, and the URLs and words that name it.

use std::sync::Arc;

use belay_manifest::ObjectId;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Discovery, Resource};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The objects of one kind in one namespace, or some of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    pub resource: Arc<Resource>,
    /// Empty for every namespace, and for a cluster-scoped kind.
    pub namespace: String,
    /// The query parameter, `labelSelector` or `fieldSelector`, and its value.
    selector: Option<(&'static str, String)>,
}

impl Discovery {
    /// Where `id` is read from, if its kind is served.
    pub fn scope_of(&self, id: &ObjectId) -> Option<Scope> {
        let resource = self.preferred(&id.group, &id.kind)?;
        Some(Scope::new(resource.clone(), &id.namespace))
    }
}

impl Scope {
    /// Of a kind in version `v1` of its group. `namespace` is none for a cluster-scoped one.
    pub fn v1(group: &str, kind: &str, plural: &str, namespace: Option<&str>) -> Self {
        let resource = Resource {
            group: group.into(),
            version: "v1".into(),
            kind: kind.into(),
            plural: plural.into(),
            namespaced: namespace.is_some(),
        };
        Self::new(Arc::new(resource), namespace.unwrap_or_default())
    }

    pub fn new(resource: Arc<Resource>, namespace: &str) -> Self {
        let namespace = if resource.namespaced {
            namespace.into()
        } else {
            String::new()
        };
        Self {
            resource,
            namespace,
            selector: None,
        }
    }

    pub fn labelled(&self, selector: String) -> Self {
        Self {
            selector: Some(("labelSelector", selector)),
            ..self.clone()
        }
    }

    pub fn with_field(&self, field: &str, value: &str) -> Self {
        let value = value
            .replace('\\', "\\\\")
            .replace(',', "\\,")
            .replace('=', "\\=");
        Self {
            selector: Some(("fieldSelector", format!("{field}={value}"))),
            ..self.clone()
        }
    }

    pub(crate) fn collection_url(&self, query: &[(&str, &str)]) -> String {
        let selector = self
            .selector
            .as_ref()
            .map(|(parameter, value)| (*parameter, value.as_str()));
        self.url(&[], query.iter().copied().chain(selector))
    }

    /// `tail` is the object's name, then any subresource.
    pub(crate) fn object_url(&self, tail: &[&str], query: &[(&str, &str)]) -> String {
        self.url(tail, query.iter().copied())
    }

    fn url<'a>(&self, tail: &[&str], query: impl Iterator<Item = (&'a str, &'a str)>) -> String {
        let Resource {
            group,
            version,
            plural,
            ..
        } = &*self.resource;
        let mut segments: Vec<&str> = if group.is_empty() {
            vec!["api", version]
        } else {
            vec!["apis", group, version]
        };
        if !self.namespace.is_empty() {
            segments.extend(["namespaces", &self.namespace]);
        }
        segments.push(plural);
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query)
            .finish();
        format!("{}?{query}", path(segments.iter().chain(tail).copied()))
    }

    /// As in "list deployments.apps in namespace shop", in the words of a Role.
    pub(crate) fn action(&self, verb: &str, name: &str) -> String {
        let mut action = format!("{verb} {}", self.resource.full_name());
        if !name.is_empty() {
            action += &format!(" `{name}`");
        }
        if !self.namespace.is_empty() {
            action += &format!(" in namespace {}", self.namespace);
        }
        action
    }
}

pub(crate) fn path<'a>(segments: impl IntoIterator<Item = &'a str>) -> String {
    segments
        .into_iter()
        .map(|segment| format!("/{}", utf8_percent_encode(segment, SEGMENT)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_inside_their_part_of_a_url() {
        let scope = Scope::new(Resource::core("Pod", "pods"), "a/b");
        assert_eq!(
            scope.object_url(&["x?y#z"], &[]),
            "/api/v1/namespaces/a%2Fb/pods/x%3Fy%23z?"
        );
        let url = scope
            .with_field("metadata.name", "a,b&c")
            .collection_url(&[]);
        assert!(
            url.ends_with("?fieldSelector=metadata.name%3Da%5C%2Cb%26c"),
            "{url}"
        );
    }
}

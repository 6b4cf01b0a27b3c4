//! Decides what several apps may have in common. No I/O.

use std::collections::HashMap;

use belay_engine::{Claim, is_container};
use belay_manifest::ObjectId;

/// Each object that two of the apps render and cannot share, with those two. They are in one cluster.
pub fn conflicts<'a>(
    apps: impl IntoIterator<Item = (usize, &'a [Claim])>,
) -> Vec<(&'a ObjectId, [usize; 2])> {
    let (mut first, mut found) = (HashMap::<&ObjectId, (usize, &Claim)>::new(), Vec::new());
    for (at, claims) in apps {
        // Any copy will do for an app that names no content.
        let binding = (claims.iter()).filter(|it| !is_container(&it.id) || it.content.is_some());
        for claim in binding {
            let (other, theirs) = *first.entry(&claim.id).or_insert((at, claim));
            if other != at && (claim.content.is_none() || claim.content != theirs.content) {
                found.push((&claim.id, [other, at]));
            }
        }
    }
    found
}

/// Of one of [`conflicts`], with the titles of its apps.
pub fn describe(id: &ObjectId, [first, second]: [&str; 2]) -> String {
    let how = match is_container(id) {
        true => ", with different content",
        false => "",
    };
    format!("{id} is in both app {first} and app {second}{how}")
}

/// Whether `id` is in the Namespace `container`, or of the group of that CRD.
pub fn holds(container: &ObjectId, id: &ObjectId) -> bool {
    match container.kind.as_str() {
        "Namespace" => id.namespace == container.name,
        _ => (container.name.split_once('.')).is_some_and(|it| it.1 == id.group),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_namespace_or_crd_can_be_shared() {
        let map = ObjectId::new("", "ConfigMap", "ns", "a");
        let namespace = ObjectId::of_namespace("ns");
        let crd = ObjectId::new(
            "apiextensions.k8s.io",
            "CustomResourceDefinition",
            "",
            "xs.x.io",
        );
        let cases = [
            ("one ConfigMap", &map, [None, None, None], 2),
            ("the same Namespace", &namespace, [Some("a"); 3], 0),
            (
                "with other labels",
                &namespace,
                [Some("a"), Some("a"), Some("b")],
                1,
            ),
            ("charts' copies of a CRD", &crd, [None, Some("a"), None], 0),
            (
                "two versions of a CRD",
                &crd,
                [None, Some("a"), Some("b")],
                1,
            ),
        ];
        for (name, id, contents, want) in cases {
            let claims = contents.map(|content| {
                let (id, content) = (id.clone(), content.map(Into::into));
                [Claim { id, content }]
            });
            let apps = claims.iter().map(|it| &it[..]).enumerate();
            assert_eq!(conflicts(apps).len(), want, "{name}");
        }
    }
}

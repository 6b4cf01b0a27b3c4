//! Decides what a repository does about an object that is there already.

use std::cmp::Ordering;

use belay_cluster::records::APP_LABEL;
use belay_manifest::Object;
use serde_json::Map;

/// Names the repository that an object came from, as `namespace/name`.
pub const REPOSITORY_REF: &str = "packaging.carvel.dev/package-repository-ref";
const REVISION: &str = "packaging.carvel.dev/revision";

#[derive(Debug, PartialEq)]
pub enum Decision {
    Write,
    /// It is ours and as we want it.
    Unchanged,
    /// Another repository's stays, being the same or of a higher revision.
    Yield,
    Conflict(String),
}

pub fn decide(wanted: &Object, live: Option<&Object>) -> Decision {
    let Some(live) = live else {
        return Decision::Write;
    };
    let (owner, difference) = (live.annotation(REPOSITORY_REF), difference(wanted, live));
    let object = format!("{} {}", wanted.kind(), wanted.name());
    let app = live.label(APP_LABEL).or(live.label("kapp.k14s.io/app"));
    if owner.is_none() && app.is_some() {
        return Decision::Conflict(format!("{object} belongs to an app"));
    }
    let rival = owner.filter(|_| owner != wanted.annotation(REPOSITORY_REF));
    let (rival, difference) = match (rival, difference) {
        (None, None) if owner.is_some() => return Decision::Unchanged,
        (None, _) => return Decision::Write,
        (Some(_), None) => return Decision::Yield,
        (Some(rival), Some(difference)) => (rival, difference),
    };
    let revisions = revision(wanted).zip(revision(live));
    match revisions.map(|(ours, theirs)| ours.cmp(&theirs)) {
        Some(Ordering::Greater) => Decision::Write,
        Some(Ordering::Less) => Decision::Yield,
        Some(Ordering::Equal) => Decision::Conflict(format!(
            "{object} is already provided by repository {rival}, with another {difference}; \
             give the one that should win a higher {REVISION}"
        )),
        None => Decision::Conflict(format!(
            "{object} is also in repository {rival}, and one {REVISION} is not numbers and dots"
        )),
    }
}

/// Empty, and so the lowest, without the annotation.
fn revision(object: &Object) -> Option<Vec<u64>> {
    let text = object.annotation(REVISION);
    let parts = text.into_iter().flat_map(|it| it.split('.'));
    parts.map(|part| part.parse().ok()).collect()
}

/// The first field in which the two differ, leaving out what tools add.
fn difference(a: &Object, b: &Object) -> Option<String> {
    let none = Map::new();
    let [ours, theirs] = [a, b].map(|it| it.at(&["spec"]).as_object().unwrap_or(&none));
    let mut keys = ours.keys().chain(theirs.keys());
    if let Some(key) = keys.find(|key| ours.get(*key) != theirs.get(*key)) {
        return Some(format!("spec.{key}"));
    }
    let is_authored = |key: &&str| *key != REPOSITORY_REF && !key.starts_with("kapp.k14s.io/");
    ["labels", "annotations"].into_iter().find_map(|field| {
        let [ours, theirs] = [a, b].map(|it| it.strings(&["metadata", field]).into_iter());
        (ours.filter(|(key, _)| is_authored(key)))
            .ne(theirs.filter(|(key, _)| is_authored(key)))
            .then(|| format!("metadata.{field}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `repository revision notes`, with `-` for none.
    fn package(words: &str) -> Object {
        let mut package = Object::default();
        let paths: [&[&str]; 3] = [
            &["metadata", "annotations", REPOSITORY_REF],
            &["metadata", "annotations", REVISION],
            &["spec", "releaseNotes"],
        ];
        for (path, word) in paths.iter().zip(words.split(' ')).filter(|it| it.1 != "-") {
            package.set(path, word);
        }
        package
    }

    #[test]
    fn the_same_is_skipped_and_the_higher_revision_wins() {
        let cases = [
            ("ours, as wanted", "a - x", "a - x", "Unchanged"),
            ("ours, changed", "a 1 x", "a 2 y", "Write"),
            ("made by hand", "a - x", "- - x", "Write"),
            ("the same in another", "a - x", "b - x", "Yield"),
            ("a higher revision", "a 1.10 x", "b 1.9 y", "Write"),
            ("a longer revision", "a 1 x", "b 1.0 y", "Yield"),
            ("any revision beats none", "a 0 x", "b - y", "Write"),
            (
                "the same revision",
                "a 1 x",
                "b 1 y",
                "repository b, with another spec.releaseNotes",
            ),
            (
                "no revisions",
                "a - x",
                "b - -",
                "with another spec.releaseNotes",
            ),
            (
                "a bad revision",
                "a new x",
                "b 1 x",
                "is not numbers and dots",
            ),
        ];
        for (name, wanted, live, want) in cases {
            let got = format!("{:?}", decide(&package(wanted), Some(&package(live))));
            assert!(got.contains(want), "{name}: {got}");
        }
        let mut deployed = package("- - x");
        deployed.set(&["metadata", "labels", APP_LABEL], "1");
        assert!(matches!(
            decide(&package("a - x"), Some(&deployed)),
            Decision::Conflict(_)
        ));
    }
}

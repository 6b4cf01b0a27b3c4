//! Chooses the name and the namespace that an app is rendered for. No I/O.
//!
//! Charts make the names of claims from both. So they are stored, and change only on request.

use belay_cluster::records::{Inventory, Release, State};

/// What the user says of the release, in place of what is stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Naming {
    pub name: Option<String>,
    pub namespace: Option<String>,
}

impl Naming {
    /// `name` and `namespace` hold where nothing else is known.
    pub(crate) fn choose(&self, stored: Option<&Release>, name: &str, namespace: &str) -> Release {
        let stored_name = stored
            .map(|it| it.name.as_str())
            .filter(|it| !it.is_empty());
        let name = self.name.as_deref().or(stored_name).unwrap_or(name).into();
        let is_meant = |it: &&Release| {
            it.namespace == namespace || it.stands_for.as_deref() == Some(namespace)
        };
        match (&self.namespace, stored.filter(is_meant)) {
            (None, Some(stored)) => Release {
                name,
                ..stored.clone()
            },
            (asked, _) => Release {
                name,
                namespace: asked.as_deref().unwrap_or(namespace).into(),
                stands_for: (asked.as_ref().filter(|it| *it != namespace))
                    .map(|_| namespace.into()),
            },
        }
    }
}

/// The release after a rollback to a revision of `restored`, which may be from before a rename.
pub(crate) fn rolled_back(stored: Option<&Release>, restored: &Release) -> Release {
    let same_place = stored.filter(|it| it.namespace == restored.namespace);
    Release {
        name: restored.name.clone(),
        ..same_place.unwrap_or(restored).clone()
    }
}

/// The release that keeps an app's objects as they are, when its records move to `to`.
/// `before` is what it was rendered as if `state` does not say.
pub(crate) fn renamed(state: &State, inventory: &Inventory, before: Release, to: &str) -> Release {
    let mut release = state.release.clone().unwrap_or_else(|| {
        let namespaces = || inventory.entries.iter().map(|it| &it.id.namespace);
        // With --app-namespace, the objects were not where the records were.
        let elsewhere = namespaces().find(|it| !it.is_empty());
        let elsewhere = elsewhere.filter(|_| namespaces().all(|it| *it != before.namespace));
        Release {
            namespace: elsewhere.unwrap_or(&before.namespace).clone(),
            ..before.clone()
        }
    });
    if to != before.namespace {
        release.stands_for = (to != release.namespace).then(|| to.into());
    }
    release
}

#[cfg(test)]
mod tests {
    use belay_cluster::records::Entry;
    use belay_manifest::ObjectId;

    use super::*;

    /// `NAME NAMESPACE [STANDS_FOR]`.
    fn release(words: &str) -> Release {
        let mut words = words.split(' ').map(String::from);
        Release {
            name: words.next().unwrap(),
            namespace: words.next().unwrap(),
            stands_for: words.next(),
        }
    }

    #[test]
    fn a_stored_release_changes_only_on_request() {
        let cases = [
            ("a new app", None, (None, None), "prod", "app prod"),
            ("renamed", Some("db prod"), (None, None), "prod", "db prod"),
            (
                "first templated",
                Some(" prod"),
                (None, None),
                "prod",
                "app prod",
            ),
            (
                "named anew",
                Some("db prod"),
                (Some("x"), None),
                "prod",
                "x prod",
            ),
            (
                "records moved",
                Some("db prod ops"),
                (None, None),
                "ops",
                "db prod ops",
            ),
            (
                "both named",
                Some("db prod ops"),
                (None, None),
                "prod",
                "db prod ops",
            ),
            (
                "a third namespace",
                Some("db prod ops"),
                (None, None),
                "qa",
                "db qa",
            ),
            (
                "objects follow",
                Some("db prod ops"),
                (None, Some("ops")),
                "ops",
                "db ops",
            ),
            (
                "placed elsewhere",
                None,
                (None, Some("qa")),
                "ops",
                "app qa ops",
            ),
        ];
        for (case, stored, (name, namespace), given, want) in cases {
            let naming = Naming {
                name: name.map(Into::into),
                namespace: namespace.map(Into::into),
            };
            let chosen = naming.choose(stored.map(release).as_ref(), "app", given);
            assert_eq!(chosen, release(want), "{case}");
        }
    }

    #[test]
    fn a_rename_keeps_the_release() {
        let cases = [
            ("another name", None, "prod", "prod", "db prod"),
            ("another namespace", None, "prod", "ops", "db prod ops"),
            ("records join their objects", None, "ops", "ops", "db ops"),
            ("moved back", Some("x ops prod"), "ops", "ops", "x ops"),
            (
                "a name after a move",
                Some("x qa prod"),
                "qa",
                "prod",
                "x qa prod",
            ),
        ];
        for (case, stored, objects_in, to, want) in cases {
            let state = State {
                release: stored.map(release),
                ..State::default()
            };
            let id = ObjectId {
                namespace: objects_in.into(),
                ..ObjectId::of_namespace("a")
            };
            let entries = vec![Entry::intended(id, "v1")];
            let moved = renamed(&state, &Inventory { entries }, release("db prod"), to);
            assert_eq!(moved, release(want), "{case}");
        }
    }
}

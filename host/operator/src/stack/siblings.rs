//! Tells each App of the others that it has objects in common with. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use belay_manifest::ObjectId;
use belay_spec::ObjectRef;

use crate::app::member::SiblingSpec;

pub struct Holdings {
    /// The name of its App.
    pub name: String,
    pub title: String,
    pub label: String,
    /// `None` if that is not known.
    pub renders: Option<BTreeSet<ObjectId>>,
    /// Its inventory.
    pub has: BTreeSet<ObjectId>,
}

/// By the name of the App.
pub fn of(all: &[Holdings]) -> BTreeMap<String, Vec<SiblingSpec>> {
    let mut involved = HashMap::<&ObjectId, BTreeSet<usize>>::new();
    for (at, app) in all.iter().enumerate() {
        for id in app.renders.iter().flatten().chain(&app.has) {
            involved.entry(id).or_default().insert(at);
        }
    }
    let mut common = BTreeMap::<(usize, usize), BTreeSet<&ObjectId>>::new();
    for (&id, apps) in &involved {
        // Of the many that may render one Namespace, each needs to know only who has it.
        for holder in apps.iter().filter(|it| all[**it].has.contains(id)) {
            for other in apps.iter().filter(|it| *it != holder) {
                common.entry((*holder, *other)).or_default().insert(id);
                common.entry((*other, *holder)).or_default().insert(id);
            }
        }
        // Before any has it, the first to come will.
        if !apps.iter().any(|it| all[*it].has.contains(id)) {
            for (one, other) in apps.iter().flat_map(|a| apps.iter().map(move |b| (*a, *b))) {
                if one != other {
                    common.entry((one, other)).or_default().insert(id);
                }
            }
        }
    }
    let reference = |id: &&ObjectId| ObjectRef {
        group: id.group.clone(),
        kind: id.kind.clone(),
        namespace: id.namespace.clone(),
        name: id.name.clone(),
    };
    let mut siblings = BTreeMap::<_, Vec<_>>::new();
    for ((own, other), ids) in common {
        let other = &all[other];
        let objects = (other.renders.as_ref()).map(|renders| {
            Vec::from_iter(
                ids.iter()
                    .filter(|it| renders.contains(**it))
                    .map(reference),
            )
        });
        let (label, title) = (other.label.clone(), other.title.clone());
        let sibling = SiblingSpec {
            label,
            title,
            objects,
        };
        siblings
            .entry(all[own].name.clone())
            .or_default()
            .push(sibling);
    }
    siblings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_app_hears_of_what_moves_or_is_shared() {
        // Each app is `RENDERS/HAS`, with a letter for each object.
        let cases = [
            ("apart", "x/x y/y", ""),
            ("moved", "x/xz yz/y", "0:1[z] 1:0[]"),
            ("shared from the start", "n/ n/", "0:1[n] 1:0[n]"),
            ("shared", "n/n n/ n/", "0:1[n] 0:2[n] 1:0[n] 2:0[n]"),
            ("from one that is broken", "?/z z/", "0:1[z] 1:0?"),
        ];
        for (name, apps, want) in cases {
            let id = |it: char| ObjectId::new("", "ConfigMap", "shop", &it.to_string());
            let all = apps.split(' ').enumerate().map(|(at, app)| {
                let (renders, has) = app.split_once('/').unwrap();
                Holdings {
                    name: at.to_string(),
                    title: String::new(),
                    label: at.to_string(),
                    renders: (renders != "?").then(|| renders.chars().map(id).collect()),
                    has: has.chars().map(id).collect(),
                }
            });
            let mut got = Vec::new();
            for (own, siblings) in of(&Vec::from_iter(all)) {
                got.extend(siblings.into_iter().map(|it| {
                    let names = it
                        .objects
                        .map(|all| String::from_iter(all.into_iter().map(|it| it.name)));
                    format!(
                        "{own}:{}{}",
                        it.label,
                        names.map_or("?".into(), |it| format!("[{it}]"))
                    )
                }));
            }
            assert_eq!(got.join(" "), want, "{name}");
        }
    }
}

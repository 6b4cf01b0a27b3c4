//! Decides what each of a Stack's Apps is to be. No I/O.
//!
//! Deleting an App resource never deletes objects. An app goes in two steps: its App is made
//! `Absent`, which waits for windows and approval as any change does, and is deleted once that is done.

use std::collections::{BTreeMap, HashSet};

use belay_stack::staying::{Kin, why_it_stays};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::app::member::{MemberSpec, SiblingSpec, Standing};

/// The part of an App's spec that is not the same for all of the Stack's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Own {
    pub record_name: String,
    pub fetch: Value,
    pub deploy: Value,
    pub depends_on: Vec<Dependency>,
    pub member: MemberSpec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub name: String,
}

impl Own {
    pub fn title(&self) -> String {
        format!("{}/{}", self.member.namespace, self.record_name)
    }

    fn kin(&self, has_left: bool) -> Kin<'_> {
        Kin {
            name: &self.record_name,
            has_left,
            prunes: self.deploy["prune"] != false,
            stays: self.member.stays.as_deref(),
            parent: self.member.parent.as_deref(),
        }
    }
}

pub struct Existing {
    pub own: Own,
    /// At its spec as it is now.
    pub is_ready: bool,
}

impl Existing {
    fn is_gone(&self) -> bool {
        self.own.member.is_absent() && self.is_ready
    }
}

/// What one read of the stack has come to.
#[derive(Default)]
pub struct Reading {
    pub revision: String,
    /// By the names of their Apps. Each comes after those that it needs.
    pub members: Vec<(String, Own)>,
    /// The members that get no App: each title, and why.
    pub refused: Vec<(String, String)>,
    /// By the name of an App, which may have left.
    pub siblings: BTreeMap<String, Vec<SiblingSpec>>,
    pub doubts: Vec<Doubt>,
}

/// A member whose objects are not known.
pub struct Doubt {
    pub title: String,
    /// Its App, if only the render without a cluster has failed.
    pub app: Option<String>,
    /// Other apps may be among its objects.
    pub may_hide_apps: bool,
    /// What others no longer render may be among them.
    pub may_take_objects: bool,
}

impl Reading {
    /// An App that has deployed what was read has taken all that it is going to.
    pub fn settle_doubts(&mut self, existing: &BTreeMap<String, Existing>) {
        let is_deployed = |name: &String| {
            let wanted = self.members.iter().find(|it| it.0 == *name);
            (wanted.zip(existing.get(name))).is_some_and(|((_, wanted), it)| {
                it.is_ready
                    && it.own.fetch == wanted.fetch
                    && it.own.member.secret_name == wanted.member.secret_name
            })
        };
        for doubt in &mut self.doubts {
            doubt.may_take_objects &= !doubt.app.as_ref().is_some_and(is_deployed);
        }
        (self.doubts).retain(|it| it.may_hide_apps || it.may_take_objects);
    }
}

#[derive(Clone, Copy)]
pub enum Course<'a> {
    Follow {
        reading: &'a Reading,
        prunes: bool,
    },
    /// The stack has not been read.
    Stay,
    DeleteAll,
}

/// In the order of writing. `None` deletes the App resource.
pub fn decide(course: Course, existing: &BTreeMap<String, Existing>) -> Vec<(String, Option<Own>)> {
    let as_they_are = existing
        .iter()
        .map(|(name, it)| (name.clone(), it.own.clone()));
    let (mut all, mut leavers) = (Vec::new(), HashSet::new());
    let may_delete = match course {
        Course::Stay => return as_they_are.map(|(name, own)| (name, Some(own))).collect(),
        Course::Follow { reading, prunes } => {
            let members = HashSet::<_>::from_iter(reading.members.iter().map(|it| &it.0));
            let before = existing
                .iter()
                .map(|(name, it)| (name.as_str(), it.own.kin(true)));
            let now = reading
                .members
                .iter()
                .map(|(name, own)| (name.as_str(), own.kin(false)));
            let kin = BTreeMap::from_iter(before.chain(now));
            for (name, mut own) in as_they_are.filter(|it| !members.contains(&it.0)) {
                // After a partial read it may only seem to have left.
                if reading.doubts.is_empty() {
                    if !existing[&name].is_gone() {
                        own.member.stays = why_it_stays(own.kin(true), |it| kin.get(it).copied());
                    }
                    own.member.standing = Some(if prunes && own.member.stays.is_none() {
                        Standing::Absent
                    } else {
                        Standing::Left
                    });
                }
                leavers.insert(name.clone());
                all.push((name, own));
            }
            let members = reading.members.iter();
            all.extend(
                members.filter_map(|(name, own)| {
                    Some((name.clone(), member(own, existing.get(name))?))
                }),
            );
            let unknown = reading.doubts.iter().find(|it| it.may_take_objects);
            for (name, own) in &mut all {
                own.member.siblings = reading.siblings.get(name).cloned();
                let unknown = unknown.filter(|it| it.app.as_ref() != Some(name));
                own.member.unknown_sibling = unknown.map(|it| it.title.clone());
            }
            reading.doubts.is_empty()
        }
        Course::DeleteAll => {
            let is_kept = |it: &Own| match it.member.standing {
                Some(Standing::Left) => it.member.stays.is_some(),
                standing => standing == Some(Standing::Skipped),
            };
            for (name, mut own) in as_they_are.filter(|it| !is_kept(&it.1)) {
                (own.member.standing, own.member.siblings) = (Some(Standing::Absent), None);
                // It may have to wait as `Left`.
                own.member.stays = None;
                leavers.insert(name.clone());
                all.push((name, own));
            }
            true
        }
    };
    let is_gone = |name: &String| existing.get(name).is_some_and(Existing::is_gone);
    // What an app needs goes after it.
    let going = all
        .iter()
        .filter(|it| it.1.member.is_absent() && !is_gone(&it.0));
    // A parent's App is what says that its children may go.
    let parents =
        HashSet::<_>::from_iter(going.clone().filter_map(|it| it.1.member.parent.clone()));
    let needed = going.flat_map(|it| &it.1.depends_on);
    let needed = HashSet::<_>::from_iter(needed.map(|it| it.name.clone()));
    let step = |(name, mut own): (String, Own)| {
        let has_to_wait = !may_delete || needed.contains(&name);
        if own.member.is_absent() && has_to_wait && !is_gone(&name) {
            own.member.standing = Some(Standing::Left);
        }
        let is_done = leavers.contains(&name) && is_gone(&name) && !parents.contains(&name);
        (name, (!is_done).then_some(own))
    };
    all.into_iter().map(step).collect()
}

/// A member that cannot be deployed, or is not to be, keeps what it runs.
fn member(wanted: &Own, existing: Option<&Existing>) -> Option<Own> {
    let is_skipped = wanted.member.standing == Some(Standing::Skipped);
    match existing {
        Some(existing) if is_skipped || wanted.member.problem.is_some() => {
            let mut own = existing.own.clone();
            own.member.standing = wanted.member.standing;
            own.member.problem.clone_from(&wanted.member.problem);
            own.member.stays = wanted.member.stays.clone().or(own.member.stays);
            Some(own)
        }
        _ => (!is_skipped).then(|| wanted.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `NAME[<NEED][:STANDING]`, where `broken` is a problem and `gone` is absent and ready.
    /// `kept` stays when it leaves, and `of-a` is a child of `a`.
    fn app(text: &str) -> (String, Existing) {
        let (head, state) = text.split_once(':').unwrap_or((text, ""));
        let (name, need) = head.split_once('<').unwrap_or((head, ""));
        let mut own = Own::default();
        (own.depends_on).extend((!need.is_empty()).then(|| Dependency { name: need.into() }));
        own.member.problem = (state == "broken").then(String::new);
        own.member.standing = serde_json::from_value(state.replace("gone", "Absent").into()).ok();
        own.member.stays = name.starts_with("kept").then(String::new);
        own.member.parent = name.strip_prefix("of-").map(Into::into);
        let is_ready = state != "Absent";
        (name.into(), Existing { own, is_ready })
    }

    #[test]
    fn an_app_goes_only_when_that_is_certain_and_asked_for() {
        let cases = [
            ("new", "prune", "a b", "a", "a b"),
            ("left", "keep", "a", "a b", "b:Left a"),
            ("pruned", "prune", "a", "a b", "b:Absent a"),
            (
                "protected",
                "prune",
                "a",
                "kept of-kept",
                "kept:Left of-kept:Left a",
            ),
            (
                "not its children",
                "prune",
                "kept",
                "kept of-kept",
                "of-kept:Absent kept",
            ),
            (
                "a parent outlasts them",
                "prune",
                "a",
                "b:gone of-b",
                "b:Absent of-b:Absent a",
            ),
            (
                "nor with the Stack",
                "delete",
                "",
                "kept:Left kept2",
                "kept2:Absent",
            ),
            ("its objects are deleted", "prune", "a", "a b:gone", "-b a"),
            ("prune is turned off", "keep", "a", "a b:Absent", "b:Left a"),
            ("it is back", "prune", "a b", "a b:gone", "a b"),
            ("a partial read", "prune", "a:broken", "a b", "b a"),
            (
                "stops a deletion",
                "prune",
                "a:broken",
                "b:Absent",
                "b:Left a",
            ),
            (
                "nor an absent one",
                "keep",
                "a:broken b:Absent",
                "b",
                "a b:Left",
            ),
            ("a failed read", "stay", "", "a b", "a b"),
            ("in order", "prune", "a", "b c<b", "b:Left c:Absent a"),
            ("and then", "prune", "a", "b:Left c<b:gone", "b:Absent -c a"),
            ("absent", "keep", "a:Absent", "a:gone", "a:Absent"),
            ("skipped", "prune", "a:Skipped b:Skipped", "a", "a:Skipped"),
            ("all", "delete", "", "a b<a c:Skipped", "a:Left b:Absent"),
        ];
        for (name, course, members, existing, want) in cases {
            let apps = |list: &str| Vec::from_iter(list.split_whitespace().map(app));
            let doubt = members.contains("broken").then(|| Doubt {
                title: "a".into(),
                app: None,
                may_hide_apps: true,
                may_take_objects: true,
            });
            let reading = &Reading {
                members: Vec::from_iter(apps(members).into_iter().map(|it| (it.0, it.1.own))),
                doubts: Vec::from_iter(doubt),
                ..Reading::default()
            };
            let course = match course {
                "stay" => Course::Stay,
                "delete" => Course::DeleteAll,
                word => Course::Follow {
                    reading,
                    prunes: word == "prune",
                },
            };
            let steps = decide(course, &apps(existing).into_iter().collect());
            let got =
                steps.iter().map(
                    |(name, own)| match own.as_ref().map(|it| it.member.standing) {
                        None => format!("-{name}"),
                        Some(None) => name.clone(),
                        Some(Some(standing)) => format!("{name}:{standing:?}"),
                    },
                );
            assert_eq!(Vec::from_iter(got).join(" "), want, "{name}");
        }
    }
}

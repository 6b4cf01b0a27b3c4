//! What a plan knows of the other apps of its stack.
//!
//! An object passes from one app to another when the first no longer renders it: the giver leaves
//! it in place, and the taker adopts it. A Namespace or CRD that several render has one owner, and
//! the others use it as it is.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use belay_cluster::records::APP_LABEL;
use belay_cluster::{Discovery, Resource, Scope};
use belay_manifest::{DEFINITION, Document, Object, ObjectId, digest, is_built_in_group, items};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Member, Plan};
use crate::{Directives, Op};

#[derive(Clone, Default)]
pub struct Siblings {
    /// Those of the same cluster, by their labels.
    pub apps: Arc<BTreeMap<String, Sibling>>,
    pub releases: Arc<[AbsentRelease]>,
    /// An app whose objects are not known yet is supposed to give up what is asked of it.
    pub is_tentative: bool,
    /// An app that cannot be rendered, and so may be about to take any object.
    pub unknown: Option<String>,
    /// What the apps that run first will have done.
    pub earlier: Vec<Arc<Forecast>>,
}

#[derive(Clone)]
pub struct Sibling {
    pub title: String,
    /// What it renders, if that is known.
    pub objects: Option<Arc<HashSet<ObjectId>>>,
}

/// A release of Helm's that the stack is to uninstall. Any app may take its objects.
pub struct AbsentRelease {
    pub namespace: String,
    pub name: String,
    /// In this run.
    pub goes_now: bool,
}

impl std::fmt::Debug for Siblings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.apps.keys()).finish()
    }
}

/// Whether deleting it deletes all the objects that are in it, or of it.
pub fn is_container(id: &ObjectId) -> bool {
    [DEFINITION, ("", "Namespace")].contains(&id.group_kind())
}

impl Siblings {
    /// Whether the app with this label lets another have `id`.
    pub fn gives(&self, label: &str, id: &ObjectId) -> bool {
        self.apps.get(label).is_some_and(|it| match &it.objects {
            Some(objects) => !objects.contains(id),
            None => self.is_tentative && !is_container(id),
        })
    }

    pub(super) fn absent_release(&self, (namespace, name): (&str, &str)) -> Option<&AbsentRelease> {
        (self.releases.iter()).find(|it| it.namespace == namespace && it.name == name)
    }

    /// The title of another app than `own` that renders `id`.
    pub fn heir(&self, own: &str, id: &ObjectId) -> Option<&str> {
        let renders = |it: &Sibling| it.objects.as_ref().is_some_and(|it| it.contains(id));
        let found = self.apps.iter().find(|it| it.0 != own && renders(it.1));
        found.map(|it| it.1.title.as_str())
    }

    /// The kinds that the earlier apps define, added to those that are `served`.
    pub fn foreseen(&self, served: &Discovery) -> Discovery {
        let members = self.earlier.iter().flat_map(|it| &it.0);
        let definitions = members.filter(|it| it.is_definition() && it.op.is_write());
        let documents = definitions.map(|it| Document {
            origin: Default::default(),
            object: it.object().clone(),
        });
        served.with_kinds_of(&Vec::from_iter(documents))
    }

    pub(super) fn make_namespace(&self, name: &str) -> bool {
        let id = ObjectId::of_namespace(name);
        (self.earlier.iter()).any(|it| it.containers().any(|made| *made == id))
    }
}

/// The part of a plan that may cure a later app's refusals.
pub struct Forecast(pub(super) Vec<Member>);

impl Forecast {
    /// Whether it gives anything the right to create CRDs, as to an operator that installs its own.
    pub fn may_define_kinds(&self) -> bool {
        let has = |rule: &Value, field: &str, word: &str| {
            items(&rule[field]).iter().any(|it| it == word || it == "*")
        };
        let allows = |rule: &Value| {
            has(rule, "resources", "customresourcedefinitions") && has(rule, "verbs", "create")
        };
        self.0.iter().map(Member::object).any(|it| match it.kind() {
            "ClusterRole" => it.items(&["rules"]).iter().any(allows),
            "ClusterRoleBinding" => it.text(&["roleRef", "name"]) == "cluster-admin",
            _ => false,
        })
    }

    /// The Namespaces and CRDs that it creates.
    pub fn containers(&self) -> impl Iterator<Item = &ObjectId> {
        let made = self.0.iter().filter(|it| it.live.is_none());
        let made = made.filter(|it| it.is_container() && it.op.is_write());
        made.map(|it| &it.id)
    }
}

/// An object that an app renders.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    #[serde(flatten)]
    pub id: ObjectId,
    /// For a Namespace or CRD that the app needs just as it has rendered it, a digest of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
}

impl Plan {
    pub fn claims(&self) -> Vec<Claim> {
        let claim = |member: &Member| {
            let is_common = member.is_definition() && member.directives.orphan;
            let content = (member.is_container() && !is_common).then(|| {
                let mut object = member.object().clone();
                object.remove(&["metadata", "labels", APP_LABEL]);
                self.owner.policy.unmark(&mut object);
                digest(&object.0)
            });
            let id = member.id.clone();
            Claim { id, content }
        };
        self.claimed().map(claim).collect()
    }

    /// What has left the input, and stays in the app.
    pub fn kept_ids(&self) -> Vec<ObjectId> {
        let kept = self.members.iter().filter(|it| it.op == Op::Keep);
        kept.map(|it| it.id.clone()).collect()
    }

    /// Whether the same run of the stack uninstalls the release with this namespace and name.
    pub fn outlasts(&self, release: (&str, &str)) -> bool {
        (self.owner.siblings.absent_release(release)).is_some_and(|it| it.goes_now)
    }

    fn claimed(&self) -> impl Iterator<Item = &Member> {
        (self.members.iter()).filter(|it| it.wanted.is_some() && !it.directives.external)
    }

    /// The objects that it renders and another app has: each with that app's label, and whether it is taken.
    pub fn held_by_others(&self) -> Vec<(ObjectId, String, bool)> {
        let held = self.claimed().filter_map(|member| {
            let label = member.live.as_ref()?.label(APP_LABEL)?;
            (label != self.owner.label)
                .then(|| (member.id.clone(), label.into(), member.op.is_write()))
        });
        held.collect()
    }

    /// `home` is the app's namespace.
    pub fn forecast(&self, home: &str) -> Forecast {
        let may_cure = |it: &&Member| {
            is_built_in_group(&it.id.group) && !matches!(&*it.id.kind, "Secret" | "ConfigMap")
        };
        let slim = |member: &Member| Member {
            after: None,
            live: member.live.as_ref().map(|_| Arc::new(Object::default())),
            ..member.clone()
        };
        let mut members = Vec::from_iter(self.claimed().filter(may_cure).map(slim));
        members.extend(self.creates_namespace(home).then(|| {
            let (id, scope) = (
                ObjectId::of_namespace(home),
                Scope::new(Resource::namespaces(), ""),
            );
            Member {
                op: Op::Create,
                ..Member::new(id, scope, Directives::default())
            }
        }));
        Forecast(members)
    }

    /// Takes out of the removals what another app renders, or may.
    pub(super) fn leave_to_siblings(&mut self) {
        let siblings = self.owner.siblings.clone();
        for index in 0..self.members.len() {
            let member = &self.members[index];
            if !member.op.is_removal() || self.hooks.is_earlier_run(member) {
                continue;
            }
            let heir = siblings.heir(&self.owner.label, &member.id);
            match (heir, &siblings.unknown) {
                (Some(heir), _) => self.spare(index, &format!("it passes to app {heir}")),
                (None, Some(app)) if !self.deletes_app => {
                    let reason = format!("it may have moved to app {app}, which is not rendered");
                    self.spare(index, &reason);
                }
                _ => {}
            }
        }
    }
}

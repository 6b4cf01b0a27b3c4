//! Keeps a takeover or a repeated deploy from restarting pods for an annotation that no input determines.
//!
//! Charts put the time, the revision, or a checksum into pod templates. A checksum of a Secret
//! with a generated password is random too, as its chart expects another password each time. Such an
//! annotation keeps its live value for as long as it renders as it did in the takeover.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use belay_cluster::records::KeptField;
use belay_manifest::{Document, Object, ObjectId};
use jiff::{SignedDuration, Timestamp};

use super::Target;
use super::differences::pointer;
use super::remembered::{Remembered, secret_data};
use super::repeat::{AppRender, Draft};

const POD_ANNOTATIONS: [&str; 4] = ["spec", "template", "metadata", "annotations"];
/// Differs in each part of a date and a time.
pub(super) const A_WHILE: SignedDuration = SignedDuration::from_secs(400 * 86_400 + 3_661);

type ById<'a> = HashMap<ObjectId, &'a Object>;

impl AppRender {
    /// `earlier` are the manifests that were applied before.
    pub(super) fn annotations_to_keep(
        &self,
        draft: &Draft,
        earlier: &[Object],
    ) -> Result<Vec<KeptField>> {
        let mut changed = changed_alone(&by_id(draft.objects()), &by_id(earlier.iter()));
        if changed.is_empty() {
            return Ok(changed);
        }
        // Then the restart may be meant.
        if self.changes_a_secret(draft)? {
            return Ok(Vec::new());
        }
        let now = self.target.now.unwrap_or_else(Timestamp::now);
        let unlike = [
            (now, 1, draft.rendering.remembered.clone()),
            (now - A_WHILE, 2, Remembered::new()),
        ];
        let installs = unlike.map(|(now, revision, remembered)| {
            let target = Target {
                now: Some(now),
                revision,
                ..self.as_first_install(remembered)
            };
            self.attempt(&target).0
        });
        let [Ok(first), Ok(second)] = installs else {
            return Ok(Vec::new());
        };
        let installs = [&first, &second].map(|install| by_id(install.objects()));
        changed.retain(|kept| {
            let [first, second] = installs.each_ref().map(|objects| {
                let object = objects.get(&kept.object)?;
                object.at(&POD_ANNOTATIONS).get(&kept.key)
            });
            first != second
        });
        Ok(changed)
    }

    pub(super) fn changes_a_secret(&self, draft: &Draft) -> Result<bool> {
        let live = self.live_secrets(draft)?;
        Ok(draft.secrets().any(|secret| {
            live.get(&secret.id()).is_some_and(|old| {
                let mut new = secret_data(secret).into_iter();
                new.any(|(key, value)| old.get(&key) != Some(&value))
            })
        }))
    }

    /// An install hashes a password of its own, and the next render the one that it looks up.
    /// `last` is the target of the last render.
    pub(super) fn checksums_of_the_install(&self, draft: &Draft, last: &Target) -> Vec<KeptField> {
        if last.is_upgrade || self.lookups.secrets().is_empty() {
            return Vec::new();
        }
        let blind = Target {
            lookups: Some(Arc::new(self.lookups.blind())),
            ..last.clone()
        };
        let kept = self.attempt(&blind).0.and_then(|install| {
            self.annotations_to_keep(draft, &Vec::from_iter(install.objects().cloned()))
        });
        kept.unwrap_or_default()
    }

    /// For a render that finds nothing in the cluster.
    pub(super) fn as_first_install(&self, remembered: Remembered) -> Target {
        Target {
            is_upgrade: false,
            remembered,
            lookups: Some(Arc::new(self.lookups.blind())),
            ..self.target.clone()
        }
    }
}

fn by_id<'a>(objects: impl Iterator<Item = &'a Object>) -> ById<'a> {
    objects.map(|object| (object.id(), object)).collect()
}

/// The annotations that differ, of the pods that name no ConfigMap that differs.
fn changed_alone(new: &ById, old: &ById) -> Vec<KeptField> {
    let pairs = || (new.iter()).filter_map(|(id, new)| Some((id, *new, *old.get(id)?)));
    let changed_maps: Vec<_> = pairs()
        .filter(|(id, ..)| id.group_kind() == ("", "ConfigMap"))
        .filter(|(_, new, old)| {
            ["data", "binaryData"]
                .iter()
                .any(|it| new.0[it] != old.0[it])
        })
        .map(|(id, ..)| format!("\"{}\"", id.name))
        .collect();
    let mut changed = Vec::new();
    for (id, new, old) in pairs() {
        let (pod, old) = (
            new.at(&["spec", "template", "spec"]),
            old.strings(&POD_ANNOTATIONS),
        );
        for (key, rendered) in new.strings(&POD_ANNOTATIONS) {
            if let Some(live) = old.get(key).filter(|live| **live != rendered)
                && !changed_maps.iter().any(|it| pod.to_string().contains(it))
            {
                changed.push(KeptField {
                    object: id.clone(),
                    parent: None,
                    key: key.into(),
                    rendered: rendered.into(),
                    live: (*live).into(),
                });
            }
        }
    }
    changed.sort();
    changed
}

pub fn keep_fields(documents: &mut [Document], kept: &[KeptField]) {
    let mut by_object: HashMap<_, Vec<_>> = HashMap::new();
    for field in kept {
        by_object.entry(&field.object).or_default().push(field);
    }
    for Document { object, .. } in documents.iter_mut().filter(|_| !kept.is_empty()) {
        for field in by_object.get(&object.id()).into_iter().flatten() {
            let parent = field.parent.as_deref();
            let parent = parent.unwrap_or("/spec/template/metadata/annotations");
            let key = pointer(std::slice::from_ref(&field.key));
            let value = object.0.pointer_mut(&format!("{parent}{key}"));
            if let Some(value) = value.filter(|value| **value == field.rendered) {
                *value = field.live.as_str().into();
            }
        }
    }
}

//! Keeps a takeover from restarting pods or running Jobs for fields that no input determines.
//!
//! [`super::restarts`] does that for annotations, one by one. A label, a variable or a Job's name
//! may be matched or named elsewhere, so those keep their earlier values all together, or not at all.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use belay_cluster::records::KeptField;
use belay_directives::is_hook;
use belay_manifest::{Object, ObjectId};

use super::Target;
use super::differences::{Difference, both, differences, pointer};
use super::remembered::without;
use super::renewal::Suspects;
use super::repeat::{AppRender, Draft};
use super::restarts::{A_WHILE, keep_fields};
use super::triggers::{acts, runs_once};

/// They are stored in the vault.
const MAX_KEPT_BYTES: usize = 128 << 10;

impl AppRender {
    /// Gives `draft` the values that the other tool has deployed, and remembers that.
    pub(super) fn hold_still(&mut self, draft: &mut Draft) -> Result<()> {
        let mut kept = self.annotations_to_keep(draft, &self.inherited)?;
        let before = (!self.inherited.is_empty()).then(|| draft.documents.clone());
        keep_fields(&mut draft.documents, &kept);
        if let Some(documents) = before.filter(|_| self.would_act(draft)) {
            let annotated = std::mem::replace(&mut draft.documents, documents);
            match self.volatile_fields(draft)? {
                Some(more) => {
                    kept.extend(more);
                    keep_fields(&mut draft.documents, &kept);
                }
                None => draft.documents = annotated,
            }
        }
        self.memory.kept_fields = kept;
        Ok(())
    }

    /// Whether `draft` takes an app over, and changes a ConfigMap or a Secret of it.
    pub(super) fn changes_settings(&self, draft: &Draft) -> Result<bool> {
        let earlier = self.earlier();
        let mut maps = draft.objects().filter(|it| it.kind() == "ConfigMap");
        let differs = |new: &Object| {
            let old = earlier.get(&new.id());
            old.is_some_and(|old| differences(old, new).iter().any(Difference::is_of_data))
        };
        Ok(!earlier.is_empty() && (maps.any(differs) || self.changes_a_secret(draft)?))
    }

    fn earlier(&self) -> HashMap<ObjectId, &Object> {
        self.inherited.iter().map(|it| (it.id(), it)).collect()
    }

    /// Whether deploying `draft` would restart or run anything.
    fn would_act(&self, draft: &Draft) -> bool {
        let earlier = self.earlier();
        let mut objects = draft.objects().filter(|it| !is_hook(it));
        objects.any(|new| match earlier.get(&new.id()) {
            Some(old) => (differences(old, new).iter())
                .any(|it| it.path[0] == "spec" && !it.new.is_null() && acts(new, &it.path)),
            None => runs_once(new),
        })
    }

    /// The earlier values of the fields that another moment renders otherwise. None if a
    /// restart or a new run is due all the same.
    fn volatile_fields(&self, draft: &Draft) -> Result<Option<Vec<KeptField>>> {
        let remembered = &draft.rendering.remembered;
        let suspects = Suspects::of(remembered, draft);
        let random: HashSet<_> = suspects.shown.iter().chain(&suspects.hidden).collect();
        let other_moment = Target {
            now: self.target.now.map(|now| now - A_WHILE),
            revision: self.target.revision.saturating_add(1),
            remembered: without(remembered, |slot, _| random.contains(&slot)),
            ..self.target.clone()
        };
        let Ok(other) = self.attempt(&other_moment).0 else {
            return Ok(None);
        };
        let (mut earlier, mut kept) = (self.earlier(), Vec::new());
        let counterparts: HashMap<_, _> = (draft.objects())
            .filter_map(|it| earlier.remove_entry(&it.id()))
            .collect();
        for (other, new) in both(&other.documents, &draft.documents) {
            if is_hook(new) {
                continue;
            }
            let mut volatile = differences(other, new);
            volatile.retain(|it| !(new.is_secret() && it.is_of_data()));
            let is_renamed = volatile.iter().any(Difference::is_of_name);
            let old = match counterparts.get(&new.id()) {
                None if is_renamed => {
                    let mut alike = earlier.values().filter(|it| is_like(it, new, &volatile));
                    // A Job that has failed needs its new name.
                    match alike.next().filter(|_| !self.has_failed) {
                        Some(old) => earlier.remove(&old.id()),
                        None => return Ok(None),
                    }
                }
                old => old.copied(),
            };
            let Some(old) = old else { continue };
            if new.kind() == "ConfigMap" && !is_like(old, new, &volatile) {
                return Ok(None);
            }
            kept.extend(volatile.iter().filter_map(|it| kept_field(old, new, it)));
        }
        let bytes = kept.iter().map(|it| it.rendered.len() + it.live.len());
        let fits = bytes.sum::<usize>() <= MAX_KEPT_BYTES;
        Ok((fits && !self.changes_a_secret(draft)?).then_some(kept))
    }
}

/// Whether they differ only in metadata and in the `volatile` fields.
fn is_like(old: &Object, new: &Object, volatile: &[Difference]) -> bool {
    let volatile: HashSet<_> = volatile.iter().map(|it| &it.path).collect();
    (old.group_kind(), old.namespace()) == (new.group_kind(), new.namespace())
        && (differences(old, new).iter())
            .all(|it| it.path[0] == "metadata" || volatile.contains(&it.path))
}

fn kept_field(old: &Object, new: &Object, volatile: &Difference) -> Option<KeptField> {
    let (key, parent) = volatile.path.split_last()?;
    let live = old.0.pointer(&pointer(&volatile.path))?.as_str()?;
    let rendered = volatile.new.as_str().filter(|it| *it != live)?;
    Some(KeptField {
        object: new.id(),
        parent: Some(pointer(parent)),
        key: key.clone(),
        rendered: rendered.into(),
        live: live.into(),
    })
}

//! The resources of a build, in order, with an index by name.
//!
//! The index keeps a build linear: a patch, a generator or a replacement that
//! names its target looks at no other resource.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::Result;
use crate::id::Id;
use crate::resource::Resource;
use crate::schema::Schema;
use crate::source::Place;

/// A resource's position, which stays the same when others are deleted.
pub type Slot = usize;

#[derive(Clone)]
pub struct Resources {
    schema: Rc<Schema>,
    slots: Vec<Option<Resource>>,
    /// Every name and scope that each slot has had.
    index: BTreeSet<(Rc<str>, Rc<str>, Slot)>,
}

impl Resources {
    pub fn new(schema: &Rc<Schema>) -> Self {
        Self {
            schema: schema.clone(),
            slots: Vec::new(),
            index: BTreeSet::new(),
        }
    }

    pub fn schema(&self) -> Rc<Schema> {
        self.schema.clone()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Resource)> {
        (self.slots.iter().enumerate()).filter_map(|(slot, held)| Some((slot, held.as_ref()?)))
    }

    pub fn into_vec(self) -> Vec<Resource> {
        self.slots.into_iter().flatten().collect()
    }

    pub fn get(&self, slot: Slot) -> Option<&Resource> {
        self.slots.get(slot)?.as_ref()
    }

    /// The slots whose resource passes `test`, in order. With a `name`, only resources
    /// that have had it are tested; with a `scope` too, only those that had it there.
    pub fn find(
        &self,
        name: Option<&str>,
        scope: Option<&str>,
        test: impl Fn(&Resource) -> bool,
    ) -> Vec<Slot> {
        let mut slots: Vec<Slot> = match name {
            None => (0..self.slots.len()).collect(),
            Some(name) => (self
                .index
                .range((name.into(), scope.unwrap_or("").into(), 0)..))
            .take_while(|entry| *entry.0 == *name && scope.is_none_or(|scope| *entry.1 == *scope))
            .map(|entry| entry.2)
            .collect(),
        };
        slots.sort_unstable();
        slots.dedup();
        slots.retain(|&slot| self.get(slot).is_some_and(&test));
        slots
    }

    /// The resources that have or once had `id`.
    pub fn known_as(&self, id: &Id) -> Vec<Slot> {
        let has_had_it = |resource: &Resource| resource.all_ids().any(|other| other.is_same(id));
        self.find(Some(&id.name), Some(&id.scope), has_had_it)
    }

    pub fn add(&mut self, resource: Resource) -> Result<()> {
        let slot = self.slots.len();
        for id in resource.all_ids() {
            self.index.insert((id.name.clone(), id.scope.clone(), slot));
        }
        self.slots.push(Some(resource));
        self.check_unique_at(slot)
    }

    pub fn check_unique(&self) -> Result<()> {
        (0..self.slots.len()).try_for_each(|slot| self.check_unique_at(slot))
    }

    fn check_unique_at(&self, slot: Slot) -> Result<()> {
        let Some(resource) = self
            .get(slot)
            .filter(|resource| !resource.id.name.is_empty())
        else {
            return Ok(());
        };
        let id = &resource.id;
        // A chart may hold one object twice, as hooks for different events.
        let clashes = |other: &Resource| {
            other.id.is_same(id) && !(other.may_share_name() && resource.may_share_name())
        };
        let same = self.find(Some(&id.name), Some(&id.scope), clashes);
        match same
            .first()
            .filter(|&&first| first < slot)
            .and_then(|&first| self.get(first))
        {
            Some(first) => Err((resource.place).error(format!(
                "{id} is there twice; the other is from {}",
                first.place
            ))),
            None => Ok(()),
        }
    }

    /// Changes one resource; emptying its body deletes it. A problem is blamed on `cause`.
    pub fn edit(
        &mut self,
        slot: Slot,
        cause: &Place,
        change: impl FnOnce(&mut Resource) -> Result<(), String>,
    ) -> Result<()> {
        let Some(held) = self.slots.get_mut(slot) else {
            return Ok(());
        };
        let Some(resource) = held else {
            return Ok(());
        };
        change(resource).map_err(|problem| resource.blame(cause, &problem))?;
        if resource.body.is_empty() {
            *held = None;
        } else if !resource.id.fits(&resource.body) {
            let id = Id::of(&resource.body, &self.schema);
            for earlier in &mut resource.history.ids {
                earlier.gvk.group = id.gvk.group.clone();
                earlier.gvk.version = id.gvk.version.clone();
            }
            self.index.insert((id.name.clone(), id.scope.clone(), slot));
            resource.id = id;
        }
        Ok(())
    }

    pub fn edit_each(
        &mut self,
        slots: impl IntoIterator<Item = Slot>,
        cause: &Place,
        mut change: impl FnMut(&mut Resource) -> Result<(), String>,
    ) -> Result<()> {
        (slots.into_iter()).try_for_each(|slot| self.edit(slot, cause, &mut change))
    }

    pub fn edit_all(
        &mut self,
        cause: &Place,
        change: impl FnMut(&mut Resource) -> Result<(), String>,
    ) -> Result<()> {
        self.edit_each(0..self.slots.len(), cause, change)
    }

    /// For a message about several matches.
    pub fn describe(&self, slots: &[Slot]) -> String {
        let resources = slots.iter().filter_map(|&slot| self.get(slot)).take(5);
        let ids: Vec<_> = resources.map(|resource| resource.id.to_string()).collect();
        ids.join(", ")
    }
}

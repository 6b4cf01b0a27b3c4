//! Maps, which are shared and changed in place.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Text, Value};

pub type Entries = BTreeMap<Text, Value>;

/// A handle: its clones see the same entries.
#[derive(Clone, Default)]
pub struct Map {
    pub go_type: MapType,
    entries: Rc<RefCell<Entries>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum MapType {
    #[default]
    Any,
    /// `.Values` and the top-level context, which have a few methods.
    Values,
    Strings,
    Files,
}

impl MapType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Any => "map[string]interface {}",
            Self::Values => "common.Values",
            Self::Strings => "map[string]string",
            Self::Files => "engine.files",
        }
    }
}

impl Map {
    pub fn of<K: AsRef<[u8]>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        let keyed = |(key, value): (K, Value)| (Text::from(key.as_ref()), value);
        entries.into_iter().map(keyed).collect()
    }

    /// The same entries, seen as another type.
    pub fn typed(&self, go_type: MapType) -> Self {
        Self {
            go_type,
            entries: self.entries.clone(),
        }
    }

    /// Change no map while holding this: it may be the same one.
    pub fn entries(&self) -> Ref<'_, Entries> {
        self.entries.borrow()
    }

    /// The entries as they are now, for a walk that may change them.
    pub fn snapshot(&self) -> Vec<(Text, Value)> {
        let entries = self.entries();
        entries
            .iter()
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        self.entries().get(key.as_ref()).cloned()
    }

    /// The value, or the zero of the map's type of value.
    pub fn get_or_zero(&self, key: &[u8]) -> Value {
        self.get(key).unwrap_or_else(|| match self.go_type {
            MapType::Any | MapType::Values => Value::Nil,
            MapType::Strings => Value::text(""),
            MapType::Files => Value::Bytes(Text::default()),
        })
    }

    pub fn get_map(&self, key: impl AsRef<[u8]>) -> Option<Map> {
        self.entries().get(key.as_ref())?.as_map().cloned()
    }

    /// Follows keys separated by dots.
    pub fn at_path(&self, path: &[u8]) -> Option<Value> {
        let mut keys = path.split(|&byte| byte == b'.');
        keys.try_fold(Value::Map(self.clone()), |value, key| {
            value.as_map()?.get(key)
        })
    }

    pub fn insert(&self, key: Text, value: Value) {
        self.entries.borrow_mut().insert(key, value);
    }

    pub fn set(&self, key: impl AsRef<[u8]>, value: impl Into<Value>) {
        self.insert(key.as_ref().into(), value.into());
    }

    pub fn remove(&self, key: &[u8]) {
        self.entries.borrow_mut().remove(key);
    }

    pub fn retain(&self, keeps: impl Fn(&Value) -> bool) {
        self.entries.borrow_mut().retain(|_, value| keeps(value));
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.entries, &other.entries)
    }

    pub fn shallow_copy(&self) -> Self {
        Self::from(self.entries().clone())
    }

    pub fn deep_copy(&self) -> Result<Self, String> {
        self.copy_at(0)
    }

    pub(super) fn copy_at(&self, depth: usize) -> Result<Self, String> {
        let mut entries = self.entries().clone();
        for value in entries.values_mut().filter(|value| value.is_collection()) {
            *value = value.copy_at(depth)?;
        }
        Ok(Self {
            go_type: self.go_type,
            ..Self::from(entries)
        })
    }
}

impl From<Entries> for Map {
    fn from(entries: Entries) -> Self {
        Self {
            go_type: MapType::Any,
            entries: Rc::new(RefCell::new(entries)),
        }
    }
}

impl FromIterator<(Text, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (Text, Value)>>(entries: I) -> Self {
        // Most maps are tiny, and collecting would sort them in a buffer first.
        let mut tree = Entries::new();
        tree.extend(entries);
        tree.into()
    }
}

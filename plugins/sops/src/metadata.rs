//! A file's `sops` section: its settings, and the master keys that its data key is sealed for.

use std::collections::BTreeMap;

use serde::Serialize;

pub const AGE: &str = "age";
pub const PGP: &str = "pgp";

/// Each value with its path, in which the place in a list is a number.
#[derive(Default)]
pub struct Metadata(pub Vec<(Vec<String>, String)>);

#[derive(Default, Serialize)]
pub struct MasterKey<'a> {
    /// The name of its list, such as `age` or `hc_vault`.
    pub kind: &'a str,
    pub fields: BTreeMap<&'a str, &'a str>,
    /// AWS's encryption context.
    pub context: BTreeMap<&'a str, &'a str>,
}

impl MasterKey<'_> {
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).unwrap_or(&"")
    }
}

impl Metadata {
    pub fn setting(&self, name: &str) -> Option<&str> {
        let found = self.0.iter().find(|(path, _)| path[..] == [name]);
        found.map(|(_, value)| value.as_str())
    }

    /// Any one key opens its group's share. Most files have one group, whose share is the data key.
    pub fn groups(&self) -> Vec<Vec<MasterKey<'_>>> {
        let mut groups = BTreeMap::<usize, BTreeMap<_, MasterKey>>::new();
        let number = |text: &str| text.parse::<usize>().ok();
        for (path, value) in &self.0 {
            let path = Vec::from_iter(path.iter().map(String::as_str));
            let (group, below) = match &path[..] {
                ["key_groups", group, below @ ..] => (number(group), below),
                below => (Some(0), below),
            };
            let (Some(group), &[kind, place, ref field @ ..]) = (group, below) else {
                continue;
            };
            let key = groups.entry(group).or_default();
            let key = key.entry((kind, number(place))).or_default();
            key.kind = kind;
            match *field {
                [name] => key.fields.insert(name, value),
                ["context", name] => key.context.insert(name, value),
                _ => None,
            };
        }
        let keys = |group: BTreeMap<_, _>| group.into_values().collect();
        groups.into_values().map(keys).collect()
    }
}

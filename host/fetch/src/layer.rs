//! One source's files, which any number of apps share, at its place among an app's others.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use crate::files::{Node, Unreadable, below, is_within, join};
use crate::snapshot::{Deferred, Footprint, Look};

pub(crate) type Entries = BTreeMap<String, Entry>;

#[derive(Clone)]
pub(crate) enum Entry {
    Ready(Node),
    Deferred(Arc<Deferred>),
}

impl Entry {
    /// Blocks while a deferred one is read.
    pub fn node(&self) -> &Node {
        match self {
            Self::Ready(node) => node,
            Self::Deferred(deferred) => deferred.node(),
        }
    }

    /// As far as that is known without reading it.
    pub fn flaw(&self) -> Option<&Unreadable> {
        match self {
            Self::Ready(node) => node.as_ref().err(),
            Self::Deferred(_) => None,
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Deferred(a), Self::Deferred(b)) if Arc::ptr_eq(a, b))
            || self.node() == other.node()
    }
}

/// The paths that its methods take and give start with `place`.
#[derive(Clone)]
pub(crate) struct Layer {
    pub place: String,
    pub footprint: Option<Footprint>,
    shared: Arc<Shared>,
}

/// What takes a look at every entry is worked out once.
#[derive(Clone, Default)]
struct Shared {
    entries: Entries,
    bytes: OnceLock<usize>,
    suspects: OnceLock<Vec<String>>,
}

/// `path` as seen from `directory`.
fn from<'a>(directory: &str, path: &'a str) -> Option<&'a str> {
    is_within(path, directory).then(|| path[directory.len()..].trim_start_matches('/'))
}

impl Layer {
    pub fn of(entries: Entries) -> Self {
        let shared = Arc::new(Shared {
            entries,
            ..Shared::default()
        });
        let (place, footprint) = Default::default();
        Self {
            place,
            footprint,
            shared,
        }
    }

    /// As much of `path` as is in it, if any.
    fn inside<'a>(&self, path: &'a str) -> Option<&'a str> {
        from(&self.place, path).or(from(path, &self.place).and(Some("")))
    }

    pub fn note(&self, look: fn(String) -> Look, path: &str) {
        if let Some((footprint, inside)) = self.footprint.as_ref().zip(self.inside(path)) {
            footprint.note(look, inside);
        }
    }

    /// By their paths below `place`.
    pub fn entries(&self) -> &Entries {
        &self.shared.entries
    }

    pub fn take(&mut self) -> Entries {
        Arc::unwrap_or_clone(std::mem::take(&mut self.shared)).entries
    }

    pub fn entry(&self, path: &str) -> Option<&Entry> {
        self.note(Look::File, path);
        self.entries().get(from(&self.place, path)?)
    }

    pub fn below(&self, directory: &str) -> impl Iterator<Item = (String, &Entry)> {
        let inside = self.inside(directory);
        inside.into_iter().flat_map(move |inside| {
            let start = join(&self.place, inside);
            below(self.entries(), inside).map(move |(rest, it)| (join(&start, rest), it))
        })
    }

    /// Each with whether it is a directory.
    pub fn names_in(&self, directory: &str) -> Vec<(String, bool)> {
        self.note(Look::Names, directory);
        let Some(inside) = from(&self.place, directory) else {
            let way = from(directory, &self.place).filter(|_| !self.entries().is_empty());
            let name = way.and_then(|it| it.split('/').next());
            return Vec::from_iter(name.map(|it| (it.into(), true)));
        };
        let prefix = format!("{inside}/");
        let prefix = prefix.trim_start_matches('/');
        let (mut names, mut next) = (Vec::new(), prefix.to_owned());
        while let Some((path, _)) = self.entries().range(next..).next()
            && let Some(rest) = path.strip_prefix(prefix)
        {
            let directory = rest.split_once('/').map(|it| it.0);
            names.push((directory.unwrap_or(rest).into(), directory.is_some()));
            // `0` comes after `/`, so this passes over all that is in the directory.
            next = directory.map_or_else(|| format!("{path}\0"), |it| format!("{prefix}{it}0"));
        }
        names
    }

    pub fn bytes(&self) -> usize {
        let bytes = self.entries().values().map(|entry| match entry {
            Entry::Ready(Ok(bytes)) => bytes.len(),
            _ => 0,
        });
        *self.shared.bytes.get_or_init(|| bytes.sum())
    }

    /// The submodules that are missing, and the files that have others below them.
    pub fn suspects(&self) -> impl Iterator<Item = String> {
        let suspects = self.entries().iter().filter(|(path, entry)| {
            entry.flaw() == Some(&Unreadable::Submodule)
                || below(self.entries(), path).next().is_some()
        });
        let find = || suspects.map(|it| it.0.clone()).collect();
        (self.shared.suspects.get_or_init(find).iter()).map(|it| join(&self.place, it))
    }

    /// Where both may have files, the paths of the one that has fewer.
    pub fn meeting(&self, other: &Self) -> Vec<String> {
        let place = std::cmp::max_by_key(&self.place, &other.place, |it| it.len());
        if !is_within(place, &self.place) || !is_within(place, &other.place) {
            return Vec::new();
        }
        [self, other]
            .iter()
            .for_each(|it| it.note(Look::AllBelow, place));
        let fewest = self.below(place).zip(other.below(place)).count();
        let fewer = match self.below(place).nth(fewest) {
            None => self,
            Some(_) => other,
        };
        fewer.below(place).map(|it| it.0).collect()
    }
}

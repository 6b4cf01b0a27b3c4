//! A directory tree in memory, so that fetching needs no disk and a link can reach none.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, OnceLock};

use belay_manifest::MAX_INPUT_BYTES;

use crate::ErrorKind::NotFound;
use crate::Failure;
use crate::layer::{Entries, Entry, Layer};
use crate::snapshot::{Footprint, Look};
use crate::source::is_manifest;

const MAX_PATH_BYTES: usize = 1024;
/// What a file takes beside its content, with the longest path.
const ENTRY_BYTES: usize = MAX_PATH_BYTES + 128;
const MOST_HOPS: usize = 16;

/// Paths are relative, with `/` between their parts and no `.` or `..`.
/// Clones share their files, and so do those that one is grafted on.
#[derive(Clone, Default)]
pub struct Files {
    layers: Vec<Layer>,
    /// Of several layers, for whoever goes through all files.
    merged: OnceLock<Arc<Entries>>,
}

/// What cannot be read is still listed, so that its content does not just go missing.
pub(crate) type Node = Result<Arc<[u8]>, Unreadable>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it is a link that leads nowhere")]
    Link,
    #[error("it is a link that leads outside what was fetched, or through too many links")]
    Outside,
    #[error("it is a git submodule that `.gitmodules` has no URL for")]
    Submodule,
    /// An LFS file, or one of a checkout, with what went wrong.
    #[error("{0}")]
    Unfetched(Arc<str>),
    /// A submodule, with what went wrong.
    #[error("{0}")]
    UnfetchedDirectory(Arc<str>),
}

impl Unreadable {
    /// To pass over such a one could leave out manifests, whose objects would then be pruned.
    pub fn may_be_directory(&self) -> bool {
        !matches!(self, Self::Link | Self::Unfetched(_))
    }
}

/// Whether `path` is `directory`, or below it.
pub(crate) fn is_within(path: &str, directory: &str) -> bool {
    let rest = path.strip_prefix(directory);
    directory.is_empty() || rest.is_some_and(|it| it.is_empty() || it.starts_with('/'))
}

/// `path` and the directories above it, but for the root.
pub(crate) fn upwards(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |it| Some(it.rsplit_once('/')?.0))
}

/// How much of a path it takes to follow a link.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// Only the links in it, as a `..` comes next.
    Way,
    Content,
}

/// `path` as [`Files`] spells it, unless it leaves its root. A leading `/` is the root.
pub fn clean_path(path: &str) -> Result<String, Failure> {
    if path.len() > MAX_PATH_BYTES {
        return Err(
            format!("the path `{path:.40}...` is longer than {MAX_PATH_BYTES} bytes").into(),
        );
    }
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match part {
            ".." => drop(
                parts
                    .pop()
                    .ok_or_else(|| format!("the path `{path}` leaves its directory"))?,
            ),
            _ => parts.push(part),
        }
    }
    Ok(parts.join("/"))
}

pub(crate) fn join(directory: &str, path: &str) -> String {
    let between = if directory.is_empty() || path.is_empty() {
        ""
    } else {
        "/"
    };
    format!("{directory}{between}{path}")
}

pub(crate) fn below<'a, T>(
    entries: &'a BTreeMap<String, T>,
    directory: &str,
) -> impl Iterator<Item = (&'a str, &'a T)> + use<'a, T> {
    let prefix = if directory.is_empty() {
        String::new()
    } else {
        format!("{directory}/")
    };
    (entries.range(prefix.clone()..))
        .map_while(move |(path, it)| Some((path.strip_prefix(&prefix)?, it)))
}

impl Files {
    fn of(entries: Entries) -> Self {
        Self {
            layers: vec![Layer::of(entries)],
            merged: OnceLock::new(),
        }
    }

    pub(crate) fn watched(mut self, footprint: Option<Footprint>) -> Self {
        (self.layers.iter_mut()).for_each(|it| it.footprint.clone_from(&footprint));
        self
    }

    fn note(&self, look: fn(String) -> Look, path: &str) {
        self.layers.iter().for_each(|it| it.note(look, path));
    }

    pub(crate) fn all(&self) -> &Entries {
        self.note(Look::AllBelow, "");
        match &self.layers[..] {
            [only] if only.place.is_empty() => only.entries(),
            layers => self.merged.get_or_init(|| {
                let entries = layers.iter().flat_map(|it| it.below(""));
                Arc::new(entries.map(|(path, it)| (path, it.clone())).collect())
            }),
        }
    }

    fn change(&mut self, change: impl FnOnce(&mut Entries)) {
        self.note(Look::AllBelow, "");
        let mut entries = match &mut self.layers[..] {
            [only] if only.place.is_empty() => only.take(),
            _ => self.all().clone(),
        };
        change(&mut entries);
        *self = Self::of(entries);
    }

    /// Adds or replaces a file.
    pub fn insert(&mut self, path: &str, content: impl Into<Arc<[u8]>>) -> Result<(), Failure> {
        let path = Some(clean_path(path)?).filter(|it| !it.is_empty());
        let path = path.ok_or("a file has no name")?;
        self.change(|all| drop(all.insert(path, Entry::Ready(Ok(content.into())))));
        Ok(())
    }

    pub fn get(&self, path: &str) -> Option<&[u8]> {
        self.entry(path)?.node().as_deref().ok()
    }

    pub(crate) fn entry(&self, path: &str) -> Option<&Entry> {
        self.layers.iter().find_map(|it| it.entry(path))
    }

    /// Why what would be at or below `path` cannot be read.
    pub(crate) fn flaw_above(&self, path: &str) -> Option<&Unreadable> {
        upwards(path).find_map(|it| self.entry(it)?.flaw())
    }

    pub(crate) fn has_below(&self, directory: &str) -> bool {
        self.note(Look::Directory, directory);
        (self.layers.iter()).any(|it| it.below(directory).next().is_some())
    }

    pub(crate) fn entries_below(&self, directory: &str) -> impl Iterator<Item = (&str, &Entry)> {
        below(self.all(), directory)
    }

    /// The names in a directory, each with whether it is one too.
    pub(crate) fn names_in(&self, directory: &str) -> impl Iterator<Item = (String, bool)> {
        (self.layers.iter()).flat_map(move |it| it.names_in(directory))
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.all().keys().map(String::as_str)
    }

    /// Those that can be read, by path.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let all = self.all().iter();
        all.filter_map(|(path, it)| Some((path.as_str(), it.node().as_deref().ok()?)))
    }

    /// Without those that are read only on demand.
    pub fn bytes(&self) -> usize {
        self.layers.iter().map(Layer::bytes).sum()
    }

    /// With the paths.
    pub fn memory_bytes(&self) -> usize {
        let paths = (self.all().keys()).map(|path| path.len() + ENTRY_BYTES - MAX_PATH_BYTES);
        self.bytes() + paths.sum::<usize>()
    }

    /// One of its directories, which is all of it for an empty path.
    pub fn below(&self, directory: &str) -> Result<Self, Failure> {
        let clean = clean_path(directory)?;
        if clean.is_empty() {
            return Ok(self.clone());
        }
        let entries = self
            .entries_below(&clean)
            .map(|(path, it)| (path.into(), it.clone()));
        (Some(Self::of(entries.collect())).filter(|it| it.has_below("")))
            .ok_or_else(|| NotFound.because(format!("it has no directory `{directory}`")))
    }

    /// The one directory that holds everything, or else all of it.
    pub(crate) fn without_top_directory(self) -> Self {
        let first = (self.all().keys().next()).and_then(|path| path.split_once('/'));
        let top = first.and_then(|(top, _)| self.below(top).ok());
        top.filter(|top| top.all().len() == self.all().len())
            .unwrap_or(self)
    }

    /// Puts `other` in `directory`, which may be where a submodule is missing.
    pub fn graft(&mut self, directory: &str, other: Self) -> Result<(), Failure> {
        let directory = clean_path(directory)?;
        if self.entry(&directory).and_then(Entry::flaw) == Some(&Unreadable::Submodule) {
            self.change(|all| drop(all.remove(&directory)));
        }
        self.merged.take();
        for mut new in other.layers {
            new.place = join(&directory, &new.place);
            for old in &self.layers {
                let is_in_both = |it: &String| old.entry(it).and(new.entry(it)).is_some();
                if let Some(path) = old.meeting(&new).into_iter().find(is_in_both) {
                    return Err(format!("another source has `{path}` too").into());
                }
            }
            self.layers.push(new);
        }
        Ok(())
    }

    /// Fails if a walk over the directories would overlook something.
    pub fn check_whole(&self) -> Result<(), Failure> {
        let mut suspects = Vec::from_iter(self.layers.iter().flat_map(Layer::suspects));
        for (index, layer) in self.layers.iter().enumerate() {
            for other in &self.layers[..index] {
                let paths = other.meeting(layer).into_iter();
                for path in paths.chain([layer.place.clone(), other.place.clone()]) {
                    suspects.extend(upwards(&path).map(String::from));
                }
            }
        }
        suspects.iter().try_for_each(|path| match self.entry(path) {
            Some(entry) if entry.flaw() == Some(&Unreadable::Submodule) => Err(format!(
                "`{path}` is a git submodule without a URL; add it to `.gitmodules`, \
                 fetch it as a source of its own with that `path`, or leave it out with `subPath`"
            )
            .into()),
            Some(_) if self.has_below(path) => {
                Err(format!("`{path}` is both a file and a directory").into())
            }
            _ => Ok(()),
        })
    }

    /// The YAML and JSON files in name order, and what may hold some, hidden ones aside.
    pub(crate) fn manifests(&self) -> impl Iterator<Item = (&str, &Node)> {
        let is_hidden = |path: &str| path.split('/').any(|part| part.starts_with('.'));
        let wanted = self.all().iter().filter(move |(path, entry)| {
            let may_hold_some = entry.flaw().is_some_and(Unreadable::may_be_directory);
            (is_manifest(path.as_ref()) || may_hold_some) && !is_hidden(path)
        });
        wanted.map(|(path, entry)| (path.as_str(), entry.node()))
    }

    /// Reads only those that they do not share.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let (own, other) = (self.all(), other.all());
        own.len() == other.len()
            && (own.iter().zip(other)).all(|(a, b)| a.0 == b.0 && a.1.is_same_as(b.1))
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.all().keys()).finish()
    }
}

/// Collects files and links within limits, and then puts in each link's place what it leads to.
pub(crate) struct Unpacking {
    files: Entries,
    links: BTreeMap<String, String>,
    most_entries: usize,
    entries: usize,
    bytes: usize,
}

impl Unpacking {
    pub fn new(most_entries: usize) -> Self {
        Self {
            files: BTreeMap::new(),
            links: BTreeMap::new(),
            most_entries,
            entries: 0,
            bytes: 0,
        }
    }

    /// To be called for every entry, before its `bytes` are read.
    pub fn count(&mut self, bytes: u64) -> Result<(), Failure> {
        self.entries += 1;
        self.bytes = self
            .bytes
            .saturating_add(bytes.try_into().unwrap_or(usize::MAX));
        self.admit(self.entries, bytes)
    }

    /// One more entry, which makes `entries` of them.
    fn admit(&self, entries: usize, bytes: u64) -> Result<(), Failure> {
        if entries > self.most_entries {
            Err(format!("it has more than {} entries", self.most_entries).into())
        } else if self.bytes > MAX_INPUT_BYTES {
            Err(format!("it unpacks to more than {} MiB", MAX_INPUT_BYTES >> 20).into())
        } else {
            Ok(belay_budget::keep(bytes as usize + ENTRY_BYTES)?)
        }
    }

    pub fn add(&mut self, path: String, node: Node) {
        self.add_entry(path, Entry::Ready(node));
    }

    pub fn add_entry(&mut self, path: String, entry: Entry) {
        self.links.remove(&path);
        self.files.insert(path, entry);
    }

    pub fn entry(&self, path: &str) -> Option<&Entry> {
        self.files.get(path)
    }

    pub fn add_link(&mut self, path: String, target: String) {
        self.files.remove(&path);
        self.links.insert(path, target);
    }

    /// Removes `path` and what is below it.
    pub fn remove(&mut self, path: &str) {
        let inside = (below(&self.files, path).map(|it| it.0))
            .chain(below(&self.links, path).map(|it| it.0));
        for path in Vec::from_iter(inside.chain([""]).map(|rest| join(path, rest))) {
            self.files.remove(&path);
            self.links.remove(&path);
        }
    }

    pub fn has_links(&self) -> bool {
        !self.links.is_empty()
    }

    /// What else the links in the paths that were `taken` need, as far as can be told yet.
    pub fn needs(&self, taken: &BTreeSet<String>) -> BTreeSet<(Need, String)> {
        let is_taken = |path: &str| upwards(path).any(|it| taken.contains(it));
        let mut needs = BTreeSet::new();
        for link in self.links.keys().filter(|it| is_taken(it)) {
            let target = self.follow(link, |turn| {
                let turn = turn.join("/");
                if below(&self.links, &turn).next().is_none() {
                    needs.insert((Need::Way, turn));
                }
            });
            needs.extend((target.filter(|it| !is_within(link, it))).map(|it| (Need::Content, it)));
        }
        needs.retain(|(_, path)| !is_taken(path));
        needs
    }

    pub fn finish(self) -> Result<Files, Failure> {
        self.finish_below("")
    }

    /// Only `directory`, whose links may lead to the rest.
    pub fn finish_below(&self, directory: &str) -> Result<Files, Failure> {
        let mut entries = self.entries;
        let files = below(&self.files, directory);
        let mut whole = BTreeMap::from_iter(files.map(|(path, it)| (path.to_owned(), it.clone())));
        let links = below(&self.links, directory);
        let mut open = Vec::from_iter(links.map(|(it, _)| (it.to_owned(), join(directory, it), 0)));
        while let Some((place, link, depth)) = open.pop() {
            let (mut copies, waiting) = (Vec::new(), open.len());
            let reason = match self.follow(&link, |_| {}).filter(|_| depth < MOST_HOPS) {
                None => Unreadable::Outside,
                // What is above a link is there already, unless it is above the directory too.
                Some(target) if is_within(&link, &target) => match is_within(&target, directory) {
                    true => Unreadable::Link,
                    false => Unreadable::Outside,
                },
                Some(target) => {
                    let own = self.files.get(&target).map(|node| ("", node));
                    let files = own.into_iter().chain(below(&self.files, &target));
                    copies.extend(files.map(|(rest, node)| (join(&place, rest), node.clone())));
                    let links = below(&self.links, &target);
                    open.extend(
                        links.map(|(rest, _)| (join(&place, rest), join(&target, rest), depth + 1)),
                    );
                    let above = upwards(&target).find_map(|it| self.files.get(it)?.flaw().cloned());
                    above.unwrap_or(Unreadable::Link)
                }
            };
            if copies.is_empty() && open.len() == waiting {
                copies.push((place, Entry::Ready(Err(reason))));
            }
            for _ in 0..copies.len() + open.len() - waiting {
                entries += 1;
                self.admit(entries, 0)?;
            }
            whole.extend(copies);
        }
        Ok(Files::of(whole))
    }

    /// `path` with every link in it followed, unless that leads out or goes round.
    pub fn follow(&self, path: &str, mut turns_at: impl FnMut(&[&str])) -> Option<String> {
        let (mut done, mut ahead, mut hops) = (Vec::new(), Vec::from_iter(path.rsplit('/')), 0);
        while let Some(part) = ahead.pop() {
            match part {
                "" | "." => continue,
                ".." => {
                    turns_at(&done);
                    done.pop()?;
                }
                _ => done.push(part),
            }
            if let Some(target) = self.links.get(&done.join("/")) {
                hops += 1;
                if hops > MOST_HOPS || target.starts_with('/') || target.len() > MAX_PATH_BYTES {
                    return None;
                }
                done.pop();
                ahead.extend(target.rsplit('/'));
            }
        }
        Some(done.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpacked(links: &[(&str, &str)]) -> Result<Files, Failure> {
        let mut unpacking = Unpacking::new(100);
        for path in ["base/a", "base-2/b"] {
            unpacking.add(path.into(), Ok(path.as_bytes().into()));
        }
        for (path, target) in links {
            unpacking.add_link((*path).into(), (*target).into());
        }
        unpacking.finish()
    }

    #[test]
    fn a_link_becomes_what_it_leads_to_and_leads_nowhere_else() {
        let links = [
            ("app/file", "../base/a"),
            ("app/dir", "./../base"),
            ("base/sibling", "../base-2"),
            ("through", "app/dir/sibling/b"),
            ("out", "../base/a"),
            ("absolute", "/base/a"),
            ("round", "round"),
            ("app/up", ".."),
            ("dead", "missing"),
        ];
        let files = unpacked(&links).unwrap();
        for (path, want) in [
            ("app/file", "base/a"),
            ("app/dir/a", "base/a"),
            ("app/dir/sibling/b", "base-2/b"),
            ("through", "base-2/b"),
        ] {
            assert_eq!(files.get(path), Some(want.as_bytes()), "{path}");
        }
        for path in ["out", "absolute", "round"] {
            assert_eq!(files.flaw_above(path), Some(&Unreadable::Outside), "{path}");
        }
        let read = Vec::from_iter(files.manifests().map(|it| it.0));
        assert_eq!(read, ["absolute", "out", "round"]);
        for path in ["app/up", "dead"] {
            assert_eq!(files.flaw_above(path), Some(&Unreadable::Link), "{path}");
        }
    }

    #[test]
    fn links_that_multiply_meet_the_limit() {
        let links = [
            ("a/1", "../b"),
            ("a/2", "../b"),
            ("b/1", "../a"),
            ("b/2", "../a"),
        ];
        assert_eq!(
            unpacked(&links).unwrap_err().message,
            "it has more than 100 entries"
        );
    }

    #[test]
    fn layers_answer_as_one_map_of_their_files_would() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut path = |most: usize| {
            let parts = (0..random.usize(..=most)).map(|_| random.usize(..3));
            Vec::from_iter(parts.map(|it| ["a", "a-", "b"][it])).join("/")
        };
        for _ in 0..3000 {
            let (mut layered, mut paths, mut clashes) = (Files::default(), BTreeSet::new(), false);
            for _ in 0..3 {
                let (place, mut files) = (path(2), Files::default());
                for own in BTreeSet::from([path(3), path(3)]) {
                    if files.insert(&own, []).is_ok() {
                        clashes |= !paths.insert(join(&place, &own));
                    }
                }
                assert_eq!(layered.graft(&place, files).is_err(), clashes, "{paths:?}");
                if clashes {
                    break;
                }
            }
            if clashes {
                continue;
            }
            assert!(
                layered
                    .iter()
                    .map(|it| it.0)
                    .eq(paths.iter().map(String::as_str))
            );
            let holds_file = |it: &String| upwards(it).skip(1).any(|it| paths.contains(it));
            let is_broken = paths.iter().any(holds_file);
            assert_eq!(layered.check_whole().is_err(), is_broken, "{paths:?}");
            let directory = path(2);
            let names = below(layered.all(), &directory)
                .map(|(it, _)| it.split_once('/').map_or((it, false), |it| (it.0, true)));
            assert_eq!(
                BTreeSet::from_iter(layered.names_in(&directory)),
                names.map(|it| (it.0.to_owned(), it.1)).collect()
            );
        }
    }

    #[test]
    fn sources_may_nest_but_not_clash() {
        let with = |path: &str, node| Files::of([(path.into(), Entry::Ready(node))].into());
        let one = |path| with(path, Ok([].into()));
        let mut files = with("lib", Err(Unreadable::Submodule));
        assert!(
            files
                .check_whole()
                .unwrap_err()
                .message
                .contains("submodule")
        );
        files.graft("./lib/", one("a")).unwrap();
        assert_eq!(files.check_whole(), Ok(()));
        assert!(
            files
                .graft("", one("lib/a"))
                .unwrap_err()
                .message
                .contains("`lib/a` too")
        );
        assert!(
            files
                .graft("x/../..", one("a"))
                .unwrap_err()
                .message
                .contains("leaves")
        );
        files.graft("lib/a", one("b")).unwrap();
        assert!(
            files
                .check_whole()
                .unwrap_err()
                .message
                .contains("both a file and a directory")
        );
    }
}

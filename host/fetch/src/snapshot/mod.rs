//! A directory, a checkout or a commit, served as if it had been fetched.
//!
//! Its files are listed once, and each is read when it is first asked for. It may hold a stranger's
//! branch, so a link leads to nothing but another file of the list.

mod deferred;
mod footprint;
mod listing;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

pub(crate) use deferred::Deferred;
pub use footprint::{Footprint, Look};
use listing::Listing;

use crate::files::{Unpacking, Unreadable, join};
use crate::source::unreadable;
use crate::{Error, Files, Kind, Source, clean_path};

pub struct Snapshot {
    listed: Unpacking,
    /// By directory.
    made: Mutex<HashMap<String, io::Result<Files>>>,
}

impl Snapshot {
    /// What a commit of the working tree would hold in `directory`; all of it, if git does not keep it.
    pub fn of_checkout(directory: &Path) -> io::Result<Self> {
        Self::of(directory, Listing::add_checkout)
    }

    /// All of it but for git's own files.
    pub fn of_directory(directory: &Path) -> io::Result<Self> {
        Self::of(directory, Listing::add_directory)
    }

    /// A commit of the checkout at `root`. It shares with `working_tree` the files that have not
    /// changed since, so they are read once, and git's filters make no difference between them.
    pub fn of_commit(root: &Path, commit: &str, working_tree: &Self) -> io::Result<Self> {
        Self::of(root, |listing, root| {
            listing.add_commit(root, commit, &working_tree.listed)
        })
    }

    /// What was fetched has had its links followed already.
    pub fn of_files(files: &Files) -> Self {
        let mut listed = Unpacking::new(usize::MAX);
        for (path, entry) in files.all() {
            listed.add_entry(path.clone(), entry.clone());
        }
        let made = Mutex::new([(String::new(), Ok(files.clone()))].into());
        Self { listed, made }
    }

    fn of(top: &Path, add: impl FnOnce(&mut Listing, &Path) -> io::Result<()>) -> io::Result<Self> {
        let top = top.canonicalize()?;
        let mut listing = Listing::new(&top);
        add(&mut listing, &top)?;
        Ok(Self {
            listed: listing.finish(),
            made: Mutex::default(),
        })
    }

    /// What cannot be read, or is below such a thing, counts as a file.
    pub fn kind_of(&self, path: &str) -> Option<Kind> {
        let (whole, path) = (self.below("").ok()?, clean_path(path).ok()?);
        match whole.entry(&path).is_some() || whole.flaw_above(&path).is_some() {
            true => Some(Kind::File),
            false => whole.has_below(&path).then_some(Kind::Directory),
        }
    }

    /// `path` with each link in it followed, unless that leads out.
    pub fn real_path(&self, path: &str) -> Option<String> {
        self.listed.follow(path, |_| {})
    }

    /// The file or directory at `path` in `top`, which is as far as a templater may read above it.
    pub fn source(&self, name: &str, top: &str, path: &str) -> Result<Source, Error> {
        self.watched_source(name, top, path, None)
    }

    /// The same, which notes in `footprint` all that is asked of it.
    pub fn watched_source(
        &self,
        name: &str,
        top: &str,
        path: &str,
        footprint: Option<&Footprint>,
    ) -> Result<Source, Error> {
        let watched = |files: Files, top: &str| files.watched(footprint.map(|it| it.below(top)));
        let open = || {
            let path = clean_path(path).map_err(io::Error::other)?;
            let real = self.real_path(&join(top, &path));
            let real = real.ok_or_else(|| io::Error::other(Unreadable::Outside))?;
            if let Some(footprint) = footprint {
                footprint.note(Look::Way, &join(top, &path));
                footprint.note(Look::File, &real);
                footprint.note(Look::Directory, &real);
            }
            let files = self.below(&real)?;
            let source = if real.is_empty() || files.has_below("") {
                Source::of_files(name.into(), watched(files, &real))
            } else {
                Source::in_memory(name.into(), self.read(&real)?)
            };
            // The rest may have too many links, which is no fault of this part.
            Ok(match self.below(top) {
                Ok(whole) => source.within(watched(whole, top), path),
                Err(_) => source,
            })
        };
        open().map_err(unreadable(name))
    }

    /// `path` has no `.` or `..` in it.
    pub fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let whole = self.below("")?;
        let node = whole.entry(path).map(|it| it.node().as_ref());
        match node.or(whole.flaw_above(path).map(Err)) {
            Some(Ok(bytes)) => Ok(bytes.to_vec()),
            Some(Err(reason)) => Err(io::Error::other(reason.clone())),
            None => Err(io::Error::new(
                io::ErrorKind::NotFound,
                "it does not exist, or git ignores it",
            )),
        }
    }

    /// The paths of the files below `directory`, in order.
    pub fn paths(&self, directory: &str) -> io::Result<Vec<String>> {
        let real = self.real_path(directory);
        let files = self.below(&real.ok_or_else(|| io::Error::other(Unreadable::Outside))?)?;
        Ok(files.paths().map(|it| join(directory, it)).collect())
    }

    fn below(&self, directory: &str) -> io::Result<Files> {
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        let make = || (self.listed.finish_below(directory)).map_err(io::Error::other);
        match made.entry(directory.into()).or_insert_with(make) {
            Ok(files) => Ok(files.clone()),
            Err(error) => Err(io::Error::other(error.to_string())),
        }
    }
}

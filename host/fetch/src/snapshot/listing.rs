//! Lists the files and links of a snapshot, and reads none of the files.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::deferred::{Blobs, Deferred, Place};
use crate::Checkout;
use crate::directory::git;
use crate::files::{Unpacking, Unreadable};
use crate::layer::Entry;

const MOST_ENTRIES: usize = 1_000_000;
const LINK: &str = "120000";
const SUBMODULE: &str = "160000";
const SPARSE: &str = "it is left out by a sparse checkout; run `git sparse-checkout add`";
const NOT_CHECKED_OUT: &str =
    "it is a submodule that is not checked out; run `git submodule update --init`";

/// The paths that it is given are canonical, but for their last part.
pub struct Listing {
    top: PathBuf,
    listed: Unpacking,
}

fn paths(answer: &[u8]) -> impl Iterator<Item = &[u8]> {
    answer.split(|it| *it == 0).filter(|it| !it.is_empty())
}

/// For lines of three or more words, a tab and a path.
fn records(answer: &[u8]) -> impl Iterator<Item = ([&str; 3], &[u8])> {
    paths(answer).filter_map(|line| {
        let tab = line.iter().position(|it| *it == b'\t')?;
        let mut words = str::from_utf8(&line[..tab]).ok()?.split(' ');
        Some((
            [words.next()?, words.next()?, words.next()?],
            &line[tab + 1..],
        ))
    })
}

fn lacking_directory(reason: &str) -> Entry {
    Entry::Ready(Err(Unreadable::UnfetchedDirectory(reason.into())))
}

impl Listing {
    pub fn new(top: &Path) -> Self {
        let (top, listed) = (top.into(), Unpacking::new(MOST_ENTRIES));
        Self { top, listed }
    }

    pub fn finish(self) -> Unpacking {
        self.listed
    }

    fn name(&self, path: &Path) -> String {
        let below = path.strip_prefix(&self.top).unwrap_or(path);
        below.to_string_lossy().into_owned()
    }

    fn add(&mut self, path: &Path, entry: Entry) -> io::Result<()> {
        self.listed.count(0).map_err(io::Error::other)?;
        self.listed.add_entry(self.name(path), entry);
        Ok(())
    }

    fn add_file(&mut self, path: &Path, id: Option<&str>) -> io::Result<()> {
        self.add(path, Deferred::entry(Place::Disk(path.into()), id))
    }

    fn add_link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        self.listed.count(0).map_err(io::Error::other)?;
        let name = self.name(path);
        let up = match target.starts_with(&self.top) {
            true => "../".repeat(name.matches('/').count()),
            false => String::new(),
        };
        self.listed.add_link(name, up + &self.name(target));
        Ok(())
    }

    pub fn add_directory(&mut self, directory: &Path) -> io::Result<()> {
        let entries = WalkDir::new(directory).min_depth(1).into_iter();
        for entry in entries.filter_entry(|it| it.file_name() != ".git") {
            match entry {
                Ok(it) if it.file_type().is_file() => self.add_file(it.path(), None)?,
                Ok(it) if it.path_is_symlink() => {
                    self.add_link(it.path(), &it.path().read_link()?)?;
                }
                Ok(_) => {}
                Err(error) => match error.path().filter(|it| *it != directory) {
                    Some(path) => self.add(path, lacking_directory(&error.to_string()))?,
                    None => return Err(error.into()),
                },
            }
        }
        Ok(())
    }

    pub fn add_checkout(&mut self, directory: &Path) -> io::Result<()> {
        let Some(checkout) = Checkout::around(directory) else {
            return self.add_directory(directory);
        };
        let (root, only) = (&checkout.root, format!(":(literal){}", directory.display()));
        let at = |name| root.join(OsStr::from_bytes(name));
        let changed = checkout.compare("diff-files", &["-z", "--name-only", "--", &only])?;
        let (changed, blobs) = (HashSet::<_>::from_iter(paths(&changed)), Blobs::of(root));
        let index = git(root, &["ls-files", "-z", "-v", "--stage", "--", &only])?;
        for ([state, mode, id], name) in records(&index) {
            let path = &at(name);
            // `--skip-worktree` and `--assume-unchanged` keep local edits out of commits.
            let is_held = matches!(state, "S" | "s" | "h");
            if is_held && path.symlink_metadata().is_err() {
                let reason = match mode {
                    LINK | SUBMODULE => Unreadable::UnfetchedDirectory(SPARSE.into()),
                    _ => Unreadable::Unfetched(SPARSE.into()),
                };
                self.add(path, Entry::Ready(Err(reason)))?;
            } else if matches!(mode, LINK | SUBMODULE) || changed.contains(name) {
                self.add_as_it_is(path, root)?;
            } else if is_held {
                self.add(path, Deferred::entry(Place::Git(blobs.clone()), Some(id)))?;
            } else {
                self.add_file(path, Some(id))?;
            }
        }
        if checkout.reads_new_files() {
            let arguments = [
                "ls-files",
                "-z",
                "--others",
                "--exclude-standard",
                "--",
                &only,
            ];
            for name in paths(&git(root, &arguments)?) {
                self.add_as_it_is(&at(name.strip_suffix(b"/").unwrap_or(name)), root)?;
            }
        }
        Ok(())
    }

    fn add_as_it_is(&mut self, path: &Path, root: &Path) -> io::Result<()> {
        // A link may have taken the place of a directory that the index still has.
        let mut above = path.ancestors().skip(1).take_while(|it| *it != root);
        if above.any(Path::is_symlink) {
            return Ok(());
        }
        let kind = match path.symlink_metadata() {
            Err(it) if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(());
            }
            other => other?.file_type(),
        };
        if kind.is_file() {
            self.add_file(path, None)
        } else if kind.is_symlink() {
            self.add_link(path, &path.read_link()?)
        } else if path.join(".git").exists() {
            self.add_checkout(path)
        } else if kind.is_dir() && path.read_dir()?.next().is_none() {
            self.add(path, lacking_directory(NOT_CHECKED_OUT))
        } else {
            Ok(())
        }
    }

    /// Takes from `beside` each file that has the same blob there.
    pub fn add_commit(&mut self, root: &Path, commit: &str, beside: &Unpacking) -> io::Result<()> {
        let blobs = Blobs::of(root);
        let tree = git(root, &["ls-tree", "-r", "-z", "--full-tree", commit])?;
        for ([mode, _, id], name) in records(&tree) {
            let path = &root.join(OsStr::from_bytes(name));
            // The working tree may have put a link in its place.
            let is_checked_out =
                || path.join(".git").exists() && path.canonicalize().is_ok_and(|it| it == *path);
            match (mode, beside.entry(&self.name(path))) {
                (LINK, _) => self.add_link(path, OsStr::from_bytes(&blobs.read(id)?).as_ref())?,
                (SUBMODULE, _) if !is_checked_out() => {
                    self.add(path, lacking_directory(NOT_CHECKED_OUT))?;
                }
                (SUBMODULE, _) => {
                    if self.add_commit(path, id, beside).is_err() {
                        let reason = format!("it is a submodule that lacks the commit {id}");
                        self.add(path, lacking_directory(&reason))?;
                    }
                }
                (_, Some(same @ Entry::Deferred(it))) if it.id.as_deref() == Some(id) => {
                    self.add(path, same.clone())?;
                }
                _ => self.add(path, Deferred::entry(Place::Git(blobs.clone()), Some(id)))?,
            }
        }
        Ok(())
    }
}

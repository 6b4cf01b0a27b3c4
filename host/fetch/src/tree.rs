//! The files that a templater may read.
//!
//! Each source is a root. Nothing outside a root is served, by `..` or by a
//! link, and nothing in `.git`. A refusal does not tell whether the path exists.
//! A link in what was fetched leads nowhere but to the rest of that.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use belay_manifest::MAX_INPUT_BYTES;

use crate::files::{Unreadable, join};
use crate::layer::Entry;
use crate::source::{Content, is_manifest};
use crate::{Checkout, Error, Files, Source, archive};

/// Holds the sources that are not on disk.
const IN_MEMORY: &str = "/.belay";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
}

#[derive(Debug, thiserror::Error)]
pub enum TreeError {
    #[error("`{0}` does not exist")]
    NotFound(String),
    #[error("`{0}` is outside the files given with -f, or in `.git`")]
    Outside(String),
    #[error(
        "`{0}` is outside `{1}` (the enclosing repository, or else the working directory), or in `.git`"
    )]
    Beyond(String, PathBuf),
    #[error("cannot read `{0}`: {1}")]
    Unreadable(String, io::Error),
}

#[derive(Clone, Default)]
pub struct Tree {
    roots: Vec<PathBuf>,
    /// Served too, for a templater that may read above its inputs.
    boundaries: Vec<PathBuf>,
    /// The fetched repositories of which a root is a part.
    repositories: Vec<PathBuf>,
    /// By their directories in [`IN_MEMORY`].
    mounted: BTreeMap<PathBuf, Files>,
    /// Shadows those and the disk; `None` hides a file.
    changed: BTreeMap<PathBuf, Option<Arc<[u8]>>>,
}

impl Tree {
    /// Adds a root, and returns its path in the tree.
    pub fn mount(&mut self, source: &Source) -> (String, Kind) {
        if let Some((repository, path)) = &source.within {
            let kind = kind(source.is_directory());
            return (self.mount_part(repository, path), kind);
        }
        let (path, kind) = match &source.content {
            Content::Directory(path) => (path.clone(), Kind::Directory),
            Content::File(path) => (path.clone(), Kind::File),
            Content::Files(files) => {
                let path = self.mount_files(&self.roots.len().to_string(), files);
                return (path, Kind::Directory);
            }
            Content::Memory(bytes) | Content::Chart(bytes) => {
                let name = Path::new(&source.name).file_name();
                let mut path = Path::new(IN_MEMORY)
                    .join(self.roots.len().to_string())
                    .join(name.unwrap_or("input".as_ref()));
                if archive::is_gzip(&**bytes) && path.extension() != Some("tgz".as_ref()) {
                    path.add_extension("tgz");
                }
                self.changed.insert(path.clone(), Some(bytes.clone()));
                (path, Kind::File)
            }
        };
        self.roots.push(path.clone());
        (path.display().to_string(), kind)
    }

    /// Adds a root unless there is one with this `label`, and returns its path in the tree.
    pub fn mount_files(&mut self, label: &str, files: &Files) -> String {
        let root = Path::new(IN_MEMORY).join(label);
        if !self.roots.contains(&root) {
            self.mounted.insert(root.clone(), files.clone());
            self.roots.push(root.clone());
        }
        root.display().to_string()
    }

    /// Adds a file or a directory of `repository` as a root, and returns its path in the tree.
    pub fn mount_part(&mut self, repository: &Files, path: &str) -> String {
        let whole = self.mount_files(&self.roots.len().to_string(), repository);
        self.repositories.extend(self.roots.pop());
        let root = join(&whole, path);
        self.roots.push(root.clone().into());
        root
    }

    /// Also serves what surrounds each root: its repository or, on the user's disk, else `fallback`.
    pub fn widen(&mut self, fallback: Option<&Path>) {
        let is_local = |root: &&PathBuf| !root.starts_with(IN_MEMORY);
        let boundaries = self.roots.iter().filter(is_local).filter_map(|root| {
            let repository = Checkout::around(root).map(|it| it.root);
            repository.or_else(|| fallback.map(Path::to_owned))
        });
        self.boundaries = boundaries.chain(self.repositories.clone()).collect();
    }

    /// Replaces or removes a file for later readers. The disk is not touched.
    pub fn change(&mut self, path: &str, content: Option<Vec<u8>>) -> Result<(), TreeError> {
        self.changed
            .insert(self.inside(path)?, content.map(Into::into));
        Ok(())
    }

    pub fn kind_of(&self, path: &str) -> Result<Kind, TreeError> {
        let inside = self.inside(path)?;
        match self.changed.get(&inside) {
            Some(Some(_)) => Ok(Kind::File),
            Some(None) => Err(TreeError::NotFound(path.into())),
            None if self.entry(&inside).is_some() => Ok(Kind::File),
            None if self.is_directory_in_memory(&inside) => Ok(Kind::Directory),
            None => Ok(kind(self.on_disk(path, &inside)?.is_dir())),
        }
    }

    pub fn list(&self, path: &str) -> Result<BTreeMap<String, Kind>, TreeError> {
        let inside = self.inside(path)?;
        let mut entries = BTreeMap::new();
        match self.on_disk(path, &inside) {
            Ok(real) => {
                for entry in fs::read_dir(real).map_err(failed(path))? {
                    let entry = entry.map_err(failed(path))?;
                    // A link that leads out is listed, so that reading it fails rather than its content going missing.
                    let kind = kind(entry.path().is_dir());
                    entries.extend(
                        (entry.file_name() != ".git")
                            .then(|| (entry.file_name().to_string_lossy().into_owned(), kind)),
                    );
                }
            }
            Err(TreeError::NotFound(_)) if self.is_directory_in_memory(&inside) => {}
            Err(error) => return Err(error),
        }
        if let Some((files, below)) = self.files_around(&inside) {
            entries.extend(files.names_in(below).map(|it| (it.0, kind(it.1))));
        }
        for (relative, exists) in self.changed_below(&inside) {
            let mut parts = relative
                .iter()
                .map(|part| part.to_string_lossy().into_owned());
            match (parts.next(), parts.next(), exists) {
                (Some(name), None, true) => entries.insert(name, Kind::File),
                (Some(name), None, false) => entries.remove(&name),
                (Some(name), Some(_), true) => entries.insert(name, Kind::Directory),
                _ => None,
            };
        }
        Ok(entries)
    }

    /// Reads at most `limit` bytes.
    pub fn read(&self, path: &str, limit: u64) -> Result<Vec<u8>, TreeError> {
        let inside = self.inside(path)?;
        match self.changed.get(&inside) {
            Some(Some(bytes)) => return Ok(bytes.to_vec()),
            Some(None) => return Err(TreeError::NotFound(path.into())),
            None => {}
        }
        if let Some(entry) = self.entry(&inside) {
            let bytes = entry.node().as_ref().map_err(|it| refusal(path, it))?;
            return Ok(bytes.to_vec());
        }
        let real = self.on_disk(path, &inside)?;
        // Opening a pipe would block past any time limit.
        if !real.is_file() {
            return Err(failed(path)(io::Error::other("it is not a regular file")));
        }
        let mut bytes = Vec::new();
        File::open(real)
            .and_then(|file| file.take(limit).read_to_end(&mut bytes))
            .map_err(failed(path))?;
        Ok(bytes)
    }

    /// The file at `path`, or the YAML and JSON files below it in name order, hidden ones aside.
    /// Each comes with its path below `path`.
    pub fn manifests(&self, path: &str) -> Result<Vec<(String, Vec<u8>)>, TreeError> {
        let (mut files, mut room) = (Vec::new(), MAX_INPUT_BYTES);
        let mut open = vec![(String::new(), self.kind_of(path)?)];
        while let Some((below, kind)) = open.pop() {
            let whole = join(path, &below);
            if kind == Kind::Directory {
                let inside = self.inside(&whole)?;
                let may_be_directory = |name: &String| {
                    let flaw = self.entry(&inside.join(name)).and_then(Entry::flaw);
                    flaw.is_some_and(Unreadable::may_be_directory)
                };
                let entries = self.list(&whole)?.into_iter().rev().filter(|(name, kind)| {
                    !name.starts_with('.')
                        && (*kind == Kind::Directory
                            || is_manifest(name.as_ref())
                            || may_be_directory(name))
                });
                open.extend(entries.map(|(name, kind)| (join(&below, &name), kind)));
                continue;
            }
            let bytes = self.read(&whole, room as u64 + 1)?;
            let too_large = || failed(path)(io::Error::other(Error::TooLarge(below.clone())));
            room = room.checked_sub(bytes.len()).ok_or_else(too_large)?;
            files.push((below, bytes));
        }
        Ok(files)
    }

    /// Those that `path` is among, and its path in them.
    fn files_around<'a>(&self, path: &'a Path) -> Option<(&Files, &'a str)> {
        let (root, files) = path
            .ancestors()
            .find_map(|it| self.mounted.get_key_value(it))?;
        Some((files, path.strip_prefix(root).ok()?.to_str()?))
    }

    fn entry(&self, path: &Path) -> Option<&Entry> {
        let (files, below) = self.files_around(path)?;
        files.entry(below)
    }

    fn is_directory_in_memory(&self, path: &Path) -> bool {
        path.parent() == Some(IN_MEMORY.as_ref())
            || (self.files_around(path)).is_some_and(|(files, below)| files.has_below(below))
            || self.changed_below(path).any(|(_, exists)| exists)
    }

    fn changed_below<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = (&'a Path, bool)> {
        let from = self.changed.range(directory.to_owned()..);
        from.map_while(move |(path, content)| {
            Some((path.strip_prefix(directory).ok()?, content.is_some()))
        })
    }

    /// `path` without `.` and `..`, if that is served.
    fn inside(&self, path: &str) -> Result<PathBuf, TreeError> {
        let mut clean = PathBuf::new();
        for component in Path::new(path).components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(clean.pop()),
                other => clean.push(other),
            }
        }
        self.serves(&clean)
            .then_some(clean)
            .ok_or_else(|| self.outside(path))
    }

    fn on_disk(&self, path: &str, inside: &Path) -> Result<PathBuf, TreeError> {
        if inside.starts_with(IN_MEMORY) {
            let around = self.files_around(inside);
            return Err(
                match around.and_then(|(files, below)| files.flaw_above(below)) {
                    Some(reason) => refusal(path, reason),
                    None => TreeError::NotFound(path.into()),
                },
            );
        }
        let real = inside.canonicalize();
        // Through a link that leads out, a missing file must look like any other.
        let nearest = real.as_ref().ok().cloned().or_else(|| {
            inside
                .ancestors()
                .find_map(|above| above.canonicalize().ok())
        });
        if !nearest.is_some_and(|it| self.serves(&it)) {
            return Err(self.outside(path));
        }
        real.map_err(failed(path))
    }

    fn outside(&self, path: &str) -> TreeError {
        match self.boundaries.first() {
            Some(boundary) if !Path::new(path).starts_with(IN_MEMORY) => {
                TreeError::Beyond(path.into(), boundary.clone())
            }
            _ => TreeError::Outside(path.into()),
        }
    }

    fn serves(&self, path: &Path) -> bool {
        let below = self
            .roots
            .iter()
            .chain(&self.boundaries)
            .filter_map(|root| path.strip_prefix(root).ok());
        below.into_iter().any(|relative| {
            relative
                .iter()
                .all(|part| !part.eq_ignore_ascii_case(".git"))
        })
    }
}

fn kind(is_directory: bool) -> Kind {
    match is_directory {
        true => Kind::Directory,
        false => Kind::File,
    }
}

fn refusal(path: &str, reason: &Unreadable) -> TreeError {
    match reason {
        Unreadable::Link | Unreadable::Outside => TreeError::Outside(path.into()),
        _ => failed(path)(io::Error::other(reason.clone())),
    }
}

fn failed(path: &str) -> impl Fn(io::Error) -> TreeError {
    move |error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => TreeError::NotFound(path.into()),
        _ => TreeError::Unreadable(path.into(), error),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn serves_the_inputs_and_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        let app = dir.path().join("app");
        fs::create_dir_all(app.join(".git")).unwrap();
        for file in ["app/a.yaml", "app/.git/config", "key"] {
            fs::write(dir.path().join(file), "text").unwrap();
        }
        for (link, target) in [
            ("inner", "a.yaml"),
            ("outer", "../key"),
            ("up", ".."),
            ("git", ".git"),
        ] {
            symlink(target, app.join(link)).unwrap();
        }
        let mut tree = Tree::default();
        let (root, _) = tree.mount(&Source::local(app.to_str().unwrap()).unwrap());
        let read = |tree: &Tree, path: &str| tree.read(&format!("{root}/{path}"), 100);

        for path in ["a.yaml", "inner", "x/../a.yaml"] {
            assert_eq!(read(&tree, path).unwrap(), b"text", "{path}");
        }
        for path in [
            "../key",
            "../missing",
            "outer",
            "up/key",
            "up/missing",
            ".git/config",
            "git/config",
        ] {
            assert!(
                matches!(read(&tree, path), Err(TreeError::Outside(_))),
                "{path}"
            );
        }
        assert!(matches!(
            read(&tree, "missing"),
            Err(TreeError::NotFound(_))
        ));

        tree.change(&format!("{root}/a.yaml"), None).unwrap();
        tree.change(&format!("{root}/new/b.yaml"), Some(b"new".into()))
            .unwrap();
        assert_eq!(
            Vec::from_iter(tree.list(&root).unwrap().into_keys()),
            ["git", "inner", "new", "outer", "up"]
        );
        assert_eq!(read(&tree, "new/b.yaml").unwrap(), b"new");
        assert!(app.join("a.yaml").exists());
    }
}

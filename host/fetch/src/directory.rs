//! Reads a local directory, or a git checkout, as if it had been fetched.
//!
//! The directory may hold a stranger's branch, so a link in it reaches nothing outside.

use std::fs;
use std::io::{self, ErrorKind::NotFound};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use walkdir::WalkDir;

use crate::files::Unpacking;
use crate::{Error, Files};

const MOST_ENTRIES: usize = 200_000;

/// A directory that git keeps.
pub struct Checkout {
    pub root: PathBuf,
}

impl Checkout {
    /// The one that holds `path`, which is canonical.
    pub fn around(path: &Path) -> Option<Self> {
        let root = path.ancestors().find(|it| it.join(".git").exists())?;
        Some(Self { root: root.into() })
    }

    /// Their URLs, as they are written and as git rewrites them.
    pub fn remotes(&self) -> io::Result<Vec<String>> {
        let used = git(&self.root, &["remote", "-v"])?;
        let used = used
            .lines()
            .filter_map(|it| it.split_once('\t')?.1.strip_suffix(" (fetch)"));
        let written = git(&self.root, &["config", "--local", "--list"])?;
        let written = written
            .lines()
            .filter_map(|it| Some(it.strip_prefix("remote.")?.split_once(".url=")?.1));
        Ok(used.chain(written).map(Into::into).collect())
    }

    /// What a commit of the working tree would hold in `directory`.
    pub fn files(&self, directory: &str) -> Result<Files, Error> {
        let path = self.root.join(directory);
        let list = || {
            let (root, path) = (self.root.canonicalize()?, path.canonicalize()?);
            if !path.starts_with(&root) {
                return Err(io::Error::other(
                    "it is a link that leads outside the checkout",
                ));
            }
            match Self::around(&root) {
                Some(_) => unignored(&path),
                None => all_below(&path),
            }
        };
        read(&path, list())
    }
}

/// All of it but for git's own files.
pub fn read_directory(path: &Path) -> Result<Files, Error> {
    read(path, all_below(path))
}

fn all_below(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = WalkDir::new(directory).min_depth(1).into_iter();
    let entries = entries.filter_entry(|it| it.file_name() != ".git");
    let files = entries.filter(|it| !it.as_ref().is_ok_and(|it| it.file_type().is_dir()));
    let name = |path: &Path| path.strip_prefix(directory).unwrap_or(path).to_owned();
    (files.take(MOST_ENTRIES + 1))
        .map(|it| Ok(name(it?.path())))
        .collect()
}

fn unignored(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let listed = git(
        directory,
        &[
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ],
    )?;
    let mut names = Vec::new();
    for name in listed.split_terminator('\0').map(Path::new) {
        let path = directory.join(name);
        // A link may have taken the place of a directory that the index still has.
        let is_linked = name
            .ancestors()
            .skip(1)
            .any(|it| !it.as_os_str().is_empty() && directory.join(it).is_symlink());
        match path.symlink_metadata() {
            _ if is_linked => {}
            Err(error) if error.kind() == NotFound => {}
            Ok(it) if it.is_dir() && path.join(".git").exists() => {
                names.extend(unignored(&path)?.iter().map(|below| name.join(below)));
            }
            Ok(it) if it.is_dir() && fs::read_dir(&path)?.next().is_none() => {
                return Err(io::Error::other(format!(
                    "the submodule `{}` is not checked out; run `git submodule update --init`",
                    name.display()
                )));
            }
            other => names.extend((!other?.is_dir()).then(|| name.into())),
        }
    }
    Ok(names)
}

fn read(directory: &Path, names: io::Result<Vec<PathBuf>>) -> Result<Files, Error> {
    let read = || {
        let mut files = Unpacking::new(MOST_ENTRIES);
        for name in names? {
            let (path, name) = (directory.join(&name), name.to_string_lossy().into_owned());
            let metadata = path.symlink_metadata()?;
            files.count(metadata.len()).map_err(io::Error::other)?;
            if metadata.is_symlink() {
                files.add_link(name, path.read_link()?.to_string_lossy().into_owned());
            } else if metadata.is_file() {
                files.add(name, Ok(fs::read(path)?.into()));
            }
        }
        files.finish().map_err(io::Error::other)
    };
    let name = directory.display().to_string();
    read().map_err(|source| Error::Read { name, source })
}

fn git(directory: &Path, arguments: &[&str]) -> io::Result<String> {
    let output = Command::new("git")
        .args(["-c", "core.fsmonitor=false"])
        .args(arguments)
        .current_dir(directory)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        )),
    }
}

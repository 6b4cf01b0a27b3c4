//! Reads a local directory, or a git checkout, as if it had been fetched.
//!
//! The directory may hold a stranger's branch, so nothing in it leads to a file that is private: not
//! a link, and not a change to what git ignores.

use std::fs;
use std::io::{self, ErrorKind::NotFound};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use walkdir::WalkDir;

use crate::files::Unpacking;
use crate::source::unreadable;
use crate::{Error, Files};

const MOST_ENTRIES: usize = 200_000;
const MOST_HOPS: usize = 8;
/// The first of these that exists says what is private.
const MAIN_BRANCHES: [&str; 5] = [
    "origin/HEAD",
    "origin/main",
    "origin/master",
    "main",
    "master",
];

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
        let used = text(git(&self.root, &["remote", "-v"])?);
        let used = used
            .lines()
            .filter_map(|it| it.split_once('\t')?.1.strip_suffix(" (fetch)"));
        let written = text(git(&self.root, &["config", "--local", "--list"])?);
        let written = written
            .lines()
            .filter_map(|it| Some(it.strip_prefix("remote.")?.split_once(".url=")?.1));
        Ok(used.chain(written).map(Into::into).collect())
    }

    /// The URL of the remote `origin`, as it is written.
    pub fn origin(&self) -> Option<String> {
        let url = git(&self.root, &["config", "--local", "remote.origin.url"]).ok()?;
        Some(text(url).trim().into())
    }

    /// Whether the files that git neither tracks nor ignores are read. They are not if that could
    /// be a branch's doing.
    pub fn reads_new_files(&self) -> bool {
        let has = |name: &&str| git(&self.root, &["rev-parse", "-q", "--verify", name]).is_ok();
        match MAIN_BRANCHES.into_iter().find(has) {
            Some(main) => git(
                &self.root,
                &[
                    "diff",
                    "--quiet",
                    "--no-ext-diff",
                    main,
                    "--",
                    "*.gitignore",
                ],
            )
            .is_ok(),
            None => self.remotes().is_ok_and(|it| it.is_empty()),
        }
    }

    /// Whether anything at `path` would be read.
    pub fn has(&self, path: &Path) -> io::Result<bool> {
        Ok(!entries(&path.canonicalize()?)?.is_empty())
    }

    /// What a commit of the working tree would hold in `directory`.
    pub fn files(&self, directory: &str) -> Result<Files, Error> {
        let path = self.root.join(directory);
        let read = || {
            let (root, path) = (self.root.canonicalize()?, path.canonicalize()?);
            if !is_within(&path, &root) {
                return Err(io::Error::other("it leads outside the checkout"));
            }
            read(&path, &root, entries)
        };
        read().map_err(unreadable(&path.to_string_lossy()))
    }
}

/// All of it but for git's own files.
pub fn read_directory(path: &Path) -> Result<Files, Error> {
    let files = path.canonicalize().and_then(|it| read(&it, &it, all_below));
    files.map_err(unreadable(&path.to_string_lossy()))
}

fn is_within(path: &Path, root: &Path) -> bool {
    (path.strip_prefix(root)).is_ok_and(|below| below.iter().all(|it| it != ".git"))
}

/// A file or a link. The content is git's, where that is not to be taken from the disk.
type Entry = (PathBuf, Option<Vec<u8>>);

fn all_below(path: &Path) -> io::Result<Vec<Entry>> {
    let entries = WalkDir::new(path).into_iter();
    let entries = entries.filter_entry(|it| it.file_name() != ".git");
    let files = entries.filter(|it| !it.as_ref().is_ok_and(|it| it.file_type().is_dir()));
    (files.take(MOST_ENTRIES + 1))
        .map(|it| Ok((it?.into_path(), None)))
        .collect()
}

/// At or below `path`, which is canonical.
fn entries(path: &Path) -> io::Result<Vec<Entry>> {
    let Some(checkout) = Checkout::around(path) else {
        return all_below(path);
    };
    let (root, mut found) = (&checkout.root, Vec::new());
    let only = format!(":(literal){}", path.display());
    let mut arguments = vec!["ls-files", "-z", "-v", "--cached", "--exclude-standard"];
    arguments.extend(checkout.reads_new_files().then_some("--others"));
    arguments.extend(["--", &only]);
    for line in text(git(root, &arguments)?).split_terminator('\0') {
        let (state, name) = line.split_once(' ').unwrap_or_default();
        let path = root.join(name);
        // `--skip-worktree` and `--assume-unchanged` keep local edits out of commits.
        let is_held = matches!(state, "S" | "s" | "h");
        // A link may have taken the place of a directory that the index still has.
        let mut above = path.ancestors().skip(1).take_while(|it| it != root);
        let lacking = |problem| Err(io::Error::other(format!("`{name}` {problem}")));
        match path.symlink_metadata() {
            _ if above.any(Path::is_symlink) => {}
            Err(_) if is_held => {
                return lacking("is left out by a sparse checkout; run `git sparse-checkout add`");
            }
            Err(error) if error.kind() == NotFound => {}
            Ok(it) if it.is_dir() && path.join(".git").exists() => found.extend(entries(&path)?),
            Ok(it) if it.is_dir() && fs::read_dir(&path)?.next().is_none() => {
                return lacking(
                    "is a submodule that is not checked out; run `git submodule update --init`",
                );
            }
            Ok(it) if it.is_file() && is_held => {
                found.push((
                    path,
                    Some(git(root, &["cat-file", "blob", &format!(":0:{name}")])?),
                ));
            }
            other => found.extend((!other?.is_dir()).then_some((path, None))),
        }
    }
    Ok(found)
}

/// A link that leaves `directory` is followed while it stays in `root`.
fn read(
    directory: &Path,
    root: &Path,
    list: fn(&Path) -> io::Result<Vec<Entry>>,
) -> io::Result<Files> {
    let mut files = Unpacking::new(MOST_ENTRIES);
    let mut open = vec![(directory.to_owned(), PathBuf::new(), 0)];
    while let Some((top, place, hops)) = open.pop() {
        for (path, held) in list(&top)? {
            let place =
                PathBuf::from_iter(place.iter().chain(path.strip_prefix(&top).unwrap_or(&path)));
            let (name, metadata) = (
                place.to_string_lossy().into_owned(),
                path.symlink_metadata()?,
            );
            files.count(metadata.len()).map_err(io::Error::other)?;
            if metadata.is_file() {
                files.add(name, Ok(held.map_or_else(|| fs::read(path), Ok)?.into()));
            } else if metadata.is_symlink() {
                let is_followed = |target: &PathBuf| {
                    is_within(target, root)
                        && !path.starts_with(target)
                        && (hops > 0 || !target.starts_with(directory))
                };
                match path
                    .canonicalize()
                    .ok()
                    .filter(|it| hops < MOST_HOPS && is_followed(it))
                {
                    Some(target) => open.push((target, place, hops + 1)),
                    None => files.add_link(name, path.read_link()?.to_string_lossy().into_owned()),
                }
            }
        }
    }
    files.finish().map_err(io::Error::other)
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

fn git(directory: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let output = Command::new("git")
        .args(["-c", "core.fsmonitor=false"])
        .args(arguments)
        .current_dir(directory)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(io::Error::other(text(output.stderr).trim())),
    }
}

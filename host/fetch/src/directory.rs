//! Asks git about a checkout.
//!
//! The checkout may hold a stranger's branch, so git runs no hook and no filter here, and a change
//! to what git ignores uncovers no file.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Snapshot;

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

static IS_OFFLINE: AtomicBool = AtomicBool::new(false);

impl Checkout {
    /// For the rest of the process, git fetches nothing that a partial clone lacks.
    pub fn stay_offline() {
        IS_OFFLINE.store(true, Ordering::Relaxed);
    }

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
            Some(main) => {
                let arguments = ["--quiet", main, "--", "*.gitignore"];
                self.compare("diff", &arguments).is_ok()
            }
            None => self.remotes().is_ok_and(|it| it.is_empty()),
        }
    }

    /// Whether anything at `path` would be read.
    pub fn has(&self, path: &Path) -> io::Result<bool> {
        let path = path.canonicalize()?;
        let file = path.parent().zip(path.file_name());
        let Some((above, name)) = file.filter(|_| !path.is_dir()) else {
            return Ok(Snapshot::of_checkout(&path)?.kind_of("").is_some());
        };
        let snapshot = Snapshot::of_checkout(above)?;
        Ok(snapshot.kind_of(&name.to_string_lossy()).is_some())
    }

    /// The ID of the commit that `name` stands for.
    pub fn commit(&self, name: &str) -> io::Result<Option<String>> {
        // It fails alike for a name that it lacks, and for a repository that it will not open.
        git(&self.root, &["rev-parse", "--git-dir"])?;
        let name = format!("{name}^{{commit}}");
        let arguments = ["rev-parse", "-q", "--verify", "--end-of-options", &name];
        Ok(self.line(&arguments))
    }

    /// The newest commit that both `commit` and the checked-out one have in their history.
    pub fn merge_base(&self, commit: &str) -> Option<String> {
        self.line(&["merge-base", commit, "HEAD"])
    }

    pub fn is_shallow(&self) -> bool {
        let answer = self.line(&["rev-parse", "--is-shallow-repository"]);
        answer.is_some_and(|it| it == "true")
    }

    fn line(&self, arguments: &[&str]) -> Option<String> {
        Some(text(git(&self.root, arguments).ok()?).trim().into())
    }

    /// Runs a command that reads the working tree, where `.gitattributes` may name any filter.
    pub(crate) fn compare(&self, command: &str, arguments: &[&str]) -> io::Result<Vec<u8>> {
        let keys = text(git(&self.root, &["config", "-z", "--name-only", "--list"])?);
        let filters = (keys.split('\0')).filter(|it| it.starts_with("filter."));
        // An empty command is none, and an empty `required` is false.
        let settings = Vec::from_iter(filters.map(|key| format!("{key}=")));
        let mut all = Vec::from_iter(settings.iter().flat_map(|it| ["-c", it]));
        all.extend([command, "--no-ext-diff", "--no-textconv"]);
        all.push("--ignore-submodules=all");
        all.extend(arguments);
        git(&self.root, &all)
    }
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) fn command(directory: &Path) -> Command {
    let mut command = Command::new("git");
    command.args(["-c", "core.fsmonitor=false"]);
    command.args(["-c", "core.hooksPath=/dev/null", "--no-optional-locks"]);
    command.current_dir(directory).stdin(Stdio::null());
    if IS_OFFLINE.load(Ordering::Relaxed) {
        command
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "");
    }
    command
}

pub(crate) fn git(directory: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let output = command(directory).args(arguments).output();
    let output = output.map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(io::Error::other(text(output.stderr).trim())),
    }
}

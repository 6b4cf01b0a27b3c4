//! Holds a stack's sources to its lock file.
//!
//! With such a file, no source floats: one that it lacks is an error. Only [`update`] writes it.

mod excerpt;
mod file;
mod update;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result};
use belay_dialects::checkouts::is_same;
use belay_fetch::{ErrorKind, Failure, Floating, Ledger, Pinned, SourceKind};
use belay_manifest::decode;
use belay_pipeline::Plugins;
use belay_spec::{Member, Origin, fits};

use crate::{Repository, Request, order};
pub(crate) use excerpt::Excerpt;
pub(crate) use file::READER;
use file::{LockFile, User};
pub use update::{Change, Update, Updated};

const NAME: &str = "belay.lock";
const DEFAULT_ENVIRONMENT: &str = "default";

/// One reading of a stack for the sake of its lock file.
#[derive(Default)]
pub struct Survey {
    /// The apps whose sources are resolved anew; `None` for all. Others keep what they have.
    fresh: Option<BTreeSet<String>>,
    found: Mutex<LockFile>,
}

impl Survey {
    fn found(&self) -> MutexGuard<'_, LockFile> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// For one environment.
pub(crate) struct Lock {
    name: String,
    file: Option<LockFile>,
    environment: String,
    survey: Option<Arc<Survey>>,
    remotes: OnceLock<Vec<String>>,
}

impl Lock {
    pub fn open(
        request: &Request,
        repository: &Repository,
        plugins: &Plugins,
    ) -> Result<Arc<Self>> {
        let path = path_for(repository, plugins);
        Ok(Arc::new(Self {
            name: repository.shown(&path),
            file: read(repository, &path)?,
            environment: (request
                .environment
                .as_deref()
                .unwrap_or(DEFAULT_ENVIRONMENT))
            .into(),
            survey: request.survey.clone(),
            remotes: OnceLock::new(),
        }))
    }

    pub fn text(&self) -> Option<String> {
        self.file.as_ref().map(LockFile::text)
    }

    /// For what `member` fetches, or else the reader.
    pub fn ledger(
        self: &Arc<Self>,
        member: Option<&Member>,
        repository: &Repository,
    ) -> Option<Arc<dyn Ledger>> {
        if self.file.is_none() && self.survey.is_none() {
            return None;
        }
        let user = User {
            environment: self.environment.clone(),
            app: member.map_or(READER.into(), order::title),
        };
        let own = member.map(|it| self.own_sources(it, repository));
        let (lock, own) = (self.clone(), own.unwrap_or_default());
        Some(Arc::new(Page { lock, user, own }))
    }

    /// The URLs of those that are the stack's own repository, which cannot hold its own commit.
    fn own_sources(&self, member: &Member, repository: &Repository) -> Vec<String> {
        let remotes = || repository.remotes();
        let is_own = |url: &String| {
            let remotes = self.remotes.get_or_init(|| remotes().unwrap_or_default());
            (remotes.iter().chain(&member.own_repositories)).any(|it| is_same(it, url))
        };
        let urls = member
            .spec
            .sources
            .iter()
            .filter_map(|it| match &it.origin {
                Origin::Git(git) => Some(git.url.clone()),
                _ => None,
            });
        urls.filter(is_own).collect()
    }
}

/// Relative to the root. A directory and the file that is found in it share one lock file, and
/// any other file has its own.
fn path_for(repository: &Repository, plugins: &Plugins) -> PathBuf {
    let entry = Path::new(&repository.entry);
    let name = entry
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let readers = plugins.all().filter_map(|it| it.1.ok()?.reader);
    let mut usual =
        (crate::file::NAMES.map(String::from).into_iter()).chain(readers.flat_map(|it| it.markers));
    match repository.is_directory || usual.any(|it| fits(&it.to_lowercase(), &name)) {
        true => repository.directory().join(NAME),
        false => entry.with_extension(NAME),
    }
}

fn read(repository: &Repository, path: &Path) -> Result<Option<LockFile>> {
    let name = repository.shown(path);
    let bytes = repository.read(path);
    let Some(bytes) = bytes.with_context(|| format!("cannot read `{name}`"))? else {
        return Ok(None);
    };
    LockFile::parse(&name, &decode(&name, &bytes)?).map(Some)
}

/// One app's part of the lock.
struct Page {
    lock: Arc<Lock>,
    user: User,
    own: Vec<String>,
}

impl Page {
    fn covers(&self, source: &Floating) -> bool {
        source.kind != SourceKind::Git || !self.own.iter().any(|it| is_same(it, &source.url))
    }
}

impl Ledger for Page {
    fn find(&self, source: &Floating) -> Result<Option<Pinned>, Failure> {
        let Some(file) = self.lock.file.as_ref().filter(|_| self.covers(source)) else {
            return Ok(None);
        };
        let found = file.find(source, &self.user).cloned();
        let Some(survey) = &self.lock.survey else {
            return found.map(Some).map_err(|problem| {
                (ErrorKind::Setting.because(format!("{} {problem}", self.lock.name)))
                    .advising("run `belay stack lock`, and commit the result")
            });
        };
        let is_fresh = (survey.fresh.as_ref()).is_none_or(|it| it.contains(&self.user.app));
        Ok(found.ok().filter(|_| !is_fresh))
    }

    fn note(&self, source: &Floating, pinned: Pinned) {
        if let Some(survey) = self.lock.survey.as_ref().filter(|_| self.covers(source)) {
            survey.found().insert(source, &self.user, pinned);
        }
    }
}

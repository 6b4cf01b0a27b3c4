//! Lets local directories stand for the git repositories of a stack's apps.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use belay_dialects::checkouts::{Mapping, is_same};
use belay_engine::Events;
use belay_fetch::shown_url;
use belay_spec::{AppSpec, Member, Origin};

use crate::{Repository, Request};

pub struct StandIns {
    given: Vec<Mapping>,
    /// For a preview, the stack's own directory and its remotes.
    own: Option<(PathBuf, Vec<String>)>,
    noted: Mutex<HashSet<String>>,
}

impl StandIns {
    pub fn new(request: &Request, repository: &Repository) -> Result<Self> {
        let root = &repository.root;
        let checkout = repository.checkout().filter(|_| request.is_preview);
        let remotes = checkout
            .map(|it| it.remotes())
            .transpose()
            .with_context(|| {
                format!(
                    "cannot tell which repository `{}` is a checkout of",
                    root.display()
                )
            })?;
        Ok(Self {
            given: request.mappings.clone(),
            own: (request.is_preview).then(|| (root.clone(), remotes.unwrap_or_default())),
            noted: Mutex::default(),
        })
    }

    /// The member's spec, with each directory in the place of its repository.
    pub fn apply(&self, member: &Member, events: &Events) -> AppSpec {
        let mut spec = member.spec.clone();
        for source in &mut spec.sources {
            let Origin::Git(git) = &source.origin else {
                continue;
            };
            let Some(root) = self.directory(&git.url, member) else {
                continue;
            };
            let note = format!(
                "reading `{}` in place of {}",
                root.display(),
                shown_url(&git.url)
            );
            let mut noted = self.noted.lock().unwrap_or_else(PoisonError::into_inner);
            if noted.insert(note.clone()) {
                events.note(note);
            }
            let sub_path = git.sub_path.clone();
            source.origin = Origin::Checkout { root, sub_path };
        }
        spec
    }

    /// A misspelt URL would have the repository fetched, and its local changes go unseen.
    pub fn warn_of_unused(&self, members: &[Member], events: &Events) {
        for Mapping { url, .. } in &self.given {
            let mut sources = members.iter().flat_map(|it| &it.spec.sources);
            if !sources.any(|it| matches!(&it.origin, Origin::Git(git) if is_same(&git.url, url))) {
                events.warn(format!(
                    "--repo names {}, which is not among the stack's git repositories",
                    shown_url(url)
                ));
            }
        }
    }

    fn directory(&self, url: &str, member: &Member) -> Option<PathBuf> {
        if let Some(mapping) = self.given.iter().rfind(|it| is_same(&it.url, url)) {
            return mapping.directory.clone();
        }
        let (root, remotes) = self.own.as_ref()?;
        let mut names = remotes.iter().chain(&member.own_repositories);
        names.any(|it| is_same(it, url)).then(|| root.clone())
    }
}

//! Serves an app's local paths from a snapshot of its repository, in place of the disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use belay_fetch::{Checkout, ErrorKind, Footprint, Snapshot, Source};

use super::Sources;
use crate::RenderCache;

pub struct Confinement {
    /// Of a checkout. Canonical.
    pub root: PathBuf,
    pub snapshot: Arc<Snapshot>,
    /// The files that the user has named, which may be anywhere.
    pub given: HashMap<String, Source>,
}

impl Sources {
    /// For a branch that may be a stranger's, and whose renders are only compared. They have
    /// no key or login of this machine, and reach no metadata service.
    pub fn guarded(&self, allows_logins: bool) -> Result<(Self, Arc<RenderCache>)> {
        let mut sources = self.with_user(|user| {
            user.is_guarded = true;
            user.withholds_machine_keys = true;
            user.withholds_logins = !allows_logins;
        });
        let has_keys = (self.user.as_ref()).is_some_and(|it| !it.secret_inputs.is_empty());
        let cache = Arc::new(RenderCache::open(has_keys || allows_logins)?);
        sources.plugins.puller = Some(sources.plain_fetcher().into());
        sources.plugins.render_cache = Some(cache.clone());
        Ok((sources, cache))
    }

    /// As [`crate::hint`], but it knows whether the user's logins were withheld.
    pub fn hint(&self, error: &anyhow::Error) -> Option<&'static str> {
        let mut causes = error
            .chain()
            .filter_map(|it| it.downcast_ref::<belay_fetch::Error>());
        let is_withheld = self.user.as_ref().is_some_and(|it| it.withholds_logins)
            && causes.any(|it| it.kind() == ErrorKind::Login);
        let advice =
            "--base uses none of your logins; if you trust the branch, pass --allow-logins";
        is_withheld.then_some(advice).or_else(|| crate::hint(error))
    }

    pub fn confined_to(&self, confinement: Confinement) -> Self {
        let mut sources = self.clone();
        sources.confinement = Some(confinement.into());
        sources
    }

    pub fn watched(&self, footprint: &Footprint) -> Self {
        let mut sources = self.clone();
        sources.footprint = Some(footprint.clone());
        sources
    }

    /// If nothing that the user has given, such as a key or a grant, bears on a render.
    pub fn impersonal_cache(&self) -> Option<&RenderCache> {
        let has_grants = self.user.as_ref().is_some_and(|it| !it.grants.is_empty());
        let cache = self.plugins.render_cache.as_deref()?;
        (!has_grants && !cache.has_secrets() && self.confinement()?.given.is_empty())
            .then_some(cache)
    }

    pub fn confinement(&self) -> Option<&Confinement> {
        self.confinement.as_deref()
    }

    /// A file or a directory, as the user would name it.
    pub fn local(&self, path: &str) -> Result<Source> {
        if let Some(stack) = &self.stack {
            return stack.local(path);
        }
        anyhow::ensure!(self.user.is_some(), "the operator reads no local files");
        let Some(confinement) = self.confinement() else {
            return Ok(Source::local(path)?);
        };
        if let Some(given) = confinement.given.get(path) {
            return Ok(given.clone());
        }
        let absolute = std::path::absolute(path)?;
        let below = absolute.strip_prefix(&confinement.root).ok();
        let below = below.with_context(|| format!("`{path}` is outside the checkout"))?;
        let below = &below.to_string_lossy();
        Ok((confinement.snapshot).watched_source(path, "", below, self.footprint.as_ref())?)
    }

    /// Its path in the confinement's snapshot, if that stands for it.
    pub fn own_directory(&self, directory: &Path) -> Option<String> {
        let root = &self.confinement()?.root;
        if directory == root {
            return Some(String::new());
        }
        let directory = directory.canonicalize().ok()?;
        Checkout::around(&directory).filter(|it| it.root == *root)?;
        Some(directory.strip_prefix(root).ok()?.to_str()?.into())
    }

    /// What a commit of `checkout` would hold at `path`.
    pub(super) async fn part_of(&self, checkout: &Path, path: &str, name: &str) -> Result<Source> {
        Ok(match self.confinement().zip(self.own_directory(checkout)) {
            Some((it, top)) => {
                (it.snapshot).watched_source(name, &top, path, self.footprint.as_ref())?
            }
            None => (self.repositories.checkout(checkout).await?).source(name, "", path)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use belay_engine::Events;

    use super::*;
    use crate::Plugins;
    use crate::input::User;

    #[test]
    fn a_guard_judges_the_addresses_of_sources_and_of_key_services() {
        let plugins = Plugins::discover(&[], &Events::new(drop)).unwrap();
        let sources = Sources::for_user(plugins, User::default()).with_user(|user| {
            (user.is_guarded, user.withholds_logins) = (true, true);
        });
        let sources = sources.with_user(|user| user.is_in_stack = true);
        for network in [
            sources.credentials().unwrap().network,
            sources.decryption().network,
        ] {
            let policy = network.policy.unwrap();
            let is_allowed = |it: &str| policy.check(it.parse().unwrap()).is_ok();
            let addresses = ["127.0.0.1", "10.0.0.1", "169.254.0.1", "fe80::1"];
            assert_eq!(addresses.map(is_allowed), [true, true, false, false]);
        }
    }
}

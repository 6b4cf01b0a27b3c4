//! Fetches one directory of one commit from a git server, over HTTP or SSH.

mod address;
mod checkout;
mod config_file;
mod download;
mod github;
mod http;
mod lfs;
mod listings;
mod netrc;
mod objects;
mod pack;
mod pgp;
mod protocol;
mod received;
mod refs;
mod repository;
mod signature;
mod ssh;
mod user;

use std::sync::Arc;
use std::time::Instant;

use crate::ErrorKind::{NotFound, Setting};
use crate::fetcher::last_origin;
use crate::pins::Slots;
use crate::{Cache, Credentials, Failure, Files, Semver, web};
pub use address::Address;
pub use checkout::{Checkout, GitOptions};
pub use github::GitHubApp;
pub use listings::Listings;
use objects::Shelf;
pub(crate) use received::Received;
use refs::{Refs, USUAL};
use repository::Repository;
pub use user::User;

/// The most that a server may send for one request.
const MAX_PACK_BYTES: usize = 256 << 20;
const SERVICE: &str = "git-upload-pack";
const MAX_REF_BYTES: usize = 1024;

pub struct Client<'a> {
    pub credentials: &'a Credentials,
    pub cache: Option<Arc<dyn Cache>>,
    /// With the moment after which refs must have been listed to count as the present ones.
    pub listings: Option<&'a (Listings, Instant)>,
    /// By repository, if several apps may take their directories from one.
    pub received: Option<&'a Slots<Received>>,
}

/// A repository whose server has been greeted.
pub struct Opened(Repository);

/// What a branch, a tag or a commit stands for.
pub struct Revision {
    /// Empty for a commit.
    pub name: String,
    /// Of the tag or the commit. Like `commit`, it may be the start of an ID.
    pub id: String,
    pub commit: String,
}

impl Client<'_> {
    /// All of a commit. `reference` is a branch, a tag or a commit; by default, the default branch.
    pub async fn fetch(&self, url: &str, reference: Option<&str>) -> Result<Files, Failure> {
        let mut opened = None;
        let revision = self.resolve(url, reference.unwrap_or_default(), None, &mut opened);
        let checkout = Checkout {
            commit: revision.await?.id,
            is_lenient: true,
            ..Checkout::default()
        };
        self.files(url, &checkout, opened).await
    }

    pub async fn files(
        &self,
        url: &str,
        checkout: &Checkout,
        opened: Option<Opened>,
    ) -> Result<Files, Failure> {
        let real = self.rewritten(url).await;
        let files = async {
            let address = Address::parse(&real)?;
            let Some(all) = self.received else {
                return Box::pin(checkout.files(self, address, opened, None)).await;
            };
            let mut received = all.hold(address.place()).await;
            let mut files =
                Box::pin(checkout.files(self, address.clone(), opened, Some(&mut received))).await;
            // One directory may be within the limits that all of the commit is not.
            if files
                .as_ref()
                .is_err_and(|it| it.message.contains("larger than the limit"))
                && !received.is_too_large
            {
                received.is_too_large = true;
                files = Box::pin(checkout.files(self, address, None, Some(&mut received))).await;
            }
            drop(received);
            Received::trim(all);
            files
        };
        files.await.map_err(naming(url, &real))
    }

    /// With `tags`, the highest tag that fits. A whole commit ID takes no request. Any other ref
    /// leaves the repository `opened`.
    pub async fn resolve(
        &self,
        url: &str,
        reference: &str,
        tags: Option<&Semver>,
        opened: &mut Option<Opened>,
    ) -> Result<Revision, Failure> {
        let reference = reference.trim();
        let as_commit = || Revision {
            name: String::new(),
            id: reference.to_lowercase(),
            commit: reference.to_lowercase(),
        };
        // No ref may pass for the commit that it is named after.
        if tags.is_none() && is_whole_commit(reference) {
            return Ok(as_commit());
        }
        if reference.len() > MAX_REF_BYTES || reference.contains(char::is_control) {
            return Err(Setting.because("its ref is not a name that git allows"));
        }
        self.credentials.network.require_online()?;
        let names = tags.map_or_else(
            || refs::full_names(reference),
            |_| vec!["refs/tags/".into()],
        );
        let real = self.rewritten(url).await;
        let refs = async {
            let (mut repository, shelf) =
                self.open(&Address::parse(&real)?, self.credentials).await?;
            let refs = self.refs(&mut repository, &shelf, names, reference).await;
            repository.leave().await;
            *opened = Some(Opened(repository));
            refs
        };
        let refs = Box::pin(refs).await.map_err(naming(url, &real))?;
        let (name, target) = match (tags, reference.strip_prefix("origin/").unwrap_or(reference)) {
            (Some(tags), _) => {
                let tag = tags.choose(&refs.names("refs/tags/"))?;
                (tag, refs.find(&format!("refs/tags/{tag}")))
            }
            (None, "") => ("HEAD", refs.find(reference)),
            (None, name) => (name, refs.find(reference)),
        };
        match target {
            Some(target) => Ok(Revision {
                name: name.into(),
                id: target.id.to_string(),
                commit: target.commit.to_string(),
            }),
            None if refs::is_commit(reference) => Ok(as_commit()),
            None => Err(no_such_ref(name)),
        }
    }

    /// At least those that start with one of `names`, or else the one that `reference` means.
    async fn refs(
        &self,
        repository: &mut Repository,
        shelf: &Shelf,
        mut names: Vec<String>,
        reference: &str,
    ) -> Result<Refs, Failure> {
        let Some((listings, since)) = self.listings else {
            return repository.refs(&names).await;
        };
        let is_usual = |name: &mut String| USUAL.iter().any(|it| name.starts_with(it));
        if names.extract_if(.., is_usual).count() > 0 {
            let usual = USUAL.map(String::from);
            let refs = listings.refs(repository, &usual, shelf, *since).await?;
            if names.is_empty() || refs.find(reference).is_some() {
                return Ok(refs);
            }
        }
        listings.refs(repository, &names, shelf, *since).await
    }

    async fn open(
        &self,
        address: &Address,
        credentials: &Credentials,
    ) -> Result<(Repository, Shelf), Failure> {
        let repository = Box::pin(Repository::new(address, credentials)).await?;
        let (repository, mut shelf) = self.with_shelf(repository);
        if credentials.network.is_offline {
            shelf.origin = self.as_last_online(&address.place(), shelf.origin);
        }
        Ok((repository, shelf))
    }

    /// What the user's `git` and `ssh` made of `place`. Online, that is `present`.
    fn as_last_online(&self, place: &str, present: String) -> String {
        let Credentials { user, network, .. } = self.credentials;
        match self.cache.as_deref().filter(|_| user.is_some()) {
            Some(cache) => last_origin(cache, place, present, network),
            None => present,
        }
    }

    fn with_shelf(&self, repository: Repository) -> (Repository, Shelf) {
        let (cache, origin) = (self.cache.clone(), repository.origin());
        (repository, Shelf { cache, origin })
    }

    async fn rewritten(&self, url: &str) -> String {
        let Some(user) = &self.credentials.user else {
            return url.into();
        };
        let (shown, is_offline) = (web::shown(url), self.credentials.network.is_offline);
        let real = match is_offline {
            true => url.into(),
            false => user.rewritten(url).await,
        };
        match self.as_last_online(&format!("instead of {shown}"), web::shown(&real)) {
            last if is_offline && last != shown => last,
            _ => real,
        }
    }

    async fn submodule_address(&self, parent: &Address, url: &str) -> Result<Address, Failure> {
        if let Some(relative) = parent.join(url) {
            return Ok(relative);
        }
        let address = Address::parse(&self.rewritten(url).await)?;
        // People write their submodules' URLs for SSH, and give an App a token for HTTPS.
        let has_no_key = self.credentials.user.is_none() && self.credentials.ssh.keys.is_empty();
        let is_beside = address.host().eq_ignore_ascii_case(parent.host());
        Ok(match (parent, &address) {
            (Address::Http(_), Address::Ssh { path, .. }) if has_no_key && is_beside => {
                parent.with_path(path)
            }
            _ => address,
        })
    }
}

pub fn is_whole_commit(reference: &str) -> bool {
    reference.len() == 40 && refs::is_commit(reference)
}

/// Says where an `insteadOf` has led.
fn naming(given: &str, real: &str) -> impl FnOnce(Failure) -> Failure {
    let lead =
        (given != real).then(|| format!("git's configuration leads to {}: ", web::shown(real)));
    move |failure| failure.reworded(|it| lead.unwrap_or_default() + &it)
}

fn no_such_ref(name: &str) -> Failure {
    match name {
        "HEAD" => NotFound
            .because("it is empty, or its default branch does not exist")
            .advising("push a commit, or name a branch as the ref"),
        name => (NotFound.because(format!("it has no branch or tag `{name}`")))
            .advising("`git ls-remote` lists those that it has"),
    }
}

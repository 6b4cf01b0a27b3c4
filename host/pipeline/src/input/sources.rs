//! What all apps of one process share: the network, the plugins, and what was downloaded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use belay_engine::Events;
use belay_fetch::cloud::{self, Clouds, Identity, ServiceAccount};
use belay_fetch::oci::TrustedRoot;
use belay_fetch::{
    AddressPolicy, Cache, Credentials, Fetcher, Footprint, Ledger, Listings, Login, MemoryCache,
    Network, Pins,
};
use belay_spec::AppSpec;

use super::disk_cache::DiskCache;
use super::images::FollowedTags;
use super::repositories::Repositories;
use super::stack_source::StackSource;
use super::{AllowedPlugin, Confinement, NoReferences};
use crate::render::{Grant, Leniency};
use crate::tenancy::Tenancy;
use crate::{Plugins, Renderer};

/// From the operator's configuration.
#[derive(Clone)]
pub struct Settings {
    /// Authorities, proxies and the address policy.
    pub network: Network,
    /// For resolving a source, and again for downloading it.
    pub timeout: Duration,
    /// The plugins that Apps may use besides the bundled ones.
    pub allowed_plugins: Vec<AllowedPlugin>,
    /// How much of what was downloaded is kept in memory.
    pub cache_bytes: usize,
    /// Those in which an App's ServiceAccount may have an identity.
    pub clouds: cloud::Settings,
    pub trusted_root: Option<TrustedRoot>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            network: Network::guarded(),
            timeout: Duration::from_secs(120),
            allowed_plugins: Vec::new(),
            cache_bytes: 32 << 20,
            clouds: cloud::Settings::default(),
            trusted_root: None,
        }
    }
}

/// What someone who runs Belay on their own machine hands in, and no app's input can.
#[derive(Clone, Default)]
pub struct User {
    pub grants: Vec<Grant>,
    /// Files, such as keys, for a templater that is granted them. Each may have a `NAME:` prefix.
    pub secret_inputs: Vec<String>,
    /// They come before those of the machine.
    pub logins: Vec<Login>,
    pub allows_plain_http: bool,
    pub trusted_root: Option<TrustedRoot>,
    /// Public keys, of which one must have signed each git source that names no keys itself.
    pub git_signers: Option<String>,
    /// The app is one of a stack, whose bundled templaters may read all of its repository.
    pub is_in_stack: bool,
    /// PEM certificates to trust besides the system's.
    pub authorities: String,
    /// Nothing is dialled for a source, a plugin or a key.
    pub is_offline: bool,
    /// SOPS files are opened with `secret_inputs` alone, and with no key or login of this machine.
    pub withholds_machine_keys: bool,
    /// Sources are fetched with `logins` alone.
    pub withholds_logins: bool,
    /// The input may be a stranger's. No link-local or metadata address is dialled for it, and a
    /// variable that is not allowed counts as unset.
    pub is_guarded: bool,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Sources {
    pub(super) plugins: Plugins,
    /// Without one, nothing of this machine is used.
    pub(crate) user: Option<Arc<User>>,
    pub(super) timeout: Duration,
    network: Arc<Network>,
    pub(super) trusted_root: Option<TrustedRoot>,
    clouds: Clouds,
    identity: Option<Identity>,
    pub(super) followed: Arc<FollowedTags>,
    pub(super) repositories: Arc<Repositories>,
    pub(super) confinement: Option<Arc<Confinement>>,
    /// For what is read of the confinement's snapshot.
    pub(super) footprint: Option<Footprint>,
    pub(super) stack: Option<StackSource>,
    cache: Arc<dyn Cache>,
    listings: Option<Listings>,
    /// How old a listing may be.
    patience: Duration,
    pins: Option<Pins>,
    leniency: Leniency,
}

impl Sources {
    /// For Apps that others wrote: no file, credential or program of this machine is used.
    pub fn for_tenants(settings: Settings, plugins: Plugins) -> anyhow::Result<Self> {
        settings.network.check().map_err(anyhow::Error::msg)?;
        let credentials = Credentials {
            network: settings.network.clone(),
            ..Credentials::default()
        };
        let cache: Arc<dyn Cache> = Arc::new(MemoryCache::new(settings.cache_bytes));
        let fetcher = Fetcher::new(move || Ok(credentials), Some(cache.clone()));
        Ok(Self {
            plugins: plugins.within(Tenancy::new(settings.allowed_plugins, fetcher)?),
            user: None,
            timeout: settings.timeout,
            trusted_root: settings.trusted_root,
            clouds: Clouds::new(settings.clouds, settings.network.clone())?,
            identity: None,
            network: settings.network.into(),
            followed: Arc::default(),
            repositories: Arc::default(),
            confinement: None,
            footprint: None,
            stack: None,
            cache,
            listings: Some(Listings::default()),
            patience: Duration::ZERO,
            pins: None,
            leniency: Leniency::default(),
        })
    }

    /// For an app that its user runs, whose own logins serve where it names no Secret.
    pub fn for_user(plugins: Plugins, user: User) -> Self {
        Self {
            plugins,
            trusted_root: user.trusted_root.clone(),
            clouds: Clouds::default(),
            identity: None,
            user: Some(user.into()),
            timeout: Duration::from_secs(600),
            network: Arc::default(),
            followed: Arc::default(),
            repositories: Arc::default(),
            confinement: None,
            footprint: None,
            stack: None,
            cache: Arc::new(DiskCache::named("sources")),
            listings: None,
            patience: Duration::ZERO,
            pins: None,
            leniency: Leniency::default(),
        }
        .with_user(|_| ())
    }

    /// With what `change` makes of the user's gifts, and the same caches.
    pub fn with_user(&self, change: impl FnOnce(&mut User)) -> Self {
        let mut sources = self.clone();
        if let Some(user) = &mut sources.user {
            change(Arc::make_mut(user));
            sources.plugins.is_offline = user.is_offline;
            if sources.network.authorities != user.authorities
                || sources.network.policy.is_some() != user.is_guarded
            {
                sources.network = Arc::default();
            }
            let network = Arc::make_mut(&mut sources.network);
            network.is_offline = user.is_offline;
            network.policy = user.is_guarded.then(AddressPolicy::with_loopback);
            network.authorities.clone_from(&user.authorities);
        }
        sources
    }

    /// From here on, each source is resolved and downloaded once, for all that is made from this.
    /// `ledger` may say what a source stands for.
    pub fn pinning(&self, ledger: Option<Arc<dyn Ledger>>) -> Self {
        Self {
            pins: Some(self.pins.clone().unwrap_or_default().with_ledger(ledger)),
            ..self.clone()
        }
    }

    /// A render that lacks a key has placeholders, and cannot be deployed or saved.
    pub fn with_placeholders(mut self, is_allowed: bool) -> Self {
        self.leniency.of_missing_keys = is_allowed;
        self
    }

    /// As for [`belay_spec::Member::lenient_decryption`].
    pub fn with_lenient_decryption(mut self, is_lenient: bool) -> Self {
        self.leniency.of_edited_files = is_lenient;
        self
    }

    pub(crate) fn decryption(&self) -> crate::render::Decryption {
        crate::render::Decryption {
            network: Network::clone(&self.network),
            has_machine_keys: (self.user.as_ref()).is_some_and(|it| !it.withholds_machine_keys),
            leniency: self.leniency,
        }
    }

    /// For a sync that comes every `period`, to which another App's look at a repository within that time will do.
    pub fn polling(&self, period: Duration) -> Self {
        Self {
            patience: period,
            ..self.clone()
        }
    }

    /// For one App, which signs in to the clouds' registries as `account`.
    pub fn acting_as(&self, account: Arc<dyn ServiceAccount>) -> Self {
        Self {
            identity: Some(self.clouds.identity(account)),
            ..self.clone()
        }
    }

    /// All of the way, for a spec that names no Secret and no ConfigMap.
    pub async fn renderer(&self, spec: &AppSpec, events: &Events) -> anyhow::Result<Renderer> {
        let resolved = self.resolve(spec, Arc::new(NoReferences)).await?;
        resolved.download().await?.renderer(events).await
    }

    /// What to give a `Deployer`, so that an App's wait rules obey the allow-list too.
    pub fn plugins(&self) -> &Plugins {
        &self.plugins
    }

    /// As [`Fetcher::get_unless`], with no login but the URL's.
    pub async fn get_unless(
        &self,
        url: &str,
        tag: Option<String>,
    ) -> anyhow::Result<Option<(Option<String>, Vec<u8>)>> {
        let fetcher = self.plain_fetcher();
        self.in_time(async {
            fetcher
                .get_unless(url, tag)
                .await
                .map_err(anyhow::Error::msg)
        })
        .await
    }

    /// What every app has without naming a Secret.
    pub(super) fn credentials(&self) -> Result<Credentials, belay_fetch::Error> {
        let Some(user) = &self.user else {
            let mut credentials = Credentials {
                network: Network::clone(&self.network),
                ..Credentials::default()
            };
            let logins = self.stack.iter().flat_map(|it| &it.logins);
            logins.for_each(|login| credentials.prefer(login.clone()));
            return Ok(credentials);
        };
        let mut credentials = match user.withholds_logins {
            true => Credentials::default(),
            false => Credentials::of_user()?,
        };
        credentials.network = Network::clone(&self.network);
        credentials.allows_plain_http = user.allows_plain_http;
        (user.logins.iter().cloned()).for_each(|login| credentials.prefer(login));
        Ok(credentials)
    }

    /// Most runs dial nothing, so it reads the user's logins only when it needs them.
    pub(crate) fn plain_fetcher(&self) -> Fetcher {
        let sources = self.clone();
        self.with_identity(Fetcher::new(
            move || sources.credentials(),
            Some(self.cache.clone()),
        ))
    }

    fn with_identity(&self, fetcher: Fetcher) -> Fetcher {
        let fetcher = fetcher.pinning(self.pins.clone());
        match self.identity.clone() {
            Some(identity) => fetcher.acting_as(identity),
            None => fetcher,
        }
    }

    pub(super) fn fetcher(&self, credentials: Credentials) -> Fetcher {
        let fetcher = Fetcher::new(move || Ok(credentials), Some(self.cache.clone()));
        let fetcher = self.with_identity(fetcher);
        let now = Instant::now();
        match self.listings.clone() {
            Some(listings) => {
                fetcher.sharing(listings, now.checked_sub(self.patience).unwrap_or(now))
            }
            None => fetcher,
        }
    }
}

//! The plugins that a run can use. Each is described up front, so that a broken
//! file is reported, and is loaded only when it is needed.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use belay_cluster::records::PluginUse;
use belay_directives::{Need, needs_of};
use belay_engine::Events;
use belay_fetch::Fetcher;
use belay_manifest::Document;
use belay_readiness::{Chain, Rule};
use belay_sandbox::{
    Catalog, Description, Entry, Limits, Origin, PluginError, Sandbox, default_cache_dir,
};
use serde_json::Value;

use crate::plugin_log::PluginLog;
use crate::pull::{pull, pull_into_memory};
use crate::rule::PluginRule;
use crate::tenancy::Tenancy;
use crate::{Grant, RenderCache};

#[derive(Clone)]
pub struct Plugins {
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) log: PluginLog,
    catalog: Catalog,
    /// The wait rules that an app has configured, in the order that they are asked.
    configured: Vec<Arc<PluginRule>>,
    /// If the apps are written by others than who runs Belay.
    tenancy: Option<Arc<Tenancy>>,
    /// None is pulled.
    pub(crate) is_offline: bool,
    /// Pulls them in place of the user, whose logins and cache then stay untouched.
    pub(crate) puller: Option<Arc<Fetcher>>,
    pub(crate) render_cache: Option<Arc<RenderCache>>,
}

impl Plugins {
    pub fn discover(directories: &[PathBuf], events: &Events) -> Result<Self, PluginError> {
        let (log, events) = (PluginLog::new(events.clone()), events.clone());
        let sandbox = Sandbox::new(default_cache_dir(), Limits::default())
            .on_long_compile(move |entry| show_compile(entry.name().into(), events.clone()));
        Ok(Self {
            sandbox: Arc::new(sandbox),
            log,
            catalog: Catalog::discover(directories)?,
            configured: Vec::new(),
            tenancy: None,
            is_offline: false,
            puller: None,
            render_cache: None,
        })
    }

    /// With `is_verbose`, all that they log is shown, and not only templaters' warnings.
    pub fn verbose(mut self, is_verbose: bool) -> Self {
        self.log.is_verbose = is_verbose;
        self
    }

    pub(crate) fn within(self, tenancy: Tenancy) -> Self {
        let tenancy = Some(Arc::new(tenancy));
        Self { tenancy, ..self }
    }

    pub(crate) fn has_tenants(&self) -> bool {
        self.tenancy.is_some()
    }

    /// The templater that a step of an App names, and what the allow-list grants it.
    pub(crate) async fn templater(
        &self,
        name: &str,
        digest: Option<&str>,
        source: Option<&str>,
        fetcher: &Fetcher,
    ) -> Result<(Entry, Option<Grant>)> {
        let grant = self.admit(name, digest)?;
        let need = Need {
            name: name.into(),
            digest: digest.map(Into::into),
            source: source.map(Into::into),
            ..Need::default()
        };
        let at_hand = tokio::task::block_in_place(|| self.check(&need));
        let entry = match (at_hand, source.zip(digest)) {
            (Err(_), Some((source, digest))) => {
                let pulled = pull_into_memory(name, source, digest, self.sandbox.limits(), fetcher);
                (pulled.await).with_context(|| format!("cannot get plugin `{name}`"))?
            }
            (at_hand, _) => at_hand.and_then(|()| Ok(self.catalog.get(name)?.clone()))?,
        };
        let description = tokio::task::block_in_place(|| self.sandbox.describe(&entry))?;
        ensure!(
            description.templater.is_some(),
            "plugin `{name}` is not a templater"
        );
        Ok((entry, grant))
    }

    /// Refuses what the allow-list does not have, before any of it is fetched or compiled.
    pub(crate) fn admit(&self, name: &str, digest: Option<&str>) -> Result<Option<Grant>> {
        let is_bundled = self.catalog.get(name).is_ok_and(|entry| {
            let is_it = |found: Description| digest.is_none() || found.digest.as_deref() == digest;
            *entry.origin() == Origin::Bundled && self.sandbox.describe(entry).is_ok_and(is_it)
        });
        let tenancy = self.tenancy.as_ref().filter(|_| !is_bundled);
        tenancy.map(|it| it.admit(name, digest)).transpose()
    }

    pub fn get(&self, name: &str) -> Result<(&Entry, Description), PluginError> {
        let entry = self.catalog.get(name)?;
        Ok((entry, self.sandbox.describe(entry)?))
    }

    /// In order of precedence.
    pub fn all(&self) -> impl Iterator<Item = (&Entry, Result<Description, PluginError>)> {
        let entries = self.catalog.entries().iter();
        entries.map(|entry| (entry, self.sandbox.describe(entry)))
    }

    /// These plugins as an app's `Plugins` and `WaitRules` documents want them.
    pub async fn for_app(&self, documents: &[Document]) -> Result<Self> {
        let needs = needs_of(documents)?;
        let mut plugins = self.meeting(&needs).await?;
        for need in &needs {
            if let Some(config) = &need.config {
                let rule = tokio::task::block_in_place(|| plugins.configure(&need.name, config));
                let rule = rule.with_context(|| need.origin.to_string())?;
                plugins.configured.push(Arc::new(rule));
            }
        }
        // A bundled plugin's configuration is the user's own rules, which come before their plugins.
        plugins.configured.sort_by_key(|rule| !rule.is_bundled());
        Ok(plugins)
    }

    /// These plugins and any that must be pulled, provided that each of `needs` is then met.
    pub(crate) async fn meeting(&self, needs: &[Need]) -> Result<Self> {
        let mut plugins = self.clone();
        for need in needs {
            let met = plugins.meet(need).await;
            met.with_context(|| need.origin.to_string())?;
        }
        Ok(plugins)
    }

    pub(crate) async fn meet(&mut self, need: &Need) -> Result<()> {
        let (name, limits) = (&need.name, self.sandbox.limits());
        self.admit(name, need.digest.as_deref())?;
        if let (Some(source), Some(digest)) = (&need.source, &need.digest)
            && self.catalog.get(name).is_err()
        {
            let of_tenants = self.tenancy.as_ref().map(|it| &it.fetcher);
            let pulled = match of_tenants.or(self.puller.as_deref()) {
                Some(fetcher) => pull_into_memory(name, source, digest, limits, fetcher).await,
                None => pull(name, source, digest, limits, self.is_offline).await,
            };
            self.catalog.add(pulled.with_context(|| {
                format!("cannot get plugin `{name}`, whose .wasm file must have digest {digest}")
            })?);
        }
        tokio::task::block_in_place(|| self.check(need))
    }

    fn check(&self, need: &Need) -> Result<()> {
        let Some(wanted) = &need.digest else {
            return Ok(self.get(&need.name).map(drop)?);
        };
        let found = match self.get(&need.name) {
            Ok((_, description)) if description.digest.as_ref() == Some(wanted) => return Ok(()),
            Ok((entry, Description { digest, .. })) => format!(
                "the one found ({}) has {}",
                entry.origin(),
                digest.as_deref().unwrap_or("none")
            ),
            Err(PluginError::Unknown { .. }) => "there is none of that name".into(),
            Err(error) => return Err(error.into()),
        };
        bail!(
            "the app needs plugin `{}` with digest {wanted}, and {found}; install that one with \
             `belay plugin install {}`, or name its directory with --plugin-dir",
            need.name,
            need.source.as_deref().unwrap_or("REFERENCE")
        )
    }

    /// Loads a wait rule and has it read `config`, so that a bad one is an error now. Blocks.
    pub(crate) fn configure(&self, name: &str, config: &Value) -> Result<PluginRule> {
        let (entry, description) = self.get(name)?;
        ensure!(
            description.rule.is_some(),
            "plugin `{name}` is not a wait rule, so it takes no `config`; a templater takes --option"
        );
        Ok(PluginRule::configured(self, entry, config)?)
    }

    /// The waiter chain: the app's own rules, then every wait plugin in its place.
    pub fn chain(&self, own_rules: Vec<Arc<dyn Rule>>) -> Result<Chain, PluginError> {
        let (mut user, mut bundled) = (own_rules, Vec::<Arc<dyn Rule>>::new());
        user.extend(self.configured.iter().map(|rule| rule.clone() as _));
        for rule in self.unconfigured()? {
            if rule.is_bundled() {
                bundled.push(rule);
            } else {
                user.push(rule);
            }
        }
        Ok(Chain::new(user, bundled))
    }

    /// The other wait plugins, but for those that judge nothing without a configuration.
    fn unconfigured(&self) -> Result<Vec<Arc<PluginRule>>, PluginError> {
        let mut rules = Vec::new();
        for (entry, description) in self.all() {
            let description = description?;
            let has_kinds = (description.rule.as_ref()).is_some_and(|rule| !rule.kinds.is_empty());
            if has_kinds && !self.configured.iter().any(|it| it.name() == entry.name()) {
                let rule = PluginRule::new(self, entry.clone(), description);
                rules.push(Arc::new(rule));
            }
        }
        Ok(rules)
    }

    /// The wait rules that judge any of `documents`.
    pub(crate) fn judging(&self, documents: &[Document]) -> Result<Vec<PluginUse>, PluginError> {
        let unconfigured = self.unconfigured()?;
        let rules = self.configured.iter().chain(&unconfigured);
        let mut used: Vec<_> = rules
            .filter(|rule| documents.iter().any(|it| rule.judges(&it.object)))
            .filter_map(|rule| rule.as_used())
            .collect();
        used.dedup();
        Ok(used)
    }
}

/// Reports on a compile until the result is dropped. The compiler cannot say how far it is.
fn show_compile(name: String, events: Events) -> mpsc::Sender<()> {
    const EVERY: Duration = Duration::from_secs(5);
    events.note(format!(
        "compiling plugin `{name}` for this machine; that takes some seconds, and later runs use the result"
    ));
    let ((compiling, ended), start) = (mpsc::channel(), Instant::now());
    std::thread::spawn(move || {
        while ended.recv_timeout(EVERY) == Err(RecvTimeoutError::Timeout) {
            let seconds = start.elapsed().as_secs();
            events.note(format!(
                "still compiling plugin `{name}`, after {seconds} s"
            ));
        }
    });
    compiling
}

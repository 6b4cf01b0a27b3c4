//! Runs a reader plugin, with the same files, keys and rights as a templater could have.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use belay_engine::Events;
use belay_fetch::{Source, Tree};
use belay_manifest::{Object, Redactor, strip_secret};
use belay_sandbox::{
    EntryKind, Input, Level, LogLine, Origin, Plugin, ReadRequest, ReaderDescription, RenderedApp,
    TextFile,
};

use super::cache::Call;
use super::decryptor::{Decryptor, Secrets};
use super::grants::{Grantee, Right};
use super::host::{Host, State};
use super::{Lookups, StackSources, hidden};
use crate::input::{Sources, key_files};
use crate::{Advised, Plugins};

/// What a reader is given in each call.
#[derive(Clone)]
pub struct ReaderSetting {
    /// The stack's repository.
    pub root: Source,
    /// What is served to a reader that may not read above its entry: that, or its directory.
    pub surroundings: Source,
    /// Relative to `root`.
    pub entry: String,
    pub is_directory: bool,
    pub environment: Option<String>,
    pub namespace: Option<String>,
    pub context: Option<String>,
    pub values: Vec<TextFile>,
    pub options: Vec<(String, String)>,
    /// Patterns of the environment variables that it may see.
    pub variables: Vec<String>,
    pub lookups: Option<Arc<Lookups>>,
    pub stack_sources: StackSources,
}

pub struct StackReader {
    pub description: ReaderDescription,
    plugin: Plugin,
    plugins: Plugins,
    host: Arc<Host>,
    decryptor: Arc<Decryptor>,
    request: ReadRequest,
    decrypted: Secrets,
    events: Events,
    /// It says the same in each call.
    logged: std::collections::HashSet<String>,
}

impl StackReader {
    /// Blocks while the plugin loads.
    pub fn new(
        name: &str,
        setting: ReaderSetting,
        sources: &Sources,
        events: &Events,
    ) -> Result<Self> {
        let (plugins, user) = (sources.plugins(), sources.user.clone().unwrap_or_default());
        let (entry, description) = plugins.get(name)?;
        let digest = description.digest.clone();
        let description =
            (description.reader).with_context(|| format!("plugin `{name}` is not a reader"))?;
        let allowed = plugins.admit(name, digest.as_deref())?;
        let plugin = plugins.sandbox.load(entry)?;
        let grantee = Grantee {
            name,
            digest: plugin.digest(),
            is_bundled: *entry.origin() == Origin::Bundled,
        };
        let grants = Vec::from_iter(user.grants.iter().cloned().chain(allowed));
        let rights = grantee.rights(&grants)?;

        let mut tree = Tree::default();
        let root = tree.mount(&setting.root).0;
        if !rights.contains(&Right::ReadAbove) {
            tree = Tree::default();
            tree.mount(&setting.surroundings);
        }
        let keys = user.secret_inputs.iter().map(|it| key_files(it));
        let keys = [
            keys.collect::<Result<Vec<_>>>()?.concat(),
            sources.stack_keys(),
        ]
        .concat();
        let decryptor = Arc::new(Decryptor::new(plugins, keys, sources.decryption(), false));
        let mut values = setting.values;
        values.iter_mut().try_for_each(|it| decryptor.text(it))?;
        let host = Host {
            state: State {
                tree,
                withheld_variables: user.is_guarded.then(Default::default),
                has_no_variables: plugins.has_tenants(),
                ..State::default()
            }
            .into(),
            withheld: grantee.withheld(&rights, plugins.has_tenants()),
            lookups: setting.lookups,
            fetcher: Some(sources.plain_fetcher().into()),
            decryptor: Some(decryptor.clone()),
            inputs: vec![Input {
                path: root.clone(),
                name: setting.root.name,
                kind: EntryKind::Directory,
            }],
            variables: Some(setting.variables),
            stack_sources: Some(setting.stack_sources),
        };
        let request = ReadRequest {
            root,
            entry: setting.entry,
            kind: match setting.is_directory {
                true => EntryKind::Directory,
                false => EntryKind::File,
            },
            environment: setting.environment,
            namespace: setting.namespace,
            context: setting.context,
            values,
            options: setting.options,
            rendered: Vec::new(),
            now: SystemTime::now(),
        };
        Ok(Self {
            description,
            plugin,
            plugins: plugins.clone(),
            host: host.into(),
            decryptor,
            request,
            decrypted: Secrets::default(),
            events: events.clone(),
            logged: Default::default(),
        })
    }

    pub fn name(&self) -> &str {
        self.plugin.name()
    }

    /// How to grant it what it lacks for naming remote sources, if anything.
    pub fn lacks_fetch(&self) -> Option<&str> {
        self.host.withheld.get(&Right::Fetch).map(String::as_str)
    }

    /// Likewise for naming files beyond its entry's directory.
    pub fn lacks_read_above(&self) -> Option<&str> {
        self.host
            .withheld
            .get(&Right::ReadAbove)
            .map(String::as_str)
    }

    pub fn wants(&self, object: &Object) -> bool {
        let mut kinds = self.description.kinds.iter();
        kinds.any(|it| it.matches(object.group(), object.kind()))
    }

    /// The JSON that it gets for `object`, if it wants that.
    pub fn view_of(&self, object: &Object) -> Option<String> {
        if !self.wants(object) {
            return None;
        }
        if !object.is_secret() || !self.host.withheld.contains_key(&Right::SecretInputs) {
            return Some(object.0.to_string());
        }
        let mut stripped = object.clone();
        strip_secret(&mut stripped);
        Some(stripped.0.to_string())
    }

    /// What the files that it has read held encrypted.
    pub fn decrypted(&self) -> &Secrets {
        &self.decrypted
    }

    /// Teaches `redactor` what the reader has decrypted or looked up.
    pub fn hide_secrets(&self, redactor: &mut Redactor) {
        let looked_up = self.host.lookups.iter().flat_map(|it| it.secrets());
        looked_up.for_each(|it| redactor.learn(&it));
        hidden::learn_decrypted(redactor, &self.decrypted);
    }

    /// The stack, as JSON text. `redactor` knows the Secrets among `rendered`. Blocks.
    pub fn read(&mut self, rendered: Vec<RenderedApp>, redactor: &mut Redactor) -> Result<String> {
        let request = ReadRequest {
            rendered,
            ..self.request.clone()
        };
        let mut log = Vec::new();
        let call = Call {
            plugins: &self.plugins,
            plugin: &self.plugin,
            host: &self.host,
            served: self.host.clone(),
            log: &mut log,
        };
        let answer = call.read(request);
        let withheld = self.host.state().withheld_variables.clone();
        log.extend(withheld.into_iter().flatten().map(|name| LogLine {
            level: Level::Warn,
            message: format!(
                "the variable {name} counts as unset; to use it, pass --allow-env {name}"
            ),
        }));
        self.decrypted.add(self.decryptor.take_secrets());
        self.hide_secrets(redactor);
        let redact = |said: &str| belay_fetch::without_url_tokens(&redactor.text(said));
        log.retain(|line| line.level == Level::Warn || self.plugins.log.is_verbose);
        for line in log {
            let message = format!("{}: {}", self.name(), redact(&line.message));
            if self.logged.insert(message.clone()) {
                crate::plugin_log::show(&self.events, line.level, message);
            }
        }
        Ok(answer.map_err(|error| Advised {
            message: error.redacted(redact),
            hint: error.hint(),
        })?)
    }
}

//! Runs the chain of templaters, and reads its output as objects.

mod alignment;
mod cache;
mod ciphertext;
mod clock;
mod decryptor;
mod differences;
mod generated_names;
mod grants;
mod guarded;
mod hidden;
mod host;
mod install_only;
mod key_host;
mod lacks;
mod lineage;
mod live_values;
mod locations;
mod nesting;
mod outside;
mod own;
mod own_stack;
mod places;
mod plain;
mod reader;
mod remembered;
mod renewal;
mod repeat;
mod restarts;
mod rotation;
mod search;
mod stack_sources;
mod stage;
mod takeover;
mod triggers;
mod upgrades;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use belay_cluster::records::{Chart, PluginUse, Values};
use belay_engine::Events;
use belay_fetch::oci::Digest;
use belay_fetch::{Fetcher, Files, Tree};
use belay_manifest::{Document, ObjectId, Reader, Redactor};
use belay_sandbox::{
    Action, Level, Origin, Output, Plugin, RenderRequest, Rendered, TextFile, ValueLayer,
};
use belay_spec::Resource;
use jiff::Timestamp;

pub use cache::RenderCache;
pub(crate) use decryptor::{Decryption, Keys, Leniency};
pub use decryptor::{Decryptor, Secrets};
pub use grants::Grant;
pub use lacks::Lacking;
pub(crate) use lineage::Provenance;
pub use outside::Lookups;
pub(crate) use own::documents as own_documents;
pub(crate) use plain::texts;
pub use reader::{ReaderSetting, StackReader};
pub use repeat::Renewal;
pub(crate) use repeat::{AppRender, Draft};
pub(crate) use rotation::matches_key;
pub use stack_sources::StackSources;
pub(crate) use stage::{COPIES_OF_VALUES, Layer, Mount, Stage};

use crate::{Advised, Plugins};
use cache::Call;
use decryptor::is_bundled_sops;
use grants::{Grantee, Right};
use host::{Host, State};
use nesting::Nesting;
use remembered::Remembered;

/// What templaters are told about where their output goes.
#[derive(Clone, Default)]
pub struct Target {
    pub app: String,
    pub namespace: String,
    pub is_upgrade: bool,
    pub revision: u32,
    pub kube_version: Option<String>,
    pub apis: Vec<String>,
    pub remembered: Remembered,
    /// For each step, an earlier revision's values that it takes.
    pub reused: Vec<Vec<ValueLayer>>,
    /// In place of the present.
    pub now: Option<Timestamp>,
    /// The cluster, if the output is going to be planned against one.
    pub lookups: Option<Arc<Lookups>>,
}

#[derive(Default)]
pub struct Rendering {
    pub files: Vec<TextFile>,
    /// Not redacted yet.
    pub notes: Vec<String>,
    pub plugins: Vec<PluginUse>,
    pub remembered: Remembered,
    pub values: Vec<Values>,
    chart: Option<Chart>,
    /// Digests of the values and files that went in.
    read: Vec<String>,
    /// For an App, more of the same: names, listings, keys and images.
    seen: Vec<String>,
    /// The files that came from Secrets, or from a plugin that has keys.
    hidden: Vec<Vec<u8>>,
    decrypted: Secrets,
    lines: places::Lines,
    /// What its last plugin could not be given offline.
    unfetched: Vec<String>,
    /// What its plugins say that they have done without.
    lacks: Vec<String>,
    /// A plugin has asked for something that a server has.
    pub has_fetched: bool,
}

impl Rendering {
    /// A digest of all that an App's templaters were given, the cluster aside; empty without any.
    pub(crate) fn seen(&self) -> String {
        match self.seen.is_empty() {
            true => String::new(),
            false => belay_manifest::digest(&self.seen.as_slice().into()),
        }
    }

    pub fn decrypted(&self) -> &Secrets {
        &self.decrypted
    }

    /// The keys in whose place it has placeholders, and what else it has done without.
    pub fn lacks(&self) -> impl Iterator<Item = &String> {
        self.decrypted.lacks.iter().chain(&self.lacks)
    }

    pub fn hide_secrets(&self, redactor: &mut Redactor) {
        hidden::learn(redactor, &self.hidden);
        hidden::learn_decrypted(redactor, &self.decrypted);
        redactor.is_partial |= self.decrypted.is_partial || !self.decrypted.lacks.is_empty();
    }

    fn note_decrypted(&mut self, decryptor: &Decryptor) {
        self.decrypted.add(decryptor.take_secrets());
    }
}

pub(crate) fn memory_bytes(documents: &[Document]) -> usize {
    let objects = documents.iter().map(|it| &it.object.0);
    objects.map(belay_budget::value_bytes).sum()
}

pub(crate) enum Chain {
    Plain(Vec<TextFile>),
    Templated {
        stages: Vec<Stage>,
        /// From the files that no templater sees.
        own: Vec<Document>,
        /// The app's tree, if it has one.
        files: Option<Arc<Files>>,
    },
}

/// Holds the inputs, so that it can render again if the app changes before it is locked.
#[derive(Clone)]
pub struct Renderer {
    pub(crate) chain: Arc<Chain>,
    pub(crate) plugins: Arc<Plugins>,
    pub(crate) fetcher: Arc<Fetcher>,
    pub(crate) events: Events,
    pub(crate) provenance: Arc<Provenance>,
    pub(crate) resource: Option<Arc<Resource>>,
    /// The files among its input that came from Secrets.
    pub(crate) hidden: Arc<[Vec<u8>]>,
    /// For SOPS files, beside those of the steps.
    pub(crate) keys: Arc<Keys>,
    pub(crate) decryption: Arc<Decryption>,
    pub(crate) allow_duplicate_keys: bool,
    /// Objects, as they are rendered, that are no part of the app.
    pub(crate) omitted: Arc<HashSet<ObjectId>>,
    /// What was decrypted on the way to the app's spec.
    pub(crate) decrypted: Arc<Secrets>,
}

impl Renderer {
    /// Leaves out these objects, which are named as they are rendered.
    pub fn without(self, omitted: impl IntoIterator<Item = ObjectId>) -> Self {
        let omitted = Arc::new(omitted.into_iter().collect());
        Self { omitted, ..self }
    }

    /// Keeps out of messages what a reader may have put into the spec.
    pub fn knowing(self, decrypted: Arc<Secrets>) -> Self {
        Self { decrypted, ..self }
    }

    pub fn has_templaters(&self) -> bool {
        !self.stages().is_empty()
    }

    pub(crate) fn has_values(&self) -> bool {
        self.stages().iter().any(|it| !it.values.is_empty())
    }

    fn stages(&self) -> &[Stage] {
        match &*self.chain {
            Chain::Templated { stages, .. } => stages,
            Chain::Plain(_) => &[],
        }
    }

    /// Blocks while plugins run.
    pub fn render(&self, target: &Target) -> Result<Rendering> {
        let mut rendering = Rendering {
            remembered: target.remembered.clone(),
            hidden: self.hidden.to_vec(),
            decrypted: Secrets::clone(&self.decrypted),
            ..Rendering::default()
        };
        let decryptor = Arc::new(self.decryptor(self.stages()));
        let outcome = self
            .run_chain(target, &decryptor, &mut rendering)
            .and_then(|()| {
                (rendering.files.iter_mut()).try_for_each(|it| decryptor.inside_secrets(it))
            });
        rendering.note_decrypted(&decryptor);
        match outcome {
            Ok(()) => Ok(rendering),
            Err(error) => {
                let lacks = rendering.lacks().cloned().collect();
                Err(Lacking::around(error, lacks, rendering.unfetched))
            }
        }
    }

    fn run_chain(
        &self,
        target: &Target,
        decryptor: &Arc<Decryptor>,
        rendering: &mut Rendering,
    ) -> Result<()> {
        let (steps, files) = match &*self.chain {
            Chain::Plain(files) => return plain(files.clone(), decryptor, rendering),
            Chain::Templated { stages, files, .. } => (stages, files),
        };
        let none = Resource::default();
        let (mut tree, mut inputs, mut has_output) = (Tree::default(), Vec::new(), false);
        let root = (files.as_ref()).map(|it| stage::directory(&mut tree, "app", ".", it));
        for (place, step) in steps.iter().enumerate() {
            inputs.extend(step.sources.iter().map(|it| it.input(&mut tree)));
            let mut request = request_for(target);
            (request.inputs, request.options) = (inputs.clone(), step.options.clone());
            request.revisions.clone_from(&self.provenance.pins);
            request.previous = has_output.then(|| rendering.files.clone());
            let at = (place, root.as_ref().map(|it| it.path.as_str()));
            let resource = self.resource.as_deref();
            let filled = step.fill(
                &mut request,
                at,
                &mut tree,
                resource.unwrap_or(&none),
                target,
            );
            match resource {
                Some(_) => filled.with_context(|| format!("spec.template[{place}]"))?,
                None => filled?,
            }
            let reused = target.reused.get(place).into_iter().flatten();
            request.values.extend(reused.cloned());
            let is_sops = is_bundled_sops(&step.entry);
            request.secrets = match step.entry.origin() {
                _ if is_sops => decryptor.keys(),
                Origin::Bundled => Vec::new(),
                _ => step.secrets.clone(),
            };
            (rendering.hidden).extend(request.secrets.iter().map(|(_, data)| data.clone()));
            let has_keys = !request.secrets.is_empty();
            let rendered = self.run(step, request, &tree, decryptor, target, rendering)?;
            match rendered.output {
                Output::Manifests(files) => {
                    rendering.replace_files(files, &rendered.about);
                    (has_output, inputs) = (true, Vec::new());
                }
                // The same inputs go on to the next step, which sees them changed.
                Output::Tree(changes) => {
                    if is_sops {
                        decryptor.note_changes(&tree, &changes);
                    } else if has_keys {
                        (rendering.hidden).extend(changes.iter().filter_map(|it| it.data.clone()));
                    }
                    let changed = changes
                        .into_iter()
                        .try_for_each(|change| tree.change(&change.path, change.data));
                    changed.with_context(|| {
                        format!(
                            "plugin `{}` changed a file that it may not read",
                            step.entry.name()
                        )
                    })?;
                }
            }
        }
        match steps.last() {
            _ if has_output && inputs.is_empty() => Ok(()),
            Some(last) if is_bundled_sops(&last.entry) => {
                inputs.extend(root);
                plain(plain::manifests_in(&tree, &inputs)?, decryptor, rendering)
            }
            last => bail!(
                "plugin `{}` only changes files; follow it with a templater that renders them",
                last.map_or("", |step| step.entry.name())
            ),
        }
    }

    /// Keys that are given to a bundled templater are meant for the files that it reads.
    fn decryptor(&self, steps: &[Stage]) -> Decryptor {
        let bundled = (steps.iter()).filter(|step| *step.entry.origin() == Origin::Bundled);
        let keys = self.keys.iter().chain(bundled.flat_map(|it| &it.secrets));
        let is_for_an_app = self.resource.is_some();
        Decryptor::new(
            &self.plugins,
            keys.cloned().collect(),
            (*self.decryption).clone(),
            is_for_an_app,
        )
    }

    /// Gives the plugin the tree and the remembered values, and what its digest is granted.
    fn host(
        &self,
        step: &Stage,
        plugin: &Plugin,
        request: &RenderRequest,
        mut state: State,
        target: &Target,
    ) -> Result<Host> {
        let grantee = Grantee {
            name: plugin.name(),
            digest: plugin.digest(),
            is_bundled: *step.entry.origin() == Origin::Bundled,
        };
        let rights = step.rights(grantee)?;
        let how_to_grant = |right| grantee.how_to_grant(&rights, right, self.plugins.has_tenants());
        ensure!(
            request.secrets.is_empty() || rights.contains(&Right::SecretInputs),
            "secret inputs are not granted to plugin `{}`; if you trust it, {}",
            grantee.name,
            how_to_grant(Right::SecretInputs)
        );
        if rights.contains(&Right::ReadAbove) {
            let working_directory = std::fs::canonicalize(".").ok();
            state.tree.widen(working_directory.as_deref());
        }
        Ok(Host {
            state: state.into(),
            withheld: grantee.withheld(&rights, self.plugins.has_tenants()),
            lookups: target.lookups.clone().filter(|_| step.offline.is_none()),
            fetcher: Some(self.fetcher.clone()),
            decryptor: None,
            inputs: request.inputs.clone(),
            variables: None,
            stack_sources: None,
        })
    }

    fn run(
        &self,
        step: &Stage,
        mut request: RenderRequest,
        tree: &Tree,
        decryptor: &Arc<Decryptor>,
        target: &Target,
        rendering: &mut Rendering,
    ) -> Result<Rendered> {
        let (plugin, name) = (self.plugins.sandbox.load(&step.entry)?, step.entry.name());
        let told = step.digest(&request.values);
        let keys = (request.secrets.iter()).map(|(_, data)| Digest::of(data).to_string());
        let state = State {
            tree: tree.clone(),
            remembered: rendering.remembered.remove(name).unwrap_or_default(),
            seen: self
                .resource
                .is_some()
                .then(|| keys.chain([told.clone()]).collect()),
            read: vec![told],
            ..State::default()
        };
        let mut host = self.host(step, &plugin, &request, state, target)?;
        if request.secrets.is_empty() && !is_bundled_sops(&step.entry) {
            (request.values.iter_mut()).try_for_each(|layer| decryptor.layer(layer))?;
            host.decryptor = Some(decryptor.clone());
        }
        let host = Arc::new(host);
        let (mut log, previous) = (Vec::new(), request.previous.clone().unwrap_or_default());
        let layers = request.values.clone();
        let nesting = Arc::new(Nesting::new(&host, &self.plugins, &step.grants, &request));
        let served = match is_bundled_sops(&step.entry) {
            true => decryptor.with_keys(host.clone()),
            false => nesting.clone(),
        };
        let call = Call {
            plugins: &self.plugins,
            plugin: &plugin,
            host: &host,
            served,
            log: &mut log,
        };
        let result = call.render(request);
        let state = std::mem::take(&mut *host.state());
        rendering.read.extend(state.read);
        rendering.unfetched = state.unfetched;
        rendering.has_fetched |= state.has_fetched;
        rendering.seen.extend(state.seen.into_iter().flatten());
        rendering.note_decrypted(decryptor);
        rendering.remembered.extend(
            Some((name.to_owned(), state.remembered)).filter(|(_, values)| !values.is_empty()),
        );
        rendering.plugins.push(PluginUse {
            name: name.into(),
            digest: plugin.digest().into(),
        });
        let nested = std::mem::take(&mut *nesting.nested());
        log.extend(nested.log);
        rendering.plugins.extend(nested.plugins);
        rendering.notes.extend(nested.notes);

        log.retain(|line| line.level == Level::Warn || self.plugins.log.is_verbose);
        let derived = (result.iter()).flat_map(|it| belay_manifest::items(&it.about["secrets"]));
        for value in derived.filter_map(|it| it.as_str()) {
            rendering.decrypted.values.insert(value.into());
            rendering.decrypted.derived.insert(value.into());
        }
        let mut redactor = Redactor::default();
        let lacks = (result.iter()).flat_map(|it| belay_manifest::items(&it.about["lacks"]));
        let lacks = Vec::from_iter(lacks.filter_map(|it| it.as_str().map(String::from)));
        if !log.is_empty() || !lacks.is_empty() || result.is_err() {
            redactor = target.lookups.as_ref().map_or(redactor, |it| it.redactor());
            rendering.hide_secrets(&mut redactor);
            let output = match result.as_ref().map(|rendered| &rendered.output) {
                Ok(Output::Manifests(files)) => files.as_slice(),
                _ => &[],
            };
            let documents = previous
                .iter()
                .chain(output)
                .filter_map(|file| Reader::new(true).values(&file.name, &file.text).ok());
            documents
                .flatten()
                .for_each(|value| redactor.learn(&belay_manifest::Object(value)));
            rendering
                .remembered
                .values()
                .flat_map(BTreeMap::values)
                .for_each(|value| redactor.learn_value(value.as_bytes()));
        }
        let redact = |said: &str| belay_fetch::without_url_tokens(&redactor.text(said));
        rendering.lacks.extend(lacks.iter().map(|it| redact(it)));
        for line in log {
            let message = format!("{name}: {}", redact(&line.message));
            crate::plugin_log::show(&self.events, line.level, message);
        }
        let mut rendered = result.map_err(|error| {
            let (message, hint) = (error.redacted(redact), error.hint());
            match is_bundled_sops(&step.entry) {
                true => decryptor.advise(message, hint),
                false => Advised { message, hint },
            }
        })?;
        rendering.note_input(name, layers, &rendered.about);
        rendering.notes.extend(rendered.notes.take());
        Ok(rendered)
    }

    pub fn objects(&self, rendering: &Rendering) -> Result<Vec<Document>> {
        let reader = Reader::new(self.allow_duplicate_keys);
        let mut documents = rendering.objects(reader, |warning| self.events.warn(warning))?;
        if !self.omitted.is_empty() {
            documents.retain(|it| !self.omitted.contains(&it.object.id()));
        }
        let texts = rendering.files.iter().map(|it| it.text.len());
        belay_budget::keep(texts.sum::<usize>() + memory_bytes(&documents))?;
        Ok(match &*self.chain {
            Chain::Plain(_) => documents,
            Chain::Templated { own, .. } => own::join(own, documents)?,
        })
    }

    /// Names what is to blame for a rendering without objects.
    pub(crate) fn describe_empty(&self) -> String {
        let files = &self.provenance.names;
        match &*self.chain {
            Chain::Templated { stages: steps, .. } => format!(
                "plugin `{}` rendered nothing from {}",
                steps.last().map_or("", |step| step.entry.name()),
                files.join(", ")
            ),
            Chain::Plain(_) => format!("nothing was found in {}", files.join(", ")),
        }
    }
}

fn request_for(target: &Target) -> RenderRequest {
    let blank = RenderRequest::new(&target.app, &target.namespace);
    RenderRequest {
        now: target.now.map_or(blank.now, Into::into),
        deploying: target.lookups.is_some(),
        action: match target.is_upgrade {
            true => Action::Upgrade,
            false => Action::Install,
        },
        revision: target.revision.max(1),
        kube_version: target.kube_version.clone(),
        apis: target.apis.clone(),
        ..blank
    }
}

/// For files that no templater renders.
fn plain(mut files: Vec<TextFile>, decryptor: &Decryptor, rendering: &mut Rendering) -> Result<()> {
    files.iter_mut().try_for_each(|file| decryptor.text(file))?;
    rendering.files = files;
    Ok(())
}

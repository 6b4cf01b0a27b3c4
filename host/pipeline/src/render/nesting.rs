//! The host call `render`, by which a templater has another render a part of its input.
//!
//! The other sees the caller's files, and has only those of its own rights that the caller has
//! too. What it reads, fetches and remembers counts as the caller's.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use belay_cluster::records::PluginUse;
use belay_fetch::Source;
use belay_manifest::MAX_INPUT_BYTES;
use belay_sandbox::{
    Budget, DirEntry, EntryKind, Fetched, HostError, Input, LogLine, Origin, Output, Query, Remote,
    RenderRequest, TemplaterHost, TextFile, ValueLayer,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::cache::Call;
use super::grants::{Grant, Grantee, Right, Withheld};
use super::host::{Host, entry_kind, require};
use super::own_stack::on_own_stack;
use crate::Plugins;

/// Each level holds an instance's memory.
const MOST_LEVELS: usize = 2;

/// What the plugins below one step have to report.
#[derive(Default)]
pub struct Nested {
    pub log: Vec<LogLine>,
    pub notes: Vec<String>,
    pub plugins: Vec<PluginUse>,
}

/// Stands in front of a step's [`Host`], for the step's plugin or for one that it has called.
#[derive(Clone)]
pub struct Nesting {
    host: Arc<Host>,
    plugins: Plugins,
    grants: Arc<[Grant]>,
    /// The caller's, without its input.
    request: Arc<RenderRequest>,
    withheld: Withheld,
    /// Goes before each remembered key.
    scope: String,
    level: usize,
    nested: Arc<Mutex<Nested>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Order {
    templater: String,
    input: NamedPath,
    #[serde(default)]
    values: Vec<NamedText>,
    #[serde(default)]
    options: Vec<(String, String)>,
    app: Option<String>,
    namespace: Option<String>,
    kube_version: Option<String>,
    scope: String,
}

#[derive(Deserialize)]
struct NamedPath {
    path: String,
    name: String,
}

#[derive(Deserialize)]
struct NamedText {
    name: String,
    text: String,
}

fn without_input(request: &RenderRequest) -> Arc<RenderRequest> {
    Arc::new(RenderRequest {
        action: request.action,
        revision: request.revision,
        now: request.now,
        deploying: request.deploying,
        kube_version: request.kube_version.clone(),
        apis: request.apis.clone(),
        ..RenderRequest::new(&request.app, &request.namespace)
    })
}

impl Nesting {
    pub fn new(
        host: &Arc<Host>,
        plugins: &Plugins,
        grants: &[Grant],
        request: &RenderRequest,
    ) -> Self {
        Self {
            host: host.clone(),
            plugins: plugins.clone(),
            grants: grants.into(),
            request: without_input(request),
            withheld: host.withheld.clone(),
            scope: String::new(),
            level: 0,
            nested: Arc::default(),
        }
    }

    pub fn nested(&self) -> MutexGuard<'_, Nested> {
        self.nested.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// So that the caller can read a chart's values before it has the chart rendered.
    fn unpacked(&self, chart: Fetched, name: String) -> Result<Fetched> {
        if chart.kind == EntryKind::Directory {
            return Ok(chart);
        }
        let tree = &mut self.host.state().tree;
        let bytes = tree.read(&chart.path, MAX_INPUT_BYTES as u64)?;
        let files = Source::in_memory(name.clone(), bytes).into_files()?;
        let (path, kind) = tree.mount(&Source::of_files(name, files));
        let kind = entry_kind(kind);
        Ok(Fetched { path, kind })
    }

    fn request_for(&self, order: Order) -> Result<RenderRequest> {
        let mut request = RenderRequest::clone(&self.request);
        let NamedPath { path, name } = order.input;
        let kind = self.kind_of(&path)?;
        (request.inputs, request.options) = (vec![Input { path, name, kind }], order.options);
        request.app = order.app.unwrap_or(request.app);
        request.namespace = order.namespace.unwrap_or(request.namespace);
        request.kube_version = order.kube_version.or(request.kube_version);
        for NamedText { name, text } in order.values {
            let mut layer = ValueLayer::File(TextFile { name, text });
            (self.host.decryptor.iter()).try_for_each(|it| it.layer(&mut layer))?;
            request.values.push(layer);
        }
        Ok(request)
    }

    fn render(&self, argument: &str) -> Result<Value> {
        ensure!(
            self.level < MOST_LEVELS,
            "templaters may call one another at most {MOST_LEVELS} deep"
        );
        let order: Order =
            serde_json::from_str(argument).context("the argument of `render` is malformed")?;
        let (name, has_tenants) = (order.templater.clone(), self.plugins.has_tenants());
        let (entry, description) = self.plugins.get(&name)?;
        let is_bundled = *entry.origin() == Origin::Bundled;
        ensure!(
            description.templater.is_some(),
            "plugin `{name}` is not a templater"
        );
        ensure!(
            is_bundled || !has_tenants,
            "in the operator, a templater may call only a bundled one"
        );
        let plugin = self.plugins.sandbox.load(entry)?;
        let grantee = Grantee {
            name: &name,
            digest: plugin.digest(),
            is_bundled,
        };
        let rights = grantee.rights(&self.grants)?;
        let mut withheld = grantee.withheld(&rights, has_tenants);
        withheld.extend(self.withheld.clone());
        // A colon ends the part of a key that names its template.
        let scope = format!("{}{}/", self.scope, order.scope.replace(':', "-"));
        let request = self.request_for(order)?;
        let inner = Self {
            request: without_input(&request),
            withheld,
            scope,
            level: self.level + 1,
            ..self.clone()
        };
        let mut log = Vec::new();
        let call = Call {
            plugins: &self.plugins,
            plugin: &plugin,
            host: &self.host,
            served: Arc::new(inner),
            log: &mut log,
        };
        let rendered = on_own_stack(|| call.render(request))?;
        let mut nested = self.nested();
        // The cache may have made the same call already.
        log.retain(|line| nested.log.iter().all(|it| it.message != line.message));
        nested.log.append(&mut log);
        let rendered = rendered?;
        let Output::Manifests(files) = rendered.output else {
            bail!("plugin `{name}` only changes files");
        };
        nested.notes.extend(rendered.notes);
        if nested.plugins.iter().all(|it| it.name != name) {
            let digest = plugin.digest().into();
            nested.plugins.push(PluginUse { name, digest });
        }
        let line = |index: usize| rendered.about["lines"][index][0][1].as_u64();
        let files = (files.iter().enumerate())
            .map(|(index, it)| json!({"name": it.name, "text": it.text, "line": line(index)}));
        Ok(json!({"files": Value::from_iter(files)}))
    }
}

impl TemplaterHost for Nesting {
    fn kind_of(&self, path: &str) -> Result<EntryKind, HostError> {
        self.host.kind_of(path)
    }

    fn list(&self, path: &str) -> Result<Vec<DirEntry>, HostError> {
        self.host.list(path)
    }

    fn read(&self, path: &str, budget: Budget) -> Result<Vec<u8>, HostError> {
        self.host.read(path, budget)
    }

    fn recall(&self, key: &str) -> Result<Option<String>, HostError> {
        self.host.recall(&[&self.scope, key].concat())
    }

    fn store(&self, key: &str, value: &str) -> Result<(), HostError> {
        self.host.store(&[&self.scope, key].concat(), value)
    }

    fn lookup(&self, query: &Query, budget: Budget) -> Result<Vec<String>, HostError> {
        require(&self.withheld, Right::Lookup, "looking up objects")?;
        self.host.lookup(query, budget)
    }

    fn resolve_image(&self, reference: &str, budget: Budget) -> Result<String, HostError> {
        require(&self.withheld, Right::ResolveImage, "resolving image tags")?;
        self.host.resolve_image(reference, budget)
    }

    fn fetch(&self, remote: &Remote, budget: Budget) -> Result<Fetched, HostError> {
        require(&self.withheld, Right::Fetch, "fetching other sources")?;
        if remote.kind != "unpacked-chart" {
            return self.host.fetch(remote, budget);
        }
        let kind = "chart".into();
        let packed = self.host.fetch(
            &Remote {
                kind,
                ..remote.clone()
            },
            budget,
        )?;
        let unpacked = self.unpacked(packed, remote.name.clone().unwrap_or_default());
        unpacked.map_err(|error| HostError::failed(format!("{error:#}")))
    }

    fn call(&self, name: &str, argument: &str, budget: Budget) -> Result<String, HostError> {
        if name != "render" {
            return self.host.call(name, argument, budget);
        }
        require(&self.withheld, Right::Render, "calling another templater")?;
        let answer = self.render(argument).map(|it| it.to_string());
        answer.map_err(|error| HostError::failed(format!("{error:#}")))
    }
}

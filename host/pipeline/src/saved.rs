//! A plan in a file, to be applied after review.
//!
//! The file holds the rendered manifests and what the plan saw of each object.
//! Applying it plans again, and goes ahead only if it sees the same.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use belay_cluster::records::{App, Release, RenderMemory, Revision, Store};
use belay_directives::Settings;
use belay_engine::{Baseline, Op, Plan, Sighting, is_container};
use belay_manifest::{MAX_INPUT_BYTES, Object, Reader, at_most, digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Advised, Planning};

/// Every later release must read this format and the earlier ones.
const FORMAT: u32 = 2;
const KIND: &str = "BelayPlan";
const NOTICE: &str =
    "This file holds the app's Secrets, unencrypted. Keep it private, and delete it after use.";
/// Four times the limits of the input, as a plan is indented and holds more than the manifests.
const MAX_BYTES: usize = 4 * MAX_INPUT_BYTES;
const MAX_PARSED_BYTES: usize = 4 * Reader::MAX_PARSED_BYTES;
const MOST_NAMED: usize = 15;

#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    notice: String,
    #[serde(flatten)]
    header: Header,
    pub app: App,
    server: String,
    /// The app's newest revision when the plan was made.
    after: Option<u64>,
    permits: SavedOptions,
    settings: Settings,
    labels: BTreeMap<String, String>,
    earlier_name: Option<String>,
    seen: Vec<Sighting>,
    remembered: BTreeMap<String, BTreeMap<String, String>>,
    #[serde(default)]
    renders: RenderMemory,
    revision: Revision,
    /// Of all the rest, against damage and well-meant edits. It is no signature.
    checksum: String,
}

#[derive(Serialize, Deserialize)]
struct Header {
    kind: String,
    format: u32,
}

/// The options that change what a plan does.
#[derive(Serialize, Deserialize)]
struct SavedOptions {
    recheck: bool,
    create_namespace: bool,
    allow_empty: bool,
    take_ownership: bool,
    allow_cascade: bool,
    #[serde(default)]
    skip_hooks: bool,
    #[serde(default)]
    allow_data_loss: bool,
    #[serde(default)]
    prune_first: bool,
}

impl SavedPlan {
    pub fn of(plan: &Plan, store: &Store, planning: &Planning) -> Result<Self> {
        let baseline = plan.baseline();
        ensure!(
            baseline.unseen.is_empty(),
            "a saved plan would deploy what was rendered without {}",
            baseline.unseen.join(", and without ")
        );
        let options = &planning.engine;
        let saved = Self {
            notice: NOTICE.into(),
            header: Header {
                kind: KIND.into(),
                format: FORMAT,
            },
            app: store.app.clone(),
            server: store.cluster.server().into(),
            after: newest(plan.baseline()),
            permits: SavedOptions {
                recheck: options.recheck,
                create_namespace: options.create_namespace,
                allow_empty: options.allow_empty,
                take_ownership: options.take_ownership,
                allow_cascade: options.allow_cascade,
                skip_hooks: options.skip_hooks,
                allow_data_loss: options.allow_data_loss,
                prune_first: options.prune_first,
            },
            seen: plan.sightings(),
            remembered: plan.baseline().vault.remembered.clone(),
            renders: plan.baseline().vault.renders.clone(),
            revision: plan.revision().cloned().unwrap_or_default(),
            settings: planning.directives.settings.clone(),
            labels: planning.labels.clone(),
            earlier_name: planning.earlier_name.clone(),
            checksum: String::new(),
        };
        Ok(Self {
            checksum: plan_checksum(json!(saved)),
            ..saved
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write_plan(self, path)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let plan: Self = read_plan(path, KIND, FORMAT, "belay diff --out")?;
        App::new(&plan.app.name, &plan.app.namespace)?;
        Ok(plan)
    }

    pub(crate) fn release(&self) -> Option<&Release> {
        self.revision.release.as_ref()
    }

    /// Sets up planning as it was when the plan was made, and returns what is to be deployed.
    pub(crate) fn restore(
        &self,
        store: &Store,
        baseline: &mut Baseline,
        planning: &mut Planning,
    ) -> Result<Revision> {
        let server = store.cluster.server();
        ensure!(
            self.server == server,
            "the plan was made for the cluster at {}, and this is {server}",
            self.server
        );
        let (options, saved) = (&mut planning.engine, &self.permits);
        options.recheck = saved.recheck;
        options.create_namespace = saved.create_namespace;
        options.allow_empty = saved.allow_empty;
        options.take_ownership = saved.take_ownership;
        options.allow_cascade = saved.allow_cascade;
        options.skip_hooks = saved.skip_hooks;
        options.allow_data_loss = saved.allow_data_loss;
        options.prune_first = saved.prune_first;
        options.ignore_broken_apis = self.settings.ignore_failing_api_services;
        planning.labels = self.labels.clone();
        planning.earlier_name = self.earlier_name.clone();
        planning.directives.settings = self.settings.clone();
        let skipped = self.seen.iter().filter(|seen| seen.op == Op::Skip);
        planning.directives.left_alone = skipped.map(|seen| seen.id.clone()).collect();
        baseline.vault.remembered.extend(self.remembered.clone());
        baseline.vault.renders = self.renders.clone();
        if self.revision.release.is_some() {
            (baseline.head.state.release).clone_from(&self.revision.release);
        }
        Ok(self.revision.clone())
    }

    pub(crate) fn check_plan(&self, plan: &Plan, is_in_stack: bool) -> Result<()> {
        let (mut then, mut now) = (self.seen.clone(), plan.sightings());
        // Another app of the stack may have made a Namespace or CRD that they share.
        let new = then.iter().filter(|it| is_in_stack && is_container(&it.id));
        let new = new.filter(|it| it.op == Op::Create).map(|it| it.id.clone());
        let is_left = |it: &&Sighting| is_in_stack && is_container(&it.id) && it.op == Op::Skip;
        let left = now.iter().filter(is_left).map(|it| it.id.clone());
        let shared = HashSet::<_>::from_iter(new.chain(left));
        then.retain(|it| !shared.contains(&it.id));
        now.retain(|it| !shared.contains(&it.id));
        let changes = Sighting::differences(&then, &now);
        let mut changes = at_most(MOST_NAMED, changes);
        match newest(plan.baseline()) {
            now if now == self.after => {}
            Some(number) => changes.push(format!("revision {number} of the app has been deployed")),
            None => changes.push("the app has been deleted".into()),
        }
        if !changes.is_empty() {
            bail!(Advised {
                message: format!(
                    "the cluster has changed since the plan was made:\n{}",
                    changes.join("\n")
                ),
                hint: Some("make a new plan with `belay diff --out`")
            });
        }
        Ok(())
    }
}

/// Replaces `path` with a file that only its owner can read.
pub fn write_plan(plan: &impl Serialize, path: &Path) -> Result<()> {
    let write = || -> Result<()> {
        ensure!(!path.exists() || path.is_file(), "it is not a regular file");
        let directory = path
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(&serde_json::to_vec_pretty(plan)?)?;
        Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write the plan `{}`", path.display()))
}

/// A file of this `kind`, which `command` makes, in a format up to `newest`.
pub fn read_plan<T: DeserializeOwned>(
    path: &Path,
    kind: &str,
    newest: u32,
    command: &str,
) -> Result<T> {
    let read = || -> Result<T> {
        let bytes = belay_budget::read_file_within(path, MAX_BYTES)?;
        ensure!(
            belay_budget::weigh_json(&bytes) <= MAX_PARSED_BYTES,
            "it has too many nodes: parsed, it takes more than the limit of {} GiB",
            MAX_PARSED_BYTES >> 30
        );
        let text = belay_manifest::decode(&path.display().to_string(), &bytes)?;
        let header = serde_json::from_str::<Header>(&text).ok();
        let Some(Header { format, .. }) = header.filter(|it| it.kind == kind) else {
            bail!("it is not a whole plan from `{command}`");
        };
        ensure!(
            (1..=newest).contains(&format),
            "it has format {format}, and this Belay reads up to format {newest}"
        );
        // The parser's own message may quote a Secret.
        let plan = serde_json::from_str(&text)
            .map_err(|error| anyhow!("it is damaged at line {}", error.line()))?;
        let fields: Value = serde_json::from_str(&text)?;
        let stated = fields["checksum"].clone();
        ensure!(
            stated == plan_checksum(fields),
            "it is damaged, or has been edited"
        );
        Ok(plan)
    };
    read().with_context(|| format!("cannot use the plan `{}`", path.display()))
}

/// Of all of a plan's fields but `checksum`.
pub fn plan_checksum(fields: Value) -> String {
    let mut fields = Object(fields);
    fields.remove(&["checksum"]);
    digest(&fields.0)
}

fn newest(baseline: &Baseline) -> Option<u64> {
    baseline.newest().map(|revision| revision.number)
}

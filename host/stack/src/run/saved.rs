//! A stack's plan in a file. It holds each app's own saved plan, so applying it reads no input.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use belay_engine::Claim;
use belay_manifest::ObjectId;
use belay_pipeline::{SavedPlan, Wanted, plan_checksum, read_plan, write_plan};
use belay_spec::{AppSpec, Member};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::task::Key;
use super::{Entry, Identity, Input, Roster, Run, State};

/// Every later release must read this format and the earlier ones.
const FORMAT: u32 = 1;
const KIND: &str = "BelayStackPlan";
const NOTICE: &str =
    "This file holds the apps' Secrets, unencrypted. Keep it private, and delete it after use.";

#[derive(Serialize, Deserialize)]
pub struct SavedStack {
    notice: String,
    kind: String,
    format: u32,
    pub stack: Option<Identity>,
    has_selector: bool,
    doubt: Option<String>,
    apps: Vec<SavedApp>,
    pruned: Vec<(Key, BTreeSet<ObjectId>)>,
    checksum: String,
}

#[derive(Serialize, Deserialize)]
struct SavedApp {
    /// Without its input, and with the server and the namespace that it was planned for.
    member: Member,
    needs: Vec<usize>,
    is_selected: bool,
    is_named: bool,
    is_in_default_namespace: bool,
    claims: Option<Vec<Claim>>,
    losses: BTreeSet<ObjectId>,
    plan: Option<SavedPlan>,
}

impl Run {
    /// After [`Self::plan`], and in place of running it.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        ensure!(
            self.jobs.iter().all(|it| !it.row.state.is_bad()),
            "the plan is not saved, as it is not whole"
        );
        let (mut apps, mut pruned) = (Vec::new(), Vec::new());
        for job in &mut self.jobs {
            let (is_due, task) = (job.is_due(), &job.task);
            let draft = job.draft.as_mut().filter(|_| is_due);
            let (losses, plan) = draft
                .map(|it| (it.losses.clone(), it.saved.take()))
                .unwrap_or_default();
            if task.has_left {
                pruned.extend(
                    task.site
                        .as_ref()
                        .filter(|_| is_due)
                        .map(|it| (it.key(), losses)),
                );
                continue;
            }
            let (member, spec) = (&task.member, &task.member.spec);
            let mut member = Member {
                spec: AppSpec {
                    name: spec.name.clone(),
                    target: spec.target.clone(),
                    options: spec.options.clone(),
                    ..AppSpec::default()
                },
                cluster: member.cluster.clone(),
                id: member.id.clone(),
                presence: member.presence,
                stays: member.stays.clone(),
                parent: member.parent.clone(),
                earlier_name: member.earlier_name.clone(),
                service_account: member.service_account.clone(),
                ..Member::default()
            };
            let is_in_default_namespace = crate::order::namespace(&member).is_none();
            if let Some(site) = &task.site {
                member.cluster.server = Some(site.destination.server.clone());
                member.spec.target.namespace = Some(site.app.namespace.clone());
            }
            apps.push(SavedApp {
                member,
                needs: task.needs.clone(),
                is_selected: job.is_selected,
                is_named: job.row.state != State::OnRequest,
                is_in_default_namespace,
                claims: job.claims.clone(),
                losses,
                plan,
            });
        }
        let mut saved = SavedStack {
            notice: NOTICE.into(),
            kind: KIND.into(),
            format: FORMAT,
            stack: self.roster.identity.clone(),
            has_selector: self.roster.has_selector,
            doubt: self.roster.doubt.clone(),
            apps,
            pruned,
            checksum: String::new(),
        };
        saved.checksum = plan_checksum(json!(saved));
        write_plan(&saved, path)
    }
}

impl SavedStack {
    pub fn read(path: &Path) -> Result<Self> {
        let saved: Self = read_plan(path, KIND, FORMAT, "belay stack diff --out")?;
        let is_in_order = |(at, app): (usize, &SavedApp)| app.needs.iter().all(|it| *it < at);
        ensure!(
            saved.apps.iter().enumerate().all(is_in_order),
            "the plan's apps are out of order"
        );
        Ok(saved)
    }

    pub fn prunes(&self) -> bool {
        !self.pruned.is_empty()
    }

    pub fn into_roster(self) -> Roster {
        let entry = |app: SavedApp| Entry {
            member: app.member.into(),
            needs: app.needs,
            input: (app.plan).map_or(Input::None, |it| {
                Input::Ready(Arc::new(Wanted::Saved(it.into())))
            }),
            is_selected: app.is_selected,
            is_named: app.is_named,
            is_in_default_namespace: app.is_in_default_namespace,
            claims: app.claims,
            allowed: Some(app.losses),
            ..Entry::default()
        };
        Roster {
            identity: self.stack,
            entries: self.apps.into_iter().map(entry).collect(),
            is_sequence: false,
            has_selector: self.has_selector,
            doubt: self.doubt,
            pruned: Some(self.pruned),
        }
    }
}

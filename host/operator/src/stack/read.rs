//! Reads a Stack's source with the Stack's own identity, and says what App each member is to have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use belay_cluster::records::{self, Store};
use belay_cluster::{Cluster, Discovery};
use belay_engine::{Event, Events};
use belay_manifest::{ObjectId, clipped, digest};
use belay_pipeline::input::{Content, Resolved, Sources};
use belay_pipeline::{Lookups, Options};
use belay_spec::schema::sparse;
use belay_spec::{ClusterRef, Member, Origin, Presence};
use belay_stack::hosted::{self, Host, Packer, Parcel};
use belay_stack::run;
use belay_stack::{Rendered, Request, Stack, renders_at_once};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::decide::{Dependency, Doubt, Existing, Own, Reading};
use super::definition::Spec;
use super::parcels::Parcels;
use super::siblings::{self, Holdings};
use crate::app::Identity;
use crate::app::member::{MemberSpec, Standing};
use crate::runtime::ReconcileContext;

/// Leaves room in the name of the App's Secret.
const MAX_NAME_BYTES: usize = 180;
const MAX_PROBLEM_BYTES: usize = 2000;
const INVENTORIES_AT_ONCE: usize = 8;
const IN_CLUSTER: &str = "https://kubernetes.default.svc";

pub struct Read<'a> {
    pub ctx: &'a ReconcileContext,
    pub spec: &'a Spec,
    pub identity: Identity,
    /// With that identity.
    pub cluster: Cluster,
    pub origin: Origin,
    pub source: Resolved,
    pub login: Option<Content>,
    pub keys: Content,
    pub existing: &'a BTreeMap<String, Existing>,
}

/// A member with a repository or an image of its own, and the revisions that were read.
pub type Followed = (Parcel, Vec<String>);

fn app_name(stack: &str, namespace: &str, name: &str) -> String {
    let whole = format!("{stack}.{name}.{namespace}");
    if whole.len() <= MAX_NAME_BYTES {
        return whole;
    }
    let start = &whole[..whole.floor_char_boundary(MAX_NAME_BYTES - 13)];
    let start = start.trim_end_matches(['.', '-']);
    format!("{start}-{:.12}", digest(&whole.as_str().into()))
}

impl Read<'_> {
    pub async fn run(
        &self,
        sources: &Sources,
        parcels: &mut Parcels,
    ) -> Result<(Reading, Vec<Followed>)> {
        let discovery = Arc::new(self.cluster.discover().await?);
        let lookups = Arc::new(Lookups::new(self.cluster.clone(), discovery.clone()));
        let stack = &self.stack(sources, &lookups).await?;
        let renders = Vec::from_iter(stack.apps.iter().map(|app| async move {
            let is_wanted = self.is_here(&app.member.cluster).is_ok() && app.has_objects();
            match is_wanted {
                true => stack.render(app).await,
                false => Arc::default(),
            }
        }));
        let renders: Vec<_> = stream::iter(renders)
            .buffered(renders_at_once())
            .collect()
            .await;
        // Whatever was refused memory may be missing.
        if let Some(refusal) = self.ctx.account.refusal() {
            return Err(refusal.into());
        }
        let packer = Packer::new(stack, &lookups);
        packer.hidden().for_each(|it| self.ctx.hide(it));

        let mut reading = Reading {
            revision: self.source.revisions.join(", "),
            ..Reading::default()
        };
        let nests = stack.apps.iter().any(|it| it.rendered().is_some());
        let (mut followed, mut objects) = (Vec::new(), BTreeMap::new());
        for (app, rendered) in stack.apps.iter().zip(&renders) {
            let (member, name) = (&app.member, self.name_of(app));
            let mut own = self.own(stack, app);
            let is_named = records::App::new(app.name(), &own.member.namespace);
            let is_here = self.is_here(&member.cluster);
            let lacks = problem(member, rendered).filter(|_| is_here.is_ok());
            // Its deploy will be refused, and what it had may be on its way to another app.
            let is_void = app.has_objects()
                && rendered.documents.is_empty()
                && member.spec.options.allow_empty != Some(true);
            let is_whole = lacks.is_none() && rendered.error.is_none() && !is_void;
            let is_skipped = app.is(Presence::Skipped);
            if is_here.is_ok() && (!is_whole || (is_skipped && nests)) {
                reading.doubts.push(Doubt {
                    title: app.title(),
                    app: lacks.is_none().then(|| name.clone()),
                    may_hide_apps: lacks.is_some() || nests,
                    may_take_objects: !is_skipped,
                });
            }
            if let Err(error) = is_here.and(is_named.map(drop).map_err(Into::into)) {
                if !app.is(Presence::Skipped) {
                    reading
                        .refused
                        .push((app.title(), self.said(&error.to_string())));
                }
                continue;
            }
            let parcel = app.has_objects().then(|| packer.pack(member));
            let text = parcel.as_ref().map(Parcel::text);
            let check = || {
                ensure!(lacks.is_none(), "{}", lacks.as_deref().unwrap_or_default());
                own.member.identity(self.identity.clone())?;
                text.as_deref().map_or(Ok(()), Parcels::check)
            };
            match (check(), parcel.zip(text)) {
                (Err(error), _) if !app.is(Presence::Skipped) => {
                    own.member.problem = Some(self.said(&format!("{error:#}")));
                    own.member.standing = None;
                }
                (_, Some((parcel, text))) => {
                    own.member.secret_name = Some(parcels.store(self.ctx, &name, &text).await?);
                    if parcel.has_moving_sources() {
                        // If this fails, so does the App's own fetch, which says why.
                        let revisions = parcel.revisions(&stack.inputs.sources).await;
                        own.member.revisions = revisions.ok();
                        followed.push((parcel, own.member.revisions.clone().unwrap_or_default()));
                    }
                }
                _ => {}
            }
            let is_known = own.member.problem.is_none() && is_whole && !app.is(Presence::Skipped);
            let ids = is_known.then(|| ids_of(member, rendered, &own, &discovery));
            ensure!(
                objects.insert(name.clone(), ids.flatten()).is_none(),
                "the stack has app {} twice",
                own.title()
            );
            reading.members.push((name, own));
        }
        // One that is now for another cluster has not left the stack, and is not pruned.
        for app in stack
            .apps
            .iter()
            .filter(|it| self.is_here(&it.member.cluster).is_err())
        {
            let name = self.name_of(app);
            if let Some(existing) = self
                .existing
                .get(&name)
                .filter(|_| !objects.contains_key(&name))
            {
                let mut own = existing.own.clone();
                (own.member.standing, own.member.problem) = (Some(Standing::Skipped), None);
                objects.insert(name.clone(), None);
                reading.members.push((name, own));
            }
        }
        reading.siblings = siblings::of(&self.holdings(&reading, objects).await?);
        Ok((reading, followed))
    }

    async fn stack(&self, sources: &Sources, lookups: &Arc<Lookups>) -> Result<Stack> {
        let (spec, mut sources) = (
            self.spec,
            sources.in_stack(self.source.clone(), self.keys.clone()),
        );
        if let Some(reader) = &spec.reader {
            let (digest, source) = (reader.digest.as_deref(), reader.source.as_deref());
            sources = sources.with_plugin(&reader.name, digest, source).await?;
        }
        let host = Host::new(
            &sources,
            self.origin.clone(),
            self.source.revisions.concat(),
            self.login.clone(),
        )
        .await?;
        let request = Request {
            entry: if spec.path.is_empty() {
                "."
            } else {
                &spec.path
            }
            .into(),
            reader: spec.reader.as_ref().map(|it| it.name.clone()),
            environment: spec.environment.clone(),
            namespace: spec.default_namespace.clone(),
            values: spec.values.clone(),
            options: spec.options.clone(),
            kube_version: Some(self.cluster.version().await?),
            lookups: Some(lookups.clone()),
            host: Some(host.into()),
            ..Request::default()
        };
        let events = Events::new(|event| {
            if let Event::Warning { message } = event {
                tracing::debug!(message, "a warning in reading the stack");
            }
        });
        Stack::read(&request, &sources, &events).await
    }

    fn said(&self, text: &str) -> String {
        clipped(&self.ctx.redact(text), MAX_PROBLEM_BYTES)
    }

    fn namespace_of<'a>(&'a self, app: &'a belay_stack::App) -> &'a str {
        let given = app.namespace().or(self.spec.default_namespace.as_deref());
        given.unwrap_or(self.cluster.default_namespace())
    }

    fn name_of(&self, app: &belay_stack::App) -> String {
        app_name(self.ctx.object.name(), self.namespace_of(app), app.name())
    }

    fn is_here(&self, cluster: &ClusterRef) -> Result<()> {
        if let Some(context) = cluster
            .context
            .as_ref()
            .filter(|it| Some(*it) != self.spec.context.as_ref())
        {
            bail!(
                "it is for the context `{context}`; if that is this cluster, say so in spec.context"
            );
        }
        let is_own = matches!(self.identity, Identity::ServiceAccount { .. });
        let ours = [
            self.spec.server.as_deref(),
            Some(self.cluster.server()),
            is_own.then_some(IN_CLUSTER),
        ];
        let is_ours = |url: &&String| {
            (ours.iter().flatten()).any(|it| it.trim_end_matches('/') == url.trim_end_matches('/'))
        };
        if let Some(server) = cluster.server.as_ref().filter(|it| !is_ours(it)) {
            let server = belay_fetch::shown_url(server);
            bail!("it is for the cluster at {server}; if that is this one, say so in spec.server");
        }
        Ok(())
    }

    fn own(&self, stack: &Stack, app: &belay_stack::App) -> Own {
        let member = &app.member;
        let mut origin = match app.has_objects() && hosted::uses_files(member) {
            true => self.origin.clone(),
            false => Origin::Inline(Default::default()),
        };
        // Its signature has been checked, and may have been on a tag.
        if let Origin::Git(git) = &mut origin {
            git.verification = None;
        }
        hosted::pin(&mut origin, &self.source.revisions.concat());
        let needs = needs(stack, app).into_iter().map(|it| &stack.apps[it]);
        let identity = run::Identity {
            name: stack.name.clone(),
            environment: stack.environment.clone(),
            namespace: self.spec.default_namespace.clone(),
        };
        // No App is of that name, so it waits.
        let name = |it: &belay_stack::App| match self.is_here(&it.member.cluster) {
            Ok(()) if records::App::new(it.name(), self.namespace_of(it)).is_ok() => {
                self.name_of(it)
            }
            _ => format!("{}.refused", self.ctx.object.name()),
        };
        Own {
            record_name: app.name().into(),
            fetch: sparse([origin]),
            deploy: sparse(&member.spec.options),
            depends_on: needs.map(|it| Dependency { name: name(it) }).collect(),
            member: MemberSpec {
                stack: match app.namespace() {
                    Some(_) => identity.label(),
                    None => identity.label_within(self.cluster.default_namespace()),
                },
                namespace: self.namespace_of(app).into(),
                keys_secret_name: self.spec.sops.as_ref().map(|it| it.secret_ref.name.clone()),
                service_account: member.service_account.clone(),
                standing: match member.presence {
                    Presence::Skipped => Some(Standing::Skipped),
                    Presence::Absent => Some(Standing::Absent),
                    Presence::Deployed | Presence::OnRequest => None,
                },
                stays: member.stays.clone().filter(|_| !app.is(Presence::Absent)),
                parent: (member.parent.as_ref()).map(|id| {
                    let parent = stack.apps.iter().find(|it| it.member.id == *id);
                    parent.map_or_else(|| id.clone(), name)
                }),
                on_request: app.is(Presence::OnRequest).then_some(true),
                ..MemberSpec::default()
            },
        }
    }

    /// Of the members, and of the Apps that have left and so render nothing.
    async fn holdings(
        &self,
        reading: &Reading,
        mut objects: BTreeMap<String, Option<BTreeSet<ObjectId>>>,
    ) -> Result<Vec<Holdings>> {
        let left = self
            .existing
            .iter()
            .filter(|it| !objects.contains_key(it.0));
        let mut all = Vec::from_iter(left.map(|(name, it)| (name, &it.own)));
        all.extend(reading.members.iter().map(|(name, own)| (name, own)));
        let jobs = Vec::from_iter(all.into_iter().map(|(name, own)| {
            let renders = objects.remove(name).unwrap_or(Some(BTreeSet::new()));
            async move {
                let app = records::App::new(&own.record_name, &own.member.namespace)?;
                let has = self.inventory(own, app.clone()).await;
                anyhow::Ok(Holdings {
                    name: name.clone(),
                    title: own.title(),
                    label: app.label(),
                    renders,
                    has: has
                        .with_context(|| format!("cannot read the records of {}", own.title()))?,
                })
            }
        }));
        stream::iter(jobs)
            .buffered(INVENTORIES_AT_ONCE)
            .try_collect()
            .await
    }

    /// An app that may not read its records cannot delete anything either.
    async fn inventory(&self, own: &Own, app: records::App) -> Result<BTreeSet<ObjectId>> {
        let Ok(identity) = own.member.identity(self.identity.clone()) else {
            return Ok(BTreeSet::new());
        };
        let read = async {
            let connection = (self.ctx.runtime.identities.connect(&identity, self.ctx)).await?;
            let store = Store {
                cluster: connection.cluster(),
                app,
            };
            let inventory = store.inventory(&mut store.head().await?).await?;
            anyhow::Ok(inventory.entries.into_iter().map(|it| it.id).collect())
        };
        let is_refusal = |it: &belay_cluster::Error| it.has_code(403) || it.has_code(404);
        match read.await {
            Err(error) if error.downcast_ref().is_some_and(is_refusal) => Ok(BTreeSet::new()),
            read => read,
        }
    }
}

/// In place of one that a deploy passes over, an app waits for what that one needs.
fn needs(stack: &Stack, app: &belay_stack::App) -> BTreeSet<usize> {
    let (mut seen, mut open) = (BTreeSet::new(), app.needs.clone());
    let counts = |at: &usize| stack.apps[*at].has_objects() || app.is(Presence::Absent);
    while let Some(at) = open.pop() {
        if seen.insert(at) && !counts(&at) {
            open.extend(&stack.apps[at].needs);
        }
    }
    seen.into_iter().filter(counts).collect()
}

fn problem(member: &Member, rendered: &Rendered) -> Option<String> {
    let lacks = Vec::from_iter(member.incomplete.iter().chain(&rendered.lacks).cloned());
    let lacks = (!lacks.is_empty()).then(|| format!("it is incomplete: {}", lacks.join("; ")));
    (member.error.clone().or(lacks)).filter(|_| member.presence != Presence::Skipped)
}

/// As a deploy would place them.
fn ids_of(
    member: &Member,
    rendered: &Rendered,
    own: &Own,
    discovery: &Discovery,
) -> Option<BTreeSet<ObjectId>> {
    let mut target = member.spec.target.clone();
    (target.default_namespace).get_or_insert_with(|| own.member.namespace.clone());
    let mut placement = Options::of(target, Default::default()).planning.placement;
    if let Some(namespace) = &member.spec.target.release_namespace {
        placement.default_namespace.clone_from(namespace);
    }
    let mut documents = Vec::from_iter(rendered.split(member).0.into_iter().cloned());
    belay_directives::place(&mut documents, &placement, discovery).ok()?;
    Some(documents.iter().map(|it| it.object.id()).collect())
}

/// Stands for all but the source that calls for another read at once.
pub fn trigger(ctx: &ReconcileContext, secrets: [&str; 2]) -> String {
    let annotations = ctx.object.at(&["metadata", "annotations"]);
    digest(&json!([ctx.object.generation(), annotations, secrets]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_stays_valid_and_apart() {
        assert_eq!(app_name("fleet", "shop", "web"), "fleet.web.shop");
        let long = "a.".repeat(95) + "a";
        let [one, other] = ["one", "other"].map(|it| app_name("fleet", it, &long));
        assert_ne!(one, other);
        assert!(records::App::new(&format!("{one}-12345678"), "any").is_ok());
    }
}

//! Finds out what applying one manifest would do, by dry runs.

use std::collections::HashSet;
use std::sync::Arc;

use belay_cluster::records::{APP_LABEL, RECORD_LABEL};
use belay_cluster::{Mode, Preconditions, Refusal};
use belay_manifest::{FieldSet, Object, ObjectId, Redactor};
use belay_readiness::futile_images;

use super::{allocations, immutable};
use crate::plan::change::content;
use crate::plan::data::CONSENT_HINT;
use crate::plan::data::kinds::is_store;
use crate::plan::project::{project, prune};
use crate::plan::{Member, Owner, PlanOptions, ownership, rebase};
use crate::{Engine, MOST_CONFLICTS, Op, Problem, UpdateStrategy};

const TAKE_HINT: &str = "to take an object from its owner, stop that from deploying it and pass --dangerous-override-ownership-of-existing-resources";
const REPLACE_HINT: &str = "to have the object deleted and made anew, annotate it `belay.dev/update-strategy: fallback-on-replace`";
const QUOTE_HINT: &str =
    "quote the value: YAML reads numbers, and yes, no, on and off, as other types than text";

pub enum Setback {
    Cluster(belay_cluster::Error),
    /// With the fields that may not change.
    Immutable(belay_cluster::Error, Vec<String>),
    /// The server would take these images of a pod, and they would never run.
    Futile(Vec<String>),
    NotOurs(String),
    DataLoss(String),
    /// One of the app's own rules broke.
    Rule(String),
}

impl From<belay_cluster::Error> for Setback {
    fn from(error: belay_cluster::Error) -> Self {
        Self::Cluster(error)
    }
}

impl Setback {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Cluster(error) | Self::Immutable(error, _) => error.refusal(),
            Self::Futile(_) | Self::NotOurs(_) | Self::DataLoss(_) | Self::Rule(_) => None,
        }
    }

    pub fn problem(&self, member: &Member, secrets: &Redactor) -> Problem {
        let (message, hint) = match self {
            Self::NotOurs(message) => (
                message.clone(),
                member
                    .live
                    .as_ref()
                    .is_some_and(|live| live.label(RECORD_LABEL).is_none())
                    .then_some(TAKE_HINT),
            ),
            Self::Futile(fields) => (
                immutable::describe(fields, "Kubernetes does not run that container again"),
                Some(REPLACE_HINT),
            ),
            Self::Rule(message) => (secrets.text(message), None),
            Self::DataLoss(message) => (message.clone(), Some(CONSENT_HINT)),
            Self::Immutable(error, fields) => (
                immutable::describe(fields, &error.explain_without(secrets)),
                // For stored data, replacing it is no advice to give.
                (!is_store(member.object())).then_some(REPLACE_HINT),
            ),
            Self::Cluster(error) => {
                let message = error.explain();
                let needs_quotes = message.contains("expected string, got")
                    || message.ends_with("of type string")
                    || message.contains("must be of type string");
                (
                    error.explain_without(secrets),
                    error.hint().or(needs_quotes.then_some(QUOTE_HINT)),
                )
            }
        };
        Problem {
            hint,
            ..member.problem(message)
        }
    }
}

pub struct Examiner<'a> {
    pub engine: &'a Engine,
    pub options: &'a PlanOptions,
    pub key: [u8; 64],
    pub owner: Owner,
    /// The custom resources that the plan itself writes or deletes.
    pub custom_members: HashSet<ObjectId>,
}

impl Examiner<'_> {
    /// Sets the member's operation, even if the server refuses it.
    pub async fn examine(&self, member: &mut Member) -> Result<(), Setback> {
        if member.wanted.is_none() {
            return self.examine_delete(member).await;
        }
        if member.op == Op::Run {
            return self.examine_hook(member).await;
        }
        member.notes.clear();
        let (cluster, served) = (&self.engine.store.cluster, self.engine.served_scope(member));
        let (mut looked, mut conflicts) = (member.live.is_some(), 0);
        loop {
            if self.is_shared(member) {
                (member.op, member.entry, member.after) = (Op::Skip, None, None);
                return Ok(());
            }
            self.classify(member)?;
            if member.op != Op::Replace && self.leaves_definition(member).await? {
                return Ok(());
            }
            let live = member.live.clone();
            let body = rebase::body(
                member,
                live.as_deref(),
                &self.owner,
                self.engine
                    .discovery
                    .is_scalable(&member.id.group, &member.id.kind),
            )
            .map_err(Setback::Rule)?;
            if self.options.diffs {
                member.after = Some(live.as_ref().map_or_else(
                    || body.clone(),
                    |live| project(live, &body, &self.owned(member, live)),
                ));
            }
            let Some(served) = &served else {
                member.unchecked = Some("its CRD is part of this plan".into());
                return Ok(());
            };
            let result = match member.op {
                Op::Replace => Err(None),
                _ if *served != member.scope => Err(None),
                _ => cluster
                    .apply(&member.scope, &body, Mode::DryRun)
                    .await
                    .map_err(Some),
            };
            match result {
                Ok(after) => return self.accept(member, &body, after).await,
                Err(Some(error)) if error.has_code(409) && conflicts < MOST_CONFLICTS => {
                    conflicts += 1
                }
                // The label found nothing, and the refusal does not say whether the object exists.
                Err(Some(error)) if !looked && !error.has_code(404) => {
                    member.live = cluster.get(served, &member.id.name).await?.map(Arc::new);
                    if member.live.is_none() {
                        return self.refused(member, &body, error).await;
                    }
                    looked = true;
                    continue;
                }
                Err(None) if !looked => {}
                Err(Some(error)) => return self.refused(member, &body, error).await,
                Err(None) if member.op == Op::Replace => return Ok(()),
                Err(None) => {
                    member.unchecked =
                        Some("its version is new to its CRD, which this plan changes".into());
                    return Ok(());
                }
            }
            member.live = cluster.get(served, &member.id.name).await?.map(Arc::new);
            looked = true;
        }
    }

    /// A CRD that is to outlive its app is common ground: whichever app has it, others may use it.
    /// So is a Namespace or CRD that another app of the stack goes on rendering.
    fn is_shared(&self, member: &Member) -> bool {
        let Some(live) = member.live.as_ref().filter(|_| member.is_container()) else {
            return false;
        };
        let siblings = &self.owner.siblings;
        let other = live.label(APP_LABEL).filter(|it| *it != self.owner.label);
        let stays_with = |label: &str| match siblings.apps.contains_key(label) {
            true => !siblings.gives(label, &member.id),
            false => self.options.shares_containers && !self.owner.may_take,
        };
        let is_common = member.is_definition() && member.directives.orphan;
        other.is_some_and(stays_with) || (is_common && self.owner.objection(live).is_some())
    }

    fn classify(&self, member: &mut Member) -> Result<(), Setback> {
        let Some(live) = &member.live else {
            member.op = Op::Create;
            return Ok(());
        };
        if let Some(objection) = self.owner.objection(live) {
            return Err(Setback::NotOurs(objection));
        }
        let (op, note) = match self.owner.rival(live) {
            _ if live.is_being_deleted() => (
                Op::Replace,
                Some("it is being deleted, and is made anew once it has gone".into()),
            ),
            Some(rival) => (Op::Adopt, Some(format!("it is taken from {rival}"))),
            None if self.owner.has_labelled(live) => (Op::Update, None),
            None if self.owner.has(live) => (Op::Adopt, None),
            None => (Op::Adopt, Some("it exists, and belongs to no app".into())),
        };
        (member.op, member.notes) = (op, note.into_iter().collect());
        Ok(())
    }

    async fn accept(
        &self,
        member: &mut Member,
        body: &Object,
        mut after: Object,
    ) -> Result<(), Setback> {
        let Some(live) = member.live.clone() else {
            allocations::keep_given(&mut after, body);
            member.after = self.options.diffs.then_some(after);
            return Ok(());
        };
        after = self.without_leftovers(member, &live, body, after).await;
        if member.op == Op::Update {
            if self.is_same(member, &live, &after) {
                // Fields that are wanted but not yet ours are not in the digest, so it cannot vouch for them.
                self.unchanged(
                    member,
                    &live,
                    ownership::ours(&after)
                        .without(&ownership::ours(&live))
                        .is_empty(),
                );
                return Ok(());
            }
            member.note_rivals(&live, &after);
        }
        member.is_cosmetic = substance(&live) == substance(&after);
        let futile = futile_images(&live, &after);
        member.after = self.options.diffs.then_some(after);
        if !futile.is_empty() {
            if member.directives.update == UpdateStrategy::Apply {
                return Err(Setback::Futile(futile));
            }
            let fields = immutable::list(&futile);
            member.notes.push(format!("it cannot be updated: {fields}"));
        }
        if !futile.is_empty()
            || (member.directives.update == UpdateStrategy::AlwaysReplace
                && may_replace(member)
                && !self.only_changes_hands(member, &live))
        {
            self.check_new_object(member).await?;
            self.replace(member).await?;
        }
        Ok(())
    }

    /// An earlier deployer's fields and a person's pass to us first, which a dry run of the apply
    /// cannot show.
    async fn without_leftovers(
        &self,
        member: &mut Member,
        live: &Object,
        body: &Object,
        applied: Object,
    ) -> Object {
        let mut fields = self.owner.edits(member, live);
        let is_edited = !fields.is_empty();
        if !is_edited && (member.op != Op::Adopt || !self.options.diffs) {
            return applied;
        }
        fields.add(self.owner.inherits(live));
        let mut after = applied.clone();
        prune(&mut after, live, body, &fields);
        let cluster = &self.engine.store.cluster;
        match cluster.update(&member.scope, &after, Mode::DryRun).await {
            Ok(after) => after,
            Err(error) if is_edited && error.refusal().is_some_and(is_about_content) => {
                member.keeps_edits = true;
                let (id, cause) = (&member.id, error.refusal().map(|it| it.fields.join(", ")));
                self.engine.events.warn(format!(
                    "{id} keeps an edit by hand, as the server refuses to undo it: [{}]",
                    cause.unwrap_or_default()
                ));
                applied
            }
            Err(_) => after,
        }
    }

    /// Taking over a predecessor's object is no reason to make it anew.
    fn only_changes_hands(&self, member: &Member, live: &Object) -> bool {
        let Ok(body) = rebase::body(member, Some(live), &self.owner, false) else {
            return false;
        };
        // A new annotation, such as a nonce, is how a manifest asks to be made anew.
        let annotations = body.strings(&["metadata", "annotations"]);
        member.op == Op::Adopt
            && self.owner.has(live)
            && annotations
                .into_iter()
                .all(|(key, value)| live.annotation(key) == Some(value))
            && substance(live) == substance(&project(live, &body, &FieldSet::default()))
    }

    fn is_same(&self, member: &Member, live: &Object, after: &Object) -> bool {
        let same_input = member
            .entry
            .as_ref()
            .is_some_and(|entry| entry.input == member.input);
        let [live, after] = [live, after].map(|state| {
            let mut state = content(state);
            self.owner.policy.exclude(&mut state, same_input);
            state
        });
        live == after
    }

    /// The fields that will be ours when the apply is sent.
    pub(super) fn owned(&self, member: &Member, live: &Object) -> FieldSet {
        let mut fields = self.owner.fields(live);
        fields.add(member.blockers.clone());
        fields.add(self.owner.edits(member, live));
        fields
    }

    fn unchanged(&self, member: &mut Member, live: &Object, digest_vouches: bool) {
        let mut entry = member.entry_for(live, &self.key);
        entry.finished = member
            .entry
            .as_ref()
            .is_some_and(|old| old.finished && old.uid == entry.uid);
        if !digest_vouches {
            entry.applied.clear();
        }
        (member.op, member.after, member.entry) = (Op::Unchanged, None, Some(entry));
    }

    async fn refused(
        &self,
        member: &mut Member,
        body: &Object,
        error: belay_cluster::Error,
    ) -> Result<(), Setback> {
        let (Some(refusal), live) = (error.refusal(), member.live.clone()) else {
            return Err(error.into());
        };
        if self.options.preview && refusal.is_lack_of_rights() {
            match &live {
                Some(live)
                    if self.is_same(
                        member,
                        live,
                        &project(live, body, &self.owned(member, live)),
                    ) =>
                {
                    self.unchanged(member, live, false)
                }
                _ => {}
            }
            member.unchecked = Some("compared locally, as you may not dry-run it".into());
            return Ok(());
        }
        let Some(live) = live.filter(|_| {
            refusal.code == 422 && !refusal.message.contains("ValidatingAdmissionPolicy")
        }) else {
            return Err(error.into());
        };
        // Would the apply pass once the fields in its way are ours to remove?
        member.blockers = ownership::blockers(refusal, &live, body);
        let is_edited = !self.owner.edits(member, &live).is_empty();
        if member.op == Op::Adopt || is_edited || !member.blockers.is_empty() {
            let projected = project(&live, body, &self.owned(member, &live));
            match self
                .engine
                .store
                .cluster
                .update(&member.scope, &projected, Mode::DryRun)
                .await
            {
                Ok(after) => {
                    member.note_rivals(&live, &after);
                    member.after = self.options.diffs.then_some(after);
                    return Ok(());
                }
                Err(_) => member.blockers = FieldSet::default(),
            }
        }
        if let Some(after) = self.past_additions(member, &live, body, refusal).await {
            member.note_rivals(&live, &after);
            member.after = self.options.diffs.then_some(after);
            return Ok(());
        }
        let wanted = project(&live, body, &self.owned(member, &live));
        let fields = immutable::fields(refusal, &live, &wanted);
        // A manifest that is valid by itself was refused for being a change.
        match self.check_new_object(member).await {
            Err(setback) if member.directives.update != UpdateStrategy::Apply => Err(setback),
            Err(_) => Err(error.into()),
            Ok(()) if !may_replace(member) => Err(error.into()),
            Ok(())
                if matches!(
                    member.directives.update,
                    UpdateStrategy::Apply | UpdateStrategy::Never
                ) =>
            {
                Err(Setback::Immutable(error, fields))
            }
            Ok(()) => {
                member.notes.push(format!(
                    "it cannot be updated: {}",
                    immutable::list(&fields)
                ));
                self.replace(member).await
            }
        }
    }

    /// Whether the manifest could be created once the live object had gone.
    pub(super) async fn check_new_object(&self, member: &Member) -> Result<(), Setback> {
        // The server validates before it looks for clashes with what exists, the old object included.
        let is_clash =
            |refusal: &Refusal| refusal.code == 409 || refusal.message.contains("exceeded quota");
        let mut object = member.object().clone();
        if let Some(live) = &member.live {
            allocations::drop_held(&mut object, live);
        }
        match self
            .engine
            .store
            .cluster
            .create(&member.scope, &object, Mode::DryRun)
            .await
        {
            Err(error) if !error.refusal().is_some_and(is_clash) => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn replace(&self, member: &mut Member) -> Result<(), Setback> {
        member.op = Op::Replace;
        self.examine_delete(member).await
    }

    pub(super) async fn examine_delete(&self, member: &mut Member) -> Result<(), Setback> {
        if self.options.diffs && member.op == Op::Delete {
            member.after = Some(Object::default());
        }
        match self
            .engine
            .store
            .cluster
            .delete(
                &member.scope,
                &member.id.name,
                &Preconditions::default(),
                Mode::DryRun,
            )
            .await
        {
            Err(error)
                if self.options.preview
                    && error.refusal().is_some_and(Refusal::is_lack_of_rights) =>
            {
                member.unchecked = Some("you may not dry-run its deletion".into())
            }
            // A Namespace that is already being deleted.
            Err(error) if error.has_code(409) => {}
            other => drop(other?),
        }
        Ok(())
    }
}

impl Member {
    fn note_rivals(&mut self, live: &Object, after: &Object) {
        let rivals = Vec::from_iter(ownership::rivals(live, after));
        if self.op == Op::Update && !rivals.is_empty() {
            let note = format!("it overwrites fields set by {}", rivals.join(", "));
            self.notes.push(note);
        }
    }
}

/// The object is invalid or denied, as opposed to the request being badly timed or not allowed.
fn is_about_content(refusal: &Refusal) -> bool {
    matches!(refusal.code, 400 | 403 | 422) && !refusal.is_lack_of_rights()
}

/// An object without its metadata, but for the labels that set a namespace's pod security.
fn substance(object: &Object) -> Object {
    let mut substance = content(object);
    let security = object
        .strings(&["metadata", "labels"])
        .into_iter()
        .filter(|(key, _)| key.starts_with("pod-security.kubernetes.io/"));
    substance.set(&["metadata"], security.collect::<serde_json::Value>());
    substance
}

/// Replacing a Namespace or a CRD would take all its objects with it.
fn may_replace(member: &Member) -> bool {
    !member.is_container()
}

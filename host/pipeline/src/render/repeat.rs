//! Renders for an app, and decides whether the clock, the revision and random triggers move on.
//!
//! They move on when the input changes. For a person's deploy they also do so if a template uses
//! them to force a change. Otherwise the last render's clock and revision are used again, so that
//! a deploy with nothing new to say comes out as the last one did.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, mpsc};

use anyhow::{Result, ensure};
use belay_cluster::records::{InstallOnly, LastRender, RenderDigests, RenderMemory};
use belay_directives::{Placement, place};
use belay_engine::{Event, Events};
use belay_manifest::{Document, Object, ObjectId, Redactor, digest};
use jiff::Timestamp;
use serde_json::json;

use super::ciphertext::leaves;
use super::locations::Layout;
use super::remembered::{decoded, secret_data};
use super::triggers::{self, Trigger};
use super::{Lookups, Renderer, Rendering, Target, clock, restarts, rotation};

const MAX_LOOKED_UP_BYTES: usize = 128 << 10;

/// When templates get to force a change, as with the time in a pod's annotation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Renewal {
    /// For runs that nobody has asked for, and that come again and again.
    #[default]
    WithNewInput,
    EachDeploy,
}

pub struct AppRender {
    /// Its label.
    pub app: String,
    pub renderer: Renderer,
    /// With the present time and the next revision.
    pub target: Target,
    pub renewal: Renewal,
    pub lookups: Arc<Lookups>,
    pub placement: Placement,
    pub memory: RenderMemory,
    /// Patterns of the remembered keys whose values are to be made anew.
    pub rotate: Vec<String>,
    /// So are the passwords that are made of the time.
    pub renews_time: bool,
    /// The app's objects, and whether each is known to have been applied.
    pub recorded: HashMap<ObjectId, bool>,
    /// The manifests that another tool applied, if the app is being taken over from it.
    pub inherited: Vec<Object>,
    /// An earlier attempt at that has failed.
    pub has_failed: bool,
    /// The app has been rolled back since the last render.
    pub is_rolled_back: bool,
    pub runs_chart_hooks: bool,
}

/// One render, of perhaps several that are tried.
pub struct Draft {
    pub rendering: Rendering,
    pub documents: Vec<Document>,
    /// Why objects change although their input may not have.
    pub reasons: Vec<(ObjectId, String)>,
    pub install_only: Vec<InstallOnly>,
    /// Held back until it is chosen.
    events: Vec<Event>,
}

impl AppRender {
    /// Brings `memory` up to date. Blocks while plugins run.
    pub fn run(&mut self) -> Result<Draft> {
        let has_templaters = self.renderer.has_templaters();
        ensure!(
            has_templaters || self.rotate.is_empty(),
            "--rotate needs a templater that remembers values"
        );
        if self.rotate.iter().any(|it| it == clock::ROTATION) {
            self.rotate.retain(|it| it != clock::ROTATION);
            (self.renews_time, self.memory.steady_time) = (true, None);
            self.memory.kept_times.clear();
        }
        let before = (self.memory.last.clone(), self.memory.steady_time);
        let mut draft = if !has_templaters {
            self.draft(&self.target)?
        } else if !self.rotate.is_empty() || self.renews_time {
            self.rotated()?
        } else if self.renewal == Renewal::WithNewInput {
            self.repeated().map_or_else(|| self.anew(false), Ok)?
        } else {
            self.anew(!self.is_rolled_back)?
        };
        self.emit(std::mem::take(&mut draft.events));
        // A deploy with no change writes nothing.
        match self.memory.last == before.0 {
            true => self.memory.steady_time = before.1,
            false => self.note_lasting(&draft),
        }
        draft.layout().record(&mut self.memory.locations);
        self.note_displaced(&draft);
        // Those of the app's own Secrets are learnt from the live ones.
        let own: BTreeSet<_> = draft.secrets().flat_map(text_values).collect();
        let secrets = self.lookups.secrets();
        let looked_up = (secrets.iter().flat_map(text_values)).filter(|it| !own.contains(it));
        keep_copied(&mut self.memory.looked_up, looked_up, &draft);
        let decrypted = draft.rendering.decrypted.values.iter().cloned();
        let given = match draft.rendering.decrypted.is_from_reader {
            true => super::hidden::long_values(&draft.rendering.hidden),
            false => Vec::new(),
        };
        keep_copied(&mut self.memory.decrypted, decrypted.chain(given), &draft);
        Ok(draft)
    }

    /// The render at the last one's moment, unless the input has changed.
    fn repeated(&mut self) -> Option<Draft> {
        let last = self.memory.last.clone()?;
        let mut target = self.as_at(&last, last.is_upgrade);
        // If it fails, so will the render that follows, unless the old moment was to blame.
        let draft = self.with_values_in_place(self.attempt(&target).0.ok()?, &target);
        if self.meets_others_passwords(&draft) {
            return None;
        }
        let draft = match self.same_as(&last, draft) {
            Ok(draft) => draft,
            // Only what lookups find has changed. That makes an upgrade, but forces nothing.
            Err(draft) if last.parts.as_ref()?.input == draft.digests().input => {
                target.is_upgrade = self.target.is_upgrade;
                target.remembered = draft.rendering.remembered;
                self.attempt(&target).0.ok()?
            }
            Err(_) => return None,
        };
        Some(self.chosen(draft, &target))
    }

    fn rotated(&mut self) -> Result<Draft> {
        let before = self.target.remembered.clone();
        self.start_rotation()?;
        let draft = self.anew(false)?;
        rotation::check(&self.rotate, &before, &draft)?;
        Ok(draft)
    }

    /// The render at the present moment or, if it `may_repeat` and nothing forces a change, at the last.
    fn anew(&mut self, may_repeat: bool) -> Result<Draft> {
        let Some(last) = self.memory.last.clone() else {
            let mut draft = self.keeping_live_values(&self.inherited)?;
            let is_timed = self.keep_live_times(&mut draft)?;
            // Pods still have to pick up settings that change in a takeover.
            if self.changes_settings(&draft)? {
                self.target.remembered = draft.rendering.remembered.clone();
                draft = self.with_random_triggers_renewed(draft).0;
            }
            self.hold_still(&mut draft)?;
            if is_timed {
                self.memory.steady_time = self.target.now;
            }
            return Ok(self.chosen(draft, &self.target.clone()));
        };
        let is_takeover = !self.inherited.is_empty();
        if is_takeover {
            self.memory.kept_fields.clear();
        }
        let present = self.with_values_in_place(self.draft(&self.target)?, &self.target);
        let present = self.keeping_passwords(present)?;
        let then = Target {
            remembered: present.rendering.remembered.clone(),
            ..self.as_at(&last, self.target.is_upgrade)
        };
        // Most charts read neither the clock nor the revision, and need no second render.
        let frozen = match present.is_as(&last) {
            true => None,
            false => self.attempt(&then).0.ok(),
        };
        if self.memory.steady_time.is_none()
            && !self.renews_time
            && (frozen.as_ref()).is_some_and(|it| self.has_passwords_of(last.now, it, &present))
        {
            self.memory.steady_time = Some(last.now);
            return self.anew(may_repeat);
        }
        let of_clock = (frozen.iter()).flat_map(|frozen| {
            triggers::of_clock([&frozen.documents, &present.documents], then.is_upgrade)
        });
        let mut reasons = explain(of_clock.collect(), "the time or the revision");
        let (mut draft, of_random) = self.with_random_triggers_renewed(present);
        reasons.extend(explain(of_random, "a random value"));

        if is_takeover {
            // It has to see all that the time reaches.
            let steady_time = self.memory.steady_time.take();
            self.hold_still(&mut draft)?;
            self.memory.steady_time = steady_time;
            return Ok(self.chosen(draft, &self.target.clone()));
        }
        let repeat = frozen.filter(|_| may_repeat);
        let draft = match repeat.and_then(|it| self.same_as(&last, it).ok()) {
            Some(repeat) if reasons.is_empty() => self.chosen(repeat, &then),
            _ => self.chosen(draft, &self.target.clone()),
        };
        reasons.retain(|(id, _)| draft.reasons.iter().all(|(named, _)| named != id));
        reasons.extend(draft.reasons);
        Ok(Draft { reasons, ..draft })
    }

    fn as_at(&self, last: &LastRender, is_upgrade: bool) -> Target {
        Target {
            now: Some(last.now),
            revision: last.revision,
            is_upgrade,
            ..self.target.clone()
        }
    }

    /// `draft` if it comes to what the last render did, and else as the error.
    fn same_as(&self, last: &LastRender, mut draft: Draft) -> Result<Draft, Box<Draft>> {
        if !draft.is_as(last) {
            let kept = self.checksums_of_the_install(&draft, &self.as_at(last, last.is_upgrade));
            restarts::keep_fields(&mut draft.documents, &kept);
        }
        match draft.is_as(last) {
            true => Ok(draft),
            false => Err(Box::new(draft)),
        }
    }

    /// Records `draft`, the render for `target`, as the last one.
    fn chosen(&mut self, mut draft: Draft, target: &Target) -> Draft {
        // A deploy with no change writes nothing, not even what an earlier release left out.
        let is_recorded = (self.memory.last.as_ref()).is_some_and(|last| match self.renewal {
            Renewal::EachDeploy => draft.is_as(last),
            Renewal::WithNewInput => draft.digest() == last.digest,
        });
        if !is_recorded {
            self.memory.last = Some(LastRender {
                digest: draft.digest(),
                now: target.now.unwrap_or_else(Timestamp::now),
                is_upgrade: target.is_upgrade,
                revision: target.revision,
                parts: Some(draft.digests()),
            });
        }
        if !target.is_upgrade {
            draft.install_only = self.install_only(&draft, target);
        }
        draft
    }

    fn with_values_in_place(&self, draft: Draft, target: &Target) -> Draft {
        let (layout, recorded) = (draft.layout(), &self.memory.locations);
        let mismatches = layout.mismatches(recorded).len();
        if mismatches == 0 {
            return draft;
        }
        let target = Target {
            remembered: layout.with_keys_swapped(recorded),
            ..target.clone()
        };
        // It is no better if the template has come to put one value in two places.
        let is_better = |swapped: &Draft| swapped.layout().mismatches(recorded).len() < mismatches;
        (self.attempt(&target).0.ok().filter(is_better)).unwrap_or(draft)
    }

    pub(super) fn draft(&self, target: &Target) -> Result<Draft> {
        let (draft, unsaid) = self.attempt(target);
        self.emit(unsaid);
        draft
    }

    /// Also returns what was said on the way to a failure.
    pub(super) fn attempt(&self, target: &Target) -> (Result<Draft>, Vec<Event>) {
        let whole = |target: &Target| {
            let (mut draft, said) = self.render_once(target);
            if let Ok(draft) = &mut draft {
                self.keep_guarded(draft, target);
            }
            (draft, said)
        };
        let now = self.memory.steady_time;
        if now.is_none() || now == target.now {
            return whole(target);
        }
        let mut steady = match whole(&Target {
            now,
            ..target.clone()
        }) {
            (Ok(steady), _) => steady,
            failure => return failure,
        };
        let (present, said) = whole(&Target {
            remembered: steady.rendering.remembered.clone(),
            ..target.clone()
        });
        let draft = present.map(|present| {
            clock::move_triggers(&mut steady.documents, &present.documents);
            steady
        });
        (draft, said)
    }

    pub(super) fn render_once(&self, target: &Target) -> (Result<Draft>, Vec<Event>) {
        let (sender, said) = mpsc::channel();
        let renderer = Renderer {
            events: Events::new(move |event| drop(sender.send(event))),
            ..self.renderer.clone()
        };
        let draft = renderer.render(target).and_then(|rendering| {
            let mut documents = renderer.objects(&rendering)?;
            place(&mut documents, &self.placement, &self.lookups.discovery)?;
            let reasons = self.generate_names(&mut documents, target);
            clock::keep_times(&mut documents, &self.memory.kept_times);
            restarts::keep_fields(&mut documents, &self.memory.kept_fields);
            Ok(Draft {
                rendering,
                documents,
                reasons,
                install_only: Vec::new(),
                events: said.try_iter().collect(),
            })
        });
        (draft, said.try_iter().collect())
    }

    fn emit(&self, events: Vec<Event>) {
        events
            .into_iter()
            .for_each(|event| self.renderer.events.emit(event));
    }
}

impl Draft {
    pub(super) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.documents.iter().map(|document| &document.object)
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &Object> {
        self.objects().filter(|object| object.is_secret())
    }

    fn layout(&self) -> Layout<'_> {
        Layout::of(&self.rendering.remembered, self.secrets())
    }

    /// Of what went in and what came out.
    fn digest(&self) -> String {
        let objects = self.objects().map(|it| digest(&it.0));
        digest(&self.rendering.read.iter().cloned().chain(objects).collect())
    }

    fn digests(&self) -> RenderDigests {
        let rendering = &self.rendering;
        let values = rendering.values.iter().map(|it| {
            let merged = it.with_defaults.as_ref().or(it.merged.as_ref());
            merged.map_or_else(|| digest(&json!(it.layers)), digest)
        });
        RenderDigests {
            input: digest(&json!([rendering.read, rendering.seen])),
            values: digest(&json!([rendering.chart, Vec::from_iter(values)])),
            objects: digest(&self.objects().map(|it| digest(&it.0)).collect()),
        }
    }

    /// A comment, or a file that no template uses, is no change.
    fn is_as(&self, last: &LastRender) -> bool {
        self.digest() == last.digest
            || last.parts.as_ref().is_some_and(|then| {
                let now = self.digests();
                (&now.values, &now.objects) == (&then.values, &then.objects)
            })
    }
}

fn explain(triggers: Vec<Trigger>, cause: &str) -> Vec<(ObjectId, String)> {
    let reason = |it: Trigger| (it.object, it.field.explain(cause));
    triggers.into_iter().map(reason).collect()
}

/// Adds those of `values`, from other Secrets or decrypted files, that were copied into objects that
/// are not Secrets. They have to stay hidden in later runs too, when their source may have changed.
fn keep_copied(kept: &mut Vec<String>, values: impl Iterator<Item = String>, draft: &Draft) {
    let foreign: BTreeSet<_> = values.filter(|value| !kept.contains(value)).collect();
    if foreign.is_empty() {
        return;
    }
    // Only the strings that hold some value are searched for each.
    let (mut any, mut strings) = (Redactor::default(), BTreeSet::new());
    (foreign.iter()).for_each(|value| any.learn_value(value.as_bytes()));
    for object in draft.objects().filter(|it| !it.is_secret()) {
        leaves(&object.0, &mut |it| {
            strings.extend(any.finds_any_in(&it).then_some(it))
        });
    }
    let text = Vec::from_iter(strings).join("\n");
    kept.extend(foreign.into_iter().filter(|value| {
        let mut redactor = Redactor::default();
        redactor.learn_value(value.as_bytes());
        redactor.finds_any_in(&text)
    }));
    let mut excess =
        (kept.iter().map(String::len).sum::<usize>()).saturating_sub(MAX_LOOKED_UP_BYTES);
    kept.retain(|oldest| {
        let is_kept = excess == 0;
        excess = excess.saturating_sub(oldest.len());
        is_kept
    });
}

fn text_values(secret: &Object) -> Vec<String> {
    let values = secret_data(secret).into_values();
    values.filter_map(|encoded| decoded(&encoded)).collect()
}

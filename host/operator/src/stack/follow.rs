//! Polls a Stack's sources, and reads it again when that may give something else.
//!
//! Each change to an App brings a reconcile, so most of them must cost no request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use belay_dialects::recipe::Recipe;
use belay_pipeline::input::{Content, Sources};
use belay_spec::AppSpec;
use serde_json::{Value, json};

use super::decide::{Existing, Reading};
use super::definition::{SOURCES, Spec};
use super::parcels::Parcels;
use super::read::{self, Followed, Read};
use crate::app::gate::Gate;
use crate::app::{Connection, Failure, Identity, common, member, sources_for};
use crate::metrics::AppSeries;
use crate::runtime::{ReconcileContext, Requeue};

/// No watch tells when something changes that the reader has looked up.
const READ_LASTS: Duration = Duration::from_mins(10);
const MAX_MESSAGE_BYTES: usize = 4000;

#[derive(Default)]
pub struct Follower {
    /// Unless the last attempt has failed.
    pub reading: Option<Reading>,
    pub failure: Option<Failure>,
    /// The names of the members' Secrets.
    pub secrets: BTreeSet<String>,
    trigger: String,
    /// Of the source that was last read, with or without success.
    fingerprint: String,
    followed: Vec<Followed>,
    next_poll: Option<Instant>,
    next_read: Option<Instant>,
    /// Attempts in a row that have failed, or lacked something.
    setbacks: u32,
    /// Kept for its token.
    connection: Option<Arc<Connection>>,
}

/// What can be known without asking the source.
struct Given {
    identity: Identity,
    source: AppSpec,
    login: Option<Content>,
    keys: Content,
}

fn is_due(time: Option<Instant>) -> bool {
    time.is_none_or(|it| it <= Instant::now())
}

fn time_of(next: Requeue) -> Option<Instant> {
    match next {
        Requeue::After(delay) => Instant::now().checked_add(delay),
        Requeue::OnChange => None,
    }
}

impl Given {
    async fn of(ctx: &ReconcileContext, spec: &Spec) -> Result<Self> {
        let (stack, step) = (&ctx.object, ctx.object.at(&["spec", "source"]));
        Gate::of(stack)?;
        crate::native::check_identity(stack)?;
        ensure!(
            SOURCES.iter().any(|it| step[it].is_object()),
            "spec.source needs one of {}",
            SOURCES.join(", ")
        );
        let source =
            Recipe::read(&json!({"fetch": [step]})).and_then(|it| it.into_spec(Value::Null));
        let source = source.context("spec.source")?;
        let secret = async |name: Option<&String>| match name {
            Some(name) => member::secret(ctx, name).await.map(Some),
            None => Ok(None),
        };
        let login = source.sources.iter().find_map(|it| it.origin.secret_ref());
        let keys = secret(spec.sops.as_ref().map(|it| &it.secret_ref.name)).await?;
        Ok(Self {
            identity: common::identity(stack)?.0,
            login: secret(login.map(|it| &it.name)).await?,
            keys: keys.unwrap_or_default(),
            source,
        })
    }
}

impl Follower {
    pub async fn follow(
        &mut self,
        ctx: &Arc<ReconcileContext>,
        spec: &Spec,
        existing: &BTreeMap<String, Existing>,
        series: &AppSeries,
    ) -> Requeue {
        let given = Given::of(ctx, spec).await;
        let versions = given.as_ref().map_or(["", "none"], |it| {
            [
                it.login.as_ref().map_or("", |it| &it.version),
                &it.keys.version,
            ]
        });
        let trigger = read::trigger(ctx, versions);
        let is_asked = std::mem::replace(&mut self.trigger, trigger) != self.trigger;
        if is_asked {
            (self.next_read, self.setbacks) = (None, 0);
        }
        if is_due(self.next_poll) || is_due(self.next_read) {
            let period = ctx.config().sync_period(spec.sync_period);
            let patience = if is_asked { Duration::ZERO } else { period };
            let (sources, mut reason) = (sources_for(ctx, &ctx.object, patience), "InvalidSpec");
            let attempt = async {
                let poll = self.poll(ctx, spec, given?, &sources, existing, &mut reason);
                belay_budget::apart(Box::pin(poll)).await
            };
            let outcome = attempt.await;
            if let Err(error) = &outcome {
                let message = ctx.redact(&format!("{error:#}"));
                let message = message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].into();
                (self.reading, self.failure) = (None, Some(Failure { reason, message }));
                if reason != "ReadFailed" {
                    self.fingerprint.clear();
                }
            }
            if !matches!(outcome, Ok(false)) {
                self.conclude(series);
            }
            self.next_poll = time_of(Requeue::sync(period));
        }
        let next = self.next_poll.into_iter().chain(self.next_read).min();
        Requeue::After(next.map_or(READ_LASTS, |it| {
            it.saturating_duration_since(Instant::now())
        }))
    }

    fn conclude(&mut self, series: &AppSeries) {
        series.attempts.inc();
        match self.failure {
            Some(_) => series.failures.inc(),
            None => series.successes.inc(),
        };
        // What a member lacks may be about to be deployed by another.
        let is_whole = self.reading.as_ref().is_some_and(|it| it.doubts.is_empty());
        self.setbacks = if is_whole {
            0
        } else {
            self.setbacks.saturating_add(1)
        };
        self.next_read = time_of(match is_whole {
            true => Requeue::sync(READ_LASTS),
            false => Requeue::backoff(self.setbacks, READ_LASTS),
        });
    }

    /// Whether it has read the stack. `reason` is what an error is put down to.
    async fn poll(
        &mut self,
        ctx: &Arc<ReconcileContext>,
        spec: &Spec,
        given: Given,
        sources: &Sources,
        existing: &BTreeMap<String, Existing>,
        reason: &mut &'static str,
    ) -> Result<bool> {
        *reason = "FetchFailed";
        let source = sources.resolve(&given.source, ctx.clone()).await?;
        if source.fingerprint == self.fingerprint && !is_due(self.next_read) {
            let sources = sources.in_stack(source.clone(), Content::default());
            if !self.has_any_moved(&sources.pinning(None)).await {
                return Ok(false);
            }
        } else if source.fingerprint != self.fingerprint && !self.fingerprint.is_empty() {
            self.setbacks = 0;
        }
        *reason = "IdentityFailed";
        let connection = ctx.runtime.identities.connect(&given.identity, ctx).await?;
        *reason = "ReadFailed";
        (self.fingerprint, self.followed) = (source.fingerprint.clone(), Vec::new());
        let origin = given.source.sources.into_iter().next();
        let read = Read {
            ctx,
            spec,
            identity: given.identity,
            cluster: self.connection.insert(connection).cluster(),
            origin: origin.context("it has no source")?.origin,
            source,
            login: given.login,
            keys: given.keys,
            existing,
        };
        let (mut parcels, started) = (Parcels::list(ctx).await?, Instant::now());
        let (reading, followed) = read.run(sources, &mut parcels).await?;
        ctx.runtime.metrics.step_took("read", started.elapsed());
        (self.reading, self.failure) = (Some(reading), None);
        (self.followed, self.secrets) = (followed, parcels.names);
        Ok(true)
    }

    /// A server that is down is no reason to read again.
    async fn has_any_moved(&self, sources: &Sources) -> bool {
        for (parcel, then) in &self.followed {
            if parcel
                .revisions(sources)
                .await
                .is_ok_and(|now| now != *then)
            {
                return true;
            }
        }
        false
    }
}

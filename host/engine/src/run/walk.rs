//! Walks a plan's graph, starting each step as soon as its predecessors allow.
//!
//! The first failure stops new steps. Writes that are on their way are given a
//! moment to answer, so that the result says what was done.

mod hooks;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use belay_cluster::records::{Entry, Lock};
use belay_manifest::Object;
use belay_readiness::{Chain, Intent, Report, State};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{sleep_until, timeout};

use super::diagnose::diagnose;
use super::schedule::Schedule;
use super::screening::suspects;
use super::steps::{Removed, Steps};
use super::waits::{Transition, Waits};
use super::{ApplyOptions, RunOptions, WaitOptions};
use crate::event::Relation;
use crate::observe::Observer;
use crate::order::{Node, Step};
use crate::{CONCURRENCY, Diagnosis, Engine, Event, Failure, LastSeen, Op, Plan};

const DRAIN: Duration = Duration::from_secs(1);
/// How long a failure waits for the children and Events that explain it.
const EXPLAIN: Duration = Duration::from_secs(10);
/// A plan this old may have been overtaken, as while its user was asked.
const STALE: Duration = Duration::from_secs(2);
/// A run this long also watches what was up at first sight.
const LONG_RUN: Duration = Duration::from_secs(1);

/// What a walk did. Members are given by their position in the plan.
#[derive(Default)]
pub struct Progress {
    pub written: BTreeMap<usize, Entry>,
    pub deleted: usize,
    /// No longer in the cluster, or no longer the app's.
    pub left: HashSet<usize>,
    /// Deleted, and held by something.
    pub leaving: HashSet<usize>,
    /// Completed Jobs that will remove themselves.
    pub finished: HashSet<usize>,
    /// The app's own namespace is being deleted, so its lock and records are going.
    pub took_own_records: bool,
    pub started_hooks_early: bool,
    pub interrupted: bool,
    pub stopped: Option<String>,
    pub failures: Vec<Failure>,
    pub reports: Vec<Report>,
    pub last_seen: Vec<LastSeen>,
    pub relations: Vec<Relation>,
}

impl Progress {
    pub fn interrupted() -> Self {
        Self {
            interrupted: true,
            stopped: Some("interrupted".into()),
            ..Self::default()
        }
    }
}

enum Answer {
    Applied(Object),
    Removed(Removed),
    /// Whether there was a hook to delete.
    Cleared(bool),
    Reread(Vec<(usize, Option<Object>)>),
}

type InFlight<'a> = BoxFuture<'a, (Node, usize, Result<Answer, String>)>;

pub struct Walk<'a> {
    engine: &'a Engine,
    plan: &'a Plan,
    lock: Option<&'a Lock>,
    options: &'a WaitOptions,
    apply: &'a ApplyOptions,
    steps: Steps<'a>,
    schedule: Schedule<'a>,
    waits: Waits<'a>,
    in_flight: FuturesUnordered<InFlight<'a>>,
    /// The gate before pruning, while it waits for everything to be up at once.
    settling: Option<Node>,
    /// Kinds of which an object is written, so that their CRDs are waited for in any case.
    written_kinds: HashSet<(&'a str, &'a str)>,
    last_advance: Instant,
    /// The members whose waits have failed or timed out.
    blamed: BTreeSet<usize>,
    /// Deleted to be replaced, and not made anew yet.
    half_replaced: BTreeSet<usize>,
    /// The hooks whose latest run has ended well.
    completed_hooks: BTreeSet<usize>,
    writes: usize,
    progress: Progress,
}

impl<'a> Walk<'a> {
    pub fn new(
        engine: &'a Engine,
        plan: &'a Plan,
        lock: Option<&'a Lock>,
        chain: &'a Chain,
        options: &'a RunOptions,
    ) -> Self {
        let (apply, options) = (&options.apply, &options.wait);
        let cluster = &lock.map_or(&engine.store, Lock::store).cluster;
        let written = plan.members.iter().filter(|member| member.op.is_write());
        let observer = Observer::new(plan, chain, engine.store.cluster.clone());
        Self {
            engine,
            plan,
            lock,
            options,
            apply,
            steps: Steps::new(cluster, plan, engine, apply.timeout),
            schedule: Schedule::new(&plan.graph),
            waits: Waits::new(observer, plan, lock, options, &engine.events),
            in_flight: FuturesUnordered::new(),
            settling: None,
            written_kinds: written.clone().map(|it| it.id.group_kind()).collect(),
            last_advance: Instant::now(),
            blamed: BTreeSet::new(),
            half_replaced: BTreeSet::new(),
            completed_hooks: BTreeSet::new(),
            writes: written.count(),
            progress: Progress::default(),
        }
    }

    pub async fn run(mut self) -> Progress {
        if self.options.enabled {
            let Engine { store, cancel, .. } = self.engine;
            let look = async {
                if self.plan.read_at.elapsed() > STALE {
                    self.waits.observer.refresh(&store.cluster).await;
                }
                self.waits.suspects = suspects(self.plan, &store.cluster).await;
            };
            if cancel.run_until_cancelled(look).await.is_none() {
                return Progress::interrupted();
            }
        }
        let mut watch_all_at = Some(Instant::now() + LONG_RUN);
        let lock = self.lock;
        let mut revoked = std::pin::pin!(async move {
            match lock {
                Some(lock) => lock.revoked().await,
                None => std::future::pending().await,
            }
        });
        loop {
            self.advance();
            let hooks_due = self.break_deadlock();
            if self.has_stopped()
                || self.is_stuck()
                || (self.schedule.is_finished() && self.waits.unmet.is_empty())
            {
                break;
            }
            let deadline = self
                .last_advance
                .checked_add(self.options.timeout)
                .filter(|_| self.waits.unmet.len() > self.waits.holding.len());
            let wake = [deadline, self.waits.next_timer(), watch_all_at, hooks_due]
                .into_iter()
                .flatten()
                .min();
            tokio::select! {
                biased;
                () = self.engine.cancel.cancelled() => self.interrupt("interrupted".into()),
                reason = &mut revoked, if !self.progress.took_own_records => self.interrupt(reason),
                Some(answer) = self.in_flight.next() => self.take_answers(answer),
                () = self.waits.advance() => {}
                () = sleep_until(wake.unwrap_or_else(Instant::now).into()), if wake.is_some() => {}
            }
            let now = Instant::now();
            if watch_all_at.take_if(|when| *when <= now).is_some() {
                self.waits.watch_all();
            }
            if deadline.is_some_and(|deadline| deadline <= now) {
                self.time_out(now);
            }
        }
        self.wind_up().await
    }

    fn has_stopped(&self) -> bool {
        self.progress.stopped.is_some()
            || (!self.progress.failures.is_empty() && !self.apply.keep_going)
            || (!self.blamed.is_empty() && !self.options.keep_going && !self.is_mending())
    }

    /// An object that was broken before the run holds up only what is ordered after it.
    fn is_mending(&self) -> bool {
        let is_untouched = |index: &usize| self.plan.members[*index].op == Op::Unchanged;
        self.progress.written.len() < self.writes && self.blamed.iter().all(is_untouched)
    }

    /// Whether all that is left depends on something that has failed.
    fn is_stuck(&self) -> bool {
        let has_failed = !self.progress.failures.is_empty() || !self.blamed.is_empty();
        has_failed && self.in_flight.is_empty() && self.waits.unmet.is_subset(&self.blamed)
    }

    fn interrupt(&mut self, reason: String) {
        (self.progress.interrupted, self.progress.stopped) = (true, Some(reason));
    }

    fn time_out(&mut self, now: Instant) {
        // What arrived with the deadline may have ended the stall.
        self.advance();
        if !self.has_stopped()
            && now.saturating_duration_since(self.last_advance) >= self.options.timeout
            && !self.waits.unmet.is_empty()
        {
            self.progress.stopped = Some(format!(
                "timed out after {} without progress (--wait-timeout)",
                humantime::format_duration(self.options.timeout)
            ));
            self.blamed
                .extend(self.waits.unmet.difference(&self.waits.holding));
        }
    }

    /// Does all that can be done without waiting.
    fn advance(&mut self) {
        loop {
            self.judge();
            if let Some(node) = self.settling.take_if(|_| self.waits.unmet.is_empty()) {
                self.schedule.finish(node);
            }
            let mut started = false;
            while !self.has_stopped()
                && let Some((node, step)) = self
                    .schedule
                    .next(self.in_flight.len() < self.apply.concurrency.unwrap_or(CONCURRENCY))
            {
                self.start(node, step);
                started = true;
            }
            if !started {
                return;
            }
        }
    }

    fn judge(&mut self) {
        let timer = self.waits.next_timer();
        if !self.waits.has_news() && timer.is_none_or(|when| when > Instant::now()) {
            return;
        }
        // Rules may be plugins, which must not run on an async thread.
        match tokio::task::block_in_place(|| self.waits.judge()) {
            Ok(transitions) => transitions
                .into_iter()
                .for_each(|transition| self.follow(transition)),
            Err(error) => self.progress.stopped = Some(error.to_string()),
        }
    }

    fn follow(&mut self, transition: Transition) {
        match transition {
            Transition::Unblocked(node) => self.schedule.release(node),
            Transition::Finished(node) => self.finish(node),
            Transition::Gone(node, index) => {
                self.progress
                    .left
                    .extend((self.plan.members[index].op != Op::Replace).then_some(index));
                self.finish(node);
            }
            Transition::Failed(index) => drop(self.blamed.insert(index)),
        }
    }

    fn finish(&mut self, node: Node) {
        if let Step::Ready(index) = self.plan.graph.step(node)
            && self.plan.members[index].op == Op::Run
        {
            self.completed_hooks.insert(index);
            self.waits.close(index);
        }
        self.schedule.finish(node);
        self.last_advance = Instant::now();
        self.end_reprieve_at(node);
    }

    fn start(&mut self, node: Node, step: Step) {
        let (members, steps) = (&self.plan.members, self.steps);
        let wanted = |index: usize| self.options.enabled && !members[index].directives.skip_wait;
        let observer = &self.waits.observer;
        let is_going = |index| (observer.object(index)).is_some_and(|it| it.is_being_deleted());
        match step {
            Step::Apply(index) => {
                self.half_replaced.remove(&index);
                self.completed_hooks.remove(&index);
                self.progress.left.remove(&index);
                let member = &members[index];
                let is_anew = matches!(member.op, Op::Replace | Op::Run);
                let live = member.live.clone().filter(|_| !is_anew);
                self.send(node, index, steps.apply(member, live), Answer::Applied);
            }
            Step::Remove(index) => {
                self.half_replaced
                    .extend((members[index].op == Op::Replace).then_some(index));
                self.progress.took_own_records |= members[index].op == Op::Delete
                    && members[index].is_namespace()
                    && members[index].id.name == self.engine.store.app.namespace;
                self.send(node, index, steps.remove(&members[index]), Answer::Removed);
            }
            Step::Clear(index) => {
                self.send(node, index, steps.clear(&members[index]), Answer::Cleared)
            }
            Step::Reread(index) => self.send(node, index, steps.reread(), Answer::Reread),
            Step::Restore(index) => self.restore(index, node),
            Step::Abandon(index) => {
                self.send(node, index, steps.abandon(&members[index]), Answer::Removed)
            }
            Step::Ready(index) if members[index].op == Op::Run => self.await_hook(index, node),
            Step::Ready(index)
                if wanted(index)
                    || members[index].directives.external
                    || members[index]
                        .defined_kind()
                        .is_some_and(|kind| self.written_kinds.contains(&kind)) =>
            {
                self.waits.start(index, node, Intent::Reconcile)
            }
            Step::Gone(index)
                if is_going(index) && (wanted(index) || members[index].op == Op::Replace) =>
            {
                self.waits.start(index, node, Intent::Delete)
            }
            Step::Gone(index)
                if members[index].op == Op::Delete && self.waits.observer.has_gone(index) =>
            {
                self.follow(Transition::Gone(node, index))
            }
            Step::Settled => self.settling = Some(node),
            Step::Ready(_) | Step::Gone(_) | Step::Gate => self.finish(node),
        }
    }

    fn send<T: 'a>(
        &mut self,
        node: Node,
        index: usize,
        write: impl Future<Output = Result<T, String>> + Send + 'a,
        answer: fn(T) -> Answer,
    ) {
        let answered = write.map(move |result| (node, index, result.map(answer)));
        self.in_flight.push(answered.boxed());
    }

    fn take_answers(&mut self, first: (Node, usize, Result<Answer, String>)) {
        let mut next = Some(first);
        while let Some((node, index, answer)) = next {
            match answer {
                Ok(answer) => {
                    self.take_answer(index, answer);
                    self.finish(node);
                }
                Err(message) => {
                    self.half_replaced.remove(&index);
                    self.progress.failures.push(Failure {
                        id: self.plan.members[index].id.clone(),
                        state: State::Failed,
                        message,
                        causes: Vec::new(),
                    })
                }
            }
            next = self.in_flight.next().now_or_never().flatten();
        }
    }

    fn take_answer(&mut self, index: usize, answer: Answer) {
        let (member, events) = (&self.plan.members[index], &self.engine.events);
        let observer = &mut self.waits.observer;
        let mut op = member.op;
        match answer {
            Answer::Applied(object) => {
                let entry = member.entry_for(&object, &self.plan.baseline.vault.key);
                self.progress.written.insert(index, entry);
                let is_new = member.is_made_anew()
                    || (member.live.as_ref()).is_none_or(|it| it.uid() != object.uid());
                observer.record(index, object, false);
                if matches!(op, Op::Run | Op::Unchanged) {
                    op = if is_new { Op::Create } else { Op::Update };
                }
                return events.emit(Event::Wrote {
                    id: member.id.clone(),
                    op,
                });
            }
            Answer::Reread(states) => {
                return states.into_iter().for_each(|(index, state)| match state {
                    Some(object) => observer.record(index, object, false),
                    None => observer.record_gone(index),
                });
            }
            Answer::Cleared(was_deleted) => return self.hook_has_gone(index, was_deleted),
            Answer::Removed(Removed::Gone) => observer.record_gone(index),
            Answer::Removed(Removed::Going(object)) => {
                observer.record(index, object, false);
                self.progress
                    .leaving
                    .extend((op == Op::Delete).then_some(index));
            }
            Answer::Removed(Removed::Disowned) => {
                self.progress.left.insert(index);
                op = Op::Orphan;
            }
            Answer::Removed(Removed::Kept(reason)) => {
                self.progress.took_own_records = false;
                return events.warn(format!("{} is kept: {reason}", member.id));
            }
        }
        if op != Op::Replace {
            self.progress.deleted += 1;
            events.emit(Event::Wrote {
                id: member.id.clone(),
                op,
            });
        }
    }

    /// Another object's failure is no reason to leave this one deleted.
    async fn finish_replacements(&mut self) {
        for index in std::mem::take(&mut self.half_replaced) {
            let member = &self.plan.members[index];
            let may_write = !self.progress.interrupted && self.waits.observer.has_gone(index);
            let apply = self.steps.apply(member, None);
            let made = match may_write {
                true => self.engine.cancel.run_until_cancelled(apply).await,
                false => None,
            };
            match made {
                Some(Ok(object)) => self.take_answer(index, Answer::Applied(object)),
                _ => self.engine.events.warn(format!(
                    "{} was deleted to be replaced, and has not been made anew; deploy again",
                    member.id
                )),
            }
        }
    }

    fn last_seen(&self) -> Vec<LastSeen> {
        let members = self.plan.members.iter().enumerate();
        let seen = members.filter_map(|(index, member)| {
            let object = self.waits.observer.object(index)?;
            let is_kept = member.wanted.is_some() && member.directives.hook.is_none();
            (is_kept && self.plan.owner.has_labelled(object)).then(|| LastSeen {
                scope: member.scope.clone(),
                object: object.clone(),
            })
        });
        seen.collect()
    }

    fn blame_predecessors(&self, failures: &mut [Failure]) {
        for (index, member) in (self.waits.unmet.iter()).map(|it| (*it, &self.plan.members[*it])) {
            let report = self.waits.report(index);
            if let Some(message) = report.and_then(|it| self.plan.blame_predecessor(member, it))
                && let Some(failure) = failures.iter_mut().find(|it| it.id == member.id)
            {
                failure.causes.push(Diagnosis {
                    message,
                    objects: Vec::new(),
                    log: Vec::new(),
                    without_output: None,
                });
            }
        }
    }

    async fn wind_up(mut self) -> Progress {
        let drain = async {
            while let Some(answer) = self.in_flight.next().await {
                self.take_answers(answer);
            }
        };
        // What is still unanswered then is in the inventory, and the next run settles it.
        let _ = timeout(DRAIN, drain).await;
        self.in_flight.clear();
        self.finish_replacements().await;
        let cancel = &self.engine.cancel;
        let explain = async {
            while !self.blamed.iter().all(|it| self.waits.is_explained(*it)) {
                self.waits.observer.advance().await;
                self.judge();
            }
        };
        let _ = timeout(EXPLAIN, cancel.run_until_cancelled(explain)).await;

        // Whoever gives up on a wait wants to know what it was waiting for.
        let awaited = self.waits.unmet.difference(&self.waits.holding);
        // So does one whose wait has failed, of what was a moment from failing too.
        let is_wrong = |it: &Report| !self.blamed.is_empty() && it.verdict.state.is_wrong();
        let others = (awaited.filter(|index| !self.blamed.contains(index)))
            .filter_map(|index| self.waits.report(*index))
            .filter(|report| self.progress.interrupted || is_wrong(report));
        let blamed = others.chain(self.blamed.iter().filter_map(|it| self.waits.report(*it)));
        let mut failures = diagnose(self.engine, &self.plan.redactor, blamed.collect()).await;
        self.blame_predecessors(&mut failures);
        failures.append(&mut self.progress.failures);
        self.clean_up_after_failure().await;
        let removes_itself = |index: &usize| {
            let object = self.plan.members[*index].object();
            let report = self.waits.report(*index);
            report.is_some_and(|report| report.verdict.state == State::Ready)
                && object.group_kind() == ("batch", "Job")
                && object.int(&["spec", "ttlSecondsAfterFinished"]).is_some()
        };
        let finished = self.waits.done().filter(removes_itself).collect();
        Progress {
            failures,
            finished,
            last_seen: self.last_seen(),
            relations: self.waits.observer.relations(),
            reports: self.waits.into_reports(),
            ..self.progress
        }
    }
}

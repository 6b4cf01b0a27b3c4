//! Judges the members that are being waited for, whenever they change or time runs out.
//!
//! A member stays under watch after it is done, so a run does not end, or
//! prune, while something that was up has gone down again.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use belay_cluster::records::Lock;
use belay_manifest::Object;
use belay_readiness::{Depth, Intent, Report, RuleError, State, Verdict};

use super::WaitOptions;
use super::dead_ends::DeadEnds;
use super::deadlock::Standstill;
use super::doubts::Doubts;
use super::patience::{Patience, Standing};
use crate::observe::{Judgement, Observer};
use crate::order::Node;
use crate::{Event, Events, Op, Plan};

/// A plugin may ask to be called again at once, for ever.
const SOONEST_RECHECK: Duration = Duration::from_millis(100);

struct Wait {
    /// The step, until it has finished.
    node: Option<Node>,
    intent: Intent,
    patience: Patience,
    report: Option<Report>,
    incomplete: bool,
    timer: Option<Instant>,
    deadline: Option<Instant>,
    /// When its report last changed.
    changed_at: Instant,
    was_wrong: bool,
}

/// Hooks that the app is waiting for have started before it was up.
#[derive(Clone, Copy)]
pub enum Reprieve {
    WhileTheyRun,
    Until(Instant),
}

pub enum Transition {
    /// The steps after this one may start, though it goes on.
    Unblocked(Node),
    Finished(Node),
    /// Also means that the member has left the cluster.
    Gone(Node, usize),
    Failed(usize),
}

pub struct Waits<'a> {
    pub observer: Observer<'a>,
    dead_ends: DeadEnds<'a>,
    /// The members with a pod that may be in a crash loop.
    pub suspects: HashSet<usize>,
    plan: &'a Plan,
    options: &'a WaitOptions,
    events: &'a Events,
    waits: BTreeMap<usize, Wait>,
    timers: BTreeSet<(Instant, usize)>,
    /// The last verdicts on hooks that have ended.
    closed: Vec<Report>,
    watches_all: bool,
    /// The user has been told why the run goes on after all is ready.
    has_watched: bool,
    run_writes: bool,
    /// The members that are not done.
    pub unmet: BTreeSet<usize>,
    /// Of those, the ones that are up and only have to stay so.
    pub holding: BTreeSet<usize>,
    pub reprieve: Option<Reprieve>,
}

impl<'a> Waits<'a> {
    pub fn new(
        observer: Observer<'a>,
        plan: &'a Plan,
        lock: Option<&'a Lock>,
        options: &'a WaitOptions,
        events: &'a Events,
    ) -> Self {
        Self {
            observer,
            dead_ends: DeadEnds::new(plan, lock, events),
            suspects: HashSet::new(),
            plan,
            options,
            events,
            waits: BTreeMap::new(),
            timers: BTreeSet::new(),
            closed: Vec::new(),
            watches_all: false,
            has_watched: false,
            run_writes: plan.members.iter().any(|member| member.op.is_write()),
            unmet: BTreeSet::new(),
            holding: BTreeSet::new(),
            reprieve: None,
        }
    }

    pub fn start(&mut self, index: usize, node: Node, intent: Intent) {
        let deadline = self
            .options
            .object_timeout
            .and_then(|timeout| Instant::now().checked_add(timeout));
        self.waits.insert(
            index,
            Wait {
                node: Some(node),
                intent,
                patience: Patience::default(),
                report: None,
                incomplete: false,
                timer: None,
                deadline,
                changed_at: Instant::now(),
                was_wrong: false,
            },
        );
        self.unmet.insert(index);
        self.observer.stale.insert(index);
        if self.watches_all && self.observer.can_change(index) {
            self.observer.watch(index);
        }
    }

    /// Stops judging a member that is done for good.
    pub fn close(&mut self, index: usize) {
        self.closed
            .extend(self.waits.remove(&index).and_then(|wait| wait.report));
    }

    /// Watches what was up at first sight too, or has yet to be judged, for a run that turns out to last.
    pub fn watch_all(&mut self) {
        self.watches_all = true;
        for (index, member) in self.plan.members.iter().enumerate() {
            let is_due = self.options.enabled && member.op == Op::Unchanged;
            if (is_due || self.waits.contains_key(&index)) && self.observer.can_change(index) {
                self.observer.watch(index);
            }
        }
    }

    /// Waits until there is something new to judge.
    pub async fn advance(&mut self) {
        tokio::select! {
            biased;
            Some(index) = self.dead_ends.answered() => drop(self.observer.stale.insert(index)),
            () = self.observer.advance() => {}
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(when, _)| *when)
    }

    pub fn has_news(&self) -> bool {
        !self.observer.stale.is_empty()
    }

    pub fn report(&self, index: usize) -> Option<&Report> {
        self.waits.get(&index)?.report.as_ref()
    }

    /// Of each member that is not up; none if a hook, a CRD or a deletion is among them.
    pub fn standstills(&self) -> Option<Vec<Standstill>> {
        let standstill = |index: &usize| {
            let wait = self.waits.get(index)?;
            let (report, trouble) = (wait.report.as_ref()?, wait.patience.troubled_since());
            (wait.intent == Intent::Reconcile && self.observer.can_change(*index))
                .then(|| Standstill::of(report, wait.changed_at, trouble))
        };
        self.unmet
            .difference(&self.holding)
            .map(standstill)
            .collect()
    }

    pub fn is_explained(&self, index: usize) -> bool {
        self.waits.get(&index).is_none_or(|wait| !wait.incomplete)
    }

    /// The members that were waited for and are up now.
    pub fn done(&self) -> impl Iterator<Item = usize> {
        self.waits
            .keys()
            .copied()
            .filter(|index| !self.unmet.contains(index))
    }

    pub fn into_reports(self) -> Vec<Report> {
        self.waits
            .into_values()
            .filter_map(|wait| wait.report)
            .chain(self.closed)
            .collect()
    }

    pub fn judge(&mut self) -> Result<Vec<Transition>, RuleError> {
        let now = Instant::now();
        while let Some((_, index)) = self
            .timers
            .first()
            .copied()
            .filter(|(when, _)| *when <= now)
        {
            self.timers.pop_first();
            self.observer.stale.insert(index);
        }
        let mut transitions = Vec::new();
        for index in std::mem::take(&mut self.observer.stale) {
            transitions.extend(self.judge_one(index, now)?);
        }
        Ok(transitions)
    }

    fn judge_one(&mut self, index: usize, now: Instant) -> Result<Option<Transition>, RuleError> {
        let can_change = self.observer.can_change(index);
        let Some(wait) = self.waits.get_mut(&index) else {
            return Ok(None);
        };
        let deleting = wait.intent == Intent::Delete;
        let hold = if can_change && !deleting {
            wait.patience.hold(self.options.stable)
        } else {
            Duration::ZERO
        };
        if deleting && self.observer.has_gone(index) {
            self.events.emit(Event::Gone {
                id: self.plan.members[index].id.clone(),
            });
            self.unmet.remove(&index);
            return Ok(self
                .waits
                .remove(&index)
                .and_then(|wait| wait.node)
                .map(|node| Transition::Gone(node, index)));
        }
        let (member, object) = (&self.plan.members[index], self.observer.object(index));
        let doubts = object
            .filter(|_| can_change && !deleting)
            .map(|object| Doubts::about(member, object, self.plan, self.options))
            .unwrap_or_default();
        wait.patience.is_unproven |= doubts.starts_unprobed;
        let last = self.plan.baseline.head.state.history.last();
        // After a failed deploy, a crash loop must not pass for ready in the moment between two crashes.
        let is_suspect = last.is_some_and(|last| !last.outcome.is_good())
            || doubts.needs_pods
            || wait.patience.is_unproven;
        let is_trusted = hold.is_zero() && !is_suspect;
        let may_crash = doubts.has_moved || (!deleting && self.suspects.contains(&index));
        let depth = match member.directives.skip_children {
            true => Depth::Alone,
            false if is_trusted && !may_crash => Depth::WhenUnready,
            false => Depth::Always,
        };
        let Judgement {
            mut report,
            incomplete,
            dead_ends,
        } = self.observer.judge(index, wait.intent, depth)?;
        if let Some(set) = self.observer.object(index).filter(|_| !deleting)
            && !dead_ends.is_empty()
            && self.dead_ends.clear(index, set, dead_ends, &report)
        {
            report.verdict.state = State::Progressing;
            report.verdict.message = "replacing a pod of an older revision".into();
            report.causes.clear();
        }
        // An earlier run may have started it, and not stayed to watch.
        let is_young = |age| age < self.options.watch();
        wait.patience.is_unproven |= can_change
            && !(is_trusted && report.verdict.state.is_done())
            && report.unprobed_age.is_some_and(is_young);
        if self.plan.members[index].op == Op::Run {
            until_complete(&mut report.verdict, self.observer.object(index));
        }
        // A Job that gives up deletes its pods, and with them the reason.
        if report.verdict.state == State::Failed
            && !report.causes.iter().any(|cause| cause.log.is_some())
        {
            let earlier = wait
                .report
                .iter()
                .flat_map(|old| &old.causes)
                .filter(|cause| cause.log.is_some());
            report.causes.extend(earlier.cloned());
        }
        // What this run writes may be just what an unchanged object has given up waiting for.
        let reprieve = self.reprieve.filter(|_| can_change);
        let is_helped = reprieve.is_some() || (self.run_writes && member.op == Op::Unchanged);
        if is_helped && may_recover(&report) {
            report.verdict.state = State::Degraded;
        }
        match reprieve {
            Some(Reprieve::WhileTheyRun) => wait.patience.forgive(now),
            Some(Reprieve::Until(end)) => wait.patience.forgive(end),
            None => {}
        }
        let deadline = wait
            .deadline
            .filter(|_| wait.node.is_some() && !report.verdict.state.is_done());
        if let Some(timeout) = self
            .options
            .object_timeout
            .filter(|_| deadline.is_some_and(|deadline| deadline <= now))
        {
            report.verdict.state = State::Failed;
            report.verdict.message = format!(
                "timed out after {}: {}",
                humantime::format_duration(timeout),
                report.verdict.message
            );
        }
        let verdict = &report.verdict;
        let standing = match verdict.state {
            // Restarts cannot be counted before the pods have been read.
            state if incomplete && state.is_done() => Standing::Waiting(None),
            state => wait
                .patience
                .observe(state, report.restarts, hold, self.options, now),
        };

        let by_time = match standing {
            Standing::Waiting(until) => until,
            Standing::Watched(until) => Some(until),
            Standing::Done | Standing::Failed => None,
        };
        let by_rule = verdict
            .recheck_after
            .and_then(|after| now.checked_add(after.max(SOONEST_RECHECK)));
        wait.timer.map(|old| self.timers.remove(&(old, index)));
        wait.timer = by_time
            .into_iter()
            .chain(by_rule)
            .chain(deadline.filter(|deadline| *deadline > now))
            .min();
        self.timers.extend(wait.timer.map(|when| (when, index)));

        let transition = match standing {
            Standing::Done | Standing::Watched(_) => wait.node.take().map(Transition::Finished),
            Standing::Waiting(_) => wait
                .node
                .filter(|_| verdict.unblocks)
                .map(Transition::Unblocked),
            Standing::Failed => Some(Transition::Failed(index)),
        };
        let set = |members: &mut BTreeSet<usize>, inside: bool| {
            if inside {
                members.insert(index)
            } else {
                members.remove(&index)
            }
        };
        set(&mut self.unmet, standing != Standing::Done);
        set(
            &mut self.holding,
            verdict.state.is_done() && by_time.is_some(),
        );
        if standing != Standing::Done {
            self.observer.watch(index);
        }
        if wait
            .report
            .as_ref()
            .is_none_or(|old| !shows_the_same(old, &report))
        {
            wait.changed_at = now;
            self.events.emit(Event::Judged(report.clone()));
        }
        // Its failure says so too, but only after the timeout.
        if verdict.state == State::Degraded
            && !std::mem::replace(&mut wait.was_wrong, true)
            && let Some(blame) = self.plan.blame_predecessor(member, &report)
        {
            self.events.note(format!("{}: {blame}", member.id));
        }
        if matches!(standing, Standing::Watched(_))
            && !std::mem::replace(&mut self.has_watched, true)
        {
            self.events.note(format!(
                "watching containers without a readiness probe for {}",
                humantime::format_duration(self.options.unprobed)
            ));
        }
        (wait.report, wait.incomplete) = (Some(report), incomplete);
        Ok(transition)
    }
}

/// A hook is not done while its pod runs or its Job is suspended, and nothing overtakes it.
fn until_complete(verdict: &mut Verdict, hook: Option<&Arc<Object>>) {
    let is_running = hook.is_some_and(|it| it.text(&["status", "phase"]) == "Running");
    if verdict.state == State::Idle || (verdict.state == State::Ready && is_running) {
        verdict.state = State::Progressing;
    }
    verdict.unblocks = false;
}

/// Whether it has failed, but could come up without being changed itself.
fn may_recover(report: &Report) -> bool {
    fn is_beyond_help(report: &Report) -> bool {
        let runs_once = matches!(report.id.group_kind(), ("batch", "Job") | ("", "Pod"));
        (runs_once && report.verdict.state == State::Failed)
            || report.children.iter().any(is_beyond_help)
    }
    report.verdict.state == State::Failed && !is_beyond_help(report)
}

fn shows_the_same(a: &Report, b: &Report) -> bool {
    (
        &a.id,
        a.verdict.state,
        &a.verdict.message,
        &a.unreadable,
        a.children.len(),
    ) == (
        &b.id,
        b.verdict.state,
        &b.verdict.message,
        &b.unreadable,
        b.children.len(),
    ) && a
        .children
        .iter()
        .zip(&b.children)
        .all(|(a, b)| shows_the_same(a, b))
}

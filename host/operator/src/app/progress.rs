//! Gathers a run's events into its report, and shows that in the status while the run lasts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use belay_engine::{Event, Events, Summary};
use belay_manifest::{ObjectId, count};
use jiff::Timestamp;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::troubles::Troubles;
use super::{Adapter, DEGRADED, Failure, Phase, Report, StepReport};
use crate::lock;
use crate::metrics::Gauges;
use crate::runtime::ReconcileContext;

/// A run that ends sooner writes its status only once.
const FIRST_SHOWN_AFTER: Duration = Duration::from_secs(1);
const SHOWN_EVERY: Duration = Duration::from_secs(2);
const MOST_LINES: usize = 50;
const MAX_LINE_BYTES: usize = 400;
const MAX_MESSAGE_BYTES: usize = 4000;

pub struct Progress {
    adapter: Arc<dyn Adapter>,
    ctx: Arc<ReconcileContext>,
    gauges: Gauges,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    report: Report,
    lines: VecDeque<String>,
    /// What is not up yet, and why.
    awaited: BTreeMap<ObjectId, String>,
    troubles: Troubles,
    was_ever_degraded: bool,
    /// The failure of the last run, while this one only tries the same again.
    standing: Option<Failure>,
    /// The run is more than a look that finds all in order.
    is_news: bool,
    has_changed: bool,
    was_shown: bool,
    shows_trouble: bool,
}

/// `text`, or as much of it as fits.
fn clip(text: &str, bytes: usize) -> String {
    match text.len() > bytes {
        true => format!("{} ...", &text[..text.floor_char_boundary(bytes)]),
        false => text.into(),
    }
}

impl Progress {
    pub fn new(
        adapter: Arc<dyn Adapter>,
        ctx: Arc<ReconcileContext>,
        gauges: Gauges,
        report: Report,
        standing: Option<Failure>,
        is_news: bool,
    ) -> Self {
        let state = State {
            was_ever_degraded: report.is_degraded,
            report,
            standing,
            is_news,
            has_changed: true,
            ..State::default()
        };
        Self {
            adapter,
            ctx,
            gauges,
            state: state.into(),
        }
    }

    pub fn edit(&self, edit: impl FnOnce(&mut Report)) {
        let mut state = lock(&self.state);
        edit(&mut state.report);
        state.has_changed = true;
    }

    pub fn is_news(&self) -> bool {
        let state = lock(&self.state);
        state.is_news || state.was_shown
    }

    pub fn make_news(&self) {
        lock(&self.state).is_news = true;
    }

    /// The run is about something new, of which the last one's verdict says nothing.
    pub fn start_afresh(&self) {
        let mut state = lock(&self.state);
        (state.is_news, state.standing, state.was_ever_degraded) = (true, None, false);
        (state.report.is_degraded, state.troubles) = Default::default();
    }

    pub fn standing_failure(&self) -> Option<Failure> {
        lock(&self.state).standing.clone()
    }

    pub fn was_ever_degraded(&self) -> bool {
        lock(&self.state).was_ever_degraded
    }

    pub fn degrade(&self) {
        self.edit(|report| report.is_degraded = true);
    }

    /// All is up.
    pub fn recover(&self) {
        let mut state = lock(&self.state);
        (state.report.is_degraded, state.troubles) = Default::default();
    }

    /// A message that is safe to show, and of a size that a status can take.
    pub fn presentable(&self, text: &str) -> String {
        clip(&self.ctx.redact(text), MAX_MESSAGE_BYTES)
    }

    pub fn say(&self, line: &str) {
        let line = clip(&self.ctx.redact(line), MAX_LINE_BYTES);
        let mut state = lock(&self.state);
        if state.lines.len() == MOST_LINES {
            state.lines.pop_front();
        }
        state.lines.push_back(line);
        state.has_changed = true;
    }

    pub fn events(self: &Arc<Self>) -> Events {
        let progress = self.clone();
        Events::new(move |event| progress.take(event))
    }

    fn take(&self, event: Event) {
        if let Event::Judged(report) = &event {
            let (id, state, now) = (&report.id, report.verdict.state, Instant::now());
            (lock(&self.state).troubles).see(id, state, || line_of(report), now);
        }
        match event {
            Event::Note { message } => self.say(&message),
            Event::Warning { message } => self.say(&format!("warning: {message}")),
            Event::Wrote { id, op } => {
                self.make_news();
                self.say(&format!("{} {id}", op.done()));
            }
            Event::Gone { id } => drop(lock(&self.state).awaited.remove(&id)),
            Event::Judged(report) if report.verdict.state.is_done() => {
                if lock(&self.state).awaited.remove(&report.id).is_some() {
                    self.say(&format!("{}: {}", report.id, report.verdict.state));
                }
            }
            Event::Judged(report) => {
                let line = line_of(&report);
                self.say(&line);
                lock(&self.state).awaited.insert(report.id, line);
            }
            Event::Log(_) => {}
        }
    }

    /// Runs `work`, writing the status now and then.
    pub async fn showing<T>(&self, work: impl Future<Output = T>) -> T {
        let done = CancellationToken::new();
        let work = async {
            let _done = done.clone().drop_guard();
            work.await
        };
        // A write that has begun is seen through, or it could land after the last one.
        let show = async {
            let mut pause = FIRST_SHOWN_AFTER;
            while timeout(pause, done.cancelled()).await.is_err() {
                self.show_progress().await;
                pause = SHOWN_EVERY;
            }
        };
        tokio::join!(work, show).0
    }

    async fn show_progress(&self) {
        let mut report = self.report();
        let (message, is_alarming) = {
            let state = &mut *lock(&self.state);
            let trouble = state.troubles.first(Instant::now());
            let has_changed = state.has_changed || state.shows_trouble != trouble.is_some();
            let is_worth_it = has_changed && (state.is_news || !state.awaited.is_empty());
            if !is_worth_it || self.ctx.cancel.is_cancelled() {
                return;
            }
            (state.has_changed, state.was_shown) = (false, true);
            state.shows_trouble = trouble.is_some();
            if let Some(standing) = &state.standing {
                (report.phase, report.failure) = (Phase::Failed, Some(standing.clone()));
            }
            let first = state.awaited.values().next();
            let waiting = first
                .map(|it| format!("waiting for {}; {it}", count(state.awaited.len(), "object")));
            let is_alarming =
                trouble.is_some() && !std::mem::replace(&mut state.was_ever_degraded, true);
            (trouble.map(Into::into).or(waiting), is_alarming)
        };
        self.gauges.ready.set(0);
        self.gauges.degraded.set(report.is_degraded.into());
        if let Some(message) = &message {
            self.ctx.release_slot();
            report.message = clip(&self.ctx.redact(message), MAX_LINE_BYTES);
        }
        if is_alarming {
            let (detail, revisions) = (&report.message, report.revisions());
            tracing::warn!(detail, revisions, "the App is degraded");
            let parts = Vec::from_iter([detail.clone()].into_iter().chain(revisions));
            self.ctx.event(true, "Degraded", &parts.join("; ")).await;
        }
        match &report.failure {
            Some(failure) => report.message = failure.headline(),
            None if report.is_degraded => report.message.insert_str(0, DEGRADED),
            None => {}
        }
        if let Err(error) = self.write(&report).await {
            tracing::warn!(error = format!("{error:#}"), "cannot show progress");
        }
    }

    pub fn report(&self) -> Report {
        let state = lock(&self.state);
        Report {
            output: state.lines.iter().cloned().collect(),
            is_degraded: state.report.is_degraded || state.troubles.first(Instant::now()).is_some(),
            ..state.report.clone()
        }
    }

    pub async fn write(&self, report: &Report) -> Result<()> {
        let status = self.adapter.status(&self.ctx.latest(), report);
        self.ctx.set_status(status).await
    }

    /// The report of a run that has ended in `phase`. The step that it ended in gets `error`.
    pub fn conclude(&self, phase: Phase, error: Option<&str>) -> Report {
        let mut report = self.report();
        report.phase = phase;
        report.end_steps(error);
        report
    }

    /// For a run that goes on without that step.
    pub fn fail_step(&self, error: &str) {
        self.edit(|report| report.end_steps(Some(error)));
    }
}

fn line_of(report: &belay_readiness::Report) -> String {
    let cause = report.causes.first().map(|cause| &cause.message);
    let message = cause.unwrap_or(&report.verdict.message);
    format!("{}: {message}", report.id)
}

impl StepReport {
    pub fn begun() -> Option<Self> {
        Some(Self {
            started: Timestamp::now(),
            finished: None,
            error: None,
        })
    }
}

/// Fails with why a run did not end well: the root cause first, and without the pods' logs.
pub fn ensure_good(summary: &Summary) -> Result<()> {
    let failures = summary.failures.iter().rev().flat_map(|failure| {
        let causes = failure.causes.iter().map(|cause| &cause.message);
        let causes = causes.filter(|cause| !failure.message.contains(*cause));
        let messages = causes.chain([&failure.message]);
        messages.map(|message| format!("{}: {message}", failure.id))
    });
    let lines: Vec<_> = failures.chain(summary.stopped.clone()).collect();
    anyhow::ensure!(summary.outcome.is_good(), "{}", lines.join("\n"));
    Ok(())
}

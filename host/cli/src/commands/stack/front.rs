//! The terminal's part in a run of many apps: the flags, the wording and the questions.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail};
use belay_cluster::records::Store;
use belay_engine::{Event, Events, Plan};
use belay_manifest::{ObjectId, at_most, count};
use belay_pipeline::Options;
use belay_report::{Diffs, Ending, PlanView, one_line};
use belay_spec::Target;
use belay_stack::run::{Action, End, Front, Row, Shown};
use tokio::runtime::Handle;

use crate::Session;
use crate::args::{Display, Format};
use crate::commands::operated;
use crate::commands::run::confirm;
use crate::show::{self, AppProgress, Progress};

const MOST_NAMED: usize = 10;

type Flags = Box<dyn Fn(Target, belay_spec::Options, Action) -> Options + Send + Sync>;

pub struct Terminal {
    flags: Flags,
    pub diffs: Diffs,
    pub format: Format,
    display: Display,
    pub overrides_operator: bool,
    /// Whether a plan that does more than was confirmed needs an answer.
    pub asks: bool,
    json: bool,
    shows_warnings: bool,
    progress: Progress,
    runtime: Handle,
    /// Held for as long as a question is open.
    question: Mutex<()>,
    /// The app whose deploy has ended last.
    pub latest: Mutex<Option<(Store, Arc<Plan>)>>,
}

impl Terminal {
    pub fn new(
        display: &Display,
        session: &Session,
        flags: impl Fn(Target, belay_spec::Options, Action) -> Options + Send + Sync + 'static,
    ) -> Self {
        Self {
            flags: Box::new(flags),
            diffs: Diffs::All,
            format: Format::Text,
            display: display.clone(),
            overrides_operator: false,
            asks: !session.yes,
            json: session.json,
            shows_warnings: session.shows_warnings(),
            progress: session.progress.clone(),
            runtime: Handle::current(),
            question: Mutex::default(),
            latest: Mutex::default(),
        }
    }
}

impl Front for Terminal {
    fn options(&self, target: Target, given: belay_spec::Options, action: Action) -> Options {
        let mut options = (self.flags)(target, given, action);
        self.display.prepare(self.diffs, &mut options.planning);
        options
    }

    fn events(&self, title: &str) -> Events {
        let (progress, shows_warnings) = (
            Mutex::new(AppProgress::new(title, &self.progress)),
            self.shows_warnings,
        );
        Events::new(move |event| {
            if shows_warnings || !matches!(event, Event::Warning { .. }) {
                (progress.lock().unwrap_or_else(PoisonError::into_inner)).show(event);
            }
        })
    }

    fn started(&self, title: &str) {
        self.progress.set_app(title, Some("starting".into()));
    }

    fn ended(&self, row: &Row) {
        self.progress.set_app(&row.title, None);
        if row.has_changes || row.state.is_bad() {
            let detail = row.cause.as_ref().unwrap_or(&row.changes);
            (self.progress.under(&row.title)).end(&row.state.to_string(), detail);
        }
    }

    fn describe_plan(&self, store: &Store, plan: &Plan) -> Shown {
        let (view, mut shown) = (self.display.view_of(store, self.diffs), Shown::default());
        match self.format {
            _ if self.json => shown.json = view.json(plan),
            Format::Text => shown.text = view.text(plan),
            Format::Markdown => {
                shown.text = view.markdown(plan);
                let diffs = Diffs::None;
                shown.brief = PlanView { diffs, ..view }.markdown(plan);
            }
        }
        shown
    }

    fn describe_end(&self, store: &Store, end: End) -> Shown {
        let (deployed, view) = (end.deployed, self.display.view_of(store, self.diffs));
        let deletes = end.action == Action::Delete;
        let ending = Ending {
            action: if deletes { "delete" } else { "deploy" },
            summary: &deployed.summary,
            plan: Some((&deployed.plan, &view)),
            notes: &deployed.notes,
            rollback: end.rollback,
            took: end.took,
        };
        if !deletes {
            *self.latest.lock().unwrap_or_else(PoisonError::into_inner) =
                Some((store.clone(), deployed.plan.clone()));
        }
        let mut shown = Shown::default();
        match deployed.summary.outcome.is_good() {
            _ if self.json => shown.json = ending.json(),
            // Those of every app on every run would bury the table.
            true if deployed.summary.revision.is_some() => {
                shown.text = belay_report::notes(&deployed.notes)
            }
            true => {}
            false => shown.text = ending.text(),
        }
        shown
    }

    fn guard(&self, store: &Store) -> Result<()> {
        (self.runtime).block_on(operated::refuse(store, self.overrides_operator))
    }

    fn review_again(&self, title: &str, plan: &Shown, losses: &[ObjectId]) -> Result<()> {
        let _open = self.question.lock().unwrap_or_else(PoisonError::into_inner);
        let names = at_most(MOST_NAMED, losses.iter().map(ToString::to_string).collect());
        let news = format!(
            "it now deletes or replaces {} that the first plan did not: {}",
            count(losses.len(), "object"),
            names.join(", ")
        );
        let asks = self.asks && !losses.is_empty();
        if self.json {
            return if asks {
                bail!("{news}; pass -y to go ahead")
            } else {
                Ok(())
            };
        }
        self.progress.holding_back(|| {
            let news = (!losses.is_empty()).then(|| format!("({})\n", one_line(&news)));
            let heading = format!("\nApp {}, planned again\n", one_line(title));
            show::print(&(heading + &news.unwrap_or_default() + &plan.text))?;
            match asks {
                true => confirm(false).or_else(|_| {
                    bail!("its new plan was not confirmed, so nothing of it was written")
                }),
                false => Ok(()),
            }
        })
    }
}

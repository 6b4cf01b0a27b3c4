//! The way from a roster of apps to an exit code: plan, show, ask, run, report.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use belay_manifest::{at_most, count};
use belay_pipeline::{Interrupted, Plugins};
use belay_report::{StackView, one_line};
use belay_stack::run::{Clusters, Context, Roster, Row, Run, Settings, State};
use serde_json::json;

use super::Exit;
use super::front::Terminal;
use crate::args::{Change, Format};
use crate::commands::run::confirm;
use crate::{Session, show};

const MOST_NAMED: usize = 10;

pub struct Rollout<'a> {
    session: &'a Session,
    pub context: Context,
    pub terminal: Arc<Terminal>,
    pub keeps_going: bool,
    /// Exit 2 or 3 in place of 0.
    pub tells_changes: bool,
    pub out: Option<&'a Path>,
}

fn view(run: &Run) -> StackView<'_> {
    StackView {
        identity: run.identity(),
        rows: run.rows(),
    }
}

fn has_failures(run: &Run) -> bool {
    run.rows().iter().any(|it| it.state.is_bad())
}

impl<'a> Rollout<'a> {
    pub fn new(
        terminal: Terminal,
        settings: Settings,
        plugins: Plugins,
        session: &'a Session,
    ) -> Self {
        let terminal = Arc::new(terminal);
        Self {
            session,
            context: Context {
                clusters: Arc::new(Clusters::new(session.access())),
                front: terminal.clone(),
                plugins,
                events: session.events.clone(),
                cancel: session.cancel(),
                settings,
            },
            terminal,
            keeps_going: false,
            tells_changes: false,
            out: None,
        }
    }

    /// For a command that has the flags of a change.
    pub fn changing(
        change: &Change,
        mut terminal: Terminal,
        mut settings: Settings,
        plugins: Plugins,
        session: &'a Session,
    ) -> Self {
        terminal.diffs = change.diffs(session);
        terminal.overrides_operator = change.applying.locking.dangerous_override_operator;
        settings.is_preview = change.diff_run == Some(true);
        let is_asked = change.display.diff_exit_status;
        let idle = (
            is_asked && !settings.is_preview,
            "--diff-exit-status",
            "without --diff-run",
        );
        session.warn_of_idle_flags(&[idle]);
        Self {
            tells_changes: change.applying.apply_exit_status || (is_asked && settings.is_preview),
            ..Self::new(terminal, settings, plugins, session)
        }
    }

    /// Each roster is an environment. They go in order, up to the first that fails.
    pub async fn carry_out(&self, rosters: Vec<Roster>) -> Result<Exit> {
        let runs = rosters
            .into_iter()
            .map(|it| Run::new(it, self.context.clone()));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        let is_preview = self.context.settings.is_preview;
        if let Some(run) = runs
            .iter()
            .find(|it| runs.len() > 1 && !is_preview && has_failures(it))
        {
            self.refuse_unless_going_on(run)?;
        }
        let (mut has_changes, mut runs) = (false, runs.into_iter());
        while let Some(mut run) = runs.next() {
            let ended = match is_preview {
                true => self.preview(&mut run).await,
                false => self.change(&mut run).await,
            };
            let rest = runs
                .as_slice()
                .iter()
                .filter_map(|it| it.identity()?.environment.clone());
            let rest = Vec::from_iter(rest);
            if ended.is_err() && !rest.is_empty() {
                (self.session.events).note(format!("not going on to {}", rest.join(", ")));
            }
            has_changes |= ended?;
        }
        Ok(Exit::by_changes(self.tells_changes, has_changes))
    }

    async fn preview(&self, run: &mut Run) -> Result<bool> {
        run.plan().await?;
        let view = view(run);
        match self.terminal.format {
            _ if self.session.json => self.print_json(&view, true)?,
            Format::Text => show::print(&view.plan())?,
            Format::Markdown => show::print(&view.markdown(true))?,
        }
        self.explain(&view);
        end(run, "")?;
        if let Some(path) = self.out {
            run.save(path)?;
            let note = format!(
                "saved the plan to {}; it holds the apps' Secrets",
                path.display()
            );
            self.session.events.note(note);
        }
        Ok(run.has_changes())
    }

    async fn change(&self, run: &mut Run) -> Result<bool> {
        run.plan().await?;
        self.refuse_unless_going_on(run)?;
        let (json, asks) = (self.session.json, self.terminal.asks && run.has_changes());
        match json {
            true if asks => self.print_json(&view(run), false)?,
            true => {}
            false => show::print(&view(run).plan())?,
        }
        if asks {
            let question = tokio::task::spawn_blocking(move || confirm(json));
            let answer = self.context.cancel.run_until_cancelled(question).await;
            answer.ok_or(Interrupted)???;
        }
        run.execute().await;
        self.session.progress.clear();
        let view = view(run);
        if json {
            self.print_json(&view, false)?;
        } else {
            for row in view.rows.iter().filter(|it| !it.state.is_bad()) {
                if let Some(end) = row.end.as_ref().filter(|it| !it.text.is_empty()) {
                    show::print(&format!(
                        "\nNotes of app {}:\n{}",
                        one_line(&row.title),
                        end.text
                    ))?;
                }
            }
            self.explain(&view);
            show::print(&format!("\n{}", view.table("CHANGES")))?;
        }
        end(run, "")?;
        Ok(view.rows.iter().any(|it| it.has_changes))
    }

    fn refuse_unless_going_on(&self, run: &Run) -> Result<()> {
        if self.keeps_going || !has_failures(run) {
            return Ok(());
        }
        let view = view(run);
        if self.session.json {
            self.print_json(&view, false)?;
        } else if view.rows.iter().all(|it| it.state != State::Failed) {
            // No failure will be explained, so only the table says what holds an app back.
            show::print(&view.table("CHANGES"))?;
        }
        self.explain(&view);
        end(run, "; nothing was written")
    }

    pub async fn status(&self, roster: Roster) -> Result<Exit> {
        let mut run = Run::new(roster, self.context.clone())?;
        run.look().await?;
        let view = view(&run);
        match self.terminal.format {
            _ if self.session.json => self.print_json(&view, true)?,
            Format::Text => show::print(&(view.changes() + &view.table("DRIFT")))?,
            Format::Markdown => show::print(&view.markdown(false))?,
        }
        self.explain(&view);
        end(&run, "")?;
        let has_drifted = view.rows.iter().any(|it| it.has_changes);
        Ok(Exit::by_changes(
            self.tells_changes || has_drifted,
            has_drifted,
        ))
    }

    fn explain(&self, view: &StackView) {
        if !self.session.json {
            show::eprint(&view.failures());
        }
    }

    /// A line for each app, in the shape of its own `diff` or of its own `deploy`.
    fn print_json(&self, view: &StackView, is_diff: bool) -> Result<()> {
        view.rows.iter().try_for_each(|row| {
            let own = match (&row.error, &row.end, &row.plan) {
                (Some(error), ..) => show::Attempt::default().ended_by(error),
                (_, Some(end), _) => end.json.clone(),
                (.., Some(plan)) if is_diff => plan.json.clone(),
                _ => json!({}),
            };
            show::print_json(&view.json(row, own))
        })
    }
}

/// Fails if any app has.
fn end(run: &Run, remark: &str) -> Result<()> {
    let rows = run.rows();
    let mut bad: Vec<&&Row> = rows.iter().filter(|it| it.state.is_bad()).collect();
    bad.sort_by_key(|it| it.state);
    let parts = bad.chunk_by(|a, b| a.state == b.state).map(|alike| {
        let titles = at_most(
            MOST_NAMED,
            alike.iter().map(|it| it.title.clone()).collect(),
        );
        let state = alike[0].state;
        format!(
            "{} {state} ({})",
            count(alike.len(), "app"),
            titles.join(", ")
        )
    });
    let environment = run.identity().and_then(|it| it.environment.as_ref());
    let place = environment.map(|it| format!("in environment {it}, "));
    match Vec::from_iter(parts).join(", ") {
        none if none.is_empty() => Ok(()),
        parts => bail!("{}{parts}{remark}", place.unwrap_or_default()),
    }
}

//! The way from a wanted state to an exit code, which `deploy`, `delete` and `rollback` share.

use std::io::{BufRead, BufReader, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use belay_cluster::records::Store;
use belay_engine::Plan;
use belay_pipeline::{Deployed, Deployer, Options, Planning, Review, Wanted};
use belay_report::{Diffs, Ending, PlanView};

use super::operated;
use crate::Session;
use crate::args::{Change, Display, Format};
use crate::show;

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Exit {
    Success = 0,
    /// These two are for `--diff-exit-status` and `--apply-exit-status`.
    NoChanges = 2,
    Changes = 3,
    Failure = 1,
}

impl Exit {
    pub fn by_changes(asked: bool, has_changes: bool) -> Self {
        match (asked, has_changes) {
            (false, _) => Self::Success,
            (true, false) => Self::NoChanges,
            (true, true) => Self::Changes,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

pub struct Run<'a> {
    /// The command's name.
    pub action: &'a str,
    pub deployer: &'a Deployer,
    pub change: &'a Change,
    pub session: &'a Session,
}

impl Session {
    pub fn run<'a>(
        &'a self,
        action: &'a str,
        deployer: &'a Deployer,
        change: &'a Change,
    ) -> Run<'a> {
        Run {
            action,
            deployer,
            change,
            session: self,
        }
    }

    /// Says what is about to happen and asks, unless -y has answered.
    pub fn confirm(&self, what: String) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        self.events.note(what);
        confirm(self.json)
    }
}

impl Run<'_> {
    /// Also returns what was done, unless the plan was only shown.
    pub async fn carry_out(
        self,
        wanted: &Wanted,
        mut options: Options,
    ) -> Result<(Exit, Option<Deployed>)> {
        let (session, change, started) = (self.session, self.change, Instant::now());
        let is_preview = options.planning.engine.preview;
        let diffs = change.diffs(session);
        let (display, planning) = (&change.display, &mut options.planning);
        let view = display.view(self.deployer, diffs, planning);
        let is_stable_asked = change.waiting.wait_stable.is_some_and(|it| !it.0.is_zero());
        let idle_status = display.diff_exit_status && !is_preview;
        let idle_stable = is_stable_asked && !options.run.wait.enabled;
        let idle_preflight = is_preview && planning.directives.preflight.is_some();
        session.warn_of_idle_flags(&[
            (idle_status, "--diff-exit-status", "without --diff-run"),
            (idle_stable, "--wait-stable", "with --wait=false"),
            (idle_preflight, "--preflight", "with --diff-run"),
        ]);
        if is_preview {
            let plan = self.deployer.preview(wanted, &options.planning).await?;
            let exit = change.display.show(&plan, &view, Format::Text, session)?;
            let by_apply = Exit::by_changes(change.applying.apply_exit_status, plan.has_changes());
            return Ok((exit.max(by_apply), None));
        }
        let asks = !session.yes && !matches!(wanted, Wanted::Saved(_));
        let review = self.unless_operated(self.review(&view, asks));
        let deployed = self.deployer.deploy(wanted, &options, &review).await?;
        let rollback = match options.rollback_on_failure {
            true => {
                // Whoever has cancelled the deploy may have stopped reading, too.
                let show = self.review(&view, false);
                let review: Review = Arc::new(move |plan| show(plan).or(Ok(())));
                self.deployer.undo(&deployed, options, &review).await
            }
            false => None,
        };
        session.progress.clear();
        let (summary, plan) = (&deployed.summary, &*deployed.plan);
        let ending = Ending {
            action: self.action,
            summary,
            plan: Some((plan, &view)),
            notes: &deployed.notes,
            rollback,
            took: started.elapsed(),
        };
        show::ending(&ending, session.json)?;
        let exit = if summary.outcome.is_good() {
            Exit::by_changes(change.applying.apply_exit_status, plan.has_changes())
        } else {
            Exit::Failure
        };
        Ok((exit, Some(deployed)))
    }

    /// `review`, for a plan that no operator would undo.
    fn unless_operated(&self, review: Review) -> Review {
        let store = self.deployer.store.clone();
        let runtime = tokio::runtime::Handle::current();
        let is_overridden = self.change.applying.locking.dangerous_override_operator;
        Arc::new(move |plan| {
            if plan.has_changes() && plan.baseline().has_app() {
                runtime.block_on(operated::refuse(&store, is_overridden))?;
            }
            review(plan)
        })
    }

    fn review(&self, view: &PlanView, asks: bool) -> Review {
        let (session, view, json) = (self.session, view.clone(), self.session.json);
        let (progress, attempt) = (session.progress.clone(), session.attempt.clone());
        Arc::new(move |plan| {
            progress.clear();
            if !json {
                show::print(&view.text(plan))?;
            } else if asks {
                attempt.note("plan", view.json(plan));
            }
            if asks && plan.has_changes() {
                confirm(json)
            } else {
                Ok(())
            }
        })
    }
}

pub fn confirm(json: bool) -> Result<()> {
    ensure!(
        !json,
        "--json cannot ask for confirmation; pass -y, or --diff-run to see the plan"
    );
    show::eprint("Continue? [y/N] ");
    let (mut answer, mut echoed) = (String::new(), std::io::stdin().is_terminal());
    // Standard input may have held the manifests.
    if std::io::stdin().read_line(&mut answer)? == 0
        && !echoed
        && std::io::stderr().is_terminal()
        && let Ok(terminal) = std::fs::File::open("/dev/tty")
    {
        echoed = BufReader::new(terminal).read_line(&mut answer).is_ok();
    }
    if answer.is_empty() || !echoed {
        show::eprint("\n");
    }
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ if answer.is_empty() => {
            bail!("there is no one to confirm the plan; pass -y to go ahead without asking")
        }
        _ => bail!("not confirmed; nothing was written"),
    }
}

impl Change {
    pub fn diffs(&self, session: &Session) -> Diffs {
        match self.diff_changes {
            Some(true) => Diffs::All,
            None if std::io::stdout().is_terminal() && !session.json => Diffs::Updates,
            _ => Diffs::None,
        }
    }
}

impl Display {
    /// Also has `planning` keep what the view shows.
    pub fn view(&self, deployer: &Deployer, diffs: Diffs, planning: &mut Planning) -> PlanView {
        self.prepare(diffs, planning);
        self.view_of(&deployer.store, diffs)
    }

    pub fn prepare(&self, diffs: Diffs, planning: &mut Planning) {
        (planning.engine.diffs, planning.directives.mask_diffs) =
            (diffs != Diffs::None, self.diff_mask);
    }

    pub fn view_of(&self, store: &Store, diffs: Diffs) -> PlanView {
        let (cluster, app) = (&store.cluster, store.app.clone());
        PlanView {
            context: cluster.context().into(),
            server: cluster.server().into(),
            app,
            diffs,
            lines_around: usize::try_from(self.diff_context).ok(),
        }
    }

    pub fn show(
        &self,
        plan: &Plan,
        view: &PlanView,
        format: Format,
        session: &Session,
    ) -> Result<Exit> {
        match format {
            _ if session.json => show::print_json(&view.json(plan))?,
            Format::Text => show::print(&view.text(plan))?,
            Format::Markdown => show::print(&view.markdown(plan))?,
        }
        Ok(Exit::by_changes(self.diff_exit_status, plan.has_changes()))
    }
}

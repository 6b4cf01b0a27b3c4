//! `stack diff`, `deploy`, `delete` and `status`.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use belay_pipeline::Interrupted;
use belay_pipeline::input::Sources;
use belay_stack::run::{Roster, SavedStack, Settings};

use super::Exit;
use super::front::Terminal;
use super::rollout::Rollout;
use crate::Session;
use crate::args::stack::{Delete, Deploy, Diff, Scale, StackInput, Status};
use crate::commands::options;

impl Scale {
    fn settings(&self) -> Settings {
        Settings {
            prunes: self.prune,
            concurrency: self.concurrency.map(Into::into),
            ..Settings::default()
        }
    }
}

impl StackInput {
    /// With `is_preview`, the checkout stands for its remotes, and a missing key is no error.
    async fn roster(
        &self,
        environment: Option<&str>,
        is_preview: bool,
        (rollout, sources): (&Rollout<'_>, &Sources),
        session: &Session,
    ) -> Result<Roster> {
        ensure!(
            session.namespace_of_records().is_none(),
            "--app-namespace is for one app; in a stack, each app's `target.namespace` says where its records are"
        );
        let (request, context) = (
            self.request(environment, is_preview, session)?,
            &rollout.context,
        );
        let read = Box::pin(context.clusters.read(request, sources, &session.events));
        let stack = context.cancel.run_until_cancelled(read).await;
        let stack = stack.ok_or(Interrupted)??;
        let is_nameless = self.file == "-" && stack.name == stack.inputs.repository.default_name();
        let mut roster = Roster::of(
            stack,
            session.given_namespace(),
            &self.selectors,
            self.include_needs,
        )?;
        if is_nameless {
            roster.doubt = Some(
                "a stack from standard input cannot be told from another without a `name`".into(),
            );
        }
        Ok(roster)
    }
}

pub async fn diff(args: Diff, session: &Session) -> Result<Exit> {
    if let Some(comparison) = args.base.compare(&args.input, session).await? {
        return super::base::show(&comparison, &args, session);
    }
    let args = Arc::new(args);
    let (input, flags) = (&args.input, args.clone());
    let mut terminal = Terminal::new(&args.display, session, move |target, given, _| {
        let mut options = options::of(target, flags.safety.layer().over(given));
        flags.safety.add_to(&mut options.planning);
        options
    });
    terminal.format = args.format;
    let settings = Settings {
        is_preview: true,
        saves: args.out.is_some(),
        prunes: args.prune,
        ..Settings::default()
    };
    let sources = input.sources(session)?;
    let mut rollout = Rollout::new(terminal, settings, sources.plugins().clone(), session);
    (rollout.tells_changes, rollout.out) = (args.display.diff_exit_status, args.out.as_deref());
    // A saved plan is deployed, so it is made from what a deploy would fetch.
    let roster = input.roster(
        input.environment()?,
        !settings.saves,
        (&rollout, &sources),
        session,
    );
    rollout.carry_out(vec![roster.await?]).await
}

pub async fn deploy(args: Deploy, session: &Session) -> Result<Exit> {
    let args = Arc::new(args);
    let (input, flags) = (&args.input, args.clone());
    let mut terminal = Terminal::new(
        &args.change.display,
        session,
        move |target, mut given, _| {
            given.rollback_on_failure = flags.rollback_on_failure.or(given.rollback_on_failure);
            let mut options = flags
                .change
                .options(target, flags.safety.layer().over(given));
            flags.safety.add_to(&mut options.planning);
            options
        },
    );
    let (saved, mut settings) = (
        args.plan.as_deref().map(SavedStack::read).transpose()?,
        args.scale.settings(),
    );
    terminal.asks &= saved.is_none();
    settings.prunes |= saved.as_ref().is_some_and(SavedStack::prunes);
    let sources = input.sources(session)?;
    let mut rollout = Rollout::changing(
        &args.change,
        terminal,
        settings,
        sources.plugins().clone(),
        session,
    );
    rollout.keeps_going = input.keep_going;
    if let Some(saved) = saved {
        let planned = saved.stack.as_ref().and_then(|it| it.namespace.as_deref());
        ensure!(
            !session.has_namespace_flag || session.given_namespace() == planned,
            "the plan was made with another -n"
        );
        return rollout.carry_out(vec![saved.into_roster()]).await;
    }
    let mut environments = Vec::from_iter(input.environments.iter().map(|it| Some(it.as_str())));
    ensure!(
        HashSet::<_>::from_iter(&environments).len() == environments.len(),
        "-e names an environment twice"
    );
    environments.extend(environments.is_empty().then_some(None));
    let mut rosters = Vec::new();
    for environment in environments {
        rosters.push(
            input
                .roster(environment, false, (&rollout, &sources), session)
                .await?,
        );
    }
    rollout.carry_out(rosters).await
}

pub async fn delete(args: Delete, session: &Session) -> Result<Exit> {
    args.flags.check()?;
    let args = Arc::new(args);
    let (input, change, flags) = (&args.input, &args.flags.change, args.clone());
    let terminal = Terminal::new(&change.display, session, move |target, given, _| {
        flags.flags.options(target, given)
    });
    let settings = Settings {
        deletes: true,
        ..args.scale.settings()
    };
    let sources = input.sources(session)?;
    let mut rollout = Rollout::changing(
        change,
        terminal,
        settings,
        sources.plugins().clone(),
        session,
    );
    rollout.keeps_going = input.keep_going;
    let roster = input.roster(input.environment()?, false, (&rollout, &sources), session);
    rollout.carry_out(vec![roster.await?]).await
}

pub async fn status(args: Status, session: &Session) -> Result<Exit> {
    let (input, recheck) = (&args.input, args.recheck);
    let mut terminal = Terminal::new(&args.display, session, move |target, _, _| {
        let mut options = options::of(target, Default::default());
        options.planning.engine.recheck = recheck;
        options
    });
    terminal.format = args.format;
    let sources = input.sources(session)?;
    let mut rollout = Rollout::new(
        terminal,
        Settings::default(),
        sources.plugins().clone(),
        session,
    );
    rollout.tells_changes = args.display.diff_exit_status;
    let roster = input.roster(input.environment()?, false, (&rollout, &sources), session);
    rollout.status(roster.await?).await
}

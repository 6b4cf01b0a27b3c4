//! Says whether each app is up, and as its newest revision has it. It writes nothing.

use std::sync::Arc;

use anyhow::Result;
use belay_engine::Siblings;
use belay_pipeline::{Deployer, Interrupted, Survey, Wanted};
use belay_readiness::Depth;

use super::task::Task;
use super::{Action, Row, Run, State};

impl Run {
    /// In place of a plan. A row's changes are its drift.
    pub async fn look(&mut self) -> Result<()> {
        self.find_left_apps().await?;
        let mut places =
            self.places(|it| it.is_selected && it.task.site.is_some() && !it.task.has_left);
        places.retain(|it| self.jobs[*it].row.state != State::Skipped);
        for (at, seen) in self.each(places, |task: Arc<Task>, _| task.look()).await {
            let row = &mut self.jobs[at].row;
            let is_offered = row.action == Action::None;
            // That it cannot be rendered says nothing of what is running.
            (row.action, row.cause, row.error) = (Action::None, None, None);
            match seen {
                Ok(seen) => seen(row),
                Err(error) => row.fail(error),
            }
            if is_offered && row.state == State::NotDeployed {
                row.state = State::OnRequest;
            }
        }
        match self.context.cancel.is_cancelled() {
            true => Err(Interrupted.into()),
            false => Ok(()),
        }
    }
}

impl Task {
    async fn look(self: Arc<Self>) -> Result<Box<dyn FnOnce(&mut Row) + Send>> {
        let (deployer, planning) = (
            self.early_deployer().await?,
            self.options(Siblings::default())?.planning,
        );
        if self.deletes {
            let head = deployer.existing(&planning).await?;
            let site = self.site()?;
            let exists = head.is_some_and(|it| !site.is_foreign(&it.state));
            return Ok(Box::new(move |row| {
                row.state = if exists { State::Left } else { State::Absent };
                row.has_changes = exists;
                row.cause = exists.then(|| "it is to be absent, and a deploy deletes it".into());
            }));
        }
        let (state, cause) = self.health(&deployer).await?;
        let mut drift = None;
        if state != State::NotDeployed {
            let plan = deployer.preview(&Wanted::Current, &planning).await?;
            let shown = self.context.front.describe_plan(&deployer.store, &plan);
            drift = Some((plan.summary(), plan.has_changes(), shown));
        }
        Ok(Box::new(move |row| {
            (row.state, row.cause) = (state, cause);
            if let Some((summary, has_changes, shown)) = drift {
                (row.changes, row.has_changes, row.plan) = (summary, has_changes, Some(shown));
            }
        }))
    }

    /// As it is now, with the cause if it is not up.
    pub async fn health(&self, deployer: &Deployer) -> Result<(State, Option<String>)> {
        let head = self
            .unless_cancelled(async { Ok(deployer.store.head().await?) })
            .await?;
        let Some(newest) = head.state.history.last() else {
            return Ok((State::NotDeployed, None));
        };
        let Survey {
            engine,
            plan,
            chain,
        } = deployer.survey(None, &Default::default()).await?;
        if let Some(refusal) = plan.unreadable() {
            anyhow::bail!("{refusal}");
        }
        let inspect = async { Ok(engine.inspect(&plan, &chain, Depth::Always).await?) };
        let mut reports = self.unless_cancelled(inspect).await?;
        reports.retain(|it| !it.verdict.state.is_done() && plan.awaits(&it.id));
        let worst = reports.iter().max_by_key(|it| it.verdict.state);
        let of_object = worst.map(|report| {
            let root = report.causes.first().map(|it| &it.message);
            format!("{}: {}", report.id, root.unwrap_or(&report.verdict.message))
        });
        let is_unfinished = !newest.outcome.is_good() && head.state.hooks_pending;
        let unfinished = is_unfinished.then(|| {
            format!(
                "the hooks of revision {} have not gone through",
                newest.number
            )
        });
        Ok(match of_object.or(unfinished) {
            Some(cause) => (State::NotUp, Some(cause)),
            None => (State::Up, None),
        })
    }
}

//! Changes to an app's records alone: a new name, a verdict, a shorter history, or none at all.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use belay_cluster::records::{App, Lock, LockOptions, Release, RevisionInfo, State, Store};
use belay_engine::{NewOwner, Plan, Summary, release, trim_history};
use belay_takeover::{marks_of, own_marks, tool_of};

use crate::release::renamed;
use crate::{Deployer, Planning, Survey};

impl Deployer {
    /// Copies the records, moves each object's label, then deletes the old records.
    /// At every point one of the two apps owns each object, and running it again finishes the job.
    pub async fn rename(&self, to: &App, options: &LockOptions) -> Result<()> {
        ensure!(
            *to != self.store.app,
            "the app already has that name and namespace"
        );
        self.survey(None, &Planning::default()).await?;
        let new = Store {
            cluster: self.store.cluster.clone(),
            app: to.clone(),
        };
        self.locked(&self.store, options, async |old| {
            self.locked(&new, options, async |new| self.move_app(old, new).await)
                .await
        })
        .await
    }

    async fn move_app(&self, old: &Lock, new: &Lock) -> Result<()> {
        let Survey { plan, .. } = self.survey(None, &Planning::default()).await?;
        let (baseline, target, to) = (plan.baseline(), new.store(), &new.store().app);
        let mut state = baseline.head.state.clone();
        if state.history.iter().any(|revision| revision.has_rules) {
            state
                .predecessor
                .get_or_insert_with(|| own_marks(&self.store.app));
        }
        let identity = |state: &State| {
            let times = Vec::from_iter(state.history.iter().map(|revision| revision.when));
            (state.predecessor.clone(), times)
        };
        let there = new.head().await.state;
        let is_free = there == State::default() && marks_of(&target.cluster, to).await?.is_none();
        ensure!(
            is_free || identity(&there) == identity(&state),
            "there is already an app `{}` in namespace {}",
            to.name,
            to.namespace
        );

        let (from, inventory) = (&self.store.app, &baseline.inventory);
        let before = Release {
            name: from.name.clone(),
            namespace: from.namespace.clone(),
            stands_for: None,
        };
        state.release = Some(renamed(&state, inventory, before, &to.namespace));
        new.put_vault(&baseline.vault, is_free).await?;
        let mut copies = HashMap::new();
        for RevisionInfo { content, .. } in &mut state.history {
            if !copies.contains_key(&content.id) {
                let revision = self.store.revision(content).await?;
                let copy = new.put_revision(&revision, &mut State::default()).await?;
                copies.insert(content.id.clone(), copy);
            }
            *content = copies[&content.id].clone();
        }
        state.inventory = None;
        new.put_inventory(inventory, &mut state).await?;
        new.commit(&state).await?;
        plan.hand_over(old, to).await?;
        // Only a predecessor that stays has a record that goes by the app's name.
        let tool = tool_of(state.predecessor.as_ref()).filter(|it| it.habits().labels_pods);
        if let Some((tool, predecessor)) = tool.zip(state.predecessor.as_ref()) {
            tool.retire(&self.store, predecessor).await?;
        }
        old.erase().await?;
        Ok(new.sweep().await?)
    }

    /// Notes what a wait has found of a revision that its deploy did not wait for.
    pub async fn record_wait(
        &self,
        plan: &Plan,
        summary: &Summary,
        options: &LockOptions,
    ) -> Result<()> {
        let awaited = plan.baseline().head.state.history.last();
        let Some(judged) = awaited.and_then(|it| summary.verdict_on(it)) else {
            return Ok(());
        };
        // A newer deploy may have been the cause, and may hold the lock for long.
        if self.store.head().await?.state.history.last() != awaited {
            return Ok(());
        }
        self.locked(&self.store, options, async |lock| {
            let mut state = lock.head().await.state;
            if state.history.pop().as_ref() == awaited {
                state.history.push(judged);
                lock.commit(&state).await?;
            }
            Ok(())
        })
        .await
    }

    /// Returns the number of revisions dropped.
    pub async fn shorten_history(&self, limit: usize, options: &LockOptions) -> Result<usize> {
        self.ensure_recorded().await?;
        self.locked(&self.store, options, async |lock| {
            let mut state = lock.head().await.state;
            let before = state.history.len();
            trim_history(&mut state.history, limit);
            lock.commit(&state).await?;
            lock.sweep().await?;
            Ok(before - state.history.len())
        })
        .await
    }

    /// Deletes the app's records, and leaves its objects to no one. Returns their number.
    pub async fn forget(&self, options: &LockOptions) -> Result<usize> {
        self.let_go(options, async |_, _| Ok(None)).await
    }

    /// The records go last, so that running it again finishes the job.
    pub(crate) async fn let_go(
        &self,
        options: &LockOptions,
        owner: impl AsyncFnOnce(&Lock, &Survey) -> Result<Option<NewOwner>>,
    ) -> Result<usize> {
        self.ensure_recorded().await?;
        self.locked(&self.store, options, async |lock| {
            let survey = self.survey(None, &Planning::default()).await?;
            let owner = owner(lock, &survey).await?;
            let objects = survey.plan.let_go(lock, owner.as_ref()).await?;
            lock.erase().await?;
            Ok(objects)
        })
        .await
    }

    async fn ensure_recorded(&self) -> Result<()> {
        let head = self.store.head().await?;
        self.store.check_not_lost(&head).await?;
        ensure!(head.exists(), belay_engine::Error::no_app(&self.store.app));
        Ok(())
    }

    pub(crate) async fn locked<T>(
        &self,
        store: &Store,
        options: &LockOptions,
        work: impl AsyncFnOnce(&Lock) -> Result<T>,
    ) -> Result<T> {
        let on_wait = self.on_lock_wait(options);
        let take = async {
            let head = match options.take {
                true => store.head().await?,
                false => store.wait_until_free(options, &on_wait).await?,
            };
            store.check_not_lost(&head).await?;
            Ok(store.lock(&head, options, &on_wait).await?)
        };
        let lock = self.unless_cancelled(take).await?;
        let result = work(&lock).await;
        release(lock, &self.events, &self.cancel).await;
        result
    }
}

//! Runs the apps side by side, each as soon as those that it needs are up.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use belay_cluster::records::Outcome;
use belay_engine::{Op, Plan, Sibling, Siblings, Summary, is_container};
use belay_manifest::ObjectId;
use belay_pipeline::{Ahead, Deployer, Options, Review, Survey, on_own_thread};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{Mutex, Semaphore};

use super::task::{Holdings, Task, locked, losses};
use super::{Action, End, Job, MOST_AT_ONCE, Run, Shown, State, busy_at_once};

/// An app that takes longer is waiting for something, such as a webhook, of which no event tells.
const LONGEST_SLOT: Duration = Duration::from_secs(10);

/// The Namespaces and CRDs that several apps would make, each with whether one has.
type Contested = BTreeMap<(String, ObjectId), Arc<Mutex<bool>>>;

/// What an app's run is given.
struct Turn {
    task: Arc<Task>,
    ahead: Option<Ahead>,
    siblings: Siblings,
    confirmed: BTreeSet<ObjectId>,
    was_shown: bool,
    is_bound_to_plan: bool,
    /// Others wait until it is up, or gone.
    is_needed: bool,
    contested: Vec<(ObjectId, Arc<Mutex<bool>>)>,
}

struct Done {
    state: State,
    cause: Option<String>,
    changes: String,
    has_changes: bool,
    is_erased: bool,
    end: Shown,
}

enum Ended {
    Ran(Result<Done>),
    /// Why an app that is not deployed now is not up, if so.
    Checked(Option<String>),
}

impl Run {
    /// Runs what has been planned. How each app has fared is in its row.
    pub async fn execute(&mut self) {
        self.write_record().await;
        let is_waited_for = |at: usize| {
            let row = &self.jobs[at].row;
            let has_work = row.action != Action::None && row.state != State::Absent;
            self.jobs[at].is_selected && (has_work || row.state == State::OnRequest)
        };
        let needs = (0..self.jobs.len()).map(|at| match self.jobs[at].is_due() {
            true => self.graph.nearest(at, is_waited_for),
            false => Vec::new(),
        });
        let graph = super::Graph::new(needs.collect());
        let (dependents, contested) = (graph.reversed(), self.contested());
        let mut open = Vec::from_iter((0..self.jobs.len()).map(|it| graph.needs(it).len()));
        let mut ready =
            BinaryHeap::from_iter((0..open.len()).filter(|it| open[*it] == 0).map(Reverse));
        // For each app: why its dependents may not start, and whether the cluster has changed before theirs.
        let (mut obstacles, mut stirred) =
            (vec![None::<String>; open.len()], vec![false; open.len()]);
        let slots = Arc::new(Semaphore::new(busy_at_once()));
        let limit = self.context.settings.concurrency.unwrap_or(MOST_AT_ONCE);
        let mut running = FuturesUnordered::new();
        loop {
            let next = (running.len() < limit).then(|| ready.pop()).flatten();
            let at = if let Some(Reverse(at)) = next {
                let needs = graph.needs(at);
                stirred[at] = needs.iter().any(|it| stirred[*it]);
                obstacles[at] = needs.iter().find_map(|it| obstacles[*it].clone());
                let mut followers = dependents.needs(at).iter();
                let is_needed = !self.roster.is_sequence
                    && followers
                        .any(|it| self.jobs[*it].task.has_left <= self.jobs[at].task.has_left);
                let job = &mut self.jobs[at];
                if job.is_due() && self.context.cancel.is_cancelled() {
                    job.row.leave(State::NotStarted, "the run was interrupted");
                } else if let Some(obstacle) = obstacles[at].clone() {
                    let state = if job.task.has_left {
                        State::Left
                    } else {
                        State::NotStarted
                    };
                    job.row.leave(state, obstacle);
                } else if job.is_due() || (job.row.state == State::OnRequest && is_needed) {
                    let is_unwatched = job.task.is_unwatched_parent();
                    let turn = job.turn(stirred[at], is_needed && !is_unwatched, &contested);
                    let (is_check, slots) = (!job.is_due(), slots.clone());
                    running.push(async move { (at, turn.take(is_check, slots).await) });
                    continue;
                }
                at
            } else if let Some((at, ended)) = running.next().await {
                let job = &mut self.jobs[at];
                match ended {
                    Ended::Ran(done) => {
                        job.conclude(done);
                        stirred[at] |= job.row.has_changes;
                        self.context.front.ended(&job.row);
                    }
                    Ended::Checked(cause) => {
                        let title = &job.row.title;
                        obstacles[at] = cause
                            .map(|it| format!("app {title} is deployed only on request, and {it}"));
                    }
                }
                at
            } else {
                break;
            };
            let row = &self.jobs[at].row;
            if row.state.is_bad() && obstacles[at].is_none() {
                let how = if row.state == State::Failed {
                    "has failed"
                } else {
                    "is not done"
                };
                obstacles[at] = Some(format!("app {} {how}", row.title));
            }
            for dependent in dependents.needs(at) {
                open[*dependent] -= 1;
                ready.extend((open[*dependent] == 0).then_some(Reverse(*dependent)));
            }
        }
        if !self.context.cancel.is_cancelled() {
            self.write_record().await;
        }
        self.context.clusters.forget_kinds();
    }

    fn contested(&self) -> Contested {
        let (mut seen, mut contested) = (HashSet::new(), Contested::new());
        for key in self
            .jobs
            .iter()
            .filter(|it| it.deploys())
            .flat_map(Job::containers)
        {
            if !seen.insert(key.clone()) {
                contested.entry(key).or_default();
            }
        }
        contested
    }
}

impl Job {
    /// Those that it writes, in an order that is the same for all apps.
    fn containers(&self) -> BTreeSet<(String, ObjectId)> {
        let writes = self.draft.iter().flat_map(|it| &it.writes);
        let written = writes.filter(|it| it.1.is_write() && is_container(&it.0));
        let server = self.server().unwrap_or_default();
        written.map(|it| (server.into(), it.0.clone())).collect()
    }

    fn turn(&mut self, is_stirred: bool, is_needed: bool, contested: &Contested) -> Turn {
        let contested = self.containers().into_iter().filter_map(|key| {
            let is_made = contested.get(&key)?.clone();
            Some((key.1, is_made))
        });
        let contested = Vec::from_iter(contested);
        let is_current = !(is_stirred || self.is_deferred) && contested.is_empty();
        let (was_shown, draft) = (self.draft.is_some(), self.draft.take());
        let (ahead, confirmed) = draft.map(|it| (it.ahead, it.losses)).unwrap_or_default();
        Turn {
            task: self.task.clone(),
            ahead: ahead.filter(|_| is_current),
            siblings: Siblings {
                earlier: Vec::new(),
                ..std::mem::take(&mut self.siblings)
            },
            confirmed,
            was_shown,
            is_bound_to_plan: self.allowed.is_some(),
            is_needed,
            contested,
        }
    }

    fn conclude(&mut self, done: Result<Done>) {
        let row = &mut self.row;
        match done {
            Ok(done) => {
                self.is_erased = done.is_erased;
                (row.state, row.cause, row.end) = (done.state, done.cause, Some(done.end));
                (row.changes, row.has_changes) = (done.changes, done.has_changes);
            }
            Err(error) => row.fail(error),
        }
    }
}

impl Turn {
    /// Whoever holds a slot waits for nothing that another app holds, so no two wait for each other.
    async fn take(mut self, is_check: bool, slots: Arc<Semaphore>) -> Ended {
        let task = self.task.clone();
        if is_check {
            let health =
                on_own_thread(move || async move { task.health(task.deployer().await?).await })
                    .await;
            return Ended::Checked(match health {
                Ok((State::Up, _)) => None,
                Ok((state, _)) => Some(format!("is {state}")),
                Err(error) => Some(format!("cannot be looked at: {error:#}")),
            });
        }
        let mut holdings = Holdings::default();
        for (id, is_made) in std::mem::take(&mut self.contested) {
            let is_made = is_made.lock_owned().await;
            holdings
                .containers
                .extend((!*is_made).then_some((id, is_made)));
        }
        holdings.slot = slots.acquire_owned().await.ok();
        *locked(&task.holdings) = holdings;
        task.context.front.started(&task.title);
        let mut run = std::pin::pin!(on_own_thread(move || self.run()));
        let done = match tokio::time::timeout(LONGEST_SLOT, &mut run).await {
            Ok(done) => done,
            Err(_) => {
                locked(&task.holdings).slot = None;
                run.await
            }
        };
        *locked(&task.holdings) = Holdings::default();
        Ended::Ran(done)
    }

    async fn run(self) -> Result<Done> {
        let (task, started) = (self.task.clone(), Instant::now());
        let (deployer, wanted) = (task.deployer().await?, task.wanted().await?);
        let mut options = task.options(self.siblings.clone())?;
        // A hook that brings the app up runs at once only if the deploy does not wait. So that comes after.
        let has_no_hooks = task.deletes
            || self
                .ahead
                .as_ref()
                .is_some_and(|it| !it.plan().has_changes());
        options.run.wait.enabled |= self.is_needed && has_no_hooks;
        let (review, is_needed) = (self.review(deployer), self.is_needed);
        let mut deployed =
            Box::pin(deployer.deploy_from(self.ahead, &wanted, &options, &review)).await?;
        let mut rollback = None;
        if options.rollback_on_failure && !task.deletes {
            let mut options = options.clone();
            keep_taken(
                &mut options.planning.engine.siblings,
                deployed.plan.held_by_others(),
            );
            let review: Review = Arc::new(|_| Ok(()));
            rollback = Box::pin(deployer.undo(&deployed, options, &review)).await;
        }
        if is_needed && deployed.summary.outcome == Outcome::Applied {
            let waited = Box::pin(wait(deployer, options)).await?;
            let summary = &mut deployed.summary;
            (summary.outcome, summary.stopped) = (waited.outcome, waited.stopped);
            (summary.failures, summary.objects) = (waited.failures, waited.objects);
        }
        let (summary, plan) = (&deployed.summary, &deployed.plan);
        if task.is_unwatched_parent() && summary.outcome == Outcome::Applied {
            task.unless_cancelled(await_kinds(deployer, plan)).await?;
        }
        let undone = match &rollback {
            Some(Ok(undone)) if undone.outcome.is_good() => "; rolled back",
            Some(_) => "; not rolled back",
            None => "",
        };
        let end = End {
            action: task.action(),
            deployed: &deployed,
            rollback,
            took: started.elapsed(),
        };
        Ok(Done {
            state: match summary.outcome {
                Outcome::Succeeded if task.deletes && plan.deletes_app() => State::Deleted,
                Outcome::Succeeded if !task.deletes => State::Up,
                Outcome::Succeeded | Outcome::Applied => State::Applied,
                Outcome::Interrupted => State::Interrupted,
                Outcome::Failed | Outcome::Running => State::Failed,
            },
            cause: cause(summary).map(|it| it + undone),
            changes: match summary.not_done {
                0 => plan.history_summary(),
                rest => format!(
                    "{} written, {} deleted, {rest} not made",
                    summary.written, summary.deleted
                ),
            },
            has_changes: plan.has_changes() || plan.deletes_app(),
            is_erased: plan.deletes_app() && summary.outcome.is_good(),
            end: task.context.front.describe_end(&deployer.store, end),
        })
    }

    /// For a plan that is made now.
    fn review(&self, deployer: &Deployer) -> Review {
        let (task, store, confirmed) = (
            self.task.clone(),
            deployer.store.clone(),
            self.confirmed.clone(),
        );
        let (was_shown, is_bound_to_plan) = (self.was_shown, self.is_bound_to_plan);
        Arc::new(move |plan| {
            task.check(&store, plan)?;
            let more = Vec::from_iter(losses(plan).difference(&confirmed).cloned());
            if let Some(id) = more.first() {
                ensure!(
                    !is_bound_to_plan,
                    "it would now delete or replace {id}, which the saved plan does not"
                );
            }
            if was_shown && more.is_empty() {
                return Ok(());
            }
            let front = &task.context.front;
            front.review_again(&task.title, &front.describe_plan(&store, plan), &more)
        })
    }
}

/// The revision before has none of the objects that the app has just taken, and their givers have dropped them.
fn keep_taken(siblings: &mut Siblings, held: Vec<(ObjectId, String, bool)>) {
    for (id, label, _) in held.into_iter().filter(|it| it.2) {
        let giver = Arc::make_mut(&mut siblings.apps).get_mut(&label);
        if let Some(Sibling {
            objects: Some(objects),
            ..
        }) = giver
        {
            Arc::make_mut(objects).insert(id);
        }
    }
}

/// Until the plan's CRDs are served, as the apps that follow may have objects of them.
async fn await_kinds(deployer: &Deployer, plan: &Plan) -> Result<()> {
    let written = plan.writes().filter(|it| it.op == Op::Create);
    let definitions = written.filter(|it| it.id.kind == "CustomResourceDefinition");
    let mut names = BTreeSet::from_iter(definitions.map(|it| it.id.name.clone()));
    let started = Instant::now();
    // After that, a child that lacks a kind says so.
    while !names.is_empty() && started.elapsed() < LONGEST_SLOT {
        tokio::time::sleep(Duration::from_millis(200)).await;
        for it in deployer.store.cluster.discover().await?.all() {
            names.remove(&format!("{}.{}", it.plural, it.group));
        }
    }
    Ok(())
}

/// As `belay wait` does.
async fn wait(deployer: &Deployer, mut options: Options) -> Result<Summary> {
    let Survey {
        engine,
        plan,
        chain,
    } = deployer.survey(None, &Default::default()).await?;
    options.run.wait.enabled = true;
    let summary = engine.run(&plan, None, &chain, &options.run).await?;
    if let Err(error) = deployer.record_wait(&plan, &summary, &options.lock).await {
        (engine.events).warn(format!(
            "the revision does not say how the wait ended: {error:#}"
        ));
    }
    Ok(summary)
}

fn cause(summary: &Summary) -> Option<String> {
    let of_object = summary.failures.last().map(|failure| {
        let root = failure.causes.first().map(|it| &it.message);
        format!("{}: {}", failure.id, root.unwrap_or(&failure.message))
    });
    let is_interrupted = summary.outcome == Outcome::Interrupted;
    (of_object.or(summary.stopped.clone()))
        .or(is_interrupted.then(|| "the run was interrupted".into()))
}

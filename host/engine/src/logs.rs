//! Reads the logs of all of an app's pods.
//!
//! Pods carry no label of the app's, so they are found by following owner
//! references up to a member, through whatever kinds lie between.

use std::collections::{BTreeSet, HashMap, HashSet};

use belay_cluster::{Change, Feed, Listing, LogRequest, Resource, Scope, Since};
use belay_manifest::{Object, ObjectId, Redactor};
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::{Engine, Error, Plan};

/// CronJob, Job, Pod is the longest chain among Kubernetes' own kinds.
const MOST_GENERATIONS: usize = 6;

/// Given a pod, whether it was there at the start, and a container's name, says whether to read its log.
pub type LogChoice = dyn Fn(&Object, bool, &str) -> bool + Send + Sync;

pub struct LogOptions {
    pub follow: bool,
    /// How many earlier lines of each container; none for all.
    pub lines: Option<u32>,
    pub since: Option<Since>,
    /// Of each container that has been restarted, the run before the present one.
    pub previous: bool,
    pub choice: Box<LogChoice>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LogLine {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub line: String,
}

impl Engine {
    /// The pods of the namespaces that the app is in, to start [`Self::logs`] from.
    pub async fn list_pods(&self, plan: &Plan) -> Result<Vec<(Scope, Listing)>, Error> {
        let mut namespaces = BTreeSet::from_iter(plan.members.iter().map(|it| &*it.id.namespace));
        namespaces.remove("");
        let pods = |namespace| Scope::new(Resource::core("Pod", "pods"), namespace);
        let list = async |scope: Scope| Ok((scope.clone(), self.store.cluster.list(&scope).await?));
        try_join_all(namespaces.into_iter().map(pods).map(list)).await
    }

    /// Passes each line to `show`, and returns the number of containers read.
    pub async fn logs(
        &self,
        plan: &Plan,
        pods: Vec<(Scope, Listing)>,
        options: &LogOptions,
        show: &(dyn Fn(LogLine) + Sync),
    ) -> Result<usize, Error> {
        let (cluster, redactor) = (&self.store.cluster, &self.with_earlier_secrets(plan).await);
        let live = plan.members.iter().filter_map(|it| it.live.as_ref());
        let mut ours = HashMap::from_iter(live.map(|it| (it.uid().to_owned(), true)));
        let (sender, mut changes) = mpsc::unbounded_channel();
        let (mut feeds, mut existing) = (JoinSet::new(), HashSet::new());
        for (scope, listing) in pods {
            existing.extend(listing.objects.iter().map(|pod| pod.uid().to_owned()));
            let (sender, from) = (sender.clone(), listing.version.clone());
            drop(sender.send(Change::Listed(listing)));
            if options.follow {
                let names = Vec::new();
                let feed = Feed { scope, from, names };
                feeds.spawn(feed.run(cluster.clone(), move |change| drop(sender.send(change))));
            }
        }
        drop(sender);

        let (mut started, mut streams, mut failure) =
            (HashSet::new(), FuturesUnordered::new(), None);
        loop {
            let (pods, lines) = tokio::select! {
                Some(change) = changes.recv() => match change {
                    Change::Listed(listing) => (listing.objects, options.lines),
                    // A container that starts while we follow is shown from its first line.
                    Change::Changed(pod) => (vec![pod], None),
                    Change::Deleted(_) => continue,
                    Change::Unreadable(error) => return Err(error.into()),
                },
                Some(result) = streams.next() => {
                    match result {
                        Err(error) if options.follow => self.events.warn(format!("{error}")),
                        Err(error) => failure = Some(error),
                        Ok(()) => {}
                    }
                    continue;
                }
                else => return failure.map_or(Ok(started.len()), |error: belay_cluster::Error| Err(error.into())),
            };
            for pod in &pods {
                let chosen: Vec<_> = runs(pod, options.previous)
                    .filter(|(name, run)| {
                        !started.contains(*run)
                            && (options.choice)(pod, existing.contains(pod.uid()), name)
                    })
                    .collect();
                // A member made since the plan is known by its label alone.
                let is_labelled = |object: &Object| plan.owner.has(object);
                if chosen.is_empty() || !self.descends(pod, &mut ours, is_labelled).await? {
                    continue;
                }
                for (container, run) in chosen {
                    if started.insert(run.to_owned()) {
                        let request = LogRequest {
                            pod: pod.id(),
                            container: container.into(),
                            previous: options.previous,
                            follow: options.follow,
                            tail: lines,
                            since: options.since,
                        };
                        streams.push(self.stream_log(redactor, request, show));
                    }
                }
            }
        }
    }

    /// A pod that still runs may have been given a value that has since been rotated.
    async fn with_earlier_secrets(&self, plan: &Plan) -> Redactor {
        let mut redactor = Redactor::clone(&plan.redactor);
        let mut read = HashSet::new();
        let history = plan.baseline.head.state.history.iter();
        for info in history.filter(|info| read.insert(&info.digest)) {
            // Whoever may not read revisions may still read logs, as kubectl would let them.
            let revision = self.store.revision(&info.content).await.unwrap_or_default();
            for document in &revision.documents {
                redactor.learn(&document.object);
            }
        }
        redactor
    }

    async fn stream_log(
        &self,
        redactor: &Redactor,
        request: LogRequest,
        show: &(dyn Fn(LogLine) + Sync),
    ) -> Result<(), belay_cluster::Error> {
        let mut lines = match self.store.cluster.log(&request).await {
            // The pod has gone since it was listed.
            Err(error) if error.has_code(404) => return Ok(()),
            other => other?,
        };
        loop {
            match lines.try_next().await {
                Ok(Some(line)) => show(LogLine {
                    namespace: request.pod.namespace.clone(),
                    pod: request.pod.name.clone(),
                    container: request.container.clone(),
                    line: redactor.text(&line),
                }),
                Ok(None) => return Ok(()),
                Err(error) => {
                    self.events
                        .warn(format!("the log of {} broke off: {error}", request.pod));
                    return Ok(());
                }
            }
        }
    }

    /// Whether `pod` is a member or descends from one. `ours` remembers the answers by UID.
    pub(crate) async fn descends(
        &self,
        pod: &Object,
        ours: &mut HashMap<String, bool>,
        is_new_member: impl Fn(&Object) -> bool,
    ) -> Result<bool, Error> {
        let (mut at, mut path) = (pod.clone(), Vec::new());
        let answer = loop {
            path.push(at.uid().to_owned());
            let uids = at.owner_uids().chain([at.uid()]);
            let known: Vec<bool> = uids.filter_map(|uid| ours.get(uid).copied()).collect();
            if is_new_member(&at) {
                break true;
            }
            if !known.is_empty() || path.len() > MOST_GENERATIONS {
                break known.contains(&true);
            }
            let references = at.items(&["metadata", "ownerReferences"]);
            let reference = Object(references.first().cloned().unwrap_or_default());
            let name = reference.text(&["name"]);
            let id = ObjectId::new(reference.group(), reference.kind(), pod.namespace(), name);
            let Some(scope) = self.discovery.scope_of(&id) else {
                break false;
            };
            match self.store.cluster.get(&scope, name).await {
                Ok(Some(owner)) => at = owner,
                Ok(None) => break false,
                Err(error) if error.has_code(403) => {
                    self.events.warn(format!(
                        "cannot tell whether {} is the app's: {error}",
                        pod.id()
                    ));
                    path.push(reference.text(&["uid"]).into());
                    break false;
                }
                Err(error) => return Err(error.into()),
            }
        };
        ours.extend(path.into_iter().map(|uid| (uid, answer)));
        Ok(answer)
    }
}

/// Each container that has started, with the ID of its latest run or of the `previous` one.
fn runs(pod: &Object, previous: bool) -> impl Iterator<Item = (&str, &str)> {
    let lists = ["initContainerStatuses", "containerStatuses"].into_iter();
    let statuses = lists.flat_map(|list| pod.items(&["status", list]));
    statuses.filter_map(move |status| {
        let earlier = &status["lastState"]["terminated"];
        let run = if previous { earlier } else { status };
        status["name"].as_str().zip(run["containerID"].as_str())
    })
}

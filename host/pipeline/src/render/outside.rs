//! Reaches the cluster and other servers from a render, which is not async.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use belay_cluster::{Cluster, Discovery, Scope};
use belay_manifest::{Object, ObjectId, Redactor};
use belay_sandbox::Query;
use tokio::runtime::Handle;

use crate::Lookup;

/// By scope and name.
type Answers = HashMap<(Scope, Option<String>), Arc<[Object]>>;

/// Runs `work` on the runtime's own threads, since a plugin may have used up much of this one's stack.
pub fn wait_for<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
    patience: Duration,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let work = belay_budget::carry_on(work);
    let task = Handle::try_current()?.spawn(async move { sender.send(work.await).is_ok() });
    let answer = tokio::task::block_in_place(|| receiver.recv_timeout(patience));
    task.abort();
    answer.context("no answer came in time")?
}

pub(super) fn is_forbidden(error: &anyhow::Error) -> bool {
    (error.downcast_ref()).is_some_and(|it: &belay_cluster::Error| it.has_code(403))
}

/// Reads live objects with the deployer's own rights. Each question is asked once, so that
/// the renders of one plan all see the same.
pub struct Lookups {
    /// Without one, nothing is found.
    cluster: Option<Cluster>,
    pub(super) discovery: Arc<Discovery>,
    answers: Mutex<Answers>,
    asked: Mutex<Vec<Lookup>>,
    /// Values that Secrets are shown to hold in place of others, all in base64.
    replacements: OnceLock<HashMap<String, String>>,
    /// If set, what may not be read is taken for absent, and named here.
    forbidden: Option<Mutex<BTreeSet<String>>>,
}

impl Lookups {
    pub fn new(cluster: Cluster, discovery: Arc<Discovery>) -> Self {
        Self {
            cluster: Some(cluster),
            discovery,
            answers: Mutex::default(),
            asked: Mutex::default(),
            replacements: OnceLock::new(),
            forbidden: None,
        }
    }

    /// For a plan that is only shown.
    pub(crate) fn tolerant(self, is_tolerant: bool) -> Self {
        Self {
            forbidden: is_tolerant.then(Mutex::default),
            ..self
        }
    }

    /// What templaters have asked for in vain.
    pub(crate) fn forbidden(&self) -> Vec<String> {
        let all = self.forbidden.iter().filter_map(|it| it.lock().ok());
        all.flat_map(|it| it.clone()).collect()
    }

    pub(super) fn blind(&self) -> Self {
        Self {
            cluster: None,
            discovery: self.discovery.clone(),
            answers: Mutex::default(),
            asked: Mutex::default(),
            replacements: OnceLock::new(),
            forbidden: None,
        }
    }

    pub(super) fn replace(&self, replacements: HashMap<String, String>) {
        self.replacements.get_or_init(|| replacements);
    }

    /// The JSON that a templater gets for `object`.
    pub(super) fn shown(&self, object: &Object) -> String {
        let Some(replacements) = self.replacements.get().filter(|_| object.is_secret()) else {
            return object.0.to_string();
        };
        let mut shown = object.clone();
        for (key, old) in object.strings(&["data"]) {
            if let Some(new) = replacements.get(old) {
                shown.set(&["data", key], new.as_str());
            }
        }
        shown.0.to_string()
    }

    /// What plugins have looked up so far.
    pub fn asked(&self) -> Vec<Lookup> {
        (self.asked.lock().unwrap_or_else(PoisonError::into_inner)).clone()
    }

    /// For a templater.
    pub(super) fn find(&self, query: &Query, patience: Duration) -> Result<Arc<[Object]>> {
        let found = self.read(query, patience);
        let group = query.api_version.split_once('/').map_or("", |it| it.0);
        let [namespace, name] =
            [&query.namespace, &query.name].map(|it| it.as_deref().unwrap_or(""));
        let lookup = Lookup {
            id: ObjectId::new(group, &query.kind, namespace, name),
            has_found: found.as_ref().is_ok_and(|it| !it.is_empty()),
        };
        (self.asked.lock().unwrap_or_else(PoisonError::into_inner)).push(lookup);
        match (found, &self.forbidden) {
            (Err(error), Some(forbidden)) if is_forbidden(&error) => {
                let what = format!(
                    "{} {}",
                    query.kind,
                    query.name.as_deref().unwrap_or_default()
                );
                let mut forbidden = forbidden.lock().unwrap_or_else(PoisonError::into_inner);
                forbidden.insert(what.trim().into());
                Ok([].into())
            }
            (found, _) => found,
        }
    }

    /// A kind that the cluster does not serve has no objects.
    pub(super) fn read(&self, query: &Query, patience: Duration) -> Result<Arc<[Object]>> {
        let Some(cluster) = self.cluster.clone() else {
            return Ok([].into());
        };
        let api_version = query.api_version.as_str();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let Some(resource) = self.discovery.exact(group, &query.kind, version) else {
            return match self.discovery.broken_version(group) {
                Some(version) => anyhow::bail!("the API {group}/{version} is unavailable"),
                None => Ok([].into()),
            };
        };
        let scope = Scope::new(resource.clone(), query.namespace.as_deref().unwrap_or(""));
        let question = (scope, query.name.clone().filter(|name| !name.is_empty()));
        if let Some(known) = self.answers().get(&question) {
            return Ok(known.clone());
        }
        let (scope, name) = question.clone();
        let read = async move {
            Ok(match name {
                Some(name) => Vec::from_iter(cluster.get(&scope, &name).await?),
                None => cluster.list(&scope).await?.objects,
            })
        };
        let objects: Arc<[Object]> = wait_for(read, patience)?.into();
        belay_budget::keep(
            objects
                .iter()
                .map(|it| belay_budget::value_bytes(&it.0))
                .sum(),
        )?;
        self.answers().insert(question, objects.clone());
        Ok(objects)
    }

    /// Every Secret that was read.
    pub fn secrets(&self) -> Vec<Object> {
        let answers = self.answers();
        let objects = answers.values().flat_map(|objects| objects.iter());
        objects.filter(|it| it.is_secret()).cloned().collect()
    }

    /// Knows the values of those Secrets.
    pub(crate) fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        self.secrets()
            .iter()
            .for_each(|secret| redactor.learn(secret));
        redactor
    }

    fn answers(&self) -> MutexGuard<'_, Answers> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

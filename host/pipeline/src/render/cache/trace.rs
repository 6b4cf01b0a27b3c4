//! What one call of a plugin has asked of its host, and what it was told.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use belay_fetch::oci::Digest;
use belay_sandbox::{
    Budget, DirEntry, EntryKind, Fetched, HostError, Query, Remote, TemplaterHost,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Question {
    Kind(String),
    List(String),
    Read(String),
    Recall(String),
    Store(String, String),
    Lookup(Query),
    ResolveImage(String),
    Fetch(Remote),
    Call(String, String),
}

/// In order, each with a digest of its answer. A refusal or a missing path is an answer too.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace(Vec<(Question, Digest)>);

fn digest<T: Serialize>(answer: &Result<T, HostError>) -> Digest {
    Digest::of(&serde_json::to_vec(answer).unwrap_or_default())
}

fn digest_of_file(answer: &Result<Vec<u8>, HostError>) -> Digest {
    digest(&answer.as_deref().map(Digest::of).map_err(Clone::clone))
}

impl Trace {
    /// Whether `host` gives the same answers. It stops at the first other one, so it asks nothing
    /// that the plugin would not.
    pub fn holds_for(&self, host: &dyn TemplaterHost, budget: Budget) -> bool {
        self.0.iter().all(|(question, earlier)| {
            let answer = match question {
                Question::Kind(path) => digest(&host.kind_of(path)),
                Question::List(path) => digest(&host.list(path)),
                Question::Read(path) => digest_of_file(&host.read(path, budget)),
                Question::Recall(key) => digest(&host.recall(key)),
                Question::Store(key, value) => digest(&host.store(key, value)),
                Question::Lookup(query) => digest(&host.lookup(query, budget)),
                Question::ResolveImage(image) => digest(&host.resolve_image(image, budget)),
                Question::Fetch(remote) => digest(&host.fetch(remote, budget)),
                Question::Call(name, argument) => digest(&host.call(name, argument, budget)),
            };
            answer == *earlier
        })
    }
}

/// A host that notes all that it passes on, and whose random bytes follow from a seed.
pub struct Recorder {
    host: Arc<dyn TemplaterHost>,
    seed: String,
    notes: Mutex<Notes>,
}

#[derive(Default)]
pub struct Notes {
    pub trace: Trace,
    /// It has been told the value of an environment variable.
    pub has_variable: bool,
    /// A plugin recalls a value just before it generates it. So bytes that follow from this key
    /// stay the same when a branch generates another value before that one.
    last_key: String,
    draws: HashMap<String, u64>,
}

impl Recorder {
    pub fn new(host: Arc<dyn TemplaterHost>, seed: String) -> Self {
        let notes = Mutex::default();
        Self { host, seed, notes }
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn noted<T: Serialize>(
        &self,
        question: Question,
        answer: Result<T, HostError>,
    ) -> Result<T, HostError> {
        self.notes().trace.0.push((question, digest(&answer)));
        answer
    }
}

impl TemplaterHost for Recorder {
    fn kind_of(&self, path: &str) -> Result<EntryKind, HostError> {
        self.noted(Question::Kind(path.into()), self.host.kind_of(path))
    }

    fn list(&self, path: &str) -> Result<Vec<DirEntry>, HostError> {
        self.noted(Question::List(path.into()), self.host.list(path))
    }

    fn read(&self, path: &str, budget: Budget) -> Result<Vec<u8>, HostError> {
        let answer = self.host.read(path, budget);
        (self.notes().trace.0).push((Question::Read(path.into()), digest_of_file(&answer)));
        answer
    }

    fn recall(&self, key: &str) -> Result<Option<String>, HostError> {
        self.notes().last_key = key.into();
        self.noted(Question::Recall(key.into()), self.host.recall(key))
    }

    fn store(&self, key: &str, value: &str) -> Result<(), HostError> {
        let question = Question::Store(key.into(), value.into());
        self.noted(question, self.host.store(key, value))
    }

    fn lookup(&self, query: &Query, budget: Budget) -> Result<Vec<String>, HostError> {
        self.noted(
            Question::Lookup(query.clone()),
            self.host.lookup(query, budget),
        )
    }

    fn resolve_image(&self, reference: &str, budget: Budget) -> Result<String, HostError> {
        let question = Question::ResolveImage(reference.into());
        self.noted(question, self.host.resolve_image(reference, budget))
    }

    fn fetch(&self, remote: &Remote, budget: Budget) -> Result<Fetched, HostError> {
        self.noted(
            Question::Fetch(remote.clone()),
            self.host.fetch(remote, budget),
        )
    }

    fn call(&self, name: &str, argument: &str, budget: Budget) -> Result<String, HostError> {
        let answer = self.host.call(name, argument, budget);
        let is_set = answer.as_ref().is_ok_and(|it| it != "null");
        self.notes().has_variable |= name == "variable" && is_set;
        self.noted(Question::Call(name.into(), argument.into()), answer)
    }

    fn next_seed(&self) -> Option<String> {
        let notes = &mut *self.notes();
        let draws = notes.draws.entry(notes.last_key.clone()).or_default();
        *draws += 1;
        Some(format!("{} {:?} {draws}", self.seed, notes.last_key))
    }
}

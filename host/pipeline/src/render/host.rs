//! What one templater may ask for: its files, its remembered values, and whatever it is granted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use belay_fetch::oci::Digest;
use belay_fetch::{Fetcher, Freshness, Kind, RemoteKind, Tree, TreeError};
use belay_sandbox::{
    Budget, DirEntry, EntryKind, Fetched, HostError, HostErrorKind, Input, Query, Remote,
    TemplaterHost,
};

use super::StackSources;
use super::decryptor::Decryptor;
use super::grants::{Right, Withheld};
use super::outside::{Lookups, wait_for};
use crate::Advised;

/// An app's remembered values share one Secret.
const MAX_REMEMBERED_BYTES: usize = 256 << 10;

pub struct Host {
    pub state: Mutex<State>,
    pub withheld: Withheld,
    pub lookups: Option<Arc<Lookups>>,
    pub fetcher: Option<Arc<Fetcher>>,
    /// `None` for a plugin that has keys of its own, and is given files as they are.
    pub decryptor: Option<Arc<Decryptor>>,
    pub inputs: Vec<Input>,
    /// For a reader: patterns of the environment variables that it may see.
    pub variables: Option<Vec<String>>,
    /// For a reader.
    pub stack_sources: Option<StackSources>,
}

#[derive(Clone, Default)]
pub struct State {
    pub tree: Tree,
    pub remembered: BTreeMap<String, String>,
    /// Of its keys and values, once they have been counted.
    pub remembered_bytes: Option<usize>,
    /// A digest of each file read, if the render is for a cluster.
    pub read: Vec<String>,
    /// Likewise for an App, of all that it has learnt of its input. `read` is stored, and cannot grow.
    pub seen: Option<Vec<String>>,
    /// What it could not be given offline.
    pub unfetched: Vec<String>,
    /// It has asked for something that a server has.
    pub has_fetched: bool,
    /// Every variable counts as unset, as this machine's are none of the reader's business.
    pub has_no_variables: bool,
    /// The variables that are set and not allowed, if those are to count as unset.
    pub withheld_variables: Option<BTreeSet<String>>,
}

impl State {
    fn see(&mut self, question: &str, answer: &[u8]) {
        if let Some(seen) = &mut self.seen {
            seen.extend([question.as_bytes(), answer].map(|it| Digest::of(it).to_string()));
        }
    }
}

impl Host {
    /// For a plugin that may only read.
    pub fn of_files(tree: Tree) -> Self {
        Self {
            state: Mutex::new(State {
                tree,
                ..State::default()
            }),
            withheld: BTreeMap::new(),
            lookups: None,
            fetcher: None,
            decryptor: None,
            inputs: Vec::new(),
            variables: None,
            stack_sources: None,
        }
    }

    fn fetcher(&self, right: Right, action: &str) -> Result<Arc<Fetcher>, HostError> {
        require(&self.withheld, right, action)?;
        self.state().has_fetched = true;
        (self.fetcher.clone()).ok_or_else(|| HostError::not_granted(action))
    }

    pub(super) fn fetch_failure(&self, error: anyhow::Error) -> HostError {
        self.state()
            .unfetched
            .extend(super::lacks::unfetched(&error));
        failure(error)
    }

    /// What the user calls the file at `path`.
    fn name_of(&self, path: &str) -> String {
        let named = self.inputs.iter().find_map(|input| {
            let below = path.strip_prefix(&input.path)?;
            (below.is_empty() || below.starts_with('/')).then(|| [&input.name, below].concat())
        });
        named.unwrap_or_else(|| path.into())
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn refusal(&self, error: TreeError) -> HostError {
        let mut message = error.to_string();
        let is_in_tree = self
            .inputs
            .iter()
            .any(|it| it.path.starts_with("/.belay/app"));
        if matches!(error, TreeError::Outside(_)) && is_in_tree {
            message += "; an App's templaters see only what is fetched, so fetch the directory above, and name this one in the step's `paths`";
        } else if let (TreeError::Outside(_), Some(advice)) =
            (&error, self.withheld.get(&Right::ReadAbove))
        {
            message += &format!("; to allow what is above them, {advice}");
        }
        let kind = match error {
            TreeError::NotFound(_) => HostErrorKind::NotFound,
            TreeError::Outside(_) | TreeError::Beyond(..) => HostErrorKind::NotGranted,
            TreeError::Unreadable(..) => HostErrorKind::Failed,
        };
        HostError { kind, message }
    }
}

impl TemplaterHost for Host {
    fn kind_of(&self, path: &str) -> Result<EntryKind, HostError> {
        self.state()
            .tree
            .kind_of(path)
            .map(entry_kind)
            .map_err(|error| self.refusal(error))
    }

    fn list(&self, path: &str) -> Result<Vec<DirEntry>, HostError> {
        let mut state = self.state();
        let listed = state.tree.list(path).map_err(|error| self.refusal(error))?;
        state.see(path, format!("{:?}", listed.keys()).as_bytes());
        Ok(listed
            .into_iter()
            .map(|(name, kind)| DirEntry {
                name,
                kind: entry_kind(kind),
            })
            .collect())
    }

    fn read(&self, path: &str, budget: Budget) -> Result<Vec<u8>, HostError> {
        let mut state = self.state();
        let bytes = state
            .tree
            .read(path, budget.bytes as u64 + 1)
            .map_err(|error| self.refusal(error))?;
        state.see(path, &bytes);
        if self.lookups.is_some() {
            state.read.push(Digest::of(&bytes).to_string());
        }
        let Some(decryptor) = &self.decryptor else {
            return Ok(bytes);
        };
        decryptor.file(&self.name_of(path), bytes).map_err(|error| {
            let hint = error
                .downcast_ref::<Advised>()
                .and_then(|it| it.hint.as_ref());
            let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
            HostError::failed(format!("{error:#}{hint}"))
        })
    }

    fn recall(&self, key: &str) -> Result<Option<String>, HostError> {
        Ok(self.state().remembered.get(key).cloned())
    }

    fn store(&self, key: &str, value: &str) -> Result<(), HostError> {
        let state = &mut *self.state();
        let size = |(key, value): (&String, &String)| key.len() + value.len();
        let before =
            (state.remembered_bytes).unwrap_or_else(|| state.remembered.iter().map(size).sum());
        let replaced = state.remembered.get_key_value(key).map_or(0, size);
        let after = before - replaced + key.len() + value.len();
        if after > MAX_REMEMBERED_BYTES {
            return Err(HostError::failed(format!(
                "a plugin may remember at most {} KiB for an app",
                MAX_REMEMBERED_BYTES >> 10
            )));
        }
        state.remembered.insert(key.into(), value.into());
        state.remembered_bytes = Some(after);
        Ok(())
    }

    fn lookup(&self, query: &Query, budget: Budget) -> Result<Vec<String>, HostError> {
        require(&self.withheld, Right::Lookup, "looking up objects")?;
        let Some(lookups) = &self.lookups else {
            return Ok(Vec::new());
        };
        let objects = lookups.find(query, budget.time).map_err(failure)?;
        Ok(objects.iter().map(|object| lookups.shown(object)).collect())
    }

    fn call(&self, name: &str, argument: &str, budget: Budget) -> Result<String, HostError> {
        if let ("source", Some(sources)) = (name, &self.stack_sources) {
            return self.source(sources, argument, budget);
        }
        let Some(allowed) = self.variables.as_ref().filter(|_| name == "variable") else {
            return Err(HostError::no_call(name));
        };
        let name: String = serde_json::from_str(argument)
            .map_err(|_| HostError::failed("`variable` takes a name as a JSON string"))?;
        if self.state().has_no_variables {
            return Ok("null".into());
        }
        let value = std::env::var_os(&name).map(|it| it.to_string_lossy().into_owned());
        // To take it for unset would give other manifests than the user means.
        if value.is_some() && !allowed.iter().any(|it| belay_spec::fits(it, &name)) {
            if let Some(withheld) = &mut self.state().withheld_variables {
                withheld.insert(name);
                return Ok("null".into());
            }
            let mut refusal = HostError::not_granted(&format!("reading the variable {name}"));
            refusal.message += &format!("; pass --allow-env {name}, or unset it");
            return Err(refusal);
        }
        Ok(serde_json::json!(value).to_string())
    }

    fn resolve_image(&self, reference: &str, budget: Budget) -> Result<String, HostError> {
        let fetcher = self.fetcher(Right::ResolveImage, "resolving image tags")?;
        let image = reference.to_owned();
        let resolve = async move { Ok(fetcher.resolve_image(&image).await?) };
        let resolved = wait_for(resolve, budget.time).map_err(|it| self.fetch_failure(it))?;
        self.state().see(reference, resolved.as_bytes());
        Ok(resolved)
    }

    fn fetch(&self, remote: &Remote, budget: Budget) -> Result<Fetched, HostError> {
        if let ("git", None, Some(sources)) = (&*remote.kind, &remote.digest, &self.stack_sources) {
            return self.repository(sources, (&remote.url, remote.version.as_deref()), budget);
        }
        let fetcher = self.fetcher(Right::Fetch, "fetching other sources")?;
        let remote = translated(remote.clone())?;
        let fetch = async move {
            let source = fetcher.fetch(&remote, Freshness::Locked).await?;
            Ok(match remote.kind {
                RemoteKind::File => source,
                _ => tokio::task::block_in_place(|| source.unpacked())?,
            })
        };
        let source = wait_for(fetch, budget.time).map_err(|it| self.fetch_failure(it))?;
        let (path, kind) = self.state().tree.mount(&source);
        let kind = entry_kind(kind);
        Ok(Fetched { path, kind })
    }
}

/// `action` is a phrase such as "looking up objects".
pub(super) fn require(withheld: &Withheld, right: Right, action: &str) -> Result<(), HostError> {
    let Some(advice) = withheld.get(&right) else {
        return Ok(());
    };
    let mut refusal = HostError::not_granted(action);
    refusal.message += &format!("; if you trust it, {advice}");
    Err(refusal)
}

fn translated(remote: Remote) -> Result<belay_fetch::Remote, HostError> {
    let kind = match (remote.kind.as_str(), remote.name) {
        ("http", _) => RemoteKind::File,
        ("git", _) => RemoteKind::Git,
        ("oci", _) => RemoteKind::Oci,
        ("chart", Some(name)) => RemoteKind::Chart { name },
        ("chart", None) => return Err(HostError::failed("a chart to fetch needs a name")),
        (other, _) => {
            return Err(HostError {
                kind: HostErrorKind::Unsupported,
                message: format!("this Belay cannot fetch sources of the kind `{other}`"),
            });
        }
    };
    Ok(belay_fetch::Remote {
        kind,
        url: remote.url,
        version: remote.version,
        digest: remote.digest,
    })
}

fn failure(error: anyhow::Error) -> HostError {
    let hint = error.downcast_ref().and_then(belay_fetch::Error::hint);
    let hint = hint.map(|it| format!("; {it}")).unwrap_or_default();
    HostError::failed(format!("{error:#}{hint}"))
}

pub fn entry_kind(kind: Kind) -> EntryKind {
    match kind {
        Kind::File => EntryKind::File,
        Kind::Directory => EntryKind::Directory,
    }
}

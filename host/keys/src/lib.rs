//! Opens the data keys of SOPS files for the bundled `sops` plugin, which has no network and
//! starts no program.
//!
//! A file is not trusted. It says which key it needs, and only a [`Holder`] says where a login
//! goes. Holders are never mixed, so an App's Secret cannot name a server for the user's token.

mod age;
mod attempt;
mod aws;
mod azure;
mod google;
mod holder;
mod pgp;
mod program;
mod request;
mod vault;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use belay_fetch::Network;
use belay_manifest::{clipped, printable};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use attempt::{Attempt, Memo};
pub use holder::{Files, Holder};

const LONGEST_PROBLEM: usize = 1000;

type FindUser = Box<dyn FnOnce() -> Arc<Holder> + Send>;

/// The keys of one render.
pub struct Keyring {
    given: Holder,
    /// Most renders decrypt nothing, and must not read a file of keys, which may be a pipe.
    user: Option<LazyLock<Arc<Holder>, FindUser>>,
    network: Network,
    runtime: Option<Handle>,
    /// Logins and failures, which the next render may find changed.
    recent: Memo,
}

/// An entry of a file's `sops` section.
#[derive(Deserialize)]
struct MasterKey {
    kind: String,
    fields: BTreeMap<String, String>,
    #[serde(default)]
    context: BTreeMap<String, String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Answer {
    /// A data key or a share of one, or else empty.
    #[serde(with = "hex")]
    pub key: Vec<u8>,
    pub identities: Vec<(String, String)>,
    pub problems: Vec<String>,
}

/// The error is a clause that says what to do.
type Opened = Result<Vec<u8>, String>;

impl MasterKey {
    fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }
}

impl Keyring {
    /// `given` comes from Secrets or from flags. The operator has no `user`.
    pub fn new(
        given: Files,
        user: Option<impl FnOnce() -> Arc<Holder> + Send + 'static>,
        network: Network,
    ) -> Self {
        Self {
            given: Holder::given(given),
            user: user.map(|find| LazyLock::new(Box::new(find) as FindUser)),
            network,
            runtime: Handle::try_current().ok(),
            recent: Memo::default(),
        }
    }

    /// The files of age identities, which the plugin tries before it asks.
    pub fn identities(&self) -> Files {
        let files = self.holders().flat_map(|it| &it.age);
        files.filter(|it| !age::is_sealed(&it.1)).cloned().collect()
    }

    /// Answers the plugin's call of that `name`, if there is one. Blocks for at most `patience`.
    pub fn call(&self, name: &str, argument: &str, patience: Duration) -> Option<Answer> {
        let key: MasterKey = serde_json::from_str(argument).ok()?;
        // What is left over is for the answer, which says more than the sandbox's limit would.
        let deadline = Instant::now() + patience.mul_f32(0.9);
        let attempts = self.holders().map(|holder| Attempt {
            keyring: self,
            holder,
            deadline,
        });
        let mut answer = Answer::default();
        match name {
            "sops.identities" => {
                attempts.for_each(|it| age::add_identities(&it, &key, &mut answer))
            }
            "sops.open" => self.open(attempts, &key, argument, &mut answer),
            _ => return None,
        }
        for problem in &mut answer.problems {
            *problem = printable(&clipped(problem, LONGEST_PROBLEM)).to_string();
        }
        Some(answer)
    }

    fn holders(&self) -> impl Iterator<Item = &Holder> {
        [&self.given]
            .into_iter()
            .chain(self.user.iter().map(|it| &***it))
    }

    fn open<'a>(
        &self,
        attempts: impl Iterator<Item = Attempt<'a>>,
        key: &MasterKey,
        whole: &str,
        answer: &mut Answer,
    ) {
        let given = &self.given;
        let named = |what: &str, field| format!("{what} {}", key.field(field));
        let (name, is_given, open): (_, _, fn(&Attempt, &MasterKey) -> Opened) = match &*key.kind {
            "age" => (String::new(), true, age::open),
            "pgp" => (named("PGP key", "fp"), !given.pgp.is_empty(), pgp::open),
            "hc_vault" => (vault::name(key), given.has_any("VAULT_"), vault::open),
            "kms" => (named("AWS key", "arn"), given.has_any("AWS_"), aws::open),
            "gcp_kms" => (
                named("Google key", "resource_id"),
                given.has_any("GOOGLE_"),
                google::open,
            ),
            "azure_kv" => (azure::name(key), given.has_any("AZURE_"), azure::open),
            other => {
                let advice = "add another key with `sops updatekeys`";
                return (answer.problems)
                    .push(format!("`{other}` keys are not supported; {advice}"));
            }
        };
        if self.network.is_offline && !["age", "pgp"].contains(&&*key.kind) {
            return (answer.problems).push(format!("{name}: --offline forbids asking its server"));
        }
        // A user who has given nothing of this kind needs no advice about Secrets.
        for attempt in attempts.skip(usize::from(!is_given && self.user.is_some())) {
            match attempt.holder.kept.success(whole, || open(&attempt, key)) {
                Ok(opened) => return answer.key = opened,
                Err(problem) if problem.is_empty() => {}
                Err(problem) if name.is_empty() => answer.problems.push(problem),
                Err(problem) => answer.problems.push(format!("{name}: {problem}")),
            }
        }
    }
}

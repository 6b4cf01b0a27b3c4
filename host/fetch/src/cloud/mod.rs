//! Signs in to AWS, Google Cloud and Azure as a Kubernetes ServiceAccount.
//!
//! A token of the ServiceAccount is exchanged for the cloud's own. The identity of the machine is
//! never used, and no metadata service is asked. A cloud that [`Settings`] leave out is not dialled.

pub mod aws;
pub mod azure;
mod call;
pub mod google;
mod registries;

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;

pub use call::Call;

use crate::ErrorKind::{Login, Setting};
use crate::{Failure, Network};

/// Every token that is asked for lasts an hour or more.
const REUSE_FOR: Duration = Duration::from_mins(30);

/// The clouds that may be used, and where their services are.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub aws: Option<aws::Settings>,
    pub google: Option<google::Settings>,
    pub azure: Option<azure::Settings>,
}

impl Settings {
    pub fn check(&self) -> Result<(), Failure> {
        (self.google.iter()).try_for_each(|google| google.audiences().map(drop))
    }
}

pub type Asking<'a, T> = Pin<Box<dyn Future<Output = Result<T, Failure>> + Send + 'a>>;

pub trait ServiceAccount: Send + Sync {
    /// `NAMESPACE/NAME`. Those of one name share the tokens that they get.
    fn name(&self) -> String;
    fn annotations(&self) -> Asking<'_, BTreeMap<String, String>>;
    /// A short-lived token that only `audience` accepts.
    fn token<'a>(&'a self, audience: &'a str) -> Asking<'a, String>;
}

/// What a process shares. Clones share the tokens.
#[derive(Clone, Default)]
pub struct Clouds {
    settings: Arc<Settings>,
    network: Network,
    tokens: Arc<Mutex<HashMap<String, (Instant, Value)>>>,
}

/// One ServiceAccount, in whichever cloud knows it.
#[derive(Clone)]
pub struct Identity {
    clouds: Clouds,
    account: Arc<dyn ServiceAccount>,
}

impl Clouds {
    pub fn new(settings: Settings, network: Network) -> Result<Self, Failure> {
        settings.check()?;
        Ok(Self {
            settings: settings.into(),
            network,
            tokens: Arc::default(),
        })
    }

    pub fn identity(&self, account: Arc<dyn ServiceAccount>) -> Identity {
        let clouds = self.clone();
        Identity { clouds, account }
    }

    fn tokens(&self) -> MutexGuard<'_, HashMap<String, (Instant, Value)>> {
        let mut tokens = self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        tokens.retain(|_, (issued, _)| issued.elapsed() < REUSE_FOR);
        tokens
    }
}

impl Identity {
    pub fn name(&self) -> String {
        self.account.name()
    }

    pub fn network(&self) -> &Network {
        &self.clouds.network
    }

    async fn annotation(&self, key: &str) -> Result<Option<String>, Failure> {
        let value = self.account.annotations().await?.remove(key);
        Ok(value.filter(|it| !it.is_empty()))
    }

    async fn required(&self, key: &str) -> Result<String, Failure> {
        self.annotation(key).await?.ok_or_else(|| {
            let name = self.name();
            Login.because(format!(
                "the ServiceAccount {name} has no annotation `{key}`"
            ))
        })
    }

    /// `purpose` must hold all that the answer depends on, beside the ServiceAccount.
    async fn reused(
        &self,
        purpose: &[&str],
        ask: impl Future<Output = Result<Value, Failure>>,
    ) -> Result<Value, Failure> {
        let key = format!("{:?} {purpose:?}", self.name());
        if let Some((_, known)) = self.clouds.tokens().get(&key) {
            return Ok(known.clone());
        }
        let answer = ask.await?;
        (self.clouds.tokens()).insert(key, (Instant::now(), answer.clone()));
        Ok(answer)
    }
}

fn configured<'a, T>(settings: &'a Option<T>, cloud: &str) -> Result<&'a T, Failure> {
    (settings.as_ref())
        .ok_or_else(|| Setting.because(format!("the configuration has no `clouds.{cloud}`")))
}

/// For what a tenant chooses and a URL then holds.
fn path_segment<'a>(what: &str, text: &'a str) -> Result<&'a str, Failure> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
    match text.chars().all(is_plain) && text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        true => Ok(text),
        false => Err(Setting.because(format!("`{text}` is not {what}"))),
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

//! Keeps a kubeconfig user's credential at hand, and renews it when it expires or is refused.
//!
//! All requests share one renewal. It goes on if they are dropped, because a refresh token that
//! has been spent must still be saved.

mod exec;
mod oidc;
mod stored;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use jiff::Timestamp;

use self::exec::Plugin;
use self::oidc::Provider;
use self::stored::Stored;
use crate::Error;
use crate::kubeconfig::Config;
use crate::tls::Identity;

/// After a renewal that failed or that a refusal caused, the next waits this long.
const REST: Duration = Duration::from_secs(3);
/// For a credential that has expired on arrival, by a clock that is probably wrong.
const SHORTEST_USE: Duration = Duration::from_secs(60);

#[derive(Clone, Default, PartialEq)]
pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    /// By the wall clock, which goes on while a laptop sleeps.
    expires: Option<Timestamp>,
}

pub struct Login {
    server: String,
    source: Source,
    state: Arc<tokio::sync::Mutex<State>>,
    warning: Mutex<Option<String>>,
}

enum Source {
    Stored(Stored),
    Plugin(Plugin),
    /// The kubeconfig may have a client certificate too.
    Oidc(Box<Provider>, Stored),
}

#[derive(Default)]
struct State {
    last: Option<Result<Credential, Error>>,
    rests_until: Option<Instant>,
}

impl Credential {
    pub fn bearer(token: &str) -> Result<Self, String> {
        let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
        let mut value = value.map_err(|_| "the token has a character that no token may have")?;
        value.set_sensitive(true);
        Ok(Self {
            authorization: Some(value),
            ..Self::default()
        })
    }

    pub fn token(&self) -> Option<&str> {
        let header = self.authorization.as_ref()?.to_str().ok()?;
        header.strip_prefix("Bearer ")
    }
}

pub fn basic(user: &str, password: &str) -> Option<HeaderValue> {
    let pair = BASE64_STANDARD.encode(format!("{user}:{password}"));
    let mut value = HeaderValue::try_from(format!("Basic {pair}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

impl Login {
    pub fn new(config: &Config) -> Result<Self, String> {
        let (user, stored) = (&config.user, Stored::new(config));
        let source = match (&user.exec, &user.auth_provider) {
            // As with kubectl, no credential travels in the clear.
            _ if config.url.scheme() != "https" => Source::Stored(Stored::default()),
            _ if stored.has_authorization() => Source::Stored(stored),
            (Some(exec), _) if !stored.has_certificate() => {
                Source::Plugin(Plugin::new(exec, &config.server)?)
            }
            (_, Some(provider)) => Source::Oidc(Box::new(Provider::new(provider, config)?), stored),
            _ => Source::Stored(stored),
        };
        Ok(Self {
            server: config.server_name(),
            source,
            state: Arc::default(),
            warning: Mutex::default(),
        })
    }

    pub fn is_renewable(&self) -> bool {
        !matches!(&self.source, Source::Stored(stored) if !stored.has_files())
    }

    pub fn take_warning(&self) -> Option<String> {
        (self.warning.lock().unwrap_or_else(PoisonError::into_inner)).take()
    }

    pub async fn credential(
        self: &Arc<Self>,
        refused: Option<&Credential>,
    ) -> Result<Credential, Error> {
        let mut state = self.state.clone().lock_owned().await;
        if let Some(answer) = state.answer(refused, Instant::now(), Timestamp::now()) {
            return answer;
        }
        let (login, refused) = (self.clone(), refused.cloned());
        let renewal = tokio::spawn(async move {
            let mut renewed = login.renew(refused.as_ref()).await;
            if let Ok(Credential {
                expires: Some(end), ..
            }) = &mut renewed
                && *end <= Timestamp::now()
            {
                *end = Timestamp::now() + SHORTEST_USE;
            }
            state.rests_until =
                (refused.is_some() || renewed.is_err()).then(|| Instant::now() + REST);
            state.last.insert(renewed).clone()
        });
        (renewal.await).unwrap_or_else(|error| Err(self.error(error.to_string())))
    }

    async fn renew(&self, refused: Option<&Credential>) -> Result<Credential, Error> {
        let renewed = match &self.source {
            Source::Stored(stored) => stored.read(),
            Source::Plugin(plugin) => plugin.run().await,
            Source::Oidc(provider, stored) => {
                let warn = |text| {
                    *self.warning.lock().unwrap_or_else(PoisonError::into_inner) = Some(text)
                };
                let token = provider
                    .id_token(refused.and_then(Credential::token), warn)
                    .await;
                token.and_then(|token| {
                    let identity = stored.read()?.identity;
                    Ok(Credential { identity, ..token })
                })
            }
        };
        renewed.map_err(|problem| self.error(problem))
    }

    fn error(&self, problem: String) -> Error {
        Error::Login {
            server: self.server.clone(),
            problem,
            hint: match self.source {
                Source::Stored(_) => "get the kubeconfig anew, or correct its user",
                Source::Plugin(_) => {
                    "run the command in the kubeconfig's `exec` yourself: it may need to be installed, or a login"
                }
                Source::Oidc(..) => {
                    "log in to the identity provider again, as you did to get the kubeconfig"
                }
            },
        }
    }
}

impl State {
    /// None if it is time to renew.
    fn answer(
        &self,
        refused: Option<&Credential>,
        now: Instant,
        date: Timestamp,
    ) -> Option<Result<Credential, Error>> {
        let is_resting = self.rests_until.is_some_and(|end| now < end);
        let stands = match self.last.as_ref()? {
            Ok(last) if last.expires.is_some_and(|end| end <= date) => false,
            Ok(last) => refused != Some(last) || is_resting,
            Err(_) => is_resting,
        };
        self.last.clone().filter(|_| stands)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_renewed_once_when_it_expires_or_is_refused() {
        let (now, date) = (Instant::now(), Timestamp::from_second(100).unwrap());
        let until = |second| Credential {
            expires: Timestamp::from_second(second).ok(),
            ..Credential::bearer("new").unwrap()
        };
        let (good, older) = (until(101), Credential::bearer("old").unwrap());
        let failed = || Err(Error::Kubeconfig(String::new()));
        let cases = [
            ("in its last second", Ok(good.clone()), None, false, false),
            ("expired", Ok(until(100)), None, false, true),
            (
                "expired soon after a refusal",
                Ok(until(100)),
                None,
                true,
                true,
            ),
            ("refused", Ok(good.clone()), Some(&good), false, true),
            (
                "refused like the one before",
                Ok(good.clone()),
                Some(&good),
                true,
                false,
            ),
            (
                "renewed for another request",
                Ok(good.clone()),
                Some(&older),
                false,
                false,
            ),
            ("just failed", failed(), None, true, false),
            ("failed a while ago", failed(), None, false, true),
        ];
        for (name, last, refused, is_resting, want) in cases {
            let state = State {
                last: Some(last),
                rests_until: Some(now + REST * u32::from(is_resting)),
            };
            assert_eq!(state.answer(refused, now, date).is_none(), want, "{name}");
        }
    }
}

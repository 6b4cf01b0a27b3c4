//! The credentials that a kubeconfig holds, or has in files that something else may renew.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use super::{Credential, basic};
use crate::kubeconfig::Config;
use crate::kubeconfig::file::{User, content, is_set};
use crate::tls::Identity;

const REREAD_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Stored {
    user: User,
    /// The user and password in the server's URL, which count if there is nothing else.
    in_url: Option<(String, String)>,
    /// Serves while a file is being replaced, and for a pipe, which can be read only once.
    last: Mutex<Option<Credential>>,
}

impl Stored {
    pub fn new(config: &Config) -> Self {
        Self {
            user: config.user.clone(),
            in_url: belay_proxy::login_in(&config.url),
            last: Mutex::default(),
        }
    }

    pub fn has_authorization(&self) -> bool {
        let user = &self.user;
        !user.token.trim().is_empty() || is_set(&user.token_file) || !user.username.is_empty()
    }

    pub fn has_certificate(&self) -> bool {
        is_set(&self.user.client_certificate) || !self.user.client_certificate_data.is_empty()
    }

    pub fn has_files(&self) -> bool {
        let user = &self.user;
        let paths = [&user.token_file, &user.client_certificate, &user.client_key];
        paths.iter().any(|it| it.is_file())
    }

    pub fn read(&self) -> Result<Credential, String> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let read = || {
            Ok(Credential {
                identity: self.identity()?,
                ..self.authorization()?
            })
        };
        let mut credential = read().or_else(|problem: String| last.clone().ok_or(problem))?;
        credential.expires = self.has_files().then(|| Timestamp::now() + REREAD_AFTER);
        Ok(last.insert(credential).clone())
    }

    fn authorization(&self) -> Result<Credential, String> {
        let (user, token) = (&self.user, self.user.token.trim());
        let in_file = content("tokenFile", "", &user.token_file).and_then(|bytes| {
            let text = bytes.map(|it| String::from_utf8_lossy(&it).trim().to_owned());
            match text {
                Some(text) if text.is_empty() => Err(format!(
                    "the `tokenFile` {} is empty",
                    user.token_file.display()
                )),
                other => Ok(other),
            }
        });
        let authorization = match (in_file, &self.in_url) {
            (Ok(Some(newer)), _) => return Credential::bearer(&newer),
            _ if !token.is_empty() => return Credential::bearer(token),
            (Err(problem), _) => return Err(problem),
            _ if !user.username.is_empty() => basic(&user.username, &user.password),
            (_, Some((name, password))) => basic(name, password),
            _ => None,
        };
        Ok(Credential {
            authorization,
            ..Credential::default()
        })
    }

    fn identity(&self) -> Result<Option<Identity>, String> {
        let user = &self.user;
        let (data, file) = (&user.client_certificate_data, &user.client_certificate);
        let Some(certificate) = content("client-certificate", data, file)? else {
            return Ok(None);
        };
        let key = content("client-key", &user.client_key_data, &user.client_key)?;
        let key = key.ok_or("the user has a client certificate, but no `client-key`")?;
        Identity::from_pem(&certificate, &key).map(Some)
    }
}

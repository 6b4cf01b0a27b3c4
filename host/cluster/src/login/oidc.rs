//! The `oidc` auth provider: an ID token, and a refresh token that buys the next one.
//!
//! Many providers take a refresh token only once. So the kubeconfig is read again before a refresh,
//! in case kubectl has made one, and gets the new tokens after it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use belay_manifest::{Redactor, clipped, to_yaml};
use belay_proxy::Proxies;
use http::{HeaderValue, Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use serde_json::Value;
use tower::BoxError;
use url::{Position, Url};

use super::{Credential, basic};
use crate::connector::{Connector, explain};
use crate::kubeconfig::Config;
use crate::kubeconfig::file::{AuthProvider, read_document};
use crate::tls::Trust;
use crate::transport::{http_client, request_to};

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
const ISSUER: &str = "idp-issuer-url";
const AUTHORITY: &str = "idp-certificate-authority";
/// A token must outlast the request that carries it.
const MARGIN_SECONDS: i64 = 10;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const MOST_REDIRECTS: usize = 5;

type Settings = BTreeMap<String, String>;

pub struct Provider {
    settings: Settings,
    tokens: tokio::sync::Mutex<Tokens>,
    /// The kubeconfig, unless it was text or a pipe.
    file: Option<PathBuf>,
    user: String,
    proxies: Proxies,
}

#[derive(Clone, Default, PartialEq)]
struct Pair {
    id: String,
    refresh: String,
}

struct Tokens {
    current: Pair,
    /// What the file had when it was last read or written.
    saved: Pair,
}

struct Form {
    body: String,
    authorization: Option<HeaderValue>,
}

impl Provider {
    pub fn new(provider: &AuthProvider, config: &Config) -> Result<Self, String> {
        let successor = match provider.name.as_str() {
            "oidc" => None,
            "gcp" => Some("gke-gcloud-auth-plugin"),
            "azure" => Some("kubelogin"),
            _ => Some("a credential plugin"),
        };
        if let Some(successor) = successor {
            let name = &provider.name;
            return Err(format!(
                "the auth provider `{name}` is not supported; use {successor} as the user's `exec`"
            ));
        }
        let pair = Pair::of(|key| provider.config.get(key).map(String::as_str));
        let file = config
            .user
            .origin
            .as_ref()
            .and_then(|it| it.canonicalize().ok());
        Ok(Self {
            settings: provider.config.clone(),
            tokens: Tokens {
                current: pair.clone(),
                saved: pair,
            }
            .into(),
            file: file.filter(|it| it.is_file()),
            user: config.user_name.clone(),
            proxies: config.proxies.clone(),
        })
    }

    pub async fn id_token(
        &self,
        refused: Option<&str>,
        warn: impl Fn(String),
    ) -> Result<Credential, String> {
        let mut tokens = self.tokens.lock().await;
        if let Some(credential) = tokens.current.credential(refused) {
            return credential;
        }
        let _lock = self.lock().await;
        if let Some(newer) = self.read_saved().filter(|it| *it != tokens.saved) {
            (tokens.current, tokens.saved) = (newer.clone(), newer);
        }
        if let Some(credential) = tokens.current.credential(refused) {
            return credential;
        }
        tokens.current = self.refresh(&tokens.current.refresh).await?;
        match self.save(&tokens.current) {
            Ok(()) => tokens.saved = tokens.current.clone(),
            Err(problem) if tokens.current.refresh != tokens.saved.refresh => warn(format!(
                "the kubeconfig's refresh token has been replaced, and the new one cannot be saved: {problem}; \
                 you may have to log in again"
            )),
            Err(_) => {}
        }
        tokens.current.as_credential()
    }

    fn setting(&self, key: &str) -> &str {
        self.settings.get(key).map_or("", |it| it.trim())
    }

    async fn refresh(&self, token: &str) -> Result<Pair, String> {
        if token.is_empty() {
            return Err(format!(
                "the `{ID_TOKEN}` is no longer good, and there is no `{REFRESH_TOKEN}`"
            ));
        }
        let issuer = Url::parse(self.setting(ISSUER));
        let issuer = issuer.map_err(|_| format!("the `{ISSUER}` is not a URL"))?;
        let mut secrets = Redactor::default();
        secrets.learn_value(token.as_bytes());
        secrets.learn_value(self.setting("client-secret").as_bytes());
        let refreshed = tokio::time::timeout(TIMEOUT, self.exchange(&issuer, token)).await;
        (refreshed.unwrap_or_else(|late| Err(late.into()))).map_err(|cause| {
            let (server, cause) = (issuer.origin().ascii_serialization(), explain(&*cause).0);
            format!(
                "cannot refresh the `{ID_TOKEN}` at {server}: {}",
                clipped(&secrets.text(&cause), 300)
            )
        })
    }

    async fn exchange(&self, issuer: &Url, token: &str) -> Result<Pair, BoxError> {
        let issuer = issuer.as_str().trim_end_matches('/');
        let discovery = format!("{issuer}/.well-known/openid-configuration").parse()?;
        let (status, answer) = self.ask(discovery, None).await?;
        let endpoint = answer["token_endpoint"]
            .as_str()
            .and_then(|it| Url::parse(it).ok());
        let endpoint = endpoint.ok_or(format!("it names no token endpoint (HTTP {status})"))?;
        if issuer.starts_with("https:") && endpoint.scheme() != "https" {
            return Err("its token endpoint is not an HTTPS URL".into());
        }
        let mut refusal = None;
        for form in self.forms(token) {
            let (status, answer) = self.ask(endpoint.clone(), Some(form)).await?;
            let text = |key: &str| answer[key].as_str().filter(|it| !it.is_empty());
            if status.is_success() {
                return Ok(Pair {
                    id: text("id_token").ok_or("it gave no ID token")?.into(),
                    refresh: text("refresh_token").unwrap_or(token).into(),
                });
            }
            let reason = text("error_description").or(text("error"));
            refusal.get_or_insert(format!("HTTP {status}: {}", reason.unwrap_or("refused")));
        }
        Err(refusal.unwrap_or_default().into())
    }

    /// A provider wants to be told the client in a header or in the form, and does not say which.
    fn forms(&self, token: &str) -> [Form; 2] {
        let (id, secret) = (self.setting("client-id"), self.setting("client-secret"));
        let encode =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let grant = format!("grant_type=refresh_token&refresh_token={}", encode(token));
        let in_header = Form {
            body: grant.clone(),
            authorization: basic(&encode(id), &encode(secret)),
        };
        let in_form = |more: String| Form {
            body: format!("{grant}&client_id={}{more}", encode(id)),
            authorization: None,
        };
        match secret {
            "" => [in_form(String::new()), in_header],
            _ => [
                in_header,
                in_form(format!("&client_secret={}", encode(secret))),
            ],
        }
    }

    /// A form holds the login, and so follows no redirect.
    async fn ask(&self, mut url: Url, form: Option<Form>) -> Result<(StatusCode, Value), BoxError> {
        for _ in 0..MOST_REDIRECTS {
            let data = self.setting(&format!("{AUTHORITY}-data"));
            let trust = Trust::named(AUTHORITY, data, self.setting(AUTHORITY).into())?;
            let connector = Connector::new(&url, trust, self.proxies.choose(&url)?);
            let mut request = request_to(&url[..Position::AfterQuery], &connector.headers());
            if let Some(form) = &form {
                request = (request.method(Method::POST))
                    .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
                request = (form.authorization.iter())
                    .fold(request, |it, value| it.header(header::AUTHORIZATION, value));
            }
            let body = form.as_ref().map(|it| it.body.clone()).unwrap_or_default();
            let response = http_client(connector)
                .request(request.body(body.into())?)
                .await?;
            let status = response.status();
            let location = response.headers().get(header::LOCATION);
            let next = location.and_then(|it| url.join(it.to_str().ok()?).ok());
            match next.filter(|it| it.scheme() == "https" || it.scheme() == url.scheme()) {
                Some(next) if status.is_redirection() && form.is_none() => url = next,
                _ => {
                    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect();
                    let answer = serde_json::from_slice(&body.await?.to_bytes());
                    return Ok((status, answer.unwrap_or_default()));
                }
            }
        }
        Err("it redirects too often".into())
    }

    /// Has commands that start together refresh one by one. The file is replaced, so its directory is locked.
    async fn lock(&self) -> Option<File> {
        let directory = File::open(self.file.as_ref()?.parent()?).ok()?;
        let started = std::time::Instant::now();
        while let Err(std::fs::TryLockError::WouldBlock) = directory.try_lock()
            && started.elapsed() < TIMEOUT
        {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Some(directory)
    }

    fn read_saved(&self) -> Option<Pair> {
        let mut document = read_document(self.file.as_ref()?).ok()?;
        let settings = self.settings_in(&mut document)?;
        Some(Pair::of(|key| settings[key].as_str()))
    }

    fn save(&self, pair: &Pair) -> Result<(), String> {
        let path = self.file.as_ref().ok_or("the kubeconfig is not a file")?;
        let mut document = read_document(path)?;
        let settings = self.settings_in(&mut document);
        let settings =
            settings.ok_or_else(|| format!("{} no longer has the user", path.display()))?;
        settings[ID_TOKEN] = pair.id.as_str().into();
        settings[REFRESH_TOKEN] = pair.refresh.as_str().into();
        rewrite(path, &to_yaml(&document)).map_err(|error| format!("{}: {error}", path.display()))
    }

    /// Tokens pass to and from a user only while it has the same provider.
    fn settings_in<'a>(&self, document: &'a mut Value) -> Option<&'a mut Value> {
        let mut users = document.get_mut("users")?.as_array_mut()?.iter_mut();
        let user = users.find(|it| it["name"] == self.user.as_str())?;
        let settings = user.pointer_mut("/user/auth-provider/config")?;
        (settings[ISSUER].as_str()?.trim() == self.setting(ISSUER)).then_some(settings)
    }
}

impl Pair {
    fn of<'a>(setting: impl Fn(&str) -> Option<&'a str>) -> Self {
        let token = |key| setting(key).unwrap_or_default().trim().into();
        Self {
            id: token(ID_TOKEN),
            refresh: token(REFRESH_TOKEN),
        }
    }

    /// None if a refresh is due.
    fn credential(&self, refused: Option<&str>) -> Option<Result<Credential, String>> {
        let has_expired = self.expires().is_some_and(|end| end <= Timestamp::now());
        (!self.id.is_empty() && refused != Some(&self.id) && !has_expired)
            .then(|| self.as_credential())
    }

    fn as_credential(&self) -> Result<Credential, String> {
        Ok(Credential {
            expires: self.expires(),
            ..Credential::bearer(&self.id)?
        })
    }

    fn expires(&self) -> Option<Timestamp> {
        let claims = BASE64_URL_SAFE_NO_PAD
            .decode(self.id.split('.').nth(1)?)
            .ok()?;
        let end = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
        Timestamp::from_second((end as i64).saturating_sub(MARGIN_SECONDS)).ok()
    }
}

/// At one stroke, so that neither a crash nor a full disk costs the user their kubeconfig.
fn rewrite(path: &Path, text: &str) -> io::Result<()> {
    // Fails for a file that is not ours to write, which a rename would replace all the same.
    let old = File::options().write(true).open(path)?.metadata()?;
    let replace = || {
        let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
        new.as_file().set_permissions(old.permissions())?;
        new.write_all(text.as_bytes())?;
        new.as_file().sync_all()?;
        new.persist(path).map(drop).map_err(|it| it.error)
    };
    replace().or_else(|error| match error.kind() {
        // It is mounted by itself, or lies in another's directory.
        io::ErrorKind::ResourceBusy
        | io::ErrorKind::PermissionDenied
        | io::ErrorKind::ReadOnlyFilesystem => std::fs::write(path, text),
        _ => Err(error),
    })
}

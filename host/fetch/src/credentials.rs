//! What proves who is fetching. A login goes only to the scheme, host and port that it is for.

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use belay_manifest::{Reader, decode, items};
use etcetera::BaseStrategy;
use percent_encoding::percent_decode_str;
use reqwest::{StatusCode, Url};
use serde_json::Value;

use crate::ErrorKind::Setting;
use crate::git::{Address, GitHubApp, User};
use crate::{Error, Failure, Network, oci, web};

/// None of these types is `Debug`, so that none is printed by accident.
#[derive(Clone, Default)]
pub struct Credentials {
    /// Those that other tools have stored. Of those that fit a URL, the one with the longest path
    /// wins, and then the first.
    pub logins: Vec<Login>,
    /// Those given for this run, which come first. See [`Self::prefer`].
    pub given: Vec<Login>,
    /// For the OCI registries that no login fits: those of pull Secrets, and then the user's.
    pub keyring: oci::Keyring,
    pub registries: Option<Arc<dyn oci::Credentials>>,
    /// Whether a login that was stored for an `http://` URL may cross the network.
    pub allows_plain_http: bool,
    pub ssh: SshCredentials,
    /// Whose own `git` and `ssh` are asked for their configuration, keys and helpers.
    pub user: Option<User>,
    pub network: Network,
}

#[derive(Clone, Default)]
pub struct Login {
    /// It is for this URL and what is below it.
    pub url: String,
    /// A name that stands for the URL.
    pub alias: Option<String>,
    pub username: String,
    pub password: String,
    /// For git, in place of those two: the whole value of the header, or an App that gets a token.
    pub authorization: Option<String>,
    pub github_app: Option<GitHubApp>,
    pub offer: Offer,
    /// Whether its server has asked for it. Clones share this, so that it has to ask once.
    pub is_wanted: Arc<AtomicBool>,
    /// PEM files: further authorities to trust, and a client's certificate and key.
    pub authorities: Option<PathBuf>,
    pub identity: Vec<PathBuf>,
    pub skip_verification: bool,
    /// The OCI registry has no TLS.
    pub plain_http: bool,
    /// That of the [`Credentials`] which it is taken from.
    pub network: Network,
}

/// When a login is sent.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Offer {
    /// It was given together with the URL.
    #[default]
    AtOnce,
    /// It was stored for a whole server, most of which may be public.
    WhenAsked,
    /// It was stored for one repository. Some servers say that a private one does not exist.
    WhenRefused,
    /// It was stored, and anyone on the way could read it.
    Never,
}

#[derive(Clone, Default)]
pub struct SshCredentials {
    /// Private keys as text, without passphrases. They come before the user's.
    pub keys: Vec<String>,
    /// The socket of an agent.
    pub agent: Option<PathBuf>,
    /// The text of a `known_hosts` file. A host that it lacks is refused.
    pub known_hosts: String,
}

impl Credentials {
    /// From Helm's repositories and registries, Docker's logins, git's credential store and `~/.ssh`.
    pub fn of_user() -> Result<Self, Error> {
        let mut credentials = Self::default();
        let base = etcetera::choose_base_strategy().ok();
        let variable = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let helm =
            variable("HELM_CONFIG_HOME").or_else(|| Some(base.as_ref()?.config_dir().join("helm")));
        let helm_file = |name, path| variable(name).or_else(|| Some(helm.as_ref()?.join(path)));
        if let Some(path) = helm_file("HELM_REPOSITORY_CONFIG", "repositories.yaml") {
            credentials.logins = helm_logins(&path.display().to_string(), &read(&path)?)?;
        }
        let mut registries = oci::DockerFiles::of_user();
        let of_helm = helm_file("HELM_REGISTRY_CONFIG", "registry/config.json");
        registries.0.splice(0..0, of_helm);
        credentials.registries = Some(Arc::new(registries));
        credentials.ssh.agent = variable("SSH_AUTH_SOCK");
        credentials.ssh.known_hosts = read(Path::new("/etc/ssh/ssh_known_hosts"))?;
        let Some(base) = base else {
            return Ok(credentials);
        };
        let home = base.home_dir();
        for store in [
            home.join(".git-credentials"),
            base.config_dir().join("git/credentials"),
        ] {
            let text = read(&store)?;
            credentials
                .logins
                .extend(text.lines().filter_map(git_login));
        }
        credentials.ssh.known_hosts += &format!("\n{}", read(&home.join(".ssh/known_hosts"))?);
        credentials.user = Some(User::of_environment(home.into()));
        Ok(credentials)
    }

    /// Puts `login` before the stored ones for all of its server. Of several on one server, each
    /// serves what is below its own `url`, which may be a repository's alias.
    pub fn prefer(&mut self, mut login: Login) {
        login.url = self.repository(&login.url).unwrap_or_default().into();
        self.given.insert(0, login);
    }

    /// The login for `url`, which is empty if there is none. One in the URL itself wins, unless it
    /// lacks a password that is known otherwise.
    pub(crate) fn login_for(&self, url: &Url) -> Login {
        let closest = |logins: &[Login]| {
            let fitting = logins
                .iter()
                .rev()
                .filter_map(|it| Some((it.fit(url)?, it)));
            Some(fitting.max_by_key(|(length, _)| *length)?.1.clone())
        };
        let mut server = web::without_user(url);
        server.set_path("");
        let is_on_server =
            |it: &&Login| Url::parse(&it.url).is_ok_and(|own| is_same_server(&own, url));
        let given = closest(&self.given).or_else(|| self.given.iter().find(is_on_server).cloned());
        let (given, stored) = (given.unwrap_or_default(), closest(&self.logins));
        let mut login = stored.unwrap_or_else(|| Login {
            url: server.to_string(),
            ..Login::default()
        });
        let chosen = match Login::in_url(url) {
            Some(whole) if !whole.password.is_empty() => Some(whole),
            Some(named) if given.is_given() && given.username.is_empty() => Some(Login {
                username: named.username,
                ..given.clone()
            }),
            _ if given.is_given() => Some(given.clone()),
            Some(named) => {
                let own = self
                    .logins
                    .iter()
                    .filter(|it| it.username == named.username);
                match closest(&Vec::from_iter(own.cloned())) {
                    Some(own) => {
                        login = own;
                        None
                    }
                    // It may be a token.
                    None => Some(named),
                }
            }
            None => None,
        };
        if let Some(user) = chosen {
            (login.username, login.password) = (user.username, user.password);
            (login.authorization, login.github_app) = (user.authorization, user.github_app);
            (login.url, login.offer) = (server.into(), Offer::AtOnce);
        } else if !self.may_reveal_to(url) {
            login.offer = Offer::Never;
        }
        Login {
            authorities: given.authorities.or(login.authorities),
            plain_http: given.plain_http,
            network: self.network.clone(),
            ..login
        }
    }

    /// Whether a login that was stored may be sent to `url`.
    pub(crate) fn may_reveal_to(&self, url: &Url) -> bool {
        url.scheme() != "http" || web::is_loopback(url) || self.allows_plain_http
    }

    /// With a password in a repository's URL serving the submodules on its server too.
    pub(crate) fn with_login_in(&self, address: &Address) -> Self {
        let mut credentials = self.clone();
        if let Address::Http(url) = address
            && url.password().is_some()
        {
            credentials.given.insert(0, self.login_for(url));
        }
        credentials
    }

    /// Logins know their servers, but a key that was given is for the server of `parent` alone.
    pub(crate) fn for_submodule(&self, parent: &Address, submodule: &Address) -> Self {
        let mut credentials = self.clone();
        let server = |address: &Address| match address {
            Address::Ssh { server, .. } => {
                Some((server.host.to_lowercase(), server.port.unwrap_or(22)))
            }
            Address::Http(_) => None,
        };
        if server(parent) != server(submodule) {
            credentials.ssh.keys.clear();
        }
        credentials
    }

    /// The URL of a chart repository that is given as one, or as `NAME`, `@NAME` or `alias:NAME`.
    pub(crate) fn repository<'a>(&'a self, given: &'a str) -> Result<&'a str, Failure> {
        if given.contains("://") {
            return Ok(given);
        }
        let alias = given.trim_start_matches("alias:").trim_start_matches('@');
        let mut logins = self.logins.iter();
        let login = logins.find(|login| login.alias.as_deref() == Some(alias));
        login.map(|login| login.url.as_str()).ok_or_else(|| {
            let alias = web::shown(alias);
            Setting.because(format!("`{alias}` is neither a URL nor the name of a repository in Helm's repositories.yaml"))
        })
    }
}

impl Login {
    fn in_url(url: &Url) -> Option<Self> {
        let plain = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = Self {
            url: url.to_string(),
            username: plain(url.username()),
            password: plain(url.password().unwrap_or_default()),
            ..Self::default()
        };
        login.has_user().then_some(login)
    }

    /// Stands for who it says we are.
    pub(crate) fn fingerprint(&self) -> oci::Digest {
        let proof = (&self.username, &self.password, &self.identity);
        oci::Digest::of(format!("{proof:?}").as_bytes())
    }

    pub(crate) fn has_user(&self) -> bool {
        !self.username.is_empty() || !self.password.is_empty()
    }

    /// Whether it holds something that was meant for this very fetch.
    pub(crate) fn is_given(&self) -> bool {
        let has_token = self.authorization.is_some() || self.github_app.is_some();
        self.offer == Offer::AtOnce && (self.has_user() || has_token)
    }

    pub(crate) fn is_for(&self, url: &Url) -> bool {
        self.fit(url).is_some()
    }

    /// The length of its own path, if `url` is below that.
    fn fit(&self, url: &Url) -> Option<usize> {
        let own = Url::parse(&self.url).ok()?;
        let prefix = own.path().trim_end_matches('/');
        let rest = url.path().strip_prefix(prefix)?;
        (is_same_server(&own, url) && (rest.is_empty() || rest.starts_with('/')))
            .then_some(prefix.len())
    }

    /// Whether it goes with a first request.
    pub(crate) fn is_offered(&self) -> bool {
        match self.offer {
            Offer::AtOnce => true,
            Offer::WhenAsked | Offer::WhenRefused => self.is_wanted.load(Ordering::Relaxed),
            Offer::Never => false,
        }
    }

    /// Takes note of the answer to a request without it, and says whether to ask again with it.
    pub(crate) fn is_called_for_by(&self, status: StatusCode) -> bool {
        let is_wanted = matches!(
            (self.offer, status.as_u16()),
            (Offer::WhenAsked, 401) | (Offer::WhenRefused, 401 | 403 | 404)
        );
        self.is_wanted.fetch_or(is_wanted, Ordering::Relaxed);
        is_wanted
    }
}

fn is_same_server(a: &Url, b: &Url) -> bool {
    (a.scheme(), a.host(), a.port()) == (b.scheme(), b.host(), b.port())
}

/// Empty if there is no such file, or none that this user could have meant.
fn read(path: &Path) -> Result<String, Error> {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    let name = path.display().to_string();
    match belay_budget::read_file(path) {
        Ok(bytes) => Ok(decode(&name, &bytes)?.into_owned()),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            Ok(String::new())
        }
        Err(source) => Err(Error::Read { name, source }),
    }
}

/// A line of git's store, which escapes the colon before a port.
fn git_login(line: &str) -> Option<Login> {
    let (scheme, rest) = line.trim().split_once("://")?;
    let (user, rest) = rest.split_once('@')?;
    let (server, path) = rest.split_once('/').unwrap_or((rest, ""));
    let server = percent_decode_str(server).decode_utf8_lossy();
    let url = Url::parse(&format!("{scheme}://{user}@{server}/{path}")).ok()?;
    Some(Login {
        offer: Offer::WhenAsked,
        ..Login::in_url(&url)?
    })
}

fn helm_logins(file: &str, text: &str) -> Result<Vec<Login>, Error> {
    let login = |entry: &Value| {
        let field = |key: &str| match &entry[key] {
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        Some(Login {
            url: field("url")?,
            alias: field("name"),
            username: field("username").unwrap_or_default(),
            password: field("password").unwrap_or_default(),
            offer: Offer::WhenRefused,
            authorities: field("caFile").map(Into::into),
            identity: ["certFile", "keyFile"]
                .into_iter()
                .filter_map(|key| field(key).map(Into::into))
                .collect(),
            skip_verification: entry["insecure_skip_tls_verify"] == true,
            ..Login::default()
        })
    };
    let documents = Reader::new(true).values(file, text)?;
    let entries = documents
        .iter()
        .flat_map(|document| items(&document["repositories"]));
    Ok(entries.filter_map(login).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_where_it_belongs() {
        let repositories = "repositories:
          - {name: all, url: 'https://charts.test', username: anyone, password: a}
          - {name: team, url: 'https://charts.test/team/', username: team, password: 1234}";
        let credentials = Credentials {
            logins: helm_logins("repositories.yaml", repositories).unwrap(),
            ..Credentials::default()
        };
        let cases = [
            ("the longest path", "https://charts.test/team", "team"),
            ("below it", "https://charts.test/team/a.tgz", "team"),
            ("a like name", "https://charts.test/teams", "anyone"),
            ("the default port", "https://charts.test:443/x", "anyone"),
            ("another port", "https://charts.test:8443/team", ""),
            ("plain HTTP", "http://charts.test/team", ""),
            ("a longer host", "https://charts.test.example/team", ""),
            ("one in the URL", "https://m%40e:x@charts.test/team", "m@e"),
        ];
        for (name, url, want) in cases {
            let login = credentials.login_for(&Url::parse(url).unwrap());
            assert_eq!(login.username, want, "{name}");
        }
        assert_eq!(
            credentials.repository("@team"),
            Ok("https://charts.test/team/")
        );
    }

    #[test]
    fn a_user_in_the_url_gets_the_password_that_is_known() {
        let store = [
            "https://me:mine@a.test%3a8443",
            "https://you:yours@a.test%3A8443\r",
        ];
        let mut credentials = Credentials {
            logins: store.into_iter().filter_map(git_login).collect(),
            ..Credentials::default()
        };
        for (server, username) in [("b.test", "robot"), ("c.test", "")] {
            credentials.prefer(Login {
                url: format!("https://org@{server}/x"),
                username: username.into(),
                password: "given".into(),
                ..Login::default()
            });
        }
        for (url, want) in [
            ("a.test:8443", "me:mine"),
            ("you@a.test:8443", "you:yours"),
            ("token@a.test:8443", "token:"),
            ("org@b.test", "robot:given"),
            ("org@c.test", "org:given"),
            ("org:own@b.test", "org:own"),
        ] {
            let login = credentials.login_for(&format!("https://{url}/x").parse().unwrap());
            assert_eq!(format!("{}:{}", login.username, login.password), want);
        }
    }

    #[test]
    fn a_stored_login_does_not_cross_the_network_in_plain_text() {
        let cases = [
            ("TLS", "https://charts.test", false, true),
            ("no TLS", "http://charts.test", false, false),
            (
                "no TLS, by the user's word",
                "http://charts.test",
                true,
                true,
            ),
            ("this machine", "http://127.0.0.1:1", false, true),
            ("a name like it", "http://localhost.test", false, false),
        ];
        for (name, url, allows_plain_http, want) in cases {
            let stored = format!("repositories: [{{url: '{url}', username: me}}]");
            let credentials = Credentials {
                logins: helm_logins("repositories.yaml", &stored).unwrap(),
                allows_plain_http,
                ..Credentials::default()
            };
            let login = credentials.login_for(&Url::parse(url).unwrap());
            assert!(!login.is_offered(), "{name}");
            let is_sent = login.is_called_for_by(StatusCode::UNAUTHORIZED);
            assert_eq!((is_sent, login.is_offered()), (want, want), "{name}");
        }
    }

    #[test]
    fn logins_that_are_given_for_one_server_keep_to_their_paths() {
        let mut credentials = Credentials::default();
        for team in ["a", "b"] {
            credentials.prefer(Login {
                url: format!("https://git.test/{team}"),
                username: team.into(),
                ..Login::default()
            });
        }
        for (url, want) in [("git.test/a/x", "a"), ("git.test/b", "b"), ("b.test/a", "")] {
            let url = Url::parse(&format!("https://{url}")).unwrap();
            assert_eq!(credentials.login_for(&url).username, want, "{url}");
        }
    }
}

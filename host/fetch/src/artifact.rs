//! Finds the archive that an OCI reference and a version stand for.

use std::sync::Arc;

use reqwest::Url;
use tokio::sync::OnceCell;

use crate::ErrorKind::{NotFound, Offline, Setting};
use crate::cloud::Identity;
use crate::oci::{self, Descriptor, Digest, Manifest, Reference, Repository};
use crate::versions::{self, Range};
use crate::{Cache, Credentials, Failure, web};

const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

pub struct Artifact {
    reference: Reference,
    client: oci::Client,
    /// Who signs in if nothing else does, and the registry is a cloud's.
    identity: Option<Identity>,
    repository: OnceCell<Repository>,
    origin: OnceCell<String>,
    /// Its login, if any, is in the user's files or comes from a helper that they name.
    is_the_users: bool,
    cache: Option<Arc<dyn Cache>>,
}

/// Takes the tag, range or digest off the end of `oci://REGISTRY/REPOSITORY`, or `TAG@DIGEST`.
pub fn split_suffix(argument: &str) -> (&str, Option<&str>) {
    let name = argument.rsplit('/').next().unwrap_or_default();
    let has_repository = argument.matches('/').count() > 2;
    match name.split_once([':', '@']).filter(|_| has_repository) {
        Some((_, version)) => {
            let (url, _) = argument.split_at(argument.len() - version.len() - 1);
            (url, Some(version))
        }
        None => (argument, None),
    }
}

/// As [`split_suffix`], but a digest wins over a tag before it.
pub fn split_version(argument: &str) -> (&str, Option<&str>) {
    let (url, suffix) = split_suffix(argument);
    (url, suffix.and_then(|it| it.rsplit('@').next()))
}

pub fn explain(error: oci::Error) -> Failure {
    match error.problem() {
        Some(problem @ oci::Problem::Denied { .. }) => problem.failure(),
        _ => error.into(),
    }
}

impl Artifact {
    pub fn new(url: &str, all: &Credentials, identity: Option<&Identity>) -> Result<Self, Failure> {
        let reference: Reference = url.parse().map_err(explain)?;
        let login = all.login_for(&Url::parse(url).map_err(|it| Setting.because(it))?);
        let in_keyring = oci::Credentials::login(&all.keyring, &reference);
        let has_login = login.has_user() || !matches!(in_keyring, Ok(None));
        let identity = identity.filter(|it| !has_login && it.may_know(&reference));
        let is_the_users = !has_login && all.registries.is_some();
        let credentials: Arc<dyn oci::Credentials> = if login.has_user() {
            Arc::new(oci::Login::Password {
                user: login.username,
                password: login.password,
            })
        } else if let Some(login) = in_keyring.map_err(|it| it.failure())? {
            Arc::new(login)
        } else {
            let stored = all.registries.clone().filter(|_| !all.network.is_offline);
            stored.unwrap_or_else(|| Arc::new(oci::Anonymous))
        };
        let client = oci::Client {
            credentials,
            plain_http: login.plain_http,
            authorities: login
                .authorities
                .as_deref()
                .map(web::read_pem)
                .transpose()?,
            network: login.network,
        };
        Ok(Self {
            reference,
            client,
            identity: identity.cloned(),
            repository: OnceCell::new(),
            origin: OnceCell::new(),
            is_the_users,
            cache: None,
        })
    }

    /// Offline, no helper is asked for the login, so the cache must say what it was filled under.
    pub fn noting_logins_in(self, cache: Option<Arc<dyn Cache>>) -> Self {
        let cache = cache.filter(|_| self.is_the_users);
        Self { cache, ..self }
    }

    fn place(&self) -> String {
        let (registry, repository) = (self.reference.registry(), self.reference.repository());
        format!("oci://{registry}/{repository}")
    }

    /// The same for all who reach it in the same way, unless a login was given for it.
    pub fn name_for_sharing(&self) -> Option<String> {
        let way = (self.client.plain_http, &self.client.authorities);
        (self.is_the_users && self.identity.is_none()).then(|| format!("{} {way:?}", self.place()))
    }

    pub async fn open(&self) -> Result<&Repository, Failure> {
        let open = || async {
            let mut client = self.client.clone();
            if let Some(identity) = &self.identity
                && let Some(login) = identity.login(&self.reference).await?
            {
                client.credentials = Arc::new(login);
            }
            Ok(client.open(&self.reference).await?)
        };
        self.repository.get_or_try_init(open).await
    }

    /// Stands for the repository, and the credentials that a pull would use.
    pub async fn origin(&self) -> &str {
        let find = || async {
            let (origin, network) = (self.find_origin().await, &self.client.network);
            match self.cache.as_deref() {
                Some(cache) => crate::fetcher::last_origin(cache, &self.place(), origin, network),
                None => origin,
            }
        };
        self.origin.get_or_init(find).await
    }

    async fn find_origin(&self) -> String {
        let (credentials, reference) = (self.client.credentials.clone(), self.reference.clone());
        let login = tokio::task::spawn_blocking(move || credentials.login(&reference));
        let secret = match login.await {
            Ok(Ok(Some(oci::Login::Password { user, password }))) => format!("{user}:{password}"),
            Ok(Ok(Some(oci::Login::IdentityToken(token) | oci::Login::RegistryToken(token)))) => {
                token
            }
            _ => String::new(),
        };
        let (secret, account) = (
            Digest::of(secret.as_bytes()),
            self.identity.as_ref().map(Identity::name),
        );
        format!("{} {secret} {account:?}", self.place())
    }

    /// A version and its manifest's digest. Without a `range`, the highest release or else `latest`.
    pub async fn locate(&self, range: Option<&str>) -> Result<(String, Digest), Failure> {
        let repository = self.open().await?;
        let version: String = match range {
            Some(exact) if versions::is_exact(exact) || Range::parse(exact).is_err() => {
                exact.into()
            }
            range => choose_tag(range, &repository.tags().await.map_err(explain)?)?,
        };
        // A tag cannot hold the `+` of a version.
        let tag = version.replace('+', "_");
        let mut digest = repository.digest_of(&tag).await;
        // As in an index, `1.2.3` and `v1.2.3` are one version.
        if versions::is_exact(&version) && digest.as_ref().is_err_and(oci::Error::is_not_found) {
            let other = tag.strip_prefix('v').map_or(format!("v{tag}"), Into::into);
            digest = repository.digest_of(&other).await.or(digest);
        }
        Ok((version, digest.map_err(explain)?))
    }

    /// Fails if `version` is the tag of another manifest. As for Helm, it need not be a tag at all.
    pub async fn check_version(&self, version: &str, manifest: &Digest) -> Result<(), Failure> {
        // A name such as `latest` is meant to move on.
        if !versions::is_exact(&version.replace('_', "+")) {
            return Ok(());
        }
        match self.locate(Some(&version.replace('_', "+"))).await {
            Ok((_, tagged)) if tagged != *manifest => {
                let problem = format!("version {version} has the digest {tagged}, not {manifest}");
                Err(Failure::from(problem)
                    .advising("correct the version or the digest, or give the digest alone"))
            }
            Err(failure) if ![NotFound, Offline].contains(&failure.kind) => Err(failure),
            _ => Ok(()),
        }
    }

    /// The digest of the chart, or the one layer, that a manifest has.
    pub async fn content(&self, manifest: &Digest) -> Result<Digest, Failure> {
        let manifest = self.open().await?.image(manifest.as_str()).await;
        Ok(content(manifest.map_err(explain)?)?.digest)
    }
}

fn choose_tag(range: Option<&str>, tags: &[String]) -> Result<String, Failure> {
    let spelt: Vec<_> = tags.iter().map(|tag| tag.replace('_', "+")).collect();
    // Tags such as `2024` or a commit's digits are not releases.
    let offered: Vec<_> = (spelt.iter().map(String::as_str))
        .filter(|tag| versions::is_exact(tag) || Some(*tag) == range)
        .collect();
    match versions::choose(range.unwrap_or("*"), &offered) {
        Err(_) if range.is_none() && tags.iter().any(|tag| tag == "latest") => Ok("latest".into()),
        chosen => Ok(chosen.map_err(|it| NotFound.because(it))?.into()),
    }
}

fn content(manifest: Manifest) -> Result<Descriptor, Failure> {
    let mut layers = manifest.layers;
    if layers.iter().any(|layer| layer.media_type == CHART_LAYER) {
        layers.retain(|layer| layer.media_type == CHART_LAYER);
    }
    let [only] = <[_; 1]>::try_from(layers).map_err(|layers| {
        let count = layers.len();
        format!("it is not a chart, and has {count} layers where one archive or file belongs")
    })?;
    Ok(only)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_what_follows_the_repository() {
        for (argument, url, version) in [
            ("oci://host:5000/a/b", "oci://host:5000/a/b", None),
            ("oci://host:5000", "oci://host:5000", None),
            ("oci://host/a:>=1, <2", "oci://host/a", Some(">=1, <2")),
            ("oci://host/a@sha256:1", "oci://host/a", Some("sha256:1")),
            ("oci://host/a:1@sha256:1", "oci://host/a", Some("sha256:1")),
        ] {
            assert_eq!(split_version(argument), (url, version));
        }
    }

    #[test]
    fn a_range_chooses_among_the_tags_that_are_versions() {
        for (tags, range, want) in [
            ("1.0.0 1.1.0_b2 20240101 latest", None, "1.1.0+b2"),
            ("1.2 1.2.5", Some("1.2"), "1.2"),
            ("1.2 1.2.5", Some("~1.2"), "1.2.5"),
            ("main latest", None, "latest"),
        ] {
            let tags: Vec<_> = tags.split(' ').map(Into::into).collect();
            assert_eq!(choose_tag(range, &tags).as_deref(), Ok(want));
        }
    }
}

//! Reads a source's Secret as credentials, which go to that source's server alone.

use anyhow::{Context, Result, bail, ensure};
use belay_fetch::oci::{self, DockerConfig};
use belay_fetch::{Credentials, GitHubApp, Location, LocationKind, Login, image_reference};

use super::Content;

const DOCKER_CONFIG: &str = ".dockerconfigjson";

impl Content {
    /// Without the line end that an editor leaves.
    fn line(&self, key: &str) -> Option<String> {
        let text = String::from_utf8_lossy(self.data.get(key)?);
        Some(text.trim_end_matches(['\r', '\n']).into())
    }

    /// A bearer token or a GitHub App, under the keys that Flux reads.
    fn token_login(&self, url: &str) -> Result<Option<Login>> {
        let word = |key| Some(self.line(key)?.trim().to_owned()).filter(|it| !it.is_empty());
        let app = |id| {
            let installation = word("githubAppInstallationID")
                .map(|it| it.parse())
                .transpose();
            anyhow::Ok(GitHubApp {
                id,
                installation: installation
                    .context("its `githubAppInstallationID` is not a number")?,
                private_key: word("githubAppPrivateKey")
                    .context("it has no `githubAppPrivateKey`")?,
                api: word("githubAppBaseURL"),
            })
        };
        let login = Login {
            url: url.into(),
            authorization: word("bearerToken").map(|token| format!("Bearer {token}")),
            github_app: word("githubAppID").map(app).transpose()?,
            ..Login::default()
        };
        Ok((login.authorization.is_some() || login.github_app.is_some()).then_some(login))
    }

    /// Whether a pull Secret has no login yet, as a placeholder has until it is filled.
    pub(super) fn is_unfilled(&self) -> bool {
        let Some(config) = self.data.get(DOCKER_CONFIG) else {
            return self.data.is_empty();
        };
        let config: serde_json::Value = serde_json::from_slice(config).unwrap_or_default();
        config["auths"].as_object().is_none_or(|it| it.is_empty())
    }
}

pub fn add_for(credentials: &mut Credentials, secret: &Content, location: &Location) -> Result<()> {
    let url = &location.url;
    let is_web = url.starts_with("http://") || url.starts_with("https://");
    match location.kind {
        LocationKind::Git { .. } if !is_web => {
            let key = secret
                .line("ssh-privatekey")
                .context("it has no `ssh-privatekey`")?;
            // YAML may have left it indented.
            let lines = key.lines().flat_map(|line| [line.trim(), "\n"]);
            credentials.ssh.keys.insert(0, lines.collect());
            let hosts = secret.line("ssh-knownhosts").unwrap_or_default();
            credentials.ssh.known_hosts += &format!("\n{hosts}");
            ensure!(
                !credentials.ssh.known_hosts.trim().is_empty(),
                "it has no `ssh-knownhosts`, so any server could pass for this one; \
                 add the server's key, which `ssh-keyscan` prints"
            );
        }
        LocationKind::Git { .. } if let Some(login) = secret.token_login(url)? => {
            credentials.prefer(login)
        }
        LocationKind::Image { .. } => add_for_registry(credentials, secret, Some(url))?,
        LocationKind::Chart { ref name, .. } if !is_web => {
            let chart = format!("{}/{name}", url.trim_end_matches('/'));
            add_for_registry(credentials, secret, Some(&chart))?;
        }
        _ => {
            let [username, password] = ["username", "password"].map(|key| secret.line(key));
            ensure!(
                username.is_some() || password.is_some(),
                "it has no `username` or `password`"
            );
            credentials.prefer(Login {
                url: url.clone(),
                username: username.unwrap_or_default(),
                password: password.unwrap_or_default(),
                ..Login::default()
            });
        }
    }
    Ok(())
}

/// Without an `image` to name the registry, only a Docker configuration will do.
pub fn add_for_registry(
    credentials: &mut Credentials,
    secret: &Content,
    image: Option<&str>,
) -> Result<()> {
    let password = secret.line("username").map(|user| oci::Login::Password {
        user,
        password: secret.line("password").unwrap_or_default(),
    });
    let login = secret
        .line("token")
        .map(oci::Login::RegistryToken)
        .or(password);
    let keyring = &mut credentials.keyring;
    match (secret.data.get(DOCKER_CONFIG), login, image) {
        (Some(config), ..) => DockerConfig::parse(DOCKER_CONFIG, config)?.add_to(keyring),
        (None, Some(login), Some(image)) => {
            let image = image_reference(image)?;
            // For all of the registry, but for the repositories that other Secrets were given with.
            keyring.add(image.registry(), Ok(login.clone()));
            let repository = format!("{}/v2/{}", image.registry(), image.repository());
            keyring.add(&repository, Ok(login));
        }
        _ if secret.is_unfilled() => {}
        (.., None) => bail!("it has no `{DOCKER_CONFIG}`"),
        _ => bail!("it has no `{DOCKER_CONFIG}`, `username` or `token`"),
    }
    Ok(())
}

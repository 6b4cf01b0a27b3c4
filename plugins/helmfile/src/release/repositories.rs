//! Chart repositories, and the logins that a release needs for them.

use std::collections::BTreeMap;

use serde_json::json;

use super::Release;
use crate::Result;
use crate::files::Path;
use crate::node::{Node, described};
use crate::state::State;

/// Belay takes these only from what `helm repo add` and `helm registry login` have stored.
const FROM_HELM: [&str; 4] = ["certFile", "keyFile", "registryConfig", "managed"];

#[derive(Default)]
pub struct Repositories(BTreeMap<String, Repository>);

pub struct Repository {
    fields: Node,
    /// That of its state.
    directory: Path,
}

impl Repositories {
    pub fn add(&mut self, state: &State) {
        for fields in state.fields.get("repositories").items() {
            let (fields, directory) = (fields.clone(), state.directory.clone());
            self.0.insert(
                fields.get("name").text().into(),
                Repository { fields, directory },
            );
        }
    }

    pub fn named(&self, name: &str) -> Option<&Repository> {
        self.0.get(name)
    }

    /// The one whose login is for `url`. A registry has one login for all of it.
    pub fn serving(&self, url: &str) -> Option<&Repository> {
        let url = format!("{}/", url.trim_end_matches('/'));
        let fitting = self
            .0
            .values()
            .filter(|it| url.starts_with(&format!("{}/", it.login_url())));
        fitting.max_by_key(|it| (url.starts_with(&it.url()), it.url().len()))
    }
}

impl Repository {
    pub fn is_oci(&self) -> bool {
        self.fields.get("oci").is_true() || self.fields.get("url").text().starts_with("oci://")
    }

    pub fn url(&self) -> String {
        let url = self.fields.get("url").text().trim_end_matches('/');
        match self.is_oci() {
            true => format!("oci://{}", url.split_once("://").map_or(url, |it| it.1)),
            false => url.into(),
        }
    }

    fn login_url(&self) -> String {
        let url = self.url();
        match self.is_oci() {
            true => Vec::from_iter(url.split('/').take(3)).join("/"),
            false => url,
        }
    }
}

impl Release<'_, '_> {
    /// Only now are its variables read, so that a release that does not use it needs none of them.
    pub fn log_in(&mut self, repository: &Repository) -> Result<()> {
        let fields = &repository.fields;
        let (name, url) = (fields.get("name").text(), repository.login_url());
        let scheme = url.split_once("://").map_or("", |it| it.0);
        if !["http", "https", "oci"].contains(&scheme) {
            return Err(fields.error(match scheme {
                "" => format!("repository `{name}` needs a `url` that starts with https://, or `oci: true`"),
                _ => format!("repository `{name}` needs Helm's plugin for `{scheme}://`; serve its charts over HTTPS or OCI"),
            }));
        }
        let given = FROM_HELM
            .into_iter()
            .filter(|it| !fields.get(it).text().is_empty());
        for key in given.chain(
            fields
                .get("skipTLSVerify")
                .is_true()
                .then_some("skipTLSVerify"),
        ) {
            (fields.get(key)).warn(&format!("`{key}` is not read; Belay uses what `helm repo add` or `helm registry login` has stored"));
        }
        if fields.get("verify").is_true() {
            let lack = fields.get("verify").error(
                "`verify` is not supported; check the chart with `helm verify`, and remove it",
            );
            self.incomplete.push(described(&lack));
        }
        let mut part = |key: &str| match fields.get(key).text() {
            "" => {
                let variable = format!("{name}_{key}").to_uppercase().replace('-', "_");
                self.files
                    .variable(&variable)
                    .map_err(|it| fields.blame(it))
            }
            given => Ok(given.to_owned()),
        };
        let (username, password) = (part("username")?, part("password")?);
        let authority = Some(fields.get("caFile")).filter(|it| !it.text().is_empty());
        if let Some(file) = authority.filter(|_| repository.directory.address().is_some()) {
            return Err(file.error(
                "`caFile` is not supported in a remote state; use `helm repo add --ca-file`",
            ));
        }
        let authority = authority.map(|it| repository.directory.join(it.text()).relative);
        let is_plain = repository.is_oci()
            && (fields.get("plainHttp").is_true() || self.setting("plainHttp").is_true());
        if is_plain || authority.is_some() || !password.is_empty() {
            let login = json!({"url": url, "username": username, "password": password, "caFile": authority, "plainHttp": is_plain});
            self.logins.push(login);
        }
        Ok(())
    }

    /// For a chart that is named by its URL.
    pub fn log_in_at(&mut self, url: &str) -> Result<()> {
        if let Some(repository) = self.repositories.serving(url) {
            return self.log_in(repository);
        }
        if url.starts_with("oci://") && self.setting("plainHttp").is_true() {
            self.logins.push(json!({"url": url, "plainHttp": true}));
        }
        Ok(())
    }
}

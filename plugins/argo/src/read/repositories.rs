//! Where a source's files come from, for an app's spec and for the reader itself.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Reading;
use crate::Result;
use crate::data::or;

/// Keys of a repository's Secret, in Argo CD's words and in Belay's.
const GITHUB_APP_KEYS: [(&str, &str); 4] = [
    ("githubAppID", "githubAppID"),
    ("githubAppInstallationID", "githubAppInstallationID"),
    ("githubAppPrivateKey", "githubAppPrivateKey"),
    ("githubAppEnterpriseBaseUrl", "githubAppBaseURL"),
];

pub type Repositories = HashMap<Repository, Result<Opened>>;

/// The answer of the host call `source`.
#[derive(Clone, Deserialize)]
pub struct Opened {
    pub path: String,
    /// Such as `main@sha1:COMMIT`, `VERSION@sha256:DIGEST` or `local`.
    revision: String,
}

/// A source of an app, with what a member needs to fetch it.
pub struct Access {
    pub source: Value,
    pub login: Option<Value>,
    pub secret: Option<Value>,
}

impl Opened {
    /// A chart's version, or else a commit or a digest. A directory that stands for a repository has none.
    pub fn revision(&self, is_chart: bool) -> Option<&str> {
        let (name, digest) = self
            .revision
            .rsplit_once('@')
            .unwrap_or(("", &self.revision));
        match digest.strip_prefix("sha1:") {
            _ if is_chart => Some(or(name, digest)),
            None => digest.contains(':').then_some(digest),
            commit => commit,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Repository {
    pub url: String,
    pub revision: String,
    /// Empty unless `url` is a chart repository's.
    pub chart: String,
}

impl Repository {
    pub fn new(url: &str, revision: &str, chart: &str) -> Self {
        let url = url.trim();
        let server = url.split('/').next().unwrap_or_default();
        let scheme = match url.contains("://") {
            false if !chart.is_empty() => "oci://",
            // Argo CD takes `git@host/path`, which git would take for a directory.
            false if server.contains('@') && !server.contains(':') => "ssh://",
            _ => "",
        };
        Self {
            url: format!("{scheme}{url}"),
            revision: Some(revision.trim())
                .filter(|it| *it != "HEAD")
                .unwrap_or_default()
                .into(),
            chart: chart.into(),
        }
    }

    fn is_artifact(&self) -> bool {
        self.url.starts_with("oci://")
    }

    /// Whether the revision has a character of a range of versions, which no usual ref has.
    fn has_range(&self) -> bool {
        self.revision
            .contains(['*', '^', '~', '<', '>', '=', '|', ' '])
    }

    /// As a source of an app, at `path` in its tree.
    fn source(&self, path: &str) -> Value {
        let Self {
            url,
            revision,
            chart,
        } = self;
        let mut source = if !chart.is_empty() {
            json!({"chart": {"name": chart, "version": revision, "repository": {"url": url}}})
        } else if self.is_artifact() {
            json!({"artifact": {"url": url, "version": revision}})
        } else if self.has_range() {
            json!({"git": {"url": url, "refSelection": {"semver": {"constraints": revision}}}})
        } else {
            json!({"git": {"url": url, "ref": revision}})
        };
        source["path"] = path.into();
        source
    }
}

impl Reading<'_> {
    /// `own` is the namespace of whoever names the repository.
    pub(super) fn open(&mut self, it: &Repository, project: &str, own: &str) -> Result<Opened> {
        if let Some(known) = self.repositories.get(it) {
            return known.clone();
        }
        let Access {
            source,
            login,
            secret,
        } = self.access(it, "", project, own);
        let (logins, references) = (login.as_slice(), secret.as_slice());
        let wanted =
            json!({"spec": {"sources": [source]}, "logins": logins, "references": references});
        let answer = self
            .host
            .call("source", &wanted.to_string())
            .map_err(|it| it.message);
        let opened = answer.and_then(|it| serde_json::from_str(&it).map_err(|it| it.to_string()));
        self.repositories.insert(it.clone(), opened.clone());
        opened
    }

    /// The path of a git repository's files.
    pub fn checkout(
        &mut self,
        url: &str,
        revision: &str,
        project: &str,
        own: &str,
    ) -> Result<String> {
        Ok(self
            .open(&Repository::new(url, revision, ""), project, own)?
            .path)
    }

    /// For the place `path` in an app's tree.
    pub(super) fn access(
        &mut self,
        it: &Repository,
        path: &str,
        project: &str,
        own: &str,
    ) -> Access {
        let (source, login, secret) = (it.source(path), None, None);
        let mut access = Access {
            source,
            login,
            secret,
        };
        let Some(given) = self.repository(&it.url, project, own) else {
            return access;
        };
        let mut data = Vec::new();
        if !given.get("password").is_empty() {
            let (username, password) = (
                or(given.get("username"), "x-access-token"),
                given.get("password"),
            );
            access.login = Some(json!({"url": it.url, "username": username, "password": password}));
        } else if !given.get("bearerToken").is_empty() {
            data.push(("bearerToken", given.get("bearerToken").to_owned()));
        } else if !given.get("githubAppPrivateKey").is_empty() {
            data.extend(GITHUB_APP_KEYS.map(|(theirs, ours)| (ours, given.get(theirs).to_owned())));
        } else if !given.get("sshPrivateKey").is_empty() {
            let key = format!("{}\n", given.get("sshPrivateKey"));
            data.extend([
                ("ssh-privatekey", key),
                ("ssh-knownhosts", self.known_hosts(own)),
            ]);
        }
        data.retain(|it| !it.1.is_empty());
        if let Some(git) = access.source.get_mut("git").filter(|_| !data.is_empty()) {
            let name = format!(
                "login-{}",
                or(&crate::set::normalize(&path.replace('_', ".")), "0")
            );
            git["secretRef"] = json!({"name": name});
            let (metadata, data) = (json!({"name": name}), Value::from_iter(data));
            access.secret = Some(
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}),
            );
        }
        access
    }
}

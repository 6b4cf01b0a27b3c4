//! Argo CD's settings: projects, clusters, logins and `argocd-cm`. They come from the repository's
//! own output, or else from the cluster.

use std::collections::{BTreeMap, HashMap};

use data_encoding::BASE64;
use serde_json::{Value, json};

use super::{Declared, Reading};
use crate::application::Ignored;
use crate::data::{self, Strings, group_kind, lookup, name, namespace, strings, typed};
use crate::project::normal_url;
use crate::{Result, files};

const PROJECT: (&str, &str) = ("argoproj.io/v1alpha1", "AppProject");
const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";
const SETTINGS: &str = "argocd-cm";
const KNOWN_HOSTS: &str = "argocd-ssh-known-hosts-cm";
pub const CONFIG_MAPS: [&str; 2] = [SETTINGS, KNOWN_HOSTS];
const LOGIN_KEYS: [&str; 4] = [
    "password",
    "bearerToken",
    "githubAppPrivateKey",
    "sshPrivateKey",
];
const IGNORED: &str = "resource.customizations.ignoreDifferences.";

#[derive(Default)]
pub struct Catalog {
    /// Each with the id of the app that renders it.
    projects: Vec<(Option<String>, Declared)>,
    secrets: Vec<Secret>,
    /// The data of each of [`CONFIG_MAPS`].
    config_maps: HashMap<String, Strings>,
    /// By namespace.
    live_secrets: HashMap<String, Result<Vec<Secret>>>,
}

#[derive(Clone)]
pub struct Secret {
    pub labels: Strings,
    pub annotations: Strings,
    data: Strings,
}

/// A Secret that names one.
pub type Cluster = Secret;

impl Secret {
    /// If it is one of Argo CD's.
    fn of(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        metadata["labels"].get(SECRET_TYPE)?;
        let decoded = strings(&object["data"])
            .into_iter()
            .filter_map(|(key, it)| {
                let bytes = BASE64.decode(it.trim().as_bytes()).ok()?;
                Some((key, String::from_utf8(bytes).ok()?))
            });
        Some(Self {
            labels: strings(&metadata["labels"]),
            annotations: strings(&metadata["annotations"]),
            data: decoded.chain(strings(&object["stringData"])).collect(),
        })
    }

    fn is(&self, kind: &str) -> bool {
        self.labels.get(SECRET_TYPE).is_some_and(|it| it == kind)
    }

    pub fn get(&self, key: &str) -> &str {
        self.data
            .get(key)
            .map_or("", |it| it.trim_end_matches('\n'))
    }
}

impl Catalog {
    pub fn add(&mut self, app: Option<&str>, objects: &[Declared]) {
        for declared @ Declared { object, .. } in objects {
            match group_kind(object) {
                ("", "Secret") => self.secrets.extend(Secret::of(object)),
                ("", "ConfigMap") if CONFIG_MAPS.contains(&name(object)) => {
                    self.config_maps
                        .insert(name(object).into(), strings(&object["data"]));
                }
                _ if declared.is(PROJECT.1) => {
                    self.projects.push((app.map(Into::into), declared.clone()));
                }
                _ => {}
            }
        }
    }

    /// Whether that app renders any project.
    pub fn has_projects_from(&self, app: &str) -> bool {
        self.projects.iter().any(|it| it.0.as_deref() == Some(app))
    }
}

impl Reading<'_> {
    /// All of that name, as any of them may be the one that Argo CD heeds.
    pub(super) fn projects(&mut self, wanted: &str, own: &str) -> Result<Vec<Value>> {
        let known = self.catalog.projects.iter().map(|it| &it.1.object);
        let is_home = |it: &Value| {
            (self.namespace.as_ref()).is_none_or(|home| ["", home].contains(&namespace(it)))
        };
        let known = Vec::from_iter(
            known
                .filter(|it| name(it) == wanted && is_home(it))
                .cloned(),
        );
        if !known.is_empty() {
            return Ok(known);
        }
        for home in self.homes(own) {
            let found = lookup(self.host, PROJECT, &home, wanted)?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
        if self.namespace.is_some() {
            return Ok(Vec::new());
        }
        let everywhere = lookup(self.host, PROJECT, "", "")?.into_iter();
        Ok(everywhere.filter(|it| name(it) == wanted).collect())
    }

    /// Those of the repository first, and why the cluster's could not be read, if so.
    fn secrets(&mut self, own: &str) -> (Vec<&Secret>, Option<&String>) {
        let homes = self.homes(own);
        for home in &homes {
            let read = || {
                let found = lookup(self.host, ("v1", "Secret"), home, "")?;
                Ok(found.iter().filter_map(Secret::of).collect())
            };
            (self.catalog.live_secrets.entry(home.clone())).or_insert_with(read);
        }
        let live = Vec::from_iter(
            homes
                .iter()
                .filter_map(|it| self.catalog.live_secrets.get(it)),
        );
        let all = live.iter().copied().flatten().flatten();
        let refusal = live.iter().find_map(|it| it.as_ref().err());
        (self.catalog.secrets.iter().chain(all).collect(), refusal)
    }

    /// In name order, and why there may be more, if so.
    pub fn clusters(&mut self, own: &str) -> (Vec<Cluster>, Option<String>) {
        let is_declared = self.catalog.secrets.iter().any(|it| it.is("cluster"));
        let (secrets, refusal) = self.secrets(own);
        let clusters = secrets.into_iter().rev().filter(|it| it.is("cluster"));
        let clusters = BTreeMap::from_iter(clusters.map(|it| (it.get("name"), it.clone())));
        let (clusters, refusal) = (Vec::from_iter(clusters.into_values()), refusal.cloned());
        if is_declared || refusal.is_some() {
            return (clusters, refusal.filter(|_| !is_declared));
        }
        (
            clusters,
            self.is_alone().then(|| "no cluster is asked".into()),
        )
    }

    /// Every cluster has this namespace, so only a run without a cluster finds none.
    pub(super) fn is_alone(&mut self) -> bool {
        lookup(self.host, ("v1", "Namespace"), "", "default").is_ok_and(|it| it.is_empty())
    }

    /// The repository's own Secret, or else the template with the longest prefix.
    pub(super) fn repository(&mut self, url: &str, project: &str, own: &str) -> Option<Secret> {
        let url = normal_url(url);
        let url = url.trim_start_matches("oci://");
        let rank = |secret: &Secret| {
            let given = normal_url(secret.get("url"));
            let given = given.trim_start_matches("oci://");
            let rest = url.strip_prefix(given).filter(|_| !given.is_empty())?;
            // A prefix must not end in the middle of a host's name.
            let has_path = given.rsplit("://").next()?.contains('/');
            match secret.get("project") {
                other if !["", project].contains(&other) => None,
                _ if secret.is("repository") && rest.is_empty() => Some(usize::MAX),
                _ if secret.is("repo-creds") && (has_path || rest.starts_with('/')) => {
                    Some(given.len())
                }
                _ => None,
            }
        };
        let secrets = self.secrets(own).0.into_iter().rev();
        let mut found = Vec::from_iter(secrets.filter_map(|it| Some((rank(it)?, it))));
        found.sort_by_key(|it| it.0);
        let mut best = found.last()?.1.clone();
        // A repository without a login of its own takes the template's.
        let has_login = |it: &&Secret| LOGIN_KEYS.iter().any(|key| !it.get(key).is_empty());
        if let Some(login) = found.iter().rev().map(|it| it.1).find(has_login) {
            let keys = login.data.iter().filter(|it| it.0 != "project");
            best.data
                .extend(keys.map(|it| (it.0.clone(), it.1.clone())));
        }
        Some(best)
    }

    fn config_map(&mut self, name: &str, own: &str) -> &Strings {
        let mut homes = self.homes(own).into_iter();
        let live = || {
            let get = |home: String| {
                lookup(self.host, ("v1", "ConfigMap"), &home, name)
                    .ok()?
                    .pop()
            };
            strings(&homes.find_map(get).unwrap_or_default()["data"])
        };
        self.catalog
            .config_maps
            .entry(name.into())
            .or_insert_with(live)
    }

    pub(super) fn known_hosts(&mut self, own: &str) -> String {
        let hosts = self.config_map(KNOWN_HOSTS, own).get("ssh_known_hosts");
        hosts.cloned().unwrap_or_default()
    }

    /// The `ignoreDifferences` that hold for every app.
    pub(super) fn ignored_everywhere(&mut self, own: &str) -> Result<Vec<Ignored>> {
        let mut rules = Vec::new();
        for (key, text) in self.config_map(SETTINGS, own) {
            let (group, kind) = match key.strip_prefix(IGNORED) {
                None => continue,
                Some("all") => ("*", "*"),
                Some(kind) => kind.split_once('_').unwrap_or(("", kind)),
            };
            for mut rule in files::documents(key, text)? {
                data::overlay(&mut rule.value, &json!({"group": group, "kind": kind}));
                rules.push(typed(&rule.value, &format!("{SETTINGS}.data.{key}"))?);
            }
        }
        Ok(rules)
    }
}

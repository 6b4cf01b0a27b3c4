//! What an AppProject allows. Belay acts with its user's rights, so to ignore one would widen access.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;
use crate::application::{Destination, fields};
use crate::data::or;
use crate::files::{fits, glob};

fields! {
    struct Project {
        source_repos: Vec<String>,
        source_namespaces: Vec<String>,
        destinations: Vec<Destination>,
        destination_service_accounts: Vec<Account>,
        permit_only_project_scoped_clusters: bool,
        cluster_resource_whitelist: Vec<Kind>,
        cluster_resource_blacklist: Vec<Kind>,
        namespace_resource_whitelist: Option<Vec<Kind>>,
        namespace_resource_blacklist: Vec<Kind>,
        sync_windows: Vec<Window>,
        signature_keys: Vec<Value>,
        source_integrity: Option<Value>,
        _description: IgnoredAny,
        _roles: IgnoredAny,
        _orphaned_resources: IgnoredAny,
    }

    struct Account {
        server: String,
        namespace: String,
        default_service_account: String,
    }

    #[derive(Serialize)]
    struct Kind {
        group: String,
        kind: String,
        name: String,
    }
}

/// Only whom it applies to: any window is refused.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Window {
    applications: Vec<String>,
    namespaces: Vec<String>,
    clusters: Vec<String>,
    and_operator: bool,
}

/// The part of a project that each object of an app is held to.
#[derive(Default, Serialize, Deserialize)]
pub struct Bounds {
    pub project: String,
    /// The app's cluster, by name and server as far as those are known.
    cluster: Destination,
    destinations: Vec<Destination>,
    /// Allowed, and denied.
    cluster_wide: [Vec<Kind>; 2],
    namespaced: [Vec<Kind>; 2],
}

/// One spelling of the URL of a repository.
pub fn normal_url(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let url = url.trim_end_matches('/').trim_end_matches(".git");
    match url.split_once("://") {
        Some(("ssh", rest)) => rest.into(),
        None if url.contains('@') => url.replacen(':', "/", 1),
        _ => url.into(),
    }
}

/// Whether it matches, and whether it is a denial, which starts with `!` and matches all else.
fn judge(pattern: &str, matches: impl Fn(&str) -> bool) -> (bool, bool) {
    match pattern.strip_prefix('!') {
        Some(denied) => (!matches(denied), true),
        None => (matches(pattern), false),
    }
}

fn allows_destination(rules: &[Destination], wanted: &Destination) -> bool {
    let mut is_allowed = false;
    for rule in rules {
        let known = |pattern, value: &str| {
            let (matches, denies) = judge(pattern, |it| fits(it, value));
            (matches && (!value.is_empty() || pattern == "*"), denies)
        };
        let (name, server) = (
            known(&rule.name, &wanted.name),
            known(&rule.server, &wanted.server),
        );
        let namespace = judge(&rule.namespace, |it| fits(it, &wanted.namespace));
        let is_denial = |(matches, denies): (bool, bool)| denies && !matches;
        // A cluster that is known by its name alone may be the rule's server.
        let may_be_server = server.0 || name.0 || wanted.server.is_empty();
        if (name.0 || server.0) && namespace.0 {
            is_allowed = true;
        } else if is_denial(name)
            || (is_denial(server) && namespace.0)
            || (is_denial(namespace) && may_be_server)
        {
            return false;
        }
    }
    is_allowed
}

impl Project {
    pub fn allows_source(&self, url: &str) -> bool {
        let url = normal_url(url);
        let matches =
            |it: &str| it == "*" || glob(&normal_url(it)).is_ok_and(|it| it.matches(&url));
        let verdicts = Vec::from_iter(self.source_repos.iter().map(|it| judge(it, matches)));
        verdicts.iter().any(|it| it.0) && !verdicts.contains(&(false, true))
    }

    pub fn allows_destination(&self, wanted: &Destination) -> bool {
        allows_destination(&self.destinations, wanted)
    }

    /// `NAMESPACE/NAME`, if the project names accounts.
    pub fn account(&self, at: &Destination, own_namespace: &str) -> Result<Option<String>> {
        if self.destination_service_accounts.is_empty() {
            return Ok(None);
        }
        let mut accounts = self.destination_service_accounts.iter();
        let found =
            accounts.find(|it| fits(&it.server, &at.server) && fits(&it.namespace, &at.namespace));
        let name = found.map_or("", |it| it.default_service_account.trim());
        match name.split_once(':') {
            _ if name.is_empty() => Err("has no `destinationServiceAccounts` for it".into()),
            Some((namespace, name)) => Ok(Some(format!("{namespace}/{name}"))),
            None => Ok(Some(format!("{}/{name}", or(&at.namespace, own_namespace)))),
        }
    }

    /// The fields that hold this app to something that a deploy does not check.
    pub fn unkept(&self, app: &str, at: &Destination) -> impl Iterator<Item = &'static str> {
        let applies = |window: &Window| {
            let lists = [
                (&window.applications, [app, app]),
                (&window.namespaces, [&at.namespace, &at.namespace]),
                (&window.clusters, [&at.name, &at.server]),
            ];
            let mut given = lists.iter().filter(|it| !it.0.is_empty());
            let matches = |(patterns, values): &(&Vec<String>, [&str; 2])| {
                let may_fit = |pattern| values.iter().any(|it| it.is_empty() || fits(pattern, it));
                patterns.iter().map(String::as_str).any(may_fit)
            };
            match window.and_operator {
                true => given.all(matches),
                false => given.any(matches),
            }
        };
        let fields = [
            ("syncWindows", self.sync_windows.iter().any(applies)),
            ("signatureKeys", !self.signature_keys.is_empty()),
            ("sourceIntegrity", self.source_integrity.is_some()),
        ];
        fields.into_iter().filter(|it| it.1).map(|it| it.0)
    }

    pub fn bounds(self, project: &str, cluster: &Destination) -> Bounds {
        let all = Kind {
            group: "*".into(),
            kind: "*".into(),
            name: String::new(),
        };
        let namespaced = self
            .namespace_resource_whitelist
            .filter(|it| !it.is_empty());
        Bounds {
            project: project.into(),
            cluster: cluster.clone(),
            destinations: self.destinations,
            cluster_wide: [
                self.cluster_resource_whitelist,
                self.cluster_resource_blacklist,
            ],
            namespaced: [
                namespaced.unwrap_or(vec![all]),
                self.namespace_resource_blacklist,
            ],
        }
    }
}

impl Bounds {
    /// Why an object is refused, if it is. It has no `namespace` if its kind is cluster-wide.
    pub fn objection(
        &self,
        (group, kind): (&str, &str),
        name: &str,
        namespace: Option<&str>,
    ) -> Option<String> {
        let is_in = |list: &Vec<Kind>| {
            let is_named = |it: &Kind| fits(or(&it.name, "*"), name);
            (list.iter()).any(|it| fits(&it.group, group) && fits(&it.kind, kind) && is_named(it))
        };
        let [allowed, denied] = namespace.map_or(&self.cluster_wide, |_| &self.namespaced);
        let refusal = |what| format!("AppProject `{}` does not allow {what}", self.project);
        if !is_in(allowed) || is_in(denied) {
            return Some(refusal(format!("{kind} `{name}`")));
        }
        let wanted = Destination {
            namespace: namespace?.into(),
            ..self.cluster.clone()
        };
        (!allows_destination(&self.destinations, &wanted)).then(|| {
            refusal(format!(
                "the namespace `{}` of {kind} `{name}`",
                wanted.namespace
            ))
        })
    }
}

//! Chooses the cluster, the user and the default namespace as kubectl does.

pub(crate) mod file;
mod pod;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use belay_manifest::misplaced_content;
use belay_proxy::Proxies;
use url::Url;

use self::file::{Kubeconfig, Server, User, find, is_set};
use self::pod::Pod;
use crate::Error;

#[derive(Clone, Default)]
pub struct Access {
    /// Used alone if given; otherwise `$KUBECONFIG`, `~/.kube/config`, then the pod's ServiceAccount.
    pub kubeconfig: Option<PathBuf>,
    /// The text of a kubeconfig, used in place of any file.
    pub inline: Option<String>,
    pub context: Option<String>,
    /// A variable that should choose the cluster, but is empty. No other cluster may stand in.
    pub empty_variable: Option<String>,
    /// Requests a second, and how many may be sent at once above that.
    pub rate: Option<(f64, u32)>,
}

/// One context, with what it refers to.
pub(crate) struct Config {
    pub context: String,
    pub namespace: String,
    pub url: Url,
    pub server: Server,
    pub user_name: String,
    pub user: User,
    /// For a server without a `proxy-url`, and for an identity provider.
    pub proxies: Proxies,
}

/// Where a kubeconfig leads.
#[derive(Clone, Debug)]
pub struct Destination {
    pub context: String,
    pub server: String,
    pub namespace: String,
}

impl Access {
    /// Reads the kubeconfig, and logs in to nothing.
    pub fn destination(&self) -> Result<Destination, Error> {
        let config = self.load()?;
        Ok(Destination {
            server: config.server_name(),
            context: config.context,
            namespace: config.namespace,
        })
    }

    pub(crate) fn load(&self) -> Result<Config, Error> {
        let is_listed = self.inline.is_none() && self.kubeconfig.is_none();
        let list = std::env::var_os("KUBECONFIG").filter(|_| is_listed);
        let missing = || list.as_deref().and_then(missing_from);
        self.load_in(Pod::own(), Proxies::from_environment())
            .map_err(|problem| match missing() {
                Some(missing) => Error::Kubeconfig(format!("{problem}; {missing}")),
                None => Error::Kubeconfig(problem),
            })
    }

    fn load_in(&self, pod: Option<Pod>, proxies: Proxies) -> Result<Config, String> {
        if let Some(name) = &self.empty_variable {
            return Err(format!(
                "${name} is set, but empty; give it a value, or unset it"
            ));
        }
        let merged = self.merged()?;
        let context = self.context.clone().filter(|it| !it.is_empty());
        let context = context.unwrap_or_else(|| merged.current_context.clone());
        if !context.is_empty() {
            let namespace = pod.map(|it| it.namespace).unwrap_or_default();
            return Config::of(merged, context, &namespace, proxies);
        }
        // The cluster that a CI job runs in must not get what was meant for another.
        match pod.filter(|_| !self.is_chosen()) {
            Some(pod) => Config::in_cluster(pod),
            None if merged.contexts.is_empty() && !self.is_chosen() => {
                Err("none was found, and this is not a pod of a cluster".into())
            }
            None => Err("it has no current context".into()),
        }
    }

    /// Whether it names a kubeconfig. `/dev/null` is how kapp-controller says that there is no file.
    pub fn is_chosen(&self) -> bool {
        let file = self.kubeconfig.as_deref();
        self.inline.is_some() || file.is_some_and(|it| it != Path::new("/dev/null"))
    }

    fn merged(&self) -> Result<Kubeconfig, String> {
        if let Some(text) = &self.inline {
            return Kubeconfig::parse("--kubeconfig-yaml", text.as_bytes());
        }
        let mut merged = Kubeconfig::default();
        for path in self.files() {
            merged.merge(Kubeconfig::read(&path)?);
        }
        Ok(merged)
    }

    fn files(&self) -> Vec<PathBuf> {
        if let Some(path) = &self.kubeconfig {
            return vec![path.clone()];
        }
        let mut paths: Vec<PathBuf> =
            match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
                Some(list) => std::env::split_paths(&list).collect(),
                None => std::env::home_dir()
                    .map(|home| home.join(".kube/config"))
                    .into_iter()
                    .collect(),
            };
        paths.retain(|path| path.exists());
        paths
    }
}

impl Config {
    /// `namespace` is for a context that has none.
    pub fn of(
        all: Kubeconfig,
        name: String,
        namespace: &str,
        proxies: Proxies,
    ) -> Result<Self, String> {
        let context = find(all.contexts, &name);
        let context = context.ok_or_else(|| format!("it has no context `{name}`"))?;
        let cluster = &context.cluster;
        let server = find(all.clusters, cluster)
            .ok_or_else(|| format!("it has no cluster `{cluster}`, which `{name}` refers to"))?;
        let url = server_url(&server.server)
            .ok_or_else(|| format!("the cluster `{cluster}` has no HTTP or HTTPS `server`"))?;
        Ok(Self {
            context: name,
            namespace: first_namespace([&context.namespace, namespace]),
            url,
            server,
            // A server behind `kubectl proxy` needs none.
            user: find(all.users, &context.user).unwrap_or_default(),
            user_name: context.user,
            proxies,
        })
    }

    fn in_cluster(pod: Pod) -> Result<Self, String> {
        let url = server_url(&pod.server.server);
        Ok(Self {
            context: "in-cluster".into(),
            namespace: first_namespace([&pod.namespace]),
            url: url.ok_or("$KUBERNETES_SERVICE_HOST and its port are not an address")?,
            server: pod.server,
            user_name: "in-cluster".into(),
            user: pod.user,
            // A pod's proxy is for its sources, and cannot reach a Service.
            proxies: Proxies::default(),
        })
    }

    /// The server's URL as it was written, but for a login. Saved plans and Apps store it.
    pub fn server_name(&self) -> String {
        let written = self.server.server.trim();
        let rest = written.split_once("://").map_or(written, |it| it.1);
        let rest = rest.rsplit_once('@').map_or(rest, |it| it.1);
        format!("{}://{}", self.url.scheme(), rest.trim_end_matches('/'))
    }
}

/// Names the first file of `$KUBECONFIG` that was skipped.
fn missing_from(list: &OsStr) -> Option<String> {
    let path = std::env::split_paths(list).find(|it| is_set(it) && !it.exists())?;
    let misplaced = misplaced_content(
        Path::new(list),
        "$KUBECONFIG",
        Some("$BELAY_KUBECONFIG_YAML"),
    );
    misplaced.or_else(|| {
        Some(format!(
            "$KUBECONFIG names `{}`, which does not exist",
            path.display()
        ))
    })
}

fn first_namespace<const N: usize>(choices: [&str; N]) -> String {
    let found = choices.into_iter().find(|it| !it.is_empty());
    found.unwrap_or("default").into()
}

fn server_url(server: &str) -> Option<Url> {
    let url = match server.contains("://") {
        true => Url::parse(server),
        false => Url::parse(&format!("http://{}", server.trim())),
    };
    (url.ok()).filter(|it| matches!(it.scheme(), "http" | "https") && it.has_host())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kubeconfig(server: &str, namespace: &str) -> Access {
        let config = json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "namespace": namespace}}],
            "clusters": [{"name": "it", "cluster": {"server": server}}],
        });
        Access {
            inline: Some(config.to_string()),
            ..Access::default()
        }
    }

    #[test]
    fn in_a_pod_the_default_namespace_is_the_pods() {
        let account = tempfile::tempdir().unwrap();
        std::fs::write(account.path().join("token"), "t").unwrap();
        std::fs::write(account.path().join("namespace"), "mounted\n").unwrap();
        let own = Access {
            kubeconfig: Some("/dev/null".into()),
            ..Access::default()
        };
        let with = |namespace| kubeconfig("https://far", namespace);
        let near = "https://[fd00::1]";
        let cases = [
            ("its own account", own.clone(), "443", "", near, "mounted"),
            ("the variable", own, "443", "told", near, "told"),
            (
                "a kubeconfig",
                with(""),
                "443",
                "",
                "https://far",
                "mounted",
            ),
            (
                "the context's",
                with("default"),
                "443",
                "told",
                "https://far",
                "default",
            ),
            ("no pod", with(""), "", "told", "https://far", "default"),
        ];
        for (name, access, port, told, server, namespace) in cases {
            let pod = Pod::find(account.path(), |name| match name {
                "KUBERNETES_SERVICE_HOST" => Some("fd00::1".into()),
                "KUBERNETES_SERVICE_PORT" => Some(port.into()),
                _ => Some(told.into()),
            });
            let config = access.load_in(pod, Proxies::default()).unwrap();
            let got = (config.server_name(), config.namespace);
            assert_eq!(got, (server.into(), namespace.into()), "{name}");
        }
    }

    #[test]
    fn a_server_is_named_as_it_was_written_but_for_its_login() {
        let cases = [
            ("https://a.test/", Some("https://a.test")),
            ("https://a.test:443", Some("https://a.test:443")),
            ("https://A.test:4430", Some("https://A.test:4430")),
            (
                "https://me:pw@a.test/k8s/c-1/",
                Some("https://a.test/k8s/c-1"),
            ),
            ("localhost:8001", Some("http://localhost:8001")),
            ("ftp://a.test", None),
            ("", None),
        ];
        for (server, want) in cases {
            let config = kubeconfig(server, "").load_in(None, Proxies::default());
            assert_eq!(
                config.ok().map(|it| it.server_name()).as_deref(),
                want,
                "{server}"
            );
        }
    }

    #[test]
    fn what_could_mean_another_cluster_is_refused() {
        let problem = |access: Access| access.load_in(None, Proxies::default()).err().unwrap();
        let empty = Access {
            empty_variable: Some("IT".into()),
            ..kubeconfig("https://a.test", "")
        };
        assert!(problem(empty).contains("$IT is set, but empty"));
        for (text, want) in [
            ("clusters: [{name: a}, {name: a}]", "two clusters named `a`"),
            (
                "users: [{name: a}, {name: b}, {name: a}]",
                "two users named `a`",
            ),
            ("contexts: [{name: a}, {name: a}]", "two contexts named `a`"),
            ("kind: Config\n---\nkind: Config", "several documents"),
            (
                "apiVersion: v1\nkind: Config\napiVersion: v1\nkind: Config",
                "a file of its own",
            ),
            ("---\nkind: Config\n---\n# empty\n", "no current context"),
        ] {
            let inline = Some(text.into());
            let said = problem(Access {
                inline,
                ..Access::default()
            });
            assert!(said.contains(want), "{text}: {said}");
        }
    }

    #[test]
    fn a_missing_path_is_named_unless_it_is_content() {
        let missing = |list: &str| missing_from(OsStr::new(list));
        assert_eq!(missing("/dev/null::"), None);
        assert!(missing("/dev/null:typo").unwrap().contains("`typo`"));
        let text = "hunter2: a\nusers: []";
        for (said, want) in [
            (missing(text), "$BELAY_KUBECONFIG_YAML"),
            (
                Kubeconfig::read(Path::new(text)).err(),
                "$BELAY_KUBECONFIG_YAML",
            ),
            (
                file::content("client-key", "", Path::new(text)).err(),
                "`client-key-data`",
            ),
        ] {
            let said = said.unwrap();
            assert!(said.contains(want) && !said.contains("hunter2"), "{said}");
        }
    }

    #[test]
    fn an_authority_is_not_dropped_in_silence() {
        for (file, data, is_refused) in [("", "", false), ("ca.crt", "", true), ("", "YQ==", true)]
        {
            let server = Server {
                insecure_skip_tls_verify: true,
                certificate_authority: file.into(),
                certificate_authority_data: data.into(),
                ..Server::default()
            };
            assert_eq!(crate::tls::Trust::of(&server).is_err(), is_refused);
        }
    }
}

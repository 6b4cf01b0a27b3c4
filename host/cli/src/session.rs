//! What all commands share: the global flags, and the cluster and plugins that they select.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, ensure};
use belay_cluster::records::{App, LockOptions, Store};
use belay_cluster::{Access, Cluster};
use belay_engine::Events;
use belay_manifest::{Object, printable, to_yaml};
use belay_pipeline::{Deployer, Plugins};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::args::{Global, Locking};
use crate::show::{self, Attempt, Progress};

pub struct Session {
    global: Global,
    /// `-n` was given, and not only a variable.
    pub has_namespace_flag: bool,
    pub json: bool,
    pub yes: bool,
    pub progress: Progress,
    pub attempt: Attempt,
    pub events: Events,
    cluster: OnceCell<Cluster>,
    cancel: OnceLock<CancellationToken>,
}

/// `$BELAY_NAME` or, as kapp's users have it, `$KAPP_NAME`.
fn variable(name: &str) -> Option<String> {
    let read = |prefix| {
        let value = std::env::var_os(format!("{prefix}_{name}"))?;
        Some(value.to_string_lossy().into_owned())
    };
    let mut values = ["BELAY", "KAPP"].into_iter().filter_map(read);
    values.find(|value| !value.is_empty())
}

/// `BELAY_NAME`, if it is set but empty, as a missing CI secret leaves it. kapp's may be empty.
fn empty_variable(name: &str) -> Option<String> {
    let name = format!("BELAY_{name}");
    std::env::var_os(&name)?.is_empty().then_some(name)
}

/// Fills in kapp's placeholder for the API server of the cluster that this process runs in.
fn with_own_cluster(kubeconfig: &str) -> String {
    let [host, port] = ["HOST", "PORT"]
        .map(|part| std::env::var(format!("KUBERNETES_SERVICE_{part}")).unwrap_or_default());
    let address = match (host.contains(':'), port.is_empty()) {
        (_, true) => host,
        (true, false) => format!("[{host}]:{port}"),
        (false, false) => format!("{host}:{port}"),
    };
    kubeconfig.replace("${KAPP_KUBERNETES_SERVICE_HOST_PORT}", &address)
}

/// As the history and the lock name this run's user.
pub fn who() -> String {
    let or_unknown =
        |name: Result<String, _>| name.unwrap_or_else(|_: whoami::Error| "unknown".into());
    let [user, host] = [whoami::username(), whoami::hostname()].map(or_unknown);
    std::env::var("BELAY_USER").unwrap_or(format!("{user}@{host}"))
}

pub fn lock_options(timeout: Duration, take: bool) -> LockOptions {
    let who = format!("{} (process {})", who(), std::process::id());
    LockOptions { who, timeout, take }
}

pub fn app(name: &str, namespace: &str) -> Result<App> {
    ensure!(
        !name.starts_with("label:"),
        "a label has no inventory, so only `inspect` and `logs` take one; name an app"
    );
    Ok(App::new(name, namespace)?)
}

impl Locking {
    pub fn options(&self) -> LockOptions {
        lock_options(self.lock_timeout, self.take_lock)
    }
}

impl Session {
    pub fn new(mut global: Global) -> Self {
        global.namespace.take_if(|name| name.is_empty());
        let has_namespace_flag = global.namespace.is_some();
        global.namespace = global.namespace.or_else(|| variable("NAMESPACE"));
        if !global.color {
            console::set_colors_enabled(false);
            console::set_colors_enabled_stderr(false);
        }
        let progress = Progress::new(global.json, global.tty);
        let (listener, warnings) = (progress.clone(), global.warnings);
        let events = Events::new(move |event| {
            if warnings || !matches!(event, belay_engine::Event::Warning { .. }) {
                listener.show(event);
            }
        });
        Self {
            has_namespace_flag,
            json: global.json,
            yes: global.yes,
            global,
            progress,
            attempt: Attempt::default(),
            events,
            cluster: OnceCell::new(),
            cancel: OnceLock::new(),
        }
    }

    /// A command's result, in the form that was asked for.
    pub fn show(&self, value: Value, text: impl FnOnce() -> String) -> Result<()> {
        match self.json {
            true => show::print_json(&value),
            false => show::print(&text()),
        }
    }

    /// Likewise, where the text is one line.
    pub fn show_line(&self, value: Value, line: &str) -> Result<()> {
        self.show(value, || format!("{}\n", printable(line)))
    }

    pub fn show_manifests<'a>(&self, all: impl IntoIterator<Item = &'a Object>) -> Result<()> {
        let show = |it: &Object| self.show(it.0.clone(), || format!("---\n{}", to_yaml(&it.0)));
        all.into_iter().try_for_each(show)
    }

    /// For flags that kapp accepts together, and of which one then does nothing.
    pub fn warn_of_idle_flags(&self, flags: &[(bool, &str, &str)]) {
        for (_, flag, when) in flags.iter().filter(|(is_idle, ..)| *is_idle) {
            self.events.warn(format!("{flag} has no effect {when}"));
        }
    }

    pub fn is_verbose(&self) -> bool {
        self.global.verbose
    }

    pub fn shows_warnings(&self) -> bool {
        self.global.warnings
    }

    pub fn plugins(&self) -> Result<Plugins> {
        let plugins = Plugins::discover(&self.global.plugin_dir, &self.events)?;
        Ok(plugins.verbose(self.global.verbose))
    }

    /// The first `--plugin-dir`, if there is one.
    pub fn given_plugin_dir(&self) -> Option<&Path> {
        self.global.plugin_dir.first().map(AsRef::as_ref)
    }

    pub fn given_plugin_dirs(&self) -> &[PathBuf] {
        &self.global.plugin_dir
    }

    /// The kubeconfig that the flags name.
    fn given_access(&self) -> Access {
        Access {
            kubeconfig: self.global.kubeconfig.clone(),
            inline: self.global.kubeconfig_yaml.clone(),
            ..Access::default()
        }
    }

    pub fn access(&self) -> Access {
        let (global, mut access) = (&self.global, self.given_access());
        let mut empty = None;
        // A file and a text are two ways to say one thing, so either flag beats both variables.
        if !access.is_chosen() {
            access.inline = variable("KUBECONFIG_YAML");
            empty = empty_variable("KUBECONFIG_YAML");
            if access.inline.is_none() && access.kubeconfig.is_none() {
                empty = empty.or_else(|| empty_variable("KUBECONFIG"));
            }
            access.kubeconfig =
                (access.kubeconfig).or_else(|| variable("KUBECONFIG").map(Into::into));
        }
        if global.context.is_none() {
            empty = empty.or_else(|| empty_variable("KUBECONFIG_CONTEXT"));
        }
        let qps = global.kube_api_qps.filter(|rate| *rate > 0.0);
        Access {
            kubeconfig: access.kubeconfig,
            inline: access.inline.map(|text| with_own_cluster(&text)),
            context: (global.context.clone()).or_else(|| variable("KUBECONFIG_CONTEXT")),
            empty_variable: empty,
            rate: qps.map(|rate| (rate, global.kube_api_burst)),
        }
    }

    pub async fn cluster(&self) -> Result<&Cluster> {
        let access = self.access();
        let connect = || Cluster::connect(&access);
        Ok(self.cluster.get_or_try_init(connect).await?)
    }

    /// Whether a flag says which cluster is meant.
    pub fn names_its_cluster(&self) -> bool {
        self.global.context.is_some() || self.given_access().is_chosen()
    }

    /// The namespace that the user gave for objects, if any.
    pub fn given_namespace(&self) -> Option<&str> {
        self.global.namespace.as_deref()
    }

    /// `--app-namespace` alone.
    pub fn namespace_of_records(&self) -> Option<&str> {
        self.global.app_namespace.as_deref()
    }

    /// The namespace that the user gave for records, if any.
    pub fn given_app_namespace(&self) -> Option<&str> {
        self.namespace_of_records().or(self.given_namespace())
    }

    pub async fn namespace(&self) -> Result<&str> {
        let default = self.cluster().await?.default_namespace();
        Ok(self.given_namespace().unwrap_or(default))
    }

    /// For a list: empty with `all`.
    pub async fn namespace_unless(&self, all: bool) -> Result<&str> {
        if all { Ok("") } else { self.namespace().await }
    }

    pub async fn app_namespace(&self) -> Result<&str> {
        let namespace = self.namespace().await?;
        Ok(self.namespace_of_records().unwrap_or(namespace))
    }

    pub async fn store(&self, name: &str) -> Result<Store> {
        Ok(Store {
            app: app(name, self.app_namespace().await?)?,
            cluster: self.cluster().await?.clone(),
        })
    }

    pub async fn deployer(&self, name: &str) -> Result<Deployer> {
        self.deployer_of(self.store(name).await?.app).await
    }

    pub fn cancel(&self) -> CancellationToken {
        self.cancel.get_or_init(cancelled_by_signals).clone()
    }

    pub async fn deployer_of(&self, app: App) -> Result<Deployer> {
        self.attempt.note("app", serde_json::json!(app));
        let cancel = self.cancel();
        let (cluster, events) = (self.cluster().await?.clone(), self.events.clone());
        Ok(Deployer::new(cluster, app, self.plugins()?, events, cancel))
    }
}

/// As under `nohup`, which a handler would undo.
fn ignores_hangups() -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The first Ctrl-C, SIGTERM or SIGHUP stops the run in good order. A second Ctrl-C or SIGTERM ends
/// the process. A dropped session may send several hangups, and no one is there to hurry.
fn cancelled_by_signals() -> CancellationToken {
    let cancel = CancellationToken::new();
    if !ignores_hangups()
        && let Ok(mut hangups) = signal(SignalKind::hangup())
    {
        let cancel = cancel.clone();
        tokio::spawn(async move {
            hangups.recv().await;
            crate::show::outlet::hurry();
            cancel.cancel();
        });
    }
    for mut signals in [SignalKind::interrupt(), SignalKind::terminate()]
        .into_iter()
        .flat_map(signal)
    {
        let cancel = cancel.clone();
        tokio::spawn(async move {
            signals.recv().await;
            // The terminal has echoed ^C.
            crate::show::eprint(if console::user_attended_stderr() {
                "\r\x1b[K"
            } else {
                ""
            });
            crate::show::outlet::hurry();
            cancel.cancel();
            // `timeout` and some CI runners signal both the process and its group.
            tokio::time::sleep(Duration::from_millis(200)).await;
            let _ = tokio::time::timeout(Duration::ZERO, signals.recv()).await;
            signals.recv().await;
            std::process::exit(1);
        });
    }
    cancel
}

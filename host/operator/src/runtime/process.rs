//! The operator's life, from its checks at start-up to a shutdown in good order.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use belay_cluster::{Access, Anonymous, Cluster};
use belay_engine::{Event, Events};
use belay_pipeline::Plugins;
use belay_pipeline::input::Sources;
use tokio_util::sync::CancellationToken;

use super::queue::WorkQueue;
use super::references::References;
use super::replicas::Replicas;
use super::{Controller, Runtime};
use crate::app::Identities;
use crate::metrics::Metrics;
use crate::{OperatorScope, server};

/// Enough for interrupted runs to record that and release their locks; a pod gets 30 s.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(15);

/// Where and as whom the process runs.
pub struct RunOptions {
    pub access: Access,
    /// Of the Leases; by default that of the pod or the kubeconfig.
    pub namespace: Option<String>,
    pub host_name: String,
    /// For metrics and probes.
    pub listen: Option<String>,
    pub plugin_dirs: Vec<PathBuf>,
}

/// Logs JSON to stderr, and returns once `stop` is cancelled.
pub async fn run(scope: OperatorScope, options: RunOptions, stop: CancellationToken) -> Result<()> {
    super::log::start()?;
    keep_heap_small();
    let runtime = Arc::new(Runtime::new(scope, &options, stop.clone()).await?);
    let mut address = None;
    if let Some(listen) = &options.listen {
        let it = runtime.clone();
        let is_ready = move || it.is_serving.load(Ordering::SeqCst) && !it.stop.is_cancelled();
        let bound = server::start(listen, runtime.metrics.clone(), is_ready).await?;
        address = Some(bound.to_string());
    }
    let serve = async {
        runtime.start().await?;
        let (version, replica) = (env!("CARGO_PKG_VERSION"), &runtime.who);
        tracing::info!(version, replica, address, "serving");
        stop.cancelled().await;
        anyhow::Ok(())
    };
    let life = async {
        let result = stop.run_until_cancelled(serve).await.unwrap_or(Ok(()));
        stop.cancel();
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, runtime.reconciles.write()).await;
        result
    };
    let result = tokio::select! {
        result = life => result,
        () = runtime.keep_renewing() => Ok(()),
    };
    let _ = tokio::time::timeout(Duration::from_secs(5), runtime.replicas.leave()).await;
    result.inspect(|()| tracing::info!("stopped"))
}

impl Runtime {
    async fn new(
        scope: OperatorScope,
        options: &RunOptions,
        stop: CancellationToken,
    ) -> Result<Self> {
        let selector = scope.check()?;
        let settings = scope.config.sources();
        let addresses = settings.network.policy.clone().unwrap_or_default();
        let events = Events::new(|event| {
            if let Event::Note { message } = event {
                tracing::info!(message);
            }
        });
        let plugins = Plugins::discover(&options.plugin_dirs, &events)?;
        let sources = Sources::for_tenants(settings, plugins)?;
        let cluster = Cluster::connect(&options.access).await?;
        let anonymous = Anonymous::connect(&options.access).await?;
        let namespace = (options.namespace.as_deref()).unwrap_or(cluster.default_namespace());
        let budget = belay_budget::Budget::new(scope.config.memory_budget());
        budget.enforce();
        let (who, metrics) = (replica_name(&options.host_name), Metrics::new(&budget));
        Ok(Self {
            sources,
            identities: Identities::new(cluster.clone(), anonymous, addresses),
            drift: Default::default(),
            budget,
            selector,
            references: References::new(cluster.clone(), !scope.namespaces.is_empty()),
            queue: WorkQueue::new(scope.config.concurrency(), metrics.queue_depth.clone()),
            replicas: Replicas::new(cluster.clone(), namespace, &who, &scope),
            objects: Default::default(),
            is_serving: false.into(),
            stop,
            reconciles: Default::default(),
            metrics,
            who,
            cluster,
            scope,
        })
    }

    async fn start(self: &Arc<Self>) -> Result<()> {
        let controllers = self.controllers().await?;
        let renewed = self.replicas.renew().await;
        renewed.context("each replica needs a Lease")?;
        let mut namespaces = self.scope.namespaces.clone();
        namespaces.sort();
        namespaces.dedup();
        namespaces.extend(namespaces.is_empty().then(String::new));
        let mut lists = vec![self.follow_replicas()];
        for controller in &controllers {
            lists.extend(namespaces.iter().map(|it| self.serve(controller, it)));
        }
        futures::future::try_join_all(lists).await?;
        self.is_serving.store(true, Ordering::SeqCst);
        self.reconsider();
        Ok(())
    }

    async fn controllers(self: &Arc<Self>) -> Result<Vec<Arc<dyn Controller>>> {
        let discovery = self.cluster.discover().await?;
        self.cluster.check_version().await?;
        let families = self.scope.families().into_iter();
        let controllers = Vec::from_iter(families.flat_map(|it| it.controllers));
        let mut is_any_defined = false;
        for controller in &controllers {
            controller.start(self).await;
            let kind = controller.kind();
            match discovery.exact(kind.group, kind.kind, kind.version) {
                Some(_) => is_any_defined = true,
                None => tracing::warn!(
                    kind = kind.full_name(),
                    "waiting for the CRD to be installed"
                ),
            }
        }
        ensure!(
            is_any_defined,
            "the cluster has none of the operator's CRDs; run `belay operator install --crds-only`"
        );
        Ok(controllers)
    }
}

/// glibc would give each busy thread a heap of its own, and keep what a compiled plugin has freed.
fn keep_heap_small() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (options, value) in [
        (libc::M_ARENA_MAX, 2),
        (libc::M_MMAP_THRESHOLD, 1 << 20),
        (libc::M_TRIM_THRESHOLD, 4 << 20),
    ] {
        // SAFETY: it takes no pointer, and the allocator's lock guards its settings.
        unsafe { libc::mallopt(options, value) };
    }
}

/// Unique, as two processes may share a host, and fit to name a Lease.
fn replica_name(host: &str) -> String {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || *c == '-';
    let host: String = host.chars().take_while(is_plain).take(63).collect();
    let host = host.trim_start_matches("belay-").to_ascii_lowercase();
    format!("belay-{host}-{:06x}", fastrand::u32(..1 << 24))
}

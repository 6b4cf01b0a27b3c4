//! What the operator counts, for Prometheus.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use belay_budget::Budget;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::runtime::Key;

type Labels<const N: usize> = [(&'static str, String); N];

/// Those of each App, in the order of [`AppSeries`] and [`Gauges`].
const COUNTERS: [(&str, &str); 4] = [
    ("reconcile_attempts", "Reconciliations that were started"),
    ("reconcile_successes", "Reconciliations that succeeded"),
    ("reconcile_failures", "Reconciliations that failed"),
    ("repairs", "Repairs of drift"),
];
const GAUGES: [(&str, &str); 5] = [
    ("app_ready", "Whether the App is up as its spec says"),
    ("app_degraded", "Whether an object is in trouble"),
    ("app_paused", "Whether the App is paused or canceled"),
    ("app_waiting", "Whether a plan or a repair is held back"),
    ("app_drifted", "Whether drift is left unrepaired"),
];

pub struct Metrics {
    registry: Registry,
    budget: Budget,
    memory_used: Gauge,
    pub queue_depth: Gauge,
    pub replicas: Gauge,
    counters: [Family<Labels<3>, Counter>; 4],
    gauges: [Family<Labels<3>, Gauge>; 5],
    deletes: Family<Labels<2>, Counter>,
    steps: Family<Labels<1>, Histogram>,
}

/// One App's series, which go when this is dropped.
pub struct AppSeries {
    metrics: Arc<Metrics>,
    labels: Labels<3>,
    pub attempts: Counter,
    pub successes: Counter,
    pub failures: Counter,
    pub repairs: Counter,
    pub gauges: Gauges,
}

/// Each is 1 or 0.
#[derive(Clone)]
pub struct Gauges {
    pub ready: Gauge,
    pub degraded: Gauge,
    pub paused: Gauge,
    pub waiting: Gauge,
    pub drifted: Gauge,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn result(succeeded: bool) -> (&'static str, String) {
    let word = if succeeded { "success" } else { "failure" };
    ("result", word.into())
}

impl Metrics {
    pub fn new(budget: &Budget) -> Arc<Self> {
        let mut registry = Registry::with_prefix("belay");
        let to = &mut registry;
        let calls: Family<Labels<2>, Counter> = add(to, "plugin_calls", "Calls to plugins");
        let seconds: Family<Labels<1>, Counter<f64, AtomicU64>> =
            add(to, "plugin_seconds", "Time spent in plugins");
        belay_sandbox::observe_calls(move |name, took, succeeded| {
            // An App chooses the name, and the encoder escapes nothing.
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let plugin = ("plugin", name);
            let labels = [plugin.clone(), result(succeeded)];
            calls.get_or_create(&labels).inc();
            seconds.get_or_create(&[plugin]).inc_by(took.as_secs_f64());
        });
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.005, 3.0, 12));
        let steps = Family::new_with_constructor(histogram);
        to.register(
            "step_duration_seconds",
            "How long steps take",
            steps.clone(),
        );
        Arc::new(Self {
            budget: budget.clone(),
            memory_used: add(
                to,
                "memory_used_bytes",
                "How much of the memory budget is in use",
            ),
            queue_depth: add(to, "queue_depth", "Reconciliations that wait for a slot"),
            replicas: add(to, "replicas", "Live replicas, as this one sees them"),
            counters: COUNTERS.map(|(name, help)| add(to, name, help)),
            gauges: GAUGES.map(|(name, help)| add(to, name, help)),
            deletes: add(to, "deletes", "Attempts to delete an App"),
            steps,
            registry,
        })
    }

    pub fn of_app(self: &Arc<Self>, key: &Key) -> AppSeries {
        let labels = [
            ("kind", key.kind.full_name()),
            ("namespace", key.namespace.clone()),
            ("name", key.name.clone()),
        ];
        let [attempts, successes, failures, repairs] =
            (self.counters.each_ref()).map(|it| it.get_or_create_owned(&labels));
        let [ready, degraded, paused, waiting, drifted] =
            (self.gauges.each_ref()).map(|it| it.get_or_create_owned(&labels));
        AppSeries {
            attempts,
            successes,
            failures,
            repairs,
            gauges: Gauges {
                ready,
                degraded,
                paused,
                waiting,
                drifted,
            },
            metrics: self.clone(),
            labels,
        }
    }

    pub fn deleted(&self, key: &Key, succeeded: bool) {
        let labels = [("kind", key.kind.full_name()), result(succeeded)];
        self.deletes.get_or_create(&labels).inc();
    }

    pub fn step_took(&self, step: &str, time: Duration) {
        let labels = [("step", step.into())];
        self.steps
            .get_or_create(&labels)
            .observe(time.as_secs_f64());
    }

    pub fn text(&self) -> String {
        self.memory_used.set(self.budget.used() as i64);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

impl Drop for AppSeries {
    fn drop(&mut self) {
        for family in &self.metrics.counters {
            family.remove(&self.labels);
        }
        for family in &self.metrics.gauges {
            family.remove(&self.labels);
        }
    }
}

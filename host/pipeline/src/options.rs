//! The one place where an app's options get their defaults, and become the engine's.

use std::time::Duration;

use belay_cluster::records::LockOptions;
use belay_directives::Placement;
use belay_engine::{ApplyOptions, PlanOptions, RunOptions, WaitOptions};
use belay_spec::{Span, Target};

use crate::Planning;
use crate::release::Naming;

#[derive(Clone, Copy, PartialEq)]
pub enum Logs {
    Off,
    /// Of the pods that are annotated for it.
    Annotated,
    All,
}

#[derive(Clone)]
pub struct Options {
    pub planning: Planning,
    pub lock: LockOptions,
    pub run: RunOptions,
    pub logs: Logs,
    pub rollback_on_failure: bool,
    /// Wait until the pods of what is deleted have gone; by default, as the tool that the app came from does.
    pub await_pods: Option<bool>,
}

impl Options {
    /// The caller says who runs it, and fills in a default namespace that `target` lacks.
    pub fn of(target: Target, given: belay_spec::Options) -> Self {
        let or = |span: Option<Span>, seconds| span.map_or(Duration::from_secs(seconds), |it| it.0);
        let is_on = |switch: Option<bool>| switch.unwrap_or_default();
        let wait = WaitOptions {
            enabled: given.wait.unwrap_or(true),
            timeout: or(given.wait_timeout, 15 * 60),
            degraded_timeout: or(given.wait_degraded_timeout, 2 * 60),
            stable: or(given.wait_stable, 0),
            unprobed: or(given.wait_unprobed, 5),
            object_timeout: Some(or(given.wait_object_timeout, 0)).filter(|it| !it.is_zero()),
            keep_going: given.stop_at_wait_error == Some(false),
        };
        let apply = ApplyOptions {
            timeout: given.apply_timeout.map_or(wait.timeout, |it| it.0),
            concurrency: given.apply_concurrency.map(Into::into),
            keep_going: given.stop_at_apply_error == Some(false),
        };
        let mut planning = Planning {
            engine: PlanOptions {
                preview: is_on(given.preview),
                skip_hooks: is_on(given.skip_hooks),
                prune_first: is_on(given.prune_first),
                create_namespace: is_on(given.create_namespace),
                allow_empty: is_on(given.allow_empty) || is_on(given.patch),
                take_ownership: is_on(given.take_ownership),
                allow_cascade: is_on(given.allow_cascade),
                allow_data_loss: is_on(given.allow_data_loss),
                keep_data: is_on(given.keep_data),
                ignore_broken_apis: is_on(given.ignore_broken_apis),
                webhook_patience: apply.timeout,
                ..PlanOptions::default()
            },
            placement: Placement {
                default_namespace: target.default_namespace.unwrap_or_default(),
                into: target.into_namespace,
                map: target.namespace_map,
                limits: None,
            },
            release: Naming {
                name: target.release_name,
                namespace: target.release_namespace,
            },
            labels: given.labels.unwrap_or_default(),
            earlier_name: given.earlier_name,
            delete_unowned: is_on(given.delete_unowned),
            applies_chart_hooks: is_on(given.applies_chart_hooks),
            ..Planning::default()
        };
        let (directives, ignores) = (&mut planning.directives, planning.engine.ignore_broken_apis);
        directives.never_delete = is_on(given.patch) || given.prune == Some(false);
        directives.filter = given.filter;
        directives.settings.default_update_strategy =
            given.default_update_strategy.unwrap_or_default();
        directives.settings.ignore_failing_api_services = ignores;
        Self {
            planning,
            lock: LockOptions {
                who: String::new(),
                timeout: Duration::from_mins(5),
                take: false,
            },
            run: RunOptions {
                apply,
                wait,
                who: String::new(),
                resource: None,
                restores: None,
                history_limit: given.history_max.unwrap_or(10).into(),
            },
            logs: Logs::Off,
            rollback_on_failure: is_on(given.rollback_on_failure),
            await_pods: given.wait_for_pods,
        }
    }
}

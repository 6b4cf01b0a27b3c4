//! Turns flags into a layer of an app's options, and adds what is about this run alone.

use anyhow::{Result, ensure};
use belay_directives::Limits;
use belay_pipeline::{Logs, Options, Planning, Renewal};
use belay_spec::{self as spec, AppSpec, Target};

use crate::args::{
    Change, DeleteFlags, DeployFlags, Filters, SafetyFlags, TransformFlags, Waiting,
};
use crate::session::{Session, who};

/// For a run by whoever is at the terminal.
pub fn of(target: Target, given: spec::Options) -> Options {
    let mut options = Options::of(target, given);
    (options.run.who, options.logs) = (who(), Logs::Annotated);
    options.planning.renewal = Renewal::EachDeploy;
    options.planning.directives.mask_diffs = true;
    options
}

impl SafetyFlags {
    pub fn layer(&self) -> spec::Options {
        spec::Options {
            skip_hooks: self.no_hooks,
            prune_first: self.prune_first,
            create_namespace: self.create_namespace,
            allow_empty: self.dangerous_allow_empty_list_of_resources,
            take_ownership: self.dangerous_override_ownership_of_existing_resources,
            allow_cascade: self.dangerous_allow_cascade,
            allow_data_loss: self.dangerous_allow_data_loss,
            ignore_broken_apis: self.dangerous_ignore_failing_api_services,
            default_update_strategy: self.apply_default_update_strategy.clone(),
            ..spec::Options::default()
        }
    }

    pub fn add_to(&self, planning: &mut Planning) {
        planning.engine.recheck = self.recheck;
        planning.directives.settings.donor_apps = self.ownership_override_allowed_apps.clone();
    }
}

impl TransformFlags {
    /// Puts these flags and the two other groups over `spec`.
    pub fn apply_to(&self, spec: &mut AppSpec, safety: &SafetyFlags, filters: &Filters) {
        let mut labels = spec.options.labels.take().unwrap_or_default();
        labels.extend(self.labels.clone());
        let layer = spec::Options {
            patch: self.patch,
            filter: filters.to_filter(),
            labels: Some(labels),
            earlier_name: self.prev_app.clone(),
            ..safety.layer()
        };
        spec.options = layer.over(std::mem::take(&mut spec.options));
        let target = &mut spec.target;
        target.namespace_map.extend(self.map_ns.clone());
        for (place, flag) in [
            (&mut target.into_namespace, &self.into_ns),
            (&mut target.release_name, &self.release_name),
            (&mut target.release_namespace, &self.release_namespace),
        ] {
            *place = flag.clone().or(place.take());
        }
    }

    pub fn warn(&self, session: &Session) {
        let is_idle = !self.allow_check && !self.allow_ns.is_empty();
        session.warn_of_idle_flags(&[(is_idle, "--allow-ns", "without --allow-check")]);
    }

    pub fn add_to(&self, planning: &mut Planning) {
        planning.placement.limits = self.allow_check.then(|| Limits {
            namespaces: self.allow_ns.clone(),
            all_namespaces: self.allow_all_ns,
            cluster: self.allow_cluster,
        });
        (planning.rotate, planning.reset_values) = (self.rotate.clone(), self.reset_values);
        planning.directives.change_filter = self.diff_filter.clone();
        planning.directives.settings.no_default_scoping = !self.default_label_scoping_rules;
    }
}

impl Waiting {
    pub fn layer(&self) -> spec::Options {
        spec::Options {
            wait_timeout: self.wait_timeout,
            wait_degraded_timeout: self.wait_degraded_timeout,
            wait_stable: self.wait_stable,
            wait_unprobed: self.wait_unprobed,
            wait_object_timeout: self.wait_resource_timeout,
            stop_at_wait_error: self.exit_early_on_wait_error,
            ..spec::Options::default()
        }
    }
}

impl Change {
    /// These flags over `below`.
    pub fn options(&self, target: Target, below: spec::Options) -> Options {
        let layer = spec::Options {
            wait: self.wait,
            wait_for_pods: self.wait_ignored,
            apply_timeout: self.applying.apply_timeout,
            apply_concurrency: self.applying.apply_concurrency,
            stop_at_apply_error: self.applying.exit_early_on_apply_error,
            history_max: self.applying.history_max,
            preview: self.diff_run,
            ..self.waiting.layer()
        };
        Options {
            lock: self.applying.locking.options(),
            ..of(target, layer.over(below))
        }
    }
}

impl DeployFlags {
    /// For a spec that [`TransformFlags::apply_to`] has been through.
    pub fn options(&self, target: Target, mut given: spec::Options) -> Options {
        given.rollback_on_failure = self.rollback_on_failure.or(given.rollback_on_failure);
        let mut options = self.change.options(target, given);
        self.safety.add_to(&mut options.planning);
        self.transform.add_to(&mut options.planning);
        options.planning.directives.preflight = self.extras.preflight.clone();
        options.logs = match (self.extras.logs, self.extras.logs_all) {
            (false, _) => Logs::Off,
            (true, false) => Logs::Annotated,
            (true, true) => Logs::All,
        };
        options
    }
}

impl DeleteFlags {
    pub fn check(&self) -> Result<()> {
        ensure!(
            !(self.keep_data && self.dangerous_allow_data_loss == Some(true)),
            "--dangerous-allow-data-loss cannot be used with --keep-data"
        );
        Ok(())
    }

    /// These flags over `below`.
    pub fn options(&self, target: Target, below: spec::Options) -> Options {
        let layer = spec::Options {
            skip_hooks: self.no_hooks,
            allow_cascade: self.dangerous_allow_cascade,
            allow_data_loss: (self.dangerous_allow_data_loss).or(self.keep_data.then_some(false)),
            ignore_broken_apis: self.dangerous_ignore_failing_api_services,
            keep_data: self.keep_data.then_some(true),
            delete_unowned: Some(self.apply_ignored),
            filter: self.filters.to_filter(),
            ..Default::default()
        };
        let mut options = self.change.options(target, layer.over(below));
        options.planning.directives.change_filter = self.diff_filter.clone();
        options
    }
}

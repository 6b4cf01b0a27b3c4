//! Turns an app's documents into what the engine plans with.

use std::collections::HashSet;
use std::sync::Arc;

use belay_cluster::Discovery;
use belay_cluster::records::Store;
use belay_engine::{Baseline, Policy};
use belay_manifest::{Document, InputError, Object, ObjectId, Origin};
use belay_readiness::Rule;
use belay_spec::Filter;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::kapp::config::{self, Config};
use crate::kapp::labels::{self, Labeller};
use crate::kapp::wait_rules::{AnyApiService, WaitRules};
use crate::minimum_replicas::MinimumReplicas;
use crate::policy::AppPolicy;
use crate::versioned::{self, Versioner};
use crate::{ChangeFilter, Check, Error, Starlark, annotations, states_needs};

/// The flags that change what manifests become, which a saved plan keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// A value of the `update-strategy` annotation.
    pub default_update_strategy: String,
    pub no_default_scoping: bool,
    pub ignore_failing_api_services: bool,
    /// The only apps whose objects may be taken; without any, every app's.
    pub donor_apps: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub settings: Settings,
    /// The labels of [`Settings::donor_apps`].
    pub donors: Option<Vec<(String, String)>>,
    pub never_delete: bool,
    /// As in the revision.
    pub runs_chart_hooks: bool,
    pub filter: Option<Filter>,
    pub change_filter: Option<ChangeFilter>,
    pub left_alone: HashSet<ObjectId>,
    /// A `nonce` keeps its live value, as no deploy is meant.
    pub keeps_nonces: bool,
    /// Apply `diffMaskRules`. Secrets are masked in any case.
    pub mask_diffs: bool,
    /// In place of the `Config`'s.
    pub preflight: Option<Vec<Check>>,
}

pub struct Translation {
    pub documents: Vec<Document>,
    pub policy: Arc<dyn Policy>,
    pub rules: Vec<Arc<dyn Rule>>,
    pub checks: Vec<Check>,
}

/// Whether a document tells Belay how to work, and so is stored but never applied.
pub fn is_for_belay(object: &Object) -> bool {
    config::is_config(object) || states_needs(object)
}

/// Whether waiting for or deleting the app needs anything from `documents`.
pub fn has_rules(documents: &[Document]) -> bool {
    documents.iter().any(|Document { object, .. }| {
        is_for_belay(object)
            || config::holds_config(object)
            || annotations::is_anywhere(&object.0, "owned-for-deletion")
    })
}

/// For judging objects without a cluster: takes Belay's own documents out, and gives the wait rules.
pub fn wait_rules_in(
    documents: &mut Vec<Document>,
    starlark: Arc<dyn Starlark>,
) -> Result<Vec<Arc<dyn Rule>>, InputError> {
    let (config, _) = config::load(documents)?;
    verify_scripts(&config, &*starlark)?;
    documents.retain(|document| !is_for_belay(&document.object));
    Ok(wait_rules(&config, &Settings::default(), starlark))
}

/// So that a mistake in one stops a run before it writes anything.
fn verify_scripts(config: &Config, starlark: &dyn Starlark) -> Result<(), InputError> {
    for rule in config.wait_rules.iter().filter_map(|it| it.ytt.as_ref()) {
        let verified = starlark.verify(&rule.func_contract_v1.script);
        verified.map_err(|problem| rule.place.error(&problem))?;
    }
    Ok(())
}

fn wait_rules(
    config: &Config,
    settings: &Settings,
    starlark: Arc<dyn Starlark>,
) -> Vec<Arc<dyn Rule>> {
    let mut rules: Vec<Arc<dyn Rule>> = vec![
        Arc::new(WaitRules::new(config.wait_rules.clone(), starlark)),
        Arc::new(MinimumReplicas),
    ];
    if settings.ignore_failing_api_services {
        rules.push(Arc::new(AnyApiService));
    }
    rules
}

async fn live_nonce(
    object: &Object,
    store: &Store,
    discovery: &Discovery,
) -> Result<Option<String>, Error> {
    let scope = discovery.scope_of(&object.id());
    let Some(scope) = scope.filter(|_| annotations::has(object, "nonce")) else {
        return Ok(None);
    };
    let live = store.cluster.get(&scope, object.name()).await?;
    Ok(live.and_then(|live| annotations::get(&live, "nonce").map(Into::into)))
}

/// With `deploys` false, `documents` only supply their `Config`.
pub async fn translate(
    documents: &[Document],
    deploys: bool,
    store: &Store,
    discovery: &Discovery,
    baseline: &Baseline,
    options: &Options,
    starlark: Arc<dyn Starlark>,
) -> Result<Translation, Error> {
    let (config, mut digest) = config::load(documents)?;
    if deploys {
        verify_scripts(&config, &*starlark)?;
    }
    // A change to these alone must make a revision too, or they would not be stored.
    let needs = documents.iter().filter(|it| states_needs(&it.object));
    digest.extend(needs.map(|it| belay_manifest::digest(&it.object.0)));
    let (settings, now) = (&options.settings, Timestamp::now());
    let strategy = &settings.default_update_strategy;
    let flag = Origin::new("--apply-default-update-strategy", 0);
    let default_update = annotations::choose(strategy, &annotations::UPDATE_STRATEGIES)
        .map_err(|problem| flag.error(format!("it {problem}")))?;

    let mut documents: Vec<_> = documents
        .iter()
        .filter(|document| deploys && !is_for_belay(&document.object))
        .cloned()
        .collect();
    for Document { object, .. } in &mut documents {
        let kept = match options.keeps_nonces {
            true => live_nonce(object, store, discovery).await?,
            false => None,
        };
        let unset = annotations::values_mut(object, |name| name == "nonce")
            .filter(|value| value.as_str().is_none_or(str::is_empty));
        let nonce = kept.unwrap_or_else(|| now.as_nanosecond().to_string());
        unset.for_each(|value| *value = nonce.as_str().into());
    }
    let versioner = Versioner {
        cluster: &store.cluster,
        discovery,
        baseline,
        config: &config,
        filter: options.filter.as_ref(),
        now,
    };
    let versions = versioner.run(documents).await?;

    let predecessor = baseline.predecessor();
    let earlier = predecessor.filter(|it| it.label_key == labels::APP);
    let labeller = Labeller {
        value: earlier.map_or_else(|| store.app.label(), |earlier| earlier.label_value.clone()),
        is_from_kapp: earlier.is_some_and(|earlier| earlier.record.is_some()),
        default_scoping: !settings.no_default_scoping,
    };
    let rules = wait_rules(&config, settings, starlark.clone());
    let configured = config.preflight_rules.iter().map(|rule| rule.name);
    let checks = (options.preflight.clone()).unwrap_or_else(|| configured.collect());
    let policy = AppPolicy {
        release: match &baseline.head.state.release {
            Some(it) if !it.name.is_empty() => (it.namespace.clone(), it.name.clone()),
            _ => (store.app.namespace.clone(), store.app.name.clone()),
        },
        config,
        starlark,
        fingerprint: digest,
        options: options.clone(),
        default_update,
        labeller,
        left_alone: &versions.retained | &options.left_alone,
        superseded: if deploys {
            versions.adopted
        } else {
            versioned::superseded(baseline)
        },
        tags: versions.tags,
        donors: options.donors.clone(),
        stopped: baseline.stopped.clone(),
        now,
    };
    Ok(Translation {
        documents: versions.documents,
        policy: Arc::new(policy),
        rules,
        checks,
    })
}

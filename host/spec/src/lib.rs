//! The one description of an app. No I/O.
//!
//! Flags and each kind of App resource become an [`AppSpec`], and the pipeline knows nothing else.
//! The types that can hold a URL or a value are not `Debug`, as those may be secret.

mod downward;
mod filter;
mod options;
pub mod schema;
mod selection;
mod source;
mod stack;
mod step;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use downward::*;
pub use filter::{Age, Filter, ObjectFilter, Selector, filter_from_json, fits, matches_pattern};
pub use options::{Options, Span};
pub use selection::{Prereleases, Selection, Semver, no_match};
pub use source::*;
pub use stack::*;
pub use step::*;

/// An app to deploy.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AppSpec {
    /// The app's name in its records.
    pub name: String,
    pub target: Target,
    pub sources: Vec<Source>,
    /// If none renders, marker files choose one. Without a marker, the YAML and JSON files are the manifests.
    pub steps: Vec<Step>,
    /// For the first step that takes values, after its own. The prefix `NAME:` sends one to that step.
    pub values: Vec<Values>,
    /// They come before all others, in each step that `values` would go to. An app that takes no values ignores them.
    pub shared_values: Vec<Values>,
    /// Likewise, but after all others.
    pub overriding_values: Vec<Values>,
    /// For steps, however they were chosen. Each is `NAME.KEY=VALUE`.
    pub step_options: Vec<String>,
    pub options: Options,
    /// Apps that must be up before new input is deployed.
    pub depends_on: Vec<String>,
    #[serde(skip)]
    pub resource: Option<Resource>,
}

/// Where an app goes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Target {
    /// Of its records. By default, the context's.
    pub namespace: Option<String>,
    /// For objects that name none.
    pub default_namespace: Option<String>,
    /// Moves every namespaced object here.
    pub into_namespace: Option<String>,
    /// Moves objects between namespaces. With any entry, each namespace needs one.
    pub namespace_map: BTreeMap<String, String>,
    /// The name that templaters see, from now on.
    pub release_name: Option<String>,
    /// The namespace that templaters see, from now on.
    pub release_namespace: Option<String>,
}

/// The App resource that a spec was made from.
#[derive(Clone, Default)]
pub struct Resource {
    /// Templaters are told its `name`, whatever the app's records are called.
    pub metadata: Value,
    /// The sources and steps as its dialect spells them. Stored digests cover this, so that they
    /// do not change when [`AppSpec`] does.
    pub written: Value,
}

impl Resource {
    /// Whether its own fields list the sources and steps, as those of a Stack's App do not.
    pub fn is_spelt_out(&self) -> bool {
        !self.written.is_array()
    }

    pub fn text(&self, field: &str) -> &str {
        self.metadata[field].as_str().unwrap_or_default()
    }
}

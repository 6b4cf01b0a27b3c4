//! How an app is deployed, in layers: flags over a file, and a file over a configuration.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use belay_manifest::Object;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::Filter;

macro_rules! options {
    ($($(#[$note:meta])* $name:ident: $kind:ty,)*) => {
        /// Deploy options. What is unset is left to the layer below, and in the end to the defaults.
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub struct Options {
            $($(#[$note])* pub $name: Option<$kind>,)*
        }

        impl Options {
            pub fn over(self, below: Self) -> Self {
                Self { $($name: self.$name.or(below.$name),)* }
            }
        }
    };
}

// Those that are skipped can be set only by flags, Belay's or kapp's.
options! {
    /// Wait until the objects are up. By default, true.
    wait: bool,
    /// Fail if no object becomes ready for this long.
    wait_timeout: Span,
    /// Fail once an object has been degraded for this long.
    wait_degraded_timeout: Span,
    /// Each object must stay up for this long.
    wait_stable: Span,
    /// How long a new container without a readiness or startup probe is watched.
    wait_unprobed: Span,
    /// How long an unreachable webhook is tried again.
    apply_timeout: Span,
    /// How many revisions to keep.
    #[schemars(range(max = 1000))]
    history_max: u16,
    /// After a failure, go back until the input changes.
    rollback_on_failure: bool,
    /// Create the namespace of the records if it is missing.
    create_namespace: bool,
    /// Run no hooks.
    skip_hooks: bool,
    /// Delete the objects that have left the input. By default, true.
    prune: bool,
    /// Prune workloads and Services before the other changes.
    prune_first: bool,
    /// Accept input without objects, and so prune them all.
    allow_empty: bool,
    /// Prune Namespaces and CRDs even if others' objects go with them.
    allow_cascade: bool,
    /// Destroy the stored data that a prune, a replacement or a deletion would keep.
    allow_data_loss: bool,
    /// Deleting the App keeps its stored data, as a prune does.
    keep_data: bool,
    /// Take objects that belong to another app.
    take_ownership: bool,
    #[serde(skip)] wait_object_timeout: Span,
    #[serde(skip)] wait_for_pods: bool,
    #[serde(skip)] stop_at_wait_error: bool,
    #[serde(skip)] stop_at_apply_error: bool,
    #[serde(skip)] apply_concurrency: u16,
    /// At most this many requests a second, after a burst of so many.
    #[serde(skip)] rate: (f64, u32),
    #[serde(skip)] ignore_broken_apis: bool,
    #[serde(skip)] default_update_strategy: String,
    /// Add and update, but never delete.
    #[serde(skip)] patch: bool,
    #[serde(skip)] filter: Filter,
    /// Only say what would change.
    #[serde(skip)] preview: bool,
    /// For the app's record.
    #[serde(skip)] labels: BTreeMap<String, String>,
    /// Under which another tool may have recorded the app, if not under its own.
    #[serde(skip)] earlier_name: String,
    /// A delete also removes what has a predecessor's label from a template, and no owner.
    #[serde(skip)] delete_unowned: bool,
    /// A chart's hooks are plain objects.
    #[serde(skip)] applies_chart_hooks: bool,
    #[serde(skip)] allow_duplicate_keys: bool,
}

/// A duration as Go writes it, such as `1m30s` or `1.5h`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl Span {
    pub const PATTERN: &str = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$";

    /// The one in a field of the object's spec, if any.
    pub fn at(object: &Object, field: &str) -> Result<Option<Self>> {
        let span = object.at(&["spec", field]).as_str().map(str::parse);
        span.transpose().with_context(|| format!("spec.{field}"))
    }
}

impl std::str::FromStr for Span {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        // Longer is as good as for ever, and could overflow a clock.
        const DECADE: Duration = Duration::from_hours(10 * 365 * 24);
        let span = humantime::parse_duration(text).ok();
        let span = span.with_context(|| format!("`{text}` is not a duration, such as 1m30s"))?;
        Ok(Self(span.min(DECADE)))
    }
}

impl TryFrom<String> for Span {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        format!("{}s", span.0.as_secs_f64())
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": Self::PATTERN, "maxLength": 32})
    }
}

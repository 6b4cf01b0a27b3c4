//! The flags that limit a command to some objects.

use belay_spec::{Age, Filter, ObjectFilter, Selector, filter_from_json};
use clap::Args;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Filters (% or * at either end of a value matches anything)")]
pub struct Filters {
    /// Only objects of this kind
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "KIND",
        hide_short_help = true
    )]
    filter_kind: Vec<String>,
    /// Only objects in this namespace
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "NAMESPACE",
        hide_short_help = true
    )]
    filter_ns: Vec<String>,
    /// Only objects of this name
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "NAME",
        hide_short_help = true
    )]
    filter_name: Vec<String>,
    /// Only this object, in any namespace
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "KIND/NAME",
        hide_short_help = true
    )]
    filter_kind_name: Vec<String>,
    /// Only objects of this kind in this namespace
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "KIND/NAMESPACE",
        hide_short_help = true
    )]
    filter_kind_ns: Vec<String>,
    /// Only this object
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "KIND/NAMESPACE/NAME",
        hide_short_help = true
    )]
    filter_kind_ns_name: Vec<String>,
    /// Only objects that one of these label selectors matches
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "SELECTOR",
        hide_short_help = true
    )]
    filter_labels: Vec<Selector>,
    /// Only objects younger (5m-) or older (500h+) than this
    #[arg(long, value_name = "AGE", hide_short_help = true)]
    filter_age: Option<Age>,
    /// A filter of `and`, `or`, `not` and `resource`
    #[arg(long, value_name = "JSON", value_parser = filter_from_json::<Filter>, hide_short_help = true)]
    filter: Option<Filter>,
}

impl Filters {
    pub fn to_filter(&self) -> Option<Filter> {
        let Self {
            filter_kind,
            filter_ns,
            filter_name,
            filter_kind_name,
            filter_kind_ns,
            filter_kind_ns_name,
            filter_labels,
            filter_age,
            filter,
        } = self.clone();
        let by_flags = ObjectFilter {
            kinds: filter_kind,
            namespaces: filter_ns,
            names: filter_name,
            kind_names: filter_kind_name,
            kind_namespaces: filter_kind_ns,
            kind_ns_names: filter_kind_ns_name,
            labels: filter_labels,
            age: filter_age,
        };
        Filter::of(by_flags, filter)
    }
}

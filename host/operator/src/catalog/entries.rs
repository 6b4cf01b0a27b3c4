//! Which versions of a catalog's charts get an AppCatalogEntry, and what that says.

use std::cmp::Reverse;

use belay_dialects::giantswarm::{EntryCatalog, EntryChart, EntrySpec};
use belay_manifest::{Object, digest, items};
use belay_spec::schema::{Time, sparse};
use jiff::Timestamp;
use semver::Version;
use serde_json::{Map, Value, json};

use super::ENTRY;
use super::index::{Listed, Metadata, created, text_of};

pub const CATALOG_LABEL: &str = "application.giantswarm.io/catalog";
pub const TYPE_LABEL: &str = "application.giantswarm.io/catalog-type";
/// app-operator's mark, so that its entries are taken over and others' are left alone.
pub const MANAGED_BY: (&str, &str) = ("giantswarm.io/managed-by", "app-operator-unique");
const NEWEST: usize = 5;

/// The highest version, and then the others of the five newest.
pub fn mirrored(versions: &[Listed]) -> Vec<&Listed> {
    let mut newest = Vec::from_iter(versions.iter().filter(|it| !it.version.is_empty()));
    newest.sort_by_cached_key(|it| Reverse(created(it)));
    // Prereleases are mostly commit hashes, which have no order, so among them the date decides.
    let numbers = |it: &Listed| {
        let version = Version::parse(it.version.trim_start_matches('v')).ok()?;
        Some((version.major, version.minor, version.patch))
    };
    let highest = newest.iter().copied().min_by_key(|it| Reverse(numbers(it)));
    newest.truncate(NEWEST);
    newest.retain(|it| highest.is_none_or(|highest| highest.version != it.version));
    highest.into_iter().chain(newest).collect()
}

/// `catalog-chart-version`, made legal if need be.
pub fn entry_name(catalog: &str, chart: &str, version: &str) -> String {
    let name = format!("{catalog}-{chart}-{version}");
    if crate::packaging::is_legal_name(&name) {
        return name;
    }
    let readable = name
        .to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{readable:.240}-{:.10}", digest(&name.into()))
}

fn label_value(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    let text = format!(
        "{:.63}",
        text.replace(|c| !is_plain(c) && !"-_.".contains(c), "_")
    );
    text.trim_matches(|c| !is_plain(c)).into()
}

pub fn catalog_label(catalog: &Object) -> String {
    label_value(catalog.name())
}

pub fn entry(
    catalog: &Object,
    chart: &str,
    listed: &Listed,
    metadata: &Metadata,
    is_highest: bool,
) -> Object {
    let (details, fields) = (listed.details(), &metadata.fields);
    let text = |value: &Value| Some(text_of(value)).filter(|it| !it.is_empty());
    let annotations = [&details, fields]
        .into_iter()
        .filter_map(|it| it["annotations"].as_object());
    let annotations: Map<_, _> = annotations
        .flatten()
        .map(|(key, value)| (key.clone(), text_of(value).into()))
        .collect();
    let created = text_of(&fields["dateCreated"])
        .parse()
        .ok()
        .or_else(|| created(listed));
    let created = Time::from(created.unwrap_or(Timestamp::UNIX_EPOCH));
    let keywords = Vec::from_iter(items(&details["keywords"]).iter().map(text_of));
    let api_version = text(&fields["chartApiVersion"]).or(text(&details["apiVersion"]));
    let spec = EntrySpec {
        app_name: chart.into(),
        app_version: text_of(&details["appVersion"]),
        version: listed.version.clone(),
        catalog: EntryCatalog {
            name: catalog.name().into(),
            namespace: catalog.namespace().into(),
        },
        chart: EntryChart {
            api_version: api_version.or(Some("v1".into())),
            description: text(&details["description"]),
            home: text(&details["home"]),
            icon: text(&details["icon"]),
            keywords: (!keywords.is_empty()).then_some(keywords),
            upstream_chart_version: text(&fields["upstreamChartVersion"]),
        },
        date_created: Some(created.clone()),
        date_updated: Some(created),
        restrictions: metadata.restrictions.clone(),
    };
    let metadata = json!({
        "annotations": (!annotations.is_empty()).then_some(annotations),
        "labels": {
            "app.kubernetes.io/name": label_value(chart),
            "app.kubernetes.io/version": label_value(&listed.version),
            CATALOG_LABEL: catalog_label(catalog),
            TYPE_LABEL: catalog.label(TYPE_LABEL).unwrap_or_default(),
            "latest": is_highest.to_string(),
            MANAGED_BY.0: MANAGED_BY.1,
        },
        "ownerReferences": [crate::runtime::owner_reference(catalog)],
    });
    let name = entry_name(catalog.name(), chart, &listed.version);
    let fields = sparse(json!({"metadata": metadata, "spec": spec}));
    ENTRY.object("", &name, fields)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::index::read_index;

    /// From versions, the oldest first.
    fn listed(versions: &str) -> Vec<Listed> {
        let entry = |(day, version)| {
            format!("{{version: '{version}', created: '2024-01-0{day}T00:00:00.5+01:00'}}")
        };
        let entries = Vec::from_iter((2..).zip(versions.split_whitespace()).map(entry)).join(", ");
        let index = format!("\u{feff}entries:\r\n  db: [{entries}]\r\n");
        read_index(index.as_bytes()).unwrap().remove("db").unwrap()
    }

    #[test]
    fn mirrors_the_highest_and_the_five_newest() {
        let cases = [
            ("none", "", ""),
            (
                "an old major",
                "1.0.0 v9.0.0 1.1.0 1.2.0 1.3.0 1.4.0 1.5.0",
                "v9.0.0 1.5.0 1.4.0 1.3.0 1.2.0 1.1.0",
            ),
            (
                "the highest among the newest",
                "1.0.0 1.1.0 1.2.0 1.3.0 1.10.0 1.4.0",
                "1.10.0 1.4.0 1.3.0 1.2.0 1.1.0",
            ),
            (
                "hashes go by date",
                "1.0.0-fff 1.0.0-aaa nightly",
                "1.0.0-aaa nightly 1.0.0-fff",
            ),
        ];
        for (name, versions, want) in cases {
            let versions = listed(versions);
            let got = Vec::from_iter(mirrored(&versions).iter().map(|it| it.version.as_str()));
            assert_eq!(got.join(" "), want, "{name}");
        }
    }

    #[test]
    fn a_version_that_no_name_or_label_can_hold_still_gets_an_entry() {
        let catalog = Object(json!({"metadata": {"name": "c"}}));
        let entry = entry(
            &catalog,
            "db",
            &listed("1.0.0+B.1")[0],
            &Metadata::default(),
            true,
        );
        assert!(
            entry.name().starts_with("c-db-1-0-0-b-1-"),
            "{}",
            entry.name()
        );
        assert_eq!(entry.label("app.kubernetes.io/version"), Some("1.0.0_B.1"));
        assert_eq!(entry.text(&["spec", "version"]), "1.0.0+B.1");
        assert_eq!(entry.text(&["spec", "dateCreated"]), "2024-01-01T23:00:00Z");
    }
}

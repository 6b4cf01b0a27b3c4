//! The CRDs of Catalog, App and AppCatalogEntry.

use belay_dialects::giantswarm::{CatalogApp, CatalogSpec, EntrySpec};
use belay_spec::schema::structural;
use serde_json::{Value, json};

use super::{APP, CATALOG, ENTRY, mirror, status};
use crate::schema::{age, column, definition, root, wide_column, with};

fn names() -> Value {
    json!({"categories": ["common", "giantswarm"]})
}

pub fn catalog() -> Value {
    let columns = [
        column("Catalog URL", "string", ".spec.storage.URL"),
        age("Age"),
        column("Problem", "string", ".status.reason"),
    ];
    let root = root(structural::<CatalogSpec>(), structural::<mirror::Status>());
    definition(CATALOG, names(), root, &columns)
}

pub fn app() -> Value {
    let columns = [
        wide_column("Desired Version", ".spec.version"),
        column("Installed Version", "string", ".status.version"),
        age("Created At"),
        column("Last Deployed", "date", ".status.release.lastDeployed"),
        column("Status", "string", ".status.release.status"),
    ];
    let root = root(structural::<CatalogApp>(), structural::<status::Status>());
    definition(APP, names(), root, &columns)
}

pub fn entry() -> Value {
    let columns = [
        column("Catalog", "string", ".spec.catalog.name"),
        column("App Name", "string", ".spec.appName"),
        column("Version", "string", ".spec.version"),
        column("Upstream Version", "string", ".spec.appVersion"),
        column("Age", "date", ".spec.dateCreated"),
    ];
    let names = with(names(), json!({"shortNames": ["ace", "aces"]}));
    let root = json!({"properties": {"spec": structural::<EntrySpec>()}});
    definition(ENTRY, names, root, &columns)
}

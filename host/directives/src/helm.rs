//! The marks that Helm leaves on the objects of a release.

use belay_manifest::{FieldSet, Object};
use serde_json::Value;

pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// The namespace and name of the release that has marked `live`.
pub fn release_of(live: &Object) -> Option<(&str, &str)> {
    (live.annotation(RELEASE_NAMESPACE)).zip(live.annotation(RELEASE_NAME))
}

/// What Helm wrote. Its field manager is named after its binary, so it is known by its mark.
pub(crate) fn leftovers(live: &Object) -> FieldSet {
    let mut fields = crate::written_with(live, &["metadata", "annotations", RELEASE_NAME]);
    // Whoever applies `stringData` is not recorded as owning the `data` that it becomes.
    for key in live.strings(&["data"]).into_keys() {
        if live.is_secret() && fields.contains(&["stringData", key]) {
            fields.add(FieldSet::covering(&["data", key], &Value::Null));
        }
    }
    fields
}

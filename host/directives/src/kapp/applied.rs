//! What kapp applied to make a live object, for carrying on its versions.

use belay_cluster::records::APP_LABEL;
use belay_manifest::{Object, fold_string_data};
use serde_json::Value;

use crate::annotations;

/// kapp's copy of what it applied, if it kept one.
pub fn original(live: &Object) -> Option<Object> {
    serde_json::from_str(annotations::get(live, "original")?).ok()
}

/// The copy spares us the server's defaults.
fn applied(live: &Object) -> Object {
    let mut object = original(live).unwrap_or_else(|| live.clone());
    fold_string_data(&mut object);
    object
}

pub fn is_as_kapp_applied(content: &Object, live: &Object) -> bool {
    let mut earlier = applied(live);
    earlier.set(&["metadata", "name"], content.name());
    let has_same_keys = |field: &str| {
        let [ours, theirs] = [content, &earlier].map(|it| it.strings(&[field]).into_keys());
        ours.eq(theirs)
    };
    is_within(&content.0, &earlier.0) && has_same_keys("data") && has_same_keys("binaryData")
}

fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Null, _) => true,
        (Value::Object(part), _) => part.iter().all(|(key, it)| is_within(it, &whole[key])),
        (Value::Array(part), _) => {
            let whole = belay_manifest::items(whole);
            part.len() == whole.len() && part.iter().zip(whole).all(|(a, b)| is_within(a, b))
        }
        _ => part == whole,
    }
}

/// A manifest that leaves `live` as it is.
pub fn as_manifest(live: Object) -> Object {
    let mut object = applied(&live);
    object.remove(&["status"]);
    object.remove(&["metadata", "labels", APP_LABEL]);
    for prefix in annotations::PREFIXES {
        for name in ["renew-duration", "update-strategy"] {
            object.set_annotation(&format!("{prefix}{name}"), None);
        }
    }
    object
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kapps_version_fits_only_the_same_data() {
        let live = Object(
            json!({"metadata": {"name": "a-ver-1", "uid": "1"}, "data": {"x": "1", "y": "2"}}),
        );
        let fits = |data| {
            is_as_kapp_applied(
                &Object(json!({"metadata": {"name": "a"}, "data": data})),
                &live,
            )
        };
        assert_eq!(
            [
                fits(json!({"x": "1", "y": "2"})),
                fits(json!({"x": "1"})),
                fits(json!({"x": "1", "y": "3"}))
            ],
            [true, false, false]
        );
    }
}

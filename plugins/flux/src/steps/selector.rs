//! The `target` of a rule in `ignore`.

use belay_sdk::Value;
use regex_lite::Regex;

use crate::value::Loose;

pub fn selects(target: &Value, object: &Value) -> Result<bool, String> {
    let metadata = &object["metadata"];
    let parts = [
        ("group", object.group()),
        (
            "version",
            object["apiVersion"]
                .text()
                .rsplit('/')
                .next()
                .unwrap_or_default(),
        ),
        ("kind", object["kind"].text()),
        ("name", metadata["name"].text()),
        ("namespace", metadata["namespace"].text()),
    ];
    for (field, actual) in parts {
        let pattern = target[field].text();
        let expression = || {
            Regex::new(&format!("^(?:{pattern})$"))
                .map_err(|_| format!("`{pattern}` is no regular expression"))
        };
        if !pattern.is_empty() && !expression()?.is_match(actual) {
            return Ok(false);
        }
    }
    Ok(holds(target["labelSelector"].text(), &metadata["labels"])
        && holds(
            target["annotationSelector"].text(),
            &metadata["annotations"],
        ))
}

/// A label selector, such as `a=b,c in (d,e),!f`.
fn holds(selector: &str, labels: &Value) -> bool {
    let mut is_in_set = false;
    let terms = selector.split(|it| {
        is_in_set = it == '(' || (is_in_set && it != ')');
        it == ',' && !is_in_set
    });
    terms
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .all(|term| {
            let operators = [
                ("!=", false),
                ("==", true),
                ("=", true),
                (" notin", false),
                (" in", true),
            ];
            let split = operators
                .iter()
                .find_map(|it| Some((term.split_once(it.0)?, it.1)));
            let Some(((key, values), is_wanted)) = split else {
                return labels[term.trim_start_matches(['!', ' '])].is_null()
                    == term.starts_with('!');
            };
            let mut values = values.trim_matches([' ', '(', ')']).split(',');
            values.any(|it| labels[key.trim()] == it.trim()) == is_wanted
        })
}

//! Whether a release is wanted: by its `condition`, and by the `selectors` of its state's entry.

use belay_gotemplate::value::{Map, Value};

use crate::Result;
use crate::node::Node;

pub fn is_enabled(condition: &Node, values: &Map) -> Result<bool> {
    let text = condition.text();
    match &*text.to_ascii_lowercase() {
        "" | "true" => return Ok(true),
        "false" => return Ok(false),
        _ => {}
    }
    let holder = match text.rsplit_once('.').unwrap_or(("", text)) {
        ("", "enabled") => Some(values.clone()),
        (path, "enabled") => values
            .at_path(path.as_bytes())
            .and_then(|it| it.as_map().cloned()),
        _ => return Err(condition.error("`condition` must be a path that ends in `.enabled`")),
    };
    let holder = holder
        .ok_or_else(|| condition.error(format!("the state's values have no map for `{text}`")))?;
    Ok(matches!(holder.get("enabled"), Some(Value::Bool(true))))
}

pub fn is_selected(labels: &Node, selectors: &[Node]) -> Result<bool> {
    let mut is_selected = selectors.is_empty();
    for selector in selectors {
        let mut holds = true;
        for term in selector.text().split(',') {
            let (key, value) = (term.split_once('=')).ok_or_else(|| {
                selector.error("a selector must read KEY=VALUE or KEY!=VALUE, with commas between")
            })?;
            let (key, is_equal) = key.strip_suffix('!').map_or((key, true), |it| (it, false));
            holds &= (labels.get(key.trim()).text() == value.trim()) == is_equal;
        }
        is_selected |= holds;
    }
    Ok(is_selected)
}

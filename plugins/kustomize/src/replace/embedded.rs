//! Changes a JSON or YAML document that a string holds, such as a file in a ConfigMap.

use crate::fields::Visitor;
use crate::source::Source;
use crate::yaml::{self, Duplicates};

/// The text is written anew, as Kustomize writes it, since a hash suffix may depend on it.
pub fn edit(text: &mut String, change: &mut Visitor) -> Result<(), String> {
    let documents =
        yaml::parse(&Source::new("", text.as_str()), Duplicates::Refuse).map_err(|failure| {
            format!(
                "the path leads into text that cannot be read: {}",
                failure.message
            )
        })?;
    let Some([mut document]) = <[_; 1]>::try_from(documents)
        .ok()
        .filter(|[only]| only.scalar().is_none())
    else {
        return Err("the path leads into a value that is not one JSON or YAML document".into());
    };
    change(&mut document)?;
    let value = document.to_json()?;
    *text = if !text.trim_start().starts_with(['{', '[']) {
        yaml::emit(&document, yaml::comments(text)).trim().into()
    } else if text.contains('\n') && text.contains("  ") {
        belay_go::json::escape_html(&format!("{value:#}"))
    } else {
        belay_go::json::escape_html(&value.to_string())
    };
    Ok(())
}

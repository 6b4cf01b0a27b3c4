//! The suffix that gives a generated ConfigMap or Secret a new name when its content changes.

use belay_go::json::escape_html;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::Result;
use crate::resources::Resources;
use crate::source::Place;
use crate::yaml::{Node, Type};

/// Hexadecimal without vowels or the digits that look like them, so that it spells no word.
const DIGITS: &[u8; 16] = b"gh2k456789mbcdtf";

pub fn add_suffixes(resources: &mut Resources, cause: &Place) -> Result<()> {
    resources.edit_all(cause, |resource| {
        if !resource.history.wants_hash {
            return Ok(());
        }
        let name = format!("{}-{}", resource.id.name, suffix(&resource.body)?);
        resource.remember_id();
        (resource.body.make(&["metadata", "name"])).overwrite(&name, Some(Type::Text))
    })
}

fn suffix(object: &Node) -> Result<String, String> {
    let (always, if_present): (&[&str], _) =
        match object.text(&["kind"]) {
            "ConfigMap" => (&["kind", "data"], "binaryData"),
            "Secret" => (&["kind", "data", "type"], "stringData"),
            _ => return Err(
                "only a ConfigMap or a Secret can have a hash suffix; set `disableNameSuffixHash`"
                    .into(),
            ),
        };
    // Kustomize hashes an empty name, whatever the object's is.
    let mut hashed = Map::from_iter([("name".into(), "".into())]);
    for &field in always.iter().chain([&if_present]) {
        let value = match object.get(field) {
            Some(node) if node.map().is_some() => node.to_json()?,
            _ if field == if_present => continue,
            node => node.map_or("", Node::spelling).into(),
        };
        hashed.insert(field.into(), value);
    }
    hashed.sort_keys();
    let digest = Sha256::digest(escape_html(&Value::Object(hashed).to_string()));
    let nibbles = digest
        .iter()
        .take(5)
        .flat_map(|byte| [byte >> 4, byte & 15]);
    Ok(nibbles
        .map(|nibble| char::from(DIGITS[usize::from(nibble)]))
        .collect())
}

//! A HelmRelease's values, as layers for `helm`.

use belay_sdk::{Value, json};

use super::draft::Draft;
use super::tree::title;
use crate::value::{Loose, map_in, overlay};

impl Draft<'_> {
    pub fn values(&mut self) -> Result<Vec<Value>, String> {
        let resource = &self.node.resource;
        let own = &resource.spec()["values"];
        // An app without any values would take those of its last deploy.
        let inline = json!({"inline": own.as_object().cloned().unwrap_or_default()});
        let (mut layers, mut earlier, mut winner) = (Vec::new(), json!({}), None);
        for reference in resource.spec()["valuesFrom"].items() {
            let key = resource.key_of(reference["kind"].text(), reference);
            let (is_optional, is_secret) = (reference["optional"] == true, key.1 == "Secret");
            let found = self.data_or_placeholders(&key, is_optional);
            let (data, lack) = found.unwrap_or_else(|lack| (None, Some(lack)));
            // A placeholder can stand for one value, but not for a file of them.
            let is_usable = lack.is_none() || !reference["targetPath"].text().is_empty();
            self.made.incomplete.extend(lack);
            let Some(mut data) = data.filter(|_| is_usable) else {
                continue;
            };
            let name = reference["valuesKey"].text_or("values.yaml");
            let Some(text) = data.remove(name) else {
                let lack = format!("{} has no key `{name}`", title(&key));
                self.made.incomplete.extend((!is_optional).then_some(lack));
                continue;
            };
            let (path, name) = (
                reference["targetPath"].text(),
                format!("{name} of {}", title(&key)),
            );
            if path.is_empty() {
                // The parser's message could quote a Secret.
                let parsed = map_in(&name, text.as_bytes());
                let parsed =
                    parsed.map_err(|_| resource.blame(format!("{name} is not a map in YAML")))?;
                overlay(&mut earlier, &parsed);
                layers.push(match is_secret {
                    true => json!({"secret": text}),
                    false => json!({"text": {"name": name, "text": text}}),
                });
                continue;
            }
            let layer = assignment(path, &text, reference["literal"] == true);
            if beats_values(path, own, &earlier) {
                winner = Some(layer.clone());
            }
            overlay(&mut earlier, own);
            layers.extend([inline.clone(), layer]);
            (self.made.hidden)
                .extend(is_secret.then(|| text.trim_matches(['\'', '"', '\n']).into()));
        }
        layers.extend([inline].into_iter().chain(winner));
        Ok(layers)
    }
}

fn assignment(path: &str, text: &str, is_literal: bool) -> Value {
    let is_quoted = ['\'', '"']
        .iter()
        .any(|it| text.starts_with(*it) && text.ends_with(*it));
    if is_literal {
        let escaped = text.chars().flat_map(|it| {
            r"\,[]{}"
                .contains(it)
                .then_some('\\')
                .into_iter()
                .chain([it])
        });
        json!({"setString": format!("{path}={}", String::from_iter(escaped))})
    } else if is_quoted {
        json!({"setString": format!("{path}={}", text.trim_matches(['\'', '"']))})
    } else {
        json!({"set": format!("{path}={text}")})
    }
}

/// Flux merges `values` last. But where only they have a map or a list on the way to `path`,
/// its merge has shared that with them, and the assignment has changed them too.
fn beats_values(path: &str, mut values: &Value, mut earlier: &Value) -> bool {
    let path = path.replace("\\.", "\0");
    let mut keys = path.split('.').map(|it| it.replace('\0', ".")).peekable();
    while let Some(key) = keys.next() {
        if let Some((list, _)) = key.split_once('[') {
            return values[list].is_array();
        }
        (values, earlier) = (&values[&key], &earlier[&key]);
        if keys.peek().is_some() && values.is_object() && !earlier.is_object() {
            return true;
        }
    }
    false
}

//! Shows what a revision holds: its values, manifests and notes.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use base64::prelude::*;
use belay_cluster::records::{Layer, Revision, RevisionInfo, Store, Values};
use belay_directives::DiffMasks;
use belay_manifest::{
    Document, MASK, Object, Reader, Redactor, fold_string_data, mask_secrets, overlay,
};
use serde_json::{Value, json};

use crate::history::{as_deployed, find_revision};

/// A value under a key with one of these in it is masked, whatever the chart does with it.
const TELLING_WORDS: [&str; 6] = [
    "passw",
    "passphrase",
    "secret",
    "token",
    "credential",
    "private",
];
const TELLING_ENDS: [&str; 5] = ["key", "keys", "pass", "pwd", "dsn"];
/// A shorter value would be found in a Secret by chance.
const SHORTEST_TRACED: usize = 4;

pub struct Stored {
    pub info: RevisionInfo,
    revision: Revision,
    /// None if secrets are to be shown.
    masker: Option<Masker>,
}

#[derive(Default)]
struct Masker {
    redactor: Redactor,
    /// The values of the revision's Secrets.
    contents: Vec<String>,
    /// Knows the given values that are masked, and so are masked in manifests however short.
    given: Redactor,
}

impl Stored {
    /// Without `number`, the newest revision.
    pub async fn read(store: &Store, number: Option<u64>, shows_secrets: bool) -> Result<Self> {
        let head = store.head().await?;
        store.check_not_lost(&head).await?;
        let history = &head.state.history;
        let newest = history
            .last()
            .ok_or_else(|| belay_engine::Error::no_app(&store.app))?;
        let info = find_revision(&store.app, history, number.unwrap_or(newest.number))?;
        let revision = as_deployed(store, history, info).await?;
        let mut masker = None;
        if !shows_secrets {
            let mut known = Redactor::default();
            (store.vault().await?.iter()).for_each(|it| it.teach(&mut known));
            masker = Some(Masker::of(&revision, known));
        }
        Ok(Self {
            info: info.clone(),
            revision,
            masker,
        })
    }

    /// Fails if an earlier Belay made the revision, which kept neither values nor notes.
    fn ensure_whole(&self, what: &str) -> Result<()> {
        let number = self.info.number;
        anyhow::ensure!(
            self.revision.release.is_some() || self.info.imported,
            "revision {number} is from a Belay that did not store its {what}; the next deploy does"
        );
        Ok(())
    }

    /// The templaters that have values, in the order of the chain.
    pub fn templaters(&self) -> Vec<&str> {
        Vec::from_iter(self.revision.values.iter().map(|it| it.templater.as_str()))
    }

    /// Those of `templater`, or of the first.
    pub fn values(&self, templater: Option<&str>, with_defaults: bool) -> Result<Value> {
        self.ensure_whole("values")?;
        let mut all = self.revision.values.iter();
        let Some(values) = all.find(|it| templater.is_none_or(|name| name == it.templater)) else {
            return templater.map_or(Ok(json!({})), |name| {
                Err(anyhow!("no templater `{name}` was given values"))
            });
        };
        let mut tree = match with_defaults {
            true => (values.with_defaults.clone()).with_context(|| {
                format!("`{}` does not say what its defaults are", values.templater)
            })?,
            false => merged(values),
        };
        if let Some(masker) = &self.masker {
            masker.cover(&mut tree, false, &mut |it| *it = MASK.into());
        }
        Ok(tree)
    }

    pub fn documents(&self) -> Result<Vec<Document>> {
        let (mut documents, mut masks) = (self.revision.documents.clone(), DiffMasks::default());
        let Some(masker) = &self.masker else {
            return Ok(documents);
        };
        masks.add_from(&documents)?;
        for Document { object, .. } in &mut documents {
            fold_string_data(object);
            masks.apply(&mut Object::default(), object);
            mask_secrets(&mut Object::default(), object);
            masker.redactor.manifest(&mut object.0);
            let fields = object.0.as_object_mut().into_iter().flatten();
            for (_, value) in fields.filter(|it| !matches!(it.0.as_str(), "apiVersion" | "kind")) {
                masker.cover_given(value);
            }
        }
        Ok(documents)
    }

    pub fn notes(&self) -> Result<Vec<String>> {
        self.ensure_whole("notes")?;
        let shown = |note: &String| match &self.masker {
            Some(masker) => masker.redactor.text(note),
            None => note.clone(),
        };
        Ok(self.revision.notes.iter().map(shown).collect())
    }
}

impl Masker {
    fn of(revision: &Revision, redactor: Redactor) -> Self {
        let mut masker = Self {
            redactor,
            ..Self::default()
        };
        revision.teach(&mut masker.redactor);
        for Document { object, .. } in revision.documents.iter().filter(|it| it.object.is_secret())
        {
            let mut secret = object.clone();
            fold_string_data(&mut secret);
            masker.redactor.learn(&secret);
            let data = secret.strings(&["data"]).into_values();
            let decoded = data.filter_map(|it| BASE64_STANDARD.decode(it).ok());
            masker
                .contents
                .extend(decoded.map(|it| String::from_utf8_lossy(&it).into_owned()));
        }
        // What is masked among the values must not be given away by the notes or a manifest.
        let mut masked = Vec::new();
        for values in &revision.values {
            let mut collect = |it: &mut Value| masked.push(text_of(it));
            masker.cover(&mut merged(values), false, &mut collect);
        }
        for value in masked {
            masker.redactor.learn_value(value.as_bytes());
            masker.given.learn_value(value.as_bytes());
        }
        masker
    }

    fn cover_given(&self, value: &mut Value) {
        match value {
            Value::Object(map) => map.values_mut().for_each(|it| self.cover_given(it)),
            Value::Array(items) => items.iter_mut().for_each(|it| self.cover_given(it)),
            Value::String(text) if text != MASK => *text = self.given.text(text),
            Value::Number(number) if self.given.text(&number.to_string()) == MASK => {
                *value = MASK.into()
            }
            _ => {}
        }
    }

    /// Calls `hide` on each value that may be secret.
    fn cover(&self, value: &mut Value, is_told: bool, hide: &mut dyn FnMut(&mut Value)) {
        match value {
            Value::Object(map) => {
                // As in a list of environment variables.
                let name = map.get("name").and_then(Value::as_str);
                let is_named = name.is_some_and(is_telling);
                for (key, inner) in map {
                    let is_told = is_told || is_telling(key) || (is_named && key == "value");
                    self.cover(inner, is_told, hide);
                }
            }
            Value::Array(items) => items
                .iter_mut()
                .for_each(|it| self.cover(it, is_told, hide)),
            Value::Null | Value::Bool(_) => {}
            _ => {
                let text = text_of(value);
                if !text.is_empty() && (is_told || self.is_traced(&text)) {
                    hide(value);
                }
            }
        }
    }

    fn is_traced(&self, text: &str) -> bool {
        let authority = text.split_once("://").and_then(|it| it.1.split('/').next());
        let holds =
            |it: &String| it == text || (text.len() >= SHORTEST_TRACED && it.contains(text));
        authority.is_some_and(|it| it.contains('@'))
            || self.redactor.finds_any_in(text)
            || self.contents.iter().any(holds)
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn is_telling(key: &str) -> bool {
    let key = key.to_lowercase();
    TELLING_WORDS.iter().any(|it| key.contains(it))
        || TELLING_ENDS.iter().any(|it| key.ends_with(it))
}

fn merged(values: &Values) -> Value {
    (values.merged.clone()).unwrap_or_else(|| laid_over(&values.layers))
}

/// The notes as a deploy shows them: masked as by `get`, and without what `redactor` knows.
pub(crate) fn masked_notes(revision: &Revision, redactor: &Redactor) -> Vec<String> {
    if revision.notes.is_empty() {
        return Vec::new();
    }
    let masker = Masker::of(revision, redactor.clone());
    Vec::from_iter(revision.notes.iter().map(|note| masker.redactor.text(note)))
}

/// Those of `values` that `redactor` knows, for a revision to note.
pub(crate) fn secret_values(values: &[Values], redactor: &Redactor) -> Vec<String> {
    let mut found = BTreeSet::new();
    let trees = values
        .iter()
        .flat_map(|it| [Some(merged(it)), it.with_defaults.clone()]);
    for mut tree in trees.flatten() {
        Masker::default().cover(&mut tree, true, &mut |it| {
            found.extend(Some(text_of(it)).filter(|it| redactor.finds_any_in(it)));
        });
    }
    found.into_iter().collect()
}

/// For a templater that does not say how it merges: maps merge, and all else replaces.
fn laid_over(layers: &[Layer]) -> Value {
    let at = |path: &str, value: Value| {
        path.rsplit('.')
            .fold(value, |inner, key| json!({key: inner}))
    };
    let mut tree = json!({});
    for layer in layers {
        let parts = match layer {
            Layer::File { name, text } => Reader::new(true).values(name, text).unwrap_or_default(),
            Layer::SetFile { key, data } => vec![at(key, String::from_utf8_lossy(data).into())],
            Layer::Set(text) | Layer::SetString(text) | Layer::SetJson(text) => {
                let (path, value) = text.split_once('=').unwrap_or((text, ""));
                let parsed = serde_json::from_str(value)
                    .ok()
                    .filter(|_| matches!(layer, Layer::SetJson(_)));
                vec![at(path, parsed.unwrap_or_else(|| value.into()))]
            }
        };
        (parts.into_iter().filter(Value::is_object)).for_each(|part| overlay(&mut tree, part));
    }
    tree
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_each_value_that_may_be_secret() {
        let masker = Masker {
            contents: vec!["postgres://app:hunter2@db".into(), "ab".into()],
            ..Masker::default()
        };
        let cases = [
            ("plain", json!({"replicas": 3, "tag": "1.2"}), false),
            ("by its key", json!({"adminPassword": "x"}), true),
            ("by a key above", json!({"secrets": {"db": [7]}}), true),
            (
                "a switch under such a key",
                json!({"secret": {"create": true}}),
                false,
            ),
            (
                "a variable",
                json!([{"name": "API_KEY", "value": "x"}]),
                true,
            ),
            ("a part of a Secret", json!({"a": "hunter2"}), true),
            ("all of a short Secret", json!({"a": "ab"}), true),
            ("a login in a URL", json!({"a": "amqp://u:p@host/"}), true),
            (
                "a URL without one",
                json!({"a": "oci://host/a@sha256:0"}),
                false,
            ),
        ];
        for (name, mut values, want) in cases {
            let mut is_masked = false;
            masker.cover(&mut values, false, &mut |_| is_masked = true);
            assert_eq!(is_masked, want, "{name}");
        }
    }
}

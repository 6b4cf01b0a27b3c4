//! kapp's two rules that hold Starlark. Whoever has the plugins runs it.

use belay_engine::Directives;
use belay_manifest::{Object, Redactor, fold_string_data};
use belay_readiness::{RuleError, Subject, Verdict};
use serde_json::{Value, json};

use crate::annotations;

/// The bundled plugin that runs it.
pub const STARLARK_PLUGIN: &str = "ytt";

/// Every method blocks.
pub trait Starlark: Send + Sync {
    /// Fails unless `script` compiles.
    fn verify(&self, script: &str) -> Result<(), String>;

    /// Asks the `is_done` of `script`.
    fn judge(&self, script: &str, subject: &Subject) -> Result<Option<Verdict>, RuleError>;

    /// The documents that `overlay` makes of `object`, given these data values.
    fn overlay(&self, overlay: &str, object: &Value, values: &Value) -> Result<Vec<Value>, String>;
}

/// What `overlay` makes of `current`, which earlier rules have made of the manifest `new`.
pub fn rebased(
    starlark: &dyn Starlark,
    overlay: &str,
    [current, new, existing]: [&Object; 3],
) -> Result<Object, String> {
    // kapp has labelled the object by now, so overlays count on there being labels.
    let mut labelled = current.clone();
    if current.at(&["metadata", "labels"]).is_null() {
        labelled.set(&["metadata", "labels"], json!({}));
    }
    let values = json!({"_current": labelled.0, "new": new.0, "existing": existing.0});
    let documents = starlark
        .overlay(overlay, &labelled.0, &values)
        .map_err(|problem| {
            let mut redactor = Redactor::default();
            [current, new, existing]
                .into_iter()
                .for_each(|object| redactor.learn(object));
            redactor.text(&problem)
        })?;
    let mut result = match <[Value; 1]>::try_from(documents) {
        Ok([document]) => Object(document),
        Err(all) => return Err(format!("it gave {} documents, not one", all.len())),
    };
    if (result.api_version(), result.id()) != (current.api_version(), current.id()) {
        return Err("it may not change the apiVersion, kind, namespace or name".into());
    }
    if treatment(&result)? != treatment(current)? {
        return Err(
            "it may not change an annotation that decides how the object is deployed, \
             as those are read from the manifest"
                .into(),
        );
    }
    fold_string_data(&mut result);
    Ok(result)
}

fn treatment(object: &Object) -> Result<(Directives, bool), String> {
    let mut directives = Directives::default();
    annotations::read(object, &mut directives)?;
    Ok((directives, annotations::has(object, "noop")))
}

//! Holds an install's values against its package's schema.
//!
//! The install checks before it changes its App. The App checks again before each run, since a
//! change to a Secret reaches it directly.

use anyhow::{Context, Result, bail};
use belay_manifest::{Object, Reader, decode, drop_nulls, items, overlay};
use belay_pipeline::input::Content;
use serde_json::{Value, json};

use super::app::{MANUALLY_CONTROLLED, VALUES_AS_OVERLAYS, receiver};
use super::selection::{name_of, version_of};
use super::{PACKAGE, schema};
use crate::app::Rejection;
use crate::kind::Kind;
use crate::runtime::ReconcileContext;

/// On an App: the Package, as `namespace/name`, whose schema its values must fit.
pub const SCHEMA_FROM: &str = "belay.dev/values-schema-from";
const IGNORE_SCHEMA: &str = "belay.dev/ignore-values-schema";

fn schema_of(package: &Object) -> &Value {
    package.at(&["spec", "valuesSchema", "openAPIv3"])
}

/// Overlays are programs, whose values only ytt can know.
pub fn are_checked(install: &Object, package: &Object) -> bool {
    let is_waived = [IGNORE_SCHEMA, VALUES_AS_OVERLAYS].map(|it| install.annotation(it).is_some());
    schema_of(package).is_object() && !is_waived.contains(&true)
}

/// For the reconcile of an App, which passes unless an install has made it.
pub async fn check_app(ctx: &ReconcileContext) -> Result<()> {
    let app = &ctx.object;
    let reference = app
        .annotation(SCHEMA_FROM)
        .and_then(|it| it.split_once('/'));
    let visible = [app.namespace(), &ctx.config().packaging.global_namespace];
    if let Some((namespace, name)) = reference.filter(|it| visible.contains(&it.0))
        && app.annotation(MANUALLY_CONTROLLED).is_none()
        && let Some(package) = ctx.read(PACKAGE, namespace, name).await?
    {
        check(ctx, app.at(&["spec"]), &package).await?;
    }
    Ok(())
}

/// Checks what an App's `spec` has beyond the package's own values. Returns the schema's keywords
/// that could not be checked.
pub async fn check(
    ctx: &ReconcileContext,
    spec: &Value,
    package: &Object,
) -> Result<Vec<&'static str>> {
    let Some((index, kind)) = receiver(spec) else {
        return Ok(Vec::new());
    };
    let [all, own] = [spec, package.at(&["spec", "template", "spec"])]
        .map(|it| items(&it["template"][index][kind]["valuesFrom"]));
    let refuse = |cause| Rejection::lasting("InvalidValues", cause);
    let mut values = json!({});
    for name in all
        .iter()
        .skip(own.len())
        .filter_map(|it| it["secretRef"]["name"].as_str())
    {
        let secret = ctx.read(Kind::SECRET, ctx.object.namespace(), name).await?;
        let secret = secret.with_context(|| format!("Secret `{name}` does not exist"));
        for document in secret.and_then(|it| documents(&it)).map_err(refuse)? {
            overlay(&mut values, document);
        }
    }
    // To Helm, a null removes the key.
    if kind == "helmTemplate" {
        drop_nulls(&mut values);
    }
    let findings = schema::check(schema_of(package), &values).map_err(refuse)?;
    if let Some(faults) = schema::summary(&findings) {
        let (name, version) = (name_of(package), version_of(package));
        return Err(refuse(anyhow::anyhow!(
            "the values do not fit the schema of {name} {version}: {faults}"
        )));
    }
    Ok(findings.unchecked.into_iter().collect())
}

fn documents(secret: &Object) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for (key, bytes) in Content::of(secret)?.data {
        let file = format!("Secret `{}`, key {key}", secret.name());
        for (origin, document) in
            Reader::new(true).located_values(&file, &decode(&file, &bytes)?)?
        {
            match document {
                Value::Null => {}
                Value::Object(_) => all.push(document),
                _ => bail!("{origin}: values must be a YAML mapping"),
            }
        }
    }
    Ok(all)
}

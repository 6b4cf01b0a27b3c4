//! kapp-controller's App.

use anyhow::{Context, Result, bail};
use belay_manifest::Object;
use belay_spec::schema::parse;
use belay_spec::{AppSpec, Options};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::raw_options::{self, Command};

pub const GROUP: &str = "kappctrl.k14s.io";
const DEPENDS_ON: &str = "belay.dev/depends-on";
const ROLLBACK_ON_FAILURE: &str = "belay.dev/rollback-on-failure";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deploy {
    kapp: Kapp,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Kapp {
    into_ns: String,
    map_ns: Vec<String>,
    raw_options: Vec<String>,
    inspect: Raw,
    delete: Raw,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Raw {
    raw_options: Vec<String>,
}

/// An annotation that is there, and does not say `false`.
pub fn is_marked(object: &Object, annotation: &str) -> bool {
    (object.annotation(annotation)).is_some_and(|it| !it.eq_ignore_ascii_case("false"))
}

/// Of its records.
pub fn name(object: &Object) -> String {
    format!("{}.app", object.name())
}

pub fn depends_on(object: &Object) -> Vec<String> {
    let needed = object.annotation(DEPENDS_ON).unwrap_or_default().split(',');
    let needed = needed.map(str::trim).filter(|name| !name.is_empty());
    needed.map(Into::into).collect()
}

fn standing_options(object: &Object) -> Options {
    let rolls_back = object.annotation(ROLLBACK_ON_FAILURE);
    Options {
        earlier_name: Some(format!("{}-ctrl", object.name())),
        applies_chart_hooks: Some(true),
        rollback_on_failure: rolls_back.map(|_| is_marked(object, ROLLBACK_ON_FAILURE)),
        ..Options::default()
    }
}

pub fn spec(object: &Object) -> Result<AppSpec> {
    let mut spec = crate::common_spec(object)?;
    (spec.name, spec.depends_on, spec.options) =
        (name(object), depends_on(object), standing_options(object));
    let [deploy] = object.items(&["spec", "deploy"]) else {
        bail!("spec.deploy: it needs exactly one `kapp` step");
    };
    let Deploy { kapp } = parse("spec.deploy[0]", deploy)?;
    let into = Some(kapp.into_ns).filter(|it| !it.is_empty());
    let flags: Vec<_> = (into.iter().map(|it| format!("--into-ns={it}")))
        .chain(kapp.map_ns.iter().map(|it| format!("--map-ns={it}")))
        .chain(kapp.raw_options)
        .collect();
    raw_options::apply(Command::Deploy, &flags, &mut spec).context("spec.deploy[0].kapp")?;
    raw_options::apply(
        Command::Inspect,
        &kapp.inspect.raw_options,
        &mut AppSpec::default(),
    )
    .context("spec.deploy[0].kapp.inspect")?;
    delete_options(object).map(|_| spec)
}

/// It asks for no more of the spec than it must.
pub fn delete_options(object: &Object) -> Result<Options> {
    let (place, step) = (
        "spec.deploy[0].kapp.delete",
        &object.at(&["spec", "deploy"])[0],
    );
    let Raw { raw_options } = parse(place, &step["kapp"]["delete"])?;
    let mut spec = AppSpec::default();
    raw_options::apply(Command::Delete, &raw_options, &mut spec).context(place)?;
    Ok(spec.options.over(standing_options(object)))
}

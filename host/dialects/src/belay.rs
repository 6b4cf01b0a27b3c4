//! Belay's own App.

use anyhow::Result;
use belay_manifest::Object;
use belay_spec::schema::parse;
use belay_spec::{AppSpec, Options};

use crate::given;

pub const GROUP: &str = "belay.dev";

/// Of its records.
pub fn name(object: &Object) -> String {
    given(object, &["recordName"]).unwrap_or_else(|| object.name().into())
}

pub fn depends_on(object: &Object) -> Vec<String> {
    let needed = object.items(&["spec", "dependsOn"]).iter();
    needed
        .filter_map(|it| Some(it["name"].as_str()?.into()))
        .collect()
}

/// For deploying and deleting alike.
pub fn options(object: &Object) -> Result<Options> {
    parse("spec.deploy", object.at(&["spec", "deploy"]))
}

pub fn spec(object: &Object) -> Result<AppSpec> {
    anyhow::ensure!(
        object.at(&["spec", "member"]).is_null(),
        "a Stack keeps this App; use `belay stack` on its repository"
    );
    let mut spec = crate::common_spec(object)?;
    (spec.name, spec.depends_on, spec.options) =
        (name(object), depends_on(object), options(object)?);
    spec.target.release_name = given(object, &["releaseName"]);
    belay_pipeline::input::check(&spec).map(|()| spec)
}

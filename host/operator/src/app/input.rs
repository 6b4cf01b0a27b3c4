//! The digests that stand for what an App is given.
//!
//! Holds store them, so they must come out the same in every release: see `tests/released-operator`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use belay_manifest::{Object, digest, items};
use belay_pipeline::input::{Content, Reference, ReferenceKind, References, Resolved, Sources};
use belay_spec::AppSpec;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::cloud_account::CloudAccount;
use super::{App, Role, marks, member};
use crate::kind::Kind;
use crate::runtime::ReconcileContext;

/// The fields of a spec that say when to deploy, and not what.
const STEERING: [&str; 8] = [
    "paused",
    "canceled",
    "noopDelete",
    "syncPeriod",
    "dependsOn",
    "drift",
    "requireApproval",
    "windows",
];

/// The options of a deploy that have no say in whether it goes through.
const BOOKKEEPING: [&str; 3] = ["historyMax", "keepData", "rollbackOnFailure"];
const KAPP_BOOKKEEPING: &str = "--app-changes-max-to-keep";

/// An App's references can only be in its own namespace.
impl References for ReconcileContext {
    fn read<'a>(&'a self, reference: &'a Reference) -> BoxFuture<'a, Result<Option<Content>>> {
        let kind = match reference.kind {
            ReferenceKind::Secret => Kind::SECRET,
            ReferenceKind::ConfigMap => Kind::CONFIG_MAP,
        };
        Box::pin(async move {
            let found =
                ReconcileContext::read(self, kind, self.object.namespace(), &reference.name)
                    .await?;
            found.as_deref().map(Content::of).transpose()
        })
    }
}

/// The sources' revisions, and a digest that stands for them and for the spec of `object`.
pub async fn resolve(
    ctx: &Arc<ReconcileContext>,
    object: &Object,
    app: &App,
    is_periodic: bool,
) -> Result<(Resolved, String)> {
    let period = is_periodic.then_some(app.sync_period);
    let sources = sources_for(ctx, object, period.unwrap_or_default());
    let resolved = match &app.role {
        Role::Member(parcel) => Box::pin(member::resolve(ctx, object, parcel, &sources)).await?,
        _ => {
            let spec = with_metadata(&app.spec, &ctx.latest());
            sources.resolve(&spec, ctx.clone()).await?
        }
    };
    let input = given(&resolved.fingerprint, object);
    Ok((resolved, input))
}

/// With the cloud identity of the object's account. Another's look at a repository within `patience` will do.
pub fn sources_for(ctx: &ReconcileContext, object: &Object, patience: Duration) -> Sources {
    let sources = ctx.runtime.sources.polling(patience);
    match CloudAccount::of(object, &ctx.runtime.cluster) {
        Some(account) => sources.acting_as(Arc::new(account)),
        None => sources,
    }
}

/// Templaters see the newest metadata, without the operator's own marks.
fn with_metadata(spec: &AppSpec, object: &Object) -> AppSpec {
    let mut spec = spec.clone();
    if let Some(resource) = &mut spec.resource {
        let name = resource.metadata["name"].take();
        resource.metadata = marks::chosen_metadata(object);
        resource.metadata["name"] = name;
    }
    spec
}

fn unsteered_spec(object: &Object) -> Object {
    let mut spec = Object(object.at(&["spec"]).clone());
    for field in STEERING {
        spec.remove(&[field]);
    }
    spec
}

fn given(fingerprint: &str, object: &Object) -> String {
    digest(&json!([fingerprint, unsteered_spec(object)]))
}

/// Of the spec but for its sources, which count only by what they render to.
pub fn settings(object: &Object) -> String {
    remedies(object, true)
}

/// Of the settings whose change may be a fix. Longer waits and wider permits can mend a deploy that
/// `has_failed`, but not a version that a person has rolled back.
pub fn remedies(object: &Object, has_failed: bool) -> String {
    let mut spec = unsteered_spec(object);
    spec.remove(&["fetch"]);
    for field in member::CIRCUMSTANCES {
        spec.remove(&["member", field]);
    }
    let mut deploy = spec.remove(&["deploy"]).unwrap_or_else(|| json!({}));
    if let Some(options) = deploy.as_object_mut() {
        options.retain(|key, _| has_failed && !BOOKKEEPING.contains(&key.as_str()));
    }
    // Carvel's is a list.
    let kapp = deploy.pointer_mut("/0/kapp").and_then(Value::as_object_mut);
    let flags = kapp.and_then(|it| it.remove("rawOptions"));
    let is_remedy = |it: &&str| has_failed && !it.starts_with(KAPP_BOOKKEEPING);
    let flags = flags.iter().flat_map(items).filter_map(Value::as_str);
    let flags = Vec::from_iter(flags.filter(is_remedy));
    digest(&json!([spec, deploy, flags]))
}

#[cfg(test)]
mod tests {
    use belay_engine::Events;
    use belay_pipeline::Plugins;
    use belay_pipeline::input::Sources;

    use super::*;
    use crate::Config;

    struct Stored(Vec<Object>);

    impl Stored {
        fn find(&self, kind: &str, name: &str) -> Option<&Object> {
            (self.0.iter()).find(|it| (it.kind(), it.name()) == (kind, name))
        }
    }

    impl References for Stored {
        fn read<'a>(&'a self, it: &'a Reference) -> BoxFuture<'a, Result<Option<Content>>> {
            let found = self.find(&format!("{:?}", it.kind), &it.name);
            Box::pin(async move { found.map(Content::of).transpose() })
        }
    }

    #[test]
    fn only_what_may_be_a_fix_lifts_a_hold() {
        let kapp = |flags: &[&str]| json!([{"kapp": {"rawOptions": flags}}]);
        let (none, plain) = (json!({}), json!([{"kapp": {}}]));
        // After a failure, and after a request.
        let cases = [
            (&none, json!({"historyMax": 20}), [false, false]),
            (&none, json!({"waitTimeout": "1h"}), [true, false]),
            (
                &plain,
                kapp(&["--app-changes-max-to-keep=9"]),
                [false, false],
            ),
            (&plain, kapp(&["--wait-timeout=1h"]), [true, false]),
            (&plain, json!([{"kapp": {"intoNs": "b"}}]), [true, true]),
        ];
        for (before, after, want) in cases {
            let [before, after] =
                [before, &after].map(|it| Object(json!({"spec": {"deploy": it}})));
            let lifts = |has_failed| remedies(&before, has_failed) != remedies(&after, has_failed);
            assert_eq!([true, false].map(lifts), want, "{after:?}");
        }
    }

    /// No cluster can be given a Secret's UID and version back, so the end-to-end test lacks this.
    #[tokio::test]
    async fn a_release_s_hold_on_an_app_with_secrets_is_for_the_same_input() {
        let releases = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/released-operator");
        for release in std::fs::read_dir(releases).unwrap() {
            let stored = std::fs::read(release.unwrap().path().join("cluster.json")).unwrap();
            let stored = Arc::new(Stored(serde_json::from_slice(&stored).unwrap()));
            let (object, config) = (
                stored.find("App", "secret-held").unwrap(),
                Config::default(),
            );
            let spec = with_metadata(&belay_dialects::belay::spec(object).unwrap(), object);
            let plugins = Plugins::discover(&[], &Events::new(drop)).unwrap();
            let sources = Sources::for_tenants(config.sources(), plugins).unwrap();
            let resolved = sources.resolve(&spec, stored.clone());
            assert_eq!(
                given(&resolved.await.unwrap().fingerprint, object),
                marks::Hold::of(object).unwrap().input
            );
        }
    }
}

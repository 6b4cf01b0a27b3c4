//! The Secrets that hold a Stack's members.
//!
//! One never changes: another member gets another Secret. So an App's spec always says exactly what
//! it is to deploy, and no name tells anything about the content.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use belay_cluster::{Mode, Preconditions};
use belay_manifest::{Object, digest};
use belay_pipeline::input::Content;
use belay_stack::hosted::Parcel;
use serde_json::json;

use super::{LABEL, is_owned};
use crate::app::member::KEY;
use crate::kind::Kind;
use crate::runtime::{ReconcileContext, owner_reference};

/// Leaves room for the rest of the Secret.
const MAX_BYTES: usize = 1000 << 10;

pub struct Parcels {
    /// The names, by a digest of the content.
    stored: HashMap<String, String>,
    pub names: BTreeSet<String>,
}

impl Parcels {
    pub async fn list(ctx: &ReconcileContext) -> Result<Self> {
        let scope = Kind::SECRET.scope(ctx.object.namespace());
        let scope = scope.labelled(format!("{LABEL}={}", ctx.object.name()));
        let mut secrets = ctx.cluster().list(&scope).await?.objects;
        secrets.retain(|it| is_owned(it, &ctx.object));
        let entry = |secret: &Object| {
            let text = String::from_utf8(Content::of(secret).ok()?.data.remove(KEY)?).ok()?;
            Some((digest(&text.into()), secret.name().into()))
        };
        Ok(Self {
            stored: secrets.iter().filter_map(entry).collect(),
            names: secrets.iter().map(|it| it.name().into()).collect(),
        })
    }

    pub fn check(text: &str) -> Result<()> {
        ensure!(
            text.len() <= MAX_BYTES,
            "its sources, steps and inline values take more than {} KiB; put the values into a file",
            MAX_BYTES >> 10
        );
        Ok(())
    }

    /// The name of a Secret with `text`, for the App `app`.
    pub async fn store(&mut self, ctx: &ReconcileContext, app: &str, text: &str) -> Result<String> {
        if let Some(name) = self.stored.get(&digest(&text.into())) {
            return Ok(name.clone());
        }
        let name = format!("{app}-{:08x}", fastrand::u32(..));
        let fields = json!({
            "metadata": {
                "labels": {LABEL: ctx.object.name()},
                "ownerReferences": [owner_reference(&ctx.object)],
            },
            "type": Parcel::SECRET_TYPE,
            "immutable": true,
            "stringData": {KEY: text},
        });
        let scope = Kind::SECRET.scope(ctx.object.namespace());
        let secret = Kind::SECRET.object("", &name, fields);
        let created = ctx.cluster().create(&scope, &secret, Mode::Write).await;
        created.with_context(|| format!("cannot store the member of App `{app}`"))?;
        self.names.insert(name.clone());
        Ok(name)
    }
}

/// Deletes those of `names` that are not `used`.
pub async fn sweep(
    ctx: &ReconcileContext,
    names: &mut BTreeSet<String>,
    used: &BTreeSet<String>,
) -> Result<()> {
    let (scope, any) = (
        Kind::SECRET.scope(ctx.object.namespace()),
        Preconditions::default(),
    );
    for name in &*names - used {
        ctx.cluster()
            .delete(&scope, &name, &any, Mode::Write)
            .await?;
        names.remove(&name);
    }
    Ok(())
}

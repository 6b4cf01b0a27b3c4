//! What the operator makes on behalf of an install or a repository, and goes with it.

use anyhow::Result;
use belay_cluster::Mode;
use serde_json::json;

use crate::kind::Kind;
use crate::runtime::{ReconcileContext, owner_reference};

/// Makes an empty pull Secret for secretgen-controller to fill. One of that name is left as it is.
pub async fn ensure_placeholder(ctx: &ReconcileContext, name: &str) -> Result<()> {
    let namespace = ctx.object.namespace();
    // Not through the context, which would remember that it is missing.
    ctx.follow(Kind::SECRET, namespace, Some(name)).await?;
    let (cluster, scope) = (ctx.cluster(), Kind::SECRET.scope(namespace));
    if cluster.get(&scope, name).await?.is_some() {
        return Ok(());
    }
    let fields = json!({
        "metadata": {
            "annotations": {"secretgen.carvel.dev/image-pull-secret": ""},
            "ownerReferences": [owner_reference(&ctx.object)],
        },
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": r#"{"auths":{}}"#},
    });
    let secret = Kind::SECRET.object("", name, fields);
    match cluster.create(&scope, &secret, Mode::Write).await {
        Err(error) if !error.has_code(409) => Err(error.into()),
        _ => Ok(()),
    }
}

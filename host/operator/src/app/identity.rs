//! Who an App acts as: its ServiceAccount, or the user of its kubeconfig.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use belay_cluster::{Anonymous, Bearer, Cluster, Error};
use belay_pipeline::input::{AddressPolicy, Content};
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::kind::Kind;
use crate::lock;
use crate::runtime::ReconcileContext;

const TOKEN_LIFE: Duration = Duration::from_hours(2);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Identity {
    ServiceAccount {
        namespace: String,
        name: String,
    },
    /// The ServiceAccount `account`, as namespace and name, if this one may get its tokens.
    Delegate {
        namespace: String,
        name: String,
        account: (String, String),
    },
    /// Whoever makes this must have checked that the App may use that Secret.
    Kubeconfig {
        namespace: String,
        secret: String,
        /// The first of them that the Secret has.
        keys: Vec<String>,
        context: Option<String>,
    },
}

impl Identity {
    /// Of its account or its Secret.
    pub fn namespace(&self) -> &str {
        let (Self::ServiceAccount { namespace, .. }
        | Self::Delegate { namespace, .. }
        | Self::Kubeconfig { namespace, .. }) = self;
        namespace
    }
}

/// A way to a cluster. It lasts, with its token and its watches, while some App holds it.
pub struct Connection {
    cluster: Cluster,
}

impl Connection {
    /// Each run gets its own, so that the server's warnings reach the App that caused them.
    pub fn cluster(&self) -> Cluster {
        self.cluster.anew()
    }
}

pub struct Identities {
    own: Cluster,
    anonymous: Anonymous,
    addresses: AddressPolicy,
    /// By identity, and the version of its Secret.
    connections: Mutex<HashMap<(Identity, String), Weak<Connection>>>,
    tokens_count: OnceCell<()>,
}

impl Identities {
    pub fn new(own: Cluster, anonymous: Anonymous, addresses: AddressPolicy) -> Self {
        Self {
            own,
            anonymous,
            addresses,
            connections: Mutex::default(),
            tokens_count: OnceCell::new(),
        }
    }

    /// Follows a kubeconfig's Secret.
    pub async fn connect(
        &self,
        identity: &Identity,
        ctx: &ReconcileContext,
    ) -> Result<Arc<Connection>> {
        match identity {
            Identity::ServiceAccount { namespace, name } => {
                self.with_tokens(identity, &self.own, namespace, name).await
            }
            Identity::Delegate {
                namespace,
                name,
                account,
            } => {
                let issuer = Identity::ServiceAccount {
                    namespace: namespace.clone(),
                    name: name.clone(),
                };
                let issuer = self
                    .with_tokens(&issuer, &self.own, namespace, name)
                    .await?;
                let (namespace, name) = account;
                let connection = self
                    .with_tokens(identity, &issuer.cluster, namespace, name)
                    .await;
                connection
                    .with_context(|| format!("cannot act as the ServiceAccount {namespace}/{name}"))
            }
            Identity::Kubeconfig {
                namespace,
                secret,
                keys,
                context,
            } => {
                let object = ctx.read(Kind::SECRET, namespace, secret).await?;
                let name = format!("the kubeconfig Secret `{secret}`");
                let object = object.with_context(|| format!("{name} does not exist"))?;
                let content = Content::of(&object)?;
                let key = (identity.clone(), content.version);
                if let Some(known) = lock(&self.connections).get(&key).and_then(Weak::upgrade) {
                    return Ok(known);
                }
                let text = keys.iter().find_map(|key| content.data.get(key));
                let text =
                    text.with_context(|| format!("{name} has no key `{}`", keys.join("` or `")))?;
                let addresses = self.addresses.clone();
                let permit =
                    Arc::new(move |address| addresses.check(address).map_err(|it| it.message));
                let cluster = Cluster::connect_untrusted(text, context.as_deref(), permit).await;
                let cluster = cluster.context(name)?;
                Ok(self.shared(key, || cluster))
            }
        }
    }

    async fn with_tokens(
        &self,
        identity: &Identity,
        issuer: &Cluster,
        namespace: &str,
        name: &str,
    ) -> Result<Arc<Connection>> {
        let tokens = Tokens {
            issuer: issuer.clone(),
            namespace: namespace.into(),
            name: name.into(),
            current: Default::default(),
        };
        let connect = || self.anonymous.acting_as(namespace, Arc::new(tokens));
        let connection = self.shared((identity.clone(), String::new()), connect);
        connection.cluster.authenticate().await?;
        let user = format!("system:serviceaccount:{namespace}:{name}");
        let check = || check_user(&connection.cluster, &user);
        self.tokens_count.get_or_try_init(check).await?;
        Ok(connection)
    }

    fn shared(&self, key: (Identity, String), make: impl FnOnce() -> Cluster) -> Arc<Connection> {
        crate::share(&mut lock(&self.connections), key, || Connection {
            cluster: make(),
        })
    }
}

/// A proxy on the way, such as `kubectl proxy`, may put its own credentials in the token's place.
async fn check_user(cluster: &Cluster, wanted: &str) -> Result<()> {
    let user = cluster.user().await?;
    ensure!(
        user.as_deref().is_none_or(|user| user == wanted),
        "the API server takes this ServiceAccount's requests for another user's; \
         the operator must reach it without a proxy that adds credentials"
    );
    Ok(())
}

struct Tokens {
    issuer: Cluster,
    namespace: String,
    name: String,
    /// With when to replace it.
    current: tokio::sync::Mutex<Option<(String, Instant)>>,
}

impl Bearer for Tokens {
    fn token<'a>(&'a self, refused: Option<&'a str>) -> BoxFuture<'a, Result<String, Error>> {
        Box::pin(async move {
            let mut current = self.current.lock().await;
            current.take_if(|(token, due)| Some(&**token) == refused || *due <= Instant::now());
            if let Some((token, _)) = &*current {
                return Ok(token.clone());
            }
            let issued = self
                .issuer
                .token_of(&self.namespace, &self.name, TOKEN_LIFE);
            let (token, life) = issued.await?;
            *current = Some((token.clone(), Instant::now() + life.mul_f64(0.9)));
            Ok(token)
        })
    }
}

//! Acts as ServiceAccounts, all over the same connections.

use std::sync::Arc;
use std::time::Duration;

use belay_manifest::Object;
use futures::future::BoxFuture;
use http::Method;
use jiff::Timestamp;
use serde_json::json;

use crate::api::{JSON, write};
use crate::error::found;
use crate::{Access, Cluster, Error, Mode, Resource, Scope};

pub trait Bearer: Send + Sync {
    /// A token that is good now, and is not the one that the server has `refused`.
    fn token<'a>(&'a self, refused: Option<&'a str>) -> BoxFuture<'a, Result<String, Error>>;
}

/// Connections without credentials. On any other, a client certificate would outrank a token.
pub struct Anonymous(Cluster);

impl Anonymous {
    /// To the server that `access` leads to.
    pub async fn connect(access: &Access) -> Result<Self, Error> {
        let mut config = access.load()?;
        config.user = Default::default();
        Cluster::open(config, None).await.map(Self)
    }

    pub fn acting_as(&self, default_namespace: &str, bearer: Arc<dyn Bearer>) -> Cluster {
        self.0.derive(default_namespace, Some(bearer))
    }
}

impl Cluster {
    /// A new token of a ServiceAccount, and how long the server has let it last.
    pub async fn token_of(
        &self,
        namespace: &str,
        name: &str,
        life: Duration,
    ) -> Result<(String, Duration), Error> {
        self.token_for(&[], namespace, name, life).await
    }

    /// As [`Self::token_of`], but for `audiences` in place of the API server.
    pub async fn token_for(
        &self,
        audiences: &[&str],
        namespace: &str,
        name: &str,
        life: Duration,
    ) -> Result<(String, Duration), Error> {
        let scope = Scope::new(
            Resource::core("ServiceAccount", "serviceaccounts"),
            namespace,
        );
        let url = scope.object_url(&[name, "token"], &[]);
        let action = format!("act as the ServiceAccount `{name}` of namespace {namespace}");
        let body = json!({"spec": {"audiences": audiences, "expirationSeconds": life.as_secs()}});
        let request = write(Method::POST, url, JSON, &body, action, Mode::Write);
        let answer: Object = self.json(request).await?;
        // Both are by the server's clock.
        let time = |path: &[&str]| answer.text(path).parse::<Timestamp>().ok();
        let granted = time(&["status", "expirationTimestamp"])
            .zip(time(&["metadata", "creationTimestamp"]))
            .and_then(|(end, start)| end.duration_since(start).try_into().ok());
        let token = answer.text(&["status", "token"]).into();
        Ok((token, granted.unwrap_or(life).min(life)))
    }

    /// Who the server takes the caller for, unless it is too old to say.
    pub async fn user(&self) -> Result<Option<String>, Error> {
        let url = "/apis/authentication.k8s.io/v1/selfsubjectreviews".into();
        let action = "ask who the user is".into();
        let request = write(Method::POST, url, JSON, &json!({}), action, Mode::Write);
        let review: Option<Object> = match found(self.json(request).await) {
            // A server asks its roles first, and they cannot allow what it does not serve yet.
            Err(error) if error.has_code(403) => match crate::minor_version(&self.version().await?)
            {
                Some(..28) => None,
                _ => return Err(error),
            },
            review => review?,
        };
        Ok(review.map(|it| it.text(&["status", "userInfo", "username"]).into()))
    }
}

//! Finds the cluster that an app names, and connects to each once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use belay_cluster::{Access, Cluster, Destination, Discovery, Error};
use belay_engine::Events;
use belay_pipeline::Lookups;
use belay_pipeline::input::Sources;
use belay_spec::ClusterRef;
use tokio::sync::OnceCell;

use super::task::locked;
use crate::choose::{Choice, choose};
use crate::{Repository, Request, Stack};

/// For the current context, which the stack may turn out to have no use for.
const PATIENCE: Duration = Duration::from_secs(10);

/// By context and ServiceAccount.
type Connections = HashMap<(String, Option<String>), Arc<OnceCell<Result<Cluster, Error>>>>;
type Discoveries = HashMap<String, Arc<OnceCell<Result<Arc<Discovery>, Error>>>>;

pub struct Clusters {
    access: Access,
    destinations: Mutex<HashMap<Option<String>, Result<Destination, Error>>>,
    connections: Mutex<Connections>,
    discoveries: Mutex<Discoveries>,
}

pub fn is_same_server(a: &str, b: &str) -> bool {
    let plain = |url: &str| {
        let url = url.trim().trim_end_matches('/').to_lowercase();
        match url.strip_suffix(":443") {
            Some(rest) if url.starts_with("https://") => rest.into(),
            _ => url,
        }
    };
    plain(a) == plain(b)
}

impl Clusters {
    pub fn new(access: Access) -> Self {
        Self {
            access,
            destinations: Mutex::default(),
            connections: Mutex::default(),
            discoveries: Mutex::default(),
        }
    }

    fn access_to(&self, context: Option<&str>) -> Access {
        let mut access = self.access.clone();
        access.context = context.map(Into::into).or(access.context);
        access
    }

    /// Without a context, the one that the command line selects.
    pub(super) fn locate(&self, context: Option<&str>) -> Result<Destination, Error> {
        let mut known = locked(&self.destinations);
        let entry = known.entry(context.map(Into::into));
        (entry.or_insert_with(|| self.access_to(context).destination())).clone()
    }

    pub(super) fn resolve(&self, named: &ClusterRef) -> Result<Destination> {
        let given = self.access.context.as_deref().filter(|it| !it.is_empty());
        let found = self.locate(given.or(named.context.as_deref()))?;
        match (&named.server, &named.context) {
            (Some(server), _) => ensure!(
                is_same_server(server, &found.server),
                "it is for the cluster at {}, and context `{}` leads to {}",
                belay_fetch::shown_url(server),
                found.context,
                found.server
            ),
            (None, Some(context)) => ensure!(
                *context == found.context,
                "it is for context `{context}`, and --context says `{}`; \
                 another context can stand in only where the stack names the `server` too",
                found.context
            ),
            (None, None) => {}
        }
        Ok(found)
    }

    /// `account` is `NAMESPACE/NAME`.
    pub(super) async fn connect(&self, to: &Destination, account: Option<&str>) -> Result<Cluster> {
        let parts = account.map(|it| {
            let parts = it.split_once('/');
            parts.with_context(|| format!("the ServiceAccount `{it}` must read NAMESPACE/NAME"))
        });
        let parts = parts.transpose()?;
        let key = (to.context.clone(), account.map(Into::into));
        let cell = locked(&self.connections).entry(key).or_default().clone();
        // The cluster that a pod runs in has no context by which it could be asked for.
        let is_current = self.locate(None).is_ok_and(|it| it.context == to.context);
        let access = self.access_to((!is_current).then_some(&to.context));
        let open = async || match parts {
            Some((namespace, name)) => Cluster::impersonating(&access, namespace, name).await,
            None => Cluster::connect(&access).await,
        };
        Ok(cell.get_or_init(open).await.clone()?)
    }

    /// As they were when first asked for, since [`Self::forget_kinds`].
    pub(super) async fn kinds(&self, to: &Destination) -> Result<Arc<Discovery>> {
        let cluster = self.connect(to, None).await?;
        let cell = (locked(&self.discoveries)
            .entry(to.context.clone())
            .or_default())
        .clone();
        let read = async || {
            // The cluster keeps its version, so that not every app asks.
            let (discovery, _) = tokio::join!(cluster.discover(), cluster.version());
            discovery.map(Arc::new)
        };
        Ok(cell.get_or_init(read).await.clone()?)
    }

    pub(super) fn forget_kinds(&self) {
        locked(&self.discoveries).clear();
    }

    async fn lookups(&self, to: &Destination) -> Result<Arc<Lookups>> {
        let kinds = tokio::time::timeout(PATIENCE, self.kinds(to)).await;
        let kinds =
            kinds.with_context(|| format!("the cluster at {} does not answer", to.server))??;
        Ok(Arc::new(Lookups::new(self.connect(to, None).await?, kinds)))
    }

    /// Reads a stack whose reader may look things up in the cluster that the stack is for.
    pub async fn read(
        &self,
        mut request: Request,
        sources: &Sources,
        events: &Events,
    ) -> Result<Stack> {
        let is_for_reader = || {
            let repository = Repository::around(&request.entry);
            let choice = repository.and_then(|it| choose(&it, sources.plugins()));
            matches!(choice, Ok(Choice::Reader(_)))
        };
        let is_plain = request.entry == "-" || !request.templaters.is_empty();
        if request.reader.is_none() && (is_plain || !tokio::task::block_in_place(is_for_reader)) {
            return Stack::read(&request, sources, events).await;
        }
        let current = self.locate(None).ok();
        let mut lookups = None;
        if let Some(current) = &current {
            lookups = Some(self.lookups(current).await);
        }
        request.lookups = lookups.as_ref().and_then(|it| it.as_ref().ok()).cloned();
        let stack = Stack::read(&request, sources, events).await?;

        let homes = stack.apps.iter().map(|it| self.resolve(&it.member.cluster));
        let homes = Vec::from_iter(homes.flatten());
        let is_current =
            |it: &Destination| current.as_ref().is_some_and(|own| own.server == it.server);
        if homes.iter().any(is_current) {
            return lookups.transpose().map(|_| stack);
        }
        // A tool's own resources show that this cluster is its hub, whose rules hold for the others.
        let mut asked = request.lookups.iter().flat_map(|it| it.asked());
        if asked.any(|it| it.has_found && !it.id.group.is_empty()) {
            return Ok(stack);
        }
        // What it has found elsewhere, or could not look for, says nothing about the stack's own cluster.
        let may_have_asked = (request.lookups.as_ref()).is_none_or(|it| !it.asked().is_empty());
        let Some(home) = homes.first().filter(|_| may_have_asked) else {
            return Ok(stack);
        };
        request.lookups = Some(self.lookups(home).await?);
        Stack::read(&request, sources, events).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_app_goes_only_to_the_cluster_that_it_names() {
        let config = json!({
            "current-context": "dev",
            "contexts": (["dev", "prod", "ci"].map(|it| json!({"name": it, "context": {"cluster": it}}))),
            "clusters": ([("dev", "https://d"), ("prod", "https://p"), ("ci", "https://P:443/")]
                .map(|(name, server)| json!({"name": name, "cluster": {"server": server}}))),
        });
        let cases = [
            ("nothing named", None, None, None, Some("dev")),
            ("the flag alone", None, None, Some("prod"), Some("prod")),
            ("its own context", Some("prod"), None, None, Some("prod")),
            ("another context", Some("prod"), None, Some("ci"), None),
            (
                "another way there",
                Some("prod"),
                Some("https://p"),
                Some("ci"),
                Some("ci"),
            ),
            (
                "a flag for elsewhere",
                Some("prod"),
                Some("https://p"),
                Some("dev"),
                None,
            ),
            (
                "a context that has moved",
                Some("dev"),
                Some("https://p"),
                None,
                None,
            ),
            ("only a server", None, Some("https://p"), None, None),
            ("an unknown context", Some("x"), None, None, None),
        ];
        for (name, context, server, flag, want) in cases {
            let clusters = Clusters::new(Access {
                inline: Some(config.to_string()),
                context: flag.map(Into::into),
                ..Access::default()
            });
            let (context, server) = (context.map(Into::into), server.map(Into::into));
            let found = clusters.resolve(&ClusterRef { context, server }).ok();
            assert_eq!(found.map(|it| it.context).as_deref(), want, "{name}");
        }
    }
}

//! Shows and steers App resources from outside, with the user's own rights.

mod owner;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use belay_cluster::{Change, Cluster, Feed, Scope};
use belay_dialects::giantswarm;
use belay_manifest::Object;
use belay_spec::schema::stored;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::app::Adapter;
pub use crate::app::ShownPlan;
pub use crate::app::marks::Request;
use crate::app::marks::{Hold, REQUEST, Refused};
use crate::app::member::MemberSpec;
use crate::{carvel, catalog, native};

pub use owner::{Owner, owner};

/// Whose App resource.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Belay,
    Carvel,
    Giantswarm,
}

impl Api {
    fn adapter(self) -> Arc<dyn Adapter> {
        match self {
            Self::Belay => Arc::new(native::Native),
            Self::Carvel => Arc::new(carvel::Carvel::default()),
            Self::Giantswarm => Arc::new(catalog::CatalogApps::default()),
        }
    }

    fn scope(self, namespace: &str) -> Scope {
        self.adapter().kind().scope(namespace)
    }

    fn among(only: Option<Self>) -> impl Iterator<Item = Self> {
        let all = [Self::Belay, Self::Carvel, Self::Giantswarm].into_iter();
        all.filter(move |api| only.is_none_or(|only| only == *api))
    }
}

pub struct Resource {
    api: Api,
    object: Object,
}

/// How an App stands, in the same terms for each API.
#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub api: Api,
    pub namespace: String,
    pub name: String,
    /// `ready`, `progressing`, `waiting`, `drifted`, `degraded`, `failed`, `rolled-back`, `paused` or `deleting`.
    pub state: &'static str,
    pub message: String,
    pub source_revision: Option<String>,
    /// As in the status of Belay's App, and null for other kinds.
    pub running: Value,
    pub attempted: Value,
    /// What `belay history`, `inspect` and `logs` know it as.
    pub record: String,
    pub depends_on: Vec<String>,
    pub output: Vec<String>,
    /// The one that waits for approval or for a window.
    pub plan: Option<ShownPlan>,
    pub drift: Vec<String>,
}

impl Overview {
    pub(crate) fn of_own(app: &Object) -> Self {
        let (api, object) = (Api::Belay, app.clone());
        Resource { api, object }.overview()
    }
}

/// What was found in any API. One that the user may not read matters only if nothing was.
fn found(answers: Vec<Result<Vec<Resource>, belay_cluster::Error>>) -> Result<Vec<Resource>> {
    let (mut all, mut refusal) = (Vec::new(), None);
    for answer in answers {
        match answer {
            Ok(resources) => all.extend(resources),
            Err(error) if error.has_code(404) => {}
            Err(error) if error.has_code(403) => refusal = refusal.or(Some(error)),
            Err(error) => return Err(error.into()),
        }
    }
    match refusal {
        Some(error) if all.is_empty() => Err(error.into()),
        _ => Ok(all),
    }
}

/// In `namespace`, or in all if it is empty; sorted by namespace, then name.
pub async fn list(cluster: &Cluster, namespace: &str, only: Option<Api>) -> Result<Vec<Overview>> {
    let mut answers = Vec::new();
    for api in Api::among(only) {
        let listing = cluster.list(&api.scope(namespace)).await;
        let resource = |object| Resource { api, object };
        answers.push(listing.map(|it| it.objects.into_iter().map(resource).collect()));
    }
    let mut all: Vec<_> = found(answers)?.iter().map(Resource::overview).collect();
    all.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    Ok(all)
}

impl Resource {
    pub async fn find(
        cluster: &Cluster,
        namespace: &str,
        name: &str,
        only: Option<Api>,
    ) -> Result<Self> {
        belay_cluster::records::App::new(name, namespace)?;
        let mut answers = Vec::new();
        for api in Api::among(only) {
            let object = cluster.get(&api.scope(namespace), name).await;
            answers.push(object.map(|it| Vec::from_iter(it.map(|object| Self { api, object }))));
        }
        let mut all = found(answers)?;
        ensure!(
            all.len() < 2,
            "several APIs have an App `{name}`; choose one with --api"
        );
        all.pop()
            .with_context(|| format!("there is no App `{name}` in namespace {namespace}"))
    }

    pub fn overview(&self) -> Overview {
        let (object, adapter) = (&self.object, self.api.adapter());
        let (steering, recalled) = (adapter.steering(object), adapter.recall(object));
        let is_held = |failure: &String| {
            Hold::of(object).is_some_and(|it| failure.starts_with(&it.describe()))
        };
        let own: native::status::Status = match self.api {
            Api::Belay => stored(object, "status"),
            _ => Default::default(),
        };
        let state = match &recalled.failure {
            _ if object.is_being_deleted() => "deleting",
            _ if steering.paused || steering.canceled => "paused",
            Some(failure) if is_held(failure) => "rolled-back",
            Some(_) => "failed",
            None if recalled.is_ready => "ready",
            None if recalled.waiting.is_some() && own.plan.is_none() => "drifted",
            None if recalled.waiting.is_some() => "waiting",
            None if recalled.is_degraded => "degraded",
            None => "progressing",
        };
        let status = object.at(&["status"]);
        let text = |value: &Value| value.as_str().map(String::from);
        let record = match self.api {
            Api::Belay => belay_dialects::belay::name(object),
            Api::Carvel => belay_dialects::carvel::name(object),
            Api::Giantswarm => giantswarm::release_name(object).into(),
        };
        let (summary, output) = match self.api {
            Api::Belay => (own.summary, own.output.unwrap_or_default()),
            Api::Carvel => {
                let lines = object.text(&["status", "deploy", "stdout"]).lines();
                let summary = text(&status["conditions"][0]["message"]);
                let summary = summary.or_else(|| text(&status["friendlyDescription"]));
                (summary, lines.map(Into::into).collect())
            }
            Api::Giantswarm => (catalog::describe(object), Vec::new()),
        };
        Overview {
            api: self.api,
            namespace: object.namespace().into(),
            name: object.name().into(),
            state,
            message: (recalled.failure.or(summary))
                .unwrap_or_else(|| "no operator has seen it yet".into()),
            source_revision: recalled.source,
            running: status["running"].clone(),
            attempted: status["attempted"].clone(),
            record,
            depends_on: steering.depends_on,
            output,
            plan: own.plan,
            drift: own.drift.unwrap_or_default(),
        }
    }

    fn scope(&self) -> Scope {
        self.api.scope(self.object.namespace())
    }

    async fn patch(&mut self, cluster: &Cluster, patch: Value) -> Result<()> {
        self.object = cluster
            .merge_patch(&self.scope(), self.object.name(), &patch)
            .await?;
        Ok(())
    }

    /// Resuming also lifts `canceled`, a cordon, and Giant Swarm's own pauses.
    pub async fn set_paused(&mut self, cluster: &Cluster, paused: bool) -> Result<()> {
        let member = MemberSpec::of(&self.object).filter(|_| self.api == Api::Belay);
        ensure!(
            paused || !member.is_some_and(|it| it.is_paused()),
            "App `{}` is paused by its Stack, which is paused itself, skips it or no longer has it",
            self.object.name()
        );
        let mut patch = Object(json!({}));
        let is_by_spec = match self.api {
            Api::Belay => true,
            Api::Carvel => !belay_dialects::carvel::is_marked(&self.object, carvel::ADOPT),
            // Their own annotation would stop a deletion too.
            Api::Giantswarm => false,
        };
        if is_by_spec {
            patch.set(&["spec", "paused"], paused.then_some(true));
        }
        if !is_by_spec || self.object.annotation(carvel::PAUSED).is_some() {
            patch.set(
                &["metadata", "annotations", carvel::PAUSED],
                paused.then_some("true"),
            );
        }
        match self.api {
            _ if paused => {}
            Api::Giantswarm => (catalog::HALTING.iter())
                .for_each(|it| patch.set(&["metadata", "annotations", it], Value::Null)),
            _ => patch.set(&["spec", "canceled"], Value::Null),
        }
        self.patch(cluster, patch.0).await
    }

    pub async fn ask(&mut self, cluster: &Cluster, request: &Request, who: &str) -> Result<()> {
        let name = self.object.name();
        ensure!(
            self.overview().state != "paused",
            "App `{name}` is paused; resume it first"
        );
        let request = format!("{request} {} by {who}", jiff::Timestamp::now());
        let patch = json!({"metadata": {"annotations": {REQUEST: request}}});
        self.patch(cluster, patch).await
    }

    /// Waits until the run that was asked for has ended, telling `on_change` how it goes.
    pub async fn await_answer(
        &mut self,
        cluster: &Cluster,
        on_change: impl Fn(&Overview),
    ) -> Result<()> {
        let name = self.object.name().to_owned();
        let feed = Feed::of_one(&self.scope(), &name, Some(self.object.resource_version()));
        let (sender, mut changes) = mpsc::unbounded_channel();
        let feed = feed.run(cluster.clone(), move |change| drop(sender.send(change)));
        let _feed = crate::runtime::Background::spawn(feed);
        let asked = self.object.annotation(REQUEST).map(String::from);
        while self.object.annotation(REQUEST).is_some() {
            let before = self.overview().message;
            let newer = changes.recv().await.map_or(Ok(None), Change::into_object)?;
            self.object = newer.with_context(|| format!("App `{name}` has been deleted"))?;
            match self.overview() {
                now if now.state == "paused" => bail!("App `{name}` has been paused"),
                now if matches!(now.state, "progressing" | "degraded") && now.message != before => {
                    on_change(&now)
                }
                _ => {}
            }
        }
        match Refused::of(&self.object).filter(|it| Some(&it.request) == asked.as_ref()) {
            Some(refused) => bail!("App `{name}`: {}", refused.cause),
            None => Ok(()),
        }
    }
}

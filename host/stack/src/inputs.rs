//! Takes one member to its renderer, or to its objects.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Result, bail};
use belay_engine::{Claim, Event, Events};
use belay_fetch::Login;
use belay_manifest::{Document, Object, ObjectId, Redactor};
use belay_pipeline::input::{Content, Reference, References, Resolved, Sources};
use belay_pipeline::{Lacking, Renderer, Secrets, StackSources, Target};
use belay_spec::{AppSpec, Member, Presence, ServerLogin};
use futures::future::BoxFuture;

use crate::lock::{Lock, READER};
use crate::stand_ins::StandIns;
use crate::{Repository, Request, names, order};

/// What all apps of a stack are made with.
pub struct Inputs {
    pub repository: Repository,
    pub sources: Sources,
    pub events: Events,
    stand_ins: StandIns,
    pub(crate) lock: Arc<Lock>,
    pub(crate) kube_version: Option<String>,
    pub(crate) plugin_digests: OnceLock<serde_json::Value>,
    /// What the reader has decrypted, and may have put into any spec.
    decrypted: Mutex<Arc<Secrets>>,
}

/// One app's objects, rendered with no cluster.
#[derive(Default)]
pub struct Rendered {
    /// With those that the reader has consumed.
    pub documents: Vec<Document>,
    /// What the render has done without.
    pub lacks: Vec<String>,
    /// Safe to show.
    pub error: Option<String>,
    /// Knows what was decrypted for it.
    pub redactor: Redactor,
    /// It has not failed, and no templater has asked for anything that a server has.
    pub(crate) is_self_contained: bool,
    /// With `--base`. Two that have the same one have the same objects.
    pub(crate) identity: Option<String>,
    /// What it claims, if it has only the documents that the reader wants.
    pub(crate) outlined: Option<Vec<Claim>>,
    pub decrypted: Secrets,
}

impl Rendered {
    /// Those that are applied, and those that the reader has consumed.
    pub fn split(&self, member: &Member) -> (Vec<&Document>, Vec<&Document>) {
        let consumed = HashSet::<ObjectId>::from_iter(consumed(member));
        (self.documents.iter()).partition(|it| !consumed.contains(&it.object.id()))
    }
}

pub fn consumed(member: &Member) -> impl Iterator<Item = ObjectId> {
    let all = member.consumed.iter();
    all.map(|it| ObjectId::new(&it.group, &it.kind, &it.namespace, &it.name))
}

/// The one that its templaters see, and that its objects get if they name none.
pub(crate) fn release_namespace(member: &Member) -> &str {
    let target = &member.spec.target;
    let all = [
        &target.release_namespace,
        &target.default_namespace,
        &target.namespace,
    ];
    (all.into_iter().find_map(Option::as_deref)).unwrap_or("default")
}

pub fn has_objects(member: &Member) -> bool {
    matches!(member.presence, Presence::Deployed | Presence::OnRequest)
}

impl Inputs {
    pub(crate) fn new(request: &Request, sources: &Sources, events: &Events) -> Result<Self> {
        let repository = match sources.confinement() {
            _ if let Some(host) = &request.host => {
                Repository::hosted(&request.entry, host.clone())?
            }
            Some(it) => Repository::in_snapshot(&request.entry, it.snapshot.clone())?,
            None => Repository::around(&request.entry)?,
        };
        let lock = Lock::open(request, &repository, sources.plugins())?;
        let sources = sources.pinning(lock.ledger(None, &repository));
        let sources = sources.with_placeholders(request.is_preview);
        Ok(Self {
            lock,
            stand_ins: StandIns::new(request, &repository)?,
            repository,
            sources: sources.with_user(|user| user.is_in_stack = true),
            events: events.clone(),
            kube_version: request.kube_version.clone(),
            decrypted: Mutex::default(),
            plugin_digests: OnceLock::new(),
        })
    }

    pub(crate) fn warn_of_unused_directories(&self, members: &[Member]) {
        self.stand_ins.warn_of_unused(members, &self.events);
    }

    /// With each directory in the place of its repository.
    pub(crate) fn sources_of(&self, member: &Member) -> Vec<belay_spec::Source> {
        self.stand_ins.apply(member, &self.events).sources
    }

    pub(crate) fn hide(&self, decrypted: &Secrets) {
        *self
            .decrypted
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = decrypted.clone().into();
    }

    pub(crate) async fn renderer(&self, member: &Member, events: &Events) -> Result<Renderer> {
        self.renderer_from(member, &self.sources, events).await
    }

    async fn renderer_from(
        &self,
        member: &Member,
        sources: &Sources,
        events: &Events,
    ) -> Result<Renderer> {
        if let Some(error) = &member.error {
            bail!("{error}");
        }
        let fetched = self.resolve(member, sources).await?.download().await?;
        let mut known = self.decrypted();
        if !member.incomplete.is_empty() {
            Arc::make_mut(&mut known).is_partial = true;
        }
        Ok(fetched.renderer(events).await?.knowing(known))
    }

    /// So that the reader sees the very files that its apps will get.
    pub(crate) fn for_reader(self: &Arc<Self>) -> StackSources {
        let inputs = self.clone();
        Arc::new(move |mut member| {
            let inputs = inputs.clone();
            member.spec.name = READER.into();
            Box::pin(async move {
                inputs.repository.adopt(&mut member)?;
                let resolved = inputs.resolve(&member, &inputs.sources).await?;
                Ok((
                    resolved.download().await?.files,
                    resolved.revisions.concat(),
                ))
            })
        })
    }

    async fn resolve(&self, member: &Member, sources: &Sources) -> Result<Resolved> {
        let spec = self.stand_ins.apply(member, &self.events);
        let sources = sources.pinning(self.lock.ledger(Some(member), &self.repository));
        resolve(member, &spec, &sources).await
    }

    pub(crate) fn decrypted(&self) -> Arc<Secrets> {
        (self
            .decrypted
            .lock()
            .unwrap_or_else(PoisonError::into_inner))
        .clone()
    }

    pub(crate) async fn render(&self, member: &Member) -> Rendered {
        self.render_from(member, &self.sources).await
    }

    pub(crate) async fn render_from(&self, member: &Member, sources: &Sources) -> Rendered {
        if !has_objects(member) {
            return Rendered::default();
        }
        let mut rendered = self
            .try_render(member, sources)
            .await
            .unwrap_or_else(|error| {
                let (lacks, is_cause) = Lacking::of(&error);
                let hint = self.sources.hint(&error).map(|it| format!("; {it}"));
                Rendered {
                    error: (!is_cause)
                        .then(|| names::in_text(&format!("{error:#}{}", hint.unwrap_or_default()))),
                    lacks,
                    ..Rendered::default()
                }
            });
        // What the reader has lacked is in each member.
        let of_reader = self.decrypted();
        rendered.lacks.retain(|it| !of_reader.lacks.contains(it));
        rendered
    }

    async fn try_render(&self, member: &Member, sources: &Sources) -> Result<Rendered> {
        let renderer = self
            .renderer_from(member, sources, &self.warnings_of(member))
            .await?;
        let (spec, target) = (&member.spec, &member.spec.target);
        let target = Target {
            app: target.release_name.as_ref().unwrap_or(&spec.name).clone(),
            namespace: release_namespace(member).into(),
            kube_version: self.kube_version.clone(),
            ..Target::default()
        };
        let render = move || {
            let (rendering, mut redactor) = (renderer.render(&target)?, Redactor::default());
            rendering.hide_secrets(&mut redactor);
            let documents = renderer.objects(&rendering);
            let mut documents =
                documents.map_err(|it| anyhow::anyhow!(redactor.text(&format!("{it:#}"))))?;
            for Document { origin, .. } in &mut documents {
                origin.file = names::of_file(&origin.file).into();
            }
            Ok(Rendered {
                documents,
                redactor,
                decrypted: rendering.decrypted().clone(),
                lacks: rendering.lacks().cloned().collect(),
                is_self_contained: !rendering.has_fetched,
                ..Rendered::default()
            })
        };
        tokio::task::spawn_blocking(belay_budget::carry(render)).await?
    }

    /// Passes on warnings under the app's name. Notes would drown them.
    fn warnings_of(&self, member: &Member) -> Events {
        let (events, title) = (self.events.clone(), order::title(member));
        Events::new(move |event| {
            if let Event::Warning { message } = event {
                events.warn(format!("{title}: {message}"));
            }
        })
    }
}

/// `spec` is the member's, in which other sources may stand in.
pub(crate) async fn resolve(
    member: &Member,
    spec: &AppSpec,
    sources: &Sources,
) -> Result<Resolved> {
    let sources = sources.with_logins(member.logins.iter().map(login).collect());
    let sources = sources.with_lenient_decryption(member.lenient_decryption);
    sources.resolve(spec, Arc::new(Given::of(member)?)).await
}

fn login(given: &ServerLogin) -> Login {
    Login {
        url: given.url.clone(),
        username: given.username.clone(),
        password: given.password.clone(),
        authorities: given.ca_file.as_ref().map(Into::into),
        plain_http: given.plain_http,
        ..Login::default()
    }
}

/// A member's own Secrets and ConfigMaps.
struct Given(BTreeMap<Reference, Content>);

impl Given {
    fn of(member: &Member) -> Result<Self> {
        let entries = member.references.iter().cloned().map(Object).map(|object| {
            let reference = match object.is_secret() {
                true => Reference::secret(object.name()),
                false => Reference::config_map(object.name()),
            };
            Ok((reference, Content::of(&object)?))
        });
        entries.collect::<Result<_>>().map(Self)
    }
}

impl References for Given {
    fn read<'a>(&'a self, reference: &'a Reference) -> BoxFuture<'a, Result<Option<Content>>> {
        let found = self.0.get(reference).cloned();
        Box::pin(async move {
            match found {
                Some(content) => Ok(Some(content)),
                None => bail!(
                    "an app of a stack reads none from the cluster; use a file, which SOPS may encrypt"
                ),
            }
        })
    }
}

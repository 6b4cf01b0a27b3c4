//! Asks each of an app's sources what it stands for now, several at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use belay_fetch::oci::Signer;
use belay_fetch::{Credentials, Fetcher, Location, LocationKind, Pin, Tags};
use belay_manifest::digest;
use belay_spec::{AppSpec, Origin, Source, Values};
use futures::future::{BoxFuture, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::check::in_field;
use super::location::location;
use super::references::{self, all_values, parts};
use super::{Content, Reference, References, Sources, logins};

/// Each may hold a whole download in memory.
pub const AT_ONCE: usize = 4;
/// Another controller may be about to fill a pull Secret.
const FILLING_CHECKS: usize = 3;
const FILLING_PAUSE: Duration = Duration::from_secs(2);

/// What an app's sources stood for at one moment.
#[derive(Clone)]
pub struct Resolved {
    /// For each source, such as `main@sha1:...`, `1.2.3@sha256:...`, `inline:...` or `local`.
    pub revisions: Vec<String>,
    /// Stands for all of an App resource's input but the cluster's state. It is safe to store or show, and the
    /// same in every process, except that one which saw an image's tag move has another.
    pub fingerprint: String,
    pub(super) job: Arc<Job>,
    pub(super) pins: Vec<Option<Pin>>,
    pub(super) tags: Tags,
}

pub(super) struct Job {
    pub sources: Sources,
    pub spec: AppSpec,
    pub contents: BTreeMap<Reference, Content>,
    references: Arc<dyn References>,
}

impl Sources {
    /// Reads the references and asks each server for its revision. Errors are safe to show.
    ///
    /// Boxed, as the compiler takes many seconds for each caller to prove that all protocols' futures are `Send`.
    pub fn resolve<'a>(
        &'a self,
        spec: &'a AppSpec,
        references: Arc<dyn References>,
    ) -> BoxFuture<'a, Result<Resolved>> {
        Box::pin(self.resolve_all(spec, references))
    }

    async fn resolve_all(
        &self,
        spec: &AppSpec,
        references: Arc<dyn References>,
    ) -> Result<Resolved> {
        super::check(spec)?;
        for (index, source) in spec.sources.iter().enumerate() {
            in_field(spec, "fetch", index, self.admit(source))?;
        }
        let wanted = references::named(spec);
        let contents = try_join_all(wanted.iter().map(|it| it.read(&*references))).await?;
        let job = Arc::new(Job {
            sources: self.clone(),
            spec: spec.clone(),
            contents: wanted.into_iter().zip(contents).collect(),
            references,
        });
        let pins = stream::iter(0..spec.sources.len()).map(|index| job.pin(index));
        let pins: Vec<_> = pins.buffered(AT_ONCE).try_collect().await?;
        let revisions = spec.sources.iter().zip(&pins);
        let revisions = Vec::from_iter(revisions.map(|(it, pin)| job.revision(it, pin.as_ref())));
        let (mut fingerprint, mut tags) = (job.fingerprint(&revisions), Tags::default());
        if let Some(resource) = spec.resource.as_ref().filter(|_| !spec.steps.is_empty()) {
            let app = ["namespace", "name", "uid"].map(|it| resource.text(it));
            let following = self
                .followed
                .follow(app.join("/"), fingerprint, job.fetcher()?);
            (fingerprint, tags) = self.in_time(following).await?;
        }
        Ok(Resolved {
            revisions,
            fingerprint,
            job,
            pins,
            tags,
        })
    }

    fn admit(&self, source: &Source) -> Result<()> {
        let is_local = match source.origin {
            Origin::Local(_) => self.stack.is_none(),
            Origin::Checkout { .. } => true,
            _ => false,
        };
        ensure!(
            !is_local || self.user.is_some(),
            "the operator reads no local files, so `local` is only for --app-file; name a git repository instead"
        );
        Ok(())
    }

    pub(super) async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::time::timeout(self.timeout, work).await;
        outcome.map_err(|_| anyhow!("it took longer than the timeout of {:?}", self.timeout))?
    }
}

impl Job {
    async fn pin(&self, index: usize) -> Result<Option<Pin>> {
        let Some(location) = &location(&self.spec.sources[index])? else {
            return Ok(None);
        };
        let signers = &self.signers(index)?;
        let pin = |fetcher: Fetcher| async move {
            let pin = fetcher.pin(location).await?;
            if !signers.is_empty() {
                fetcher.verify(location, &pin, signers).await?;
            }
            Ok(pin)
        };
        self.with_credentials(index, location, pin).await.map(Some)
    }

    pub fn signers(&self, index: usize) -> Result<Vec<Signer>> {
        let root = self.sources.trusted_root.as_ref();
        in_field(
            &self.spec,
            "fetch",
            index,
            super::signers(&self.spec.sources[index].cosign, root),
        )
    }

    fn revision(&self, source: &Source, pin: Option<&Pin>) -> String {
        match (pin, &source.origin) {
            (Some(pin), _) => pin.revision(),
            (_, Origin::Inline(inline)) => {
                let versions = self.versions(inline.paths_from.iter().map(|it| parts(it).0));
                format!("inline:{}", digest(&json!([inline, versions])))
            }
            (_, Origin::Local(_)) if let Some(stack) = &self.sources.stack => stack.revision(),
            (_, Origin::Local(_) | Origin::Checkout { .. }) => "local".into(),
            _ => String::new(),
        }
    }

    /// Holds store it, so it must come out the same in every release.
    fn fingerprint(&self, revisions: &[String]) -> String {
        let Some(resource) = &self.spec.resource else {
            return String::new();
        };
        let paths = all_values(&self.spec).filter_map(|values| match values {
            Values::Downward(item) => item.field_path.as_deref(),
            _ => None,
        });
        // As much of the App's metadata as templaters are told.
        let metadata = Vec::from_iter(paths.map(|it| resource.field(it).unwrap_or_default()));
        let versions = self.versions(references::inputs(&self.spec).into_iter());
        digest(&json!([resource.written, revisions, versions, metadata]))
    }

    pub async fn with_credentials<T, F: Future<Output = Result<T>>>(
        &self,
        index: usize,
        location: &Location,
        request: impl Fn(Fetcher) -> F,
    ) -> Result<T> {
        let attempts = async {
            let mut credentials = self.sources.credentials()?;
            let Some(named) = self.spec.sources[index].origin.secret_ref() else {
                return request(self.sources.fetcher(credentials)).await;
            };
            let reference = Reference::secret(&named.name);
            let mut secret = self.content(&reference)?.clone();
            let mut checks = match location.kind {
                LocationKind::Image { .. } => 0..FILLING_CHECKS,
                _ => 0..0,
            };
            loop {
                logins::add_for(&mut credentials, &secret, location)
                    .with_context(|| reference.to_string())?;
                let error = match request(self.sources.fetcher(credentials.clone())).await {
                    Err(error) if secret.is_unfilled() => error,
                    outcome => return outcome,
                };
                while secret.is_unfilled() {
                    if checks.next().is_none() {
                        return Err(anyhow!("{error:#}; {reference} holds no credentials yet"));
                    }
                    tokio::time::sleep(FILLING_PAUSE).await;
                    secret = reference.read(&*self.references).await?;
                }
            }
        };
        // What was downloaded and unpacked on the way is gone by the end.
        let attempts = belay_budget::apart(attempts);
        in_field(
            &self.spec,
            "fetch",
            index,
            self.sources.in_time(attempts).await,
        )
    }

    /// For what templaters fetch or resolve: each of the App's logins, for its own server.
    pub fn fetcher(&self) -> Result<Fetcher> {
        if self.contents.is_empty() {
            return Ok(self.sources.plain_fetcher());
        }
        let mut credentials: Credentials = self.sources.credentials()?;
        for source in &self.spec.sources {
            if let Some((named, location)) = source.origin.secret_ref().zip(location(source)?) {
                let reference = Reference::secret(&named.name);
                logins::add_for(&mut credentials, self.content(&reference)?, &location)?;
            }
        }
        for step in &self.spec.steps {
            if let Some(reference) = step
                .secret_ref
                .as_ref()
                .map(|it| Reference::secret(&it.name))
            {
                let (secret, image) = (self.content(&reference)?, step.source.as_deref());
                logins::add_for_registry(&mut credentials, secret, image)
                    .with_context(|| reference.to_string())?;
            }
        }
        Ok(self.sources.fetcher(credentials))
    }

    pub fn content(&self, reference: &Reference) -> Result<&Content> {
        (self.contents.get(reference)).with_context(|| format!("{reference} was not read"))
    }

    fn versions(&self, references: impl Iterator<Item = Reference>) -> Vec<&str> {
        let contents = references.filter_map(|it| self.contents.get(&it));
        contents.map(|it| it.version.as_str()).collect()
    }
}

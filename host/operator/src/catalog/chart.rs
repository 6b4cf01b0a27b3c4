//! Finds an App's chart in the first of its catalog's repositories that can deliver it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use belay_dialects::giantswarm::{CatalogApp, CatalogSpec, Restrictions, spec_of};
use belay_dialects::recipe::{FetchStep, Recipe};
use belay_fetch::{below_repository, chart_link, shown_url};
use belay_manifest::Object;
use belay_pipeline::input::NoReferences;
use belay_spec::{Chart, ChartRepository, Http};

use super::entries::mirrored;
use super::index::{FRESH_FOR, Index, Library, Listed, first_document, text_of};
use super::status::{PULL_FAILED, reported_as, word_of};
use crate::app::Rejection;
use crate::lock;
use crate::runtime::ReconcileContext;

const VISIBILITY: &str = "application.giantswarm.io/catalog-visibility";
const CHART_FILE: &str = "Chart.yaml";
const NO_INDEX: &str = "index-not-found";
const NO_VERSION: &str = "app-version-not-found";

#[derive(Clone)]
pub struct Located {
    repository: String,
    pub step: FetchStep,
    /// Of the chart, in what the step fetches.
    pub directory: String,
    pub version: String,
    pub app_version: String,
    /// As the repository publishes them.
    pub restrictions: Option<Restrictions>,
}

/// What served last time. It is tried first, and not downloaded to see whether it can be.
#[derive(Default)]
struct Last(Mutex<Option<Located>>);

pub struct Search<'a> {
    pub ctx: &'a ReconcileContext,
    pub library: &'a Library,
    pub spec: &'a CatalogApp,
    pub catalog: &'a Object,
}

impl Search<'_> {
    pub async fn run(&self) -> Result<Located> {
        let memory = self.ctx.memory::<Last>();
        let last = lock(&memory.0)
            .clone()
            .filter(|_| word_of(&self.ctx.object) != PULL_FAILED);
        let catalog: CatalogSpec = spec_of(self.catalog)?;
        let mut urls = catalog.urls();
        urls.sort_by_key(|url| last.as_ref().is_none_or(|last| last.repository != *url));
        let (mut reason, mut causes) = (NO_INDEX, Vec::new());
        for url in urls {
            let error = match self.in_repository(url, last.as_ref()).await {
                Ok(located) => return Ok(lock(&memory.0).insert(located).clone()),
                Err(error) => error,
            };
            // A repository that answers says more than one that does not.
            if reason == NO_INDEX {
                reason = Rejection::reason_of(&error).unwrap_or(PULL_FAILED);
            }
            causes.push(format!("{error:#}"));
        }
        Err(reported_as(reason)(anyhow!(causes.join("\n"))))
    }

    async fn in_repository(&self, url: &str, last: Option<&Located>) -> Result<Located> {
        let (name, version) = (&self.spec.name, self.spec.bare_version());
        let mut located = Located {
            repository: url.into(),
            step: FetchStep::default(),
            directory: String::new(),
            version: version.into(),
            app_version: String::new(),
            restrictions: None,
        };
        if url.starts_with("oci://") {
            let exact = semver::Version::parse(version)
                .with_context(|| format!("`{version}` is not one exact version"));
            exact.map_err(reported_as(NO_VERSION))?;
            located.step = from_registry(url, name, version);
        } else if self.catalog.label(VISIBILITY) == Some("internal") {
            let url =
                below_repository(url, &format!("{name}-{version}.tgz")).map_err(Error::msg)?;
            located.step = from_archive(url, "");
        } else {
            self.consult_index(&mut located).await?;
        }
        (located.directory, located.app_version) =
            match last.filter(|last| last.step == located.step) {
                Some(last) => (last.directory.clone(), last.app_version.clone()),
                None => Box::pin(self.open(&located.step)).await?,
            };
        Ok(located)
    }

    async fn consult_index(&self, located: &mut Located) -> Result<()> {
        let (sources, url) = (&self.ctx.runtime.sources, &located.repository);
        let index = |age| self.library.index(sources, url, age);
        let mut known = index(FRESH_FOR).await.map_err(reported_as(NO_INDEX))?;
        if listed(&known, self.spec, url).is_err() {
            // It may have been published a moment ago.
            known = index(Duration::ZERO).await.map_err(reported_as(NO_INDEX))?;
        }
        let listed = listed(&known, self.spec, url)?;
        let link = chart_link(url, &listed.link, !listed.digest.is_empty())
            .map_err(|it| anyhow!("the index of {} has {it}", shown_url(url)))?;
        let in_registry = link.rsplit_once('/').filter(|_| link.starts_with("oci://"));
        located.step = match in_registry {
            Some((repository, last)) => {
                let (name, tag) = last.split_once(':').unwrap_or((last, &listed.version));
                from_registry(repository, name, tag)
            }
            None => from_archive(link, &listed.digest),
        };
        located.version.clone_from(&listed.version);
        // The metadata is often on the very server that this repository stands in for.
        match self.library.metadata(sources, listed).await {
            Ok(metadata) => located.restrictions.clone_from(&metadata.restrictions),
            Err(error) => tracing::warn!(
                error = format!("{error:#}"),
                "only the entry's restrictions are checked"
            ),
        }
        Ok(())
    }

    /// Downloads the chart, which the run then finds in the cache. Gives its directory and `appVersion`.
    async fn open(&self, step: &FetchStep) -> Result<(String, String)> {
        let recipe = Recipe {
            fetch: vec![step.clone()],
            template: Vec::new(),
        };
        let sources = &self.ctx.runtime.sources;
        let fetched = async {
            let spec = recipe.into_spec(Default::default())?;
            let resolved = sources.resolve(&spec, Arc::new(NoReferences)).await?;
            resolved.download().await
        };
        // The outer context names a field that this resource does not have.
        let fetched = fetched.await.map_err(|it| anyhow!("{}", it.root_cause()))?;
        let top = (fetched.files.iter())
            .filter_map(|(path, bytes)| Some((path.strip_suffix(CHART_FILE)?, bytes)))
            .filter(|(it, _)| it.is_empty() || it.ends_with('/'))
            .min_by_key(|(it, _)| it.len());
        let (directory, bytes) =
            top.with_context(|| format!("what was downloaded has no {CHART_FILE}"))?;
        let chart = first_document(CHART_FILE, bytes)?;
        Ok((directory.into(), text_of(&chart["appVersion"])))
    }
}

fn listed<'a>(index: &'a Index, spec: &CatalogApp, repository: &str) -> Result<&'a Listed> {
    let (name, version, repository) = (&spec.name, &spec.version, shown_url(repository));
    let refuse = |reason, problem: String| {
        reported_as(reason)(anyhow!("the index of {repository} {problem}"))
    };
    if index.is_empty() {
        return Err(refuse("catalog-empty", "has no entries".into()));
    }
    let Some(versions) = index.get(name) else {
        return Err(refuse("app-not-found", format!("has no app `{name}`")));
    };
    let mut linked = versions.iter().filter(|it| !it.link.is_empty());
    let exact = linked.clone().find(|it| it.version == *version);
    let found = exact.or_else(|| linked.find(|it| it.version == spec.bare_version()));
    found.ok_or_else(|| {
        let newest =
            Vec::from_iter(mirrored(versions).iter().map(|it| it.version.as_str())).join(", ");
        let problem =
            format!("has no version `{version}` of app `{name}`; the newest are {newest}");
        refuse(NO_VERSION, problem)
    })
}

fn from_registry(url: &str, name: &str, version: &str) -> FetchStep {
    let repository = ChartRepository {
        url: url.into(),
        secret_ref: None,
    };
    let chart = Chart {
        name: name.into(),
        version: version.into(),
        repository,
    };
    FetchStep {
        helm_chart: Some(chart),
        ..FetchStep::default()
    }
}

fn from_archive(url: String, digest: &str) -> FetchStep {
    let http = Http {
        url,
        sha256: digest.into(),
        ..Http::default()
    };
    FetchStep {
        http: Some(http),
        ..FetchStep::default()
    }
}

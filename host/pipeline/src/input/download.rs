//! Gets the files of an app's sources, several at once.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use belay_fetch::{
    Fetcher, Files, Freshness, GitOptions, Location, LocationKind, Source, clean_path,
};
use belay_manifest::MAX_INPUT_BYTES;
use belay_spec::{Inline, Origin};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::Resolved;
use super::check::in_field;
use super::location::{location, remote};
use super::references::{parts, signers};
use super::resolve::{AT_ONCE, Job};

pub struct Fetched {
    /// The app's tree.
    pub files: Files,
    /// The sources that are not in it, each with its index in the spec.
    pub(super) apart: Vec<(usize, Source)>,
    /// For what templaters fetch, which may be the same again.
    pub(super) fetcher: Arc<Fetcher>,
    pub(super) resolved: Resolved,
}

impl Resolved {
    /// Errors are safe to show, and belong to fetching too.
    pub fn download(&self) -> BoxFuture<'_, Result<Fetched>> {
        Box::pin(self.download_all())
    }

    async fn download_all(&self) -> Result<Fetched> {
        Box::pin(self.job.sources.stack_snapshot()).await?;
        self.download_alone().await
    }

    pub(super) async fn download_alone(&self) -> Result<Fetched> {
        let spec = &self.job.spec;
        let fetcher = Arc::new(self.job.fetcher()?.remembering(self.tags.clone()));
        let downloads = stream::iter(0..spec.sources.len()).map(|it| self.open(it, &fetcher));
        let mut downloads = downloads.buffered(AT_ONCE);
        let (mut placed, mut apart, mut bytes) = (Vec::new(), Vec::new(), 0);
        while let Some(source) = downloads.try_next().await? {
            let index = placed.len() + apart.len();
            let Some(path) = &spec.sources[index].path else {
                apart.push((index, source.unpacked()?));
                continue;
            };
            let files = in_field(
                spec,
                "fetch",
                index,
                source.into_files().map_err(Into::into),
            )?;
            bytes += files.bytes();
            ensure!(
                bytes <= MAX_INPUT_BYTES,
                "together, the sources have more than {} MiB",
                MAX_INPUT_BYTES >> 20
            );
            placed.push((clean_path(path)?, index, files));
        }
        drop(downloads);
        // A directory before what goes inside it.
        placed.sort_by(|a, b| a.0.cmp(&b.0));
        let mut whole = Files::default();
        for (path, index, files) in placed {
            in_field(
                spec,
                "fetch",
                index,
                whole.graft(&path, files).map_err(Into::into),
            )?;
        }
        whole.check_whole()?;
        Ok(Fetched {
            files: whole,
            apart,
            fetcher,
            resolved: self.clone(),
        })
    }

    async fn open(&self, index: usize, fetcher: &Fetcher) -> Result<Source> {
        let source = &self.job.spec.sources[index];
        if let Some(mut remote) = remote(source) {
            if !source.cosign.is_empty() {
                remote = fetcher.signed(&remote, &self.job.signers(index)?).await?;
            }
            return Ok(fetcher.fetch(&remote, Freshness::Current).await?);
        }
        let (name, files) = match &source.origin {
            Origin::Local(local) => return self.local(&local.path, source.path.is_some()).await,
            Origin::Checkout { root, sub_path } => return self.part_of(root, sub_path).await,
            Origin::Inline(inline) => ("inline".into(), self.job.inline_files(inline)?),
            _ => self.files(index, None).await?,
        };
        Ok(Source::of_files(name, files))
    }

    async fn local(&self, path: &str, is_in_tree: bool) -> Result<Source> {
        let source = self.job.sources.local(path)?;
        let Some(directory) = source.directory_on_disk().filter(|_| is_in_tree) else {
            return Ok(source);
        };
        let snapshot = self.job.sources.repositories.directory(directory).await?;
        Ok(snapshot.source(&source.name, "", "")?)
    }

    async fn part_of(&self, checkout: &Path, path: &str) -> Result<Source> {
        let path = clean_path(path)?;
        let name = match self.job.is_in_stack() {
            true if path.is_empty() => ".".into(),
            true => path.clone(),
            false => checkout.join(&path).display().to_string(),
        };
        self.job.sources.part_of(checkout, &path, &name).await
    }

    /// Of a repository or the like, with its name: of `directory`, or else of the one in the spec.
    pub(super) async fn files(
        &self,
        index: usize,
        directory: Option<&str>,
    ) -> Result<(String, Files)> {
        let (job, source) = (&self.job, &self.job.spec.sources[index]);
        let Some((location, pin)) = location(source)?.zip(self.pins[index].as_ref()) else {
            return Ok(Default::default());
        };
        let location = &Location {
            directory: directory.map_or(location.directory, Into::into),
            ..location
        };
        let options = &job.git_options(source)?;
        let files = |fetcher: Fetcher| async move {
            let fetcher = fetcher.with_git_options(options.clone());
            Ok(fetcher.files(location, pin).await?)
        };
        let files = Box::pin(async {
            let files = job.with_credentials(index, location, files).await?;
            // Plain manifests are copied as text.
            if job.sources.user.is_none() {
                belay_budget::keep(files.memory_bytes() * 2)?;
            }
            Ok(files)
        });
        let files = if job.is_in_stack() {
            let (signers, replaced) = (&options.signers, &options.replaced);
            let key = json!([identity(location), pin, signers, replaced]).to_string();
            job.sources.repositories.fetched.get(key, files).await?
        } else {
            files.await?
        };
        let name = format!(
            "{}//{}",
            belay_fetch::shown_url(&location.url),
            location.directory
        );
        Ok((name.trim_end_matches('/').into(), files))
    }
}

/// With a pin, all that its files depend on.
fn identity(location: &Location) -> serde_json::Value {
    let kind = match &location.kind {
        LocationKind::Http { .. } => json!("http"),
        LocationKind::Git {
            keeps_lfs_pointers, ..
        } => json!(["git", keeps_lfs_pointers]),
        LocationKind::Image { is_bundle, .. } => json!(["image", is_bundle]),
        LocationKind::Chart { name, .. } => json!(["chart", name]),
    };
    json!([location.url, location.directory, kind])
}

impl Job {
    fn is_in_stack(&self) -> bool {
        self.sources.is_in_stack()
    }

    fn git_options(&self, source: &belay_spec::Source) -> Result<GitOptions> {
        let signers = match signers(&source.origin) {
            Some(secret) => {
                let keys = self.content(&secret)?.data.values();
                Some(Vec::from_iter(keys.map(|it| String::from_utf8_lossy(it))).join("\n"))
            }
            None => (self.sources.user.as_ref()).and_then(|it| it.git_signers.clone()),
        };
        let path = |source: &belay_spec::Source| clean_path(source.path.as_ref()?).ok();
        let inside = |other| {
            let (own, other) = (path(source)?, path(other)?);
            Some(
                Path::new(&other)
                    .strip_prefix(own)
                    .ok()?
                    .to_str()?
                    .to_owned(),
            )
        };
        let replaced = self.spec.sources.iter().filter_map(inside);
        let replaced = replaced.filter(|it| !it.is_empty()).collect();
        Ok(GitOptions { signers, replaced })
    }

    pub fn inline_files(&self, inline: &Inline) -> Result<Files> {
        let mut files = Files::default();
        for (path, text) in &inline.paths {
            files.insert(path, text.as_bytes())?;
        }
        for (reference, directory) in inline.paths_from.iter().map(parts) {
            for (key, bytes) in &self.content(&reference)?.data {
                belay_budget::keep(bytes.len() * 2)?;
                (files.insert(&format!("{directory}/{key}"), bytes.as_slice()))?;
            }
        }
        Ok(files)
    }
}

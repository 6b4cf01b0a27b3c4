//! Gives a reader the files of a source as an app of its stack would get them: with the same
//! stand-ins, pins and logins, and from the same download.

use std::sync::Arc;

use anyhow::Result;
use belay_fetch::{Files, Source};
use belay_sandbox::{Budget, EntryKind, Fetched, HostError};
use belay_spec::{AppSpec, Git, Member, Origin};
use futures::future::BoxFuture;
use serde_json::json;

use super::grants::Right;
use super::host::{Host, require};
use super::outside::wait_for;

/// Gives the tree of a member that has one source, and that source's revision.
pub type StackSources =
    Arc<dyn Fn(Member) -> BoxFuture<'static, Result<(Files, String)>> + Send + Sync>;

impl Host {
    /// The host call `source`.
    pub(super) fn source(
        &self,
        sources: &StackSources,
        member: &str,
        budget: Budget,
    ) -> Result<String, HostError> {
        let is_remote = |it: &Member| {
            matches!(&it.spec.sources[..], [only] if only.origin.url().is_some())
                && it.logins.iter().all(|it| it.ca_file.is_none())
        };
        let member = serde_json::from_str(member).ok().filter(is_remote);
        let member = member.ok_or_else(|| {
            HostError::failed("`source` takes an app with one remote source, and no local file")
        })?;
        let (path, revision) = self.mount(sources, member, budget)?;
        Ok(json!({"path": path, "revision": revision}).to_string())
    }

    pub(super) fn repository(
        &self,
        sources: &StackSources,
        (url, reference): (&str, Option<&str>),
        budget: Budget,
    ) -> Result<Fetched, HostError> {
        let git = Git {
            url: url.into(),
            reference: reference.unwrap_or_default().into(),
            ..Git::default()
        };
        let mut member = Member::default();
        member.spec.sources.push(Origin::Git(git).into());
        let (path, kind) = (self.mount(sources, member, budget)?.0, EntryKind::Directory);
        Ok(Fetched { path, kind })
    }

    fn mount(
        &self,
        sources: &StackSources,
        mut member: Member,
        budget: Budget,
    ) -> Result<(String, String), HostError> {
        require(&self.withheld, Right::Fetch, "fetching other sources")?;
        member.spec = AppSpec {
            sources: member.spec.sources,
            ..AppSpec::default()
        };
        (member.spec.sources.iter_mut()).for_each(|it| it.path = Some(String::new()));
        let fetched = wait_for(sources(member), budget.time);
        let (files, revision) = fetched.map_err(|it| self.fetch_failure(it))?;
        let source = Source::of_files(revision.clone(), files);
        Ok((self.state().tree.mount(&source).0, revision))
    }
}

//! Renders a stack to see what it fetches, and writes that down.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use belay_dialects::checkouts::is_same;
use belay_engine::Events;
use belay_fetch::{Floating, Pinned};
use belay_pipeline::input::Sources;
use futures::{StreamExt, stream};

use super::file::{LockFile, READER, User};
use super::{DEFAULT_ENVIRONMENT, Survey, path_for, read};
use crate::file::NoEnvironment;
use crate::{Repository, Request, Selector, Stack, renders_at_once};

pub struct Update<'a> {
    pub request: Request,
    pub sources: &'a Sources,
    pub events: &'a Events,
    /// Without any, all.
    pub environments: &'a [String],
    pub selectors: &'a [Selector],
    pub with_needs: bool,
    /// An app that fails keeps its pins, and the others are written.
    pub keeps_going: bool,
}

pub struct Updated {
    pub name: String,
    pub is_written: bool,
    pub changes: Vec<Change>,
    pub failures: Vec<String>,
}

pub struct Change {
    pub source: Floating,
    pub old: Option<Pinned>,
    pub new: Option<Pinned>,
    /// Apps, by environment.
    pub used_by: BTreeMap<String, Vec<String>>,
}

impl Update<'_> {
    pub async fn run(&self) -> Result<Updated> {
        ensure!(
            self.request.entry != "-",
            "a lock file is kept beside the stack's file, so -f cannot be `-`"
        );
        let repository = Repository::around(&self.request.entry)?;
        let path = path_for(&repository, self.sources.plugins());
        let (name, old) = (repository.shown(&path), read(&repository, &path)?);
        let mut file = old.clone().unwrap_or_default();
        let (mut failures, mut has_chosen) = (Vec::new(), false);

        let is_for_all = self.environments.is_empty();
        let mut due = VecDeque::from_iter(self.environments.iter().cloned());
        due.extend(is_for_all.then(|| DEFAULT_ENVIRONMENT.into()));
        let (mut done, mut declared) = (BTreeSet::new(), BTreeSet::new());
        while let Some(environment) = due.pop_front() {
            if !done.insert(environment.clone()) {
                continue;
            }
            match self.relock(&environment, &mut file, &mut failures).await {
                Ok((known, has_any)) => {
                    has_chosen |= has_any;
                    // If a reader does not say, there are those that have been locked.
                    let locked = || file.pins().map(|it| it.1.environment.clone()).collect();
                    declared.extend(
                        known
                            .unwrap_or_else(locked)
                            .into_iter()
                            .chain([environment]),
                    );
                }
                Err(error) => match error.downcast_ref::<NoEnvironment>().filter(|_| is_for_all) {
                    Some(none) => declared.extend(none.known.clone()),
                    None if environment == DEFAULT_ENVIRONMENT => return Err(error),
                    None => return Err(error.context(format!("environment `{environment}`"))),
                },
            }
            due.extend(
                declared
                    .iter()
                    .filter(|it| is_for_all && !done.contains(*it))
                    .cloned(),
            );
        }
        ensure!(
            has_chosen,
            "no app of the stack matches -l; `belay stack list` shows their labels"
        );
        if is_for_all && self.selectors.is_empty() {
            file.retain(|_, user| declared.contains(&user.environment));
        }
        if !failures.is_empty() && !self.keeps_going {
            bail!(
                "{name} is left as it was, as not every app could be rendered:\n{}",
                failures.join("\n")
            );
        }
        let is_written = old.as_ref() != Some(&file);
        if is_written {
            write(&repository.root.join(path), &file.text())
                .with_context(|| format!("cannot write `{name}`"))?;
        }
        let changes = changes(&old.unwrap_or_default(), &file);
        Ok(Updated {
            name,
            is_written,
            changes,
            failures,
        })
    }

    async fn read(
        &self,
        environment: &str,
        fresh: Option<BTreeSet<String>>,
    ) -> Result<(Stack, Arc<Survey>, Vec<usize>)> {
        let survey = Arc::new(Survey {
            fresh,
            ..Survey::default()
        });
        let is_named = environment != DEFAULT_ENVIRONMENT || !self.environments.is_empty();
        let request = Request {
            environment: is_named.then(|| environment.into()),
            survey: Some(survey.clone()),
            ..self.request.clone()
        };
        let stack = Stack::read(&request, self.sources, self.events).await?;
        // An app need not be in each environment.
        let chosen = stack
            .select(self.selectors, self.with_needs)
            .unwrap_or_default();
        Ok((stack, survey, chosen))
    }

    /// Returns the environments that the stack says it has, and whether any app was selected.
    async fn relock(
        &self,
        environment: &str,
        file: &mut LockFile,
        failures: &mut Vec<String>,
    ) -> Result<(Option<Vec<String>>, bool)> {
        let titles = |stack: &Stack, chosen: &[usize]| {
            BTreeSet::from_iter(chosen.iter().map(|it| stack.apps[*it].title()))
        };
        // Reading may render apps, before it is known which of them are selected.
        let mut fresh = None;
        if !self.selectors.is_empty() {
            let (stack, _, chosen) = self.read(environment, Some(BTreeSet::new())).await?;
            fresh = Some(titles(&stack, &chosen));
        }
        let (stack, survey, chosen) = &self.read(environment, fresh).await?;
        let jobs = Vec::from_iter(chosen.iter().map(|it| async move {
            let app = &stack.apps[*it];
            (app, stack.render(app).await)
        }));
        let (mut renders, mut unsure) = (
            stream::iter(jobs).buffered(renders_at_once()),
            BTreeSet::new(),
        );
        while let Some((app, rendered)) = renders.next().await {
            let title = match environment {
                DEFAULT_ENVIRONMENT => app.title(),
                _ => format!("{} in {environment}", app.title()),
            };
            let stopped = rendered
                .lacks
                .last()
                .filter(|_| rendered.documents.is_empty());
            if let Some(error) = rendered.error.as_ref().or(stopped) {
                failures.push(format!("{title}: {error}"));
                unsure.insert(app.title());
            }
            for lack in &app.member.incomplete {
                (self.events).warn(format!(
                    "{title} is incomplete, so it may fetch more than is pinned: {lack}"
                ));
            }
        }
        let chosen = titles(stack, chosen);
        let is_renewed = |user: &User| {
            user.environment == environment
                && !unsure.contains(&user.app)
                && (self.selectors.is_empty() || chosen.contains(&user.app))
        };
        let is_stood_in_for = |source: &Floating| {
            let mut mappings = self.request.mappings.iter();
            mappings.any(|it| it.directory.is_some() && is_same(&it.url, &source.url))
        };
        file.retain(|source, user| !is_renewed(user) || is_stood_in_for(source));
        for (source, user, pinned) in survey.found().pins() {
            // No app can be had without what the reader fetches.
            if is_renewed(user) || user.app == READER {
                file.insert(source, user, pinned.clone());
            }
        }
        Ok((stack.environments.clone(), !chosen.is_empty()))
    }
}

fn changes(old: &LockFile, new: &LockFile) -> Vec<Change> {
    let mut all = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    let uses = old.pins().chain(new.pins()).map(|it| (it.0, it.1));
    for (source, user) in BTreeSet::from_iter(uses) {
        let [old, new] = [old, new].map(|it| it.get(source, user).cloned());
        if old != new {
            let apps = all.entry((source.clone(), old, new)).or_default();
            (apps.entry(user.environment.clone()).or_default()).push(user.app.clone());
        }
    }
    let change = |((source, old, new), used_by)| Change {
        source,
        old,
        new,
        used_by,
    };
    all.into_iter().map(change).collect()
}

/// All at once, so that an interrupted run leaves the old one.
fn write(path: &Path, text: &str) -> Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.permissions(PermissionsExt::from_mode(0o666));
    let mut file = builder.tempfile_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

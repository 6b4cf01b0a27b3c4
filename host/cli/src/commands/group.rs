//! `app-group`: one app for each subdirectory of a directory.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use belay_pipeline::{Wanted, apps};

use super::change::{self, Prepared};
use super::described::Described;
use super::run::Exit;
use crate::Session;
use crate::args::{AppGroup, DeployFlags};

const GROUP_LABEL: &str = "kapp.k14s.io/app-group";

/// Stops at the first app that fails.
pub async fn run(command: AppGroup, session: &Session) -> Result<Exit> {
    match command {
        AppGroup::Deploy {
            group,
            directory,
            flags,
        } => deploy(&group, &directory, &flags, session).await,
        AppGroup::Delete { group, flags } => {
            let mut exit = Exit::Success;
            for name in members(&group, session).await? {
                exit = match change::delete(&name, None, &flags, session).await? {
                    Exit::Failure => return Ok(Exit::Failure),
                    other => exit.max(other),
                };
            }
            Ok(exit)
        }
    }
}

async fn deploy(
    group: &str,
    directory: &Path,
    flags: &DeployFlags,
    session: &Session,
) -> Result<Exit> {
    ensure!(
        flags.transform.prev_app.is_none(),
        "--prev-app names one app, so it cannot be used for a group"
    );
    let mut wanted = BTreeMap::new();
    let unreadable = || format!("cannot read `{}`", directory.display());
    for entry in directory.read_dir().with_context(unreadable)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name().display().to_string());
        if path.is_dir() && !name.starts_with('.') {
            let mut input = flags.input.clone();
            input.files.insert(0, path.display().to_string());
            let name = format!("{group}-{name}");
            let mut app = Described::read(Some(&name), None, &input, false, session)?;
            app.spec.options.labels = Some([(GROUP_LABEL.into(), group.into())].into());
            let flags = (&flags.transform, &flags.safety, &flags.filters);
            wanted.insert(name, Prepared::of(app, flags, session).await?);
        }
    }
    let may_be_empty = flags.safety.dangerous_allow_empty_list_of_resources == Some(true);
    ensure!(
        may_be_empty || !wanted.is_empty(),
        "`{}` has no subdirectories; to remove the group, use `belay app-group delete`",
        directory.display()
    );

    let mut exit = Exit::Success;
    for app in wanted.values() {
        exit = match change::deploy_as(app, flags, session).await? {
            Exit::Failure => return Ok(Exit::Failure),
            other => exit.max(other),
        };
    }
    let is_partial = flags.transform.patch == Some(true)
        || flags.transform.diff_filter.is_some()
        || flags.filters.to_filter().is_some();
    let mut dropped = members(group, session).await?;
    dropped.retain(|name| !is_partial && !wanted.contains_key(name));
    for name in dropped {
        let deployer = session.deployer(&name).await?;
        let run = session.run("delete", &deployer, &flags.change);
        let given = flags.safety.layer();
        let mut options = flags.change.options(Default::default(), given);
        options.planning.engine.keep_data = true;
        exit = match run.carry_out(&Wanted::Deleted, options).await?.0 {
            Exit::Failure => return Ok(Exit::Failure),
            other => exit.max(other),
        };
    }
    Ok(exit)
}

async fn members(group: &str, session: &Session) -> Result<Vec<String>> {
    let (cluster, namespace) = (session.cluster().await?, session.app_namespace().await?);
    let mut all = apps::list(cluster, namespace, &session.events).await?;
    all.retain(|it| it.labels.get(GROUP_LABEL).is_some_and(|it| it == group));
    Ok(all.into_iter().map(|it| it.app.name).collect())
}

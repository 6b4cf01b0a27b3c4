//! `app-group`: a stack with one app for each subdirectory of a directory, in the order of their names.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, PoisonError};

use anyhow::{Context, Result, ensure};
use belay_pipeline::apps;
use belay_spec::Member;
use belay_stack::run::{Action, Entry, Input, Roster, Settings};

use super::change::{Prepared, write_metadata};
use super::described::Described;
use super::run::Exit;
use super::stack::{Rollout, Terminal};
use crate::Session;
use crate::args::{AppGroup, DeleteFlags, DeployFlags};

const GROUP_LABEL: &str = "kapp.k14s.io/app-group";

pub async fn run(command: AppGroup, session: &Session) -> Result<Exit> {
    match command {
        AppGroup::Deploy {
            group,
            directory,
            flags,
        } => deploy(&group, &directory, flags.into(), session).await,
        AppGroup::Delete { group, flags } => delete(&group, flags.into(), session).await,
    }
}

/// Each needs the one before it, so the first that fails stops the rest.
fn sequence(entries: impl Iterator<Item = Entry>) -> Vec<Roster> {
    let linked = entries.enumerate().map(|(at, entry)| Entry {
        needs: Vec::from_iter(at.checked_sub(1)),
        ..entry
    });
    vec![Roster {
        entries: linked.collect(),
        is_sequence: true,
        ..Roster::default()
    }]
}

async fn deploy(
    group: &str,
    directory: &Path,
    flags: Arc<DeployFlags>,
    session: &Session,
) -> Result<Exit> {
    ensure!(
        flags.transform.prev_app.is_none(),
        "--prev-app names one app, so it cannot be used for a group"
    );
    flags.transform.warn(session);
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
    let is_partial = flags.transform.patch == Some(true)
        || flags.transform.diff_filter.is_some()
        || flags.filters.to_filter().is_some();
    let mut dropped = members(group, session).await?;
    dropped.retain(|it| !is_partial && !wanted.contains_key(&it.spec.name));

    let own = flags.clone();
    let terminal = Terminal::new(
        &flags.change.display,
        session,
        move |target, given, action| match action {
            Action::Delete => own.change.options(target, own.safety.layer()),
            _ => own.options(target, given),
        },
    );
    let settings = Settings {
        prunes: true,
        ..Settings::default()
    };
    let rollout = Rollout::changing(
        &flags.change,
        terminal,
        settings,
        session.plugins()?,
        session,
    );
    let entries = wanted.into_values().map(|app| {
        let member = Member {
            spec: app.spec,
            ..Member::default()
        };
        Entry::selected(member, Input::Ready(app.wanted.into()))
    });
    let entries = entries.chain(dropped.into_iter().map(Entry::left));
    let exit = rollout.carry_out(sequence(entries)).await;
    let latest = (rollout
        .terminal
        .latest
        .lock()
        .unwrap_or_else(PoisonError::into_inner))
    .take();
    if let Some((path, (store, plan))) = flags.extras.app_metadata_file_output.as_ref().zip(latest)
    {
        write_metadata(path, &store, &plan).await?;
    }
    exit
}

async fn delete(group: &str, flags: Arc<DeleteFlags>, session: &Session) -> Result<Exit> {
    flags.check()?;
    let own = flags.clone();
    let terminal = Terminal::new(&flags.change.display, session, move |target, given, _| {
        own.options(target, given)
    });
    let settings = Settings {
        deletes: true,
        ..Settings::default()
    };
    let rollout = Rollout::changing(
        &flags.change,
        terminal,
        settings,
        session.plugins()?,
        session,
    );
    // A stack is deleted from its end.
    let members = members(group, session).await?.into_iter().rev();
    (rollout.carry_out(sequence(members.map(|it| Entry::selected(it, Input::None))))).await
}

async fn members(group: &str, session: &Session) -> Result<Vec<Member>> {
    let (cluster, namespace) = (session.cluster().await?, session.app_namespace().await?);
    let mut all = apps::list(cluster, namespace, &session.events).await?;
    all.retain(|it| it.labels.get(GROUP_LABEL).is_some_and(|it| it == group));
    let member = |listed: apps::Listed| {
        let mut member = Member::default();
        (member.spec.name, member.spec.target.namespace) =
            (listed.app.name, Some(listed.app.namespace));
        member
    };
    Ok(all.into_iter().map(member).collect())
}

//! `stack list` and `stack render`, which need no cluster.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Result, bail};
use belay_manifest::{Document, count, json_line, printable, to_yaml};
use belay_report::Table;
use belay_spec::Presence;
use belay_stack::base::Change;
use belay_stack::{App, Rendered, Stack, renders_at_once};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::Exit;
use crate::args::stack::Preview;
use crate::{Session, show};

/// An app that is asked for.
struct Chosen {
    stack: Arc<Stack>,
    app: App,
    /// With `--base`.
    change: Option<Change>,
}

async fn read(args: &Preview, session: &Session) -> Result<Vec<Chosen>> {
    let (input, events) = (&args.input, &session.events);
    if let Some(comparison) = args.base.compare(input, session).await? {
        events.note(format!(
            "only the apps that differ from {}",
            comparison.base
        ));
        comparison
            .caveats
            .into_iter()
            .for_each(|it| events.warn(it));
        let differences = comparison.differences.into_iter();
        return Ok(Vec::from_iter(differences.map(|it| Chosen {
            stack: it.stack,
            app: it.app,
            change: Some(it.change),
        })));
    }
    let request = input.request(input.environment()?, true, session)?;
    let stack = Arc::new(Stack::read(&request, &input.sources(session)?, events).await?);
    let places = stack.select(&input.selectors, input.include_needs)?;
    Ok(Vec::from_iter(places.into_iter().map(|it| Chosen {
        stack: stack.clone(),
        app: stack.apps[it].clone(),
        change: None,
    })))
}

pub async fn list(args: &Preview, session: &Session) -> Result<Exit> {
    let chosen = read(args, session).await?;
    let mut table = Table::new([
        "APP",
        "NAMESPACE",
        "CONTEXT",
        "DEPENDS ON",
        "LABELS",
        "NOTE",
    ]);
    let mut failures = Vec::new();
    for Chosen { stack, app, change } in &chosen {
        let (member, needs) = (
            &app.member,
            app.needs.iter().map(|it| stack.apps[*it].title()),
        );
        let (needs, mut line) = (Vec::from_iter(needs), about(app, app.rendered(), *change));
        failures.extend(
            line["error"]
                .as_str()
                .map(|it| format!("{}: {it}", app.title())),
        );
        warn_of_lacks(app, app.rendered(), session);
        if session.json {
            (line["dependsOn"], line["labels"]) = (json!(needs), json!(member.labels));
            show::print_json(&line)?;
            continue;
        }
        let labels = Vec::from_iter(
            member
                .labels
                .iter()
                .map(|(key, value)| format!("{key}={value}")),
        );
        let note = match member.presence {
            _ if !line["error"].is_null() => "failed",
            _ if !line["incomplete"].is_null() => "incomplete",
            Presence::Deployed => "",
            Presence::OnRequest => "on request",
            Presence::Skipped => "skipped",
            Presence::Absent => "absent",
        };
        let notes = change.map(Change::word).into_iter().chain([note]);
        let note = &Vec::from_iter(notes.filter(|it| !it.is_empty())).join(", ");
        let [namespace, context] =
            [app.namespace(), member.cluster.context.as_deref()].map(|it| it.unwrap_or("-"));
        table.row([
            app.name(),
            namespace,
            context,
            &needs.join(","),
            &labels.join(","),
            note,
        ]);
    }
    if !session.json {
        show::print(&table.text())?;
    }
    end(&failures)
}

pub async fn render(args: &Preview, session: &Session) -> Result<Exit> {
    let chosen = read(args, session).await?;
    let renders =
        stream::iter(&chosen).map(|it| async move { (it, it.stack.render(&it.app).await) });
    let mut renders = renders.buffered(renders_at_once());
    let (mut output, mut failures) = (String::new(), Vec::new());
    while let Some((Chosen { app, change, .. }, rendered)) = renders.next().await {
        let (title, mut line) = (app.title(), about(app, Some(&rendered), *change));
        failures.extend(line["error"].as_str().map(|it| format!("{title}: {it}")));
        warn_of_lacks(app, Some(&rendered), session);
        let (applied, consumed) = rendered.split(&app.member);
        if session.json {
            let values =
                |all: Vec<&Document>| Value::from_iter(all.iter().map(|it| it.object.0.clone()));
            line["objects"] = values(applied);
            if !consumed.is_empty() {
                line["consumed"] = values(consumed);
            }
            show::print(&json_line(&line))?;
            continue;
        }
        if *change == Some(Change::Removed) {
            writeln!(output, "---\n# Removed: {}", printable(&title))?;
        }
        for Document { origin, object } in applied {
            let (title, file) = (printable(&title), printable(&origin.file));
            write!(
                output,
                "---\n# App: {title}\n# Source: {file}\n{}",
                to_yaml(&object.0)
            )?;
        }
    }
    // A part of a stack must not pass for all of it in a pipe.
    if failures.is_empty() || args.input.keep_going {
        show::print(&output)?;
    }
    end(&failures)
}

fn lacks<'a>(app: &'a App, rendered: Option<&'a Rendered>) -> Vec<&'a String> {
    let of_render = rendered.into_iter().flat_map(|it| &it.lacks);
    app.member.incomplete.iter().chain(of_render).collect()
}

fn warn_of_lacks(app: &App, rendered: Option<&Rendered>, session: &Session) {
    for lack in lacks(app, rendered) {
        (session.events).warn(format!("{} is incomplete: {lack}", app.title()));
    }
}

/// What each line of JSON says about its app.
fn about(app: &App, rendered: Option<&Rendered>, change: Option<Change>) -> Value {
    let member = &app.member;
    let mut line = json!({"app": app.name(), "namespace": app.namespace().unwrap_or("default")});
    let lacks = lacks(app, rendered);
    let error = member
        .error
        .as_ref()
        .or(rendered.and_then(|it| it.error.as_ref()));
    let optional = [
        ("change", json!(change)),
        ("context", json!(member.cluster.context)),
        (
            "presence",
            json!(Some(member.presence).filter(|it| *it != Presence::Deployed)),
        ),
        ("incomplete", json!(Some(lacks).filter(|it| !it.is_empty()))),
        ("error", json!(error)),
    ];
    for (key, value) in optional.into_iter().filter(|it| !it.1.is_null()) {
        line[key] = value;
    }
    line
}

pub(super) fn end(failures: &[String]) -> Result<Exit> {
    match failures {
        [] => Ok(Exit::Success),
        [only] => bail!("{only}"),
        all => bail!("{} failed:\n{}", count(all.len(), "app"), all.join("\n")),
    }
}

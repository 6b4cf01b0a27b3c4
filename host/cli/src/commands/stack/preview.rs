//! `stack list` and `stack render`, which need no cluster.

use std::fmt::Write;

use anyhow::{Result, bail};
use belay_manifest::{Document, count, json_line, printable, to_yaml};
use belay_report::Table;
use belay_spec::Presence;
use belay_stack::{App, Rendered, Stack, renders_at_once};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::Exit;
use crate::args::stack::Preview;
use crate::{Session, show};

/// The stack, and the places of the apps that are asked for.
async fn read(args: &Preview, session: &Session) -> Result<(Stack, Vec<usize>)> {
    let input = &args.input;
    let request = input.request(input.environment()?, true, session)?;
    let stack = Stack::read(&request, &input.sources(session)?, &session.events).await?;
    let chosen = stack.select(&input.selectors, input.include_needs)?;
    Ok((stack, chosen))
}

pub async fn list(args: &Preview, session: &Session) -> Result<Exit> {
    let (stack, chosen) = read(args, session).await?;
    let mut table = Table::new([
        "APP",
        "NAMESPACE",
        "CONTEXT",
        "DEPENDS ON",
        "LABELS",
        "NOTE",
    ]);
    let mut failures = Vec::new();
    for app in chosen.iter().map(|it| &stack.apps[*it]) {
        let (member, needs) = (
            &app.member,
            app.needs.iter().map(|it| stack.apps[*it].title()),
        );
        let (needs, mut line) = (Vec::from_iter(needs), about(app, app.rendered()));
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
    let (stack, chosen) = &read(args, session).await?;
    let apps = chosen.iter().map(|it| &stack.apps[*it]);
    let renders = stream::iter(apps).map(|app| async move { (app, stack.render(app).await) });
    let mut renders = renders.buffered(renders_at_once());
    let (mut output, mut failures) = (String::new(), Vec::new());
    while let Some((app, rendered)) = renders.next().await {
        let (title, mut line) = (app.title(), about(app, Some(&rendered)));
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

fn warn_of_lacks(app: &App, rendered: Option<&Rendered>, session: &Session) {
    for lack in (app.member.incomplete.iter()).chain(rendered.iter().flat_map(|it| &it.lacks)) {
        (session.events).warn(format!("{} is incomplete: {lack}", app.title()));
    }
}

/// What each line of JSON says about its app.
fn about(app: &App, rendered: Option<&Rendered>) -> Value {
    let member = &app.member;
    let mut line = json!({"app": app.name(), "namespace": app.namespace().unwrap_or("default")});
    let lacks = Vec::from_iter(
        member
            .incomplete
            .iter()
            .chain(rendered.iter().flat_map(|it| &it.lacks)),
    );
    let error = member
        .error
        .as_ref()
        .or(rendered.and_then(|it| it.error.as_ref()));
    let optional = [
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

fn end(failures: &[String]) -> Result<Exit> {
    match failures {
        [] => Ok(Exit::Success),
        [only] => bail!("{only}"),
        all => bail!("{} failed:\n{}", count(all.len(), "app"), all.join("\n")),
    }
}

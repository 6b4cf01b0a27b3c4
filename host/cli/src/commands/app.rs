//! The commands that show and steer the operator's Apps.

use anyhow::{Context, Result, ensure};
use belay_manifest::printable;
use belay_operator::steer::{self, Api, Overview, Request, Resource};
use belay_report::Table;
use serde_json::{Value, json};

use crate::Session;
use crate::args::{self, AppResource, Ask};

impl From<args::Api> for Api {
    fn from(api: args::Api) -> Self {
        match api {
            args::Api::Belay => Self::Belay,
            args::Api::Carvel => Self::Carvel,
            args::Api::Giantswarm => Self::Giantswarm,
        }
    }
}

pub async fn run(command: args::App, session: &Session) -> Result<()> {
    match command {
        args::App::List {
            all_namespaces,
            api,
        } => list(all_namespaces, api, session).await,
        args::App::Get(app) => {
            let overview = find(app, session).await?.overview();
            session.show(json!(overview), || details(&overview))
        }
        args::App::Kick {
            ask: args,
            leave_behind,
        } => {
            let request = match leave_behind {
                true => Request::LeaveBehind,
                false => Request::Kick,
            };
            ask(args, request, session).await
        }
        args::App::Rollback {
            ask: args,
            revision,
        } => ask(args, Request::Rollback(revision), session).await,
        args::App::Approve { ask: args, plan } => ask(args, Request::Approve(plan), session).await,
        args::App::Pause(app) => set_paused(app, true, session).await,
        args::App::Resume(app) => set_paused(app, false, session).await,
    }
}

async fn find(app: AppResource, session: &Session) -> Result<Resource> {
    let (cluster, namespace) = (session.cluster().await?, session.namespace().await?);
    let name = app.name.or(app.app).unwrap_or_default();
    Resource::find(cluster, namespace, &name, app.api.map(Into::into)).await
}

fn api_of(app: &Overview) -> String {
    format!("{:?}", app.api).to_lowercase()
}

async fn list(everywhere: bool, api: Option<args::Api>, session: &Session) -> Result<()> {
    let namespace = session.namespace_unless(everywhere).await?;
    let apps = steer::list(session.cluster().await?, namespace, api.map(Into::into)).await?;
    session.show(json!({"apps": apps}), || {
        let mut table = Table::new(["NAMESPACE", "NAME", "API", "STATE", "MESSAGE"]);
        for app in &apps {
            let message = app.message.lines().next().unwrap_or_default();
            table.row([&app.namespace, &app.name, &api_of(app), app.state, message]);
        }
        table.text()
    })
}

fn revision(status: &Value) -> String {
    let labels = [
        ("revision", "revision "),
        ("chart", "chart "),
        ("chartVersion", "version "),
        ("commit", "commit "),
        ("who", "by "),
        ("outcome", ""),
    ];
    let part = |(field, label): (&str, &str)| match status.get(field)? {
        Value::String(text) => Some(format!("{label}{text}")),
        number => Some(format!("{label}{number}")),
    };
    Vec::from_iter(labels.into_iter().filter_map(part)).join(", ")
}

fn details(app: &Overview) -> String {
    let mut table = Table::without_header();
    let (api, needed) = (api_of(app), app.depends_on.join(", "));
    let running = revision(&app.running);
    let attempted = Some(revision(&app.attempted)).filter(|it| *it != running);
    // The operator looks at nothing meanwhile, and the command line may deploy.
    let running = match app.state == "paused" && !running.is_empty() {
        true => format!(
            "{running} (as of the pause; see `belay history -a {}`)",
            app.record
        ),
        false => running,
    };
    let rows = [
        ["Name:", &app.name],
        ["Namespace:", &app.namespace],
        ["API:", &api],
        ["Record:", &app.record],
        ["Source:", app.source_revision.as_deref().unwrap_or("")],
        ["Running:", &running],
        ["Attempted:", attempted.as_deref().unwrap_or_default()],
        ["Depends on:", &needed],
        ["State:", app.state],
    ];
    rows.into_iter()
        .filter(|row| !row[1].is_empty())
        .for_each(|row| table.row(row));
    let indented = |line: &str| format!("  {}\n", printable(line));
    let mut text = table.text();
    text.extend(app.message.lines().map(indented));
    if let Some(plan) = &app.plan {
        text += &format!("Plan {}:\n", printable(&plan.id));
        text.extend(plan.changes.iter().map(|line| indented(line)));
    }
    if !app.drift.is_empty() {
        text += "Drift:\n";
        text.extend(app.drift.iter().map(|line| indented(line)));
    }
    if !app.output.is_empty() {
        text += "Last reconciliation:\n";
        text.extend(app.output.iter().map(|line| indented(line)));
    }
    text
}

fn conclude(app: &Overview, words: &str, session: &Session) -> Result<()> {
    session.show_line(json!(app), &format!("App {} {words}.", app.name))
}

async fn set_paused(app: AppResource, paused: bool, session: &Session) -> Result<()> {
    let mut app = find(app, session).await?;
    app.set_paused(session.cluster().await?, paused).await?;
    let words = if paused { "is paused" } else { "is resumed" };
    conclude(&app.overview(), words, session)
}

async fn ask(args: Ask, request: Request, session: &Session) -> Result<()> {
    let (cluster, mut app) = (session.cluster().await?, find(args.app, session).await?);
    app.ask(cluster, &request, &crate::session::who()).await?;
    if !args.wait {
        return conclude(&app.overview(), "will be reconciled", session);
    }
    session.events.note("waiting for the operator".into());
    let answer = app.await_answer(cluster, |now| session.events.note(now.message.clone()));
    let answer = tokio::time::timeout(args.wait_timeout, answer).await.ok();
    answer.context(
        "the reconciliation has not ended in time (--wait-timeout); the request still stands",
    )??;
    let app = app.overview();
    let (wanted, words) = match request {
        Request::Approve(id) if app.plan.as_ref().is_some_and(|it| it.id == id) => {
            ("waiting", format!("is approved; {}", app.message))
        }
        Request::Kick | Request::LeaveBehind | Request::Approve(_) => ("ready", "is ready".into()),
        Request::Rollback(_) => ("rolled-back", format!("is {}", app.message)),
    };
    ensure!(app.state == wanted, "App `{}`: {}", app.name, app.message);
    conclude(&app, &words, session)
}

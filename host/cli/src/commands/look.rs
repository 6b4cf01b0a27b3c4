//! The commands that look at an app's objects: `inspect` and `logs`.

use anyhow::{Context, Result, bail};
use belay_engine::{LogLine, LogOptions};
use belay_manifest::{Object, json_line, printable_lines, to_yaml};
use belay_pipeline::apps::Past;
use belay_pipeline::{Interrupted, Planning, Survey};
use belay_readiness::Depth;
use belay_spec::matches_pattern;
use serde_json::json;

use crate::{Session, args, show};

/// `app` is a name, or `label:KEY=VALUE`.
async fn survey(app: &str, planning: Planning, session: &Session) -> Result<Survey> {
    let Some(selector) = app.strip_prefix("label:") else {
        return session.deployer(app).await?.survey(None, &planning).await;
    };
    let label = selector.split_once('=').filter(|(key, value)| {
        !key.is_empty() && !format!("{key}{value}").contains([',', '=', '!', ' '])
    });
    let label = label.context("-a takes one label, as in label:KEY=VALUE");
    let deployer = session.deployer("label").await?;
    deployer.survey(Some(label?), &planning).await
}

pub async fn inspect(args: args::Inspect, session: &Session) -> Result<()> {
    let given = belay_spec::Options {
        ignore_broken_apis: args.dangerous_ignore_failing_api_services,
        filter: args.filters.to_filter(),
        ..Default::default()
    };
    let planning = super::options::of(Default::default(), given).planning;
    let Survey {
        engine,
        plan,
        chain,
    } = survey(&args.app, planning, session).await?;
    if args.raw || args.status {
        let document = |object| document(object, &args, session.json);
        show::print(&String::from_iter(plan.live_objects().map(document)))?;
    } else {
        let inspect = engine.inspect(&plan, &chain, Depth::Always);
        let reports = engine.cancel.run_until_cancelled(inspect).await;
        let mut reports = reports.ok_or(Interrupted)??;
        if !args.tree {
            reports.iter_mut().for_each(|it| it.children.clear());
        }
        let app = json!({"name": args.app, "namespace": engine.store.app.namespace});
        let revision = Past::all_of(&plan.baseline().head).pop();
        let result = json!({"app": app, "revision": revision, "objects": reports});
        session.show(result, || belay_report::verdicts::table(&reports))?;
    }
    if let Some(refusal) = plan.unreadable() {
        bail!("{refusal}");
    }
    Ok(())
}

fn document(mut object: Object, args: &args::Inspect, json: bool) -> String {
    if args.status {
        let metadata =
            json!({"name": object.name(), "namespace": object.at(&["metadata", "namespace"])});
        object = Object(
            json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata, "status": object.at(&["status"])}),
        );
    } else if !args.managed_fields {
        object.remove(&["metadata", "managedFields"]);
    }
    if json {
        return json_line(&object.0);
    }
    format!("---\n{}", printable_lines(&to_yaml(&object.0)))
}

pub async fn logs(args: args::Logs, session: &Session) -> Result<()> {
    let Survey { engine, plan, .. } = survey(&args.app, Planning::default(), session).await?;
    if let Some(refusal) = plan.unreadable() {
        session.events.warn(refusal.into());
    }
    let pattern = match args.pod_name {
        Some(text) if text.contains(['%', '*']) => text,
        text => format!("%{}%", text.unwrap_or_default()),
    };
    let choice = move |pod: &Object, _, container: &str| {
        let names = &args.container_name;
        matches_pattern(&pattern, pod.name())
            && (names.is_empty() || names.iter().any(|name| matches_pattern(name, container)))
    };
    let lines = args.lines.or(args.since.is_none().then_some(10));
    let options = LogOptions {
        follow: args.follow,
        lines: lines.and_then(|it| it.try_into().ok()),
        since: args.since,
        previous: args.previous,
        choice: Box::new(choice),
    };
    let json = session.json;
    let print = |line: LogLine| {
        let text = match json {
            true => json_line(&json!(line)),
            false => belay_report::log_line(&line),
        };
        // No one is reading any more, as after `| head`.
        if show::outlet::write_data(&text).is_err() {
            engine.cancel.cancel();
        }
    };
    let read = async {
        let pods = engine.list_pods(&plan).await?;
        engine.logs(&plan, pods, &options, &print).await
    };
    if engine.cancel.run_until_cancelled(read).await.transpose()? == Some(0) {
        let note = match args.previous {
            true => "no container of the app has been restarted",
            false => "no container of the app has started",
        };
        session.events.note(note.into());
    }
    Ok(())
}

//! The commands that look at an app's objects: `inspect` and `logs`.

use anyhow::{Context, Result, bail};
use belay_engine::{LogLine, LogOptions};
use belay_manifest::{Object, json_line, printable, to_yaml};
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
    session
        .deployer("label")
        .await?
        .survey(
            Some(label.context("-a takes one label, as in label:KEY=VALUE")?),
            &planning,
        )
        .await
}

pub async fn inspect(args: args::Inspect, session: &Session) -> Result<()> {
    let given = belay_spec::Options {
        ignore_broken_apis: args.dangerous_ignore_failing_api_services,
        filter: args.filters.to_filter(),
        ..Default::default()
    };
    let Survey {
        engine,
        plan,
        chain,
    } = survey(
        &args.app,
        super::options::of(Default::default(), given).planning,
        session,
    )
    .await?;
    if args.raw || args.status {
        show::print(
            &plan
                .live_objects()
                .map(|object| document(object, &args, session.json))
                .collect::<String>(),
        )?;
    } else {
        let mut reports = engine
            .cancel
            .run_until_cancelled(engine.inspect(&plan, &chain, Depth::Always))
            .await
            .ok_or(Interrupted)??;
        reports
            .iter_mut()
            .filter(|_| !args.tree)
            .for_each(|report| report.children.clear());
        let app = json!({"name": args.app, "namespace": engine.store.app.namespace});
        show::data(
            session.json,
            json!({"app": app, "revision": Past::all_of(&plan.baseline().head).pop(), "objects": reports}),
            || belay_report::verdicts::table(&reports),
        )?;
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
    ["---"]
        .into_iter()
        .chain(to_yaml(&object.0).lines())
        .map(|line| format!("{}\n", printable(line)))
        .collect()
}

pub async fn logs(args: args::Logs, session: &Session) -> Result<()> {
    let Survey { engine, plan, .. } = survey(&args.app, Planning::default(), session).await?;
    plan.unreadable()
        .into_iter()
        .for_each(|refusal| session.events.warn(refusal.into()));
    let pattern = args.pod_name.map(|text| {
        if text.contains(['%', '*']) {
            text
        } else {
            format!("%{text}%")
        }
    });
    let choice = move |pod: &Object, _, container: &str| {
        let containers = &args.container_name;
        pattern
            .as_ref()
            .is_none_or(|pattern| matches_pattern(pattern, pod.name()))
            && (containers.is_empty()
                || containers
                    .iter()
                    .any(|name| matches_pattern(name, container)))
    };
    let (options, json) = (
        LogOptions {
            follow: args.follow,
            lines: (args.lines.or(args.since.is_none().then_some(10)))
                .and_then(|it| it.try_into().ok()),
            since: args.since,
            previous: args.previous,
            choice: Box::new(choice),
        },
        session.json,
    );
    let print = |line: LogLine| {
        let text = if json {
            json_line(&json!(line))
        } else {
            belay_report::log_line(&line)
        };
        // No one is reading any more, as after `| head`.
        if show::outlet::write_data(&text).is_err() {
            engine.cancel.cancel();
        }
    };
    let read = async {
        engine
            .logs(&plan, engine.list_pods(&plan).await?, &options, &print)
            .await
    };
    if engine.cancel.run_until_cancelled(read).await.transpose()? == Some(0) {
        let what = if args.previous {
            "been restarted"
        } else {
            "started"
        };
        session
            .events
            .note(format!("no container of the app has {what}"));
    }
    Ok(())
}

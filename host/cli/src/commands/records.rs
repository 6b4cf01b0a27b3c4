//! The commands about apps' records: `list`, `history`, `remembered`, `label`, `rename` and `app-change gc`.

use anyhow::Result;
use belay_cluster::records::App;
use belay_manifest::{Object, count};
use belay_pipeline::{apps, compare_revisions};
use belay_report::Table;
use belay_spec::ObjectFilter;
use jiff::Timestamp;
use serde_json::json;

use super::operated;
use crate::args::{Column, Locking};
use crate::show;
use crate::{Session, args};

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

fn short_commit(past: &apps::Past) -> Option<String> {
    Some(past.commit.as_ref()?.chars().take(10).collect())
}

pub async fn list(args: args::List, session: &Session) -> Result<()> {
    let namespace = match args.all_namespaces {
        true => "",
        false => session.app_namespace().await?,
    };
    let mut apps = apps::list(session.cluster().await?, namespace, &session.events).await?;
    let by_labels = args.filter_labels.into_iter().map(|selector| ObjectFilter {
        labels: vec![selector],
        ..ObjectFilter::default()
    });
    let by_age = ObjectFilter {
        age: args.filter_age,
        ..ObjectFilter::default()
    };
    let filters: Vec<_> = by_labels.chain([by_age]).collect();
    apps.retain(|listed| {
        let metadata = json!({"labels": listed.labels, "creationTimestamp": listed.created});
        let (record, now) = (Object(json!({"metadata": metadata})), Timestamp::now());
        (filters.iter()).all(|filter| filter.selects(&record, "", Some(&record), now))
    });
    if !args.column.is_empty() {
        let line = |listed: &apps::Listed| {
            let cells = args.column.iter().map(|column| match column {
                Column::Name => listed.app.name.as_str(),
                Column::Namespace => listed.app.namespace.as_str(),
            });
            format!("{}\n", cells.collect::<Vec<_>>().join("\t"))
        };
        return show::print(&apps.iter().map(line).collect::<String>());
    }
    session.show(json!({"apps": apps}), || {
        let mut table = Table::new([
            "NAMESPACE",
            "NAME",
            "OBJECTS",
            "REVISION",
            "OUTCOME",
            "WHEN",
            "WHO",
            "CHART",
            "COMMIT",
            "CAUSE",
        ]);
        for listed in &apps {
            let last = listed.revision.as_ref();
            let number = if listed.recorded_by == "kapp" {
                "(kapp)".into()
            } else {
                or_dash(last.and_then(|last| last.number))
            };
            table.row([
                &listed.app.namespace,
                &listed.app.name,
                &or_dash(listed.objects),
                &number,
                &or_dash(last.map(|last| last.outcome)),
                &or_dash(last.map(|last| format!("{:.0}", last.when))),
                &or_dash(last.map(|last| &last.who)),
                &or_dash(last.and_then(|last| last.chart.as_ref())),
                &or_dash(last.and_then(short_commit)),
                last.and_then(|last| last.cause.as_deref())
                    .unwrap_or_default(),
            ]);
        }
        table.text()
    })
}

pub async fn history(args: args::History, session: &Session) -> Result<()> {
    let store = session.store(&args.app.name).await?;
    let mut history = apps::history(&store).await?;
    if let [from, to] = args.diff[..] {
        let changes = compare_revisions(&store, [from, to]).await?;
        let listed = belay_report::revision_changes_json(&changes);
        let result = json!({"from": from, "to": to, "changes": listed});
        return session.show(result, || belay_report::revision_changes(&changes));
    }
    history.retain(|past| {
        args.before.is_none_or(|time| past.when < time)
            && args.after.is_none_or(|time| past.when > time)
    });
    session.show(json!({"app": store.app, "revisions": history}), || {
        let mut table = Table::new([
            "REVISION", "WHEN", "WHO", "OUTCOME", "CHART", "COMMIT", "SUMMARY", "CAUSE",
        ]);
        history.iter().for_each(|past| {
            table.row([
                &or_dash(past.number),
                &format!("{:.0}", past.when),
                &past.who,
                &past.outcome.to_string(),
                &or_dash(past.chart.as_ref()),
                &or_dash(short_commit(past)),
                &past.summary,
                past.cause.as_deref().unwrap_or_default(),
            ])
        });
        table.text()
    })
}

pub async fn remembered(args: args::Remembered, session: &Session) -> Result<()> {
    let store = session.store(&args.app.name).await?;
    let keys = apps::remembered(&store, &args.pattern.unwrap_or_default()).await?;
    let mut table = Table::new(["PLUGIN", "KEY"]);
    keys.iter()
        .for_each(|it| table.row([it.plugin.as_str(), &it.key]));
    session.show(json!({"remembered": keys}), || table.text())
}

pub async fn label(name: &str, session: &Session) -> Result<()> {
    let (key, value) = apps::label(&session.store(name).await?).await?;
    let line = format!("{key}={value}");
    session.show_line(json!({"key": key, "value": value}), &line)
}

pub async fn rename(args: args::Rename, session: &Session) -> Result<()> {
    let store = session.store(&args.app.name).await?;
    operated::refuse(&store, args.locking.dangerous_override_operator).await?;
    let from = store.app;
    let to = App::new(
        args.new_name.as_ref().unwrap_or(&from.name),
        args.new_namespace.as_ref().unwrap_or(&from.namespace),
    )?;
    let words = format!(
        "app {} of namespace {} to {} of namespace {}",
        from.name, from.namespace, to.name, to.namespace
    );
    session.confirm(format!("this renames {words}"))?;
    let deployer = session.deployer_of(from.clone()).await?;
    deployer.rename(&to, &args.locking.options()).await?;
    let line = format!("Renamed {words}.");
    session.show_line(json!({"from": from, "to": to}), &line)
}

pub async fn shorten_history(
    name: &str,
    limit: usize,
    locking: &Locking,
    session: &Session,
) -> Result<()> {
    let kept = count(limit, "revision");
    session.confirm(format!("this drops all but the last {kept}"))?;
    let deployer = session.deployer(name).await?;
    let dropped = deployer.shorten_history(limit, &locking.options()).await?;
    let line = format!("Dropped {}.", count(dropped, "revision"));
    session.show_line(json!({"dropped": dropped}), &line)
}

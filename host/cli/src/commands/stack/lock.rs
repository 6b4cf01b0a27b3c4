//! `stack lock`.

use anyhow::{Result, ensure};
use belay_fetch::Pinned;
use belay_manifest::count;
use belay_report::Table;
use belay_stack::lock::{Change, Update};
use serde_json::json;

use super::Exit;
use crate::args::stack::StackInput;
use crate::{Session, show};

pub async fn run(input: &StackInput, session: &Session) -> Result<Exit> {
    let update = Update {
        request: input.request(None, true, session)?,
        sources: &input.sources(session)?,
        events: &session.events,
        environments: &input.environments,
        selectors: &input.selectors,
        with_needs: input.include_needs,
        keeps_going: input.keep_going,
    };
    let updated = Box::pin(update.run()).await?;
    let mut table = Table::new(["SOURCE", "WANTED", "WAS", "NOW", "ENVIRONMENTS"]);
    for Change {
        source,
        old,
        new,
        used_by,
    } in &updated.changes
    {
        if session.json {
            let [old, new] = [old, new].map(|it| {
                it.as_ref()
                    .map(|it| json!({"version": it.version, "digest": it.digest}))
            });
            show::print_json(
                &json!({"kind": source.kind, "url": source.url, "wanted": source.wanted, "old": old, "new": new, "usedBy": used_by}),
            )?;
            continue;
        }
        let environments = Vec::from_iter(used_by.keys().cloned()).join(",");
        table.row([
            &*source.url,
            &source.wanted,
            &short(old),
            &short(new),
            &environments,
        ]);
    }
    if !session.json && !updated.changes.is_empty() {
        show::print(&table.text())?;
    }
    let (name, failures) = (&updated.name, &updated.failures);
    session.events.note(match updated.is_written {
        true => format!("wrote {name}"),
        false => format!("{name} has not changed"),
    });
    ensure!(
        failures.is_empty(),
        "the pins of {} are left as they were:\n{}",
        count(failures.len(), "app"),
        failures.join("\n")
    );
    Ok(Exit::Success)
}

fn short(pinned: &Option<Pinned>) -> String {
    let Some(Pinned { version, digest }) = pinned else {
        return "-".into();
    };
    let hex = digest.rsplit(':').next().unwrap_or_default();
    format!("{version}@{hex:.12}")
        .trim_start_matches('@')
        .into()
}

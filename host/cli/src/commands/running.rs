//! The commands that say what is running, without its input: `get` and `drift`.

use anyhow::{Result, ensure};
use belay_manifest::{Document, printable, to_yaml};
use belay_pipeline::Wanted;
use belay_pipeline::apps::Stored;
use belay_report::Diffs;
use serde_json::json;

use super::run::Exit;
use crate::Session;
use crate::args::{self, Part};

pub async fn get(args: args::Get, session: &Session) -> Result<()> {
    ensure!(
        args.part == Part::Values || !(args.all || args.templater.is_some()),
        "--all and --templater are for `get values`"
    );
    let store = session.store(&args.app.name).await?;
    let stored = Stored::read(&store, args.revision, args.show_secrets).await?;
    let (number, outcome) = (stored.info.number, stored.info.outcome);
    if !outcome.is_good() {
        session.events.note(format!(
            "revision {number} has not succeeded, so parts of an earlier one may be running"
        ));
    }
    let result = |key: &str, value| json!({"app": store.app, "revision": number, key: value});
    match args.part {
        Part::Values => {
            if let (None, [first, others @ ..]) = (&args.templater, &stored.templaters()[..])
                && !others.is_empty()
            {
                let others = others.join(", ");
                (session.events).note(format!(
                    "these are the values of {first}; -t shows those of {others}"
                ));
            }
            let values = stored.values(args.templater.as_deref(), args.all)?;
            session.show(result("values", json!(values)), || to_yaml(&values))
        }
        Part::Manifest => {
            let documents = stored.documents()?;
            let objects = documents.iter().map(|it| json!(it.object)).collect();
            let text = |Document { origin, object }: &Document| {
                let file = printable(&origin.file);
                format!("---\n# Source: {file}\n{}", to_yaml(&object.0))
            };
            session.show(result("objects", objects), || {
                documents.iter().map(text).collect()
            })
        }
        Part::Notes => {
            let notes = stored.notes()?;
            session.show(result("notes", json!(notes)), || {
                belay_report::notes(&notes)
            })
        }
    }
}

pub async fn drift(args: args::Drift, session: &Session) -> Result<Exit> {
    let mut planning = super::options::of(Default::default(), Default::default()).planning;
    planning.engine.recheck = args.recheck;
    let deployer = session.deployer(&args.app.name).await?;
    let view = args.display.view(&deployer, Diffs::All, &mut planning);
    let plan = deployer.preview(&Wanted::Current, &planning).await?;
    let exit = args.display.show(&plan, &view, args.format, session)?;
    let has_drifted = plan.has_changes();
    Ok(if has_drifted { Exit::Changes } else { exit })
}

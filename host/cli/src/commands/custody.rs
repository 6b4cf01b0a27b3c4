//! The commands that change whose an app's objects are, and none of the objects: `repair`, `forget` and `give-back`.

use anyhow::Result;
use belay_manifest::{count, printable};
use belay_pipeline::apps::Repair;
use serde_json::json;

use super::operated;
use super::run::confirm;
use crate::{Session, args, show};

pub async fn repair(args: args::Repair, session: &Session) -> Result<()> {
    let (deployer, lock) = (
        session.deployer(&args.app.name).await?,
        args.locking.options(),
    );
    let repair = deployer.plan_repair(&lock).await?;
    let (mut result, goes_ahead) = (json!(repair), repair.is_needed() && !args.diff_run);
    (result["app"], result["repaired"]) = (json!(deployer.store.app), json!(goes_ahead));
    if !session.json {
        show::print(&findings(&repair))?;
    }
    if goes_ahead {
        if !session.yes {
            confirm(session.json)?;
        }
        deployer.repair(repair, &lock).await?;
    }
    show::data(session.json, result, || match goes_ahead {
        true => format!("Repaired the records of app {}.\n", args.app.name),
        false => String::new(),
    })
}

fn findings(repair: &Repair) -> String {
    let line = |word: &str, text: String| format!("{word:<8} {}\n", printable(&text));
    let mut text = String::from_iter(repair.faults.iter().map(|it| line("fault", it.clone())));
    text.extend(repair.found.iter().map(|id| line("found", id.to_string())));
    let stranger = |id| {
        line(
            "ignored",
            format!("{id} (someone else has put the app's label on it)"),
        )
    };
    text.extend(repair.strangers.iter().map(stranger));
    let verdict = if repair.is_needed() {
        "After the repair"
    } else {
        "Nothing to repair"
    };
    let (objects, revisions) = (
        count(repair.objects, "object"),
        count(repair.revisions.len(), "revision"),
    );
    text + &format!("{verdict}: the app has {objects} and {revisions}.\n")
}

/// With `to_helm`, the objects become a release; otherwise no one's.
pub async fn let_go(args: args::LetGo, to_helm: bool, session: &Session) -> Result<()> {
    let deployer = session.deployer(&args.app.name).await?;
    let (app, fate) = (
        &deployer.store.app,
        if to_helm { "to Helm" } else { "in the cluster" },
    );
    operated::refuse(&deployer.store, args.locking.dangerous_override_operator).await?;
    if !session.yes {
        session.events.note(format!(
            "this deletes the records and the history of app {} of namespace {}, and leaves its objects {fate}",
            app.name, app.namespace
        ));
        confirm(session.json)?;
    }
    let lock = args.locking.options();
    let objects = match to_helm {
        true => {
            deployer
                .give_back(&lock, belay_takeover::helm::give_back)
                .await?
        }
        false => deployer.forget(&lock).await?,
    };
    show::data(
        session.json,
        json!({"app": app, "objects": objects}),
        || {
            format!(
                "Forgot app {}, and left {} {fate}.\n",
                app.name,
                count(objects, "object")
            )
        },
    )
}

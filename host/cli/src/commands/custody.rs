//! The commands that change whose an app's objects are, and none of the objects: `repair`, `forget` and `give-back`.

use anyhow::Result;
use belay_cluster::records::App;
use belay_manifest::{count, printable};
use belay_pipeline::apps::Repair;
use belay_takeover::helm;
use serde_json::json;

use super::operated;
use super::run::confirm;
use crate::{Session, args, show};

pub async fn repair(args: args::Repair, session: &Session) -> Result<()> {
    let deployer = session.deployer(&args.app.name).await?;
    let lock = args.locking.options();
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
    session.show(result, || match goes_ahead {
        true => format!("Repaired the records of app {}.\n", args.app.name),
        false => String::new(),
    })
}

fn findings(repair: &Repair) -> String {
    let line = |word: &str, text: String| format!("{word:<8} {}\n", printable(&text));
    let mut text = String::from_iter(repair.faults.iter().map(|it| line("fault", it.clone())));
    text.extend(repair.found.iter().map(|id| line("found", id.to_string())));
    let why = "someone else has put the app's label on it";
    let stranger = |id| line("ignored", format!("{id} ({why})"));
    text.extend(repair.strangers.iter().map(stranger));
    let verdict = if repair.is_needed() {
        "After the repair"
    } else {
        "Nothing to repair"
    };
    let objects = count(repair.objects, "object");
    let revisions = count(repair.revisions.len(), "revision");
    text + &format!("{verdict}: the app has {objects} and {revisions}.\n")
}

/// With `to_helm`, the objects become a release; otherwise no one's.
pub async fn let_go(args: args::LetGo, to_helm: bool, session: &Session) -> Result<()> {
    let deployer = session.deployer(&args.app.name).await?;
    let app @ App { name, namespace } = &deployer.store.app;
    let fate = if to_helm { "to Helm" } else { "in the cluster" };
    operated::refuse(&deployer.store, args.locking.dangerous_override_operator).await?;
    session.confirm(format!(
"this deletes the records and the history of app {name} of namespace {namespace}, and leaves its objects {fate}"
))?;
    let lock = args.locking.options();
    let objects = match to_helm {
        true => deployer.give_back(&lock, helm::give_back).await?,
        false => deployer.forget(&lock).await?,
    };
    let left = count(objects, "object");
    let line = format!("Forgot app {name}, and left {left} {fate}.");
    session.show_line(json!({"app": app, "objects": objects}), &line)
}

//! The commands that plan or run: `deploy`, `diff`, `delete`, `rollback` and `wait`.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use belay_cluster::records::Store;
use belay_engine::Plan;
use belay_pipeline::{Deployer, SavedPlan, Survey, Wanted, apps};
use belay_report::{Diffs, Ending};
use belay_spec::{AppSpec, Target};
use serde_json::{Value, json};

use super::described::Described;
use super::options;
use super::run::Exit;
use crate::args::{self, DeleteFlags, DeployFlags, Filters, SafetyFlags, TransformFlags};
use crate::{Session, show};

pub async fn deploy(args: args::Deploy, session: &Session) -> Result<Exit> {
    let (name, flags) = (args.app.as_deref(), &args.flags);
    let Some(path) = &args.plan else {
        let app = Described::read(name, args.app_file.as_deref(), &flags.input, false, session)?;
        let groups = (&flags.transform, &flags.safety, &flags.filters);
        let app = Prepared::of(app, groups, session).await?;
        return deploy_as(&app, flags, session).await;
    };
    let saved = SavedPlan::read(path)?;
    let agrees = |given: Option<&str>, planned: &str| given.is_none_or(|given| given == planned);
    let planned = saved.app.clone();
    ensure!(
        agrees(name, &planned.name) && agrees(session.given_app_namespace(), &planned.namespace),
        "the plan is for app `{}` in namespace {}",
        planned.name,
        planned.namespace
    );
    let app = Prepared {
        deployer: session.deployer_of(planned).await?,
        wanted: Wanted::Saved(Box::new(saved)),
        spec: AppSpec::default(),
    };
    deploy_as(&app, flags, session).await
}

/// An app whose input has been read.
pub struct Prepared {
    pub spec: AppSpec,
    deployer: Deployer,
    pub wanted: Wanted,
}

impl Prepared {
    pub async fn of(
        mut app: Described,
        (transform, safety, filters): (&TransformFlags, &SafetyFlags, &Filters),
        session: &Session,
    ) -> Result<Self> {
        transform.apply_to(&mut app.spec, safety, filters);
        // An App's Secrets come from the cluster, so that must be the right one. Other input is judged first.
        let early = match app.spec.resource {
            Some(_) => Some(app.deployer(session).await?),
            None => None,
        };
        let wanted = Wanted::Rendered(app.renderer(true, session).await?);
        let deployer = match early {
            Some(deployer) => deployer,
            None => app.deployer(session).await?,
        };
        Ok(Self {
            spec: app.spec,
            deployer,
            wanted,
        })
    }
}

async fn deploy_as(app: &Prepared, flags: &DeployFlags, session: &Session) -> Result<Exit> {
    let (spec, deployer) = (&app.spec, &app.deployer);
    flags.transform.warn(session);
    let options = flags.options(spec.target.clone(), spec.options.clone());
    // Renamed only after the deploy, so that a plan that is refused or declined changes nothing.
    let earlier = earlier_app(deployer, flags.transform.prev_app.as_deref(), session).await?;
    let lock = options.lock.clone();
    let run = session.run(
        "deploy",
        earlier.as_ref().unwrap_or(deployer),
        &flags.change,
    );
    let (exit, deployed) = run.carry_out(&app.wanted, options).await?;
    let unrenamed = earlier.as_ref().filter(|_| exit == Exit::Failure);
    if let (Some(earlier), None, Some(_)) = (&earlier, unrenamed, &deployed) {
        earlier.rename(&deployer.store.app, &lock).await?;
        let (from, to) = (&earlier.store.app.name, &deployer.store.app.name);
        let note = format!("app {from} is now called {to}");
        session.events.note(note);
    }
    if let Some((path, deployed)) = flags.extras.app_metadata_file_output.as_ref().zip(deployed) {
        write_metadata(path, &unrenamed.unwrap_or(deployer).store, &deployed.plan).await?;
    }
    Ok(exit)
}

/// Belay's own app called `name`, if that exists and the app of `deployer` does not.
async fn earlier_app(
    deployer: &Deployer,
    name: Option<&str>,
    session: &Session,
) -> Result<Option<Deployer>> {
    let Some(name) = name else { return Ok(None) };
    let earlier = crate::session::app(name, &deployer.store.app.namespace)?;
    let earlier = session.deployer_of(earlier).await?;
    let is_new = !deployer.store.head().await?.exists();
    Ok((is_new && earlier.store.head().await?.exists()).then_some(earlier))
}

/// In the shape of kapp's record.
pub async fn write_metadata(path: &Path, store: &Store, plan: &Plan) -> Result<()> {
    let changes = plan.changes();
    let members = changes.iter().filter(|change| !change.op.is_removal());
    let kinds = BTreeSet::from_iter(members.clone().map(|it| it.id.group_kind()));
    let kinds = Value::from_iter(kinds.iter().map(|it| json!({"Group": it.0, "Kind": it.1})));
    let namespaces = BTreeSet::from_iter(members.map(|it| match it.id.namespace.as_str() {
        "" => "(cluster)",
        name => name,
    }));
    let (key, value) = apps::label(store).await?;
    let last = apps::history(store).await?.pop();
    let last = last.map(|last| json!({"startedAt": last.when, "successful": last.outcome.is_good(), "description": last.summary, "namespaces": namespaces}));
    let record =
        json!({"labelKey": key, "labelValue": value, "lastChange": last, "usedGKs": kinds});
    let written = std::fs::write(path, format!("{record:#}\n"));
    written.with_context(|| format!("cannot write `{}`", path.display()))
}

pub async fn delete(
    name: &str,
    earlier_name: Option<&str>,
    flags: &DeleteFlags,
    session: &Session,
) -> Result<Exit> {
    flags.check()?;
    let given = belay_spec::Options {
        earlier_name: earlier_name.map(Into::into),
        ..Default::default()
    };
    let options = flags.options(Target::default(), given);
    let deployer = session.deployer(name).await?;
    let earlier = earlier_app(&deployer, earlier_name, session).await?;
    let deployer = earlier.unwrap_or(deployer);
    let run = session.run("delete", &deployer, &flags.change);
    Ok(run.carry_out(&Wanted::Deleted, options).await?.0)
}

pub async fn rollback(args: args::Rollback, session: &Session) -> Result<Exit> {
    let deployer = &session.deployer(&args.app.name).await?;
    let mut options = args.change.options(Target::default(), args.safety.layer());
    args.safety.add_to(&mut options.planning);
    let wanted = Wanted::Revision(args.revision);
    let run = session.run("rollback", deployer, &args.change);
    Ok(run.carry_out(&wanted, options).await?.0)
}

pub async fn diff(args: args::Diff, session: &Session) -> Result<Exit> {
    let (name, file) = (args.app.as_deref(), args.app_file.as_deref());
    // A saved plan is deployed, so it is made from what a deploy would fetch.
    let app = Described::read(name, file, &args.input, args.out.is_none(), session)?;
    let app = Prepared::of(app, (&args.transform, &args.safety, &args.filters), session).await?;
    let earlier = earlier_app(&app.deployer, args.transform.prev_app.as_deref(), session).await?;
    let deployer = earlier.unwrap_or(app.deployer);
    let mut planning = options::of(app.spec.target, app.spec.options).planning;
    args.safety.add_to(&mut planning);
    args.transform.warn(session);
    args.transform.add_to(&mut planning);
    let view = args.display.view(&deployer, Diffs::All, &mut planning);
    let plan = deployer.preview(&app.wanted, &planning).await?;
    if let Some(path) = &args.out {
        SavedPlan::of(&plan, &deployer.store, &planning)?.write(path)?;
        let path = path.display();
        let note = format!("saved the plan to {path}; it holds the app's Secrets");
        session.events.note(note);
    }
    args.display.show(&plan, &view, args.format, session)
}

pub async fn wait(args: args::Wait, session: &Session) -> Result<Exit> {
    let started = Instant::now();
    let deployer = session.deployer(&args.app.name).await?;
    let Survey {
        engine,
        plan,
        chain,
    } = deployer.survey(None, &Default::default()).await?;
    let options = options::of(Target::default(), args.waiting.layer());
    let summary = engine.run(&plan, None, &chain, &options.run).await?;
    // Long enough to outlast a holder that has died.
    let locking = crate::session::lock_options(2 * belay_cluster::records::EXPIRE_AFTER, false);
    if let Err(error) = deployer.record_wait(&plan, &summary, &locking).await
        && !summary.outcome.is_good()
    {
        (session.events).warn(format!("the revision is not marked as failed: {error:#}"));
    }
    session.progress.clear();
    let ending = Ending {
        action: "wait",
        summary: &summary,
        plan: None,
        notes: &[],
        rollback: None,
        took: started.elapsed(),
    };
    show::ending(&ending, session.json)?;
    Ok(if summary.outcome.is_good() {
        Exit::Success
    } else {
        Exit::Failure
    })
}

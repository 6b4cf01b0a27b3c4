//! `belay package installed`.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use belay_manifest::Object;
use belay_operator::packaging::{INSTALL, value_secrets};
use belay_pipeline::input::Content;
use belay_report::Table;
use serde_json::json;

use super::account::Account;
use super::install;
use super::resource::{self, Resource, description, details};
use crate::Session;
use crate::args::{InstallAction, InstalledPackages};

pub async fn run(command: InstalledPackages, session: &Session) -> Result<()> {
    match command {
        InstalledPackages::List(place) => {
            let all = resource::list(INSTALL, &place, session).await?;
            session.show(json!({"installs": all}), || {
                let mut table = Table::new(["NAMESPACE", "NAME", "PACKAGE", "VERSION", "STATUS"]);
                for it in &all {
                    let package = it.text(&["spec", "packageRef", "refName"]);
                    let version = it.text(&["status", "lastAttemptedVersion"]);
                    table.row([it.namespace(), it.name(), package, version, description(it)]);
                }
                table.text()
            })
        }
        InstalledPackages::Get {
            install,
            values_file_output,
        } => {
            let install = Resource::new(INSTALL, &install.name, session).await?;
            let live = install.get().await?;
            if let Some(path) = values_file_output {
                write_values(&install, &live, &path).await?;
            }
            session.show(live.0.clone(), || describe(&live))
        }
        InstalledPackages::Status(args) => {
            let install = Resource::new(INSTALL, &args.install.name, session).await?;
            let live = install.get().await?;
            match args.waiting.wait {
                true => install.see_through(live, &args.waiting).await,
                false => session.show(live.0.clone(), || describe(&live)),
            }
        }
        InstalledPackages::Create(args) => install::run(args, false, session).await,
        InstalledPackages::Update(args) => install::run(args, true, session).await,
        InstalledPackages::Pause(args) => {
            let install = Resource::new(INSTALL, &args.name, session).await?;
            let paused = install.patch_spec(json!({"paused": true})).await?;
            install.report(paused.0, "is paused")
        }
        InstalledPackages::Kick(args) => {
            let install = Resource::new(INSTALL, &args.install.name, session).await?;
            install.kick(&args.waiting).await
        }
        InstalledPackages::Delete { action, noop } => delete(&action, noop, session).await,
    }
}

fn describe(install: &Object) -> String {
    let (spec, status) = (&install.0["spec"], &install.0["status"]);
    let package = &spec["packageRef"];
    details(&[
        ("Name", &install.name().into()),
        ("Namespace", &install.namespace().into()),
        ("Package", &package["refName"]),
        ("Constraints", &package["versionSelection"]["constraints"]),
        ("Version", &status["lastAttemptedVersion"]),
        ("Account", &spec["serviceAccountName"]),
        ("Values", &value_secrets(install).into()),
        ("Status", &description(install).into()),
        ("Error", &status["usefulErrorMessage"]),
    ])
}

async fn write_values(install: &Resource<'_>, live: &Object, path: &Path) -> Result<()> {
    let mut documents = Vec::new();
    for name in value_secrets(live) {
        let secret = install.secret(name).await?;
        let secret = secret.with_context(|| format!("Secret `{name}` does not exist"))?;
        documents.extend(Content::of(&secret)?.data.into_values());
    }
    let file = std::fs::File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path);
    let written = file.and_then(|mut file| file.write_all(&documents.join(&b"\n---\n"[..])));
    written.with_context(|| format!("cannot write `{}`", path.display()))
}

async fn delete(args: &InstallAction, noop: bool, session: &Session) -> Result<()> {
    let install = Resource::new(INSTALL, &args.install.name, session).await?;
    let mut live = install.get().await?;
    let leaves = noop || live.0["spec"]["noopDelete"] == true;
    let (name, rest) = (install.name, if leaves { ", and leaves" } else { " and" });
    let what = format!("This deletes the install {name}{rest} what it has deployed.");
    install.confirm(&what)?;
    if noop {
        live = install.patch_spec(json!({"noopDelete": true})).await?;
    }
    let is_gone = install.delete(&live, &args.waiting).await?;
    let admin = Account::of(&install);
    let is_admin = live.text(&["spec", "serviceAccountName"]) == admin.account.name();
    match (is_admin, is_gone) {
        (true, true) => admin.remove(&install).await?,
        (true, false) => session.events.warn(format!(
            "deleting needs {} and {}; remove them afterwards",
            admin.account.id(),
            admin.binding.id()
        )),
        (false, _) => {}
    }
    install.report_deleted(is_gone)
}

//! `belay package install`.
//!
//! New values go into a new Secret, so that they and a new version take effect in one write.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use belay_cluster::Mode;
use belay_manifest::{Object, Reader, decode};
use belay_operator::Kind;
use belay_operator::packaging::{
    DOWNGRADABLE, INSTALL, PACKAGE, owner_reference, value_secrets, version_of,
};
use belay_pipeline::Decryptor;
use belay_pipeline::input::Content;
use belay_spec::Semver;
use serde_json::{Map, Value, json};

use super::account::Account;
use super::available::look;
use super::resource::Resource;
use crate::Session;
use crate::args::PackageInstall;

const OVERLAYS: &str = "ext.packaging.carvel.dev/ytt-paths-from-secret-name.kctrl-ytt-overlays";
/// On a Secret that this command made: the install's UID.
const MADE_FOR: &str = "belay.dev/package-install";
/// The value of [`DOWNGRADABLE`] that tells the flag's from a user's own.
const BY_FLAG: &str = "--allow-downgrade";
/// What a Secret can hold.
const MAX_BYTES: u64 = 1 << 20;

pub async fn run(args: PackageInstall, must_exist: bool, session: &Session) -> Result<()> {
    let install = Resource::new(INSTALL, &args.action.install.name, session).await?;
    let values = read_values(&args.values_file, &Decryptor::of_user(&session.plugins()?))?;
    let overlays = read_overlays(&args.ytt_overlay_file)?;
    let before = install.to_edit(must_exist).await?;
    let mut after = before.clone();
    choose_package(&mut after, &args, &install).await?;

    let mut secrets = Vec::new();
    let earlier = before.at(&["spec", "values"])[0]["secretRef"]["name"].as_str();
    // Manifests that are printed stand alone, and are the same each time.
    let (is_real, suffix) = match args.dry_run {
        true => (false, String::new()),
        false => (true, format!("-{:08x}", fastrand::u32(..))),
    };
    let [for_values, for_overlays] =
        ["values", "overlays"].map(|it| format!("{}-{it}{suffix}", install.name));
    let earlier = earlier.filter(|_| is_real);
    if let Some(name) = secret_for(&install, for_values, values, earlier, &mut secrets).await? {
        after.set(&["spec", "values"], json!([{"secretRef": {"name": name}}]));
    } else if !args.values {
        after.remove(&["spec", "values"]);
    }
    let earlier = before.annotation(OVERLAYS).filter(|_| is_real);
    if let Some(name) = secret_for(&install, for_overlays, overlays, earlier, &mut secrets).await? {
        after.set(&["metadata", "annotations", OVERLAYS], name);
    } else if !args.ytt_overlays {
        after.remove(&["metadata", "annotations", OVERLAYS]);
    }
    let has_identity = ["serviceAccountName", "cluster"].map(|it| !before.0["spec"][it].is_null());
    let named = args.service_account_name.as_deref();
    let admin = (!has_identity.contains(&true) && named.is_none()).then(|| Account::of(&install));
    if let Some(name) = named.or(admin.as_ref().map(|it| it.account.name())) {
        after.set(&["spec", "serviceAccountName"], name);
    }
    if args.dry_run {
        after.remove(&["metadata", "uid"]);
        let access = admin.iter().flat_map(|it| [&it.account, &it.binding]);
        return session.show_manifests(access.chain(&secrets).chain([&after]));
    }
    let (cluster, scope) = (install.cluster, Kind::SECRET.scope(install.namespace));

    if before.uid().is_empty() {
        // What the server refuses must not leave an account or a Secret behind.
        let installs = INSTALL.scope(install.namespace);
        cluster.create(&installs, &after, Mode::DryRun).await?;
    }
    if let Some(admin) = admin {
        install.confirm(&format!(
            "Without --service-account-name, this makes the account {} a cluster admin, and the package gets its permissions.",
            admin.account.name()
        ))?;
        admin.make(&install).await?;
    }
    for secret in &secrets {
        cluster.create(&scope, secret, Mode::Write).await?;
    }
    let stored = install.store(&before, &after).await?;
    let owned = json!({"metadata": {"labels": {MADE_FOR: stored.uid()}, "ownerReferences": [owner_reference(&stored)]}});
    for secret in &secrets {
        cluster.merge_patch(&scope, secret.name(), &owned).await?;
    }
    let uid = stored.uid().to_owned();
    install.see_through(stored, &args.action.waiting).await?;
    // Until a run has succeeded, the App may still read the earlier ones.
    let is_replaced = args.action.waiting.wait && !before.uid().is_empty();
    if is_replaced && let Err(error) = remove_unused(&install, &uid).await {
        let warning = format!("earlier values are left behind: {error}");
        session.events.warn(warning);
    }
    Ok(())
}

async fn choose_package(
    object: &mut Object,
    args: &PackageInstall,
    install: &Resource<'_>,
) -> Result<()> {
    let earlier = object.at(&["spec", "packageRef", "refName"]).as_str();
    let name = args.package.as_deref().or(earlier);
    let name = String::from(name.context("name the package with --package")?);
    let mut semver = Semver::default();
    let constraints = ["spec", "packageRef", "versionSelection", "constraints"];
    if let Some(version) = &args.version {
        semver.constraints.clone_from(version);
        semver.check().map_err(Error::msg).context("--version")?;
        object.set(&constraints, version.as_str());
    } else if earlier != Some(&name) {
        let (namespace, session) = (install.namespace, install.session);
        let packages = look(PACKAGE, Some(&name), namespace, &args.global, session).await?;
        ensure!(
            !packages.is_empty(),
            "there is no package {name} for namespace {namespace}"
        );
        let offered = Vec::from_iter(packages.iter().map(version_of));
        object.set(&constraints, semver.choose(&offered).map_err(Error::msg)?);
    }
    object.set(&["spec", "packageRef", "refName"], name);
    match (args.allow_downgrade, object.annotation(DOWNGRADABLE)) {
        (true, None) => object.set(&["metadata", "annotations", DOWNGRADABLE], BY_FLAG),
        (false, Some(BY_FLAG)) => drop(object.remove(&["metadata", "annotations", DOWNGRADABLE])),
        _ => {}
    }
    Ok(())
}

fn read(path: &Path) -> Result<String> {
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    let read = match name.as_str() {
        "-" => std::io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes),
        _ => {
            std::fs::File::open(path).and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        }
    };
    let size = read.with_context(|| format!("cannot read `{name}`"))?;
    ensure!(
        size as u64 <= MAX_BYTES,
        "`{name}` is larger than the 1 MiB that a Secret can hold"
    );
    Ok(decode(&name, &bytes)?.into_owned())
}

/// Keys are read in their order, so they are numbered.
fn read_values(paths: &[PathBuf], decryptor: &Decryptor) -> Result<Map<String, Value>> {
    let mut keys = Map::new();
    for (index, path) in paths.iter().enumerate() {
        let name = path.display().to_string();
        let bytes = decryptor.file(&name, read(path)?.into())?;
        let text = decode(&name, &bytes)?;
        for (origin, values) in Reader::new(false).located_values(&name, &text)? {
            ensure!(
                values.is_object() || values.is_null(),
                "{origin}: values must be a YAML mapping"
            );
        }
        keys.insert(format!("{index:03}-values.yaml"), text.into());
    }
    Ok(keys)
}

fn read_overlays(paths: &[PathBuf]) -> Result<Map<String, Value>> {
    let mut keys = Map::new();
    for path in paths {
        let known = keys.len();
        for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
            let entry = entry?;
            let is_yaml = entry.path().extension().is_some_and(|it| {
                it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml")
            });
            if !entry.path().is_dir() && (is_yaml || entry.depth() == 0) {
                let key = format!("{:03}-overlay.yaml", keys.len());
                keys.insert(key, read(entry.path())?.into());
            }
        }
        ensure!(
            keys.len() > known,
            "`{}` holds no YAML file",
            path.display()
        );
    }
    Ok(keys)
}

/// The name of a Secret that holds `keys`, if there are any: `earlier`, or one that is added to `new`.
async fn secret_for(
    install: &Resource<'_>,
    name: String,
    keys: Map<String, Value>,
    earlier: Option<&str>,
    new: &mut Vec<Object>,
) -> Result<Option<String>> {
    if keys.is_empty() {
        return Ok(None);
    }
    let secret = Kind::SECRET.object(install.namespace, &name, json!({"stringData": keys}));
    if let Some(earlier) = earlier
        && let Some(live) = install.secret(earlier).await?
        && Content::of(&live)?.data == Content::of(&secret)?.data
    {
        return Ok(Some(earlier.into()));
    }
    new.push(secret);
    Ok(Some(name))
}

async fn remove_unused(install: &Resource<'_>, uid: &str) -> Result<()> {
    let scope = Kind::SECRET.scope(install.namespace);
    let labelled = scope.labelled(format!("{MADE_FOR}={uid}"));
    let made = install.cluster.list_metadata(&labelled).await?;
    let now = install.get().await?;
    let mut used = value_secrets(&now);
    used.extend(now.annotation(OVERLAYS));
    for secret in made.iter().filter(|it| !used.contains(&it.name())) {
        install.cluster.delete_unchanged(&scope, secret).await?;
    }
    Ok(())
}

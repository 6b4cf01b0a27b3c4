//! `plugin push`, `plugin install` and `plugin remove`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use belay_author::{Candidate, Installed, Store};
use belay_fetch::oci::{Client, DockerFiles};
use belay_manifest::printable;
use belay_sandbox::Origin;
use serde_json::json;

use crate::Session;
use crate::args::{PluginInstall, PluginPush, PluginRegistry};

pub async fn push(args: PluginPush, session: &Session) -> Result<()> {
    let (file, reference) = args.file_and_reference();
    let (reference, client) = (reference.parse()?, args.registry.client()?);
    let file = match file {
        Some(file) => file.into(),
        None => belay_author::build(Path::new("."), session.json)?.path,
    };
    let (pushed, digest) = belay_author::push(&client, &file, &reference).await?;
    let result = json!({"reference": pushed.to_string(), "digest": digest});
    session.show(result, || format!("{pushed}\n"))
}

pub async fn install(args: PluginInstall, session: &Session) -> Result<()> {
    let store = Store::at(session.given_plugin_dir())?;
    let candidate = candidate(&args).await?;
    let name = args.name.unwrap_or_else(|| candidate.name.clone());
    let Installed {
        path,
        digest,
        receipt,
    } = store.install(&name, candidate, args.replace)?;

    // The plugin is in place, whatever may be wrong with other directories.
    if let Ok(plugins) = session.plugins()
        && let Ok((winner, _)) = plugins.get(&name)
        && *winner.origin() != Origin::File(path.clone())
    {
        (session.events).warn(format!("{} comes first, and hides it", winner.origin()));
    }
    let path = path.to_string_lossy();
    let result = json!({
        "name": name,
        "path": path,
        "digest": digest,
        "reference": receipt.as_ref().map(|receipt| &receipt.reference),
        "key": receipt.as_ref().and_then(|receipt| receipt.key.as_ref()),
    });
    session.show(result, || {
        let from = receipt.as_ref().map_or(String::new(), |receipt| {
            let signature = receipt.key.as_ref().map_or("not checked", |_| "verified");
            format!("from {} (signature {signature})\n", receipt.reference)
        });
        format!("installed {name} as {}\n{from}", printable(&path))
    })
}

async fn candidate(args: &PluginInstall) -> Result<Candidate> {
    let source = args.source.as_str();
    if source.to_ascii_lowercase().ends_with(".wasm") && !source.starts_with("oci://") {
        ensure!(
            args.key.is_none() && args.keyless.cosign_issuer.is_none(),
            "a signature or --key verifies a plugin in a registry, and `{source}` is a file"
        );
        return Candidate::read(source.as_ref());
    }
    let cosigners = args.keyless.cosigners(args.key.as_slice())?;
    let signers = belay_pipeline::input::signers(&cosigners, args.keyless.root()?.as_ref())?;
    Candidate::pull(&args.registry.client()?, &source.parse()?, &signers).await
}

pub fn remove(name: &str, session: &Session) -> Result<()> {
    let path = Store::at(session.given_plugin_dir())?.remove(name)?;
    let path = path.to_string_lossy();
    session.show(json!({"name": name, "path": path}), || {
        format!("removed {}\n", printable(&path))
    })
}

impl PluginRegistry {
    fn client(&self) -> Result<Client> {
        Ok(Client {
            plain_http: self.plain_http,
            authorities: self.ca_file.as_deref().map(read).transpose()?,
            ..Client::new(DockerFiles::of_user())
        })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    belay_budget::read_file(path).with_context(|| format!("cannot read `{}`", path.display()))
}

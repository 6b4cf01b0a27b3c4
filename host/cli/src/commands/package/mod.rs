//! `belay package`. It writes Carvel's resources, and the operator does the rest.

mod account;
mod available;
mod install;
mod installed;
mod repository;
mod resource;

use anyhow::Result;

use crate::Session;
use crate::args::Package;

const NOT_SERVED: &str =
    "the cluster does not serve packages; run `belay operator install --carvel --image IMAGE`";

pub async fn run(command: Package, session: &Session) -> Result<()> {
    let result = match command {
        Package::Available(command) => available::run(command, session).await,
        Package::Install(args) => install::run(args, false, session).await,
        Package::Installed(command) => installed::run(command, session).await,
        Package::Repository(command) => repository::run(command, session).await,
    };
    // A missing object is named as such, so this is a missing kind.
    result.map_err(|error| {
        let refusal = error.downcast_ref().and_then(belay_cluster::Error::refusal);
        match refusal.is_some_and(|it| it.code == 404 && !it.message.contains('"')) {
            true => error.context(NOT_SERVED),
            false => error,
        }
    })
}

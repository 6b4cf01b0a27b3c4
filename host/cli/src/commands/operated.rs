//! Keeps the command line from changing an app that an operator would at once change back.

use anyhow::{Result, bail};
use belay_cluster::records::Store;
use belay_operator::steer::{Owner, owner};

const ANYWAY: &str = "--dangerous-override-operator goes ahead all the same";

pub async fn refuse(store: &Store, is_overridden: bool) -> Result<()> {
    if is_overridden {
        return Ok(());
    }
    let app = &store.app.name;
    match owner(store).await? {
        None => Ok(()),
        Some(Owner::Running { namespace, name }) => bail!(
            "the operator deploys app `{app}` for the App `{name}` of namespace {namespace}, and would undo this\n\
             Change the App, go back with `belay app rollback {name} -n {namespace}`, \
             or first stop it with `belay app pause {name} -n {namespace}`"
        ),
        Some(Owner::Unseen { namespace, name }) => bail!(
            "an operator deployed app `{app}` for the App `{name}` of namespace {namespace}, which cannot be read from here\n\
             Unless that is paused or gone, it will undo this; {ANYWAY}"
        ),
    }
}

//! A reader for Helmfile's states, which makes an app of each release.
//!
//! `walk` visits the states, `state` loads each with its environment, and `release` turns a
//! release into an app. `manifests` is a templater for the steps that no other one has.
//!
//! A fault that concerns one release is that app's error, so that the others can go on.

mod files;
mod getter;
mod manifests;
mod node;
mod options;
mod references;
mod release;
mod state;
mod template;
mod values;
mod walk;

use belay_sdk::Failure;
use belay_sdk::read::{ReadRequest, ReadResponse};
use belay_sdk::template::Host;

pub use manifests::render;

use files::Files;
use options::Options;

type Result<T, E = Failure> = std::result::Result<T, E>;

belay_sdk::export_reader!(
    read,
    markers: ["helmfile*", "*.yaml.gotmpl", "*.yml.gotmpl"],
    signatures: ["\nreleases:", "\nhelmfiles:", "\nhelmDefaults:"],
);
belay_sdk::export_templater!(render, takes_values: false);

/// The apps of the states at the request's entry.
pub fn read(request: &ReadRequest, host: &mut dyn Host) -> Result<ReadResponse> {
    let mut files = Files::new(request, host)?;
    let options = Options::of(request, &mut files)?;
    walk::stack(request, &options, &mut files).map(|it| ReadResponse::stack(&it))
}

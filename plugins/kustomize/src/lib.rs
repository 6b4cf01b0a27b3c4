//! A templater that builds kustomizations, and gives the objects that Kustomize 5.8 gives.
//!
//! That includes Kustomize's surprises, which get a warning: a kustomization that is
//! deployed today must not change when Belay takes over.

mod build;
mod chain;
mod charts;
mod fields;
mod files;
mod generate;
mod hash;
mod id;
mod kustomization;
mod output;
mod patch;
mod provenance;
mod remote;
mod replace;
mod resource;
mod resources;
mod schema;
mod selector;
mod setting;
mod sort;
mod source;
mod transform;
mod yaml;

use belay_sdk::Failure;
use belay_sdk::template::{
    EntryKind, Host, Input, Manifests, RenderRequest, RenderResponse, TextFile,
};

use crate::build::Builder;
use crate::chain::Previous;
use crate::charts::Releases;
use crate::files::{Directory, Files};
use crate::kustomization::Kustomization;
use crate::sort::Order;

type Result<T, E = Failure> = std::result::Result<T, E>;

const MARKERS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

belay_sdk::export_templater!(render, markers: MARKERS, takes_values: false);

/// Builds each input that is a kustomization. Other files go on unchanged, after those.
pub fn render(request: &RenderRequest, host: &mut dyn Host) -> Result<RenderResponse> {
    if !request.values.is_empty() {
        return Err(Failure::new(
            "kustomize takes no values; to fill in placeholders, follow it with `-t subst`",
        ));
    }
    let is_root_only = is_root_only(request)?;
    let (mut directories, mut plain) = (Vec::new(), Vec::new());
    for input in &request.inputs {
        match directory_of(input) {
            Some(directory) => directories.push(directory),
            None => {
                let source = files::decode(input.name.clone(), host.read(&input.path)?);
                plain.push(TextFile::new(
                    &input.name,
                    source.map_err(Failure::new)?.text(),
                ));
            }
        }
    }
    match (directories.len(), &request.previous) {
        (0, None) => {
            return Err(Failure::new(
                "kustomize needs a directory with a kustomization.yaml",
            ));
        }
        (0 | 2.., Some(_)) => {
            return Err(Failure::new(
                "to patch the previous templater's output, give one kustomization: -f kustomize:DIRECTORY",
            ));
        }
        _ => {}
    }
    let (mut files, mut manifests) = (Files::new(host, is_root_only), Manifests::default());
    let mut releases = Releases::new(request);
    for directory in directories {
        build(
            &mut files,
            &mut releases,
            directory,
            request.previous.as_deref(),
            &mut manifests,
        )?;
    }
    manifests.extend(plain);
    Ok(manifests.into())
}

fn is_root_only(request: &RenderRequest) -> Result<bool> {
    (request.options.iter()).try_fold(true, |_, option| {
        match (option.key.as_str(), option.value.as_str()) {
            ("loadRestrictor", "LoadRestrictionsRootOnly") => Ok(true),
            ("loadRestrictor", "LoadRestrictionsNone") => Ok(false),
            ("loadRestrictor", _) => Err(Failure::new(
                "`loadRestrictor` must be LoadRestrictionsRootOnly or LoadRestrictionsNone",
            )),
            (key, _) => Err(Failure::new(format!(
                "unknown option `{key}`: kustomize has only `loadRestrictor`"
            ))),
        }
    })
}

/// Naming a kustomization file is the same as naming its directory.
fn directory_of(input: &Input) -> Option<Directory> {
    let is_kustomization = MARKERS.contains(&input.path.rsplit('/').next()?);
    match input.kind {
        EntryKind::Directory => Some(Directory::new(&input.path, &input.name)),
        EntryKind::File => is_kustomization.then(|| {
            Directory::new(
                &files::join(&input.path, ".."),
                &files::join(&input.name, ".."),
            )
        }),
    }
}

fn build(
    files: &mut Files,
    releases: &mut Releases,
    directory: Directory,
    previous: Option<&[TextFile]>,
    manifests: &mut Manifests,
) -> Result<()> {
    let (source, file_name) = files.kustomization(&directory).map_err(Failure::new)?;
    let top = Kustomization::parse(source, file_name, directory)?;
    top.check_not_empty()?;
    let order = match top.get("sortOptions") {
        options if options.is_set() => Order::parse(options)?,
        // Hooks of equal weight run in the order that their templater gave them.
        _ => previous.is_none().then(Order::legacy),
    };
    let builder = Builder::new(files, releases, &top)?;
    let previous = Previous::read(previous.unwrap_or_default(), builder.schema())?;
    let mut resources = builder.run(&top, previous.resources)?;
    resources.iter_mut().for_each(chain::restore_annotations);
    if let Some(order) = order {
        order.sort(&mut resources);
    }
    output::write(resources, manifests)?;
    manifests.extend(previous.others);
    Ok(())
}

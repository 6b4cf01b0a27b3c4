//! A templater that decrypts SOPS files for the templaters after it.
//!
//! Each `NAME.sops.yaml` becomes `NAME.yaml`, with its order and comments kept. The host also
//! calls it with the option `inPlace`, for any other file that it finds to be encrypted.

mod data_key;
mod decrypt;
mod keys;
mod lines;
mod metadata;
mod outline;
mod placeholder;
mod sealed;
mod shamir;
mod ssh_rsa;

use belay_sdk::Failure;
use belay_sdk::template::{EntryKind, FileChange, Host, Input, RenderRequest, RenderResponse};

use crate::data_key::Opener;

/// Ends a walk that a link to a parent directory would make endless.
const MAX_DEPTH: usize = 64;

belay_sdk::export_templater!(render, takes_values: false);

/// A file that is an input by itself keeps its name, since later steps know it by that.
pub fn render(request: &RenderRequest, host: &mut dyn Host) -> Result<RenderResponse, Failure> {
    let is_in_place = matches!(&request.options[..], [only] if only.key == "inPlace");
    if !(is_in_place || request.options.is_empty()) || !request.values.is_empty() {
        return Err(Failure::new("sops takes no options and no values"));
    }
    if request.previous.is_some() {
        return Err(Failure::new(
            "sops decrypts files, so it comes before the templaters that render",
        ));
    }
    let mut opener = Opener::new(&request.secrets, host);
    let (mut changes, mut open) = (
        Vec::new(),
        Vec::from_iter(request.inputs.iter().map(|it| (it.clone(), 0))),
    );
    while let Some((Input { path, name, kind }, depth)) = open.pop() {
        if kind == EntryKind::Directory {
            if depth > MAX_DEPTH {
                return Err(Failure::new(format!(
                    "`{name}` is more than {MAX_DEPTH} directories deep"
                )));
            }
            for entry in host.list(&path)? {
                let [path, name] = [&path, &name].map(|it| format!("{it}/{}", entry.name));
                let kind = entry.kind;
                open.push((Input { path, name, kind }, depth + 1));
            }
        } else if let Some(plain) = plain_name(&path).or(is_in_place.then(|| path.clone())) {
            let bytes = host.read(&path)?;
            let text =
                belay_yaml::decode(&name, &bytes).map_err(|it| Failure::new(it.to_string()))?;
            let data = Some(decrypt::file(&name, &text, &mut opener, host)?);
            if depth == 0 {
                changes.push(FileChange { path, data });
            } else {
                changes.extend([
                    FileChange { path, data: None },
                    FileChange { path: plain, data },
                ]);
            }
        }
    }
    Ok(RenderResponse::tree(changes))
}

/// `.sops.yaml` by itself is the configuration of sops.
fn plain_name(path: &str) -> Option<String> {
    let (rest, extension) = path.rsplit_once('.')?;
    let (stem, mark) = rest.rsplit_once('.')?;
    let is_yaml = ["yaml", "yml"]
        .iter()
        .any(|it| extension.eq_ignore_ascii_case(it));
    let has_name = !stem.is_empty() && !stem.ends_with('/');
    (is_yaml && has_name && mark.eq_ignore_ascii_case("sops"))
        .then(|| format!("{stem}.{extension}"))
}

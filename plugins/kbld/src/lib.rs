//! A templater that pins images to digests, as kbld does. It builds none.

mod config;
mod inputs;
mod search;

use belay_sdk::Failure;
use belay_sdk::template::{Host, RenderRequest, RenderResponse, Setting, TextFile};
use belay_yaml::{InputError, Reader, to_yaml};

use crate::config::Config;

belay_sdk::export_templater!(render, takes_values: false);

/// Renders the previous step's output, then the inputs. kbld's own documents and image
/// locks among them are used up.
pub fn render(request: &RenderRequest, host: &mut dyn Host) -> Result<RenderResponse, Failure> {
    let resolves = resolves(&request.options)?;
    if !request.values.is_empty() {
        return Err(Failure::new("kbld takes no values"));
    }
    let (mut config, mut reader, mut files) = (Config::default(), Reader::new(false), Vec::new());
    for file in inputs::read(request, host)? {
        let (mut kept, mut is_changed) = (Vec::new(), false);
        for (origin, document) in reader
            .located_values(&file.name, &file.text)
            .map_err(located)?
        {
            match config
                .take(&document)
                .map_err(|it| located(origin.error(it)))?
            {
                true => is_changed = true,
                false => kept.push((origin, document)),
            }
        }
        files.push((file, kept, is_changed));
    }
    let (rules, mut rendered) = (config.rules(), Vec::new());
    let mut pin = |image: &str| match config.replacement(image)? {
        (image, is_final) if is_final || !resolves => Ok(image.to_owned()),
        (image, _) => host.resolve_image(image).map_err(|it| it.message),
    };
    for (file, mut documents, mut is_changed) in files {
        for (origin, document) in &mut documents {
            is_changed |= search::replace(document, &rules, &mut pin)
                .map_err(|it| located(origin.error(it)))?;
        }
        let written = documents
            .iter()
            .map(|(_, it)| format!("---\n{}", to_yaml(it)));
        rendered.push(match is_changed {
            true => TextFile::new(file.name, written.collect::<String>()),
            false => file,
        });
    }
    Ok(RenderResponse::manifests(rendered))
}

/// With `resolve=false`, only locks and overrides apply.
fn resolves(options: &[Setting]) -> Result<bool, Failure> {
    options
        .iter()
        .try_fold(true, |_, Setting { key, value }| match key.as_str() {
            "resolve" => (value.parse())
                .map_err(|_| Failure::new("the option `resolve` is `true` or `false`")),
            _ => Err(Failure::new(format!(
                "unknown option `{key}`: kbld has only `resolve`"
            ))),
        })
}

fn located(error: InputError) -> Failure {
    Failure::new(error.message).at(&*error.origin.file, error.origin.line)
}

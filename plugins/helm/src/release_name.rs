//! The option `name-template`, which makes the release's name as Helm's flag does.

use belay_gotemplate::functions::Library;
use belay_gotemplate::template::{Engine, Source};
use belay_gotemplate::value::Map;
use belay_sdk::Failure;
use belay_sdk::template::{Host, RenderRequest};
use bstr::ByteSlice;

use crate::functions;
use crate::settings::Settings;

const OPTION: &str = "name-template";

/// `request` with that name and without the option, if it has the option.
pub fn applied(
    request: &RenderRequest,
    host: &mut dyn Host,
) -> Result<Option<RenderRequest>, Failure> {
    let Some(template) = request.options.iter().rfind(|it| it.key == OPTION) else {
        return Ok(None);
    };
    let mut named = request.clone();
    named.options.retain(|it| it.key != OPTION);
    let (settings, extension) = (Settings::of(&named)?, functions::extension(Vec::new()));
    let mut engine = Engine::new(Library::new(host, settings.now, settings.clock, extension));
    let text = template.value.as_bytes();
    engine.add(
        OPTION,
        Source {
            file: None,
            text: text.into(),
        },
    )?;
    let (name, _) = engine.render(OPTION, Map::default().into())?;
    if !(engine.functions.finish(&[text], &[&name])).map_err(Failure::new)? {
        return applied(request, host);
    }
    named.app = name.to_str_lossy().into();
    let is_in_names =
        |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.".contains(it);
    match (1..=53).contains(&named.app.len()) && named.app.chars().all(is_in_names) {
        true => Ok(Some(named)),
        false => Err(Failure::new(format!(
            "the name template gives `{}`, but a release's name has up to 53 lower-case letters, digits, `-` and `.`",
            named.app
        ))),
    }
}

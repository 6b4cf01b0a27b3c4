//! The templater. Its one option names the step, and has the settings that the reader wrote for it.

mod finish;
mod ignore;
mod marks;
mod pack;
mod prepare;
mod selector;
mod substitute;

use std::fmt::Write;

use belay_sdk::template::{Host, RenderRequest, RenderResponse};
use belay_sdk::{Failure, Value};

pub use marks::has_mark;
pub use prepare::{EDITS, edit};

/// Runs `prepare` before `kustomize`, `pack` before `helm`, or `finish` after either.
pub fn render(request: &RenderRequest, host: &mut dyn Host) -> Result<RenderResponse, Failure> {
    let misuse = || {
        Failure::new(
            "`flux` renders only the apps of its reader; run `belay stack render -f DIRECTORY`",
        )
    };
    let [option] = request.options.as_slice() else {
        return Err(misuse());
    };
    let settings: Value = serde_json::from_str(&option.value).map_err(|_| misuse())?;
    let extra: Value = serde_json::from_str(&request.extra)?;
    match (option.key.as_str(), request.inputs.first()) {
        ("prepare", Some(root)) => prepare::run(root, &settings, host),
        ("pack", Some(input)) => pack::run(input, &settings, &extra, host),
        ("finish", _) => finish::run(request, &settings, extra["deploying"] == true, host),
        _ => Err(misuse()),
    }
}

/// JSON that means the same as YAML, which reads some characters as line breaks or refuses them.
pub fn one_line(value: &Value) -> String {
    let mut line = String::new();
    for character in value.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                let _ = write!(line, "\\u{:04x}", u32::from(character));
            }
            _ => line.push(character),
        }
    }
    line
}

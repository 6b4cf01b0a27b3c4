//! ytt as a templater, and kapp's Starlark wait rules as a wait rule.
//!
//! | Module | Job |
//! |---|---|
//! | `yaml` | the tree, and reading and writing it |
//! | `template` | YAML and text with code in it → code, and the output of running that |
//! | `dialect` | ytt's Starlark → standard Starlark |
//! | `runtime` | the evaluator, with ytt's values and built-in functions |
//! | `overlay`, `schema` | editing and checking trees |
//! | `modules` | `@ytt:` |
//! | `workspace` | files, `load`, libraries, and the order of it all |

// `starlark_value` expands to a test for an operating system that this Rust does not know.
#![allow(unexpected_cfgs)]

mod dialect;
mod error;
mod modules;
mod options;
mod overlay;
mod runtime;
mod schema;
mod template;
mod wait_rule;
mod workspace;
mod yaml;

use belay_sdk::template::{Host, Manifests, RenderRequest, RenderResponse, TextFile};
use belay_sdk::{Failure, log};

use crate::options::Options;
use crate::runtime::Machine;
use crate::workspace::{Envelope, Files, Library, Rendered};
pub use wait_rule::{check, kinds};

belay_sdk::export_templater!(render);
belay_sdk::export_rule!(check, kinds_from: kinds);

/// Renders the previous step's output together with the inputs.
pub fn render(request: &RenderRequest, host: &mut dyn Host) -> Result<RenderResponse, Failure> {
    let options = Options::parse(&request.options)?;
    let files = Files::collect(request, host, &options.file_marks)?;
    let mut library = Library {
        root: String::new(),
        settings: options.settings,
        given: Default::default(),
    };
    for layer in &request.values {
        (library.given.values).extend(Envelope::from_layer(layer, options.settings.strict)?);
    }
    let response = runtime::run(files, Some(host), |vm| {
        if options.inspect_values {
            let values = yaml::emit(&library.prepare(vm)?.values);
            let file = TextFile::new("data values", values);
            return Ok(RenderResponse::manifests(vec![file]));
        }
        let rendered = library.render(vm)?;
        for file in vm.runtime().files.unused() {
            log::warn(&format!(
                "nothing reads `{}`; to render it, use --option ytt.fileMark={}:type=yaml-template",
                file.name, file.path
            ));
        }
        Ok(manifests(&rendered, options.output_text).into())
    })?;
    Ok(response)
}

/// Each document is placed where it was written.
fn manifests(rendered: &Rendered, with_text: bool) -> Manifests {
    let (mut files, documents) = (Manifests::default(), rendered.documents.items());
    for document in documents.iter().filter(|it| !it.value.is_empty()) {
        let (name, line) = (document.pos.file().unwrap_or("ytt"), document.pos.line);
        files.add_document(name, line.max(1), &yaml::emit(&document.value));
    }
    for (name, text) in &rendered.texts {
        match with_text {
            true => files.extend([TextFile::new(name, yaml::emit(text))]),
            false => log::warn(&format!(
                "`{name}` is a text template, so its output is left out"
            )),
        }
    }
    files
}

//! Runs Helmfile's templates, in which a missing key is an error.

mod functions;
mod host;

use belay_gotemplate::functions::{Extension, Library};
use belay_gotemplate::template::{Engine, Source};
use belay_gotemplate::value::Value;
use bstr::ByteSlice;

use crate::Result;
use crate::files::{Files, Path};
use crate::node::{Node, Text};
use functions::Scope;
use host::Forgetful;

/// Functions that change a map, and ways to reach one from another text.
const CHANGING: [&str; 6] = ["set", "merge", "Merge", "tpl", "include", "template"];

/// Whether running `text` could change the values that it is given.
pub fn may_change_values(text: &str) -> bool {
    let mut actions = text.split("{{").skip(1);
    actions.any(|it| CHANGING.iter().any(|word| it.contains(word)))
}

impl Files<'_> {
    /// `directory` has the helpers, and is where relative paths start.
    pub fn render(&mut self, source: Text, directory: &Path, data: &Value) -> Result<Text> {
        if !source.text.contains("{{") {
            return Ok(source);
        }
        let helpers = self.helpers(directory)?;
        let scope = Scope::new(directory);
        let secrets = scope.secrets.clone();
        let extension = Extension {
            functions: functions::FUNCTIONS,
            state: Box::new(scope),
        };
        let mut host = Forgetful::new(self.host, &source.file);
        let library = Library::new(&mut host, self.now.clone(), self.now.clone(), extension);
        let mut engine = Engine::strict(library);
        for Text { file, text, .. } in helpers.iter().chain([&source]) {
            let text = text.as_bytes().into();
            engine.add(
                file,
                Source {
                    file: Some(file.to_string()),
                    text,
                },
            )?;
        }
        let rendered = engine.render(&source.file, data.clone());
        self.secrets.append(&mut secrets.borrow_mut());
        let (output, trace) = rendered?;
        let breaks = Vec::from_iter(source.text.as_bytes().find_iter("\n"));
        // A line counts as written where its first visible character was.
        let mut start = 0;
        let lines = output.split_inclusive(|it| *it == b'\n').map(|line| {
            let written = trace.source_of(start + line.len() - line.trim_ascii_start().len());
            start += line.len();
            breaks.partition_point(|it| *it < written) + 1
        });
        Ok(Text {
            lines: lines.collect(),
            text: output.to_str_lossy().into(),
            file: source.file,
        })
    }

    /// A file's text, rendered if its name says so.
    pub fn rendered(&mut self, path: &Path, data: &Value) -> Result<Text> {
        let text = self.text(path)?;
        match path.is_template() {
            true => self.render(text, &path.parent(), data),
            false => Ok(text),
        }
    }

    /// `text` stands at `place` in a state.
    pub fn render_field(
        &mut self,
        text: &str,
        place: &Node,
        directory: &Path,
        data: &Value,
    ) -> Result<String> {
        let rendered = self.render(Text::plain(&place.file, text), directory, data);
        rendered.map(|it| it.text).map_err(|mut failure| {
            failure.trace.retain(|it| *it.file != *place.file);
            place.blame(failure)
        })
    }
}

//! One rendered YAML document. Its text is passed on as it is unless something must change.

use belay_gotemplate::codec::yaml_write::{self, Dialect};
use belay_gotemplate::codec::{SyntaxError, yaml_read};
use belay_gotemplate::format;
use belay_gotemplate::template::Trace;
use belay_gotemplate::value::{Map, Value};
use belay_sdk::Failure;
use belay_sdk::template::TextFile;
use bstr::ByteSlice;

use crate::chart::File;

pub struct Document<'a> {
    pub origin: &'a str,
    /// Where in its template it starts.
    line: usize,
    pub kind: String,
    text: &'a str,
    /// Empty unless it had to be parsed.
    object: Map,
    is_changed: bool,
}

impl<'a> Document<'a> {
    /// Any line that starts with `---` separates documents, as in Helm.
    pub fn split(
        file: &'a File,
        output: &'a [u8],
        trace: &Trace,
        is_deploying: bool,
    ) -> Result<Vec<Self>, Failure> {
        let origin = file.origin.as_str();
        let output = str::from_utf8(output)
            .map_err(|_| Failure::new(format!("`{origin}` gives text that is not UTF-8")))?;
        let first = output.len() - output.trim_start().len();
        let separators = memchr::memmem::find_iter(output.as_bytes(), "---")
            .filter(|&at| at == first || output[..at].ends_with('\n'));
        let (mut documents, mut start, mut lines) = (Vec::new(), 0, Lines::of(&file.data));
        for end in separators.chain([output.len()]) {
            let text = output[start..end].trim_start();
            if !text.is_empty() {
                let at = end - text.len();
                // Helm takes the blank space before a separator for a part of it.
                let text = match end < output.len() {
                    true => text.trim_ascii_end(),
                    false => text,
                };
                let mut line_from =
                    |skipped| lines.at(trace.source_of(at + content_start(text, skipped)));
                let document = Self::read(origin, line_from(0), text, is_deploying);
                documents.push(document.map_err(|error| {
                    let line = output[..at].matches('\n').count() + error.line;
                    let message = format!(
                        "`{origin}` renders to invalid YAML, at line {line} of its output: {}",
                        error.message.trim_start_matches("invalid YAML: ")
                    );
                    Failure::new(message).at(origin, line_from(error.line - 1))
                })?);
            }
            start = end + "---".len();
        }
        Ok(documents)
    }

    fn read(
        origin: &'a str,
        line: usize,
        text: &'a str,
        is_deploying: bool,
    ) -> Result<Self, SyntaxError> {
        let mut document = Self {
            origin,
            line,
            kind: String::new(),
            text,
            object: Map::default(),
            is_changed: false,
        };
        // Parsing is left to the host if only the kind is needed, and that is plain to see.
        if !is_deploying
            && !text.contains("helm.sh/hook")
            && let Some(kind) = plain_kind(text)
        {
            document.kind = kind.into();
            return Ok(document);
        }
        let manifest = yaml_read::manifest(text)?;
        if let Value::Map(object) = manifest.value {
            document.kind = text_of(object.get("kind")).unwrap_or_default();
            document.object = object;
            // Charts do repeat keys. Helm lets the last win, while Belay would refuse the text.
            document.is_changed = is_deploying && manifest.repeats_a_key;
        }
        Ok(document)
    }

    pub fn name(&self) -> String {
        text_of(self.object.at_path(b"metadata.name")).unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<String> {
        text_of(
            self.object
                .get_map("metadata")?
                .get_map("annotations")?
                .get(key),
        )
    }

    /// The items of a `List`, or else the object itself.
    pub fn objects(&self) -> Vec<Map> {
        let items = (self.object.get("items")).filter(|_| self.kind.ends_with("List"));
        match items.as_ref().and_then(Value::as_list) {
            Some(items) => items.iter().filter_map(Value::as_map).cloned().collect(),
            None => vec![self.object.clone()],
        }
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        for metadata in (self.objects().iter()).filter_map(|it| it.get_map("metadata")) {
            let annotations = metadata.get_map("annotations").unwrap_or_default();
            annotations.set(key, Value::text(value));
            metadata.set("annotations", annotations);
            self.is_changed = true;
        }
    }

    pub fn into_file(self) -> Result<(TextFile, usize), Failure> {
        let file = |text: &str| (TextFile::new(self.origin, [text, "\n"].concat()), self.line);
        if !self.is_changed {
            return Ok(file(self.text));
        }
        let written = yaml_write::write(&self.object.into(), Dialect::Standard);
        let text = written.map_err(|problem| {
            Failure::new(format!(
                "cannot pass on an object from `{}`: {problem}",
                self.origin
            ))
        })?;
        Ok(file(&text))
    }
}

fn text_of(value: Option<Value>) -> Option<String> {
    let text = format::to_text(&value.filter(|value| !value.is_nil())?).ok()?;
    Some(text.to_str_lossy().into())
}

/// Where the first thing that is no comment stands, after `skipped` lines.
fn content_start(text: &str, skipped: usize) -> usize {
    let mut at = 0;
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let content = line.trim_start();
        if index >= skipped && !content.is_empty() && !content.starts_with('#') {
            return at + line.len() - content.len();
        }
        at += line.len();
    }
    0
}

/// Counts from the last offset that it was asked for, as the next is mostly near that.
struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl<'a> Lines<'a> {
    fn of(text: &'a [u8]) -> Self {
        let (offset, line) = (0, 1);
        Self { text, offset, line }
    }

    fn at(&mut self, offset: usize) -> usize {
        let offset = offset.min(self.text.len());
        let between = &self.text[offset.min(self.offset)..offset.max(self.offset)];
        let breaks = memchr::memchr_iter(b'\n', between).count();
        match offset < self.offset {
            true => self.line -= breaks,
            false => self.line += breaks,
        }
        self.offset = offset;
        self.line
    }
}

fn plain_kind(text: &str) -> Option<&str> {
    let kind = text
        .lines()
        .find_map(|line| line.strip_prefix("kind: "))?
        .trim();
    kind.bytes()
        .all(|byte| byte.is_ascii_alphanumeric())
        .then_some(kind)
}

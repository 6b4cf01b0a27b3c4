//! A file's values and its `sops` section, whatever its format.

use std::ops::Range;

use belay_sdk::Failure;
use belay_yaml::{Data, Error, Node, Options, Parser, Style};

use crate::lines;
use crate::metadata::Metadata;

pub const METADATA: &str = "sops";
const NO_ALIASES: &str = "sops writes no aliases, so this was edited by hand";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Format {
    /// Or JSON.
    #[default]
    Yaml,
    Dotenv,
    Ini,
    /// Any other file, which sops keeps whole under `data`, in JSON.
    Binary,
}

pub struct Scalar {
    pub text: String,
    pub is_plain: bool,
    pub is_key: bool,
    /// The keys that lead to it, itself included. Lists leave no trace.
    pub path: Vec<String>,
    pub range: Range<usize>,
    pub line: usize,
}

#[derive(Default)]
pub struct Outline {
    pub format: Format,
    /// In order, without those of the metadata.
    pub scalars: Vec<Scalar>,
    /// From the first `sops` section.
    pub metadata: Metadata,
    /// What to cut out to be rid of the metadata.
    pub sections: Vec<Range<usize>>,
}

impl Outline {
    pub fn of(name: &str, text: &str) -> Result<Self, Failure> {
        if let Some(outline) = lines::outline(text) {
            return Ok(outline);
        }
        let is_json = text.trim_start().starts_with('{');
        let options = Options {
            ends_last_line: true,
            ..Options::default()
        };
        let placed = |error: Error| Failure::new(error.message).at(name, error.line as usize);
        let mut outline = Self::default();
        for document in Parser::new(text, options) {
            let root = document.map_err(placed)?.root;
            // As for sops, the name says whether JSON with only `data` stands for itself.
            let is_whole =
                root.entries().len() == 2 && root.get("data").and_then(Node::text).is_some();
            if is_json && is_whole && !name.to_lowercase().ends_with(".json") {
                outline.format = Format::Binary;
            }
            outline.add(&root, text).map_err(placed)?;
        }
        Ok(outline)
    }

    fn add(&mut self, root: &Node, text: &str) -> Result<(), Error> {
        let entries = root.entries();
        for (index, entry @ [key, value]) in entries.iter().enumerate() {
            if key.text() != Some(METADATA) {
                add_entry(entry, &mut Vec::new(), &mut self.scalars)?;
                continue;
            }
            if self.sections.is_empty() {
                add_setting(value, &mut Vec::new(), &mut self.metadata)?;
            }
            let (start, end) = (key.range().start, value.range().end);
            self.sections
                .push(match (entries.get(index + 1), entries[..index].last()) {
                    (Some([next, _]), _) => start..next.range().start,
                    // With the comma before it.
                    (None, Some([_, before])) if root.style == Style::Flow => {
                        before.range().end..end
                    }
                    _ if root.style == Style::Flow => start..end,
                    _ => start..text[end..].find('\n').map_or(text.len(), |at| end + at + 1),
                });
        }
        Ok(())
    }
}

fn add_setting(node: &Node, path: &mut Vec<String>, metadata: &mut Metadata) -> Result<(), Error> {
    let mut below = |name: String, node| {
        path.push(name);
        add_setting(node, path, metadata)?;
        path.pop();
        Ok(())
    };
    match &node.data {
        _ if node.is_alias => Err(node.error(NO_ALIASES)),
        Data::List(items) => {
            (items.iter().zip(0..)).try_for_each(|(it, at)| below(format!("{at}"), it))
        }
        Data::Map(_) => (node.entries().iter()).try_for_each(|[key, it]| below(key.string()?, it)),
        Data::Scalar(_) => {
            let value = node
                .text()
                .filter(|it| node.style != Style::Plain || *it != "null");
            metadata.0.extend(value.map(|it| (path.clone(), it.into())));
            Ok(())
        }
    }
}

fn add_entry(
    [key, value]: &[Node; 2],
    path: &mut Vec<String>,
    scalars: &mut Vec<Scalar>,
) -> Result<(), Error> {
    path.push(key.string()?);
    scalars.push(scalar(key, path, true));
    add_value(value, path, scalars)?;
    path.pop();
    Ok(())
}

fn add_value(node: &Node, path: &mut Vec<String>, scalars: &mut Vec<Scalar>) -> Result<(), Error> {
    if node.is_alias {
        return Err(node.error(NO_ALIASES));
    }
    match &node.data {
        Data::Scalar(_) => scalars.push(scalar(node, path, false)),
        Data::List(items) => (items.iter()).try_for_each(|it| add_value(it, path, scalars))?,
        Data::Map(_) => (node.entries().iter()).try_for_each(|it| add_entry(it, path, scalars))?,
    }
    Ok(())
}

fn scalar(node: &Node, path: &[String], is_key: bool) -> Scalar {
    Scalar {
        text: node.text().unwrap_or_default().into(),
        is_plain: node.style == Style::Plain,
        is_key,
        path: path.into(),
        range: node.range(),
        line: node.line as usize,
    }
}

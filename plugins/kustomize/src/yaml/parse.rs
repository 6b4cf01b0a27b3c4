//! Builds trees from parsed documents, with `<<` resolved.

use std::collections::btree_map::Entry;
use std::rc::Rc;

pub use belay_yaml::Comment;
use belay_yaml::{Options, Parser, Tag};

use super::{Data, Layout, Map, Node, Scalar, Style, Type};
use crate::Result;
use crate::source::Source;

/// What to do when a map has one key twice, with different values.
#[derive(Clone, Copy)]
pub enum Duplicates {
    Refuse,
    KeepFirst,
    KeepLast,
}

/// Every document that is not empty.
pub fn parse(source: &Rc<Source>, duplicates: Duplicates) -> Result<Vec<Node>> {
    let (reader, mut documents) = (Reader { source, duplicates }, Vec::new());
    for document in Parser::new(source.text(), Options::default()) {
        let document = reader.node(&reader.placed(document)?.root, false)?;
        documents.extend((!document.is_null()).then_some(document));
    }
    Ok(documents)
}

/// The comments of a text that [`parse`] accepts.
pub fn comments(text: &str) -> Vec<Comment<'_>> {
    let options = Options {
        keeps_comments: true,
        ..Options::default()
    };
    let mut parser = Parser::new(text, options);
    parser.by_ref().for_each(drop);
    parser.into_comments()
}

struct Reader<'a> {
    source: &'a Rc<Source>,
    duplicates: Duplicates,
}

impl Reader<'_> {
    fn placed<T>(&self, result: std::result::Result<T, belay_yaml::Error>) -> Result<T> {
        result.map_err(|error| self.source.place(error.line).error(error.message))
    }

    fn node(&self, written: &belay_yaml::Node, is_in_flow: bool) -> Result<Node> {
        let is_flow = written.style == belay_yaml::Style::Flow;
        let data = match &written.data {
            belay_yaml::Data::Scalar(_) => Data::Scalar(self.scalar(written, is_in_flow)?),
            belay_yaml::Data::List(items) => {
                let items = items.iter().map(|it| self.node(it, is_in_flow || is_flow));
                Data::List(items.collect::<Result<_>>()?)
            }
            belay_yaml::Data::Map(_) => Data::Map(self.map(written, is_in_flow || is_flow)?),
        };
        let layout = Layout {
            line: written.line,
            column: written.column,
            key_style: Style::Plain,
            is_flow,
            is_folded: self.is_folded(written),
        };
        Ok(Node { data, layout })
    }

    fn is_folded(&self, written: &belay_yaml::Node) -> bool {
        let is_block = written.style == belay_yaml::Style::Block && written.text().is_some();
        let spelt = self.source.text().get(written.range()).filter(|_| is_block);
        spelt.and_then(|it| it.matches(['|', '>']).next()) == Some(">")
    }

    fn scalar(&self, written: &belay_yaml::Node, is_in_flow: bool) -> Result<Scalar> {
        let text = self.placed(written.string())?;
        let mut scalar = match (written.tag, style(written)) {
            (Some(Tag::Int | Tag::Float | Tag::Bool | Tag::Null | Tag::Timestamp), _)
            | (None, Style::Plain) => Scalar::plain(text),
            (Some(_), _) => Scalar::string(text),
            (None, style) => Scalar {
                text,
                declared: Some(Type::Text),
                style,
            },
        };
        // Kustomize writes the object out again, and there a colon inside brackets gets quotes.
        if is_in_flow && scalar.declared == Some(Type::Timestamp) && scalar.text.contains(':') {
            scalar.declared = Some(Type::Text);
        }
        Ok(scalar)
    }

    /// Unlike in kubectl, a map's own keys beat `<<` wherever that stands.
    fn map(&self, written: &belay_yaml::Node, is_in_flow: bool) -> Result<Map> {
        let (mut map, mut bases) = (Map::new(), Vec::new());
        for [key, value] in written.entries() {
            if key.is_merge_key() {
                bases.extend(self.placed(value.merged_maps())?);
                continue;
            }
            let name = self.placed(key.text().map_or_else(|| key.json_key(), |_| key.string()))?;
            let mut value = self.node(value, is_in_flow)?;
            value.layout = Layout {
                line: key.line,
                column: key.column,
                key_style: key.tag.map_or(style(key), |_| Style::for_key(&name)),
                ..value.layout
            };
            self.insert(&mut map, name, value)?;
        }
        for base in bases {
            for (key, value) in self.map(base, is_in_flow)? {
                map.entry(key).or_insert(value);
            }
        }
        Ok(map)
    }

    fn insert(&self, map: &mut Map, key: String, value: Node) -> Result<()> {
        let mut earlier = match map.entry(key) {
            Entry::Occupied(earlier) => earlier,
            Entry::Vacant(entry) => {
                entry.insert(value);
                return Ok(());
            }
        };
        if earlier.get().to_json() == value.to_json() {
            return Ok(());
        }
        let place = self.source.place(value.layout.line);
        let twice = format!("duplicate key `{}`", earlier.key());
        match self.duplicates {
            Duplicates::Refuse => return Err(place.error(twice)),
            Duplicates::KeepFirst => place.warn(&format!("{twice}; the first value is used")),
            Duplicates::KeepLast => {
                place.warn(&format!("{twice}; the last value is used"));
                earlier.insert(value);
            }
        }
        Ok(())
    }
}

fn style(scalar: &belay_yaml::Node) -> Style {
    match scalar.style {
        belay_yaml::Style::SingleQuoted => Style::SingleQuoted,
        belay_yaml::Style::DoubleQuoted => Style::DoubleQuoted,
        belay_yaml::Style::Block => Style::Block,
        belay_yaml::Style::Plain | belay_yaml::Style::Flow => Style::Plain,
    }
}

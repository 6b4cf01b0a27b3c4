//! Reads YAML as Helm does, by way of JSON: keys become strings and numbers floats.

use belay_yaml::{Data, Error, Node, Options, Parser, Plain, decode};
use bstr::ByteSlice;

use super::SyntaxError;
use crate::limits::MAX_VALUE_DEPTH;
use crate::value::{Entries, Map, Text, Value};

/// A file of values. Helm ends its last line, which matters to a block of text there.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, SyntaxError> {
    let (text, mut converter) = (text(bytes)?, Converter::default());
    let values = parser(&text, true).map(|document| converter.value(&document?.root));
    Ok(values.collect::<Result<_, _>>()?)
}

/// Whatever follows the first document is not looked at.
pub fn first_document(bytes: &[u8]) -> Result<Value, SyntaxError> {
    Converter::default().first(parser(&text(bytes)?, false))
}

/// A rendered document with its integers intact.
pub struct Manifest {
    pub value: Value,
    pub repeats_a_key: bool,
}

pub fn manifest(text: &str) -> Result<Manifest, SyntaxError> {
    let mut converter = Converter {
        keeps_integers: true,
        repeats_a_key: false,
    };
    Ok(Manifest {
        value: converter.first(parser(text, true))?,
        repeats_a_key: converter.repeats_a_key,
    })
}

fn text(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, SyntaxError> {
    decode("", bytes).map_err(|error| SyntaxError {
        message: error.message,
        line: error.origin.line,
    })
}

fn parser(text: &str, ends_last_line: bool) -> Parser<'_> {
    let options = Options {
        max_depth: MAX_VALUE_DEPTH,
        ends_last_line,
        ..Options::default()
    };
    Parser::new(text, options)
}

#[derive(Default)]
struct Converter {
    keeps_integers: bool,
    repeats_a_key: bool,
}

impl Converter {
    fn first(&mut self, mut parser: Parser) -> Result<Value, SyntaxError> {
        match parser.next() {
            Some(document) => Ok(self.value(&document?.root)?),
            None => Ok(Value::Nil),
        }
    }

    /// Each alias gives a copy, so that a template that changes one use of an anchor changes no other.
    fn value(&mut self, node: &Node) -> Result<Value, Error> {
        Ok(match &node.data {
            Data::Scalar(_) => self.scalar(node)?,
            Data::List(items) => {
                let items = items.iter().map(|item| self.value(item));
                Value::list(items.collect::<Result<Vec<_>, _>>()?)
            }
            Data::Map(_) => {
                let mut entries = Entries::new();
                self.fill(&mut entries, node)?;
                Map::from(entries).into()
            }
        })
    }

    fn fill(&mut self, entries: &mut Entries, map: &Node) -> Result<(), Error> {
        for [key, value] in map.entries() {
            if key.is_merge_key() {
                let mut bases = value.merged_maps()?.iter().rev();
                bases.try_for_each(|base| self.fill(entries, base))?;
                continue;
            }
            let name: Text = match key.text() {
                Some(_) if key.meaning()? == Plain::Text => (*key.bytes()?).into(),
                _ => key.json_key()?.as_bytes().into(),
            };
            let value = self.value(value)?;
            self.repeats_a_key |= entries.insert(name, value).is_some();
        }
        Ok(())
    }

    fn scalar(&self, node: &Node) -> Result<Value, Error> {
        Ok(match node.meaning()? {
            Plain::Null => Value::Nil,
            Plain::Bool(truth) => truth.into(),
            Plain::Int(integer) => match i64::try_from(integer) {
                Ok(exact) if self.keeps_integers => Value::int64(exact),
                _ => Value::Float(integer as f64),
            },
            Plain::Float(float) if float.is_finite() => Value::Float(float),
            Plain::Float(_) => {
                let problem = "values cannot hold infinity or NaN; quote it to make it text";
                return Err(node.error(problem));
            }
            Plain::Text if node.tag.is_none() => Value::text(node.text().unwrap_or_default()),
            Plain::Text => Value::text(&*node.bytes()?.to_str_lossy()),
        })
    }
}

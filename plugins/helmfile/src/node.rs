//! YAML as Helmfile reads it, with the file and line of each value.
//!
//! That is go-yaml 3: `yes` is text, a repeated key is an error, and a field of type string
//! takes a number as it is spelt, so that `version: 1.10` stays whole.

use std::collections::BTreeMap;
use std::rc::Rc;

use belay_gotemplate::limits::MAX_VALUE_DEPTH;
use belay_gotemplate::value::{Map, Value};
use belay_sdk::Failure;
use belay_yaml::{self as yaml, Parser, Plain, timestamp};

use crate::Result;

#[derive(Clone, Default)]
pub struct Node {
    pub data: Data,
    pub file: Rc<str>,
    pub line: usize,
}

#[derive(Clone, Default)]
pub enum Data {
    #[default]
    Null,
    /// As it is spelt, and what it means.
    Scalar(Rc<str>, Value),
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

/// YAML, which a template may have written.
pub struct Text {
    pub file: Rc<str>,
    pub text: String,
    /// For each line, the one of the file that wrote it. Empty if they are the same.
    pub lines: Vec<usize>,
}

impl Text {
    pub fn plain(file: &str, text: impl Into<String>) -> Self {
        Self {
            file: file.into(),
            text: text.into(),
            lines: Vec::new(),
        }
    }

    pub fn line(&self, own: usize) -> usize {
        let written = self.lines.get(own.saturating_sub(1));
        *written.or(self.lines.last()).unwrap_or(&own)
    }

    pub fn documents(&self) -> impl Iterator<Item = Result<Node>> {
        let options = yaml::Options {
            max_depth: MAX_VALUE_DEPTH,
            ..yaml::Options::default()
        };
        let nodes = Parser::new(&self.text, options).map(|document| self.node(&document?.root));
        nodes.map(|it| {
            it.map_err(|it| Failure::new(it.message).at(&*self.file, self.line(it.line as usize)))
        })
    }

    /// Whatever follows the first document is not looked at.
    pub fn first(&self) -> Result<Node> {
        Ok(self.documents().next().transpose()?.unwrap_or_default())
    }

    pub fn values(&self) -> Result<Map> {
        self.first()?.values()
    }

    fn node(&self, node: &yaml::Node) -> Result<Node, yaml::Error> {
        let data = match &node.data {
            yaml::Data::Scalar(_) => scalar(node)?,
            yaml::Data::List(items) => Data::List(
                items
                    .iter()
                    .map(|it| self.node(it))
                    .collect::<Result<_, _>>()?,
            ),
            yaml::Data::Map(_) => Data::Map(self.entries(node)?),
        };
        Ok(Node {
            data,
            file: self.file.clone(),
            line: self.line(node.line as usize),
        })
    }

    fn entries(&self, map: &yaml::Node) -> Result<BTreeMap<String, Node>, yaml::Error> {
        let (mut own, mut merged) = (BTreeMap::new(), BTreeMap::new());
        for [key, value] in map.entries() {
            if key.is_merge_key() {
                for base in value.merged_maps()?.iter().rev() {
                    merged.extend(self.entries(base)?);
                }
                continue;
            }
            let name = key.text().ok_or_else(|| {
                key.error("a key must be text; if this is a template, quote it, or end the file's name in .gotmpl")
            })?;
            let line = self.line(key.line as usize);
            if own
                .insert(
                    name.to_owned(),
                    Node {
                        line,
                        ..self.node(value)?
                    },
                )
                .is_some()
            {
                return Err(key.error(format!("the key `{name}` is there twice")));
            }
        }
        merged.append(&mut own);
        Ok(merged)
    }
}

fn scalar(node: &yaml::Node) -> Result<Data, yaml::Error> {
    let text = node.string()?;
    let is_old_bool = node.is_plain() && !["true", "false"].contains(&&*text.to_ascii_lowercase());
    let value = match node.meaning()? {
        Plain::Null => return Ok(Data::Null),
        Plain::Bool(_) if is_old_bool => Value::text(&text),
        Plain::Bool(truth) => truth.into(),
        Plain::Int(whole) => i64::try_from(whole).map_or(Value::Float(whole as f64), Value::int),
        Plain::Float(float) => Value::Float(float),
        Plain::Text => {
            let time = node.is_plain().then(|| timestamp(&text)).flatten();
            Value::text(time.as_ref().unwrap_or(&text))
        }
    };
    Ok(Data::Scalar(text.into(), value))
}

thread_local! {
    /// What a field that is left out reads as.
    static ABSENT: &'static Node = Box::leak(Box::default());
}

impl Node {
    /// Null, if it has no such key.
    pub fn get(&self, key: &str) -> &Self {
        let found = match &self.data {
            Data::Map(entries) => entries.get(key),
            _ => None,
        };
        found.unwrap_or_else(|| ABSENT.with(|it| *it))
    }

    /// Does nothing unless this is a map or null.
    pub fn set(&mut self, key: &str, value: Self) {
        if self.is_null() {
            self.data = Data::Map(BTreeMap::new());
        }
        if let Data::Map(entries) = &mut self.data {
            entries.insert(key.into(), value);
        }
    }

    pub fn take(&mut self, key: &str) -> Self {
        match &mut self.data {
            Data::Map(entries) => entries.remove(key).unwrap_or_default(),
            _ => Self::default(),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&String, &Self)> {
        let entries = match &self.data {
            Data::Map(entries) => Some(entries),
            _ => None,
        };
        entries.into_iter().flatten()
    }

    pub fn items(&self) -> &[Self] {
        match &self.data {
            Data::List(items) => items,
            _ => &[],
        }
    }

    /// A list's items, or else itself.
    pub fn one_or_more(&self) -> &[Self] {
        match &self.data {
            Data::Null | Data::List(_) => self.items(),
            _ => std::slice::from_ref(self),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.data, Data::Scalar(..))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.data, Data::Map(_))
    }

    /// Empty, unless this is a scalar.
    pub fn text(&self) -> &str {
        match &self.data {
            Data::Scalar(text, _) => text,
            _ => "",
        }
    }

    /// A field of type bool still takes `yes` and `off`.
    pub fn truth(&self) -> Option<bool> {
        match Plain::of(self.text().trim()) {
            Plain::Bool(truth) => Some(truth),
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        self.truth() == Some(true)
    }

    pub fn number(&self) -> Option<i64> {
        match self.data {
            Data::Scalar(_, Value::Int(number, _)) => Some(number),
            _ => None,
        }
    }

    /// Itself, unless it is null or empty text.
    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        match self.is_null() || self.is_scalar() && self.text().is_empty() {
            true => other,
            false => self,
        }
    }

    /// Other data, in the same place.
    pub fn with(&self, data: Data) -> Self {
        Self {
            data,
            file: self.file.clone(),
            line: self.line,
        }
    }

    pub fn with_text(&self, text: &str) -> Self {
        self.with(Data::Scalar(text.into(), Value::text(text)))
    }

    pub fn value(&self) -> Value {
        match &self.data {
            Data::Null => Value::Nil,
            Data::Scalar(_, value) => value.clone(),
            Data::List(items) => Value::list(items.iter().map(Self::value)),
            Data::Map(entries) => Map::of(entries.iter().map(|(key, it)| (key, it.value()))).into(),
        }
    }

    pub fn values(&self) -> Result<Map> {
        match self.value() {
            Value::Nil => Ok(Map::default()),
            Value::Map(map) => Ok(map),
            _ => Err(self.error("values must be a map")),
        }
    }

    pub fn error(&self, message: impl Into<String>) -> Failure {
        self.blame(Failure::new(message))
    }

    /// Adds this place to those that led to `failure`.
    pub fn blame(&self, failure: Failure) -> Failure {
        match self.line {
            0 => failure,
            line => failure.at(&*self.file, line),
        }
    }

    pub fn warn(&self, message: &str) {
        belay_sdk::log::warn(&described(&self.error(message)));
    }
}

/// In one line, and without the text of any place.
pub fn described(failure: &Failure) -> String {
    let mut places = (failure.trace.iter()).map(|it| match it.line {
        Some(line) => format!("{}:{line}", it.file),
        None => it.file.clone(),
    });
    let first = places.next().map_or(String::new(), |it| it + ": ");
    match Vec::from_iter(places).join(", ") {
        rest if rest.is_empty() => format!("{first}{}", failure.message),
        rest => format!("{first}{} (by way of {rest})", failure.message),
    }
}

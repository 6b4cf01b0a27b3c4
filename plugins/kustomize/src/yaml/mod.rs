//! A YAML tree that remembers how each scalar was written.
//!
//! Kustomize edits text rather than values: a number patched over a quoted string
//! is a string, and `1.10` copied into an annotation stays `1.10`. So a scalar gets
//! its type only when the tree becomes JSON.

mod emit;
mod folded;
mod parse;
mod scalar;

use std::collections::BTreeMap;

use serde_json::Value;

pub use emit::emit;
pub use parse::{Duplicates, comments, parse};
pub use scalar::{Scalar, Style, Type};

pub type Map = BTreeMap<String, Node>;

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub data: Data,
    pub layout: Layout,
}

#[derive(Clone, Debug)]
pub enum Data {
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Map),
}

/// Where and how a node was written. A map's value is where its key is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    /// Counted from 1; 0 for a node that no file holds.
    pub line: u32,
    pub column: u32,
    pub key_style: Style,
    pub is_flow: bool,
    /// It is a scalar after `>`.
    pub is_folded: bool,
}

impl Default for Data {
    fn default() -> Self {
        Self::Scalar(Scalar::plain(""))
    }
}

impl From<Data> for Node {
    fn from(data: Data) -> Self {
        let layout = Layout::default();
        Self { data, layout }
    }
}

impl From<Scalar> for Node {
    fn from(scalar: Scalar) -> Self {
        Data::Scalar(scalar).into()
    }
}

impl Node {
    pub fn empty_map() -> Self {
        Data::Map(Map::new()).into()
    }

    pub fn empty_list() -> Self {
        Data::List(Vec::new()).into()
    }

    pub fn string(text: &str) -> Self {
        Scalar::string(text).into()
    }

    pub fn scalar(&self) -> Option<&Scalar> {
        match &self.data {
            Data::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    pub fn map(&self) -> Option<&Map> {
        match &self.data {
            Data::Map(map) => Some(map),
            _ => None,
        }
    }

    pub fn map_mut(&mut self) -> Option<&mut Map> {
        match &mut self.data {
            Data::Map(map) => Some(map),
            _ => None,
        }
    }

    /// Nothing, unless this is a list.
    pub fn items(&self) -> &[Node] {
        match &self.data {
            Data::List(items) => items,
            _ => &[],
        }
    }

    /// Nothing, unless this is a list.
    pub fn items_mut(&mut self) -> &mut [Node] {
        match &mut self.data {
            Data::List(items) => items,
            _ => &mut [],
        }
    }

    pub fn is_null(&self) -> bool {
        (self.scalar()).is_some_and(|scalar| scalar.declared == Some(Type::Null))
    }

    /// Null, `{}` or `[]`.
    pub fn is_empty(&self) -> bool {
        match &self.data {
            Data::Scalar(_) => self.is_null(),
            Data::List(items) => items.is_empty(),
            Data::Map(map) => map.is_empty(),
        }
    }

    /// For messages.
    pub fn describe(&self) -> &'static str {
        match &self.data {
            Data::Scalar(_) => "a single value",
            Data::List(_) => "a list",
            Data::Map(_) => "a map",
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.map()?.get(key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.map_mut()?.get_mut(key)
    }

    pub fn at(&self, path: &[&str]) -> Option<&Node> {
        path.iter().try_fold(self, |node, key| node.get(key))
    }

    /// A scalar as it was written, even `null`. Empty for a map or a list.
    pub fn spelling(&self) -> &str {
        self.scalar().map_or("", |scalar| &scalar.text)
    }

    /// The scalar at `path`. Empty if there is none, or it is null.
    pub fn text(&self, path: &[&str]) -> &str {
        (self.at(path).filter(|node| !node.is_null())).map_or("", Node::spelling)
    }

    /// The node at `path`, made if need be. What stands in the way becomes a map.
    pub fn make(&mut self, path: &[&str]) -> &mut Node {
        let Some((key, rest)) = path.split_first() else {
            return self;
        };
        if self.map().is_none() {
            self.data = Data::Map(Map::new());
        }
        match &mut self.data {
            Data::Map(map) => map.entry((*key).into()).or_default().make(rest),
            _ => unreachable!("it was just made a map"),
        }
    }

    pub fn remove(&mut self, path: &[&str]) -> Option<Node> {
        let (last, parents) = path.split_last()?;
        let parent = parents.iter().try_fold(self, |node, key| node.get_mut(key));
        parent?.map_mut()?.remove(*last)
    }

    /// Writes a scalar into the quotes, if any, of the one that is here.
    pub fn overwrite(&mut self, text: &str, declared: Option<Type>) -> Result<(), String> {
        let Data::Scalar(scalar) = &mut self.data else {
            return Err(format!("expected a single value, not {}", self.describe()));
        };
        (scalar.text, scalar.declared) = (text.into(), declared);
        Ok(())
    }

    /// The entries of the map at `path`, each as it was written.
    pub fn spellings(&self, path: &[&str]) -> BTreeMap<String, String> {
        let entries = self.at(path).and_then(Node::map).into_iter().flatten();
        (entries.map(|(key, value)| (key.clone(), value.spelling().into()))).collect()
    }

    /// Puts a map of strings at `path`, or removes the field if there are none.
    pub fn set_strings(&mut self, path: &[&str], strings: BTreeMap<String, String>) {
        if strings.is_empty() {
            self.remove(path);
            return;
        }
        let entries = (strings.into_iter()).map(|(key, text)| (key, Node::string(&text)));
        self.make(path).data = Data::Map(entries.collect());
    }

    /// Fails for a scalar whose text is not of its type, and says where that is.
    pub fn to_json(&self) -> Result<Value, String> {
        self.json_or_path().map_err(|(mut path, problem)| {
            path.reverse();
            format!("`{}` {problem}", path.join("."))
        })
    }

    fn json_or_path(&self) -> Result<Value, (Vec<String>, String)> {
        let child = |key: &dyn ToString, node: &Node| {
            node.json_or_path().map_err(|(mut path, problem)| {
                path.push(key.to_string());
                (path, problem)
            })
        };
        match &self.data {
            Data::Scalar(scalar) => scalar.to_json().map_err(|problem| (Vec::new(), problem)),
            Data::List(items) => (items.iter().enumerate())
                .map(|(index, item)| child(&index, item))
                .collect(),
            Data::Map(map) => (map.iter())
                .map(|(key, value)| Ok((key.clone(), child(key, value)?)))
                .collect(),
        }
    }

    /// In block style, with quotes only where a reader needs them.
    pub fn from_json(value: Value) -> Self {
        let entry = |(key, value): (String, Value)| {
            let mut node = Self::from_json(value);
            node.layout.key_style = Style::for_key(&key);
            (key, node)
        };
        match value {
            Value::String(text) => Scalar::string(text).into(),
            Value::Array(items) => {
                Data::List(items.into_iter().map(Self::from_json).collect()).into()
            }
            Value::Object(map) => Data::Map(map.into_iter().map(entry).collect()).into(),
            other => Scalar::plain(other.to_string()).into(),
        }
    }

    /// Calls `change` on every scalar, at any depth.
    pub fn each_scalar(&mut self, change: &impl Fn(&mut Scalar)) {
        match &mut self.data {
            Data::Scalar(scalar) => change(scalar),
            Data::List(items) => items.iter_mut().for_each(|item| item.each_scalar(change)),
            Data::Map(map) => map.values_mut().for_each(|value| value.each_scalar(change)),
        }
    }
}

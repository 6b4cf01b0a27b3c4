//! The data that templates work on.
//!
//! Charts can see Go's types, through `typeOf`, `printf` and comparisons, so a value
//! remembers which one it stands for. Strings are bytes, as in Go.

mod list;
mod map;
mod object;

use std::rc::Rc;

pub use list::{List, ListType};
pub use map::{Entries, Map, MapType};
pub use object::{Field, Object};

use crate::limits::deeper;

pub type Text = Rc<[u8]>;

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Int(i64, IntType),
    Float(f64),
    Str(Text),
    Bytes(Text),
    List(Rc<List>),
    Map(Map),
    Object(Rc<Object>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum IntType {
    Int,
    Int64,
    Uint8,
    Uint64,
}

impl Value {
    pub fn text(text: impl AsRef<[u8]>) -> Self {
        Self::Str(text.as_ref().into())
    }

    pub fn int(number: i64) -> Self {
        Self::Int(number, IntType::Int)
    }

    pub fn int64(number: i64) -> Self {
        Self::Int(number, IntType::Int64)
    }

    pub fn list(items: impl IntoIterator<Item = Value>) -> Self {
        List::of(ListType::Any, items)
    }

    pub fn strings(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        List::of(ListType::Strings, items.into_iter().map(Self::text))
    }

    pub fn as_text(&self) -> Option<&Text> {
        match self {
            Self::Str(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&Map> {
        match self {
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Value]> {
        match self {
            Self::List(list) => Some(&list.items),
            _ => None,
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    /// What `if` makes of it; the opposite of Sprig's `empty`.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(truth) => *truth,
            Self::Int(number, _) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Str(text) | Self::Bytes(text) => !text.is_empty(),
            Self::List(list) => !list.items.is_empty(),
            Self::Map(map) => !map.entries().is_empty(),
            Self::Object(object) => object.number() != Some(0),
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::Bool(_) => "bool",
            Self::Int(_, IntType::Int) => "int",
            Self::Int(_, IntType::Int64) => "int64",
            Self::Int(_, IntType::Uint8) => "uint8",
            Self::Int(_, IntType::Uint64) => "uint64",
            Self::Float(_) => "float64",
            Self::Str(_) => "string",
            Self::Bytes(_) => "[]uint8",
            Self::List(list) => list.go_type.name(),
            Self::Map(map) => map.go_type.name(),
            Self::Object(object) => object.type_name,
        }
    }

    pub fn kind_name(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bytes(_) | Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Object(object) => object.kind_name(),
            scalar => scalar.type_name(),
        }
    }

    /// A copy that shares no map with this one.
    pub fn deep_copy(&self) -> Result<Self, String> {
        self.copy_at(0)
    }

    fn copy_at(&self, depth: usize) -> Result<Self, String> {
        Ok(match self {
            Self::Map(map) => Self::Map(map.copy_at(deeper(depth)?)?),
            Self::List(list) if list.items.iter().any(Self::is_collection) => {
                let depth = deeper(depth)?;
                let items = list.items.iter().map(|item| item.copy_at(depth));
                List::of(list.go_type, items.collect::<Result<Vec<_>, _>>()?)
            }
            unchanging => unchanging.clone(),
        })
    }

    fn is_collection(&self) -> bool {
        matches!(self, Self::Map(_) | Self::List(_))
    }

    /// Go's `reflect.DeepEqual`: values of different types are never equal.
    pub fn deep_equal(&self, other: &Self) -> Result<bool, String> {
        self.equal_at(other, 0)
    }

    fn equal_at(&self, other: &Self, depth: usize) -> Result<bool, String> {
        Ok(match (self, other) {
            (Self::Nil, Self::Nil) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a, a_type), Self::Int(b, b_type)) => a == b && a_type == b_type,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::Str(a), Self::Str(b)) | (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::List(a), Self::List(b)) => {
                (a.go_type, a.is_nil, a.items.len()) == (b.go_type, b.is_nil, b.items.len())
                    && all_equal(a.items.iter().zip(&b.items), depth)?
            }
            (Self::Map(a), Self::Map(b)) if a.go_type == b.go_type => {
                let (left, right) = (a.entries(), b.entries());
                a.is(b)
                    || left.keys().eq(right.keys())
                        && all_equal(left.values().zip(right.values()), depth)?
            }
            (Self::Object(a), Self::Object(b)) => {
                let fields = a.fields.iter().zip(&b.fields);
                (a.type_name, &a.text) == (b.type_name, &b.text)
                    && all_equal(fields.map(|(a, b)| (&a.value, &b.value)), depth)?
            }
            _ => false,
        })
    }
}

fn all_equal<'a>(
    pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
    depth: usize,
) -> Result<bool, String> {
    let depth = deeper(depth)?;
    for (a, b) in pairs {
        if !a.equal_at(b, depth)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<Map> for Value {
    fn from(map: Map) -> Self {
        Self::Map(map)
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        Self::Object(Rc::new(object))
    }
}

//! Lists, which never change once made.

use std::rc::Rc;

use super::Value;

pub struct List {
    pub go_type: ListType,
    /// Go's nil slice: empty, but marshalled as `null`.
    pub is_nil: bool,
    pub items: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ListType {
    Any,
    Strings,
    Ints,
    Lists,
    ApiVersions,
}

impl List {
    pub fn of(go_type: ListType, items: impl IntoIterator<Item = Value>) -> Value {
        let items = items.into_iter().collect();
        Value::List(Rc::new(Self {
            go_type,
            is_nil: false,
            items,
        }))
    }

    /// The nil slice if there are no items.
    pub fn or_nil(go_type: ListType, items: Vec<Value>) -> Value {
        let is_nil = items.is_empty();
        Value::List(Rc::new(Self {
            go_type,
            is_nil,
            items,
        }))
    }
}

impl ListType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Any => "[]interface {}",
            Self::Strings => "[]string",
            Self::Ints => "[]int",
            Self::Lists => "[][]interface {}",
            Self::ApiVersions => "common.VersionSet",
        }
    }
}

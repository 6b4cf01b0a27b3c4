//! What the engine needs to know of the functions that templates call.

use super::Site;
use crate::value::{IntType, ListType, MapType, Value};

pub trait Functions {
    fn function(&self, name: &[u8]) -> Option<Signature>;

    /// A method gets its receiver before the arguments that its signature lists.
    fn method(&self, receiver: &Value, name: &[u8]) -> Option<Signature>;

    /// The arguments fit the signature that had this `id`.
    fn call(&mut self, id: u16, arguments: &[Value], site: Site) -> Result<Value, String>;

    /// A function may return an object in place of costly work, which this then does. It is
    /// called on each object before that is printed, passed to a function or asked for a field.
    fn settle(&mut self, object: &mut Value) -> Result<(), String>;
}

#[derive(Clone, Copy)]
pub struct Signature {
    pub id: u16,
    pub params: &'static [Param],
    /// Whether the last parameter takes any number of arguments.
    pub variadic: bool,
}

/// A parameter's Go type.
#[derive(Clone, Copy, PartialEq)]
pub enum Param {
    Any,
    Str,
    Int,
    Float,
    Bool,
    Dict,
    List,
    /// An object, by the name of its type.
    Named(&'static str),
}

impl Signature {
    pub(super) fn check_count(self, given: usize) -> Result<(), String> {
        let wanted = self.params.len() - usize::from(self.variadic);
        match self.variadic {
            true if given < wanted => Err(format!(
                "takes at least {wanted} argument(s), but got {given}"
            )),
            false if given != wanted => Err(format!("takes {wanted} argument(s), but got {given}")),
            _ => Ok(()),
        }
    }

    pub(super) fn param(self, index: usize) -> Param {
        *self
            .params
            .get(index)
            .or(self.params.last())
            .unwrap_or(&Param::Any)
    }
}

impl Param {
    /// A number written in the template takes the type that it is needed as.
    pub(super) fn convert_constant(self, constant: &Value) -> Value {
        match (self, constant) {
            (Self::Int, &Value::Float(number)) if number.fract() == 0.0 => {
                Value::int(number as i64)
            }
            (Self::Float, &Value::Int(number, _)) => Value::Float(number as f64),
            _ => constant.clone(),
        }
    }

    pub(super) fn accepts(self, argument: Option<&Value>) -> bool {
        match (self, argument) {
            (Self::Any, _)
            | (Self::Str, Some(Value::Str(_)))
            | (Self::Int, Some(Value::Int(_, IntType::Int)))
            | (Self::Float, Some(Value::Float(_)))
            | (Self::Bool, Some(Value::Bool(_)))
            | (Self::Dict | Self::List, None) => true,
            (Self::Dict, Some(Value::Map(map))) => {
                matches!(map.go_type, MapType::Any | MapType::Values)
            }
            (Self::List, Some(Value::List(list))) => list.go_type == ListType::Any,
            (Self::Named(name), Some(value)) => value.type_name() == name,
            _ => false,
        }
    }

    pub(super) fn type_name(self) -> &'static str {
        match self {
            Self::Any => "interface {}",
            Self::Str => "string",
            Self::Int => "int",
            Self::Float => "float64",
            Self::Bool => "bool",
            Self::Dict => MapType::Any.name(),
            Self::List => ListType::Any.name(),
            Self::Named(name) => name,
        }
    }
}

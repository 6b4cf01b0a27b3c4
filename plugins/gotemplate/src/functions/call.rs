//! A function's view of its arguments, whose number and types are already checked.

use std::any::Any;
use std::borrow::Cow;

use belay_sdk::template::Host;
use bstr::ByteSlice;

use super::{Outcome, World};
use crate::template::Site;
use crate::value::{Map, Value};

pub struct Call<'a, 'h> {
    pub arguments: &'a [Value],
    pub(super) site: Site<'a>,
    pub(super) world: &'a mut World<'h>,
}

impl<'a> Call<'a, '_> {
    pub fn host(&mut self) -> &mut dyn Host {
        self.world.host
    }

    pub fn extension_state<T: Any>(&mut self) -> Option<&mut T> {
        self.world.extension_state.downcast_mut()
    }

    pub fn any(&self, index: usize) -> &'a Value {
        self.arguments.get(index).unwrap_or(&Value::Nil)
    }

    /// The arguments from `index` on.
    pub fn rest(&self, index: usize) -> &'a [Value] {
        self.arguments.get(index..).unwrap_or_default()
    }

    pub fn bytes(&self, index: usize) -> &'a [u8] {
        self.any(index).as_text().map_or(&[], |text| text)
    }

    pub fn str(&self, index: usize) -> Cow<'a, str> {
        self.bytes(index).to_str_lossy()
    }

    pub fn int(&self, index: usize) -> i64 {
        match self.any(index) {
            Value::Int(number, _) => *number,
            _ => 0,
        }
    }

    /// An integer that must not be negative.
    pub fn count(&self, index: usize) -> Result<usize, String> {
        match self.int(index) {
            ..0 => Err("a count cannot be negative".into()),
            count => Ok(usize::try_from(count).unwrap_or(usize::MAX)),
        }
    }

    /// A new, empty map stands in for nil.
    pub fn dict(&self, index: usize) -> Map {
        self.any(index).as_map().cloned().unwrap_or_default()
    }

    /// For a parameter of any type, which must turn out to be a list.
    pub fn list(&self, index: usize) -> Result<&'a [Value], String> {
        let value = self.any(index);
        value
            .as_list()
            .ok_or_else(|| format!("a list is needed, but got {}", value.type_name()))
    }

    /// What is behind an object, such as a time.
    pub fn state<T: Any>(&self, index: usize) -> Result<&'a T, String> {
        let state = match self.any(index) {
            Value::Object(object) => object.state(),
            _ => None,
        };
        state.ok_or_else(|| format!("a {} cannot be used here", self.any(index).type_name()))
    }
}

pub fn text(text: impl AsRef<[u8]>) -> Outcome {
    Ok(Value::text(text))
}

pub fn truth(truth: bool) -> Outcome {
    Ok(Value::Bool(truth))
}

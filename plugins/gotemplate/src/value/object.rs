//! Go's structs and named types: times, versions, certificates, capabilities.

use std::any::Any;

use super::{Map, Value};

const UNREADABLE: &str = "unreadable file";

#[derive(Default)]
pub struct Object {
    pub type_name: &'static str,
    pub fields: Vec<Field>,
    /// What its `String` method gives, if it has one.
    pub text: Option<String>,
    /// What it is marshalled as, if not as its fields.
    pub data: Option<Value>,
    /// For its methods.
    pub state: Option<Box<dyn Any>>,
}

pub struct Field {
    pub name: &'static str,
    pub json_key: &'static str,
    pub value: Value,
}

impl Object {
    /// A struct whose fields are marshalled under their own names.
    pub fn record(
        type_name: &'static str,
        fields: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Self {
        let field = |(name, value)| Field {
            name,
            json_key: name,
            value,
        };
        Self {
            type_name,
            fields: fields.into_iter().map(field).collect(),
            ..Self::default()
        }
    }

    /// Stands for a file of the chart that could not be read, and fails whatever uses it.
    pub fn unreadable(why: &str) -> Self {
        Self {
            type_name: UNREADABLE,
            state: Some(Box::new(why.to_owned())),
            ..Self::default()
        }
    }

    pub fn field(&self, name: &[u8]) -> Option<&Value> {
        let found = self
            .fields
            .iter()
            .find(|field| field.name.as_bytes() == name);
        found.map(|field| &field.value)
    }

    pub fn state<T: Any>(&self) -> Option<&T> {
        self.state.as_ref()?.downcast_ref()
    }

    /// The value of a named integer, such as a month.
    pub fn number(&self) -> Option<i64> {
        match self.data {
            Some(Value::Int(number, _)) => Some(number),
            _ => None,
        }
    }

    pub fn kind_name(&self) -> &'static str {
        match &self.data {
            Some(number @ Value::Int(..)) => number.type_name(),
            _ if self.type_name.starts_with('*') => "ptr",
            _ => "struct",
        }
    }

    /// As plain data, for a format that sorts keys.
    pub fn to_data(&self) -> Value {
        let fields = self
            .fields
            .iter()
            .map(|field| (field.json_key, field.value.clone()));
        self.data.clone().unwrap_or_else(|| Map::of(fields).into())
    }
}

impl Value {
    pub fn check_readable(&self) -> Result<(), String> {
        match self {
            Self::Object(object) if object.type_name == UNREADABLE => {
                Err(object.state::<String>().cloned().unwrap_or_default())
            }
            _ => Ok(()),
        }
    }
}

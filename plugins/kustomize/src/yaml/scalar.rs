//! Scalars and their types, as Kustomize reads resources: `yes` is text, `0644` is
//! octal, and a date is a timestamp.

use belay_yaml::{Plain, timestamp};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Scalar {
    pub text: String,
    /// The type that it must keep whatever its text becomes. `None` lets the text decide.
    pub declared: Option<Type>,
    pub style: Style,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Text,
    Integer,
    Float,
    Boolean,
    Timestamp,
    Null,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Block,
}

impl Style {
    /// A style in which every YAML reader takes `key` for text.
    pub fn for_key(key: &str) -> Self {
        let is_sexagesimal = key.contains(':')
            && (key.bytes()).all(|byte| byte.is_ascii_digit() || b":_.+-".contains(&byte));
        let is_text = infer(key) == Type::Text
            && old_boolean(key).is_none()
            && !is_sexagesimal
            && !matches!(key, "<<" | "=");
        match is_text && can_be_plain(key) {
            true => Self::Plain,
            false => Self::DoubleQuoted,
        }
    }
}

impl Scalar {
    /// What `text` means without quotes.
    pub fn plain(text: impl Into<String>) -> Self {
        let text = text.into();
        Self {
            declared: Some(infer(&text)),
            style: Style::Plain,
            text,
        }
    }

    pub fn string(text: impl Into<String>) -> Self {
        let text = text.into();
        Self {
            declared: Some(Type::Text),
            style: match text.contains('\n') {
                true => Style::Block,
                false => Style::for_key(&text),
            },
            text,
        }
    }

    /// A scalar whose type follows its text.
    pub fn untyped(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            declared: None,
            style: Style::Plain,
        }
    }

    /// `true` or `false`, counting the words of YAML 1.1 such as `yes` and `off`.
    pub fn as_old_boolean(&self) -> Option<bool> {
        old_boolean(&self.text).filter(|_| self.style == Style::Plain)
    }

    pub fn to_json(&self) -> Result<Value, String> {
        let text = self.text.as_str();
        if self.declared == Some(Type::Text) {
            return Ok(text.into());
        }
        let found = infer(text);
        match self.declared {
            Some(Type::Float) if found == Type::Integer => {}
            Some(declared) if declared != found => {
                let was = declared.describe();
                return Err(format!(
                    "was written as {was}, and was given a value of another type; quote the original"
                ));
            }
            _ if self.style != Style::Plain => return Ok(text.into()),
            _ => {}
        }
        Ok(match found {
            Type::Text => text.into(),
            Type::Null => Value::Null,
            Type::Boolean => text.starts_with(['t', 'T']).into(),
            Type::Timestamp => timestamp(text).into(),
            Type::Integer | Type::Float => (Plain::of(text).to_json(text))
                .ok_or("is infinity or NaN, which Kubernetes does not have; quote it")?,
        })
    }
}

impl Type {
    fn describe(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Integer => "an integer",
            Self::Float => "a number",
            Self::Boolean => "a boolean",
            Self::Timestamp => "a date",
            Self::Null => "null",
        }
    }
}

pub fn infer(text: &str) -> Type {
    match Plain::of(text) {
        Plain::Null => Type::Null,
        Plain::Bool(_) if text.starts_with(['t', 'T', 'f', 'F']) => Type::Boolean,
        Plain::Int(_) => Type::Integer,
        Plain::Float(_) => Type::Float,
        _ if timestamp(text).is_some() => Type::Timestamp,
        Plain::Bool(_) | Plain::Text => Type::Text,
    }
}

fn old_boolean(text: &str) -> Option<bool> {
    match Plain::of(text) {
        Plain::Bool(truth) => Some(truth),
        _ => None,
    }
}

/// Whether YAML's syntax lets `text` go without quotes, outside brackets.
pub fn can_be_plain(text: &str) -> bool {
    belay_go::yaml::fits_plain(text) && !text.contains(needs_escape)
}

pub fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

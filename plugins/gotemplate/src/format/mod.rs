//! Values as text, the way Go's `fmt` writes them.

mod printf;
mod verb;

pub use printf::printf;

use crate::value::{Text, Value};
use verb::Verb;

/// Appends what `%v` gives.
pub fn write(out: &mut Vec<u8>, value: &Value) -> Result<(), String> {
    match value {
        Value::Str(text) => out.extend_from_slice(text),
        other => Verb::plain('v').write(out, other)?,
    }
    Ok(())
}

/// Sprig's `toString`.
pub fn to_text(value: &Value) -> Result<Text, String> {
    if let Value::Str(text) | Value::Bytes(text) = value {
        return Ok(text.clone());
    }
    let mut out = Vec::new();
    write(&mut out, value)?;
    Ok(out.into())
}

/// Go's `Sprint`: a space goes between operands when neither is a string.
pub fn print(values: &[Value]) -> Result<Vec<u8>, String> {
    let (mut out, mut after_string) = (Vec::new(), true);
    for value in values {
        let is_string = matches!(value, Value::Str(_));
        if !is_string && !after_string {
            out.push(b' ');
        }
        write(&mut out, value)?;
        after_string = is_string;
    }
    Ok(out)
}

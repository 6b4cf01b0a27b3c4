//! Data formats, encodings and hashes. Most report a failure in their result, as Helm's do.

use bstr::ByteSlice;
use data_encoding::{BASE32, BASE64, Encoding, HEXLOWER};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::call::{Call, text};
use super::{Function, Outcome, fixed};
use crate::codec::json::{self, Style};
use crate::codec::yaml_write::{self, Dialect};
use crate::codec::{SyntaxError, toml, yaml_read};
use crate::limits::TOO_LONG;
use crate::template::Param::{Any, Str};
use crate::value::{List, ListType, Map, Value};

const BY_WAY_OF_JSON: &str = "error unmarshaling JSON: while decoding JSON: ";

pub const FUNCTIONS: &[Function] = &[
    fixed("toYaml", &[Any], |c| {
        forgiving(yaml_write::write(c.any(0), Dialect::Standard), |_| {
            String::new()
        })
    }),
    fixed("mustToYaml", &[Any], |c| {
        text(yaml_write::write(c.any(0), Dialect::Standard)?)
    }),
    fixed("toYamlPretty", &[Any], |c| {
        text(yaml_write::write(c.any(0), Dialect::Pretty)?)
    }),
    fixed("fromYaml", &[Str], |c| {
        map_or_error(from_yaml(c), BY_WAY_OF_JSON)
    }),
    fixed("fromYamlArray", &[Str], |c| {
        let list = from_yaml(c).map(|found| {
            if found.is_nil() {
                Value::list([])
            } else {
                found
            }
        });
        list_or_error(list, BY_WAY_OF_JSON)
    }),
    fixed("toJson", &[Any], |c| {
        forgiving(json::write(c.any(0), Style::Compact), |_| String::new())
    }),
    fixed("mustToJson", &[Any], |c| {
        text(json::write(c.any(0), Style::Compact)?)
    }),
    fixed("toPrettyJson", &[Any], |c| {
        forgiving(json::write(c.any(0), Style::Pretty), |_| String::new())
    }),
    fixed("mustToPrettyJson", &[Any], |c| {
        text(json::write(c.any(0), Style::Pretty)?)
    }),
    fixed("toRawJson mustToRawJson", &[Any], |c| {
        text(json::write(c.any(0), Style::Raw)?)
    }),
    fixed("fromJson", &[Str], |c| map_or_error(from_json(c), "")),
    fixed("fromJsonArray", &[Str], |c| list_or_error(from_json(c), "")),
    fixed("mustFromJson", &[Str], |c| from_json(c)),
    fixed("toToml", &[Any], |c| {
        forgiving(toml::write(c.any(0)), |message| message)
    }),
    fixed("mustToToml", &[Any], |c| text(toml::write(c.any(0))?)),
    fixed("fromToml", &[Str], |c| {
        map_or_error(toml::read(c.bytes(0)), "")
    }),
    fixed("b64enc", &[Str], |c| text(BASE64.encode(c.bytes(0)))),
    fixed("b32enc", &[Str], |c| text(BASE32.encode(c.bytes(0)))),
    fixed("b64dec", &[Str], |c| {
        text(from_base64(c.bytes(0)).unwrap_or_else(String::into_bytes))
    }),
    fixed("b32dec", &[Str], |c| {
        text(decode(&BASE32, c.bytes(0)).unwrap_or_else(String::into_bytes))
    }),
    fixed("sha1sum", &[Str], |c| {
        text(HEXLOWER.encode(&Sha1::digest(c.bytes(0))))
    }),
    fixed("sha256sum", &[Str], |c| {
        text(HEXLOWER.encode(&Sha256::digest(c.bytes(0))))
    }),
    fixed("sha512sum", &[Str], |c| {
        text(HEXLOWER.encode(&Sha512::digest(c.bytes(0))))
    }),
    fixed("adler32sum", &[Str], |c| {
        text(adler2::adler32_slice(c.bytes(0)).to_string())
    }),
];

/// Helm gives a text where it cannot write a value. A limit of ours must not pass for that.
fn forgiving(written: Result<impl AsRef<[u8]>, String>, instead: fn(String) -> String) -> Outcome {
    match written {
        Err(message) if message != TOO_LONG => text(instead(message)),
        written => text(written?),
    }
}

fn from_yaml(c: &Call) -> Outcome {
    let describe = |error: SyntaxError| {
        format!(
            "error converting YAML to JSON: yaml: line {}: {}",
            error.line, error.message
        )
    };
    yaml_read::first_document(c.bytes(0)).map_err(describe)
}

fn from_json(c: &Call) -> Outcome {
    json::read(c.bytes(0)).map_err(|error| error.message)
}

fn wrong_shape(found: &Value, wanted: &str) -> String {
    let found = match found {
        Value::Map(_) => "object",
        Value::List(_) => "array",
        Value::Float(_) => "number",
        other => other.type_name(),
    };
    format!("json: cannot unmarshal {found} into Go value of type {wanted}")
}

fn map_or_error(parsed: Outcome, context: &str) -> Outcome {
    let message = match parsed {
        Ok(map @ Value::Map(_)) => return Ok(map),
        Ok(Value::Nil) => return Ok(Map::default().into()),
        Ok(other) => context.to_owned() + &wrong_shape(&other, "map[string]interface {}"),
        Err(message) => message,
    };
    Ok(Map::of([("Error", Value::text(message))]).into())
}

fn list_or_error(parsed: Outcome, context: &str) -> Outcome {
    let message = match parsed {
        Ok(list @ Value::List(_)) => return Ok(list),
        Ok(Value::Nil) => return Ok(List::or_nil(ListType::Any, Vec::new())),
        Ok(other) => context.to_owned() + &wrong_shape(&other, "[]interface {}"),
        Err(message) => message,
    };
    Ok(Value::list([Value::text(message)]))
}

pub fn from_base64(encoded: &[u8]) -> Result<Vec<u8>, String> {
    decode(&BASE64, encoded)
}

/// Go skips line breaks and spare bits, and allows nothing after padding.
fn decode(strict: &Encoding, encoded: &[u8]) -> Result<Vec<u8>, String> {
    let mut rules = strict.specification();
    (rules.check_trailing_bits, rules.ignore) = (false, "\r\n".into());
    let illegal = |at| {
        format!(
            "illegal base{} data at input byte {at}",
            rules.symbols.len()
        )
    };
    let padding_at = encoded.find_byte(b'=').unwrap_or(encoded.len());
    let stray = encoded[..padding_at].find_not_byteset(rules.symbols.clone() + "\r\n");
    let trailing = encoded[padding_at..]
        .find_not_byteset("=\r\n")
        .map(|at| padding_at + at);
    if let Some(at) = stray.or(trailing) {
        return Err(illegal(at));
    }
    let lenient = rules.encoding().map_err(|error| error.to_string())?;
    lenient
        .decode(encoded)
        .map_err(|error| illegal(error.position))
}

//! Resolves `ref+BACKEND://…` with those backends of the vals library that need no server.

use std::ops::Range;

use belay_gotemplate::format::to_text;
use belay_gotemplate::limits::deeper;
use belay_gotemplate::value::{Map, Value};
use belay_sdk::Failure;
use belay_sdk::read::variable;
use belay_sdk::template::Host;
use bstr::ByteSlice;
use data_encoding::BASE64;

use crate::Result;
use crate::files::{Path, read};
use crate::node::Text;

const MARK: &str = "ref+";

pub struct Resolver<'a> {
    pub host: &'a mut dyn Host,
    pub directory: &'a Path,
    /// Gets all that is resolved.
    pub secrets: &'a mut Vec<String>,
}

pub fn is_in(text: &str) -> bool {
    next(text).is_some()
}

/// The first reference with any `+` that ends it, its backend and its address.
fn next(text: &str) -> Option<(Range<usize>, &str, &str)> {
    text.match_indices(MARK).find_map(|(at, _)| {
        let rest = &text[at + MARK.len()..];
        let (backend, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric())?);
        let rest = rest.strip_prefix("://")?;
        let address = rest
            .split(['+', '\n', ' '])
            .next()?
            .trim_end_matches(['"', ',']);
        let after = &rest[address.len()..];
        let end = text.len() - after.strip_prefix('+').unwrap_or(after).len();
        let start = text[..at].strip_suffix("secret").map_or(at, str::len);
        Some((start..end, backend, address))
    })
}

impl Resolver<'_> {
    pub fn value(&mut self, value: &Value, depth: usize) -> Result<Value> {
        let depth = deeper(depth).map_err(Failure::new)?;
        Ok(match value {
            Value::Str(text) if text.contains_str(MARK) => self.expand(&text.to_str_lossy())?,
            Value::List(list) => Value::list(
                list.items
                    .iter()
                    .map(|it| self.value(it, depth))
                    .collect::<Result<Vec<_>>>()?,
            ),
            Value::Map(map) => {
                let resolved = Map::default();
                for (key, value) in map.snapshot() {
                    if is_in(&key.to_str_lossy()) {
                        return Err(Failure::new(
                            "a `ref+` address is supported as a value, but not as a key",
                        ));
                    }
                    resolved.insert(key, self.value(&value, depth)?);
                }
                resolved.into()
            }
            other => other.clone(),
        })
    }

    pub fn text(&mut self, text: &str) -> Result<String> {
        printed(&self.expand(text)?)
    }

    /// A text that is one reference keeps the type of what that gives.
    fn expand(&mut self, mut rest: &str) -> Result<Value> {
        let mut expanded = String::new();
        while let Some((range, backend, address)) = next(rest) {
            let value = self.look_up(backend, address)?;
            let text = printed(&value)?;
            self.secrets.push(text.clone());
            if expanded.is_empty() && range == (0..rest.len()) {
                return Ok(value);
            }
            expanded.extend([&rest[..range.start], &text]);
            rest = &rest[range.end..];
        }
        Ok(Value::text(expanded + rest))
    }

    fn look_up(&mut self, backend: &str, address: &str) -> Result<Value> {
        let (address, fragment) = address.split_once('#').unwrap_or((address, ""));
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let keys = fragment.trim_matches('/');
        let lacks_key = || Failure::new(format!("what `ref+{backend}` names has no key `{keys}`"));
        let mut bytes = match backend {
            "file" | "sops" => read(self.host, &self.directory.join(path))?,
            "envsubst" => expand_variables(self.host, path)?.into(),
            "echo" if keys.is_empty() => path.trim_end_matches('/').into(),
            "echo" => {
                let rest = path.strip_prefix(keys).and_then(|it| it.strip_prefix('/'));
                return rest.map(Value::text).ok_or_else(lacks_key);
            }
            _ => {
                return Err(Failure::new(format!(
                    "`ref+{backend}://` is not supported, as only file, sops, echo and envsubst are; \
                     use a SOPS file, or put the secret in a variable and read that with `requiredEnv`"
                )));
            }
        };
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match (&*key, &*value) {
                ("encode", "base64") => bytes = BASE64.encode(&bytes).into(),
                ("encode", "raw") | ("format", _) | ("key_type", "filepath") => {}
                _ => {
                    return Err(Failure::new(format!(
                        "`{key}={value}` of `ref+{backend}` is not supported"
                    )));
                }
            }
        }
        if keys.is_empty() {
            return Ok(Value::text(bytes));
        }
        let whole = Text::plain(&self.directory.join(path).name(), bytes.to_str_lossy()).first()?;
        let found = keys.split('/').fold(&whole, |node, key| node.get(key));
        (!found.is_null())
            .then(|| found.value())
            .ok_or_else(lacks_key)
    }
}

fn printed(value: &Value) -> Result<String> {
    Ok(to_text(value).map_err(Failure::new)?.to_str_lossy().into())
}

/// Fills in `$NAME`, `${NAME}` and `${NAME:-DEFAULT}`.
pub fn expand_variables(host: &mut dyn Host, mut rest: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once('$') {
        let end = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let braced = after.strip_prefix('{').and_then(|it| it.split_once('}'));
        let (inside, after) = braced.unwrap_or(after.split_at(end.unwrap_or(after.len())));
        let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
        let value = match name {
            "" => Some("$".into()),
            _ => variable(host, name)?.filter(|it| !it.is_empty()),
        };
        expanded.extend([before, value.as_deref().unwrap_or(default)]);
        rest = after;
    }
    Ok(expanded + rest)
}

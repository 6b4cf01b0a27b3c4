//! The syntax of `--set` and its kin: `a.b[0].c=1,d={x,y}`, with `\` to escape.
//!
//! Messages never quote the argument: a comma in a password makes the rest look like a key.

use belay_gotemplate::codec::json;
use belay_gotemplate::value::{Map, Value};

const MAX_INDEX: usize = 65536;
const MAX_STEPS: usize = 60;

#[derive(Clone, Copy)]
pub enum Syntax<'a> {
    /// Integers, booleans and `null` are recognised.
    Typed,
    Strings,
    Json,
    /// The value is this text.
    Given(&'a [u8]),
}

enum Step {
    Key(String),
    Index(usize),
}

pub fn apply(values: &Map, argument: &str, syntax: Syntax) -> Result<(), String> {
    let mut reader = Reader { rest: argument };
    while !reader.rest.is_empty() {
        let path = reader.path()?;
        store(values.clone().into(), &path, reader.value(syntax)?)?;
    }
    Ok(())
}

/// What `holder` becomes with `value` at `path` in it.
fn store(holder: Value, path: &[Step], value: Value) -> Result<Value, String> {
    let Some((step, rest)) = path.split_first() else {
        return Ok(value);
    };
    match (step, &holder) {
        (Step::Key(key), Value::Map(_) | Value::Nil) => {
            let map = holder.as_map().cloned().unwrap_or_default();
            map.set(key, store(map.get(key).unwrap_or_default(), rest, value)?);
            Ok(map.into())
        }
        (&Step::Index(index), Value::List(_) | Value::Nil) => {
            let mut items = holder.as_list().unwrap_or_default().to_vec();
            items.resize(items.len().max(index + 1), Value::Nil);
            let is_replaced =
                matches!(rest.first(), Some(Step::Key(_))) && items[index].as_map().is_none();
            items[index] = store(
                if is_replaced {
                    Value::Nil
                } else {
                    items[index].clone()
                },
                rest,
                value,
            )?;
            Ok(Value::list(items))
        }
        _ => Err(format!(
            "a key leads into a value that is already set to a {}",
            holder.kind_name()
        )),
    }
}

struct Reader<'a> {
    rest: &'a str,
}

impl Reader<'_> {
    fn eat(&mut self, mark: char) -> bool {
        self.rest
            .strip_prefix(mark)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    /// The text before the first of `stops` that is not escaped, and which one that is.
    fn until(&mut self, stops: &str) -> (String, Option<char>) {
        let (mut characters, mut text) = (self.rest.chars(), String::new());
        let stop = loop {
            match characters.next() {
                Some('\\') => text.extend(characters.next()),
                Some(character) if !stops.contains(character) => text.push(character),
                stop => break stop,
            }
        };
        self.rest = characters.as_str();
        (text, stop)
    }

    /// Moves past the `=` too.
    fn path(&mut self) -> Result<Vec<Step>, String> {
        let (mut path, mut after_index) = (Vec::new(), false);
        while path.len() < MAX_STEPS {
            let (key, stop) = self.until("=[,.");
            match (key.is_empty(), after_index, stop) {
                (_, _, None | Some(',')) => {
                    return Err("a key has no value; write a comma in a value as `\\,`".into());
                }
                (true, false, _) => return Err("a key is empty".into()),
                (false, true, _) => return Err("`.`, `[` or `=` must follow an index".into()),
                (false, false, _) => path.push(Step::Key(key)),
                (true, true, _) => {}
            }
            after_index = stop == Some('[');
            if after_index {
                let index = self
                    .until("]")
                    .0
                    .parse()
                    .ok()
                    .filter(|&index| index <= MAX_INDEX);
                path.push(Step::Index(index.ok_or_else(|| {
                    format!("an index must be a number from 0 to {MAX_INDEX}")
                })?));
            } else if stop == Some('=') {
                return Ok(path);
            }
        }
        Err(format!("a key has more than {MAX_STEPS} parts"))
    }

    /// Moves past the `,` too.
    fn value(&mut self, syntax: Syntax) -> Result<Value, String> {
        let scalar = match syntax {
            Syntax::Given(text) => return Ok(Value::text(text)),
            Syntax::Json => return self.json(),
            Syntax::Typed => typed,
            Syntax::Strings => |text: &str| Value::text(text),
        };
        if !self.eat('{') {
            return Ok(scalar(&self.until(",").0));
        }
        let mut items = Vec::new();
        loop {
            let (item, stop) = self.until(",}");
            items.push(scalar(&item));
            if stop.ok_or("a list must end with `}`")? == '}' {
                self.eat(',');
                return Ok(Value::list(items));
            }
        }
    }

    fn json(&mut self) -> Result<Value, String> {
        self.rest = self.rest.trim_start();
        if self.rest.is_empty() || self.eat(',') {
            return Ok(Value::Nil);
        }
        let (value, rest) = json::read_prefix(self.rest).ok_or("a value is not JSON")?;
        self.rest = rest.trim_start();
        self.eat(',');
        Ok(value)
    }
}

/// A number with a leading zero or a fraction stays text.
fn typed(text: &str) -> Value {
    match (text.to_ascii_lowercase().as_str(), text.parse()) {
        ("true", _) => true.into(),
        ("false", _) => false.into(),
        ("null", _) => Value::Nil,
        (_, Ok(number)) if text == "0" || !text.starts_with('0') => Value::int64(number),
        _ => Value::text(text),
    }
}

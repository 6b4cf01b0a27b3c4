//! The ways in which Helmfile merges values. None changes a map that it is given.

use belay_gotemplate::value::{Map, Value};

const MOST_INDEX: usize = 65536;
const MOST_KEYS: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Merge {
    /// Between the entries of one list: all but maps is replaced, also by null.
    Entries,
    /// Between layers: null overrides nothing, and a list that holds one merges by index.
    Layers,
    /// For what is set by its key: every list merges by index.
    Indexed,
}

pub fn merge(below: &Map, above: &Map, how: Merge) -> Map {
    let merged = below.shallow_copy();
    merge_into(&merged, above, how);
    merged
}

/// Changes only the top level of `below`, so that a long row of merges copies that once.
pub fn merge_into(below: &Map, above: &Map, how: Merge) {
    for (key, value) in above.snapshot() {
        let value = match (below.get(&key), value) {
            (Some(_), Value::Nil) if how != Merge::Entries => continue,
            (Some(Value::Map(old)), Value::Map(new)) => merge(&old, &new, how).into(),
            (Some(Value::List(old)), Value::List(new))
                if how == Merge::Indexed
                    || how == Merge::Layers && new.items.iter().any(Value::is_nil) =>
            {
                by_index(&old.items, &new.items, how)
            }
            (_, value) => value,
        };
        below.insert(key, value);
    }
}

fn by_index(below: &[Value], above: &[Value], how: Merge) -> Value {
    let item = |at| match (below.get(at), above.get(at)) {
        (Some(Value::Map(old)), Some(Value::Map(new))) => merge(old, new, how).into(),
        (old, None | Some(Value::Nil)) => old.cloned().unwrap_or_default(),
        (_, Some(new)) => Value::clone(new),
    };
    Value::list((0..below.len().max(above.len())).map(item))
}

/// Applies `a.b[0]=1,c=2`. Messages never quote it, as it may hold a password.
pub fn set(values: &Map, argument: &str, is_typed: bool) -> Result<(), String> {
    for pair in split(argument, ',', true) {
        let (key, text) = pair
            .split_once('=')
            .ok_or("it takes KEY=VALUE, with commas between")?;
        let keys = split(key, '.', false);
        if keys.len() > MOST_KEYS {
            return Err(format!("a key has more than {MOST_KEYS} parts"));
        }
        let value = match (is_typed, &*text.to_ascii_lowercase(), text.parse()) {
            (true, "true", _) => true.into(),
            (true, "false", _) => false.into(),
            (true, "null", _) => Value::Nil,
            (true, _, Ok(number)) if text == "0" || !text.starts_with('0') => Value::int64(number),
            _ => Value::text(text),
        };
        store(values.clone().into(), &keys, value)?;
    }
    Ok(())
}

/// A backslash escapes `mark`, and so may a pair of double quotes.
fn split(text: &str, mark: char, has_quotes: bool) -> Vec<String> {
    let (mut pieces, mut piece, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' if characters.peek() == Some(&mark) => piece.extend(characters.next()),
            '"' if has_quotes && (is_quoted || piece.ends_with('=')) => is_quoted = !is_quoted,
            _ if character == mark && !is_quoted => pieces.push(std::mem::take(&mut piece)),
            _ => piece.push(character),
        }
    }
    pieces.push(piece);
    pieces
}

fn store(holder: Value, keys: &[String], value: Value) -> Result<Value, String> {
    let Some((key, rest)) = keys.split_first() else {
        return Ok(value);
    };
    let map = holder.as_map().cloned().unwrap_or_default();
    let Some((key, index)) = key.strip_suffix(']').and_then(|it| it.split_once('[')) else {
        map.set(key, store(map.get(key).unwrap_or_default(), rest, value)?);
        return Ok(map.into());
    };
    let index = (index.parse::<usize>().ok().filter(|it| *it <= MOST_INDEX))
        .ok_or_else(|| format!("an index must be a number from 0 to {MOST_INDEX}"))?;
    let mut items = map
        .get(key)
        .unwrap_or_default()
        .as_list()
        .unwrap_or_default()
        .to_vec();
    items.resize(items.len().max(index + 1), Value::Nil);
    items[index] = store(items[index].clone(), rest, value)?;
    map.set(key, Value::list(items));
    Ok(map.into())
}

//! Maps. `set`, `unset` and the merges change their first argument for everyone who holds it.

use super::call::{Call, truth};
use super::{Function, Outcome, fixed, variadic};
use crate::format;
use crate::limits::deeper;
use crate::template::Param::{Any, Dict, Str};
use crate::value::{List, ListType, Map, MapType, Value};

pub const FUNCTIONS: &[Function] = &[
    variadic("dict", &[Any], dict),
    fixed("get", &[Dict, Str], |c| {
        Ok(c.dict(0).get(c.bytes(1)).unwrap_or_else(|| Value::text("")))
    }),
    fixed("hasKey", &[Dict, Str], |c| {
        truth(c.dict(0).entries().contains_key(c.bytes(1)))
    }),
    fixed("set", &[Dict, Str, Any], |c| {
        let map = c.any(0).as_map().ok_or("`set` cannot add to a nil map")?;
        map.insert(format::to_text(c.any(1))?, c.any(2).clone());
        Ok(map.typed(MapType::Any).into())
    }),
    fixed("unset", &[Dict, Str], |c| {
        c.dict(0).remove(c.bytes(1));
        Ok(c.dict(0).typed(MapType::Any).into())
    }),
    variadic("pluck", &[Str, Dict], |c| {
        Ok(Value::list(
            maps(c.rest(1)).filter_map(|map| map.get(c.bytes(0))),
        ))
    }),
    variadic("keys", &[Dict], |c| {
        Ok(List::of(
            ListType::Strings,
            maps(c.arguments)
                .flat_map(Map::snapshot)
                .map(|(key, _)| Value::Str(key)),
        ))
    }),
    fixed("values", &[Dict], |c| {
        Ok(Value::list(c.dict(0).entries().values().cloned()))
    }),
    variadic("pick", &[Dict, Str], |c| {
        let keys = c.rest(1).iter().filter_map(Value::as_text);
        Ok(keys
            .filter_map(|key| Some((key.clone(), c.dict(0).get(key)?)))
            .collect::<Map>()
            .into())
    }),
    variadic("omit", &[Dict, Str], |c| {
        let copy = c.dict(0).shallow_copy();
        c.rest(1)
            .iter()
            .filter_map(Value::as_text)
            .for_each(|key| copy.remove(key));
        Ok(copy.into())
    }),
    variadic("merge mustMerge", &[Dict, Dict], |c| merge_all(c, false)),
    variadic("mergeOverwrite mustMergeOverwrite", &[Dict, Dict], |c| {
        merge_all(c, true)
    }),
    variadic("dig", &[Any, Any, Any, Any], dig),
];

fn maps(values: &[Value]) -> impl Iterator<Item = &Map> {
    values.iter().filter_map(Value::as_map)
}

fn dict(c: &mut Call) -> Outcome {
    let map = Map::default();
    for pair in c.arguments.chunks(2) {
        map.insert(
            format::to_text(&pair[0])?,
            pair.get(1).cloned().unwrap_or_else(|| Value::text("")),
        );
    }
    Ok(map.into())
}

fn merge_all(c: &Call, overwrites: bool) -> Outcome {
    let target = c.dict(0).typed(MapType::Any);
    maps(c.rest(1)).try_for_each(|source| merge(&target, source, overwrites, 0))?;
    Ok(target.into())
}

/// Without `overwrites` a value still replaces an empty one, such as `false` or `0`.
/// Maps that only the source has are shared, not copied.
fn merge(target: &Map, source: &Map, overwrites: bool, depth: usize) -> Result<(), String> {
    if target.is(source) {
        return Ok(());
    }
    for (key, new) in source.snapshot() {
        let old = target.get(&key).unwrap_or_default();
        if let (Value::Map(inner), Value::Map(more)) = (&old, &new) {
            merge(inner, more, overwrites, deeper(depth)?)?;
            if old.is_true() {
                continue;
            }
        }
        if overwrites || !old.is_true() && !new.is_nil() {
            target.insert(key, new);
        }
    }
    Ok(())
}

fn dig(c: &mut Call) -> Outcome {
    let (keys, fallback_at) = (&c.arguments[..c.arguments.len() - 2], c.arguments.len() - 2);
    let mut found = c.any(fallback_at + 1).clone();
    for key in keys {
        // Sprig refuses `.Values` itself too, which is of a type of its own.
        let plain = found.as_map().filter(|map| map.go_type == MapType::Any);
        let (Some(map), Value::Str(key)) = (plain, key) else {
            return Err(format!(
                "`dig` cannot look into a {} with a {}",
                found.type_name(),
                key.type_name()
            ));
        };
        match map.get(key) {
            Some(inner) => found = inner,
            None => return Ok(c.any(fallback_at).clone()),
        }
    }
    Ok(found)
}

//! Fills given values in from a chart's defaults, and hands globals down to subcharts.

use belay_gotemplate::value::{Map, Value};

use super::Chart;

#[derive(Clone, Copy, PartialEq)]
pub enum Nulls {
    /// A null removes the default that it meets, and goes with it.
    Delete,
    /// For values that will meet more defaults later.
    Keep,
}

impl Chart {
    /// Shares no map with `given` or the defaults.
    pub(super) fn coalesce(&self, given: &Map, nulls: Nulls) -> Result<Map, String> {
        let values = given.deep_copy()?;
        self.coalesce_into(&values, nulls)?;
        Ok(values)
    }

    fn coalesce_into(&self, values: &Map, nulls: Nulls) -> Result<(), String> {
        // The nulls that this chart alone gives a subchart stay until they have met its defaults.
        let mut with_nulls = Vec::new();
        for (key, default) in self.defaults.deep_copy()?.snapshot() {
            let is_subchart = || {
                (self.subcharts.iter()).any(|subchart| subchart.metadata.name.as_bytes() == &*key)
            };
            match (values.get(&key), &default) {
                (Some(Value::Nil), _) if nulls == Nulls::Delete => values.remove(&key),
                (Some(Value::Map(given)), Value::Map(more)) => {
                    let nulls = if is_subchart() { Nulls::Keep } else { nulls };
                    drop_nulls(&default, nulls);
                    fill(&given, more, nulls);
                }
                (None, _) if !default.is_nil() || nulls == Nulls::Keep => {
                    match is_subchart() {
                        true => with_nulls.push(key.clone()),
                        false => drop_nulls(&default, nulls),
                    }
                    values.insert(key, default);
                }
                _ => {}
            }
        }
        for subchart in &self.subcharts {
            let name = &subchart.metadata.name;
            let own = table(values, name)
                .ok_or_else(|| format!("the values of the subchart `{name}` must be a map"))?;
            values.set(name, own.clone());
            inherit_globals(&own, values);
            subchart.coalesce_into(&own, nulls)?;
        }
        if nulls == Nulls::Delete {
            (with_nulls.iter()).for_each(|key| drop_stated_nulls(values, &self.defaults, key));
        }
        Ok(())
    }
}

/// The map under `key`, or a new one if the key is absent.
fn table(values: &Map, key: &str) -> Option<Map> {
    values
        .get(key)
        .map_or_else(|| Some(Map::default()), |value| value.as_map().cloned())
}

/// A null among the defaults only documents a key.
fn drop_nulls(default: &Value, nulls: Nulls) {
    if let (Value::Map(map), Nulls::Delete) = (default, nulls) {
        map.retain(|value| !value.is_nil());
        map.entries()
            .values()
            .for_each(|value| drop_nulls(value, nulls));
    }
}

/// Drops those nulls at and below `key` that `stated` has too.
fn drop_stated_nulls(values: &Map, stated: &Map, key: &[u8]) {
    match (values.get(key), stated.get(key)) {
        (Some(Value::Nil), Some(Value::Nil)) => values.remove(key),
        (Some(Value::Map(values)), Some(Value::Map(stated))) => {
            (stated.snapshot().iter()).for_each(|(key, _)| drop_stated_nulls(&values, &stated, key))
        }
        _ => {}
    }
}

/// Adds to `values` what only `defaults` has, at any depth.
pub(super) fn fill(values: &Map, defaults: &Map, nulls: Nulls) {
    for (key, default) in defaults.snapshot() {
        match (values.get(&key), &default) {
            (None, _) => values.insert(key, default),
            (Some(Value::Nil), _) if nulls == Nulls::Delete && !default.is_nil() => {
                values.remove(&key)
            }
            (Some(Value::Map(given)), Value::Map(more)) if !given.is(more) => {
                fill(&given, more, nulls)
            }
            _ => {}
        }
    }
}

/// The parent's globals win, except where a map meets something else.
fn inherit_globals(child: &Map, parent: &Map) {
    let Some((own, inherited)) = table(child, "global").zip(table(parent, "global")) else {
        return;
    };
    for (key, value) in inherited.snapshot() {
        match (own.get(&key), &value) {
            (None, Value::Map(above)) => own.insert(key, above.shallow_copy().into()),
            (Some(Value::Map(below)), Value::Map(above)) => {
                let merged = above.shallow_copy();
                fill(&merged, &below, Nulls::Keep);
                own.insert(key, merged.into());
            }
            (Some(_), Value::Map(_)) | (Some(Value::Map(_)), _) => {}
            _ => own.insert(key, value),
        }
    }
    child.set("global", own);
}

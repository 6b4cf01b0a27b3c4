//! Helm's `lookup`, and the methods of `.Files`, `.Values` and `.Capabilities`.

use std::collections::BTreeSet;

use belay_go::path;
use belay_gotemplate::codec::json;
use belay_gotemplate::codec::yaml_write::{self, Dialect};
use belay_gotemplate::format;
use belay_gotemplate::functions::{Call, Extension, Function, Outcome, fixed, text, truth};
use belay_gotemplate::glob::Glob;
use belay_gotemplate::template::Param::Str;
use belay_gotemplate::value::{Map, MapType, Text, Value};
use belay_sdk::template::Query;
use bstr::ByteSlice;
use data_encoding::BASE64;

use crate::output::DEFINITION;

/// `definitions` are the CRDs of `crds/`, which a lookup finds before they are installed.
pub fn extension(definitions: Vec<Map>) -> Extension {
    Extension {
        functions: FUNCTIONS,
        state: Box::new(definitions),
    }
}

const FUNCTIONS: &[Function] = &[
    fixed("lookup", &[Str, Str, Str, Str], lookup),
    fixed("engine.files.Get", &[Str], |c| Ok(Value::Str(file(c)?))),
    fixed("engine.files.GetBytes", &[Str], |c| {
        Ok(Value::Bytes(file(c)?))
    }),
    fixed("engine.files.Lines", &[Str], |c| {
        let content = file(c)?;
        let lines = content.split_inclusive(|&byte| byte == b'\n');
        Ok(Value::strings(
            lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line)),
        ))
    }),
    fixed("engine.files.Glob", &[Str], |c| {
        let glob = Glob::extended(&c.str(1))
            .ok_or_else(|| format!("`{}` is not a valid glob", c.str(1)))?;
        let found = c
            .dict(0)
            .snapshot()
            .into_iter()
            .filter(|(name, _)| glob.matches(&name.to_str_lossy()));
        let found = found.collect::<Map>();
        found
            .entries()
            .values()
            .try_for_each(Value::check_readable)?;
        Ok(found.typed(MapType::Files).into())
    }),
    fixed("engine.files.AsConfig", &[], |c| {
        by_base_name(c, |content| Value::text(content))
    }),
    fixed("engine.files.AsSecrets", &[], |c| {
        by_base_name(c, |content| Value::text(BASE64.encode(content)))
    }),
    fixed("common.Values.AsMap", &[], |c| {
        Ok(c.dict(0).typed(MapType::Any).into())
    }),
    fixed("common.Values.YAML", &[], |c| {
        text(yaml_write::write(c.any(0), Dialect::Standard)? + "\n")
    }),
    fixed("common.Values.Table", &[Str], |c| {
        match c.dict(0).at_path(c.bytes(1)) {
            Some(Value::Map(table)) => Ok(table.typed(MapType::Values).into()),
            _ => Err(format!("`{}` is not a table", c.str(1))),
        }
    }),
    fixed("common.Values.PathValue", &[Str], |c| {
        let found = c
            .dict(0)
            .at_path(c.bytes(1))
            .filter(|value| value.as_map().is_none());
        found.ok_or_else(|| format!("`{}` is not a value", c.str(1)))
    }),
    fixed("common.VersionSet.Has", &[Str], |c| {
        truth(
            c.list(0)?
                .iter()
                .any(|api| api.as_text() == c.any(1).as_text()),
        )
    }),
    fixed("common.KubeVersion.String", &[], |c| {
        format::to_text(c.any(0)).map(Value::Str)
    }),
    fixed("common.KubeVersion.GitVersion", &[], |c| {
        text(c.state::<String>(0)?)
    }),
];

fn file(c: &Call) -> Result<Text, String> {
    content_of(&c.dict(0).get_or_zero(c.bytes(1)))
}

fn content_of(file: &Value) -> Result<Text, String> {
    file.check_readable()?;
    format::to_text(file)
}

fn by_base_name(c: &Call, encode: fn(&[u8]) -> Value) -> Outcome {
    let files = Map::default();
    for (name, content) in c.dict(0).snapshot() {
        files.set(
            path::base(&name.to_str_lossy()),
            encode(&content_of(&content)?),
        );
    }
    text(yaml_write::write(&files.into(), Dialect::Standard)?)
}

/// Adds those that the cluster does not have yet; with a `name`, only that one.
fn add_own_definitions(
    found: &mut Vec<Value>,
    own: &[Map],
    name: Option<&str>,
) -> Result<(), String> {
    let name_of = |it: &Map| it.at_path(b"metadata.name")?.as_text().cloned();
    let live = found.iter().filter_map(Value::as_map);
    let mut known: BTreeSet<_> = live.filter_map(name_of).collect();
    for definition in own {
        let is_asked = |own: &Text| name.is_none_or(|name| name.as_bytes() == &own[..]);
        if name_of(definition).is_some_and(|it| is_asked(&it) && known.insert(it)) {
            // A template may change what it finds.
            found.push(definition.deep_copy()?.into());
        }
    }
    Ok(())
}

fn lookup(c: &mut Call) -> Outcome {
    let given = |index| Some(c.str(index).into_owned()).filter(|text| !text.is_empty());
    let query = Query {
        api_version: c.str(0).into(),
        kind: c.str(1).into(),
        namespace: given(2),
        name: given(3),
        extra: "{}".into(),
    };
    let found = c
        .host()
        .lookup(&query)
        .map_err(|error| format!("`lookup` of {} failed: {}", query.kind, error.message))?;
    let mut objects = found
        .iter()
        .map(|object| json::read_object(object))
        .collect::<Result<Vec<_>, _>>()?;
    if query.kind == DEFINITION
        && let Some(own) = c.extension_state::<Vec<Map>>()
    {
        add_own_definitions(&mut objects, own, query.name.as_deref())?;
    }
    if query.name.is_some() || objects.is_empty() {
        return Ok(objects.pop().unwrap_or_else(|| Map::default().into()));
    }
    let kind = Value::text(format!("{}List", query.kind));
    Ok(Map::of([
        ("apiVersion", c.any(0).clone()),
        ("kind", kind),
        ("items", Value::list(objects)),
    ])
    .into())
}

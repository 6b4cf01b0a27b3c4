//! The functions that Helmfile adds to Sprig's, and those of Sprig that Helm leaves out or changes.

use std::cell::RefCell;
use std::rc::Rc;

use belay_go::path::{clean, join};
use belay_gotemplate::codec::json;
use belay_gotemplate::codec::yaml_write::{self, Dialect};
use belay_gotemplate::functions::{Call, Function, Outcome, fixed, text, truth, variadic};
use belay_gotemplate::template::Param::{Any, Dict, Str};
use belay_gotemplate::value::{Map, Object, Value};
use belay_sdk::read::variable;
use belay_sdk::template::{Entry, EntryKind};
use bstr::ByteSlice;

use crate::files::{self, Path};
use crate::node::{Text, described};
use crate::references::{Resolver, expand_variables};

#[derive(Clone)]
pub struct Scope {
    directory: Path,
    pub secrets: Rc<RefCell<Vec<String>>>,
}

impl Scope {
    pub fn new(directory: &Path) -> Self {
        Self {
            directory: directory.clone(),
            secrets: Rc::default(),
        }
    }
}

pub const FUNCTIONS: &[Function] = &[
    fixed("env", &[Str], |c| text(environment(c)?)),
    fixed("requiredEnv", &[Str], |c| match environment(c)? {
        value if value.is_empty() => {
            Err(format!("the required variable `{}` is not set", c.str(0)))
        }
        value => text(value),
    }),
    fixed("expandenv", &[Str], |c| {
        let given = c.str(0);
        text(expand_variables(c.host(), &given).map_err(|it| it.message)?)
    }),
    variadic("exec", &[Any], |_| Err(needs_a_program("exec"))),
    variadic("envExec", &[Any], |_| Err(needs_a_program("envExec"))),
    fixed("getHostByName", &[Str], |_| {
        Err(
            "`getHostByName` is not supported, as templates reach no network; write the address"
                .into(),
        )
    }),
    fixed("isFile", &[Str], |c| is(c, EntryKind::File)),
    fixed("isDir", &[Str], |c| is(c, EntryKind::Directory)),
    fixed("readFile", &[Str], |c| {
        let path = path(c)?;
        text(files::read(c.host(), &path).map_err(|it| it.message)?)
    }),
    fixed("readDir", &[Str], |c| {
        let found = entries(c)?
            .into_iter()
            .filter(|it| it.kind == EntryKind::File);
        Ok(Value::strings(
            found.map(|it| clean(&join(&clean(&c.str(0)), &it.name))),
        ))
    }),
    fixed("readDirEntries", &[Str], |c| {
        Ok(Value::list(entries(c)?.into_iter().map(|it| {
            let is_directory = it.kind == EntryKind::Directory;
            let fields = [
                ("Name", Value::text(it.name)),
                ("IsDir", is_directory.into()),
            ];
            Object::record("fs.DirEntry", fields).into()
        })))
    }),
    fixed("toYaml", &[Any], |c| {
        text(yaml_write::write(&as_yaml_spells(c.any(0)), Dialect::Pretty)? + "\n")
    }),
    fixed("fromYaml", &[Str], |c| {
        let node = Text::plain("the text given to fromYaml", c.str(0)).first();
        Ok(node.map_err(|it| described(&it))?.value())
    }),
    fixed("fromJson", &[Str], |c| {
        Ok(json::read(c.bytes(0)).unwrap_or_default())
    }),
    fixed("setValueAtPath", &[Str, Any, Dict], set_at_path),
    fixed("sprigGet", &[Dict, Str], |c| {
        Ok(c.dict(0).get(c.bytes(1)).unwrap_or(Value::text("")))
    }),
    variadic("get", &[Str, Any], |c| match c.rest(1) {
        [holder] => at_path(holder, c.bytes(0))
            .ok_or_else(|| format!("there is no value at `{}`", c.str(0))),
        [default, holder] => Ok(at_path(holder, c.bytes(0)).unwrap_or(default.clone())),
        _ => Err("`get` takes a path, perhaps a default, and a map".into()),
    }),
    fixed("getOrNil", &[Str, Any], |c| {
        Ok(at_path(c.any(1), c.bytes(0)).unwrap_or_default())
    }),
    fixed("fetchSecretValue", &[Str], resolve),
    fixed("expandSecretRefs", &[Dict], resolve),
];

fn needs_a_program(function: &str) -> String {
    format!(
        "`{function}` runs a program, which Belay does not do; run it first, \
         and read its output with `readFile`, or with `requiredEnv` and --allow-env"
    )
}

fn scope(c: &mut Call) -> Result<Scope, String> {
    Ok(c.extension_state::<Scope>()
        .ok_or("no template is running")?
        .clone())
}

fn environment(c: &mut Call) -> Result<String, String> {
    let name = c.str(0);
    Ok(variable(c.host(), &name)
        .map_err(|it| it.message)?
        .unwrap_or_default())
}

fn path(c: &mut Call) -> Result<Path, String> {
    Ok(scope(c)?.directory.join(&c.str(0)))
}

fn is(c: &mut Call, kind: EntryKind) -> Outcome {
    let path = path(c)?;
    truth(files::kind_of(c.host(), &path).map_err(|it| it.message)? == Some(kind))
}

fn entries(c: &mut Call) -> Result<Vec<Entry>, String> {
    let path = path(c)?;
    c.host().list(&path.for_host()).map_err(|it| it.message)
}

/// go-yaml writes the fields of a struct, such as `.Release`, in lower case.
fn as_yaml_spells(value: &Value) -> Value {
    match value {
        Value::Object(object) if object.data.is_none() => {
            let fields = object.fields.iter();
            Map::of(fields.map(|it| (it.name.to_lowercase(), as_yaml_spells(&it.value)))).into()
        }
        other => other.clone(),
    }
}

fn at_path(holder: &Value, path: &[u8]) -> Option<Value> {
    let mut keys = path.split_str(".").filter(|_| !path.is_empty());
    keys.try_fold(holder.clone(), |value, key| match value {
        Value::Map(map) => map.get(key),
        Value::Object(object) => object.field(key).cloned(),
        _ => None,
    })
}

fn set_at_path(c: &mut Call) -> Outcome {
    let (above, key) = c.bytes(0).rsplit_once_str(".").unwrap_or((b"", c.bytes(0)));
    let holder = at_path(c.any(2), above);
    let holder: &Map = (holder.as_ref().and_then(Value::as_map)).ok_or_else(|| {
        format!(
            "cannot set `{}`: there is no map at `{}`",
            c.str(0),
            above.as_bstr()
        )
    })?;
    holder.set(key, c.any(1).clone());
    Ok(c.any(2).clone())
}

fn resolve(c: &mut Call) -> Outcome {
    let (scope, given) = (scope(c)?, c.any(0));
    let mut resolver = Resolver {
        host: c.host(),
        directory: &scope.directory,
        secrets: &mut scope.secrets.borrow_mut(),
    };
    let resolved = match given.as_text() {
        Some(text) => resolver.text(&text.to_str_lossy()).map(Value::text),
        None => resolver.value(given, 0),
    };
    resolved.map_err(|it| described(&it))
}

//! Lists. Each function makes a new one.

use rustc_hash::FxHashSet;

use super::call::{Call, truth};
use super::numbers::to_int;
use super::{Function, Outcome, fixed, variadic};
use crate::limits::check_list;
use crate::template::Param::{Any, Int};
use crate::value::{List, ListType, Value};

pub const FUNCTIONS: &[Function] = &[
    variadic("list tuple", &[Any], |c| copied(c.arguments)),
    fixed("append push mustAppend mustPush", &[Any, Any], |c| {
        copied(c.list(0)?.iter().chain(c.rest(1)))
    }),
    fixed("prepend mustPrepend", &[Any, Any], |c| {
        copied(c.rest(1).iter().chain(c.list(0)?))
    }),
    fixed("first mustFirst", &[Any], |c| {
        Ok(c.list(0)?.first().cloned().unwrap_or_default())
    }),
    fixed("last mustLast", &[Any], |c| {
        Ok(c.list(0)?.last().cloned().unwrap_or_default())
    }),
    fixed("rest mustRest", &[Any], |c| {
        all_but(c.list(0)?.split_first())
    }),
    fixed("initial mustInitial", &[Any], |c| {
        all_but(c.list(0)?.split_last())
    }),
    fixed("reverse mustReverse", &[Any], |c| {
        copied(c.list(0)?.iter().rev())
    }),
    fixed("compact mustCompact", &[Any], |c| {
        copied(c.list(0)?.iter().filter(|item| item.is_true()))
    }),
    fixed("uniq mustUniq", &[Any], unique),
    variadic("without mustWithout", &[Any, Any], without),
    fixed("has mustHas", &[Any, Any], |c| {
        truth(!c.any(1).is_nil() && holds(c.list(1)?, c.any(0))?)
    }),
    variadic("slice mustSlice", &[Any, Any], slice),
    variadic("concat", &[Any], concat),
    fixed("chunk mustChunk", &[Int, Any], |c| match c.count(0)? {
        0 => Err("a chunk cannot be empty".into()),
        size => Ok(List::of(
            ListType::Lists,
            c.list(1)?
                .chunks(size)
                .map(|chunk| Value::list(chunk.to_vec())),
        )),
    }),
];

fn copied<'a>(items: impl IntoIterator<Item = &'a Value>) -> Outcome {
    Ok(Value::list(items.into_iter().cloned()))
}

fn all_but(split: Option<(&Value, &[Value])>) -> Outcome {
    split.map_or_else(
        || Ok(List::or_nil(ListType::Any, Vec::new())),
        |(_, others)| copied(others),
    )
}

fn holds(items: &[Value], wanted: &Value) -> Result<bool, String> {
    for item in items {
        if item.deep_equal(wanted)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn unique(c: &mut Call) -> Outcome {
    let (mut kept, mut strings) = (Vec::new(), FxHashSet::default());
    for item in c.list(0)? {
        let is_new = match item {
            Value::Str(text) => strings.insert(text),
            other => !holds(&kept, other)?,
        };
        kept.extend(is_new.then(|| item.clone()));
    }
    Ok(Value::list(kept))
}

fn without(c: &mut Call) -> Outcome {
    let mut kept = Vec::new();
    for item in c.list(0)? {
        kept.extend((!holds(c.rest(1), item)?).then(|| item.clone()));
    }
    Ok(Value::list(kept))
}

fn slice(c: &mut Call) -> Outcome {
    let (items @ [_, ..], Value::List(list)) = (c.list(0)?, c.any(0)) else {
        return Ok(Value::Nil);
    };
    let (start, end) = (
        to_int(c.any(1)),
        c.rest(2).first().map_or(items.len() as i64, to_int),
    );
    let bounds = usize::try_from(start).ok().zip(usize::try_from(end).ok());
    let part = bounds.and_then(|(start, end)| items.get(start..end));
    let part = part.ok_or_else(|| {
        format!(
            "`slice {start} {end}` is out of range for {} items",
            items.len()
        )
    })?;
    Ok(List::of(list.go_type, part.to_vec()))
}

fn concat(c: &mut Call) -> Outcome {
    let mut items = Vec::new();
    for index in 0..c.arguments.len() {
        items.extend_from_slice(c.list(index)?);
        check_list(items.len())?;
    }
    Ok(List::or_nil(ListType::Any, items))
}

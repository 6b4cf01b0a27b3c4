//! State values in HCL: `values` blocks, which all files share as `hv`, and each file's `locals`.

use std::collections::BTreeMap;

use belay_gotemplate::value::Map;
use belay_sdk::Failure;
use hcl::edit::Span;
use hcl::eval::{Context, ErrorKind, Evaluate, FuncArgs, FuncDef, ParamType};
use hcl::{Expression, Value};

use crate::Result;
use crate::node::Text;

type Object = hcl::Map<String, Value>;

struct Attribute<'a> {
    expression: Expression,
    file: &'a str,
    line: usize,
}

/// Each name with its definitions, the later of which are merged over the earlier.
type Attributes<'a> = BTreeMap<String, Vec<Attribute<'a>>>;

pub fn values(files: &[Text]) -> Result<Map> {
    let (mut shared, mut locals) = (Attributes::new(), BTreeMap::new());
    for text in files {
        let own = parse(text, &mut shared)?;
        locals.insert(&*text.file, evaluate(own, "local", &BTreeMap::new())?);
    }
    let values = serde_json::to_string(&evaluate(shared, "hv", &locals)?)?;
    Text::plain("the values in HCL", values).values()
}

/// Adds the file's values to `shared`, and returns its locals.
fn parse<'a>(text: &'a Text, shared: &mut Attributes<'a>) -> Result<Attributes<'a>> {
    let file = &*text.file;
    let body = hcl::edit::parser::parse_body(&text.text).map_err(|it| {
        Failure::new(format!("invalid HCL: {}", it.message())).at(file, it.location().line())
    })?;
    let breaks = Vec::from_iter(text.text.match_indices('\n').map(|it| it.0));
    let line =
        |it: &dyn Span| breaks.partition_point(|at| *at < it.span().unwrap_or_default().start) + 1;
    let mut locals = Attributes::new();
    for structure in body.iter() {
        let refusal =
            || Failure::new("an HCL file may hold only `values` and `locals` blocks of attributes");
        let (block, attributes) = match structure.as_block() {
            Some(block) if block.has_ident("values") => (block, &mut *shared),
            Some(block) if block.has_ident("locals") => (block, &mut locals),
            _ => return Err(refusal().at(file, line(structure))),
        };
        for inner in block.body.iter() {
            let attribute = inner
                .as_attribute()
                .ok_or_else(|| refusal().at(file, line(inner)))?;
            (attributes.entry(attribute.key.as_str().into()).or_default()).push(Attribute {
                expression: attribute.value.clone().into(),
                file,
                line: line(attribute),
            });
        }
    }
    Ok(locals)
}

/// Tries what is left again for as long as that finds more, which puts each after what it refers to.
fn evaluate(
    mut open: Attributes,
    prefix: &'static str,
    locals: &BTreeMap<&str, Object>,
) -> Result<Object> {
    let (mut known, functions) = (Object::new(), functions());
    while !open.is_empty() {
        let (before, mut first_failure) = (known.len(), None);
        let mut shared = functions.clone();
        shared.declare_var(prefix, known.clone());
        open.retain(|name, definitions| {
            let value = definitions.iter().try_fold(Value::Null, |below, it| {
                if let Some(own) = locals.get(it.file) {
                    shared.declare_var("local", own.clone());
                }
                let value = it.expression.evaluate(&shared);
                value
                    .map(|above| merged(below, above))
                    .map_err(|error| explained(&error).at(it.file, it.line))
            });
            match value {
                Ok(value) => known.insert(name.clone(), value).is_some(),
                Err(failure) => {
                    // A missing key may only follow from another failure.
                    if first_failure.is_none() || !failure.message.contains("no such key") {
                        first_failure = Some(failure);
                    }
                    true
                }
            }
        });
        if let Some(failure) = first_failure.filter(|_| known.len() == before) {
            return Err(failure);
        }
    }
    Ok(known)
}

fn explained(error: &hcl::eval::Error) -> Failure {
    Failure::new(match error.kind() {
        ErrorKind::UndefinedFunc(name) => {
            format!(
                "the HCL function `{name}` is not supported; write the value in a .yaml.gotmpl file"
            )
        }
        // Its own message quotes the value, which may be secret.
        ErrorKind::Unexpected(_, wanted) => format!("cannot evaluate HCL: {wanted} is needed"),
        other => format!("cannot evaluate HCL: {other}"),
    })
}

fn merged(below: Value, above: Value) -> Value {
    match (below, above) {
        (below, Value::Null) => below,
        (Value::Object(mut below), Value::Object(above)) => {
            for (key, value) in above {
                let slot = below.entry(key).or_default();
                *slot = merged(std::mem::take(slot), value);
            }
            Value::Object(below)
        }
        (_, above) => above,
    }
}

fn functions() -> Context<'static> {
    type Body = fn(FuncArgs) -> Result<Value, String>;
    let (text, any) = (|| ParamType::String, || ParamType::Any);
    let (list, map) = (
        || ParamType::array_of(any()),
        || ParamType::object_of(any()),
    );
    let fixed: [(&str, Vec<ParamType>, Body); 14] = [
        ("upper", vec![text()], |a| {
            Ok(string(&a[0]).to_uppercase().into())
        }),
        ("lower", vec![text()], |a| {
            Ok(string(&a[0]).to_lowercase().into())
        }),
        ("trimspace", vec![text()], |a| {
            Ok(string(&a[0]).trim().into())
        }),
        ("tostring", vec![any()], |a| Ok(string(&a[0]).into())),
        ("replace", vec![text(); 3], |a| {
            Ok(string(&a[0]).replace(&string(&a[1]), &string(&a[2])).into())
        }),
        ("split", vec![text(); 2], |a| {
            Ok(string(&a[1]).split(&string(&a[0])).collect())
        }),
        ("join", vec![text(), list()], |a| {
            Ok(Vec::from_iter(items(&a[1]).map(string))
                .join(&string(&a[0]))
                .into())
        }),
        ("contains", vec![list(), any()], |a| {
            Ok(items(&a[0]).any(|it| *it == a[1]).into())
        }),
        ("length", vec![ParamType::one_of([list(), map()])], |a| {
            Ok((items(&a[0]).count() + entries(&a[0]).len()).into())
        }),
        ("keys", vec![map()], |a| {
            Ok(entries(&a[0]).into_keys().cloned().collect())
        }),
        ("values", vec![map()], |a| {
            Ok(entries(&a[0]).into_values().cloned().collect())
        }),
        ("lookup", vec![map(), text(), any()], |a| {
            Ok(entries(&a[0])
                .remove(&string(&a[1]))
                .unwrap_or(&a[2])
                .clone())
        }),
        ("tolist", vec![list()], |a| Ok(a[0].clone())),
        ("tomap", vec![map()], |a| Ok(a[0].clone())),
    ];
    let variadic: [(&str, ParamType, Body); 3] = [
        ("concat", list(), |a| {
            Ok(a.iter().flat_map(items).cloned().collect())
        }),
        ("merge", ParamType::nullable(map()), |a| {
            Ok(Value::Object(
                a.iter()
                    .filter_map(Value::as_object)
                    .flat_map(Object::clone)
                    .collect(),
            ))
        }),
        ("coalesce", any(), |a| {
            Ok(a.iter()
                .find(|it| !it.is_null())
                .ok_or("every argument is null")?
                .clone())
        }),
    ];
    let mut context = Context::new();
    for (name, params, body) in fixed {
        context.declare_func(name, FuncDef::builder().params(params).build(body));
    }
    for (name, param, body) in variadic {
        context.declare_func(name, FuncDef::builder().variadic_param(param).build(body));
    }
    context
}

fn string(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> BTreeMap<&String, &Value> {
    value.as_object().into_iter().flatten().collect()
}
